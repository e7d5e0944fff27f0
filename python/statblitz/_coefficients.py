"""The table of a regression's coefficients, and the reach of a confidence interval."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from statblitz._input import fitted_column_names
from statblitz._parameters import check_float
from statblitz._results import Result, text_table
from statblitz._typing import FloatArray


def critical_value(level: float, df: float = math.inf) -> float:
    """The standard errors that a two-sided interval reaches to either side."""
    tail = (1 + check_float("level", level, above=0, below=1)) / 2
    return float(ndtri(tail) if df > 1e12 else stdtrit(df, tail))


@dataclass(frozen=True, repr=False, eq=False)
class CoefficientTable(Result):
    """Estimates with their standard errors and t tests, as a model's ``coef_table()`` returns them.

    Attributes
    ----------
    terms : tuple of str
        The intercept, if there is one, and then the columns.
    estimate, stderr, statistic, pvalue : ndarray of shape (n_terms,)
        All but the estimate are NaN for a term that the data do not identify.
    df : float or ndarray of shape (n_terms,)
        The degrees of freedom of the t tests. Sandwich errors have their own for each term.
    method : str
        How the standard errors were computed.
    note : str
        Why some of them are NaN, if any are.

    Examples
    --------
    >>> from statblitz.linear import LinearRegression
    >>> table = LinearRegression().fit([[0], [1], [2], [3], [4], [5]], [0, 1, 1, 3, 5, 5]).coef_table()
    >>> table.terms, table.conf_int().round(2).tolist()
    (('intercept', 'x0'), [[-4.52, 3.95], [0.11, 2.12]])
    """

    terms: tuple[str, ...]
    estimate: FloatArray
    stderr: FloatArray
    statistic: FloatArray
    pvalue: FloatArray
    df: float | FloatArray
    method: str = ""
    note: str = field(default="", repr=False)

    def conf_int(self, level: float = 0.95) -> FloatArray:
        """The lower and upper limit for each term."""
        reach = np.array([critical_value(level, df) for df in np.ravel(self.df)]) * self.stderr
        return np.column_stack([self.estimate - reach, self.estimate + reach])

    def summary(self) -> str:
        """The table as text. Columns that hold nothing are left out."""
        columns = {
            "estimate": self.estimate,
            "stderr": self.stderr,
            "t": self.statistic,
            "df": np.asarray(self.df if np.ndim(self.df) else np.nan),
            "pvalue": self.pvalue,
        }
        shown = {name: (values, ".5g") for name, values in columns.items() if not np.isnan(values).all()}
        footer = [self.method and f"Standard errors: {self.method}", self.note]
        return "\n".join([text_table(self.terms, shown, 13), *filter(None, footer)])


def t_tests(
    terms: Iterable[str],
    estimate: FloatArray,
    stderr: FloatArray,
    df: float | FloatArray,
    method: str,
    note: str = "",
) -> CoefficientTable:
    """The ``note`` is kept only if a standard error is NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / stderr
    pvalue, note = 2 * stdtr(df, -np.abs(statistic)), note if np.isnan(stderr).any() else ""
    return CoefficientTable(tuple(terms), estimate, stderr, statistic, pvalue, df, method, note)


def tabulate(
    model: Any, estimate: FloatArray, stderr: FloatArray, df: float | FloatArray, method: str, note: str = ""
) -> CoefficientTable:
    """From the values for a fitted model's columns, preceded by the intercept's if it has one."""
    names = fitted_column_names(model)
    return t_tests(["intercept"] * (len(estimate) - len(names)) + names, estimate, stderr, df, method, note)
