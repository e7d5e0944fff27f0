"""Regression designs on which sparse estimators behave very differently."""

import math

import numpy as np

from statblitz._base.parameters import check_float, check_generator, check_int
from statblitz._base.typing import FloatArray, RandomStateLike
from statblitz._runtime.memory import require_memory

Regression = tuple[FloatArray, FloatArray, FloatArray]


def _require_fit(n_samples: int, n_features: int) -> None:
    require_memory(8 * n_samples * n_features, "The design", "Ask for a smaller one.")


def make_orthogonal_design(
    n_samples: int = 100,
    n_features: int = 20,
    *,
    n_informative: int = 2,
    noise: float = 1.0,
    random_state: RandomStateLike = None,
) -> Regression:
    """A random design with ``X'X = n I``, on which the Lasso is soft thresholding.

    The first ``n_informative`` coefficients are 1 and the others 0. ``noise`` is the standard deviation of
    the Gaussian noise.

    Returns
    -------
    X, y, coef : ndarray

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.datasets import make_orthogonal_design
    >>> X, y, coef = make_orthogonal_design(50, 3, random_state=0)
    >>> np.allclose(X.T @ X, 50 * np.eye(3)), coef
    (True, array([1., 1., 0.]))
    """
    n = check_int("n_samples", n_samples, 1)
    p = check_int("n_features", n_features, 1, n)
    _require_fit(n, p)
    coef = (np.arange(p) < check_int("n_informative", n_informative, 0, p)).astype(np.float64)
    rng = check_generator(random_state)
    X = math.sqrt(n) * np.linalg.qr(rng.normal(size=(n, p)))[0]
    return X, X @ coef + check_float("noise", noise, 0) * rng.normal(size=n), coef


def make_correlated_design(
    n_samples: int = 100,
    n_features: int = 20,
    *,
    n_informative: int = 2,
    correlation: float = 0.99,
    noise: float = 1.0,
    random_state: RandomStateLike = None,
) -> Regression:
    """A Gaussian design of highly correlated pairs of columns, with the signal in their differences.

    Columns 0 and 1 have the given ``correlation``, so do 2 and 3, and so on; the restricted eigenvalue is
    about ``1 - correlation``. The first ``n_informative`` coefficients alternate in sign and have the size
    ``1 / sqrt(1 - correlation)``, so a pair's signal has variance 2 at any correlation.

    Returns
    -------
    X, y, coef : ndarray

    Examples
    --------
    >>> from statblitz.datasets import make_correlated_design
    >>> X, y, coef = make_correlated_design(50, 4, correlation=0.75, random_state=0)
    >>> coef
    array([ 2., -2.,  0.,  0.])
    """
    n, p = check_int("n_samples", n_samples, 1), check_int("n_features", n_features, 1)
    _require_fit(n, p)
    n_informative = check_int("n_informative", n_informative, 0, p)
    correlation = check_float("correlation", correlation, 0, below=1)
    rng = check_generator(random_state)
    X = rng.normal(size=(n, p))
    X[:, 1::2] = correlation * X[:, : p - 1 : 2] + math.sqrt(1 - correlation**2) * X[:, 1::2]
    coef = np.zeros(p)
    coef[:n_informative] = (-1.0) ** np.arange(n_informative) / math.sqrt(1 - correlation)
    return X, X @ coef + check_float("noise", noise, 0) * rng.normal(size=n), coef


def make_slow_rate_design(n_samples: int = 100, *, random_state: RandomStateLike = None) -> Regression:
    """The design of Dalalyan, Hebiri and Lederer (2017) on which the Lasso has no fast rate.

    With m the largest integer below ``sqrt(2 n)``, ``X = sqrt(n / 2) [[1', 1'], [I_m, -I_m], [0, 0]]``.
    Coefficients 0 and m are 1, and the noise is +1 or -1. With probability at least 1/2 the Lasso's
    prediction error is at least ``1 / (2 sqrt(2 n))`` whatever alpha is, although best subset attains order
    ``1 / n``.

    Returns
    -------
    X, y, coef : ndarray

    Examples
    --------
    >>> from statblitz.datasets import make_slow_rate_design
    >>> X, y, coef = make_slow_rate_design(8, random_state=0)
    >>> X.shape, coef
    ((8, 6), array([1., 0., 0., 1., 0., 0.]))
    """
    n = check_int("n_samples", n_samples, 2)
    m = math.isqrt(2 * n - 1)
    _require_fit(n, 2 * m)
    X = np.zeros((n, 2 * m))
    X[: m + 1] = math.sqrt(n / 2) * np.block([[np.ones(2 * m)], [np.eye(m), -np.eye(m)]])
    coef = np.zeros(2 * m)
    coef[[0, m]] = 1
    return X, X @ coef + check_generator(random_state).choice([-1.0, 1.0], n), coef
