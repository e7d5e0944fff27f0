"""The core's eigensolvers, against LAPACK on spectra that are hard for them."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ortho_group
from threadpoolctl import threadpool_limits

from statblitz._geometry.eigen import RowProducts, largest_eigenpairs, leading_eigenpairs
from statblitz._runtime.context import native_context
from statblitz._statblitz import eigen as core


def rotated(spectrum):
    basis = ortho_group.rvs(len(spectrum), random_state=0)
    matrix = basis * spectrum @ basis.T
    return (matrix + matrix.T) / 2


def wilkinson(n):
    """Copies of a tridiagonal matrix whose eigenvalues come in very close pairs, barely joined."""
    beside = np.where(np.arange(1, n) % 21, 1, 1e-12)
    return np.diag(np.abs(np.arange(n) % 21 - 10.0)) + np.diag(beside, 1) + np.diag(beside, -1)


MATRICES = {
    "spread": lambda n: rotated(np.linspace(-2, 1, n)),
    "graded": lambda n: rotated(0.1 ** np.arange(n) * (np.arange(n) < 200)),
    "fivefold": lambda n: rotated(1 / (1 + np.arange(n) // 5)),
    "triple below a single": lambda n: rotated(np.r_[3, 2, 2, 2, np.linspace(1.9, 0, n)][:n]),
    "close": lambda n: rotated(
        np.where(np.arange(n) < 4, 1 + 1e-11 * np.arange(n), 0.5 * np.cos(np.arange(n)))
    ),
    "rank two": lambda n: rotated(np.r_[2, 1, np.zeros(n)][:n]),
    "identity": np.eye,
    "zero": lambda n: np.zeros((n, n)),
    "wilkinson": wilkinson,
    "huge": lambda n: 1e200 * rotated(np.linspace(0, 1, n) ** 4),
    "tiny": lambda n: 1e-200 * rotated(np.linspace(0, 1, n) ** 4),
}


def assert_leading(matrix, values, vectors, tol):
    size = np.abs(matrix).max() or 1
    matrix, values = matrix / size, values / size
    spectrum = np.linalg.eigvalsh(matrix)[::-1]
    tol *= max(np.abs(spectrum).max(), 1)
    assert_allclose(values, spectrum[: len(values)], atol=tol, rtol=0)
    assert_allclose(matrix @ vectors, vectors * values, atol=tol, rtol=0)
    assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-13)


@pytest.mark.parametrize("name", MATRICES)
def test_direct_eigenpairs(simd_level, name):
    for n, count in [(2, 2), (7, 3), (8, 8), (9, 1), (65, 11), (130, 70)]:
        matrix = MATRICES[name](n)
        with native_context() as context:
            values, rows, _ = core.leading_eigenpairs(np.tril(matrix), count, context)
        assert_leading(matrix, values, rows.T, 2e-13)


@pytest.mark.parametrize("count", [1, 6, 20])
@pytest.mark.parametrize("name", MATRICES)
def test_lanczos_misses_no_copy_of_an_eigenvalue(name, count):
    matrix = MATRICES[name](211)
    values, vectors, converged = largest_eigenpairs(matrix, 211, count, 1e-10, 2000, np.random.default_rng(0))
    assert converged
    assert_leading(matrix, values, vectors, 2e-10)


@pytest.mark.parametrize("of_columns", [False, True])
def test_lanczos_on_the_products_of_centred_sparse_rows(simd_level, of_columns):
    X = sp.csr_array(sp.random(301, 257, 0.05, random_state=0))
    centered, rng = X.toarray() - X.mean(axis=0), np.random.default_rng(0)
    matrix = centered.T @ centered if of_columns else centered @ centered.T
    excluded = None if of_columns else np.full((301, 1), 301**-0.5)
    found = largest_eigenpairs(
        RowProducts(X, of_columns), len(matrix), 5, 1e-11, 1000, rng, excluded=excluded
    )
    assert_leading(matrix, found.values, found.vectors, 2e-11)


def test_threads_change_no_bit_of_a_dense_matrix_s_eigenvectors(simd_level):
    rows, results = np.random.default_rng(0).normal(size=(1303, 30)), []
    matrix = rows @ rows.T
    for n_threads in (1, 3):
        with threadpool_limits(n_threads, user_api="statblitz"):
            results.append(largest_eigenpairs(matrix, 1303, 3, 1e-10, 100, np.random.default_rng(0)))
    assert_array_equal(results[0].vectors, results[1].vectors)
    assert_allclose(results[0].values, leading_eigenpairs(rows.T @ rows, 3).values, rtol=1e-12)
