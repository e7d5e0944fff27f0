"""Numeric columns far from 0, or with wild values, against the R2 of the true mean."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, r2_score

from statblitz.hashing import HashedLinearRegression, HashedLogisticRegression

N = 6000
RNG = np.random.default_rng(1)
COLUMNS = {
    "year": RNG.integers(1990, 2020, N).astype(float),
    "milliseconds": 1.7e12 + 1e10 * RNG.random(N),
    "income": RNG.lognormal(10, 0.6, N),
    "mostly zero": (RNG.random(N) < 0.3) * RNG.normal(500, 20, N),
}
SHOP, NOISE = RNG.choice(["a", "b"], N), RNG.normal(size=N)


@pytest.mark.parametrize("solver", ["adagrad", "ftrl", "dual"])
@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("case", ["plain", "pairs", "blanks", "wild first", "wild last", "wild code"])
def test_a_slope_is_learnt(solver, name, case):
    x, clean = COLUMNS[name].copy(), np.ones(N, bool)
    mean = (x - x.mean()) / x.std() * np.where((case == "pairs") & (SHOP == "a"), -1.5, 1.5)
    if case == "blanks":
        x[::9], clean[::9] = np.nan, False
    elif case.startswith("wild"):
        row = {"wild first": 0, "wild last": -3, "wild code": slice(50, None, 600)}[case]
        x[row], clean[row] = 1e7 * x.max(), False
    X, y = pd.DataFrame({"x": x, "shop": SHOP}), mean + NOISE
    pairs = "all" if case == "pairs" else None
    model = HashedLinearRegression(256, solver=solver, interactions=pairs, shuffle=False, random_state=0).fit(
        X, y
    )
    assert model.score(X[clean], y[clean]) > r2_score(y[clean], mean[clean]) - 0.03


def test_a_classifier_learns_a_year_beside_a_wild_value():
    odds = (COLUMNS["year"] - 2005) / 5
    X, y = COLUMNS["year"][:, None].copy(), np.random.default_rng(0).logistic(size=N) < odds
    X[1] = -1e15
    found = HashedLogisticRegression(64, shuffle=False).fit(X, y).predict_proba(X)
    assert log_loss(y[2:], found[2:]) < np.mean(np.logaddexp(0, np.where(y, -odds, odds))) + 0.005


def test_centres_and_scales_are_the_moments_and_zeros_stay_zeros():
    X = pd.DataFrame(COLUMNS).assign(flag=NOISE > 1, shop=SHOP)
    model = HashedLinearRegression(64, shuffle=False).fit(X, NOISE)
    dense, sparse = X.iloc[:, :3], COLUMNS["mostly zero"]
    assert_allclose((model.center_[:3] - dense.mean()) / dense.std(), 0, atol=0.01)
    assert_allclose(
        model.scale_, [*2 * dense.std(), np.sqrt(np.mean(sparse[sparse > 0] ** 2)), 1, 1], rtol=0.03
    )
    assert not model.center_[3:].any()
    assert not HashedLinearRegression(64, fit_intercept=False).fit(X, NOISE).center_.any()


def test_the_dual_solver_reaches_the_ridge_on_columns_in_large_units():
    X = pd.DataFrame(COLUMNS).drop(columns="milliseconds")
    y = (X / X.std()).sum(axis=1) + NOISE
    model = HashedLinearRegression(solver="dual", alpha=50, tol=1e-12, random_state=0).fit(X, y)
    assert_allclose(model.predict(X), Ridge(50).fit(X, y).predict(X), atol=1e-4)
