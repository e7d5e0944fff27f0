"""The choice of a test of conditional independence between the columns of one table."""

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from statblitz._base.typing import FloatArray, IntArray
from statblitz._input import Categories
from statblitz.causal._contingency import Contingency
from statblitz.causal._regression_tests import AdditiveTest, PartialCorrelation
from statblitz.kernels import conditional_hsic_test, hsic_test

#: From rows of columns (x, y, given...), all of one length, to their p-values.
Test: TypeAlias = Callable[[IntArray], FloatArray]

_LARGEST_BATCH, _MOST_CODES, _SCALE_POINTS = 4096, 10, 5


def one_by_one(pvalue: Callable[[int, int, list[int]], Any]) -> Test:
    return lambda queries: np.array([pvalue(x, y, given) for x, y, *given in queries.tolist()], np.float64)


def kernel_test(matrix: FloatArray, categories: Categories) -> Test:
    """The test is not symmetric, so the roles follow the columns' contents and not their order."""
    contents = [np.argsort(column, kind="stable").tobytes() for column in matrix.T]
    linear = PartialCorrelation(matrix)
    cells = matrix.astype(object) if categories else matrix
    for j in categories:
        cells[:, j] = matrix[:, j].astype(str)

    def pvalue(x: int, y: int, given: list[int]) -> float:
        first, second = (cells[:, [j]] for j in sorted((x, y), key=contents.__getitem__))
        if not given:
            return hsic_test(first, second, method="gamma").pvalue
        if np.isnan(linear.squared_t(np.array([[x, y, *given]]))[0]):
            return np.nan
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is no p-value")
            result = conditional_hsic_test(first, second, cells[:, sorted(given, key=contents.__getitem__)])
        return result.pvalue if result.statistic else np.nan

    return one_by_one(pvalue)


def _suits_a_table(matrix: FloatArray, categories: Categories) -> bool:
    """Whether every column holds levels. Scales that follow lines do not: a table would dilute them."""
    numeric = [column for j, column in enumerate(matrix.T) if j not in categories]
    most = min(_MOST_CODES, len(matrix) / 4)
    if any(len(np.unique(column[:200])) > most for column in numeric):  # spares sorting long columns
        return False
    n_values = max((len(np.unique(column)) for column in numeric), default=0)
    return n_values <= most and bool(
        categories or n_values < _SCALE_POINTS or AdditiveTest(matrix, ()).levels
    )


def table_test(
    matrix: FloatArray, categories: Categories, variables: list[Any], name: str, alpha: float
) -> tuple[Test, int]:
    """The test of that name, and how many queries it should get at once.

    Where no test is possible the p-value is 0, since only evidence of independence may remove an edge.
    """
    if name == "auto" and _suits_a_table(matrix, categories):
        name = "g-test"
    for j in {"auto": categories, "g-test": range(len(variables))}.get(name, ()):
        if len(np.unique(matrix[:, j])) > max(_MOST_CODES, len(matrix) / 5):
            raise ValueError(
                f"Column {variables[j]!r} has too many values for levels; bin it, or use test='hsic'."
            )
    if name == "partial-correlation" and (wide := [j for j, levels in categories.items() if len(levels) > 2]):
        raise ValueError(f"Column {variables[wide[0]]!r} is categorical; use test='auto'.")
    if name in ("hsic", "g-test"):
        test = kernel_test(matrix, categories) if name == "hsic" else one_by_one(Contingency(matrix).pvalue)
        return lambda queries: np.nan_to_num(test(queries)), 1
    regression = AdditiveTest(matrix, categories) if name == "auto" else PartialCorrelation(matrix)
    return lambda queries: np.nan_to_num(regression.pvalues(queries, alpha)), _LARGEST_BATCH
