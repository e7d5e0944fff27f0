"""Refuses an allocation that cannot fit, before it is tried."""

from statblitz._runtime.cgroups import memory_quota
from statblitz._runtime.platform import memory_caps

_ALWAYS_FITS = 2**26


def memory_limit() -> int:
    """The bytes that this process could ever hold: the least of the machine's, its cgroup's and ulimit's."""
    return int(min(memory_quota(), *memory_caps()))


def require_memory(n_bytes: float, what: str, alternative: str) -> None:
    """Raise MemoryError, naming ``what``, its size and the ``alternative``, if it cannot fit."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (limit := memory_limit()):
        raise MemoryError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB, but the limit is {limit / 1e9:,.1f} GB. {alternative}"
        )
