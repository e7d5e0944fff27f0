"""The kernel test of conditional independence."""

import dataclasses
import warnings
from contextlib import nullcontext

import numpy as np

from statblitz._parameters import check_bool, check_choice, check_float
from statblitz._runtime import serial_blas
from statblitz._typing import FloatArray, MatrixLike
from statblitz.kernels._kernel import Gamma, Kernel, for_each
from statblitz.kernels._matrix import KernelMatrix, product_matrix, sample_matrix
from statblitz.kernels._null import KernelTestResult, combined_pvalue, cubic_ratio, gamma_pvalue
from statblitz.kernels._samples import (
    Sample,
    as_sample,
    number_rows,
    read,
    require_paired,
    require_rows,
    spread_rows,
    standardize,
)
from statblitz.kernels._smoother import (
    FEW_ROWS,
    LEAST_RIDGE,
    Smoother,
    centered_features,
    fit_smoother,
)

_FEATURE_TOLERANCE, _MOST_FEATURES = 1e-4, 100
_VARIANCE_ROWS, _SKEWNESS_ROWS = 5000, 400
#: A variable with no more than this share of its variance left is a function of Z.
_DETERMINED = 1e-6
#: In standard deviations. So wide a kernel is nearly linear, yet bounded.
_BROAD_BANDWIDTH = 3.0
#: Additive noise has few rows of one value, a share of the column's variance, and a size that Z leaves mostly
#: unexplained.
_MOST_TIES, _LEAST_NOISE, _LEAST_EVENNESS = 0.05, 0.02, 0.85


def standardized_matrix(data: MatrixLike, name: str, gamma: Gamma) -> KernelMatrix:
    sample = as_sample(read(data, name))
    return sample_matrix(Sample(standardize(sample.points), sample.groups), Kernel("rbf", gamma))


def extended(x: KernelMatrix, z: KernelMatrix) -> KernelMatrix:
    """The product of two RBF kernels."""
    points = np.hstack([m.rows.points * m.gamma**0.5 for m in (x, z)])
    groups = [m.rows.groups for m in (x, z) if m.rows.groups is not None]
    sample = Sample(points, number_rows(np.column_stack(groups)) if groups else None)
    return KernelMatrix(sample, sample)


def features_of(matrix: KernelMatrix, exact: bool) -> FloatArray:
    if exact:
        return centered_features(matrix, 0, len(matrix))[0]
    return centered_features(matrix, _FEATURE_TOLERANCE, _MOST_FEATURES)[0]


def _broad(matrix: KernelMatrix) -> KernelMatrix:
    return dataclasses.replace(matrix, gamma=0.5 / _BROAD_BANDWIDTH**2 / max(matrix.rows.points.shape[1], 1))


def _noise(matrix: KernelMatrix, smoother: Smoother) -> KernelMatrix | None:
    """The kernel of what the regression leaves of the columns, if that looks like additive noise.

    Wherever Z nearly fixes a column, its residual is the regression's own error, which X and Y may share.
    """
    points, n = matrix.rows.points, len(matrix)
    if not points.size:
        return matrix
    if any(np.unique(column, return_counts=True)[1].max() > max(_MOST_TIES * n, 2) for column in points.T):
        return None
    points = smoother.studentized(points)
    if points.var(axis=0).min() < _LEAST_NOISE:
        return None
    sizes = np.abs(standardize(points)) ** 0.5
    if smoother.noise(standardize(sizes)) < _LEAST_EVENNESS * points.shape[1]:
        return None
    return sample_matrix(Sample(standardize(points), matrix.rows.groups), Kernel("rbf"))


def further_pvalues(
    x: KernelMatrix, y: KernelMatrix, z: KernelMatrix, smoother: Smoother, exact: bool
) -> list[float]:
    """Tests that share the regression with that of the median kernels.

    Its many features dilute a plain trend, which wide kernels find. Where Z explains much of X and Y, their
    medians are too coarse for the rest, which kernels of the residuals resolve. Given Z, those residuals are
    functions of X and of Y alone, so the null holds for them too.
    """
    pairs = [(_broad(x), _broad(y))]
    if smoother.freedom > len(x) / 2 and (x.rows.points.size or y.rows.points.size):
        left, right = _noise(x, smoother), _noise(y, smoother)
        if left is not None and right is not None:
            pairs.append((left, right))
    return [
        residual_test(features_of(extended(left, z), exact), features_of(right, exact), smoother)[1]
        for left, right in pairs
    ]


def _whitened(features: FloatArray, penalty: float) -> FloatArray:
    """The features of G (G + penalty I)^-1, for the Gram matrix G of ``features``."""
    variances, directions = np.linalg.eigh(features.T @ features)
    return features @ (directions / np.sqrt(variances + penalty))


def residual_test(x: FloatArray, y: FloatArray, smoother: Smoother) -> tuple[float, float]:
    """The squared norm of the residual features' cross-product, and its p-value.

    It is the sum of W = (Rx Rx') * (Ry Ry'). Under the null the rows' terms are uncorrelated, so the diagonal
    of W gives the mean and the rest the variance, whatever way the noise depends on Z.
    """
    n = len(x)
    residuals = smoother.residuals(x), smoother.residuals(y)
    statistic = float(np.sum((residuals[0].T @ residuals[1]) ** 2))
    if any(
        np.sum(left**2) <= _DETERMINED * np.sum(whole**2)
        for left, whole in zip(residuals, (x, y), strict=True)
    ):
        return statistic, 1.0
    x, y = residuals[0], residuals[1] * np.sqrt(smoother.inflation)[:, None]
    diagonal = np.einsum("ik,ik->i", x, x) * np.einsum("ik,ik->i", y, y)
    rows = spread_rows(n, _VARIANCE_ROWS)
    squares = product_matrix(x[rows]).pair_sums(product_matrix(y[rows])).squared_products
    variance = 2 * (squares - np.sum(diagonal[rows] ** 2)) * (n * (n - 1)) / (len(rows) * (len(rows) - 1))
    rows = spread_rows(n, _SKEWNESS_ROWS)
    ratio = cubic_ratio((x[rows] @ x[rows].T) * (y[rows] @ y[rows].T))
    return statistic, gamma_pvalue(statistic, float(diagonal.sum()), float(variance), ratio)


def conditional_hsic_test(
    X: MatrixLike,
    Y: MatrixLike,
    Z: MatrixLike,
    *,
    gamma: Gamma | tuple[Gamma, Gamma, Gamma] = None,
    ridge: float | None = None,
    normalize: bool = False,
    epsilon: float = 1e-3,
    method: str = "low-rank",
) -> KernelTestResult:
    """Test whether X and Y are independent given Z, by their conditional cross-covariance operator.

    The kernel features of (X, Z) and of Y are regressed on Z, and the residuals are tested for covariance.
    With G the centred Gram matrices and ``R = ridge * inv(Gz + ridge * I)``, the statistic is
    ``trace(R Gxz R R Gy R) / (n - 1)**2``. No test of this kind holds its level against every null: this one
    needs the dependence of Y on Z to be smooth enough to learn from n rows.

    Parameters
    ----------
    X, Y, Z : array-like, series or data frame of shape (n, d) or (n,)
        Paired by position. Numeric columns are standardised and get an RBF kernel; others the delta kernel.
    gamma : float, "median" or three of them, optional
        For the standardised columns. By default the median heuristic, and in the regression on Z a kernel
        that is narrowed for as long as that explains more of Y. With no ``gamma`` and no ``normalize``, the
        p-value is combined with those of nearly linear kernels on X and Y, which find a trend more often, and
        of kernels on their residuals, which find a change of shape or spread.
    ridge : float, optional
        The penalty of the regression, by default 0.001. With no ``gamma`` and no ``normalize`` it rises to a
        twentieth of the share of variance that Z leaves in the features of Y, unless Z is wholly categorical
        or the regression uses over half of the degrees of freedom.
    normalize : bool, default=False
        Use the normalised statistic of Fukumizu et al. (2008): ``trace(Nxz R Ny R)``, where
        ``N = G inv(G + n * epsilon * I)``. In that paper ``ridge`` equals ``n * epsilon``.
    epsilon : float, default=1e-3
    method : {"low-rank", "exact"}, default="low-rank"
        "low-rank" lets the rank of the regression grow with need, up to ``max(500, 12 sqrt(n))``, and
        keeps up to 100 features of each side. "exact" keeps all, in up to
        O(n**3) time and O(n**2) memory.

    Returns
    -------
    KernelTestResult

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.kernels import conditional_hsic_test
    >>> z, a, b = np.random.default_rng(0).normal(size=(3, 500))
    >>> conditional_hsic_test(z**2 + a, z**2 + b, z).pvalue > 0.05
    True
    >>> conditional_hsic_test(z**2 + a, z**2 + a + b, z).pvalue < 1e-6
    True
    """
    exact = check_choice("method", method, ("low-rank", "exact")) == "exact"
    epsilon = check_float("epsilon", epsilon, 1e-12)
    normalize, gammas = check_bool("normalize", normalize), for_each("gamma", gamma, 3)
    adaptive = not normalize and all(value is None for value in gammas)
    if ridge is not None or not adaptive:
        ridge = check_float("ridge", LEAST_RIDGE if ridge is None else ridge, 1e-8)
    x, y, z = map(standardized_matrix, (X, Y, Z), "XYZ", gammas)
    require_paired(X=len(x), Y=len(y), Z=len(z))
    n = len(x)
    require_rows(20, "The conditional test", X=n)
    if x.rows.is_constant() or y.rows.is_constant():
        return KernelTestResult(0.0, 1.0, method)
    # On few rows, waking the BLAS threads of NumPy and of SciPy in turn costs more than the work.
    with serial_blas if n <= FEW_ROWS else nullcontext():
        features = [features_of(extended(x, z), exact), features_of(y, exact)]
        smoother = fit_smoother(z, features[1], ridge, exact=exact, narrow=gammas[2] is None)
        if normalize:
            features = [_whitened(part, n * epsilon) for part in features]
        statistic, pvalue = residual_test(
            features[0], features[1], smoother.square_root() if normalize else smoother
        )
        if adaptive and pvalue < 1:
            pvalue = combined_pvalue(pvalue, *further_pvalues(x, y, z, smoother, exact))
    if smoother.freedom < 2 * n / 3 and pvalue < 0.1:
        warnings.warn(
            f"The regression on Z uses {n - smoother.freedom:.0f} degrees of freedom of {n} rows, so the "
            "p-value may be too small: what it failed to learn looks like dependence. Use more rows, or "
            "fewer columns in Z.",
            stacklevel=2,
        )
    return KernelTestResult(statistic if normalize else statistic / (n - 1) ** 2, pvalue, method)
