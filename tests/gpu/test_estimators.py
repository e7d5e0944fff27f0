"""Estimators fitted on the GPU are those of the CPU, and can be stored and used without one."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from statblitz.cluster import KMeans
from statblitz.kernels import KernelRidge, KernelRidgeCV
from statblitz.manifold import KernelPCA

pytestmark = pytest.mark.usefixtures("cupy")


def blobs(n=1003, d=5, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(n, d)) + 2 * random.normal(size=(7, d))[random.integers(7, size=n)]


def fit_both(model, *data, **options):
    return [clone(model).set_params(device=device).fit(*data, **options) for device in ("cuda", "cpu")]


def assert_same_clusters(model, X, tolerance=1e-10, **options):
    found, expected = fit_both(model, X, **options)
    assert_array_equal(found.labels_, expected.labels_)
    assert found.n_iter_ == expected.n_iter_
    assert found.cluster_centers_.dtype == expected.cluster_centers_.dtype
    assert_allclose(
        found.cluster_centers_, expected.cluster_centers_, rtol=tolerance, atol=tolerance * np.abs(X).min()
    )
    assert found.inertia_ == pytest.approx(expected.inertia_, rel=tolerance, abs=0)
    return found, expected


@pytest.mark.parametrize(
    ("dtype", "tolerance", "offset"), [(np.float64, 1e-10, 1e6), (np.float32, 1e-5, 1e3)]
)
@pytest.mark.parametrize(
    ("n", "d", "k"), [(1, 1, 1), (131, 1, 3), (8300, 2, 5), (700, 32, 129), (301, 75, 7)]
)
def test_lloyd(n, d, k, dtype, tolerance, offset, small_launches):
    X = (blobs(n, d) + offset).astype(dtype)
    found, expected = assert_same_clusters(KMeans(k, init=X[:k], max_iter=6), X, tolerance)
    assert_array_equal(found.predict(X), cdist(X, found.cluster_centers_, "sqeuclidean").argmin(axis=1))
    assert_allclose(found.transform(X), cdist(X, found.cluster_centers_), rtol=tolerance)
    assert found.score(X) == pytest.approx(expected.score(X), rel=tolerance)


@pytest.mark.parametrize("k", [6, 40])
@pytest.mark.parametrize("init", ["k-means++", "k-means||", "k-means#", "random"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_seed_gives_the_same_seeding(init, k, is_weighted):
    weights = np.random.default_rng(1).integers(4, size=1003) if is_weighted else None
    assert_same_clusters(
        KMeans(k, init=init, n_init=1, max_iter=2, random_state=0), blobs(), sample_weight=weights
    )


@pytest.mark.parametrize("kind", ["grid", "two places", "outlier", "tiny", "huge", "bytes", "halves"])
@pytest.mark.parametrize(("d", "k"), [(5, 20), (45, 140)])
def test_labels_are_exact_where_the_screens_cannot_tell(kind, d, k):
    X = blobs(503, d)
    X = {
        "grid": X.round(),
        "two places": X + 1e7 * (X[:, :1] > 0),
        "outlier": np.vstack([X[:3], np.full((2, d), [[1e60], [1e6]]), X, np.full((2, d), [[9e59], [3e5]])]),
        "tiny": X * 1e-120,
        "huge": X * 1e120,
        "bytes": (10 * X).astype(np.int8),
        "halves": X.astype(np.float16),
    }[kind]
    start = np.unique(X[:k], axis=0).astype(np.float64)
    model = KMeans(len(start), init=start, device="cuda", max_iter=1).fit(X)
    labels = cdist(X, start, "sqeuclidean").argmin(axis=1)
    means = [X[labels == j].mean(axis=0, dtype=np.float64) for j in range(len(start))]
    assert_allclose(model.cluster_centers_, means, rtol=1e-10, atol=1e-14 * np.abs(start).mean(axis=1).min())
    model.cluster_centers_ = start
    assert_array_equal(model.predict(X), labels)


@pytest.mark.parametrize("d", [12, 32, 100])
@pytest.mark.parametrize("spread", [1e-6, 1, 3e3])
def test_rows_just_off_the_border_between_two_centres(d, spread):
    random = np.random.default_rng(0)
    centers = random.uniform(0.5, 1, (150, d)) * np.where(np.arange(150) < 70, spread, 1)[:, None]
    shares = 0.5 + random.choice([-1, 1], (600, 1)) * 10 ** random.uniform(-9, -1, (600, 1))
    X = (
        shares * centers[random.integers(150, size=600)]
        + (1 - shares) * centers[random.integers(150, size=600)]
    )
    model = KMeans(150, init=centers, max_iter=1).fit(centers).set_params(device="cuda")
    assert_array_equal(model.predict(X), cdist(X, centers, "sqeuclidean").argmin(axis=1))


def test_cosine_with_rows_of_zeros():
    X = blobs()
    X[::9] = 0
    found, expected = assert_same_clusters(KMeans(5, metric="cosine", random_state=0), X)
    assert_allclose(found.transform(X), expected.transform(X), rtol=1e-10)


def test_empty_clusters_take_the_farthest_rows():
    X = np.repeat(blobs(100), 2, axis=0)
    assert_same_clusters(KMeans(6, init=np.vstack([X[:1], X[:1], X[2:3], X[:3] + 1000])), X)


@pytest.mark.parametrize("k", [5, 40])
def test_too_few_distinct_rows(k):
    X = np.tile(blobs(3), (30, 1))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        found, _ = assert_same_clusters(KMeans(k, random_state=0), X)
    assert found.inertia_ == 0


def test_many_rows_and_centres():
    X = blobs(300_007, 32)
    found, _ = assert_same_clusters(KMeans(300, max_iter=10, random_state=0), X)
    assert_array_equal(clone(found).fit(X).cluster_centers_, found.cluster_centers_)


@pytest.mark.parametrize("solver", ["dense", "matrix_free", "landmark"])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_kernel_models(solver, kernel):
    X, new = blobs(301), blobs(70, seed=1)
    options = {"kernel": kernel, "random_state": 0} | ({"n_landmarks": 50} if solver == "landmark" else {})
    found, expected = fit_both(KernelPCA(3, eigen_solver=solver, tol=1e-12, **options), X)
    assert_allclose(found.eigenvalues_, expected.eigenvalues_, rtol=1e-10)
    assert_allclose(found.transform(new), expected.transform(new), atol=1e-10)
    found, expected = fit_both(KernelRidge(solver=solver, tol=1e-12, **options), X, np.sin(X[:, 0]))
    assert_allclose(found.predict(new), expected.predict(new), atol=1e-10)


def test_cross_validated_ridge():
    X = blobs(150)
    found, expected = fit_both(KernelRidgeCV(alphas=[0.1, 1]), X, np.sin(X[:, 0]))
    assert_allclose(found.predict(X), expected.predict(X), atol=1e-10)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (KMeans(3), "transform"),
        (KernelPCA(2, kernel="rbf"), "transform"),
        (KernelRidge(kernel="rbf"), "predict"),
    ],
)
def test_a_model_of_gpu_arrays_holds_none(model, method, cupy):
    X = blobs(100)
    fitted = clone(model).fit(cupy.asarray(X), cupy.asarray(X[:, 0]))
    stored, answer = pickle.dumps(fitted), getattr(fitted, method)(cupy.asarray(X))
    assert b"cupy" not in stored
    assert_allclose(getattr(pickle.loads(stored), method)(X), answer.get(), atol=1e-10)


def test_what_a_gpu_cannot_do_is_refused():
    with pytest.raises(ValueError, match="no sparse X"):
        KMeans(2, device="cuda").fit(sp.eye(9, format="csr"))
    with pytest.raises(ValueError, match="needs dense rows and one of the kernels"):
        KernelPCA(kernel=np.dot, device="cuda").fit(blobs(9))
