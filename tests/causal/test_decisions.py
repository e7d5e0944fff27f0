"""Effects on parts of the population, targeting curves, and sensitivity to a hidden confounder."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from statblitz.causal import TMLE, CausalForest, DRLearner, InstrumentalForest, PartiallyLinearDML, PolicyTree
from statblitz.causal._comparison import Comparison
from statblitz.causal._targeting import targeting
from tests.causal.samples import linear_study, parametric
from tests.shared_data import read_table
from validation.entry import all_entries

LINEAR, LOGISTIC = parametric()
X, y, treated = linear_study(n=2000)
known = expit(X[:, 0] - X[:, 1] / 2)


@pytest.fixture(scope="module")
def forest():
    return CausalForest(100, random_state=0).fit(X, y, treatment=treated)


def test_populations_have_their_own_effects(forest):
    tilts = {"all": None, "treated": known, "control": 1 - known, "overlap": known * (1 - known)}
    for name, tilt in tilts.items():
        assert forest.average_effect(population=name).estimate == pytest.approx(
            np.average(2 + X[:, 0], 0, tilt), abs=0.1
        )
    w, part = treated - forest.propensity_, forest.average_effect(X[:, 0] > 1)
    assert forest.average_effect(population="overlap").estimate == pytest.approx(w @ forest._y / (w @ w))
    assert part.estimate == pytest.approx(forest.scores_[X[:, 0] > 1].mean())
    assert part.stderr == pytest.approx(stats.sem(forest.scores_[X[:, 0] > 1]), rel=0.02)
    for subgroup, message in (
        (X[:, 0] > 9, "holds no rows"),
        (X[:, 0], "boolean mask"),
        (~treated, "no rows of that"),
    ):
        with pytest.raises(ValueError, match=message):
            forest.average_effect(subgroup, population="treated")


def test_the_effect_on_the_treated_agrees_with_the_targeted_one():
    model = TMLE(LINEAR, LOGISTIC, random_state=0).fit(X, y, treatment=treated)
    assert_allclose(model.average_effect(population="treated").conf_int(), model.att_.conf_int(), atol=0.01)


@pytest.mark.parametrize("priorities", [X[:, 0], np.round(X[:, 0])], ids=["distinct", "tied"])
def test_curves_and_areas_equal_running_means(forest, priorities):
    means = (
        pd.Series(forest.scores_).groupby(priorities).transform("mean").to_numpy()[np.argsort(-priorities)]
    )
    shares, curve = np.arange(1, 2001) / 2000, forest.targeting_curve(priorities)
    toc = means.cumsum() / (2000 * shares) - means.mean()
    assert_allclose([curve.toc, curve.gain], [toc[99::100], means.cumsum()[99::100] / 2000], atol=1e-10)
    assert_allclose(
        [curve.autoc.estimate, curve.qini.estimate], [toc.mean(), np.mean(shares * toc)], atol=2e-3
    )
    assert curve.gain_stderr[-1] == pytest.approx(forest.ate_.stderr)


@pytest.mark.parametrize("priorities", [X[:, 0], np.round(X[:, 0])], ids=["distinct", "tied"])
def test_errors_of_curves_and_areas_equal_the_bootstrap(forest, priorities):
    """With little noise, most of the error is that of the ranks."""
    rng, scores = np.random.default_rng(0), 3 * X[:, 0] + X[:, 2]
    comparison = Comparison(forest._study, scores, np.ones(2000), False)
    draws = [
        targeting(comparison, priorities[rows], rows, np.array([0.2]))
        for rows in rng.integers(2000, size=(400, 2000))
    ]
    curve = targeting(comparison, priorities, np.arange(2000), np.array([0.2]))
    spread = np.std(
        [[each.autoc.estimate, each.qini.estimate, *each.toc, *each.gain] for each in draws], axis=0
    )
    assert_allclose(
        [curve.autoc.stderr, curve.qini.stderr, *curve.toc_stderr, *curve.gain_stderr], spread, rtol=0.12
    )


def test_priorities_are_learnt_on_other_rows_and_the_own_ones_are_reported(forest):
    assert forest.targeting_curve(random_state=0).autoc.estimate == pytest.approx(0.75, abs=0.2)
    assert forest.targeting_curve(np.ones(2000)).autoc.conf_int().tolist() == [0, 0]
    learner = DRLearner(LINEAR, outcome_model=LINEAR, propensity_model=LOGISTIC).fit(X, y, treatment=treated)
    for model, own in (
        (forest, forest.oob_prediction_),
        (forest, forest.predict(X)),
        (learner, learner.predict(X)),
    ):
        with pytest.raises(ValueError, match="own effects"):
            model.targeting_curve(own, shares=0.5)
    with pytest.raises(ValueError, match="missing in 1 rows"):
        forest.targeting_curve(np.r_[np.nan, X[1:, 0]])
    curve = forest.targeting_curve(X[:, 0], subgroup=X[:, 1] > 0)
    assert_allclose(curve.plot("qini").lines[0].get_ydata(), curve.gain)


def regression(y, *columns):
    """The first column's coefficient and partial R squared."""
    design = np.column_stack([*columns, np.ones(len(y))])
    (coef, long), short = np.linalg.lstsq(design, y)[:2], np.linalg.lstsq(design[:, 1:], y)[1]
    return coef[0], 1 - long[0] / short[0]


def test_the_bound_is_the_bias_that_a_linear_confounder_leaves():
    rng = np.random.default_rng(0)
    hidden, dose, noise = rng.normal(size=(3, 2000))
    dose = dose + X[:, 0] + hidden / 2
    outcome = dose + X[:, 0] + hidden + noise
    strength = regression(outcome, hidden, dose, X)[1], regression(dose, hidden, X)[1]
    model = PartiallyLinearDML(LINEAR, LINEAR, cv=None).fit(X, outcome, treatment=dose)
    found = model.sensitivity(strength=strength)
    assert found.bounds[1, 0] == pytest.approx(regression(outcome, dose, hidden, X)[0])
    assert_allclose(found.limits[0], model.ate_.conf_int())
    assert model.sensitivity(strength=[found.robustness_value] * 2).bounds[1, 0] == pytest.approx(0, abs=1e-9)
    assert model.sensitivity(strength=[found.robustness_value_of_interval] * 2).limits[1, 0] == pytest.approx(
        0, abs=1e-9
    )
    assert [text.get_text() for text in found.plot().texts][-2:] == ["none", "given"]


@pytest.mark.parametrize("is_dose", [True, False])
def test_a_benchmark_has_the_strength_of_its_hidden_twin(is_dose):
    rng = np.random.default_rng(0)
    seen, hidden, idle, noise, other = rng.normal(size=(5, 20_000))
    taken = (seen + hidden) / 2 + other if is_dose else rng.random(20_000) < expit((seen + hidden) / 2)
    model = PartiallyLinearDML(LINEAR, LINEAR) if is_dose else TMLE(LINEAR, LOGISTIC)
    model.set_params(random_state=0).fit(
        pd.DataFrame({"seen": seen, "idle": idle}), taken + (seen + hidden) / 2 + noise, treatment=taken
    )
    found = model.sensitivity(["seen", "idle"], multiples=[1, 20], random_state=0)
    assert found.confounders == ("none", "seen", "20 x seen", "idle", "20 x idle")
    assert model.ate_.estimate > 1.15
    assert found.bounds[1, 0] == pytest.approx(1, abs=0.06)
    assert found.limits[2].tolist() == [-np.inf, np.inf]
    assert_allclose(found.bounds[3], model.ate_.estimate, atol=0.002)


def near(effect, estimate, stderr):
    """Within about a third of grf's standard error, and with a like one."""
    assert effect.estimate == pytest.approx(estimate, abs=0.35 * stderr)
    assert effect.stderr == pytest.approx(stderr, rel=0.15)


def test_nhefs_agrees_with_grf():
    """The figures are those of grf 2.6.1 with seed 1."""
    table = read_table("causal/nhefs.csv.gz").dropna(subset="wt82_71")
    X = table[["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71"]]
    forest = CausalForest(400, random_state=0).fit(X, table.wt82_71, treatment=table.qsmk)
    expected = {
        "all": (3.452, 0.4788),
        "treated": (3.402, 0.475),
        "control": (3.47, 0.4897),
        "overlap": (3.432, 0.4733),
    }
    for population, figures in expected.items():
        near(forest.average_effect(population=population), *figures)
    near(forest.average_effect(table.sex == 1), 3.347, 0.6811)
    curve = forest.targeting_curve("smokeintensity")
    near(curve.autoc, 0.1618, 0.5738)
    near(curve.qini, 0.1829, 0.1392)
    near(
        forest.fit(X, table.wt82_71, treatment=table.qsmk, sample_weight=1 + 3 * (table.age > 50)).ate_,
        3.431,
        0.5559,
    )
    near(forest.fit(X, table.wt82_71, treatment=table.smkintensity82_71).ate_, -0.09127, 0.01897)


def test_star_agrees_with_grf():
    """The figures are those of grf 2.6.1 with seed 1, and schools as clusters."""
    table, columns = read_table("causal/star.csv.gz"), ["gender", "ethnicity", "lunchk", "schoolk"]
    rows = table.dropna(subset=["stark", "readk", "mathk"])
    forest = CausalForest(200, random_state=0).fit(
        rows[columns], rows.readk + rows.mathk, treatment=rows.stark, groups=rows.schoolidk
    )
    near(forest.ate_["regular+aide"], 0.8708, 3.945)
    near(forest.ate_["small"], 13.10, 4.284)
    rows = table.dropna(subset=["stark", "star1", "read1", "math1"])
    roles = {
        "treatment": rows.star1 == "small",
        "instrument": rows.stark == "small",
        "groups": rows.schoolidk,
    }
    near(
        InstrumentalForest(200, random_state=0).fit(rows[columns], rows.read1 + rows.math1, **roles).ate_,
        24.43,
        5.194,
    )


def test_a_benchmarks_limits_reach_as_far_as_its_bounds_vary():
    def lower_bound_and_limit(seed):
        seen, hidden, *noise = np.random.default_rng(seed).normal(size=(4, 1000))
        dose = 0.7 * (seen + hidden) + noise[0]
        model = PartiallyLinearDML(LINEAR, LINEAR, cv=2, random_state=0)
        model.fit(seen[:, None], dose + 0.7 * (seen + hidden) + noise[1], treatment=dose)
        found = model.sensitivity(0, random_state=0)
        return found.bounds[1, 0], found.limits[1, 0]

    bounds, limits = np.transpose([lower_bound_and_limit(seed) for seed in range(30)])
    assert 1 < np.mean(bounds - limits) / (1.96 * bounds.std(ddof=1)) < 1.5


@pytest.mark.long
def test_a_benchmarks_limits_hold_an_effect_that_lies_on_the_bound():
    entry = all_entries()["sensitivity: a confounder as strong as the benchmark"]
    assert entry.measure("plain", 250).errors <= 0.1


@pytest.mark.filterwarnings("ignore:The instrument is weak")
@pytest.mark.parametrize("push", [0, 0.4])
def test_a_weak_instrument_widens_the_errors_of_levels_and_not_of_contrasts(push):
    rng = np.random.default_rng(0)
    X, invited, hidden = rng.normal(size=(600, 2)), rng.random(600) < 0.5, rng.normal(size=600)
    X[:, 1], came = 1, hidden + push * invited > 0
    model = InstrumentalForest(100, random_state=0)
    model.fit(X, came + 4 * (hidden > 0) + rng.normal(size=600), treatment=came, instrument=invited)
    curve, reach = (
        model.targeting_curve(X[:, 0], shares=[0.5, 1]),
        np.abs(model.ate_.conf_int() - model.ate_.estimate).max(),
    )
    assert np.isfinite(reach) == bool(push)
    expected = reach if push else np.nan
    # Each of these is the mean of all rows.
    assert_allclose(np.diff(model.marginal_effect(1).conf_int()) / 2, expected, rtol=0.02)
    assert_allclose(np.diff(curve.conf_int(curve="qini")[1]) / 2, expected, rtol=0.02)
    tree = PolicyTree(1, costs=-100, random_state=0).fit(X, scores=model)
    assert tree.value_.stderr > reach / 1.96 if push else np.isnan(tree.value_.stderr)
    assert np.isfinite([curve.autoc.stderr, curve.qini.stderr, curve.toc_stderr[0]]).all()
