"""Eigenvectors at either end of a symmetric matrix's spectrum. Block methods miss no repeated eigenvalue.

A small matrix is made tridiagonal. Otherwise the core's block Lanczos finds the largest eigenvalues (PCA,
kernel PCA, Isomap, inverses). Chebyshev-filtered subspace iteration finds a Laplacian's smallest, unless
`graph_shape` forecasts that a sparse factor is cheaper. Null vectors come from the graph's connected
components.
"""

import math
from collections.abc import Callable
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
from statblitz._statblitz import eigen as _eigen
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


class RowProducts(NamedTuple):
    """``X X'`` for a float64 CSR matrix; or if ``of_columns``, the scatter of its rows about their mean."""

    matrix: Matrix
    of_columns: bool = False


def suits_direct(n: int, count: int) -> bool:
    """Whether so many eigenvectors are quicker from the whole tridiagonal form than by iteration."""
    return n <= 160 + 12 * count


def all_eigenpairs(matrix: FloatArray) -> Eigenpairs:
    """In increasing order."""
    n = len(matrix)
    require_memory(40 * n * n, f"The eigenvectors of a {n:,} x {n:,} matrix", "Ask for fewer components.")
    # SciPy's eigh holds the GIL, and its drivers for a subset can return too few pairs if eigenvalues repeat.
    return Eigenpairs(*lapack(n * n, lambda: np.linalg.eigh(matrix.T)))


def leading_eigenpairs(matrix: FloatArray, count: int) -> Eigenpairs:
    """Without iteration; largest first."""
    if len(matrix) > 1000 or 6 * count > len(matrix) + 24:
        values, vectors, _ = all_eigenpairs(matrix)
        return Eigenpairs(values[::-1][:count], vectors[:, ::-1][:, :count])
    with native_context() as context:
        values, rows, _ = _eigen.leading_eigenpairs(matrix, count, context)
    return Eigenpairs(values, rows.T)


def _orthonormal(block: FloatArray) -> FloatArray:
    # NumPy's, like the products around it: SciPy's BLAS has threads of its own, and the two would contend.
    return np.linalg.qr(block)[0]


def _lanczos(
    matrix: FloatArray | RowProducts | Operator,
    start: FloatArray,
    excluded: FloatArray | None,
    count: int,
    tol: float,
    max_iter: int,
    floor: float = 0.0,
    bound: float | None = None,
) -> Eigenpairs:
    """Of the matrix, or of ``bound`` less a dense one."""
    with native_context() as context:
        values, rows, converged = _eigen.lanczos(
            matrix.matrix if isinstance(matrix, RowProducts) else matrix,
            negated=bound is not None,
            of_columns=isinstance(matrix, RowProducts) and matrix.of_columns,
            start=start,
            excluded=start[:0] if excluded is None else excluded.T,
            count=count,
            tol=tol,
            offset=bound or 0.0,
            floor=floor,
            max_steps=max_iter,
            context=context,
        )
    return Eigenpairs(values + (bound or 0.0), rows.T, converged)


def _may_lack_copies(values: FloatArray, width: int, tol: float) -> bool:
    """A block finds at most ``width`` copies of an eigenvalue. More of the last one would not count."""
    sizes = np.abs(values)
    is_tied = (
        values[:-width] - values[width - 1 : -1] <= max(1e-6, 10 * tol) * sizes[:-width] + 1e-12 * sizes[0]
    )
    return bool(is_tied.any())


def largest_eigenpairs(
    matrix: FloatArray | RowProducts | Operator,
    n: int,
    count: int,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
    *,
    width: int = 2,
    excluded: FloatArray | None = None,
    floor: float = 0.0,
) -> Eigenpairs:
    """Largest first, among the vectors that are orthogonal to the orthonormal columns of ``excluded``.

    The block has an even ``width``. A narrow one needs the fewest products, and a wide one the fewest calls.
    A pair has converged when its residual is below ``tol`` times its value, or below the rounding ``floor``.
    """
    if isinstance(matrix, np.ndarray) and count > 16:  # BLAS's products repay a wide block
        matrix, width = _product_with(matrix), 2 * (count // 4)
    n_steps = max_iter * max(1, max(count, 8) // width)
    found = _lanczos(matrix, rng.random((width, n)) - 0.5, excluded, count, tol, n_steps, floor)
    if width < count and _may_lack_copies(found.values, width, tol):
        start = rng.random((2 * (count // 2 + 2), n)) - 0.5
        return _lanczos(matrix, start, excluded, count, tol, max_iter, floor)
    return found


def _product_with(matrix: FloatArray) -> Callable[[FloatArray], FloatArray]:
    return lambda block: (block.T @ matrix).T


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
    if suits_direct(n - 100, count):  # these eigenvalues lie close together, which slows iteration
        found = leading_eigenpairs(-2 * bound * null @ null.T - dense(matrix), wanted)
        found = found._replace(values=-found.values)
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
    if not sp.issparse(matrix):
        width = 2 * (count // 8 + 1)
        start, steps = rng.random((width, n)) - 0.5, int(40 + n / 20) // width + count
        found = _lanczos(matrix, start, null, count, tol / 1e3, steps, bound=bound)
        if found.converged and not _may_lack_copies(found.values, width, tol / 1e3):
            return found._replace(values=bound - found.values)
    elif not factor_first and 3 * shape.depth < shape.factor_cost:
        order, budget = shape.order, min(3 * shape.factor_cost, _MAX_PRODUCTS)
        local = submatrix(matrix, order, order)
        start = rng.random((n, 8 * math.ceil((1.5 * count + 4) / 8))) - 0.5
        found = _filtered_iteration(local, null[order], start, count, bound, tol, budget, n_jobs)
        if found.converged or budget == _MAX_PRODUCTS:
            return found._replace(vectors=found.vectors[np.argsort(order)])

    solve = factorize(matrix, (1e-15 if factor_first else 1e-11) * bound, shape.width)
    found = _lanczos(solve, rng.random((count + 1, n)) - 0.5, null, count, tol, 60)
    vectors = found.vectors
    if not found.converged:  # one more solve removes their small parts along the large eigenvalues
        vectors = _orthonormal(np.hstack([null, solve(vectors)]))[:, null.shape[1] :]
    image = matrix @ vectors
    values = np.einsum("ij,ij->j", vectors, image)
    # Eigenvalues that rounding cannot tell apart never separate, and any mixture of their vectors will do.
    is_rounding = np.linalg.norm(image - vectors * values, axis=0).max() <= 1e-11 * bound
    return Eigenpairs(values, vectors, found.converged or is_rounding)
