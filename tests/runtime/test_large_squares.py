"""The real crash needs gigabytes, so these tests lower the limit and watch BLAS's threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

from statblitz._numerics import large_squares as _large_squares
from statblitz._numerics.large_squares import factorization
from statblitz._runtime import context as _runtime
from statblitz.linear import Ridge
from statblitz.manifold import KernelPCA


def blas_threads():
    return max(pool["num_threads"] for pool in _runtime.load_blas().info())


@pytest.mark.parametrize(("threads", "order", "used"), [(2, 11_000, 2), (2, 15_000, 1), (4, 15_000, 4)])
def test_the_limit_grows_with_the_threads(threads, order, used):
    with threadpool_limits(threads, "blas"):
        assert factorization(order, blas_threads) == used
        assert blas_threads() == threads


def test_estimators_factorise_past_the_limit_on_one_thread(monkeypatch):
    X, seen = np.random.default_rng(0).normal(size=(40, 60)), []

    def fits():
        inverse = KernelPCA(2, kernel="rbf", fit_inverse_transform=True).fit(X)
        return Ridge().fit(X, X[:, 0]).coef_, inverse.dual_coef_

    expected, solve = fits(), np.linalg.solve
    monkeypatch.setattr(_large_squares, "_WIDEST_SHARE", 10)
    monkeypatch.setattr(np.linalg, "solve", lambda *system: seen.append(blas_threads()) or solve(*system))
    with threadpool_limits(2, "blas"):
        for found, wanted in zip(fits(), expected, strict=True):
            assert_allclose(found, wanted, atol=1e-10)
    assert seen == [1]


def test_another_thread_is_guarded_while_the_main_one_holds_a_limit():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        assert other.submit(factorization, 15_000, blas_threads).result() == 1
        assert blas_threads() == 2


class PerThreadPool:
    """As MKL and OpenMP builds: a thread starts with the default, and a limit is its own."""

    internal_api = user_api = "blas"

    def __init__(self):
        self.local = threading.local()

    @property
    def num_threads(self):
        return getattr(self.local, "count", 2)

    def set_num_threads(self, count):
        self.local.count = count

    def info(self, **options):
        return {"num_threads": self.num_threads}


def test_a_limit_for_each_thread_reaches_the_thread_that_works(monkeypatch):
    pool = PerThreadPool()
    monkeypatch.setattr(_runtime.load_blas(), "lib_controllers", [pool])
    assert [factorization(order, blas_threads) for order in (11_000, 15_000)] == [2, 1]
    pool.set_num_threads(4)
    assert factorization(15_000, blas_threads) == 4

    def hold():
        with _runtime.serial_blas:
            inside = blas_threads()
        return inside, blas_threads()

    with _runtime.serial_blas, ThreadPoolExecutor(1) as other:
        assert other.submit(hold).result() == (1, 2)
        assert blas_threads() == 1
    assert blas_threads() == 4
