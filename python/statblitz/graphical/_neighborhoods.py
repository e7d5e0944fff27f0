"""Each variable's neighbours, by the group Lasso of its states on those of all the others.

A group is one other variable's contrasts, for all of the response's states. The engine of penalised models
solves each regression on a few candidates. One matrix product then checks every other variable for a block of
regressions at once, which is many times quicker than a pass over the data for each.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from statblitz._base.typing import FloatArray, IntArray
from statblitz._numerics.chunks import chunks, row_chunks
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import graph_learning as _core
from statblitz.graphical._families import ranges

_TOLERANCE = 1e-2
#: A variable outside the working set may pass its threshold by this factor.
_SLACK = 1.01
#: The least share of a variable's variance that counts as unexplained, since a copy of another has none.
_LEAST_NOISE = 0.02


class Regression(NamedTuple):
    """As Neighborhood in graphical/neighborhoods.hpp."""

    states: IntArray
    columns: IntArray
    groups: IntArray
    group_weights: FloatArray
    alpha: float
    coefs: FloatArray
    residuals: FloatArray


def _contrasts(shares: FloatArray) -> FloatArray:
    """Functions of the state, as rows, with mean 0 and the identity as their covariance."""
    return np.linalg.qr(np.sqrt(shares)[:, None], "complete")[0][:, 1:].T / np.sqrt(shares)


class _Node:
    """One regression. Its group weights are such that chance passes them at an alpha of 1 / sqrt(n)."""

    def __init__(self, states: IntArray, shares: FloatArray, candidates: IntArray) -> None:
        self.states, self.shares, self.candidates = states, shares, candidates
        self.n_outputs = len(shares) if len(shares) > 2 else 1
        self.variance = (1 - shares @ shares) / (len(shares) - 1) if len(shares) > 2 else shares.prod()
        intercepts = np.log(shares) if len(shares) > 2 else np.log(shares[1:] / shares[0])
        #: The coefficients of each neighbour.
        self.support: dict[int, FloatArray] = {}
        self.intercepts, self.alpha, self.unexplained = intercepts[:, None], np.inf, 1.0
        #: For each candidate, the alpha below which it would enter.
        self.scores: FloatArray = np.zeros(len(candidates))

    def null_residuals(self) -> FloatArray:
        outputs = np.arange(len(self.shares))[-self.n_outputs :, None]
        return np.subtract(self.states == outputs, self.shares[outputs], dtype=np.float32)


class NeighborhoodLasso:
    """``price`` is the least gain in deviance, for each degree of freedom, that an edge will need."""

    def __init__(self, codes: IntArray, edges: IntArray | None, price: float, context: Context) -> None:
        p, self._n = codes.shape
        tallies = [np.bincount(row) for row in codes]
        self._widths = np.array([np.count_nonzero(tally) - 1 for tally in tallies])
        self._starts, self._context = self._widths.cumsum() - self._widths, context
        require_memory(
            8 * (int(self._widths.sum()) * self._n + (p**2 if edges is None else 0)),
            f"Choosing a graph on {p:,} variables",
            "Use fewer samples or states, or list the candidate edges.",
        )
        self._design = np.empty((self._widths.sum(), self._n), np.float32)
        self._nodes: dict[int, _Node] = {}
        self._is_complete, varying = edges is None, np.flatnonzero(self._widths)
        if edges is not None:
            arcs = np.unique(np.r_[edges, edges[:, ::-1]], axis=0)
            arcs = arcs[self._widths[arcs].all(axis=1)]
            listed = np.split(arcs[:, 1], np.searchsorted(arcs[:, 0], np.arange(1, p)))
        for v in varying.tolist():
            seen = tallies[v] > 0
            states = codes[v] if seen.all() else (seen.cumsum(dtype=np.int32) - 1)[codes[v]]
            shares = tallies[v][seen] / self._n
            self._design[self._starts[v] :][: self._widths[v]] = _contrasts(shares).astype(np.float32)[
                :, states
            ]
            if len(candidates := varying if edges is None else listed[v]):
                self._nodes[v] = _Node(states, shares, candidates)
        # A neighbour enters if it beats chance among the candidates, and has a quarter of the gain it needs.
        widths, self._kinds = np.unique(self._widths, return_inverse=True)
        degrees = np.outer(widths, widths).clip(1)
        n_candidates = max([20, *(len(node.candidates) for node in self._nodes.values())])
        self._thresholds = np.sqrt(np.maximum(stats.chi2.isf(1 / n_candidates, degrees), price * degrees / 4))
        for block in self._blocks(list(self._nodes)):
            self._score(block, [self._nodes[v].null_residuals() for v in block])
        #: The least alpha that leaves no edge.
        self.largest_alpha = float(max((node.scores.max() for node in self._nodes.values()), default=0))

    def _blocks(self, variables: list[int]) -> list[list[int]]:
        """Their residuals are at most about 4 million numbers."""
        size = max(self._n, len(self._design)) * (int(self._widths.max()) + 1)
        return [variables[part] for part in chunks(len(variables), size / 4)]

    def _weights(self, v: int, others: IntArray) -> FloatArray:
        return self._thresholds[self._kinds[v], self._kinds[others]] * self._nodes[v].variance ** 0.5

    def _score(self, block: list[int], residuals: list[FloatArray]) -> None:
        """Finds how strongly each candidate is correlated with each variable's residuals."""
        stacked, ends = np.concatenate(residuals), np.cumsum([len(own) for own in residuals])
        if self._is_complete:
            parts = row_chunks(len(self._design), stacked.size)
            products = np.split(np.hstack([stacked @ self._design[part].T for part in parts]), ends[:-1])
        for k, (v, own) in enumerate(zip(block, residuals, strict=True)):
            node = self._nodes[v]
            widths = self._widths[node.candidates]
            if self._is_complete:
                sums = products[k]
            else:
                sums = own @ self._design[ranges(self._starts[node.candidates], widths)].T
            norms = np.sqrt(
                np.add.reduceat(np.square(sums, dtype=float).sum(axis=0), widths.cumsum() - widths)
            )
            node.scores = norms / self._n / self._weights(v, node.candidates) * (node.candidates != v)
            variance = np.einsum("kn,kn->", own, own) / self._n / self._widths[v]
            node.unexplained = float(np.clip(variance / node.variance, _LEAST_NOISE, 1))

    def _entrants(self, node: _Node, working_set: list[int]) -> list[int]:
        """Those that most violate the conditions for an optimum; enough to double the working set."""
        places = np.flatnonzero(node.scores > _SLACK * node.alpha)
        ranked = node.candidates[places[np.argsort(-node.scores[places], kind="stable")]].tolist()
        return [u for u in ranked if u not in working_set][: max(6, len(working_set))]

    def _regression(self, v: int, working_set: list[int]) -> Regression:
        node, others = self._nodes[v], np.array(working_set)
        widths = self._widths[others]
        start = (node.support.get(u, np.zeros((node.n_outputs, self._widths[u]))) for u in working_set)
        return Regression(
            node.states,
            ranges(self._starts[others], widths),
            np.arange(len(others)).repeat(widths),
            np.resize(self._weights(v, others), widths.sum()),
            node.alpha,
            np.ascontiguousarray(np.hstack([*start, node.intercepts])),
            np.empty((node.n_outputs, self._n), np.float32),
        )

    def lower(self, alpha: float) -> bool:
        """Solves at ``alpha``, or for each variable at the level of its noise if that is higher.

        Returns whether any variable stayed above that level.
        """
        working_sets, is_above = {}, False
        for v, node in self._nodes.items():
            floor = (node.unexplained / self._n) ** 0.5
            if alpha > floor or floor < 0.9 * node.alpha:
                node.alpha, is_above = max(alpha, floor), True
                if own := [*node.support, *self._entrants(node, list(node.support))]:
                    working_sets[v] = own
        while working_sets:
            for block in self._blocks(list(working_sets)):
                problems = [self._regression(v, working_sets[v]) for v in block]
                _core.fit_neighborhoods(self._design, problems, _TOLERANCE, self._context)
                self._score(block, [problem.residuals for problem in problems])
                for v, problem in zip(block, problems, strict=True):
                    node, own = self._nodes[v], working_sets.pop(v)
                    *coefs, node.intercepts = np.split(problem.coefs, self._widths[own].cumsum(), axis=1)
                    node.support = {u: part for u, part in zip(own, coefs, strict=True) if part.any()}
                    if entrants := self._entrants(node, own):
                        working_sets[v] = own + entrants
        return is_above

    def edges(self) -> IntArray:
        """The pairs of which either has the other as a neighbour, in increasing order."""
        pairs = [sorted((v, u)) for v, node in self._nodes.items() for u in node.support]
        return np.unique(np.array(pairs, np.int64).reshape(-1, 2), axis=0)
