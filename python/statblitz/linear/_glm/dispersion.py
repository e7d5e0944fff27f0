"""Estimates of the parameter that a family has beside its mean, from y and fitted scores."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma

from statblitz._base.typing import FloatArray


def _theta(y: FloatArray, scores: FloatArray, weights: FloatArray) -> float:
    """By maximum likelihood. Counts that vary no more than Poisson's get 1e6 times their mean, or 1e6."""
    mean, (values, places) = np.exp(scores), np.unique(y, return_inverse=True)
    totals = np.bincount(places, weights)

    def slope(log_theta: float) -> float:
        theta = np.exp(log_theta)
        rest = (mean - y) / (mean + theta) - np.log1p(mean / theta)
        return float(totals @ (digamma(values + theta) - digamma(theta)) + weights @ rest)

    # Far above the means, rounding hides the sign of the slope.
    scale = np.log(max(1.0, float(np.average(y, weights=weights))))
    high = scale + np.log(1e4)
    if slope(high) >= 0:
        return float(1e6 * np.exp(scale))
    return float(np.exp(brentq(slope, -30, high, xtol=1e-9) if slope(-30) > 0 else -30))


def _threshold(y: FloatArray, scores: FloatArray, weights: FloatArray) -> float:
    """1.345 robust standard deviations, which keeps 95% of the efficiency under normal noise."""
    sizes = np.abs(y - scores)
    order = np.argsort(sizes)
    shares = np.cumsum(weights[order])
    middle = [np.searchsorted(shares, shares[-1] / 2 * (1 + margin)) for margin in (-1e-12, 1e-12)]
    median, mean = sizes[order[middle]].mean(), np.average(sizes, weights=weights)
    # Where most rows fit exactly, the threshold would shrink for ever.
    return float(1.345 * max(median / 0.6745, 1e-3 * mean)) or 1.0


#: From y, scores and positive weights.
ESTIMATES: dict[str, Callable[[FloatArray, FloatArray, FloatArray], float]] = {
    "negative_binomial": _theta,
    "huber": _threshold,
}
