"""A fitted spline as one polynomial for each gap."""

import math

import numpy as np
from scipy.interpolate import BSpline

from statblitz._base.typing import FloatArray, IntArray
from statblitz._statblitz.smoothing import SplineFit
from statblitz.smoothing._problem import SplineProblem

# Row j holds the coefficients of the shifted Legendre polynomial P_j, in increasing powers.
_LEGENDRE = np.array([[1.0, 0, 0], [-1, 2, 0], [1, -6, 6]])


def taylor_coefficients(problem: SplineProblem, solution: SplineFit) -> FloatArray:
    """Row k holds the coefficient of ((x - knot) / x_unit)^k, in the piece to the right of each knot."""
    m, gaps = problem.m, problem.gaps
    coefs = np.zeros((2 * m, len(problem.x)))
    for k in range(m):
        coefs[k] = solution.derivatives[:, k] / math.factorial(k)
        coefs[m + k, :-1] = solution.terms @ (_LEGENDRE[:m, k] / math.perm(m + k, m)) / gaps**k
    return coefs


@np.errstate(over="ignore")
def evaluate(problem: SplineProblem, coefs: FloatArray, x: FloatArray, derivative: int) -> FloatArray:
    """Beyond the knots, the spline goes on as a polynomial of degree m - 1."""
    pieces = np.searchsorted(problem.x[1:], x, side="right")
    u, values = (x - problem.x[pieces]) / problem.x_unit, np.zeros(len(x))
    for k in range(len(coefs) - 1, derivative - 1, -1):
        if k == problem.m - 1:
            values[u < 0] = 0
        values *= u
        values += math.perm(k, derivative) * coefs[k, pieces]
    if derivative >= problem.m:
        values[u < 0] = 0
    values *= problem.y_unit / problem.x_unit**derivative
    return values if derivative else values + problem.y_origin


def _widest_pieces(widths: FloatArray, count: int) -> IntArray:
    """For each run of ``count`` consecutive pieces, the widest."""
    runs = np.lib.stride_tricks.sliding_window_view(widths, count)
    return np.arange(len(runs)) + runs.argmax(axis=1)


def to_bspline(problem: SplineProblem, coefs: FloatArray) -> BSpline:
    """A B-spline's coefficient is the blossom, at its inner knots, of any piece under it."""
    m, degree = problem.m, 2 * problem.m - 1
    # Where rho jumps, so does the derivative of order m.
    repeats = np.r_[degree + 1, np.where(np.diff(problem.rho) != 0, m, 1), degree + 1]
    knots, owners = problem.x.repeat(repeats), np.arange(len(problem.x)).repeat(repeats)
    pieces = owners[_widest_pieces(np.diff(knots), degree + 1)]
    symmetric = np.zeros((degree + 1, len(pieces)))  # the elementary symmetric polynomials
    symmetric[0] = 1
    for offset in range(1, degree + 1):
        u = (knots[offset : offset + len(pieces)] - problem.x[pieces]) / problem.x_unit
        symmetric[1:] += u * symmetric[:-1]
    blossoms = sum(coefs[k, pieces] * symmetric[k] / math.comb(degree, k) for k in range(degree + 1))
    return BSpline(knots, problem.y_origin + problem.y_unit * blossoms, degree, extrapolate=False)
