"""Ways to choose the centres from which Lloyd's iterations start."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_float, check_generator, check_int, draw_seed
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._geometry.points import Points, Start
from statblitz._input import check_matrix, check_sample_weight, check_vector
from statblitz._runtime.context import native_context
from statblitz._statblitz import Context
from statblitz._statblitz.cluster import Clustering

_OVERSAMPLING, _ROUNDS = 2.0, 5
_MAX_TRIALS = 10_000
_LEAST_BATCHED = 32


def _greedy_trials(k: int) -> int:
    return 2 + int(math.log(k))


def sharp_draws(k: int) -> int:
    """How many rows k-means# draws in each of its k rounds."""
    return max(1, math.ceil(3 * math.log(k)))


def seed_plusplus(points: Points, k: int, rng: np.random.Generator, context: Context) -> Start:
    """Greedy k-means++: the exact form for a few centres, and the batched one for many."""
    if k < _LEAST_BATCHED:
        return Start(points.rows(points.native.plusplus(k, _greedy_trials(k), draw_seed(rng), context)))
    seeds = points.native.batched_plusplus(k, None, draw_seed(rng), context)
    return Start(points.rows(seeds.rows), seeds.labels)


def best_of_restarts(
    points: Points, k: int, n_init: int, rng: np.random.Generator, context: Context
) -> Clustering:
    """The best of several runs of greedy k-means++ and Lloyd's iterations."""
    return points.lloyd((seed_plusplus(points, k, rng, context) for _ in range(n_init)), 300, 0, context)


def _recluster(
    points: Points, candidates: IntArray, k: int, rng: np.random.Generator, context: Context
) -> Start:
    """k centres for the candidate rows, each weighted by the points that are nearest to it."""
    rows = points.rows(candidates)
    summary = Points(
        rows, points.cell_weights(points.native.assign(rows, context), len(rows)), cosine=points.cosine
    )
    if len(summary) <= k:
        return Start(summary.rows(np.arange(k) % len(summary)))
    return Start(best_of_restarts(summary, k, 1, rng, context).centers)


def _seed_parallel(
    points: Points,
    k: int,
    rng: np.random.Generator,
    context: Context,
    oversampling: float = _OVERSAMPLING,
    n_rounds: int = _ROUNDS,
) -> Start:
    candidates = points.native.parallel(k, n_rounds, oversampling * k, draw_seed(rng), context)
    return _recluster(points, candidates, k, rng, context)


def _seed_sharp(points: Points, k: int, rng: np.random.Generator, context: Context) -> Start:
    return _recluster(
        points, points.native.sharp(k, sharp_draws(k), draw_seed(rng), context), k, rng, context
    )


def _seed_random(points: Points, k: int, rng: np.random.Generator, context: Context) -> Start:
    chances = None if points.weights is None else points.weights / points.weights.sum()
    return Start(points.rows(rng.choice(len(points), k, replace=False, p=chances)))


SEEDINGS: dict[str, Callable[[Points, int, np.random.Generator, Context], Start]] = {
    "k-means++": seed_plusplus,
    "k-means||": _seed_parallel,
    "k-means#": _seed_sharp,
    "random": _seed_random,
}


def _check_problem(X: MatrixLike, n_clusters: int, sample_weight: ArrayLike | None) -> tuple[Points, int]:
    k = check_int("n_clusters", n_clusters, 1)
    matrix = check_matrix(X, sparse="csr", order="C", narrow=True)
    points = Points(matrix, check_sample_weight(sample_weight, matrix.shape[0]))
    points.require_room_for(k)
    return points, k


def kmeans_plusplus(
    X: MatrixLike,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    x_squared_norms: ArrayLike | None = None,
    random_state: RandomStateLike = None,
    n_local_trials: int | None = None,
) -> tuple[FloatArray, IntArray]:
    """Choose starting centres by k-means++.

    Each centre is a row drawn in proportion to its weight times its squared distance to the nearest centre
    so far. The greedy form draws several and keeps the one that lowers the cost most.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array-like of shape (n_samples,), optional
    x_squared_norms : array-like of shape (n_samples,), optional
        A hint that is not needed.
    random_state : int, Generator, RandomState or None
    n_local_trials : int, optional
        The draws for each centre, at most 10,000. 1 gives plain k-means++; the default is ``2 + log(k)``.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)
        The rows of X that the centres are.

    Examples
    --------
    >>> from statblitz.cluster import kmeans_plusplus
    >>> centers, indices = kmeans_plusplus([[0], [0], [5], [5]], 2, random_state=0)
    >>> sorted(centers.ravel().tolist())
    [0.0, 5.0]
    """
    points, k = _check_problem(X, n_clusters, sample_weight)
    if x_squared_norms is not None:
        check_vector(x_squared_norms, "x_squared_norms", np.shape(X)[0])
    trials = (
        _greedy_trials(k)
        if n_local_trials is None
        else check_int("n_local_trials", n_local_trials, 1, _MAX_TRIALS)
    )
    with native_context() as context:
        indices = points.native.plusplus(k, trials, draw_seed(random_state), context)
    return points.rows(indices), points.original_indices(indices)


def kmeans_parallel(
    X: MatrixLike,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    oversampling: float = _OVERSAMPLING,
    n_rounds: int = _ROUNDS,
    random_state: RandomStateLike = None,
) -> FloatArray:
    """Choose starting centres by k-means||, which needs a few passes over X and not one for each centre.

    Each round takes every row independently, in proportion to its weight times its squared distance to the
    rows taken so far. Those rows, weighted by the rows nearest to them, are then clustered.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array-like of shape (n_samples,), optional
    oversampling : float, default=2.0
        A round takes about ``oversampling * n_clusters`` rows.
    n_rounds : int, default=5
        If these leave fewer than ``n_clusters`` rows, k-means++ draws the rest.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        Weighted means of rows of X.

    Examples
    --------
    >>> from statblitz.cluster import kmeans_parallel
    >>> sorted(kmeans_parallel([[0], [0], [5], [5]], 2, random_state=0).ravel().tolist())
    [0.0, 5.0]
    """
    points, k = _check_problem(X, n_clusters, sample_weight)
    oversampling = check_float("oversampling", oversampling, above=0)
    n_rounds = check_int("n_rounds", n_rounds, 1)
    with native_context() as context:
        return _seed_parallel(
            points, k, check_generator(random_state), context, oversampling, n_rounds
        ).centers


def kmeans_sharp(
    X: MatrixLike,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    random_state: RandomStateLike = None,
) -> tuple[FloatArray, IntArray]:
    """Choose about ``3 k log(k)`` centres by k-means#.

    Each of k rounds draws ``ceil(3 log(k))`` rows as k-means++ draws one. With constant probability their
    cost is within a constant factor of the best cost of k centres. ``KMeans(init="k-means#")`` reduces them
    to k by weighted clustering.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
        The k above.
    sample_weight : array-like of shape (n_samples,), optional
    random_state : int, Generator, RandomState or None

    Returns
    -------
    centers : ndarray of shape (n_centers, n_features)
        A row that is drawn twice appears once.
    indices : ndarray of shape (n_centers,)
        The rows of X that the centres are.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.cluster import kmeans_sharp
    >>> X = np.random.default_rng(0).normal(size=(10_000, 2))
    >>> kmeans_sharp(X, 5, random_state=0)[0].shape
    (25, 2)
    """
    points, k = _check_problem(X, n_clusters, sample_weight)
    with native_context() as context:
        indices = points.native.sharp(k, sharp_draws(k), draw_seed(random_state), context)
    return points.rows(indices), points.original_indices(indices)
