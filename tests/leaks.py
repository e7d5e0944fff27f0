"""Leaks, by the allocators' own counts. The resident size also moves with fragmentation."""

import ctypes
import gc
import sys
from pathlib import Path

import numpy as np
import pytest

_OBJECT_BYTES = 64


class _Mallinfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    )


def leaked_bytes(call):
    """What a call usually adds to the memory in use. The first few fill caches and free lists."""
    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None) if sys.platform == "linux" else None
    if mallinfo is None or "san.so" in Path("/proc/self/maps").read_text():
        pytest.skip("needs glibc's allocator")
    mallinfo.restype, sizes = _Mallinfo, []
    for _ in range(12):
        call()
        gc.collect(1)
        sizes.append((info := mallinfo()).uordblks + info.hblkhd + _OBJECT_BYTES * sys.getallocatedblocks())
    return np.median(np.diff(sizes[4:]))
