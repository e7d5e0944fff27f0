"""Constraints on a probability vector p, and an interior-point method: O(n m^2) a step for m of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog

from statblitz._base.typing import FloatArray
from statblitz._numerics.lapack import interruptibly
from statblitz._numerics.large_squares import safe_threads
from statblitz.density._constraints import Constraint

_TOLERANCE = 1e-11


class Program:
    """Row k says ``rows[k] @ p + (quadratic[k] @ p)**2 <= 0``, or ``== 0`` if ``is_equality[k]``."""

    def __init__(self, values: NDArray[Any], constraints: Sequence[Constraint]) -> None:
        self.n = len(values)
        flat = np.zeros(self.n)
        entries: list[tuple[FloatArray, FloatArray, bool]] = []
        for constraint in constraints:
            statistic, given = constraint.quantity.terms(values)
            if constraint.quantity.kind == "variance":
                centered = statistic - (statistic.max() + statistic.min()) / 2
                entries.append((constraint.lower - centered**2, centered, False))
            elif constraint.lower == constraint.upper:
                entries.append(((statistic - constraint.lower) * given, flat, True))
            else:
                sides = ((1, constraint.upper), (-1, constraint.lower))
                entries += [
                    (sign * (statistic - bound) * given, flat, False)
                    for sign, bound in sides
                    if np.isfinite(bound)
                ]
        entries = [entry for entry in entries if entry[0].any() or entry[1].any()]
        rows, quadratic = (np.reshape([entry[part] for entry in entries], (-1, self.n)) for part in (0, 1))
        sizes = np.maximum(np.abs(rows), quadratic**2).max(axis=1, keepdims=True)
        self.rows, self.quadratic = rows / sizes, quadratic / np.sqrt(sizes)
        self.is_equality = np.array([entry[2] for entry in entries], bool)

    def excess(self, p: FloatArray) -> FloatArray:
        return self.rows @ p + (self.quadratic @ p) ** 2

    def is_feasible(self) -> bool:
        """By linear programs, with each variance bound replaced by more and more of its tangents."""
        cuts = np.vstack([self.rows, -self.rows[self.is_equality]])
        for _ in range(60):
            result = interruptibly(
                lambda cuts=cuts: linprog(  # type: ignore[misc]
                    np.zeros(self.n),
                    cuts,
                    np.zeros(len(cuts)),
                    np.ones((1, self.n)),
                    [1],
                    options={"primal_feasibility_tolerance": 1e-10},
                )
            )
            if not result.success:
                return result.status != 2
            if not (violated := self.excess(result.x) > 1e-9).any():
                break
            means = (self.quadratic @ result.x)[:, None]
            cuts = np.vstack([cuts, (self.rows + 2 * means * self.quadratic - means**2)[violated]])
        return True

    def solve(self, frequencies: FloatArray | None) -> FloatArray | None:
        """The p of greatest ``frequencies @ log(p)``, or without them of greatest entropy, if found."""
        n, is_inequality = self.n, ~self.is_equality
        is_quadratic = self.quadratic.any(axis=1)
        # A primal-dual interior-point method. The log-likelihood acts as a barrier term that never vanishes,
        # so p z tends to the frequencies rather than to 0.
        floor = np.zeros(n) if frequencies is None else frequencies
        p = (1 / n + floor) / (1 + floor.sum())
        z, slack, multipliers, level, mu = np.ones(n), is_inequality * 1.0, is_inequality * 1.0, 0.0, 1.0
        for _ in range(300):
            jacobian = np.vstack([np.ones(n), self.rows + 2 * (self.quadratic @ p)[:, None] * self.quadratic])
            primal = np.append(p.sum() - 1, self.excess(p) + slack)
            dual = (
                (np.log(n * p) if frequencies is None else 0) + np.append(level, multipliers) @ jacobian - z
            )
            gaps = (
                np.abs(p * z - floor - mu / n).sum() + np.abs(slack * multipliers - mu)[is_inequality].sum()
            )
            error = max(np.abs(primal).max(), np.abs(dual) @ p / (1 + np.abs(multipliers).sum()), gaps)
            if mu <= 1e-14 and error < _TOLERANCE:
                return p / p.sum()
            if not np.abs(multipliers).max(initial=0) < 1e13:
                return None
            if error < max(3 * mu, _TOLERANCE):
                mu = max(mu * 0.1, 1e-15)
            spread = p / (z + (frequencies is None))
            residual = (floor + mu / n) / p - z - dual
            safe_multipliers = np.where(is_inequality, multipliers, 1)
            slack_residual = is_inequality * (mu / safe_multipliers - slack)
            # A variance's curvature has rank one, so it enters as one more row.
            system = np.vstack([jacobian, self.quadratic[is_quadratic]])
            normal = (system * spread) @ system.T + np.diag(
                np.concatenate([[0], slack / safe_multipliers, 0.5 / multipliers[is_quadratic]])
            )
            right = system @ (spread * residual) + np.concatenate(
                [primal + np.append(0, slack_residual), np.zeros(is_quadratic.sum())]
            )
            scales = 1 / np.sqrt(normal.diagonal() + 1e-300)
            normal = normal * np.outer(scales, scales) + 1e-14 * np.eye(len(scales))
            with safe_threads(len(normal)):
                change = scales * np.linalg.solve(normal, scales * right)
            d_p, d_multipliers = spread * (residual - change @ system), change[1 : len(jacobian)]
            d_z, d_slack = (
                (floor + mu / n - z * d_p) / p - z,
                slack_residual - slack / safe_multipliers * d_multipliers,
            )
            falls = np.concatenate(
                [
                    d_p / p,
                    d_z / z,
                    d_slack[is_inequality] / slack[is_inequality],
                    d_multipliers[is_inequality] / multipliers[is_inequality],
                ]
            )
            step = 0.99 / max(0.99, -falls.min())
            if not step > 1e-12:
                return None
            p, z, slack = p + step * d_p, z + step * d_z, slack + step * d_slack
            multipliers, level = multipliers + step * d_multipliers, level + step * change[0]
        return None
