"""Nearest-neighbour matching on the propensity, with replacement."""

import numpy as np
from scipy.special import logit

from statblitz._base.typing import BoolArray, FloatArray
from statblitz.causal._design import safe_scale
from statblitz.causal._effect import Effect


def matching_effect(y: FloatArray, treated: BoolArray, propensity: FloatArray, weights: FloatArray) -> Effect:
    """Rows of equal propensity share a match. The error, Abadie and Imbens's, is for equal weights."""
    scale, position = safe_scale(y), logit(propensity)
    y = (y - y.mean()) / scale
    effects, reuse = np.empty(len(y)), 0.0
    for donors, sign in ((treated, 1), (~treated, -1)):
        values, pools, sizes = np.unique(position[donors], return_inverse=True, return_counts=True)
        nearest = np.searchsorted((values[1:] + values[:-1]) / 2, position[~donors])
        means = np.bincount(pools, (weights * y)[donors]) / np.bincount(pools, weights[donors])
        effects[~donors] = sign * (means[nearest] - y[~donors])
        order = np.argsort(pools, kind="stable")
        halves = np.diff(y[donors][order]) ** 2 / 2  # each donor's variance, from its neighbours
        variances = (np.r_[halves[0], halves] + np.r_[halves, halves[-1]]) / 2
        uses = np.bincount(nearest, minlength=len(values)) / sizes
        reuse += (uses**2 + 2 * uses - uses / sizes)[pools[order]] @ variances
    stderr = np.sqrt(np.sum((effects - effects.mean()) ** 2) + reuse) / len(y)
    return Effect(float(scale * np.average(effects, weights=weights)), float(scale * stderr), len(y) - 1)
