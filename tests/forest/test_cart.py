"""Single trees against brute force and against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from statblitz.forest import RandomForestClassifier, RandomForestRegressor
from tests.contracts.discovery import answer_of
from tests.forest.samples import FORESTS, ONE_TREE, sample
from tests.oracles import cart

CASES = [
    ("gini", 2),
    ("gini", 7),
    ("entropy", 2),
    ("entropy", 7),
    ("squared_error", 1),
    ("squared_error", 3),
    ("poisson", 1),
]


def problem(criterion, width, X, rng):
    """The estimator, its y, and the oracle's Y."""
    signal = np.nan_to_num(X[:, :1] + X[:, 1:2]) + rng.normal(size=(len(X), width))
    if criterion in ("gini", "entropy"):
        y = (signal[:, 0].argsort().argsort() * width) // len(X)
        return RandomForestClassifier, y, np.eye(width)[y]
    Y = np.exp(signal / 2)
    return RandomForestRegressor, Y.squeeze(), Y


def assert_every_split_is_best(forest, X, Y, w, criterion, tolerance=1e-10, **rules):
    """This holds however ties are broken."""
    tree = forest.estimators_[0].tree_
    members = forest.decision_path(X)[0].toarray().T.astype(bool)
    assert_array_equal(members.sum(axis=1), tree.n_node_samples)
    for node, rows in enumerate(members):
        least, left = cart.best_split(X[rows], Y[rows], w[rows], criterion, **rules)
        if tree.children_left[node] < 0:
            assert left is None or not np.ptp(Y[rows], axis=0).any()
            assert_allclose(tree.value[node].ravel(), w[rows] @ Y[rows] / w[rows].sum(), rtol=1e-6)
            continue
        sides = members[[tree.children_left[node], tree.children_right[node]]]
        ours = sum(cart.cost(Y[side], w[side], criterion) for side in sides)
        assert ours <= least + tolerance * cart.cost(Y[rows], w[rows], criterion)


@pytest.mark.parametrize(("criterion", "width"), CASES)
def test_an_exact_tree_equals_brute_force(criterion, width):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(300, 2)), rng.uniform(0.5, 2, 300)
    forest, y, Y = problem(criterion, width, X, rng)
    model = forest(**ONE_TREE, criterion=criterion, max_bins=None, min_samples_leaf=25).fit(X, y, w)
    assert_allclose(
        answer_of(model, X).reshape(Y.shape), cart.fitted_values(X, Y, w, criterion, 25), rtol=1e-6
    )


@pytest.mark.parametrize(("criterion", "width"), CASES)
@pytest.mark.parametrize("min_leaf", [1, 4])
def test_ties_and_missing_values_are_split_exactly(criterion, width, min_leaf):
    rng = np.random.default_rng(1)
    X = np.where(rng.random((60, 3)) < [0.2, 0, 0.1], np.nan, rng.normal(size=(60, 3)).round(1))
    forest, y, Y = problem(criterion, width, X, rng)
    model = forest(**ONE_TREE, criterion=criterion, max_bins=None, min_samples_leaf=min_leaf).fit(X, y)
    assert_every_split_is_best(model, X, Y, np.ones(60), criterion, min_leaf=min_leaf)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_the_fast_search_finds_the_best_cut_between_bins(criterion, simd_level):
    rng = np.random.default_rng(2)
    X = np.where(rng.random((100, 3)) < [0, 0, 0.1], np.nan, rng.normal(size=(100, 3)))
    w = rng.integers(1, 4, 100).astype(float)
    forest, y, Y = problem(criterion, 2 if criterion == "gini" else 1, X, rng)
    model = forest(**ONE_TREE, min_samples_leaf=3).fit(X, y, w)
    assert_every_split_is_best(model, X, Y, w, criterion, 1e-5, min_leaf=3)


@pytest.mark.parametrize(("criterion", "width"), [("gini", 2), ("entropy", 2), ("squared_error", 1)])
def test_the_best_subset_of_levels_is_found(criterion, width):
    rng = np.random.default_rng(3)
    X = np.where(rng.random((80, 2)) < 0.1, np.nan, rng.integers(0, 6, (80, 2)))
    forest, y, Y = problem(criterion, width, np.sin(5 * X), rng)
    model = forest(**ONE_TREE, criterion=criterion, max_bins=None, categorical_features=[0, 1]).fit(X, y)
    assert_every_split_is_best(model, X, Y, np.ones(80), criterion, categorical=(0, 1))


@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 3},
        {"max_leaf_nodes": 11},
        {"min_samples_split": 0.2, "min_samples_leaf": 0.03},
        {"min_weight_fraction_leaf": 0.06},
        {"min_impurity_decrease": 0.02, "min_samples_leaf": 15},
    ],
    ids=str,
)
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_limits_mean_what_they_do_in_scikit_learn(criterion, limits):
    classifies = criterion in ("gini", "entropy")
    forest = RandomForestClassifier if classifies else RandomForestRegressor
    X, y, X_test, _ = sample(forest, 600)
    y, w = np.abs(y), np.random.default_rng(0).uniform(0.5, 2, len(X))
    ours = forest(**ONE_TREE, criterion=criterion, max_bins=None, **limits).fit(X, y, w)
    peer = DecisionTreeClassifier if classifies else DecisionTreeRegressor
    theirs = peer(criterion=criterion, random_state=0, **limits).fit(X, y, w)
    assert_allclose(answer_of(ours, X_test), answer_of(theirs, X_test), rtol=1e-6)
    assert_allclose(ours[0].feature_importances_, theirs.feature_importances_, atol=1e-6)
    assert (ours[0].get_depth(), ours[0].get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())


@pytest.mark.parametrize(("criterion", "width"), CASES)
def test_sparse_columns_give_the_trees_of_dense_ones(criterion, width):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(400, 40)) * (rng.random((400, 40)) < np.r_[1, 0.6, 0, np.full(37, 0.05)])
    forest, y, _ = problem(criterion, width, X, rng)
    model = forest(3, criterion=criterion, max_bins=None, min_samples_leaf=2, random_state=0)
    dense = model.fit(X, y).trees_
    expected = answer_of(model, X)
    for name, array in model.fit(sp.csr_array(X), y).trees_.items():
        assert_array_equal(array, dense[name])
    assert_array_equal(answer_of(model, sp.csc_array(X)), expected)


@pytest.mark.parametrize("densities", [[0, 0.02], [0, 0.02, 0.6]], ids=str)
def test_sparse_rows_reach_the_leaves_of_dense_ones(densities):
    """Rows go down in groups of 64, and to a group of short rows, columns 2**13 apart look alike."""
    rng = np.random.default_rng(5)
    X = np.zeros((600, 2**13 + 700))
    filled = np.r_[:700, 2**13 : 2**13 + 700]
    X[:, filled] = rng.normal(size=(600, 1400)) * (rng.random((600, 1400)) < rng.choice(densities, (600, 1)))
    forest = RandomForestClassifier(5, random_state=0).fit(X, rng.integers(2, size=600))
    rows, expected = sp.csr_array(X), forest.apply(X)
    for n in (1, 63, 64, 65, 600):
        assert_array_equal(forest.apply(rows[:n]), expected[:n])


def test_sparse_rows_may_all_part_ways_and_may_store_zeros():
    X = np.diag(np.resize([-1.0, 1.0], 128))
    forest = RandomForestRegressor(**ONE_TREE).fit(X, np.arange(128))
    rows = sp.csr_array(X)
    assert_array_equal(forest.predict(rows), np.arange(128))
    rows.data[::3] = 0
    assert_array_equal(forest.apply(rows), forest.apply(rows.toarray()))


def test_very_wide_sparse_input_stays_sparse():
    rng = np.random.default_rng(0)
    n, p = 20_000, 2_000_000  # 320 GB if dense
    y = rng.integers(0, 2, n)
    columns = np.column_stack([y, rng.integers(2, 20, n) * 99_999])
    X = sp.csr_array((np.ones(2 * n), columns.ravel(), 2 * np.arange(n + 1)), shape=(n, p))
    forest = RandomForestClassifier(25, oob_score=True, oob_importance=True, random_state=0).fit(X, y)
    assert forest.score(X, y) == forest.oob_score_ == 1
    assert forest.oob_importances_.argmax() in (0, 1)


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize("missing_share", [0, 0.1])
def test_splitting_goes_on_where_the_bins_run_out(forest, missing_share):
    rng = np.random.default_rng(0)
    x = rng.random((45_000, 1))
    y = (2000 * x[:, 0]).astype(int) % 2
    X = np.where(rng.random(x.shape) < missing_share, np.nan, x)
    model = forest(5, random_state=0).fit(X[:40_000], y[:40_000])
    assert np.mean(model.predict(x[40_000:]).round() == y[40_000:]) > 0.95


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize("max_bins", [2, 255])
def test_trees_grow_to_pure_leaves(forest, max_bins, simd_level):
    X, y, _, _ = sample(forest, 3000, 5)
    assert_array_equal(forest(**ONE_TREE, max_bins=max_bins).fit(X, y).predict(X), y)


@pytest.mark.parametrize("weight", [1000, 2000, 0.3])
def test_heavy_nodes_and_fractional_weights_are_split_alike(weight, simd_level):
    X, y, X_test, _ = sample(RandomForestRegressor, 250)
    X[::5, 3] = np.nan
    light, heavy = (RandomForestRegressor(**ONE_TREE, max_depth=3).fit(X, y, w) for w in (1, weight))
    assert_allclose(heavy.predict(X_test), light.predict(X_test))
    assert_allclose(heavy.feature_importances_, light.feature_importances_, atol=1e-4)


def test_a_value_too_rare_for_the_quantile_sample_is_found():
    X = np.zeros((200_000, 1))
    X[77] = 1
    assert RandomForestClassifier(**ONE_TREE).fit(X, X[:, 0]).predict([[0], [1]]).tolist() == [0, 1]


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize("max_bins", [16, 255, None])
@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (0, 1e-10), (0, 1e305), (0, 5e-324)])
def test_offsets_and_units_of_a_float64_feature_do_not_matter(forest, max_bins, offset, unit):
    x, y = np.arange(200.0)[:, None], np.arange(200) // 7 % 2
    model = forest(**ONE_TREE, max_bins=max_bins)
    assert_array_equal(model.fit(offset + unit * x, y).predict(offset + unit * x), y)
    assert model[0].get_n_leaves() == model.fit(x, y)[0].get_n_leaves()


@pytest.mark.parametrize(("offset", "unit"), [(2.0**31, 1), (0, 2.0**-600), (0, 2.0**600)])
def test_offsets_and_units_of_the_response_do_not_matter(offset, unit):
    X, y, X_test, _ = sample(RandomForestRegressor)
    y = np.round(64 * y) / 64
    forest = RandomForestRegressor(5, min_samples_leaf=5, random_state=0)
    moved = forest.fit(X, offset + unit * y).predict(X_test)
    assert_allclose((moved - offset) / unit, forest.fit(X, y).predict(X_test), atol=1e-5)


def test_values_of_very_many_magnitudes_are_sorted():
    x = np.random.default_rng(0).permutation(
        np.r_[-(10.0 ** np.arange(-300, 309)), 10.0 ** np.arange(-300, 309)]
    )
    forest = RandomForestClassifier(**ONE_TREE, max_bins=None, max_depth=1).fit(x[:, None], x > 1e-200)
    assert forest.score(x[:, None], x > 1e-200) == 1
