"""Tables and plots of effects."""

import datetime

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from statblitz.causal import TMLE, MarginalEffect
from statblitz.linear import LinearRegression, LogisticRegression

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {"estimate": rng.random(2000), "b": rng.random(2000), "site": rng.choice(["$n", "_s$"], 2000)}
)
treated = rng.random(2000) < 0.01 + 0.04 * X["b"]
y = rng.random(2000) < 0.3 + 0.3 * treated


@pytest.fixture(scope="module")
def model():
    models = {"outcome_model": LinearRegression(), "propensity_model": LogisticRegression()}
    yield TMLE(cv=2, truncation=0.001, random_state=0, **models).fit(X, y, treatment=treated)
    plt.close("all")


def test_a_ratios_error_says_that_it_is_on_the_log_scale(model):
    frame, ratio = model.summary().to_frame().set_index("term"), model.risk_ratio_
    assert frame.index[frame["stderr_scale"] == "log"].tolist() == ["risk ratio", "odds ratio"]
    assert_allclose(frame.loc["risk ratio", "statistic"], np.log(ratio.estimate) / ratio.stderr)
    for text in (model.summary(), model.summary()._repr_html_(), ratio.summary(), repr(ratio)):
        assert "log" in text
    assert "log" not in repr(model.ate_) + model.ate_.summary()


def test_a_rare_arm_is_drawn_as_large_as_the_other(model):
    ax = model.plot_overlap()
    small, large = (patch.get_data() for patch in ax.patches)
    assert_allclose([small.values.sum(), large.values.sum()], [1, -1])
    assert np.count_nonzero(small.values) > 10
    assert ax.get_legend().get_texts()[0].get_text() == f"treated ({treated.sum()})"


def test_the_balance_plot_has_both_differences(model):
    table = model.balance_table()
    dots = [line.get_xdata() for line in table.plot().lines if line.get_marker() == "o"]
    assert_allclose(dots, [table.unweighted, table.weighted])


def test_a_marginal_effect_is_dots_curves_or_a_map(model):
    sites = model.marginal_effect("site")
    assert [label.get_text() for label in sites.plot().get_yticklabels()] == ["site = $n", "site = _s$"]
    both = model.marginal_effect(["site", "b"], [[s, b] for s in ("$n", "_s$") for b in (0.8, 0.2, 0.4, 0.6)])
    ax = both.plot()
    ax.figure.draw_without_rendering()
    assert_allclose(ax.lines[1].get_data(), [[0.2, 0.4, 0.6, 0.8], both.estimate[[5, 6, 7, 4]]])
    grid = [(a, b) for a in range(11) for b in range(11)]
    surface = MarginalEffect(("a", "b"), grid, np.arange(121.0), np.ones(121), np.ones(121))
    assert_allclose(surface.plot().collections[0].get_array(), surface.estimate)


def test_a_covariate_keeps_its_column_whatever_it_is_called(model):
    effect = model.marginal_effect("estimate", [0.4, 0.4 + 1e-9])
    assert effect.to_frame()[["estimate_", "estimate"]].to_numpy().T.tolist() == [
        [0.4, 0.4 + 1e-9],
        effect.estimate.tolist(),
    ]
    assert "estimate = 0.400000001" in effect.summary()


def test_dates_stay_dates():
    days = [(datetime.date(2024, 3, day),) for day in range(1, 6)]
    effect = MarginalEffect(("day",), days, np.ones(5), np.ones(5), np.full(5, 9.0))
    assert "day = 2024-03-01" in effect.summary()
    assert effect.to_frame("polars")["day"].dt.day().to_list() == [1, 2, 3, 4, 5]
    assert list(effect.plot().lines[0].get_xdata()) == [day for (day,) in days]
