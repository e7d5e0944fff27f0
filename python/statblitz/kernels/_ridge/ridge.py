"""Kernel ridge regression at one penalty."""

import math
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from statblitz._base.estimator import Estimator, constructor_arguments
from statblitz._base.idle import refuse_idle
from statblitz._base.parameters import check_choice, check_float, check_generator, check_int
from statblitz._base.typing import FloatArray, Matrix, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._geometry.arrays import dense
from statblitz._geometry.feature_space import FeatureSpace, takes_sparse_rows
from statblitz._gram.samples import spread_rows
from statblitz._gram.sparse_rows import suits_sparse
from statblitz._input import (
    TermInput,
    check_features,
    check_numeric_target,
    check_sample_weight,
    require_squarable,
)
from statblitz._numerics.chunks import chunks
from statblitz._numerics.penalized import check_seed_hint
from statblitz._runtime.device import Device, beside, to_host, using
from statblitz.kernels._ridge.solvers import Solution, solve_matrix_free, solve_on_landmarks, solve_stored

_MOST_STORED, _MOST_EXACT, _MOST_RESCUED = 2000, 100_000, 20_000


class KernelModel(TermInput, MultiOutputMixin, RegressorMixin, Estimator):
    """Predicts by the kernel's values against ``X_fit_``."""

    _has_references = False  # a kernel must find all levels equally far apart
    n_landmarks: int | None
    random_state: RandomStateLike
    device: Device

    def _read(
        self, X: MatrixLike, y: ArrayLike, sample_weight: Any, stays_sparse: bool
    ) -> tuple[Matrix, FloatArray, FloatArray]:
        """X, y in columns, and the roots of the weights."""
        matrix = check_features(self, X, reset=True, sparse="csr", sample_weight=sample_weight)
        targets = require_squarable(check_numeric_target(y, matrix.shape[0], multi_output=True))
        weights, self._is_vector = check_sample_weight(sample_weight, matrix.shape[0]), targets.ndim == 1
        matrix = sp.csr_array(matrix) if stays_sparse and suits_sparse(matrix) else dense(matrix)
        roots = np.ones(matrix.shape[0]) if weights is None else np.sqrt(weights)
        return matrix, targets.reshape(matrix.shape[0], -1), roots

    def _solve(
        self,
        X: Matrix,
        y: FloatArray,
        roots: FloatArray,
        alphas: FloatArray,
        solver: str,
        tol: Any,
        max_iter: int,
        on_gpu: bool,
    ) -> None:
        """With ``_space``, and a penalty for each column of y."""
        n, space, entry = X.shape[0], self._space.on_gpu(on_gpu), self._space.entry
        count = None if self.n_landmarks is None else check_int("n_landmarks", self.n_landmarks, 1)
        check_seed_hint(self.random_state)
        is_automatic, is_definite = solver == "auto", entry is not None and entry.is_definite
        if not (is_definite or solver in ("auto", "dense")):
            raise ValueError(f"solver={solver!r} needs a positive definite kernel that is given by its name.")
        if is_automatic:
            # One factorisation serves many targets, where each adds to the cost of an iteration.
            is_small = n <= min(_MOST_RESCUED, max(_MOST_STORED, 100 * y.shape[1])) and not (
                space.is_linear and max(4 * X.shape[1], 200) < n
            )
            is_stored = is_small or not is_definite or (n <= _MOST_RESCUED and not alphas.all())
            solver = (
                "dense" if is_stored else "matrix_free" if n <= _MOST_EXACT or space.is_linear else "landmark"
            )
        used = np.flatnonzero(roots)
        if solver == "landmark":
            order = check_generator(self.random_state).permutation(used)
            count = min(len(used), count or int(np.clip(2 * math.sqrt(n), 1000, 4000)))
            self.X_fit_ = X[order[:count]].astype(np.float64)
        else:
            self.X_fit_ = X = X.astype(np.float64)
            # The preconditioner changes no result, so its landmarks are the same each time.
            rank = min(1000, int(7 * math.sqrt(n)), 2 * X.shape[1] if space.is_linear else n)
            landmarks = used[spread_rows(len(used), rank)] if solver == "matrix_free" else used
        dual, self.n_iter_ = np.empty((self.X_fit_.shape[0], y.shape[1])), 1
        # Powers of 2 bring the targets to one size, so that each meets the tolerance.
        units = np.ldexp(1.0, np.frexp(np.abs(y[used]).max(axis=0))[1])
        for alpha in np.unique(alphas):
            own = alphas == alpha
            problem = space, X, np.where(roots[:, None] > 0, y[:, own] / units[own], 0), roots, alpha
            found: Solution
            if solver == "landmark":
                found = solve_on_landmarks(*problem, order, self.X_fit_.shape[0], tol or 1e-4, max_iter)
            elif solver == "matrix_free":
                # Where it can be stored, iterations may cost about as much as a factorisation.
                can_store = is_automatic and n <= _MOST_RESCUED
                found = solve_matrix_free(
                    *problem, landmarks, tol or 1e-6, min(max_iter, 20 + n / 100) if can_store else max_iter
                )
                solver = "dense" if can_store and not found.converged else solver
            if solver == "dense":
                found = solve_stored(*problem)
            if not found.converged:
                warn(
                    f"The solver did not converge in {max_iter} iterations. Raise alpha, tol or max_iter.",
                    ConvergenceWarning,
                )
            dual[:, own], self.n_iter_ = found.dual * units[own], max(self.n_iter_, found.n_iter)
        self.dual_coef_, self.solver_ = dual[:, 0] if self._is_vector else dual, solver

    _space: FeatureSpace

    def _predict(self, X: Matrix, on_gpu: bool) -> FloatArray:
        dual, space = self.dual_coef_.reshape(len(self.dual_coef_), -1), self._space.on_gpu(on_gpu)
        if space.kernel == "precomputed":
            values = X @ dual
        elif space.is_linear:
            values = space.placed(X) @ (space.placed(self.X_fit_).T @ dual)
        else:
            parts = chunks(X.shape[0], 256 if sp.issparse(self.X_fit_) else X.shape[1])
            values = np.vstack(
                [space.operator(X[rows].astype(np.float64), self.X_fit_)(dual) for rows in parts]
            )
        return values[:, 0] if self._is_vector else values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class KernelRidge(KernelModel):
    """Ridge regression in a kernel's feature space, with the interface of scikit-learn's ``KernelRidge``.

    Minimises the weighted sum of squared errors plus ``alpha`` times the squared norm. There is no intercept.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1
    kernel : str, Kernel or callable, default="linear"
        A `Kernel` or its name, another of scikit-learn's, or a function of two rows.
    gamma : float, "median" or None, default=None
        None is ``1 / n_features``.
    degree : float, default=3
    coef0 : float, default=1
    kernel_params : dict, optional
        Further arguments of a callable kernel.
    solver : {"auto", "dense", "matrix_free", "landmark"}, default="auto"
        "dense" factorises the Gram matrix. "matrix_free" reaches the same solution without storing it.
        "landmark" keeps to the span of ``n_landmarks`` random rows. "auto" takes them in turn, changing above
        2,000 and 100,000 rows. A kernel that is a function, precomputed or indefinite is always dense.
    n_landmarks : int, optional
        By default twice the root of the number of rows, from 1,000 to 4,000.
    tol : float, optional
        On the preconditioned residual: 1e-6 for "matrix_free", and 1e-4 for "landmark".
    max_iter : int, default=1000
    random_state : int, Generator, RandomState or None
        Draws the landmarks.
    device : {"cpu", "cuda"}, optional
        Computes the kernel's values. By default, where X is. "cuda" needs the ``gpu`` extra.

    Attributes
    ----------
    X_fit_ : ndarray or sparse matrix
        The training rows, or the landmarks.
    dual_coef_ : ndarray of shape (n_rows,) or (n_rows, n_targets)
        For the rows of ``X_fit_``.
    solver_ : str
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.kernels import KernelRidge
    >>> x = np.linspace(0, 6, 5000)[:, None]
    >>> KernelRidge(0.01, kernel="rbf").fit(x, np.sin(x[:, 0])).predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    _needs_one_unit = True

    def __init__(
        self,
        alpha: ArrayLike = 1,
        *,
        kernel: Any = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        solver: str = "auto",
        n_landmarks: int | None = None,
        tol: float | None = None,
        max_iter: int = 1000,
        random_state: RandomStateLike = None,
        device: Device = None,
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    def _takes_pairs(self) -> bool:
        return getattr(self.kernel, "name", self.kernel) == "precomputed"

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to the rows of X, or to the Gram matrix X."""
        with self._unchanged_on_failure(), using(self.device, X) as on_gpu:
            if isinstance(sample_weight, float | int):
                sample_weight = np.full(len(np.atleast_1d(to_host(y))), sample_weight)
            matrix, targets, roots = self._read(
                X, y, sample_weight, takes_sparse_rows(self.kernel, self.gamma)
            )
            if self._takes_pairs() and matrix.shape[0] != matrix.shape[1]:
                raise ValueError(f"A precomputed kernel must be a square matrix, got shape {matrix.shape}.")
            alphas = np.array([check_float("alpha", alpha, 0) for alpha in np.ravel(self.alpha).tolist()])
            if len(alphas) not in (1, targets.shape[1]):
                raise ValueError(
                    f"alpha must be one number, or one for each of the {targets.shape[1]} targets."
                )
            solver = check_choice("solver", self.solver, ("auto", "dense", "matrix_free", "landmark"))
            refuse_idle(self, f"solver={solver!r}", n_landmarks=solver in ("auto", "landmark"))
            tol = None if self.tol is None else check_float("tol", self.tol, above=0)
            arguments = self.kernel, self.gamma, self.degree, self.coef0, self.kernel_params
            self._space = FeatureSpace(matrix, *arguments, centered=False)
            alphas = np.broadcast_to(alphas, targets.shape[1])
            self._solve(
                matrix, targets, roots, alphas, solver, tol, check_int("max_iter", self.max_iter, 1), on_gpu
            )
        return self

    def predict(self, X: MatrixLike) -> FloatArray:
        """Of shape (n_samples,) or (n_samples, n_targets)."""
        with using(self.device, X) as on_gpu:
            values = self._predict(check_features(self, X, reset=False, sparse="csr"), on_gpu)
            return beside(values, X) if on_gpu else values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._takes_pairs()
        return tags
