"""The GPU's twin of the core's points of k-means. Centres and labels come and go as NumPy arrays."""

from functools import cached_property
from typing import Any

import cupy
import numpy as np

from statblitz._base.typing import FloatArray, IntArray
from statblitz._cuda.launch import C_TYPES, THREADS, ceil_div, launch, named, parts, struct
from statblitz._cuda.screens import Screens
from statblitz._runtime.device import GpuArray
from statblitz._statblitz import Context, seeding
from statblitz._statblitz import cluster as core

_MEASURED = 64  # the points of a block
_SAMPLED_ROWS, _MOST_PIECES, _LEAST_PIECE = 255, 8192, 256
_FARTHEST = 1e250  # a squared distance that any sum can hold


def inverse_lengths(X: GpuArray) -> GpuArray:
    """0 for a row of zeros."""
    largest = cupy.maximum(X.max(axis=1).astype(np.float64), -X.min(axis=1).astype(np.float64))
    is_used = largest >= np.finfo(np.float64).smallest_normal
    largest = cupy.where(is_used, largest, 1.0)
    lengths = cupy.sqrt(cupy.square(X / largest[:, None]).sum(axis=1))
    return cupy.where(is_used, 1 / largest / cupy.maximum(lengths, 1.0), 0.0)


class Points:
    """Takes what the core's do, and reads X in place unless rows are left out or scaled."""

    def __init__(
        self,
        X: GpuArray,
        weights: FloatArray | None,
        reference: FloatArray | None,
        kept: IntArray | None,
        factors: FloatArray | None,
        on_sphere: bool,
        dtype: Any,
    ) -> None:
        X = X if factors is None else (X * cupy.asarray(factors)[:, None]).astype(dtype)
        X = X if kept is None else X[cupy.asarray(kept)]
        # float32 holds every value of the narrower types.
        self._X = X = X if X.dtype in C_TYPES else X.astype(np.float32 if X.itemsize <= 2 else np.float64)
        self.weights = None if weights is None else cupy.asarray(weights)
        self._dtype, self._on_sphere, (self._n, self._d) = np.dtype(dtype), on_sphere, X.shape
        sample = (
            self.rows(np.arange(0, self._n, ceil_div(self._n, _SAMPLED_ROWS)))
            if reference is None
            else reference
        )
        limits, scale = np.finfo(X.dtype), core.Points64(sample, None, None, None, None, False).scale
        self.scale = min(max(scale, float(limits.smallest_normal)), 1 / float(limits.smallest_normal))
        self._origin = cupy.asarray(np.sort(sample, axis=0)[len(sample) // 2]).astype(X.dtype)
        self._struct = struct(X, *X.shape, *(step // X.itemsize for step in X.strides), self.scale)

    def __len__(self) -> int:
        return self._n

    def _launch(self, kernel: str, blocks: int, *arguments: Any, out: str = "") -> None:
        launch("points.cu", f"{kernel}<{C_TYPES[self._X.dtype]}{out}>", (blocks,), self._struct, *arguments)

    @cached_property
    def _screens(self) -> Screens:
        squares = self.squares(self._origin.astype(np.float64))
        return Screens(self._X, self._struct, self._origin, self.scale, squares)

    def centers_at(self, rows: IntArray) -> GpuArray:
        return cupy.ascontiguousarray(self._X[cupy.asarray(rows)], np.float64)

    def rows(self, rows: IntArray) -> FloatArray:
        return self.centers_at(rows).get().astype(self._dtype)

    def nearest(self, centers: GpuArray) -> GpuArray:
        if (k := len(centers)) == 1:
            return cupy.zeros(self._n, np.int32)
        labels = cupy.empty(self._n, np.int32)
        undecided = self._screens.label(centers, labels)
        for first, count in parts(len(undecided), 3 * max(k, _MEASURED) * self._d):
            self._launch("nearest", ceil_div(count, _MEASURED), undecided[first:], count, centers, k, labels)
        return labels

    def squares(self, centers: GpuArray, labels: GpuArray | None = None) -> GpuArray:
        """The squared distances to the labelled centres, or to the only one."""
        out = cupy.empty(self._n)
        self._launch("own_squares", ceil_div(8 * self._n, THREADS), centers, labels, out)
        return out

    def weighted(self, values: GpuArray) -> GpuArray:
        return values if self.weights is None else values * self.weights

    def _grouped(self, labels: GpuArray, k: int) -> tuple[GpuArray, GpuArray]:
        """The points in the order of their labels, and where each cluster starts."""
        order = cupy.argsort(labels)
        return order, cupy.searchsorted(labels[order], cupy.arange(k + 1, dtype=np.int32))

    def _means(self, centers: GpuArray, order: GpuArray, starts: GpuArray) -> GpuArray:
        """Rounded to the centres' type. A centre without points stays."""
        k, size = len(centers), max(ceil_div(self._n, _MOST_PIECES), _LEAST_PIECE)
        first_pieces = cupy.zeros(k + 1, np.int64)
        first_pieces[1:] = cupy.cumsum((starts[1:] - starts[:-1] + (size - 1)) // size)
        pieces, sums = (
            struct(order, starts, first_pieces, k, size),
            cupy.empty((self._n // size + k, self._d + 1)),
        )
        self._launch("piece_sums", len(sums) * ceil_div(self._d, 32), self.weights, pieces, sums)
        means, is_mixed = centers.copy(), cupy.empty(centers.shape, bool)
        self._launch("move_to_means", ceil_div(means.size, THREADS), pieces, sums, means, is_mixed)
        if self._on_sphere:
            factors = inverse_lengths(means)[:, None]
            directions = cupy.where((factors > 0) & (factors <= 1e12), means * factors, centers)
            means = cupy.where(is_mixed.any(axis=1, keepdims=True), directions, means)
        return means.astype(self._dtype).astype(np.float64)

    def _fill_empty(self, empty: IntArray, centers: GpuArray, labels: GpuArray) -> None:
        """Each empty cluster takes the farthest point that remains, with its copies."""
        remoteness = self.squares(centers, labels)
        for label in empty.tolist():
            farthest = int(remoteness.argmax())
            if not (largest := float(remoteness[farthest])):
                return
            is_copy = (remoteness == largest) & (self.squares(self.centers_at(np.array([farthest]))) == 0)
            labels[:], remoteness = cupy.where(is_copy, label, labels), cupy.where(is_copy, 0.0, remoteness)

    def lloyd(
        self, start: FloatArray, known: None, max_iter: int, tol: float, context: Context
    ) -> core.Clustering:
        """By the rules of cluster/lloyd.cpp. It keeps no bounds: a card is quicker without their branches."""
        centers, k = cupy.asarray(start, np.float64, order="C"), len(start)
        n_iter, movement = 0, np.inf
        while True:
            labels = self.nearest(centers)
            order, starts = self._grouped(labels, k)
            empty = np.flatnonzero(np.diff(starts.get()) == 0)
            if n_iter == max_iter or movement == 0 or (movement <= tol and not empty.size):
                break
            n_iter += 1
            context.advance()
            if empty.size:
                self._fill_empty(empty, centers, labels)
                order, starts = self._grouped(labels, k)
            before, centers = centers, self._means(centers, order, starts)
            movement = float(cupy.square((centers - before) * self.scale).sum())
        cost = float(self.weighted(self.squares(centers, labels)).sum())
        return named(
            core.Clustering, centers.get().astype(self._dtype), labels.get(), cost, n_iter, k - len(empty)
        )

    def mean_variance(self, context: Context) -> float:
        order, starts = cupy.arange(self._n, dtype=np.int64), cupy.asarray([0, self._n], np.int64)
        squares = self.squares(self._means(cupy.zeros((1, self._d)), order, starts))
        total = self._n if self.weights is None else float(self.weights.sum())
        return float(self.weighted(squares).sum()) / total / self._d

    def assign(self, centers: FloatArray, context: Context) -> IntArray:
        return self.nearest(cupy.asarray(centers, np.float64, order="C")).get()

    def distances(self, centers: FloatArray, context: Context) -> GpuArray:
        """They stay on the card."""
        k, places = len(centers), cupy.asarray(centers, np.float64, order="C")
        out, kind = cupy.empty((self._n, k), self._dtype), f", {C_TYPES[self._dtype]}"
        for first, count in parts(self._n, 3 * max(k, _MEASURED) * (self._d + 8)):
            self._launch(
                "distances", ceil_div(count, _MEASURED), first, count, places, k, out[first:], out=kind
            )
        return out

    def plusplus(self, k: int, trials: int, seed: int, context: Context) -> IntArray:
        return seeding.plusplus(_Masses(self), k, trials, seed)

    def batched_plusplus(self, k: int, start: None, seed: int, context: Context) -> core.Seeds:
        return named(core.Seeds, seeding.batched_plusplus(_Masses(self), k, seed, context), None)

    def sharp(self, rounds: int, draws: int, seed: int, context: Context) -> IntArray:
        return seeding.sharp(_Masses(self), rounds, draws, seed)

    def parallel(self, k: int, rounds: int, expected: float, seed: int, context: Context) -> IntArray:
        return seeding.parallel(_Masses(self), k, rounds, expected, seed)


class _Masses:
    """All that the core's seedings ask of the points; see cluster/seeding.hpp."""

    def __init__(self, points: Points) -> None:
        self._points, self._closest = points, cupy.full(len(points), _FARTHEST)

    def __len__(self) -> int:
        return len(self._points)

    def total(self) -> float:
        return float(self._points.weighted(self._closest).sum())

    def rows_at(self, shares: FloatArray) -> IntArray:
        running = cupy.cumsum(self._points.weighted(self._closest))
        if not (total := float(running[-1])):
            return np.empty(0, np.int64)
        return cupy.searchsorted(running, cupy.asarray(shares * total)).get().clip(max=len(self) - 1)

    def rows_above(self, thresholds: FloatArray) -> IntArray:
        return np.flatnonzero(self._points.weighted(self._closest).get() > thresholds)

    def _with(self, rows: IntArray) -> GpuArray:
        centers = self._points.centers_at(rows)
        labels = self._points.nearest(centers) if len(rows) > 1 else None
        return cupy.minimum(self._closest, self._points.squares(centers, labels))

    def add(self, rows: IntArray) -> None:
        self._closest = self._with(rows)

    def add_best(self, candidates: IntArray) -> int:
        least, best = np.inf, (int(candidates[0]), self._closest)
        for row in candidates.tolist():
            closest = self._with(np.array([row]))
            if (cost := float(self._points.weighted(closest).sum())) < least * (1 - 1e-12):
                least, best = cost, (row, closest)
        row, self._closest = best
        return row

    def view(self, rows: IntArray) -> tuple[FloatArray, FloatArray, float]:
        return (
            self._points.centers_at(rows).get(),
            self._closest[cupy.asarray(rows)].get(),
            self._points.scale,
        )
