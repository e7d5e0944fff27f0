"""The kinds of value that our models borrow from SciPy, NumPy, scikit-learn and PyTorch.

Their compiled code trusts indices and positions, so those are checked here.
"""

import inspect
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import dummy, model_selection, pipeline, preprocessing
from sklearn.utils import Bunch

from statblitz._runtime.extras import needs_extra
from statblitz._storage.kinds import Fields, kind, when, whole_numbers

#: Not `numpy.typing.NDArray`, since `Kind` must find the class at run time.
Array = np.ndarray[Any, Any]

_SPARSE = {cls.__name__: cls for cls in (sp.csr_array, sp.csc_array, sp.csr_matrix, sp.csc_matrix)}


def _split_sparse(value: Any) -> Fields | None:
    if not (sp.issparse(value) and value.ndim == 2):
        return None
    matrix = value if value.format == "csc" else value.tocsr()
    return {
        "name": f"{matrix.format}_{'matrix' if sp.isspmatrix(matrix) else 'array'}",
        "shape": list(map(int, matrix.shape)),
        "data": matrix.data[: matrix.nnz],
        "indices": matrix.indices[: matrix.nnz],
        "indptr": matrix.indptr[:],
    }


@kind("sparse", _split_sparse)
def _sparse(name: str, shape: list[int], data: Array, indices: Array, indptr: Array) -> Any:
    major, minor = whole_numbers(shape)[:: 1 if name.startswith("csr") else -1]
    if not (
        indices.dtype.kind == indptr.dtype.kind == "i"
        and indptr.shape == (major + 1,)
        and data.shape == indices.shape == (indptr[-1],)
        and indptr[0] == 0
        and np.all(indptr[:-1] <= indptr[1:])
        and np.all((indices >= 0) & (indices < minor))
    ):
        raise ValueError("the indices of a sparse matrix do not fit its shape")
    return _SPARSE[name]((data, indices, indptr), tuple(shape))


_BIT_GENERATORS: dict[str, Any] = {
    name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
}


def _checked(state: dict[str, Any]) -> Any:
    """NumPy reads its buffers at these positions unchecked."""
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("a random generator's position lies outside its state")
    return state


@kind("seed_sequence", when([np.random.SeedSequence], lambda seed: _seed_fields(**seed.state)))
def _seed_sequence(entropy: list[int], spawn_key: list[int], pool_size: int, n_children_spawned: int) -> Any:
    if pool_size > 1024:  # mixing takes quadratic time
        raise ValueError("a seed has a pool of more than 1024 words")
    return np.random.SeedSequence(
        whole_numbers(entropy),
        spawn_key=whole_numbers(spawn_key),
        pool_size=pool_size,
        n_children_spawned=n_children_spawned,
    )


def _seed_fields(entropy: Any, spawn_key: Any, **counts: int) -> Fields:
    words = np.array(entropy, object).ravel()
    return {"entropy": list(map(int, words)), "spawn_key": list(map(int, spawn_key)), **counts}


def _split_bits(bits: Any) -> Fields:
    return {"seed": bits.seed_seq, "state": bits.state}


@kind("bit_generator", when(_BIT_GENERATORS.values(), _split_bits))
def _bit_generator(seed: np.random.SeedSequence | None, state: dict[str, Any]) -> Any:
    bits = _BIT_GENERATORS[state["bit_generator"]](seed)
    bits.state = _checked(state)
    return bits


@kind("generator", when([np.random.Generator], lambda rng: {"bits": rng.bit_generator}))
def _generator(bits: np.random.BitGenerator) -> np.random.Generator:
    return np.random.Generator(bits)


@kind("random_state", when([np.random.RandomState], lambda rng: {"state": rng.get_state(legacy=False)}))
def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    rng = np.random.RandomState(_BIT_GENERATORS[state["bit_generator"]](0))
    rng.set_state(_checked(state))
    return rng


#: What the default library of SuperLearner holds, and the splitters that users pass as ``cv``.
_SKLEARN = {
    cls.__name__: cls
    for cls in (
        dummy.DummyClassifier,
        dummy.DummyRegressor,
        pipeline.Pipeline,
        preprocessing.StandardScaler,
        model_selection.GroupKFold,
        model_selection.GroupShuffleSplit,
        model_selection.KFold,
        model_selection.LeaveOneGroupOut,
        model_selection.LeaveOneOut,
        model_selection.PredefinedSplit,
        model_selection.ShuffleSplit,
        model_selection.StratifiedGroupKFold,
        model_selection.StratifiedKFold,
        model_selection.StratifiedShuffleSplit,
        model_selection.TimeSeriesSplit,
    )
}


def _uncached(state: dict[str, Any]) -> dict[str, Any]:
    """A pipeline's cache is a folder of pickles, which a fit would load."""
    if state.get("memory") is not None:
        raise TypeError("a Pipeline has a cache. Set its memory to None")
    return state


@kind("sklearn", when(_SKLEARN.values(), lambda o: {"name": type(o).__name__, "state": _uncached(vars(o))}))
def _sklearn(name: str, state: dict[str, Any]) -> Any:
    # A later scikit-learn may have more parameters.
    parameters = inspect.signature(_SKLEARN[name]).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    value = object.__new__(_SKLEARN[name])
    vars(value).update(defaults | _uncached(state))
    return value


@kind("bunch", when([Bunch], lambda bunch: {"items": dict(bunch)}))
def _bunch(items: dict[str, Any]) -> Any:
    return Bunch(**items)


#: The layers of the networks that we build.
_LAYERS = ("Identity", "LeakyReLU", "Linear", "ModuleList", "ReLU", "Sequential", "Tanh")


def _torch() -> Any:
    with needs_extra("neural"):
        import torch
    return torch


def _is_from_torch(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == "torch"


def _split_tensor(value: Any) -> Fields | None:
    if not (_is_from_torch(type(value)) and type(value) in (_torch().Tensor, _torch().nn.Parameter)):
        return None
    return {
        "values": value.detach().cpu().numpy(),
        "is_parameter": type(value) is not _torch().Tensor,
        "requires_grad": value.requires_grad,
    }


@kind("tensor", _split_tensor)
def _tensor(values: Array, is_parameter: bool, requires_grad: bool) -> Any:
    tensor = _torch().from_numpy(values)
    if is_parameter:
        return _torch().nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)


def module_defaults(cls: type) -> dict[str, Any]:
    """The bookkeeping of a new PyTorch module, which changes between releases and so is not saved."""
    return vars(_torch().nn.Module()) if any(map(_is_from_torch, cls.__mro__)) else {}


def without_defaults(cls: type, state: dict[str, Any]) -> dict[str, Any]:
    defaults = module_defaults(cls)
    return {name: value for name, value in state.items() if name not in defaults or value != defaults[name]}


def _split_layer(value: Any) -> Fields | None:
    cls = type(value)
    if _is_from_torch(cls) and cls.__name__ in _LAYERS and cls is getattr(_torch().nn, cls.__name__):
        return {"name": cls.__name__, "state": without_defaults(cls, vars(value))}
    return None


@kind("layer", _split_layer)
def _layer(name: str, state: dict[str, Any]) -> Any:
    if name not in _LAYERS:
        raise ValueError(f"{name[:100]!r} is not a layer that statblitz builds")
    layer = object.__new__(getattr(_torch().nn, name))
    layer.__setstate__(module_defaults(type(layer)) | state)
    return layer
