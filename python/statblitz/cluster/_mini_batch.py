"""k-means by steps on small batches of rows."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import (
    check_bool,
    check_float,
    check_generator,
    check_int,
    draw_seed,
    progress_label,
)
from statblitz._base.typing import FloatArray, IntArray, Matrix, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._geometry.points import Points
from statblitz._input import check_sample_weight, check_vector
from statblitz._numerics.empty_columns import without_empty_columns
from statblitz._runtime.context import native_context
from statblitz._statblitz import Context
from statblitz._statblitz.cluster import MiniBatchFit
from statblitz.cluster._base import with_empty_columns
from statblitz.cluster._starts import SeededModel

_FOREVER = 2**62


class MiniBatchKMeans(SeededModel):
    """Mini-batch k-means, with the interface of scikit-learn's ``MiniBatchKMeans``.

    Each step gives a batch of rows to their nearest centres, and moves each centre to the mean of all the
    rows that it has ever been given.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "k-means||", "k-means#", "random"}, array or callable, default="k-means++"
        As in `KMeans`, on ``init_size`` rows.
    max_iter : int, default=100
        The most passes' worth of rows that `fit` draws.
    batch_size : int, default=1024
    verbose : int or bool, default=0
        Shows a count of the steps.
    compute_labels : bool, default=True
        Whether to label the rows and measure their inertia at the end.
    random_state : int, Generator, RandomState or None
    tol : float, default=0.0
        Unless it is 0, `fit` stops once a step's total squared movement is at most ``tol`` times the mean
        variance of the features.
    max_no_improvement : int or None, default=10
        `fit` stops after this many steps in a row that do not lower the smoothed inertia.
    init_size : int, optional
        The default is ``3 * batch_size``, or ``3 * n_clusters`` if that would be fewer rows than clusters.
    n_init : int or "auto", default="auto"
        The number of starts, of which only the best is iterated. "auto" is 3 for "random" or a callable,
        else 1.
    reassignment_ratio : float, default=0.01
        A centre that has been given less than this share of the busiest one's rows moves to a random row.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Of the rows last fitted, if ``compute_labels``.
    inertia_ : float
        Of those rows. Without ``compute_labels``, `fit` estimates it from the last batches.
    n_iter_ : int
        The passes' worth of rows that `fit` drew.
    n_steps_ : int

    Examples
    --------
    >>> from statblitz.cluster import MiniBatchKMeans
    >>> model = MiniBatchKMeans(2, init=[[0], [9]]).partial_fit([[0], [2], [8]]).partial_fit([[4], [10]])
    >>> model.cluster_centers_.ravel().tolist()
    [2.0, 9.0]
    """

    labels_: IntArray

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int | bool = 0,
        compute_labels: bool = True,
        random_state: RandomStateLike = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio

    def fit(self, X: MatrixLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X, which may be sparse. Batches are drawn in proportion to the weights."""
        k, ratio = self._check_step_parameters()
        max_iter = check_int("max_iter", self.max_iter, 1)
        tol = check_float("tol", self.tol, 0)
        patience = self.max_no_improvement
        patience = _FOREVER if patience is None else check_int("max_no_improvement", patience, 0)
        progress = progress_label(self.verbose, "mini-batch k-means")
        rng = check_generator(self.random_state)
        with self._unchanged_on_failure():
            X = self._check_features(X, reset=True)
            X, used = without_empty_columns(X) if isinstance(self.init, str) else (X, None)
            tol *= X.shape[1] / self.n_features_in_  # it is relative to the mean variance of all columns
            weights = check_sample_weight(sample_weight, X.shape[0])
            points = Points(X, weights)
            batch_size = min(self.batch_size, len(points))
            with native_context(progress=progress) as context:
                start = self._best_start(points, k, rng, context)
                self._seed = draw_seed(rng)
                fit = points.native.mini_batches(
                    start,
                    np.zeros(k),
                    batch_size=batch_size,
                    max_steps=min(max_iter * len(points) // batch_size, _FOREVER),
                    patience=patience,
                    tol=tol * points.native.mean_variance(context) if tol else 0.0,
                    reassignment_ratio=ratio,
                    seed=self._seed,
                    context=context,
                )
                self._record(fit, points, context)
            if not self.compute_labels:
                total = len(points) if points.weights is None else float(points.weights.sum())
                self.inertia_ = points.in_units(fit.mean_cost * total)
            self.cluster_centers_ = with_empty_columns(fit.centers, used, self.n_features_in_)
            # Later batches count by their weights, so a drawn row counts as one of the mean weight.
            self._counts = fit.counts * (
                1 if points.weights is None else points.weights.mean() * points.weight_unit
            )
            self.n_steps_, self.n_iter_ = fit.n_steps, math.ceil(fit.n_steps * batch_size / len(points))
        return self

    def partial_fit(self, X: MatrixLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Take one step with all the rows of X. The first call also seeds the centres from them."""
        k, ratio = self._check_step_parameters()
        counts: FloatArray
        first = not self.__sklearn_is_fitted__()
        with self._unchanged_on_failure(), native_context() as context:
            X = self._check_features(X, reset=first)
            weights = check_sample_weight(sample_weight, X.shape[0])
            if first:
                rng, points = check_generator(self.random_state), Points(X, weights)
                centers, counts = self._best_start(points, k, rng, context), np.zeros(k)
                self._seed, self._since_reassignment, self.n_steps_ = draw_seed(rng), 0, 0
            else:
                centers = self._checked_centers(X)
                if len(centers) != k:
                    raise ValueError(
                        f"n_clusters is {k}, but the model has {len(centers)} centres. Call fit."
                    )
                points, counts = Points(X, weights, centers), check_vector(self._counts, "counts", k)
            self.n_steps_ += 1
            seed = (self._seed + self.n_steps_) % 2**64
            fit = points.native.one_batch(
                centers, counts / points.weight_unit, self._since_reassignment, ratio, seed, context
            )
            self._record(fit, points, context)
            self.cluster_centers_, self._counts = fit.centers, fit.counts * points.weight_unit
        return self

    def _check_step_parameters(self) -> tuple[int, float]:
        check_int("batch_size", self.batch_size, 1)
        check_bool("compute_labels", self.compute_labels)
        if self.init_size is not None:
            check_int("init_size", self.init_size, 1)
        return check_int("n_clusters", self.n_clusters, 1), check_float(
            "reassignment_ratio", self.reassignment_ratio, 0
        )

    def _record(self, fit: MiniBatchFit, points: Points, context: Context) -> None:
        if not np.isfinite(fit.centers).all():
            raise ValueError("The sums of the rows of X overflow. Rescale X or the weights.")
        self._since_reassignment = fit.since_reassignment
        for name in ("labels_", "inertia_"):
            self.__dict__.pop(name, None)
        if self.compute_labels:
            final = points.lloyd([fit.centers], 0, 0, context)
            self.labels_, self.inertia_ = (
                points.all_labels(final.labels, final.centers, context),
                points.inertia(final),
            )

    def _best_start(self, points: Points, k: int, rng: np.random.Generator, context: Context) -> FloatArray:
        n_init = self._count_starts(of_random=3)
        points.require_room_for(k)
        size = 3 * min(self.batch_size, len(points)) if self.init_size is None else self.init_size
        if size < k and self.init_size is not None:
            warn(
                f"init_size={size} should be larger than n_clusters={k}. Using up to {3 * k} rows.",
                RuntimeWarning,
            )
        size = min(size if size >= k else 3 * k, len(points))

        def draw() -> tuple[Matrix, Points]:
            rows = np.sort(rng.choice(len(points), size, replace=False))
            X = points.X[points.original_indices(rows)].astype(points.dtype, copy=False)
            return X, Points(X, None if points.weights is None else points.weights[rows])

        starts = (self._start(*draw(), k, rng, context).centers for _ in range(n_init))
        return next(starts) if n_init == 1 else draw()[1].lloyd(starts, 0, 0, context).centers
