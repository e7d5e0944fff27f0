"""Discrete Bayesian networks."""

import graphlib
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from statblitz._base.parameters import check_float, check_generator, check_int, check_type
from statblitz._base.typing import FloatArray, RandomStateLike
from statblitz._runtime.memory import require_memory
from statblitz.graphical._domain import Domain, States
from statblitz.graphical._estimation import estimate_tables
from statblitz.graphical._factors import Factors, check_table, logs
from statblitz.graphical._model import MarkovRandomField
from statblitz.graphical._samples import read_samples

ROW_SUM_TOLERANCE = 1e-4


class CycleError(ValueError):
    """Its one argument is the variables on the cycle."""

    def __str__(self) -> str:
        return f"The network has a cycle: {' -> '.join(map(repr, self.args[0]))}."


def is_distribution(row_sums: Any) -> Any:
    return np.abs(row_sums - 1) <= ROW_SUM_TOLERANCE * (1 + 1e-9)


def parent_positions(domain: Domain, parents: Mapping[Any, Any]) -> list[list[int]]:
    check_type("parents", parents, Mapping, "a mapping from variables to their parents")
    given = {domain.position(child): domain.scope(its_parents) for child, its_parents in parents.items()}
    try:
        graphlib.TopologicalSorter(given).prepare()
    except graphlib.CycleError as error:
        raise CycleError([domain.variables[v] for v in error.args[1]]) from None
    return [given.get(v, []) for v in range(len(domain.variables))]


class BayesianNetwork(MarkovRandomField):
    """A :class:`MarkovRandomField` whose factors are each variable's distribution given its parents.

    Parameters
    ----------
    states : mapping or sequence
        For each variable, its states or their number. A sequence numbers the variables from 0.
    parents : mapping
        From a variable to the list of its parents; roots may be left out.
    tables : mapping
        From each variable to an array with one axis for each parent, in order, and its own axis last. A row
        must sum to within 1e-4 of 1, and is divided by its sum.

    Examples
    --------
    >>> from statblitz.graphical import BayesianNetwork, JunctionTree
    >>> network = BayesianNetwork(
    ...     {"rain": ["yes", "no"], "grass": ["wet", "dry"]},
    ...     {"grass": ["rain"]},
    ...     {"rain": [0.2, 0.8], "grass": [[0.9, 0.1], [0.15, 0.85]]},
    ... )
    >>> round(JunctionTree(network).marginals({"grass": "wet"})["rain"]["yes"], 6)
    0.6
    """

    def __init__(self, states: States, parents: Mapping[Any, Any], tables: Mapping[Any, ArrayLike]) -> None:
        self._domain = Domain.check(states)
        self._parents = parent_positions(self._domain, parents)
        cardinalities = self._domain.cardinalities
        scopes = [[*its_parents, v] for v, its_parents in enumerate(self._parents)]
        self._domain.scope(list(check_type("tables", tables, Mapping, "a mapping from variables to arrays")))
        self._tables = []
        for variable, scope in zip(self.variables, scopes, strict=True):
            if variable not in tables:
                raise ValueError(f"Variable {variable!r} has no table.")
            table = check_table(
                tables[variable], tuple(cardinalities[v] for v in scope), f"The table of {variable!r}"
            )
            sums = table.sum(axis=-1, keepdims=True)
            if not is_distribution(sums).all():
                raise ValueError(
                    f"A row of the table of {variable!r} sums to {sums[~is_distribution(sums)][0]:.6g}, "
                    "not 1. The variable's own axis must be the last."
                )
            # A row that is off only by rounding stays as it is, so that writing and reading changes no digit.
            self._tables.append(table / np.where(np.abs(sums - 1) > 1e-15, sums, 1))
        self._factors = Factors.from_tables(cardinalities, scopes, [logs(table) for table in self._tables])

    @classmethod
    def from_data(
        cls, data: Any, parents: Mapping[Any, Any], *, pseudo_count: float = 1.0, states: States | None = None
    ) -> "BayesianNetwork":
        """Estimate the tables of a given graph, as their posterior means under a Dirichlet prior.

        Parameters
        ----------
        data : data frame, mapping from variables to columns, or matrix
            Every column is a variable. Blanks are filled in by EM, which is right if whether a cell is blank
            depends only on what the row shows.
        parents : mapping
        pseudo_count : float, default=1.0
            Added to every count. With 0 this is maximum likelihood, and a row without data is uniform.
        states : mapping, optional
            For some or all variables; by default, the sorted values of the column.
        """
        pseudo_count = check_float("pseudo_count", pseudo_count, 0)
        domain, codes = read_samples(data, states, complete=False)
        tables = estimate_tables(domain, codes.T, parent_positions(domain, parents), pseudo_count)
        states_of = dict(zip(domain.variables, domain.states, strict=True))
        tables_of = dict(zip(domain.variables, tables, strict=True))
        return cls(states_of, parents, tables_of)

    @property
    def parents(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """Each variable's parents, in the order of its table's axes."""
        return {
            self.variables[v]: tuple(self.variables[u] for u in its) for v, its in enumerate(self._parents)
        }

    @property
    def tables(self) -> dict[Hashable, FloatArray]:
        """A copy of each variable's table."""
        return {variable: table.copy() for variable, table in zip(self.variables, self._tables, strict=True)}

    def sample(self, n_samples: int, *, random_state: RandomStateLike = None) -> dict[Hashable, NDArray[Any]]:
        """Independent draws, as a column of states for each variable; a data frame takes them."""
        n_samples, rng = check_int("n_samples", n_samples, 0), check_generator(random_state)
        require_memory(16 * n_samples * len(self.variables), "The sample", "Draw it in parts.")
        codes = np.empty((len(self.variables), n_samples), np.int32)
        for v in graphlib.TopologicalSorter(dict(enumerate(self._parents))).static_order():
            cumulative = self._tables[v].cumsum(axis=-1)
            rows = tuple(codes[self._parents[v]])
            targets = rng.random(n_samples) * cumulative[(*rows, -1)]
            low, high = np.zeros(n_samples, np.int64), np.full(n_samples, cumulative.shape[-1] - 1)
            while (low < high).any():  # bisects for the first state whose cumulative sum is above the target
                middle = (low + high) // 2
                above = cumulative[(*rows, middle)] > targets
                low, high = np.where(above, low, middle + 1), np.where(above, middle, high)
            codes[v] = low
        columns = {}
        for variable, labels, column in zip(self.variables, self._domain.states, codes, strict=True):
            values = np.fromiter(labels, object, len(labels))
            columns[variable] = (
                np.array(labels) if set(map(type, labels)) in ({int}, {bool}, {float}) else values
            )[column]
        return columns

    def d_separated(self, x: Any, y: Any, given: Any = ()) -> bool:
        """Whether the graph makes ``x`` independent of ``y`` given ``given``: variables, or lists of them."""
        sources, targets, observed = (set(self._domain.scope(group)) for group in (x, y, given))
        if sources & targets or observed & (sources | targets):
            raise ValueError("x, y and given must not share a variable.")
        children: list[list[int]] = [[] for _ in self._parents]
        for child, its_parents in enumerate(self._parents):
            for parent in its_parents:
                children[parent].append(child)
        # Bayes ball: an unobserved variable passes it down, and up too if it came from below; an observed one
        # only bounces it back up.
        stack = [(v, True) for v in sources]
        seen = set(stack)
        while stack:
            v, from_below = stack.pop()
            moves = [(u, True) for u in self._parents[v]] if from_below != (v in observed) else []
            moves += [] if v in observed else [(u, False) for u in children[v]]
            stack += [move for move in moves if move not in seen]
            seen.update(moves)
        return not any(v in targets for v, _ in seen)
