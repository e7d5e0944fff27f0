"""Learning Markov random fields with free tables."""

from functools import partial
from typing import Any

from statblitz._base.typing import RandomStateLike
from statblitz._runtime.context import native_context
from statblitz.graphical._domain import States
from statblitz.graphical._families import TableFamily
from statblitz.graphical._likelihoods import PseudoLikelihood, check_precision, maximum_likelihood
from statblitz.graphical._model import MarkovRandomField
from statblitz.graphical._samples import read_pairs, read_samples, read_scopes
from statblitz.graphical._selection import GraphSelection, select_graph


def _family(data: Any, scopes: Any, states: States | None) -> TableFamily:
    samples = read_samples(data, states)
    return TableFamily(samples, read_scopes(samples.domain, scopes, "scopes"))


def mrf_pseudo_likelihood(
    data: Any,
    scopes: Any,
    *,
    prior_scale: float | None = 3.0,
    states: States | None = None,
    n_jobs: int | None = None,
) -> MarkovRandomField:
    """Fit the tables of a Markov random field by the likelihood of each variable given the others.

    Parameters
    ----------
    data : data frame, mapping of columns, or matrix
        Every column is a variable, without blanks. A matrix numbers them from 0.
    scopes : list of tuples
        Each gets a table, however many variables it has. So does each variable alone.
    prior_scale : float or None, default=3.0
        The standard deviation of a normal prior on the entries of the log tables, which are centred. It
        keeps a combination of states that was never seen from being impossible. None gives the plain maximum.
    states : mapping, optional
        For some or all variables; by default, the sorted values of the column.
    n_jobs : int, optional

    Examples
    --------
    >>> from statblitz.graphical import JunctionTree, mrf_pseudo_likelihood
    >>> data = {"sky": ["grey"] * 400 + ["blue"] * 600, "rain": [True] * 300 + [False] * 690 + [True] * 10}
    >>> model = mrf_pseudo_likelihood(data, [("sky", "rain")])
    >>> round(JunctionTree(model).marginals({"sky": "grey"})["rain"][True], 2)
    0.75
    """
    precision, family = check_precision(prior_scale), _family(data, scopes, states)
    with native_context(n_jobs) as context:
        return family.model(PseudoLikelihood(family, context).maximum(precision))


def mrf_maximum_likelihood(
    data: Any,
    scopes: Any,
    *,
    prior_scale: float | None = 3.0,
    states: States | None = None,
    method: str = "auto",
    n_steps: int = 20,
    n_draws: int | None = None,
    random_state: RandomStateLike = None,
    n_jobs: int | None = None,
) -> MarkovRandomField:
    """Fit the tables of a Markov random field so that it has the data's frequencies over each scope.

    Parameters
    ----------
    data, scopes, prior_scale, states, n_jobs
        As in :func:`mrf_pseudo_likelihood`.
    method : {"auto", "exact", "gibbs"}, default="auto"
        Where the model's frequencies come from: the junction tree, or persistent Gibbs chains. "auto"
        takes the tree if it has at most 2 million entries. The other arguments are for the chains.
    n_steps : int, default=20
        Damped Newton steps, whose second half are averaged. It warns if the model's frequencies then differ
        from the data's by more than simulation error explains.
    n_draws : int, optional
        For each chain and step. By default the averaged steps have at least 20 draws for each sample.
    random_state : int, Generator or RandomState, optional

    Examples
    --------
    >>> from statblitz.graphical import JunctionTree, mrf_maximum_likelihood
    >>> data = {"a": [0, 0, 1, 1, 1], "b": [0, 1, 0, 1, 1]}
    >>> JunctionTree(mrf_maximum_likelihood(data, [("a", "b")], prior_scale=None)).joint(["a", "b"]).round(2)
    array([[0.2, 0.2],
           [0.2, 0.4]])
    """
    precision, family = check_precision(prior_scale), _family(data, scopes, states)
    with native_context(n_jobs) as context:
        theta = maximum_likelihood(family, precision, method, n_steps, n_draws, random_state, context)
    return family.model(theta)


def select_mrf_graph(
    data: Any,
    edges: Any = None,
    *,
    gamma: float = 0.25,
    n_alphas: int = 7,
    eps: float = 1e-3,
    prior_scale: float | None = 3.0,
    states: States | None = None,
    n_jobs: int | None = None,
) -> GraphSelection:
    """Choose the edges of a pairwise Markov random field, by the group Lasso and the extended BIC.

    At each alpha, each variable is regressed on all the others, with one group for each. The edges found are
    fitted by pseudo-likelihood, and dropped while that lowers the criterion. An edge with d free parameters
    adds ``2 (d log n + 2 gamma log(p - 1))`` to ``-2 log pseudo-likelihood``.

    Parameters
    ----------
    data, prior_scale, states, n_jobs
        As in :func:`mrf_pseudo_likelihood`.
    edges : list of pairs, optional
        The candidates; all pairs by default.
    gamma : float, default=0.25
        0 gives the ordinary BIC; more gives fewer edges.
    n_alphas : int, default=7
    eps : float, default=1e-3
        The ratio of the smallest alpha to the largest, which leaves no edge. A variable's penalty stops
        falling where chance would give it neighbours, and the path ends once that holds for all.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.graphical import select_mrf_graph
    >>> a, b, noise = np.random.default_rng(0).integers(3, size=(3, 1000))
    >>> select_mrf_graph({"a": a, "b": b, "c": np.where(noise > 0, a, 2)}).edges
    [('a', 'c')]
    """
    precision, samples = check_precision(prior_scale), read_samples(data, states)
    candidates = None if edges is None else read_pairs(samples.domain, edges, "edges")
    with native_context(n_jobs) as context:
        family = partial(TableFamily, samples)
        return select_graph(samples, candidates, family, precision, gamma, n_alphas, eps, context, True)
