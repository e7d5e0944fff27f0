"""The leading singular vectors of a matrix less its column means. A sparse one is never made dense."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from statblitz._base.typing import FloatArray, Matrix
from statblitz._geometry.arrays import dense
from statblitz._geometry.eigen import lapack_eigenpairs, largest_eigenpairs, suits_lapack
from statblitz._numerics.centered import Centered
from statblitz._numerics.chunks import chunks
from statblitz._numerics.lapack import interruptibly, lapack
from statblitz._numerics.large_squares import safe_threads
from statblitz._numerics.triangles import qr_triangle
from statblitz._runtime.memory import require_memory

#: Squaring the data leaves a variance this far below the largest with about seven digits.
_RESOLVED = 1e-9
#: Lanczos takes about so many products with its block, for each of which X is read twice.
_LANCZOS_STEPS = 30
#: A product with a sparse matrix costs as much for each column, so a narrow block is the cheapest.
_SPARSE_WIDTH = 4


class Axes(NamedTuple):
    mean: FloatArray
    #: The sums of squares along the axes, which are columns.
    squares: FloatArray
    vectors: FloatArray
    total: float


def _moments(X: Matrix, with_scatter: bool) -> tuple[FloatArray, float, FloatArray | None]:
    """One pass about a rough mean, which is near enough for the correction to cancel no digits."""
    n, d = X.shape
    if sp.issparse(X):
        centered = Centered(X, rough := np.ones(n) @ X / n)
        matrix, mean = centered.matrix, rough - centered.shift
        sums, total = np.ones(n) @ matrix, float(matrix.data @ matrix.data)
        scatter = (matrix.T @ matrix).toarray() if with_scatter else None
    else:
        mean, sums, total = X[:: max(1, n // 256)].mean(axis=0, dtype=np.float64), np.zeros(d), 0.0
        scatter = np.zeros((d, d)) if with_scatter else None
        for _, block in Centered(X, mean).blocks():
            sums += np.ones(len(block)) @ block
            total += float(np.vdot(block, block))
            if scatter is not None:
                with safe_threads(d):
                    scatter += block.T @ block
    if not np.isfinite(total):
        raise ValueError("The values of X are too large to square. Rescale the data.")
    if scatter is not None:
        scatter -= np.outer(sums, sums / n)
    return mean + sums / n, max(total - sums @ sums / n, 0), scatter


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
    n, d = X.shape
    side, width, is_tall = min(n, d), count + 4, d <= n
    if sp.issparse(X):
        product, square = 8 * X.nnz * width, 16 * X.nnz**2 / max(n, d) + side**2
    else:
        product, square = 2 * n * d * max(width, 24), n * d * side / 2
    is_whole = suits_lapack(side, count)
    stores = is_whole or square + _LANCZOS_STEPS * side**2 * width < _LANCZOS_STEPS * product
    if stores:
        require_memory(24 * side**2, f"The {side:,} x {side:,} covariance of X", "Lower n_components.")
    with np.errstate(over="ignore", invalid="ignore"):
        mean, total, gram = _moments(X, stores and is_tall)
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
        if gram is not None:
            return gram @ block
        return centered.scatter_times(block) if is_tall else centered.row_products_times(block)

    if is_tall or count < n or share is not None:  # centred rows have a last variance of 0
        gram = centered.row_products() if stores and not is_tall else gram
        if is_whole and gram is not None:
            squares, vectors, _ = lapack_eigenpairs(gram, 0, side)
            squares, vectors = squares[::-1], vectors[:, ::-1]
        else:
            start = rng.normal(
                size=(side, min(width, _SPARSE_WIDTH) if gram is None and sp.issparse(X) else width)
            )
            squares, vectors = largest_eigenpairs(multiply, start, count, 1e-12, 1000).checked()
        found = leading(squares, vectors)
        if found.squares[-1] > _RESOLVED * total:
            axes = found.vectors if is_tall else centered.transposed_times(found.vectors) / found.squares**0.5
            return found._replace(vectors=axes)
        if is_tall and gram is not None:
            if not is_whole:
                squares, vectors = (part[..., ::-1] for part in lapack_eigenpairs(gram, 0, side)[:2])
            return leading(*_resolve(centered, squares, vectors, int(np.sum(squares > _RESOLVED * total))))
    _, singular, rows = interruptibly(lambda: np.linalg.svd(dense(X) - mean, full_matrices=False))
    return leading(singular**2, rows.T)
