"""Validated data as the core's k-means routines take it."""

import math
from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.typing import FloatArray, IntArray, Matrix, MatrixLike
from statblitz._base.warnings import warn
from statblitz._input import check_matrix
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import cluster as core
from statblitz._statblitz.cluster import Clustering

_SMALL_BYTES = 2**25


class Points:
    """The rows of a C-ordered or CSR matrix that have a positive weight.

    The core centres and scales them by their own medians, or by those of ``reference``.
    """

    def __init__(
        self, X: Matrix, weights: FloatArray | None = None, reference: FloatArray | None = None
    ) -> None:
        #: The rows of the original X that are kept, or None for all.
        self.kept: IntArray | None = None
        self._weight_unit = 1.0
        if weights is not None:
            self._weight_unit = math.ldexp(0.5, math.frexp(weights.max())[1])
            weights = weights / self._weight_unit
            if not weights.all():
                self.kept = np.flatnonzero(weights)
                X, weights = X[self.kept], weights[self.kept]
        self.X, self.weights = X, weights
        self.native = (core.Points32 if X.dtype == np.float32 else core.Points64)(X, weights, reference)

    def __len__(self) -> int:
        return self.X.shape[0]

    def limit_copies(self, source: MatrixLike) -> None:
        """Seed without a packed copy if the rows are large and already a copy of the user's ``source``."""
        if sp.issparse(self.X) or self.X.nbytes <= _SMALL_BYTES:
            return
        if not (isinstance(source, np.ndarray) and np.may_share_memory(source, self.X)):
            self.native.forbid_copy()

    def require_room_for(self, n_clusters: int) -> None:
        if len(self) < n_clusters:
            counted = "" if self.kept is None else " (rows of weight 0 do not count)"
            raise ValueError(f"n_samples={len(self)} should be >= n_clusters={n_clusters}{counted}.")
        require_memory(
            (8 + 4 * self.X.dtype.itemsize) * n_clusters * self.X.shape[1],
            f"Working with {n_clusters} dense centres of {self.X.shape[1]} features",
            "Use fewer clusters or fewer features.",
        )

    def rows(self, indices: IntArray) -> FloatArray:
        return self.X[indices].toarray() if sp.issparse(self.X) else self.X[indices]

    def original_indices(self, indices: IntArray) -> IntArray:
        return indices if self.kept is None else self.kept[indices]

    def inertia(self, clustering: Clustering) -> float:
        return clustering.cost / self.native.scale * self._weight_unit / self.native.scale

    def cell_weights(self, labels: IntArray, n_cells: int) -> FloatArray:
        """The total weight that has each label."""
        return np.bincount(labels, self.weights, n_cells) * self._weight_unit

    def lloyd(self, starts: Iterable[FloatArray], max_iter: int, tol: float, context: Context) -> Clustering:
        """The best of Lloyd's runs from each start; ``tol`` is relative to the mean variance."""
        threshold = tol * self.native.mean_variance(context) if tol else 0.0
        best: Clustering | None = None
        for start in starts:
            run = self.native.lloyd(start, max_iter, threshold, context)
            if best is None or run.cost < best.cost * (1 - 1e-12):
                best = run
        assert best is not None
        if not (math.isfinite(best.cost) and np.isfinite(best.centers).all()):
            raise ValueError(
                "The squared distances in X overflow float64: some values are too far from the others. "
                "Remove or replace them."
            )
        return best


def warn_if_clusters_are_missing(n_occupied: int, n_clusters: int) -> None:
    if n_occupied < n_clusters:
        warn(
            f"Number of distinct clusters ({n_occupied}) found smaller than n_clusters ({n_clusters}). "
            "X has too few distinct rows, or the iterations stopped too early.",
            ConvergenceWarning,
        )


def check_start(centers: MatrixLike, X: Matrix, k: int) -> FloatArray:
    if np.shape(centers) != (k, X.shape[1]):
        raise ValueError(
            f"init must give centres of shape (n_clusters, n_features) = {(k, X.shape[1])}, "
            f"got shape {np.shape(centers)}."
        )
    centers = check_matrix(centers.toarray() if sp.issparse(centers) else centers, "init", order="C")
    if np.abs(centers).max() > np.finfo(X.dtype).max:
        raise ValueError(f"init has values too large for {X.dtype}, the type of X.")
    return centers.astype(X.dtype, copy=False)
