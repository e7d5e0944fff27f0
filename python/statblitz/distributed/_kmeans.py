"""k-means|| and Lloyd's iterations, with one pass for each round."""

import copy
from typing import Any, NamedTuple

import numpy as np

from statblitz._base.parameters import check_float, check_generator, check_int, draw_seed
from statblitz._base.typing import FloatArray, IntArray
from statblitz._geometry.points import Points, check_start, is_cosine, warn_if_clusters_are_missing
from statblitz._numerics.moments import Moments
from statblitz._numerics.partitions import Shard
from statblitz._runtime.context import native_context
from statblitz.cluster import HierarchicalKMeans, KMeans
from statblitz.distributed import _shares
from statblitz.distributed._partitions import Partitions
from statblitz.distributed._summaries import Draw

_ROUNDS, _OVERSAMPLING = 5, 2
_ROW_BYTES, _MOST_FURTHER_STEPS, _LEAST_GAIN = 100, 20, 2e-3


class Cells(NamedTuple):
    weights: FloatArray
    means: FloatArray
    inertia: float

    def merge(self, other: "Cells") -> "Cells":
        weights = self.weights + other.weights
        share = (other.weights / np.where(weights > 0, weights, 1))[:, None]
        return Cells(weights, self.means + share * (other.means - self.means), self.inertia + other.inertia)


def _cells(shard: Shard, centers: FloatArray) -> Cells | None:
    if not (weights := shard.row_weights()).any():
        return None
    points = Points(
        shard.matrix().astype(centers.dtype, copy=False), None if shard.weights is None else weights, centers
    )
    with native_context() as context:
        nearest = points.lloyd([centers], 0, 0, context)
        means = points.native.means(nearest.labels, len(centers), context).astype(np.float64)
    return Cells(points.cell_weights(nearest.labels, len(centers)), means, points.inertia(nearest))


def _nearest(shard: Shard, centers: FloatArray) -> tuple[FloatArray, FloatArray, IntArray, FloatArray]:
    """The rows of positive weight, their weights, their centres and their squared distances."""
    X, weights = shard.matrix().astype(centers.dtype, copy=False), shard.row_weights()
    if not weights.all():
        X, weights = X[weights > 0], weights[weights > 0]
    if not len(X):
        return X, weights, np.empty(0, np.int64), weights
    with native_context() as context:
        labels = Points(X, reference=centers).native.assign(centers, context)
    offsets = np.subtract(X, centers[labels], dtype=np.float64)
    return X, weights, labels, np.einsum("ij,ij->i", offsets, offsets)


def _survey(shard: Shard, size: int, seed: int) -> tuple[Draw, Moments]:
    """A weighted sample, by a race of exponential times, and the variances."""
    X, weights = shard.matrix(), shard.row_weights()
    with np.errstate(divide="ignore"):
        keys = np.random.default_rng([seed, shard.number]).exponential(size=len(X)) / weights
    return Draw.of(size, keys, X), Moments.of(X, weights, diagonal=True)


def _oversample(shard: Shard, centers: FloatArray, size: int, seed: int) -> tuple[Draw, float]:
    X, weights, _, squares = _nearest(shard, centers)
    with np.errstate(divide="ignore"):
        keys = np.random.default_rng([seed, shard.number]).random(len(X)) / (weights * squares)
    return Draw.of(size, keys, X), float(weights @ squares)


def _merge_pairs(first: tuple[Any, Any], second: tuple[Any, Any]) -> tuple[Any, Any]:
    summary = first[1].merge(second[1]) if isinstance(first[1], Moments) else first[1] + second[1]
    return first[0].merge(second[0]), summary


def _seed(data: Partitions, first: FloatArray, k: int, rng: np.random.Generator) -> FloatArray:
    """A row is taken if its key is below expected / cost: independently, in proportion to its cost."""
    centers, expected, n_rounds = first, _OVERSAMPLING * k, 0
    while n_rounds < _ROUNDS or len(centers) < k:
        draw, cost = data.reduce(_oversample, _merge_pairs, centers, 2 * expected + 20, draw_seed(rng))
        if not len(draw.rows):  # every row lies on a centre
            break
        centers, n_rounds = (
            np.unique(np.vstack([centers, draw.rows[draw.keys < expected / cost]]), axis=0),
            n_rounds + 1,
        )
    if len(centers) <= k:
        return centers[np.arange(k) % len(centers)]
    weights = data.reduce(_cells, Cells.merge, centers).weights
    return KMeans(k, n_init=3, random_state=rng).fit(centers, sample_weight=weights).cluster_centers_


def _farthest(shard: Shard, centers: FloatArray, count: int) -> dict[bytes, tuple[float, int, float]]:
    """Maps the bytes of the farthest distinct rows to their squared distance, centre and total weight."""
    X, weights, labels, squares = _nearest(shard, centers)
    found = {}
    for _ in range(count if len(X) else 0):
        if squares[row := squares.argmax()] > 0:
            copies = (X[row] == X).all(axis=1)
            found[(X[row] + 0.0).tobytes()] = (squares[row], labels[row], weights[copies].sum())
            squares[copies] = 0
    return found


def _merge_farthest(first: dict[bytes, Any], second: dict[bytes, Any]) -> dict[bytes, Any]:
    return first | {row: (*entry[:2], entry[2] + first.get(row, (0,))[-1]) for row, entry in second.items()}


def _lloyd(data: Partitions, centers: FloatArray, max_iter: int, threshold: float) -> tuple[FloatArray, int]:
    for n_iter in range(1, max_iter + 1):
        weights, means, _ = data.reduce(_cells, Cells.merge, centers)
        empty = np.flatnonzero(weights == 0)
        means[empty], relocated = centers[empty], False
        if len(empty):  # each takes one of the farthest rows away from its cluster
            found = data.reduce(_farthest, _merge_farthest, centers, len(empty))
            for cell, row in zip(empty, sorted(found, key=found.get, reverse=True), strict=False):
                means[cell], (_, donor, weight), relocated = (
                    np.frombuffer(row, centers.dtype),
                    found[row],
                    True,
                )
                weights[donor] -= weight
                if weights[donor] > 1e-12 * weight:
                    means[donor] += (means[donor] - means[cell]) * weight / weights[donor]
        before, centers = centers, means.astype(centers.dtype)
        if not relocated and np.sum(np.subtract(centers, before, dtype=np.float64) ** 2) <= threshold:
            return centers, n_iter
    return centers, max_iter


def fit(model: KMeans, data: Partitions) -> KMeans:
    k, n_init, rng = (
        check_int("n_clusters", model.n_clusters, 1),
        model._count_starts(),
        check_generator(model.random_state),
    )
    max_iter, tol = check_int("max_iter", model.max_iter, 1), check_float("tol", model.tol, 0)
    if callable(model.init):
        raise ValueError("A callable init would need all of X. Give a name or an array of centres.")
    if is_cosine(model.metric):
        raise ValueError("metric='cosine' has no distributed fit. Scale the rows to unit length instead.")
    if model.device not in (None, "cpu"):
        raise ValueError(f"device={model.device!r} has no distributed fit. Leave it out.")
    data.read_columns(model)
    runs = []
    for _ in range(n_init):
        sample, moments = data.reduce(_survey, _merge_pairs, k, draw_seed(rng))
        if len(sample.rows) < k:
            raise ValueError(f"n_samples={len(sample.rows)} should be >= n_clusters={k}.")
        variance = moments.checked().scatter.mean() / moments.weight
        if 0 < np.ptp(sample.rows, axis=0).max() < 1e-140 and variance < 1e-280:
            raise ValueError("X is too small to square; rescale it.")
        if not isinstance(model.init, str):
            start = check_start(model.init, sample.rows, k)
        else:
            start = sample.rows if model.init == "random" else _seed(data, sample.rows[:1], k, rng)
        centers, n_iter = _lloyd(data, start, max_iter, tol * variance)
        runs.append((data.reduce(_cells, Cells.merge, centers), centers, n_iter))
    cells, model.cluster_centers_, model.n_iter_ = min(runs, key=lambda run: run[0].inertia)
    model.inertia_ = cells.inertia
    warn_if_clusters_are_missing(int(np.count_nonzero(cells.weights)), k)
    return model


def fit_hierarchy(model: HierarchicalKMeans, data: Partitions) -> HierarchicalKMeans:
    """The tree is grown on as many rows as a worker holds. If those are not all, Lloyd's steps follow."""
    n_shares = _shares.Size.of(data).shares(_ROW_BYTES)
    if n_shares > 1 and (model.balanced or is_cosine(model.metric) or data.is_sparse):
        raise ValueError(
            "Sparse rows, balanced=True and metric='cosine' need X to fit in one worker's memory."
        )
    model = _shares.fit_one_share(model, data, n_shares, draw_seed(copy.deepcopy(model.random_state)))
    del model.labels_
    centers, before = model.cluster_centers_, np.inf
    for step in range(1, _MOST_FURTHER_STEPS + 1) if n_shares > 1 else ():
        cells = data.reduce(_cells, Cells.merge, centers)
        model.cluster_centers_, model.inertia_, model.n_iter_ = (
            centers,
            cells.inertia,
            model.n_iter_ + (step > 1),
        )
        if cells.inertia >= (1 - _LEAST_GAIN) * before:
            break
        centers, before = (
            np.where(cells.weights[:, None] > 0, cells.means, centers).astype(centers.dtype),
            cells.inertia,
        )
    return model
