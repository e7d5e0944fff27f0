"""The evidence by importance sampling, and whether to trust it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.display import ResultTable, record
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray
from statblitz._base.warnings import warn

_HEAVIEST_TAIL = 0.7


@dataclass(frozen=True, repr=False, eq=False)
class Evidence(Result):
    """The log normalising constant of a density, by importance sampling around its approximation q.

    Examples
    --------
    >>> from statblitz.neural import VariationalInference
    >>> def log_density(z):
    ...     return -(z**2).sum(1) / 2
    >>> fit = VariationalInference(n_steps=100, random_state=0).fit(log_density, [1.0])
    >>> round(fit.evidence(log_density).estimate, 2)  # log sqrt(2 pi)
    0.92
    """

    estimate: float
    stderr: float
    elbo: float
    #: ``estimate - elbo``, which estimates KL(q || posterior). A mode that q lacks shows here.
    kl_divergence: float
    #: (sum of the weights)^2 / sum of their squares.
    effective_sample_size: float
    #: The shape of the weights' tail. Above 0.7, with few effective draws, ``stderr`` is NaN.
    pareto_k: float

    def _table(self) -> ResultTable:
        return record(self._scalars(), ["The estimate, its stderr and the ELBO are on the log scale."])


def pareto_shape(weights: FloatArray) -> float:
    """The generalised Pareto shape of the largest weights, by Zhang and Stephens's (2009) posterior mean."""
    count = math.ceil(min(len(weights) / 5, 3 * math.sqrt(len(weights))))
    largest = np.sort(weights)[-count - 1 :] / weights.max()
    tail = largest[1:] - largest[0]
    if largest[0] > 0.9:
        return -math.inf  # the weights have a ceiling, and any shape would describe rounding or a ripple
    quartile = tail[max(int(count / 4 + 0.5) - 1, 0)]
    if quartile < 1e-100:
        return math.inf
    size = 30 + int(math.sqrt(count))
    grid = 1 / tail[-1] + (1 - np.sqrt(size / (np.arange(size) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[:, None] * tail).mean(axis=1)
    ratio = softmax(count * (np.log(-grid / shapes) - shapes - 1)) @ grid
    return float(np.log1p(-ratio * tail).mean())


def estimate_evidence(log_ratios: FloatArray, strata: list[FloatArray]) -> Evidence:
    """From log p / q at draws of q, and the log weights of the draws from each part of a mixture."""
    top = max(stratum.max() for stratum in strata)
    parts = [np.exp(stratum - top) for stratum in strata]
    weights = np.concatenate(parts)
    estimate, elbo = float(top + np.log(weights.mean())), float(log_ratios.mean())
    stderr = math.sqrt(sum(len(part) * part.var(ddof=1) for part in parts)) / float(weights.sum())
    shape, effective = pareto_shape(weights), float(weights.sum() ** 2 / (weights @ weights))
    # A sample seldom shows the whole variance of skewed weights.
    stderr /= math.sqrt(1 - min(max(shape, 0), _HEAVIEST_TAIL))
    # Weights that are nearly equal can have any shape, and do no harm.
    if shape > _HEAVIEST_TAIL and effective < 0.5 * len(weights):
        stderr = math.nan
        warn(
            f"The importance weights have a heavy tail (Pareto k = {shape:.2f}), so the estimate is only a "
            "lower bound on average, and has no stderr. Fit a richer family, or write a funnel's effects as "
            "their spread times standard normals.",
            ConvergenceWarning,
        )
    return Evidence(estimate, stderr, elbo, estimate - elbo, effective, shape)
