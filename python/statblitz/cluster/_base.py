"""What every fitted set of centres can do."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import get_tags

from statblitz._base.estimator import Estimator
from statblitz._base.typing import FloatArray, IntArray, Matrix, MatrixLike
from statblitz._geometry.points import Points, working_type
from statblitz._input import check_features, check_matrix, check_sample_weight, gpu_matrix
from statblitz._runtime.context import native_context
from statblitz._runtime.device import beside, is_on_gpu, using
from statblitz._runtime.memory import require_memory


def with_empty_columns(centers: FloatArray, used: IntArray | None, n_features: int) -> FloatArray:
    """Undoes ``without_empty_columns``."""
    if used is None:
        return centers
    require_memory(
        centers.itemsize * len(centers) * n_features,
        f"Holding {len(centers)} dense centres",
        "Use fewer clusters or fewer features.",
    )
    wide = np.zeros((len(centers), n_features), centers.dtype)
    wide[:, used] = centers
    return wide


class CenterModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """An estimator whose fit is ``cluster_centers_``."""

    _needs_one_unit = True
    #: Whether the fit was by the cosine metric.
    _cosine = False

    cluster_centers_: FloatArray

    def predict(self, X: MatrixLike) -> IntArray:
        """The index of the centre nearest to each row of X; the lowest one in a tie."""
        with self._using_device(X) as on_gpu, native_context() as context:
            points, centers = self._against_centers(X, on_gpu=on_gpu)
            labels = points.nearest(centers, context)
            return beside(labels, X) if on_gpu else labels

    def transform(self, X: MatrixLike) -> FloatArray:
        """The model's distance from each row of X to each centre, of shape (n_samples, n_clusters)."""
        with self._using_device(X) as on_gpu:
            points, centers = self._against_centers(X, on_gpu=on_gpu)
            if not (on_gpu and is_on_gpu(X)):
                require_memory(
                    points.X.shape[0] * len(centers) * points.dtype.itemsize,
                    f"A matrix of {points.X.shape[0]:,} by {len(centers):,} distances",
                    "Transform X in batches, or use predict.",
                )
            distances = self._distances(points, centers)
            return beside(distances, X) if on_gpu else distances

    def _distances(self, points: Points, centers: FloatArray) -> FloatArray:
        if not len(points):
            return np.ones((points.X.shape[0], len(centers)), points.dtype)
        with native_context() as context:
            distances = points.native.distances(centers, context)
        if self._cosine:
            distances *= distances
            distances /= 2
        return points.for_all_rows(distances, 1)

    def score(self, X: MatrixLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the inertia of the rows of X about their nearest centres."""
        with self._using_device(X) as on_gpu, native_context() as context:
            points, centers = self._against_centers(X, sample_weight, on_gpu)
            return -points.in_units(points.lloyd([centers], 0, 0, context).cost if len(points) else 0)

    def _using_device(self, X: MatrixLike) -> AbstractContextManager[bool]:
        return using(getattr(self, "device", "cpu"), X)

    def _check_features(self, X: MatrixLike, *, reset: bool, on_gpu: bool = False) -> Matrix:
        if on_gpu:
            return gpu_matrix(X, lambda rows: self._check_features(rows, reset=reset))
        # The models that take sparse rows leave all reading to the core, which also reads narrow types.
        in_core = get_tags(self).input_tags.sparse
        return check_features(
            self, X, reset=reset, sparse="csr" if in_core else None, order="C", narrow=in_core
        )

    def _checked_centers(self, X: Matrix) -> FloatArray:
        centers = check_matrix(self.cluster_centers_, "cluster_centers_", order="C")
        if centers.shape[1] != X.shape[1]:
            raise ValueError(f"cluster_centers_ has {centers.shape[1]} columns, but X has {X.shape[1]}.")
        return centers.astype(working_type(X, centers), copy=False)

    def _against_centers(
        self, X: MatrixLike, sample_weight: ArrayLike | None = None, on_gpu: bool = False
    ) -> tuple[Points, FloatArray]:
        X = self._check_features(X, reset=False, on_gpu=on_gpu)
        centers, weights = self._checked_centers(X), check_sample_weight(sample_weight, X.shape[0])
        return Points(X, weights, centers, cosine=bool(self._cosine)), centers

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
