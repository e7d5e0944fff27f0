"""No column's unit or kind silences the others, and rare values get their true tail."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.stats import hypergeom, mstats

from statblitz import distributed, kernels
from statblitz.kernels import goodness_of_fit_test, hsic, hsic_test, mmd, mmd_test
from tests.kernels.test_gram import normal
from tests.oracles import kernels as oracle

DISTRACTIONS = {
    "dollars": lambda rng, n: {"income": rng.lognormal(10, 1, n)},
    "sentinel": lambda rng, n: {"age": np.where(rng.random(n) < 0.02, 99_999, rng.normal(40, 9, n))},
    "text": lambda rng, n: {f"c{j}": rng.choice(list("abcdef"), n) for j in range(6)},
    "identifier": lambda rng, n: {"id": rng.integers(10**9, size=n).astype(str)},
    "many levels": lambda rng, n: {"zip": rng.integers(90, size=n).astype(str)},
}


@pytest.mark.parametrize("method", ["permutation", "gamma", "low-rank"])
@pytest.mark.parametrize("name", DISTRACTIONS)
def test_a_shift_or_a_link_is_found_beside_other_columns(name, method):
    def draw(n, rng, shift=0):
        return pd.DataFrame(DISTRACTIONS[name](rng, n) | {"x": rng.normal(shift, 1, n)})

    rng, options = np.random.default_rng(0), {"method": method, "random_state": 0}
    plain, shifted = draw(150, rng), draw(150, rng, 1.5)
    assert mmd_test(plain, shifted, **options).pvalue < 0.005
    assert goodness_of_fit_test(shifted, draw, **options).pvalue < 0.005
    assert hsic_test(plain, plain.x + rng.normal(size=150) / 2, **options).pvalue < 0.005


def test_the_default_is_the_median_kernel_of_winsorised_scales_and_indicators():
    a, b, y = normal(3, 100)
    X = pd.DataFrame({"a": 1e6 * a**3, "flag": 1.0 * (b > np.sort(b)[-4]), "side": np.where(b > 0, "l", "r")})
    points = np.c_[
        X.a / mstats.winsorize(X.a.to_numpy(), 0.05).std(), X.flag / X.flag.std(ddof=0), b > 0, b <= 0
    ]
    assert hsic(X, y) == pytest.approx(oracle.hsic(oracle.median_rbf(points), oracle.median_rbf(y)))
    assert mmd(X[:40], X[40:]) == pytest.approx(mmd(points[:40], points[40:], kernel="rbf"))


def test_a_given_kernel_takes_the_columns_as_they_are():
    X, y = normal(60, 2) * [1, 1000], normal(60) ** 2
    expected = oracle.hsic(oracle.median_rbf(X), oracle.median_rbf(y))
    for given in ({"kernel": "rbf"}, {"gamma": "median"}, {"kernel": kernels.Kernel()}):
        assert hsic(X, y, **given) == pytest.approx(expected)


def test_embeddings_and_dask_scale_their_columns_too():
    samples = normal(12, 200, 2) * [1, 1e5]
    samples[7, :, 0] += 1
    assert kernels.sample_anomaly_scores(list(samples), random_state=0).argmax() == 7
    first, second = (da.from_array(sample, (100, 2)) for sample in samples[6:8])
    assert distributed.mmd_test(first, second, random_state=0).pvalue < 1e-6
    assert distributed.hsic_test(first, first[:, 0], random_state=0).pvalue < 1e-6


@pytest.mark.parametrize("method", ["gamma", "low-rank"])
@pytest.mark.parametrize(
    ("first", "second", "shared"), [(20, 30, 1), (20, 30, 4), (10, 25, 3), (100, 100, 15), (4, 1200, 4)]
)
def test_flags_get_the_tail_of_their_exact_law(first, second, shared, method):
    rows, counts = np.random.default_rng(0).permutation(2400), np.arange(first + 1)
    x, y = rows < first, (rows >= first - shared) & (rows < first - shared + second)
    gaps = np.abs(counts - first * second / 2400)
    exact = hypergeom.pmf(counts, 2400, first, second)[gaps >= gaps[shared]].sum()
    assert 0.6 < hsic_test(x, y, method=method, random_state=0).pvalue / exact < 1.6


def test_chance_matches_of_rare_levels_are_no_evidence():
    rng = np.random.default_rng(0)
    pvalues = [
        hsic_test(*rng.integers(400, size=(2, 300)).astype(str), method="gamma").pvalue for _ in range(300)
    ]
    assert np.mean(np.array(pvalues) < 0.002) < 0.007
