"""Learning Potts models."""

from functools import partial

from numpy.typing import ArrayLike

from statblitz._base.parameters import check_bool
from statblitz._base.typing import MatrixLike, RandomStateLike
from statblitz._runtime.context import native_context
from statblitz.graphical._families import PottsFamily
from statblitz.graphical._likelihoods import PseudoLikelihood, check_precision, maximum_likelihood
from statblitz.graphical._pairwise import PottsModel
from statblitz.graphical._samples import read_edges, read_potts_samples
from statblitz.graphical._selection import GraphSelection, select_graph


def _family(samples: MatrixLike, edges: ArrayLike | None, n_states: int | None, tied: bool) -> PottsFamily:
    data = read_potts_samples(samples, n_states)
    return PottsFamily(data, read_edges(edges, len(data.codes)), check_bool("tied", tied))


def potts_pseudo_likelihood(
    samples: MatrixLike,
    edges: ArrayLike | None = None,
    *,
    n_states: int | None = None,
    tied: bool = False,
    prior_scale: float | None = 3.0,
    n_jobs: int | None = None,
) -> PottsModel:
    """Fit a Potts model by the likelihood of each variable given the others.

    Parameters
    ----------
    samples : array of shape (n_samples, n_variables)
        Of states from 0 to q - 1.
    edges : array of shape (n_edges, 2), optional
        All pairs by default.
    n_states : int, optional
        q; by default one more than the largest state.
    tied : bool, default=False
        Give all variables the same fields and all edges one coupling. A single large sample is then enough.
    prior_scale : float or None, default=3.0
        The standard deviation of a normal prior on the couplings and the centred fields. None gives the plain
        maximum.
    n_jobs : int, optional

    Examples
    --------
    >>> from statblitz.graphical import potts_pseudo_likelihood
    >>> samples = [[a, b] for a in range(3) for b in range(3)] + [[0, 0], [1, 1], [2, 2]]
    >>> potts_pseudo_likelihood(samples, prior_scale=None).couplings.round(2)  # log(2)
    array([0.69])
    """
    precision, family = check_precision(prior_scale), _family(samples, edges, n_states, tied)
    with native_context(n_jobs) as context:
        return family.model(PseudoLikelihood(family, context).maximum(precision))


def potts_maximum_likelihood(
    samples: MatrixLike,
    edges: ArrayLike | None = None,
    *,
    n_states: int | None = None,
    tied: bool = False,
    prior_scale: float | None = 3.0,
    method: str = "auto",
    n_steps: int = 20,
    n_draws: int | None = None,
    random_state: RandomStateLike = None,
    n_jobs: int | None = None,
) -> PottsModel:
    """Fit a Potts model by maximum likelihood, with exact or simulated moments.

    Parameters
    ----------
    samples, edges, n_states, tied, prior_scale, n_jobs
        As in :func:`potts_pseudo_likelihood`.
    method, n_steps, n_draws, random_state
        As in :func:`mrf_maximum_likelihood`.

    Examples
    --------
    >>> from statblitz.graphical import potts_maximum_likelihood
    >>> samples = [[a, b] for a in range(3) for b in range(3)] + [[0, 0], [1, 1], [2, 2]]
    >>> potts_maximum_likelihood(samples, prior_scale=None).couplings.round(2)  # log(2)
    array([0.69])
    """
    precision, family = check_precision(prior_scale), _family(samples, edges, n_states, tied)
    with native_context(n_jobs) as context:
        theta = maximum_likelihood(family, precision, method, n_steps, n_draws, random_state, context)
    return family.model(theta)


def select_potts_graph(
    samples: MatrixLike,
    edges: ArrayLike | None = None,
    *,
    n_states: int | None = None,
    gamma: float = 0.25,
    n_alphas: int = 7,
    eps: float = 1e-3,
    prior_scale: float | None = 3.0,
    n_jobs: int | None = None,
) -> GraphSelection:
    """Choose the edges of a Potts model as :func:`select_mrf_graph` does, at one parameter for each.

    Parameters
    ----------
    samples, n_states, prior_scale, n_jobs
        As in :func:`potts_pseudo_likelihood`.
    edges : array of shape (n_edges, 2), optional
        The candidates; all pairs by default.
    gamma, n_alphas, eps
        As in :func:`select_mrf_graph`.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.graphical import PottsModel, select_potts_graph
    >>> truth = PottsModel(np.zeros((4, 3)), [(0, 1), (1, 3)], 1.0)
    >>> select_potts_graph(truth.gibbs(n_chains=1, thin=10, random_state=0).draws[0]).edges
    [(0, 1), (1, 3)]
    """
    precision, data = check_precision(prior_scale), read_potts_samples(samples, n_states)
    candidates = None if edges is None else read_edges(edges, len(data.codes))
    with native_context(n_jobs) as context:
        return select_graph(
            data, candidates, partial(PottsFamily, data), precision, gamma, n_alphas, eps, context
        )
