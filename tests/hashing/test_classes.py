"""More than two classes, and class weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight

from statblitz.hashing import FeatureHasher, HashedLogisticRegression
from tests.oracles.hashing import online_softmax

DUAL = {"solver": "dual", "tol": 1e-14, "max_iter": 50_000, "random_state": 0}


def levels(n_classes, n_rows=200):
    rng = np.random.default_rng(n_classes)
    y = np.r_[np.arange(n_classes), rng.geometric(0.3, n_rows - n_classes) % n_classes]
    table = {name: (y * step + rng.integers(3, size=n_rows)) % 7 for step, name in enumerate("abc")}
    return pd.DataFrame(table).astype("category"), y


def newton(**params):
    return LogisticRegression(solver="newton-cholesky", tol=1e-12, **params)


@pytest.mark.parametrize("params", [{}, {"solver": "ftrl"}, {"solver": "ftrl", "l1": 0.5, "l2": 2.0}])
@pytest.mark.parametrize("n_classes", [3, 8, 21, 40])
def test_updates_follow_their_definition(params, n_classes, simd_level):
    X, y = levels(n_classes, 80)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    model = HashedLogisticRegression(999, learning_rate=1, beta=0.5, shuffle=False, **params).fit(
        X, y, weights
    )
    matrix = FeatureHasher(999).transform(X).toarray()
    assert (np.count_nonzero(matrix, axis=1) == 3).all(), "the oracle has no collisions within a row"
    penalties = params.get("l1", 0), params.get("l2", 0)
    coef, intercepts, losses = online_softmax(
        matrix, y, n_classes, 0.5, bool(params), 0.5, *penalties, weights
    )
    assert_allclose(model.coef_, coef, atol=1e-12)
    assert_allclose(model.intercept_, intercepts, atol=1e-12)
    assert model.progressive_loss_ == pytest.approx(np.average(losses, weights=weights))
    scores = matrix @ coef.T + intercepts
    assert_allclose(model.predict_log_proba(X), log_softmax(scores, axis=1), atol=1e-12)
    assert_array_equal(model.predict(X), scores.argmax(axis=1))


@pytest.mark.parametrize("n_classes", [3, 12])
@pytest.mark.parametrize(("C", "fit_intercept"), [(1e-5, True), (1, True), (30, True), (1, False)])
def test_the_dual_fit_is_the_multinomial_one(n_classes, C, fit_intercept, simd_level):
    X, y = levels(n_classes, 100)
    X["wide"] = 300 * np.random.default_rng(0).normal(size=len(y)) + 50 * y
    weights = np.random.default_rng(1).uniform(0.1, 2, len(y))
    matrix = FeatureHasher(16, interactions=[("a", "b")]).transform(X).toarray()
    shared = {"C": C, "fit_intercept": fit_intercept}
    model = HashedLogisticRegression(16, interactions=[("a", "b")], **shared, **DUAL).fit(X, y, weights)
    assert_allclose(
        model.predict_proba(X), newton(**shared).fit(matrix, y, weights).predict_proba(matrix), atol=1e-5
    )


@pytest.mark.parametrize("epochs", [1, 3, 10])
def test_the_gap_bounds_the_excess_objective(epochs):
    X, y = levels(5)
    matrix = FeatureHasher(64).transform(X).toarray()

    def objective(fit):
        logs = log_softmax(matrix @ fit.coef_.T + fit.intercept_, axis=1)
        return (fit.coef_**2).sum() / 2 - logs[np.arange(len(y)), y].sum()

    with pytest.warns(ConvergenceWarning, match="duality gap"):
        model = HashedLogisticRegression(64, **DUAL | {"max_iter": epochs}).fit(X, y)
    assert 0 < 1 - objective(newton().fit(matrix, y)) / objective(model) <= model.dual_gap_


@pytest.mark.parametrize("dropped", [0, 2])
def test_a_class_without_weight_is_never_predicted(dropped):
    X, y = levels(4)
    model = HashedLogisticRegression(64, class_weight={dropped: 0}, **DUAL).fit(X, y)
    others = HashedLogisticRegression(64, **DUAL).fit(X[y != dropped], y[y != dropped])
    assert_allclose(model.predict_proba(X), np.insert(others.predict_proba(X), dropped, 0, axis=1), atol=1e-6)


@pytest.mark.parametrize("solver", ["adagrad", "ftrl", "dual"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", ["balanced", {"b": 5}])
def test_class_weights_are_row_weights(solver, n_classes, class_weight):
    X, y = levels(n_classes)
    y, shared = np.array(list("abcd"))[y], {"solver": solver, "random_state": 0}
    model = HashedLogisticRegression(64, class_weight=class_weight, **shared).fit(X, y)
    weighted = HashedLogisticRegression(64, **shared).fit(X, y, compute_sample_weight(class_weight, y))
    assert_allclose(model.predict_proba(X), weighted.predict_proba(X), atol=1e-10)


def test_a_stream_needs_its_classes_and_their_weights_in_advance():
    X, y = levels(30)
    log = X.assign(y=[f"class {k}" for k in y])
    expected = HashedLogisticRegression(64, class_weight={"class 3": 4}, shuffle=False).fit(log, "y")
    model = HashedLogisticRegression(64, class_weight={"class 3": 4})
    model.partial_fit([log[:3], log[3:]], "y", classes=log["y"].unique())
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    with pytest.raises(ValueError, match=r"y holds 'class 3'.*classes="):
        HashedLogisticRegression(64).fit([log[:3], log[3:]], "y")
    with pytest.raises(ValueError, match="needs all rows at once"):
        HashedLogisticRegression(64, class_weight="balanced").fit([log], "y")
    with pytest.raises(ValueError, match="class_weight names"):
        HashedLogisticRegression(64, class_weight={3: 4}).fit(log, "y")


def test_a_refused_first_batch_leaves_no_model():
    X, y = levels(3)
    model = HashedLogisticRegression(64, class_weight="balanced")
    with pytest.raises(ValueError, match="balanced"):
        model.partial_fit(X, y)
    assert model.set_params(class_weight=None).partial_fit(X, y % 2).classes_.tolist() == [0, 1]


def test_huge_rates_and_weights_do_not_diverge():
    X, y = levels(6)
    model = HashedLogisticRegression(64, learning_rate=1e6, random_state=0).fit(X, y, 1e9)
    assert np.abs(model.decision_function(X)).max() < 30


def test_a_table_that_cannot_fit_is_refused():
    X, y = levels(100)
    with pytest.raises(MemoryError, match="Lower n_features"):
        HashedLogisticRegression(2**31 - 1).fit(X, y)
