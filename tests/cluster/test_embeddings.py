"""The cosine metric, and input that is read in place."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import cosine_distances

from statblitz.cluster import HierarchicalKMeans, KMeans, MiniBatchKMeans, silhouette_samples
from tests.cluster.test_kmeans import CONTAINERS, DTYPES, INITS, mixture
from tests.oracles import kmeans as oracle


@DTYPES
@CONTAINERS
@pytest.mark.parametrize(("n", "d", "k"), [(500, 3, 5), (1200, 70, 40)])
def test_cosine_iterates_equal_plain_spherical_kmeans(simd_level, container, dtype, n, d, k):
    rng = np.random.default_rng(0)
    X = (mixture(n, d, k) * rng.lognormal(size=(n, 1))).astype(dtype)
    weights, rows = rng.uniform(0.5, 2, n), container(X)
    model = KMeans(k, init=X[:k], max_iter=8, tol=0, metric="cosine").fit(rows, sample_weight=weights)
    centers, labels = oracle.spherical_lloyd(X, X[:k], 8, weights)
    accuracy = 50 * float(np.finfo(dtype).eps)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.predict(rows), labels)
    assert model.cluster_centers_.dtype == dtype
    assert_allclose(model.cluster_centers_, centers, atol=accuracy)
    distances = cosine_distances(X.astype(float), centers)
    assert_allclose(model.transform(rows), distances, atol=accuracy)
    assert model.inertia_ == pytest.approx(weights @ distances.min(axis=1), rel=accuracy)
    assert model.score(rows, sample_weight=weights) == pytest.approx(-model.inertia_)


@CONTAINERS
@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize(("dtype", "power"), [(np.float32, 100), (np.float64, 900)])
def test_the_length_of_a_row_does_not_matter(container, init, dtype, power):
    X = mixture(300, 6, 5, dtype)
    scaled = np.ldexp(X, np.random.default_rng(0).integers(-power, power, (len(X), 1)))
    plain, model = (
        KMeans(5, init=init, metric="cosine", random_state=0).fit(container(A)) for A in (X, scaled)
    )
    assert_array_equal(model.labels_, plain.labels_)
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1, rtol=1e-6)


@CONTAINERS
@pytest.mark.parametrize("kind", [KMeans, HierarchicalKMeans])
@pytest.mark.parametrize("weight", [None, 2.5])
def test_a_zero_row_has_label_0_and_distance_1_and_moves_no_centre(container, kind, weight):
    X = mixture(200, 5, 4)
    padded = np.insert(X, [0, 50, 50], 0, axis=0)
    is_zero = ~padded.any(axis=1)
    plain, model = (
        kind(4, metric="cosine", random_state=0).fit(container(A), sample_weight=weight) for A in (X, padded)
    )
    assert_array_equal(model.cluster_centers_, plain.cluster_centers_)
    assert_array_equal(model.labels_, np.insert(plain.labels_, [0, 50, 50], 0))
    assert_array_equal(model.predict(container(padded)), model.labels_)
    assert model.inertia_ == pytest.approx(plain.inertia_ + 3 * (weight or 1))
    assert_array_equal(model.transform(container(padded))[is_zero], 1)
    zeros = container(padded[is_zero])
    assert_array_equal(model.predict(zeros), [0, 0, 0])
    assert_array_equal(model.transform(zeros), np.ones((3, 4)))
    assert model.score(zeros) == -3


def test_rows_of_weight_0_are_labelled_by_their_direction():
    X = np.array([[1, 0], [0, 1], [0, 0], [1, 900], [900, 1.0]])
    model = KMeans(2, init=X[:2], metric="cosine").fit(X, sample_weight=[1, 1, 0, 0, 0])
    assert (model.labels_.tolist(), model.inertia_) == ([0, 1, 0, 1, 0], 0)


def test_opposite_rows_leave_their_centre_where_it_was():
    model = KMeans(1, init=[[0, 3]], metric="cosine").fit([[1, 0], [-2, 0]])
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[0, 1]], 2)


@pytest.mark.parametrize(
    ("X", "params", "message"),
    [
        (np.zeros((5, 2)), {}, r"n_samples=0 .*rows of zeros"),
        (np.eye(3), {"init": [[1, 0, 0], [0, 0, 0]]}, "Centre 1 of init is zero"),
        (np.eye(3), {"metric": "l1"}, "metric must be one of"),
    ],
)
def test_bad_cosine_input_is_named(X, params, message):
    with pytest.raises(ValueError, match=message):
        KMeans(2, **({"metric": "cosine"} | params)).fit(X)


def narrow(dtype, n=1000, d=70):
    return (
        (mixture(n, d, 50) * 25 + 128 * (dtype == np.uint8))
        .clip(*((0, 255) if dtype == np.uint8 else (-128, 127)))
        .astype(dtype)
    )


MODELS = [
    KMeans(5),
    KMeans(40),
    KMeans(40, metric="cosine"),
    HierarchicalKMeans(140),
    MiniBatchKMeans(40, max_iter=3),
]


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint8])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_narrow_types_give_the_fit_of_float64(simd_level, model, dtype):
    X, weights = narrow(dtype), np.arange(1000) % 3
    wide = model.set_params(random_state=0).fit(X.astype(float), sample_weight=weights)
    centers, labels, distances = wide.cluster_centers_, wide.labels_, wide.transform(X.astype(float))
    model.fit(X, sample_weight=weights)
    assert_array_equal(model.cluster_centers_, centers, strict=True)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.predict(np.asfortranarray(X)), labels)
    assert_array_equal(model.transform(X), distances)


def test_every_finite_float16_is_read_exactly(simd_level):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    X = values[np.isfinite(values)][None]
    assert_array_equal(KMeans(1).fit(X).cluster_centers_, X.astype(float))


@pytest.mark.parametrize("bad", [np.nan, -np.nan, np.inf, -np.inf])
def test_float16_must_be_finite(bad):
    X = np.ones((4, 3), np.float16)
    X[2, 1] = bad
    with pytest.raises(ValueError, match="at row 2, column 1"):
        KMeans(1).fit(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
def test_a_memory_map_is_not_converted_or_copied(tmp_path, dtype):
    X = narrow(dtype, 4000, 600)
    np.save(tmp_path / "X.npy", X)
    mapped, weights = np.load(tmp_path / "X.npy", mmap_mode="r"), np.arange(len(X)) % 5
    model = KMeans(8, max_iter=3, metric="cosine", random_state=0)
    expected = model.fit(X, sample_weight=weights).labels_
    tracemalloc.start()
    try:
        assert_array_equal(model.fit(mapped, sample_weight=weights).predict(mapped), expected)
        silhouette_samples(mapped[:1500], expected[:1500])
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 4
    finally:
        tracemalloc.stop()


def test_narrow_rows_too_many_to_keep_rounded():
    X = np.random.default_rng(0).integers(-128, 128, (33_000, 256), np.int8)
    model = KMeans(32, max_iter=2, random_state=0).fit(X)
    assert_array_equal(model.labels_[::20], oracle.nearest(X[::20], model.cluster_centers_))
