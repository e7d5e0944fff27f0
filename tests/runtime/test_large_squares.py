"""The real crash needs gigabytes, so these tests lower the limit and watch BLAS's threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

from statblitz import _large_squares, _runtime
from statblitz._large_squares import factorization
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
