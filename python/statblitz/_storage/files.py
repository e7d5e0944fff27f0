"""`save` and `load`."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

from statblitz._storage import archive
from statblitz._storage.pickles import FORMAT_VERSION, check_version

_FIRST_FORMAT = 2


def save(model: Any, path: str | os.PathLike[str], *, keep_data: bool = False) -> None:
    """Write a model to a file that `load` reads without running any code from it.

    The file is a zip of JSON and .npy arrays. It replaces an earlier one only once it is whole.

    Parameters
    ----------
    model : object
        An estimator, model or result of statblitz, or a list or dict of them.
    path : str or path
    keep_data : bool, default=False
        Also keep the training rows that prediction does not need: the study of a causal estimator, and the
        summary from which `StreamingKMeans` goes on learning.

    Raises
    ------
    TypeError
        If the model holds code, such as a function or a network of your own. The error says where.

    Examples
    --------
    >>> import statblitz
    >>> model = statblitz.linear.Ridge().fit([[0], [1], [2]], [0, 3, 6])
    >>> statblitz.save(model, "ridge.zip")
    >>> statblitz.load("ridge.zip").predict([[4]]).round(2).tolist()
    [9.0]
    """
    from statblitz._base.parameters import ParameterTypeError, check_bool
    from statblitz._storage.document import Encoder  # it imports scikit-learn

    if not isinstance(path, str | os.PathLike):
        raise ParameterTypeError(f"path must be a string or a path, got {type(path).__name__}.")
    encoder = Encoder(check_bool("keep_data", keep_data))
    header = {"format": FORMAT_VERSION, "statblitz": version("statblitz")}
    archive.write(Path(path), header, encoder.document(model), encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file that `save` wrote, in this release or an earlier one.

    Unlike unpickling, this imports and calls nothing that the file names. It builds only statblitz's own
    classes and a fixed list of plain values.

    Raises
    ------
    ValueError
        If the file is damaged, is of another kind, or comes from a newer release.
    MemoryError
        If it cannot fit in this machine's memory.

    Examples
    --------
    >>> import statblitz
    >>> statblitz.save({"sparse": statblitz.linear.Lasso(0.1)}, "models.zip")
    >>> statblitz.load("models.zip")
    {'sparse': Lasso(alpha=0.1)}
    """
    from statblitz._storage.document import Decoder

    with Path(path).open("rb") as file:
        if file.read(1) == b"\x80":
            raise ValueError(f"{path} is a pickle. If you trust it, open it with pickle.load or joblib.load.")
        # Malformed input fails in many ways inside zipfile, json and NumPy, which all mean the same here.
        try:
            reader = archive.Reader(file)
            if type(stored := reader.header()["format"]) is not int or stored < _FIRST_FORMAT:
                raise ValueError("its header names no format")
            if stored <= FORMAT_VERSION:
                return Decoder(stored, reader.array).decode(reader.document())
        except (MemoryError, ImportError):
            raise
        except Exception as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ValueError(f"{path} is damaged, or is not a saved model: {cause[:300]}.") from error
    check_version(stored, f"file, {path},")
