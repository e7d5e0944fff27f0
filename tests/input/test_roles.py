"""Columns with a role, in the causal and choice models and on Dask."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from statblitz import causal, choice, distributed, kernels, linear, transfer
from statblitz.forest import RandomForestRegressor
from tests.input.frames import LIBRARIES, every_kind

RNG = np.random.default_rng(0)
STUDY = every_kind(600)[["amount", "text", "region"]]
STUDY["drug"] = RNG.random(600) < np.where(STUDY.text == "a", 0.7, 0.3)
STUDY["y"] = 2 * STUDY.drug + STUDY.amount + 3 * (STUDY.text == "a") + RNG.normal(size=600) / 10


def by_name(model, *numbers, **options):
    steps = (OneHotEncoder(drop="first"), ["text"]), (StandardScaler(), ["amount", *numbers])
    return make_pipeline(make_column_transformer(*steps, **options), model)


@pytest.mark.parametrize("library", ["pandas in seconds", "polars"])
@pytest.mark.parametrize("listed", [[], ["drug"], ["treatment"]])
def test_nuisance_pipelines_name_columns(library, listed):
    model = causal.TMLE(by_name(LinearRegression(), *listed), by_name(LogisticRegression()), random_state=0)
    model.fit(LIBRARIES[library](STUDY), "y", treatment="drug")
    assert_allclose([model.ate_.estimate, model.estimates_["plug_in"].estimate], 2, atol=0.03)


@pytest.mark.parametrize(
    "model",
    [
        causal.SLearner(by_name(LinearRegression(), "drug")),
        causal.TLearner(causal.SuperLearner([by_name(LinearRegression())])),
        causal.DRLearner(
            by_name(LinearRegression()), outcome_model=LinearRegression(), propensity_model=linear.Ridge()
        ),
        causal.CausalForest(40, outcome_model=by_name(LinearRegression())),
        causal.TLearner(make_pipeline(FunctionTransformer(lambda X: X[:, :3]), LinearRegression())),
    ],
    ids=lambda model: type(model).__name__,
)
def test_effects_from_pipelines(model):
    model.set_params(random_state=0).fit(STUDY, "y", treatment="drug")
    assert_allclose(model.predict(STUDY[::-1][:50]).mean(), 2, atol=0.1)


def test_a_single_model_must_see_the_treatment():
    with pytest.raises(ValueError, match="leaves out the column 'drug'"):
        causal.SLearner(by_name(LinearRegression())).fit(STUDY, "y", treatment="drug")


def test_a_plain_model_gets_indicators_for_numbered_categories():
    frame = STUDY[["region", "drug"]].assign(y=1.0 * STUDY.drug * (STUDY.region == 2))
    model = causal.TLearner(LinearRegression()).fit(frame, "y", treatment="drug")
    assert_allclose(model.predict(frame), frame.region == 2, atol=1e-9)


def test_a_trial_needs_no_covariates():
    model = causal.TMLE(linear.Ridge(), cv=None).fit(
        STUDY[["y", "drug"]], "y", treatment="drug", propensity=0.5
    )
    assert_allclose(model.ate_.estimate, STUDY.y[STUDY.drug].mean() - STUDY.y[~STUDY.drug].mean())


def test_paired_variables_keep_one_order():
    for test in kernels.hsic, kernels.distance_correlation:
        with pytest.raises(ValueError, match="different orders"):
            test(STUDY.amount, STUDY.y.sort_values())
    assert kernels.hsic(STUDY.amount, STUDY.y.set_axis(STUDY.index + 1)) == kernels.hsic(
        STUDY.amount, STUDY.y
    )


def test_a_score_takes_names_and_a_refit_forgets_them():
    model = linear.Ridge().fit(STUDY, "y")
    assert model.score(STUDY, "y") == model.score(STUDY, STUDY.y) > 0.99
    with pytest.raises(ValueError, match="unseen at fit time:\n- y"):
        model.fit(STUDY.drop(columns="y"), STUDY.y).predict(STUDY)


def test_weights_reach_a_pipeline_when_metadata_is_routed():
    X = RNG.normal(size=(80, 2))

    def coefs(*steps):
        return (
            transfer.ImportanceWeighting(make_pipeline(*steps))
            .fit(X, X[:, 0] ** 2, X_target=X + 0.3)
            .estimator_[-1]
            .coef_
        )

    expected = coefs(StandardScaler(), linear.Ridge())
    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(coefs(StandardScaler(), linear.Ridge()), expected)
        asking = (
            StandardScaler().set_fit_request(sample_weight=False),
            linear.Ridge().set_fit_request(sample_weight=True),
        )
        assert_allclose(coefs(*asking), expected)


def trips():
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.uniform(1, 3, (300, 3)), columns=["bus", "car", "train"])
    wide["mode"] = (rng.gumbel(size=(300, 3)) - wide).idxmax(axis=1)
    wide = wide.assign(
        name=np.arange(300).astype(str), age=np.where(wide.bus > 2, np.nan, wide.car), w=np.arange(300) % 3
    )
    long = choice.wide_to_long(
        wide, {"cost": {mode: mode for mode in ("bus", "car", "train")}}, choice="mode"
    )
    return long.assign(open=long.chosen | (rng.random(900) < 0.8))


def test_choice_takes_a_long_table_with_its_other_columns():
    long, roles = trips(), {"situation": "situation", "available": "open", "sample_weight": "w"}
    model = choice.MultinomialLogit().fit(long, "chosen", **roles)
    assert model.terms_ == ["alternative[car]", "alternative[train]", "cost"]
    assert model.unused_columns_ == ["name", "age"]
    assert "name, age" in model.summary()
    plain = choice.MultinomialLogit(constants=True).fit(
        long.drop(columns=["name", "age"]), "chosen", alternative="alternative", **roles
    )
    assert_allclose(model.coef_, np.roll(plain.coef_, -1))
    probabilities = model.predict_proba(long)
    assert_allclose(probabilities.reshape(-1, 3).sum(axis=1), 1)  # also where the weight was 0
    assert_allclose(model.predict_proba(long.drop(columns=["w", "age"])), probabilities)
    with pytest.raises(ValueError, match="available was the column 'open'"):
        model.predict_proba(long.drop(columns="open"))
    assert model.predict_proba(long.drop(columns="open"), available=None).min() > 0


def test_constants_alone_are_the_log_shares():
    long = trips()[["situation", "alternative", "chosen"]]
    model = choice.MultinomialLogit(constants=True).fit(
        long, "chosen", situation="situation", alternative="alternative"
    )
    counts = long.groupby("alternative").chosen.sum().to_numpy()
    assert_allclose(model.coef_, np.log(counts[1:] / counts[0]))


def partitioned():
    """Sorted, so that no partition has every level, and most have nothing in one column."""
    frame = every_kind(400)[["amount", "stamp", "text", "site", "region"]].sort_values(
        "region", ignore_index=True
    )
    return frame.assign(y=frame.amount + 3 * (frame.region == 2) + frame.stamp.dt.day / 10)


@pytest.mark.parametrize(
    "model",
    [linear.Ridge(), linear.Lasso(0.01, standardize=True, penalty_factor={"site": 0}, tol=1e-10)],
    ids=repr,
)
@pytest.mark.parametrize("known", [True, False])
def test_dask_has_one_schema(model, known):
    frame = partitioned()
    parts = dd.from_pandas(frame if known else frame.astype({"region": int}), npartitions=7)
    parts = parts if known else parts.astype({"region": "category"})
    fitted = distributed.fit(model, parts, "y")
    assert fitted.terms_ == model.fit(frame, "y").terms_
    assert_allclose(distributed.predict(fitted, parts).compute(), model.predict(frame), atol=1e-5)


def test_a_number_that_most_shares_lack_stays_a_number(monkeypatch):
    monkeypatch.setattr("statblitz.distributed._shares.task_memory", lambda: 1e5)
    frame = partitioned().assign(v=np.r_[np.tile([1.0, 9.0], 4), np.full(392, np.nan)])
    forest = distributed.fit(
        RandomForestRegressor(8, random_state=0), dd.from_pandas(frame, npartitions=9), "y"
    )
    assert {j: levels.tolist() for j, levels in forest.categories_.items()} == {
        2: ["a", "b", "c"],
        3: ["north", "east", "west"],
        4: [1, 2, 3],
    }
    assert forest.score(frame, "y") > 0.8


@pytest.mark.parametrize("kind", ["pydata", "coo"])
def test_dask_blocks_of_any_sparse_format(kind):
    X = da.random.default_rng(0).normal(size=(200, 2), chunks=(100, 2))
    blocks = X.map_blocks(pytest.importorskip("sparse").COO if kind == "pydata" else sp.coo_matrix)
    model = distributed.fit(linear.Lasso(1e-6), blocks, X[:, 0])
    assert_allclose(distributed.predict(model, blocks).compute(), X[:, 0].compute(), atol=1e-4)
