"""How the noise around a spline varies with x."""

import numpy as np
from scipy.special import chdtrc

from statblitz._base.typing import FloatArray
from statblitz.smoothing._problem import SplineProblem

_LEAST_BLOCK, _MOST_BLOCKS = 30, 20


def noise_factors(problem: SplineProblem, fitted: FloatArray, x: FloatArray) -> FloatArray:
    """The noise's variance at x over its average; all 1 unless blocks of rows differ, by Bartlett's test."""
    n, residuals = problem.n_observations, problem.y - (fitted - problem.y_origin) / problem.y_unit
    n_blocks = int(np.clip(n // _LEAST_BLOCK, 1, _MOST_BLOCKS))
    blocks = np.minimum(
        (np.cumsum(problem.counts) - problem.counts / 2) * n_blocks // n, n_blocks - 1
    ).astype(int)
    sums = np.array(
        [
            np.bincount(blocks, values)
            for values in (
                problem.counts,
                problem.weights * residuals**2 + problem.scatter,
                problem.counts * problem.x,
            )
        ]
    )
    counts, squares, places = sums[:, sums[0] > 0]
    if len(counts) < 2 or not squares.sum() > 0:
        return np.ones(len(x))
    # A run of equal values has no residuals, but the curve there is not known exactly.
    factors = np.maximum(squares / counts * n / squares.sum(), 0.01)
    if chdtrc(len(counts) - 1, max(-counts @ np.log(factors), 0)) > 0.001:
        return np.ones(len(x))
    return np.interp(x, places / counts, factors)
