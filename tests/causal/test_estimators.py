"""The contracts of the estimators that need a treatment, and the meta-learners."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from statblitz import causal
from statblitz.linear import ElasticNet, Lasso, LinearRegression
from tests.causal.samples import linear_study, parametric

LINEAR, LOGISTIC = parametric()
BART = causal.BARTRegressor(10, n_chains=1, n_warmup=50, n_draws=20, thin=1)
SCAN = causal.TreatmentEffectSubsetScan(n_permutations=9, n_bins=2)
MODELS = [
    causal.TMLE(LINEAR, LOGISTIC, cv=2),
    causal.CausalForest(20),
    causal.CausalTree(),
    causal.CausalBART(BART, LOGISTIC),
    causal.SLearner(LINEAR),
    causal.TLearner(LINEAR),
    causal.DRLearner(LINEAR, outcome_model=LINEAR, propensity_model=LOGISTIC, cv=2),
    SCAN,
]
X, y, treated = linear_study()
X, y = np.round(16 * X) / 16, np.round(16 * y) / 16


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param).set_params(random_state=0)


def answer(model, X, y=None):
    if y is not None:
        model.fit(X, y, treatment=treated)
    return 1.0 * model.predict(X) if hasattr(model, "predict") else model.scores_


@pytest.mark.parametrize("factor", [2.0**-30, 2.0**30])
def test_offsets_and_units_do_not_matter(model, factor):
    unit = 1 if isinstance(model, type(SCAN)) else factor
    moved = answer(model, (X + 1.7e9) * factor, (y + 1.7e9) * factor)
    assert_allclose(moved / unit, answer(model, X, y), atol=1e-4)


def test_layouts_agree_and_input_is_not_kept(model):
    expected, other = answer(model, X, y), np.asfortranarray(X, np.float32)
    assert_allclose(answer(model, other, y), expected, atol=1e-5)
    stored = pickle.dumps(model)
    other[:] = 0
    assert pickle.dumps(model) == stored


def test_frames_with_text_and_gaps_survive_pickling(model):
    columns = {
        "dose": np.where(X[:, 2] > 1, np.nan, X[:, 0]),
        "site": [None if v > 1.2 else "north" if v > 0 else "south" for v in X[:, 1]],
    }
    expected = answer(model, pd.DataFrame(columns), y)
    assert np.isfinite(expected).all()
    assert_array_equal(answer(model, pl.DataFrame(columns), y), expected)
    assert_array_equal(answer(pickle.loads(pickle.dumps(model)), pl.DataFrame(columns)), expected)
    if hasattr(model, "predict"):
        assert np.isfinite(model.predict(pd.DataFrame(columns).assign(site="new"))).all()
        with pytest.raises(ValueError, match="order"):
            model.predict(pd.DataFrame(columns)[["site", "dose"]])


@pytest.mark.parametrize("constant", [0, 0.1])
def test_a_constant_outcome_has_no_effect(model, constant):
    if not isinstance(model, type(SCAN)):
        assert_allclose(answer(model, X, 0 * y + constant), 0, atol=1e-12)


def test_bad_parameters_are_named(model):
    for name in set(model.get_params(deep=False)):
        for bad in ("nonsense", np.nan):
            with pytest.raises(ValueError, match=name):
                answer(clone(model).set_params(**{name: bad}), X, y)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"treatment": 0 * y}, "Nobody is treated"),
        ({"treatment": 0 * y + 1}, "Everybody is treated"),
        ({"treatment": np.arange(400) == 0}, "treated arm has 1"),
        ({"treatment": np.where(treated, 1, np.nan)}, "has nan"),
        ({"treatment": np.where(treated, "drug", "placebo")}, "Pass a comparison"),
        ({"treatment": treated[1:]}, "treatment must have shape"),
        ({"y": np.where(treated, np.inf, y)}, "infinity"),
        ({"y": np.where(treated, np.nan, y)}, "y is missing|treated arm has 0"),
        ({"X": np.where(X > 1, np.inf, X)}, "inf"),
    ],
)
def test_bad_data_is_refused_and_loses_nothing(model, change, message):
    expected = answer(model, X, y)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y, "treatment": treated} | change)
    assert_array_equal(answer(model, X), expected)


@pytest.mark.parametrize(
    "model",
    [causal.TMLE(cv=2), *MODELS[1:3], causal.CausalBART(BART), *MODELS[4:6], causal.DRLearner(cv=2)],
    ids=repr,
)
def test_no_overlap_is_reported(model):
    with pytest.warns(causal.PositivityWarning, match=r"\d\d\.\d% of the propensities were truncated"):
        clone(model).set_params(random_state=0).fit(X, y, treatment=X[:, 0] > 0)


def test_use_before_fit_is_refused(model):
    with pytest.raises(NotFittedError):
        model.predict(X) if hasattr(model, "predict") else model.summary()


@pytest.mark.parametrize("learner", [causal.SLearner, causal.TLearner])
def test_linear_learners_equal_separate_regressions(learner):
    fit = learner(LinearRegression()).fit(X, y, treatment=treated)
    one, zero = (np.linalg.pinv(np.c_[np.ones(400), X][arm]) @ y[arm] for arm in (treated, ~treated))
    assert_allclose([fit.intercept_, *fit.coef_], one - zero)


@pytest.mark.parametrize("penalised", [Lasso(0.15), ElasticNet(0.2, l1_ratio=0.7)])
def test_the_doubly_robust_learner_finds_a_sparse_effect(penalised):
    X, y, treated = linear_study(n=4000)
    model = causal.DRLearner(penalised, outcome_model=LINEAR, propensity_model=LOGISTIC, random_state=0)
    model.fit(X, y + np.sin(3 * X[:, 1]), treatment=treated)
    assert np.flatnonzero(model.coef_).tolist() == [0]
    assert_allclose([model.intercept_, model.ate_.estimate], 2, atol=0.12)
