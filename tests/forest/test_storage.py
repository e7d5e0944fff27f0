"""The stored form is small, lasting and checked."""

import contextlib
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble

from statblitz.forest import RandomForestClassifier, RandomForestRegressor
from tests.contracts.discovery import answer_of
from tests.forest.samples import FORESTS, sample


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize("min_samples_leaf", [1, 10])
def test_a_pickle_is_at_most_a_third_of_scikit_learns(forest, min_samples_leaf):
    X, y, _, _ = sample(forest, 2000, n_classes=2)
    ours, theirs = (
        len(pickle.dumps(cls(10, min_samples_leaf=min_samples_leaf, random_state=0).fit(X, y)))
        for cls in (forest, getattr(ensemble, forest.__name__))
    )
    assert ours <= theirs / 3


def test_the_first_format_keeps_its_meaning():
    """Users' pickles hold this state: a change that breaks the test needs a conversion, not a new test."""
    trees = {
        "shape": np.int64([2, 1, 2]),
        "tree_starts": np.int64([0, 2, 2]),
        "features": np.int32([0, 1]),
        "thresholds": np.float64([0.5, 0]),
        "children": np.int32([~0, 1, ~1, ~2]),
        "flags": np.uint8([1, 2]),
        "set_starts": np.int64([0, 1]),
        "set_levels": np.int32([1]),
        "leaf_sizes": np.int32([1, 1, 2, 2]),
        "leaf_weights": np.float32([]),
        "leaf_values": np.float64([]),
        "leaf_draws": np.float64([]),
        "class_starts": np.int64([0, 1, 2, 4, 6]),
        "class_slots": np.int32([0, 1, 1, 0, 0, 1]),
        "class_weights": np.float32([2, 1, 1, 3, 1, 1]),
    }
    state = {
        "_format_version": 1,
        "trees_": trees,
        "categories_": {1: np.array(["a", "b"], dtype=object)},
        "classes_": np.array(["no", "yes"]),
        "n_classes_": 2,
        "n_outputs_": 1,
        "n_features_in_": 2,
        "_seeds": np.uint64([1, 2]),
        "_bag_runs": [(2, {"n_rows": 4, "n_draws": 4, "weights": None, "groups": None})],
        "_importance_sums": np.float64([0.5, 1.5]),
    }
    forest = RandomForestClassifier(2)
    forest.__setstate__(state)
    rows = [[0.5, "b"], [None, "b"], [1, "b"], [1, "a"], [1, "new"], [1, None]]
    assert_allclose(forest.predict_proba(rows)[:, 1], [0.25, 0.25, 0.75, 0.375, 0.375, 0.375])
    assert [rows.tolist() for rows in forest.estimators_samples_] == [[0, 1, 1, 1], [0, 1, 2, 3]]
    assert_allclose(forest.feature_importances_, [0.25, 0.75])


def fitted(forest):
    X, y, _, _ = sample(forest)
    X[:, 0] = np.round(5 * X[:, 0])
    return forest(3, categorical_features=[0], random_state=0).fit(X, y), X


@pytest.mark.parametrize("forest", FORESTS)
def test_a_missing_or_misshapen_array_raises(forest):
    model, X = fitted(forest)
    intact = model.trees_
    for name, array in intact.items():
        damages = [None, array.astype(complex)] + ([array[:-1]] if len(array) else [])
        for trees in [
            {key: intact[key] for key in intact if key != name},
            *(intact | {name: d} for d in damages),
        ]:
            model.trees_ = trees
            with pytest.raises(ValueError, match="damaged"):
                model.predict(X[:1])


@pytest.mark.parametrize(
    ("forest", "name", "value"),
    [
        *((RandomForestRegressor, "children", value) for value in (0, 10**6, -(10**6))),
        *((RandomForestRegressor, "features", value) for value in (-1, 6)),
        (RandomForestRegressor, "thresholds", np.nan),
        (RandomForestRegressor, "leaf_values", np.inf),
        (RandomForestRegressor, "tree_starts", 1),
        (RandomForestClassifier, "class_slots", 3),
        (RandomForestClassifier, "class_weights", 0),
        (RandomForestClassifier, "class_starts", -1),
    ],
)
@pytest.mark.parametrize("n_rows", [1, 300])
def test_a_damaged_array_is_named(forest, name, value, n_rows):
    model, X = fitted(forest)
    model.trees_[name][:] = value
    with pytest.raises(ValueError, match=f"damaged.*{name}"):
        model.predict(X[:n_rows])


@pytest.mark.parametrize("forest", FORESTS)
def test_no_damaged_entry_causes_a_crash_or_a_wild_answer(forest):
    model, X = fitted(forest)
    intact, rng = model.trees_, np.random.default_rng(0)
    for name in [name for name, array in intact.items() if array.dtype.kind in "iu" and len(array)] * 20:
        model.trees_ = intact | {name: intact[name].copy()}
        model.trees_[name][rng.integers(len(intact[name]))] = rng.choice([-(2**31), -2, 0, 7, 2**31 - 1])
        for rows in (X[:1], X):
            with contextlib.suppress(ValueError):
                assert np.abs(answer_of(model, rows)).max() < 40
