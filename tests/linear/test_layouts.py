"""Each shortcut that depends on the shape or the layout of X gives the answer of the plain way."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, svm

from statblitz.linear import SVC, GammaRegressor, LinearRegression, LogisticRegression, Ridge, RidgeCV
from statblitz.linear._least_squares import leave_one_out


def text(n, p, last=None):
    """Half of the columns are empty. The ``last`` may be a timestamp or a constant."""
    rng = np.random.default_rng(0)
    X = sp.random(n, p, 8 / p, random_state=0).toarray() * (np.arange(p) % 2)
    if last:
        X[:, -1] = 1e9 + (last == "timestamp") * rng.normal(size=n)
    return X, X[:, :-1] @ rng.normal(size=p - 1) + rng.normal(size=n), rng.integers(3, size=n) * 1.5


@pytest.mark.parametrize("last", [None, "timestamp", "constant"])
@pytest.mark.parametrize("shape", [(300, 40), (150, 900), (900, 4000)])
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (Ridge(tol=1e-10), lambda y: np.column_stack([y, y**2])),
        (GammaRegressor(alpha=0.01, tol=1e-8), lambda y: np.exp(y / 2)),
        (LogisticRegression(tol=1e-8), lambda y: np.digitize(y, [-0.5, 0.5])),
    ],
    ids=["ridge", "gamma", "three classes"],
)
def test_rows_columns_and_dense_give_one_fit(model, target, shape, last):
    X, y, weights = text(*shape, last)
    forms = sp.csr_array(X), sp.csc_array(X), *[X] * (len(X) < 500)
    coefs = [model.fit(form, target(y), sample_weight=weights).coef_ for form in forms]
    for other in coefs[1:]:
        assert_allclose(coefs[0], other, atol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_wide_likelihood_is_fitted_in_the_span_of_its_rows(fit_intercept):
    rng = np.random.default_rng(0)
    X, y = rng.normal(1, size=(60, 400)), rng.gamma(2, size=60)
    model = GammaRegressor(alpha=0.3, fit_intercept=fit_intercept, tol=1e-7, warm_start=True).fit(X, y)
    slopes = (1 - y / model.predict(X)) / len(y)
    assert_allclose(slopes @ X + 0.3 * model.coef_, 0, atol=1e-9)
    assert_allclose(slopes.sum() if fit_intercept else model.intercept_, 0, atol=1e-9)
    assert model.fit(X, y).n_iter_ == 1


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("n", "p", "units"), [(190, 400, 0), (190, 180, 0), (400, 150, 0), (1500, 30, 3)])
def test_leave_one_out_by_factors_equals_refits(monkeypatch, n, p, units, fit_intercept):
    monkeypatch.delattr(leave_one_out, "_by_spectrum")
    rng = np.random.default_rng(0)
    X, y = rng.normal(1, size=(n, p)) * np.logspace(-units, units, p), rng.normal(3, size=(n, 2))
    weights = np.r_[1, 2, 3, rng.integers(4, size=n - 3) + (n < 200)] / 7
    model = RidgeCV([0.5, 20], fit_intercept=fit_intercept, store_cv_results=True).fit(X, y, weights)
    for i, a in np.ndindex(3, 2):
        peer = linear_model.Ridge(model.alphas[a], fit_intercept=fit_intercept, solver="svd")
        error = y[i] - peer.fit(X, y, weights * (np.arange(n) != i)).predict(X[[i]])[0]
        assert_allclose(model.cv_results_[i, :, a], weights[i] * error**2, rtol=1e-6)


@pytest.mark.parametrize("container", [np.array, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("n", [100, 120_000])
def test_the_table_is_that_of_the_data_as_they_were_at_the_fit(container, n):
    rng = np.random.default_rng(0)
    X, y, weights = container(rng.normal(size=(n, 9))), rng.normal(size=n), 1 + rng.random(n)
    expected = pickle.loads(pickle.dumps(LinearRegression().fit(X, y, weights)))
    model = LinearRegression().fit(X, y, weights)
    for values in (X.data if sp.issparse(X) else X, y, weights):
        values[::2] = 5
    assert_array_equal(model.coef_table().stderr, expected.coef_table().stderr)
    assert_array_equal(model.singular_, expected.singular_)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_kernel_rows_in_batches_change_no_step(kernel):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 24)), rng.integers(3, size=400)
    whole, scant = (SVC(kernel=kernel, tol=1e-8, cache_size=size).fit(X, y) for size in (200, 0.01))
    assert_array_equal(whole.dual_coef_, scant.dual_coef_)
    assert_allclose(whole.dual_coef_, svm.SVC(kernel=kernel, tol=1e-8).fit(X, y).dual_coef_, atol=1e-4)


@pytest.mark.parametrize(("n", "levels"), [(294, 2), (500, 3), (2000, 7)])
def test_leave_one_out_on_a_full_set_of_indicators(n, levels):
    X = np.eye(levels)[np.arange(n) % levels]
    y = 2 * X[:, 0] + np.random.default_rng(0).normal(size=n)
    model = RidgeCV([1.0], store_cv_results=True).fit(X, y)
    for i in range(4):
        error = y[i] - linear_model.Ridge().fit(X, y, np.arange(n) != i).predict(X[[i]])[0]
        assert_allclose(model.cv_results_[i, 0], error**2, rtol=1e-9)
