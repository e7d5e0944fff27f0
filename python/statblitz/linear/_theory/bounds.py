"""What theory promises a sparse estimator on a given design, for ``y = X b + sigma * N(0, I)``."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_float, check_int
from statblitz._base.results import Result
from statblitz._base.typing import MatrixLike
from statblitz._input import check_matrix, check_vector
from statblitz._numerics.lapack import lapack
from statblitz.linear._penalized.elastic_net import Lasso
from statblitz.linear._theory.eigenvalues import check_design, check_support, sparse_eigenvalues


@dataclass(frozen=True, repr=False, eq=False)
class LassoBound(Result):
    """At this ``alpha``, the prediction error is at most ``bound`` with at least this ``probability``.

    Examples
    --------
    >>> from statblitz.linear import lasso_oracle_bound
    >>> lasso_oracle_bound([[1, 1], [1, -1]], [1, 0], sigma=1).probability
    0.9
    """

    bound: float
    alpha: float
    probability: float


@dataclass(frozen=True, repr=False, eq=False)
class ThresholdingBound(Result):
    """The Euclidean error of the coefficients is at most ``bound`` with at least this ``probability``.

    Examples
    --------
    >>> from statblitz.linear import iht_error_bound
    >>> result = iht_error_bound([[1, 1], [1, -1]], 1, 1, sigma=1)
    >>> result.probability, result.is_exact
    (0.95, True)
    """

    bound: float
    probability: float
    required_size: float
    is_exact: bool


def prediction_error(X: MatrixLike, coef: ArrayLike, true_coef: ArrayLike) -> float:
    """The in-sample prediction error ``|X (coef - true_coef)|^2 / n``.

    Examples
    --------
    >>> from statblitz.linear import prediction_error
    >>> prediction_error([[1, 0], [1, 2]], [1, 1], [1, 0])
    2.0
    """
    matrix = check_matrix(X, sparse="either")
    p = matrix.shape[1]
    with np.errstate(over="ignore"):
        errors = matrix @ (check_vector(coef, "coef", p) - check_vector(true_coef, "true_coef", p))
        return float(np.mean(errors**2))


def span_distance(X: MatrixLike, support: ArrayLike) -> float:
    """``rho_T = max_j |(I - P_T) x_j| / sqrt(n)``, where P_T projects on the columns in ``support``.

    It is small when every column lies near the span of those few.

    Examples
    --------
    >>> from statblitz.linear import span_distance
    >>> round(span_distance([[1, 1.1], [1, 0.9]], [0]), 6)
    0.1
    """
    design = check_design(X)
    columns = design[:, check_support(support, design.shape[1])]
    columns = columns[:, columns.any(axis=0)]
    if columns.size:
        columns /= np.abs(columns).max(axis=0)
        left, values, _ = lapack(columns.size, lambda: np.linalg.svd(columns, full_matrices=False))
        basis = left[:, values > max(columns.shape) * np.finfo(float).eps * values[0]]
        design -= lapack(design.size, lambda: basis @ (basis.T @ design))
    return float(np.linalg.norm(design, axis=0).max())


def lasso_penalty(
    X: MatrixLike, support: ArrayLike = (), *, sigma: float, delta: float = 0.05, gamma: float = 1.0
) -> float:
    """The Lasso's ``alpha = gamma * sigma * rho_T * sqrt(2 log(p / delta) / n)``; see :func:`span_distance`.

    With the default empty ``support`` and columns of unit mean square, this is the universal penalty.
    Correlated columns justify a smaller one. ``gamma`` is at least 1, and ``sigma`` is the noise's standard
    deviation.

    Examples
    --------
    >>> from statblitz.linear import lasso_penalty
    >>> X = [[1, 1.1], [1, 0.9]]
    >>> round(lasso_penalty(X, sigma=1), 3), round(lasso_penalty(X, [0], sigma=1), 3)
    (1.93, 0.192)
    """
    n, p = check_matrix(X).shape
    scale = check_float("gamma", gamma, 1) * check_float("sigma", sigma, 0) * span_distance(X, support)
    return scale * math.sqrt(2 * math.log(p / check_float("delta", delta, above=0, below=1)) / n)


def lasso_oracle_bound(
    X: MatrixLike,
    true_coef: ArrayLike,
    support: ArrayLike = (),
    *,
    sigma: float,
    delta: float = 0.05,
    gamma: float = 1.0,
) -> LassoBound:
    """The oracle inequality of Dalalyan, Hebiri and Lederer (2017), which holds for any design.

    With ``alpha`` from :func:`lasso_penalty` and probability at least ``1 - 2 delta``, the
    :func:`prediction_error` of the Lasso without intercept is at most::

        min over b of [prediction_error(X, b, true_coef) + 2 alpha (1 + 1 / gamma) |b|_1]
            + 2 sigma^2 (|T| + 2 log(1 / delta)) / n

    T is ``support``, any set of columns chosen without looking at the noise.

    Returns
    -------
    LassoBound
        With ``bound``, ``alpha`` and ``probability``.

    Examples
    --------
    >>> from statblitz.datasets import make_orthogonal_design
    >>> from statblitz.linear import lasso_oracle_bound
    >>> X, y, coef = make_orthogonal_design(1000, 20, n_informative=2, random_state=0)
    >>> lasso_oracle_bound(X, coef, sigma=1)
    LassoBound(bound=0.79..., alpha=0.109..., probability=0.9)
    """
    alpha = lasso_penalty(X, support, sigma=sigma, delta=delta, gamma=gamma)
    matrix = check_matrix(X).astype(np.float64, copy=False)
    n, p = matrix.shape
    truth = check_vector(true_coef, "true_coef", p)
    # The minimum is itself a Lasso, on the noiseless response.
    oracle_alpha = alpha * (1 + 1 / gamma)
    oracle = Lasso(oracle_alpha, fit_intercept=False, tol=1e-10).fit(matrix, matrix @ truth).coef_
    approximation = prediction_error(matrix, oracle, truth) + 2 * oracle_alpha * np.abs(oracle).sum()
    noise = 2 * sigma * sigma * (len(check_support(support, p)) + 2 * math.log(1 / delta)) / n
    return LassoBound(float(approximation + noise), alpha, max(0.0, 1 - 2 * delta))


def iht_error_bound(
    X: MatrixLike,
    sparsity: int,
    n_nonzero_coefs: int,
    *,
    sigma: float,
    delta: float = 0.05,
    excess_loss: float = 0.0,
) -> ThresholdingBound:
    """The bound of Jain, Tewari and Kar (2014) on the coefficient error of iterative hard thresholding.

    Let s be the projection size ``n_nonzero_coefs``, s* the true ``sparsity``, and a the smallest sparse
    eigenvalue at size s + s*. An iterate whose loss ``|y - X b|^2 / (2 n)`` is at most ``excess_loss`` above
    that of the true coefficients lies within::

        2 sqrt(s + s*) g / a + sqrt(2 excess_loss / a),   g = sigma max_j |x_j| sqrt(2 log(p / delta)) / n

    of them, with probability at least ``1 - delta``. The iteration is sure to get there, geometrically, if s
    is at least ``required_size = 32 (L / a)^2 s*``, with L and a the extreme sparse eigenvalues at size 2 s +
    s*.

    Returns
    -------
    ThresholdingBound
        With ``bound``, ``probability``, ``required_size`` and ``is_exact``. Unless :func:`sparse_eigenvalues`
        is exact at these sizes, ``bound`` and ``required_size`` are optimistic estimates.

    Examples
    --------
    >>> from statblitz.datasets import make_orthogonal_design
    >>> from statblitz.linear import iht_error_bound
    >>> X, y, coef = make_orthogonal_design(1000, 10, n_informative=2, random_state=0)
    >>> iht_error_bound(X, 2, 2, sigma=1)
    ThresholdingBound(bound=0.41..., probability=0.95, required_size=64, is_exact=True)
    """
    p = check_matrix(X).shape[1]
    sparsity = check_int("sparsity", sparsity, 1, p)
    size = check_int("n_nonzero_coefs", n_nonzero_coefs, sparsity, p)
    excess_loss = check_float("excess_loss", excess_loss, 0)
    gradient = lasso_penalty(X, sigma=sigma, delta=delta)
    near, far = sparse_eigenvalues(X, size + sparsity), sparse_eigenvalues(X, 2 * size + sparsity)
    bound = required_size = math.inf
    if near.smallest > 0:
        bound = 2 * math.sqrt(size + sparsity) * gradient / near.smallest + math.sqrt(
            2 * excess_loss / near.smallest
        )
    if far.smallest > 0:
        required_size = 32 * (far.largest / far.smallest) ** 2 * sparsity
    return ThresholdingBound(bound, 1 - delta, required_size, near.is_exact and far.is_exact)
