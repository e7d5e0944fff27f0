import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from statblitz._gram import null
from statblitz._gram.matrix import KernelMatrix, variable_matrix
from statblitz.kernels import (
    Kernel,
    _permuted_hsic,
    distance_correlation,
    distance_covariance,
    hsic,
    hsic_matrix,
    hsic_test,
    mmd,
)
from tests.kernels.test_gram import KERNELS, normal
from tests.oracles import kernels as oracle
from tests.shared_data import read_reference, read_table

METHODS = ["permutation", "gamma", "low-rank"]


def weakly_dependent(n=150, d=2):
    X, noise = np.round(normal(2, n, d) * 1024) / 1024
    return X, noise + X**2 / 8


@pytest.mark.parametrize("n", [4, 64, 129, 300, 450])
def test_both_estimators_match_the_dense_formulas(n, simd_level):
    X, Y = weakly_dependent(n)
    K, L = oracle.median_rbf(X), oracle.median_rbf(Y)
    assert hsic(X, Y, kernel="rbf") == pytest.approx(oracle.hsic(K, L), rel=1e-10)
    unbiased = hsic(X, Y, kernel="rbf", estimator="unbiased")
    assert unbiased == pytest.approx(oracle.unbiased_hsic(K, L), rel=1e-10)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_every_kernel_and_method_gives_the_same_statistic(kernel):
    X, Y = (Z.round() for Z in weakly_dependent(100))
    K, L = (oracle.gram(Z, Z, **vars(kernel)) for Z in (X, Y))
    expected = oracle.hsic(K, L)
    assert hsic(X, Y, kernel=kernel) == pytest.approx(expected, rel=1e-10)
    assert hsic(K, Y, kernel=("precomputed", kernel)) == pytest.approx(expected, rel=1e-10)
    for method in METHODS:
        given = hsic_test(X, Y, kernel=kernel, method=method, random_state=0)
        stored = hsic_test(K, L, kernel="precomputed", method=method, random_state=0)
        assert given.statistic == pytest.approx(expected, rel=1e-3 if method == "low-rank" else 1e-10)
        assert stored.pvalue == pytest.approx(given.pvalue, rel=1e-2 if method == "low-rank" else 1e-8)


def test_a_nearly_flat_kernel_loses_no_more_than_its_entries_do():
    X, Y = weakly_dependent()
    assert hsic(X, Y, gamma=1e-8) == pytest.approx(4e-16 * hsic(X, Y, kernel="linear"), rel=1e-4)


@pytest.mark.parametrize("d", [1, 5, 16])
def test_float32_sums_keep_within_their_bound(d, simd_level):
    X, Y = normal(2, 203, d) ** 3
    still, moving = variable_matrix(X, "X", Kernel()).centered(), variable_matrix(Y, "Y", Kernel())
    orders = np.array([np.random.default_rng(seed).permutation(203) for seed in range(9)])
    K, L, rough = still.dense(), moving.dense(), moving.rough()
    exact = [np.vdot(K, L[np.ix_(order, order)]) for order in orders]
    assert_allclose(still.permuted_sums(moving, orders), exact, rtol=1e-11)
    assert_allclose(still.rough_permuted_sums(rough, orders), exact, 0, rough.error * np.linalg.norm(K) / 10)


def test_float32_screening_changes_no_pvalue(monkeypatch):
    cases = [weakly_dependent(), normal(2, 12).round(), normal(2, 300) > 1]
    screened = [hsic_test(*case, random_state=0).pvalue for case in cases]
    monkeypatch.setattr(KernelMatrix, "rough", lambda self: None)
    assert screened == [hsic_test(*case, random_state=0).pvalue for case in cases]


def test_wide_data_agree_with_their_precomputed_kernels():
    X, Y = normal(2, 90, 40)
    K, L = oracle.median_rbf(X), oracle.median_rbf(Y)
    assert (
        hsic_test(X, Y, gamma="median", random_state=0).pvalue
        == hsic_test(K, L, kernel="precomputed", random_state=0).pvalue
    )


@pytest.mark.parametrize("x", [[0.1, 0.1, 0.1, 0.7, 0.7, 0.7], [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]])
def test_ties_count_as_in_the_full_enumeration(x):
    everything = oracle.all_permuted_hsic(oracle.median_rbf(x), oracle.median_rbf(x))
    exact = np.mean(everything >= everything[0] - 1e-9)
    pvalue = hsic_test(x, x, n_permutations=20_000, random_state=0).pvalue
    assert pvalue == pytest.approx(exact, abs=4 * (exact / 20_000) ** 0.5)


def test_the_gamma_law_has_the_moments_of_all_permutations(monkeypatch):
    X, Y = weakly_dependent(7)
    everything = oracle.all_permuted_hsic(oracle.median_rbf(X), oracle.median_rbf(Y))
    scores = []
    monkeypatch.setattr(
        null,
        "gamma_pvalue",
        lambda value, mean, variance, _: scores.append((value - mean) / variance**0.5) or 1,
    )
    hsic_test(X, Y, kernel="rbf", method="gamma")
    expected = (everything[0] - everything.mean()) / everything.std()
    assert scores == pytest.approx([expected], rel=1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kernel", ["rbf", "distance", "linear"])
def test_offsets_and_units_change_no_pvalue(method, kernel):
    X, Y = weakly_dependent()
    options = {"method": method, "kernel": kernel, "random_state": 0}
    expected = hsic_test(X, Y, **options)
    assert hsic_test(X + 1.7e9, Y, **options).statistic == pytest.approx(expected.statistic, rel=1e-6)
    for changed in (X + 1.7e9, X * 1e-9, X * 1e9):
        assert hsic_test(changed, Y, **options).pvalue == pytest.approx(expected.pvalue, rel=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kernel", ["rbf", "distance", "linear", "polynomial"])
@pytest.mark.parametrize("constant", [0.0, 0.1, 1.7e9, "a"])
def test_a_constant_variable_gives_one(method, kernel, constant):
    for pair in ([constant] * 70, normal(70)), (normal(70), [constant] * 70):
        result = hsic_test(*pair, method=method, kernel=kernel)
        assert (result.statistic, result.pvalue) == (0, 1)


@pytest.mark.parametrize("method", METHODS)
def test_mostly_zero_distances_still_give_a_bandwidth_and_p_is_never_zero(method):
    x = np.r_[np.zeros(900), normal(60)]
    assert 0 < hsic_test(x, x, method=method, random_state=0).pvalue <= 0.001


def test_the_default_method_follows_the_size():
    for n, method in [(100, "permutation"), (2001, "gamma"), (50_001, "low-rank")]:
        x, noise = normal(2, n)
        result = hsic_test(x, x**2 + noise, random_state=0)
        assert (result.method, result.pvalue < 0.01) == (method, True)
    assert hsic_test(*normal(2, 2001), n_permutations=3).method == "permutation"


@pytest.mark.parametrize("swap", [1, -1])
def test_the_default_finds_a_wave_either_way_round_and_reports_the_medians_statistic(swap):
    x = np.linspace(-1, 1, 100)
    pair = (x, np.cos(5 * x) + normal(100))[::swap]
    default, median = (hsic_test(*pair, gamma=gamma, random_state=0) for gamma in (None, "median"))
    assert default.pvalue < min(0.05, median.pvalue / 2)
    assert default.statistic == pytest.approx(median.statistic, rel=1e-10)


def test_several_bandwidths_find_fine_structure_that_the_median_misses():
    x = np.linspace(0, 1, 200)
    y = np.cos(12 * np.pi * x) + 0.1 * normal(200)
    assert hsic_test(x, y, random_state=0).pvalue > 0.2
    assert hsic_test(x, y, bandwidths=[0.1, 0.3, 1], random_state=0).pvalue < 0.01


def test_the_thread_count_changes_no_bit():
    X, Y = weakly_dependent(700)
    answers = set()
    for threads in (1, 2, 5):
        with threadpool_limits(threads, user_api="statblitz"):
            test = hsic_test(X, Y, n_permutations=20, random_state=0)
            answers.add((hsic(X, Y), mmd(X, Y), distance_correlation(X, Y), test.statistic, test.pvalue))
    assert len(answers) == 1


@pytest.mark.parametrize("estimator", ["biased", "unbiased"])
def test_all_pairs_equal_single_pairs(estimator):
    x, noise = normal(2, 600)
    table = pd.DataFrame({"x": x, "y": x**2 + noise, "sign": np.where(x > 0, "+", "-"), "same": 0.1})
    expected = np.array([[hsic(table[a], table[b], estimator=estimator) for b in table] for a in table])
    assert_allclose(hsic_matrix(table, estimator=estimator), expected, atol=1e-13)
    scales = np.r_[expected.diagonal()[:3] ** -0.5, 0]
    assert_allclose(
        hsic_matrix(table, estimator=estimator, normalize=True), expected * np.outer(scales, scales)
    )


@pytest.mark.parametrize(("n", "d"), [(7, 1), (64, 1), (257, 1), (500, 1), (130, 3)])
def test_distance_statistics_match_the_dense_formulas(n, d, simd_level):
    X, Y = (np.round(8 * Z) / 8 for Z in weakly_dependent(n, d))
    A, B = cdist(X, X), cdist(Y, Y)
    for estimator, inner, power in ("biased", oracle.hsic, 0.5), ("unbiased", oracle.unbiased_hsic, 1):
        expected = (inner(A, B) / np.sqrt(inner(A, A) * inner(B, B))) ** power
        for changed in (X, X + 1.7e9, X * 1e-200, X * 1e200):
            assert distance_correlation(changed, Y, estimator=estimator) == pytest.approx(expected, rel=1e-10)
    assert distance_covariance(X, Y) == pytest.approx(oracle.hsic(A, B) ** 0.5 * (n - 1) / n, rel=1e-10)
    assert distance_correlation(np.full_like(X, 0.1), Y) == 0


def test_sorting_agrees_with_tiles_on_a_long_column():
    x, y = weakly_dependent(9000, 1)
    assert distance_correlation(x, y) == pytest.approx(distance_correlation(np.c_[x, 0 * x], y), rel=1e-10)


def test_distance_statistics_match_r():
    cases = {case["name"]: case["values"] for case in read_reference("energy")["cases"]}
    cycle, quakes = read_table("smoothing/mcycle.csv"), read_table("smoothing/quakes.csv")
    place, strong = quakes[["lat", "long"]], quakes.mag >= 5
    for name, pair in ("mcycle", (cycle.times, cycle.accel)), ("quakes", (place, quakes[["depth", "mag"]])):
        for call, function, estimator in [
            ("dcov", distance_covariance, "biased"),
            ("dcor", distance_correlation, "biased"),
            ("dcovU", distance_covariance, "unbiased"),
            ("bcdcor", distance_correlation, "unbiased"),
        ]:
            assert function(*pair, estimator=estimator) == pytest.approx(
                cases[name][f"{call}(X, Y)"], rel=1e-10
            )
    energy = 2 * mmd(place[strong], place[~strong], kernel="distance", estimator="biased") * 198 * 802 / 1000
    assert energy == pytest.approx(cases["quakes_two_sample"]["eqdist.e(Z, sizes)"], rel=1e-10)


@pytest.mark.parametrize("swap", [1, -1])
def test_the_default_finds_a_change_of_spread_more_surely_than_the_medians(swap):
    x = np.linspace(-1, 1, 100)
    pairs = [(x, (1 + 0.4 * x) * noise)[::swap] for noise in normal(10, 100)]
    default, median = (
        np.mean([np.log(hsic_test(*pair, gamma=gamma, random_state=0).pvalue) for pair in pairs])
        for gamma in (None, "median")
    )
    assert default < median - 0.5


def test_rows_that_are_equally_central_show_no_change_of_spread():
    x, y = np.repeat([0.1, 0.7], 150), np.tile([0.3, 0.9], 150)
    assert hsic_test(x, y, random_state=0).pvalue == 1


def test_the_default_statistics_all_move_the_same_variable():
    X, Y, order = normal(70, 2), normal(70, 1) ** 3, np.random.default_rng(0).permutation(70)

    def statistics(Y):
        matrices = (variable_matrix(data, "X", Kernel()) for data in (X, Y))
        return _permuted_hsic._default_statistics(*matrices)

    permuted = [statistic.permuted(order[None])[0] for statistic in statistics(Y)]
    assert_allclose(permuted, [statistic.observed for statistic in statistics(Y[order])], rtol=1e-4)
    assert len(permuted) == 7
