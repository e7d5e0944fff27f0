"""Cholesky factors of the products of a matrix's columns, and what they tell of its rank."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from statblitz._base.typing import FloatArray
from statblitz._numerics.lapack import lapack
from statblitz._numerics.triangles import cholesky_triangle, conditioned_cholesky, triangle_inverse


class GramFactor(NamedTuple):
    """The Cholesky factor of a Gram matrix over the products of ``scales``, with any null space penalised."""

    triangle: FloatArray
    scales: FloatArray
    condition: float
    #: Orthonormal columns that span the null space of X / norms.
    null: FloatArray

    @classmethod
    def of(
        cls, matrix: FloatArray, scales: FloatArray, null: FloatArray, least: float
    ) -> "GramFactor | None":
        """None unless the scaled ``matrix`` has at least this reciprocal condition."""
        found = conditioned_cholesky(matrix, least)
        return found and cls(found[0], scales, found[1], null)

    def solve(self, rows: FloatArray) -> FloatArray:
        return scipy.linalg.lapack.dpotrs(self.triangle, (rows / self.scales).T)[0].T / self.scales

    def inverse_root(self) -> FloatArray:
        return triangle_inverse(self.triangle) / self.scales[:, None]


def near_null_space(correlations: FloatArray) -> FloatArray | None:
    """Orthonormal columns for the few eigenvalues that are about 0; None if there are none or many."""
    p = len(correlations)
    np.fill_diagonal(correlations, 1 + 1e-12)
    if (triangle := cholesky_triangle(correlations.T)) is None:
        return None
    dependent = np.flatnonzero(triangle.diagonal() < 1e-3)
    if not 0 < 8 * len(dependent) <= p + 64:
        return None
    null = np.zeros((p, len(dependent)))
    null[dependent, np.arange(len(dependent))] = 1
    for _ in range(3):  # inverse iteration
        null = np.linalg.qr(scipy.linalg.cho_solve((triangle, False), null, check_finite=False))[0]
    null[np.linalg.norm(null, axis=1) < 1e-9] = 0
    return null


def roots_of_eigenvalues(gram: FloatArray, unit: float, rank: int, count: int) -> FloatArray:
    """Of ``unit * gram``, largest first, with zeros after the rank."""
    squares = lapack(gram.size, lambda: np.linalg.eigvalsh(gram))[::-1][:rank]
    return np.concatenate([np.sqrt(unit) * np.sqrt(np.abs(squares)), np.zeros(count - rank)])
