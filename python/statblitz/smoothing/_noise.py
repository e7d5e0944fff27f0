"""How the noise around a spline varies with x."""

import numpy as np
from scipy.special import chdtrc

from statblitz._base.typing import FloatArray
from statblitz.smoothing._problem import SplineProblem

_LEAST_BLOCK, _MOST_BLOCKS = 30, 20


def kurtosis(squares: FloatArray, counts: FloatArray) -> float:
    """Of the residuals, from each knot's sum of their squares and their number."""
    shares = squares[counts > 0] / squares.sum()
    return float(counts.sum() * np.sum(shares**2 / counts[counts > 0]))


def has_rare_events(problem: SplineProblem) -> bool:
    """Whether y keeps coming back to one value in long runs, as rare flags and small counts do."""
    y = problem.y[problem.weights > 0]
    is_common = y == np.median(y)
    n_runs = is_common[0] + np.count_nonzero(is_common[1:] > is_common[:-1])
    return bool(n_runs >= 3 and 2 * np.count_nonzero(y[1:] == y[:-1]) > len(y))


def residual_squares(problem: SplineProblem, fitted: FloatArray) -> FloatArray:
    """The weighted sum at each knot."""
    return problem.weights * (problem.y - (fitted - problem.y_origin) / problem.y_unit) ** 2 + problem.scatter


def noise_freedom(problem: SplineProblem, row_squares: FloatArray, used: float) -> float:
    """Satterthwaite's degrees of freedom of the noise's variance. They are few under rare events."""
    excess = kurtosis(row_squares, problem.counts) - 3 if row_squares.any() else 0
    return max((problem.n_observations - used) / (1 + max(excess, 0) / 2), 1)


def noise_factors(problem: SplineProblem, row_squares: FloatArray, x: FloatArray) -> FloatArray:
    """The noise's variance at x over its average; all 1 unless blocks of rows differ, by Bartlett's test."""
    n = problem.n_observations
    n_blocks = int(np.clip(n // _LEAST_BLOCK, 1, _MOST_BLOCKS))
    blocks = np.minimum(
        (np.cumsum(problem.counts) - problem.counts / 2) * n_blocks // n, n_blocks - 1
    ).astype(int)
    sums = np.array(
        [
            np.bincount(blocks, values)
            for values in (
                problem.counts,
                row_squares,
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
    # A quiet block may only have missed the rare large residuals, so it is given one. That is worth as many
    # rows as the kurtosis within the blocks.
    extra = kurtosis(row_squares, problem.counts) / np.average(factors**2, weights=counts)
    return np.interp(x, places / counts, np.maximum(factors, (counts * factors + extra) / (counts + extra)))
