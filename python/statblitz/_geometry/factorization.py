"""Direct solves with a positive definite matrix, and a forecast of whether they beat iteration."""

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._geometry.arrays import dense, plus_diagonal, with_short_indices
from statblitz._numerics.large_squares import factorization
from statblitz._numerics.triangles import cholesky_solver, cholesky_triangle
from statblitz._runtime.memory import require_memory

Operator = Callable[[FloatArray], FloatArray]


@dataclass(frozen=True)
class GraphShape:
    """The shape of a graph, as a breadth-first search sees it.

    Iteration moves information one level at a time, so it suits a shallow graph. A factor is dense on the
    vertices that separate the graph, about one level, so it suits a narrow one.
    """

    order: IntArray  # puts linked vertices close together
    width: float  # the vertices in the widest level
    depth: float  # the levels in the longest component
    factor_cost: float  # in products of the matrix with a block of vectors


def graph_shape(matrix: Matrix) -> GraphShape:
    """Of a symmetric matrix with a full diagonal."""
    n = matrix.shape[0]
    if not sp.issparse(matrix):
        return GraphShape(np.arange(n), n, 1, 20 + n / 100)
    order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
    places = np.empty(n, np.int32)
    places[order] = np.arange(n)
    reach = np.maximum.reduceat(places[matrix.indices], matrix.indptr[:-1])[order] - np.arange(n)
    width = float(reach.max())
    depth = np.bincount(np.cumsum(reach[::-1] == 0), 1 / np.maximum(reach[::-1], 1)).max()
    # The constants are fitted to SuperLU on neighbour graphs in 2 to 10 dimensions.
    return GraphShape(order, width, depth, 1000 + min(0.06 * width**3, 0.01 * n**3) / matrix.nnz)


def factorize(matrix: Matrix, shift: float, width: float) -> Operator:
    """The inverse of ``matrix + shift * I``. ``width`` is that of its `GraphShape`."""
    n = matrix.shape[0]
    is_dense = not sp.issparse(matrix) or width > n / 2
    size = 8 * n * n if is_dense else 12 * width**2
    require_memory(size, f"The factor of a graph of {n:,} rows", "Use fewer rows or fewer neighbours.")
    if is_dense:

        def shifted() -> FloatArray:
            return plus_diagonal(dense(matrix) if sp.issparse(matrix) else matrix.copy(), shift).T

        if (triangle := cholesky_triangle(shifted(), overwrite=True)) is not None:
            return cholesky_solver(triangle)
        # Rounding has outweighed the shift.
        factor = factorization(
            n, lambda: scipy.linalg.lu_factor(shifted(), overwrite_a=True, check_finite=False)
        )
        return lambda block: scipy.linalg.lu_solve(factor, block, check_finite=False)
    return _SparseFactor(plus_diagonal(matrix, shift)).solve


class _SparseFactor:
    """SuperLU's factor, made on another thread so that Ctrl-C works. Only that thread can free its memory."""

    def __init__(self, matrix: Matrix) -> None:
        columns = with_short_indices(matrix).T
        self._thread = ThreadPoolExecutor(1)
        held: list[Any] = []
        self._held = held
        # A positive definite matrix needs no pivoting, which would spoil the minimum-degree order.
        options = {"SymmetricMode": True, "DiagPivotThresh": 0}
        self._thread.submit(lambda: held.append(splu(columns, "MMD_AT_PLUS_A", options=options))).result()

    def solve(self, block: FloatArray) -> FloatArray:
        return self._held[0].solve(block)

    def __del__(self) -> None:
        with contextlib.suppress(RuntimeError):  # the interpreter is exiting
            self._thread.submit(self._held.clear)
        self._thread.shutdown(wait=False)
