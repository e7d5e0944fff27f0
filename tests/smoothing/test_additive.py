import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, PredefinedSplit, cross_val_score

from asv_bench.benchmarks.workloads.smoothing import additive
from statblitz.linear import LassoCV
from statblitz.smoothing import FeatureScreening, SparseAdditiveRegressor, SparseAdditiveRegressorCV
from tests.oracles.smoothing import natural_splines


def conic_fit(X, y, alpha, smoothness, df):
    """The documented objective, in SciPy's cardinal splines."""
    n, parts, penalty = len(y), [], 0
    for x in X.T:
        splines, knots = natural_splines(x, df)
        design = (splines(x) - splines(x).mean(axis=0))[:, 1:]
        half = np.diff(knots)[:, None] / 2
        at = (knots[:-1, None] + half * (1 + np.array([-1, 1]) / np.sqrt(3))).ravel()
        root = np.sqrt(half.repeat(2))[:, None] * splines(at, 2)[:, 1:]
        least = scipy.linalg.eigvalsh(root.T @ root, design.T @ design / n)[1]
        coefs = cp.Variable(df)
        parts.append(design @ coefs)
        penalty += cp.norm(parts[-1]) / np.sqrt(n) + smoothness * cp.norm(root @ coefs) / np.sqrt(least)
    cp.Problem(cp.Minimize(cp.sum_squares(y - y.mean() - sum(parts)) / (2 * n) + alpha * penalty)).solve()
    return np.column_stack([part.value for part in parts])


@pytest.mark.parametrize("n", [50, 200])  # more rows than twice the functions are compressed
@pytest.mark.parametrize(("alpha", "smoothness"), [(0.5, 0.1), (0.05, 1), (0.2, 0)])
def test_it_matches_a_conic_solver(n, alpha, smoothness):
    X, y = additive(n=n, p=7)
    X[:, 4], X[:, 5] = np.exp(X[:, 4]), X[:, 2] + 0.3 * X[:, 5]
    model = SparseAdditiveRegressor(alpha, smoothness=smoothness, n_basis=6, tol=1e-10).fit(X, y)
    expected = conic_fit(X, y, alpha, smoothness, 6)
    assert_allclose(model.predict_components(X), expected[:, model.support_], atol=2e-3)
    assert_allclose(expected[:, ~model.support_], 0, atol=2e-3)
    assert_allclose(model.component_norms_, model.predict_components(X).std(axis=0))
    assert_allclose(model.predict(X), y.mean() + model.predict_components(X).sum(axis=1))


def test_columns_of_few_values_get_their_group_means():
    X = np.random.default_rng(0).integers([2, 3, 1], size=(300, 3))
    y = X[:, 0] + np.array([0, 5, 1])[X[:, 1]] + X[:, 0] * (X[:, 1] == 1)
    assert_allclose(
        SparseAdditiveRegressor(1e-6, tol=1e-9, interactions=[(0, 1), (0, 2)]).fit(X, y).predict(X),
        y,
        atol=1e-3,
    )


def test_very_skewed_columns_are_fitted():
    x = np.exp(2 * np.random.default_rng(0).normal(size=(1000, 1)))
    assert SparseAdditiveRegressorCV().fit(x, np.log(x[:, 0])).score(x, np.log(x[:, 0])) > 0.95


@pytest.mark.parametrize("interactions", [2, [("$b$", "c"), (0, "d")]])
def test_pairs_are_given_or_found(interactions):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (600, 6)), columns=["a", "$b$", "c", "d", "e", "f"])
    y = X["a"] + 3 * X["$b$"] * (X["c"] ** 2 - 1 / 3) + 0.1 * rng.normal(size=600)
    model = SparseAdditiveRegressor(0.04, interactions=interactions).fit(X[:400], y[:400])
    assert model.components_ == [(0,), (1, 2)]
    assert model.score(X[400:], y[400:]) > 0.95
    assert model.plot_component(("c", "$b$")).get_xlabel() == "$b$"
    assert_allclose(*model.plot_component("a").lines[0].get_data(), atol=0.15)
    with pytest.raises(ValueError, match="not selected"):
        model.plot_component("f")


def test_held_out_errors_are_those_of_separate_fits():
    X, y = additive(n=150, p=200)
    settings = {"smoothness": 0.1, "screening": FeatureScreening(k=8), "interactions": 2, "tol": 1e-9}
    model = SparseAdditiveRegressorCV(alphas=[1, 0.3], cv=3, **settings).fit(X, y)
    for alpha, errors in zip([1, 0.3], model.mse_path_[0], strict=True):
        single = SparseAdditiveRegressor(alpha, **settings)
        assert_allclose(
            errors, -cross_val_score(single, X, y, cv=KFold(3), scoring="neg_mean_squared_error"), 1e-4
        )


def test_weights_are_repeats_in_cross_validation():
    X, y = additive(n=90, p=6)
    counts, fold = np.random.default_rng(1).integers(0, 4, 90), np.arange(90) % 3
    weighted = SparseAdditiveRegressorCV(cv=PredefinedSplit(fold), alphas=8, tol=1e-10).fit(X, y, counts)
    repeated = SparseAdditiveRegressorCV(cv=PredefinedSplit(fold.repeat(counts)), alphas=8, tol=1e-10)
    assert_allclose(
        repeated.fit(X.repeat(counts, 0), y.repeat(counts)).predict(X), weighted.predict(X), atol=1e-5
    )


def test_the_path_starts_at_the_first_selection_and_1se_is_sparser():
    X, y = additive(n=200, p=20)
    best, sparse = (SparseAdditiveRegressorCV(smoothness=0.1, rule=rule).fit(X, y) for rule in ("min", "1se"))
    assert sparse.alpha_ > best.alpha_
    top = best.alphas_[0, 0]
    assert [len(SparseAdditiveRegressor(f * top).fit(X, y).components_) for f in (1, 0.99)] == [0, 1]


def test_screened_fit_beats_the_lasso_and_learns_nothing_from_noise():
    X, y = additive(n=1400, p=2000)
    model = SparseAdditiveRegressorCV(screening=FeatureScreening("spline", n_rounds=3))
    assert model.fit(X[:400], y[:400]).support_[:4].all()
    assert model.score(X[400:], y[400:]) > 0.88
    assert LassoCV(eps=0.05).fit(X[:400], y[:400]).score(X[400:], y[400:]) < 0.6
    assert model.fit(X[:400], np.random.default_rng(0).permutation(y[:400])).cv_score_ < 0.02


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        SparseAdditiveRegressor(1e-3, max_iter=1).fit(*additive(n=50, p=20))


@pytest.mark.parametrize(
    "pairs", [[(0, 0)], [(0, 9)], [("a", 1)], [(0, 1, 2)], [0, 1], [(0, 1), (2,)], -1, True]
)
def test_bad_pairs_are_named(pairs):
    with pytest.raises(ValueError, match="interactions"):
        SparseAdditiveRegressor(interactions=pairs).fit(*additive(n=50, p=5))


def test_screening_refuses_weights_that_it_would_ignore():
    with pytest.raises(ValueError, match="sample_weight"):
        SparseAdditiveRegressor(screening=FeatureScreening()).fit(*additive(n=50, p=5), np.arange(50))


def test_the_binomial_family_minimises_its_objective():
    rng = np.random.default_rng(0)
    X, weights = rng.uniform(-2, 2, (300, 4)), rng.integers(1, 4, 300)
    y = rng.random(300) < expit(X[:, 0] ** 2 - 1 + np.sin(2 * X[:, 1]))
    model = SparseAdditiveRegressor(0.03, n_basis=5, family="binomial", tol=1e-10).fit(X, y, weights)
    problem = model._problem_of(X, 1.0 * y, weights / 3)
    theta, intercept = cp.Variable((4, 5)), cp.Variable()
    scores = intercept + sum(theta[j] @ problem._functions[j] for j in range(4))
    norms = cp.norm(theta, axis=1) + 0.1 * cp.norm(cp.multiply(problem._splines.stiffness, theta), axis=1)
    loss = problem.weights @ (cp.logistic(scores) - cp.multiply(y, scores))
    cp.Problem(cp.Minimize(loss + 0.03 * cp.sum(norms))).solve("CLARABEL")
    assert_allclose(model.predict(X), expit(scores.value), atol=1e-4)
    tuned = SparseAdditiveRegressorCV(family="binomial", alphas=12, rule="1se", interactions=1).fit(X, y)
    assert tuned.support_[:2].all()
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.fit(X, 2 * y)
