import numpy as np
import pytest

from statblitz.kernels import hsic, hsic_test
from tests.oracles import kernels as oracle


def test_hsic_takes_its_bandwidth_from_the_distances_that_are_not_zero():
    rng = np.random.default_rng(0)
    x, y = np.r_[np.zeros(90), rng.normal(size=10)], rng.normal(size=100)
    expected = oracle.hsic(oracle.median_rbf(x), oracle.median_rbf(y))
    assert hsic(x, y) == pytest.approx(expected, rel=1e-9)
    assert hsic_test(x, y, random_state=0).statistic == pytest.approx(expected, rel=1e-5)
