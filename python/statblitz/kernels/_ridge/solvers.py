"""Three ways to the dual coefficients, with ``(K + alpha / weights) a = y``."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._geometry.feature_space import FeatureSpace
from statblitz._gram.matrix import require_finite
from statblitz._numerics.chunks import chunks, row_chunks
from statblitz._numerics.conjugate_gradients import ConjugateGradients
from statblitz._numerics.lapack import lapack
from statblitz._numerics.large_squares import factorization
from statblitz._numerics.triangles import cholesky_solver, cholesky_triangle, triangle_inverse
from statblitz._runtime.memory import require_memory

#: The rows for each landmark, from which the preconditioner of the landmarks' system is made.
_ROWS_PER_LANDMARK = 30


class Solution(NamedTuple):
    dual: FloatArray
    n_iter: int = 0
    converged: bool = True


def eigh(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    return lapack(matrix.size, lambda: np.linalg.eigh(matrix))


class Nystrom:
    """Features whose products are the kernel's, within the span of some rows."""

    def __init__(self, space: FeatureSpace, landmarks: Matrix) -> None:
        self._space, self.landmarks = space, landmarks
        gram = require_finite(space.gram(landmarks))
        # A little on the diagonal makes close landmarks harmless.
        gram[np.diag_indices(len(gram))] += 1e-11 * gram.trace() / len(gram) + 1e-300
        if (triangle := cholesky_triangle(gram)) is not None:
            self.root = triangle_inverse(triangle)
        else:
            values, vectors = eigh(gram)
            is_kept = values > 1e-11 * np.abs(values).max()
            self.root = vectors[:, is_kept] / np.sqrt(values[is_kept])

    def blocks(self, X: Matrix, roots: FloatArray) -> Iterator[tuple[slice, FloatArray]]:
        """Some rows at a time, with their features times the ``roots`` of their weights."""
        for rows in row_chunks(X.shape[0], 1, 1024):
            values = self._space.gram(X[rows].astype(np.float64), self.landmarks)
            yield rows, values @ self.root * roots[rows, None]

    def features(self, X: Matrix, roots: FloatArray) -> FloatArray:
        require_memory(8 * X.shape[0] * self.root.shape[1], "The landmarks' features", "Use fewer landmarks.")
        features = np.empty((X.shape[0], self.root.shape[1]))
        for rows, block in self.blocks(X, roots):
            features[rows] = block
        return features


def scatter(blocks: Iterator[FloatArray]) -> FloatArray:
    total = next(products := (block.T @ block for block in blocks))
    for product in products:
        total += product
    return total


def _inverse_root(matrix: FloatArray, shift: float) -> FloatArray:
    """R with R R' the inverse of a semidefinite matrix plus ``shift``, which rounding must not outweigh."""
    shifted = matrix + np.eye(len(matrix)) * max(shift, 1e-13 * matrix.trace(), 1e-300)
    triangle = cholesky_triangle(shifted)
    if triangle is None:
        raise ValueError("The kernel's values overflow. Rescale the data.")
    return triangle_inverse(triangle)


def solve_stored(space: FeatureSpace, X: Matrix, y: FloatArray, roots: FloatArray, alpha: float) -> Solution:
    n = X.shape[0]
    require_memory(
        16 * n * n, f"A Gram matrix of {n:,} rows and its factor", "Use a named kernel and solver='auto'."
    )
    system = require_finite(space.gram(X))
    if system is X or not (roots == 1).all():
        system = system * roots
        system *= roots[:, None]
    system[np.diag_indices(n)] += alpha
    right = y * roots[:, None]
    if alpha > 1e-14 * np.abs(system.diagonal()).max():
        if (triangle := cholesky_triangle(system.T)) is not None:
            return Solution(cholesky_solver(triangle)(right) * roots[:, None])
        with suppress(np.linalg.LinAlgError):
            return Solution(factorization(n, lambda: np.linalg.solve(system, right)) * roots[:, None])
    return Solution(
        lapack(system.size, lambda: np.linalg.lstsq(system, right, rcond=None))[0] * roots[:, None]
    )


def solve_matrix_free(
    space: FeatureSpace,
    X: Matrix,
    y: FloatArray,
    roots: FloatArray,
    alpha: float,
    landmarks: IntArray,
    tol: float,
    max_iter: float,
) -> Solution:
    """Conjugate gradients on the whole system, with the inverse of its Nystrom approximation."""
    features = Nystrom(space, X[landmarks]).features(X, roots)
    gram = scatter(features[rows] for rows in row_chunks(len(features), features.shape[1] ** 2))
    # What the landmarks leave of the kernel is nearly diagonal, so it adds to the penalty.
    shift = alpha + max(0.0, float(space.diagonal(X) @ roots**2 - gram.trace())) / len(roots)
    root, times, roots = _inverse_root(gram, shift), space.operator(X), roots[:, None]
    solver = ConjugateGradients(
        lambda block: roots * times(roots * block) + alpha * block,
        lambda block: block - features @ (root @ (root.T @ (features.T @ block))),
        y * roots,
        tol,
    )
    converged = solver.run_until(max_iter)
    return Solution(solver.solution * roots, solver.n_iter, converged)


def solve_on_landmarks(
    space: FeatureSpace,
    X: Matrix,
    y: FloatArray,
    roots: FloatArray,
    alpha: float,
    order: IntArray,
    count: int,
    tol: float,
    max_iter: float,
) -> Solution:
    """The best model on the first ``count`` rows of the random ``order``, by Falkon's conjugate gradients.

    The preconditioner is the inverse of the same system on a sample of the rows.
    """
    nystrom, weights = Nystrom(space, X[order[:count]].astype(np.float64)), roots**2
    sample = np.sort(order[: _ROWS_PER_LANDMARK * count])
    gram = scatter(block for _, block in nystrom.blocks(X[sample], roots[sample]))
    root = _inverse_root(gram * (weights.sum() / weights[sample].sum()), alpha)
    parts = chunks(X.shape[0], X.nnz / X.shape[0] + 1 if sp.issparse(X) else X.shape[1] + y.shape[1])

    def blocks() -> Iterator[tuple[slice, Matrix]]:
        return ((rows, X[rows].astype(np.float64, copy=False)) for rows in parts)

    def multiply(coefs: FloatArray) -> FloatArray:
        dual = nystrom.root @ coefs
        products = (
            space.normal_times(block, nystrom.landmarks, weights[rows], dual) for rows, block in blocks()
        )
        return nystrom.root.T @ sum(products, np.zeros(dual.shape)) + alpha * coefs

    products = (
        space.operator(nystrom.landmarks, block)(weights[rows, None] * y[rows]) for rows, block in blocks()
    )
    right = nystrom.root.T @ sum(products, np.zeros((count, y.shape[1])))
    solver = ConjugateGradients(multiply, lambda block: root @ (root.T @ block), right, tol)
    converged = solver.run_until(max_iter)
    return Solution(nystrom.root @ solver.solution, solver.n_iter, converged)
