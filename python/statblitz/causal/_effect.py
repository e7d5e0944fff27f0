"""An estimate with its error, and the sandwich formulas that give errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.linalg
from scipy.special import stdtr

from statblitz._base.coefficients import CoefficientTable, critical_value, estimate_table, t_tests
from statblitz._base.display import ResultTable
from statblitz._base.results import Estimates, describe
from statblitz._base.sandwich import NO_ERROR_NOTE, method_name, sandwich_errors
from statblitz._base.typing import FloatArray, IntArray
from statblitz._numerics.lapack import lapack
from statblitz._numerics.large_squares import safe_threads
from statblitz._numerics.triangles import independent_columns, qr_triangle
from statblitz.causal._small_samples import Arms


@dataclass(frozen=True, repr=False, eq=False)
class Effect(Estimates):
    """An estimated effect.

    Attributes
    ----------
    estimate : float
    stderr : float
        Of the estimate, or of its logarithm if it is a ratio. NaN where the method has no valid one.
    df : float
        The number of independent rows or groups, less one; fewer if an arm has few effective ones.
    is_ratio : bool
    pvalue : float
        Two-sided, against no effect.

    Examples
    --------
    >>> from statblitz.causal import Effect
    >>> Effect(3.0, 0.5, df=1000).conf_int().round(2).tolist()
    [2.02, 3.98]
    """

    estimate: float
    stderr: float
    df: float = field(repr=False)
    is_ratio: bool = field(default=False, repr=False)

    @property
    def pvalue(self) -> float:
        size = abs(math.log(self.estimate) if self.is_ratio else self.estimate)
        return float(size == 0) if self.stderr == 0 else float(2 * stdtr(self.df, -size / self.stderr))

    def conf_int(self, level: float = 0.95) -> FloatArray:
        """The lower and upper limit."""
        reach = critical_value(level, self.df) * self.stderr * np.array([-1, 1])
        return self.estimate * np.exp(reach) if self.is_ratio else self.estimate + reach

    def _table(self, level: float = 0.95) -> ResultTable:
        return effect_table("term", ["ratio" if self.is_ratio else "effect"], [self], level)

    def __repr__(self) -> str:
        name = "stderr of log" if self.is_ratio else "stderr"
        return f"Effect(estimate={describe(self.estimate)}, {name}={describe(self.stderr)})"


def effect_table(
    title: str, labels: Sequence[str], effects: Sequence[Effect], level: float = 0.95
) -> ResultTable:
    """A row for each effect. ``stderr_scale`` is "log" for a ratio, and otherwise "linear"."""
    figures = [(each.estimate, each.stderr, each.pvalue, *each.conf_int(level)) for each in effects]
    estimate, stderr, pvalue, *limits = np.array(figures, np.float64).T
    ratios = np.array([each.is_ratio for each in effects])
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(ratios, np.log(estimate), estimate) / stderr
    table = estimate_table(
        {title: labels}, estimate, stderr, (statistic, pvalue), np.transpose(limits), level
    )
    table = replace(table, columns={**table.columns, "stderr_scale": np.where(ratios, "log", "linear")})
    if not ratios.any():
        return table
    marked = [label + " *" * ratio for label, ratio in zip(labels, ratios.tolist(), strict=True)]
    note = "* The stderr and the statistic of a ratio are on the log scale."
    return replace(table, shown={**(table.shown or {}), "": marked}, notes=[note])


def standard_error(shares: FloatArray, units: IntArray) -> tuple[float, int]:
    """Of an estimate whose error is the sum of the rows' ``shares``, with its degrees of freedom."""
    n_units = np.count_nonzero(np.bincount(units))
    if n_units < 2:
        return math.nan, 0
    norm = scipy.linalg.norm(np.bincount(units, shares), check_finite=False)
    return float(norm * math.sqrt(n_units / (n_units - 1))), int(n_units) - 1


def from_influence(estimate: float, influence: FloatArray, units: IntArray, is_ratio: bool = False) -> Effect:
    stderr, df = standard_error((influence - influence.mean()) / len(influence), units)
    return Effect(float(estimate), stderr, df, is_ratio)


def corrected(effect: Effect, arms: Arms, weights: FloatArray | float, **details: Any) -> Effect:
    """With the error of `Arms.correct`."""
    stderr, df = arms.correct(effect.stderr, effect.df, weights, is_ratio=effect.is_ratio, **details)
    return replace(effect, stderr=stderr, df=df)


def mean_effect(
    scores: FloatArray, units: IntArray, arms: Arms, rows: IntArray | slice = slice(None)
) -> Effect:
    scores = scores[rows]
    return corrected(from_influence(scores.mean(), scores, units[rows]), arms, 1 / len(scores), rows=rows)


def robust_regression(
    terms: tuple[str, ...],
    X: FloatArray,
    y: FloatArray,
    units: IntArray,
    intercept: bool,
    arms: Arms | None,
) -> CoefficientTable:
    """Least squares with jackknife errors. A term that earlier ones explain gets NaN.

    Without ``arms``, the rows' HC3 terms are summed within units, and nothing else allows for small samples.
    """
    centres = X.mean(axis=0) if intercept else np.zeros(X.shape[1])
    if intercept:
        constant = np.ptp(X, axis=0) == 0
        terms, X = ("intercept", *terms), np.column_stack([np.ones(len(X)), (X - centres) * ~constant])
    if len(X) <= X.shape[1]:
        raise ValueError(
            f"The regression has {X.shape[1]} terms but only {len(X)} rows; choose fewer columns."
        )
    scales = np.abs(X).max(axis=0)
    X = X / np.where(scales > 0, scales, 1)
    kept = independent_columns(qr_triangle(X), 1e-7)
    basis = lapack(X.size, lambda: np.linalg.qr(X[:, kept]))[0]
    weights = np.zeros(X.T.shape)
    with safe_threads(basis.shape[1]):
        weights[kept] = lapack(X.size, lambda: np.linalg.solve(basis.T @ X[:, kept], basis.T))
    weights[kept] /= scales[kept, None]
    if intercept:
        weights[0] -= centres @ weights[1:]
    residuals, estimate = y - basis @ (y @ basis), np.full(len(terms), np.nan)
    estimate[kept] = weights[kept] @ y
    if arms is None:
        residuals /= np.maximum(1 - np.sum(basis**2, axis=1), 1e-8)
        stderr = np.array([standard_error(row * residuals, units)[0] for row in weights]) + 0 * estimate
        return t_tests(terms, estimate, stderr, float(min(len(X) - len(kept), units.max())), "HC3")
    groups = units if units.max() + 1 < len(units) else None
    stderr, df = sandwich_errors(basis, weights @ basis, residuals, groups)
    for j in kept:
        stderr[j], df[j] = arms.correct(stderr[j], df[j], weights[j])
    return t_tests(terms, estimate, stderr, df, method_name(groups), NO_ERROR_NOTE)
