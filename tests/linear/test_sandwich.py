"""Sandwich errors against refits without each row or cluster."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import stats

from statblitz._base.coefficients import t_tests
from statblitz._base.sandwich import sandwich_errors
from statblitz.linear import LinearRegression, MAPRegression


def errors(design, y, groups=None):
    basis, triangle = np.linalg.qr(design)
    return sandwich_errors(basis, np.linalg.inv(triangle), y - basis @ (y @ basis), groups)


def jackknife(design, y, groups):
    whole = np.linalg.lstsq(design, y)[0]
    moves = [np.linalg.lstsq(design[groups != g], y[groups != g])[0] - whole for g in np.unique(groups)]
    return np.linalg.norm(moves, axis=0)


def bell_mccaffrey(design, groups):
    rest, df = np.eye(len(design)) - design @ np.linalg.pinv(design), []
    for influence in np.linalg.pinv(design):
        parts = [
            rest[:, rows] @ np.linalg.solve(rest[np.ix_(rows, rows)], influence[rows])
            for rows in groups == np.unique(groups)[:, None]
        ]
        values = np.linalg.eigvalsh(np.inner(parts, parts))
        df.append(values.sum() ** 2 / np.sum(values**2))
    return np.array(df)


@pytest.mark.parametrize("clustered", [False, True])
def test_errors_are_the_jackknife_and_their_degrees_of_freedom_a_close_lower_bound(clustered):
    rng = np.random.default_rng(0)
    design, y = np.c_[np.ones(90), rng.normal(size=(90, 3))], rng.standard_t(3, 90)
    groups = rng.integers(0, 25, 90) if clustered else np.arange(90)
    stderr, df = errors(design, y, groups if clustered else None)
    assert_allclose(stderr, jackknife(design, y, groups))
    shares = df / bell_mccaffrey(design, groups)
    assert ((shares > 0.8) & (shares <= 1)).all()


def test_a_mean_of_few_rows_or_clusters_has_their_number_less_one():
    y, level = np.random.default_rng(0).normal(size=60), np.arange(60) < 12
    design = 1.0 * np.c_[level, ~level]
    assert_allclose(errors(design, y)[1], [11, 47])
    assert_allclose(errors(design, y, np.arange(60) // 4)[1], [2, 11])


def test_only_the_terms_that_rest_on_one_row_or_cluster_have_no_error():
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    design = np.c_[np.ones(60), x, np.arange(60) == 0]
    assert_allclose(errors(design, y)[0], [*jackknife(design[1:, :2], y[1:], np.arange(59)), np.nan])
    groups = np.arange(60) // 6
    design = np.c_[x, groups[:, None] == np.arange(10)]
    assert_allclose(errors(design, y, groups)[0], [jackknife(design, y, groups)[0], *[np.nan] * 10])


def test_a_table_uses_each_terms_degrees_of_freedom_and_names_its_method():
    table = t_tests(
        "abc", np.ones(3), np.array([0.5, 0.5, np.nan]), np.array([2, np.inf, np.nan]), "HC3", "Why"
    )
    assert_allclose(table.pvalue, [2 * stats.t.sf(2, 2), 2 * stats.norm.sf(2), np.nan])
    assert_allclose(table.conf_int()[:2, 1], [1 + stats.t.isf(0.025, 2) / 2, 1 + stats.norm.isf(0.025) / 2])
    assert table.summary().endswith("Standard errors: HC3\nWhy")


def test_a_table_stored_without_a_method_still_prints():
    table = t_tests("a", np.ones(1), np.ones(1), 5.0, "HC3")
    del table.__dict__["method"], table.__dict__["note"]
    stored = pickle.loads(pickle.dumps(table))
    assert len(stored.summary().splitlines()) == 2
    assert "df=5" in repr(stored)


def weighted_problem(n=300):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n, 3)) * (rng.random((n, 3)) < 0.7)
    return (
        X,
        X[:, :2] + np.exp(X[:, 2:]) * rng.normal(size=(n, 2)),
        rng.integers(0, 4, n),
        rng.integers(0, 15, n),
    )


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sp.csr_array, np.float32])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("clustered", [False, True])
def test_the_default_table_is_the_jackknife_at_any_scale_of_the_weights(convert, intercept, clustered):
    X, Y, weights, groups = weighted_problem()
    design = np.c_[np.ones(300), X][:, not intercept :] * np.sqrt(weights[:, None])
    expected = jackknife(design, Y[:, 1] * np.sqrt(weights), groups if clustered else np.arange(300))
    for unit in 1e-9, 1, 1e9:
        model = LinearRegression(fit_intercept=intercept)
        model.fit(convert(X), Y, unit * weights, groups=groups if clustered else None)
        table = pickle.loads(pickle.dumps(model)).coef_table(1)
        assert_allclose(table.stderr, expected, rtol=1e-5)
        assert_allclose(table.df, errors(design, Y[:, 1], groups if clustered else None)[1], rtol=1e-5)
        assert table.method == ("CR3 over 15 clusters" if clustered else "HC3")


def test_classical_errors_are_those_of_weighted_least_squares():
    X, Y, weights, _ = weighted_problem()
    design, y = np.c_[np.ones(300), X] * np.sqrt(weights[:, None]), Y[:, 0] * np.sqrt(weights)
    df = np.count_nonzero(weights) - 4
    variances = np.linalg.inv(design.T @ design).diagonal() * np.linalg.lstsq(design, y)[1] / df
    table = LinearRegression(covariance_type="hessian").fit(X, Y, weights / 77).coef_table()
    assert_allclose([*table.stderr, table.df], [*np.sqrt(variances), df])


@pytest.mark.parametrize("kind", ["robust", "hessian", "cluster"])
def test_frequency_weights_equal_repeated_rows(kind):
    X, Y, counts, groups = weighted_problem()
    model, rows = (
        LinearRegression(covariance_type=kind, frequency_weights=True),
        np.arange(300).repeat(counts),
    )
    weighted = model.fit(X, Y, counts, groups=groups if kind == "cluster" else None).summary()
    assert (
        weighted == model.fit(X[rows], Y[rows], groups=groups[rows] if kind == "cluster" else None).summary()
    )


def test_nearly_dependent_columns_keep_the_errors_of_a_sound_basis():
    X, Y, _, _ = weighted_problem()
    sound = LinearRegression().fit(X, Y).coef_table()
    close = LinearRegression().fit(np.c_[X[:, 0], X[:, 0] + 1e-7 * X[:, 1], X[:, 2] + 1e9], Y).coef_table()
    assert_allclose(close.stderr[2:], sound.stderr[2:] * [1e7, 1], rtol=1e-5)


def test_a_level_seen_once_or_one_treated_cluster_has_no_error_and_the_table_says_why():
    X, Y, _, groups = weighted_problem()
    for column, given in (np.arange(300) == 7, None), (groups == 3, groups):
        table = LinearRegression().fit(np.c_[X, column], Y, groups=given).coef_table()
        assert np.isnan(table.pvalue).tolist() == [False] * 4 + [True]
        assert "rests on one row or cluster" in table.summary()


@pytest.mark.parametrize(
    ("params", "given"),
    [
        ({"covariance_type": "cluster"}, False),
        ({"covariance_type": "hessian"}, True),
        ({"positive": True}, True),
    ],
)
def test_groups_that_are_missing_or_useless_are_refused(params, given):
    X, Y, _, groups = weighted_problem()
    with pytest.raises(ValueError, match="groups"):
        LinearRegression(**params).fit(X, Y, groups=groups if given else None)


def test_a_likelihood_fit_with_unknown_noise_has_the_same_sandwich():
    X, Y, weights, _ = weighted_problem()
    mixed = X @ [[1, 0, 0], [-1, 1, 0], [0, 0, 1]]  # its second slope is the sum of the first two
    covariance = MAPRegression().fit(X, Y[:, 0], 1000 * weights).covariance_
    assert_allclose(covariance.diagonal(), LinearRegression().fit(X, Y, weights).coef_table().stderr[1:] ** 2)
    assert_allclose(
        covariance[:2, :2].sum(), LinearRegression().fit(mixed, Y, weights).coef_table().stderr[2] ** 2
    )
