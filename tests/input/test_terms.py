"""Factors as indicators, against pandas' dummies and NumPy's least squares."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

from statblitz import linear, robust
from statblitz.cluster import KMeans
from statblitz.smoothing import SparseAdditiveRegressor
from tests.input.frames import every_kind

X = every_kind(200)[["amount", "site", "count", "region"]]
Y = X.amount + 2 * (X.site == "east") + 3 * (X.region == 2) + np.random.default_rng(1).normal(size=200) / 3
TERMS = ["amount", "site[east]", "site[west]", "count", "region[2]", "region[3]"]
DUMMIES = pd.get_dummies(X, drop_first=True, dtype=float).iloc[:, [0, 2, 3, 1, 4, 5]].set_axis(TERMS, axis=1)
MODELS = [
    linear.LinearRegression(),
    linear.LassoCV(),
    linear.RidgeCV(cv=3),
    linear.LogisticRegressionCV(Cs=3, cv=3),
    linear.LinearSVM(),
    linear.MAPRegression("laplace"),
    robust.MMEstimator(random_state=0),
    SparseAdditiveRegressor(0.01),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_factor_is_its_indicators(model):
    y = Y > 2 if is_classifier(model) else Y
    ours, theirs = clone(model).fit(X, y), clone(model).fit(DUMMIES, y)
    assert ours.terms_ == TERMS
    assert ours.n_features_in_ == 4
    assert_allclose(1.0 * ours.predict(X), 1.0 * theirs.predict(DUMMIES), atol=1e-9)
    if hasattr(ours, "coef_table"):
        assert ours.coef_table().terms == ("intercept", *TERMS)
        assert_allclose(ours.coef_table().stderr, theirs.coef_table().stderr)


@pytest.mark.parametrize("model", [linear.Ridge(), SparseAdditiveRegressor(0.01)], ids=repr)
def test_an_unseen_level_has_the_average_effect(model):
    model.fit(X, Y)
    each = [model.predict(X[:9].assign(site=site)) for site in X.site]
    assert_allclose(model.predict(X[:9].assign(site="south")), np.mean(each, axis=0))


def test_a_level_of_no_rows_or_no_weight_is_not_the_reference():
    kept = X.site != "north"
    subset, weighted = linear.Ridge().fit(X[kept], Y[kept]), linear.Ridge().fit(X, Y, sample_weight=1 * kept)
    assert subset.terms_ == weighted.terms_ == [term for term in TERMS if term != "site[east]"]
    assert_allclose(weighted.predict(X), subset.predict(X))


def test_without_an_intercept_the_first_factor_keeps_every_level():
    model = linear.LinearRegression(fit_intercept=False).fit(X[["site"]], Y)
    assert_allclose(model.coef_, Y.groupby(X.site, observed=True).mean())


@pytest.mark.parametrize("n_levels", [300, 1500])
def test_many_levels_beside_a_date_give_the_within_estimate(n_levels):
    rng = np.random.default_rng(0)
    shop, (x, days, noise) = rng.integers(n_levels, size=6000), rng.normal(size=(3, 6000))
    days = np.round(100 * days + shop % 50)
    y = 1e4 * (x := x / 1e4) + days / 50 + shop % 7 + noise
    frame = pd.DataFrame(
        {"x": x, "day": pd.Timestamp("2020") + pd.to_timedelta(days, "D"), "shop": pd.Categorical(shop)}
    )
    within = pd.DataFrame({"x": x, "days": days, "y": y})
    within = (within - within.groupby(shop).transform("mean")).to_numpy()
    slopes = np.linalg.lstsq(within[:, :2], within[:, 2])[0]
    model = linear.LinearRegression().fit(frame, y)
    assert_allclose(model.coef_[:2] * [1, 86_400e6], slopes, 1e-5)
    assert_allclose(y - model.predict(frame), within[:, 2] - within[:, :2] @ slopes, atol=1e-3)


def test_limits_and_identifiers_are_named():
    frame = pd.DataFrame({"shop": pd.Categorical(np.arange(4000) % 2000), "id": np.arange(4000).astype(str)})
    with pytest.raises(ValueError, match="'shop' has 2,000 levels"):
        robust.MEstimator().fit(frame[["shop"]], np.ones(4000))
    with pytest.raises(ValueError, match=r"'id'.*identifier"):
        linear.Ridge().fit(frame, np.ones(4000))
    with pytest.raises(ValueError, match=r"NaN at row 0, column 'site'"):
        linear.Ridge().fit(X.assign(site=X.site.shift()), Y)


@pytest.mark.parametrize("labelled", [dict, pd.Series])
def test_labelled_arguments_follow_their_labels(labelled):
    expected = linear.Lasso(0.1, penalty_factor=[1, 0, 5, 1, np.inf, np.inf]).fit(DUMMIES, Y).coef_
    factors = labelled({"region": np.inf, "site[west]": 5, "site": 0})
    assert_allclose(linear.Lasso(0.1, penalty_factor=factors).fit(X, Y).coef_, expected)
    factors = labelled({"region[3]": np.inf, "region[2]": np.inf, "site[west]": 5, "site[east]": 0})
    path = linear.lasso_path(
        DUMMIES.assign(y=Y), "y", alphas=[0.1], penalty_factor=factors, fit_intercept=True
    )
    assert_allclose(path[1][:, 0], expected, atol=1e-3)
    prior = linear.MAPRegression(
        prior="gaussian", noise_scale=1, prior_mean=labelled({"count": 4}), prior_scale=1e-6
    )
    assert_allclose(prior.fit(X, Y).coef_, [0, 0, 0, 4, 0, 0], atol=1e-4)
    with pytest.raises(ValueError, match="penalty_factor names 'town'"):
        linear.Lasso(penalty_factor=labelled({"town": 0})).fit(X, Y)


def test_a_value_for_each_column_serves_its_terms():
    assert_allclose(linear.Lasso(0.01, penalty_factor=[1, np.inf, 1, 1]).fit(X, Y).coef_[1:3], 0)


def test_starting_centres_follow_their_names():
    model = KMeans(2, init=X[["count", "amount"]][:2], max_iter=1).fit(X[["amount", "count"]][:2])
    assert_allclose(model.cluster_centers_, X[["amount", "count"]][:2])


def test_a_model_of_no_covariates_is_the_mean():
    frame = pd.DataFrame({"y": Y})
    model = linear.LinearRegression(covariance_type="hessian").fit(frame, "y")
    assert_allclose([model.coef_table().estimate, model.coef_table().stderr], [[Y.mean()], [Y.sem()]])
    assert "intercept" in model.summary()
    assert_allclose(
        linear.LogisticRegression().fit(frame > 2, "y").predict_proba(frame)[:, 1], np.mean(Y > 2), 1e-4
    )
    assert_allclose(robust.MEstimator(c=99).fit(frame, "y").predict(frame), Y.mean())


def test_a_large_sparse_matrix_may_have_columns_in_other_units():
    rng = np.random.default_rng(0)
    shop, (small, large) = rng.integers(1200, size=5000), rng.normal(size=(2, 5000))
    indicators = sp.csr_matrix((np.ones(5000), (np.arange(5000), shop)))
    matrix = sp.hstack([sp.csr_matrix(np.c_[1e-6 * small, 1e9 * large]), indicators])
    model = linear.LinearRegression().fit(matrix, small + large + shop % 3)
    assert_allclose(model.coef_[:2], [1e6, 1e-9], 1e-3)
