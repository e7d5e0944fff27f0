"""The pruned searches and the batched seeding, which only large k reaches."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from statblitz._geometry.points import Points
from statblitz._runtime.context import available_simd_levels, native_context, set_simd_level, simd_level
from statblitz.cluster import HierarchicalKMeans, KMeans, MiniBatchKMeans, kmeans_plusplus
from statblitz.datasets import make_subgaussian_mixture
from tests.cluster.test_kmeans import HARD, mixture
from tests.oracles import kmeans as oracle


def in_a_plane(n, d, rng):
    return rng.normal(size=(n, 2)) @ rng.normal(size=(2, d))


def plain_lloyd(X, centers, n_iter, weights):
    """One iteration at a time, so that no bound outlives a search."""
    for _ in range(n_iter):
        model = KMeans(1).fit(X[:1])
        model.cluster_centers_ = centers
        labels = model.predict(X)
        totals = np.bincount(labels, weights, len(centers))
        assert totals.all()
        members = sp.csr_array((weights, (labels, np.arange(len(X)))))
        centers = (members @ X.astype(float) / totals[:, None]).astype(X.dtype)
    return centers


# Noise is searched by movement, and a plane by neighbours. Few columns are searched in floats.
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("kind", "n", "d", "k"),
    [
        ("noise", 3000, 201, 400),
        ("plane", 4000, 131, 520),
        ("noise", 6000, 30, 1100),
        ("plane", 9000, 2, 1600),
    ],
)
def test_pruned_iterates_equal_plain_lloyd(simd_level, dtype, kind, n, d, k):
    rng = np.random.default_rng(0)
    X = (mixture(n, d, 2 * k) if kind == "noise" else in_a_plane(n, d, rng)).astype(dtype)
    weights = rng.uniform(0.5, 2, n)
    start = KMeans(k, max_iter=1, random_state=0).fit(X[::2]).cluster_centers_
    model = KMeans(k, init=start, max_iter=7, tol=0).fit(X, sample_weight=weights)
    expected = plain_lloyd(X, start, 7, weights)
    assert_allclose(model.cluster_centers_, expected, atol=100 * np.finfo(dtype).eps)
    assert_array_equal(model.labels_[::7], oracle.nearest(X[::7], model.cluster_centers_))
    assert_array_equal(model.labels_, model.predict(X))


@pytest.mark.parametrize(("d", "k"), [(3, 1500), (200, 400)])
@pytest.mark.parametrize("kind", HARD)
def test_pruning_is_exact_where_rounding_is_worst(simd_level, d, k, kind):
    rng = np.random.default_rng(0)
    X = HARD[kind](rng.normal(size=(2 * k + 500, d)) * (8 if d == 3 else 1), rng).astype(np.float32)
    model = KMeans(k, max_iter=5, tol=0, random_state=0).fit(X)
    assert_array_equal(model.labels_, model.predict(X))
    squared = oracle.squared_distances(X[::5], model.cluster_centers_)
    assert_allclose(squared[np.arange(len(squared)), model.labels_[::5]], squared.min(axis=1), rtol=1e-11)


def test_many_empty_clusters_take_the_farthest_rows():
    X = mixture(1500, 200, 5)
    start = np.vstack([X.mean(axis=0), 1e3 + X[:399]])
    model = KMeans(400, init=start, max_iter=1).fit(X)
    farthest = np.argsort(-oracle.squared_distances(X, start[:1]).ravel())[:399]
    assert_array_equal(model.cluster_centers_[1:], X[farthest])
    assert_array_equal(model.labels_, oracle.nearest(X, model.cluster_centers_))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("d", [3, 70])
@pytest.mark.parametrize("kind", HARD)
def test_seeding_knows_each_rows_nearest_seed(simd_level, container, d, kind):
    rng = np.random.default_rng(0)
    X = HARD[kind](rng.normal(size=(700, d)), rng).astype(np.float32)
    points = Points(container(X))
    with native_context() as context:
        rows, labels = points.native.batched_plusplus(60, None, 0, context)
    assert len(np.unique(X[rows], axis=0)) == 60
    squared = oracle.squared_distances(X, X[rows])
    assert_allclose(squared[np.arange(len(X)), labels], squared.min(axis=1), rtol=1e-11)
    if kind == "ties":
        assert_array_equal(labels, squared.argmin(axis=1))


@pytest.mark.parametrize(("n", "d", "topics"), [(6000, 64, 300), (6000, 2, 1), (4000, 10, 40)])
def test_the_default_ends_as_low_as_exact_greedy_seeding(n, d, topics):
    X, k = mixture(n, d, topics, np.float32), 120
    ours = [KMeans(k, random_state=seed).fit(X).inertia_ for seed in range(10)]
    exact = [
        KMeans(k, init=kmeans_plusplus(X, k, random_state=seed)[0]).fit(X).inertia_ for seed in range(10)
    ]
    assert np.mean(ours) < 1.005 * np.mean(exact)


def test_the_default_finds_small_clusters_that_a_uniform_sample_would_miss():
    rng = np.random.default_rng(0)
    far = 1e4 * rng.normal(size=(99, 8)) * 10.0 ** rng.uniform(0, 6, (99, 1))
    X = np.vstack([rng.normal(size=(50_000, 8)), far])
    labels = KMeans(100, random_state=0).fit_predict(X)
    assert oracle.same_partition(labels, np.maximum(np.arange(len(X)) - 49_999, 0))


def test_the_default_finds_every_separated_cluster():
    X, truth = make_subgaussian_mixture(6000, 20, n_clusters=150, separation=60, random_state=0)
    for seed in range(5):
        assert oracle.same_partition(KMeans(150, random_state=seed).fit_predict(X), truth)


def test_weights_equal_repeats_and_sparse_equals_dense():
    X = mixture(1500, 50, 30)
    counts = np.random.default_rng(0).integers(4, size=len(X))
    repeated = KMeans(70, random_state=0).fit(X.repeat(counts, axis=0))
    for rows in (X, sp.csr_array(X)):
        model = KMeans(70, random_state=0).fit(rows, sample_weight=counts)
        assert_allclose(model.cluster_centers_, repeated.cluster_centers_, atol=1e-12)
        assert_array_equal(model.labels_, repeated.predict(X))


@pytest.mark.parametrize("kind", [KMeans, HierarchicalKMeans])
def test_fewer_distinct_rows_than_clusters(kind):
    X = np.tile(mixture(150, 200, 3, np.float32), (6, 1))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(150\)"):
        assert kind(400, random_state=0).fit(X).inertia_ == 0


@pytest.mark.parametrize("whole_numbers", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        KMeans(400, max_iter=6),
        KMeans(400, max_iter=6, metric="cosine"),
        HierarchicalKMeans(400, n_refine=1),
        HierarchicalKMeans(100, balanced=True),
        MiniBatchKMeans(64, max_iter=4),
    ],
    ids=repr,
)
def test_no_thread_count_or_simd_level_changes_a_label(model, whole_numbers):
    X = mixture(4000, 200, 900, np.float32)
    X = X.round() if whole_numbers else X
    model.set_params(random_state=0)
    with threadpool_limits(1, user_api="statblitz"):
        expected = model.fit(X).labels_
    original = simd_level()
    try:
        for level in available_simd_levels():
            set_simd_level(level)
            with threadpool_limits(3, user_api="statblitz"):
                assert_array_equal(model.fit(X).labels_, expected)
    finally:
        set_simd_level(original)
