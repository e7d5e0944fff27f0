"""Standard errors, weights, outlier flags in small samples, and tied responses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from statblitz import robust
from statblitz.linear import LinearRegression

SEARCHING = [robust.SEstimator, robust.MMEstimator, robust.LeastTrimmedSquares, robust.LeastMedianSquares]
ALL = [robust.MEstimator, robust.GMEstimator, *SEARCHING]


def quick(cls):
    return (
        cls()
        if cls is robust.MEstimator
        else cls(random_state=0, **{"n_init": 60} if cls in SEARCHING else {})
    )


def uneven(n=150):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    return (
        X,
        X[:, 1] + np.exp(X[:, 0] / 2) * rng.normal(size=n),
        rng.integers(0, 4, n),
        rng.integers(0, 20, n),
    )


@pytest.mark.parametrize("clustered", [False, True])
def test_a_wide_huber_has_the_table_of_least_squares(clustered):
    X, y, weights, groups = uneven()
    ours, plain = (
        model.fit(X, y, weights, groups=groups if clustered else None).coef_table()
        for model in (robust.MEstimator(c=1e6), LinearRegression())
    )
    assert_allclose(
        [ours.estimate, ours.stderr, ours.df], [plain.estimate, plain.stderr, plain.df], rtol=1e-6
    )
    assert ours.method == plain.method


def test_errors_are_close_to_the_spread_of_refits_without_each_row():
    X, y, _, _ = uneven(400)
    refits = [robust.MEstimator().fit(np.delete(X, i, 0), np.delete(y, i)).coef_ for i in range(400)]
    assert_allclose(
        robust.MEstimator().fit(X, y).coef_table().stderr[1:], 20 * np.std(refits, axis=0), rtol=0.1
    )


@pytest.mark.parametrize("kind", ["robust", "hessian"])
def test_weights_are_copies_in_the_estimate_and_in_the_table_only_on_request(kind):
    X, y, counts, _ = uneven()
    repeated = robust.MEstimator(covariance_type=kind).fit(X.repeat(counts, 0), y.repeat(counts)).coef_table()
    counted = robust.MEstimator(covariance_type=kind, frequency_weights=True).fit(X, y, counts).coef_table()
    assert_allclose([counted.estimate, counted.pvalue], [repeated.estimate, repeated.pvalue], rtol=1e-6)
    small, large = (
        robust.MEstimator(covariance_type=kind).fit(X, y, k * counts).coef_table() for k in (1e-6, 1e6)
    )
    assert_allclose([small.estimate, small.stderr], [repeated.estimate, large.stderr], rtol=1e-6)


@pytest.mark.parametrize("cls", ALL[:4])
def test_a_small_noisy_group_does_not_seem_to_differ(cls):
    rng, x = np.random.default_rng(1), np.arange(200) < 25
    tables = [
        quick(cls).fit(x[:, None], (1 + 2.5 * x) * rng.normal(size=200)).coef_table() for _ in range(100)
    ]
    assert np.mean([table.pvalue[1] < 0.05 for table in tables]) <= 0.08


@pytest.mark.parametrize("cls", ALL)
def test_small_clean_samples_have_few_outliers_and_few_false_effects(cls):
    rng = np.random.default_rng(2)
    fits = [quick(cls).fit(rng.normal(size=(45, 8)), 3 * rng.normal(size=45)) for _ in range(15)]
    assert np.mean([fit.outliers_ for fit in fits]) < 0.05
    assert np.mean([fit.coef_table().pvalue < 0.05 for fit in fits]) < 0.06
    assert_allclose(np.mean([fit.scale_ for fit in fits]), 3, rtol=0.25)
    moved = quick(cls).fit(rng.normal(size=(45, 8)), rng.normal(size=45) + 12 * (np.arange(45) < 4))
    assert moved.outliers_[:4].all()


@pytest.mark.parametrize("cls", ALL)
@pytest.mark.parametrize("kind", ["ratings", "mostly top", "counts", "binary"])
def test_a_common_response_does_not_hide_the_slope(cls, kind):
    rng = np.random.default_rng(3)
    x, noise = rng.normal(size=(2, 400))
    y = {
        "ratings": np.clip(np.round(6.7 + 0.7 * x + noise), 1, 7),
        "mostly top": np.clip(np.round(7.4 + 0.7 * x + noise), 1, 7),
        "counts": rng.poisson(np.exp(0.5 * x - 0.7)),
        "binary": 1.0 * (x + noise > 0.6),
    }[kind]
    slope = np.polyfit(x, y, 1)[0]
    y = np.where(np.arange(400) < 8 * (kind != "binary"), 999, y)  # a code for no answer
    model = quick(cls).fit(x[:, None], y)
    assert slope / 3 < model.coef_[0] < 1.3 * slope
    assert model.outliers_[y == 999].all()
    assert model.outliers_.mean() < 0.15


@pytest.mark.parametrize("cls", SEARCHING)
def test_a_constant_with_outliers_apart_from_it_is_still_an_exact_fit(cls):
    x, noise = np.random.default_rng(4).normal(size=(2, 100))
    model = quick(cls).fit(x[:, None], 5 + (np.arange(100) < 30) * (40 + noise))
    assert model.exact_fit_
    assert model.outliers_.sum() == 30
