"""LinearRegression, Ridge, the constrained forms and MAP estimates."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
import sklearn.linear_model as sk
from numpy.testing import assert_allclose
from scipy.stats import linregress

from statblitz import linear


def problem(n, p, targets=(), seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.6)
    return X, X @ rng.normal(size=(p, *targets)) + rng.normal(size=(n, *targets)) + 2, rng.uniform(0.5, 3, n)


@pytest.mark.parametrize("shape", [(60, 11), (15, 40), (12, 12)])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("LinearRegression", {}),
        ("Ridge", {"alpha": 3}),
        ("Ridge", {"alpha": 1e-7, "solver": "svd"}),
        ("RidgeCV", {"store_cv_results": True}),
        ("RidgeCV", {"alpha_per_target": True}),
        ("RidgeCV", {"cv": 3}),
    ],
)
def test_matches_scikit_learn(name, params, shape, targets, intercept):
    X, y, w = problem(*shape, targets)
    if "cv" in params and sklearn.__version__.startswith("1.6."):
        w = None  # its folds were scored without their weights
    ours, theirs = (getattr(m, name)(fit_intercept=intercept, **params).fit(X, y, w) for m in (linear, sk))
    for attribute in ("coef_", "intercept_", "rank_", "singular_", "alpha_", "best_score_", "cv_results_"):
        if hasattr(theirs, attribute):
            assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-6, atol=1e-7)
    assert ours.predict(X).shape == theirs.predict(X).shape


@pytest.mark.parametrize("shape", [(25, 4), (10, 30)])
def test_leave_one_out_equals_refitting(shape):
    X, y, w = problem(*shape)
    model = linear.RidgeCV([1e-6, 5], scoring="r2", store_cv_results=True).fit(X, y, w)
    for i, (a, alpha) in itertools.product(range(len(y)), enumerate(model.alphas)):
        refit = linear.Ridge(alpha).fit(X, y, w * (np.arange(len(y)) != i))
        assert model.cv_results_[i, a] == pytest.approx(refit.predict(X[[i]])[0], abs=1e-7)


def test_large_sparse_matrices_are_iterated():
    X = sp.random(1100, 1200, 0.01, "csr", random_state=0)
    y = np.random.default_rng(0).normal(size=1100)
    model = linear.Ridge(tol=1e-8).fit(X, y)
    assert model.solver_ == "lsqr"
    assert_allclose(model.coef_, sk.Ridge().fit(X.toarray(), y).coef_, atol=1e-7)
    assert_allclose(linear.LinearRegression(tol=1e-10).fit(X, y).predict(X), y, atol=1e-5)
    assert linear.RidgeCV().fit(X, y).best_score_ == pytest.approx(sk.RidgeCV().fit(X, y).best_score_)


def test_positive_coefficients():
    X, y, w = problem(50, 8)
    expected = sk.LinearRegression(positive=True).fit(X, y, w).coef_
    assert_allclose(linear.LinearRegression(positive=True).fit(X, y, w).coef_, expected, atol=1e-7)
    expected = sk.Ridge(9, positive=True, tol=1e-12).fit(X, y, w).coef_
    assert_allclose(linear.Ridge(9, positive=True).fit(X, y, w).coef_, expected, atol=1e-4)


def test_the_table_is_the_textbook_one():
    X, y, _ = problem(30, 1)
    table, line = (
        linear.LinearRegression(covariance_type="hessian").fit(X, y).coef_table(),
        linregress(X[:, 0], y),
    )
    assert_allclose([*table.stderr, table.pvalue[1]], [line.intercept_stderr, line.stderr, line.pvalue])


def test_a_duplicated_column_is_shared_and_not_identified():
    X, y, _ = problem(40, 3)
    X *= [1, 1e-9, 1e9]
    plain, doubled = (linear.LinearRegression().fit(Z, y) for Z in (X, X[:, [0, 1, 2, 2]]))
    assert doubled.rank_ == 3
    assert_allclose(doubled.predict(X[:, [0, 1, 2, 2]]), plain.predict(X), atol=1e-6)
    assert_allclose(doubled.coef_table().stderr, [*plain.coef_table().stderr[:3], np.nan, np.nan])
    shares = linear.Ridge().fit(X[:, [0, 0]], y).coef_
    assert shares[0] == pytest.approx(shares[1])


@pytest.mark.parametrize("degree", [5, 11])
def test_an_ill_conditioned_polynomial_is_recovered(degree):
    X = np.linspace(0, 1, 200)[:, None] ** np.arange(1, degree + 1)
    assert_allclose(linear.LinearRegression().fit(X, X.sum(axis=1)).coef_, 1, atol=1e-6)


@pytest.mark.parametrize("shape", [(50, 8), (15, 30)])
@pytest.mark.parametrize(("norm", "penalized"), [("l1", linear.Lasso), ("l2", linear.Ridge)])
def test_constrained_and_penalised_forms_agree(shape, norm, penalized):
    X, y, w = problem(*shape)
    model = linear.ConstrainedLeastSquares(2, norm=norm).fit(X, y, w)
    a, c = cp.Variable(shape[1]), cp.Variable()
    size = cp.norm1(a) if norm == "l1" else cp.sum_squares(a)
    cp.Problem(cp.Minimize(w @ cp.square(y - X @ a - c)), [size <= 2]).solve("CLARABEL")
    assert_allclose(model.coef_, a.value, atol=2e-4)
    assert_allclose(model.coef_, penalized(model.alpha_, tol=1e-13).fit(X, y, w).coef_, atol=1e-7)
    assert linear.ConstrainedLeastSquares(1e4, norm=norm).fit(X, y).alpha_ == 0
    curve = linear.tradeoff_curve(X, y, norm=norm, n_points=9)
    point = linear.ConstrainedLeastSquares(curve.radii[3], norm=norm).fit(X, y)
    assert_allclose(
        [point.alpha_, np.sum((y - point.predict(X)) ** 2)], [curve.alphas[3], curve.rss[3]], rtol=1e-6
    )


@pytest.mark.parametrize("noise", ["gaussian", "laplace", "uniform"])
@pytest.mark.parametrize("prior", ["flat", "laplace", "gaussian"])
@pytest.mark.parametrize("intercept", [True, False])
def test_map_estimates_match_cvxpy(noise, prior, intercept):
    X, y, w = problem(60, 5)
    y, m, S, s = y - 2 * (not intercept), np.linspace(-1, 1, 5), 0.1 * (np.eye(5) + 0.5), 3.0
    model = linear.MAPRegression(
        noise,
        prior,
        noise_scale=s,
        prior_mean=m,
        prior_scale=0.3,
        prior_covariance=S if prior == "gaussian" else None,
        fit_intercept=intercept,
    ).fit(X, y, w)
    x, c = cp.Variable(5), cp.Variable()
    r = y - X @ x - c * intercept
    fit = {
        "gaussian": w @ cp.square(r) / (2 * s**2),
        "laplace": w @ cp.abs(r) / s,
        "uniform": cp.norm_inf(r) * (prior == "flat"),
    }[noise]
    belief = {
        "flat": 0,
        "laplace": cp.norm1(x - m) / 0.3,
        "gaussian": cp.quad_form(x - m, np.linalg.inv(S)) / 2,
    }[prior]
    cp.Problem(cp.Minimize(fit + belief), [cp.abs(r) <= s] * (noise == "uniform")).solve("CLARABEL")
    assert_allclose(model.coef_, x.value, atol=1e-4)
    if noise == "gaussian" and prior != "laplace":
        A = X - intercept * np.average(X, axis=0, weights=w)
        assert_allclose(
            np.linalg.inv(model.covariance_), A.T * w @ A / s**2 + (prior == "gaussian") * np.linalg.inv(S)
        )


@pytest.mark.parametrize("prior", ["flat", "laplace", "gaussian"])
def test_impossible_uniform_noise_is_refused(prior):
    with pytest.raises(ValueError, match="within noise_scale"):
        linear.MAPRegression("uniform", prior, noise_scale=0.01).fit(*problem(30, 2)[:2])


def test_least_absolute_deviations_is_exact_under_wild_outliers():
    X, y, _ = problem(41, 3)
    fits = [linear.MAPRegression("laplace").fit(X, np.r_[wild, y[1:]]) for wild in (100, 1e10)]
    assert np.sum(np.abs(y - fits[0].predict(X)) < 1e-12) == 4
    assert_allclose(fits[1].coef_, fits[0].coef_, atol=1e-6)


def test_large_triangles_are_factored_and_inverted_in_parts(monkeypatch):
    monkeypatch.setattr("statblitz._numerics.triangles._LARGEST_AT_ONCE", 3)
    for n in (40, 8):
        X, y, _ = problem(n, 11)
        expected = np.linalg.solve(X.T @ X + np.eye(11), X.T @ y)
        assert_allclose(linear.Ridge(fit_intercept=False).fit(X, y).coef_, expected)
    doubled = np.column_stack([X[:, :3], X[:, :3]])
    assert linear.LinearRegression().fit(doubled, y).rank_ == 3


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("nudge", [0, 1e-7])
def test_a_full_set_of_indicators_gives_the_shortest_solution(container, nudge):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(k)[rng.integers(k, size=3000)] for k in (3, 30)])
    X[:, 0] += nudge * rng.normal(size=3000)  # then only one of the two dependencies is exact
    y = X @ rng.normal(size=33) + rng.normal(size=3000)
    coefs, _, rank, singular = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), 1e-12)
    model = linear.LinearRegression().fit(container(X), y)
    assert model.rank_ == rank == 31 + (nudge > 0)
    assert_allclose(model.coef_, coefs, 1e-4 if nudge else 1e-9, 1e-2 if nudge else 0)
    assert_allclose(model.singular_, singular, atol=1e-6)


@pytest.mark.parametrize("shape", [(200, 12), (30, 200)])
def test_many_targets_are_fitted_as_each_alone(shape):
    rng = np.random.default_rng(0)
    X, Y, weights = (
        rng.normal(size=shape) + 5,
        rng.normal(size=(shape[0], 70)),
        rng.integers(3, size=shape[0]),
    )
    for model in linear.Ridge(1e-3), linear.RidgeCV(alpha_per_target=True):
        alone = [model.fit(X, y, weights).coef_ for y in Y.T[::9]]
        assert_allclose(model.fit(X, Y, weights).coef_[::9], alone, atol=1e-10)
