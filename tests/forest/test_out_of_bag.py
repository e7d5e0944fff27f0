"""Out-of-bag results against their definitions, and quantiles and intervals against the truth."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mean_absolute_error, r2_score

from statblitz.distributed._merge import merge_forests
from statblitz.forest import RandomForestClassifier, RandomForestRegressor
from tests.forest.samples import FORESTS, left_out, sample
from tests.shared_data import read_reference, read_table


def test_predictions_and_error_curve_follow_their_definitions():
    X, y, _, _ = sample(RandomForestRegressor)
    forest = RandomForestRegressor(40, oob_score=True, random_state=0).fit(X, y)
    out = left_out(forest, len(X))
    with np.errstate(invalid="ignore"):
        running = np.cumsum(out * [tree.predict(X) for tree in forest], axis=0) / out.cumsum(axis=0)
    assert_allclose(forest.oob_prediction_, running[-1])
    assert_allclose(forest.oob_error_curve_, np.nanmean((running - y) ** 2, axis=1))
    assert_allclose(forest.oob_score_, r2_score(y, running[-1]))
    forest.set_params(oob_score=mean_absolute_error).fit(X, y)
    assert_allclose(forest.oob_score_, np.abs(running[-1] - y).mean())


def test_breimans_diagnostics_follow_their_definitions():
    X, y, _, _ = sample(RandomForestClassifier)
    forest = RandomForestClassifier(40, min_samples_leaf=3, oob_score=True, random_state=0).fit(X, y)
    out, rows = left_out(forest, len(X)), np.arange(len(X))
    shares = np.array([tree.predict_proba(X) for tree in forest])
    assert_allclose(
        forest.oob_decision_function_, (shares * out[..., None]).sum(axis=0) / out.sum(axis=0)[:, None]
    )
    assert_allclose(forest.oob_error_curve_[-1], 1 - forest.oob_score_)
    votes = shares.argmax(axis=2)
    Q = (np.eye(3)[votes] * out[..., None]).sum(axis=0) / out.sum(axis=0)[:, None]
    rivals = (Q - 2 * np.eye(3)[y]).argmax(axis=1)
    margins = Q[rows, y] - Q[rows, rivals]
    raw = (votes == y).astype(float) - (votes == rivals)
    s, rho = margins.mean(), margins.var() / np.mean([r[o].std() for r, o in zip(raw, out, strict=True)]) ** 2
    found = forest.oob_diagnostics_
    assert_allclose(found.margins, margins, atol=1e-15)
    assert_allclose([found.strength, found.correlation, found.error_bound], [s, rho, rho * (1 - s**2) / s**2])
    assert found.error_bound > 1 - forest.oob_score_


def test_a_forest_without_strength_has_no_bound():
    rng = np.random.default_rng(0)
    forest = RandomForestClassifier(40, oob_score=True, random_state=0).fit(
        rng.random((200, 3)), rng.integers(0, 5, 200)
    )
    assert forest.oob_diagnostics_.strength < 0
    assert np.isnan(forest.oob_diagnostics_.error_bound)


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize("n_rows", [1, 50])
def test_rows_that_every_tree_drew_are_flagged(forest, n_rows):
    X, y, _, _ = sample(forest, n_rows)
    with pytest.warns(UserWarning, match="drawn by every tree"):
        model = forest(2, oob_score=True, oob_importance=True, random_state=0).fit(X, y)
    means = model.oob_prediction_ if forest is RandomForestRegressor else model.oob_decision_function_[:, 0]
    assert_array_equal(np.isnan(means), ~left_out(model, n_rows).any(axis=0))
    assert np.isnan(model.oob_score_) == (n_rows == 1)


@pytest.mark.parametrize("forest", FORESTS)
def test_noise_has_no_permutation_importance(forest):
    importances = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = np.column_stack([rng.integers(0, 2, (2000, 2)), rng.random(2000)])
        y = X[:, 0] + 0.5 * X[:, 1] + rng.normal(size=2000) > 0.75
        model = forest(10, oob_importance=True, random_state=seed).fit(X, y)
        importances.append(model.oob_importances_)
    strong, weak, noise = np.mean(importances, axis=0)
    assert strong > weak > 0.01
    assert abs(noise) < 0.004


def test_permutation_importance_of_a_linear_effect_is_twice_its_variance():
    X = np.random.default_rng(0).random((4000, 3))
    forest = RandomForestRegressor(20, oob_importance=True, random_state=0).fit(X, X @ [2, 1, 0])
    assert_allclose(forest.oob_importances_, [8 / 12, 2 / 12, 0], rtol=0.05, atol=1e-4)


@pytest.mark.parametrize("name", ["spambase", "diabetes", "letter"])
def test_error_is_as_low_as_rangers(name):
    case = next(case for case in read_reference("ranger_oob")["cases"] if case["name"] == name)
    X = read_table(case["data"])
    y = X.pop(case["y"])
    forest = {
        "spambase": RandomForestClassifier(max_features=7),
        "diabetes": RandomForestRegressor(max_features=3, min_samples_split=6),
        "letter": RandomForestClassifier(max_features=4),
    }[name].set_params(n_estimators=500, oob_score=True, random_state=0)
    assert forest.fit(X, y).oob_error_curve_[-1] <= case["mean"] + 3 * case["sd"]


def uneven_noise(rng, n):
    X = rng.random((n, 3))
    return X, 5 * X[:, 0] + (0.2 + 2 * X[:, 1]) * rng.normal(size=n)


def test_quantiles_are_those_of_meinshausens_weights():
    rng = np.random.default_rng(0)
    X, y = uneven_noise(rng, 1000)
    forest = RandomForestRegressor(400, min_samples_leaf=20, random_state=0).fit(X, y)
    at, levels = rng.random((40, 3)), [0.1, 0.5, 0.9]
    found = forest.predict_quantiles(at, levels, calibrated=False)
    counts = np.array([np.bincount(rows, minlength=1000) for rows in forest.estimators_samples_]).T
    training_leaves = forest.apply(X)
    reached = []
    for leaves, quantiles in zip(forest.apply(at), found, strict=True):
        neighbours = counts * (training_leaves == leaves)
        reached.append((neighbours / neighbours.sum(axis=0)).mean(axis=1) @ (y[:, None] <= quantiles))
    assert_allclose(reached, np.tile(levels, (40, 1)), atol=0.04)
    assert_array_equal(forest.predict_quantiles(np.asfortranarray(at), 0.5, calibrated=False), found[:, 1])


@pytest.mark.parametrize("n_rows", [10, 100])
def test_quantiles_of_one_leaf_are_the_weighted_ones(n_rows):
    y = np.arange(n_rows) / n_rows
    forest = RandomForestRegressor(500, bootstrap=False).fit(
        np.zeros((n_rows, 1)), y[::-1], 1 + 2 * (y < 0.5)
    )
    assert_allclose(
        forest.predict_quantiles([[0]], [0.125, 0.4375, 0.9625]),
        [[0.25, 0.625, 0.975]],
        atol=0.8 / n_rows + 0.004,
    )


@pytest.mark.parametrize(
    "params", [{}, {"min_samples_leaf": 10}, {"max_features": 1}, {"max_depth": 2}], ids=str
)
def test_intervals_cover_and_follow_the_noise(params):
    covered, widths = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        forest = RandomForestRegressor(random_state=seed, **params).fit(*uneven_noise(rng, 500))
        X, y = uneven_noise(rng, 1000)
        low, high = forest.predict_interval(X, 0.9).T
        covered.append(np.mean((low <= y) & (y <= high)))
        widths.append((high - low)[X[:, 1] > 0.7].mean() / (high - low)[X[:, 1] < 0.3].mean())
    assert 0.88 <= np.mean(covered) <= 0.94
    assert np.mean(widths) > (1 if "max_depth" in params else 1.3)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_features", [1, 4])
def test_each_quantile_has_its_share_of_new_responses_below_it(n_features, weighted):
    rng, levels, below = np.random.default_rng(0), np.array([0.03, 0.25, 0.5, 0.8, 0.95]), []
    for seed in range(3):
        X = rng.random((5500, n_features))
        y = 3 * X[:, 0] + (0.3 + X[:, 0]) * rng.exponential(size=5500)
        weights = np.exp(2 * X[:, 0]) if weighted else np.ones(5500)
        forest = RandomForestRegressor(random_state=seed).fit(X[:2500], y[:2500], weights[:2500])
        found = forest.predict_quantiles(X[2500:], levels)
        assert (np.diff(found) >= 0).all()
        below.append(np.average(y[2500:, None] <= found, axis=0, weights=weights[2500:]))
    assert_allclose(np.mean(below, axis=0), levels, atol=0.02)
    assert_array_equal(pickle.loads(pickle.dumps(forest)).predict_quantiles(X[2500:], 0.8), found[:, 3])


@pytest.mark.parametrize(("n_parts", "n_trees"), [(40, 1), (10, 5), (3, 30)])
def test_a_merged_forest_stays_calibrated(n_parts, n_trees):
    rng = np.random.default_rng(0)
    parts = [
        RandomForestRegressor(n_trees, random_state=k).fit(*uneven_noise(rng, 1000)) for k in range(n_parts)
    ]
    X, y = uneven_noise(rng, 3000)
    low, high = merge_forests(parts).predict_quantiles(X, [0.05, 0.95]).T
    assert 0.86 < np.mean((low <= y) & (y <= high)) < 0.96


def test_a_poisson_forest_cuts_its_limits_at_zero_and_still_covers():
    rng = np.random.default_rng(1)
    X = rng.random((3000, 2))
    y = rng.negative_binomial(1, 1 / (1 + 4 * X[:, 0]))
    forest = RandomForestRegressor(criterion="poisson", min_samples_leaf=20, random_state=0).fit(
        X[:1000], y[:1000]
    )
    low, high = forest.predict_interval(X[1000:]).T
    assert low.min() == forest.predict_quantiles(X, 0.01).min() == 0
    assert abs(np.mean((low <= y[1000:]) & (y[1000:] <= high)) - 0.9) < 0.03


def test_intervals_follow_the_unit_of_the_response():
    X, y, _, _ = sample(RandomForestRegressor)
    forest = RandomForestRegressor(40, oob_score=True, random_state=0)
    assert_allclose(
        forest.fit(X, y * 2.0**-100).predict_interval(X) * 2.0**100, forest.fit(X, y).predict_interval(X)
    )


def test_intervals_that_cannot_be_calibrated_are_refused():
    X, y, _, _ = sample(RandomForestRegressor, 30)
    forest = RandomForestRegressor(bootstrap=False, random_state=0).fit(X, y)
    for method in forest.predict_interval, forest.predict_quantiles:
        with pytest.raises(ValueError, match="bootstrap=True"):
            method(X)
    with pytest.raises(ValueError, match="quantiles"):
        forest.predict_quantiles(X, [5, 95])
    with pytest.raises(ValueError, match=r"at most 0\.9677"):
        forest.set_params(bootstrap=True).fit(X, y).predict_interval(X, 0.99)
    assert_allclose(forest.fit(X, np.full(30, 2.0)).predict_interval(X), 2)
    with pytest.raises(ValueError, match="one output"):
        forest.fit(X, X).predict_quantiles(X)


@pytest.mark.parametrize("copies", [1, 4])
def test_errors_of_importances_hold_the_noise_of_the_sample(copies):
    found, groups, new = [], np.arange(120).repeat(copies), np.random.default_rng(99).normal(size=(4, 2000))
    tables, noisy = np.vstack([new[:3].T, np.c_[np.roll(new[0], 1), new[1:3].T]]), new[0] + new[3]
    for rng in map(np.random.default_rng, range(50)):
        X = rng.normal(size=(120, 3))
        y = X[:, 0] + rng.normal(size=120)
        forest = RandomForestRegressor(40, oob_importance=True, random_state=0)
        forest.fit(X[groups], y[groups], groups=groups if copies > 1 else None)
        errors = [(tree.predict(tables).reshape(2, -1) - noisy) ** 2 for tree in forest.estimators_]
        (rise,) = np.diff(np.mean(errors, axis=(0, 2)))
        found.append((forest.oob_importances_ - [rise, 0, 0]) / forest.oob_importances_stderr_)
    assert np.mean(np.abs(found) > 1.96) <= 0.08
    assert np.std(found, axis=0).min() > 0.6


def test_four_groups_give_no_errors_of_importances():
    X = np.random.default_rng(0).normal(size=(80, 2))
    forest = RandomForestRegressor(20, oob_importance=True, random_state=0).fit(
        X, X[:, 0], groups=np.arange(80) % 4
    )
    assert np.isfinite(forest.oob_importances_).all()
    assert np.isnan(forest.oob_importances_stderr_).all()
