"""Factorisations for least squares, and what they tell of the rank."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from statblitz._base.typing import FloatArray, IntArray
from statblitz._numerics.lapack import lapack
from statblitz._numerics.triangles import (
    cholesky_solver,
    cholesky_triangle,
    conditioned_cholesky,
    triangle_inverse,
)


class Decomposition(NamedTuple):
    """X = U diag(values) basis diag(norms), cut to the rank, with ``projections`` = targets U."""

    values: FloatArray
    basis: FloatArray
    projections: FloatArray

    def solve(self, norms: FloatArray, targets: IntArray, alpha: float) -> FloatArray:
        """The ridge solutions within the row space."""
        values, basis, projections = self
        # Only the columns that depend on others have a choice, and rounding must not spread it to the rest.
        tied = np.flatnonzero(np.sum(basis**2, axis=0) < 1 - 1e-13)
        free = np.setdiff1d(np.arange(len(norms)), tied)
        span = np.zeros(basis.T.shape)
        span[free, np.arange(len(free))] = 1
        if len(values) > len(free):
            tied = tied[np.argsort(-norms[tied])]  # Householder's QR is then accurate in each row
            rows = basis[:, tied]
            if len(free):
                rows = lapack(rows.size, lambda: np.linalg.svd(rows, full_matrices=False))[2][
                    : len(values) - len(free)
                ]
            span[tied, len(free) :] = lapack(
                rows.size,
                lambda: scipy.linalg.qr((rows * norms[tied]).T, mode="economic", pivoting=True),
            )[0]
        design, penalty = (values[:, None] * basis * norms) @ span, np.sqrt(alpha) * np.eye(len(values))
        q, r = lapack(design.size, lambda: np.linalg.qr(np.vstack([design, penalty]) if alpha else design))
        return (span @ scipy.linalg.solve_triangular(r, (projections[targets] @ q[: len(values)]).T)).T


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
        """None unless the scaled ``matrix``, which is overwritten, has at least this reciprocal condition."""
        found = conditioned_cholesky(matrix, least)
        return found and cls(found[0], scales, found[1], null)

    def solve(self, rows: FloatArray) -> FloatArray:
        return cholesky_solver(self.triangle)((rows / self.scales).T).T / self.scales

    def inverse_root(self) -> FloatArray:
        return triangle_inverse(self.triangle) / self.scales[:, None]


def near_null_space(correlations: FloatArray) -> FloatArray | None:
    """Orthonormal columns for the few eigenvalues that are about 0; None if there are none or many."""
    p = len(correlations)
    np.fill_diagonal(correlations, 1 + 1e-12)
    if (triangle := cholesky_triangle(correlations.T, overwrite=True)) is None:
        return None
    dependent = np.flatnonzero(triangle.diagonal() < 1e-3)
    if not 0 < 8 * len(dependent) <= p + 64:
        return None
    null = np.zeros((p, len(dependent)))
    null[dependent, np.arange(len(dependent))] = 1
    for _ in range(3):  # inverse iteration
        null = np.linalg.qr(cholesky_solver(triangle)(null))[0]
    null[np.linalg.norm(null, axis=1) < 1e-9] = 0
    return null


def roots_of_eigenvalues(gram: FloatArray, unit: float, rank: int, count: int) -> FloatArray:
    """Of ``unit * gram``, largest first, with zeros after the rank."""
    squares = lapack(gram.size, lambda: np.linalg.eigvalsh(gram))[::-1][:rank]
    return np.concatenate([np.sqrt(unit) * np.sqrt(np.abs(squares)), np.zeros(count - rank)])
