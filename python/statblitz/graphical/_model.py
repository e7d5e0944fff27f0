"""The model that all others extend, with its approximate inference."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.display import ResultTable
from statblitz._base.parameters import check_bool, check_float, check_int, check_type, draw_seed
from statblitz._base.results import Result, TabularDict
from statblitz._base.typing import FloatArray, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._runtime.context import native_context
from statblitz._statblitz import graphical as _core
from statblitz._storage import Versioned
from statblitz.graphical._domain import (
    IMPOSSIBLE_EVIDENCE,
    MARGINAL_COLUMNS,
    Domain,
    Evidence,
    Marginals,
    States,
)
from statblitz.graphical._factors import Factors, check_table, logs
from statblitz.graphical._sampling import DiscreteSamples, sample


@dataclass(frozen=True, repr=False, eq=False)
class Approximation(Result):
    """Approximate marginals, and the log of the total weight of the states that agree with the evidence.

    Examples
    --------
    >>> from statblitz.graphical import IsingModel
    >>> result = IsingModel([0, 0], [(0, 1)], 0.5).belief_propagation()
    >>> result.converged, round(result.log_partition, 3)  # log(4 cosh(1 / 2))
    (True, 1.506)
    """

    marginals: Marginals = field(repr=False)
    log_partition: float
    n_iter: int
    converged: bool

    def _table(self) -> ResultTable:
        return ResultTable(
            TabularDict(self.marginals, MARGINAL_COLUMNS)._table().columns, [self._scalar_line()]
        )


class MarkovRandomField(Versioned):
    """A distribution over discrete variables, proportional to a product of tables. It cannot be changed.

    Parameters
    ----------
    states : mapping or sequence
        For each variable, its states or their number. A sequence numbers the variables from 0.
    factors : iterable of (variables, table)
        A table has one axis for each of its variables, and holds non-negative weights.
    log : bool, default=False
        Whether the tables hold the logs of the weights.

    Examples
    --------
    >>> from statblitz.graphical import MarkovRandomField
    >>> model = MarkovRandomField({"a": ["on", "off"], "b": 2}, [(["a", "b"], [[3, 1], [1, 3]])])
    >>> round(model.belief_propagation({"b": 0}).marginals["a"]["on"], 6)
    0.75
    """

    def __init__(
        self, states: States, factors: Iterable[tuple[Any, ArrayLike]], *, log: bool = False
    ) -> None:
        self._domain = Domain.check(states)
        cardinalities, log = self._domain.cardinalities, check_bool("log", log)
        scopes, tables = [], []
        for factor in check_type("factors", factors, Iterable, "a list of (variables, table)"):
            if not isinstance(factor, Sequence) or len(factor) != 2:
                raise TypeError(f"Each of factors must be a pair (variables, table), got {factor!r}.")
            variables, table = factor
            scopes.append(self._domain.scope(variables))
            shape = tuple(cardinalities[v] for v in scopes[-1])
            values = check_table(table, shape, f"The table over {variables!r}", is_log=log)
            tables.append(values if log else logs(values))
        self._factors = Factors.from_tables(cardinalities, scopes, tables)

    @property
    def variables(self) -> Sequence[Hashable]:
        """In the order of the last axis of any draws."""
        return self._domain.variables

    @property
    def states(self) -> dict[Hashable, Sequence[Hashable]]:
        """Each variable's states, in the order of its axes."""
        return dict(zip(self._domain.variables, self._domain.states, strict=True))

    @property
    def log_factors(self) -> list[tuple[tuple[Hashable, ...], FloatArray]]:
        """Each factor's variables, and a copy of its table of log weights."""
        return [
            (tuple(self.variables[v] for v in scope), table.copy()) for scope, table in self._factors.tables()
        ]

    def __repr__(self) -> str:
        n_factors = len(self._factors.table_starts)
        return f"<{type(self).__name__} of {len(self.variables)} variables and {n_factors} factors>"

    def gibbs(
        self,
        *,
        n_draws: int = 1000,
        n_warmup: int | None = None,
        n_chains: int = 4,
        thin: int | None = None,
        evidence: Evidence = None,
        initial: Any = None,
        scan: str = "colored",
        update: str = "gibbs",
        block: bool = True,
        store_draws: bool = True,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> DiscreteSamples:
        """Sample by updating one variable at a time, and strongly coupled ones jointly.

        The chains run on until they pass the diagnostics of :func:`statblitz.mcmc.metropolis_hastings`.

        Parameters
        ----------
        n_draws, n_chains : int
        n_warmup, thin : int, optional
            A draw is the state after ``thin`` sweeps over all variables; ``n_warmup`` sweeps are discarded
            first. By default they are 1 and 200, and double as far as 64 times that. ``n_warmup=0`` keeps
            ``thin`` at 1.
        evidence : mapping from variables to states, optional
        initial : mapping from variables to states, or one for each chain, optional
            By default each chain starts at its own random state of positive probability.
        scan : {"colored", "sequential"}, default="colored"
            "colored" updates variables that share no factor at once, on all threads. "sequential"
            visits them in order.
        update : {"gibbs", "metropolis"}, default="gibbs"
            Draw from the conditional distribution, or propose a state uniformly and accept or reject it.
        block : bool, default=True
            Before each sweep, draw jointly and exactly the variables that deterministic tables or strong
            couplings tie together. Without it they can stay stuck.
        store_draws : bool, default=True
            If False, keep only ``marginals`` and ``log_density``.
        random_state, n_jobs, verbose
            As in :func:`statblitz.mcmc.metropolis_hastings`.

        Returns
        -------
        MCMCResult
            Its draws are positions in `states` (for an Ising model, the spins). It also has ``marginals``,
            {variable: {state: share of the draws}}.
        """
        arguments = dict(locals())
        del arguments["self"]
        result = sample(self._domain, self._factors, **arguments)
        self._recode(result.draws)
        return result

    def _recode(self, draws: Any) -> None:
        """Turns positions of states into what the draws should hold, in place."""

    def mean_field(
        self,
        evidence: Evidence = None,
        *,
        tol: float = 1e-8,
        max_iter: int = 1000,
        random_state: RandomStateLike = 0,
    ) -> Approximation:
        """Approximate the distribution by independent variables, by coordinate ascent from a random start.

        Returns
        -------
        Approximation
            With ``marginals``, ``n_iter``, ``converged`` and ``log_partition``, which is always a lower
            bound. ``tol`` is on the largest change of a probability in a sweep.
        """
        return self._approximate(_core.mean_field, evidence, tol, max_iter, 0.0, draw_seed(random_state))

    def belief_propagation(
        self, evidence: Evidence = None, *, damping: float = 0.0, tol: float = 1e-8, max_iter: int = 1000
    ) -> Approximation:
        """Loopy belief propagation, which is exact on a tree. A ``damping`` towards 1 calms oscillation.

        Returns
        -------
        Approximation
            With ``marginals``, ``n_iter``, ``converged`` and Bethe's ``log_partition``, which is no bound.
            ``tol`` is on the largest change of a log message in a sweep.
        """
        damping = check_float("damping", damping, 0, below=1)
        return self._approximate(_core.belief_propagation, evidence, tol, max_iter, damping, 0)

    def _approximate(
        self,
        method: Callable[..., _core.VariationalResult],
        evidence: Evidence,
        tol: float,
        max_iter: int,
        damping: float,
        seed: int,
    ) -> Approximation:
        tol, max_iter = check_float("tol", tol, 0), check_int("max_iter", max_iter, 1)
        with native_context() as context:
            found = method(
                self._factors, self._domain.encode(evidence), tol, max_iter, damping, seed, context
            )
        if found.log_partition == -np.inf:
            raise ValueError(IMPOSSIBLE_EVIDENCE)
        if not found.converged:
            advice = "Raise max_iter or damping." if method is _core.belief_propagation else "Raise max_iter."
            warn(f"The approximation did not converge in {max_iter} sweeps. {advice}", ConvergenceWarning)
        return Approximation(
            self._domain.marginals(found.marginals), found.log_partition, found.n_iter, found.converged
        )


def check_model(model: Any) -> MarkovRandomField:
    return check_type("model", model, MarkovRandomField, "a MarkovRandomField or a BayesianNetwork")
