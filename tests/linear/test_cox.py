"""Cox's model against R's survival package and brute force."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.model_selection import PredefinedSplit

from statblitz.linear import GLM, CoxRegression, CoxRegressionCV, glm_path
from tests.linear import r_glm
from tests.oracles.glm import partial_likelihood, sample

R = json.loads(r_glm.ANSWERS.read_text())
TIES = pytest.mark.parametrize("ties", ["efron", "breslow"])


@TIES
def test_coxph_with_intervals_strata_and_weights(ties):
    X, y, weights, _, strata = r_glm.intervals()
    labels = np.array(["north", "east", "south"])[strata]
    model = CoxRegression(ties=ties).fit(X, y, weights, strata=labels)
    assert_allclose(model.coef_, R[ties]["coefs"], atol=1e-7)
    curves = model.predict_survival_function(X[:3], [2, 5.5, 9], strata=labels[:3])
    assert_allclose(curves.ravel(), R[ties]["curves"], atol=1e-7)
    assert model.score(X, y, weights, strata=labels) == pytest.approx(R[ties]["concordance"])


@TIES
def test_a_penalised_fit_meets_the_kkt_conditions(ties):
    X, y, weights, offset, strata = r_glm.intervals()
    coef = CoxRegression(0.05, ties=ties).fit(X, y, weights, offset=offset, strata=strata).coef_
    slopes = approx_fprime(
        coef, lambda b: partial_likelihood(y, X @ b + offset, weights, strata, ties) / weights.sum()
    )
    assert 0 < np.count_nonzero(coef) < 8
    assert_allclose(slopes[coef != 0], -0.05 * np.sign(coef[coef != 0]), atol=2e-6)
    assert np.abs(slopes).max() < 0.05 + 2e-6


def test_matched_pairs_are_a_logistic_model_of_their_differences():
    rng = np.random.default_rng(0)
    differences, sets = rng.normal(size=(200, 6)) + 0.5, 100 * rng.normal(size=(200, 6))
    X, y = np.vstack([sets + differences, sets]), (np.ones(400), np.arange(400) < 200)
    expected = (
        GLM("binomial", 0.04, fit_intercept=False).fit(np.vstack([differences, -differences]), y[1]).coef_
    )
    assert_allclose(CoxRegression(0.02).fit(X, y, strata=np.arange(400) % 200).coef_, expected, atol=1e-6)


def test_splitting_a_row_into_intervals_changes_nothing():
    X, y, *_ = sample("cox")
    middles, zeros = y[:, 0] / 2, np.zeros(len(y))
    pieces = np.vstack([np.c_[zeros, middles, zeros], np.c_[middles, y]])
    assert_allclose(
        CoxRegression().fit(np.vstack([X, X]), pieces).coef_, CoxRegression().fit(X, y).coef_, atol=1e-7
    )


def test_late_entries_of_far_greater_risk_cost_no_digits():
    X, y, *_ = sample("cox")
    late = np.c_[np.full(len(y), 1e3), y[:, 0] + 1e3, y[:, 1]]
    both, offset = np.vstack([np.c_[np.zeros(len(y)), y], late]), np.repeat([0, 60], len(y))
    assert_allclose(
        CoxRegression().fit(np.vstack([X, X]), both, offset=offset).coef_,
        CoxRegression().fit(X, y).coef_,
        atol=1e-7,
    )


def test_the_forms_of_y_agree():
    X, y, *_ = sample("cox")
    times, events = y[:, 0], y[:, 1] > 0
    forms = [
        (times, events),
        y.tolist(),
        pd.DataFrame({"days": pd.to_timedelta(times, "D"), "died": events}),
        np.array(list(zip(events, times, strict=True)), [("status", "?"), ("time", "f8")]),
        np.array(list(zip(times, events, strict=True)), [("time", "f8"), ("status", "?")]),
    ]
    for form in forms:
        assert_allclose(CoxRegression().fit(X, form).coef_, CoxRegression().fit(X, y).coef_)


def test_without_columns_the_hazard_is_nelson_and_aalens():
    X, y, *_ = sample("cox")
    model = CoxRegression(alpha=10, ties="breslow").fit(X, y)
    jumps = [y[y[:, 0] == time, 1].sum() / (y[:, 0] >= time).sum() for time in model.unique_times_]
    assert_allclose(model.predict_cumulative_hazard_function(X[:1])[0], np.cumsum(jumps))
    assert model.predict_survival_function(X[:1], [-1, 0]).tolist() == [[1, 1]]
    assert model.score(X, y) == 0.5
    assert len(model.plot_survival(X[:3]).lines) == 3


def test_curves_survive_columns_far_from_zero():
    X, y, *_ = sample("cox")
    far, near = (
        CoxRegression().fit(X + shift, y).predict_survival_function(X[:5] + shift) for shift in (1e5, 0)
    )
    assert_allclose(far, near, atol=1e-7)


def test_concordance_counts_every_pair():
    X, y, weights, _ = sample("cox")
    model = CoxRegression(0.3).fit(X := X.round(), y)
    (times, events), risks = y.T, model.predict(X)
    outlives = (times > times[:, None]) | ((times == times[:, None]) & (events == 0))
    pairs = np.outer(weights * events, weights) * outlives
    assert model.score(X, y, weights) == pytest.approx(
        np.average((1 + np.sign(risks[:, None] - risks)) / 2, weights=pairs)
    )


@TIES
def test_a_fold_is_charged_what_it_adds_to_the_partial_likelihood(ties):
    X, y, weights, offset, strata = r_glm.intervals()
    model = CoxRegressionCV(ties=ties, alphas=r_glm.ALPHAS, cv=PredefinedSplit(r_glm.FOLDS), tol=1e-7)
    errors = model.fit(X, y, weights, offset=offset, strata=strata).deviance_path_[:, 0]
    train = r_glm.FOLDS > 0
    path = glm_path(
        X[train],
        y[train],
        "cox",
        alphas=r_glm.ALPHAS,
        ties=ties,
        tol=1e-7,
        sample_weight=weights[train],
        offset=offset[train],
        strata=strata[train],
    )
    added = [
        partial_likelihood(y, s, weights, strata, ties)
        - partial_likelihood(y[train], s[train], weights[train], strata[train], ties)
        for s in path.predict(X, offset=offset).T
    ]
    assert_allclose(np.diff(errors), 2 * np.diff(added) / weights[~train].sum(), atol=1e-5)


def test_strata_go_by_name():
    X, y, *_, strata = r_glm.intervals()
    frame = pd.DataFrame(X).add_prefix("x").assign(site=np.array(list("abc"))[strata])
    named, plain = CoxRegression().fit(frame, y, strata="site"), CoxRegression().fit(X, y, strata=strata)
    assert_allclose(named.predict_survival_function(frame), plain.predict_survival_function(X, strata=strata))
    assert named.score(frame, y) == pytest.approx(plain.score(X, y, strata=strata))
    with pytest.raises(ValueError, match="'d' was not seen"):
        named.predict_survival_function(frame.assign(site="d"))
    with pytest.raises(ValueError, match="with strata, so it needs them"):
        plain.predict_survival_function(X)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: y * [1, 0], "no event"),
        (lambda y: y[:, ::-1], "1 for an event and 0 for none"),
        (lambda y: y + np.array([0, 1]), "1 for an event and 0 for none"),
        (lambda y: np.c_[y[:, 0], y], "a start before each stop: row 0"),
        (lambda y: np.c_[y, y], r"\(time, event\) or \(start, stop, event\), got 4"),
        (lambda y: y * [np.nan, 1], "y contains NaN"),
    ],
)
def test_errors_name_their_cause(change, message):
    X, y, *_ = sample("cox")
    with pytest.raises(ValueError, match=message):
        CoxRegression().fit(X, change(y))
