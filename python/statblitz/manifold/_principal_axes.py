"""The leading singular vectors of a matrix less its column means. A sparse one is never made dense."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from statblitz._base.typing import FloatArray, Matrix
from statblitz._geometry.arrays import dense
from statblitz._geometry.eigen import RowProducts, largest_eigenpairs, leading_eigenpairs, suits_direct
from statblitz._numerics.centered import Centered
from statblitz._numerics.chunks import chunks
from statblitz._numerics.empty_columns import without_empty_columns
from statblitz._numerics.lapack import interruptibly, lapack
from statblitz._numerics.triangles import qr_triangle
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import design as _core

#: Squaring the data leaves a variance this far below the largest with about seven digits.
_RESOLVED = 1e-9
#: Lanczos takes about so many products with a block, for each of which X is read twice.
_DENSE_STEPS, _SPARSE_STEPS = 12, 40


class Axes(NamedTuple):
    mean: FloatArray
    #: The sums of squares along the axes, which are columns.
    squares: FloatArray
    vectors: FloatArray
    total: float


class _Columns:
    """The core's view of the centred columns."""

    def __init__(self, X: Matrix) -> None:
        with native_context() as context:
            self._design = _core.Design(X, None, True, context)
        self.mean, self.total = self._design.means(), float(self._design.squared_norms().sum())

    def scatter(self, may_round: bool) -> FloatArray:
        with native_context() as context:
            return self._design.gram(np.arange(len(self.mean)), context, may_round=may_round)


def _resolve(
    X: Centered, squares: FloatArray, axes: FloatArray, n_sure: int
) -> tuple[FloatArray, FloatArray]:
    """Finds the variances that squaring lost, from the rows' coordinates along the later axes."""
    sure, rest = axes[:, :n_sure], axes[:, n_sure:]
    leaks = sure.T @ X.scatter_times(rest) / squares[:n_sure, None]
    sure, rest = sure + rest @ leaks.T, rest - sure @ leaks
    triangle: FloatArray = np.empty((0, rest.shape[1]))
    for rows in chunks(X.shape[0], rest.shape[1] / 4):
        triangle = qr_triangle(np.vstack([triangle, X[rows].times(rest)]))[: rest.shape[1]]
    _, singular, turn = lapack(triangle.size, lambda: np.linalg.svd(triangle))
    squares, axes = np.r_[squares[:n_sure], singular**2], np.hstack([sure, rest @ turn.T])
    order = np.argsort(-squares, kind="stable")
    return squares[order], axes[:, order]


def principal_axes(X: Matrix, count: int, share: float | None, rng: np.random.Generator) -> Axes:
    """``count`` axes, or the fewest whose variance exceeds the ``share``."""
    narrowed, used = without_empty_columns(X)
    if used is not None and count <= len(used):
        mean, squares, axes, total = principal_axes(narrowed, count, share, rng)
        means, vectors = np.zeros(X.shape[1]), np.zeros((axes.shape[1], X.shape[1])).T
        means[used], vectors[used] = mean, axes
        return Axes(means, squares, vectors, total)
    n, d = X.shape
    side, width, is_tall = min(n, d), 2 * (count // 2 + 2), d <= n
    # Costs are in the multiplications of a dense product.
    if sp.issparse(X):
        products, square = _SPARSE_STEPS * 10 * X.nnz * (count + 2), 30 * X.nnz**2 / max(n, d) + 100 * side**2
    else:
        products, square = _DENSE_STEPS * 2 * n * d * max(width, 24), n * d * side / 2
    is_whole = suits_direct(side, count)
    stores = is_whole or square + _SPARSE_STEPS * side**2 * (count + 2) < products
    if stores:
        require_memory(24 * side**2, f"The {side:,} x {side:,} covariance of X", "Lower n_components.")
    columns = _Columns(X)
    mean, total = columns.mean, columns.total
    gram = columns.scatter(may_round=True) if stores and is_tall else None
    centered = Centered(X, mean, (total / n) ** 0.5)

    def leading(squares: FloatArray, vectors: FloatArray) -> Axes:
        # A share that only rounding exceeds is not exceeded.
        kept = (
            count
            if share is None
            else np.searchsorted(squares.cumsum(), (share + 1e-14) * total, "right") + 1
        )
        return Axes(mean, np.maximum(squares[:kept], 0), vectors[:, :kept], total)

    def multiply(block: FloatArray) -> FloatArray:
        return centered.scatter_times(block) if is_tall else centered.times(centered.transposed_times(block))

    if is_tall or count < n or share is not None:  # centred rows have a last variance of 0
        gram = centered.row_products() if stores and not is_tall else gram
        if is_whole and gram is not None:
            squares, vectors, _ = leading_eigenpairs(gram, count)
        else:
            matrix: Any = gram
            if gram is None:
                matrix = RowProducts(centered.matrix, is_tall) if sp.issparse(X) else multiply
            squares, vectors = largest_eigenpairs(
                matrix,
                side,
                count,
                1e-12 if X.dtype == np.float64 else 1e-9,
                1000,
                rng,
                width=width if matrix is multiply else 2,
                excluded=None if is_tall else np.full((n, 1), n**-0.5),
            ).checked()
        found = leading(squares, vectors)
        if found.squares[-1] > _RESOLVED * total:
            axes = found.vectors if is_tall else centered.transposed_times(found.vectors) / found.squares**0.5
            return found._replace(vectors=axes)
        if is_tall and gram is not None:
            if len(squares) < side:
                squares, vectors, _ = leading_eigenpairs(gram, side)
            return leading(*_resolve(centered, squares, vectors, int(np.sum(squares > _RESOLVED * total))))
    _, singular, rows = interruptibly(lambda: np.linalg.svd(dense(X) - mean, full_matrices=False))
    return leading(singular**2, rows.T)
