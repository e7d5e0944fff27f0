"""The kernel of an estimator with scikit-learn's parameters, fixed on the fitted rows."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import kernel_metrics, pairwise_kernels
from sklearn.preprocessing import normalize

from statblitz._base.parameters import check_choice, check_float
from statblitz._base.typing import FloatArray, Matrix
from statblitz._geometry.arrays import dense, row_sums
from statblitz._gram.functions import gram, gram_matrix, gram_operator
from statblitz._gram.kernel import Kernel, as_kernel, fitted_gamma, has_gamma
from statblitz._gram.matrix import require_finite, sample_matrix
from statblitz._gram.samples import Sample, unit_rows
from statblitz._gram.sparse_rows import sparse_kernel
from statblitz._gram.table import BY_NAME, Entry, Parameters
from statblitz._numerics.centered import Centered
from statblitz._numerics.chunks import chunks
from statblitz._numerics.large_squares import row_products, safe_threads
from statblitz._runtime.context import native_context
from statblitz._runtime.device import to_gpu, to_host
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import geometry as core
from statblitz._storage import stored

# With more columns, the boxes around tiles nearly all touch.
_MOST_BOXED_COLUMNS = 16


def takes_sparse_rows(kernel: Any, gamma: Any) -> bool:
    entry = BY_NAME.get(kernel) if isinstance(kernel, str) else None
    return entry is not None and entry.takes_sparse_rows and not isinstance(gamma, str)


@stored("manifold.FeatureSpace")
class FeatureSpace:
    """Kernels that the core computes in tiles, and scikit-learn's others, which can only be stored."""

    _is_sparse = False
    #: Set only in a copy that is not stored, so that a model opens on any machine.
    _device = "cpu"

    def __init__(
        self,
        X: Matrix,
        kernel: Any,
        gamma: Any,
        degree: float,
        coef0: float,
        params: Any,
        centered: bool = True,
    ) -> None:
        """If the space will be ``centered``, its origin may move into the data."""
        check_float("degree", degree, 0)
        check_float("coef0", coef0)
        Kernel("rbf", gamma)
        if not isinstance(params, dict | None):
            raise ValueError(f"kernel_params must be a dict or None, got {params!r}.")
        if not (callable(kernel) or isinstance(kernel, Kernel)):
            check_choice("kernel", kernel, sorted({*BY_NAME, *kernel_metrics()}))
        self.kernel: Any = kernel
        self.is_cosine = getattr(kernel, "name", kernel) == "cosine"
        self.origin: FloatArray | None = None
        if sp.issparse(X):
            self._is_sparse, self.gamma = True, 1 / X.shape[1] if gamma is None else gamma
            self.params: Any = {"gamma": self.gamma, "coef0": coef0, "degree": degree}
            return
        if getattr(kernel, "name", kernel) == "precomputed":
            self.kernel = "precomputed"
        elif isinstance(kernel, Kernel):
            self.kernel = as_kernel(kernel, gamma)
        elif (
            not callable(kernel)
            and kernel in BY_NAME
            and (degree in range(1, 101) or kernel not in kernel_metrics())
        ):
            self.kernel = Kernel(kernel, degree=int(degree), coef0=coef0)
            self.kernel = as_kernel(self.kernel, gamma if has_gamma(self.kernel) else None)
        if isinstance(self.kernel, Kernel) and has_gamma(self.kernel):
            self.gamma = fitted_gamma(self.kernel, X, 1 / X.shape[1])
            self.kernel = dataclasses.replace(self.kernel, gamma=self.gamma)
        else:
            self.gamma = fitted_gamma(Kernel("rbf", gamma), X, 1 / X.shape[1])
        self.params = (
            (params or {}) if callable(kernel) else {"gamma": self.gamma, "degree": degree, "coef0": coef0}
        )
        if centered and self.entry and self.entry.has_free_origin:
            self.origin = X.mean(axis=0)

    def on_gpu(self, is_wanted: bool) -> "FeatureSpace":
        """One whose Gram matrices the GPU computes. Rows and results are still NumPy arrays."""
        if not is_wanted:
            return self
        if not self.is_tiled:
            raise ValueError(
                f"A GPU needs dense rows and one of the kernels {sorted(BY_NAME.keys() - {'precomputed'})}, "
                "with a whole degree. Pass device='cpu'."
            )
        moved = copy.copy(self)
        moved._device = "cuda"
        return moved

    @property
    def is_tiled(self) -> bool:
        return isinstance(self.kernel, Kernel)

    @property
    def entry(self) -> Entry | None:
        """None unless the core computes the kernel."""
        return BY_NAME[self.kernel] if self._is_sparse else self.kernel._entry if self.is_tiled else None

    @property
    def is_linear(self) -> bool:
        return bool(self.entry and self.entry.is_linear)

    def placed(self, X: Matrix) -> Matrix:
        """The rows whose products are a linear kernel's values."""
        if self._is_sparse:
            return sp.csr_array(normalize(sp.csr_array(X)) if self.is_cosine else X)
        X = unit_rows(dense(X)) if self.is_cosine else dense(X)
        return X if self.origin is None else X - self.origin

    def gram(self, X: Matrix, Y: Matrix = None) -> FloatArray:
        """A precomputed X is returned as it is."""
        if self.kernel == "precomputed":
            return dense(X)
        if self._is_sparse:
            return sparse_kernel(X, X if Y is None else Y, BY_NAME[self.kernel], Parameters(**self.params))
        if not self.is_tiled:
            with safe_threads(X.shape[0]):
                return pairwise_kernels(dense(X), Y, self.kernel, filter_params=True, **self.params)
        if (
            self.is_linear
            and not self.is_cosine
            and Y is None
            and self._device == "cpu"
            and X.shape[1] >= 256
        ):
            require_memory(8 * len(X) ** 2, f"A Gram matrix of {len(X):,} rows", "Use fewer rows.")
            with np.errstate(over="ignore", invalid="ignore"):  # BLAS needs no packed copy of long rows
                products = row_products(X) if self.origin is None else Centered(X, self.origin).row_products()
            return require_finite(products)
        return gram(self.placed(X), None if Y is None else self.placed(Y), self.kernel, device=self._device)

    def operator(self, X: Matrix, Y: Matrix = None) -> Callable[[FloatArray], FloatArray]:
        """Multiplies by `gram` without storing it."""
        if self.is_linear:
            place = to_gpu if self._device == "cuda" else to_host
            left = place(self.placed(X))
            right = left if Y is None else place(self.placed(Y))
            return lambda block: to_host(left @ (right.T @ place(block)))
        is_boxed = Y is None and self._device == "cpu" and X.shape[1] <= _MOST_BOXED_COLUMNS
        if is_boxed and self.is_tiled and self.kernel.name == "rbf":
            return _local_operator(X, self.kernel)
        if self.is_tiled:
            rows = self.placed(X), None if Y is None else self.placed(Y)
            return gram_operator(*rows, self.kernel, device=self._device).dot
        stripes = [X[start : start + 1024] for start in range(0, X.shape[0], 1024)]
        return lambda block: np.vstack([self.gram(rows, X if Y is None else Y) @ block for rows in stripes])

    def normal_times(self, X: Matrix, Y: Matrix, weights: FloatArray, block: FloatArray) -> FloatArray:
        """``K.T @ (weights * (K @ block))`` for ``K = gram(X, Y)``."""
        if self.is_tiled and not self.is_linear and block.shape[1] == 1:
            matrix = gram_matrix(self.placed(X), self.placed(Y), self.kernel, False, self._device == "cuda")[
                0
            ]
            return matrix.normal_times(weights, block[:, 0])[:, None]
        return self.operator(Y, X)(weights[:, None] * self.operator(X, Y)(block))

    def diagonal(self, X: Matrix) -> FloatArray:
        if self.kernel == "precomputed":
            return X.diagonal()
        if self.is_linear:
            with np.errstate(over="ignore"):
                if self._is_sparse:
                    return require_finite(row_sums(self.placed(X).power(2)))
                blocks = (self.placed(X[rows]) for rows in chunks(X.shape[0], 16 * X.shape[1]))
                return require_finite(
                    np.concatenate([np.einsum("ij,ij->i", block, block) for block in blocks])
                )
        if self.entry and self.entry.is_stationary:
            return np.ones(X.shape[0])
        return np.concatenate(
            [self.gram(X[i : i + 256]).diagonal().copy() for i in range(0, X.shape[0], 256)]
        )


def _local_operator(X: FloatArray, kernel: Kernel) -> Callable[[FloatArray], FloatArray]:
    """Puts neighbours in the same tile, so that whole tiles fall below the rounding of the diagonal."""
    with native_context() as context:
        order = core.spatial_order(X, context)
    matrix, ranks = sample_matrix(Sample(X[order]), kernel), np.argsort(order)
    return lambda block: matrix.times(block[order], negligible=2.0**-53)[ranks]
