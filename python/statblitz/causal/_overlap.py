"""How alike the two arms are, before and after weighting."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from statblitz._plotting import get_axes
from statblitz._results import Result, text_table
from statblitz._typing import BoolArray, FloatArray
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

    def summary(self) -> str:
        """The table as text."""
        columns = {"unweighted": (self.unweighted, ".3f"), "weighted": (self.weighted, ".3f")}
        return text_table(self.terms, columns, 12)


def balance(study: Study, propensity: FloatArray) -> BalanceTable:
    design = study.design()
    X = design.expand(study.matrix)
    X -= X[0].copy()
    X /= np.where(X.any(axis=0), np.abs(X).max(axis=0), 1)
    arms = np.stack([~study.treated, study.treated])
    spread = np.sqrt(np.mean([X[arm].var(axis=0, ddof=1) for arm in arms], axis=0))
    weights = arms / np.stack([1 - propensity, propensity])
    differences = []
    for each in (arms, weights):
        control, treated = each @ X / each.sum(axis=1, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            differences.append(np.where(X.any(axis=0), (treated - control) / spread, 0))
    sizes = weights.sum(axis=1) ** 2 / np.sum(weights**2, axis=1)
    return BalanceTable(design.terms, differences[0], differences[1], sizes)


def draw_overlap(propensity: FloatArray, treated: BoolArray, ax: "Axes | None") -> "Axes":
    ax, edges = get_axes(ax), np.linspace(0, 1, 41)
    for label, rows, sign in (("treated", treated, 1), ("control", ~treated, -1)):
        ax.stairs(sign * np.histogram(propensity[rows], edges)[0], edges, fill=True, label=label)
    ax.yaxis.set_major_formatter(lambda count, _: f"{abs(count):g}")
    ax.set(xlabel="propensity", ylabel="rows", xlim=(0, 1))
    ax.legend()
    return ax
