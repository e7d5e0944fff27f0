"""PCA and kernel PCA."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from asv_bench.benchmarks.workloads.manifold import swiss_roll
from statblitz.kernels import Kernel, gram
from statblitz.manifold import PCA, KernelPCA
from tests.oracles.geometry import assert_same_columns


def normal(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d)) * np.linspace(2, 0.5, d)


@pytest.mark.parametrize(
    ("n", "d", "count"), [(200, 8, None), (200, 8, 0.8), (20, 50, 5), (700, 400, 3), (400, 700, 3)]
)
@pytest.mark.parametrize("whiten", [False, True])
def test_pca_equals_scikit_learns(n, d, count, whiten):
    X, new = normal(n, d) + 3, normal(9, d, 1)
    ours, theirs = (cls(count, whiten=whiten, svd_solver="full").fit(X) for cls in (PCA, decomposition.PCA))
    for name in (name for name in vars(theirs) if name.endswith("_")):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7, err_msg=name)
    coordinates = theirs.transform(new)
    assert_allclose(ours.transform(new), coordinates, atol=1e-6)
    assert_allclose(ours.inverse_transform(coordinates), theirs.inverse_transform(coordinates), atol=1e-6)
    theirs.whiten = False  # the model of the data does not depend on it
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-6)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-6)
    assert_allclose(ours.score_samples(new), theirs.score_samples(new), rtol=1e-7)


def test_pca_keeps_a_small_variance_beside_a_large_one_and_an_offset():
    axes = np.linalg.qr(normal(3, 3))[0]
    scores = np.linalg.qr(np.column_stack([np.ones(5000), normal(5000, 3)]))[0][:, 1:]
    model = PCA().fit(scores * [1e9, 1e3, 1] @ axes + 1e6)
    assert_allclose(model.singular_values_, [1e9, 1e3, 1], rtol=1e-6)


def test_constant_data_has_coordinates_of_zero():
    X = np.full((300, 2), 0.1)
    for model in (PCA(whiten=True), KernelPCA(2, kernel="rbf"), KernelPCA(2, eigen_solver="landmark")):
        assert_allclose(model.fit(X).transform(X), 0, atol=1e-12)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "cosine", "sigmoid"])
@pytest.mark.parametrize(("n", "solver"), [(80, "auto"), (400, "dense"), (400, "matrix_free")])
def test_kernel_pca_equals_scikit_learns(kernel, n, solver):
    X, new = normal(n, 5), normal(9, 5, 1)
    ours = KernelPCA(3, kernel=kernel, gamma=0.1, eigen_solver=solver, random_state=0)
    theirs = decomposition.KernelPCA(3, kernel=kernel, gamma=0.1, eigen_solver="dense")
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-6)
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=1e-11)
    assert_allclose(ours.transform(new), theirs.transform(new), atol=1e-6)


@pytest.mark.parametrize(
    ("gamma", "unit", "offset"), [(0.3, 1, 0), (3, 1, 1e9), (0.3, 1e-100, 0), (1e-3, 1, 0)]
)
def test_skipping_far_tiles_changes_no_component(gamma, unit, offset):
    X = swiss_roll(n=1500) * unit + offset
    K = rbf_kernel((X - offset) / unit, gamma=gamma)
    values, vectors = np.linalg.eigh(K - K.mean(0) - K.mean(1)[:, None] + K.mean())
    model = KernelPCA(4, kernel="rbf", gamma=gamma / unit**2, eigen_solver="matrix_free", random_state=0).fit(
        X
    )
    assert_allclose(model.eigenvalues_, values[:-5:-1], rtol=1e-11)
    assert_allclose(abs(np.sum(model.eigenvectors_ * vectors[:, :-5:-1], axis=0)), 1, rtol=1e-10)


def test_inverse_transform_equals_scikit_learns():
    X = normal(80, 4)
    ours, theirs = (
        cls(3, kernel="rbf", alpha=0.1, fit_inverse_transform=True)
        for cls in (KernelPCA, decomposition.KernelPCA)
    )
    assert_allclose(
        ours.inverse_transform(ours.fit_transform(X)), theirs.inverse_transform(theirs.fit_transform(X))
    )


def test_a_kernel_may_be_an_object_a_function_or_a_matrix():
    X, new, matern = normal(40, 3), normal(5, 3, 1), Kernel("matern", gamma=0.5, nu=0.5)
    stored = gram(X, kernel=matern)
    expected = KernelPCA(3, kernel="precomputed").fit(stored).transform(gram(new, X, matern))
    assert_allclose(stored, gram(X, kernel=matern), rtol=0)
    for kernel in (matern, lambda x, y: np.exp(-0.5 * np.linalg.norm(x - y))):
        assert_allclose(KernelPCA(3, kernel=kernel).fit(X).transform(new), expected, atol=1e-10)


def test_landmarks_approach_the_exact_components():
    X = swiss_roll(n=1200)
    exact = KernelPCA(4, kernel="rbf", gamma=0.01, random_state=0).fit(X)
    rough, close = (
        KernelPCA(4, kernel="rbf", gamma=0.01, eigen_solver="landmark", n_landmarks=m, random_state=0).fit(X)
        for m in (30, 400)
    )
    assert (rough.reconstruction_errors_[1:] > exact.reconstruction_errors_[1:]).all()
    across = gram(X, rough._basis, gamma=0.01)
    nystrom = across @ np.linalg.solve(gram(rough._basis, gamma=0.01), across.T)
    assert_allclose(rough.landmark_error_, (1 - nystrom.diagonal().mean()) / (1 - nystrom.mean()))
    assert exact.landmark_error_ == 0
    assert_allclose(close.eigenvalues_, exact.eigenvalues_, rtol=1e-6)
    assert_allclose(close.reconstruction_errors_, exact.reconstruction_errors_, rtol=1e-6)
    assert_same_columns(close.transform(X), exact.transform(X), 1e-4)
    assert_allclose(close.transform(X), close.eigenvectors_ * np.sqrt(close.eigenvalues_), atol=1e-9)


def test_size_picks_the_solver():
    model = KernelPCA(2, kernel="rbf")
    solvers = [model._choose_solver(n, 2, is_cheap=False) for n in (12_000, 40_000, 40_001)]
    assert solvers == ["dense", "matrix_free", "landmark"]
    assert [model.fit(normal(3001, d)).eigen_solver_ for d in (16, 17)] == ["matrix_free", "dense"]
    X = normal(50_000, 3)
    for linear in (KernelPCA(2), KernelPCA(2, kernel="poly", degree=1, gamma=1, n_landmarks=20)):
        assert_same_columns(linear.fit_transform(X), PCA(2).fit_transform(X))
    assert linear.eigen_solver_ == "landmark"
    with pytest.warns(UserWarning, match="landmarks miss"):
        KernelPCA(kernel="rbf", n_landmarks=20).fit(X)


@pytest.mark.parametrize(("gamma", "solver"), [(0.02, "landmark"), (2, "matrix_free")])
def test_landmarks_are_kept_only_if_their_components_are_near_exact(gamma, solver, monkeypatch):
    monkeypatch.setattr("statblitz.manifold._kernel_pca._MOST_EXACT", 1000)
    X, options = normal(1500, 4), {"kernel": "rbf", "gamma": gamma, "random_state": 0}
    model = KernelPCA(3, n_landmarks=60, **options).fit(X)
    assert model.eigen_solver_ == solver
    assert_allclose(
        model.eigenvalues_, KernelPCA(3, eigen_solver="dense", **options).fit(X).eigenvalues_, 0.05
    )


def test_reconstruction_errors_are_distances_in_the_feature_space():
    X = normal(100, 3)
    features = np.einsum("ia,ib->iab", X, X).reshape(100, -1)
    model = KernelPCA(4, kernel="poly", degree=2, gamma=1, coef0=0).fit(X)
    features -= features.mean(axis=0)
    axes = np.linalg.svd(features)[2]
    errors = [np.sum((features - features @ axes[:d].T @ axes[:d]) ** 2) / 100 for d in range(5)]
    assert_allclose(model.reconstruction_errors_, errors)
    squared = polynomial_kernel(X, degree=2, gamma=1, coef0=0) ** 2 / 100
    assert_allclose(model.excess_error_bounds_, np.sqrt(np.arange(5) / 100 * np.trace(squared)))


def test_linear_kernel_pca_of_offset_float32_has_two_components():
    X = (normal(60, 2) + 1e4).astype(np.float32)
    model = KernelPCA().fit(X)
    assert_allclose(model.eigenvalues_, PCA().fit(X).singular_values_ ** 2, rtol=1e-6)
    assert np.count_nonzero(KernelPCA(5).fit(X).eigenvalues_) == 2


def test_kernel_pca_says_what_went_wrong():
    X = normal(400, 5)
    with pytest.warns(ConvergenceWarning):
        KernelPCA(3, kernel="rbf", max_iter=1).fit(X)
    with pytest.raises(ValueError, match="symmetric"):
        KernelPCA(kernel="precomputed").fit(np.triu(rbf_kernel(X)))
    with pytest.warns(UserWarning, match="not positive semidefinite"):
        KernelPCA(kernel="precomputed").fit(-rbf_kernel(X[:20]))
    with pytest.raises(ValueError, match="overflow"):
        KernelPCA(2, kernel="poly").fit(X * 1e200)
    with pytest.raises(MemoryError, match="n_components"):
        KernelPCA(kernel="rbf", eigen_solver="dense").fit(np.zeros((10**6, 1)))


@pytest.mark.parametrize("seed", range(20))
def test_minkas_choice_equals_scikit_learns(seed):
    X = normal(40 + 10 * seed, 12, seed)
    expected = decomposition.PCA("mle").fit(X).n_components_
    assert [PCA("mle").fit(X * unit).n_components_ for unit in (1e-9, 1, 1e9)] == [expected] * 3


def test_a_singular_inverse_transform_is_refused():
    with pytest.raises(ValueError, match="Raise alpha"):
        KernelPCA(2, kernel="rbf", fit_inverse_transform=True, alpha=0).fit(np.eye(3).repeat(16, axis=0))


@pytest.mark.parametrize("shape", [(700, 40), (40, 700), (500, 450), (450, 500)])
@pytest.mark.parametrize("count", [3, 0.5, None])
def test_sparse_rows_have_the_components_of_their_dense_form(shape, count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < 0.03)
    X[:, 0], X[:, 1] = 1e9 + rng.integers(2, size=len(X)), 0
    centered = X - X[0] - (X - X[0]).mean(axis=0)
    model = PCA(count, random_state=0).fit(sp.csr_array(X))
    singular = np.linalg.svd(centered, compute_uv=False)[: model.n_components_]
    assert_allclose(model.singular_values_, singular, atol=1e-5)
    assert_allclose(np.linalg.norm(model.transform(sp.csr_array(X)), axis=0), singular, atol=1e-5)


def test_variances_that_squaring_loses_are_found():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(2000, 30)) * np.geomspace(1, 1e-10, 30)) @ np.linalg.qr(rng.normal(size=(30, 30)))[
        0
    ]
    model = PCA().fit(X)
    assert_allclose(model.singular_values_, np.linalg.svd(X - X.mean(axis=0), compute_uv=False), 1e-5)
    assert_allclose(model.components_ @ model.components_.T, np.eye(30), atol=1e-12)
