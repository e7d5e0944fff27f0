"""Compiles the CUDA kernels on first use, and launches them so that Ctrl-C gets in between."""

import functools
import re
import threading
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from statblitz._runtime.device import GpuArray

THREADS = 256
#: The float64 operations of one launch: milliseconds on a card for computing, a tenth of a second on others.
LAUNCH_COST = 2**35
C_TYPES = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}
_MOST_QUEUED = 3

_queued = threading.local()


def source(file: str) -> str:
    """With its headers in place, since CuPy's cache of compiled code would not see them change."""
    text = Path(__file__).with_name(file).read_text(encoding="utf-8")
    return re.sub(r'#include "(.+)"', lambda match: source(match[1]), text)


@functools.cache
def _module(file: str, name: str) -> Any:
    return cupy.RawModule(code=source(file), options=("--std=c++17",), name_expressions=[name])


def _word(value: Any) -> int:
    if isinstance(value, cupy.ndarray):
        return value.data.ptr
    return np.float64(value).view(np.int64).item() if isinstance(value, float) else value or 0


def struct(*fields: Any) -> Any:
    """A C struct of pointers, 64-bit integers and doubles. The caller keeps its arrays alive."""
    return np.array([*map(_word, fields)], np.int64).view([("words", np.int64, (len(fields),))])


def launch(file: str, name: str, blocks: tuple[int, ...], *arguments: Any) -> None:
    """Waits for earlier launches, so that the card has its next work but no long queue."""
    values = (
        each if isinstance(each, cupy.ndarray | np.ndarray) else np.int64(each or 0) for each in arguments
    )
    _module(file, name).get_function(name)(blocks, (THREADS,), tuple(values))
    events = vars(_queued).setdefault("events", [])
    events.append(cupy.cuda.get_current_stream().record())
    if len(events) > _MOST_QUEUED:
        events.pop(0).synchronize()


def named(kind: Any, *values: Any) -> Any:
    """One of the core's named tuples, which are made from a sequence."""
    return kind(values)


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def parts(n: int, row_cost: float) -> list[tuple[int, int]]:
    """The first of n rows, and their number, for each launch."""
    step = max(int(LAUNCH_COST / row_cost) // THREADS, 32) * THREADS
    return [(first, min(step, n - first)) for first in range(0, n, step)]


def padded(values: Any, size: int, dtype: Any = np.float64, fill: float = 0) -> GpuArray:
    """A copy on the GPU, with its last axis filled up to a multiple of ``size``."""
    out = cupy.full((*values.shape[:-1], ceil_div(values.shape[-1], size) * size), fill, dtype)
    out[..., : values.shape[-1]] = cupy.asarray(values)
    return out
