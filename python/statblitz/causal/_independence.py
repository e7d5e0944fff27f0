"""Tests of conditional independence between the columns of one table."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy.special import chdtrc, stdtr, xlogy

from statblitz._large_squares import row_products
from statblitz._tables import Categories
from statblitz._typing import FloatArray, IntArray
from statblitz.kernels import conditional_hsic_test, hsic_test
from statblitz.kernels._samples import standardize

#: From rows of columns (x, y, given...), all of one length, to their p-values.
Test: TypeAlias = Callable[[IntArray], FloatArray]

_DETERMINED = 1e-12


def one_by_one(pvalue: Callable[[int, int, list[int]], Any]) -> Test:
    return lambda queries: np.array([pvalue(x, y, given) for x, y, *given in queries.tolist()], np.float64)


def partial_correlation_test(matrix: FloatArray) -> Test:
    """The exact t test for normal data. A variable that the given ones determine is independent."""
    standard = standardize(matrix)
    correlations = row_products(standard.T) / len(matrix)

    def pvalues(queries: IntArray) -> FloatArray:
        df = len(matrix) - queries.shape[1]
        if df < 1:
            return np.zeros(len(queries))  # no test is possible, so the edge stays
        blocks = correlations[queries.T[:, None], queries.T[None]]
        for k in range(queries.shape[1] - 1, 1, -1):
            pivot = np.where(blocks[k, k] > _DETERMINED, blocks[k, k], np.inf)
            blocks = blocks[:k, :k] - blocks[:k, k, None] * (blocks[k, :k] / pivot)
        varies = np.minimum(blocks[0, 0], blocks[1, 1]) > _DETERMINED
        squared = blocks[0, 1] ** 2 / np.where(varies, blocks[0, 0] * blocks[1, 1], np.inf)
        return 2 * stdtr(df, -np.sqrt(df * squared / np.maximum(1 - squared, 1e-16)))

    return pvalues


def g_test(matrix: FloatArray) -> Test:
    """The likelihood ratio test. Each stratum's degrees of freedom count only the values that occur in it."""
    codes = [np.unique(column, return_inverse=True)[1] for column in matrix.T]
    sizes = [int(column.max()) + 1 for column in codes]

    def refine(cells: IntArray, column: int) -> IntArray:
        finer = cells * sizes[column] + codes[column]
        return np.unique(finer, return_inverse=True)[1] if finer.max() > 4 * len(finer) else finer

    def pvalue(x: int, y: int, given: list[int]) -> float:
        strata: IntArray = np.zeros(len(matrix), np.int64)
        for column in given:
            strata = refine(strata, column)
        with_x, with_y = refine(strata, x), refine(strata, y)
        counts = [np.bincount(cells) for cells in (refine(with_x, y), strata, with_x, with_y)]
        statistic = 2 * np.dot([1, 1, -1, -1], [xlogy(count, count).sum() for count in counts])
        spare = []
        for cells, count in ((with_x, counts[2]), (with_y, counts[3])):
            stratum_of = np.zeros(len(count), np.int64)
            stratum_of[cells] = strata
            spare.append(np.maximum(np.bincount(stratum_of[count > 0]) - 1, 0))
        df = spare[0] @ spare[1]
        return float(chdtrc(df, max(statistic, 0))) if df else 1.0

    return one_by_one(pvalue)


def kernel_test(matrix: FloatArray, categories: Categories) -> Test:
    """The test is not symmetric, so the roles follow the columns' contents and not their order."""
    contents = [np.argsort(column, kind="stable").tobytes() for column in matrix.T]
    cells = matrix.astype(object) if categories else matrix
    for j in categories:
        cells[:, j] = matrix[:, j].astype(str)

    def pvalue(x: int, y: int, given: list[int]) -> float:
        first, second = (cells[:, [j]] for j in sorted((x, y), key=contents.__getitem__))
        if not given:
            return hsic_test(first, second, method="gamma").pvalue
        return conditional_hsic_test(first, second, cells[:, sorted(given, key=contents.__getitem__)]).pvalue

    return one_by_one(pvalue)
