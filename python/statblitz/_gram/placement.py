"""How a GPU computes the entries of one Gram matrix.

Products take half the work of differences, and float32 far less than float64, but both lose digits for points
that lie many bandwidths from the origin. The choice is made from the whole sample, so that the parts of a
matrix round alike and their errors cancel in a statistic.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz._gram.samples import spread_rows
from statblitz._runtime.device import GpuArray, beside, to_host
from statblitz._storage import stored

_SAMPLED_ROWS = 255


@stored("kernels.Placement")
@dataclass(frozen=True)
class Placement:
    origin: FloatArray | None = None
    #: Of the squared distances from the origin: their median, root mean square and largest.
    squares: tuple[float, float, float] = (0.0, np.inf, np.inf)
    #: Whether the data and the statistic ask for no more than float32's accuracy.
    allows_float32: bool = False

    @classmethod
    def of(cls, points: GpuArray, allows_float32: bool) -> "Placement":
        rows = spread_rows(len(points), _SAMPLED_ROWS)
        origin = np.sort(to_host(points[rows]), axis=0)[len(rows) // 2]
        squares = np.square(points - beside(origin, points)).sum(axis=1)
        sizes = np.median(to_host(squares[rows])), np.square(squares).mean() ** 0.5, squares.max()
        return cls(origin, (float(sizes[0]), float(sizes[1]), float(sizes[2])), allows_float32)

    def arithmetic(self, gamma: float) -> tuple[FloatArray | None, Any]:
        """For an RBF kernel: the origin of products, or None for differences; and the precision."""
        median, usual, largest = (gamma * square for square in self.squares)
        # An exponent errs by a few roundings of these. A nearly flat kernel has no digits to spare.
        if self.allows_float32 and median > 0.02 and usual < 4:
            return self.origin, np.float32
        return self.origin if usual < 16 and largest < 1e4 else None, np.float64
