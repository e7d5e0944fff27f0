"""The GPU's twin of the core's `Tiles`. Vectors come and go as NumPy arrays; points stay on the card."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import cupy
import numpy as np

from statblitz._base.typing import FloatArray, IntArray
from statblitz._cuda.launch import C_TYPES, LAUNCH_COST, ceil_div, launch, named, padded, struct
from statblitz._runtime.device import GpuArray, is_on_gpu
from statblitz._statblitz import Context
from statblitz._statblitz.kernels import PairSums

#: The structs of profiles.cuh, by the core's names.
PROFILES = {
    "rbf": "Rbf",
    "laplacian": "Laplacian",
    "matern0.5": "Matern<1>",
    "matern1.5": "Matern<3>",
    "matern2.5": "Matern<5>",
    "distance": "Distance",
    "polynomial": "Polynomial",
    "sigmoid": "Sigmoid",
}
_TILE, _MOST_ORDERS = 64, 256
#: The side of a launch's square. The least fills a large card, and the most bounds the partial sums.
_LEAST_SIDE, _MOST_SIDE = 1024, 16_384
_BLOCKS = 4096
#: A factor with more columns is worth a stored block and cuBLAS.
_MOST_FUSED, _STORED_SIDE = 24, 4096
#: So are products of points with more coordinates.
_MOST_FUSED_COORDINATES = 96


class Side(NamedTuple):
    points: GpuArray
    groups: FloatArray | None
    offsets: FloatArray | None


class _Rectangle(NamedTuple):
    top: int
    left: int
    height: int
    width: int
    stripe: int

    @property
    def rows(self) -> slice:
        return slice(self.top, self.top + self.height)

    @property
    def columns(self) -> slice:
        return slice(self.left, self.left + self.width)

    @property
    def blocks(self) -> tuple[int, int]:
        return ceil_div(self.width, _TILE), ceil_div(self.height, self.stripe)


class _Packed(NamedTuple):
    """A matrix as the kernels take it."""

    kernel: str
    cost: int  # the operations for one entry
    fields: list[Any]  # of the struct
    factors: tuple[GpuArray, GpuArray] | None  # if cuBLAS is to multiply them

    @property
    def whole(self) -> Any:
        return struct(*self.fields, None, 0, 0, 0)

    def within(self, part: _Rectangle) -> tuple[str, Any, GpuArray | None]:
        """The kernel and the struct for one launch, and the products that must outlive it."""
        if self.factors is None:
            return self.kernel, self.whole, None
        rows, columns = (
            factor[:, span.start : ceil_div(span.stop, _TILE) * _TILE]
            for factor, span in zip(self.factors, (part.rows, part.columns), strict=True)
        )
        given = rows.T @ columns
        return (
            f"Given<{self.kernel}>",
            struct(*self.fields, given, part.top, part.left, given.shape[1]),
            given,
        )


def _side(cost: float, most: int = _MOST_SIDE) -> int:
    return min(max(int(math.sqrt(LAUNCH_COST / cost)), _LEAST_SIDE), most) // _TILE * _TILE


def _rectangle(top: int, left: int, height: int, width: int) -> _Rectangle:
    tiles = ceil_div(height, _TILE) * ceil_div(width, _TILE)
    return _Rectangle(top, left, height, width, _TILE * ceil_div(tiles, _BLOCKS))


def _cover(n: int, m: int, side: int) -> Iterator[_Rectangle]:
    """Rectangles of at most the area of the square. Those of a thin matrix are long."""
    area = (side // _TILE) ** 2
    across = min(ceil_div(m, _TILE), max(side // _TILE, area // ceil_div(n, _TILE)))
    height, width = area // across * _TILE, across * _TILE
    for top in range(0, n, height):
        for left in range(0, m, width):
            yield _rectangle(top, left, min(height, n - top), min(width, m - left))


def _triangle(n: int, side: int) -> Iterator[_Rectangle]:
    for top in range(0, n, side):
        for left in range(0, top + 1, side):
            yield _rectangle(top, left, min(side, n - top), min(side, n - left))


def _in_thread_order(coordinates: GpuArray) -> GpuArray:
    """Each tile of points as a `Line` of common.cuh, which a block then copies 16 bytes at a time."""
    d, n = coordinates.shape
    width = 16 // coordinates.itemsize
    packs = coordinates.reshape(d, n // (16 * width), width, 16).transpose(0, 1, 3, 2)
    return cupy.ascontiguousarray(packs).reshape(d, n)


def _launch(name: str, blocks: tuple[int, ...], *arguments: Any) -> None:
    launch("tiles.cu", name, blocks, *arguments)


class Tiles:
    """With an ``origin``, an RBF kernel's exponents are products of the points about it, in ``precision``."""

    def __init__(
        self,
        profile: str,
        gamma: float,
        coef0: float,
        degree: int,
        rows: Side,
        columns: Side,
        origin: FloatArray | None,
        precision: Any,
    ) -> None:
        self._profile, self._formula = profile, (float(gamma), float(coef0), degree)
        self._rows, self._columns, self._origin, self._precision = rows, columns, origin, np.dtype(precision)
        self._n, self._m = len(rows.points), len(columns.points)

    def _exponent_factor(self, points: GpuArray, norm_at: int) -> GpuArray:
        """-|x - y|^2 / 2 is the product of (x, -|x|^2 / 2, 1) and (y, 1, -|y|^2 / 2)."""
        scaled = (points - cupy.asarray(self._origin)) * math.sqrt(2 * self._formula[0] / math.log(2))
        factor = cupy.ones((points.shape[1] + 2, ceil_div(len(points), _TILE) * _TILE), self._precision)
        factor[:-2, : len(points)] = scaled.T
        factor[norm_at, : len(points)] = (scaled * scaled).sum(axis=1) / -2
        return factor

    def _pack(self, by_products: bool = True, transposed: bool = False) -> _Packed:
        by_products = by_products and self._origin is not None
        fields, factors, sides = [], [], [(self._rows, -2), (self._columns, -1)]
        # Equal offsets, as of a levelled matrix, are one number.
        offsets = [side.offsets for side, _ in sides if side.offsets is not None]
        is_level = all(each.min() == each.max() for each in offsets)
        shift = float(sum(each[0] for each in offsets)) if is_level else 0.0
        for side, norm_at in sides[::-1] if transposed else sides:
            points = (
                self._exponent_factor(side.points, norm_at) if by_products else padded(side.points.T, _TILE)
            )
            points = _in_thread_order(points)
            vectors = side.groups, None if is_level else side.offsets
            fields += [points, *(None if each is None else padded(each, _TILE) for each in vectors)]
            fields += [len(side.points), points.shape[1]]
            factors.append(points)
        kernel = f"PackedRbf<{C_TYPES[self._precision]}>" if by_products else PROFILES[self._profile]
        d, is_product = len(factors[0]), by_products or self._profile in ("polynomial", "sigmoid")
        is_wide = is_product and d > _MOST_FUSED_COORDINATES
        cost = max(24 + d * (1 if is_product else 2), is_wide * LAUNCH_COST // _STORED_SIDE**2)
        return _Packed(
            kernel, cost, [*fields, d, *self._formula, shift], (factors[0], factors[1]) if is_wide else None
        )

    @cached_property
    def _packed(self) -> _Packed:
        return self._pack()

    @staticmethod
    def _fill(packed: _Packed, part: _Rectangle, out: GpuArray) -> GpuArray:
        kernel, matrix, _ = packed.within(part)
        name = f"fill<{kernel}, {C_TYPES[out.dtype]}>"
        _launch(name, part.blocks, matrix, struct(*part), out, out.strides[0] // out.itemsize)
        return out

    def fill(self, out: FloatArray | GpuArray, context: Context) -> None:
        # Differences make the matrix exactly symmetric, with ones on its diagonal.
        packed = self._pack(by_products=False)
        # The host gets whole rows, which are one transfer.
        height = self._n if is_on_gpu(out) else ceil_div(_STORED_SIDE**2, _TILE * self._m) * _TILE
        for top in range(0, self._n, height):
            target = out[top : top + height]
            block: GpuArray = target if is_on_gpu(out) else cupy.empty(target.shape, out.dtype)
            for part in _cover(len(block), self._m, _side(packed.cost)):
                self._fill(packed, part._replace(top=top + part.top), block[part.rows, part.columns])
            if block is not target:
                block.get(out=target)

    def _times(self, factor: GpuArray, transposed: bool = False) -> GpuArray:
        """The matrix, or its transpose, times a factor."""
        (m, width), n = factor.shape, self._m if transposed else self._n
        if width > _MOST_FUSED:
            packed, out = self._pack(transposed=transposed), cupy.zeros((n, width))
            for part in _cover(n, m, _side(packed.cost + width, _STORED_SIDE)):
                block = self._fill(packed, part, cupy.empty((part.height, part.width)))
                out[part.rows] += block @ factor[part.columns]
            return out
        # A block keeps the sums of its columns, so the kernel multiplies from the left.
        packed, count = self._pack(transposed=not transposed), 1 if width <= 1 else 4 if width <= 4 else 8
        weights, out = padded(padded(factor, count).T, _TILE), cupy.zeros((ceil_div(width, count) * count, n))
        for first in range(0, width, count):
            for part in _cover(m, n, _side(packed.cost + count)):
                parts = cupy.empty((part.blocks[1], count, part.blocks[0] * _TILE))
                kernel, matrix, _ = packed.within(part)
                _launch(
                    f"multiply<{kernel}, {count}>", part.blocks, matrix, struct(*part), weights[first:], parts
                )
                out[first : first + count, part.columns] += parts.sum(axis=0)[:, : part.width]
        return cupy.ascontiguousarray(out[:width].T)

    def multiply(self, factor: FloatArray | GpuArray, negligible: float, context: Context) -> Any:
        """The product is where the factor is."""
        if factor.ndim != 2 or len(factor) != self._m:
            raise ValueError(f"The factor must have {self._m} rows, got shape {factor.shape}.")
        product = self._times(cupy.asarray(factor, np.float64))
        return product if is_on_gpu(factor) else product.get()

    def multiply_normal(self, weights: FloatArray, vector: FloatArray, context: Context) -> FloatArray:
        image = self._times(cupy.asarray(vector, np.float64)[:, None]) * cupy.asarray(weights)[:, None]
        return self._times(image, transposed=True).get()[:, 0]

    def diagonal(self, context: Context) -> FloatArray:
        packed = self._pack(by_products=self._precision == np.float32)
        tiles = ceil_div(min(self._n, self._m), _TILE)
        out, step = cupy.empty(tiles * _TILE), (_side(packed.cost) // _TILE) ** 2
        for first in range(0, tiles, step):
            _launch(
                f"diagonal<{packed.kernel}>", (min(step, tiles - first),), packed.whole, first * _TILE, out
            )
        return out[: min(self._n, self._m)].get()

    def _triangle_sums(self, *matrices: _Packed) -> tuple[FloatArray, list[float]]:
        count = len(matrices)
        margins, totals = cupy.zeros((count, self._n)), []
        for part in _triangle(self._n, _side(max(each.cost for each in matrices))):
            across, down = part.blocks
            allocate = (
                cupy.zeros if part.top == part.left else cupy.empty
            )  # above the diagonal, none is written
            rows = allocate((across, count, ceil_div(part.height, _TILE) * _TILE))
            columns, products = cupy.empty((down, count, across * _TILE)), cupy.empty((4, down * across))
            launched = [each.within(part) for each in matrices]
            (of_a, a, _), (of_b, b, _) = launched[0], launched[-1]
            _launch(
                f"triangle_sums<{of_a}, {of_b}, {count}>",
                part.blocks,
                a,
                b,
                struct(*part),
                rows,
                columns,
                products,
            )
            margins[:, part.rows] += rows.sum(axis=0)[:, : part.height]
            margins[:, part.columns] += columns.sum(axis=0)[:, : part.width]
            totals.append(products.sum(axis=1))
        return margins.get(), (2 * cupy.stack(totals, axis=1).sum(axis=1)).get().tolist()

    def row_sums(self, context: Context) -> FloatArray:
        return self._triangle_sums(self._packed)[0][0]

    def pair_sums(self, other: "Tiles", context: Context) -> PairSums:
        """Without the sum of squared products, which only the conditional test needs."""
        margins, products = self._triangle_sums(self._packed, other._packed)
        return named(PairSums, margins[0], margins[1], *products[:3], math.nan)

    def permuted_sums(self, other: "Tiles", orders: IntArray, context: Context) -> FloatArray:
        a, b, places = self._packed, other._packed, padded(orders, _TILE, np.int32)
        side, sums = _side(a.cost + b.cost, _STORED_SIDE), cupy.zeros(len(orders))
        step = min(max(LAUNCH_COST // (min(side, self._n) ** 2 * b.cost), 1), _MOST_ORDERS)
        for whole in _triangle(self._n, side):
            part = whole._replace(stripe=_TILE)
            for first in range(0, len(orders), step):
                parts = cupy.zeros((count := min(step, len(orders) - first)) * math.prod(part.blocks))
                name = f"permuted_sums<{a.kernel}, {b.kernel}>"
                _launch(name, part.blocks, a.whole, b.whole, struct(*part), places[first:], count, parts)
                sums[first : first + count] += parts.reshape(-1, count).sum(axis=0)
        return sums.get()

    def subset_sums(self, subsets: IntArray, context: Context) -> FloatArray:
        words, bits = cupy.asarray(subsets), cupy.arange(64, dtype=np.uint64)[:, None]
        sums, step = [], max(2**25 // self._n, 2 * _MOST_FUSED)
        for first in range(0, subsets.shape[1], step):
            members = (words[:, None, first : first + step] >> bits) & np.uint64(1)
            flags = members.reshape(-1, members.shape[2])[: self._n].astype(np.float64)
            sums.append((flags * self._times(flags)).sum(axis=0).get())
        return np.concatenate(sums)
