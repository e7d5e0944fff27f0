"""The rows that geometric methods read, and small operations that take dense and sparse matrices alike."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from statblitz._base.typing import FloatArray, Matrix, MatrixLike
from statblitz._gram.sparse_rows import suits_sparse
from statblitz._input import check_features
from statblitz._numerics.chunks import chunks
from statblitz._runtime.memory import require_memory


def dense(matrix: Matrix) -> FloatArray:
    if not sp.issparse(matrix):
        return matrix
    n, m = matrix.shape
    require_memory(8 * n * m, f"The dense form of a {n:,} x {m:,} matrix", "Use fewer rows or columns.")
    return matrix.toarray()


def in_form_of(fitted: Matrix, X: Matrix) -> Matrix:
    """X, sparse if ``fitted`` is, and otherwise dense."""
    return sp.csr_array(X) if sp.issparse(fitted) else dense(X)


def read_rows(
    estimator: BaseEstimator, X: MatrixLike, *, reset: bool, pairwise: bool = False, sparse: bool = False
) -> tuple[Matrix, Any]:
    """X in float64, and the type that it had.

    A ``pairwise`` matrix, of rows by rows, stays sparse. With ``sparse``, so do new rows, and rows to fit
    that gain by it.
    """
    X = check_features(estimator, X, reset=reset, sparse="csr", order="C")
    if reset and X.shape[0] < 2:
        raise ValueError(f"{type(estimator).__name__} needs at least 2 rows, but X has 1 sample.")
    if reset and pairwise and X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed matrix must be square, but X has shape {X.shape}.")
    stays_sparse = sp.issparse(X) and (pairwise or (sparse and (not reset or suits_sparse(X))))
    matrix = sp.csr_array(X) if stays_sparse else dense(X)
    return matrix.astype(np.float64, copy=False), X.dtype


def with_short_indices(matrix: Matrix) -> Matrix:
    """A CSR matrix with 32-bit indices, the only ones that SciPy's graph routines and SuperLU always take."""
    return sp.csr_matrix((matrix.data, matrix.indices, matrix.indptr), matrix.shape)


def row_sums(matrix: Matrix) -> FloatArray:
    return matrix @ np.ones(matrix.shape[1])


def inverse(values: FloatArray) -> FloatArray:
    """1 / values, and 0 where they are 0."""
    return np.divide(1, values, out=np.zeros_like(values), where=np.abs(values) > 1e-308)


def scaled(matrix: Matrix, of_rows: FloatArray, of_columns: FloatArray) -> Matrix:
    if not sp.issparse(matrix):
        result = matrix * of_rows[:, None]
        result *= of_columns
        return result
    values = matrix.data * np.repeat(of_rows, np.diff(matrix.indptr)) * of_columns[matrix.indices]
    return sp.csr_array((values, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)


def plus_diagonal(matrix: Matrix, diagonal: FloatArray | float) -> Matrix:
    """A dense matrix is changed in place."""
    n = matrix.shape[0]
    if sp.issparse(matrix):
        places = np.arange(n + 1, dtype=np.int32)
        return matrix + sp.csr_array((np.full(n, diagonal, np.float64), places[:-1], places), (n, n))
    matrix[np.diag_indices(n)] += diagonal
    return matrix


def submatrix(matrix: Matrix, rows: Any, columns: Any) -> Matrix:
    return matrix[rows][:, columns] if sp.issparse(matrix) else matrix[np.ix_(rows, columns)]


def with_fixed_signs(vectors: FloatArray) -> FloatArray:
    """Columns whose entry of largest size is positive, as in scikit-learn."""
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return vectors * np.where(largest < 0, -1, 1)


def is_symmetric(matrix: Matrix) -> bool:
    tolerance = 1e-6 * max(matrix.max(), -matrix.min())
    parts = [slice(None)] if sp.issparse(matrix) else chunks(*matrix.shape)
    return all(abs(matrix[rows] - matrix[:, rows].T).max() <= tolerance for rows in parts)
