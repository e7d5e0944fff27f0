"""Work on many rows in parts, which bounds its memory and lets Ctrl-C in between."""

import numpy as np

from statblitz._base.typing import FloatArray


def _slices(n: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, n)) for start in range(0, n, step)]


def chunks(n: int, row_size: float) -> list[slice]:
    """Slices of n rows that hold about a million numbers each."""
    return _slices(n, max(1, int(2**20 // max(row_size, 1))))


def row_chunks(n: int, row_cost: float, chunk_cost: float = 2e9) -> list[slice]:
    """Slices of n rows for which a BLAS call is short enough not to hold up Ctrl-C."""
    return _slices(n, int(min(max(chunk_cost // max(row_cost, 1), 64), 2**15)))


def cross_product(a: FloatArray, b: FloatArray) -> FloatArray:
    """``a.T @ b``."""
    total = np.zeros((a.shape[1], b.shape[1]))
    for rows in row_chunks(len(a), total.size):
        total += a[rows].T @ b[rows]
    return total
