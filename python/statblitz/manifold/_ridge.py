"""Ridges of a kernel density estimate."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import Estimator
from statblitz._base.parameters import check_float, check_int, draw_seed
from statblitz._base.typing import BoolArray, FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._geometry.neighbors import Neighbors
from statblitz._input import check_features, check_matrix, check_sample_weight
from statblitz._runtime.context import native_context
from statblitz._statblitz import geometry as core

_MAX_FEATURES = 32
_UNSETTLED_SHARE = 0.01


def _gaps(X: FloatArray, Y: FloatArray) -> FloatArray:
    """The distance from each row of X to the set Y."""
    return Neighbors(Y).nearest(1, X)[0][:, 0]


def hausdorff_distance(X: MatrixLike, Y: MatrixLike) -> float:
    """The least r such that each row of either set has a row of the other within the Euclidean distance r.

    Parameters
    ----------
    X : array-like of shape (n, d)
    Y : array-like of shape (m, d)

    Examples
    --------
    >>> from statblitz.manifold import hausdorff_distance
    >>> hausdorff_distance([[0, 0], [3, 4]], [[0, 0]])
    5.0
    """
    X, Y = (check_matrix(rows, name, order="C").astype(np.float64) for rows, name in ((X, "X"), (Y, "Y")))
    if X.shape[1] != Y.shape[1]:
        raise ValueError(f"X and Y must have the same columns, but have {X.shape[1]} and {Y.shape[1]}.")
    return float(max(_gaps(X, Y).max(), _gaps(Y, X).max()))


class _Climb(NamedTuple):
    positions: FloatArray
    log_sums: FloatArray
    n_iter: IntArray
    settled: BoolArray
    on_ridge: BoolArray


class DensityRidge(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Filaments, sheets or modes of a Gaussian kernel density, by subspace-constrained mean shift.

    A point is on a ridge of dimension r if the density is highest there along the ``n_features - r``
    directions in which its logarithm curves down most. Each row moves by the part of its mean shift that lies
    in those directions, until that part vanishes.

    Parameters
    ----------
    dimension : int, default=1
        0 gives modes, 1 curves and 2 surfaces. It must be below ``n_features``, which is at most 32.
    bandwidth : float, optional
        The kernel's standard deviation. The default is Silverman's rule,
        ``s * (4 / ((d + 2) n))**(1 / (d + 4))``, with ``s**2`` the mean variance of the d features.
    threshold : float, default=0.05
        Rows at which the density is below this share of its largest value start no ridge point.
    n_resamples : int, default=0
        The resamples from which ``uncertainty_`` is estimated. Each costs about one fit.
    cutoff : float, default=5.0
        Sums leave out the rows more than this many bandwidths away, which a spatial index then never visits.
        Far from all rows, they reach farther.
    tol : float, default=1e-4
        A point stops once its step is at most this many bandwidths. Below 1e-5, all sums are in float64.
    max_iter : int, default=1000
    random_state : int, Generator, RandomState or None
        Draws the resamples.
    n_jobs : int, optional

    Attributes
    ----------
    ridge_points_ : ndarray of shape (n_points, n_features)
        Where the rows above the threshold stopped, without those that did not settle or are in no crest.
    source_rows_ : ndarray of shape (n_points,)
        The row from which each one started.
    density_ : ndarray of shape (n_points,)
    bandwidth_ : float
    n_iter_ : int
        The most steps that a row took.
    uncertainty_ : ndarray of shape (n_points,)
        The root mean squared distance from each ridge point to the resamples' ridges. Needs ``n_resamples``.
    bootstrap_distances_ : ndarray of shape (n_resamples,)
        The Hausdorff distance from the ridge to each resample's. A quantile is the radius of a confidence
        band for the ridge of the smoothed density.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.manifold import DensityRidge
    >>> rng = np.random.default_rng(0)
    >>> angle = rng.uniform(0, 2 * np.pi, 2000)
    >>> X = np.column_stack([np.cos(angle), np.sin(angle)]) + 0.1 * rng.normal(size=(2000, 2))
    >>> ridge = DensityRidge().fit(X).ridge_points_
    >>> print(np.abs(np.hypot(*ridge.T) - 1).max() < 0.1)
    True
    """

    _needs_one_unit = True

    def __init__(
        self,
        dimension: int = 1,
        *,
        bandwidth: float | None = None,
        threshold: float = 0.05,
        n_resamples: int = 0,
        cutoff: float = 5.0,
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.dimension = dimension
        self.bandwidth = bandwidth
        self.threshold = threshold
        self.n_resamples = n_resamples
        self.cutoff = cutoff
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: MatrixLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the ridges of the rows of X. A weight counts as that many copies of its row."""
        threshold = check_float("threshold", self.threshold, 0, 1)
        n_resamples = check_int("n_resamples", self.n_resamples, 0, 10**6)
        check_float("cutoff", self.cutoff, 2, 37)
        check_float("tol", self.tol, above=0)
        check_int("max_iter", self.max_iter, 1)
        # A stream of its own: with the seed that also drew X, counts would follow the rows' positions.
        rng = np.random.default_rng(draw_seed(self.random_state))
        with self._unchanged_on_failure():
            X = check_features(self, X, reset=True, order="C")
            n, d = X.shape
            if check_int("dimension", self.dimension, 0) >= d:
                raise ValueError(f"dimension must be below n_features = {d}, got {self.dimension}.")
            if d > _MAX_FEATURES:
                raise ValueError(
                    f"X has {d} features, but at most {_MAX_FEATURES} are allowed. Reduce them with PCA."
                )
            weights = check_sample_weight(sample_weight, n)
            rows = np.arange(n) if weights is None else np.flatnonzero(weights)
            weights = np.ones(n) if weights is None else weights[rows]
            size = max(weights.sum(), len(rows))  # fractions do not make a sample smaller than its rows
            self._shares = weights / weights.sum()
            self._origin = np.median(X[rows], axis=0).astype(np.float64)
            self.bandwidth_ = self._choose_bandwidth(X[rows] - self._origin, size)
            self._points = (X[rows] - self._origin) / self.bandwidth_

            log_sums = (
                self._climb(self._points, self._shares, 0).log_sums if threshold else np.zeros(len(rows))
            )
            is_dense = np.exp(log_sums - log_sums.max()) >= threshold
            climb = self._climb(self._points[is_dense], self._shares, self.max_iter)
            self._warn_if_unsettled(climb)
            ridge = climb.positions[climb.on_ridge]
            self.ridge_points_ = (ridge * self.bandwidth_ + self._origin).astype(X.dtype)
            self.source_rows_ = rows[is_dense][climb.on_ridge]
            log_volume = d * np.log(self.bandwidth_ * np.sqrt(2 * np.pi))
            with np.errstate(over="ignore"):
                self.density_ = np.exp(climb.log_sums[climb.on_ridge] - log_volume)
            self.n_iter_ = min(int(climb.n_iter.max()), self.max_iter)
            for name in ("uncertainty_", "bootstrap_distances_"):
                self.__dict__.pop(name, None)
            if n_resamples:
                self._bootstrap(ridge, round(min(size, 1e18)), rng)
        return self

    def _choose_bandwidth(self, X: FloatArray, size: float) -> float:
        if self.bandwidth is not None:
            return check_float("bandwidth", self.bandwidth, above=0)
        if not (unit := np.abs(X).max()):
            raise ValueError("X is 1 sample, or copies of one, so no rule gives a bandwidth. Pass one.")
        d, deviations = X.shape[1], X / unit - self._shares @ (X / unit)
        spread = unit * np.sqrt(np.mean(self._shares @ deviations**2))
        return float(spread * (4 / ((d + 2) * size)) ** (1 / (d + 4)))

    def _climb(self, starts: FloatArray, weights: FloatArray, max_iter: int) -> _Climb:
        """All in bandwidths from the origin."""
        positions, present = np.array(starts, order="C"), weights > 0
        with native_context(self.n_jobs) as context:
            found = core.climb_to_ridge(
                self._points[present],
                weights[present],
                positions,
                dimension=self.dimension,
                max_iter=max_iter,
                tol=self.tol,
                cutoff=self.cutoff,
                context=context,
            )
        settled = found.n_iter <= max_iter
        return _Climb(positions, found.log_sums, found.n_iter, settled, settled & (found.curvatures < 0))

    def _warn_if_unsettled(self, climb: _Climb) -> None:
        """Where two curvatures are equal, the directions flip and a few rows may circle for ever."""
        if (unsettled := np.count_nonzero(~climb.settled)) > _UNSETTLED_SHARE * len(climb.settled):
            message = f"{unsettled} of {len(climb.settled)} rows reached no ridge. Raise max_iter or tol."
            warn(message, ConvergenceWarning)

    def _bootstrap(self, ridge: FloatArray, size: int, rng: np.random.Generator) -> None:
        """Each resample's ridge is traced from the ridge points, so that both are sampled alike."""
        squares, distances = np.zeros(len(ridge)), np.full(self.n_resamples, np.inf)
        for b in range(self.n_resamples):
            climb = self._climb(ridge, rng.multinomial(size, self._shares) / size, self.max_iter)
            if (other := climb.positions[climb.on_ridge]).size:
                gaps = _gaps(ridge, other)
                squares += gaps**2
                distances[b] = max(gaps.max(), _gaps(other, ridge).max())
            else:
                squares += np.inf
        self.uncertainty_ = self.bandwidth_ * np.sqrt(squares / self.n_resamples)
        self.bootstrap_distances_ = self.bandwidth_ * distances

    def transform(self, X: MatrixLike) -> FloatArray:
        """Move each row of X, such as a point of a grid, to a ridge. The threshold does not apply."""
        check_is_fitted(self)
        X = check_features(self, X, reset=False, order="C")
        climb = self._climb((X - self._origin) / self.bandwidth_, self._shares, self.max_iter)
        self._warn_if_unsettled(climb)
        return (climb.positions * self.bandwidth_ + self._origin).astype(X.dtype, copy=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
