"""Sets up the native core: SIMD level, threads, BLAS and progress."""

import functools
import itertools
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import joblib
import threadpoolctl

from statblitz import _statblitz
from statblitz._base.parameters import check_int
from statblitz._runtime.cgroups import cpu_quota
from statblitz._runtime.memory import memory_limit
from statblitz._runtime.platform import call_after_fork

_Value = TypeVar("_Value")
_SIMD_LEVELS = ("baseline", "avx2", "avx512")
_MAX_THREADS = 1024
# SciPy spells its typedef blas_int in a signature only when that is not a plain int.
_BLAS_INTEGER_BYTES = {"int": 4, "int32_t": 4, "long": 8, "int64_t": 8, "blas_int": 8}


def available_simd_levels() -> tuple[str, ...]:
    return _SIMD_LEVELS[: _statblitz.best_simd_level() + 1]


def simd_level() -> str:
    return _SIMD_LEVELS[_statblitz.simd_level()]


def set_simd_level(name: str) -> None:
    if name not in available_simd_levels():
        levels = ", ".join(available_simd_levels())
        raise ValueError(f"STATBLITZ_SIMD must be one of {levels} on this processor, got {name!r}.")
    _statblitz.set_simd_level(_SIMD_LEVELS.index(name))


def _usable_cores() -> int:
    """The cores that affinity and the cgroup quota allow, at most OMP_NUM_THREADS."""
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    # joblib reads only the quota of the topmost group.
    cores = int(min(joblib.cpu_count(), cpu_quota()))
    return min(cores, int(limit) if limit.isdecimal() and int(limit) else _MAX_THREADS)


_in_task = ContextVar("in_task", default=False)


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean the default, -2 one thread fewer, and so on."""
    if _in_task.get():
        return 1
    if n_jobs is None:
        return _statblitz.default_threads()
    n_jobs = check_int("n_jobs", n_jobs, maximum=_MAX_THREADS)
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0; use None for all cores.")
    return n_jobs if n_jobs > 0 else max(1, _statblitz.default_threads() + 1 + n_jobs)


class _PoolController(threadpoolctl.LibController):
    """Lets ``threadpoolctl.threadpool_limits`` govern the core's threads."""

    user_api = internal_api = "statblitz"
    filename_prefixes = ("_statblitz",)
    check_symbols = ("PyInit__statblitz",)

    def get_num_threads(self) -> int:
        return _statblitz.default_threads()

    def set_num_threads(self, num_threads: int) -> None:
        _statblitz.set_default_threads(min(num_threads, _MAX_THREADS))

    def get_version(self) -> None:
        return None


def blas_integer_bytes(signature: str) -> int:
    """The integer size in the C signature of a BLAS routine whose third argument is a dimension."""
    match = re.match(
        r"void \(char \*, char \*, (?:\w+?_)??(blas_int|int32_t|int64_t|int|long)\b[ a-z]*\*", signature
    )
    if match is None:
        raise ImportError(f"SciPy's BLAS has a signature that statblitz does not know: {signature}")
    return _BLAS_INTEGER_BYTES[match[1]]


@functools.cache
def load_blas() -> threadpoolctl.ThreadpoolController:
    """Hand SciPy's BLAS to the core, and return the controller of its threads."""
    from scipy.linalg import cython_blas

    def find(name: str) -> tuple[object, int]:
        capsule = cython_blas.__pyx_capi__[name]
        return capsule, blas_integer_bytes(repr(capsule).split('"')[1])

    _statblitz.load_blas(find)
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def _set_threads(pool: Any, count: int) -> None:
    pool.set_num_threads(count)
    # From 3.8, threadpoolctl gives OpenBLAS to the thread that set a limit, until that leaves a ``with``. It
    # ignores the others, so we hand it back, and go past it if another thread has it.
    with load_blas().select(internal_api=[]).limit():
        pass
    if pool.internal_api == "openblas" and pool.num_threads != count:
        for prefix, suffix in itertools.product(("", "scipy_"), ("", "64_", "_64")):
            if setter := getattr(pool.dynlib, f"{prefix}openblas_set_num_threads{suffix}", None):
                setter(count)


def _threads_elsewhere(pool: Any) -> int:
    counts: list[int] = []
    reader = threading.Thread(target=lambda: counts.append(pool.num_threads))
    reader.start()
    reader.join()
    return counts[0]


class _SerialBlas:
    """Holds BLAS to one thread.

    MKL and OpenMP builds have a limit for each thread, which each holder sets and restores. Other builds
    have one for the process, which the last holder restores: interleaved pairs would leave it at one.
    """

    def __init__(self) -> None:
        self._lock, self._local = threading.Lock(), threading.local()
        self._holders = 0
        self._shared: dict[Any, int] = {}
        self._is_local: dict[Any, bool] = {}
        call_after_fork(self._reset)

    def _reset(self) -> None:
        self._lock, self._holders = threading.Lock(), 0
        self._restore(self._shared)

    @staticmethod
    def _restore(counts: dict[Any, int]) -> None:
        while counts:
            _set_threads(*counts.popitem())

    def _change(self, pool: Any, count: int) -> bool:
        """Sets another count, and returns whether that is this thread's alone. It depends on the versions of
        both libraries, so it is observed."""
        before = None if pool in self._is_local else _threads_elsewhere(pool)
        _set_threads(pool, count)
        if before is not None:
            self._is_local[pool] = _threads_elsewhere(pool) == before
        return self._is_local[pool]

    def __enter__(self) -> None:
        own: dict[Any, int] = {}
        with self._lock:
            for pool in load_blas().lib_controllers:
                if (count := pool.num_threads or 1) > 1:
                    (own if self._change(pool, 1) else self._shared)[pool] = count
            self._holders += 1
        vars(self._local).setdefault("held", []).append(own)

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            if held := getattr(self._local, "held", None):
                self._restore(held.pop())
            self._holders = max(0, self._holders - 1)
            if self._holders == 0:
                self._restore(self._shared)

    def handed_over(self, call: Callable[[], _Value]) -> Callable[[], _Value]:
        """``call`` for a new thread, under the limits of this one, be they ours or the user's."""
        wanted = {pool: pool.num_threads for pool in load_blas().lib_controllers}

        def limited() -> _Value:
            with self._lock:
                for pool, count in wanted.items():
                    found = pool.num_threads
                    if found != count and self._is_local.get(pool, True) and not self._change(pool, count):
                        _set_threads(pool, found)  # another thread has just changed the process's limit
            return call()

        return limited


serial_blas = _SerialBlas()


@contextmanager
def single_threaded() -> Iterator[None]:
    """For a task of an outer scheduler, which already gives each core one."""
    token = _in_task.set(True)
    try:
        with serial_blas:
            yield
    finally:
        _in_task.reset(token)


@contextmanager
def _progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    from tqdm.auto import tqdm

    with tqdm(desc=label) as bar:

        def update(done: int, total: int) -> None:
            bar.total = total or None
            bar.update(done - bar.n)

        yield update


@contextmanager
def native_context(
    n_jobs: int | None = None, *, progress: str | None = None, blas: bool = False
) -> Iterator[_statblitz.Context]:
    """The context for calls into the core from this thread.

    ``progress`` is the label of a progress bar, if one is wanted. Pass ``blas=True`` if the calls use BLAS.
    """
    with ExitStack() as stack:
        if blas:
            stack.enter_context(serial_blas)
        update = stack.enter_context(_progress_bar(progress)) if progress else None
        context = _statblitz.Context(thread_count(n_jobs), update)
        try:
            yield context
        except MemoryError as error:
            if "bad_alloc" not in str(error):
                raise
            raise MemoryError(
                f"The solver's working arrays do not fit beside what the process holds, under a limit "
                f"of {memory_limit() / 1e9:,.1f} GB. Use less data or fewer threads, or free some memory."
            ) from error
        context.report()


_statblitz.set_default_threads(_usable_cores())
threadpoolctl.register(_PoolController)
if _requested_level := os.environ.get("STATBLITZ_SIMD"):
    set_simd_level(_requested_level)
