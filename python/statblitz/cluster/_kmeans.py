"""Lloyd's algorithm."""

from typing import Any, Self

from numpy.typing import ArrayLike

from statblitz._base.parameters import (
    check_bool,
    check_choice,
    check_float,
    check_generator,
    check_int,
    progress_label,
)
from statblitz._base.typing import MatrixLike, RandomStateLike
from statblitz._geometry.points import Points, is_cosine, warn_if_clusters_are_missing
from statblitz._input import check_sample_weight
from statblitz._numerics.empty_columns import without_empty_columns
from statblitz._runtime.context import native_context
from statblitz._runtime.device import Device
from statblitz.cluster._base import with_empty_columns
from statblitz.cluster._starts import SeededModel


class KMeans(SeededModel):
    """k-means by Lloyd's algorithm, with the interface of scikit-learn's ``KMeans``.

    Minimises ``sum_i w_i min_j |x_i - c_j|^2`` locally. Every iteration gives each row the centre that is
    nearest in float64 arithmetic; bounds skip the rows and centres that cannot change that answer.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "k-means||", "k-means#", "random"}, array or callable, default="k-means++"
        A seeding (see `kmeans_plusplus`, `kmeans_parallel` and `kmeans_sharp`), centres of shape
        (n_clusters, n_features), or ``init(X, n_clusters, random_state=RandomState)`` that returns them.
        From 32 clusters, "k-means++" draws many centres in each pass and judges them on a sample.
    n_init : int or "auto", default="auto"
        The number of starts, of which the best is kept. "auto" is 10 for "random" or a callable, else 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        A run stops once the centres' total squared movement is at most ``tol`` times the mean variance of the
        features.
    verbose : int or bool, default=0
        Shows a count of the iterations.
    random_state : int, Generator, RandomState or None
    copy_x : bool, default=True
        A hint that is not needed: X is never modified.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        A hint that is not needed: both give the same iterates, and bounds are always used.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" minimises ``sum_i w_i min_j (1 - cos(x_i, c_j))``, with centres of unit length. A row of
        zeros is at distance 1 from every centre: it gets label 0 and moves none.
    device : {"cpu", "cuda"}, optional
        By default, where X is. "cuda" needs the ``gpu`` extra, and dense rows.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Always equal to ``predict(X)``.
    inertia_ : float
        The weighted sum of the squared Euclidean distances, or the cosine distances, to the nearest centres.
    n_iter_ : int
        The iterations of the best run.

    Examples
    --------
    >>> from statblitz.cluster import KMeans
    >>> model = KMeans(2, init=[[0, 0], [9, 9]]).fit([[0, 0], [0, 2], [8, 8], [8, 10]])
    >>> model.labels_.tolist(), model.inertia_
    ([0, 0, 1, 1], 4.0)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int | bool = 0,
        random_state: RandomStateLike = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        device: Device = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.device = device

    def fit(self, X: MatrixLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X, which may be sparse. A weight counts as that many copies of its row."""
        k = check_int("n_clusters", self.n_clusters, 1)
        n_init = self._count_starts()
        max_iter = check_int("max_iter", self.max_iter, 1)
        tol = check_float("tol", self.tol, 0)
        progress = progress_label(self.verbose, "k-means")
        rng = check_generator(self.random_state)
        check_bool("copy_x", self.copy_x)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        cosine = is_cosine(self.metric)
        with self._unchanged_on_failure(), self._using_device(X) as on_gpu:
            X = self._check_features(X, reset=True, on_gpu=on_gpu)
            X, used = without_empty_columns(X) if isinstance(self.init, str) else (X, None)
            tol *= X.shape[1] / self.n_features_in_  # it is relative to the mean variance of all columns
            points = Points(X, check_sample_weight(sample_weight, X.shape[0]), cosine=cosine)
            points.require_room_for(k)
            with native_context(progress=progress) as context:
                starts = (self._start(X, points, k, rng, context) for _ in range(n_init))
                best = points.lloyd(starts, max_iter, tol, context)
                self.labels_ = points.all_labels(best.labels, best.centers, context)
            self.cluster_centers_ = with_empty_columns(best.centers, used, self.n_features_in_)
            self.inertia_, self.n_iter_, self._cosine = points.inertia(best), best.n_iter, cosine
            warn_if_clusters_are_missing(best.n_occupied, k)
        return self
