"""The causal forest's local linear correction.

A forest's effect at x is an average over x's neighbours, whose centre is not x where the effect has a slope
or the column has an edge. So the slopes are estimated from each row's offset to that centre, which leaves a
jump to the trees. The forest then averages what the trend leaves of the effect.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from statblitz._base.typing import FloatArray, IntArray
from statblitz._storage import stored
from statblitz.causal._linear_fits import Terms, by_fold, cross_fit
from statblitz.causal._moments import Centred, Local, Moments
from statblitz.causal._stacks import OutOfBag

#: The other terms get few splits, so their neighbours' centre is taken to be the mean.
_MOST_LOCAL_TERMS = 24
_WEAK_TERMS = 4

#: Averages columns over each row's out-of-bag neighbours in a pilot forest.
NeighbourMeans = Callable[[Centred, FloatArray], FloatArray]
#: Makes finite effects of a forest's regressions at some rows.
Steady = Callable[[Local, IntArray | slice], FloatArray]


def finite_slopes(local: Local, rows: IntArray | slice) -> FloatArray:
    return np.nan_to_num(local.slopes)


@stored("causal.Trend")
@dataclass(frozen=True)
class Trend:
    terms: Terms
    slopes: FloatArray  # terms x effects
    variances: FloatArray  # what each slope adds to an effect's variance, per unit of its term's square

    def at(self, matrix: FloatArray) -> FloatArray:
        return self.terms.by_blocks(matrix, lambda terms, _: terms @ self.slopes)

    def by_column(self, terms: FloatArray, n_columns: int) -> FloatArray:
        """Rows x columns x effects: what each column's expanded ``terms`` add to the trend."""
        columns = np.array([j for j, _ in self.terms.design.sources])
        sums = np.zeros((n_columns, len(terms), self.slopes.shape[1]))
        np.add.at(
            sums, np.r_[columns, columns[self.terms.squared]], terms.T[..., None] * self.slopes[:, None]
        )
        return sums.swapaxes(0, 1)

    def stderr(self, matrix: FloatArray) -> FloatArray:
        return self.terms.by_blocks(matrix, lambda terms, _: np.sqrt(terms**2 @ self.variances))


def fit_trend(
    stacks: OutOfBag,
    whole: Centred,
    moved: FloatArray,
    neighbour_means: NeighbourMeans,
    steady: Steady,
) -> tuple[Trend, FloatArray, FloatArray]:
    """The trend, its values at the rows, and the same with slopes that have not seen the row.

    ``moved`` is the part of w that is as good as random: all of it, or what the instrument predicts.
    """
    sample = whole if stacks.is_whole else whole.take(stacks.rows, stacks.weights)
    X, folds, y, w, moved = stacks.X, stacks.folds[stacks.rows], sample.y, sample.w, moved[stacks.rows]
    moments, weighted = (
        Moments.of(sample),
        moved if sample.weights is None else moved * sample.weights[:, None],
    )
    # Each row's influence on the constant slopes, for a unit of its outcome.
    influence = np.linalg.lstsq(weighted.T @ w, weighted.T)[0]
    signs = np.abs((influence * (y - w @ (influence @ y))) @ X).max(axis=0)
    local, masses = np.argsort(-signs, kind="stable")[:_MOST_LOCAL_TERMS], np.sum(weighted * moved, axis=1)
    values = np.column_stack([moments.values(sample, y), masses, masses[:, None] * X[:, local]])
    means, mass, centres = np.split(
        neighbour_means(sample, values), [moments.width, moments.width + 1], axis=1
    )
    offsets = X.copy()
    offsets[:, local] -= np.divide(centres, mass, out=np.zeros(centres.shape), where=mass > 0)
    residuals = y - np.sum(w * steady(moments.solve(means), stacks.rows), axis=1)
    products = np.hstack([column[:, None] * offsets for column in moved.T])
    found, of_folds = cross_fit(products, residuals, folds, sample.weights, stacks.n_jobs)
    found, of_folds = found.reshape(w.shape[1], -1), of_folds.reshape(len(of_folds), w.shape[1], -1)
    # A slope is less sure where the offsets are small, but then it also moves the effect less.
    of_mean = np.sum((influence * residuals) ** 2, axis=1, keepdims=True)
    # A slope too weak to be selected biases the effect by about its error. Allow for a few of those.
    unselected = np.maximum(np.sum(found == 0, axis=1, keepdims=True), 1)
    shares = np.where(found != 0, 1, np.minimum(1, _WEAK_TERMS / unselected))
    trend = Trend(stacks.terms, found.T, (shares * of_mean / np.maximum(np.mean(X**2, axis=0), 1e-12)).T)
    fitted = X @ found.T if stacks.is_whole else trend.at(whole.matrix)
    left_out = fitted.copy()
    for k, slopes in enumerate(found):
        left_out[stacks.rows, k] += by_fold(offsets, of_folds[:, k] - slopes, folds)
    return trend, fitted, left_out
