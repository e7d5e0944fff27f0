"""Estimates of the parameter that a family has beside its mean, from y and fitted scores."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, expit

from statblitz._base.typing import FloatArray


def _theta(y: FloatArray, scores: FloatArray, weights: FloatArray, used: float) -> float:
    """By maximum likelihood. Counts that vary no more than Poisson's get 1e6 times their mean, or 1e6."""
    mean, (values, places) = np.exp(scores), np.unique(y, return_inverse=True)
    totals = np.bincount(places, weights)

    def slope(log_theta: float) -> float:
        theta = np.exp(log_theta)
        rest = (mean - y) / (mean + theta) - np.log1p(mean / theta)
        rest -= used / 2 * mean / (theta * (mean + theta))  # Cox and Reid's adjustment
        return float(totals @ (digamma(values + theta) - digamma(theta)) + weights @ rest)

    # Far above the means, rounding hides the sign of the slope.
    scale = np.log(max(1.0, float(np.average(y, weights=weights))))
    high = scale + np.log(1e4)
    if slope(high) >= 0:
        return float(1e6 * np.exp(scale))
    return float(np.exp(brentq(slope, -30, high, xtol=1e-9) if slope(-30) > 0 else -30))


def _threshold(y: FloatArray, scores: FloatArray, weights: FloatArray, used: float) -> float:
    """1.345 robust standard deviations, which keeps 95% of the efficiency under normal noise."""
    sizes = np.abs(y - scores) / np.sqrt(1 - used)
    order = np.argsort(sizes)
    shares = np.cumsum(weights[order])
    middle = [np.searchsorted(shares, shares[-1] / 2 * (1 + margin)) for margin in (-1e-12, 1e-12)]
    median, mean = sizes[order[middle]].mean(), np.average(sizes, weights=weights)
    # Where most rows fit exactly, the threshold would shrink for ever.
    return float(1.345 * max(median / 0.6745, 1e-3 * mean)) or 1.0


def _count_slopes(y: FloatArray, scores: FloatArray, theta: float) -> FloatArray:
    return (y + theta) * expit(scores - np.log(theta)) - y


class Dispersion(NamedTuple):
    #: From y, scores, positive weights, and the share of the degrees of freedom that the scores have used.
    estimate: Callable[[FloatArray, FloatArray, FloatArray, float], float]
    #: Of the loss in each score, from y, the scores and the parameter.
    slopes: Callable[[FloatArray, FloatArray, float], FloatArray]


DISPERSIONS = {
    "negative_binomial": Dispersion(_theta, _count_slopes),
    "huber": Dispersion(_threshold, lambda y, scores, delta: np.clip(scores - y, -delta, delta)),
}
