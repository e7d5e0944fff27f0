"""Sandwich errors against refits without each row or cluster."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from statblitz._coefficients import t_tests
from statblitz._sandwich import sandwich_errors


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
