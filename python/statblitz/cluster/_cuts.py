"""The costs of a graph's partition that spectral clustering relaxes."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._geometry.arrays import inverse
from statblitz._geometry.graph import check_weights, degrees_of
from statblitz._input import number_groups
from statblitz._numerics.chunks import chunks


def _cuts_sizes_volumes(affinity: MatrixLike, labels: ArrayLike) -> tuple[FloatArray, FloatArray, FloatArray]:
    weights = check_weights(affinity, "affinity")
    n = weights.shape[0]
    parts = number_groups(labels, n, "labels")
    if sp.issparse(weights):
        edges = weights.tocoo()
        leaving = np.bincount(edges.row, edges.data * (parts[edges.row] != parts[edges.col]), n)
    else:
        leaving = np.concatenate(
            [weights[rows].sum(1, where=parts[rows, None] != parts) for rows in chunks(n, n)]
        )
    cuts, sizes, volumes = (
        np.bincount(parts, values) for values in (leaving, np.ones(n), degrees_of(weights))
    )
    return cuts.astype(float), sizes.astype(float), volumes.astype(float)


def ratio_cut(affinity: MatrixLike, labels: ArrayLike) -> float:
    """The sum over the clusters of the weight that leaves each, divided by its number of vertices.

    Parameters
    ----------
    affinity : array-like or sparse matrix of shape (n, n)
        Symmetric, non-negative weights.
    labels : array-like of shape (n,)

    Examples
    --------
    >>> from statblitz.cluster import ratio_cut
    >>> ratio_cut([[0, 3, 0], [3, 0, 1], [0, 1, 0]], [0, 0, 1])
    1.5
    """
    cuts, sizes, _ = _cuts_sizes_volumes(affinity, labels)
    return float(cuts @ (1 / sizes))


def normalized_cut(affinity: MatrixLike, labels: ArrayLike) -> float:
    """The sum over the clusters of the weight that leaves each, divided by the sum of its degrees.

    Parameters
    ----------
    affinity, labels
        As in `ratio_cut`. A cluster without edges adds 0.

    Examples
    --------
    >>> from statblitz.cluster import normalized_cut
    >>> normalized_cut([[0, 2, 0], [2, 0, 1], [0, 1, 0]], [0, 0, 1])
    1.2
    """
    cuts, _, volumes = _cuts_sizes_volumes(affinity, labels)
    return float(cuts @ inverse(volumes))
