import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit

from asv_bench.benchmarks.workloads.causal import confounded, hinge
from statblitz._runtime.context import native_context
from statblitz._statblitz import causal as core
from statblitz._statblitz import forest as forest_core
from statblitz.causal import CausalForest, CausalTree, _gradient_forest
from statblitz.causal._moments import Centred, Moments
from tests.causal.samples import coverage, linear_study, parametric, share_covered
from tests.interruption import assert_interruptible
from tests.shared_data import read_reference, read_table


def options(X, n_pairs, depth):
    limits = {"max_features": X.shape[1], "min_arm_rows": 5, "max_depth": depth}
    return limits | {"n_pairs": n_pairs, "sample_share": 0.5, "seed": 0}


def grow(X, y, w, n_pairs, depth, units=None, z=None, weights=None, arms=None):
    units, arms = np.arange(len(y)) if units is None else units, w > 0 if arms is None else arms
    sample = Centred(X, y, w.reshape(len(y), -1), z, weights, arms, units)
    values = Moments.of(sample).values(sample, y)
    return _gradient_forest.grow(sample, np.empty(0, np.int32), values, options(X, n_pairs, depth), None)


def test_the_root_split_maximises_the_gradient_criterion(simd_level):
    X, y, treated = linear_study(n=200)
    w = treated - 0.5
    gradients = (w - w.mean()) * (y - np.polyval(np.polyfit(w, y, 1), w))
    sizes = np.arange(11, 190)
    gains = [gradients[np.argsort(x)].cumsum()[sizes - 1] ** 2 / (sizes * (200 - sizes)) for x in X.T]
    feature, place = np.unravel_index(np.argmax(gains), np.shape(gains))
    tree = grow(X, y, w, 0, 1).trees
    left = X[:, feature] <= tree["thresholds"][0]
    assert (tree["features"][0], left.sum()) == (feature, sizes[place])
    assert_allclose(tree["leaf_values"][:4], np.c_[w, y, w * y, w * w][left].mean(axis=0))


def test_out_of_bag_means_ignore_the_own_cluster():
    X, y, treated = linear_study()
    units = np.arange(400) // 4
    before, after = (grow(X, v, treated - 0.5, 10, 9, units).out_of_bag for v in (y, y + 9 * (units == 0)))
    assert_array_equal(before[:16], after[:16])
    assert np.mean(before[16:] != after[16:]) > 0.4


def test_leaves_are_honest():
    """Leaves filled by the rows that chose the splits would exaggerate their difference."""
    products = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        trees = grow(rng.random((400, 10)), rng.normal(size=400), rng.choice([-1.0, 1], 400), 2, 1).trees
        counts, means = trees["leaf_weights"].reshape(-1, 2), trees["leaf_values"][2::4].reshape(-1, 2)
        products += list(np.diff(means)[:, 0] ** 2 / np.sum(1 / counts, axis=1))
    assert np.mean(products) == pytest.approx(1, abs=0.25)


def test_pair_variances_equal_numpy():
    X, y, treated = linear_study()
    trees, equations = grow(X, y, treated - 0.5, 6, 9).trees, np.random.default_rng(0).normal(size=(400, 5))
    with native_context() as context:
        leaves = forest_core.find_leaves(trees, X, context) + trees["tree_starts"][:-1] + np.arange(12)
        found = core.pair_variances(trees, X, equations, np.empty(0, int), None, context)
    scores = (
        np.einsum("itk,ik->ti", trees["leaf_values"].reshape(-1, 4)[leaves], equations[:, :4])
        + equations[:, 4]
    )
    assert_allclose(
        found.T, [np.mean((scores[::2] + sign * scores[1::2]) ** 2, axis=0) / 4 for sign in (1, -1)]
    )


def test_ihdp_error_is_within_a_tenth_of_grf():
    table = read_table("causal/ihdp_npci_1-10.csv.gz")
    for case in read_reference("grf_causal_forest")["ihdp"]["replicates"]:
        rows = table[table.replicate == case["replicate"]]
        forest = CausalForest(random_state=0).fit(
            rows.loc[:, "x1":"x25"], rows.y_factual, treatment=rows.treatment
        )
        assert (
            np.mean((forest.oob_prediction_ - rows.mu1 + rows.mu0) ** 2) ** 0.5 < 1.1 * case["root_pehe_oob"]
        )
        assert share_covered(forest.ate_.conf_int(), case["true_ate"])


def test_ihdp_error_is_below_that_of_econml():
    """Its forest of 200 trees has 0.43 on the first replicate."""
    rows = read_table("causal/ihdp_npci_1-10.csv.gz").query("replicate == 1")
    X = rows.loc[:, "x1":"x25"]
    effects = CausalForest(200, random_state=0).fit(X, rows.y_factual, treatment=rows.treatment).predict(X)
    assert np.mean((effects - rows.mu1 + rows.mu0) ** 2) ** 0.5 < 0.43


def test_out_of_bag_variances_use_only_the_pairs_that_left_a_row_out():
    X, y, treated = linear_study()
    units, equations = np.arange(400) // 4, np.random.default_rng(0).normal(size=(400, 5))
    found, bags = [], core.CausalForestOptions(**options(X, 10, 9))
    for outcome in (y, y + 9 * (units == 0)):
        grown = grow(X, outcome, treated - 0.5, 10, 9, units)
        with native_context() as context:
            assert_array_equal(
                core.left_out_means(grown.trees, X, units, bags, context).ravel(), grown.out_of_bag
            )
            found.append(core.pair_variances(grown.trees, X, equations, units, bags, context))
    assert_array_equal(found[0][:4], found[1][:4])
    assert np.mean(found[0][4:] != found[1][4:]) > 0.4


def test_intervals_cover():
    found = coverage(CausalForest(100), 100)
    assert 0.92 <= found["average"] <= 0.98
    assert 0.92 <= found["marginal"] <= 0.98
    assert found["pointwise"] > 0.88


def test_calibration_tells_real_variation_from_none():
    X, y, treated, _, _ = hinge(n_rows=4000, n_features=5)
    forest = CausalForest(400, random_state=0).fit(X, y, treatment=treated)
    table = forest.calibration_test()
    assert_allclose(table.estimate, 1, atol=0.25)
    assert table.pvalue.max() < 1e-6
    assert forest.feature_importances_[0] > 0.5
    constant = y + treated * (1 - np.maximum(X[:, 0], 0))
    assert forest.fit(X, constant, treatment=treated).calibration_test().pvalue[1] > 0.05


@pytest.mark.long
def test_the_calibration_statistic_of_a_constant_effect_has_unit_spread():
    def statistic(seed):
        rng = np.random.default_rng(seed)
        X, treated = rng.normal(size=(3000, 2)), rng.random(3000) < 0.5
        y = X[:, 0] + treated + rng.normal(size=3000)
        return (
            CausalForest(100, random_state=seed).fit(X, y, treatment=treated).calibration_test().statistic[1]
        )

    statistics = [statistic(seed) for seed in range(150)]
    assert 0.8 < np.std(statistics) < 1.15
    assert np.mean(np.greater(statistics, 1.645)) <= 0.08


def test_projection_equals_least_squares_with_hc3_errors():
    X, y, treated = linear_study()
    coin, linear = np.random.default_rng(1).random(400) < 0.5, parametric()[0]
    y, treated = y + (1 * coin - treated) * (2 + X[:, 0]), coin
    forest = CausalForest(40, outcome_model=linear, random_state=0)
    table = forest.fit(np.c_[X, X[:, 0]], y, treatment=treated, propensity=0.5).best_linear_projection()
    design = np.c_[np.ones(400), X]
    solver = np.linalg.pinv(design)
    errors = (forest.scores_ - design @ solver @ forest.scores_) / (1 - np.diag(design @ solver))
    assert_allclose(table.estimate, [*solver @ forest.scores_, np.nan])
    assert_allclose(table.stderr[:4], np.sqrt(solver**2 @ errors**2))
    assert_allclose(table.estimate[:4], [2, 1, 0, 0], atol=0.35)


def test_marginal_effect_averages_over_the_conditional_distribution():
    rng = np.random.default_rng(0)
    side, treated = rng.random((2, 4000)) < 0.5
    X = pd.DataFrame({"side": np.where(side, "b", "a"), "dose": side + rng.normal(size=4000)})
    forest = CausalForest(40, random_state=0).fit(X, treated * X.dose, treatment=treated, propensity=0.5)
    effect = forest.marginal_effect("side")
    assert effect.points == [("a",), ("b",)]
    assert_allclose(effect.estimate, [forest.scores_[~side].mean(), forest.scores_[side].mean()])
    assert_allclose(effect.stderr[1], stats.sem(forest.scores_[side]), rtol=1e-3)
    assert_allclose(effect.estimate, [0, 1], atol=0.07)
    both = forest.marginal_effect(["side", "dose"], [["a", 0.5], ["b", 99]])
    assert_allclose(both.estimate, [0.5, np.nan], atol=0.03)
    assert "side = a, dose = 0.5" in both.summary()
    for at, message in (([["c", 0]], "no level 'c'"), ([["a", "b"]], "must be a number"), ([0], "shape")):
        with pytest.raises(ValueError, match=message):
            forest.marginal_effect(["side", "dose"], at)


def test_distances_equal_scipy_and_the_double_sum():
    X, y, treated = linear_study()
    forest, rows = CausalForest(4, random_state=0), X[:, 2] > 0
    effect = forest.fit(X, y, treatment=treated, propensity=0.5).distributional_effect(rows, n_resamples=99)
    one, zero = y[rows & treated], y[rows & ~treated]
    assert effect.ks == pytest.approx(stats.ks_2samp(one, zero).statistic)
    quantiles = [np.quantile(arm, effect.quantiles, method="inverted_cdf") for arm in (one, zero)]
    assert_allclose(effect.quantile_effects, quantiles[0] - quantiles[1])
    known = expit(X[:, 0] - X[:, 1] / 2)
    effect = forest.fit(X, y, treatment=treated, propensity=known).distributional_effect(n_resamples=99)
    weights = np.array([treated / forest.propensity_, ~treated / (1 - forest.propensity_)])
    assert effect.wasserstein == pytest.approx(stats.wasserstein_distance(y, y, *weights))
    excess, gaps = [1, -1] / weights.sum(axis=1) @ weights, np.abs(y[:, None] - y)
    assert effect.mmd**2 == pytest.approx(
        excess @ np.exp(-((gaps / np.median(gaps[gaps > 0])) ** 2) / 2) @ excess
    )


def test_distribution_test_keeps_its_level_under_confounding():
    pvalues = []
    for seed in range(60):
        X, y, treated = linear_study(seed)
        forest = CausalForest(4, random_state=0).fit(X, y - treated * (2 + X[:, 0]), treatment=treated)
        pvalues.append(forest.distributional_effect(n_resamples=39, random_state=seed).pvalue)
    assert np.mean(np.array(pvalues) <= 0.05) <= 0.1


def test_balance_and_overlap():
    X, y, treated = linear_study(n=4000)
    forest = CausalForest(4, random_state=0).fit(X, y, treatment=treated)
    table, x = forest.balance_table(), X[:, 0]
    pooled = np.sqrt((x[treated].var(ddof=1) + x[~treated].var(ddof=1)) / 2)
    assert table.unweighted[0] == pytest.approx((x[treated].mean() - x[~treated].mean()) / pooled)
    assert np.abs(table.weighted).max() < 0.1
    assert table.summary().count("\n") == 4
    assert [patch.get_data().values.sum() for patch in forest.plot_overlap().patches] == pytest.approx(
        [1, -1]
    )


def test_the_tree_names_its_subgroups():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": rng.choice(list("abc"), 4000), "age": rng.choice([20, 30, 40, np.nan], 4000)})
    effects, treated = 6 * (X.site == "b") + 3 * ~(X.age > 25), rng.random(4000) < 0.5
    tree = CausalTree(random_state=0).fit(X, effects * treated + rng.normal(size=4000), treatment=treated)
    assert set(tree.rules_) == {
        f"{site} and {age}"
        for site in ("site = 'b'", "site in {'a', 'c'}")
        for age in ("age > 25", "(age <= 25 or age is missing)")
    }
    lower, upper = tree.predict_interval(X, 0.999).T
    assert np.all((lower < effects) & (effects < upper) & (upper - lower < 3))
    assert all(rule in tree.summary() for rule in tree.rules_)


def test_threads_do_not_matter_and_damage_is_caught():
    X, y, treated, _, _ = confounded()
    one, two = (CausalForest(40, n_jobs=n, random_state=0).fit(X, y, treatment=treated) for n in (1, 2))
    assert_array_equal(one.predict_interval(X), two.predict_interval(X))
    assert_array_equal(one.scores_, two.scores_)
    one._trees["children"][0] = 10**6
    with pytest.raises(ValueError, match="damaged"):
        one.predict_interval(X)


def test_ctrl_c():
    X, y, treated, _, _ = confounded(n_rows=5000)
    assert_interruptible(lambda: CausalForest(10**6, max_depth=3).fit(X, y, treatment=treated), after=0.6)
