"""Hashed features leave most columns empty, and a solver's dense vectors need no room for those."""

import math

import numpy as np
import scipy.sparse as sp

from statblitz._base.typing import IntArray, Matrix
from statblitz._statblitz import design as _core


def without_empty_columns(X: Matrix) -> tuple[Matrix, IntArray | None]:
    """A CSR or CSC matrix on the same values, and its columns in X; or X and None if few are empty."""
    if not sp.issparse(X):
        return X, None
    most = math.ceil(0.8 * X.shape[1]) - 1
    used: IntArray
    if X.format == "csc":
        if not 0 < len(used := np.flatnonzero(np.diff(X.indptr))) <= most:
            return X, None
        indices, starts = X.indices, np.append(X.indptr[used], X.indptr[-1])
    else:
        if not (found := _core.renumber_columns(X.indices.astype(np.int32, copy=False), X.shape[1], most)):
            return X, None
        (used, indices), starts = found, X.indptr
    return type(X)((X.data, indices, starts), (X.shape[0], len(used))), used
