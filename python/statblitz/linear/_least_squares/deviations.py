"""Fits in the L1 and the maximum norm, as linear programs. The columns should be of about unit size."""

from typing import Any

import numpy as np
from scipy.optimize import linprog

from statblitz._base.typing import FloatArray
from statblitz._numerics.lapack import interruptibly, lapack

NO_FIT_WITHIN_BOUNDS = (
    "No coefficients keep every residual within noise_scale. Raise it, "
    "or leave it to a flat prior to estimate."
)
_OPTIONS = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9, "presolve": False}


def _solve(costs: FloatArray, **constraints: Any) -> Any:
    method = "highs-ipm" if len(costs) > 3000 else "highs-ds"
    result = interruptibly(lambda: linprog(costs, method=method, options=_OPTIONS, **constraints))
    if result.status == 2:
        raise ValueError(NO_FIT_WITHIN_BOUNDS)
    if not result.success:
        raise ValueError(f"The linear program failed; the data may be too badly scaled. {result.message}")
    return result


def _least_squares(A: FloatArray, y: FloatArray) -> FloatArray:
    return lapack(A.size, lambda: np.linalg.lstsq(A, y, rcond=None))[0]


def _around(A: FloatArray, y: FloatArray, start: FloatArray, solve: Any) -> FloatArray:
    """``solve(A, y)`` for the residuals of ``start``, scaled to suit the solver's tolerances."""
    residuals = y - A @ start
    size = float(np.abs(residuals).mean())
    return start + size * solve(A, residuals / size) if size > 0 else start


def least_absolute(A: FloatArray, y: FloatArray, weights: FloatArray) -> FloatArray:
    """The x that minimises ``sum(weights * abs(y - A x))``, through the dual, which has few rows."""
    limits = weights / np.median(weights)

    def solve(A: FloatArray, y: FloatArray) -> FloatArray:
        return -_solve(
            -y, A_eq=A.T, b_eq=np.zeros(A.shape[1]), bounds=np.column_stack([-limits, limits])
        ).eqlin.marginals

    fit = _around(A, y, _least_squares(A, y), solve)
    # Only the sign of a residual matters. Wild ones set the scale above, so they are clipped and the fit
    # redone.
    residuals = y - A @ fit
    reach = 1e3 * float(np.quantile(np.abs(residuals), 0.6, method="higher"))
    if np.abs(residuals).max() > 100 * reach > 0:
        better = fit + _around(A, residuals.clip(-reach, reach), np.zeros_like(fit), solve)
        if np.abs(A @ (better - fit))[np.abs(residuals) > reach].max() < reach:
            return better
    return fit


def minimax(A: FloatArray, y: FloatArray) -> FloatArray:
    """The x that minimises ``max(abs(y - A x))``. Few rows matter, so they are added as they are violated."""
    batch = 20 * A.shape[1] + 100

    def solve(A: FloatArray, y: FloatArray) -> FloatArray:
        rows = np.argsort(-np.abs(y))[:batch]
        while True:
            sides = np.column_stack([np.vstack([A[rows], -A[rows]]), -np.ones(2 * len(rows))])
            costs = np.append(np.zeros(A.shape[1]), 1)
            solution = _solve(
                costs, A_ub=sides, b_ub=np.concatenate([y[rows], -y[rows]]), bounds=(None, None)
            ).x
            excess = np.abs(y - A @ solution[:-1]) - solution[-1]
            excess[rows] = 0
            if excess.max() <= 1e-10:
                return solution[:-1]
            worst = np.argsort(-excess)[:batch]
            rows = np.concatenate([rows, worst[excess[worst] > 0]])

    return _around(A, y, _least_squares(A, y), solve)


def sparsest_within(A: FloatArray, y: FloatArray, costs: FloatArray) -> FloatArray:
    """The x that minimises ``sum(costs * abs(x))`` with every ``abs(y - A x) <= 1``."""
    sides = np.block([[A, -A], [-A, A]])
    parts = _solve(np.tile(costs / (costs.max() or 1), 2), A_ub=sides, b_ub=np.concatenate([1 + y, 1 - y])).x
    return parts[: len(costs)] - parts[len(costs) :]
