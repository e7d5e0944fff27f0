"""What every fitted set of centres can do."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import get_tags

from statblitz._base.estimator import Estimator
from statblitz._base.typing import FloatArray, IntArray, Matrix, MatrixLike
from statblitz._geometry.points import Points
from statblitz._input import check_features, check_matrix, check_sample_weight
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory


class CenterModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """An estimator whose fit is ``cluster_centers_``."""

    _needs_one_unit = True

    cluster_centers_: FloatArray

    def predict(self, X: MatrixLike) -> IntArray:
        """The index of the centre nearest to each row of X; the lowest one in a tie."""
        points, centers = self._against_centers(X)
        with native_context() as context:
            return points.native.assign(centers, context)

    def transform(self, X: MatrixLike) -> FloatArray:
        """The Euclidean distance from each row of X to each centre, of shape (n_samples, n_clusters)."""
        points, centers = self._against_centers(X)
        require_memory(
            len(points) * len(centers) * centers.itemsize,
            f"A matrix of {len(points):,} by {len(centers):,} distances",
            "Transform X in batches, or use predict.",
        )
        with native_context() as context:
            return points.native.distances(centers, context)

    def score(self, X: MatrixLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the weighted sum of the squared distances from the rows of X to their nearest centres."""
        points, centers = self._against_centers(X, sample_weight)
        with native_context() as context:
            return -points.inertia(points.lloyd([centers], 0, 0, context))

    def _check_features(self, X: MatrixLike, *, reset: bool) -> Matrix:
        takes_sparse = get_tags(self).input_tags.sparse
        return check_features(self, X, reset=reset, sparse="csr" if takes_sparse else None, order="C")

    def _against_centers(
        self, X: MatrixLike, sample_weight: ArrayLike | None = None
    ) -> tuple[Points, FloatArray]:
        X = self._check_features(X, reset=False)
        centers = check_matrix(self.cluster_centers_, "cluster_centers_", order="C")
        if centers.shape[1] != X.shape[1]:
            raise ValueError(f"cluster_centers_ has {centers.shape[1]} columns, but X has {X.shape[1]}.")
        dtype = np.result_type(X.dtype, centers.dtype)
        centers = centers.astype(dtype, copy=False)
        weights = check_sample_weight(sample_weight, X.shape[0])
        return Points(X.astype(dtype, copy=False), weights, centers), centers

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
