"""How much detail the band of a curve gets: steps, and ever finer splines."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from statblitz._base.typing import FloatArray, IntArray
from statblitz.smoothing._jumps import Jump, find_jump
from statblitz.smoothing._stepwise import orthonormal_rows

_LEVEL, _ROWS_FOR_A_FUNCTION, _MOST_FUNCTIONS, _MOST_JUMPS = 0.05, 6, 200, 8
#: The level of the scan for a jump, and in variances what its step must gain. A needless step only widens a
#: band beside it, but a simultaneous band fails for want of one.
_POINTWISE, _SIMULTANEOUS = (0.01, 4.0), (0.5, 1.0)


class Space(NamedTuple):
    """A component's functions, smoothest first, at the rows and at other points."""

    at_rows: FloatArray
    at_points: FloatArray


def _design_effect(own: FloatArray, residuals: FloatArray, df: int, groups: IntArray | None) -> float:
    """By how much clusters multiply the variances of these orthonormal functions' coefficients."""
    if groups is None or not (len(own) and df > 0 and residuals.any()):
        return 1.0
    scores, count = np.array([np.bincount(groups, row * residuals) for row in own]), len(np.unique(groups))
    # The fit takes up a part of the clusters' own noise.
    variance = np.square(scores).sum() / len(own) * count / max(count - len(own), 1)
    return max(float(variance * df / (residuals @ residuals)), 1.0)


@dataclass(frozen=True)
class Curve:
    """y and the functions at the rows are multiplied by the roots of the weights, which sum to 1."""

    x: FloatArray
    y: FloatArray
    roots: FloatArray
    groups: IntArray | None
    #: An orthonormal basis of what the curve is fitted beside.
    controls: FloatArray
    #: A few of its own functions, at the rows.
    coarse: FloatArray
    #: Gives so many splines.
    splines: Callable[[int], Space]

    def _steps(self, jumps: list[Jump], at: FloatArray) -> FloatArray:
        cuts = np.array([jump.cut for jump in jumps])[:, None]
        return (at > cuts) - (self.x > cuts) @ self.roots[:, None] ** 2

    def _fitted(self, functions: FloatArray, jumps: list[Jump]) -> tuple[FloatArray, float, int]:
        """An orthonormal basis, and the squares and the degrees of freedom that it leaves."""
        own = np.vstack([functions, self._steps(jumps, self.x) * self.roots])
        basis = np.vstack([self.controls, orthonormal_rows(own, self.controls)])
        return basis, float(np.sum((self.y - basis @ self.y @ basis) ** 2)), len(self.y) - len(basis)

    def resolved(
        self, space: Space, size: int, points: FloatArray, simultaneous: bool
    ) -> tuple[Space, list[Jump]]:
        """Adds steps to ``size`` splines, and doubles their knots, for as long as the data show more detail.

        Detail that is too slight to show still makes a band miss somewhere, so a simultaneous one gets more
        knots.
        """
        x, y, finest = self.x, self.y, space
        level, least_gain = _SIMULTANEOUS if simultaneous else _POINTWISE
        jumps: list[Jump] = []
        basis, squares, df = self._fitted(space.at_rows, jumps)
        effect = _design_effect(basis[len(self.controls) :], y - basis @ y @ basis, df, self.groups)
        most = min(len(x) / effect / _ROWS_FOR_A_FUNCTION, len(np.unique(x)) / 2, _MOST_FUNCTIONS)
        while True:
            while len(jumps) < _MOST_JUMPS:
                coarse = self._fitted(self.coarse, jumps)[0]
                if not (jump := find_jump(x, y, self.roots, coarse, basis, jumps, effect, level, least_gain)):
                    break
                jumps.append(jump)
                basis, squares, df = self._fitted(space.at_rows, jumps)
            if (size := 2 * size) > most:
                break
            finer = self.splines(size)
            wider, fewer, left = self._fitted(finer.at_rows, jumps)
            if not (0 < left < df and 0 < fewer < squares):
                break
            finest = finer
            if fdtrc(df - left, left, (squares / fewer - 1) * left / (df - left) / effect) > _LEVEL:
                break
            space, basis, squares, df = finer, wider, fewer, left
        # An early step may have stood for a bend that later knots hold.
        for jump in jumps.copy():
            others = [other for other in jumps if other is not jump]
            _, more, left = self._fitted(space.at_rows, others)
            if (more - squares) * df <= least_gain * effect * squares:
                jumps, squares, df = others, more, left
        steps = self._steps(jumps, x) * self.roots, self._steps(jumps, points)
        return Space(*map(np.vstack, zip(finest if simultaneous else space, steps, strict=True))), jumps
