"""Turns the core's arrays into the sparse matrices that the transformers return."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config

from statblitz._base.parameters import ParameterTypeError
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import hashing as core


def reserve(entries: int, longest: int) -> None:
    require_memory(
        12 * entries + 20 * longest,
        f"A matrix of {entries:,} hashed entries",
        "Transform fewer rows at a time, or use HashedLogisticRegression, which stores no pairs.",
    )


def csr_of(arrays: core.CsrArrays, layout: core.Layout) -> Any:
    values, indices, starts = arrays
    stored = starts[-1]
    matrix = sp.csr_matrix((values[:stored], indices[:stored], starts), shape=(len(starts) - 1, layout.size))
    matrix.has_canonical_format = True
    return matrix


def write_matrix(layout: core.Layout, rows: core.Rows, context: Context) -> Any:
    """The terms of the rows as a canonical float64 CSR matrix. Only their number can be used afterwards."""
    return csr_of(layout.matrix(rows, reserve, context), layout)


def check_dtype(given: Any) -> np.dtype[Any]:
    try:
        dtype = np.dtype(given)
    except TypeError as error:
        raise ParameterTypeError(f"dtype must be a NumPy type, got {given!r}.") from error
    if dtype.kind not in "biufc" or dtype == np.float16:
        raise ValueError(f"dtype must be a type that sparse matrices can hold, got {given!r}.")
    return dtype


def converted(values: Any, dtype: np.dtype[Any], may_overflow: bool) -> Any:
    """``may_overflow`` says that the values may be beyond a float type; others are always checked."""
    if len(values) and (dtype.kind in "iu" or (dtype.kind == "f" and may_overflow)):
        limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        low, high = float(values.min()), float(values.max())
        if not float(limits.min) <= low <= high <= float(limits.max):
            raise OverflowError(f"The hashed values run from {low:g} to {high:g}, which {dtype} cannot hold.")
    return values.astype(dtype, copy=False)


def as_configured(matrix: Any) -> Any:
    return sp.csr_array(matrix) if get_config().get("sparse_interface") == "sparray" else matrix
