import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from statblitz._gram.matrix import variable_matrix
from statblitz._runtime.context import native_context
from statblitz._statblitz import kernels as core
from statblitz.kernels import Kernel, goodness_of_fit_test, mmd, mmd_test, mmd_witness
from tests.kernels.test_gram import KERNELS, normal
from tests.oracles import kernels as oracle

METHODS = ["permutation", "gamma", "low-rank", "linear"]


def samples(m=70, n=131):
    return np.round(normal(m, 2) * 4) / 4, np.round(normal(n, 2, seed=1) * 5) / 4


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
@pytest.mark.parametrize("sizes", [(70, 131), (200, 3)])
def test_statistics_match_the_dense_formulas(kernel, sizes):
    X, Y = samples(*sizes)
    K = oracle.gram(np.r_[X, Y], np.r_[X, Y], **vars(kernel))
    biased = oracle.mmd(K, len(X), unbiased=False)
    assert mmd(X, Y, kernel=kernel) == pytest.approx(oracle.mmd(K, len(X), unbiased=True), rel=1e-10)
    assert mmd(X, Y, kernel=kernel, estimator="biased") == pytest.approx(biased, rel=1e-10)
    for method in ("permutation", "gamma"):
        assert mmd_test(X, Y, kernel=kernel, method=method).statistic == pytest.approx(biased, rel=1e-10)
    witness = mmd_witness(X, Y, np.r_[X, Y], kernel=kernel)
    assert witness[: len(X)].mean() - witness[len(X) :].mean() == pytest.approx(biased, rel=1e-10)


def test_the_witness_shows_where_samples_differ():
    X, Y, grid = normal(200), np.r_[normal(150, seed=1), 4 + 0.1 * normal(50)], np.linspace(-5, 5, 101)
    witness = mmd_witness(X, Y, grid, gamma=1)
    assert_allclose(
        witness, oracle.gram(grid, X, "rbf", 1).mean(1) - oracle.gram(grid, Y, "rbf", 1).mean(1), 1e-10
    )
    assert grid[witness.argmin()] == pytest.approx(4, abs=0.15)


def test_the_linear_estimator_is_unbiased_on_sorted_rows():
    x, y = np.sort(normal(300)), np.sort(normal(401, seed=1) + 1)
    estimates = [mmd(x, y, gamma=0.5, estimator="linear", random_state=seed) for seed in range(100)]
    assert np.mean(estimates) == pytest.approx(mmd(x, y, gamma=0.5), abs=4 * stats.sem(estimates))


def test_subsets_are_uniform_and_their_sums_exact(simd_level):
    with native_context() as context:
        subsets = core.random_subsets(150, 40, 2000, 0, context)
    members = np.unpackbits(subsets.T.copy().view(np.uint8), axis=1, bitorder="little")[:, :150]
    assert (members.sum(axis=1) == 40).all()
    assert stats.chisquare(members.sum(axis=0)).pvalue > 0.01
    matrix = variable_matrix(normal(150, 3), "X", Kernel())
    assert_allclose(
        matrix.subset_sums(subsets), np.sum(members @ matrix.dense() * members, axis=1), rtol=1e-12
    )


@pytest.mark.parametrize("m", [3, 4, 5])
def test_ties_count_as_in_the_full_enumeration(m):
    pooled = np.array([0.1, 0.1, 0.1, 0.3, 0.1, 0.3, 0.3, 0.3])
    K = oracle.median_rbf(pooled)
    orders = ([*chosen, *set(range(8)) - set(chosen)] for chosen in itertools.combinations(range(8), m))
    everything = np.array([oracle.mmd(K[np.ix_(order, order)], m, False) for order in orders])
    exact = np.mean(everything >= everything[0] - 1e-9)
    result = mmd_test(pooled[:m], pooled[m:], n_permutations=20_000, random_state=0)
    assert result.pvalue == pytest.approx(exact, abs=0.015)


@pytest.mark.parametrize("method", METHODS)
def test_offsets_units_and_constants(method):
    X, Y = samples()
    expected = mmd_test(X, Y, method=method, random_state=0).pvalue
    for pair in (X + 1.7e9, Y + 1.7e9), (X * 1e-9, Y * 1e-9):
        assert mmd_test(*pair, method=method, random_state=0).pvalue == pytest.approx(expected, rel=1e-3)
    assert mmd_test([0.1] * 40, [0.1] * 50, method=method).pvalue == 1
    assert 0 < mmd_test([0.1] * 40, [0.2] * 50, method=method).pvalue <= 0.001
    assert mmd_test(list("ab" * 200), list("bc" * 200), method=method, random_state=0).pvalue <= 0.001


def test_several_bandwidths_find_fine_structure_that_the_median_misses():
    x, y = 3 * normal(300), np.round(3 * normal(300, seed=1))
    assert mmd_test(x, y, random_state=0).pvalue > 0.1
    assert mmd_test(x, y, bandwidths=[0.03, 0.2, 1], random_state=0).pvalue < 0.01


def test_goodness_of_fit_takes_distributions_and_samplers():
    X = normal(200, 2)
    assert goodness_of_fit_test(X, stats.multivariate_normal([0, 0]), random_state=0).pvalue > 0.05
    assert (
        goodness_of_fit_test(X, lambda size, rng: rng.uniform(-2, 2, (size, 2)), random_state=0).pvalue < 0.01
    )
    with pytest.raises(ValueError, match="asked for 500 rows, but gave 9"):
        goodness_of_fit_test(X, lambda size, rng: X[:9])
    with pytest.raises(TypeError, match="rvs"):
        goodness_of_fit_test(X, "norm")
