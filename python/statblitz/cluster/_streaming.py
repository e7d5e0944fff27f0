"""k-means in one pass and little memory."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from statblitz._base.parameters import check_int, draw_seed
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._geometry.points import Points, warn_if_clusters_are_missing
from statblitz._input import check_sample_weight, fitted_schema
from statblitz._runtime.context import native_context
from statblitz._statblitz import Context
from statblitz._statblitz.cluster import Clustering
from statblitz._storage import TrainingData
from statblitz.cluster._base import CenterModel
from statblitz.cluster._coreset_tree import FAN_IN, CoresetTree, Level, summary_size
from statblitz.cluster._seeding import best_of_restarts

_RESUMED_STEPS, _SEED_TRIALS = 5, 2


class StreamingKMeans(CenterModel):
    """k-means in one pass over data that need not fit in memory, in any order.

    Each block of rows is summarised by k-means#, as about ``3 k log(k)`` weighted means. Ten such summaries
    are summarised in turn, and so on, level by level. The centres are those of weighted
    k-means on all that is held. The result depends on the order of the rows but not on how calls of
    `partial_fit` divide them, and k-means#'s guarantee holds for every order. If centres were read earlier in
    the stream, k-means goes on from them, unless a trial from new seeds does better.

    Parameters
    ----------
    n_clusters : int, default=8
    block_size : int, optional
        The rows in a block and the most that any level holds; at least twice a summary. The default is ten
        summaries or 4,096, whichever is more. A tenfold stream needs room for ten more summaries.
    n_init : int, default=5
        The number of starts of the final k-means.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        After `partial_fit` or `merge`, computed when first needed.
    summary_ : tuple of ndarrays of shapes (n_points, n_features) and (n_points,)
        The weighted points that stand for the stream. They have its total weight and its mean.
    n_samples_seen_ : int
    labels_ : ndarray of shape (n_samples,)
        Only after `fit`, which reads X a second time for it.
    inertia_ : float
        Likewise.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.cluster import StreamingKMeans
    >>> rng = np.random.default_rng(0)
    >>> model = StreamingKMeans(3, random_state=0)
    >>> for center in (10, 20, 30):
    ...     model = model.partial_fit(rng.normal(center, size=(5000, 1)))
    >>> sorted(model.cluster_centers_.round().ravel().tolist())
    [10.0, 20.0, 30.0]
    """

    _levels = TrainingData[list[Level]](after="cluster_centers_")
    #: The centres that were last read, if rows have come since.
    _earlier: FloatArray | None = None

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        block_size: int | None = None,
        n_init: int = 5,
        random_state: RandomStateLike = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.block_size = block_size
        self.n_init = n_init
        self.random_state = random_state

    def fit(self, X: MatrixLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Forget any earlier stream, cluster the rows of X and label them."""
        k = self._check_parameters()[0]
        with self._unchanged_on_failure():
            X = self._check_features(X, reset=True)
            weights = check_sample_weight(sample_weight, len(X))
            points = Points(X, weights)
            points.require_room_for(k)
            self._start(X)
            self._absorb([(X if points.kept is None else X[points.kept], _positive(weights))], len(X))
            centers = self.cluster_centers_
            with native_context() as context:
                final = points.lloyd([centers], 0, 0, context)
                self.labels_: IntArray = points.all_labels(final.labels, final.centers, context)
            self.inertia_ = points.inertia(final)
        return self

    def partial_fit(self, X: MatrixLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Add any number of rows to the stream. If this raises, the model is as it was."""
        self._check_parameters()
        first = not self.__sklearn_is_fitted__()
        with self._unchanged_on_failure():
            X = self._check_features(X, reset=first)
            if sample_weight is not None and np.array_equal(sample_weight, np.zeros(len(X))):
                weights: FloatArray | None = np.zeros(len(X))  # a batch, unlike a fit, may have no weight
            else:
                weights = check_sample_weight(sample_weight, len(X))
            if first:
                self._start(X)
            self._absorb([(X if weights is None else X[weights > 0], _positive(weights))], len(X))
        return self

    def merge(self, other: "StreamingKMeans") -> Self:
        """Add the stream that ``other`` has seen to this one. ``other`` does not change."""
        if not isinstance(other, StreamingKMeans):
            raise TypeError(f"other must be a StreamingKMeans, got {type(other).__name__}.")
        check_is_fitted(other)
        k = self._check_parameters()[0]
        if other._stream_clusters < k:
            raise ValueError(f"other was summarised for n_clusters={other._stream_clusters}, fewer than {k}.")
        described = [name for name in ("n_features_in_", "feature_names_in_") if hasattr(other, name)]
        if not self.__sklearn_is_fitted__():
            self.__dict__.update({name: getattr(other, name) for name in described})
            self._schema = fitted_schema(other)
            self._start(other._levels[0][0])
        for name in described:
            if hasattr(self, name) and not np.array_equal(getattr(self, name), getattr(other, name)):
                raise ValueError(
                    f"The two streams differ in {name}: {getattr(self, name)} and {getattr(other, name)}."
                )
        fitted_schema(self).merged(fitted_schema(other))  # the columns must be of the same kinds
        self._absorb(other._levels, other.n_samples_seen_)
        return self

    @property
    def summary_(self) -> Level:
        check_is_fitted(self)
        points, weights = zip(*self._levels, strict=True)
        return np.concatenate(points), np.concatenate(weights)

    @property
    def cluster_centers_(self) -> FloatArray:
        check_is_fitted(self)
        if self._centers is None:
            k, n_init = self._stream_clusters, self._check_parameters()[2]
            rows, weights = self.summary_
            if len(rows) < k and len(self._levels) == 1:
                raise NotFittedError(f"n_samples={len(rows)} should be >= n_clusters={k}; stream more rows.")
            if len(rows) < k:  # the stream has so few distinct rows
                rows, weights = rows[np.arange(k) % len(rows)], np.ones(k)
            with native_context() as context:
                best = self._cluster(Points(rows, weights), n_init, context)
            self._centers: FloatArray | None = best.centers
            warn_if_clusters_are_missing(best.n_occupied, k)
        assert self._centers is not None
        return self._centers

    @cluster_centers_.setter
    def cluster_centers_(self, centers: FloatArray) -> None:
        self._centers = centers

    def _cluster(self, points: Points, n_init: int, context: Context) -> Clustering:
        k = self._stream_clusters
        if self._earlier is not None:
            resumed = points.lloyd([self._earlier.astype(points.X.dtype)], _RESUMED_STEPS, 0, context)
            # A new cluster far from the old ones would never draw a centre to itself, but it draws a seed.
            seed = (self._seed + self.n_samples_seen_) % 2**64
            seeds = points.rows(points.native.plusplus(k, _SEED_TRIALS, seed, context))
            if resumed.cost <= points.lloyd([seeds], 1, 0, context).cost and resumed.n_occupied == k:
                return resumed
        return best_of_restarts(points, k, n_init, np.random.default_rng(self._seed), context)

    def _check_parameters(self) -> tuple[int, int, int]:
        k = check_int("n_clusters", self.n_clusters, 1)
        block_size = max(4096, FAN_IN * summary_size(k))
        if self.block_size is not None:
            block_size = check_int("block_size", self.block_size, 2 * summary_size(k))
        return k, block_size, check_int("n_init", self.n_init, 1)

    def _start(self, X: FloatArray) -> None:
        self._seed = draw_seed(self.random_state)
        self._stream_clusters = int(self.n_clusters)
        self._levels = [(X[:0].copy(), np.zeros(0))]
        self._n_summaries = 0
        self._centers = self._earlier = None
        self.n_samples_seen_ = 0

    def _absorb(self, levels: Sequence[tuple[FloatArray, FloatArray | None]], n_samples: int) -> None:
        """Add each of ``levels`` to our level of the same height."""
        k, block_size, _ = self._check_parameters()
        if k != self._stream_clusters:
            raise ValueError(
                f"n_clusters changed from {self._stream_clusters} to {k} in mid-stream; call fit instead."
            )
        tree = CoresetTree(list(self._levels), k, block_size, self._seed, self._n_summaries)
        with native_context() as context:
            for height, (rows, weights) in enumerate(levels):
                tree.add(height, rows, weights, context)
        self._earlier = self._earlier if self._centers is None else self._centers
        self._levels, self._n_summaries, self._centers = tree.levels, tree.n_summaries, None
        self.n_samples_seen_ += n_samples
        for stale in ("labels_", "inertia_"):
            self.__dict__.pop(stale, None)

    def __sklearn_is_fitted__(self) -> bool:
        return "_levels" in vars(self)


def _positive(weights: FloatArray | None) -> FloatArray | None:
    return None if weights is None else weights[weights > 0]
