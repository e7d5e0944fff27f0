"""Eigenvectors at either end of a symmetric matrix's spectrum. Block methods miss no repeated eigenvalue.

One block Lanczos finds the largest eigenvalues (PCA, kernel PCA, Isomap, inverses). Chebyshev-filtered
subspace iteration finds a Laplacian's smallest, unless `graph_shape` forecasts that a sparse factor is
cheaper. Null vectors come from the graph's connected components.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._base.warnings import warn
from statblitz._geometry.arrays import dense, plus_diagonal, row_sums, submatrix
from statblitz._geometry.factorization import Operator, factorize, graph_shape
from statblitz._numerics.lapack import lapack
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import geometry as core

_MAX_PRODUCTS = 50_000


class Eigenpairs(NamedTuple):
    values: FloatArray
    vectors: FloatArray
    converged: bool = True

    def checked(self) -> tuple[FloatArray, FloatArray]:
        if not self.converged:
            message = "The eigenvectors did not converge. Raise the tolerance, or ask for more components."
            warn(message, ConvergenceWarning)
        return self.values, self.vectors


def suits_lapack(n: int, count: int) -> bool:
    return n <= 250 + 12 * count


def lapack_eigenpairs(matrix: FloatArray, first: int, count: int) -> Eigenpairs:
    """In increasing order."""
    n = len(matrix)
    require_memory(40 * n * n, f"The eigenvectors of a {n:,} x {n:,} matrix", "Ask for fewer components.")
    # SciPy's eigh holds the GIL, and its drivers for a subset can return too few pairs if eigenvalues repeat.
    values, vectors = lapack(n * n, lambda: np.linalg.eigh(matrix.T))
    return Eigenpairs(values[first : first + count], vectors[:, first : first + count])


def _orthonormal(block: FloatArray) -> FloatArray:
    # NumPy's, like the products around it: SciPy's BLAS has threads of its own, and the two would contend.
    return np.linalg.qr(block)[0]


def largest_eigenpairs(
    multiply: Operator, start: FloatArray, count: int, tol: float, max_iter: int, floor: float = 0.0
) -> Eigenpairs:
    """Block Lanczos with thick restarts from a random ``start``; largest first.

    A start of fewer than ``count`` columns needs fewer products, but finds at most as many copies of a
    repeated eigenvalue. If it finds that many, the search begins again with a wide one.

    A pair has converged when its residual is below ``tol`` times its value, or below the rounding ``floor``.
    """
    n, width = start.shape
    # A wide basis saves products, but on few rows its own eigenproblem costs more than they do.
    span = max(width, count)
    room = min(max(8 * span, min(2**22 // n, n // 16)), 20 * span, n - width)
    basis, projected, used = np.empty((room, n)), np.zeros((room, room)), 0
    block = _orthonormal(start)
    for step in range(1, max_iter + 1):
        basis[used : used + width] = block.T
        used += width
        known, image = basis[:used], multiply(block)
        projected[:used, used - width : used] = overlaps = known @ image
        image = image - known.T @ overlaps
        block, triangle = np.linalg.qr(image)
        if step % -(-count // width) == 0 or used + width > room or step == max_iter:
            values, mixtures = np.linalg.eigh(projected[:used, :used], "U")
            values, mixtures = values[::-1], mixtures[:, ::-1]
            residuals = np.linalg.norm(triangle @ mixtures[-width:, :count], axis=0)
            limits = tol * np.abs(values[:count]) + 1e-14 * np.abs(values).max() + floor
            if converged := bool((residuals <= limits).all()):
                break
        leaks = known @ block
        block = block - known.T @ leaks
        if np.vdot(leaks, leaks) > 1e-16:
            block = _orthonormal(block)
        if used + width > room:
            used = room // 2
            basis[:used] = mixtures[:, :used].T @ known
            projected[:used, :used], mixtures = np.diag(values[:used]), np.eye(used)
    if width < count and (values[: count - width + 1] - values[width - 1 : count] <= 1e-6 * values[0]).any():
        wide = np.hstack([start, np.random.default_rng(0).normal(size=(n, count + 4 - width))])
        return largest_eigenpairs(multiply, wide, count, tol, max_iter, floor)
    return Eigenpairs(values[:count], basis[:used].T @ mixtures[:, :count], converged)


def _filtered_iteration(
    matrix: Matrix,
    null: FloatArray,
    block: FloatArray,
    count: int,
    bound: float,
    tol: float,
    budget: float,
    n_jobs: int | None,
) -> Eigenpairs:
    """Subspace iteration, with a Chebyshev polynomial that damps the spectrum above the block's."""
    lower, degree = bound / 8, 20
    with native_context(n_jobs, blas=True) as context:
        while True:
            block = block - null @ (null.T @ block)
            block = core.chebyshev_filter(matrix, block, degree, lower, bound, context)
            block = np.ascontiguousarray(_orthonormal(block - null @ (null.T @ block)))
            image = core.chebyshev_filter(matrix, block, 1, -1, 1, context)
            values, mixtures = np.linalg.eigh(block.T @ image)
            block = block @ mixtures
            errors = image @ mixtures[:, :count] - block[:, :count] * values[:count]
            residual = np.sqrt(np.einsum("ij,ij->j", errors, errors).max())
            excess = residual / (tol * values[-1] + 1e-14 * bound)
            budget -= degree + 20
            if excess <= 1 or budget <= 0:
                return Eigenpairs(values[:count], block[:, :count], excess <= 1)
            lower = float(np.clip(values[-1], 1e-12 * bound, 0.95 * bound))
            # The polynomial grows by exp(rate) a degree. The least eigenvalue must not drown the others.
            fastest, slowest = (
                math.acosh(1 + 2 * max(lower - value, 1e-14 * bound) / (bound - lower))
                for value in (0, values[count - 1])
            )
            degree = int(min(20 / fastest, math.log(4 * excess) / slowest, 2000)) + 1


def _null_basis(components: IntArray, null_vector: FloatArray, count: int) -> FloatArray:
    """At most ``count`` orthonormal columns: ``null_vector``, then its parts on the largest components."""
    sizes = np.bincount(components, null_vector != 0)
    largest = np.argsort(-sizes, kind="stable")[: min(count, np.count_nonzero(sizes))]
    if not largest.size:
        return np.empty((len(components), 0))
    # Volumes may differ by any factor, so the columns are built from them, and not by subtraction.
    ranks = np.full(len(sizes), len(largest) - 1)
    ranks[largest] = np.arange(len(largest))
    ranks = ranks[components]
    volumes = np.bincount(ranks, null_vector**2)
    onward = np.cumsum(volumes[::-1])[::-1]
    levels = np.zeros((len(largest), len(largest)))
    levels[:, 0] = onward[0] ** -0.5
    for j in range(len(largest) - 1):
        levels[j, j + 1] = (onward[j + 1] / onward[j]) ** 0.5 / volumes[j] ** 0.5
        levels[j + 1 :, j + 1] = -((volumes[j] / onward[j]) ** 0.5) / onward[j + 1] ** 0.5
    return levels[ranks] * null_vector[:, None]


def smallest_eigenpairs(
    matrix: Matrix,
    count: int,
    components: IntArray,
    null_vector: FloatArray,
    *,
    bound: float | None = None,
    tol: float,
    rng: np.random.Generator,
    n_jobs: int | None,
    factor_first: bool = False,
) -> Eigenpairs:
    """Of a positive semidefinite matrix, whose eigenvalues are at most ``bound``; smallest first.

    The part of ``null_vector`` on each component is known to have eigenvalue 0, so only the rest is searched.
    """
    n, null = matrix.shape[0], _null_basis(components, null_vector, count)
    wanted = count - null.shape[1]
    if not wanted:
        return Eigenpairs(np.zeros(count), null)
    bound = bound or float(row_sums(abs(matrix)).max())
    if suits_lapack(n, count):
        found = lapack_eigenpairs(dense(matrix) + 2 * bound * null @ null.T, 0, wanted)
    else:
        found = _search(matrix, null, wanted, bound, tol, rng, n_jobs, factor_first)
    values = np.r_[np.zeros(null.shape[1]), np.maximum(found.values, 0)]
    return Eigenpairs(values, np.hstack([null, found.vectors]), found.converged)


def _search(
    matrix: Matrix,
    null: FloatArray,
    count: int,
    bound: float,
    tol: float,
    rng: np.random.Generator,
    n_jobs: int | None,
    factor_first: bool,
) -> Eigenpairs:
    n = matrix.shape[0]
    shape = graph_shape(plus_diagonal(matrix, bound) if sp.issparse(matrix) else matrix)
    start = rng.random((n, 8 * math.ceil((1.5 * count + 4) / 8))) - 0.5

    def deflated(block: FloatArray) -> FloatArray:
        return block - null @ (null.T @ block)

    if not sp.issparse(matrix):
        steps = int(shape.factor_cost)
        found = largest_eigenpairs(lambda x: deflated(bound * x - matrix @ x), start, count, tol / 1e3, steps)
        if found.converged:
            return found._replace(values=bound - found.values)
    elif not factor_first and 3 * shape.depth < shape.factor_cost:
        order, budget = shape.order, min(3 * shape.factor_cost, _MAX_PRODUCTS)
        local = submatrix(matrix, order, order)
        found = _filtered_iteration(local, null[order], start, count, bound, tol, budget, n_jobs)
        if found.converged or budget == _MAX_PRODUCTS:
            return found._replace(vectors=found.vectors[np.argsort(order)])

    solve = factorize(matrix, (1e-15 if factor_first else 1e-11) * bound, shape.width)
    found = largest_eigenpairs(lambda x: deflated(solve(deflated(x))), start[:, : count + 1], count, tol, 60)
    vectors = _orthonormal(deflated(found.vectors))
    image = matrix @ vectors
    values = np.einsum("ij,ij->j", vectors, image)
    # Eigenvalues that rounding cannot tell apart never separate, and any mixture of their vectors will do.
    is_rounding = np.linalg.norm(image - vectors * values, axis=0).max() <= 1e-11 * bound
    return Eigenpairs(values, vectors, found.converged or is_rounding)
