import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from statblitz.forest import RandomForestClassifier, RandomForestRegressor
from tests.contracts.discovery import answer_of
from tests.forest.samples import FORESTS, left_out, sample


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize(("n_rows", "max_bins"), [(200, 255), (600, None)])
def test_without_the_bootstrap_integer_weights_equal_repeated_rows(forest, n_rows, max_bins):
    X, y, X_test, _ = sample(forest, n_rows)
    counts = np.random.default_rng(0).integers(0, 4, n_rows)
    model = forest(5, bootstrap=False, max_features=3, max_bins=max_bins, random_state=0)
    repeated = answer_of(model.fit(X.repeat(counts, axis=0), y.repeat(counts)), X_test)
    assert_allclose(answer_of(model.fit(X, y, counts), X_test), repeated)


@pytest.mark.parametrize("forest", FORESTS)
def test_rows_of_weight_zero_might_as_well_be_absent(forest):
    X, y, X_test, _ = sample(forest, 600)
    kept = np.arange(600) % 3 > 0
    model = forest(40, oob_score=True, oob_importance=True, min_samples_leaf=0.01, random_state=0)

    def outcome():
        return np.r_[
            answer_of(model, X_test).ravel(), model.oob_score_, model.oob_error_curve_, model.oob_importances_
        ]

    model.fit(X[kept], y[kept])
    expected = outcome()
    model.fit(np.where(kept[:, None], X, 1e200), np.where(kept, y, y[1]), kept)
    assert_allclose(outcome(), expected)


@pytest.mark.parametrize(
    "params",
    [{}, {"bootstrap": False}, {"class_weight": "balanced"}, {"class_weight": "balanced_subsample"}],
    ids=str,
)
def test_a_whole_class_may_have_weight_zero(params):
    X, y, X_test, _ = sample(RandomForestClassifier)
    forest = RandomForestClassifier(5, random_state=0, **params)
    shares = forest.fit(X, y, y != 1).predict_proba(X_test)
    assert not shares[:, 1].any()
    assert_allclose(shares.sum(axis=1), 1)
    if "class_weight" not in params:
        assert_array_equal(forest.set_params(class_weight={1: 0}).fit(X, y).predict_proba(X_test), shares)


@pytest.mark.parametrize("preset", ["balanced", "balanced_subsample"])
def test_balanced_classes_weigh_the_same(preset):
    forest = RandomForestClassifier(50, class_weight=preset, random_state=0)
    shares = forest.fit(np.zeros((1000, 1)), np.arange(1000) < 100).predict_proba([[0]])
    assert_allclose(shares, 0.5, atol=0.01 if preset == "balanced" else 1e-6)


def test_the_bootstrap_draws_in_proportion_to_the_weights():
    weights = np.array([0, 1, 2, 3, 10, 0.1])
    forest = RandomForestRegressor(10, max_samples=20_000, random_state=0).fit(
        np.eye(6), np.arange(6), weights
    )
    shares = np.bincount(np.concatenate(forest.estimators_samples_)) / 200_000
    assert_allclose(shares, weights / weights.sum(), atol=0.004)
    assert (
        len(forest.set_params(max_samples=0.5).fit(np.eye(6), np.arange(6), weights).estimators_samples_[0])
        == 8
    )


def test_heavy_rows_are_left_out_of_a_quarter_of_the_bags_and_keep_their_share_of_the_draws():
    weights = np.where(np.arange(400) < 20, 19.0, 1.0)
    forest = RandomForestRegressor(200, max_depth=1, random_state=0).fit(
        np.eye(400, 2), np.zeros(400), weights
    )
    assert_allclose(left_out(forest, 400)[:, :20].mean(), 0.25, atol=0.02)
    assert_allclose(np.mean(np.array(forest.estimators_samples_) < 20), 0.5, atol=0.01)


@pytest.mark.parametrize("class_weight", ["balanced", {False: 1, True: 100}], ids=str)
def test_a_rare_class_counts_in_the_out_of_bag_results(class_weight):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(4000, 4))
    forest = RandomForestClassifier(
        class_weight=class_weight, oob_score=True, oob_importance=True, random_state=0
    )
    y = rng.random(4000) < 0.05
    forest.fit(X[:1000], y[:1000])
    assert not np.isnan(forest.oob_decision_function_).any()
    assert_allclose(forest.oob_score_, forest.score(X[1000:], y[1000:]), atol=0.025)
    importances = forest.fit(X[:2000], 2.5 * X[:2000, 0] + rng.logistic(size=2000) > 5.5).oob_importances_
    assert importances[0] > 3 * importances[1:].max()


@pytest.mark.parametrize("unit", [1e-300, 1e300])
@pytest.mark.parametrize("forest", FORESTS)
def test_the_unit_of_the_weights_does_not_matter(forest, unit):
    X, y, X_test, _ = sample(forest)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    model = forest(3, bootstrap=False, max_depth=3, random_state=0)
    expected = answer_of(model.fit(X, y, weights), X_test)
    assert_allclose(answer_of(model.fit(X, y, unit * weights), X_test), expected, rtol=1e-6)


def test_groups_are_drawn_whole_and_keep_out_of_bag_scores_honest():
    rng = np.random.default_rng(0)
    people = np.arange(600) % 60
    X, y = rng.normal(size=(60, 4))[people] + 0.01 * rng.normal(size=(600, 4)), rng.normal(size=60)[people]
    forest = RandomForestRegressor(50, oob_score=True, random_state=0)
    assert forest.fit(X, y).oob_score_ > 0.9
    assert forest.fit(X, y, groups=[f"person {k}" for k in people]).oob_score_ < 0.1
    out = left_out(forest, 600).reshape(50, 10, 60)
    assert_array_equal(out.all(axis=1), out.any(axis=1))
    for bad in (people[1:], np.where(people == 3, np.nan, people)):
        with pytest.raises(ValueError, match="groups"):
            forest.fit(X, y, groups=bad)
