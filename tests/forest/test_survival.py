import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from statblitz.forest import RandomSurvivalForest
from tests.forest.samples import ONE_TREE, left_out, table
from tests.oracles import survival as oracle
from tests.oracles.cart import left_sides


def cohort(n_rows, seed=0, late=False):
    """X with gaps, and (start, stop, event) with ties."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    times, ends = rng.exponential(np.exp(X[:, 0] / 2)), rng.exponential(2 * np.exp(X[:, 1]))
    start = late * rng.integers(8, size=n_rows) / 8
    X[rng.random(n_rows) < 0.2, 0] = np.nan
    return X, (start, start + np.ceil(16 * np.minimum(times, ends)) / 16, times < ends)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    "settings", [{}, {"max_bins": None}, {"criterion": "logrank_score", "max_bins": None}], ids=str
)
def test_a_split_has_the_largest_log_rank_statistic(seed, late, settings):
    X, y = cohort(60, seed, late)
    w = np.random.default_rng(seed).uniform(0.2, 3, 60)
    leaves = RandomSurvivalForest(**ONE_TREE, max_depth=1, **settings).fit(X, y, w).apply(X)[:, 0]
    sides = [side for x in X.T for side in left_sides(x, False) if 3 <= side.sum() <= 57]
    found, *all_others = (oracle.log_rank(*y, w, s, "criterion" in settings) for s in [leaves == 1, *sides])
    assert found == pytest.approx(max(all_others))


@pytest.mark.parametrize("late", [False, True])
def test_the_leaves_are_pooled(late):
    X, y = cohort(150, late=late)
    model = RandomSurvivalForest(4, random_state=0).fit(X, y)
    leaves, weights, ratios = model.apply(X), 0, []
    overall = oracle.hazard_jumps(*y, 1, model.unique_times_)
    expected = ((y[0][:, None] < model.unique_times_) & (model.unique_times_ <= y[1][:, None])) @ overall
    for tree, drawn in enumerate(model.estimators_samples_):
        own = np.bincount(drawn, minlength=150) * (leaves[:9, tree, None] == leaves[:, tree])
        shares, prior = own / own.sum(axis=1, keepdims=True), 1 / np.count_nonzero(own, axis=1)
        weights = weights + shares
        ratios.append((shares @ y[2] + prior) / (shares @ expected + prior))
    assert_allclose(model.predict(X[:9]), overall.cumsum().sum() * np.mean(ratios, axis=0))
    jumps = np.array([oracle.hazard_jumps(*y, w, model.unique_times_) for w in weights])
    assert_allclose(model.predict_cumulative_hazard_function(X[:9]), jumps.cumsum(axis=1))
    curves = np.cumprod(1 - jumps, axis=1)
    assert_allclose(model.predict_survival_function(X[:9]), curves, atol=1e-12)
    times = [99, model.unique_times_[3], 0, model.unique_times_[3] + 0.01]
    expected = np.c_[curves[:, [-1, 3]], np.ones(9), curves[:, 3]]
    assert_allclose(model.predict_survival_function(X[:9], times), expected, atol=1e-12)


def test_censoring_does_not_pass_for_survival():
    rng = np.random.default_rng(0)
    X, ends = rng.normal(size=(2500, 5)), rng.exponential(1, 2000)
    times = rng.exponential(np.exp(-0.7 * X[:2000, 0]))
    model = RandomSurvivalForest(50, random_state=0).fit(X[:2000], (np.minimum(times, ends), times < ends))
    truth = np.exp(-np.exp(0.7 * X[2000:, :1]) * [1, 2, 3])
    assert_allclose(model.predict_survival_function(X[2000:], [1, 2, 3]).mean(0), truth.mean(0), atol=0.04)


@pytest.mark.parametrize("late", [False, True])
def test_curves_are_those_of_the_true_groups(late):
    rng = np.random.default_rng(0)
    X, start = rng.normal(size=(6000, 3)), late * rng.uniform(-0.3, 1.5, 6000).clip(0)
    rates = np.where(X[:, 0] > 0, 1.5, 0.4)
    times, ends = start + rng.exponential(1 / rates), start + rng.exponential(2, 6000)
    model = RandomSurvivalForest(50, min_samples_leaf=10, random_state=0)
    model.fit(X[:5000], (start[:5000], np.minimum(times, ends)[:5000], (times < ends)[:5000]))
    curves, at = (
        model.predict_survival_function(X[5000:], [0.5, 1]),
        model.unique_times_[model.unique_times_ <= 1],
    )
    for group in (X[:, 0] > 0, X[:, 0] < 0):
        rows = np.flatnonzero(group[:5000])
        jumps = oracle.hazard_jumps(start[rows], np.minimum(times, ends)[rows], (times < ends)[rows], 1, at)
        expected = [np.prod(1 - jumps[at <= 0.5]), np.prod(1 - jumps)]
        assert_allclose(curves[group[5000:]].mean(axis=0), expected, atol=0.025)
    assert np.corrcoef(model.predict(X[5000:]), rates[5000:])[0, 1] > 0.9
    assert model.feature_importances_[0] > 0.95


def test_out_of_bag_risks_and_concordance():
    X, y = table(200)
    times, event = np.round(np.exp(-y), 1), X["noise"].to_numpy() < 0.5
    model = RandomSurvivalForest(30, oob_score=True, random_state=0).fit(X, (times, event))
    out = left_out(model, 200)
    risks = (out * [tree.predict(X) for tree in model.estimators_]).sum(axis=0) / out.sum(axis=0)
    assert_allclose(model.oob_prediction_, risks)
    assert model.oob_score_ == pytest.approx(oracle.concordance(times, event, model.oob_prediction_))
    assert model.score(X, (times, event)) == pytest.approx(oracle.concordance(times, event, model.predict(X)))
    assert model.oob_score_ > 0.78


def test_levels_are_parted_by_their_hazards():
    rng = np.random.default_rng(0)
    level = rng.integers(8, size=1000)
    X = pd.DataFrame({"ward": pd.Categorical(level)})
    model = RandomSurvivalForest(**ONE_TREE, max_depth=1).fit(X, rng.exponential(np.where(level % 3, 1, 5)))
    assert model.estimators_[0].tree_.left_categories[0].tolist() == [0, 3, 6]


def test_every_form_of_the_data_gives_one_forest():
    X, (_, stop, event) = cohort(100)
    X = np.nan_to_num(X) * (X > 0)
    structured = np.rec.fromarrays([event, stop], names="status,days")

    def risks(X, y):
        return RandomSurvivalForest(3, max_features=None, max_bins=None, random_state=0).fit(X, y).predict(X)

    expected = risks(X, (stop, event))
    for y in structured, np.c_[stop, event], pd.DataFrame({"t": stop, "e": event}), (0 * stop, stop, event):
        assert_array_equal(risks(X, y), expected)
    assert_array_equal(risks(X, (np.exp(stop) + 1e9, event)), expected)
    assert_array_equal(risks(sp.hstack([X, sp.csr_array((100, 500))], format="csr"), (stop, event)), expected)


def test_a_tree_stores_at_most_one_record_for_each_row_and_leaf():
    X, (_, stop, event) = cohort(3000)
    model = RandomSurvivalForest(2, random_state=0).fit(X, (stop + np.arange(3000) / 1e6, event))
    n_rows = sum(len(np.unique(rows)) for rows in model.estimators_samples_)
    assert len(model.hazards_["times"]) <= n_rows + sum(tree.get_n_leaves() for tree in model.estimators_)


def test_bad_outcomes_and_damage_are_named():
    X, (start, stop, event) = cohort(30)
    for y, message in [
        ((stop, 0 * event), "no event"),
        ((stop, 2 * event), "1 for an event"),
        ((stop, start, event), "a start before"),
    ]:
        with pytest.raises(ValueError, match=message):
            RandomSurvivalForest(2).fit(X, y)
    model = RandomSurvivalForest(2, random_state=0).fit(X, (stop, event))
    whole = model.hazards_
    for name, damaged in {
        "starts": whole["starts"] * 9,
        "times": whole["times"] + 99,
        "deaths": whole["deaths"][1:],
    }.items():
        model.hazards_ = whole | {name: damaged}
        with pytest.raises(ValueError, match="damaged"):
            model.predict_survival_function(X)
