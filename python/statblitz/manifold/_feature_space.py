"""A kernel of `KernelPCA`, with its parameters fixed on the fitted rows."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import kernel_metrics, pairwise_kernels

from statblitz._base.parameters import check_choice, check_float
from statblitz._base.typing import FloatArray, Matrix
from statblitz._geometry.arrays import dense, inverse, row_sums, scaled
from statblitz._gram.kernel import STATIONARY, as_kernel, fitted_gamma, has_gamma
from statblitz._gram.matrix import require_finite, sample_matrix
from statblitz._gram.samples import Sample
from statblitz._gram.sparse_rows import sparse_kernel
from statblitz._numerics.large_squares import safe_threads
from statblitz._runtime.context import native_context
from statblitz._statblitz import geometry as core
from statblitz._storage import stored
from statblitz.kernels import Kernel, gram, gram_operator

_OURS = {"linear": "linear", "cosine": "linear", "poly": "polynomial", "polynomial": "polynomial"}
_OURS |= {name: name for name in STATIONARY}
# With more columns, the boxes around tiles nearly all touch.
_MOST_BOXED_COLUMNS = 16


def takes_sparse_rows(kernel: Any, gamma: Any) -> bool:
    return kernel in ("linear", "cosine", "poly", "polynomial", "rbf", "sigmoid") and not isinstance(
        gamma, str
    )


@stored("manifold.FeatureSpace")
class FeatureSpace:
    """Kernels that the core computes in tiles, and scikit-learn's others, which can only be stored."""

    _is_sparse = False

    def __init__(self, X: Matrix, kernel: Any, gamma: Any, degree: float, coef0: float, params: Any) -> None:
        check_float("degree", degree, 0)
        check_float("coef0", coef0)
        Kernel("rbf", gamma)
        if not isinstance(params, dict | None):
            raise ValueError(f"kernel_params must be a dict or None, got {params!r}.")
        if not (callable(kernel) or isinstance(kernel, Kernel)):
            check_choice("kernel", kernel, sorted({*_OURS, *kernel_metrics(), "precomputed"}))
        self.kernel: Any = kernel
        self.is_cosine = kernel == "cosine"
        if sp.issparse(X):
            self._is_sparse, self.gamma, self.origin = True, 1 / X.shape[1] if gamma is None else gamma, None
            self.params: Any = {
                "gamma": self.gamma,
                "coef0": coef0,
                "degree": 1 if kernel == "sigmoid" else degree,
            }
            self.params = {"gamma": 1.0} if _OURS.get(kernel) == "linear" else self.params
            return
        if isinstance(kernel, Kernel):
            self.kernel = as_kernel(kernel, gamma) if kernel.name != "precomputed" else kernel.name
        elif isinstance(kernel, str) and kernel in _OURS and degree in range(1, 101):
            self.kernel = Kernel(_OURS[kernel], degree=int(degree), coef0=coef0)
            self.kernel = as_kernel(self.kernel, gamma if has_gamma(self.kernel) else None)
        if isinstance(self.kernel, Kernel) and has_gamma(self.kernel):
            self.gamma = fitted_gamma(self.kernel, X, 1 / X.shape[1])
            self.kernel = dataclasses.replace(self.kernel, gamma=self.gamma)
        else:
            self.gamma = fitted_gamma(Kernel("rbf", gamma), X, 1 / X.shape[1])
        self.params = (
            (params or {}) if callable(kernel) else {"gamma": self.gamma, "degree": degree, "coef0": coef0}
        )
        # Centring in the feature space makes these kernels blind to the origin, so it can lie in the data.
        is_movable = self._name() in ("linear", "distance") and not self.is_cosine
        self.origin = X.mean(axis=0) if is_movable else None

    @property
    def is_tiled(self) -> bool:
        return isinstance(self.kernel, Kernel)

    @property
    def is_linear(self) -> bool:
        return (_OURS.get(self.kernel) if self._is_sparse else self._name()) == "linear"

    def _name(self) -> str | None:
        return self.kernel.name if isinstance(self.kernel, Kernel) else None

    def _placed(self, X: Matrix) -> Matrix:
        if self._is_sparse:
            X = sp.csr_array(X)
            return scaled(X, inverse(np.sqrt(row_sums(X * X))), np.ones(X.shape[1])) if self.is_cosine else X
        X = dense(X)
        if self.is_cosine:
            return X * inverse(np.linalg.norm(X, axis=1))[:, None]
        return X if self.origin is None else X - self.origin

    def gram(self, X: Matrix, Y: Matrix = None) -> FloatArray:
        """A precomputed X is returned as it is."""
        if self.kernel == "precomputed":
            return dense(X)
        if self._is_sparse:
            return sparse_kernel(
                self._placed(X), self._placed(X if Y is None else Y), self.kernel, **self.params
            )
        if not self.is_tiled:
            with safe_threads(X.shape[0]):
                return pairwise_kernels(dense(X), Y, self.kernel, filter_params=True, **self.params)
        return gram(self._placed(X), None if Y is None else self._placed(Y), self.kernel)

    def operator(self, X: Matrix, Y: Matrix = None) -> Callable[[FloatArray], FloatArray]:
        """Multiplies by `gram` without storing it."""
        if self.is_linear:
            left = self._placed(X)
            right = left if Y is None else self._placed(Y)
            return lambda block: left @ (right.T @ block)
        if Y is None and self._name() == "rbf" and X.shape[1] <= _MOST_BOXED_COLUMNS:
            return _local_operator(X, self.kernel)
        if self.is_tiled:
            return gram_operator(self._placed(X), None if Y is None else self._placed(Y), self.kernel).dot
        stripes = [X[start : start + 1024] for start in range(0, X.shape[0], 1024)]
        return lambda block: np.vstack([self.gram(rows, X if Y is None else Y) @ block for rows in stripes])

    def diagonal(self, X: Matrix) -> FloatArray:
        if self.kernel == "precomputed":
            return X.diagonal()
        if self.is_linear:
            placed = self._placed(X)
            with np.errstate(over="ignore"):
                return require_finite(row_sums(placed * placed))
        if self._name() in STATIONARY:
            return np.ones(len(X))
        return np.concatenate(
            [self.gram(X[i : i + 256]).diagonal().copy() for i in range(0, X.shape[0], 256)]
        )


def _local_operator(X: FloatArray, kernel: Kernel) -> Callable[[FloatArray], FloatArray]:
    """Puts neighbours in the same tile, so that whole tiles fall below the rounding of the diagonal."""
    with native_context() as context:
        order = core.spatial_order(X, context)
    matrix, ranks = sample_matrix(Sample(X[order]), kernel), np.argsort(order)
    return lambda block: matrix.times(block[order], negligible=2.0**-53)[ranks]
