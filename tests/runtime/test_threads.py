import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from statblitz import _statblitz
from statblitz._runtime import context as _runtime
from tests.interruption import assert_interruptible


def visit(n_threads, outer=50, inner=7, failing=-1, endless=-1, progress=None):
    with _runtime.native_context(n_threads, progress=progress) as context:
        return _statblitz.testing.visit_cells(outer, inner, failing, endless, context)


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


@pytest.mark.parametrize("n_threads", [1, 2, 9])
def test_every_task_of_a_nested_loop_runs_once(n_threads):
    for outer in list(range(5)) * 200:
        assert visit(n_threads, outer).tolist() == [1] * (7 * outer)


@pytest.mark.parametrize("n_threads", [1, 4])
def test_an_error_in_a_task_reaches_the_caller_and_the_pool_survives(n_threads):
    for failing in range(0, 50, 7):
        with pytest.raises(ValueError, match=f"task {failing} failed"):
            visit(n_threads, failing=failing)
        assert visit(n_threads).all()


def test_an_error_cancels_a_running_task():
    with pytest.raises(ValueError, match="task 1 failed"):
        visit(2, outer=2, failing=1, endless=0)


@pytest.mark.parametrize(("n_threads", "endless"), [(1, 0), (4, 0), (4, 9_000), (4, 19_999)])
def test_ctrl_c_stops_a_task_on_any_thread(n_threads, endless):
    assert_interruptible(lambda: visit(n_threads, outer=20_000, endless=endless), after=0.1)
    assert visit(n_threads).all()


def test_progress_reaches_its_total(capsys):
    visit(2, progress="Visiting")
    assert "50/50" in capsys.readouterr().err


def test_threadpoolctl_limits_the_default():
    default = _runtime.thread_count(None)
    with threadpool_limits(3):
        assert [_runtime.thread_count(n_jobs) for n_jobs in (None, -1, -2, -9, 5)] == [3, 3, 2, 1, 5]
    assert _runtime.thread_count(None) == default


def test_environment_sets_threads_and_simd_level():
    command = [sys.executable, "-c", "import statblitz; statblitz.show_config()"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "STATBLITZ_SIMD": "baseline"}
    words = " ".join(subprocess.check_output(command, env=environment, text=True).split())
    assert "threads 1 " in words
    assert "SIMD baseline " in words


def test_an_unknown_simd_level_is_refused():
    with pytest.raises(ValueError, match="STATBLITZ_SIMD must be one of baseline"):
        _runtime.set_simd_level("avx1024")


def test_overlapping_blas_guards_restore_the_thread_count():
    _runtime.load_blas()
    with threadpool_limits(2, user_api="blas"):
        before = blas_threads()
        first, second = _runtime.native_context(blas=True), _runtime.native_context(blas=True)
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert 1 in blas_threads()
        second.__exit__(None, None, None)
        assert blas_threads() == before


def test_the_blas_guard_passes_between_living_threads():
    def counts():
        return {
            pool["num_threads"]
            for pool in _runtime.load_blas().info()
            if pool["threading_layer"] != "disabled"
        }

    before = counts()
    with ThreadPoolExecutor(1) as other:
        for _ in range(2):
            other.submit(_runtime.serial_blas.__enter__).result()
            assert counts() == {1}
            _runtime.serial_blas.__exit__()
            assert counts() == before
