"""Learning Ising models.

Their pseudo-likelihood has its own code, since on a dense graph all local fields are one matrix product. The
rest treats them as Potts models.
"""

import dataclasses
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, minimize
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.parameters import check_float
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._runtime.context import native_context, serial_blas
from statblitz.graphical._families import PottsFamily
from statblitz.graphical._ising_family import IsingFamily
from statblitz.graphical._likelihoods import maximum_likelihood
from statblitz.graphical._pairwise import IsingModel
from statblitz.graphical._selection import GraphSelection, select_graph

#: Estimates stop here, at odds of e^20, where the data would send them to infinity.
LARGEST_PARAMETER = 10.0


def _loss(family: IsingFamily, theta: FloatArray) -> tuple[float, FloatArray]:
    """Minus the log pseudo-likelihood, averaged over the samples, and its gradient."""
    spins, local = family.spins, family.local_fields(theta)
    size = np.abs(local)
    loss = np.sum(size + np.log1p(np.exp(-2 * size)) - spins * local)
    residuals = np.tanh(local) - spins
    gradient = family.pack(residuals.sum(axis=0), family.edge_products(residuals, spins))
    return loss / len(spins), gradient / len(spins)


def fit_parameters(family: IsingFamily, alpha: float, ridge: float = 0.0) -> FloatArray:
    """L-BFGS-B. Under an L1 penalty each coupling is the difference of two non-negative parts."""
    theta, k = np.zeros(family.n_parameters), family.n_fields
    n_parts = len(theta) - k if alpha else 0
    # Tied parameters collect a term from every variable; this keeps the tolerances on one scale.
    unit = family.spins.shape[1] if family.tied else 1

    def combine(x: FloatArray) -> FloatArray:
        return x[: len(theta)] - np.concatenate([np.zeros(len(theta) - n_parts), x[len(theta) :]])

    def objective(x: FloatArray) -> tuple[float, FloatArray]:
        point = combine(x)
        loss, gradient = _loss(family, point)
        loss, gradient = loss + ridge * float(point @ point) / 2, gradient + ridge * point
        if alpha:
            loss, gradient = (
                loss + alpha * x[k:].sum(),
                np.concatenate([gradient[:k], alpha + gradient[k:], alpha - gradient[k:]]),
            )
        return loss / unit, gradient / unit

    x0 = np.zeros(len(theta) + n_parts)
    lower = np.where((np.arange(len(x0)) >= k) & (alpha > 0), 0, -LARGEST_PARAMETER)
    with serial_blas:
        result = minimize(
            objective,
            x0,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(lower, LARGEST_PARAMETER),
            options={"ftol": 1e-14, "gtol": 1e-7},
        )
    if result.status == 1:
        warn(f"The pseudo-likelihood did not converge: {result.message}", ConvergenceWarning)
    return combine(result.x)


def warn_unless_finite(family: IsingFamily, theta: FloatArray, penalized: bool = False) -> None:
    """Looks for a constant spin, an edge with an empty cell in its 2 x 2 table, or a runaway estimate."""
    spins = family.spins
    means = family.pack(spins.mean(axis=0), family.edge_products(spins, spins) / (2 * len(spins)))
    runaway = np.abs(theta) > LARGEST_PARAMETER / 2
    if not family.tied:
        a, b = means[family.edges.T]
        both = means[family.n_fields :]
        emptiest = np.minimum(1 + both - np.abs(a + b), 1 - both - np.abs(a - b))
        runaway |= np.concatenate([np.abs(means[: family.n_fields]) == 1, emptiest < 1 / len(spins)])
    if penalized:
        runaway[family.n_fields :] = False
    if runaway.any():
        warn(
            f"The data allow no finite estimate of {family.names()[runaway.argmax()]}: some spin is "
            "constant or predicted without error. Use more samples, a penalty, or ising_posterior.",
            ConvergenceWarning,
        )


def ising_pseudo_likelihood(
    samples: MatrixLike, edges: ArrayLike | None = None, *, alpha: float = 0.0, tied: bool = False
) -> IsingModel:
    """Fit an Ising model by the likelihood of each spin given the others, which needs no partition function.

    Minimises ``-mean over samples of sum_i log p(s_i | the rest) + alpha * sum |J_ij|``. It warns if the data
    allow no finite estimate; parameters are then held within 10.

    Parameters
    ----------
    samples : array of shape (n_samples, n_variables)
        Of -1 and 1.
    edges : array of shape (n_edges, 2), optional
        All pairs by default.
    alpha : float, default=0.0
    tied : bool, default=False
        Give all variables one field and all edges one coupling. A single large sample is then enough.

    Examples
    --------
    >>> from statblitz.graphical import ising_pseudo_likelihood
    >>> samples = 3 * [[1, 1], [-1, -1]] + [[1, -1], [-1, 1]]
    >>> ising_pseudo_likelihood(samples).couplings.round(3)  # atanh(1 / 2)
    array([0.549])
    """
    family, alpha = IsingFamily.check(samples, edges, tied), check_float("alpha", alpha, 0)
    theta = fit_parameters(family, alpha)
    warn_unless_finite(family, theta, penalized=alpha > 0)
    return family.model(theta)


def ising_maximum_likelihood(
    samples: MatrixLike,
    edges: ArrayLike | None = None,
    *,
    tied: bool = False,
    method: str = "auto",
    n_steps: int = 20,
    n_draws: int | None = None,
    random_state: RandomStateLike = None,
) -> IsingModel:
    """Fit an Ising model by maximum likelihood, with exact or simulated moments.

    Parameters
    ----------
    samples, edges, tied
        As in :func:`ising_pseudo_likelihood`.
    method, n_steps, n_draws, random_state
        As in :func:`mrf_maximum_likelihood`.

    Examples
    --------
    >>> from statblitz.graphical import ising_maximum_likelihood
    >>> samples = 3 * [[1, 1], [-1, -1]] + [[1, -1], [-1, 1]]
    >>> ising_maximum_likelihood(samples).couplings.round(2)  # atanh(1 / 2)
    array([0.55])
    """
    family = IsingFamily.check(samples, edges, tied)
    potts = PottsFamily(family.potts_samples(), family.edges, family.tied)
    with native_context() as context:
        found = maximum_likelihood(potts, 0.0, method, n_steps, n_draws, random_state, context)
    theta = family.of_potts(potts.model(found))
    warn_unless_finite(family, theta)
    return family.model(theta)


def select_ising_graph(
    samples: MatrixLike,
    edges: ArrayLike | None = None,
    *,
    gamma: float = 0.25,
    n_alphas: int = 7,
    eps: float = 1e-3,
) -> GraphSelection:
    """Choose the edges of an Ising model as :func:`select_mrf_graph` does, and fit them without a prior.

    Parameters
    ----------
    samples : array of shape (n_samples, n_variables)
        Of -1 and 1.
    edges : array of shape (n_edges, 2), optional
        The candidates; all pairs by default.
    gamma, n_alphas, eps
        As in :func:`select_mrf_graph`.

    Examples
    --------
    >>> from statblitz.graphical import IsingModel, select_ising_graph
    >>> truth = IsingModel([0, 0, 0, 0], [(0, 1), (1, 3)], 0.6)
    >>> samples = truth.gibbs(n_chains=1, thin=10, random_state=0).draws[0]
    >>> select_ising_graph(samples).model.edges.tolist()
    [[0, 1], [1, 3]]
    """
    family = IsingFamily.check(samples, [] if edges is None else edges)
    data, candidates = family.potts_samples(), None if edges is None else family.edges
    with native_context() as context:
        found = select_graph(data, candidates, partial(PottsFamily, data), 0.0, gamma, n_alphas, eps, context)
    graph = dataclasses.replace(family, edges=found.model.edges)
    theta = graph.of_potts(found.model)
    warn_unless_finite(graph, theta)
    return dataclasses.replace(found, model=graph.model(theta))
