"""An estimate with its error, and the sandwich formulas that give errors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.linalg
from numpy.polynomial.polynomial import polyval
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
from statblitz.causal._study import Study
from statblitz.causal._treatment import arm_number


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
    variance_terms : tuple of three floats, or None
        With an instrument, the variance depends on the effect that is tested. At u standard errors above the
        estimate it is ``stderr**2`` times this polynomial in u, constant first. The p-value and the limits
        are then Anderson and Rubin's, which hold however weak the instrument is.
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
    variance_terms: tuple[float, float, float] | None = field(default=None, repr=False)

    @property
    def _statistic(self) -> float:
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.divide(np.log(self.estimate) if self.is_ratio else self.estimate, self.stderr)
            return float(t / np.sqrt(polyval(-t, self.variance_terms)) if self.variance_terms else t)

    @property
    def pvalue(self) -> float:
        if self.stderr == 0:
            return float(self.estimate == self.is_ratio)
        return float(2 * stdtr(self.df, -abs(self._statistic)))

    def conf_int(self, level: float = 0.95) -> FloatArray:
        """The lower and upper limit. They are infinite if an instrument may have no effect at all."""
        quantile, sides = critical_value(level, self.df), np.array([-1, 1])
        reach = quantile * self.stderr * sides
        if self.variance_terms:
            c, b, a = [0, 0, 1] - quantile**2 * np.array(self.variance_terms)
            if a <= 0:
                return math.inf * sides
            reach = self.stderr * (sides * math.sqrt(b * b - 4 * a * c) - b) / (2 * a)
        return self.estimate * np.exp(reach) if self.is_ratio else self.estimate + reach

    def _table(self, level: float = 0.95) -> ResultTable:
        return effect_table("term", ["ratio" if self.is_ratio else "effect"], [self], level)

    def __repr__(self) -> str:
        name = "stderr of log" if self.is_ratio else "stderr"
        return f"Effect(estimate={describe(self.estimate)}, {name}={describe(self.stderr)})"


@dataclass(frozen=True, repr=False, eq=False)
class Contrasts(Estimates):
    """The effect of each of several arms against a control. ``contrasts[arm]`` is that arm's `Effect`.

    Attributes
    ----------
    control : label
    arms : tuple
        The labels of the others.
    effects : tuple of Effect
    estimate, stderr, pvalue : ndarray of shape (n_arms - 1,)
        The p-values, like the intervals, are for one contrast at a time.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import CausalForest
    >>> rng = np.random.default_rng(0)
    >>> X, arm = rng.random((1500, 2)), rng.choice(["high", "low", "none"], 1500)
    >>> y = X[:, 0] + 3 * (arm == "high") + (arm == "low") + rng.normal(size=1500)
    >>> ate = CausalForest(100, random_state=0).fit(X, y, treatment=arm, control="none").ate_
    >>> ate.arms, ate.estimate.round().tolist(), ate["low"].pvalue < 0.01
    (('high', 'low'), [3.0, 1.0], True)
    """

    control: Any
    arms: tuple[Any, ...]
    effects: tuple[Effect, ...]

    def __getitem__(self, arm: Any) -> Effect:
        return self.effects[arm_number(self.arms, arm, "The index")]

    def __iter__(self) -> Iterator[Effect]:
        return iter(self.effects)

    @property
    def estimate(self) -> FloatArray:
        return np.array([effect.estimate for effect in self.effects])

    @property
    def stderr(self) -> FloatArray:
        return np.array([effect.stderr for effect in self.effects])

    @property
    def pvalue(self) -> FloatArray:
        return np.array([effect.pvalue for effect in self.effects])

    def conf_int(self, level: float = 0.95) -> FloatArray:
        """The lower and upper limit of each contrast."""
        return np.array([effect.conf_int(level) for effect in self.effects])

    def _terms(self) -> list[str]:
        return [f"{arm} against {self.control}" for arm in self.arms]

    def _table(self, level: float = 0.95) -> ResultTable:
        return effect_table("term", self._terms(), self.effects, level)

    def __repr__(self) -> str:
        parts = ", ".join(f"{arm!r}: {effect!r}" for arm, effect in zip(self.arms, self.effects, strict=True))
        return f"Contrasts(against {self.control!r}, {{{parts}}})"


def gather(arms: tuple[Any, ...], effects: Sequence[Effect]) -> Any:
    """The effects of ``arms[1:]``: an `Effect` if there is only one, and otherwise `Contrasts`."""
    return effects[0] if len(effects) == 1 else Contrasts(arms[0], arms[1:], tuple(effects))


def effect_table(
    title: str, labels: Sequence[str], effects: Sequence[Effect], level: float = 0.95
) -> ResultTable:
    """A row for each effect. ``stderr_scale`` is "log" for a ratio, and otherwise "linear"."""
    figures = [(e.estimate, e.stderr, e._statistic, e.pvalue, *e.conf_int(level)) for e in effects]
    estimate, stderr, statistic, pvalue, *limits = np.array(figures, np.float64).T
    ratios = np.array([each.is_ratio for each in effects])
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


def from_influence(
    estimate: float, influence: FloatArray, units: IntArray, weights: FloatArray, is_ratio: bool = False
) -> Effect:
    shares = weights / weights.sum()
    stderr, df = standard_error(shares * (influence - shares @ influence), units)
    return Effect(float(estimate), stderr, df, is_ratio)


def corrected(effect: Effect, arms: Arms, weights: FloatArray | float, **details: Any) -> Effect:
    """With the error of `Arms.correct`."""
    stderr, df = arms.correct(effect.stderr, effect.df, weights, is_ratio=effect.is_ratio, **details)
    return replace(effect, stderr=stderr, df=df)


def robust_regression(
    terms: tuple[str, ...],
    X: FloatArray,
    y: FloatArray,
    study: Study,
    intercept: bool,
    arms: Arms | None,
) -> CoefficientTable:
    """Weighted least squares with jackknife errors. A term that earlier ones explain gets NaN.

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
    units, roots = study.units, np.sqrt(study.row_weights)
    X, y = X * roots[:, None], y * roots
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
        stderr[j], df[j] = arms.correct(stderr[j], df[j], weights[j] * roots)
    return t_tests(terms, estimate, stderr, df, method_name(groups), NO_ERROR_NOTE)
