"""The sensitivity of a posterior mean to contamination of the prior. It needs no PyTorch."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.display import ResultTable
from statblitz._base.parameters import check_float
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray
from statblitz._base.warnings import warn
from statblitz._input import as_array, check_matrix, check_sample_weight, check_vector
from statblitz.mcmc import MCMCResult


@dataclass(frozen=True, repr=False, eq=False)
class PriorSensitivity(Result):
    """What `prior_sensitivity` returns. Each field is a number, or has an entry for each column of g.

    Examples
    --------
    >>> from statblitz.neural import prior_sensitivity
    >>> prior_sensitivity([0, 1], [0, -9], [-9, 0], epsilon=0.5).bound
    1.0
    """

    #: The posterior mean of g.
    mean: Any
    #: The derivative of that mean in epsilon.
    derivative: Any
    #: The simulation error of ``derivative``, for independent draws or for Markov chains in their order.
    stderr: Any
    #: max(1 / epsilon, 1 / (1 - epsilon)) E|g - E g|, which the derivative obeys whatever the contaminant.
    bound: Any

    def _table(self) -> ResultTable:
        return ResultTable({name: np.atleast_1d(value) for name, value in self._fields().items()})


def _log_densities(values: ArrayLike, name: str, length: int) -> FloatArray:
    """-inf is a density of zero."""
    zero = as_array(values, name) == -np.inf
    finite = check_vector(np.where(zero, 0, values) if zero.any() else values, name, length)
    return np.where(zero, -np.inf, finite)


def prior_sensitivity(
    values: ArrayLike,
    log_prior: ArrayLike,
    log_contaminant: ArrayLike,
    *,
    epsilon: float = 0.0,
    sample_weight: ArrayLike | None = None,
) -> PriorSensitivity:
    """The derivative in e of the posterior mean of g under the prior (1 - e) p + e q.

    It is the posterior covariance of g with (q - p) / ((1 - e) p + e q), so one set of draws gives it. At
    e = 0 the draws must reach wherever q and the likelihood overlap.

    Parameters
    ----------
    values : array of shape (n_draws,) or (n_draws, n_functions)
        g at draws from the posterior under the prior with e = ``epsilon``; one chain after another.
    log_prior, log_contaminant : array of shape (n_draws,)
        log p and log q at the draws. Both densities must be normalised.
    epsilon : float, default=0.0
    sample_weight : array of shape (n_draws,), optional
        Importance weights, if the draws come from an approximation or from another e.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.stats import norm
    >>> from statblitz.neural import prior_sensitivity
    >>> draws = np.random.default_rng(0).normal(0, 0.5**0.5, 100_000)  # prior N(0, 1), one observation of 0
    >>> round(prior_sensitivity(draws, norm.logpdf(draws), norm.logpdf(draws, 1)).derivative, 1)
    0.4
    """
    single = np.ndim(values) == 1
    g = check_vector(values, "values")[:, None] if single else check_matrix(values, "values")
    if not len(g):
        raise ValueError("values holds no draws.")
    epsilon, given = check_float("epsilon", epsilon, 0, 1), check_sample_weight(sample_weight, len(g))
    weights = np.ones(len(g)) if given is None else given / given.max()
    kept = weights > 0
    if kept.sum() < 2:
        raise ValueError("values must hold at least two draws of positive weight.")
    log_p = _log_densities(log_prior, "log_prior", len(g))[kept]
    log_q = _log_densities(log_contaminant, "log_contaminant", len(g))[kept]
    g, weights = g[kept].astype(np.float64), weights[kept] / weights.sum()
    with np.errstate(all="ignore"):
        p, q = np.exp([log_p, log_q] - np.maximum(log_p, log_q))
        score = (q - p) / ((1 - epsilon) * p + epsilon * q)
    if not np.isfinite(score).all():
        row = np.flatnonzero(kept)[np.isfinite(score).argmin()]
        raise ValueError(f"The prior at epsilon={epsilon:g} has no density at draw {row}.")
    masses = weights * np.abs(score)
    if len(g) >= 100 and masses.max() > 0.25 * masses.sum():
        message = "One draw carries over a quarter of the derivative. Use more draws, or an epsilon above 0."
        warn(message, ConvergenceWarning)
    mean = g[0] + weights @ (g - g[0])
    products = (g - mean) * (score - weights @ score)[:, None]
    derivative, spread = weights @ products, weights @ np.abs(g - mean)
    influences = weights[:, None] * (products - derivative)
    stderr = np.hypot.reduce(influences, axis=0)
    if len(g) >= 100:
        stderr = np.fmax(stderr, len(g) * MCMCResult(influences[None]).mcse)
    nearest = min(epsilon, 1 - epsilon)
    with np.errstate(over="ignore"):
        bound = spread / nearest if nearest else np.where(spread > 0, math.inf, 0)
    return PriorSensitivity(
        *(field.item() if single else field for field in (mean, derivative, stderr, bound))
    )
