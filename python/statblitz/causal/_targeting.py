"""How much is gained by treating rows in the order of some priority (Yadlowsky and others 2021)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import xlogy

from statblitz._base.coefficients import critical_values
from statblitz._base.display import Cells, ResultTable
from statblitz._base.parameters import check_choice
from statblitz._base.plotting import get_axes
from statblitz._base.results import Estimates
from statblitz._base.typing import FloatArray, IntArray
from statblitz.causal._comparison import Comparison
from statblitz.causal._design import safe_scale
from statblitz.causal._effect import Effect
from statblitz.causal._linear_fits import Terms, cross_fit
from statblitz.causal._models import random_folds
from statblitz.causal._study import Study
from statblitz.forest import RandomForestRegressor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TREES, _FOLDS = 200, 5


@dataclass(frozen=True, repr=False, eq=False)
class TargetingCurve(Estimates):
    """The effect among the rows of highest priority, less the average effect, as their share grows.

    Attributes
    ----------
    autoc, qini : Effect
        The rank-weighted average treatment effects (RATE): the areas under ``toc`` and under
        ``shares * toc``. Both are 0 if the priorities are no better than chance. The first has more power
        when a few rows gain much, and the second when the gain is spread out.
    ate : Effect
        Of the rows that were ranked.
    shares : ndarray of shape (n_shares,)
    toc, toc_stderr : ndarray of shape (n_shares,)
        The targeting operator characteristic. Rows of equal priority come in random order.
    gain, gain_stderr : ndarray of shape (n_shares,)
        The Qini curve: what treating that share adds to the mean outcome of all rows.
    df : ndarray of shape (2, n_shares)
        Of the errors of ``toc`` and of ``gain``.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import CausalForest
    >>> rng = np.random.default_rng(0)
    >>> X, treated = rng.random((4000, 2)), rng.random(4000) < 0.5
    >>> y = 4 * X[:, 0] * treated + rng.normal(size=4000)
    >>> curve = CausalForest(100, random_state=0).fit(X, y, treatment=treated).targeting_curve(X[:, 0])
    >>> round(curve.autoc.estimate, 1), round(curve.qini.estimate, 1)
    (1.0, 0.3)
    """

    autoc: Effect
    qini: Effect
    ate: Effect
    shares: FloatArray
    toc: FloatArray
    toc_stderr: FloatArray
    gain: FloatArray
    gain_stderr: FloatArray
    df: FloatArray = field(repr=False)

    def conf_int(self, level: float = 0.95, *, curve: str = "toc") -> FloatArray:
        """The lower and upper limit of the ``curve``, "toc" or "qini", one share at a time."""
        is_qini = check_choice("curve", curve, ("toc", "qini")) == "qini"
        values, stderr = (self.gain, self.gain_stderr) if is_qini else (self.toc, self.toc_stderr)
        return values[:, None] + np.outer(critical_values(level, self.df[int(is_qini)]) * stderr, [-1, 1])

    def _table(self, level: float = 0.95) -> ResultTable:
        columns: dict[str, Cells] = {"share": self.shares, "toc": self.toc, "toc_stderr": self.toc_stderr}
        columns |= dict(zip(("lower", "upper"), self.conf_int(level).T, strict=True))
        columns |= {"gain": self.gain, "gain_stderr": self.gain_stderr}
        notes = [
            f"{name} {area.estimate:.5g}, stderr {area.stderr:.5g}, p-value {area.pvalue:.3g}"
            for name, area in (("AUTOC", self.autoc), ("Qini coefficient", self.qini))
        ]
        return ResultTable(columns, notes)

    def plot(self, curve: str = "toc", *, level: float = 0.95, ax: "Axes | None" = None) -> "Axes":
        """Draw the "toc" or the "qini" curve with its pointwise band. The dashes are a random order."""
        limits, ax = self.conf_int(level, curve=curve), get_axes(ax)
        values, end = (self.gain, self.ate.estimate) if curve == "qini" else (self.toc, 0)
        (line,) = ax.plot(self.shares, values)
        ax.fill_between(self.shares, *limits.T, color=line.get_color(), alpha=0.2, linewidth=0)
        ax.plot([0, 1], [0, end], color="0.5", linestyle="--", linewidth=0.8)
        label = "gain in the mean outcome" if curve == "qini" else "effect among them, less the average"
        ax.set(xlabel="share treated, by priority", ylabel=label)
        return ax


def held_out_priorities(
    study: Study, scores: FloatArray, rng: np.random.Generator, n_jobs: int | None
) -> tuple[FloatArray, IntArray]:
    """The effects that a line and a forest of half of the rows' scores predict for the others; and those."""
    learns = random_folds(2, study.sides, study.groups, rng) == 0
    half, rows, terms = study.take(np.flatnonzero(learns)), np.flatnonzero(~learns), Terms.of(study)
    y, X = scores[learns] / safe_scale(scores), terms.expand(half.matrix)
    slopes = cross_fit(X, y, random_folds(_FOLDS, half.sides, half.groups, rng), half.weights, n_jobs)[0]
    forest = RandomForestRegressor(
        _TREES,
        min_samples_leaf=max(5, int(len(half) ** 0.5)),
        max_features=0.5,
        categorical_features=study.factors or "from_dtype",
        n_jobs=n_jobs,
        random_state=rng,
    ).fit(half.matrix, y - X @ slopes, sample_weight=half.weights)
    others = study.matrix[rows]
    return terms.by_blocks(others, lambda block, _: block @ slopes) + forest.predict(others), rows


def targeting(
    comparison: Comparison, priorities: FloatArray, rows: IntArray, shares: FloatArray
) -> TargetingCurve:
    """``priorities`` are those of the ``rows``. The influence functions allow for the ranks."""
    ate, weights = comparison.mean(rows), comparison.study.row_weights[rows]
    comparison = comparison.for_symmetric_limits()
    scores, weights = comparison.scores[rows] - ate.estimate, weights / weights.sum()
    # Rows of equal priority are one block, which spans a stretch of the shares from 0 to 1.
    blocks = np.unique(-priorities, return_inverse=True)[1]
    masses = np.bincount(blocks, weights)
    means, edges = np.bincount(blocks, weights * scores) / masses, np.r_[0, masses.cumsum()].clip(max=1)
    sums = np.r_[0, np.cumsum(means * masses)]

    def effect(estimate: float, influence: FloatArray, loads: FloatArray) -> Effect:
        if np.abs(loads).max() < 1e-9:  # all rows are treated, or none comes before another
            return Effect(0.0, 0.0, ate.df)
        return comparison.effect(float(estimate), influence, loads, rows)

    def area(
        load: Callable[[FloatArray], FloatArray], integral: Callable[[FloatArray], FloatArray]
    ) -> Effect:
        """The integral of the scores times a ``load`` on their rank."""
        at_ends, steps = load(edges[1:]), np.diff(integral(edges))
        loads = np.divide(steps, masses, out=at_ends.copy(), where=masses > 1e-12)
        # More weight on a row also pushes all later blocks down the ranks.
        pushes = means * np.diff(at_ends, prepend=at_ends[0])
        later = pushes.sum() - pushes.cumsum()
        influence = (scores - means[blocks]) * loads[blocks] + (at_ends * means + later)[blocks]
        return effect(float(steps @ means), influence, loads[blocks])

    def at(share: float) -> tuple[Effect, Effect]:
        inside = np.clip((share - edges[:-1]) / masses, 0, 1)[blocks] if share < 1 else np.ones(len(blocks))
        # The effect of the rows at the margin, who enter or leave as the threshold's estimate errs.
        window = np.clip(share + np.array([-1, 1]) * min(len(rows) ** (-1 / 3), share), 0, 1)
        margin = np.diff(np.interp(window, edges, sums))[0] / (window[1] - window[0])
        if (
            masses[block := min(int(np.searchsorted(edges[1:], share)), len(masses) - 1)]
            > window[1] - window[0]
        ):
            margin = means[block]
        excess, influence = weights @ (inside * scores), inside * (scores - margin)
        toc = effect(excess / share, influence / share - scores, inside / share - 1)
        return toc, effect(excess + share * ate.estimate, influence, inside)

    curves = list(zip(*map(at, shares.tolist()), strict=True))
    toc, gain = (np.array([(each.estimate, each.stderr, each.df) for each in curve]).T for curve in curves)
    autoc = area(lambda u: -np.log(u) - 1, lambda u: -xlogy(u, u))
    qini = area(lambda u: 0.5 - u, lambda u: u * (1 - u) / 2)
    return TargetingCurve(
        autoc, qini, ate, shares, toc[0], toc[1], gain[0], gain[1], np.array([toc[2], gain[2]])
    )
