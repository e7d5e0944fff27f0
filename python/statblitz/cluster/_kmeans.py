"""Lloyd's algorithm."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import (
    check_bool,
    check_choice,
    check_float,
    check_generator,
    check_int,
    progress_label,
)
from statblitz._base.typing import FloatArray, Matrix, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._geometry.points import Points, check_start, warn_if_clusters_are_missing
from statblitz._input import as_table, check_sample_weight
from statblitz._numerics.empty_columns import without_empty_columns
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz.cluster._base import CenterModel
from statblitz.cluster._seeding import SEEDINGS


class KMeans(CenterModel):
    """k-means by Lloyd's algorithm, with the interface of scikit-learn's ``KMeans``.

    Minimises ``sum_i w_i min_j |x_i - c_j|^2`` locally. Every iteration gives each row the centre that is
    nearest in float64 arithmetic; bounds skip the rows and centres that cannot change that answer.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "k-means||", "k-means#", "random"}, array or callable, default="k-means++"
        A seeding (see `kmeans_plusplus`, `kmeans_parallel` and `kmeans_sharp`), centres of shape
        (n_clusters, n_features), or ``init(X, n_clusters, random_state=RandomState)`` that returns them.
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

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Always equal to ``predict(X)``.
    inertia_ : float
        The weighted sum of the squared distances to the nearest centres.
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
        with self._unchanged_on_failure():
            source, X = X, self._check_features(X, reset=True)
            n_features = X.shape[1]
            X, used = without_empty_columns(X) if isinstance(self.init, str) else (X, None)
            tol *= X.shape[1] / n_features  # it is relative to the mean variance of all columns
            points = Points(X, check_sample_weight(sample_weight, X.shape[0]))
            points.require_room_for(k)
            points.limit_copies(source)

            with native_context(progress=progress) as context:
                best = points.lloyd(self._starts(X, points, k, n_init, rng, context), max_iter, tol, context)
                labels = best.labels
                if points.kept is not None:
                    labels = Points(X, reference=best.centers).native.assign(best.centers, context)
            self.cluster_centers_ = best.centers
            if used is not None:
                require_memory(
                    X.dtype.itemsize * k * n_features,
                    f"Holding {k} dense centres",
                    "Use fewer clusters or fewer features.",
                )
                self.cluster_centers_ = np.zeros((k, n_features), X.dtype)
                self.cluster_centers_[:, used] = best.centers
            self.labels_ = labels
            self.inertia_ = points.inertia(best)
            self.n_iter_ = best.n_iter
            warn_if_clusters_are_missing(best.n_occupied, k)
        return self

    def _count_starts(self) -> int:
        named = isinstance(self.init, str)
        if named:
            check_choice("init", self.init, SEEDINGS)
        if isinstance(self.n_init, str):
            check_choice("n_init", self.n_init, ("auto",))
            return 10 if callable(self.init) or (named and self.init == "random") else 1
        n_init = check_int("n_init", self.n_init, 1)
        if named or callable(self.init) or n_init == 1:
            return n_init
        message = f"Explicit initial center position passed: performing only one init, not n_init={n_init}."
        warn(message, RuntimeWarning)
        return 1

    def _starts(
        self, X: Matrix, points: Points, k: int, n_init: int, rng: np.random.Generator, context: Context
    ) -> Iterator[FloatArray]:
        for _ in range(n_init):
            if isinstance(self.init, str):
                yield SEEDINGS[self.init](points, k, rng, context)
            elif callable(self.init):
                yield check_start(
                    self.init(X, k, random_state=np.random.RandomState(rng.integers(2**32))), X, k
                )
            else:
                yield check_start(self._given_centers(), X, k)

    def _given_centers(self) -> MatrixLike:
        """A frame of centres is matched to X's columns by name."""
        table, names = as_table(self.init, "init"), self._schema.names
        if names and table.names and set(table.names) == set(names):
            return table.select([table.names.index(name) for name in names])
        return self.init

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
