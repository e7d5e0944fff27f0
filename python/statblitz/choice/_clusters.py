"""How far each cluster of choices moves the estimates."""

from typing import NamedTuple

import numpy as np

from statblitz._base.typing import FloatArray, IntArray

#: Below this leverage, a cluster's move is short by no more than the degrees of freedom allow for.
_HIGH_LEVERAGE = 0.1


class InformationRoot(NamedTuple):
    """Rows whose cross product is the information, and how many of them each unit has, in order."""

    rows: FloatArray
    counts: IntArray | int


def summed(values: FloatArray, codes: IntArray) -> FloatArray:
    return np.column_stack([np.bincount(codes, column) for column in values.T])


def jackknife_scores(
    scores: FloatArray, root: InformationRoot, codes: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Each cluster's score if it is left out of a Newton step, and the most degrees of freedom of each term.

    The fit passes through a dominant cluster, whose own score is then small. A term that rests on one cluster
    has 0 degrees of freedom.
    """
    totals, owners = summed(scores, codes), np.repeat(codes, root.counts)
    variances, directions = np.linalg.eigh(root.rows.T @ root.rows)
    kept = variances > 1e-12 * variances[-1]
    whiten, colour = (directions[:, kept] * variances[kept] ** power for power in (-0.5, 0.5))
    whitened, whole = root.rows @ whiten, np.square(whiten).sum(axis=1) + 1e-300
    leverages = np.bincount(owners, np.einsum("ij,ij->i", whitened, whitened))
    concentration, unmeasured = np.full(len(whole), 1e-300), np.zeros(len(whole), bool)
    order, ends = np.argsort(owners, kind="stable"), np.cumsum([0, *np.bincount(owners)])
    for cluster in np.flatnonzero(leverages > _HIGH_LEVERAGE):
        _, roots, axes = np.linalg.svd(
            whitened[order[ends[cluster] : ends[cluster + 1]]], full_matrices=False
        )
        alone = roots**2 > 1 - 1e-8
        gains = np.where(alone, 0, roots**2 / np.maximum(1 - roots**2, 1e-8))
        totals[cluster] += colour @ (axes @ (totals[cluster] @ whiten) * gains @ axes)
        parts = np.square(whiten @ axes.T) / whole[:, None]
        unmeasured |= parts @ alone > 1e-6
        # Without one of k equal clusters the variance rises by 1 / (k - 1), so these terms sum to 1 / k.
        rise = parts @ gains
        concentration += np.square(rise / (1 + rise))
    return totals, np.where(unmeasured, 0, np.maximum(1 / concentration - 1, 1))
