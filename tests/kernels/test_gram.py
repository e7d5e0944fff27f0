import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import eigsh
from sklearn.metrics.pairwise import laplacian_kernel, polynomial_kernel, rbf_kernel
from sklearn.preprocessing import KernelCenterer

from statblitz.kernels import Kernel, gram, gram_operator, pivoted_cholesky
from tests.oracles import kernels as oracle

KERNELS = [
    Kernel("rbf", 0.3),
    Kernel("laplacian", 0.3),
    *(Kernel("matern", 0.3, nu=nu) for nu in (0.5, 1.5, 2.5)),
    Kernel("linear"),
    Kernel("polynomial", 0.3, degree=4, coef0=0.5),
    Kernel("distance"),
    Kernel("delta"),
]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_every_kernel_matches_its_definition(kernel, simd_level):
    for n, m, d in [(1, 1, 1), (67, 130, 3), (200, 65, 21), (261, 7, 50)]:
        X, Y = normal(n, d).round(1) / d**0.5, normal(m, d, seed=1).round(1) / d**0.5
        assert_allclose(gram(X, Y, kernel), oracle.gram(X, Y, **vars(kernel)), atol=1e-13, rtol=1e-13)
        square = gram(X, kernel=kernel)
        assert_allclose(square, oracle.gram(X, X, **vars(kernel)), atol=1e-13, rtol=1e-13)
        assert_array_equal(square, square.T)


@pytest.mark.parametrize("n", [1472, 1473])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_matrix_larger_than_the_cache_is_written_whole(n, dtype, simd_level):
    X = normal(n, 24).astype(dtype)
    K = gram(X)
    assert_allclose(K, rbf_kernel(X.astype(float)), rtol=300 * np.finfo(dtype).eps)
    assert_array_equal(K, K.T)


def test_defaults_are_those_of_scikit_learn():
    X = normal(40, 5)
    for name, theirs in [
        ("rbf", rbf_kernel),
        ("laplacian", laplacian_kernel),
        ("polynomial", polynomial_kernel),
    ]:
        assert_allclose(gram(X, kernel=name), theirs(X), rtol=1e-12)


def test_the_exponential_is_accurate_down_to_underflow(simd_level):
    x = np.r_[np.linspace(0, 700, 5000), 709.5, 800, 1e300]
    assert_allclose(gram(x, [0], "laplacian", 1)[:, 0], np.exp(-x), rtol=1e-13, atol=1e-307)


@pytest.mark.parametrize("d", [2, 30])
def test_offsets_and_distant_clusters_cost_no_digits(d):
    X = np.round(normal(150, d) * 1024) / 1024
    assert_allclose(gram(X + 1.7e9), gram(X), rtol=1e-13)
    X[::2] += 1e8
    assert_allclose(gram(X), oracle.gram(X, X, "rbf", 1 / d), rtol=1e-13)
    assert_array_equal(gram(X).diagonal(), 1)


def test_float32_stays_float32_and_small_integers_are_converted():
    X = (normal(70, 3) + 1e4).astype(np.float32)
    assert_array_equal(gram(X), gram(X.astype(float)).astype(np.float32), strict=True)
    assert_array_equal(gram(np.array([100, -100], np.int8), kernel="linear"), [[1e4, -1e4], [-1e4, 1e4]])


def test_the_median_is_of_non_zero_distances_in_the_second_sample():
    X = np.r_[np.zeros(50), 3.0]
    assert gram([0], X, gamma="median")[0, -1] == pytest.approx(np.exp(-0.5))
    X = np.r_[np.zeros(100_000), 3.0]
    assert gram([0], X, gamma="median")[0, -1] == pytest.approx(np.exp(-0.5))
    assert_allclose(gram(normal(99, 3), gamma="median"), oracle.median_rbf(normal(99, 3)))


@pytest.mark.parametrize("name", ["rbf", "linear", "distance"])
def test_centring_is_about_the_second_sample(name):
    X, Y = normal(30, 2).round(2), normal(150, 2, seed=1).round(2)
    centerer = KernelCenterer().fit(gram(Y, kernel=name))
    assert_allclose(gram(X, Y, name, center=True), centerer.transform(gram(X, Y, name)), atol=1e-12)
    assert_allclose(gram(Y + 1e6, kernel=name, center=True), oracle.centered(gram(Y, kernel=name)), atol=1e-8)


def test_categories_multiply_the_kernel_and_are_matched_by_label():
    X = pd.DataFrame({"size": [0.0, 1.0, 2.0], "kind": ["b", "a", "b"]})
    Y = pd.DataFrame({"size": [0.0, 0.0], "kind": pd.Categorical(["c", "b"])})
    assert_allclose(gram(X, Y, gamma=1), [[0, 1], [0, 0], [0, np.exp(-4)]])


def test_a_matrix_that_cannot_fit_is_refused_with_its_size_and_the_alternative():
    with pytest.raises(MemoryError, match=r"32,000.0 GB.*gram_operator.*pivoted_cholesky"):
        gram(np.arange(2_000_000.0))


@pytest.mark.parametrize("center", [False, True])
def test_the_operator_multiplies_like_the_matrix(center, simd_level):
    X, Y = normal(131, 3), normal(70, 3, seed=1)
    K, operator = gram(X, Y, center=center), pickle.loads(pickle.dumps(gram_operator(X, Y, center=center)))
    for factor in (normal(70), normal(70, 2), normal(70, 37), normal(70) * 1j, np.arange(70)):
        assert_allclose(operator @ factor, K @ factor, atol=1e-11)
    assert_allclose(operator.T @ normal(131, 3), K.T @ normal(131, 3), atol=1e-12)


@pytest.mark.parametrize("n", [1, 64, 131, 517])
def test_the_symmetric_operator_multiplies_like_the_matrix(n, simd_level):
    X = normal(n, 3)
    K = oracle.centered(oracle.gram(X, X, "rbf", 1 / 3))
    for factor in (normal(n), normal(n, 2), normal(n, 37)):
        assert_allclose(gram_operator(X, center=True) @ factor, K @ factor, atol=1e-11)


def test_the_operator_serves_an_eigensolver():
    X = normal(200, 3)
    assert_allclose(eigsh(gram_operator(X), 3)[0], np.linalg.eigvalsh(gram(X))[-3:])


@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-11])
@pytest.mark.parametrize("name", ["rbf", "laplacian", "linear", "distance"])
def test_pivoted_cholesky_meets_its_tolerance_and_no_more(name, tol):
    X = normal(400, 2)
    K, result = gram(X, kernel=name), pivoted_cholesky(X, name, tol=tol)
    left = K - result.factor @ result.factor.T
    assert left.trace() / K.trace() == pytest.approx(result.error, abs=1e-13)
    assert np.linalg.norm(left) <= tol * K.trace() < left.trace() + np.sum(result.factor[:, -1] ** 2)
    assert_allclose(left[result.pivots], 0, atol=1e-10)
    assert not np.triu(result.factor[result.pivots], 1).any()


def test_pivoted_cholesky_stops_at_the_rank_and_refuses_an_indefinite_kernel():
    assert pivoted_cholesky(normal(300, 4), "linear", tol=0).factor.shape == (300, 4)
    assert pivoted_cholesky(gram(normal(300, 4)), "precomputed", max_rank=9).factor.shape == (300, 9)
    assert pivoted_cholesky(np.zeros(5), "linear").factor.shape == (5, 0)
    with pytest.raises(ValueError, match="positive semidefinite"):
        pivoted_cholesky([[1, 2], [2, 1]], "precomputed")
