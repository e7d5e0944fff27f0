"""Bounds on the bias from a hidden confounder.

The bias is at most ``sqrt(a b / (1 - b) E[residual^2] E[representer^2])``, where the confounder accounts for
the share a of the first mean, and b of what the second would be with it (Chernozhukov, Cinelli, Newey, Sharma
and Syrgkanis 2022). In a linear regression these are the partial R-squared of Cinelli and Hazlett (2020).
"""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.optimize import brentq

from statblitz._base.coefficients import critical_value
from statblitz._base.display import Cells, ResultTable, labelled
from statblitz._base.plotting import get_axes, short_label
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray
from statblitz.causal._comparison import Comparison
from statblitz.causal._design import safe_scale
from statblitz.causal._effect import from_influence
from statblitz.causal._study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Strength(NamedTuple):
    name: str
    outcome_share: float
    treatment_share: float
    #: Each row's influence on the factor, if the shares are estimates.
    influence: FloatArray | float = 0.0

    @property
    def factor(self) -> float:
        if self.treatment_share >= 1:
            return math.inf
        return math.sqrt(self.outcome_share * self.treatment_share / (1 - self.treatment_share))


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Result):
    """What a hidden confounder could do to an average effect.

    A confounder's ``outcome_share`` is how much it would explain of the outcome's residual variance. Its
    ``treatment_share`` is the same for a dose, or in `PartiallyLinearDML`. For arms it is its share of the
    mean of 1 / (p (1 - p)), where p is the propensity given X and the confounder.

    Attributes
    ----------
    estimate : float
    robustness_value : float
        A confounder with both shares below this cannot bring the estimate to 0.
    robustness_value_of_interval : float
        One with both below this cannot bring the confidence interval to 0.
    level : float
    confounders : tuple of str
        The first is "none", and the others are those that were asked for.
    outcome_share, treatment_share : ndarray of shape (n_confounders,)
    bounds, limits : ndarray of shape (n_confounders, 2)
        The least and greatest effect under each, and confidence limits around those, which allow for the
        error of a benchmark's strength. They are infinite for a multiple that would, or for the limits might,
        explain all of the treatment.
    scale : float
        The greatest bias is this times sqrt(outcome_share * treatment_share / (1 - treatment_share)).

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import PartiallyLinearDML
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> dose = X[:, 0] / 2 + rng.normal(size=2000)
    >>> y = dose + X[:, 0] / 2 + rng.normal(size=2000)
    >>> found = PartiallyLinearDML(random_state=0).fit(X, y, treatment=dose).sensitivity(0, random_state=0)
    >>> round(found.robustness_value, 1), found.confounders, bool(found.limits[1, 0] > 0)
    (0.6, ('none', 'x0'), True)
    """

    estimate: float
    robustness_value: float
    robustness_value_of_interval: float
    level: float
    confounders: tuple[str, ...]
    outcome_share: FloatArray
    treatment_share: FloatArray
    bounds: FloatArray
    limits: FloatArray
    scale: float = field(repr=False)

    def _table(self) -> ResultTable:
        columns: dict[str, Cells] = {"confounder": self.confounders}
        columns |= {"outcome_share": self.outcome_share, "treatment_share": self.treatment_share}
        columns |= {"least": self.bounds[:, 0], "greatest": self.bounds[:, 1]}
        columns |= {"lower": self.limits[:, 0], "upper": self.limits[:, 1]}
        note = (
            f"Robustness value: {self.robustness_value:.1%} for the estimate, "
            f"{self.robustness_value_of_interval:.1%} for its {100 * self.level:g}% interval"
        )
        return ResultTable(
            columns, [note], labelled(columns), {"outcome_share": ".3f", "treatment_share": ".3f"}
        )

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw contours of the bound nearer to 0 over both shares, with a dot for each confounder."""
        ax, shares = get_axes(ax), np.column_stack([self.treatment_share, self.outcome_share])
        grid = np.linspace(
            0,
            min(
                max(0.8, self.robustness_value**0.5 - 0.01),
                1.3 * max(self.robustness_value, shares.max(), 0.01),
            ),
            101,
        )
        bias = self.scale * np.sqrt(grid[:, None] * grid / (1 - grid))
        nearer = self.estimate - math.copysign(1, self.estimate) * bias
        if self.scale:
            step = max(abs(self.estimate), bias[-1, -1] / 4) / 3
            levels = np.array([k * step for k in range(-12, 13) if k])
            lines = ax.contour(grid, grid, nearer, levels, colors="0.6", linewidths=0.8, linestyles="solid")
            ax.clabel(lines, fmt="%.3g", fontsize="small")
            ax.contour(grid, grid, nearer, [0], colors="C3", linestyles="dashed")
        ax.plot(*shares.T, "o", clip_on=False)
        for name, point in zip(self.confounders, shares, strict=True):
            ax.annotate(short_label(name), point, (5, 5), textcoords="offset points", parse_math=False)
        ax.set(xlabel="share of the treatment", ylabel="share of the outcome")
        return ax


def benchmarked(name: str, outcome_share: float, treatment_share: float, multiple: float) -> Strength:
    """A confounder that is independent of X, and ``multiple`` times as strong as a column with these shares.

    Given the treatment, which both cause, it is no longer independent of that column (Cinelli and Hazlett).
    """
    name = name if multiple == 1 else f"{multiple:g} x {name}"
    if (1 + multiple) * treatment_share >= 1 or outcome_share >= 1:
        return Strength(name, 1.0, 1.0)
    of_treatment = multiple * treatment_share / (1 - treatment_share)
    induced = of_treatment * treatment_share / (1 - multiple * treatment_share)
    gain = (math.sqrt(multiple) + math.sqrt(induced)) ** 2 / (1 - induced)
    return Strength(name, min(gain * outcome_share / (1 - outcome_share), 1.0), of_treatment)


def estimated_benchmark(
    name: str, whole: FloatArray, part: FloatArray, multiple: float, study: Study, level: float
) -> Strength:
    """From the two mean squares of `bound_bias` with a column and without it, as 2 x rows terms of each mean.

    The factor is steep where a share is near 0, so its slopes are secants up to the shares' upper limits.
    """
    smaller, larger = np.array([whole[0], part[1]]), np.array([part[0], whole[1]])
    sizes = np.array([study.mean(terms) or 1 for terms in larger])
    ratios = np.array([study.mean(terms) for terms in smaller]) / sizes
    shares, influences = np.maximum(1 - ratios, 0), (ratios[:, None] * larger - smaller) / sizes[:, None]
    errors = [from_influence(0, each, study.units, study.row_weights) for each in influences]
    steps = np.array([each.stderr * critical_value(level, each.df) for each in errors])
    outcomes, treatments = np.column_stack([shares, shares + steps]).tolist()
    corners = np.array([[benchmarked(name, a, b, multiple).factor for b in treatments] for a in outcomes])
    found = benchmarked(name, float(shares[0]), float(shares[1]), multiple)
    if not np.isfinite(corners).all():
        return found._replace(influence=math.inf)
    rises = np.array([np.diff(corners, axis=axis).mean() for axis in (0, 1)])
    return found._replace(influence=rises / np.where(steps > 0, steps, 1) @ influences)


def _equal_shares(factor: float) -> float:
    """The share s for which s / sqrt(1 - s) is the factor."""
    return 2 / (1 + math.sqrt(1 + 4 / factor**2)) if factor > 1e-100 else 0.0


def bound_bias(
    comparison: Comparison, residuals: FloatArray, strengths: list[Strength], level: float
) -> Sensitivity:
    study, effect = comparison.study, comparison.mean()
    parts = residuals * (comparison.representer != 0), comparison.representer
    units = [safe_scale(part) for part in parts]
    squares = [(part / unit) ** 2 for part, unit in zip(parts, units, strict=True)]
    means = [study.mean(square) for square in squares]
    scale = units[0] * units[1] * math.sqrt(means[0] * means[1])
    of_scale = scale / 2 * (squares[0] / (means[0] or 1) + squares[1] / means[1])

    def error(influence: FloatArray) -> float:
        return from_influence(0, influence, study.units, study.row_weights).stderr

    # The errors keep the allowance that the estimate's makes for a small sample.
    plain = error(comparison.scores)
    quantile = critical_value(level, effect.df) * (effect.stderr / plain if plain else 1)

    def limit(factor: float, side: int, of_factor: FloatArray | float = 0.0) -> float:
        if np.isinf(factor + of_factor).any():
            return side * math.inf
        of_bias = factor * of_scale + scale * of_factor
        reach = factor * scale + quantile * error(comparison.scores + side * of_bias)
        return effect.estimate + side * reach

    largest, towards_zero = abs(effect.estimate) / scale if scale else 0.0, -1 if effect.estimate > 0 else 1
    of_interval = 0.0
    if limit(0, towards_zero) * limit(largest, towards_zero) < 0:
        of_interval = brentq(limit, 0, largest, (towards_zero,), xtol=1e-12)
    strengths = [Strength("none", 0.0, 0.0), *strengths]
    names, outcome_shares, treatment_shares, _ = zip(*strengths, strict=True)
    biases = np.array(
        [each.factor * (scale or 1) if scale or each.factor == math.inf else 0 for each in strengths]
    )
    return Sensitivity(
        effect.estimate,
        _equal_shares(largest) if scale or not effect.estimate else 1.0,
        _equal_shares(of_interval) if scale or not effect.estimate else 1.0,
        float(level),
        names,
        np.array(outcome_shares),
        np.array(treatment_shares),
        effect.estimate + np.outer(biases, [-1, 1]),
        np.array([[limit(each.factor, side, each.influence) for side in (-1, 1)] for each in strengths]),
        scale,
    )
