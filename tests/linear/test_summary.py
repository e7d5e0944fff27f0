"""The measures of fit below the table of coefficients, and its plot."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import stats

from statblitz.linear import LinearRegression, lasso_path, plot_path

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 3))
y = 5 + X @ [0.5, 0, -0.3] + rng.normal(size=40)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [np.ones(40), 7.0 * (np.arange(40) % 4)])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix, lambda X: np.c_[X, X[:, 0]]])
def test_r_squared_and_the_f_test_are_those_of_nested_least_squares(intercept, weights, form):
    model = LinearRegression(fit_intercept=intercept, covariance_type="hessian")
    model.fit(form(X), np.c_[X[:, 0], y], weights)
    found, n = model.summary(1).statistics, np.count_nonzero(weights)
    left = weights @ (y - model.predict(form(X))[:, 1]) ** 2
    total, df = weights @ (y - intercept * np.average(y, weights=weights)) ** 2, n - 3 - intercept
    statistic = (total - left) / 3 / (left / df)
    assert_allclose(found["r_squared"], 1 - left / total)
    assert_allclose(found["adjusted_r_squared"], 1 - left / df / (total / (n - intercept)))
    assert_allclose([found["f_statistic"], found["f_pvalue"]], [statistic, stats.f.sf(statistic, 3, df)])
    assert (found["df_model"], found["df_residual"], found["n_rows"]) == (3, df, n)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_the_default_f_test_of_groups_has_brown_and_forsythes_statistic(form):
    groups = np.repeat([0, 1, 2], [8, 12, 20])
    values = np.random.default_rng(0).normal(size=40) * np.array([5, 1, 0.5])[groups] * 1e3
    sizes = np.bincount(groups)
    means, variances = (np.array([f(values[groups == k]) for k in range(3)]) for f in (np.mean, stats.tvar))
    expected = sizes @ (means - values.mean()) ** 2 / ((1 - sizes / 40) @ variances)
    model = LinearRegression().fit(form(np.eye(3)[groups]), np.c_[y, values])
    assert_allclose(model.summary(1).statistics["f_statistic"], expected)


def test_the_f_test_of_counts_is_that_of_repeated_rows():
    counts = np.arange(40) % 4
    counted = LinearRegression(frequency_weights=True).fit(X, y, counts).summary().statistics
    repeated = LinearRegression().fit(X.repeat(counts, 0), y.repeat(counts)).summary().statistics
    for name in "f_statistic", "f_pvalue":
        assert_allclose(counted[name], repeated[name])


def test_the_f_test_holds_under_uneven_noise():
    rng = np.random.default_rng(0)
    pvalues = [
        LinearRegression().fit(X, np.exp(X[:, 0]) * rng.normal(size=100)).summary().statistics["f_pvalue"]
        for X in rng.normal(size=(400, 100, 3))
    ]
    assert 0.01 < np.mean(np.less(pvalues, 0.05)) < 0.08


@pytest.mark.parametrize("size", [1, 2, 4])
def test_the_f_test_holds_beside_a_small_noisy_group(size):
    rng, groups = np.random.default_rng(0), np.repeat(range(5), [size, 30, 30, 30, 30])
    values = rng.normal(size=(len(groups), 600)) * np.where(groups == 0, 4, 1)[:, None]
    model = LinearRegression().fit(np.eye(5)[groups], values)
    assert 0.02 < np.mean([model.summary(k).statistics["f_pvalue"] < 0.05 for k in range(600)]) < 0.08


@pytest.mark.parametrize("intercept", [True, False])
def test_the_f_test_is_no_stronger_than_the_t_test_of_its_fit(intercept):
    groups, weights = np.repeat(range(3), [3, 17, 20]), 1 + np.arange(40) % 3
    values = np.random.default_rng(0).normal(size=40) + 9 * (groups == 0)
    columns = np.eye(3)[groups, : 3 - intercept]
    model = LinearRegression(fit_intercept=intercept).fit(columns, values, weights)
    # Beside the fit, the other columns keep what is orthogonal to it.
    fit = model.predict(columns) - intercept * np.average(values, weights=weights)
    others = columns[:, 1:] - np.outer(fit, (fit * weights) @ columns[:, 1:]) / (weights @ fit**2)
    table = LinearRegression(fit_intercept=intercept).fit(np.c_[others, fit], values, weights).coef_table()
    assert_allclose(model.summary().statistics["f_pvalue"], table.pvalue[-1])
    assert model.summary().endswith("by the fit's own t test")


def test_a_row_with_its_own_coefficient_takes_no_part_in_the_f_test():
    flag, values = np.arange(40) == 0, np.random.default_rng(1).normal(size=40)
    without = LinearRegression().fit(X[1:], values[1:]).summary().statistics["f_statistic"]
    beside = LinearRegression().fit(np.c_[X, flag], values + 1e3 * flag).summary().statistics["f_statistic"]
    assert_allclose(beside, without, rtol=0.02)
    assert np.isnan(LinearRegression().fit(np.c_[flag], values).summary().statistics["f_pvalue"])


def test_a_far_value_in_one_column_does_not_hide_the_others_from_the_f_test():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(200, 3))
    columns[0, 1] = 100
    model = LinearRegression().fit(columns, columns[:, 0] + rng.normal(size=200))
    assert_allclose(model.summary().statistics["f_pvalue"], 30 * model.coef_table().pvalue[1])


def test_the_summary_of_anscombes_first_set():
    x = [10, 8, 13, 9, 11, 14, 6, 4, 12, 7, 5]
    y = [8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68]
    assert LinearRegression(covariance_type="hessian").fit(np.c_[x], y).summary().splitlines()[-3:] == [
        "Residual standard error 1.2366 on 9 degrees of freedom",
        "R-squared 0.6665, adjusted 0.6295",
        "F statistic 17.99 on 1 and 9 degrees of freedom, p-value 0.00217",
    ]


def test_there_is_no_f_test_of_clusters_and_no_r_squared_of_a_constant():
    assert "f_pvalue" not in LinearRegression().fit(X, y, groups=np.arange(40) // 4).summary().statistics
    assert np.isnan(LinearRegression().fit(X, np.ones(40)).summary().statistics["r_squared"])
    assert LinearRegression().fit(X, X[:, 0]).summary().statistics["r_squared"] == 1


def test_the_plot_has_each_terms_interval_under_its_name():
    table = LinearRegression().fit(X, y).coef_table()
    ax = table.plot(level=0.8)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x0", "x1", "x2"]
    assert_allclose([bar[:, 0] for bar in ax.collections[0].get_segments()], table.conf_int(0.8)[1:])
    assert_allclose(table.plot(["x2", "intercept"]).lines[-1].get_xdata(), table.estimate[[3, 0]])
    with pytest.raises(ValueError, match="'x3', which is not in the table"):
        table.plot("x3")


def test_of_many_terms_the_plot_keeps_the_clearest_and_says_so():
    wide = rng.normal(size=(200, 60))
    ax = LinearRegression().fit(wide, wide[:, 59] + rng.normal(size=200)).coef_table().plot()
    assert ax.get_yticklabels()[-1].get_text() == "x59"
    assert "40 of 60" in ax.get_ylabel()


@pytest.mark.parametrize("own_axes", [False, True])
def test_the_legend_of_a_path_is_beside_the_curves_and_inside_the_figure(own_axes):
    names = ["a long name " * 9, "b", "c"]
    ax = plot_path(*lasso_path(X, y)[:2], feature_names=names, ax=plt.subplots()[1] if own_axes else None)
    ax.figure.draw_without_rendering()
    legend = ax.get_legend().get_window_extent()
    assert ax.get_window_extent().x1 < legend.x0 < legend.x1 <= ax.figure.bbox.x1
    assert "log scale" in ax.get_xlabel()
