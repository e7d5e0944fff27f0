"""Upper triangular factors. SciPy's routines hold the GIL, so they get only matrices that take an instant."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dlange, dpocon, dpotrf, dpotrs, dtrtri

from statblitz._base.typing import FloatArray
from statblitz._numerics.lapack import interruptibly, lapack
from statblitz._numerics.large_squares import factorization

_LARGEST_AT_ONCE = 2200


def qr_triangle(matrix: FloatArray) -> FloatArray:
    """The R of a QR factorisation."""
    # A QR takes far less time than an SVD or eigenvectors of the same size.
    return np.asarray(lapack(matrix.size // 4, lambda: np.linalg.qr(matrix, "r")))


def cholesky_triangle(matrix: FloatArray, overwrite: bool = False) -> FloatArray | None:
    """The R with R'R = matrix; None unless that is positive definite."""
    if len(matrix) <= _LARGEST_AT_ONCE:
        factor, failed = dpotrf(matrix, overwrite_a=overwrite)
        return None if failed else factor
    try:
        return factorization(len(matrix), lambda: np.linalg.cholesky(matrix)).T
    except np.linalg.LinAlgError:
        return None


def cholesky_solver(triangle: FloatArray) -> Callable[[FloatArray], FloatArray]:
    """Solves with R'R, for R in either order in memory."""
    is_lower = not triangle.flags.f_contiguous
    return lambda right: dpotrs(triangle.T if is_lower else triangle, right, lower=is_lower)[0]


def conditioned_cholesky(matrix: FloatArray, least: float) -> tuple[FloatArray, float] | None:
    """That R and the reciprocal condition of a symmetric matrix, which is overwritten.

    None if the condition is below ``least``.
    """
    norm = dlange("1", matrix.T)
    if (triangle := cholesky_triangle(matrix.T, overwrite=True)) is None:
        return None
    condition = dpocon(triangle, norm)[0]
    return (triangle, condition) if condition >= least else None


def triangle_inverse(triangle: FloatArray) -> FloatArray:
    if len(triangle) <= 100:  # beyond that, products are quicker than OpenBLAS's own routine
        return dtrtri(triangle)[0]
    half, inverse = len(triangle) // 16 * 8, np.zeros(triangle.shape, order="F")
    inverse[:half, :half] = top = triangle_inverse(triangle[:half, :half])
    inverse[half:, half:] = bottom = triangle_inverse(triangle[half:, half:])
    corner = triangle[:half, half:]
    if len(triangle) <= _LARGEST_AT_ONCE:
        inverse[:half, half:] = dtrmm(-1, bottom, dtrmm(1, top, corner), side=1, overwrite_b=True)
    else:
        inverse[:half, half:] = interruptibly(lambda: -top @ corner @ bottom)
    return inverse


def independent_columns(triangle: FloatArray, noise: float) -> list[int]:
    """Those that do not depend on the columns before them."""
    kept: list[int] = []
    basis = np.empty((0, len(triangle)))
    for j, column in enumerate(triangle.T):
        rest = column - (basis @ column) @ basis
        rest -= (basis @ rest) @ basis
        if (size := np.linalg.norm(rest)) > noise * np.linalg.norm(column):
            kept.append(j)
            basis = np.vstack([basis, rest / size])
    return kept
