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
    """Row k says ``rows[k] @ p + (bends[k] @ p)**2 <= 0``, or ``== 0`` if ``is_equality[k]``."""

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
        rows, bends = (np.reshape([entry[part] for entry in entries], (-1, self.n)) for part in (0, 1))
        sizes = np.maximum(np.abs(rows), bends**2).max(axis=1, keepdims=True)
        self.rows, self.bends = rows / sizes, bends / np.sqrt(sizes)
        self.is_equality = np.array([entry[2] for entry in entries], bool)

    def excess(self, p: FloatArray) -> FloatArray:
        return self.rows @ p + (self.bends @ p) ** 2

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
            means = (self.bends @ result.x)[:, None]
            cuts = np.vstack([cuts, (self.rows + 2 * means * self.bends - means**2)[violated]])
        return True

    def solve(self, frequencies: FloatArray | None) -> FloatArray | None:
        """The p of greatest ``frequencies @ log(p)``, or without them of greatest entropy, if found."""
        n, loose = self.n, ~self.is_equality
        bent = self.bends.any(axis=1)
        # The likelihood is a barrier that stays: p z tends to the frequencies rather than to 0.
        floor = np.zeros(n) if frequencies is None else frequencies
        p = (1 / n + floor) / (1 + floor.sum())
        z, slack, prices, level, mu = np.ones(n), loose * 1.0, loose * 1.0, 0.0, 1.0
        for _ in range(300):
            jacobian = np.vstack([np.ones(n), self.rows + 2 * (self.bends @ p)[:, None] * self.bends])
            primal = np.append(p.sum() - 1, self.excess(p) + slack)
            dual = (np.log(n * p) if frequencies is None else 0) + np.append(level, prices) @ jacobian - z
            gaps = np.abs(p * z - floor - mu / n).sum() + np.abs(slack * prices - mu)[loose].sum()
            error = max(np.abs(primal).max(), np.abs(dual) @ p / (1 + np.abs(prices).sum()), gaps)
            if mu <= 1e-14 and error < _TOLERANCE:
                return p / p.sum()
            if not np.abs(prices).max(initial=0) < 1e13:
                return None
            if error < max(3 * mu, _TOLERANCE):
                mu = max(mu * 0.1, 1e-15)
            spread = p / (z + (frequencies is None))
            pull = (floor + mu / n) / p - z - dual
            safe_prices = np.where(loose, prices, 1)
            slack_pull = loose * (mu / safe_prices - slack)
            # A variance's curvature has rank one, so it enters as one more row.
            system = np.vstack([jacobian, self.bends[bent]])
            normal = (system * spread) @ system.T + np.diag(
                np.concatenate([[0], slack / safe_prices, 0.5 / prices[bent]])
            )
            right = system @ (spread * pull) + np.concatenate(
                [primal + np.append(0, slack_pull), np.zeros(bent.sum())]
            )
            scales = 1 / np.sqrt(normal.diagonal() + 1e-300)
            normal = normal * np.outer(scales, scales) + 1e-14 * np.eye(len(scales))
            with safe_threads(len(normal)):
                change = scales * np.linalg.solve(normal, scales * right)
            d_p, d_prices = spread * (pull - change @ system), change[1 : len(jacobian)]
            d_z, d_slack = (floor + mu / n - z * d_p) / p - z, slack_pull - slack / safe_prices * d_prices
            falls = np.concatenate(
                [d_p / p, d_z / z, d_slack[loose] / slack[loose], d_prices[loose] / prices[loose]]
            )
            step = 0.99 / max(0.99, -falls.min())
            if not step > 1e-12:
                return None
            p, z, slack = p + step * d_p, z + step * d_z, slack + step * d_slack
            prices, level = prices + step * d_prices, level + step * change[0]
        return None
