"""Pivoted Cholesky factorisation in blocks of pivots, so that the work is matrix products."""

from dataclasses import dataclass

import numpy as np

from statblitz._base.display import ResultTable
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, IntArray
from statblitz._gram.matrix import KernelMatrix
from statblitz._numerics.chunks import row_chunks
from statblitz._runtime.memory import require_memory

_ROUNDING = 1e-14


@dataclass(frozen=True, repr=False, eq=False)
class CholeskyResult(Result):
    """What `pivoted_cholesky` returns.

    Attributes
    ----------
    factor : ndarray of shape (n, rank)
    pivots : ndarray of shape (rank,)
        The rows whose kernel values are reproduced exactly; ``factor[pivots]`` is lower triangular.
    error : float
        The trace of what the factor leaves out, as a share of the Gram matrix's trace.

    Examples
    --------
    >>> from statblitz.kernels import pivoted_cholesky
    >>> pivoted_cholesky(["a", "b", "a"]).factor.shape
    (3, 2)
    """

    factor: FloatArray
    pivots: IntArray
    error: float

    def _table(self) -> ResultTable:
        residuals = self.factor[self.pivots, np.arange(len(self.pivots))] ** 2
        return ResultTable({"pivot": self.pivots, "residual": residuals}, [self._scalar_line()])


def _candidates(residual: FloatArray, count: int) -> IntArray:
    """The worst row, and rows spread in proportion to their residuals, which favours no outlier."""
    cumulative = np.cumsum(residual)
    spread = np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])
    return np.union1d(spread, [residual.argmax()])


def _greedy_pivots(block: FloatArray, threshold: float, most: int) -> tuple[list[int], FloatArray]:
    """The pivots of a small matrix that exceed the threshold, and their triangular factor."""
    residual, factor, chosen = block.diagonal().copy(), np.zeros_like(block), []
    for k in range(min(most, len(block))):
        pivot = int(residual.argmax())
        if residual[pivot] <= threshold:
            break
        factor[k] = (block[pivot] - factor[:k, pivot] @ factor[:k]) / residual[pivot] ** 0.5
        residual -= factor[k] ** 2
        residual[pivot] = 0
        chosen.append(pivot)
    return chosen, np.triu(factor[: len(chosen), chosen]).T


def _with_room(factor: FloatArray, used: int, rank: int) -> FloatArray:
    n = factor.shape[1]
    require_memory(8 * n * (used + rank), f"A factor of {n:,} x {rank:,}", "Raise tol or lower max_rank.")
    larger = np.empty((rank, n))
    for row in range(used):  # one copy of them all would hold up Ctrl-C
        larger[row] = factor[row]
    return larger


def factorize(matrix: KernelMatrix, tol: float, max_rank: int) -> CholeskyResult:
    n, max_rank = len(matrix), min(max_rank, len(matrix))
    residual = matrix.diagonal()
    trace, floor = residual.sum(), _ROUNDING * np.abs(residual).max()
    pivots = np.empty(0, np.intp)
    factor: FloatArray = np.empty((0, n))  # held transposed
    while (rank := len(pivots)) < max_rank and (left := residual.sum()) > tol * trace:
        candidates = _candidates(np.maximum(residual, 0), min(max(rank, 32), 192))
        known = factor[:rank, candidates].T
        block = matrix.take(candidates, candidates).dense() - known @ known.T
        chosen, triangle = _greedy_pivots(block, max(0.1 * left / n, floor), max_rank - rank)
        if not chosen:
            break
        new, end = candidates[chosen], rank + len(chosen)
        if end > len(factor):
            factor = _with_room(factor, rank, min(max_rank, max(2 * end, 32)))
        known, inverse, gains = known[chosen], np.linalg.inv(triangle), np.zeros(len(new))
        for rows in row_chunks(n, 2 * end * len(new)):
            part = matrix.take(new, rows).dense()
            part -= known @ factor[:rank, rows]
            part = np.matmul(inverse, part, out=factor[rank:end, rows])
            residual[rows] -= np.einsum("ki,ki->i", part, part)
            gains += np.einsum("ki,ki->k", part, part)
        factor[rank:end, pivots], factor[rank:end, new] = 0, triangle.T
        needed = np.searchsorted(np.cumsum(gains), left - tol * trace) + 1
        surplus = factor[rank + needed : end]
        residual += np.einsum("ki,ki->i", surplus, surplus)
        pivots = np.concatenate([pivots, new[:needed]])
    if residual.min() < -1e-3 * floor / _ROUNDING:
        raise ValueError("The kernel is not positive semidefinite, so it has no Cholesky factor.")
    error = max(float(residual.sum() / trace), 0.0) if trace > 0 else 0.0
    return CholeskyResult(factor[: len(pivots)].T, pivots, error)
