"""Doses, several arms and instruments, in the forests, TMLE and the partially linear model."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, softmax
from sklearn.dummy import DummyRegressor

from asv_bench.benchmarks.workloads.causal import dosed, encouraged, sparse_confounders, three_arms
from statblitz import causal
from statblitz.causal import TMLE, CausalForest, InstrumentalForest, PartiallyLinearDML, _stacks
from statblitz.causal._moments import Centred, Moments
from statblitz.causal._selection import _significant
from statblitz.linear import LassoCV
from tests.causal.samples import parametric, share_covered
from tests.causal.test_forest import grow
from validation.entry import all_entries

LINEAR, LOGISTIC = parametric()
rng = np.random.default_rng(0)
X, (noise, other) = rng.normal(size=(600, 4)), rng.normal(size=(2, 600))
chances = softmax(np.outer(X[:, 0], [0, 0.5, -0.5]), axis=1)
arm = np.argmax(np.log(chances) + rng.gumbel(size=(600, 3)), axis=1)
names, dose, coin = np.array(["none", "low", "high"])[arm], X[:, 0] + other, rng.random(600) < 0.5
y = X[:, 0] + np.array([0, 1, 3])[arm] + noise


def rmse(found, truth):
    return np.mean((found - truth) ** 2) ** 0.5


@pytest.mark.parametrize(("n_slopes", "z"), [(1, None), (1, dose + noise), (3, None)])
@pytest.mark.parametrize("weights", [None, np.exp(other)])
def test_moments_give_least_squares_its_gradient_and_exact_shares(n_slopes, z, weights):
    sample = Centred(X, y, X[:, :n_slopes] + 1, z, weights, arm, np.arange(600))
    moments = Moments.of(sample)
    values = moments.values(sample, y)
    means, design = values.mean(axis=0)[None], np.c_[np.ones(600), sample.w]
    tools = (design if z is None else np.c_[np.ones(600), z]).T * (1 if weights is None else weights)
    local = moments.solve(means)
    assert values.shape[1] == moments.width
    assert_allclose(local.slopes[0], np.linalg.solve(tools @ design, tools @ y)[1:])
    moved = moments.solve(means + 1e-7 * np.eye(moments.width)).slopes
    for k in range(n_slopes):
        assert_allclose(moments.gradient(local, k)[0], (moved - local.slopes)[:, k] / 1e-7, atol=1e-4)
    ends = values.reshape(6, 100, -1).mean(axis=1)
    changes = np.stack([ends[:2] - means, ends[2:4] - ends[:2]], axis=1)
    assert_allclose(
        moments.slope_changes(changes, means[0]).sum(axis=1), moments.solve(ends[2:4]).slopes - local.slopes
    )


@pytest.mark.parametrize("design", ["instrument", "arms"])
def test_the_root_split_maximises_the_weighted_score_statistic(design):
    n, weights = 240, np.exp(other[:240] / 2)
    w, z, arms = (
        (dose[:n, None], other[:n], coin[:n])
        if design == "instrument"
        else (np.eye(3)[arm[:n], 1:], None, arm[:n])
    )
    outcome = y[:n] + 2 * w[:, -1] * (X[:n, 2] > 0)
    u, v, tools = (
        each - np.average(each, 0, weights) for each in (outcome, w, w if z is None else z[:, None])
    )
    slopes = np.linalg.solve(tools.T * weights @ v, tools.T * weights @ u)
    whitened = tools @ np.linalg.cholesky(np.linalg.inv(tools.T * weights @ tools))
    labels, least = whitened * (weights * (u - v @ slopes))[:, None], 5 * n // np.bincount(arms).min()
    sizes = np.arange(least, n - least + 1)
    gains = [
        np.sum(labels[np.argsort(x)].cumsum(0)[sizes - 1] ** 2, 1) / (sizes * (n - sizes)) for x in X[:n].T
    ]
    feature, place = np.unravel_index(np.argmax(gains), np.shape(gains))
    tree = grow(X[:n], outcome, w, 0, 1, z=z, weights=weights, arms=arms).trees
    assert (tree["features"][0], np.sum(X[:n, feature] <= tree["thresholds"][0])) == (feature, sizes[place])


@pytest.mark.parametrize("workload", [dosed, three_arms, encouraged])
def test_effects_are_found_and_explained(workload):
    data = workload(n_rows=4000, n_features=5, n_test=4000)
    more = {"instrument": data.instrument} if workload is encouraged else {}
    forest = (InstrumentalForest if more else CausalForest)(200, random_state=0)
    effects = forest.fit(data.X, data.y, treatment=data.treated, **more).predict(data.X_test)
    assert rmse(effects, data.effects) < 0.55 * np.std(data.effects)
    assert share_covered(forest.ate_.conf_int(0.99), data.effects.mean(axis=0)) == 1
    limits = forest.oob_interval()
    assert_allclose(limits.mean(axis=-1), forest.oob_prediction_)
    new_limits = forest.predict_interval(data.X_test)
    assert np.diff(limits).mean() == pytest.approx(np.diff(new_limits).mean(), rel=0.3)
    assert share_covered(new_limits, data.effects) > 0.88
    shap = forest.shap_values(data.X_test[:3])
    assert_allclose(shap.values.sum(axis=1) + shap.base_values, effects[:3])


def test_intervals_widen_for_jumps_that_the_forest_blurs_and_not_for_one_that_it_finds():
    rng = np.random.default_rng(0)
    (X, new), treated, noise = rng.normal(size=(2, 1500, 6)), rng.random(1500) < 0.5, rng.normal(size=1500)
    for count, widest in (4, 2.2), (1, 1.0):
        y = treated * np.sum(X[:, :count] > 0, axis=1) + noise
        limits = CausalForest(random_state=0).fit(X, y, treatment=treated).predict_interval(new)
        assert share_covered(limits, np.sum(new[:, :count] > 0, axis=1)) > 0.88
        assert np.diff(limits).mean() < widest


def test_pointwise_intervals_allow_for_few_treated_clusters():
    assert (
        all_entries()["CausalForest.predict_interval, jumps in three columns"].measure("clusters", 8).errors
        < 0.12
    )


@pytest.mark.parametrize("design", ["a dose", "three arms"])
def test_pointwise_intervals_cover(design):
    assert all_entries()[f"CausalForest of {design}: predict_interval"].measure("plain", 4).errors < 0.12


def test_an_average_allows_for_what_poor_overlap_leaves_to_extrapolation():
    chances = expit(5 * X[:, 1])
    treated = np.random.default_rng(1).random(600) < chances
    outcome = X[:, 1] + treated * np.maximum(X[:, 1], 0) + noise
    for model in CausalForest(40, random_state=0), TMLE(LINEAR, random_state=0):
        with pytest.warns(causal.PositivityWarning):
            model.fit(X, outcome, treatment=treated, propensity=chances)
        unchecked = np.maximum(1 - np.minimum(chances, 1 - chances) / model.truncation_, 0).mean()
        allowance = np.sqrt(model.ate_.stderr**2 - stats.sem(model.scores_) ** 2)
        assert allowance == pytest.approx(unchecked * np.std(model._residuals), rel=0.05)
        overlapping = np.abs(X[:, 1]) < 0.5
        assert model.average_effect(overlapping).stderr == pytest.approx(
            stats.sem(model.scores_[overlapping]), rel=0.03
        )


def test_a_large_study_fits_its_lines_to_a_sample_that_keeps_a_rare_arm(monkeypatch):
    monkeypatch.setattr(_stacks, "_LINEAR_CELLS", 0)
    monkeypatch.setattr(_stacks, "_LINEAR_ROWS", 1500)
    rng = np.random.default_rng(1)
    X = rng.normal(size=(6000, 3))
    treated = rng.random(6000) < 0.05 + 0.1 * (X[:, 1] > 0)
    forest = CausalForest(100, random_state=0).fit(
        X, X[:, 1] + treated * X[:, 0] + rng.normal(size=6000), treatment=treated
    )
    rows = _stacks.OutOfBag(forest._study, 1, rng, 1).rows
    assert (treated[rows].sum(), len(rows) < 1500) == (treated.sum(), True)
    assert rmse(forest.oob_prediction_, X[:, 0]) < 0.25
    assert share_covered(forest.oob_interval(), X[:, 0]) > 0.9


def test_the_average_partial_effect_is_not_the_variance_weighted_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    amount = X[:, 1] + rng.normal(size=4000) * np.where(X[:, 0] > 0, 2, 1)
    outcome = X[:, 1] + amount * (X[:, 0] > 0) + rng.normal(size=4000)
    forest = CausalForest(100, random_state=0).fit(X, outcome, treatment=amount)
    linear = PartiallyLinearDML(LINEAR, LINEAR).fit(X, outcome, treatment=amount)
    found = forest.ate_, forest.average_effect(population="overlap"), linear.ate_
    assert_allclose([effect.estimate for effect in found], [0.5, 0.8, 0.8], atol=0.05)
    for call in (
        forest.balance_table,
        forest.distributional_effect,
        lambda: forest.average_effect(population="treated"),
    ):
        with pytest.raises(ValueError, match="compares arms"):
            call()


@pytest.mark.parametrize("model", [CausalForest(20), InstrumentalForest(20), PartiallyLinearDML()], ids=repr)
def test_the_units_of_a_dose_and_an_instrument_do_not_matter(model):
    amount, z = np.round(16 * dose) / 16, np.round(16 * (other + noise)) / 16

    def effect(factor, offset):
        more = {"instrument": (offset + z) / factor} if isinstance(model, InstrumentalForest) else {}
        found = (
            model.set_params(random_state=0)
            .fit(X, y + amount, treatment=factor * (offset + amount), **more)
            .ate_
        )
        return factor * found.conf_int()

    assert_allclose([effect(2.0**30, 1e6), effect(2.0**-30, 0)], [effect(1, 0)] * 2, rtol=1e-4)


@pytest.mark.parametrize(
    ("treatment", "options", "arms"),
    [
        (arm, {}, (0, 1, 2)),
        (arm + 1.0, {"control": 3}, (3, 1, 2)),
        (10 * arm, {}, ()),
        (arm / 2, {"control": 0}, (0, 0.5, 1)),
        (np.where(coin, 1, -1), {}, (-1, 1)),
        (pd.Categorical(1 * coin, [1, 0]), {}, (0, 1)),
        (names, {}, ("high", "low", "none")),
        (pd.Series(pd.Categorical(names, ["unused", "none", "low", "high"])), {}, ("none", "low", "high")),
        (pl.Series(names, dtype=pl.Enum(["none", "low", "high"])), {}, ("none", "low", "high")),
        (pd.Series(10 * arm, dtype="category"), {}, (0, 10, 20)),
        (np.where(coin, "drug", "placebo").tolist(), {"control": "placebo"}, ("placebo", "drug")),
    ],
)
def test_the_kind_of_treatment_is_recognised(treatment, options, arms):
    assert PartiallyLinearDML(LINEAR, LINEAR).fit(X, y, treatment=treatment, **options).arms_ == arms


@pytest.mark.parametrize("model", [CausalForest(100), TMLE(LINEAR, LOGISTIC), PartiallyLinearDML()], ids=repr)
def test_arms_named_in_a_frame_give_labelled_contrasts(model):
    frame = pd.DataFrame({"x": X[:, 0], "site": np.where(coin, "a", None), "y": y, "arm": names})
    ate = model.set_params(random_state=0).fit(frame, "y", treatment="arm", control="none").ate_
    assert (ate.control, ate.arms, ate["low"].estimate) == ("none", ("high", "low"), ate.estimate[1])
    assert share_covered(ate.conf_int(), [3, 1]) == 1
    assert ate.to_frame()["term"].tolist() == ["high against none", "low against none"]
    assert pickle.loads(pickle.dumps(model)).sensitivity(arm="high").estimate == pytest.approx(
        ate.estimate[0]
    )
    with pytest.raises(ValueError, match=r"arm must be one of the arms \['high', 'low'\]"):
        model.sensitivity()
    if hasattr(model, "average_effect"):
        assert model.average_effect(control="low")["high"].estimate == pytest.approx(
            -np.diff(ate.estimate)[0]
        )
        assert (
            abs(model.balance_table(arm="high").weighted[0])
            < 0.1
            < -model.balance_table(arm="high").unweighted[0]
        )
        assert_allclose(model.distributional_effect(arm="high", n_resamples=9).quantile_effects, 3, atol=0.6)


def test_tmle_of_several_arms_in_one_stratum_gives_their_means():
    model = TMLE(DummyRegressor(), cv=None)
    model.fit(X, y, treatment=names, control="none", propensity=pd.Series(names).value_counts(normalize=True))
    groups = [y[names == name] for name in model.arms_]
    assert_allclose([mean.estimate for mean in model.means_], [each.mean() for each in groups])
    assert_allclose(
        model.ate_.stderr, [np.hypot(stats.sem(each), stats.sem(groups[0])) for each in groups[1:]], 0.01
    )
    assert_allclose(model.scores_.mean(axis=0), [each.mean() for each in groups])
    risks = np.array([np.mean(each > 1) for each in groups])
    model.fit(X, y > 1, treatment=names, control="none", propensity=dict.fromkeys(model.arms_, 1 / 3))
    assert_allclose(model.risk_ratio_.estimate, risks[1:] / risks[0])
    assert "risk ratio: low against none" in model.summary()


@pytest.mark.parametrize("models", [(DummyRegressor(), LOGISTIC), (LINEAR, DummyRegressor())])
def test_tmle_of_several_arms_needs_only_one_right_model(models):
    model = TMLE(*models, random_state=0).fit(
        X, np.where(other > 1.5, np.nan, y + 2 * X[:, 0]), treatment=arm
    )
    assert_allclose(model.ate_.estimate, [1, 3], atol=0.35)
    assert share_covered(model.estimates_["unadjusted"].conf_int(), [1, 3]) == 0


def test_the_partially_linear_model_with_lines_is_least_squares():
    design = np.c_[np.eye(3)[arm], X]
    model = PartiallyLinearDML(LINEAR, LINEAR, cv=None).fit(X, y, treatment=arm)
    solver = np.linalg.pinv(design)
    rows, residuals = solver[1:3] - solver[0], y - design @ solver @ y
    assert_allclose(model.ate_.estimate, rows @ y)
    assert_allclose(model.ate_.stderr, np.sqrt(rows**2 @ residuals**2 * 600 / 599))


def test_the_lasso_serves_more_columns_than_rows():
    lasso, found = LassoCV(eps=0.05, alphas=10, cv=3), []
    for seed in range(24):
        data = sparse_confounders(seed, n_rows=150, n_features=400)
        found.append(
            PartiallyLinearDML(lasso, lasso, random_state=0).fit(data.X, data.y, treatment=data.treated).ate_
        )
    assert abs(np.mean([(effect.estimate - 1) / effect.stderr for effect in found])) < 0.5
    assert share_covered([effect.conf_int() for effect in found], 1) > 0.9


def test_backward_elimination_agrees_with_refitting():
    rng = np.random.default_rng(0)
    columns, given = rng.normal(size=(2, 60, 12))
    columns[:, 5] = columns[:, 0] - given[:, 0]
    target, kept = columns[:, :3].sum(axis=1) / 2 + rng.normal(size=60), [*range(5), *range(6, 12)]

    def squares(chosen):
        return np.linalg.lstsq(np.c_[given, columns[:, chosen]], target)[1][0]

    while True:
        rises = [squares([k for k in kept if k != j]) / squares(kept) - 1 for j in kept]
        if min(rises) * (48 - len(kept)) > 3:
            break
        kept.pop(np.argmin(rises))
    assert _significant(columns, given, target, 3).tolist() == kept


def test_a_constant_effect_of_an_instrument_is_two_stage_least_squares():
    taken = other + 2 * coin > 1
    outcome, forest = taken + other + noise, InstrumentalForest(40, random_state=0)
    forest.fit(np.ones((600, 1)), outcome, treatment=taken, instrument=coin, propensity=coin.mean())
    z, w = coin - coin.mean(), taken - taken.mean()
    wald = z @ outcome / (z @ w)
    stderr = np.linalg.norm(z * (outcome - outcome.mean() - wald * w)) / (z @ w)
    for effect in (forest.ate_, forest.average_effect(population="compliers")):
        assert effect.estimate == pytest.approx(wald, abs=0.2 * stderr)
        assert effect.stderr == pytest.approx(stderr, rel=0.03)
    assert forest.first_stage_.estimate == pytest.approx(z @ w / (z @ z), rel=0.02)
    assert forest.ate_.conf_int(1 - forest.ate_.pvalue).prod() == pytest.approx(0, abs=1e-3)
    for limit in (*forest.ate_.conf_int(), *forest.average_effect(population="compliers").conf_int()):
        left = outcome - limit * taken
        assert stats.ttest_ind(left[coin], left[~coin], equal_var=False).pvalue == pytest.approx(
            0.05, abs=0.02
        )


def test_the_effect_on_compliers_differs_from_the_average():
    rng = np.random.default_rng(0)
    X, z = rng.normal(size=(6000, 2)), rng.random(6000) < 0.5
    taken = z & (rng.random(6000) < np.where(X[:, 0] > 0, 0.9, 0.3))
    outcome = 2 * taken * (X[:, 0] > 0) + rng.normal(size=6000) / 2
    forest = InstrumentalForest(100, random_state=0).fit(X, outcome, treatment=taken, instrument=z)
    assert_allclose(
        [forest.ate_.estimate, forest.average_effect(population="compliers").estimate], [1, 1.5], atol=0.1
    )
    assert rmse(forest.compliance_, np.where(X[:, 0] > 0, 0.9, 0.3)) < 0.1
    with pytest.warns(causal.WeakInstrumentWarning, match=r"weak in \d\d\.\d% of the rows"):
        forest.fit(X, outcome, treatment=taken & (X[:, 0] > 0), instrument=z)


def test_a_weak_instrument_is_reported():
    with pytest.warns(causal.WeakInstrumentWarning, match="first-stage F is"):
        forest = InstrumentalForest(40, random_state=0).fit(X, y, treatment=dose, instrument=coin)
    assert forest.first_stage_f_ < 4
    assert_array_equal(forest.ate_.conf_int(), [-np.inf, np.inf])
    assert np.isnan(forest.best_linear_projection().stderr).tolist() == [True] + [False] * 4


@pytest.mark.parametrize(
    "rule",
    [
        X @ [1, 2, 0, 0],
        X[:, 1] * X[:, 2],
        np.sin(3 * X[:, 1]),
        np.round(X[:, 1] * 2) / 4,
        np.abs(X[:, 1]) + X[:, 3],
    ],
)
@pytest.mark.parametrize("model", [CausalForest(20), PartiallyLinearDML(LINEAR, DummyRegressor())], ids=repr)
def test_a_dose_that_x_determines_is_refused(model, rule):
    with pytest.raises(ValueError, match=r"X determines treatment: .*'x1'"):
        model.set_params(random_state=0).fit(X, y, treatment=rule)
    model.fit(X, y, treatment=rule + rule.std() * other / 3)


@pytest.mark.filterwarnings("ignore::statblitz.causal.PositivityWarning")
def test_the_average_covers_rows_whose_dose_hardly_varies():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1500, 3))
        is_steady = X[:, 0] > 0.5
        dose = X[:, 1] / 2 + np.where(is_steady, 0.15, 1) * rng.normal(size=1500)
        y = (1 + is_steady) * dose + rng.normal(size=1500)
        low, high = CausalForest(100, random_state=0).fit(X, y, treatment=dose).ate_.conf_int()
        assert 0.5 < low < 1 + is_steady.mean() < high < 2


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (CausalForest(), {"treatment": np.r_[["lo"] * 3, names[3:]]}, "the arm 'lo' of treatment has 3"),
        (TMLE(), {"y": np.where(arm == 2, np.nan, y)}, "the arm 'high' of treatment has 0"),
        (
            CausalForest(),
            {"groups": np.where(arm == 1, -1, np.arange(600))},
            "'low' of treatment has them in one",
        ),
        (CausalForest(), {"treatment": np.r_[[None], names[1:]]}, "row 0 has nan"),
        (CausalForest(), {"treatment": np.full(600, 2.5)}, "treatment is constant"),
        (CausalForest(), {"control": "placebo"}, "control must be one of the arms"),
        (CausalForest(treatment_type="dose"), {}, "must hold numbers"),
        (CausalForest(), {"propensity": [0.2, 0.3, 0.5]}, "a dict or a frame"),
        (CausalForest(), {"propensity": {"low": 0.2, "high": 0.2, "none": 0.2}}, "add up to 1"),
        (TMLE(), {"treatment": dose}, "If it is a dose"),
        (causal.CausalTree(), {"treatment": arm}, "must be 0 or 1"),
        (PartiallyLinearDML(cv=None), {}, "cv=None needs both models"),
        (InstrumentalForest(), {"treatment": dose, "instrument": np.ones(600)}, "instrument is constant"),
        (
            InstrumentalForest(),
            {"treatment": dose, "instrument": X[:, 1] > 0},
            "X determines instrument: .* by 'x1',",
        ),
        (InstrumentalForest(), {"instrument": coin}, "treatment must have two values or be an amount"),
    ],
)
def test_bad_designs_are_named(model, change, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y, "treatment": names} | change)
