"""k-means by repeated division, for very many clusters."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_bool, check_int, draw_seed, progress_label
from statblitz._base.typing import MatrixLike, RandomStateLike
from statblitz._geometry.points import Points, is_cosine, require_finite, warn_if_clusters_are_missing
from statblitz._input import check_sample_weight
from statblitz._numerics.empty_columns import without_empty_columns
from statblitz._runtime.context import native_context
from statblitz.cluster._base import CenterModel, with_empty_columns

_REPAIR_STEPS = 2


class HierarchicalKMeans(CenterModel):
    """k-means for thousands of clusters and more, at a fraction of the cost of `KMeans`.

    The rows are divided by k-means into about ``sqrt(n_clusters)`` parts, and each part among its share of
    the centres; above 16,384 clusters there are more levels. The result is a flat set of centres.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : {"euclidean", "cosine"}, default="euclidean"
        As in `KMeans`.
    balanced : bool, default=False
        Whether to give all clusters the same total weight, to within about two rows. A row's cluster is then
        not always that of its nearest centre.
    max_iter : int, default=4
        The most iterations in each division.
    n_refine : int, default=0
        The most iterations of Lloyd's algorithm on all the centres at the end. They would undo the balance,
        so ``balanced`` needs 0.
    verbose : int or bool, default=0
        Shows the progress.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Equal to ``predict(X)`` unless ``balanced``.
    inertia_ : float
        As in `KMeans`, for the clusters in ``labels_``.
    n_iter_ : int
        The times that rows were given to their final clusters: once, and once more for each refinement.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.cluster import HierarchicalKMeans
    >>> X = np.random.default_rng(0).normal(size=(6000, 8))
    >>> model = HierarchicalKMeans(200, balanced=True, random_state=0).fit(X)
    >>> np.unique(np.bincount(model.labels_)).tolist()
    [30]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        balanced: bool = False,
        max_iter: int = 4,
        n_refine: int = 0,
        verbose: int | bool = 0,
        random_state: RandomStateLike = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.balanced = balanced
        self.max_iter = max_iter
        self.n_refine = n_refine
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: MatrixLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X, which may be sparse."""
        k = check_int("n_clusters", self.n_clusters, 1)
        cosine = is_cosine(self.metric)
        balanced = check_bool("balanced", self.balanced)
        max_iter = check_int("max_iter", self.max_iter, 1)
        n_refine = check_int("n_refine", self.n_refine, 0)
        if balanced and n_refine:
            raise ValueError(
                f"n_refine={n_refine} would undo the balance. Use n_refine=0 with balanced=True."
            )
        progress = progress_label(self.verbose, "hierarchical k-means")
        seed = draw_seed(self.random_state)
        with self._unchanged_on_failure():
            X, used = without_empty_columns(self._check_features(X, reset=True))
            points = Points(X, check_sample_weight(sample_weight, X.shape[0]), cosine=cosine)
            points.require_room_for(k)
            with native_context(progress=progress) as context:
                centers, labels = points.native.hierarchy(k, max_iter, balanced, seed, context)
                self.n_iter_ = 1
                if balanced:
                    cost = points.native.cost(centers, labels, context)
                    require_finite(cost, centers)
                else:
                    # The centres of other parts may take all of a centre's rows. More steps then move it.
                    for steps in (n_refine, _REPAIR_STEPS):
                        centers, labels, cost, n_iter, n_occupied = points.lloyd([centers], steps, 0, context)
                        self.n_iter_ += n_iter
                        if n_occupied == k:
                            break
                self.labels_ = points.all_labels(labels, centers, context)
            self.cluster_centers_ = with_empty_columns(centers, used, self.n_features_in_)
            self.inertia_, self._cosine = points.in_units(cost), cosine
            warn_if_clusters_are_missing(int(np.count_nonzero(np.bincount(labels))), k)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
