"""Labels most points in float16 or float32. screens.cu explains the bounds."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import cupy
import numpy as np

from statblitz._cuda.launch import C_TYPES, THREADS, ceil_div, launch, padded, parts, struct
from statblitz._runtime.device import GpuArray

_BLOCK, _CHUNK = 128, 32
#: With fewer, float16 saves less than its copy of the points costs, or tells too few centres apart.
_LEAST_CENTERS, _LEAST_COLUMNS = 128, 12


class _Rounding(NamedTuple):
    #: A score's error, as a share of |c|^2 + 2 |x| |c|.
    unit: float
    #: What is added to every length, to cover underflow.
    least: float
    #: The length beyond which coordinates or scores may overflow.
    longest: float


class Screens:
    """For the rows of X as ``(x - origin) * scale``, whose squared lengths are ``squares``."""

    def __init__(self, X: GpuArray, points: Any, origin: GpuArray, scale: float, squares: GpuArray) -> None:
        self._X, self._points, self._origin, self._scale, d = X, points, origin, scale, X.shape[1]
        # Both factors round to float16, and a tensor core truncates its sums.
        self._of_halves = _Rounding(1.01 * 2.0**-10 + (d + 40) * 2.0**-22, 2.0**-14 * math.sqrt(d), 3e4)
        self._of_floats = _Rounding((d + 10) * 1.01 * 2.0**-24, 1e-15, 1e15)
        self._lengths = cupy.sqrt(squares).astype(np.float32)
        self._pause = 0 if d >= _LEAST_COLUMNS else math.inf  # the calls until float16 is tried again

    @cached_property
    def _halves(self) -> GpuArray:
        n, d = self._X.shape
        halves, step = cupy.zeros((n, ceil_div(d, _CHUNK) * _CHUNK), np.float16), ceil_div(2**24, d)
        for first in range(0, n, step):
            halves[first : first + step, :d] = (self._X[first : first + step] - self._origin) * self._scale
        return halves

    def _screen(
        self, placed: GpuArray, labels: GpuArray, listed: GpuArray | None, in_halves: bool
    ) -> GpuArray:
        """Returns the rows that it leaves undecided."""
        (k, d), n = placed.shape, len(labels if listed is None else listed)
        unit, least, longest = self._of_halves if in_halves else self._of_floats
        sizes = padded(cupy.sqrt(cupy.square(placed).sum(axis=1)), _BLOCK, fill=np.inf)
        # A centre that is too far, or pads, has no coordinates. It gets a score that its own is sure to
        # exceed.
        is_near, sizes = sizes < longest, cupy.minimum(sizes, longest)
        factors = padded(cupy.where(is_near[:k], -2 * placed.T, 0.0), _BLOCK, np.float32)
        factors = padded(factors.T, _CHUNK, np.float16) if in_halves else factors
        starts = cupy.where(is_near, (1 - unit) * sizes**2, 0.99 * longest**2).astype(np.float32)
        slopes = cupy.where(is_near, 2 * unit * (sizes + least), 2.0 * longest).astype(np.float32)
        errors = cupy.where(is_near, unit * sizes**2, np.inf).astype(np.float32)
        lengths, undecided, count = self._lengths + least, cupy.empty(n, np.int64), cupy.zeros(1, np.uint32)
        shared = (
            struct(factors, starts, slopes, errors, len(sizes), longest),
            struct(lengths, labels, undecided, count),
        )
        for first, size in parts(n, len(sizes) * (d + 8) / (16 if in_halves else 4)):
            if in_halves:
                name, blocks, rows = (
                    "screen_halves",
                    ceil_div(size, THREADS),
                    [self._halves, ceil_div(d, _CHUNK)],
                )
            else:
                name, blocks = f"screen_floats<{C_TYPES[self._X.dtype]}>", ceil_div(size, _BLOCK)
                rows = [self._points, self._origin, listed]
            launch("screens.cu", name, (blocks,), *rows, first, first + size, *shared)
        return undecided[: int(count.get()[0])]

    def label(self, centers: GpuArray, labels: GpuArray) -> GpuArray:
        """Returns the rows whose labels only float64 can give."""
        placed, undecided = (centers - self._origin) * self._scale, None
        self._pause -= 1
        if self._pause < 0 and len(centers) >= _LEAST_CENTERS:
            undecided = self._screen(placed, labels, None, in_halves=True)
            self._pause = 0 if len(undecided) < 0.7 * len(labels) else 4
            if not len(undecided):
                return undecided
        return self._screen(placed, labels, undecided, in_halves=False)
