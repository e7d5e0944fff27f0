"""Exact inference."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from statblitz._base.display import ResultTable, objects
from statblitz._base.parameters import check_float, check_type, draw_seed
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, IntArray, RandomStateLike
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import memory_limit, require_memory
from statblitz._statblitz import graphical as _core
from statblitz._storage import Versioned
from statblitz.graphical._bayesian_network import BayesianNetwork
from statblitz.graphical._domain import IMPOSSIBLE_EVIDENCE, Evidence, Marginals, frame_columns
from statblitz.graphical._factors import Factors, check_table, logs
from statblitz.graphical._model import MarkovRandomField, check_model

SoftEvidence: TypeAlias = Mapping[Any, Any] | None

_ROWS_SHOWN = 10


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Result):
    """The most probable states, and the log of their probability given the evidence.

    Examples
    --------
    >>> from statblitz.graphical import IsingModel, JunctionTree
    >>> best = JunctionTree(IsingModel([1, 0], [(0, 1)], 0.5)).most_probable()
    >>> best.assignment
    {0: 1, 1: 1}
    """

    assignment: dict[Hashable, Hashable]
    log_probability: float

    def _table(self) -> ResultTable:
        columns = {"variable": list(self.assignment), "state": list(self.assignment.values())}
        return ResultTable(columns, [self._scalar_line()])


@dataclass(frozen=True, repr=False, eq=False)
class BatchPosteriors(Result):
    """For each variable an array of shape (n_rows, n_states), and each row's log evidence.

    Examples
    --------
    >>> from statblitz.graphical import IsingModel, JunctionTree
    >>> posteriors = JunctionTree(IsingModel([0, 0], [(0, 1)], 0.5)).query_rows({0: [1, -1]})
    >>> posteriors.marginals[1].round(2).tolist()
    [[0.27, 0.73], [0.73, 0.27]]
    """

    marginals: dict[Hashable, FloatArray] = field(repr=False)
    log_evidence: FloatArray
    #: Of each variable, in the order of its array's columns.
    states: dict[Hashable, Sequence[Hashable]] | None = field(default=None, repr=False)

    def _table(self, rows: slice = slice(None)) -> ResultTable:
        """A line for each state of each variable in each of the ``rows``."""
        states = self.states or {name: range(array.shape[1]) for name, array in self.marginals.items()}
        variables = objects(name for name, labels in states.items() for _ in labels)
        numbers = np.arange(len(self.log_evidence))[rows]
        columns = {
            "row": numbers.repeat(len(variables)),
            "variable": np.tile(variables, len(numbers)),
            "state": np.tile(objects(label for labels in states.values() for label in labels), len(numbers)),
            "probability": np.hstack([array[rows] for array in self.marginals.values()]).ravel(),
            "log_evidence": self.log_evidence[rows].repeat(len(variables)),
        }
        return ResultTable(columns)

    def _repr_html_(self) -> str:
        """The whole table may be far larger than the arrays, and a notebook shows few lines."""
        count = len(self.log_evidence)
        notes = [f"The first {_ROWS_SHOWN} of {count:,} rows of evidence"] * (count > _ROWS_SHOWN)
        return ResultTable(self._table(slice(_ROWS_SHOWN)).columns, notes).html()


class JunctionTree(Versioned):
    """Exact inference in a :class:`MarkovRandomField` or :class:`BayesianNetwork`.

    ``evidence`` maps variables to their observed states. ``soft_evidence`` maps a variable to a likelihood
    for each of its states, as a list or a mapping, which multiplies the distribution. Evidence of probability
    zero raises ValueError. Queries keep no state, so several threads may share a tree.

    Parameters
    ----------
    model : MarkovRandomField
    max_memory : float, optional
        The bytes that the tables may take; half of the machine's memory by default. If the best triangulation
        needs more, MemoryError is raised before any table is allocated.
    random_state : int, Generator or RandomState, default=0
        For the restarts of the triangulation. It affects speed and memory, not the answers.

    Attributes
    ----------
    model : MarkovRandomField
    memory : int
        The bytes that the tables of one query take.

    Examples
    --------
    >>> from statblitz.graphical import JunctionTree, MarkovRandomField
    >>> tree = JunctionTree(MarkovRandomField([2, 2], [([0, 1], [[1, 3], [2, 2]])]))
    >>> tree.joint([0, 1]).round(3)
    array([[0.125, 0.375],
           [0.25 , 0.25 ]])
    >>> tree.most_probable().assignment
    {0: 0, 1: 1}
    """

    def __init__(
        self, model: MarkovRandomField, *, max_memory: float | None = None, random_state: RandomStateLike = 0
    ) -> None:
        self.model: MarkovRandomField = check_model(model)
        self._max_memory = None if max_memory is None else check_float("max_memory", max_memory, above=0)
        self._seed = draw_seed(random_state)
        model._factors.require_room_for_tables()
        self._order, self.memory = self._triangulate(model._factors)
        self._log_total = 0.0 if isinstance(model, BayesianNetwork) else None

    def _max_entries(self) -> float:
        limit = memory_limit()
        return min(limit, self._max_memory or limit / 2) / 8

    def _triangulate(self, factors: Factors) -> tuple[IntArray, int]:
        limit = self._max_entries()
        with native_context() as context:
            found = _core.find_order(factors, self._seed, context)
        order, entries = found.order, found.entries
        if entries <= limit and len(order):
            entries = _core.describe_tree(factors, order, limit).entries
        if entries > limit or len(order) == 0:
            raise MemoryError(
                f"Exact inference needs at least {8 * entries / 1e9:,.3g} GB, above max_memory of "
                f"{8 * limit / 1e9:,.3g} GB. Use the model's belief_propagation, mean_field or gibbs "
                "instead; zero entries in the tables can trap gibbs."
            )
        return order, 8 * int(entries)

    @property
    def cliques(self) -> list[tuple[Hashable, ...]]:
        """The maximal cliques of the triangulated graph."""
        cliques = _core.describe_tree(self.model._factors, self._order, self.memory / 8).cliques
        return [tuple(self.model.variables[v] for v in clique) for clique in cliques]

    def __repr__(self) -> str:
        return f"<JunctionTree of {self.model!r}, with {self.memory / 1e6:,.3g} MB of tables>"

    def _with_likelihoods(self, soft_evidence: SoftEvidence) -> Factors:
        factors, domain = self.model._factors, self.model._domain
        if soft_evidence is None:
            return factors
        check_type("soft_evidence", soft_evidence, Mapping, "a mapping from variables to likelihoods")
        scopes, tables = [], []
        for variable, likelihoods in soft_evidence.items():
            v = domain.position(variable)
            if isinstance(likelihoods, Mapping):
                by_code = {domain.code(v, state): value for state, value in likelihoods.items()}
                likelihoods = [by_code[code] for code in sorted(by_code)]
            scopes.append([v])
            tables.append(
                logs(check_table(likelihoods, (len(domain.states[v]),), f"The soft evidence on {variable!r}"))
            )
        return factors.times(Factors.from_tables(factors.cardinalities, scopes, tables))

    def _query(
        self,
        factors: Factors,
        rows: IntArray,
        wanted: Literal["weight", "marginals", "joint", "best"],
        order: IntArray | None = None,
        n_jobs: int | None = None,
    ) -> _core.QueryResult:
        require_memory(self.memory, "The junction tree", "Use the model's approximate methods.")
        with native_context(n_jobs) as context:
            result = _core.query_tree(
                factors,
                self._order if order is None else order,
                np.atleast_2d(rows),
                wanted,
                max(self._max_entries(), self.memory / 8),
                context,
            )
        if len(impossible := np.flatnonzero(result.log_weights == -np.inf)):
            raise ValueError(
                f"Row {impossible[0]}: {IMPOSSIBLE_EVIDENCE}" if rows.ndim == 2 else IMPOSSIBLE_EVIDENCE
            )
        return result

    def marginals(self, evidence: Evidence = None, *, soft_evidence: SoftEvidence = None) -> Marginals:
        """Every variable's posterior, as {variable: {state: probability}}."""
        domain = self.model._domain
        return domain.marginals(
            self._query(self._with_likelihoods(soft_evidence), domain.encode(evidence), "marginals").answer[0]
        )

    def log_partition(self, evidence: Evidence = None, *, soft_evidence: SoftEvidence = None) -> float:
        """The log of the summed weight of all states that agree with the evidence."""
        factors, codes = self._with_likelihoods(soft_evidence), self.model._domain.encode(evidence)
        return float(self._query(factors, codes, "weight").log_weights[0])

    def _log_normalizer(self) -> float:
        if self._log_total is None:
            self._log_total = self.log_partition()
        return self._log_total

    def log_evidence(self, evidence: Evidence = None, *, soft_evidence: SoftEvidence = None) -> float:
        """The log of the probability of the evidence."""
        return self.log_partition(evidence, soft_evidence=soft_evidence) - self._log_normalizer()

    def joint(
        self, variables: Any, evidence: Evidence = None, *, soft_evidence: SoftEvidence = None
    ) -> FloatArray:
        """The posterior of several variables, with one axis for each. They need not share a clique."""
        factors, domain = self._with_likelihoods(soft_evidence), self.model._domain
        scope = domain.scope(variables)
        shape = factors.cardinalities[scope].tolist()
        require_memory(48 * math.prod(shape), "This joint distribution", "Ask for fewer variables.")
        factors = factors.times(Factors.from_tables(factors.cardinalities, [scope], [np.zeros(shape)]))
        cliques = _core.describe_tree(self.model._factors, self._order, self.memory / 8).cliques
        covered = any(set(scope) <= set(clique) for clique in cliques)
        order = None if covered else self._triangulate(factors)[0]
        return self._query(factors, domain.encode(evidence), "joint", order).answer.reshape(shape)

    def most_probable(self, evidence: Evidence = None, *, soft_evidence: SoftEvidence = None) -> Explanation:
        """The most probable ``assignment`` of all variables, and its posterior ``log_probability``."""
        domain = self.model._domain
        best = self._query(self._with_likelihoods(soft_evidence), domain.encode(evidence), "best")
        log_total = self.log_partition(evidence, soft_evidence=soft_evidence)
        return Explanation(domain.decode(best.answer[0]), min(0.0, float(best.log_weights[0]) - log_total))

    def query_rows(self, evidence: Any, *, n_jobs: int | None = None) -> BatchPosteriors:
        """Posteriors for many sets of evidence, on as many threads as ``max_memory`` has room for.

        Parameters
        ----------
        evidence : data frame, or mapping from variables to columns
            A missing cell, or a variable without a column, is unobserved.
        n_jobs : int, optional

        Returns
        -------
        BatchPosteriors
            ``marginals`` maps each variable to an array of shape (n_rows, n_states), and ``log_evidence`` has
            one value for each row.
        """
        columns, starts = frame_columns(evidence), self.model._factors.state_starts()
        n_rows = len(next(iter(columns.values())))
        require_memory(12 * n_rows * int(starts[-1]), "The posteriors", "Query fewer rows at a time.")
        rows = self.model._domain.encode_columns(columns)
        found = self._query(self.model._factors, rows, "marginals", n_jobs=n_jobs)
        by_variable = dict(
            zip(self.model.variables, np.split(found.answer, starts[1:-1], axis=1), strict=True)
        )
        return BatchPosteriors(by_variable, found.log_weights - self._log_normalizer(), self.model.states)
