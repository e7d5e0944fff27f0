"""How far each cluster of choices moves the estimates."""

from typing import NamedTuple

import numpy as np

from statblitz._base.sandwich import Jackknife, clusters_by_size
from statblitz._base.typing import FloatArray, IntArray
from statblitz._numerics.chunks import cross_product

#: Below this leverage, a cluster's move is short by no more than the degrees of freedom allow for.
_HIGH_LEVERAGE = 0.1
_WHOLE_LEVERAGE = 1 - 1e-8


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
    variances, directions = np.linalg.eigh(cross_product(root.rows, root.rows))
    kept = variances > 1e-12 * variances[-1]
    whiten, colour = (directions[:, kept] * variances[kept] ** power for power in (-0.5, 0.5))
    whitened, whole = root.rows @ whiten, np.square(whiten).sum(axis=1) + 1e-300
    leverages = np.bincount(owners, np.einsum("ij,ij->i", whitened, whitened))
    concentration, unmeasured = np.full(len(whole), 1e-300), np.zeros(len(whole), bool)
    high = np.flatnonzero((leverages > _HIGH_LEVERAGE)[owners])
    for places in clusters_by_size(owners[high], len(whole)):
        for rows in high[places]:
            cluster, jackknife = owners[rows[0]], Jackknife.of(whitened[None, rows], highest=_WHOLE_LEVERAGE)
            score = totals[cluster] @ whiten
            totals[cluster] += colour @ (jackknife.moves(score[None, None])[0, 0] - score)
            rise, alone, _ = jackknife.df_sums(whiten) / whole
            unmeasured |= alone > 1e-6
            # Without one of k equal clusters the variance rises by 1 / (k - 1), so these terms sum to 1 / k.
            concentration += np.square(rise / (1 + rise))
    return totals, np.where(unmeasured, 0, np.maximum(1 / concentration - 1, 1))
