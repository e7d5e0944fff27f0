import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2, zscore

from asv_bench.benchmarks.workloads.kernels import confounded
from simulations import kernel_tests as study
from statblitz._gram.null import combined_pvalue
from statblitz._gram.regression.evidence import EvidenceRidge
from statblitz._gram.regression.smoother import centered_features
from statblitz._gram.samples import read
from statblitz.kernels import conditional_hsic_test, gram
from statblitz.kernels._conditional import standardized_matrix
from tests.kernels.test_gram import normal
from tests.oracles import kernels as oracle


def test_statistics_match_the_dense_formulas():
    data = confounded(n=120)
    grams = [oracle.median_rbf(zscore(part)) for part in data]
    plain = {"gamma": "median", "ridge": 0.05}
    normalized = {"gamma": "median", "ridge": 120 * 0.01, "normalize": True, "epsilon": 0.01}
    for options, expected in [
        (plain, oracle.conditional_hsic(*grams, 0.05)),
        (normalized, oracle.normalized_conditional_hsic(*grams, 0.01)),
    ]:
        assert conditional_hsic_test(*data, method="exact", **options).statistic == pytest.approx(
            expected, 1e-10
        )
        assert conditional_hsic_test(*data, **options).statistic == pytest.approx(expected, rel=0.05)


@pytest.mark.long
def test_a_true_null_stands_with_many_rows_and_four_conditioning_columns():
    X, Y, Z = confounded(n=20_000, d=4)
    assert conditional_hsic_test(X, Y, Z).pvalue > 0.05


def test_true_nulls_stand_where_the_first_bandwidth_uses_most_of_the_rows():
    assert sum(conditional_hsic_test(*confounded(seed, n=200, d=6)).pvalue < 0.01 for seed in range(20)) <= 1


@pytest.mark.long
def test_the_default_finds_a_weak_trend_more_surely_than_the_median_kernels():
    samples = [study.confounded(np.random.default_rng(seed), link=0.25) for seed in range(240)]
    default, median = (
        np.mean([np.log(conditional_hsic_test(*data, gamma=gamma).pvalue) for data in samples])
        for gamma in (None, ("median", "median", None))
    )
    assert default < median - 0.5


@pytest.mark.parametrize("correlation", [0, 0.7, 1])
def test_combined_pvalues_keep_their_level(correlation):
    a, b = normal(2, 20_000)
    pvalues = chi2.sf(np.c_[a, correlation * a + (1 - correlation**2) ** 0.5 * b] ** 2, 1)
    assert np.mean([combined_pvalue(*pair) <= 0.05 for pair in pvalues]) == pytest.approx(0.05, abs=0.007)
    assert combined_pvalue(1e-200, 1) == pytest.approx(2e-200, rel=1e-9, abs=0)


@pytest.mark.parametrize("n", [256, 257])
@pytest.mark.parametrize(("tol", "max_rank"), [(1e-4, 100), (1e-4, 5), (0, 300)])
def test_features_of_few_and_many_rows_report_what_they_leave_out(n, tol, max_rank):
    matrix = standardized_matrix(read(normal(n, 2), "Z"), 0.3)
    features, error = centered_features(matrix, tol, max_rank)
    assert error <= tol + 1e-12 or features.shape[1] == max_rank
    centering = np.eye(n) - 1 / n
    left_out = centering @ gram(matrix.rows.points, gamma=0.3) @ centering - features @ features.T
    assert error / 2 - 1e-12 <= np.linalg.norm(left_out, "nuc") / n <= error + 1e-12


@pytest.mark.parametrize("normalize", [False, True])
def test_a_collider_and_a_dependence_whose_sign_follows_z_are_found(normalize):
    x, y, z = normal(3, 400)
    assert conditional_hsic_test(x, y, x + y + 0.5 * z, normalize=normalize).pvalue < 1e-6
    assert conditional_hsic_test(x, np.sign(z) * x + y, z, normalize=normalize).pvalue < 1e-6


def test_offsets_and_units_of_each_column_do_not_matter():
    X, Y, Z = (np.round(part * 1024) / 1024 for part in confounded(n=300))
    changed = conditional_hsic_test(X * 1e-9, Y + 1.7e9, Z * [1e9, 1] + [0, 1.7e9])
    assert changed.pvalue == pytest.approx(conditional_hsic_test(X, Y, Z).pvalue, rel=1e-3)


def test_categories_can_be_conditioned_on():
    x, y, z = normal(3, 400)
    Z, shift = pd.DataFrame({"side": np.where(z > 0, "left", "right"), "z": z}), 3 * (z > 0)
    for given in (Z, Z.side):
        assert conditional_hsic_test(x + shift, y + shift, given).pvalue > 0.01
        assert conditional_hsic_test(x + shift, x + y + shift, given).pvalue < 1e-6


def test_a_variable_that_is_constant_given_z_gives_one():
    x, z = normal(2, 200)
    labels = np.where(z > 0, "a", "b")
    for data in (np.full(200, 0.1), x, z), (x, np.zeros(200), z), (labels, labels, labels), (z, z, z):
        assert conditional_hsic_test(*data).pvalue == 1


def test_a_constant_z_leaves_an_independence_test():
    x, y = normal(2, 200)
    assert conditional_hsic_test(x, y, np.ones(200)).pvalue > 0.05
    assert conditional_hsic_test(x, y + x**2, np.ones(200)).pvalue < 1e-4


def test_a_given_kernel_with_too_few_rows_for_z_gives_no_pvalue():
    with pytest.warns(UserWarning, match="degrees of freedom of 200 rows"):
        result = conditional_hsic_test(*confounded(n=200, d=10), gamma="median")
    assert np.isnan(result.pvalue)


def shared(seed, mean, n, d, noise=1.0, link=0.0):
    rng = np.random.default_rng(seed)
    Z, (a, b) = rng.normal(size=(n, d)), noise * rng.normal(size=(2, n))
    return mean(Z) + a, mean(Z) + b + link * a, Z


MEANS = {
    "step": (lambda Z: 4 * (Z[:, 0] > 0.3), 200, 3),
    "oblique step": (lambda Z: 4 * (Z[:, 0] > Z[:, 1]), 200, 2),
    "ten curves": (lambda Z: 2 * np.sin(Z).sum(axis=1), 200, 10),
    "curve of ten": (lambda Z: 4 * np.cos(Z.sum(axis=1) / 2), 200, 10),
}


@pytest.mark.parametrize("name", MEANS)
def test_steps_and_many_curves_are_learnt_and_a_link_beside_them_is_found(name):
    nulls = np.array([conditional_hsic_test(*shared(seed, *MEANS[name])).pvalue for seed in range(16)])
    assert np.sum(nulls > 0.05) >= 14
    assert conditional_hsic_test(*shared(0, *MEANS[name], link=1)).pvalue < 1e-3


@pytest.mark.parametrize(
    ("mean", "d"),
    [(lambda Z: Z[:, 0] * Z[:, 1] + Z[:, 2] * Z[:, 3], 20), (lambda Z: 2 * Z[:, 0] * np.sin(2 * Z[:, 1]), 8)],
)
def test_interactions_of_pairs_among_many_columns_are_learnt(mean, d):
    assert (
        sum(conditional_hsic_test(*shared(seed, mean, 300, d, 0.5)).pvalue > 0.05 for seed in range(4)) >= 3
    )
    assert conditional_hsic_test(*shared(0, mean, 300, d, 0.5, link=0.5)).pvalue < 1e-3


def network(Z):
    weights = np.random.default_rng(5).normal(size=(Z.shape[1], 8))
    return np.tanh(Z @ weights * 1.6 / Z.shape[1] ** 0.5).sum(axis=1)


def under_a_network(seed, n, steepness):
    rng = np.random.default_rng([seed, n])
    Z, (a, b) = rng.normal(size=(n, 10)), rng.normal(0, 0.5, (2, n))
    mean = np.tanh(Z @ rng.normal(0, steepness, (10, 8)) + rng.normal(size=8)).sum(axis=1)
    return conditional_hsic_test(mean + a, mean + b, Z)


def kinks(Z):
    return np.abs(np.diff(Z, axis=1)).sum(axis=1)


@pytest.mark.filterwarnings("ignore:There is no p-value")
@pytest.mark.parametrize(
    ("mean", "n", "d", "reason"),
    [
        (lambda Z: 3 * Z.max(axis=1), 300, 10, "interaction of many columns"),
        (lambda Z: 3 * np.median(Z, axis=1), 300, 7, "interaction of many columns"),
        (lambda Z: np.sin(2 * Z).sum(axis=1), 250, 30, "degrees of freedom"),
        (network, 150, 10, "interaction of many columns"),
        pytest.param(network, 300, 20, "interaction of many columns", marks=pytest.mark.long),
        (kinks, 1000, 4, "fine detail"),
        pytest.param(kinks, 1500, 6, "fine detail", marks=pytest.mark.long),
        pytest.param(lambda Z: np.sin(2 * Z).sum(axis=1), 1500, 30, "fine detail", marks=pytest.mark.long),
    ],
)
def test_a_mean_too_intricate_for_the_rows_is_not_taken_for_dependence(mean, n, d, reason):
    results = [conditional_hsic_test(*shared(seed, mean, n, d, 0.5)) for seed in range(4)]
    assert not any(result.pvalue <= 0.05 for result in results)
    assert any(reason in result.note for result in results)


@pytest.mark.filterwarnings("ignore:There is no p-value")
@pytest.mark.long
@pytest.mark.parametrize(("n", "steepness"), [(150, 1), (100, 1), (100, 3)])
def test_a_network_that_curves_and_jumps_mimic_is_not_taken_for_dependence(n, steepness):
    rejected = [under_a_network(seed, n, steepness).pvalue <= 0.05 for seed in range(100)]
    assert np.mean(rejected) <= 0.08 + 0.054  # two standard errors


@pytest.mark.filterwarnings("ignore:There is no p-value")
def test_on_few_rows_a_steep_network_must_be_ruled_out():
    assert sum(under_a_network(seed, 100, 3).pvalue <= 0.05 for seed in range(10)) <= 1
    assert conditional_hsic_test(*shared(0, lambda Z: Z[:, 0], 250, 10, 0.5, link=1.5)).pvalue < 1e-6


def test_a_link_beyond_the_unlearnt_detail_is_found():
    assert conditional_hsic_test(*shared(0, kinks, 1000, 4, 0.5, link=0.5)).pvalue < 1e-6


def test_a_pattern_that_the_regression_misses_gives_no_pvalue():
    data = shared(0, lambda Z: 2 * np.sign(np.sin(3 * Z).prod(axis=1)), 600, 2)
    with pytest.warns(UserWarning, match="has not learnt"):
        result = conditional_hsic_test(*data)
    assert np.isnan(result.pvalue)
    assert "has not learnt" in result.note


def test_many_text_columns_in_z_leave_the_test_its_power():
    rng = np.random.default_rng(0)
    Z, (a, b) = pd.DataFrame(rng.choice(list("abcde"), (300, 6))), normal(2, 300)
    count = (Z == "a").sum(axis=1)
    assert conditional_hsic_test(count + a, count + b, Z).pvalue > 0.05
    assert conditional_hsic_test(count + a, count + a / 2 + b, Z).pvalue < 1e-6


def test_the_evidence_is_the_marginal_likelihood_and_drops_needless_terms():
    terms = [part - part.mean(axis=0) for part in normal(4, 80, 3)]
    y = terms[0] @ [[1], [2], [3]] + np.random.default_rng(1).normal(size=(80, 1))
    model = EvidenceRidge(terms, y := y - y.mean(), updates=30)
    covariance = np.eye(80) + model.features @ model.features.T
    expected = -np.linalg.slogdet(covariance)[1] / 2 - 40 * np.log(np.vdot(y, np.linalg.solve(covariance, y)))
    assert model.evidence == pytest.approx(expected)
    assert model.residuals == pytest.approx(np.linalg.solve(covariance, y))
    assert 2.9 < model.freedom < 6


def test_a_term_s_gain_is_the_rise_of_the_marginal_likelihood_at_its_best_penalty():
    old, new = (part - part.mean(axis=0) for part in normal(2, 80, 3))
    y = old[:, :1] + new[:, :1] / 2 + np.random.default_rng(1).normal(size=(80, 1))
    model = EvidenceRidge([old], y := y - y.mean())
    base = np.eye(80) + model.features @ model.features.T
    best = max(
        -np.linalg.slogdet(covariance)[1] / 2 - 40 * np.log(np.vdot(y, np.linalg.solve(covariance, y)))
        for covariance in (base + size * new @ new.T for size in np.logspace(-3, 1, 50))
    )
    assert model.gain(new)[0] == pytest.approx(best - model.evidence, abs=0.03)
    assert model.gain(np.empty((80, 0))) == (0, 0)


def test_the_default_finds_a_link_through_the_spread_of_little_noise():
    z, a, b = normal(3, 300)
    x, y = z + 0.25 * a, np.sin(z) + 0.15 * b * np.exp(0.5 * a)
    assert conditional_hsic_test(x, y, z).pvalue < 1e-3
    assert conditional_hsic_test(x, y, z, gamma=("median", "median", None)).pvalue > 0.01


@pytest.mark.parametrize("noise", [0, 0.002, 0.05])
def test_the_regression_s_own_error_is_not_taken_for_shared_noise(noise):
    Z, (a, b) = normal(300, 2), noise * np.random.default_rng(1).normal(size=(2, 300))
    assert conditional_hsic_test(np.sin(Z[:, 0]) + a, np.sin(Z[:, 0]) + b, Z).pvalue > 0.05


@pytest.mark.parametrize("name", study.HARD_NULLS)
def test_true_nulls_stand_where_z_nearly_fixes_some_rows(name):
    assert study.rejection_rate(study.ours(conditional_hsic_test), study.HARD_NULLS[name], trials=40) <= 0.15


def test_epsilon_without_normalize_is_refused():
    x, y, z = np.random.default_rng(0).normal(size=(3, 50))
    with pytest.raises(ValueError, match="epsilon has no effect"):
        conditional_hsic_test(x, y, z, epsilon=0.01)


def test_a_wide_z_is_learnt():
    rng = np.random.default_rng(0)
    Z, (a, b) = rng.normal(size=(300, 150)), rng.normal(size=(2, 300))
    shared = 2 * Z[:, 0] + Z[:, 1] ** 2
    assert conditional_hsic_test(shared + a, shared + b, Z).pvalue > 0.01
    assert conditional_hsic_test(shared + a, shared + a + b, Z).pvalue < 1e-4
