"""Ising parameters and graphs by maximum pseudo-likelihood."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, minimize
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.display import ResultTable
from statblitz._base.parameters import check_float, check_int
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._base.warnings import warn
from statblitz._runtime.context import serial_blas
from statblitz.graphical._ising_family import IsingFamily
from statblitz.graphical._pairwise import IsingModel

#: Estimates stop here, at odds of e^20, where the data would send them to infinity.
LARGEST_PARAMETER = 10.0


@dataclass(frozen=True, repr=False, eq=False)
class GraphSelection(Result):
    """The ``model`` at the ``alpha`` of least EBIC, and the path that led to it.

    Examples
    --------
    >>> from statblitz.graphical import IsingModel, select_ising_graph
    >>> selection = select_ising_graph(90 * [[1, 1], [-1, -1]] + 10 * [[1, -1], [-1, 1]])
    >>> selection.model.edges.tolist(), selection.alpha in selection.alphas
    ([[0, 1]], True)
    """

    model: IsingModel
    alpha: float
    alphas: FloatArray
    ebic: FloatArray

    def _table(self) -> ResultTable:
        return ResultTable({"alpha": self.alphas, "ebic": self.ebic}, [f"Chosen: alpha = {self.alpha:.5g}"])


def _loss(family: IsingFamily, theta: FloatArray) -> tuple[float, FloatArray]:
    """Minus the log pseudo-likelihood, averaged over the samples, and its gradient."""
    spins, local = family.spins, family.local_fields(theta)
    size = np.abs(local)
    loss = np.sum(size + np.log1p(np.exp(-2 * size)) - spins * local)
    residuals = np.tanh(local) - spins
    gradient = family.pack(residuals.sum(axis=0), family.edge_products(residuals, spins))
    return loss / len(spins), gradient / len(spins)


def fit_parameters(
    family: IsingFamily, alpha: float, start: FloatArray | None = None, ridge: float = 0.0
) -> FloatArray:
    """L-BFGS-B. Under an L1 penalty each coupling is the difference of two non-negative parts."""
    theta, k = np.zeros(family.n_parameters) if start is None else start, family.n_fields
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

    x0 = np.concatenate([theta[:k], np.maximum(theta[k:], 0), np.maximum(-theta[k:], 0)]) if alpha else theta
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


def select_ising_graph(
    samples: MatrixLike,
    edges: ArrayLike | None = None,
    *,
    gamma: float = 0.25,
    n_alphas: int = 30,
    eps: float = 0.01,
) -> GraphSelection:
    """Choose a sparse graph along the L1 path of :func:`ising_pseudo_likelihood`, by the extended BIC.

    Each graph is refitted without the penalty. With k edges its criterion is the sum of the spins' own,
    ``-2 log pseudo-likelihood + 2 k (log n + 2 gamma log(p - 1))``. The path ends once the criterion has not
    improved for five larger graphs.

    Parameters
    ----------
    samples : array of shape (n_samples, n_variables)
        Of -1 and 1.
    edges : array of shape (n_edges, 2), optional
        The candidates; all pairs by default.
    gamma : float, default=0.25
        0 gives the ordinary BIC; more gives fewer edges.
    n_alphas : int, default=30
    eps : float, default=0.01
        The ratio of the smallest alpha to the largest, which leaves no edge.

    Returns
    -------
    GraphSelection
        With the refitted ``model``, which has only the chosen edges, its ``alpha``, and ``alphas`` and
        ``ebic``.

    Examples
    --------
    >>> from statblitz.graphical import IsingModel, select_ising_graph
    >>> truth = IsingModel([0, 0, 0, 0], [(0, 1), (1, 3)], 0.6)
    >>> samples = truth.gibbs(n_chains=1, thin=10, random_state=0).draws[0]
    >>> select_ising_graph(samples).model.edges.tolist()
    [[0, 1], [1, 3]]
    """
    family = IsingFamily.check(samples, edges)
    (n, p), gamma = family.spins.shape, check_float("gamma", gamma, 0)
    steps = np.linspace(0, 1, check_int("n_alphas", n_alphas, 1, 10_000))
    theta: FloatArray = np.zeros(family.n_parameters)
    theta[:p] = fit_parameters(dataclasses.replace(family, edges=family.edges[:0]), 0)
    largest = np.abs(_loss(family, theta)[1][p:]).max(initial=0)
    alphas = 1.0001 * largest * check_float("eps", eps, above=0, below=1) ** steps

    fits: dict[bytes, tuple[float, IsingFamily, FloatArray, float]] = {}
    criteria = []
    for alpha in alphas:
        theta = fit_parameters(family, alpha, theta)
        kept = theta[p:] != 0
        if kept.tobytes() not in fits:
            graph = dataclasses.replace(family, edges=family.edges[kept])
            refit = fit_parameters(graph, 0, np.concatenate([theta[:p], theta[p:][kept]]))
            ebic = 2 * n * _loss(graph, refit)[0] + 2 * kept.sum() * (
                math.log(n) + 2 * gamma * math.log(max(1, p - 1))
            )
            fits[kept.tobytes()] = ebic, graph, refit, float(alpha)
        criteria.append(fits[kept.tobytes()][0])
        if len(fits) - np.argmin([fit[0] for fit in fits.values()]) > 5:
            break
    _, graph, refit, alpha = min(fits.values(), key=lambda fit: fit[0])
    warn_unless_finite(graph, refit)
    return GraphSelection(graph.model(refit), alpha, alphas[: len(criteria)], np.array(criteria))
