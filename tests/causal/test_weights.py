"""Sampling weights in every estimator of treatment effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from statblitz import causal
from tests.causal.samples import linear_study, parametric
from tests.causal.test_estimators import MODELS, SCAN

LINEAR, LOGISTIC = parametric()
X, y, treated = linear_study()
counts = np.random.default_rng(1).integers(4, size=400)
ALL = [*MODELS, causal.InstrumentalForest(20), causal.PartiallyLinearDML(), causal.PolicyTree()]


def fit(model, X, y, treated, weights):
    more = {"instrument": treated} if isinstance(model, causal.InstrumentalForest) else {}
    return clone(model).set_params(random_state=0).fit(X, y, treatment=treated, sample_weight=weights, **more)


def answer(model):
    return 1.0 * model.predict(X) if hasattr(model, "predict") else model.ate_.conf_int()


@pytest.mark.parametrize("model", ALL, ids=lambda model: type(model).__name__)
def test_their_scale_and_rows_of_weight_zero_do_not_matter(model):
    kept, wild = counts > 0, np.where(counts > 0, 1, np.nan)
    found = fit(model, X + 1e9 * ~kept[:, None], y * wild, treated * wild, counts * 2.0**-40)
    assert_array_equal(answer(found), answer(fit(model, X[kept], y[kept], treated[kept], counts[kept])))
    if hasattr(found, "scores_"):
        assert_array_equal(np.isnan(found.scores_), ~kept)
    with pytest.raises(ValueError, match="sample_weight must not be negative"):
        fit(model, X, y, treated, counts - 1)


@pytest.mark.parametrize(
    "model",
    [
        causal.TMLE(LINEAR, LOGISTIC, cv=None, truncation=0.01),
        causal.PartiallyLinearDML(make_pipeline(FunctionTransformer(), LINEAR), LOGISTIC, cv=None),
        causal.SLearner(LINEAR),
        causal.TLearner(LINEAR),
        causal.DRLearner(LINEAR, outcome_model=LINEAR, propensity_model=LOGISTIC, cv=None, truncation=0.01),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings(
    "ignore::statblitz.causal.PositivityWarning"
)  # forests learn repeated rows by heart
def test_integer_weights_are_repeats(model):
    def estimates(model, repeats):
        found = [model.predict(X)] if hasattr(model, "predict") else [model.sensitivity().robustness_value]
        if hasattr(model, "average_effect"):
            found += [
                model.average_effect(population=name).estimate for name in ("all", "treated", "overlap")
            ]
            found += [model.best_linear_projection().estimate]
            curve = model.targeting_curve(X[:, 0].repeat(repeats))
            found += [curve.autoc.estimate, curve.qini.estimate, curve.toc]
        found += [each.estimate for each in getattr(model, "estimates_", {}).values()]
        return np.hstack(found)

    repeated = fit(model, X.repeat(counts, axis=0), y.repeat(counts), treated.repeat(counts), None)
    assert_allclose(estimates(fit(model, X, y, treated, counts), 1), estimates(repeated, counts), atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        causal.CausalForest(100),
        causal.CausalTree(),
        causal.InstrumentalForest(100),
        causal.PartiallyLinearDML(),
        causal.TMLE(cv=2),
        causal.CausalBART(causal.BARTRegressor(20, n_chains=1, n_warmup=100, n_draws=50), LOGISTIC),
        causal.TLearner(KNeighborsRegressor(100)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_they_undo_sampling_by_a_cause_that_x_lacks(model):
    rng = np.random.default_rng(0)
    X, (rare, treated) = rng.normal(size=(1500, 2)), rng.random((2, 1500)) < 0.5
    model = fit(model, X, 5 * treated * rare + rng.normal(size=1500), treated, np.where(rare, 1, 4))
    if hasattr(model, "predict"):
        assert model.predict(X).mean() == pytest.approx(1, abs=0.3)
    if hasattr(model, "ate_"):
        assert model.ate_.estimate == pytest.approx(1, abs=0.25)


def test_a_model_that_takes_the_frame_gets_the_rows_of_positive_weight():
    frame, by_name = pd.DataFrame(X, columns=list("abc")), FunctionTransformer(lambda X: X[["a", "b", "c"]])
    found = fit(causal.TLearner(make_pipeline(by_name, LINEAR)), frame, y, treated, counts).predict(frame)
    assert_allclose(found, answer(fit(causal.TLearner(LINEAR), X, y, treated, counts)))


def test_distributions_and_balance_are_those_of_repeated_rows():
    known, model = {"propensity": 0.5}, causal.TMLE(LINEAR, cv=None)
    weighted = clone(model).fit(X, y, treatment=treated, sample_weight=counts, **known)
    model.fit(X.repeat(counts, axis=0), y.repeat(counts), treatment=treated.repeat(counts), **known)
    found, expected = (each.distributional_effect(n_resamples=2) for each in (weighted, model))
    assert_allclose([found.ks, *found.quantile_effects], [expected.ks, *expected.quantile_effects])
    assert_allclose(weighted.balance_table().weighted, model.balance_table().weighted, rtol=0.01)


def test_the_scan_follows_the_weights():
    rng = np.random.default_rng(0)
    X, treated = rng.integers(4, size=(2000, 2)), rng.random(2000) < 0.5
    y = (
        rng.normal(size=2000)
        + 2 * treated * (X[:, 0] == 0) * (X[:, 1] == 0)
        + 2 * treated * (X[:, 0] == 3) * (X[:, 1] == 3)
    )
    for corner in (0, 3):
        scan = fit(clone(SCAN).set_params(n_bins=4), X, y, treated, 1 + 9 * (X[:, 0] == corner))
        assert scan.rule_ == f"x0 = {corner} and x1 = {corner}"
