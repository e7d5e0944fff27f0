"""How alike the two arms are, before and after weighting."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from statblitz._base.display import Cells, ResultTable, labelled
from statblitz._base.plotting import get_axes, legend_beside, row_axes
from statblitz._base.results import Result
from statblitz._base.typing import BoolArray, FloatArray
from statblitz.causal._study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class BalanceTable(Result):
    """The treated less the controls in each covariate's mean, in pooled standard deviations.

    Attributes
    ----------
    terms : tuple of str
    unweighted, weighted : ndarray of shape (n_terms,)
        The second weights by the inverse propensity. Values beyond 0.1 are commonly taken as imbalance.
    effective_sample_sizes : ndarray of shape (2,)
        Kish's effective number of controls and of treated rows under the weights.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import TMLE
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((2000, 2))
    >>> treated = rng.random(2000) < 0.2 + 0.6 * X[:, 0]
    >>> table = TMLE(cv=2, random_state=0).fit(X, X[:, 0], treatment=treated).balance_table()
    >>> bool(table.unweighted[0] > 0.5 > 0.1 > abs(table.weighted[0]))
    True
    """

    terms: tuple[str, ...]
    unweighted: FloatArray
    weighted: FloatArray
    effective_sample_sizes: FloatArray

    def _table(self) -> ResultTable:
        columns: dict[str, Cells] = {
            "term": self.terms,
            "unweighted": self.unweighted,
            "weighted": self.weighted,
        }
        note = "Effective rows: {:,.0f} controls, {:,.0f} treated".format(*self.effective_sample_sizes)
        return ResultTable(columns, [note], labelled(columns), {"unweighted": ".3f", "weighted": ".3f"})

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Love's plot of both differences, with lines at 0.1. Of over 40 terms it has the least balanced.

        A term that is constant in each arm has an infinite difference, marked by an arrow at the edge.
        """
        ax, rows = row_axes(self.terms, np.fmax(np.abs(self.unweighted), np.abs(self.weighted)), ax)
        places, handles = np.arange(len(rows)), []
        for values, fill in ((self.unweighted[rows], "none"), (self.weighted[rows], "full")):
            handles += ax.plot(values, places, "o", markersize=5, fillstyle=fill)
            style: dict[str, Any] = {
                "color": handles[-1].get_color(),
                "transform": ax.get_yaxis_transform(),
                "clip_on": False,
            }
            for place in places[np.isinf(values)]:
                ax.plot(int(values[place] > 0), place, ">" if values[place] > 0 else "<", **style)
        for limit in (-0.1, 0.1):
            ax.axvline(limit, color="0.5", linestyle="--", linewidth=0.8)
        ax.set_xlabel("treated less controls, in standard deviations")
        legend_beside(ax, handles, ["unweighted", "weighted"])
        return ax


def balance(study: Study, chances: FloatArray, arm: int) -> BalanceTable:
    """Of that arm and the control. ``chances`` is arms x rows."""
    design = study.design()
    X = design.expand(study.matrix)
    X -= X[0].copy()
    X /= np.where(X.any(axis=0), np.abs(X).max(axis=0), 1)
    arms = np.stack([study.treatment == 0, study.treatment == arm])
    sampled = arms * study.row_weights
    shares = sampled / sampled.sum(axis=1, keepdims=True)
    variances = [own @ (X - own @ X) ** 2 / max(1 - own @ own, 1e-12) for own in shares]
    spread, weights = np.sqrt(np.mean(variances, axis=0)), sampled / chances[[0, arm]]
    spread[np.all([np.ptp(X[rows], axis=0) == 0 for rows in arms], axis=0)] = 0
    differences = []
    for each in (sampled, weights):
        control, treated = each @ X / each.sum(axis=1, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            differences.append(np.where(X.any(axis=0), (treated - control) / spread, 0))
    sizes = weights.sum(axis=1) ** 2 / np.sum(weights**2, axis=1)
    return BalanceTable(design.terms, differences[0], differences[1], sizes)


def draw_overlap(
    propensity: FloatArray, treated: BoolArray, weights: FloatArray, ax: "Axes | None"
) -> "Axes":
    """Each arm is drawn as shares of itself, over the range in use, so that a rare one is as plain."""
    low, high = (propensity.min(), propensity.max()) if np.ptp(propensity) > 1e-6 else (0, 1)
    ax, edges = get_axes(ax), np.linspace(low, high, 41)
    arms = {"treated": (treated, 1), "control": (~treated, -1)}
    bars = [
        ax.stairs(
            sign * np.histogram(propensity[rows], edges, weights=weights[rows])[0] / weights[rows].sum(),
            edges,
            fill=True,
        )
        for rows, sign in arms.values()
    ]
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * abs(share):.3g}%")
    ax.set(xlabel="propensity", ylabel="share of the arm")
    legend_beside(ax, bars, [f"{name} ({rows.sum():,})" for name, (rows, _) in arms.items()])
    return ax
