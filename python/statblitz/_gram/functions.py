"""Gram matrices: stored, as operators, and factorised."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from statblitz._base.parameters import check_bool, check_float, check_int
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._gram.cholesky import CholeskyResult, factorize
from statblitz._gram.kernel import Gamma, Kernel, KernelLike, as_kernel
from statblitz._gram.matrix import KernelMatrix, sample_matrix, variable_matrix
from statblitz._gram.samples import as_sample, read, stack
from statblitz._runtime.device import Device, beside, is_on_gpu, to_gpu, to_host, using
from statblitz._storage import stored


def gram_matrix(
    X: MatrixLike, Y: MatrixLike | None, kernel: Kernel, center: bool, on_gpu: bool = False
) -> tuple[KernelMatrix, Any]:
    """The matrix, and the precision of the data."""
    check_bool("center", center)
    tables = [read(X, "X", on_gpu=on_gpu)] + ([] if Y is None else [read(Y, "Y", on_gpu=on_gpu)])
    table = tables[0] if Y is None else stack(*tables)
    rows, columns = slice(len(tables[0].values)), slice(-len(tables[-1].values), None)
    sample = as_sample(table)
    whole = sample_matrix(
        sample, kernel, default_gamma=1 / max(1, sample.points.shape[1]), any_origin=center, reference=columns
    ).on_gpu(on_gpu)
    matrix = whole.take(rows, columns)
    if center and Y is None:
        matrix = matrix.centered()
    elif center:
        means = whole.take(columns, columns).row_sums() / len(matrix.columns)
        matrix = matrix.plus(-matrix.row_means(), means.mean() - means)
    return matrix, table.values.dtype


def gram(
    X: MatrixLike,
    Y: MatrixLike | None = None,
    kernel: KernelLike = "rbf",
    gamma: Gamma = None,
    *,
    center: bool = False,
    device: Device = None,
) -> FloatArray:
    """The kernel's values between the rows of X and the rows of Y.

    Parameters
    ----------
    X : array-like, series or data frame of shape (n, d) or (n,)
        Columns of text or of a categorical type multiply the kernel by the delta kernel.
    Y : array-like, series or data frame of shape (m, d) or (m,), optional
        X by default.
    kernel : str or Kernel, default="rbf"
        See `Kernel` for the names.
    gamma : float or "median", optional
        ``1 / d`` by default, as in scikit-learn. The median is that of Y's distances, so that
        ``gram(new, train)`` fits ``gram(train)``.
    center : bool, default=False
        Move the origin of the feature space to the mean of Y. Without Y, this gives ``H K H``.
    device : {"cpu", "cuda"}, optional
        By default, where the data are. "cuda" needs the ``gpu`` extra.

    Returns
    -------
    ndarray of shape (n, m)
        Computed in float64, and stored in float32 if the data are float32 arrays. If X is on the GPU,
        so is the result.

    Raises
    ------
    MemoryError
        At once, if the matrix cannot fit.

    Examples
    --------
    >>> from statblitz.kernels import gram
    >>> gram([[0, 0], [1, 1]], [[0, 1]], gamma=1.0).round(3)
    array([[0.368],
           [0.368]])
    """
    with using(device, X, Y) as on_gpu:
        matrix, dtype = gram_matrix(X, Y, as_kernel(kernel, gamma), center, on_gpu)
        return (
            beside(matrix.dense(dtype, stays_on_gpu=True), X)
            if on_gpu and is_on_gpu(X)
            else matrix.dense(dtype)
        )


@stored("kernels.GramOperator")
class _GramOperator(LinearOperator):
    def __init__(self, matrix: KernelMatrix) -> None:
        super().__init__(np.float64, (len(matrix.rows), len(matrix.columns)))
        self._matrix = matrix

    def _matmat(self, factor: Any) -> Any:
        if np.iscomplexobj(factor):
            return self._matmat(factor.real) + 1j * self._matmat(factor.imag)
        with using("cuda" if self._matrix.placement else "cpu"):
            return self._matrix.times(np.asarray(factor, np.float64))

    def dot(self, factor: Any) -> Any:
        """A factor on the GPU of an operator there stays in place, and the product is of its kind."""
        if not (self._matrix.placement and is_on_gpu(factor)):
            return super().dot(to_host(factor))
        with using("cuda"):
            array = to_gpu(factor)
            if array.ndim not in (1, 2) or array.dtype.kind == "c":
                return beside(super().dot(to_host(factor)), factor)
            product = self._matrix.times(array[:, None] if array.ndim == 1 else array)
            return beside(product[:, 0] if array.ndim == 1 else product, factor)

    def __matmul__(self, factor: Any) -> Any:
        return self.dot(factor) if is_on_gpu(factor) else super().__matmul__(factor)

    def _adjoint(self) -> "_GramOperator":
        return _GramOperator(self._matrix.transposed())


def gram_operator(
    X: MatrixLike,
    Y: MatrixLike | None = None,
    kernel: KernelLike = "rbf",
    gamma: Gamma = None,
    *,
    center: bool = False,
    device: Device = None,
) -> LinearOperator:
    """The matrix of `gram` as an operator, which stores only the data and computes tiles as it multiplies.

    Parameters
    ----------
    X, Y, kernel, gamma, center, device
        As in `gram`. The operator may share memory with X, which must then not change.

    Returns
    -------
    scipy.sparse.linalg.LinearOperator of shape (n, m)
        In float64. A product with many columns costs little more than a product with one. On a GPU,
        ``operator @ factor`` is where the factor is.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.sparse.linalg import eigsh
    >>> from statblitz.kernels import gram_operator
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> eigsh(gram_operator(X, center=True), k=2)[1].shape
    (500, 2)
    """
    with using(device, X, Y) as on_gpu:
        return _GramOperator(gram_matrix(X, Y, as_kernel(kernel, gamma), center, on_gpu)[0])


def pivoted_cholesky(
    X: MatrixLike,
    kernel: KernelLike = "rbf",
    gamma: Gamma = None,
    *,
    tol: float = 1e-6,
    max_rank: int | None = None,
) -> CholeskyResult:
    """A thin factor F with ``F @ F.T`` close to ``gram(X)``, from only as many columns as its rank.

    Parameters
    ----------
    X, kernel, gamma
        As in `gram`; "precomputed" is accepted too. The kernel must be positive semidefinite.
    tol : float, default=1e-6
        Stop once the trace of ``gram(X) - F @ F.T`` is at most this share of the trace of ``gram(X)``. That
        trace bounds the spectral and Frobenius norms of the difference. Rounding ends the work near 1e-14.
    max_rank : int, optional
        Stop at this rank, even if ``tol`` is not met.

    Returns
    -------
    CholeskyResult

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.kernels import pivoted_cholesky
    >>> result = pivoted_cholesky(np.linspace(0, 1, 10_000), tol=1e-9)
    >>> result.factor.shape[1] < 10, result.error <= 1e-9
    (True, True)
    """
    chosen = as_kernel(kernel, gamma)
    tol = check_float("tol", tol, 0, below=1)
    is_stored = chosen.name == "precomputed"
    matrix = variable_matrix(X, "X", chosen) if is_stored else gram_matrix(X, None, chosen, False)[0]
    return factorize(matrix, tol, len(matrix) if max_rank is None else check_int("max_rank", max_rank, 1))
