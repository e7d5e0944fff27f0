"""Kernels on a graph's vertices: functions of its Laplacian that favour the smooth eigenvectors."""

from collections.abc import Callable

import numpy as np
from scipy.special import ive

from statblitz._base.parameters import check_choice, check_float
from statblitz._base.typing import FloatArray, Matrix, MatrixLike
from statblitz._geometry.arrays import dense, row_sums
from statblitz._geometry.eigen import all_eigenpairs
from statblitz._geometry.graph import check_weights, degrees_of, without_loops
from statblitz._geometry.laplacian import laplacian_matrix
from statblitz._numerics.large_squares import row_products


def graph_kernel(
    affinity: MatrixLike,
    spectrum: str | Callable[[FloatArray], FloatArray] = "regularized",
    *,
    scale: float = 1.0,
    laplacian: str = "symmetric",
) -> FloatArray:
    """A Gram matrix of a graph's vertices, for any method that takes a precomputed kernel.

    It takes time in n**3. `LaplacianRegression` uses the same kernels without storing them.

    Parameters
    ----------
    affinity : array-like or sparse matrix of shape (n, n)
        Symmetric, non-negative weights, such as an ``affinity_matrix_``. The diagonal is ignored.
    spectrum : {"regularized", "diffusion"} or callable, default="regularized"
        ``(I + scale L)^-1``, ``expm(-scale L)``, or a function from the eigenvalues of ``scale L`` to the
        kernel's.
    scale : float, default=1.0
        Larger values spread similarity farther.
    laplacian : {"symmetric", "unnormalized"}, default="symmetric"
        L is ``I - D^-1/2 W D^-1/2`` or ``D - W``.

    Returns
    -------
    ndarray of shape (n, n)

    Examples
    --------
    >>> from statblitz.semi_supervised import graph_kernel
    >>> graph_kernel([[0, 1], [1, 0]], scale=2)
    array([[0.6, 0.4],
           [0.4, 0.6]])
    """
    if not callable(spectrum):
        check_choice("spectrum", spectrum, ("regularized", "diffusion"))
    scale = check_float("scale", scale, above=0)
    normalized = check_choice("laplacian", laplacian, ("symmetric", "unnormalized")) == "symmetric"
    weights = without_loops(check_weights(affinity, "affinity"))
    matrix = dense(laplacian_matrix(weights, degrees_of(weights), normalized))
    values, vectors, _ = all_eigenpairs(matrix)
    values = scale * np.maximum(values, 0)
    if not callable(spectrum):
        gains = 1 / (1 + values) if spectrum == "regularized" else np.exp(-values)
    elif (
        np.shape(gains := np.asarray(spectrum(values))) != values.shape
        or not np.isfinite(gains).all()
        or gains.min() < 0
    ):
        raise ValueError("spectrum must return a finite, non-negative number for each eigenvalue.")
    vectors *= np.sqrt(gains)
    return row_products(vectors)


def diffuse(laplacian: Matrix, time: float) -> Callable[[FloatArray], FloatArray]:
    """Multiplies by ``expm(-time L)``, through its Chebyshev series, of about ``6 sqrt(time |L|)`` terms."""
    half = float(row_sums(abs(laplacian)).max()) / 2 or 1.0
    if time * half > 1e7:
        raise ValueError(
            "scale is too large for the diffusion kernel; lower it, or use spectrum='regularized'."
        )
    terms = 2 * ive(np.arange(int(9 * np.sqrt(time * half)) + 20), time * half)
    terms = terms[: max(2, np.count_nonzero(terms > 1e-17))]

    def multiply(block: FloatArray) -> FloatArray:
        previous, current = block, block - laplacian @ block / half
        total = terms[0] / 2 * previous + terms[1] * current
        for term in terms[2:]:
            previous, current = current, 2 * (current - laplacian @ current / half) - previous
            total += term * current
        return total

    return multiply
