"""Refuses an allocation that cannot fit, before it is tried."""

import os

from statblitz._runtime.cgroups import memory_quota

_ALWAYS_FITS = 2**26


def memory_limit() -> int:
    """The bytes that this process could ever hold: the machine's memory, or its control group's if less."""
    return int(min(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), memory_quota()))


def require_memory(n_bytes: float, what: str, alternative: str) -> None:
    """Raise MemoryError, naming ``what``, its size and the ``alternative``, if it cannot fit."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (limit := memory_limit()):
        raise MemoryError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB, but this machine has {limit / 1e9:,.1f} GB. {alternative}"
        )
