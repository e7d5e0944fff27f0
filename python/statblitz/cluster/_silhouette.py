"""Rousseeuw's silhouette, in memory that is linear in the rows."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.metrics import pairwise_distances

from statblitz._base.parameters import check_generator, check_int, check_type
from statblitz._base.typing import FloatArray, IntArray, Matrix, MatrixLike, RandomStateLike
from statblitz._geometry.points import scaled_rows, working_type
from statblitz._input import check_matrix, number_groups
from statblitz._numerics.chunks import chunks
from statblitz._runtime.context import native_context
from statblitz._statblitz import cluster as core

Metric = str | Callable[..., float]
_FEW_ROWS = 100
_EUCLIDEAN, _MANHATTAN = ("euclidean", "l2"), ("manhattan", "l1", "cityblock")


def silhouette_samples(
    X: MatrixLike, labels: ArrayLike, *, metric: Metric = "euclidean", **kwds: Any
) -> FloatArray:
    """How much nearer each row is to its own cluster than to the next, from -1 to 1.

    With a the mean distance to the rest of the row's cluster, and b the least mean distance to another
    cluster, the silhouette is ``(b - a) / max(a, b)``. It is 0 for a row that is alone in its cluster.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        With ``metric="precomputed"``, the distances, of shape (n_samples, n_samples).
    labels : array-like of shape (n_samples,)
        There must be from 2 to ``n_samples - 1`` different ones.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan" and "cosine" are the quick ones. Any other is passed to scikit-learn's
        ``pairwise_distances``. Under "cosine", a row of zeros is at distance 1 from every other row.
    **kwds
        Further arguments of ``pairwise_distances``.

    Returns
    -------
    ndarray of shape (n_samples,)

    Examples
    --------
    >>> from statblitz.cluster import silhouette_samples
    >>> silhouette_samples([[0], [1], [5]], ["a", "a", "b"]).tolist()
    [0.8, 0.75, 0.0]
    """
    return silhouettes(*_check_problem(X, labels, metric), metric, **kwds)


def silhouette_score(
    X: MatrixLike,
    labels: ArrayLike,
    *,
    metric: Metric = "euclidean",
    sample_size: int | None = None,
    random_state: RandomStateLike = None,
    **kwds: Any,
) -> float:
    """The mean of `silhouette_samples`.

    Parameters
    ----------
    X, labels, metric, **kwds
        As in `silhouette_samples`.
    sample_size : int, optional
        Uses only this many rows, drawn without replacement.
    random_state : int, Generator, RandomState or None
        An integer or a RandomState draws the rows that it would in scikit-learn.

    Returns
    -------
    float

    Examples
    --------
    >>> from statblitz.cluster import silhouette_score
    >>> round(silhouette_score([[0], [1], [10], [11]], [0, 0, 1, 1]), 3)
    0.9
    """
    matrix, codes = _check_problem(X, labels, metric)
    rng = (
        check_generator(random_state) if not isinstance(random_state, np.random.RandomState) else random_state
    )
    if sample_size is not None:
        if isinstance(random_state, int | np.integer) and random_state < 2**32:
            rng = np.random.RandomState(random_state)
        rows = rng.permutation(len(codes))[: check_int("sample_size", sample_size, 1)]
        matrix = matrix[np.ix_(rows, rows)] if metric == "precomputed" else matrix[rows]
        codes = codes[rows]
    return float(silhouettes(matrix, codes, metric, **kwds).mean(dtype=np.float64))


def _check_problem(X: MatrixLike, labels: ArrayLike, metric: Metric) -> tuple[Matrix, IntArray]:
    if not callable(metric):
        check_type("metric", metric, str, "a name or a function")
    matrix = check_matrix(X, sparse="csr", order="C", allow_nan=metric == "nan_euclidean", narrow=True)
    n = matrix.shape[0]
    if metric == "precomputed":
        if matrix.shape != (n, n):
            raise ValueError(f"Precomputed distances must be square, but X has shape {matrix.shape}.")
        if np.abs(matrix.diagonal()).max() > 100 * np.finfo(working_type(matrix)).eps:
            raise ValueError(
                "The precomputed distance matrix contains non-zero elements on the diagonal. "
                "Use np.fill_diagonal(X, 0)."
            )
        if matrix.min() < 0:
            raise ValueError("Negative values in data: precomputed distances in X cannot be below 0.")
    return matrix, number_groups(labels, n, "labels")


def silhouettes(X: Matrix, labels: IntArray, metric: Metric, **kwds: Any) -> FloatArray:
    """`silhouette_samples` for a checked matrix and integer labels."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(codes):
        raise ValueError(
            f"Number of labels is {len(sizes)}. Valid values are 2 to n_samples - 1 (inclusive)."
        )
    plain = kwds.keys() <= {"n_jobs"}
    if plain and (metric in _EUCLIDEAN or (metric in _MANHATTAN and not sp.issparse(X))):
        own, other = _native_means(X, codes, len(sizes), metric in _MANHATTAN, kwds.get("n_jobs"))
    elif plain and metric == "cosine":
        own, other = _means(_cosine_sums(X, codes, sizes), codes, sizes)
    else:
        own, other = _means(_measured_sums(X, codes, len(sizes), metric, kwds), codes, sizes)
    larger = np.maximum(own, other)
    if not np.isfinite(larger).all():
        raise ValueError(
            "Some distances between the rows of X are not finite. Remove the rows that are too far."
        )
    defined = (larger > 0) & (sizes[codes] > 1)
    return np.divide(other - own, larger, out=np.zeros(len(codes)), where=defined).astype(working_type(X))


def _native_means(
    X: Matrix, codes: IntArray, k: int, manhattan: bool, n_jobs: int | None
) -> tuple[FloatArray, FloatArray]:
    if sp.issparse(X):
        size = np.frexp(np.abs(X.data).max(initial=0))[1]
        X = type(X)((np.ldexp(X.data, -size, dtype=np.float64), X.indices, X.indptr), X.shape)
    with native_context(n_jobs) as context:
        # float64 costs a small problem nothing, and is needed where distances overflow float32.
        for single in (True, False) if X.dtype == np.float32 and len(codes) > _FEW_ROWS else (False,):
            means = core.silhouette_means(
                X, codes.astype(np.int32), k, manhattan=manhattan, single_precision=single, context=context
            )
            if np.isfinite(means).all():
                break
    return means


def _indicators(codes: IntArray, k: int) -> Matrix:
    return sp.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (len(codes), k))


def _dense(matrix: Matrix) -> FloatArray:
    return matrix.toarray() if sp.issparse(matrix) else matrix


def _means(
    blocks: Iterable[tuple[slice, FloatArray]], codes: IntArray, sizes: IntArray
) -> tuple[FloatArray, FloatArray]:
    """a and b, from each row's summed distance to each cluster."""
    own, other = np.empty((2, len(codes)))
    for rows, sums in blocks:
        places = np.arange(len(sums)), codes[rows]
        own[rows] = sums[places] / np.maximum(sizes[codes[rows]] - 1, 1)
        sums[places] = np.inf
        other[rows] = (sums / sizes).min(axis=1)
    return own, other


def _cosine_sums(X: Matrix, codes: IntArray, sizes: IntArray) -> Iterator[tuple[slice, FloatArray]]:
    """The cosine is linear in each unit row, so a row meets only the sum of each cluster."""
    with native_context() as context:
        factors = core.inverse_lengths(X, context)
    (n, d), k = X.shape, len(sizes)

    def unit(rows: slice) -> Matrix:
        return scaled_rows(X[rows].astype(np.float64), factors[rows])

    if sp.issparse(X):
        totals = sp.csr_array(unit(slice(None)).T @ _indicators(codes, k))
    else:
        totals = np.zeros((k, d))
        for rows in chunks(n, d):
            present, numbers = np.unique(codes[rows], return_inverse=True)
            totals[present] += _indicators(numbers, len(present)).T @ unit(rows)
        totals = totals.T
    for rows in chunks(n, k if sp.issparse(X) else max(d, k)):
        sums = sizes - _dense(unit(rows) @ totals)
        sums[np.arange(len(sums)), codes[rows]] -= factors[rows] == 0  # a row of zeros, from itself
        sums[sums < 1e-13 * sizes] = 0  # the rounding between rows of one direction
        yield rows, sums


def _measured_sums(
    X: Matrix, codes: IntArray, k: int, metric: Metric, kwds: dict[str, Any]
) -> Iterator[tuple[slice, FloatArray]]:
    indicators, n = _indicators(codes, k), len(codes)
    if metric != "precomputed":
        X = X.astype(np.float64, copy=False)
    if metric == "seuclidean" and "V" not in kwds:
        kwds = kwds | {"V": _dense(X).var(axis=0, ddof=1)}
    if metric == "mahalanobis" and "VI" not in kwds:
        kwds = kwds | {"VI": np.linalg.inv(np.atleast_2d(np.cov(_dense(X).T)))}
    for rows in chunks(n, n / 4):
        block = X[rows] if metric == "precomputed" else pairwise_distances(X[rows], X, metric=metric, **kwds)
        distances = np.array(_dense(block), dtype=np.float64)
        np.fill_diagonal(distances[:, rows], 0)
        yield rows, distances @ indicators
