"""Causal forests of rows that take several shares."""

import pickle
import subprocess
import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

import statblitz
from statblitz import distributed
from statblitz.causal import CausalForest
from statblitz.distributed import _causal
from statblitz.linear import LinearRegression

FOREST = CausalForest(200, random_state=0)


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def study(n=1600):
    """Sorted by the effect. One row has a town of its own."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": np.sort(rng.normal(size=n)), "b": rng.normal(size=n)})
    frame["town"] = ["far", *rng.choice(["north", "south"], n - 1)]
    frame["w"] = rng.random(n) < expit(frame["b"] / 2)
    return frame.assign(y=frame["b"] + frame["w"] * (1 + frame["a"]) + rng.normal(size=n))


def fit(frame, model=FOREST, parts=3, n_shares=4, **roles):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_causal, "_count_shares", lambda *_: n_shares)
        return distributed.fit(model, dd.from_pandas(frame, parts), "y", treatment="w", **roles)


def test_it_answers_as_a_forest_and_needs_no_dask(tmp_path):
    frame = study()
    model, local = fit(frame), clone(FOREST).fit(frame, "y", treatment="w")
    assert abs(model.ate_.estimate - local.ate_.estimate) < local.ate_.stderr / 2
    assert model.ate_.stderr == pytest.approx(local.ate_.stderr, rel=0.1)
    assert_array_equal(model.categories_[2], local.categories_[2])
    effects, (low, high) = model.predict(frame), model.predict_interval(frame).T
    assert np.mean((low < 1 + frame["a"]) & (1 + frame["a"] < high)) > 0.9
    assert_allclose((low + high) / 2, effects, atol=1e-12)
    assert_array_equal(fit(frame, parts=8).predict(frame), effects)
    assert_array_equal(distributed.predict(model, dd.from_pandas(frame, 2)).compute(), effects)
    explanation = model.shap_values(frame[:5], frame[::100])
    assert_allclose(explanation.base_values + explanation.values.sum(axis=1), effects[:5])
    assert model.feature_importances_.argmax() == 0
    for question in model.average_effect, model.oob_interval, model.calibration_test, model.balance_table:
        with pytest.raises(ValueError, match="did not fit in one worker"):
            question()
    statblitz.save(model, tmp_path / "model.zip")
    assert_array_equal(statblitz.load(tmp_path / "model.zip").predict(frame), effects)
    script = "import pickle, sys; sys.modules['dask'] = None; pickle.load(sys.stdin.buffer).ate_"
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(model), check=True)
    assert type(clone(model)) is CausalForest
    assert model.fit(frame, "y", treatment="w").average_effect().estimate == local.ate_.estimate


def test_the_bias_of_small_shares_does_not_add_up():
    """The mean of the shares' own estimates is over four errors from that with the true models."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(32_000, 6))
    base = 2 * np.sin(1.5 * X[:, 0]) + X[:, 1] * (X[:, 2] > 0)
    w, noise = rng.random(len(X)) < (chance := expit(base / 2)), rng.normal(size=len(X))
    best = 1 + np.mean((w / chance - ~w / (1 - chance)) * noise)
    ate = fit(pd.DataFrame(X).add_prefix("x").assign(w=w, y=base + w + noise), n_shares=16).ate_
    assert abs(ate.estimate - best) < ate.stderr


def test_groups_stay_whole_and_weights_count():
    rng, frame = np.random.default_rng(1), study(2400)
    school = rng.integers(240, size=len(frame))
    frame = frame.assign(school=[f"s{k}" for k in school], w=school % 2, weight=3.0 * (frame["a"] > 0))
    frame["y"] = frame["w"] * (1 + frame["a"]) + rng.normal(size=240)[school] + rng.normal(size=len(frame))
    frame["y"] = frame["y"].where(frame["weight"] > 0)
    roles = {"groups": "school", "sample_weight": "weight"}
    found, local = fit(frame, **roles).ate_, clone(FOREST).fit(frame, "y", treatment="w", **roles).ate_
    assert found.stderr == pytest.approx(local.stderr, rel=0.15)
    assert abs(found.estimate - local.estimate) < local.stderr
    assert found.df < 240
    assert fit(frame, parts=7, **roles).ate_.estimate == found.estimate


def test_arms_doses_and_models_that_go_by_name():
    rng, frame = np.random.default_rng(1), study()
    arm, dose = rng.choice(["high", "low", "none"], len(frame)), rng.normal(size=len(frame)) + frame["b"]
    noise = frame["b"] + rng.normal(size=len(frame)) / 4
    arms = frame.assign(w=arm, y=3 * (arm == "high") + (arm == "low") + noise)
    model = fit(arms, control="none", n_shares=2)
    assert (model.ate_.control, model.ate_.arms) == ("none", ("high", "low"))
    assert_allclose(model.ate_.estimate, [3, 1], atol=0.06)
    assert model.predict_interval(arms[:4]).shape == (4, 2, 2)
    explanation = model.shap_values(arms[:4])
    assert_allclose(explanation.base_values + explanation.values.sum(axis=1), model.predict(arms[:4]))
    by_name = make_pipeline(make_column_transformer(("passthrough", ["b"])), LinearRegression())
    forest = CausalForest(20, outcome_model=by_name, random_state=0)
    slope = fit(frame.assign(w=dose, y=2 * dose + noise), forest, n_shares=2).ate_
    assert slope.estimate == pytest.approx(2, abs=0.03)


def test_an_arm_too_rare_for_the_shares_is_named():
    frame = study().assign(w=np.r_[[2] * 6, np.arange(1594) % 2])
    with pytest.raises(ValueError, match=r"(?s)the arm 2 of treatment.*In one share"):
        fit(frame)
    with pytest.raises(ValueError, match=r'the arms \[0, 1\].*treatment_type="dose"'):
        fit(study().assign(w=np.r_[0.5, np.arange(1599) % 2]))
