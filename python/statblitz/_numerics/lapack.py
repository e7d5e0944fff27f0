"""Keeps Ctrl-C working during a long call into another library."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from statblitz._runtime.context import serial_blas

_Value = TypeVar("_Value")
_INSTANT_SIZE = 200_000


def interruptibly(call: Callable[[], _Value]) -> _Value:
    """``call()``, which must release the GIL, on another thread. If interrupted, it finishes there unseen.

    NumPy's linear algebra releases it. SciPy's ``eigh``, ``svd``, Cholesky and triangular routines do not.
    """
    executor = ThreadPoolExecutor(1)
    try:
        return executor.submit(copy_context().run, serial_blas.handed_over(call)).result()
    finally:
        executor.shutdown(wait=False)


def lapack(size: int, call: Callable[[], _Value]) -> _Value:
    """``call()`` on a matrix of ``size`` entries, or work as long, with Ctrl-C working if that takes long."""
    return interruptibly(call) if size > _INSTANT_SIZE else call()
