"""Shapes of data for which the solvers take another route."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import linear_model
from sklearn.preprocessing import OneHotEncoder

from statblitz import linear
from tests.sparse_text import documents


@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, sp.csr_matrix])
@pytest.mark.parametrize(("n_classes", "decay"), [(2, 0), (2, 1), (13, 0), (13, 1), (37, 1)])
def test_the_gradient_vanishes_under_every_preconditioner(form, n_classes, decay, simd_level):
    rng = np.random.default_rng(0)
    y = (n_classes * rng.random(403) ** 3).astype(int)
    X = rng.normal(size=(403, 301)) + 0.1 * rng.normal(size=(n_classes, 301))[y]
    X = X / np.arange(1, 302) ** decay @ np.linalg.qr(rng.normal(size=(301, 301)))[0] * (1 + 30 * decay) + 1
    model = linear.LogisticRegression(tol=1e-7).fit(form(X), y)
    scores = X @ model.coef_.T + model.intercept_
    errors = softmax(np.c_[np.zeros((403, int(n_classes == 2))), scores], axis=1) - np.eye(n_classes)[y]
    assert_allclose(errors[:, -len(model.coef_) :].T @ X, -model.coef_, atol=1e-5)


@pytest.mark.parametrize("outlier", [1, 1e9])
@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray])
def test_steps_over_rounded_rows_reach_the_optimum(form, outlier, simd_level):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 1003)) + rng.normal(size=(700, 3)) @ rng.normal(size=(3, 1003)) + 5
    y, weights = X[:, 0] > 5, rng.integers(3, size=700)
    X[np.flatnonzero(y * weights)[0], 0] *= outlier
    model = linear.LogisticRegression(C=10, tol=1e-8).fit(form(X), y, weights)
    errors = weights * (expit(model.decision_function(X)) - y)
    assert_allclose(10 * errors @ X[:, 1:], -model.coef_[0, 1:], atol=1e-4)


@pytest.mark.parametrize("outlier", [1e6, 1e9, 1e12])
@pytest.mark.parametrize("p", [5, 300])
@pytest.mark.parametrize(("n_classes", "ratio"), [(2, 0), (2, 1), (3, 0), (3, 1)])
def test_a_far_outlier_that_fits_does_not_disable_its_column(outlier, p, n_classes, ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, p))
    y = np.digitize(2 * X[:, 0] + rng.logistic(size=1000), [0, 2][: n_classes - 1])
    model = linear.LogisticRegression(C=0.1, l1_ratio=ratio)
    expected = model.fit(X, y).coef_
    far = np.vstack([X, outlier * np.eye(1, p)]), np.append(y, n_classes - 1)
    assert_allclose(model.fit(*far).coef_, expected, atol=2e-3)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_far_outlier_is_not_taken_for_separation(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    y = rng.poisson(np.exp(-X[:, 0]))
    expected = linear.GLM("poisson", alpha=0).fit(X, y)
    model = linear.GLM("poisson", alpha=0).fit(form(np.vstack([X, [1e15, 0, 0]])), np.append(y, 0))
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert_allclose(model.coef_table().stderr, expected.coef_table().stderr, rtol=0.01)


def indicators(income):
    rng = np.random.default_rng(0)
    X = OneHotEncoder().fit_transform((rng.random((3000, 3)) ** 2 * [3, 10, 40]).astype(int))
    X = sp.hstack([X, income * (5 + rng.normal(size=(3000, 1)))], format="csr")
    return X, X[:, :-1] @ rng.normal(size=53) + rng.normal(size=3000), 0.5 + rng.random(3000)


@pytest.mark.parametrize("income", [1, 1e4])
@pytest.mark.parametrize("is_sparse", [True, False])
def test_full_sets_of_indicators_get_the_shortest_solution(income, is_sparse):
    X, y, weights = indicators(income)
    roots, dense = np.sqrt(weights), X.toarray()
    centered = roots[:, None] * (dense - np.average(dense, axis=0, weights=weights))
    coefs, _, rank, singular = np.linalg.lstsq(centered, roots * y, rcond=1e-11)
    model = linear.LinearRegression().fit(X if is_sparse else dense, y, weights)
    for fitted in (pickle.loads(pickle.dumps(model)), model):
        assert_allclose(fitted.coef_, coefs, atol=1e-8)
        assert fitted.rank_ == rank == 51
        assert_allclose(fitted.singular_, singular, rtol=1e-6, atol=1e-8)
    # Only the income's coefficient is identified, and its error is that of a fit with reference levels.
    reduced = linear.LinearRegression().fit(np.delete(dense, [0, 3, 13], axis=1), y, weights)
    assert_allclose(model.coef_table().stderr, [np.nan] * 54 + [reduced.coef_table().stderr[-1]])
    assert_allclose(linear.Ridge(1e-10).fit(X, y, weights).coef_, coefs, atol=1e-8)


def test_leave_one_out_over_indicators_and_several_blocks_of_targets():
    X, y, weights = indicators(1)
    Y = y[:, None] + np.random.default_rng(1).normal(size=(3000, 300)) * np.linspace(0, 30, 300)
    settings = {"alphas": [0.1, 30, 1000], "alpha_per_target": True}
    ours = linear.RidgeCV(**settings).fit(X, Y, weights)
    theirs = linear_model.RidgeCV(**settings).fit(X.toarray(), Y, weights)
    assert len(set(ours.alpha_)) == 3
    assert_allclose(ours.best_score_, theirs.best_score_, rtol=1e-7)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)


def test_a_large_subset_ends_and_beats_forward_selection():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 6000)), rng.normal(size=500)
    assert linear.BestSubset(250).fit(X, y).rss_ < linear.ForwardStepwise(250).fit(X, y).rss_


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_targets", [1, 9])
def test_wide_least_squares_is_the_shortest_exact_fit(fit_intercept, n_targets):
    rng = np.random.default_rng(0)
    X, Y, weights = rng.normal(size=(60, 200)) + 3, rng.normal(size=(60, n_targets)), rng.random(60)
    weights[:5] = 0
    ours = linear.LinearRegression(fit_intercept=fit_intercept).fit(X, Y, weights)
    theirs = linear_model.LinearRegression(fit_intercept=fit_intercept).fit(X, Y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-10)
    assert_allclose(ours.singular_, theirs.singular_, atol=1e-9)
    assert ours.rank_ == 55 - fit_intercept
    assert np.isnan(ours.coef_table().stderr).all()
    assert "0 degrees of freedom" in ours.summary()


@pytest.mark.parametrize("stamp", [0, 1.7e9])
def test_leave_one_out_on_hashed_text_equals_the_dense_fit(stamp):
    X, topics = documents(400, 4000)
    X = sp.hstack([X, (stamp + np.sin(np.arange(400)))[:, None], sp.csr_matrix((400, 9000))], format="csr")
    X = sp.hstack([X, sp.random(400, 3000, 0.003, random_state=0)], format="csr")
    ours = linear.RidgeCV().fit(X, topics)
    dense = X.toarray()
    theirs = linear_model.RidgeCV().fit(dense - dense.mean(axis=0), topics)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, rel=1e-6)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, lambda X: sp.csr_matrix(np.insert(X, [3] * 200, 0, axis=1))])
@pytest.mark.parametrize(("n_classes", "fit_intercept"), [(2, True), (3, True), (3, False)])
def test_wide_or_mostly_empty_logistic_regression(form, n_classes, fit_intercept):
    rng = np.random.default_rng(0)
    X, y, weights = form(rng.normal(size=(50, 300)) + 1), np.arange(50) % n_classes, np.arange(50) % 4
    settings = {"fit_intercept": fit_intercept, "tol": 1e-10, "C": 0.1}
    theirs = linear_model.LogisticRegression(**settings, solver="newton-cg").fit(X, y, weights)
    ours = linear.LogisticRegression(**settings, warm_start=True).fit(X, y, weights)
    for _ in range(2):
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
        assert ours.fit(X, y, weights).n_iter_ <= 2


def test_nearly_dependent_rows_keep_the_digits_of_an_svd():
    rng = np.random.default_rng(0)
    X, y = np.logspace(0, -4.5, 50)[:, None] * rng.normal(size=(50, 120)), rng.normal(size=50)
    X = np.linalg.qr(rng.normal(size=(50, 50)))[0] @ X
    left, values, right = np.linalg.svd(X, full_matrices=False)
    for alpha in (0, 1e-8):
        expected = (y @ left * values / (values**2 + alpha)) @ right
        assert_allclose(
            linear.Ridge(alpha, fit_intercept=False).fit(X, y).coef_,
            expected,
            atol=1e-9 * abs(expected).max(),
        )
    for rows, target in ((X, y), (X.T, X[0] + rng.normal(size=120))):
        ours = linear.RidgeCV([0.01], store_cv_results=True).fit(rows, target)
        theirs = linear_model.RidgeCV([0.01], store_cv_results=True, gcv_mode="svd").fit(rows, target)
        assert_allclose(ours.cv_results_, theirs.cv_results_, rtol=1e-6)
