"""Tests of independence between discrete columns, within the strata of others."""

import numpy as np
from scipy.special import chdtrc, gammaincc, xlogy

from statblitz._base.typing import FloatArray, IntArray

#: The G statistic follows its chi-squared law only if every cell expects this many rows.
_LEAST_EXPECTED = 5


class _Margin:
    """The values that one column takes in each stratum."""

    def __init__(self, cells: IntArray, strata: IntArray, sizes: FloatArray) -> None:
        self.cells, counts = cells, np.bincount(cells)
        stratum_of = np.zeros(len(counts), np.int64)
        stratum_of[cells] = strata
        self.counts, self.strata, self.sizes = counts.astype(np.float64), stratum_of, sizes
        self.spare = np.maximum(self.total(1.0 * (counts > 0)) - 1, 0)
        self.least = np.full(len(sizes), np.inf)
        np.minimum.at(self.least, stratum_of[counts > 0], counts[counts > 0])
        # Pearson's weights, but for rare values, one match of which would outweigh a whole table.
        self.weights = 1 / (self.counts + _LEAST_EXPECTED)

    def total(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.strata, values, len(self.sizes)).astype(np.float64)

    def moments(self) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Each stratum's sum of the weighted matches of pairs of rows; and, once that matrix is centred, its
        trace and the parts of the permutation variance that come from off and from on its diagonal."""
        n, counts, sums = np.maximum(self.sizes, 1), self.counts, self.weights * self.counts
        matches = self.total(sums * counts)
        diagonal = self.weights - 2 * sums / n[self.strata] + (matches / n**2)[self.strata]
        trace = self.total(counts * diagonal)
        squares = self.total(sums**2) - 2 / n * self.total(counts * sums**2) + (matches / n) ** 2
        uneven = n * (n + 1) * self.total(counts * diagonal**2) - (n - 1) * (trace**2 + 2 * squares)
        return matches, trace, (n - 1) * squares - trace**2, uneven


def _sparse_pvalue(x: _Margin, y: _Margin, cells: IntArray, strata: IntArray) -> float:
    """A gamma law for the weighted sum of (observed - expected)^2, with its exact permutation moments.

    The moments are those of Kazi-Aoual et al. (1995), which need strata of at least four rows.
    """
    used = x.sizes >= 4
    n, (of_x, of_y) = np.maximum(x.sizes, 4), (x.moments(), y.moments())
    matches, traces, even, uneven = (a * b for a, b in zip(of_x, of_y, strict=True))
    counted = np.bincount(cells)[cells] - 2 * x.counts[x.cells] * y.counts[y.cells] / n[strata]
    statistic = np.bincount(strata, x.weights[x.cells] * y.weights[y.cells] * counted) + matches / n**2
    variances = (2 * even / (n - 1) + uneven / (n * (n - 3))) / ((n - 1) * (n + 1) * (n - 2))
    mean, variance = used @ (traces / (n - 1)), used @ variances
    if not variance > (1e-7 * mean) ** 2:
        return 1.0
    return float(gammaincc(mean**2 / variance, max(used @ statistic, 0) * mean / variance))


class Contingency:
    def __init__(self, matrix: FloatArray) -> None:
        self._codes = [np.unique(column, return_inverse=True)[1] for column in matrix.T]
        self._sizes = [int(column.max()) + 1 for column in self._codes]

    def _refine(self, cells: IntArray, column: int) -> IntArray:
        finer = cells * self._sizes[column] + self._codes[column]
        return np.unique(finer, return_inverse=True)[1] if finer.max() > 4 * len(finer) else finer

    def pvalue(self, x: int, y: int, given: list[int]) -> float:
        """By the G-test, whose degrees of freedom count only the values that occur in a stratum.

        NaN if the given columns fix x or y, so that nothing is left to test.
        """
        strata: IntArray = np.zeros(len(self._codes[0]), np.int64)
        for column in given:
            strata = self._refine(strata, column)
        sizes = np.bincount(strata).astype(np.float64)
        first, second = (_Margin(self._refine(strata, column), strata, sizes) for column in (x, y))
        if given and not (first.spare.any() and second.spare.any()):
            return np.nan
        if not (tested := first.spare * second.spare > 0).any():
            return 1.0
        cells = self._refine(first.cells, y)
        counts = np.bincount(cells), sizes, first.counts, second.counts
        statistic = 2 * np.dot([1, 1, -1, -1], [xlogy(count, count).sum() for count in counts])
        df = first.spare @ second.spare
        pvalue = float(chdtrc(df, max(statistic, 0)))
        if np.all((first.least * second.least >= _LEAST_EXPECTED * sizes)[tested]):
            return pvalue
        # With few cells, one match can decide. The gamma law's tail is too thin for that; G's is not.
        sparse = _sparse_pvalue(first, second, cells, strata)
        return max(sparse, pvalue) if df <= 4 else sparse
