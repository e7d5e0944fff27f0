"""Likelihoods, least squares, PCA and the others against their local fits, at 1, 7 and 100 partitions."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler

from statblitz import distributed
from statblitz.causal import CausalForest
from statblitz.cluster import HierarchicalKMeans
from statblitz.distributed import _shares
from statblitz.hashing import HashedLogisticRegression, HashingVectorizer
from statblitz.kernels import DriftDetector
from statblitz.linear import (
    GLM,
    GLMCV,
    GammaRegressor,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    PoissonRegressor,
    TweedieRegressor,
)
from statblitz.manifold import PCA
from tests.hashing.samples import reviews

PARTS = pytest.mark.parametrize("parts", [1, 7, 100])
N = 700


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def study():
    """Sorted by the score, so that a partition may hold one class, one level, or no count above 0."""
    random = np.random.default_rng(0)
    x, town = random.normal(size=(3, N)), random.choice(["a", "b", "c"], N, p=[0.6, 0.3, 0.1])
    score = 0.8 * x[0] - 0.4 * x[1] + 0.7 * (town == "b")
    frame = pd.DataFrame({"x": x[0], "year": 2000 + 10 * x[1], "noise": x[2], "town": town})
    targets = {
        "gaussian": score + random.normal(size=N) * (1 + (x[0] > 0)),
        "binomial": 1.0 * (random.random(N) < expit(score - 1)),
        "multinomial": np.array(["low", "mid", "top"])[np.digitize(score + random.logistic(size=N), [-1, 1])],
        "poisson": 1.0 * random.poisson(np.exp(score - 1)),
        "gamma": random.gamma(3, np.exp(score)),
        "weight": 1.0 * random.integers(4, size=N),
        "exposure": random.normal(size=N) / 3,
        "rare": 50.0 * (random.random(N) < 0.1) * (town != "c"),
    }
    order = np.argsort(score)
    return frame.iloc[order].reset_index(drop=True), {name: values[order] for name, values in targets.items()}


def fit_both(model, target, parts=7, columns=None, **roles):
    X, targets = study()
    frame = X[columns or X.columns].assign(**{name: targets[name] for name in (target, *roles.values())})
    found = distributed.fit(model, dd.from_pandas(frame, parts), target, **roles)
    exact = {"tol": 1e-10, "max_iter": 1000} if "max_iter" in model.get_params() else {}
    return found, clone(model).set_params(**exact).fit(frame, target, **roles), frame


def assert_same_fit(found, expected, tolerance=1e-6):
    assert np.shape(found.coef_) == np.shape(expected.coef_)
    assert_allclose(found.coef_, expected.coef_, atol=tolerance)
    assert_allclose(found.intercept_, expected.intercept_, atol=2000 * tolerance)
    assert_array_equal(getattr(found, "classes_", []), getattr(expected, "classes_", []))


def assert_same_tables(found, expected):
    found = pickle.loads(pickle.dumps(found))
    pd.testing.assert_frame_equal(
        found.coef_table().to_frame(), expected.coef_table().to_frame(), rtol=1e-4, atol=1e-6
    )
    if isinstance(found, LinearRegression):
        assert str(found.summary()).splitlines()[-3:] == str(expected.summary()).splitlines()[-3:]
        return
    assert found._inferred().figures == pytest.approx(expected._inferred().figures, rel=1e-5)
    assert_allclose(found._inferred().tests, expected._inferred().tests, rtol=1e-4)


@PARTS
def test_the_partitioning_changes_nothing(parts):
    found, expected, frame = fit_both(
        GLM("poisson"), "poisson", parts, sample_weight="weight", offset="exposure"
    )
    assert_same_fit(found, expected)
    assert_same_tables(found, expected)
    assert_allclose(
        distributed.predict(found, dd.from_pandas(frame, parts)).compute(), expected.predict(frame), rtol=1e-6
    )
    assert_same_tables(*fit_both(LinearRegression(), "gaussian", parts)[:2])


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (GLM(), "gaussian"),
        (GLM("binomial", covariance_type="hessian"), "binomial"),
        (GLM("multinomial"), "multinomial"),
        (GLM("gamma", covariance_type="hc0"), "gamma"),
        (GLM("tweedie", fit_intercept=False), "poisson"),
        (GLM("negative_binomial", theta=2.0, frequency_weights=True), "poisson"),
        (LogisticRegression(C=np.inf, class_weight="balanced"), "binomial"),
        (LinearRegression(), "gaussian"),
        (LinearRegression(fit_intercept=False, covariance_type="hessian"), "gaussian"),
        (LinearRegression(frequency_weights=True), "gaussian"),
        (LinearRegression(frequency_weights=True), "rare"),
        (GLM(), "rare"),
    ],
    ids=str,
)
def test_tables(model, target):
    found, expected, _ = fit_both(model, target, sample_weight="weight")
    assert_same_fit(found, expected, 1e-5)
    assert_same_tables(found, expected)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (LogisticRegression(C=0.02, l1_ratio=1, standardize=True), "binomial"),
        (LogisticRegression(C=0.1, l1_ratio=0.5, class_weight={"low": 3}), "multinomial"),
        (LogisticRegression(positive=True, penalty_factor={"x": 0, "noise": np.inf}), "binomial"),
        (GLM("poisson", 0.03), "poisson"),
        (GLM("multinomial", 0.01, l1_ratio=0.5, standardize=True), "multinomial"),
        (GLM("gamma", 0.01, upper_limits=0.5, fit_intercept=False), "gamma"),
        (PoissonRegressor(alpha=0.1), "poisson"),
        (GammaRegressor(alpha=0.1), "gamma"),
        (TweedieRegressor(), "gaussian"),
        (LinearRegression(positive=True), "gaussian"),
    ],
    ids=str,
)
def test_penalties_and_limits(model, target):
    found, expected, _ = fit_both(model, target)
    assert_same_fit(found, expected, 1e-5)
    assert_array_equal(found.coef_ == 0, expected.coef_ == 0)
    if hasattr(model, "coef_table"):
        with pytest.raises(ValueError, match="standard errors"):
            found.coef_table()


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson"])
def test_cross_validated_glms(family):
    model = GLMCV(family, alphas=12, eps=0.01, cv=3, l1_ratio=[0.3, 1], standardize=True, rule="1se")
    found, expected, _ = fit_both(model, family, sample_weight="weight")
    assert_allclose(found.alphas_, expected.alphas_, rtol=1e-6)
    assert_allclose(found.deviance_path_, expected.deviance_path_, rtol=1e-3)
    assert (found.alpha_, found.l1_ratio_) == pytest.approx((expected.alpha_, expected.l1_ratio_))
    assert_same_fit(found, expected, 1e-5)


@pytest.mark.parametrize("target", ["binomial", "multinomial"])
def test_cross_validated_logistic_regression(target):
    model = LogisticRegressionCV(Cs=[1, 0.01, 0.1], cv=4, use_legacy_attributes=False)
    found, expected, _ = fit_both(model, target)
    assert_allclose(found.scores_, expected.scores_, rtol=1e-5)
    assert found.C_ == expected.C_
    assert_same_fit(found, expected)


def test_sparse_float32_and_dependent_columns():
    X, targets = study()
    numbers = X[["x", "noise"]].to_numpy()
    dense = np.column_stack([numbers * (numbers > 0), numbers[:, 0].clip(0) * 2, np.full(N, 3.0)])
    for block in dense, dense.astype(np.float32), sp.csr_matrix(dense):
        lazy = da.from_array(block, (90, -1), asarray=False)
        for model, y in (LinearRegression(), targets["gaussian"]), (GLM("poisson"), targets["poisson"]):
            found, expected = distributed.fit(model, lazy, da.from_array(y, 90)), clone(model).fit(dense, y)
            assert_allclose(found.predict(dense), expected.predict(dense), atol=1e-4)
            assert_allclose(found.coef_table().stderr, expected.coef_table().stderr, rtol=1e-4)


def test_separation_warns_and_gives_no_table():
    X, targets = study()
    frame = X.assign(y=targets["binomial"] * (X["town"] != "c"))
    with pytest.warns(ConvergenceWarning, match="separated"):
        model = distributed.fit(GLM("binomial"), dd.from_pandas(frame, 3), "y")
    with pytest.raises(ValueError, match="separated"):
        model.coef_table()


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (GLM("poisson"), -1.0, "at least 0"),
        (GLM("poisson"), 0.0, "never above 0"),
        (LogisticRegression(), 1.0, "1 class"),
        (GLM("negative_binomial"), 1.0, "needs theta"),
        (GLM(alpha=0.1, penalty="mcp"), 1.0, "penalty='mcp'"),
        (LogisticRegressionCV(scoring="roc_auc"), 1.0, "scoring"),
        (GLMCV(cv=1), 1.0, "cv must be"),
    ],
)
def test_refusals(model, y, message):
    with pytest.raises(ValueError, match=message):
        distributed.fit(model, dd.from_pandas(study()[0].assign(y=y), 3), "y")


@PARTS
@pytest.mark.parametrize("n_components", [None, 0.9, "mle"])
def test_pca(parts, n_components):
    X = np.random.default_rng(0).normal(size=(N, 6)) * [9, 5, 2, 1, 1, 1] + 1e7
    model = PCA(n_components, whiten=True)
    found, expected = distributed.fit(model, da.from_array(X, (N // parts, -1))), clone(model).fit(X)
    for name in (
        "components_",
        "explained_variance_ratio_",
        "singular_values_",
        "noise_variance_",
        "n_samples_",
    ):
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-6)
    assert_allclose(found.transform(X), expected.transform(X), atol=1e-6)


@PARTS
@pytest.mark.parametrize("memory", [1e9, 5e5])
def test_hierarchical_kmeans_and_drift(parts, memory, monkeypatch):
    monkeypatch.setattr(_shares, "task_memory", lambda: memory)
    random = np.random.default_rng(0)
    X = (
        random.normal(size=(10_000, 4)) + 4 * random.normal(size=(9, 4)).repeat(1112, axis=0)[:10_000]
    ).round(2)
    lazy = da.from_array(X, (len(X) // parts, -1))
    found = distributed.fit(HierarchicalKMeans(50, random_state=0), lazy)
    local = [HierarchicalKMeans(50, random_state=seed).fit(X).inertia_ for seed in range(5)]
    assert found.inertia_ == pytest.approx(-found.score(X))
    assert found.inertia_ == pytest.approx(local[0]) if memory == 1e9 else found.inertia_ <= max(local)
    detector, batch = distributed.fit(DriftDetector(), lazy), X[random.choice(len(X), 400)]
    assert detector.n_rows_ == len(X) if memory == 1e9 else 1000 < detector.n_rows_ < 5000
    assert not detector.test(batch).alarm
    assert detector.test(batch + np.array([0, 3, 0, 0])).drifted == (1,)


@PARTS
def test_text_through_a_pipeline(parts):
    table, labels = reviews(N)
    texts = table["text"].tolist()
    frame = pd.DataFrame({"text": texts, "label": labels})
    lazy, vectorizer = dd.from_pandas(frame, parts), HashingVectorizer(n_features=64, use_idf=True)
    assert_allclose(distributed.fit(vectorizer, lazy["text"]).idf_, clone(vectorizer).fit(texts).idf_)
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows["text"]), vectorizer, LogisticRegression())
    found = distributed.fit(pipeline, lazy, "label")
    expected = clone(pipeline).set_params(logisticregression__tol=1e-10).fit(frame[["text"]], labels)
    assert_allclose(
        distributed.predict(found, lazy, "predict_proba").compute(),
        expected.predict_proba(frame[["text"]]),
        atol=1e-6,
    )


def test_causal_forest():
    X, targets = study()
    frame = X.assign(y=targets["gaussian"], treated=np.arange(N) % 2, chance=0.5)
    model, roles = (
        CausalForest(20, outcome_model=LinearRegression(), random_state=0),
        {"treatment": "treated", "propensity": "chance"},
    )
    expected = clone(model).fit(frame, "y", **roles).predict(frame)
    for parts in 1, 7, 100:
        assert_array_equal(
            distributed.fit(model, dd.from_pandas(frame, parts), "y", **roles).predict(frame), expected
        )


def test_pipelines_of_other_steps():
    X, targets = study()
    X, y, weights = X[["x", "year", "noise"]].to_numpy(), targets["binomial"], targets["weight"]
    lazy = [da.from_array(values, 90) for values in (X, y, weights)]
    scaler = FrozenEstimator(StandardScaler().fit(X))
    for last in LinearRegression(), HashedLogisticRegression(random_state=0):
        pipeline = make_pipeline(scaler, "passthrough", Normalizer(), PCA(2), last)
        expected = clone(pipeline).fit(X, y, **{f"{pipeline.steps[-1][0]}__sample_weight": weights})
        found = distributed.fit(pipeline, *lazy[:2], sample_weight=lazy[2])
        assert_allclose(found.predict(X), expected.predict(X), atol=1e-9)
    with pytest.raises(TypeError, match="'standardscaler' learns from the rows"):
        distributed.fit(make_pipeline(StandardScaler(), GLM()), *lazy[:2])
    with pytest.raises(TypeError, match="PCA takes no sample_weight"):
        distributed.fit(PCA(), lazy[0], sample_weight=lazy[2])


def test_a_local_fit_points_here():
    frame = dd.from_pandas(study()[0], 2)
    for model, X in (GLM(), frame), (PCA(), da.ones((9, 2))), (HashingVectorizer(), frame["town"]):
        with pytest.raises(TypeError, match=r"statblitz\.distributed\.fit"):
            model.fit(X, np.zeros(N))
