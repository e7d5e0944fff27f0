"""A wide matrix as a square one that poses the same problem under an L2 penalty.

The best coefficients are a combination of the rows. So with X X' = L L', those for L give the same scores and
have the same length.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular

from statblitz._base.typing import FloatArray, Matrix
from statblitz._numerics.centered import Centered
from statblitz._numerics.triangles import conditioned_cholesky

#: About how many passes over X a fit makes, and how many products of a Gram matrix cost as much as one entry.
_PASSES, _STREAMED = 60, 8


@dataclass(frozen=True)
class RowSpace:
    centered: Centered
    mean: FloatArray
    #: The square of a constant column, which stands in for the direction that centring removes.
    constant: float
    matrix: FloatArray

    @classmethod
    def of(cls, X: Matrix, fit_intercept: bool, n_fits: int) -> "RowSpace | None":
        """None unless it saves time and keeps the digits."""
        n, p = X.shape
        if sp.issparse(X) or not 16 < n < min(p / 2, n_fits * _PASSES * _STREAMED):
            return None
        mean = X.mean(axis=0, dtype=np.float64) * fit_intercept
        with np.errstate(over="ignore", invalid="ignore"):
            products = (centered := Centered(X, mean)).row_products()
        if not 1e-200 < products.trace() < 1e200:
            return None
        constant = fit_intercept * float(products.trace()) / n**2
        found = conditioned_cholesky(products + constant, 1e-7)
        return found and cls(centered, mean, constant, np.ascontiguousarray(found[0].T))

    def reduce(self, coefs: FloatArray) -> FloatArray:
        """Both have a row for each output, which ends with the intercept."""
        slopes = solve_triangular(self.matrix, self.centered.times(coefs[:, :-1].T), lower=True)
        return np.column_stack([slopes.T, coefs[:, -1] + coefs[:, :-1] @ self.mean])

    def restore(self, coefs: FloatArray) -> FloatArray:
        shares = solve_triangular(self.matrix.T, coefs[:, :-1].T)
        slopes = self.centered.transposed_times(shares).T
        return np.column_stack(
            [slopes, coefs[:, -1] + self.constant * shares.sum(axis=0) - slopes @ self.mean]
        )
