"""Double selection: the columns that a regression on the treatment must control for.

A Lasso that predicts well shrinks its columns and misses weak ones, which leaves confounding behind (Belloni,
Chernozhukov and Hansen 2014). So the columns that it ever selects are candidates for least squares.
"""

import numpy as np

from statblitz._base.typing import FloatArray, IntArray
from statblitz._numerics.triangles import independent_columns, qr_triangle
from statblitz.causal._design import safe_scale

#: More candidates would use up the degrees of freedom, or the time.
_MOST_SHARE, _MOST_CANDIDATES = 0.25, 500


def _significant(columns: FloatArray, given: FloatArray, target: FloatArray, least: float) -> IntArray:
    """Backward elimination, until each squared t statistic beside ``given`` is above ``least``."""
    triangle = qr_triangle(np.column_stack([given, columns, target]))
    kept = np.asarray(independent_columns(triangle[:-1, :-1], 1e-5))
    triangle = qr_triangle(triangle[:, np.r_[kept, -1]])
    root = np.linalg.inv(triangle[:-1, :-1])
    inverse, slopes, squares = root @ root.T, root @ triangle[:-1, -1], triangle[-1, -1] ** 2
    active, freedom = kept >= given.shape[1], len(target) - len(kept)
    while active.any():
        rises = slopes[active] ** 2 / inverse.diagonal()[active]
        if rises.min() * freedom > least * max(squares, 1e-20):
            break
        j = np.flatnonzero(active)[rises.argmin()]
        change = inverse[j] / inverse[j, j]
        slopes, inverse = slopes - slopes[j] * change, inverse - np.outer(inverse[j], change)
        active[j], squares, freedom = False, squares + rises.min(), freedom + 1
    return kept[active] - given.shape[1]


def double_selection(
    X: FloatArray, y: FloatArray, taken: FloatArray, votes: tuple[IntArray, IntArray], roots: FloatArray
) -> FloatArray:
    """The standardised columns of X that bear on a column of ``taken``, or on y beside those.

    ``votes`` count how often the treatment's model, and either model, selected each column. ``roots`` are
    those of the weights, as a column. A needless column for the treatment costs only precision, so the bar is
    low. One for y takes up noise, so it must stand out among all columns. And it is judged given the
    treatment, since one that followed the treatment's noise through y would bias the effect.
    """

    def standard(values: FloatArray) -> FloatArray:
        centred = values - values.mean(axis=0)
        return centred / [safe_scale(column) for column in centred.T]

    def candidates(counts: IntArray) -> IntArray:
        most = min(np.count_nonzero(counts), int(_MOST_SHARE * (len(y) - 2)), _MOST_CANDIDATES)
        return np.argsort(-counts, kind="stable")[:most]

    bar, first, taken = np.log(max(X.shape[1], 8)), candidates(votes[0]), roots * standard(taken)
    columns = roots * standard(X[:, first])
    chosen = first[np.unique(np.concatenate([_significant(columns, roots, each, bar) for each in taken.T]))]
    given, others = np.hstack([roots, taken, roots * standard(X[:, chosen])]), votes[1].copy()
    others[chosen] = 0
    second = candidates(others)
    found = _significant(roots * standard(X[:, second]), given, roots * standard(y[:, None]), 2 * bar)
    return standard(X[:, np.r_[chosen, second[found]]])
