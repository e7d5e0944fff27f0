"""The ways in which a race can depart from its standard workload."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp


class NotApplicable(Exception):
    """The workload has nothing that the variation would change."""


@dataclasses.dataclass(frozen=True)
class Variation:
    seed: int = 0
    scale: float = 1
    threads: int = 2
    #: "dtype" exchanges float32 and float64, and "order" row-major and column-major.
    swap: str | None = None

    def data(self, workload: Callable[[int, float], Any]) -> Any:
        data = workload(self.seed, self.scale)
        if self.swap is None:
            return data
        arrays: list[Any] = []
        _map_floats(arrays.append, data)
        matrix = next((array for array in arrays if array.ndim == 2 and min(array.shape) > 1), None)
        if matrix is None:
            raise NotApplicable("the workload holds no float matrix")
        if self.swap == "order":
            return _map_floats(_in_other_order, data)
        dtype = np.float32 if matrix.dtype == np.float64 else np.float64
        return _map_floats(lambda array: array.astype(dtype), data)


def _in_other_order(array: Any) -> Any:
    if sp.issparse(array):
        return array.tocsc() if array.format == "csr" else array.tocsr()
    return np.asfortranarray(array) if array.flags.c_contiguous else np.ascontiguousarray(array)


def _map_floats(convert: Callable[[Any], Any], data: Any) -> Any:
    if isinstance(data, np.ndarray) or sp.issparse(data):
        return convert(data) if data.dtype.kind == "f" else data
    if isinstance(data, tuple):
        return getattr(data, "_make", tuple)(_map_floats(convert, item) for item in data)
    if dataclasses.is_dataclass(data):
        return dataclasses.replace(data, **{key: _map_floats(convert, v) for key, v in vars(data).items()})
    return data
