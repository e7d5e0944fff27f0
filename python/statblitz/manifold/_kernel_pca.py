"""Kernel principal component analysis."""

import contextlib
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError

from statblitz._base.idle import refuse_idle
from statblitz._base.parameters import check_bool, check_choice, check_float, check_generator, check_int
from statblitz._base.typing import FloatArray, Matrix, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._geometry.arrays import dense, inverse, is_symmetric, read_rows, with_fixed_signs
from statblitz._geometry.eigen import (
    RowProducts,
    all_eigenpairs,
    largest_eigenpairs,
    leading_eigenpairs,
    suits_direct,
)
from statblitz._geometry.feature_space import FeatureSpace, takes_sparse_rows
from statblitz._gram.matrix import require_finite
from statblitz._input import check_matrix
from statblitz._numerics.chunks import chunks
from statblitz._numerics.empty_columns import without_empty_columns
from statblitz._numerics.large_squares import factorization, safe_threads
from statblitz._runtime.context import serial_blas, thread_count
from statblitz._runtime.device import Device, beside, using
from statblitz._runtime.memory import require_memory
from statblitz.manifold._base import Embedding, center_in_place, check_iterated_power, choose_landmarks

_SOLVERS = ("auto", "dense", "arpack", "randomized", "matrix_free", "landmark")
_MOST_STORED, _MOST_EXACT = 12_000, 40_000
# Past the cache, a tile of so few coordinates is computed sooner than it is fetched.
_MOST_CACHED, _FEW_COLUMNS = 3_000, 16
_EPSILON = float(np.finfo(np.float64).eps)


class _Components(NamedTuple):
    """A row x has the coordinates ``k(x, basis) @ weights - offsets``."""

    values: FloatArray
    vectors: FloatArray
    basis: FloatArray
    weights: FloatArray
    offsets: FloatArray
    mean_entry: float  # of the Gram matrix
    spanned_variance: float = np.inf  # what lies in the span of the basis


class KernelPCA(Embedding):
    """Principal components in a kernel's feature space, with the interface of scikit-learn's ``KernelPCA``.

    Parameters
    ----------
    n_components : int or None, default=None
        None keeps all whose eigenvalues are above rounding.
    kernel : str, Kernel or callable, default="linear"
        A `statblitz.kernels.Kernel` or its name, another of scikit-learn's, or a function of two rows.
    gamma : float, "median" or None, default=None
        None is ``1 / n_features``.
    degree : float, default=3
    coef0 : float, default=1
    kernel_params : dict, optional
        Further arguments of a callable kernel.
    alpha : float, default=1.0
        The ridge penalty of the inverse transform.
    fit_inverse_transform : bool, default=False
        Learn a map back to the rows, by kernel ridge regression.
    eigen_solver : {"auto", "dense", "matrix_free", "landmark"}, default="auto"
        "dense" stores the Gram matrix and "matrix_free" computes it again in each product; both are exact.
        "landmark" keeps to the span of ``n_landmarks`` random rows. "auto" takes them in turn, changing above
        12,000 rows (3,000 for a tiled kernel on at most 16 columns) and 40,000, but is dense when over a
        twelfth of the components are wanted. It keeps the landmarks' components only if they are near the
        exact ones. "arpack" and "randomized" mean an exact solver.
    tol : float, default=0
        The residual at which an eigenvector is accepted, relative to its eigenvalue. 0 means 1e-8.
    max_iter : int, optional
        The most products with the Gram matrix; 1,000 by default.
    remove_zero_eig : bool, default=False
        Drop the components whose eigenvalue is 0.
    n_landmarks : int, default=1000
    random_state : int, Generator, RandomState or None
    copy_X : bool, default=True
        Store a copy of X, and not a reference to it.
    device : {"cpu", "cuda"}, optional
        Computes the kernel's values. By default, where X is. "cuda" needs the ``gpu`` extra.
    iterated_power, n_jobs
        Hints that are not needed; ``threadpoolctl`` limits the threads.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        Of the centred Gram matrix, largest first.
    eigenvectors_ : ndarray of shape (n_samples, n_components)
    reconstruction_errors_ : ndarray of shape (n_components + 1,)
        Entry d is the mean squared distance, in the feature space, from a fitted row to its projection on the
        first d components.
    excess_error_bounds_ : ndarray of shape (n_components + 1,)
        Entry d is ``sqrt(d / n * trace(K2))``, with ``K2[i, j] = k(x_i, x_j)**2 / n``. Up to a constant, it
        bounds how far the error on new rows exceeds that of the best d-dimensional subspace.
    eigen_solver_ : str
        "dense", "matrix_free" or "landmark".
    landmark_error_ : float
        The share of ``reconstruction_errors_[0]`` that lies outside the landmarks' span; 0 if exact.
    X_fit_, gamma_, dual_coef_, X_transformed_fit_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from statblitz.manifold import KernelPCA
    >>> X, ring = make_circles(200, factor=0.2, random_state=0)
    >>> first = KernelPCA(1, kernel="rbf", gamma=2).fit_transform(X)[:, 0]
    >>> len(set(zip(first > 0, ring)))
    2
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: Any = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        n_landmarks: int = 1000,
        random_state: RandomStateLike = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
        device: Device = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.remove_zero_eig = remove_zero_eig
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.device = device

    def _takes_pairs(self) -> bool:
        return getattr(self.kernel, "name", self.kernel) == "precomputed"

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Find the components of the rows of X, or of the Gram matrix X."""
        with self._unchanged_on_failure(), using(self.device, X) as on_gpu:
            sparse = takes_sparse_rows(self.kernel, self.gamma) and not self.fit_inverse_transform
            X, dtype = read_rows(self, X, reset=True, pairwise=self._takes_pairs(), sparse=sparse)
            if self._takes_pairs() and not is_symmetric(X):
                raise ValueError("A precomputed kernel must be symmetric. Average it with its transpose.")
            return self._fit(dense(X) if self._takes_pairs() else X, dtype, on_gpu)

    def _fit(self, X: Matrix, dtype: Any, on_gpu: bool = False) -> Self:
        n = X.shape[0]
        count = n if self.n_components is None else min(n, check_int("n_components", self.n_components, 1))
        tol = check_float("tol", self.tol, 0) or 1e-8
        max_iter = 1000 if self.max_iter is None else check_int("max_iter", self.max_iter, 1)
        self._check_options()
        rng = check_generator(self.random_state)
        X = X.copy() if self.copy_X else X
        self._space = FeatureSpace(X, self.kernel, self.gamma, self.degree, self.coef0, self.kernel_params)
        space, diagonal = self._space.on_gpu(on_gpu), self._space.diagonal(X)
        # A precomputed matrix holds the rounding of its own type.
        precision = float(np.finfo(dtype).eps) if self._takes_pairs() else _EPSILON
        self.eigen_solver_ = self._choose_solver(n, count, space.is_tiled and X.shape[1] <= _FEW_COLUMNS)
        is_thin = space.is_linear and (sp.issparse(X) or 2 * X.shape[1] < n)
        if self.eigen_solver == "auto" and is_thin and not suits_direct(n, count):
            self.eigen_solver_ = "matrix_free"  # two products with X cost less than one with the Gram matrix
        if self.eigen_solver_ == "landmark":
            found = _in_span_of(X[choose_landmarks(n, self.n_landmarks, rng)], X, space, count)
            may_switch = self.eigen_solver == "auto" and not suits_direct(n, count)
            if may_switch and not _are_near_exact(found, X, space, rng):
                self.eigen_solver_ = "matrix_free"
        if self.eigen_solver_ != "landmark":
            found = _exactly(X, space, count, self.eigen_solver_ == "dense", tol, max_iter, rng)

        rounding = 4 * n * precision * (np.abs(diagonal).max() + abs(found.mean_entry))
        is_positive = found.values > max(rounding, 1e-13 * found.values[0])
        kept = is_positive if self.remove_zero_eig or self.n_components is None else slice(None)
        values, vectors = (found.values * is_positive)[kept], found.vectors[:, kept]
        signs = np.sign(np.einsum("ij,ij->j", with_fixed_signs(vectors), vectors)) * is_positive[kept]
        self.eigenvalues_, self.eigenvectors_ = values.astype(dtype), with_fixed_signs(vectors).astype(dtype)
        self._basis = found.basis
        self._weights, self._offsets = found.weights[:, kept] * signs, found.offsets[kept] * signs
        self.X_fit_, self.gamma_ = X, space.gamma
        variance = diagonal.mean() - found.mean_entry
        self.reconstruction_errors_ = np.maximum(variance - np.r_[0, values.cumsum()] / n, 0)
        self.excess_error_bounds_ = np.sqrt(np.arange(len(values) + 1)) * scipy.linalg.norm(diagonal) / n
        self.landmark_error_ = (
            max(1 - found.spanned_variance / variance, 0) if variance > rounding / n else 0.0
        )
        if self.eigen_solver == "auto" and self.landmark_error_ > 0.05 and suits_direct(n, count):
            message = (
                f"The landmarks miss {self.landmark_error_:.0%} of the variance in the feature space, so the "
                "later components are approximate. Ask for fewer, or raise n_landmarks."
            )
            warn(message)
        if self.fit_inverse_transform:
            self._fit_inverse(X)
        return self

    def _check_options(self) -> None:
        check_choice("eigen_solver", self.eigen_solver, _SOLVERS)
        check_int("n_landmarks", self.n_landmarks, 2)
        check_float("alpha", self.alpha, 0)
        check_iterated_power(self.iterated_power)
        thread_count(self.n_jobs)
        for name in ("fit_inverse_transform", "remove_zero_eig", "copy_X"):
            check_bool(name, getattr(self, name))
        refuse_idle(
            self, f"eigen_solver={self.eigen_solver!r}", n_landmarks=self.eigen_solver in ("auto", "landmark")
        )
        if self._takes_pairs() and (self.fit_inverse_transform or self.eigen_solver == "landmark"):
            raise ValueError("A precomputed kernel allows neither fit_inverse_transform nor landmarks.")

    def _choose_solver(self, n: int, count: int, is_cheap: bool) -> str:
        solver = self.eigen_solver
        if solver == "auto" and n > _MOST_EXACT and not self._takes_pairs():
            solver = "landmark"
        if solver == "landmark":
            if self.n_components is not None and count > self.n_landmarks:
                raise ValueError(
                    f"n_components must be at most n_landmarks = {self.n_landmarks}, got {count}."
                )
            return solver
        most_stored = _MOST_CACHED if is_cheap else _MOST_STORED
        is_stored = solver == "dense" or (solver != "matrix_free" and n <= most_stored)
        return "dense" if is_stored or self._takes_pairs() or suits_direct(n, count) else "matrix_free"

    def _fit_inverse(self, X: FloatArray) -> None:
        self.X_transformed_fit_ = Z = self._coordinates().astype(np.float64)
        self._inverse_space = FeatureSpace(
            Z,
            self.kernel,
            None if self.gamma is None and not isinstance(self.kernel, str) else self.gamma_,
            self.degree,
            self.coef0,
            self.kernel_params,
        )
        system = self._inverse_space.gram(Z)
        system[np.diag_indices(len(Z))] += self.alpha
        # Not SciPy's solve, which can crash on a singular matrix that it may overwrite.
        try:
            self.dual_coef_ = factorization(len(Z), lambda: np.linalg.solve(system, X))
        except np.linalg.LinAlgError as error:
            raise ValueError("The inverse transform's Gram matrix is singular. Raise alpha.") from error

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def _coordinates(self) -> FloatArray:
        return self.eigenvectors_ * np.sqrt(self.eigenvalues_)

    def fit_transform(self, X: MatrixLike, y: Any = None) -> FloatArray:
        """Fit, and return the coordinates of the rows of X."""
        with using(self.device, X) as on_gpu:
            coordinates = self.fit(X)._coordinates()
            return beside(coordinates, X) if on_gpu else coordinates

    def transform(self, X: MatrixLike) -> FloatArray:
        """The coordinates of new rows. A precomputed X holds their kernel values with the fitted rows."""
        with using(self.device, X) as on_gpu:
            rows, dtype = read_rows(self, X, reset=False, sparse=True)
            coordinates = self._project(rows, on_gpu).astype(dtype, copy=False)
            return beside(coordinates, X) if on_gpu else coordinates

    def _project(self, X: Matrix, on_gpu: bool = False) -> FloatArray:
        if not self._weights.size:
            return np.empty((X.shape[0], 0))
        return self._space.on_gpu(on_gpu).operator(X, self._basis)(self._weights) - self._offsets

    def inverse_transform(self, X: MatrixLike) -> FloatArray:
        """Rows whose coordinates are about X. It needs ``fit_inverse_transform=True``."""
        if not (self.fit_inverse_transform and hasattr(self, "dual_coef_")):
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        X = check_matrix(X)
        rows = self._inverse_space.operator(X.astype(np.float64), self.X_transformed_fit_)(self.dual_coef_)
        return rows.astype(X.dtype, copy=False)


def _exactly(
    X: Matrix,
    space: FeatureSpace,
    count: int,
    store: bool,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
) -> _Components:
    n = X.shape[0]
    if suits_direct(n, count):
        require_memory(32 * n * n, f"All {n:,} kernel principal components", "Lower n_components.")
    gram = space.gram(X) if store else None
    multiply = space.operator(X) if gram is None else gram.dot
    with np.errstate(invalid="ignore", over="ignore"):
        means = require_finite(multiply(np.full((n, 1), 1 / n)))[:, 0]
    if gram is not None and suits_direct(n, count):
        values, vectors, _ = leading_eigenpairs(center_in_place(gram.copy() if gram is X else gram), count)
    else:
        matrix: Any = gram
        width = 2
        if gram is None and space.is_linear and sp.issparse(X):
            matrix = RowProducts(without_empty_columns(space.placed(X))[0])
        elif gram is None:
            # A call costs much the same for more columns, which save calls.
            matrix, width = multiply, 8 * (count // 8 + 1)
        # BLAS's idle threads spin, which would take cores from the tiles.
        with (
            serial_blas
            if gram is None and space.is_tiled and not space.is_linear
            else contextlib.nullcontext()
        ):
            values, vectors = largest_eigenpairs(
                matrix,
                n,
                count,
                tol,
                max_iter,
                rng,
                width=width,
                excluded=np.full((n, 1), n**-0.5),
                floor=n * _EPSILON * np.abs(means).max(),
            ).checked()
    if values[-1] < -1e-5 * values[0] - 1e-6 * n * np.abs(means).max():
        message = "The kernel is not positive semidefinite; components of negative eigenvalue are set to 0."
        warn(message)
    # Weights that sum to 0 centre a new row's kernel values by themselves.
    weights = (vectors - vectors.mean(axis=0)) * inverse(np.sqrt(np.maximum(values, 0)))
    return _Components(values, vectors, X, weights, means @ weights, float(means.mean()))


def _are_near_exact(found: _Components, X: Matrix, space: FeatureSpace, rng: np.random.Generator) -> bool:
    """Whether K v is within 5% of lambda v for each component, on a sample of the rows."""
    rows = choose_landmarks(X.shape[0], 500, rng)
    expected = found.vectors[rows] * found.values
    errors = (space.operator(X[rows], X)(found.vectors) - expected).std(axis=0)
    sizes = found.values / np.sqrt(X.shape[0])
    return bool(np.all(errors <= 0.05 * sizes + 1e-6 * sizes[0]))


def _in_span_of(landmarks: Matrix, X: Matrix, space: FeatureSpace, count: int) -> _Components:
    """Nystrom's method: ordinary PCA of the rows' projections on the landmarks' span, in two passes."""
    n, m = X.shape[0], landmarks.shape[0]
    gram = require_finite(space.gram(landmarks))
    rough_means = gram.mean(axis=0)
    sizes, directions, _ = all_eigenpairs(gram)
    whitening = directions * inverse(np.sqrt(np.where(sizes > 1e-11 * sizes[-1], sizes, 0)))
    sums, scatter = np.zeros(m), np.zeros((m, m))
    for rows in chunks(n, m / 2):
        part = space.gram(X[rows], landmarks)
        part -= rough_means
        sums += np.ones(len(part)) @ part
        with safe_threads(m):
            scatter += part.T @ part
    means, count = rough_means + sums / n, min(count, m)
    scatter = whitening.T @ require_finite(scatter - np.outer(sums, sums / n)) @ whitening
    spanned, mean_entry = float(np.trace(scatter)) / n, float(np.sum((means @ whitening) ** 2))
    values, axes, _ = leading_eigenpairs(scatter, count)
    weights = whitening @ axes
    vectors = space.operator(X, landmarks)(weights)
    vectors -= means @ weights
    vectors *= inverse(np.sqrt(np.maximum(values, 0)))
    return _Components(values, vectors, landmarks, weights, means @ weights, mean_entry, spanned)
