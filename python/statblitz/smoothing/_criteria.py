"""Chooses a spline's penalty. The core scores a whole grid at a time, so the search refines grids."""

from collections.abc import Callable

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz.smoothing._problem import Scores, SplineProblem

#: A sum of squares below this is rounding, for a y of range 2 and weights that sum to 1.
EXACT_FIT = 1e-26
_REFINEMENTS, _GRID = 2, 16


def gcv(problem: SplineProblem, scores: Scores) -> FloatArray:
    """The weighted mean squared residual over (1 - df / n)^2."""
    share = np.maximum(1 - scores.df / problem.n_observations, 1e-100)
    return np.maximum(scores.residual / problem.weights.sum(), EXACT_FIT) / share**2


def reml(problem: SplineProblem, scores: Scores) -> FloatArray:
    """Minus twice the restricted log likelihood at the best noise variance, up to a constant."""
    objective = np.maximum(scores.objective, EXACT_FIT * problem.weights.sum())
    return (problem.n_observations - problem.m) * np.log(objective) + scores.log_determinant


def _log_range(problem: SplineProblem) -> tuple[float, float]:
    """From nearly interpolating knots at the median distance, to leaving a polynomial."""
    observed = problem.weights > 0
    gap = max(float(np.median(np.diff(problem.x[observed]))) / problem.x_unit, 1e-15)
    least = 1e-5 * np.median(problem.weights[observed]) * gap ** (2 * problem.m - 1) / problem.rho.max()
    return float(np.log(least)), float(np.log(1e3 * problem.weights.sum() / problem.rho.min()))


def _smoothest_least(values: FloatArray) -> int:
    return len(values) - 1 - int(values[::-1].argmin())


def _without_false_minima(problem: SplineProblem, scores: Scores, values: FloatArray) -> FloatArray:
    """GCV's local minima, and infinity elsewhere. On few rows, or with close pairs, it often has one near
    interpolation by chance; that is left out if REML, which has no such habit, wants far fewer df."""
    modest = scores.df[_smoothest_least(reml(problem, scores))]
    most_df = np.clip(np.count_nonzero(problem.weights) / 2, 1.5 * modest, 3 * modest + 10)
    around = np.r_[np.inf, values, np.inf]
    return np.where((values <= around[:-2]) & (values <= around[2:]) & (scores.df <= most_df), values, np.inf)


def minimize(problem: SplineProblem, criterion: Callable[[SplineProblem, Scores], FloatArray]) -> float:
    grid = np.linspace(*_log_range(problem), 2 * _GRID)
    for remaining in range(_REFINEMENTS, -1, -1):
        scores = problem.score(np.exp(grid))
        values = criterion(problem, scores)
        if criterion is gcv and remaining == _REFINEMENTS:
            values = _without_false_minima(problem, scores, values)
            if not np.isfinite(values).any():
                return minimize(problem, reml)
        best = _smoothest_least(values)
        low, high = max(best - 1, 0), min(best + 1, len(grid) - 1)
        if remaining:
            grid = np.linspace(grid[low], grid[high], _GRID)
    curvature = values[low] - 2 * values[best] + values[high] if high - low == 2 else 0
    vertex = (values[low] - values[high]) / (2 * curvature) if curvature > 0 else 0
    return float(np.exp(grid[best] + vertex * (grid[1] - grid[0])))


def match_df(problem: SplineProblem, df: float) -> float:
    knots = np.count_nonzero(problem.weights)
    if not problem.m <= df <= knots:
        raise ValueError(
            f"df must be between m = {problem.m} and the {knots} distinct values of x, got {df}."
        )
    low, high = np.log(1e-100), _log_range(problem)[1] + 20
    for _ in range(5):
        grid = np.linspace(low, high, _GRID)
        traces = problem.score(np.exp(grid)).df
        above = int(np.clip(np.count_nonzero(traces > df), 1, _GRID - 1))
        low, high = grid[above - 1], grid[above]
    return float(np.exp(np.interp(df, traces[[above, above - 1]], [high, low])))
