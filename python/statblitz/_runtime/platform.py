"""What differs between Windows and POSIX systems."""

import ctypes
import os
import sys
from collections.abc import Callable

if sys.platform == "win32":

    def memory_caps() -> list[int]:
        """The machine's memory, and any limits on this process's, in bytes."""
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX, which starts with its own size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return [status[1]]

    def call_after_fork(handler: Callable[[], None]) -> None:
        """Windows does not fork."""

else:
    import resource

    def memory_caps() -> list[int]:
        """The machine's memory, and any limits on this process's, in bytes."""
        caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
        machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        return [machine, *(cap for cap in caps if cap != resource.RLIM_INFINITY)]

    def call_after_fork(handler: Callable[[], None]) -> None:
        os.register_at_fork(after_in_child=handler)
