import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC

from statblitz.causal import TMLE, SuperLearner
from statblitz.forest import RandomForestRegressor
from statblitz.linear import LinearRegression
from tests.causal.samples import coverage, linear_study, parametric, share_covered
from tests.shared_data import read_reference, read_table


def test_nhefs_equals_r():
    reference, table = (
        read_reference("tmle_nhefs"),
        read_table("causal/nhefs.csv.gz").dropna(subset="wt82_71"),
    )
    numbers = table[["age", "smokeintensity", "smokeyrs", "wt71"]]
    factors = table[["sex", "race", "education", "exercise", "active"]].astype(str)
    X = pd.concat([numbers, (numbers**2).add_suffix("2"), factors], axis=1)
    linear, logistic = parametric()
    weight, death = (
        TMLE(model, logistic, cv=None, truncation=0.01).fit(X, table[y], treatment=table.qsmk)
        for model, y in ((linear, "wt82_71"), (logistic, "death"))
    )
    for fit, case in zip((weight, death), reference["cases"], strict=True):
        assert_allclose([fit.ate_.estimate, fit.ate_.stderr], [case["ate"], case["se"]], atol=1e-3)
        assert_allclose(fit.ate_.conf_int(), case["ci"], atol=1e-3)
    ratios = [death.risk_ratio_.estimate, death.odds_ratio_.estimate]
    assert_allclose(ratios, [case["risk_ratio"], case["odds_ratio"]], atol=1e-3)
    names = {"unadjusted": "difference_in_means", "ipw": "ipw_hajek", "plug_in": "g_formula", "aipw": "aipw"}
    for ours, theirs in names.items():
        assert weight.estimates_[ours].estimate == pytest.approx(
            reference["plain_estimators"][theirs], abs=1e-5
        )


def test_saturated_propensity_gives_the_stratified_estimates():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=600)
    treated = rng.random(600) < 0.3 + 0.4 * x
    y = rng.random(600) < 0.2 + 0.3 * x * treated + 0.1 * x
    fit = TMLE(DummyClassifier(), parametric()[1], cv=None).fit(x[:, None], y, treatment=treated)
    risks = np.array([[y[(x == v) & (treated == a)].mean() for v in x] for a in (0, 1)])
    assert_allclose([mean.estimate for mean in fit.means_], risks.mean(axis=1))
    assert fit.att_.estimate == pytest.approx((risks[1] - risks[0])[treated].mean())
    assert fit.estimates_["matching"].estimate == pytest.approx(fit.ate_.estimate)
    assert fit.scores_.mean() == pytest.approx(fit.ate_.estimate, abs=1e-12)


def test_ratios_without_covariates_have_the_errors_of_a_two_by_two_table():
    y, treated = np.repeat([1, 0, 1, 0], [30, 70, 10, 90]), np.repeat([1, 0], 100)
    fit = TMLE(*[parametric()[1]] * 2, cv=None).fit(np.ones((200, 1)), y, treatment=treated)
    assert_allclose([fit.risk_ratio_.estimate, fit.odds_ratio_.estimate], [3, 27 / 7])
    variances = np.array([1 / 30 + 1 / 10 - 2 / 100, 1 / 30 + 1 / 70 + 1 / 10 + 1 / 90]) * 200 / 199
    assert_allclose([fit.risk_ratio_.stderr, fit.odds_ratio_.stderr], np.sqrt(variances))
    assert fit.risk_ratio_.conf_int().prod() == pytest.approx(9)
    assert "odds ratio" in fit.summary()


def test_an_arm_without_events_has_no_ratio():
    X, y, treated = linear_study()
    fit = TMLE(*parametric(), cv=None).fit(X, treated & (y > 2), treatment=treated)
    assert fit.risk_ratio_ is fit.odds_ratio_ is None
    assert 0 <= fit.means_[0].estimate < 1e-9


@pytest.mark.parametrize(("outcome", "propensity"), [(1, 0), (0, 1), (0, 0)])
def test_one_right_model_is_enough(outcome, propensity):
    X, y, treated = linear_study(n=40_000)
    y -= treated * X[:, 0]
    linear, logistic = parametric()
    fit = TMLE(
        linear if outcome else DummyRegressor(), logistic if propensity else DummyClassifier(), random_state=0
    )
    fit.fit(X, y, treatment=treated)
    for effect in (fit.ate_, fit.att_):
        assert (abs(effect.estimate - 2) < 0.05) == bool(outcome or propensity)


def test_intervals_cover_with_parametric_models():
    X, _, treated = linear_study(n=10**6)
    att, hits = 2 + X[treated, 0].mean(), []
    for seed in range(300):
        X, y, treated = linear_study(seed)
        fit = TMLE(*parametric(), cv=None).fit(X, y, treatment=treated)
        effects = (fit.ate_, 2), (fit.att_, att), (fit.estimates_["matching"], 2)
        hits.append([share_covered(effect.conf_int(), truth) for effect, truth in effects])
    ate, att, matching = np.mean(hits, axis=0)
    assert 0.92 <= ate <= 0.98
    assert min(att, matching) >= 0.92


def test_cross_fitting_keeps_the_interval_of_a_forest_wide():
    forest = RandomForestRegressor(20)
    crossed, naive = (coverage(TMLE(forest, parametric()[1], cv=cv), 3) for cv in (5, None))
    assert crossed["stderr"] > 1.3 * naive["stderr"]


def test_outcomes_missing_at_random_are_corrected_for():
    X, y, treated = linear_study(n=40_000)
    y[np.random.default_rng(1).random(len(y)) > expit(1 + 1.5 * X[:, 0] - treated)] = np.nan
    logistic, seen = parametric()[1], ~np.isnan(y)
    model = TMLE(DummyRegressor(), logistic, missingness_model=logistic, random_state=0)
    assert model.fit(X, y, treatment=treated).ate_.estimate == pytest.approx(2, abs=0.1)
    assert model.fit(X[seen], y[seen], treatment=treated[seen]).ate_.estimate > 2.2


def test_copies_in_one_cluster_add_no_precision():
    X, y, treated = linear_study()
    model, rows = TMLE(*parametric(), cv=None, truncation=0.01), np.repeat(np.arange(400), 3)
    single = model.fit(X, y, treatment=treated).ate_
    tripled = model.fit(X[rows], y[rows], treatment=treated[rows], groups=rows.astype(str)).ate_
    assert_allclose(tripled.conf_int(), single.conf_int(), rtol=1e-6)
    memoriser = model.set_params(outcome_model=KNeighborsRegressor(1), cv=5, random_state=0)
    assert memoriser.fit(X[rows], y[rows], treatment=treated[rows], groups=rows).ate_.stderr > single.stderr


def test_matching_equals_brute_force():
    X, y, treated = linear_study()
    fit = TMLE(*parametric(), cv=None).fit(X, y, treatment=treated)
    distances = np.abs(np.subtract.outer(*[logit(fit.propensity_)] * 2))
    matches = np.where(treated[:, None] == treated, np.inf, distances).argmin(axis=1)
    assert fit.estimates_["matching"].estimate == pytest.approx(np.mean((2 * treated - 1) * (y - y[matches])))


def test_bounds_must_hold_the_outcome():
    X, y, treated = linear_study()
    with pytest.raises(ValueError, match="outcome_bounds must contain y"):
        TMLE(outcome_bounds=(0, 1)).fit(X, y, treatment=treated)


def test_default_models_remove_confounding():
    assert coverage(TMLE(cv=2), 1)["average"] == 1


def test_super_learner_weights_minimise_the_cross_validated_error():
    X, y, _ = linear_study()
    y += np.sin(4 * X[:, 2])
    models = [DummyRegressor(), LinearRegression(), KNeighborsRegressor(3), KNeighborsRegressor(20)]
    fit = SuperLearner(models, cv=KFold(4)).fit(X, y)
    held_out = np.column_stack([cross_val_predict(model, X, y, cv=KFold(4)) for model in models])
    best = minimize(
        lambda w: np.mean((held_out @ w - y) ** 2),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-14,
    ).x
    assert_allclose(list(fit.weights_.values()), best, atol=1e-5)
    assert_allclose(list(fit.cv_risks_.values()), np.mean((held_out.T - y) ** 2, axis=1))
    assert_allclose(fit.predict(X), best @ [model.fit(X, y).predict(X) for model in models], atol=1e-4)


def test_super_learner_classifies_with_a_class_of_one_row():
    X = linear_study()[0]
    labels = np.where(X[:, 0] > 0, "up", "down")
    labels[0] = "odd"
    fit = SuperLearner(task="classification", random_state=0).fit(X, labels)
    assert fit.score(X, labels) > 0.98
    assert_allclose(fit.predict_proba(X).sum(axis=1), 1)
    assert not hasattr(SuperLearner(), "predict_proba")
    with pytest.raises(ValueError, match="has no predict_proba"):
        SuperLearner([SVC()], task="classification").fit(X, labels)
