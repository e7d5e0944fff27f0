"""The quadratic programme of kernel mean matching.

It minimises b'(K + alpha I)b / 2 - kappa'b over a box with limits on the sum. A Gram matrix has a few huge
eigenvalues, which stall gradient methods. A thin Cholesky factor F takes them out: accelerated proximal steps
in the metric F F' + rho I need rho only as large as what F leaves of K. Each step is a small problem in the
dual, with one unknown for each column of F, and costs one product with K. With little or no
alpha they find the few positive weights long before their values, which one linear system then gives.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import brentq

from statblitz._base.typing import FloatArray
from statblitz._gram.cholesky import factorize
from statblitz._gram.matrix import KernelMatrix

_MOST_ROWS_TO_STORE, _MOST_ROWS_TO_FACTOR, _MOST_RANK = 5000, 2000, 300
_LEAST_RHO, _NEWTON_STEPS = 1e-7, 25


@dataclass(frozen=True)
class Feasible:
    """Weights from 0 to ``cap`` whose sum is from ``least`` to ``most``."""

    cap: float
    least: float
    most: float

    def project(self, point: FloatArray) -> tuple[FloatArray, bool]:
        """The nearest weights, and whether the limits on the sum bind."""
        clipped = point.clip(0, self.cap)
        if self.least < (total := clipped.sum()) < self.most:
            return clipped, False
        goal = np.clip(total, self.least, self.most)
        low, high = point.min() - 2 * self.cap, point.max() + 1
        shift = brentq(
            lambda t: (point - t).clip(0, self.cap).sum() - goal, low, high, xtol=1e-15, maxiter=500
        )
        return (point - shift).clip(0, self.cap), True

    def gap(self, weights: FloatArray, gradient: FloatArray, alpha: float) -> float:
        """How far the objective can still fall, from a minorant of curvature alpha."""
        if alpha > _LEAST_RHO:
            step = self.project(weights - gradient / alpha)[0] - weights
            return float(-gradient @ step - alpha / 2 * step @ step)
        total = np.clip(self.cap * np.sum(gradient < 0), self.least, self.most)
        vertex = np.clip(total - self.cap * np.arange(len(weights)), 0, self.cap)
        return float(gradient @ weights - np.sort(gradient) @ vertex)


class Solution(NamedTuple):
    weights: FloatArray
    gap: float
    n_iter: int


def _proximal_step(
    factor: FloatArray,
    rho: float,
    start: FloatArray,
    gradient: FloatArray,
    dual: FloatArray,
    limits: Feasible,
) -> tuple[FloatArray, int]:
    """Where the feasible step d leads that minimises gradient'd + (|F'd|**2 + rho |d|**2) / 2.

    Newton's method finds u = F'd, starting from ``dual``. Its number of steps is returned too.
    """

    def respond(dual: FloatArray) -> tuple[FloatArray, bool, FloatArray]:
        weights, binds = limits.project(start - (gradient + factor @ dual) / rho)
        return weights, binds, dual - (weights - start) @ factor

    weights, binds, residual = respond(dual)
    for count in range(_NEWTON_STEPS):
        step = weights - start
        if residual @ residual <= 1e-3 * rho * (step @ step) + 1e-24:
            return weights, count
        free = factor[(weights > 0) & (weights < limits.cap)]
        if binds and len(free):
            free -= free.mean(axis=0)
        hessian = free.T @ free / rho + np.eye(len(dual))
        direction = -lapack.dposv(hessian.T, residual, overwrite_a=True)[1]
        # The dual is convex, so a search on its slope needs no differences of nearly equal values.
        slope, low, high, size = residual @ direction, 0.0, 1.0, 1.0
        for _ in range(_NEWTON_STEPS):
            trial = dual + size * direction
            weights, binds, residual = respond(trial)
            reached = residual @ direction
            if reached <= -0.1 * slope and (size == 1 or reached >= 0.5 * slope):
                break
            low, high = (size, high) if reached < 0 else (low, size)
            size = (low + high) / 2 if low else high / 4
        dual = trial
    return weights, _NEWTON_STEPS


def _multiplier(matrix: KernelMatrix) -> Callable[[FloatArray], FloatArray]:
    if len(matrix) > _MOST_ROWS_TO_STORE:
        return lambda vector: matrix.times(vector[:, None])[:, 0]
    stored = matrix.dense().T
    return lambda vector: blas.dsymv(1.0, stored, vector)


def _active_set_guess(
    matrix: KernelMatrix,
    times: Callable[[FloatArray], FloatArray],
    kappa: FloatArray,
    alpha: float,
    limits: Feasible,
    weights: FloatArray,
) -> FloatArray | None:
    """Solves for the weights between the bounds, and exchanges those that break a condition of optimality."""
    capped, free = weights >= limits.cap, (weights > 0) & (weights < limits.cap)
    for _ in range(_NEWTON_STEPS):
        if not 0 < len(rows := np.flatnonzero(free)) <= _MOST_ROWS_TO_FACTOR:
            return None
        weights, block = limits.cap * capped, matrix.take(rows, rows).dense()
        block[np.diag_indices(len(rows))] += alpha
        sides = np.c_[(kappa - times(weights) if capped.any() else kappa)[rows], np.ones(len(rows))]
        _, solutions, singular = lapack.dposv(block.T, sides, overwrite_a=True)
        if singular:
            return None
        total = weights.sum() + solutions[:, 0].sum()
        multiplier = (total - np.clip(total, limits.least, limits.most)) / solutions[:, 1].sum()
        weights[rows] = solutions @ [1, -multiplier]
        slopes = times(weights) + alpha * weights - kappa + multiplier
        wrong = np.where(
            free, (weights < 0) | (weights > limits.cap), np.where(capped, slopes > 0, slopes < 0)
        )
        if not wrong.any():
            return limits.project(weights)[0]
        free ^= wrong
        capped = ~free & (weights >= limits.cap)
    return None


def solve(
    matrix: KernelMatrix, kappa: FloatArray, alpha: float, limits: Feasible, tol: float, max_iter: int
) -> Solution:
    """Stops once the objective is provably within ``tol`` times the number of rows of its minimum."""
    n, times = len(matrix), _multiplier(matrix)
    rank = min(_MOST_RANK, int((3 if alpha else 5) * n**0.5))
    factor = np.ascontiguousarray(factorize(matrix, max(alpha / n, 1e-12), rank).factor)
    weights: FloatArray = np.ones(n)
    ahead = weights
    product = product_ahead = times(weights)
    momentum, extra, floor = 1.0, 1.0, _LEAST_RHO
    gap, n_iter, next_guess = limits.gap(weights, product + alpha * weights - kappa, alpha), 0, 20
    while gap > tol * n and n_iter < max_iter:
        if n_iter == next_guess:
            next_guess *= 2
            guess = _active_set_guess(matrix, times, kappa, alpha, limits, weights)
            if (
                guess is not None
                and (left := limits.gap(guess, times(guess) + alpha * guess - kappa, alpha)) <= tol * n
            ):
                return Solution(guess, max(left, 0.0) / n, n_iter)
        n_iter += 1
        gradient = product_ahead + alpha * ahead - kappa
        dual = (weights - ahead) @ factor
        new, effort = _proximal_step(factor, alpha + extra, ahead, gradient, dual, limits)
        if effort == _NEWTON_STEPS:  # a larger rho makes the dual smoother
            extra *= 4
            continue
        step = new - ahead
        change, captured = times(step), step @ factor
        curvature = float(step @ change - captured @ captured) / max(float(step @ step), 1e-300)
        floor = max(0.9 * floor, 1.5 * curvature, _LEAST_RHO)
        if curvature > extra:  # the metric did not majorise K along this step
            extra = max(floor, 2 * extra)
            continue
        moved, new_product = new - weights, product_ahead + change
        if captured @ (moved @ factor) + (alpha + extra) * (step @ moved) < 0:
            momentum = 1.0
        following = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        push, momentum = (momentum - 1) / following, following
        extra = max(floor, extra / (3 if effort < _NEWTON_STEPS // 3 else 1))
        ahead, product_ahead = new + push * moved, new_product + push * (new_product - product)
        weights, product = new, new_product
        gap = limits.gap(weights, product + alpha * weights - kappa, alpha)
    return Solution(weights, max(gap, 0.0) / n, n_iter)
