"""The debiased Lasso, knockoffs and stability selection."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import Lasso, lars_path
from sklearn.pipeline import make_pipeline

from statblitz._runtime.context import native_context
from statblitz.linear import GLM, DebiasedLasso, KnockoffSelector, LinearRegression, StabilitySelector
from statblitz.linear._selection.columns import nodewise, noise_rate
from statblitz.linear._selection.gaussian_knockoffs import knockoffs
from statblitz.linear._selection.knockoff import knockoff_threshold
from statblitz.linear._selection.stability import _halves
from tests.shared_data import read_table


def chain(n, p, seed=0, correlation=0.6):
    rng = np.random.default_rng(seed)
    covariance = correlation ** np.abs(np.subtract.outer(range(p), range(p)))
    X = rng.normal(size=(n, p)) @ np.linalg.cholesky(covariance).T
    return (X - X.mean(axis=0)) / X.std(axis=0), covariance, rng


def regression(X, y):
    return np.linalg.lstsq(X, y, rcond=None)[0]


@pytest.mark.parametrize("earlier_only", [False, True])
def test_each_neighbourhood_is_a_refitted_scaled_lasso(earlier_only, simd_level):
    X, _, _ = chain(80, 25)
    with native_context() as context:
        found = nodewise(X, 0.25, 1.0, context, earlier_only).toarray()
        shrunk = nodewise(X, 0.25, 0.0, context, earlier_only).toarray()
    for j in range(1, 25):
        others, noise = np.arange(j) if earlier_only else np.delete(np.arange(25), j), 1.0
        for _ in range(6):
            model = Lasso(0.25 * noise, tol=1e-8).fit(X[:, others], X[:, j])
            noise = np.std(X[:, j] - model.predict(X[:, others]))
        kept = np.flatnonzero(found[j])
        assert_allclose(shrunk[j, others], model.coef_, atol=0.01)
        assert set(others[np.abs(model.coef_) > 0.01]) <= set(kept) <= set(others)
        assert np.abs((X[:, j] - model.predict(X[:, others])) @ X[:, kept] / 80).min(initial=1) > 0.24 * noise
        assert_allclose(found[j, kept], regression(X[:, kept], X[:, j]), atol=1e-5)


def test_with_few_columns_it_is_least_squares():
    X, _, rng = chain(100, 8)
    X, y, weights = X * np.arange(1, 9) + 5, X[:, 0] + rng.normal(size=100), rng.random(100)
    found, expected = (m.fit(X, y, weights).coef_table() for m in (DebiasedLasso(), LinearRegression()))
    for name in ("estimate", "stderr", "df"):
        assert_allclose(getattr(found, name), getattr(expected, name)[1:], 1e-7)
    labels = rng.random(100) < expit(y)
    assert_allclose(
        DebiasedLasso("binomial").fit(X, labels).coef_table().estimate,
        GLM("binomial", firth=True).fit(X, labels).coef_,
        1e-4,
    )


def test_each_estimate_is_that_of_its_instrument():
    X, _, rng = chain(60, 90)
    y = X[:, 10] - X[:, 40] + rng.normal(size=60)
    model = DebiasedLasso().fit(X, y)
    with native_context() as context:
        instruments = X - X @ nodewise(X, noise_rate(60, 90, 1.0), 0.5, context).toarray().T
    selected, expected = np.flatnonzero(model.coef_), []
    for j in range(90):
        others = X[:, selected[selected != j]]
        z = instruments[:, j] - others @ regression(others, instruments[:, j])
        expected.append(z @ y / (z @ X[:, j]))
    assert {10, 40} <= set(selected)
    assert_allclose(model.coef_table().estimate, expected, atol=1e-5)
    assert_allclose(model.coef_[selected], regression(X[:, selected], y))
    assert set(model.summary(2).to_frame()["term"]) == {"x10", "x40"}


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_constant_copied_and_single_row_columns_are_no_discoveries(family):
    X, _, rng = chain(150, 200)
    X[:, 5], X[:, 9], X[:, 20] = 3, 2 * X[:, 10], np.arange(150) == 4
    y = 2 * X[:, 10] + X[:, 50] + rng.normal(size=150)
    table = DebiasedLasso(family).fit(X, y if family == "gaussian" else y > 0).coef_table()
    assert np.flatnonzero(np.isnan(table.pvalue)).tolist() == [5, 9, 10]
    assert table.pvalue[20] > 0.1
    assert "copy" in table.note
    assert table.pvalue[50] < 0.05


def test_riboflavin_has_an_interval_for_every_gene():
    data = read_table("regression/riboflavin.csv.gz")
    table = DebiasedLasso().fit(data, "y").coef_table()
    assert np.isfinite(table.conf_int()).all()
    assert len(table.terms) == 4088
    shuffled = DebiasedLasso().fit(
        data.assign(y=data.y.to_numpy()[np.random.default_rng(0).permutation(71)]), "y"
    )
    assert np.mean(shuffled.coef_table().pvalue < 0.05) < 0.08


def test_conditional_knockoffs_swap_exactly():
    X, _, rng = chain(50, 12)
    with native_context() as context:
        copies = knockoffs(X, None, rng, context)
    off = ~np.eye(12, dtype=bool)
    assert_allclose(copies.mean(axis=0), 0, atol=1e-12)
    assert_allclose(copies.T @ copies, X.T @ X, atol=1e-9)
    assert_allclose((copies.T @ X)[off], (X.T @ X)[off], atol=1e-9)
    assert np.mean(copies * X) < 0.8


def test_knockoffs_of_a_known_covariance_have_it():
    X, covariance, rng = chain(40_000, 6)
    with native_context() as context:
        copies = knockoffs(X, covariance, rng, context)
    assert_allclose(np.cov(copies.T), covariance, atol=0.03)
    assert_allclose(
        (copies.T @ X / 40_000)[~np.eye(6, dtype=bool)], covariance[~np.eye(6, dtype=bool)], atol=0.03
    )


def test_estimated_knockoffs_keep_a_factor_and_their_neighbours():
    X, _, rng = chain(200, 300)
    X += rng.normal(size=(200, 1))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    with native_context() as context:
        copies = knockoffs(X, None, rng, context)
    for lag in 1, 2, 50:
        expected = np.mean(X[:, lag:] * X[:, :-lag])
        assert_allclose([np.mean(copies[:, lag:] * m[:, :-lag]) for m in (X, copies)], expected, atol=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_the_threshold_is_the_least_that_is_safe(seed):
    statistics = np.round(np.random.default_rng(seed).normal(0.4 * seed, 1, 40), 1)
    safe = [
        t for t in np.abs(statistics) if t and 1 + np.sum(statistics <= -t) <= 0.25 * np.sum(statistics >= t)
    ]
    assert knockoff_threshold(statistics, 0.25) == min(safe, default=np.inf)


@pytest.mark.parametrize(
    ("family", "n", "p"),
    [("gaussian", 150, 200), ("binomial", 600, 60), ("poisson", 300, 60), ("cox", 300, 60)],
)
def test_knockoffs_find_planted_columns(family, n, p):
    X, _, rng = chain(n, p, correlation=0.3)
    scores = X[:, :48:4] @ np.resize([0.6, -0.6], 12)
    y = {
        "gaussian": scores + 0.5 * rng.normal(size=n),
        "binomial": rng.random(n) < expit(scores),
        "poisson": rng.poisson(np.exp(scores / 2)),
        "cox": rng.exponential(np.exp(scores)),
    }[family]
    selector = KnockoffSelector(0.2, family=family, random_state=0).fit(X, y)
    assert selector.support_[:48:4].sum() >= 11
    assert np.sum(np.isin(np.argsort(-selector.statistics_)[:12], np.arange(0, 48, 4))) >= 11
    assert len(selector.plot().patches) == 40


@pytest.mark.parametrize(("n", "p"), [(90, 20), (50, 60)])
def test_units_do_not_matter(n, p):
    X, _, rng = chain(n, p)
    y, scales = X[:, :6].sum(axis=1) + rng.normal(size=n), np.logspace(-6, 6, p)
    for model, name in (KnockoffSelector(), "statistics_"), (StabilitySelector(n_pairs=3), "frequencies_"):
        found = getattr(model.set_params(random_state=0).fit((X + 1e4) * scales, y), name)
        assert_allclose(found, getattr(model.fit(X, y), name), atol=1e-5)


def test_a_covariance_must_be_one():
    X, covariance, rng = chain(40, 5)
    for bad in covariance[:4, :4], -covariance, np.triu(covariance):
        with pytest.raises(ValueError, match="covariance must"):
            KnockoffSelector(covariance=bad).fit(X, rng.normal(size=40))


def test_frequencies_count_what_backward_elimination_leaves_of_each_halfs_path():
    X, _, rng = chain(80, 40)
    y = X[:, 3] - X[:, 20] + rng.normal(size=80)
    selector = StabilitySelector(n_pairs=10, random_state=np.random.default_rng(1)).fit(X, y)
    rng, counts = np.random.default_rng(1), np.zeros(40)
    for _ in range(10):
        for half in _halves(np.arange(80), np.zeros(80), rng):
            Z, centred = (X[half] - X[half].mean(axis=0)) / X[half].std(axis=0), y[half] - y[half].mean()
            alphas, _, coefs = lars_path(Z, centred, method="lasso")
            # The last step of the grid before an eleventh column has entered.
            grid = alphas[0] * 10 ** (-np.arange(240) / 60)
            path = np.array([np.interp(-grid, -alphas, each) for each in coefs])
            entries = np.sort(np.where(path.any(axis=1), (path != 0).argmax(axis=1), 999))
            kept = np.flatnonzero(path[:, entries[10] - 1])
            while len(kept) > 4:
                losses = [np.linalg.lstsq(Z[:, np.delete(kept, k)], centred)[1] for k in range(len(kept))]
                kept = np.delete(kept, np.argmin(losses))
            counts[kept] += 1
    assert (selector.n_picked_, selector.error_bound_) == (4, 0.8)
    assert_allclose(20 * selector.frequencies_, counts)
    assert selector.get_support(indices=True).tolist() == [3, 20]


@pytest.mark.parametrize("kind", ["totals", "factors"])
def test_columns_that_resemble_several_real_ones_are_not_stable(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 200))
    if kind == "totals":
        X[:, 6:11] += np.column_stack([X[:, k : k + 3].sum(axis=1) for k in (0, 1, 2, 3, 3)])
    else:
        X += rng.normal(size=(1000, 3)) @ rng.normal(size=(3, 200))
    X /= X.std(axis=0)
    selector = StabilitySelector(n_pairs=10, random_state=0)
    selector.fit(X, 0.6 * X[:, :6].sum(axis=1) + rng.normal(size=1000))
    assert selector.get_support(indices=True).tolist() == list(range(6))


def test_halves_keep_groups_whole_and_share_the_rare_class():
    units, kinds = np.arange(60) // 3, 1.0 * (np.arange(20) < 4)
    first, second = _halves(units, kinds, np.random.default_rng(0))
    assert_array_equal(first, ~second)
    assert_array_equal(first, first[::3].repeat(3))
    assert (first.sum(), first[:12].sum()) == (30, 6)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_selector_passes_on_whole_factors(library):
    X, _, rng = chain(200, 30)
    site = rng.choice(list("abc"), 200)
    frame = library({f"x{j}": X[:, j] for j in range(30)} | {"site": site.tolist()})
    y = np.where(rng.random(200) < expit(3 * X[:, 4] + 4 * (site == "b") - 1), "yes", "no")
    pipeline = make_pipeline(
        StabilitySelector(0.6, family="binomial", n_pairs=5, random_state=0), GLM("binomial")
    )
    assert pipeline.fit(frame, y)[-1].terms_ == ["x4", "site[b]", "site[c]"]
    assert pipeline[0].get_feature_names_out().tolist() == ["x4", "site"]
