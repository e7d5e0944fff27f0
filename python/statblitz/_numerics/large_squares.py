"""Keeps OpenBLAS from overrunning its buffers on very large square matrices.

Its threaded ``A @ A.T``, Cholesky and LU pack each thread's share of the columns into 32 MiB without checking
that it fits, which crashes or gives wrong numbers. The widest share is the order over the square root of the
thread count. The serial routines work in blocks, and are safe.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from statblitz._base.typing import FloatArray
from statblitz._numerics.lapack import lapack
from statblitz._runtime.context import load_blas, serial_blas

_Value = TypeVar("_Value")
_WIDEST_SHARE = 8000


def safe_threads(order: int) -> AbstractContextManager[None]:
    """For one of those routines on a matrix of this order, on this thread or through `lapack`."""
    if order <= _WIDEST_SHARE:
        return nullcontext()
    pools = [pool for pool in load_blas().info() if pool.get("threading_layer") != "disabled"]
    threads = min((pool["num_threads"] for pool in pools), default=1)
    return nullcontext() if order <= _WIDEST_SHARE * threads**0.5 else serial_blas


def factorization(order: int, call: Callable[[], _Value]) -> _Value:
    """`lapack` for a Cholesky or LU factorisation, or a solve or an inverse that makes one."""
    with safe_threads(order):
        return lapack(order**2, call)


def row_products(matrix: FloatArray) -> FloatArray:
    """``matrix @ matrix.T``, through `lapack`."""
    with safe_threads(len(matrix)):
        return lapack(matrix.size * max(len(matrix), 50) // 5000, lambda: matrix @ matrix.T)
