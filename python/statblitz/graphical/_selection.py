"""The graph of a pairwise model: the group Lasso proposes edges, and the extended BIC judges them."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from statblitz._base.display import ResultTable
from statblitz._base.parameters import check_float, check_int
from statblitz._base.results import Result
from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._statblitz import Context
from statblitz.graphical._families import Family, ranges
from statblitz.graphical._likelihoods import ROUGH, PseudoLikelihood
from statblitz.graphical._neighborhoods import NeighborhoodLasso
from statblitz.graphical._samples import Samples

#: The path ends after this many graphs that are no better than an earlier one.
_PATIENCE = 3


@dataclass(frozen=True, repr=False, eq=False)
class GraphSelection(Result):
    """The ``model`` at the ``alpha`` of least EBIC, and the path that led to it.

    Examples
    --------
    >>> from statblitz.graphical import IsingModel, select_ising_graph
    >>> selection = select_ising_graph(90 * [[1, 1], [-1, -1]] + 10 * [[1, -1], [-1, 1]])
    >>> selection.edges, selection.alpha in selection.alphas
    ([(0, 1)], True)
    """

    #: An `IsingModel`, a `PottsModel` or a `MarkovRandomField`.
    model: Any
    alpha: float
    alphas: FloatArray
    ebic: FloatArray

    @property
    def edges(self) -> list[tuple[Hashable, Hashable]]:
        """The chosen pairs of variables."""
        names = self.model.variables
        return [
            (names[i], names[j]) for i, j in self.model._factors.scopes[len(names) :].reshape(-1, 2).tolist()
        ]

    def _table(self) -> ResultTable:
        return ResultTable({"alpha": self.alphas, "ebic": self.ebic}, [f"Chosen: alpha = {self.alpha:.5g}"])


class _Fit(NamedTuple):
    edges: IntArray  # in increasing order
    loss: PseudoLikelihood
    theta: FloatArray


def _carried(fit: _Fit, family: Family, edges: IntArray) -> FloatArray:
    """The fit's coordinates in a family with other edges. New ones start at 0."""
    p, theta = len(family.samples.codes), np.zeros(family.sizes.sum())
    _, *shared = np.intersect1d(edges @ [p, 1], fit.edges @ [p, 1], return_indices=True)
    new, old = (
        ranges((sizes.cumsum() - sizes)[factors], sizes[factors])
        for sizes, places in zip((family.sizes, fit.loss.family.sizes), shared, strict=True)
        for factors in [np.r_[:p, p + places]]
    )
    theta[new] = fit.theta[old]
    return theta


def _dispensable(edges: IntArray, importances: FloatArray, prices: FloatArray) -> BoolArray:
    """Edges that are worth less than their prices, weakest first, and no more than can go at once.

    Near copies of one variable may each be worth little while together they are not. To second order, the
    root of their joint worth is at most the sum of their roots.
    """
    going, roots, saved = np.zeros(len(edges), bool), *np.zeros((2, edges.max(initial=0) + 1))
    weak = np.flatnonzero(importances < prices)
    for e in weak[np.argsort(importances[weak] / prices[weak], kind="stable")]:
        ends, root = edges[e], math.sqrt(max(importances[e], 0))
        if ((roots[ends] + root) ** 2 <= saved[ends] + prices[e]).all():
            going[e] = True
            roots[ends] += root
            saved[ends] += prices[e]
    return going


def select_graph(
    samples: Samples,
    candidates: IntArray | None,
    make_family: Callable[[IntArray], Family],
    precision: float,
    gamma: float,
    n_alphas: int,
    eps: float,
    context: Context,
    has_free_tables: bool = False,
) -> GraphSelection:
    (p, n), gamma = samples.codes.shape, check_float("gamma", gamma, 0)
    eps, n_alphas = check_float("eps", eps, above=0, below=1), check_int("n_alphas", n_alphas, 1, 10_000)

    def prices(family: Family) -> FloatArray:
        """An edge is in the conditionals of both its variables, and each pays for it."""
        return 2 * (family.degrees[p:] * math.log(n) + 2 * gamma * math.log(max(1, p - 1)))

    def fitted(edges: IntArray, last: _Fit | None) -> _Fit:
        loss = PseudoLikelihood(make_family(edges), context)
        start = None if last is None else _carried(last, loss.family, edges)
        # Without a prior, a rough fit would chase the empty cells of edges that are about to go.
        return _Fit(edges, loss, loss.maximum(max(precision, 0.01), start, ROUGH))

    def pruned(fit: _Fit) -> _Fit:
        while True:
            going = _dispensable(fit.edges, fit.loss.importances(fit.theta)[p:], prices(fit.loss.family))
            if not going.any():
                return fit
            fit = fitted(fit.edges[~going], fit)

    lasso = NeighborhoodLasso(samples.codes, candidates, math.log(n) if has_free_tables else 0, context)
    alphas, judged = lasso.largest_alpha * eps ** np.linspace(0, 1, n_alphas), np.empty(0, np.int64)
    best = fit = fitted(judged.reshape(0, 2), None)
    criteria, n_worse = [fit.loss.deviance(fit.theta)], 0
    for alpha in alphas[1:]:
        if n_worse == _PATIENCE or not lasso.lower(alpha):
            break
        criteria.append(criteria[-1])
        fresh = np.setdiff1d(lasso.edges() @ [p, 1], judged)
        if not len(fresh):
            continue
        judged, edges = np.r_[judged, fresh], np.union1d(fit.edges @ [p, 1], fresh)
        last, fit = fit, pruned(fitted(np.column_stack(np.divmod(edges, p)), fit))
        if not np.array_equal(fit.edges, last.edges):
            criteria[-1] = fit.loss.deviance(fit.theta) + prices(fit.loss.family).sum()
            best, n_worse = (fit, 0) if criteria[-1] < min(criteria[:-1]) else (best, n_worse + 1)
    model = best.loss.family.model(best.loss.maximum(precision, best.theta))
    return GraphSelection(
        model, float(alphas[np.argmin(criteria)]), alphas[: len(criteria)], np.array(criteria)
    )
