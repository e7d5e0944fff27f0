"""Tests of conditional independence by regression, which allow for uneven noise, codes and curves."""

import functools
from collections.abc import Collection

import numpy as np
from scipy.special import chdtrc, stdtr

from statblitz._base.typing import FloatArray, IntArray
from statblitz._gram.regression.mean_model import curve, fit_mean
from statblitz._gram.regression.residuals import residual_test
from statblitz._gram.regression.smoother import Smoother
from statblitz._gram.samples import number_rows, standardize
from statblitz._numerics.chunks import chunks
from statblitz._numerics.large_squares import row_products

_ROUNDING = 1e-12
_SCREENING_BINS, _SCREENING_LEVEL, _MOST_CODES, _MOST_SCALE_POINTS = 8, 0.05, 100, 10


def nearly_fixed(share: FloatArray | float, n: int) -> FloatArray:
    """Whether so small a share of a column's variance is left that no test could see a link through it."""
    return np.asarray(share < min(0.01, 50 / n))


class PartialCorrelation:
    def __init__(self, matrix: FloatArray) -> None:
        self.standard = standardize(matrix)
        self.correlations = row_products(self.standard.T) / len(matrix)

    def squared_t(self, queries: IntArray) -> FloatArray:
        """For each row (x, y, given...). NaN if the given columns fix x or y, or there are too few rows."""
        n = len(self.standard)
        blocks = self.correlations[queries.T[:, None], queries.T[None]]
        for k in range(queries.shape[1] - 1, 1, -1):
            pivot = np.where(blocks[k, k] > _ROUNDING, blocks[k, k], np.inf)
            blocks = blocks[:k, :k] - blocks[:k, k, None] * (blocks[k, :k] / pivot)
        left, df = np.minimum(blocks[0, 0], blocks[1, 1]), n - queries.shape[1]
        squared = blocks[0, 1] ** 2 / np.where(left > _ROUNDING, blocks[0, 0] * blocks[1, 1], np.inf)
        untestable = (df < 1) | ((queries.shape[1] > 2) & nearly_fixed(left, n))
        return np.where(untestable, np.nan, df * squared / np.maximum(1 - squared, 1e-16))

    def robust_squared_t(self, queries: IntArray) -> FloatArray:
        """The score statistic, whose variance comes from the residuals' own products."""
        n, given, found = len(self.standard), queries[:, 2:], np.empty(len(queries))
        among = self.correlations[given[:, :, None], given[:, None]]
        slopes = (
            np.linalg.pinv(among, 1e-10, hermitian=True)
            @ self.correlations[given[:, :, None], queries[:, None, :2]]
        )
        for part in chunks(len(queries), n * queries.shape[1]):
            columns = self._columns[queries[part]]
            residuals = columns[:, :2] - slopes[part].transpose(0, 2, 1) @ columns[:, 2:]
            products = residuals[:, 0] * residuals[:, 1]
            found[part] = products.sum(axis=1) ** 2 / np.maximum(
                np.einsum("qi,qi->q", products, products), 1e-300
            )
        return found * (n - 1 - given.shape[1]) / n

    @functools.cached_property
    def _columns(self) -> FloatArray:
        return np.ascontiguousarray(self.standard.T)

    @functools.cached_property
    def _inflations(self) -> FloatArray:
        """How far uneven noise inflates each pair's t^2, at most, given no other column or all."""
        residuals = np.linalg.pinv(self.correlations, 1e-10, hermitian=True) @ self._columns
        squares = self._columns**2, np.square(residuals, out=residuals)
        products = [
            row_products(part / np.maximum(part.mean(axis=1, keepdims=True), 1e-300)) for part in squares
        ]
        return np.maximum(np.max(products, axis=0) / len(self.standard), 1)

    def pvalues(self, queries: IntArray, alpha: float) -> FloatArray:
        """Of the t test. One below ``alpha`` must hold under uneven noise too, or it gets that test's."""
        squared = self.squared_t(queries)
        pvalues = 2 * stdtr(max(len(self.standard) - queries.shape[1], 1), -np.sqrt(squared))
        inflation = 2 * self._inflations[queries[:, 0], queries[:, 1]]  # a larger t^2 needs no check
        if (unsure := (pvalues <= alpha) & (chdtrc(1, squared / inflation) > alpha)).any():
            pvalues[unsure] = np.maximum(pvalues[unsure], chdtrc(1, self.robust_squared_t(queries[unsure])))
        return pvalues


def _indicators(codes: FloatArray) -> FloatArray:
    columns = 1.0 * (codes[:, None] == np.unique(codes))
    return columns - columns.mean(axis=0)


class AdditiveTest:
    """Partial correlation, with more terms for levels and for columns that others follow along a curve."""

    def __init__(self, matrix: FloatArray, categorical: Collection[int]) -> None:
        self.linear = PartialCorrelation(matrix)
        self.levels: dict[int, FloatArray] = {}
        self._curves: dict[int, FloatArray] = {}
        self._scales: list[int] = []
        for j, column in enumerate(self.linear.standard.T):
            if (n_values := len(values := np.unique(column))) <= _MOST_SCALE_POINTS:
                self._scales.append(j)
            if n_values <= 2:
                continue
            is_coded = n_values <= min(max(_MOST_SCALE_POINTS, len(column) / 10), _MOST_CODES)
            if j in categorical:
                self.levels[j] = _indicators(column)
            elif len(
                bent := self._bent(column, values if is_coded else values[:: -(-n_values // _SCREENING_BINS)])
            ):
                if is_coded:
                    self.levels[j] = _indicators(column)
                else:
                    self._curves[j] = self._curve(column, bent)

    def _bent(self, column: FloatArray, starts: FloatArray) -> IntArray:
        """The columns whose means in these bins of ``column`` depart from a line."""
        standard, n = self.linear.standard, len(column)
        members = 1.0 * (np.searchsorted(starts, column, "right") == np.arange(1, len(starts) + 1)[:, None])
        slopes = column @ standard / n
        sums = members @ standard - np.outer(members @ column, slopes)
        statistics = np.sum(sums**2 / members.sum(axis=1)[:, None], axis=0) / np.maximum(1 - slopes**2, 1e-6)
        return np.flatnonzero(
            chdtrc(max(len(starts) - 2, 1), statistics) < _SCREENING_LEVEL / len(slopes) ** 2
        )

    def _curve(self, column: FloatArray, followers: IntArray) -> FloatArray:
        terms = [column[:, None], curve(column, min(8, len(column) // 15))]
        jumps = (fit_mean(terms[0], [], self.linear.standard[:, [k]]).jumps for k in followers)
        steps = {jump.cut: jump.step for found in jumps for jump in found}
        return standardize(np.hstack([*terms, *steps.values()]))

    def _terms(self, j: int) -> FloatArray:
        return self.levels.get(j, self._curves.get(j, self.linear.standard[:, [j]]))

    def _pvalue(self, x: int, y: int, given: list[int], with_link: bool = False) -> float:
        n = len(self.linear.standard)
        terms = [np.empty((n, 0)), *map(self._terms, given)]
        coded = [j for j in given if j in self.levels]
        if len(coded) > 1 and (cells := number_rows(self.linear.standard[:, coded])).max() < n / 10:
            terms.append(_indicators(cells))
        smoother = Smoother(np.hstack(terms), 1e-6)
        sides = [self.levels.get(j, self.linear.standard[:, [j]]) for j in (x, y)]
        if with_link:
            means = self.linear.standard[:, [x, y]]
            means = standardize(means - smoother.residuals(means))
            smoother = Smoother(np.hstack([*terms, standardize(np.hstack([means**2, means**3]))]), 1e-6)
        left = min(np.sum(smoother.residuals(side) ** 2) / (np.sum(side**2) or np.inf) for side in sides)
        if smoother.freedom < 2 or (given and nearly_fixed(float(left), n)):
            return np.nan
        pairs = [sides, *([self._curves[j], sides[1 - k]] for k, j in enumerate((x, y)) if j in self._curves)]
        return min(1.0, len(pairs) * min(residual_test(a, b, smoother)[1] for a, b in pairs))

    def pvalues(self, queries: IntArray, alpha: float) -> FloatArray:
        flexible = np.isin(queries, [*self.levels, *self._curves]).any(axis=1)
        pvalues = np.empty(len(queries))
        pvalues[~flexible] = self.linear.pvalues(queries[~flexible], alpha)
        pvalues[flexible] = [self._pvalue(x, y, given) for x, y, *given in queries[flexible].tolist()]
        # Two scales that both level off at an end share a curve in their means, which looks like a link.
        unsure = (
            (pvalues <= alpha) & np.isin(queries[:, :2], self._scales).all(axis=1) & (queries.shape[1] > 2)
        )
        curved = [self._pvalue(x, y, given, with_link=True) for x, y, *given in queries[unsure].tolist()]
        pvalues[unsure] = np.fmax(pvalues[unsure], curved)
        return pvalues
