import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from statblitz.cluster import KMeans
from statblitz.datasets import make_subgaussian_mixture
from tests.interruption import assert_interruptible
from tests.oracles import kmeans as oracle

INITS = ["k-means++", "k-means||", "k-means#", "random"]
CONTAINERS = pytest.mark.parametrize("container", [np.asarray, sp.csr_array], ids=["dense", "sparse"])
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def mixture(n, d, k, dtype=float, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(n, d)) + rng.normal(size=(k, d))[rng.integers(k, size=n)] * 2 / d**0.25).astype(
        dtype
    )


def with_centers(centers):
    model = KMeans(1).fit(centers)
    model.cluster_centers_ = centers
    return model


@DTYPES
@CONTAINERS
@pytest.mark.parametrize(
    ("n", "d", "k"), [(1001, 1, 5), (3000, 2, 15), (1500, 31, 9), (1100, 67, 39), (700, 130, 33)]
)
def test_iterates_equal_plain_lloyd(simd_level, container, dtype, n, d, k):
    X = mixture(n, d, k, dtype)
    model = KMeans(k, init=X[:k], max_iter=12, tol=0).fit(container(X))
    centers, labels = oracle.lloyd(X, X[:k], 12)
    assert_array_equal(model.labels_, labels)
    assert model.cluster_centers_.dtype == dtype
    assert_allclose(model.cluster_centers_, centers, atol=50 * np.finfo(dtype).eps)
    squared = oracle.squared_distances(X, model.cluster_centers_)
    assert model.inertia_ == pytest.approx(squared.min(axis=1).sum(), rel=1e-12)
    assert model.score(container(X)) == pytest.approx(-model.inertia_, rel=1e-12)
    assert_allclose(
        model.transform(container(X)), np.sqrt(squared), rtol=1e-5 if dtype == np.float32 else 1e-10
    )


@CONTAINERS
@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
@pytest.mark.parametrize("empty", [False, True])
def test_equals_scikit_learn(container, tol, empty):
    X = mixture(2000, 6, 10)
    weights = None if tol else np.random.default_rng(1).random(len(X))
    start = X[:10].copy()
    start[3] += 100 * empty
    ours, theirs = (
        cls(10, init=start, tol=tol).fit(
            sp.csr_matrix(X) if container is sp.csr_array else X, sample_weight=weights
        )
        for cls in (KMeans, sklearn.cluster.KMeans)
    )
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert ours.get_params().keys() == {"metric", "device", *theirs.get_params()}


HARD = {
    "ties": lambda X, rng: np.round(X),
    "far groups": lambda X, rng: X + 1e5 * rng.integers(3, size=(len(X), 1)),
    "one wide column": lambda X, rng: X * np.r_[1e3, np.ones(X.shape[1] - 1)],
    "rows of all sizes": lambda X, rng: X * 10.0 ** rng.uniform(-30, 30, (len(X), 1)),
    "heavy tails": lambda X, rng: X / rng.normal(size=X.shape),
    "near copies": lambda X, rng: X[rng.integers(8, size=len(X))] + 1e-4 * X,
}


@DTYPES
@pytest.mark.parametrize("d", [3, 70])
@pytest.mark.parametrize("kind", HARD)
def test_the_nearest_centre_is_exact_where_rounding_is_worst(simd_level, dtype, d, kind):
    rng = np.random.default_rng(0)
    X = HARD[kind](rng.normal(size=(1000, d)), rng).astype(dtype)
    squared = oracle.squared_distances(X, X[:64])
    for rows in (X, sp.csr_array(X)):
        labels = with_centers(X[:64]).predict(rows)
        assert_allclose(squared[np.arange(len(X)), labels], squared.min(axis=1), rtol=1e-11)
        if kind == "ties":
            assert_array_equal(labels, squared.argmin(axis=1))
    model = KMeans(40, max_iter=8, tol=0, random_state=0).fit(X)
    squared = oracle.squared_distances(X, model.cluster_centers_)
    assert_allclose(squared[np.arange(len(X)), model.labels_], squared.min(axis=1), rtol=1e-11)
    assert_allclose(model.transform(X), np.sqrt(squared), rtol=1e-5)


@CONTAINERS
@pytest.mark.parametrize("init", INITS)
def test_tight_blobs_far_from_the_origin_in_float32(container, init):
    X, truth = make_subgaussian_mixture(600, separation=2, scale=0.05, random_state=0)
    X = container((X + 1e5).astype(np.float32))
    model = KMeans(3, init=init, random_state=0).fit(X)
    assert oracle.same_partition(model.labels_, truth)
    assert_array_equal(model.predict(X), model.labels_)


@CONTAINERS
@pytest.mark.parametrize(
    ("dtype", "power"), [(np.float32, 110), (np.float32, -110), (float, 900), (float, -900)]
)
def test_extreme_units_give_the_same_fit(container, dtype, power):
    X = mixture(300, 4, 5, dtype)
    scaled = container(np.ldexp(X, power))
    plain, model = (KMeans(5, n_init=3, random_state=0).fit(data) for data in (container(X), scaled))
    assert_array_equal(model.labels_, plain.labels_)
    assert_array_equal(model.cluster_centers_, np.ldexp(plain.cluster_centers_, power))
    assert_allclose(model.transform(scaled), np.ldexp(plain.transform(container(X)), power), rtol=1e-6)


def test_a_few_ordinary_rows_among_vanishing_ones():
    X = np.exp(-np.random.default_rng(0).uniform(500, 600, (300, 2)))
    X[::4] = 1
    assert oracle.same_partition(KMeans(2, random_state=0).fit_predict(X), X[:, 0] == 1)


def test_a_fill_value_gets_its_own_cluster():
    X, truth = make_subgaussian_mixture(300, separation=20, random_state=0)
    X[0], truth[0] = 9.97e36, 3
    assert oracle.same_partition(KMeans(4, random_state=0).fit_predict(X.astype(np.float32)), truth)


@DTYPES
@CONTAINERS
@pytest.mark.parametrize("init", INITS)
def test_too_few_distinct_rows_give_no_inertia_and_a_warning(container, dtype, init):
    X = np.tile(mixture(3, 4, 3, dtype), (40, 1))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = KMeans(5, init=init, random_state=0).fit(container(X))
    assert model.inertia_ == 0
    assert model.n_iter_ < 10


@pytest.mark.parametrize("init", ["k-means++", "k-means#", "far"])
def test_integer_weights_equal_repeated_rows(init):
    X = mixture(2000, 3, 8)
    counts = np.random.default_rng(0).integers(4, size=len(X))
    model = KMeans(8, init=X[:8] + 50 if init == "far" else init, random_state=0)
    repeated = model.fit(X.repeat(counts, axis=0))
    centers, inertia, labels = repeated.cluster_centers_, repeated.inertia_, repeated.predict(X)
    model.fit(X, sample_weight=counts)
    assert_allclose(model.cluster_centers_, centers, atol=1e-12)
    assert model.inertia_ == pytest.approx(inertia)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.fit(X, sample_weight=counts * 2.0**-1000).labels_, labels)


@pytest.mark.parametrize("init", INITS)
def test_one_cluster_and_as_many_as_rows(init):
    X = mixture(37, 3, 2)
    assert_allclose(KMeans(1, init=init).fit(X).cluster_centers_[0], X.mean(axis=0))
    assert KMeans(37, init=init).fit(X).inertia_ == 0
    assert KMeans(1, init=init).fit(X[:1, :1]).inertia_ == 0


@pytest.mark.parametrize(("n", "d", "k"), [(40_000, 4, 20), (3000, 64, 64)])
def test_the_thread_count_changes_no_bit_of_a_large_fit(n, d, k):
    X = mixture(n, d, k)
    fits = []
    for n_threads in (1, 3):
        with threadpool_limits(n_threads, user_api="statblitz"):
            fits.append(KMeans(k, max_iter=10, random_state=0).fit(X))
    assert_array_equal(fits[0].cluster_centers_, fits[1].cluster_centers_)
    assert fits[0].inertia_ == fits[1].inertia_


def test_the_best_start_is_kept_and_a_callable_gets_a_random_state():
    X, costs = mixture(300, 2, 12), []

    def init(X, k, random_state):
        start = X[random_state.randint(len(X), size=k)]
        costs.append(KMeans(k, init=start).fit(X).inertia_)
        return start

    assert KMeans(12, init=init, random_state=0).fit(X).inertia_ == min(costs) < max(costs)
    assert len(costs) == 10


def test_a_given_start_is_used_once_and_left_alone():
    X = mixture(50, 2, 2)
    start = X[:2].copy()
    with pytest.warns(RuntimeWarning, match="only one init"):
        KMeans(2, init=start, n_init=3).fit(X)
    assert_array_equal(start, X[:2])


def test_pipelines_frames_and_mixed_precision():
    frame = pd.DataFrame(mixture(80, 3, 2), columns=list("abc"), index=range(5, 85))
    pipeline = make_pipeline(StandardScaler(), KMeans(2, random_state=0)).set_output(transform="pandas")
    result = pipeline.fit_transform(frame)
    assert list(result.columns) == ["kmeans0", "kmeans1"]
    assert result.index.equals(frame.index)
    assert_array_equal(result.to_numpy().argmin(axis=1), pipeline.predict(frame.astype(np.float32)))


@pytest.mark.parametrize(
    ("params", "weights", "message"),
    [
        ({"n_clusters": 11}, None, "n_samples=10 should be >= n_clusters=11"),
        ({"n_clusters": 3}, [1, 1] + [0] * 8, "weight 0"),
        ({"n_clusters": 2, "init": np.zeros((3, 2))}, None, "init must give centres of shape"),
        ({"n_clusters": 1, "init": [[0, np.nan]]}, None, "init contains NaN"),
        ({"n_clusters": 1, "init": [[0, 1e300]]}, None, "too large for float32"),
    ],
)
def test_bad_input_is_named(params, weights, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**params).fit(mixture(10, 2, 2, np.float32), sample_weight=weights)


@pytest.mark.parametrize("damage", [np.zeros((2, 5)), np.zeros((0, 2)), np.zeros(2), [[np.nan, 0]], None])
def test_damaged_centres_are_refused(damage):
    X = mixture(10, 2, 2)
    model = KMeans(2).fit(X)
    model.cluster_centers_ = damage
    for method in (model.predict, model.transform, model.score):
        with pytest.raises(ValueError, match=r"cluster_centers_|0 sample|2D"):
            method(X)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_ctrl_c_stops_a_fit(init):
    X = mixture(200_000, 4, 1, np.float32)
    assert_interruptible(lambda: KMeans(50_000, init=init, n_init=10**4).fit(X), after=0.2)


@pytest.mark.parametrize("offset", [0, 1e4, 1e9])
def test_sparse_rows_near_their_centres_keep_their_digits(offset):
    rng = np.random.default_rng(0)
    messages = rng.random((4, 300)) * (rng.random((4, 300)) < 0.05)
    messages[:, 0] = offset
    X = np.repeat(messages, 50, axis=0)
    X[::7, 1:9] += 1e-4 * rng.random((29, 8))
    model = KMeans(4, init=messages).fit(sp.csr_matrix(X))
    assert model.inertia_ == pytest.approx(np.sum((X - model.cluster_centers_[model.labels_]) ** 2), rel=1e-6)


def test_empty_columns_change_nothing():
    X = np.insert(np.random.default_rng(0).normal(size=(500, 4)), [1] * 20, 0, axis=1)
    dense, sparse = (KMeans(5, tol=0.01, random_state=0).fit(rows) for rows in (X, sp.csr_matrix(X)))
    assert dense.n_iter_ == sparse.n_iter_
    assert_allclose(sparse.cluster_centers_, dense.cluster_centers_, atol=1e-12)


@DTYPES
@CONTAINERS
def test_a_long_run_ends_on_the_exact_means_of_its_clusters(container, dtype):
    X = container(np.random.default_rng(0).normal(size=(6000, 7)).astype(dtype))
    model = KMeans(6, tol=0, max_iter=1000, random_state=0).fit(X)
    assert 40 < model.n_iter_ < 1000
    again = KMeans(6, init=model.cluster_centers_, max_iter=1).fit(X)
    assert_array_equal(again.cluster_centers_, model.cluster_centers_)
    assert_array_equal(again.labels_, model.labels_)
