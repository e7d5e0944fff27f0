"""Kernel ridge regression on a low-rank factor, with a bandwidth chosen to leave little bias."""

import copy
import functools

import numpy as np
from scipy.linalg.lapack import dpstrf

from statblitz._base.typing import FloatArray
from statblitz._gram.cholesky import factorize
from statblitz._gram.matrix import KernelMatrix
from statblitz._numerics.chunks import chunks, cross_product, row_chunks

LEAST_RIDGE = 1e-3
#: The best ridge for prediction is about the noise's share of the variance. A test needs far less bias.
_RIDGE_PER_NOISE = 0.05
_MOST_HALVINGS = 6
_FEW_ROWS = 256


def _small_factor(matrix: KernelMatrix, tol: float, max_rank: int) -> tuple[FloatArray, float]:
    """`factorize` in one LAPACK call, for an RBF kernel, whose diagonal is 1."""
    n = len(matrix)
    triangle, pivots, rank, _ = dpstrf(matrix.dense().T, max(tol, 1e-14), lower=True, overwrite_a=True)
    factor = np.tril(triangle[:, : min(rank, max_rank)])
    errors = 1 - np.cumsum(np.einsum("ik,ik->k", factor, factor)) / n
    rank = min(int(np.count_nonzero(errors > tol)) + 1, len(errors))
    return factor[pivots.argsort(), :rank], max(float(errors[rank - 1]), 0.0)


def centered_features(matrix: KernelMatrix, tol: float, max_rank: int) -> tuple[FloatArray, float]:
    """A factor of the centred Gram matrix, and the share of the trace that it leaves out."""
    if len(matrix) <= _FEW_ROWS:
        features, error = _small_factor(matrix, tol, max_rank)
    else:
        found = factorize(matrix, tol, max_rank)
        features, error = found.factor, found.error
    for columns in chunks(features.shape[1], len(features)):
        features[:, columns] -= features[:, columns].mean(axis=0)
    return features, error


class Smoother:
    """The residual maker R = ridge (G + ridge I)^-1 for centred columns, where G = F F'."""

    def __init__(self, features: FloatArray, ridge: float) -> None:
        self._features = features
        self._spectrum = np.linalg.eigh(cross_product(features, features))
        self.set_ridge(ridge)

    def set_ridge(self, ridge: float) -> None:
        variances, directions = np.maximum(self._spectrum[0], 0), self._spectrum[1]
        self._kept = ridge / (variances + ridge)  # the eigenvalues of R that are not 1
        self._basis = directions / np.sqrt(variances + ridge)  # I - R = (F basis)(F basis)'
        #: The trace of R R: the degrees of freedom left to the residuals.
        self.freedom = len(self._features) - 1 - float(np.sum(1 - self._kept**2))

    def square_root(self) -> "Smoother":
        """The residual maker whose square is R."""
        root = copy.copy(self)
        root._kept = np.sqrt(self._kept)
        root._basis = self._basis / np.sqrt(1 + root._kept)
        return root

    def residuals(self, targets: FloatArray) -> FloatArray:
        coefficients = self._basis @ (self._basis.T @ cross_product(self._features, targets))
        residuals = np.array(targets, order="C")
        for rows in row_chunks(len(targets), 2 * coefficients.size):
            residuals[rows] -= self._features[rows] @ coefficients
        return residuals

    def noise(self, targets: FloatArray) -> float:
        """The estimate of the variance that the regression leaves in a row."""
        return float(np.sum(self.residuals(targets) ** 2)) / self.freedom

    @functools.cached_property
    def _diagonals(self) -> tuple[FloatArray, FloatArray]:
        """Of R^2 and R^4."""
        n, kept = len(self._features), self._kept
        weights = np.column_stack([1 + kept, (1 + kept) * (1 + kept**2)])
        lost = [
            (self._features[rows] @ self._basis) ** 2 @ weights for rows in row_chunks(n, self._basis.size)
        ]
        second, fourth = (1 - 1 / n - np.concatenate(lost)).T
        return np.maximum(second, 1e-6), np.maximum(fourth, 0)

    @property
    def inflation(self) -> FloatArray:
        """diag(R^4) / diag(R^2)^2. A row's own leverage shrinks its squared product of residuals by
        the denominator, but what it adds to the variance of their sum only by the numerator."""
        second, fourth = self._diagonals
        return fourth / second**2


def most_rank(n: int) -> int:
    return max(500, int(12 * n**0.5))


def fit_smoother(
    z: KernelMatrix,
    targets: FloatArray,
    ridge: float | None,
    *,
    exact: bool,
    narrow: bool,
    learnt: FloatArray | None = None,
) -> Smoother:
    """Halves the bandwidth until that no longer lowers the estimate of the noise variance significantly.

    A test suffers from bias far more than from variance, so this goes past the best bandwidth for prediction.
    With no ``ridge``, one is chosen from the noise at the first bandwidth. Beside ``learnt`` features of Z,
    the kernel has only what they missed to find, and leaves most of the rows to the residuals.
    """
    n, choose_ridge = len(z), ridge is None
    ridge = LEAST_RIDGE if ridge is None else ridge
    # What the factor leaves out must be small beside the ridge, which is not multiplied by n.
    tol, max_rank = min(10 * ridge / n, 1e-5), most_rank(n)
    if exact:
        tol, max_rank = 0.0, n
    elif learnt is not None:
        tol, max_rank = min(0.1 / n, 1e-4), min(max_rank, n // 6)
    best, least = None, np.inf
    for halvings in range(_MOST_HALVINGS + 1):
        features, error = centered_features(z.widened(0.5**halvings), tol, max_rank)
        if learnt is not None:
            features = np.hstack([features, learnt * _RIDGE_PER_NOISE**0.5])
        smoother = Smoother(features, ridge)
        if not narrow or not z.rows.points.size or smoother.freedom < 1:
            return smoother
        if choose_ridge and not halvings:
            share = smoother.noise(targets) / max(float(np.sum(targets**2)) / (n - 1), 1e-300)
            ridge = max(ridge, _RIDGE_PER_NOISE * min(share, 1))
            smoother.set_ridge(ridge)
        noise = smoother.noise(targets)
        if best is not None:
            # Without bias, the relative change has about this standard deviation.
            chance = (2 * max(best.freedom - smoother.freedom, 1) / (best.freedom * smoother.freedom)) ** 0.5
            if noise > least * (1 - 2 * chance):
                return smoother if noise < least else best
        best, least = smoother, noise
        if error > max(tol, 1e-12) or (halvings and smoother.freedom < n / 2):
            break
    return smoother
