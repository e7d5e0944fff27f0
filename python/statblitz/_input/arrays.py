"""Checks of array arguments. Input is never modified, and is copied only if its type or layout needs it."""

from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from statblitz import _statblitz
from statblitz._base.typing import FloatArray, Matrix, MatrixLike
from statblitz._input.columns import read_column
from statblitz._input.table import as_table, is_frame
from statblitz._input.times import microseconds
from statblitz._runtime.context import thread_count
from statblitz._runtime.device import to_host

SparseFormat = Literal["csr", "csc", "either"] | None
Order = Literal["C", "F"] | None

_FLOAT_TYPES = (np.dtype(np.float64), np.dtype(np.float32))
_FORMATS = {None: (), "csr": ("csr",), "csc": ("csc",), "either": ("csr", "csc")}
_NARROW_TYPES = (np.dtype(np.float16), np.dtype(np.int8), np.dtype(np.uint8))


def _all_finite(values: FloatArray) -> bool:
    if values.dtype in _NARROW_TYPES:
        # Read as unsigned, negative infinities and NaNs are the largest; read as signed, positive ones are.
        return values.dtype.kind != "f" or (
            values.view(np.uint16).max() < 0xFC00 and values.view(np.int16).max() < 0x7C00
        )
    return _statblitz.all_finite(values.ravel(order="K"), _statblitz.Context(thread_count(None)))


def _require_finite(values: Matrix, name: str, columns: Any, allow_nan: bool) -> None:
    stored = values.data if sp.issparse(values) else values
    if _all_finite(stored):
        return
    bad = np.isinf(stored) if allow_nan else ~np.isfinite(stored)
    if not bad.any():
        return
    position = np.unravel_index(bad.argmax(), bad.shape)
    cause = "NaN" if np.isnan(stored[position]) else "infinity"
    if sp.issparse(values):
        entries = values.tocoo()
        position = (entries.row[position], entries.col[position])
    place = f"row {position[0]}"
    if len(position) == 2:
        column = int(position[1])
        place += f", column {column if columns is None else columns[column]!r}"
    raise ValueError(f"Input {name} contains {cause} at {place}. Drop or replace such values first.")


def _require_sound_indices(X: Matrix, name: str) -> None:
    """SciPy's conversions trust the index arrays, and write out of bounds if they are wrong."""
    if X.format not in ("csr", "csc") or X.ndim != 2:
        return
    if max(X.shape) >= 2**31:
        raise ValueError(f"A sparse {name} must have fewer than 2**31 rows and columns, got {X.shape}.")
    lines, width = X.shape if X.format == "csr" else X.shape[::-1]
    starts = X.indptr
    if (
        len(starts) != lines + 1
        or starts[0] != 0
        or not starts[-1] <= len(X.indices) == len(X.data)
        or (starts[1:] < starts[:-1]).any()
        or (len(X.indices) and not 0 <= X.indices.min() <= X.indices.max() < width)
    ):
        raise ValueError(f"The sparse matrix {name} is damaged: its indices do not fit its shape and data.")


def refuse_hidden_gaps(values: Any, name: str) -> None:
    """Missing values that conversion to floats would turn into numbers."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Drop them, or fill them with {name}.filled(...).")
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM" and np.isnat(values).any():
        raise ValueError(f"{name} has a missing time (NaT). Drop or replace it first.")


def float_matrix(
    X: MatrixLike,
    name: str,
    columns: list[Any] | None = None,
    *,
    sparse: SparseFormat = None,
    order: Order = None,
    allow_nan: bool = False,
    narrow: bool = False,
    estimator: BaseEstimator | None = None,
) -> Matrix:
    """`check_matrix` for an array or a sparse matrix of numbers. ``columns`` names them in errors."""
    if sp.issparse(X):
        _require_sound_indices(X, name)
        if X.dtype.kind in "biu" and X.format == "coo":
            X = X.tocsr()  # duplicates add up in the matrix's own type, as in toarray()
        elif sparse == "csc" and X.format == "csr" and X.ndim == 2:
            X = X.tocsc()
    is_narrow = narrow and isinstance(X, np.ndarray) and X.dtype in _NARROW_TYPES
    types = _NARROW_TYPES if is_narrow else _FLOAT_TYPES
    is_plain = type(X) is np.ndarray or (sp.issparse(X) and X.format in _FORMATS[sparse])
    if not (is_plain and X.ndim == 2 and all(X.shape) and X.dtype in types):
        X = check_array(
            X,
            accept_sparse=["csr", "csc"] if sparse == "either" else sparse or False,
            dtype=types,
            ensure_all_finite=False,
            input_name=name,
            estimator=estimator,
        )
    if sp.issparse(X):
        if not X.has_canonical_format or len(X.data) != X.nnz:
            X = X.copy()
            X.sum_duplicates()
    elif not (X.flags.aligned and (X.flags.c_contiguous if order != "F" else X.flags.f_contiguous)):
        X = np.require(X, requirements=[order or ("F" if X.flags.f_contiguous else "C"), "A", "E"])
    _require_finite(X, name, columns, allow_nan)
    return X


def check_vector(
    values: ArrayLike, name: str, length: int | None = None, *, keep_float32: bool = False
) -> FloatArray:
    """A finite, contiguous 1-D float64 array, of the given length if there is one."""
    stays = keep_float32 and type(values) is np.ndarray and values.dtype == np.float32
    vector = np.require(values, requirements=["C", "A"]) if stays else as_float64(values, name)
    if vector.ndim != 1 or (length is not None and len(vector) != length):
        expected = "one dimension" if length is None else f"shape ({length},)"
        raise ValueError(f"{name} must have {expected}, got shape {vector.shape}.")
    _require_finite(vector, name, None, allow_nan=False)
    return vector


def as_array(values: Any, name: str) -> NDArray[Any]:
    """``np.asarray``, for values that it would not misread."""
    if sp.issparse(values):
        raise TypeError(f"{name} must be dense; convert it with {name}.toarray().")
    if type(values).__module__.startswith("pyarrow") and getattr(values, "null_count", None):
        # Arrow would fill a dictionary's nulls with a level.
        values = np.array(values.to_pylist(), dtype=object)
    array = np.asanyarray(to_host(values))
    refuse_hidden_gaps(array, name)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real.")
    return np.asarray(array)


def as_float64(values: ArrayLike, name: str) -> FloatArray:
    """Times become microseconds, and a null NaN."""
    if type(values) is np.ndarray and values.dtype == _FLOAT_TYPES[0] and values.flags.carray:
        return values
    array = as_array(values, name)
    if array.dtype.kind in "mM":
        return np.require(microseconds(array), requirements="C")
    if array.dtype == object and (column := read_column(array.ravel(), name)).labels is None:
        array = column.numbers().reshape(array.shape)
    try:
        return np.require(array, np.float64, ["C", "A", "E"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers only: {error}") from error


def check_numeric_target(y: ArrayLike | None, n_samples: int, *, multi_output: bool = False) -> FloatArray:
    """A finite float64 response of shape (n_samples,), or also (n_samples, n_targets) if ``multi_output``."""
    if y is None:
        raise ValueError("This method requires y to be passed, but the target y is None.")
    target = as_float64(y, "y")
    if not (target.ndim == 1 or (multi_output and target.ndim == 2 and target.shape[1] > 0)):
        target = column_or_1d(target, warn=True)
    if len(target) != n_samples:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_samples} rows "
            f"and y has {len(target)}."
        )
    _require_finite(target, "y", as_table(y).names if is_frame(y) else None, allow_nan=False)
    return target


def check_labels(y: Any, n_rows: int) -> NDArray[Any]:
    """The labels as rows x outputs."""
    if y is None:
        raise ValueError("This method requires y to be passed, but the target y is None.")
    if sp.issparse(y):
        raise ValueError("y must be dense; convert it with y.toarray().")
    labels = as_array(y, "y")
    if labels.dtype == object:
        for place, label in enumerate(labels.flat):
            if not isinstance(label, str) and str(label) in ("None", "nan", "<NA>"):
                raise ValueError(f"y has a missing label at row {place * len(labels) // labels.size}.")
    labels = check_array(labels, ensure_2d=False, dtype=None, input_name="y")
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = column_or_1d(labels, warn=True)
    check_consistent_length(range(n_rows), labels)
    check_classification_targets(labels)
    return labels.reshape(n_rows, -1)


def require_squarable(target: FloatArray) -> FloatArray:
    """For least squares, where a target whose squares vanish would look like an exact fit."""
    if len(target) and (np.abs(target[0]) >= 1e-130).all():
        return target
    largest = np.maximum(target.max(axis=0), -target.min(axis=0))
    if np.any((largest > 0) & (largest < 1e-130)):
        raise ValueError("y is too small to square; rescale it.")
    return target


def check_sample_weight(sample_weight: ArrayLike | None, n_samples: int) -> FloatArray | None:
    """Non-negative float64 weights that are not all zero, or None. A number weights all rows alike."""
    if sample_weight is None:
        return None
    weights = as_float64(sample_weight, "sample_weight")
    weights = check_vector(
        np.full(n_samples, weights) if weights.ndim == 0 else weights, "sample_weight", n_samples
    )
    if weights.min() < 0:
        raise ValueError(
            f"sample_weight must not be negative, but row {weights.argmin()} has {weights.min()}."
        )
    if not weights.any():
        raise ValueError("sample_weight is all zero: at least one row must have a non-zero weight.")
    if weights.max() < np.finfo(np.float64).smallest_normal:
        raise ValueError("sample_weight is too small to divide by; rescale it.")
    return weights


def require_range(holds: Any, y: FloatArray, demand: str, family: str = "") -> None:
    """Names the first row of y for which ``holds`` is false."""
    if not holds.all():
        row, whose = int(holds.argmin()), f" of the {family} family" if family else ""
        raise ValueError(
            f"Some value of y is out of the valid range{whose}, {demand}: row {row} has {y[row]}."
        )
