"""Confounding, slopes, rare subgroups and small arms, on which intervals and tests must hold by default."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.model_selection import KFold

from statblitz import causal
from statblitz.causal import TMLE, CausalForest, CausalTree, TreatmentEffectSubsetScan
from tests.causal.samples import parametric
from validation.entry import all_entries, covers

LINEAR, LOGISTIC = parametric()
PARAMETRIC = [TMLE(LINEAR, cv=2), causal.DRLearner(LINEAR, outcome_model=LINEAR, cv=2)]


@pytest.mark.parametrize(("n", "d"), [(300, 8), (400, 60)])
@pytest.mark.parametrize("model", [CausalForest(20), CausalTree()], ids=repr)
def test_linear_confounding_leaves_no_bias(model, n, d):
    scores = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-2, 2, (n, d))
        risk = X[:, :4] @ [1, -1, 1, 1]
        model.set_params(random_state=seed).fit(
            X, risk + rng.normal(size=n), treatment=rng.random(n) < expit(risk / 3)
        )
        scores.append(model.ate_.estimate / model.ate_.stderr)
    assert abs(np.mean(scores)) < 0.7


@pytest.mark.parametrize(
    ("effect", "most_error"), [(lambda X: X @ [1, -1, 1, 1, 0], 0.35), (lambda X: 2.0 * (X[:, 0] > 0), 0.35)]
)
def test_pointwise_intervals_cover_slopes_and_steps(effect, most_error):
    shares, errors = [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        (X, new), treated = rng.uniform(-2, 2, (2, 1500, 5)), rng.random(1500) < 0.5
        forest = CausalForest(400, random_state=seed)
        forest.fit(X, X[:, 4] + treated * effect(X) + rng.normal(size=1500), treatment=treated)
        shares.append(covers(forest.predict_interval(new), effect(new)).mean())
        errors += [np.std(forest.predict(new) - effect(new)), np.std(forest.oob_prediction_ - effect(X))]
    assert np.mean(shares) > 0.9
    assert np.mean(errors) < most_error


@pytest.mark.parametrize("model", [CausalForest(100), CausalTree()], ids=repr)
def test_a_rare_subgroup_is_singled_out(model):
    rng = np.random.default_rng(0)
    X, treated = rng.random((8000, 3)), rng.random(8000) < 0.5
    inside = X[:, 1] > 0.97
    model.set_params(random_state=0).fit(X, 4 * treated * inside + rng.normal(size=8000), treatment=treated)
    assert model.predict(X[inside]).mean() == pytest.approx(4, abs=0.7)


def test_importances_put_a_useful_flag_before_noise():
    rng = np.random.default_rng(1)
    X, treated = np.c_[rng.normal(size=(2000, 2)), rng.integers(2, size=2000)], rng.random(2000) < 0.5
    forest = CausalForest(400, random_state=0).fit(
        X, treated * X[:, 2] + rng.normal(size=2000), treatment=treated
    )
    assert forest.feature_importances_[2] > 0.8


@pytest.mark.parametrize("amount", [1, 250])
@pytest.mark.parametrize(
    "model", [*PARAMETRIC, CausalForest(20), CausalTree()], ids=lambda m: type(m).__name__
)
def test_an_arm_without_events_is_no_evidence(model, amount):
    X, treated, y = np.random.default_rng(0).normal(size=(500, 2)), np.arange(500) < 50, np.arange(500) >= 480
    assert stats.fisher_exact([[0, 50], [20, 430]]).pvalue > 0.2
    model.set_params(random_state=0).fit(X, amount * y, treatment=treated, propensity=0.1)
    assert model.ate_.pvalue > 0.15


def test_an_arm_without_events_is_no_evidence_of_another_distribution():
    X, treated = np.random.default_rng(0).normal(size=(300, 2)), np.arange(300) < 60

    def pvalue(n_events):
        model = CausalForest(20, random_state=0).fit(X, np.arange(300) >= 300 - n_events, treatment=treated)
        return model.distributional_effect(n_resamples=199, random_state=0).pvalue

    assert stats.fisher_exact([[0, 60], [12, 228]]).pvalue > 0.1
    assert pvalue(12) > 0.05
    assert pvalue(60) < 0.01


@pytest.mark.filterwarnings("ignore::statblitz.causal.PositivityWarning")
def test_forty_rows_with_hardly_any_overlap_are_covered():
    entry = all_entries()["CausalForest.ate_, half of the propensities truncated"]
    assert entry.measure("small", 30).errors <= 0.1


@pytest.mark.filterwarnings("ignore::statblitz.causal.PositivityWarning")
@pytest.mark.parametrize(
    "model",
    [
        CausalForest(20),
        pytest.param(TMLE(cv=3), marks=pytest.mark.long),
        pytest.param(causal.CausalBART(causal.BARTRegressor(k=2, n_chains=1)), marks=pytest.mark.long),
    ],
    ids=repr,
)
def test_a_smoothed_propensity_does_not_hide_rows_that_one_arm_lacks(model):
    held = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = np.exp(0.6 * rng.normal(size=(1500, 2)))
        treated = rng.random(1500) < expit(3 - 3.5 * X[:, 0])
        y = 2 * np.log(X[:, 0]) + treated * X[:, 0] + rng.normal(size=1500)
        model.set_params(random_state=seed).fit(X, y, treatment=treated)
        held.append(covers(model.ate_.conf_int(), np.exp(0.18)))
    assert sum(held) >= 11


@pytest.mark.parametrize(
    ("effect", "share"),
    [(lambda X: np.sin(2 * X[:, 0]), 0.1), (lambda X: 2.0 * (X[:, 0] + X[:, 1] > X[:, 2]), 0.4)],
    ids=["wave among few treated", "oblique jump"],
)
def test_pointwise_intervals_allow_for_what_no_tree_follows(effect, share):
    held = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, treated = rng.normal(size=(1200, 5)), rng.random(1200) < share
        y = X[:, 1] + treated * effect(X) + rng.normal(size=1200)
        forest = CausalForest(600, random_state=seed).fit(X[:1000], y[:1000], treatment=treated[:1000])
        held.append(covers(forest.predict_interval(X[1000:]), effect(X[1000:])))
    assert np.mean(held) >= 0.88


def test_few_treated_clusters_get_the_degrees_of_freedom_of_welch():
    rng, groups = np.random.default_rng(0), np.arange(300) // 10
    y, treated = rng.normal(size=30)[groups] + rng.normal(size=300), groups < 3
    model = TMLE(LINEAR, cv=None).fit(np.ones((300, 1)), y, treatment=treated, groups=groups, propensity=0.1)
    assert model.ate_.df == pytest.approx((1 / 3 + 1 / 27) ** 2 / (1 / 3**2 / 2 + 1 / 27**2 / 26))
    means = y.reshape(30, 10).mean(axis=1)
    assert model.ate_.stderr == pytest.approx(np.hypot(stats.sem(means[:3]), stats.sem(means[3:])), rel=0.1)


def test_a_level_seen_once_has_no_error_and_is_not_the_reference():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": ["alone", *rng.choice(["b", "c"], 399)]})
    model = TMLE(LINEAR, random_state=0).fit(
        X, rng.normal(size=400), treatment=rng.random(400) < 0.5, propensity=0.5
    )
    table, scores = model.best_linear_projection(), pd.Series(model.scores_).groupby(X.site).mean()
    assert table.terms == ("intercept", "site=alone", "site=c")
    assert_allclose(table.estimate, [scores.b, scores.alone - scores.b, scores.c - scores.b])
    assert np.isnan(table.pvalue).tolist() == [False, True, False]
    assert "one row" in table.summary()


def test_bart_s_average_allows_for_a_small_noisy_arm():
    rng, treated = np.random.default_rng(0), np.arange(300) < 40
    y = np.where(treated, 4, 1) * rng.normal(size=300)
    chains = causal.BARTRegressor(20, n_chains=1, n_warmup=100, n_draws=400, thin=1)
    model = causal.CausalBART(chains, LOGISTIC, random_state=0).fit(np.ones((300, 1)), y, treatment=treated)
    assert model.ate_.stderr == pytest.approx(np.hypot(stats.sem(y[:40]), stats.sem(y[40:])), rel=0.15)


def test_distributions_are_compared_without_the_confounding_that_a_propensity_missed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    treated, y = rng.random(3000) < expit(np.sign(X[:, 0])), 3 * (X[:, 0] > 0) + rng.normal(size=3000)
    effect = CausalForest(4, propensity_model=LOGISTIC, random_state=0).fit(X, y, treatment=treated)
    found = effect.distributional_effect(n_resamples=99, random_state=0)
    assert found.pvalue > 0.05
    assert found.wasserstein < 0.1


@pytest.mark.parametrize(
    "outcome",
    [lambda x, e: 2 * x + e, lambda x, e: np.exp(x) * e, lambda x, e: 1.0 * (2 * x + e > 0)],
    ids=["mean", "spread", "flag"],
)
def test_the_scan_is_not_misled_by_a_binned_confounder(outcome):
    pvalues = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x, noise = rng.normal(size=(2, 4000))
        scan = TreatmentEffectSubsetScan(n_init=3, n_permutations=39, random_state=seed)
        pvalues.append(
            scan.fit(x[:, None], outcome(x, noise), treatment=rng.random(4000) < expit(1.5 * x)).pvalue_
        )
    assert np.sum(np.array(pvalues) <= 0.05) <= 1


def test_arguments_without_effect_are_refused():
    X, treated = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 2
    with pytest.raises(ValueError, match="propensity_model has no effect"):
        TMLE(LINEAR, LINEAR).fit(X, X[:, 0], treatment=treated, propensity=0.5)
    with pytest.raises(ValueError, match="takes no notice of groups"):
        causal.SuperLearner(cv=KFold(3)).fit(X, X[:, 0], groups=np.arange(60) // 3)


def test_ratings_with_a_ceiling_gain_no_edge():
    assert all_entries()["pc_algorithm"].measure("ties", 200).errors < 0.08
