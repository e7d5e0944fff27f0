"""Markov random fields as exponential families, in coordinates that make them quick to fit.

The core sees weights: the entries of log tables, and Potts couplings. In those, the likelihood is badly
conditioned: a rare state has little curvature, and an interaction repeats its variables' own effects. So the
solvers see coordinates theta, in which the statistics of independent variables are centred, orthogonal and of
unit variance. The weights are linear in theta. Some directions of theta change nothing, and never get a
gradient.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from statblitz._base.typing import FloatArray, IntArray
from statblitz._runtime.memory import require_memory
from statblitz.graphical._factors import Factors
from statblitz.graphical._model import MarkovRandomField
from statblitz.graphical._pairwise import PottsModel
from statblitz.graphical._samples import Samples

#: A solver's memory for each weight.
_BYTES = 500


def ranges(starts: IntArray, lengths: IntArray) -> IntArray:
    """The ranges from each start, joined."""
    return np.arange(lengths.sum()) + np.repeat(starts - (lengths.cumsum() - lengths), lengths)


def _frequencies(counts: IntArray) -> FloatArray:
    """Smoothed, so that a pair of rare states has no less curvature from the data than from the prior."""
    smoothed = counts + 0.3 * np.sqrt(counts.sum(axis=-1, keepdims=True))
    return smoothed / smoothed.sum(axis=-1, keepdims=True)


class Family(ABC):
    samples: Samples
    #: The first factors, whose tables' entries are weights. Each of the others has one weight.
    n_tables: int
    #: For each factor, the number of its coordinates, and of those that change the distribution.
    sizes: IntArray
    degrees: IntArray
    #: Of each weight's prior; less than 1 where several weights are one parameter.
    prior_shares: FloatArray | float = 1.0

    @property
    def n_samples(self) -> int:
        return self.samples.codes.shape[1]

    @abstractmethod
    def start(self) -> FloatArray:
        """The theta of independent variables with about the data's frequencies."""

    @abstractmethod
    def weights(self, theta: FloatArray) -> FloatArray: ...

    @abstractmethod
    def pull_back(self, gradient: FloatArray) -> FloatArray:
        """The transpose of `weights`."""

    @abstractmethod
    def factors(self, theta: FloatArray) -> Factors: ...

    @abstractmethod
    def model(self, theta: FloatArray) -> MarkovRandomField: ...

    def directions(self, means: FloatArray) -> sp.csr_array:
        """Steps in theta, as columns, along which a loss has like curvature. ``means`` are the data's."""
        return sp.csr_array(sp.identity(self.sizes.sum()))

    def tabulated(self, theta: FloatArray) -> Factors:
        """With a table for each factor."""
        return self.factors(theta)

    def statistics_of_tables(self, counts: FloatArray) -> FloatArray:
        """From a count for each entry of `tabulated`."""
        return counts


class TableFamily(Family):
    """A free table for each variable, and for each scope. A scope's table holds no effect of one variable."""

    def __init__(self, samples: Samples, scopes: Sequence[Sequence[int]]) -> None:
        self.samples, cardinalities = samples, np.array(samples.domain.cardinalities, np.int64)
        varying = ([v for v in scope if cardinalities[v] > 1] for scope in scopes)
        distinct = {frozenset(scope): scope for scope in varying if len(scope) > 1}
        every = [*([v] for v in range(len(cardinalities))), *distinct.values()]
        orders = np.array([len(scope) for scope in every])
        variables, slot_starts = np.concatenate(every), np.r_[0, orders.cumsum()]
        counts = cardinalities[variables]
        sizes = np.multiply.reduceat(counts * 1.0, slot_starts[:-1])
        require_memory(
            float(sizes @ (_BYTES + 50 * orders)), "The tables", "Use smaller scopes or fewer states."
        )
        self.sizes, self.n_tables = sizes.astype(np.int64), len(every)
        self.degrees = self.sizes - 1 - (orders > 1) * np.add.reduceat(counts - 1, slot_starts[:-1])
        firsts = self.sizes.cumsum() - self.sizes
        self._structure = Factors(
            cardinalities.astype(np.int32), slot_starts, variables.astype(np.int32), firsts, np.empty(0)
        )

        # A slot is a variable's place in a scope. These arrays have an item for each entry of each slot.
        lengths = self.sizes.repeat(orders)
        slots, entries = np.arange(len(variables)).repeat(lengths), ranges(firsts.repeat(orders), lengths)
        strides = np.concatenate([np.cumprod([1, *cardinalities[scope[:0:-1]]])[::-1] for scope in every])
        states = (entries - firsts.repeat(orders)[slots]) // strides[slots] % counts[slots]
        tallies = map(np.bincount, samples.codes, [None] * len(cardinalities), cardinalities)
        self._marginals = np.concatenate([_frequencies(tally) for tally in tallies])
        shares = self._marginals[self._structure.state_starts()[variables][slots] + states]
        self._roots = np.exp(np.bincount(entries, np.log(shares)) / 2)
        # Unit vectors in theta: the effect of each state of each slot, and each table's constant.
        places = (counts.cumsum() - counts)[slots] + states
        values = self._roots[entries] / np.sqrt(shares) * (entries >= cardinalities.sum())
        self._effects = sp.csr_array((values, (entries, places)))
        self._slot_states = ranges(self._structure.state_starts()[variables], counts)
        self._constants = np.where(orders > 1, orders - 1, -1)

    def _interactions(self, theta: FloatArray) -> FloatArray:
        """An orthogonal projection. The slots' effects each hold the constant, so it is given back."""
        levels = self._constants * np.add.reduceat(self._roots * theta, self._structure.table_starts)
        return theta - self._effects @ (theta @ self._effects) + self._roots * levels.repeat(self.sizes)

    def start(self) -> FloatArray:
        return self._roots * np.r_[np.log(self._marginals), np.zeros(len(self._roots) - len(self._marginals))]

    def weights(self, theta: FloatArray) -> FloatArray:
        return self._interactions(theta) / self._roots

    def pull_back(self, gradient: FloatArray) -> FloatArray:
        return self._interactions(gradient / self._roots)

    def directions(self, means: FloatArray) -> sp.csr_array:
        """Each moves one entry of one table. Strong dependence leaves some nearly empty, and so flat."""
        effects, size = self._effects.tocoo(), len(means)
        folding = sp.csr_array((effects.data, (self._slot_states[effects.col], effects.row)), (size, size))
        return (folding + super().directions(means)) * (self._roots / np.sqrt(means + 1 / self.n_samples))

    def factors(self, theta: FloatArray) -> Factors:
        return self._structure._replace(log_values=self.weights(theta))

    def model(self, theta: FloatArray) -> MarkovRandomField:
        model = MarkovRandomField.__new__(MarkovRandomField)
        model._domain, model._factors = self.samples.domain, self.factors(theta)
        return model


class PottsFamily(Family):
    """Fields, and a coupling for each edge; if ``tied``, one row of fields and one coupling."""

    def __init__(self, samples: Samples, edges: IntArray, tied: bool = False) -> None:
        self.samples, self._edges, self._tied = samples, edges, tied
        p, q = self.n_tables, self._n_states = len(samples.codes), len(samples.domain.states[0])
        require_memory(
            (40 if tied else _BYTES) * (p * q + len(edges)) + 40 * q * (q + len(edges)),
            f"A Potts model of {p:,} variables, {len(edges):,} edges and {q:,} states",
            "Give fewer edges.",
        )
        if tied:
            tallies = np.tile(np.bincount(samples.codes.ravel(), minlength=q), (p, 1))
            self.prior_shares = np.r_[np.full(p * q, 1 / p), np.full(len(edges), 1 / max(1, len(edges)))]
        else:
            tallies = np.array([np.bincount(row, minlength=q) for row in samples.codes])
        self._marginals = _frequencies(tallies)
        agreement = np.einsum("eq,eq->e", *self._marginals[edges.T])
        first, second = self._marginals[edges.T]
        # The variance of [s_i = s_j] beyond the part that each variable explains alone.
        self._spreads = np.sqrt(agreement + agreement**2 - np.sum(first * second * (first + second), axis=1))
        n_fields, n_couplings = (1, min(1, len(edges))) if tied else (p, len(edges))
        self.sizes = np.repeat([q, 1], [n_fields, n_couplings])
        self.degrees = np.repeat([q - 1, 1], [n_fields, n_couplings])
        self._structure = Factors.pairwise(np.zeros((p, q)), edges, np.eye(q), np.zeros(len(edges), np.int64))

    def _split(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        return values[: self._marginals.size].reshape(self._marginals.shape), values[self._marginals.size :]

    def _spread(self, theta: FloatArray) -> FloatArray:
        """From tied coordinates to those of each variable and edge, with the same norm."""
        if not self._tied:
            return theta
        (p, q), n_edges = self._marginals.shape, len(self._edges)
        return np.r_[np.tile(theta[:q], p) / p**0.5, np.repeat(theta[q:], n_edges) / max(1, n_edges) ** 0.5]

    def _gather(self, values: FloatArray) -> FloatArray:
        """The transpose of `_spread`."""
        if not self._tied:
            return values
        parts = (part.sum(axis=0) / len(part) ** 0.5 for part in self._split(values) if len(part))
        return np.hstack(list(parts))

    def start(self) -> FloatArray:
        fields = np.sqrt(self._marginals) * np.log(self._marginals)
        return self._gather(np.r_[fields.ravel(), np.zeros(len(self._edges))])

    def weights(self, theta: FloatArray) -> FloatArray:
        fields, couplings = self._split(self._spread(theta))
        couplings = couplings / self._spreads
        upper = sp.coo_array((couplings, tuple(self._edges.T)), shape=[self.n_tables] * 2)
        fields = fields / np.sqrt(self._marginals) - upper @ self._marginals - upper.T @ self._marginals
        fields -= np.sum(fields * self._marginals, axis=1, keepdims=True)
        return self._spread(self._gather(np.r_[fields.ravel(), couplings]))

    def pull_back(self, gradient: FloatArray) -> FloatArray:
        fields, couplings = self._split(self._spread(self._gather(gradient)))
        fields = fields - self._marginals * fields.sum(axis=1, keepdims=True)
        couplings = couplings - np.einsum(
            "keq,keq->e", fields[self._edges.T], self._marginals[self._edges.T[::-1]]
        )
        return self._gather(np.r_[(fields / np.sqrt(self._marginals)).ravel(), couplings / self._spreads])

    def factors(self, theta: FloatArray) -> Factors:
        fields, couplings = self._split(self.weights(theta))
        return self._structure._replace(
            log_values=np.r_[fields.ravel(), np.eye(self._n_states).ravel()],
            scales=np.r_[np.ones(len(fields)), couplings],
        )

    def model(self, theta: FloatArray) -> PottsModel:
        fields, couplings = self._split(self.weights(theta))
        return PottsModel(fields, self._edges, couplings)

    def tabulated(self, theta: FloatArray) -> Factors:
        fields, couplings = self._split(self.weights(theta))
        tables = np.multiply.outer(couplings, np.eye(self._n_states))
        return Factors.pairwise(fields, self._edges, tables, np.arange(len(tables)))

    def statistics_of_tables(self, counts: FloatArray) -> FloatArray:
        fields, tables = self._split(counts)
        return np.r_[fields.ravel(), tables.reshape(-1, self._n_states, self._n_states).trace(0, 1, 2)]
