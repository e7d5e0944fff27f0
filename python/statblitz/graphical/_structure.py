"""The graph of a Bayesian network, by its score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from statblitz._base.display import ResultTable, objects
from statblitz._base.parameters import check_choice, check_float, check_int, draw_seed, progress_label
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, RandomStateLike
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import graph_learning as _core
from statblitz.graphical._bayesian_network import BayesianNetwork, parent_positions
from statblitz.graphical._domain import Domain, States
from statblitz.graphical._estimation import estimate_tables
from statblitz.graphical._samples import Samples, read_pairs, read_samples

#: Under BDeu, a variable that its parents determine gains from any further parent.
_MOST_TABLE_ENTRIES = 2**16
_MOST_RESTARTS = 2000


@dataclass(frozen=True, repr=False, eq=False)
class NetworkSelection(Result):
    """The best network that a search found, and its score, which is higher for better.

    Examples
    --------
    >>> from statblitz.graphical import select_network
    >>> select_network({"a": [0, 1] * 50, "b": [0, 1] * 50}).model.d_separated("a", "b")
    False
    """

    model: BayesianNetwork
    score: float
    #: Each variable's part of the score, given its parents.
    family_scores: FloatArray

    def _table(self) -> ResultTable:
        parents = self.model.parents
        columns = {
            "variable": objects(parents),
            "parents": objects(parents.values()),
            "score": self.family_scores,
        }
        return ResultTable(columns, [f"score = {self.score:.8g}"])


def _prior_size(criterion: str, equivalent_sample_size: float | None) -> float:
    """0 for the BIC."""
    if check_choice("criterion", criterion, ("bic", "bdeu")) == "bdeu":
        given = 10.0 if equivalent_sample_size is None else equivalent_sample_size
        return check_float("equivalent_sample_size", given, 1e-6, 1e9)
    if equivalent_sample_size is not None:
        raise ValueError(
            "equivalent_sample_size has no effect on the BIC. Remove it, or pass criterion='bdeu'."
        )
    return 0.0


def _family_scores(samples: Samples, parents: list[list[int]], prior_size: float) -> FloatArray:
    with native_context() as context:
        sets = [sorted(own) for own in parents]
        return _core.family_scores(samples.domain.cardinalities, samples.codes, prior_size, sets, context)


def _by_child(domain: Domain, arcs: Any, name: str) -> list[list[int]]:
    parents: list[list[int]] = [[] for _ in domain.variables]
    for parent, child in np.unique(read_pairs(domain, arcs, name), axis=0).tolist():
        parents[child].append(parent)
    return parents


def _named(domain: Domain, parents: list[list[int]]) -> dict[Any, list[Any]]:
    names = domain.variables
    return {name: [names[u] for u in own] for name, own in zip(names, parents, strict=True)}


def network_score(
    data: Any,
    parents: Mapping[Any, Any],
    *,
    criterion: str = "bic",
    equivalent_sample_size: float | None = None,
    states: States | None = None,
) -> float:
    """The score that :func:`select_network` would give a graph; higher is better.

    Parameters
    ----------
    parents : mapping
        From a variable to the list of its parents; roots may be left out.
    data, criterion, equivalent_sample_size, states
        As in :func:`select_network`.

    Examples
    --------
    >>> from statblitz.graphical import network_score
    >>> round(network_score({"coin": ["heads", "tails"] * 50}, {}), 3)  # 100 log(1 / 2) - log(100) / 2
    -71.617
    """
    prior_size, samples = _prior_size(criterion, equivalent_sample_size), read_samples(data, states)
    return float(_family_scores(samples, parent_positions(samples.domain, parents), prior_size).sum())


def select_network(
    data: Any,
    *,
    criterion: str = "bic",
    equivalent_sample_size: float | None = None,
    max_parents: int | None = None,
    required: Any = (),
    forbidden: Any = (),
    n_restarts: int | None = None,
    pseudo_count: float = 1.0,
    states: States | None = None,
    random_state: RandomStateLike = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> NetworkSelection:
    """Search for the Bayesian network of highest score, and fit its tables.

    It climbs by adding, removing and reversing arcs. Each restart then upsets the graph around a few
    variables and climbs again. Graphs with the same independences have the same score, so an arc's
    direction is no claim about causes.

    Parameters
    ----------
    data : data frame, mapping from variables to columns, or matrix
        Every column is a variable, without blanks. A matrix numbers them from 0.
    criterion : {"bic", "bdeu"}, default="bic"
        The largest log likelihood less ``log(n) / 2`` for each free parameter; or the log marginal likelihood
        under a Dirichlet prior that is uniform over each table.
    equivalent_sample_size : float, optional
        The weight of BDeu's prior; 10 by default.
    max_parents : int, optional
        In any case, the search lets no table grow beyond 65,536 entries.
    required, forbidden : list of (parent, child)
    n_restarts : int, optional
        By default 20 for each variable, and at most 2,000. With 0 it is plain hill climbing.
    pseudo_count, states
        As in :meth:`BayesianNetwork.from_data`.
    random_state : int, Generator or RandomState, default=0
    n_jobs : int, optional
    verbose : bool, default=False

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.graphical import select_network
    >>> rain, sprinkler = np.random.default_rng(0).random((2, 1000)) < 0.3
    >>> select_network({"rain": rain, "wet": rain | sprinkler, "sprinkler": sprinkler}).model.parents
    {'rain': (), 'wet': ('rain', 'sprinkler'), 'sprinkler': ()}
    """
    prior_size, pseudo_count = (
        _prior_size(criterion, equivalent_sample_size),
        check_float("pseudo_count", pseudo_count, 0),
    )
    domain, codes = samples = read_samples(data, states)
    p, needed, banned = (
        len(codes),
        _by_child(domain, required, "required"),
        _by_child(domain, forbidden, "forbidden"),
    )
    most = p if max_parents is None else check_int("max_parents", max_parents, 0)
    parent_positions(domain, _named(domain, needed))  # refuses a cycle
    for name, own, others in zip(domain.variables, needed, banned, strict=True):
        if len(own) > most or set(own) & set(others):
            raise ValueError(f"The required parents of {name!r} are forbidden, or more than max_parents.")
    restarts = min(20 * p, _MOST_RESTARTS) if n_restarts is None else check_int("n_restarts", n_restarts, 0)
    require_memory(48 * p**2 + 8 * codes.size, f"A search on {p:,} variables", "Use fewer columns.")
    with native_context(n_jobs, progress=progress_label(verbose, "Restarts")) as context:
        parents = _core.search_structure(
            domain.cardinalities,
            codes,
            prior_size,
            required=needed,
            forbidden=banned,
            max_parents=most,
            max_table_size=_MOST_TABLE_ENTRIES,
            n_restarts=restarts,
            seed=draw_seed(random_state),
            context=context,
        )
    tables, scores = (
        estimate_tables(domain, codes.T, parents, pseudo_count),
        _family_scores(samples, parents, prior_size),
    )
    states_of = dict(zip(domain.variables, domain.states, strict=True))
    tables_of = dict(zip(domain.variables, tables, strict=True))
    return NetworkSelection(
        BayesianNetwork(states_of, _named(domain, parents), tables_of), float(scores.sum()), scores
    )
