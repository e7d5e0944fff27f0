"""Validated data as the core's k-means routines take it."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.parameters import check_choice
from statblitz._base.typing import FloatArray, IntArray, Matrix, MatrixLike
from statblitz._base.warnings import warn
from statblitz._input import check_matrix
from statblitz._runtime.context import native_context
from statblitz._runtime.device import is_on_gpu, to_host
from statblitz._runtime.memory import memory_limit, require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import cluster as core
from statblitz._statblitz.cluster import Clustering

_LARGE_BYTES = 2**28


class Start(NamedTuple):
    centers: FloatArray
    #: Each point's nearest centre, if the seeding knows it.
    labels: IntArray | None = None


def is_cosine(metric: Any) -> bool:
    return check_choice("metric", metric, ("euclidean", "cosine")) == "cosine"


def working_type(*matrices: Matrix) -> np.dtype[Any]:
    return np.dtype(np.float32 if all(matrix.dtype == np.float32 for matrix in matrices) else np.float64)


def scaled_rows(X: Matrix, factors: FloatArray) -> Matrix:
    """A copy of a float matrix, dense or CSR, with each row times its factor."""
    if not sp.issparse(X):
        return (X * factors[:, None]).astype(X.dtype, copy=False)
    values = np.repeat(factors, np.diff(X.indptr))
    values *= X.data
    return type(X)((values.astype(X.dtype, copy=False), X.indices, X.indptr), X.shape)


def _inverse_lengths(X: Matrix) -> FloatArray:
    if is_on_gpu(X):
        from statblitz._cuda.points import inverse_lengths

        return to_host(inverse_lengths(X))
    with native_context() as context:
        return core.inverse_lengths(X, context)


class Points:
    """The rows of a C-ordered or CSR matrix that have a positive weight. Dense ones are read in place.

    If the matrix is on a GPU, so is the work: ``native`` is then the core's twin there.

    The core centres and scales them by their own medians, or by those of ``reference``. With ``cosine``, it
    reads them at unit length, and rows of zeros are not points either.
    """

    def __init__(
        self,
        X: Matrix,
        weights: FloatArray | None = None,
        reference: FloatArray | None = None,
        *,
        cosine: bool = False,
    ) -> None:
        self.X, self.cosine, self._reference = X, cosine, reference
        self.dtype = working_type(X) if reference is None else working_type(X, reference)
        self.weight_unit, self._zero_rows_weight = 1.0, 0.0
        self._factors: FloatArray | None = None
        is_kept = None
        if cosine:
            self._factors = _inverse_lengths(X)
            is_kept = self._factors > 0
            self._zero_rows_weight = float(np.sum(~is_kept if weights is None else weights[~is_kept]))
        if weights is not None:
            largest = weights.max() if is_kept is None else weights.max(where=is_kept, initial=0)
            self.weight_unit = math.ldexp(0.5, math.frexp(largest)[1])
            weights = (weights if is_kept is None else weights * is_kept) / self.weight_unit
            is_kept = weights > 0
        #: The rows of X that are points, or None for all.
        self.kept: IntArray | None = None if is_kept is None or is_kept.all() else np.flatnonzero(is_kept)
        self.weights = weights if weights is None or self.kept is None else weights[self.kept]

    def __len__(self) -> int:
        return self.X.shape[0] if self.kept is None else len(self.kept)

    @cached_property
    def native(self) -> core.Points32 | core.Points64:
        X, kept, factors = self.X, self.kept, self._factors
        if is_on_gpu(X):
            from statblitz._cuda import points as gpu

            twin = gpu.Points(X, self.weights, self._reference, kept, factors, self.cosine, self.dtype)
            return cast(core.Points64, twin)
        if sp.issparse(X):
            X = X.astype(self.dtype, copy=False)
            X = X if factors is None else scaled_rows(X, factors)
            X, kept, factors = X if kept is None else X[kept], None, None
        kind = core.Points32 if self.dtype == np.float32 else core.Points64
        native = kind(X, self.weights, self._reference, kept, factors, self.cosine)
        # A memory map may be larger than the memory, and so may a quarter of it.
        if not sp.issparse(X) and X.size > _LARGE_BYTES and X.size > memory_limit() / 4:
            native.forbid_copy()
        return native

    def require_room_for(self, n_clusters: int) -> None:
        if len(self) < n_clusters:
            ignored = "rows of zeros or of weight 0" if self.cosine else "rows of weight 0"
            counted = "" if self.kept is None else f" ({ignored} do not count)"
            raise ValueError(f"n_samples={len(self)} should be >= n_clusters={n_clusters}{counted}.")
        require_memory(
            (8 + 4 * self.dtype.itemsize) * n_clusters * self.X.shape[1],
            f"Working with {n_clusters} dense centres of {self.X.shape[1]} features",
            "Use fewer clusters or fewer features.",
        )

    def rows(self, indices: IntArray) -> FloatArray:
        return self.native.rows(indices)

    def as_centers(self, centers: FloatArray, context: Context) -> FloatArray:
        """Under the cosine metric, they are scaled to unit length."""
        if not self.cosine:
            return centers
        factors = core.inverse_lengths(centers, context)
        if not factors.all():
            raise ValueError(f"Centre {factors.argmin()} of init is zero, so it has no direction.")
        return scaled_rows(centers, factors)

    def original_indices(self, indices: IntArray) -> IntArray:
        return indices if self.kept is None else self.kept[indices]

    def for_all_rows(self, values: Any, fill: float) -> Any:
        """The points' values in the places of their rows, and ``fill`` in the others."""
        if self.kept is None:
            return values
        result = np.full_like(values, fill, shape=(self.X.shape[0], *values.shape[1:]))
        result[self.kept] = values
        return result

    def nearest(self, centers: FloatArray, context: Context) -> IntArray:
        """Each row's nearest centre, or 0 for a row that is no point."""
        return self.for_all_rows(
            self.native.assign(centers, context) if len(self) else np.empty(0, np.int32), 0
        )

    def all_labels(self, labels: IntArray, centers: FloatArray, context: Context) -> IntArray:
        """The points' labels, and the nearest centres of the other rows."""
        if self.kept is None or self.weights is None:
            return self.for_all_rows(labels, 0)
        others = np.ones(self.X.shape[0])
        others[self.kept] = 0
        result = Points(self.X, others, centers, cosine=self.cosine).nearest(centers, context)
        result[self.kept] = labels
        return result

    def in_units(self, cost: float) -> float:
        """The inertia for a cost in the core's units. For unit rows, 1 - cosine is half the square."""
        squares = cost / self.native.scale * self.weight_unit / self.native.scale if cost else 0.0
        return squares / 2 + self._zero_rows_weight if self.cosine else squares

    def inertia(self, clustering: Clustering) -> float:
        return self.in_units(clustering.cost)

    def cell_weights(self, labels: IntArray, n_cells: int) -> FloatArray:
        """The total weight that has each label."""
        return np.bincount(labels, self.weights, n_cells) * self.weight_unit

    def lloyd(
        self, starts: Iterable[FloatArray | Start], max_iter: int, tol: float, context: Context
    ) -> Clustering:
        """The best of Lloyd's runs from each start; ``tol`` is relative to the mean variance."""
        threshold = tol * self.native.mean_variance(context) if tol else 0.0
        best: Clustering | None = None
        for start in starts:
            centers, labels = start if isinstance(start, Start) else Start(start)
            run = self.native.lloyd(centers, labels, max_iter, threshold, context)
            if best is None or run.cost < best.cost * (1 - 1e-12):
                best = run
        assert best is not None
        require_finite(best.cost, best.centers)
        return best


def require_finite(cost: float, centers: FloatArray) -> None:
    if not (math.isfinite(cost) and np.isfinite(centers).all()):
        raise ValueError(
            "The squared distances in X overflow float64: some values are too far from the others. "
            "Remove or replace them."
        )


def warn_if_clusters_are_missing(n_occupied: int, n_clusters: int) -> None:
    if n_occupied < n_clusters:
        warn(
            f"Number of distinct clusters ({n_occupied}) found smaller than n_clusters ({n_clusters}). "
            "X has too few distinct rows, or the iterations stopped too early.",
            ConvergenceWarning,
        )


def check_start(centers: MatrixLike, X: Matrix, k: int) -> FloatArray:
    if np.shape(centers := to_host(centers)) != (k, X.shape[1]):
        raise ValueError(
            f"init must give centres of shape (n_clusters, n_features) = {(k, X.shape[1])}, "
            f"got shape {np.shape(centers)}."
        )
    centers = check_matrix(centers.toarray() if sp.issparse(centers) else centers, "init", order="C")
    dtype = working_type(X)
    if max(centers.max(), -centers.min()) > np.finfo(dtype).max:
        raise ValueError(f"init has values too large for {dtype}, the type of X.")
    return centers.astype(dtype, copy=False)
