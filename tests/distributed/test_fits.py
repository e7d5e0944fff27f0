"""Each test runs on the threaded scheduler, and on a cluster of two worker processes."""

import itertools
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import FunctionTransformer

from statblitz import distributed, kernels
from statblitz._input import Encoded, read_table
from statblitz._runtime.context import load_blas, thread_count
from statblitz.causal import CausalForest, PositivityWarning
from statblitz.cluster import KMeans
from statblitz.distributed import _linear, _shares
from statblitz.distributed._merge import merge_forests
from statblitz.forest import RandomForestClassifier, RandomForestRegressor
from statblitz.hashing import HashedLogisticRegression, HashingVectorizer
from statblitz.linear import ElasticNet, ElasticNetCV, Lasso, LassoCV, Ridge, RidgeCV
from statblitz.smoothing import FeatureScreening
from tests.hashing.samples import reviews

SIZES = (0, 1, 260, 0, 39, 300)


def split(values):
    """Uneven and empty partitions, of unknown size in the case of a frame."""
    if isinstance(values, pd.DataFrame):
        edges = np.cumsum([0, *SIZES])
        return dd.from_delayed([dask.delayed(values[a:b]) for a, b in itertools.pairwise(edges)], values[:0])
    return da.from_array(values, (SIZES, *values.shape[1:]), asarray=False)


def blobs():
    X, y = make_blobs(600, 3, centers=5, cluster_std=2.5, random_state=0)
    return X[np.argsort(y)], np.sort(y)


def regression(p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, p)) * rng.uniform(0.5, 2, p) + np.linspace(0, 1, 600)[:, None]
    X[:, 3], weights = 0.1, rng.integers(0, 4, 600).astype(float)
    weights[0] = 0
    return X, X[:, :3] @ [2, -1, 0.5] + rng.normal(size=600), weights


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("case", ["plain", "weighted", "empty clusters", "offset"])
def test_kmeans_equals_the_single_machine_fit(case):
    X = blobs()[0] + 1.7e9 * (case == "offset")
    start, weights = X[::120].copy(), regression(5)[2] if case == "weighted" else np.ones(600)
    start[:2] += 1000 * (case == "empty clusters")
    expected = KMeans(5, init=start).fit(X, sample_weight=weights)
    model = distributed.fit(KMeans(5, init=start), split(X), sample_weight=split(weights))
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-13, atol=1e-12)
    assert (model.n_iter_, model.inertia_) == (expected.n_iter_, pytest.approx(expected.inertia_))
    assert_array_equal(distributed.predict(model, split(X)), expected.labels_)


def test_seeding_finds_small_far_clusters_and_few_distinct_rows():
    X = make_blobs([570, *[3] * 10], 4, center_box=(-1000, 1000), shuffle=False, random_state=0)[0].astype(
        "f4"
    )
    model = distributed.fit(KMeans(11, random_state=0), split(X))
    assert model.inertia_ < 1.1 * 600 * 4
    assert model.cluster_centers_.dtype == np.float32
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        assert distributed.fit(KMeans(5), split(np.eye(3).repeat(200, axis=0))).inertia_ == 0


PRECISE = {"tol": 1e-12}
LINEAR = [
    Lasso(0.05, **PRECISE),
    ElasticNet(0.1, standardize=True, positive=True, fit_intercept=False, **PRECISE),
    Lasso(0.05, penalty_factor=np.r_[np.inf, 2, np.ones(297), 0], **PRECISE),
    LassoCV(alphas=12, eps=0.01, standardize=True, rule="1se", **PRECISE),
    ElasticNetCV(l1_ratio=[0.5, 0.9], alphas=[1, 0.1], cv=3, **PRECISE),
    Ridge(300),
    RidgeCV([300, 3000], cv=3),
]


def assert_same_fit(model, expected, X):
    assert_allclose(model.coef_, expected.coef_, atol=1e-7)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-5)
    for name in {"alpha_", "mse_path_", "best_score_"} & set(vars(expected)):
        assert_allclose(getattr(model, name), getattr(expected, name), rtol=1e-6)


@pytest.mark.parametrize(
    ("scheduler", "wide"),
    [
        ("threads", False),
        ("threads", True),
        ("cluster", False),
        pytest.param("cluster", True, marks=pytest.mark.long),
    ],
    indirect=["scheduler"],
)
@pytest.mark.parametrize("estimator", LINEAR, ids=lambda estimator: type(estimator).__name__)
def test_linear_models_equal_the_single_machine_fit(estimator, scheduler, wide, monkeypatch):
    monkeypatch.setattr(_linear, "_MOST_TALL_COLUMNS", 10 if wide else 2000)
    X, y, weights = regression(300)
    parts = dask.persist(split(X), split(y), split(weights))
    assert_same_fit(
        distributed.fit(estimator, *parts[:2], sample_weight=parts[2]), clone(estimator).fit(X, y, weights), X
    )


def test_more_columns_than_rows_sparse_blocks_and_several_targets():
    X, y, _ = regression(2500)
    X[np.abs(X) < 1] = 0
    lasso = Lasso(0.1, **PRECISE)
    assert_same_fit(
        distributed.fit(lasso, split(sp.csr_matrix(X)), da.from_array(y, 77)), clone(lasso).fit(X, y), X
    )
    X, Y = X[:, :6], np.c_[y, X[:, 7]]
    assert_same_fit(distributed.fit(lasso, split(X), split(Y)), clone(lasso).fit(X, Y), X)


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize(
    "estimator", [LassoCV(alphas=5, **PRECISE), RidgeCV([1, 30, 1000])], ids=["lasso", "ridge"]
)
def test_frames_with_timestamps_and_named_columns(estimator):
    X, y, weights = regression(6)
    frame = pd.DataFrame(np.round(1024 * X) / 1024 + 1.7e9).add_prefix("c")
    model = distributed.fit(estimator, split(frame.assign(y=y, w=weights + 1)), "y", sample_weight="w")
    assert_same_fit(pickle.loads(pickle.dumps(model)), clone(estimator).fit(frame, y, weights + 1), frame)
    assert_allclose(distributed.predict(model, split(frame)).compute(), model.predict(frame), atol=1e-5)


def table():
    X, y = blobs()
    frame = pd.DataFrame(X, columns=list("abc")).assign(
        town=[f"t{(label * 7 + i % 2) % 11}" for i, label in enumerate(y)]
    )
    return frame, np.where(np.arange(600) == 599, "rare", np.take(list("vwxyz"), y))


@pytest.mark.usefixtures("scheduler")
def test_a_forest_learns_from_rows_sorted_by_class():
    frame, y = table()
    model = distributed.fit(RandomForestClassifier(10, random_state=0), split(frame.assign(y=y)), "y")
    assert (len(model), model.classes_.tolist()) == (10, ["rare", *"vwxyz"])
    assert model.score(frame, y) > 0.95
    assert_allclose(
        distributed.predict(model, split(frame), "predict_proba").compute(), model.predict_proba(frame)
    )
    X, target, weights = regression(5)
    regressor = distributed.fit(
        RandomForestRegressor(12, random_state=0), split(X), split(target), sample_weight=split(weights)
    )
    assert regressor.score(X, target) > 0.7


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("memory", [None, 1e5])
def test_partitioning_changes_no_forest_and_no_hashed_model(memory, monkeypatch):
    if memory:
        monkeypatch.setattr(_shares, "task_memory", lambda: memory / 4)
    frame, y = table()
    frame = frame.assign(y=y > "w", code=np.arange(600) // 100)

    def with_own_levels(part):
        return part.astype({"code": "category"})

    for estimator in (
        RandomForestClassifier(10, random_state=0),
        HashedLogisticRegression(2**10, random_state=0),
    ):
        first, second = (
            distributed.fit(
                estimator, dd.from_pandas(frame, npartitions=n).map_partitions(with_own_levels), "y"
            )
            for n in (1, 9)
        )
        X = with_own_levels(frame).drop(columns="y")
        assert_allclose(first.predict_proba(X), second.predict_proba(X))
        # The rows are sorted by label.
        assert second.predict_proba(X)[:, 1].mean() == pytest.approx(frame["y"].mean(), abs=0.03)
    if not memory:
        assert_array_equal(second.coef_, estimator.fit(X, frame["y"]).coef_)


def test_a_forest_on_small_partitions_is_as_good_as_on_one_machine():
    rng = np.random.default_rng(0)
    X = rng.random((5000, 3))
    y = np.sin(9 * X[:, 0]) * np.cos(7 * X[:, 1]) + 0.1 * rng.normal(size=5000)
    forest = RandomForestRegressor(24, random_state=0)
    spread = distributed.fit(forest, da.from_array(X[:4000], (100, 3)), da.from_array(y[:4000], 100))
    local = forest.fit(X[:4000], y[:4000])
    assert spread.score(X[4000:], y[4000:]) == pytest.approx(local.score(X[4000:], y[4000:]), abs=0.01)


def test_shares_are_sized_by_the_workers_memory(client):
    limit = min(worker["memory_limit"] for worker in client.scheduler_info()["workers"].values())
    with dask.config.set(scheduler=client):
        assert _shares.task_memory() == (limit - 250e6) / 2


def test_memory_sets_the_shares_and_a_cluster_passes_on_doubts_of_positivity(client, monkeypatch):
    monkeypatch.setattr(_shares, "task_memory", lambda: 1e6)
    X = da.random.default_rng(0).normal(size=(1600, 2), chunks=(400, 2))
    with dask.config.set(scheduler=client), pytest.warns(PositivityWarning):
        model = distributed.fit(
            CausalForest(20, random_state=0), X, X[:, 1], treatment=X[:, 0] + X[:, 1] ** 3 / 99 > 0
        )
    assert not hasattr(model, "scores_")


def test_a_merged_forest_averages_its_parts():
    frame, y = table()
    codes, schema = read_table(frame, "X", allow_nan=True)
    parts = [
        RandomForestClassifier(4, random_state=0).fit(Encoded(codes[rows], schema), y[rows])
        for rows in (slice(599, 199, -1), slice(330))
    ]
    merged = merge_forests(parts)
    shares = [pd.DataFrame(part.predict_proba(frame), columns=part.classes_) for part in parts]
    assert_allclose(merged.predict_proba(frame), shares[0].add(shares[1], fill_value=0)[merged.classes_] / 2)
    assert merged[7].tree_.node_count == parts[1][3].tree_.node_count


@pytest.mark.usefixtures("scheduler")
def test_a_hashed_model_equals_one_pass_in_order():
    frame, y = table()
    estimator = HashedLogisticRegression(2**10, interactions="all", shuffle=False)
    model = distributed.fit(estimator, split(frame.assign(y=y > "w")), "y")
    assert_array_equal(model.decision_function(frame), estimator.fit(frame, y > "w").decision_function(frame))


def test_wide_sparse_blocks_make_one_share_for_a_hashed_model():
    frame, y = reviews(3000)
    X = HashingVectorizer(n_features=2**22).transform(frame["text"])
    estimator = HashedLogisticRegression(2**10, random_state=0)
    model = distributed.fit(estimator, da.from_array(X, (1000, -1), asarray=False), da.from_array(y, 1000))
    assert_array_equal(model.coef_, estimator.fit(X, y).coef_)


def test_text_of_many_classes_reports_the_loss_of_its_first_pass():
    frame, y = reviews(300)
    estimator = HashedLogisticRegression(2**10, text_features=["text"], shuffle=False, max_iter=2)
    model = distributed.fit(estimator, split(frame.assign(y=y)), "y")
    assert_array_equal(model.predict_proba(frame), estimator.fit(frame, y).predict_proba(frame))
    assert_array_equal(model.progressive_curve_, estimator.progressive_curve_)


@pytest.mark.usefixtures("scheduler")
def test_screening_equals_the_single_machine_fit():
    X, y, _ = regression(200)
    model, expected = distributed.fit(FeatureScreening(), split(X), split(y)), FeatureScreening().fit(X, y)
    assert_array_equal(model.scores_, expected.scores_)
    assert_array_equal(distributed.predict(model, split(X), "transform"), expected.transform(X))


@pytest.mark.usefixtures("scheduler")
def test_kernel_tests_match_the_exact_statistics():
    x, noise = np.random.default_rng(0).normal(size=(2, 600, 2))
    y = 0.1 * x[:, 0] ** 2 + noise[:, 0]
    for name, other in [("hsic_test", y), ("mmd_test", 1.1 * noise)]:
        found = getattr(distributed, name)(split(x), split(other), gamma=0.3, random_state=0)
        assert found.statistic == pytest.approx(
            getattr(kernels, name)(x, other, gamma=0.3, method="gamma").statistic, 1e-4
        )
        assert found.pvalue == pytest.approx(
            getattr(kernels, name)(x, other, gamma=0.3, method="low-rank").pvalue, 1e-3
        )
    assert distributed.hsic_test(split(x), split(np.ones(600))).pvalue == 1


@pytest.mark.usefixtures("scheduler")
def test_tasks_use_one_thread():
    def threads(X):
        blas = max(pool["num_threads"] for pool in load_blas().info())
        return np.tile([thread_count(8), blas], (len(X), 1))

    report = FunctionTransformer(threads)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "__module__", "__main__")  # so that it travels by value
        assert (distributed.predict(report, split(np.ones((600, 1))), "transform").compute() == 1).all()


def test_bad_input_is_named():
    X, y, _ = regression(5)
    X[300, 2], frame = np.nan, split(pd.DataFrame(X).add_prefix("c"))
    for call, message in [
        (lambda: distributed.fit(Lasso(), split(X), split(y)), r"(?s)NaN at row 0, column 2.*partition 5"),
        (lambda: distributed.fit(Lasso(), X, y), "X must be a Dask array"),
        (lambda: distributed.fit(Lasso(), split(X)), "requires y"),
        (lambda: distributed.fit(Lasso(), split(X), split(y)[1:]), "600 rows, but y has 599"),
        (lambda: distributed.fit(Lasso(), frame, da.from_array(y, 100)), "Partition . has"),
        (lambda: distributed.fit(Lasso(), frame, "z"), "y='z'"),
        (lambda: distributed.fit(LassoCV(cv=[([0], [1])]), frame, "c0"), "cv must be an integer"),
        (lambda: distributed.fit(RidgeCV(cv=3, scoring="neg_max_error"), frame, "c0"), "scoring"),
        (lambda: distributed.fit(KMeans(), split(X)[:0]), "no rows"),
        (lambda: distributed.fit(KMeans(), split(X)[:3]), "n_samples=3"),
        (lambda: distributed.fit(FunctionTransformer(), split(X)), "no distributed fit"),
        (lambda: distributed.predict(KMeans(), split(X), "guess"), "method"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_leave_one_out_bears_columns_in_very_different_units():
    X, y, _ = regression(5)
    X *= [1, 1, 1, 1, 1e9]
    assert_same_fit(distributed.fit(RidgeCV([1, 300]), split(X), split(y)), RidgeCV([1, 300]).fit(X, y), X)


def test_series_are_samples_and_must_be_in_the_order_of_x():
    frame = dd.from_pandas(pd.DataFrame(blobs()[0], columns=list("abc")), npartitions=2)
    assert distributed.mmd_test(frame["a"], frame["b"] + 9).pvalue < 1e-9
    with pytest.raises(ValueError, match="different orders"):
        distributed.fit(Lasso(), frame.map_partitions(pd.DataFrame.sort_values, "a"), frame["c"])


@pytest.mark.parametrize("unit", [1e-160, 1e160])
@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid")
def test_rows_whose_squares_do_not_fit_are_refused(unit):
    X = da.from_array(unit * np.random.default_rng(0).normal(size=(50, 2)), chunks=25)
    with pytest.raises(ValueError, match="to square"):
        distributed.fit(KMeans(2), X)


def joined_frame():
    rng = np.random.default_rng(0)
    left = pd.DataFrame({"key": rng.permutation(900), "a": rng.normal(size=900)}).eval("y = 2 * a")
    right = pd.DataFrame(
        {"key": rng.permutation(900), "b": rng.normal(size=900), "w": rng.integers(2, size=900)}
    )
    joined = dd.from_pandas(left, npartitions=4).merge(dd.from_pandas(right, npartitions=4), on="key")
    return joined.assign(y=joined["y"] + 50 * (1 - joined["w"]))


@pytest.mark.usefixtures("scheduler")
def test_rows_stay_paired_after_a_merge():
    frame = joined_frame()
    model = distributed.fit(Ridge(1e-9), frame[["a", "b"]], frame["y"], sample_weight=frame["w"])
    assert_allclose(model.coef_, [2, 0], atol=1e-8)
    whole = frame.compute()
    found = distributed.hsic_test(frame["a"], frame["y"] % 50, gamma=0.5)
    exact = kernels.hsic_test(whole["a"], whole["y"] % 50, gamma=0.5, method="gamma")
    assert found.statistic == pytest.approx(exact.statistic, 1e-3)


@pytest.mark.parametrize("method", ["disk", "p2p"])
def test_inputs_from_separate_shuffles_are_refused(method, client):
    with dask.config.set({"scheduler": client, "dataframe.shuffle.method": method}):
        frame = joined_frame()
        for X in (frame[["a", "b"]].to_dask_array(), frame[["a", "b"]].persist()):
            with pytest.raises(ValueError, match="same merge or shuffle"):
                distributed.fit(Ridge(), X, frame["y"])


def test_columns_of_files_pair_however_dask_joins_the_files(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(800, 9))).add_prefix("c").eval("y = c0 - c1")
    dd.from_pandas(frame, npartitions=8).to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path)
    X, y = stored[["c0", "c1", "c2", "c3", "c4"]], stored["y"]
    for pair in [
        (X, y),
        (X[X["c2"] > 0], y[X["c2"] > 0]),
        (X, dd.from_pandas(frame["y"], npartitions=8)),
        (X, dd.from_pandas(frame["y"], npartitions=3)),
        (X.to_dask_array(), y.to_dask_array()),
        (X, stored.persist()["y"]),
        (X.map_partitions(pd.DataFrame.copy), y),
        (X.repartition(npartitions=3), y.repartition(npartitions=3)),
    ]:
        assert_allclose(distributed.fit(Ridge(1e-9), *pair).coef_, [1, -1, 0, 0, 0], atol=1e-8)
