"""Hashed features leave most columns empty, and a solver's dense vectors need no room for those."""

import numpy as np
import scipy.sparse as sp

from statblitz._base.typing import IntArray, Matrix


def without_empty_columns(X: Matrix) -> tuple[Matrix, IntArray | None]:
    """A CSR or CSC matrix on the same values, and its columns in X; or X and None if few are empty."""
    if not sp.issparse(X):
        return X, None
    counts = np.diff(X.indptr) if X.format == "csc" else np.bincount(X.indices, minlength=X.shape[1])
    used = np.flatnonzero(counts)
    if not 0 < len(used) < 0.8 * X.shape[1]:
        return X, None
    if X.format == "csc":
        indices, starts = X.indices, np.append(X.indptr[used], X.indptr[-1])
    else:
        indices, starts = (np.cumsum(counts > 0, dtype=X.indices.dtype) - 1)[X.indices], X.indptr
    return type(X)((X.data, indices, starts), (X.shape[0], len(used))), used
