"""Narrow types, impossible outputs, and the lifetime of what a fit allocates."""

import gc
import resource

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from statblitz import _statblitz, cluster, forest, hashing, kernels, linear, manifold, semi_supervised
from statblitz._runtime.context import native_context
from tests.leaks import leaked_bytes

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2000, 16))
Y = (X[:, 0] > 0).astype(int)

#: One fit for each of the core's ways to allocate.
MODELS = [
    linear.LassoCV(alphas=5, cv=2),
    linear.BestSubset(2),
    linear.RidgeCV(),
    linear.LogisticRegression(),
    linear.LinearSVM(tol=1e-2),
    linear.SVC(kernel="linear", tol=0.5),
    cluster.KMeans(4, max_iter=5, random_state=0),
    cluster.StreamingKMeans(4, random_state=0),
    forest.RandomForestClassifier(2, random_state=0),
    forest.CenteredForestRegressor(2, random_state=0),
    hashing.HashedLogisticRegression(2**14, random_state=0),
    manifold.PCA(2),
    manifold.Isomap(n_landmarks=10, random_state=0),
    semi_supervised.LabelSpreading(),
]
models = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def answer(model, X):
    return model.transform(X) if hasattr(model, "transform") else model.predict(X)


@models
def test_returned_arrays_outlive_their_model_and_input(model):
    fitted, rows = type(model)(**model.get_params()), X[:500].copy()
    fitted.fit(rows, Y[:500])
    state = [*vars(fitted).values(), *getattr(fitted, "trees_", {}).values(), answer(fitted, rows)]
    arrays = [value for value in state if isinstance(value, np.ndarray)]
    copies = [array.copy() for array in arrays]
    del fitted, rows, state
    gc.collect(1)
    answer(model.fit(-X[:500], Y[:500]), X[:500])  # takes over whatever was freed
    for array, copy in zip(arrays, copies, strict=True):
        assert_array_equal(array, copy)


@models
def test_repeated_fits_leak_nothing(model):
    assert leaked_bytes(lambda: model.fit(X, Y)) <= 4096


def test_a_leak_of_one_number_a_row_would_be_seen():
    kept = []
    assert leaked_bytes(lambda: kept.append(np.empty(len(X)))) > 4096


@models
@pytest.mark.parametrize("dtype", [bool, np.uint8])
@pytest.mark.filterwarnings("ignore:The graph is not fully connected")
def test_booleans_and_bytes_are_not_computed_in_their_own_type(model, dtype):
    narrow = (255 * (X[:200] > 0)).astype(dtype)
    wide = narrow.astype(float)
    assert_allclose(answer(model.fit(narrow, Y[:200]), narrow), answer(model.fit(wide, Y[:200]), wide))


def test_float32_is_summed_in_float64():
    x = np.tile(np.float32([1000.1, 1001.1]), 2**19)[:, None]
    mean = x.mean(dtype=np.float64)
    assert cluster.KMeans(1).fit(x).cluster_centers_.item() == pytest.approx(mean, rel=1e-7)
    assert manifold.PCA().fit(x).mean_.item() == pytest.approx(mean, rel=1e-12)
    assert linear.Lasso(0).fit(x, 2 * x[:, 0]).coef_.item() == pytest.approx(2, rel=1e-6)
    stump = forest.RandomForestRegressor(1, bootstrap=False).fit(np.zeros_like(x), x[:, 0])
    assert stump.predict([[0]]).item() == pytest.approx(mean, rel=1e-9)


@pytest.mark.parametrize(
    "model", [linear.Lasso(1e-6), forest.RandomForestRegressor(1, bootstrap=False)], ids=["Lasso", "forest"]
)
def test_a_sparse_matrix_may_have_more_than_2_to_the_32_cells(model):
    n = 70_000
    rows = np.arange(n - 100, n)
    matrix = sp.csc_array((np.ones(100), (rows, np.full(100, n - 1))), shape=(n, n))
    y = np.isin(np.arange(n), rows).astype(float)
    assert_allclose(model.fit(matrix, y).predict(matrix), y, atol=0.01)


def test_impossible_outputs_are_refused_with_their_size_and_an_alternative():
    column, wide = np.zeros((10**6, 1)), sp.csr_array((10**6, 10**6))
    means = cluster.KMeans(1).fit(column[:1])
    means.cluster_centers_ = column
    for call, alternative in [
        (lambda: means.transform(column), "batches"),
        (lambda: linear.SVC().fit(wide, np.arange(10**6) % 2), "fewer rows"),
        (lambda: linear.lasso_path(wide, column[:, 0], alphas=10**6), "fewer alphas"),
        (lambda: cluster.SpectralClustering().fit(column), "nearest neighbours"),
        (lambda: manifold.Isomap().fit(column), "n_landmarks"),
        (lambda: manifold.SpectralEmbedding().fit(column), "n_neighbors"),
        (lambda: manifold.PCA().fit(wide), "n_components"),
        (lambda: manifold.Isomap(metric="cosine", n_landmarks=9).fit(column), "Minkowski"),
    ]:
        with pytest.raises(MemoryError, match=rf"needs [\d,.]+ GB.*{alternative}"):
            call()


def test_a_cap_from_ulimit_is_known_before_the_work(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (10**9, resource.RLIM_INFINITY))
    with pytest.raises(MemoryError, match=r"needs 3.2 GB, but the limit is 1.0 GB"):
        kernels.gram(np.zeros((20_000, 1)))


def test_an_allocation_that_fails_in_the_core_names_the_limit():
    empty = sp.csr_array((10**7, 1))
    with pytest.raises(MemoryError, match=r"under a limit of [\d,.]+ GB"), native_context() as context:
        _statblitz.geometry.sparse_products(empty, empty, context)
