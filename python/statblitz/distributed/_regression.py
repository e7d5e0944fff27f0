"""What a penalised least-squares problem needs from partitioned rows."""

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from statblitz._base.typing import FloatArray, IntArray
from statblitz._numerics.moments import Moments
from statblitz._numerics.partitions import Shard, add, merge_each
from statblitz.distributed._partitions import Partitions

_BLOCK_ENTRIES = 2**21


class Layout(NamedTuple):
    """Folds are consecutive rows. The origins are subtracted from X and y."""

    partition_starts: IntArray
    fold_starts: IntArray
    x_origin: FloatArray
    y_origin: FloatArray

    def blocks(self, shard: Shard) -> Any:
        """Yields (fold, X, y, weights) for dense blocks of the rows of positive weight."""
        X, y, weights = shard.matrix("csr"), shard.targets(), shard.row_weights()
        step = max(64, _BLOCK_ENTRIES // X.shape[1])
        edges = (self.fold_starts - self.partition_starts[shard.number]).clip(0, len(y))
        for fold in range(len(edges) - 1):
            for start in range(edges[fold], edges[fold + 1], step):
                rows: Any = slice(start, min(start + step, edges[fold + 1]))
                rows = rows if weights[rows].all() else start + np.flatnonzero(weights[rows])
                block = X[rows].toarray() if sp.issparse(X) else X[rows]
                yield fold, block - self.x_origin, y[rows] - self.y_origin, weights[rows]


def project(X: FloatArray, basis: Any) -> FloatArray:
    """``basis`` is None for all columns, a list of some, or a matrix of directions."""
    return X if basis is None else X[:, basis] if basis.ndim == 1 else X @ basis


def _moments(shard: Shard, layout: Layout, basis: Any, diagonal: bool) -> list[Moments]:
    folds = [Moments(0.0, np.zeros(0), np.zeros(0))] * (len(layout.fold_starts) - 1)
    for fold, X, y, weights in layout.blocks(shard):
        folds[fold] = folds[fold].merge(
            Moments.of(np.hstack([project(X, basis), y]), weights, diagonal=diagonal)
        )
    return folds


def fold_moments(data: Partitions, layout: Layout, basis: Any, *, diagonal: bool = False) -> list[Moments]:
    """Of the projected columns followed by the targets."""
    folds = data.reduce(_moments, merge_each, layout, basis, diagonal)
    if not all(fold.weight for fold in folds):
        raise ValueError("sample_weight is 0 in all rows, or in all those of one fold.")
    return [fold.checked() for fold in folds]


def pooled(folds: list[Moments], without: int = -1) -> Moments:
    return functools.reduce(Moments.merge, (fold for index, fold in enumerate(folds) if index != without))


class SurrogateData(NamedTuple):
    """A few weighted rows with the data's moments in each fold, and so with its fits and errors."""

    X: FloatArray
    y: FloatArray
    weights: FloatArray
    folds: IntArray

    @classmethod
    def of(cls, folds: list[Moments], n_targets: int) -> "SurrogateData":
        parts = []
        for weight, mean, scatter in folds:
            deviations = np.sqrt(scatter.diagonal() / weight)
            divisors = np.where(deviations > 0, deviations, 1)
            variances, directions = np.linalg.eigh(scatter / weight / divisors / divisors[:, None])
            kept = variances >= variances[-1] * 1e-15 * len(mean)
            steps = (directions[:, kept] * np.sqrt(variances[kept].clip(0) * kept.sum())).T * deviations
            parts.append(np.vstack([mean + steps, mean - steps]))
        sizes, rows = np.array([len(part) for part in parts]), np.vstack(parts)
        weights = np.repeat([fold.weight for fold in folds] / sizes, sizes)
        X, y = np.hsplit(rows, [rows.shape[1] - n_targets])
        return cls(X, y, weights, np.arange(len(folds)).repeat(sizes))


def _correlations(
    shard: Shard, layout: Layout, basis: Any, coefs: FloatArray, intercepts: FloatArray, left_out: IntArray
) -> FloatArray:
    total = np.zeros((shard.X.shape[1], len(intercepts)))
    for fold, X, y, weights in layout.blocks(shard):
        total += X.T @ ((y - intercepts - project(X, basis) @ coefs) * np.outer(weights, left_out != fold))
    return total


def correlations(data: Partitions, *arguments: Any) -> FloatArray:
    """X' W r for the residual r of each column of ``coefs``, over the rows outside its fold ``left_out``."""
    return data.reduce(_correlations, add, *arguments)
