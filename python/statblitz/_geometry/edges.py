"""Graphs that the user gives as pairs of nodes."""

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.typing import IntArray
from statblitz._input import as_array


def check_edges(edges: ArrayLike, n_variables: int) -> IntArray:
    pairs = as_array(edges, "edges")
    if pairs.size == 0:
        return np.empty((0, 2), np.int64)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
        raise ValueError(
            f"edges must be integers of shape (n_edges, 2), got {pairs.dtype} of shape {pairs.shape}."
        )
    if pairs.min() < 0 or pairs.max() >= n_variables or (pairs[:, 0] == pairs[:, 1]).any():
        raise ValueError(f"Each of the edges must join two different variables from 0 to {n_variables - 1}.")
    return pairs.astype(np.int64)
