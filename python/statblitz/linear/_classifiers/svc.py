"""The kernel support vector machine."""

import copy
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from statblitz._base.estimator import Estimator, constructor_arguments
from statblitz._base.idle import refuse_idle
from statblitz._base.labels import Labels
from statblitz._base.linear import BLOCK_ENTRIES
from statblitz._base.parameters import (
    check_bool,
    check_choice,
    check_float,
    check_generator,
    check_int,
    progress_label,
)
from statblitz._base.typing import FloatArray, Matrix, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._gram.functions import gram
from statblitz._gram.kernel import MEDIAN_ROWS, Kernel, fitted_gamma
from statblitz._gram.matrix import KernelMatrix
from statblitz._gram.samples import Sample, spread_rows
from statblitz._gram.sparse_rows import sparse_kernel, suits_sparse
from statblitz._gram.table import Parameters, entry_named
from statblitz._input import TermInput, check_features, check_matrix
from statblitz._numerics.penalized import check_seed_hint
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import margins as _core
from statblitz.linear._classifiers.logistic_solver import check_cost
from statblitz.linear._classifiers.pair_probabilities import couple, fit_sigmoids

_FOLDS = 5
_HARD_COST = 1e100


def _points(X: Matrix) -> FloatArray:
    require_memory(24 * X.shape[0] * X.shape[1], "A dense copy of X", "Use fewer rows or columns.")
    return np.ascontiguousarray(X.toarray() if sp.issparse(X) else X, np.float64)


def _planes(points: Matrix, members: list[Any], duals: FloatArray) -> Matrix:
    """A row for each pair of classes."""
    if sp.issparse(points):
        stacked = sp.vstack([sp.csr_array(duals[:, rows]) @ points[rows] for rows in members], format="csr")
    else:
        stacked = np.vstack([duals[:, rows] @ points[rows] for rows in members])
    first, second = np.triu_indices(len(members), 1)
    return stacked[first * len(duals) + second - 1] + stacked[second * len(duals) + first]


def _spread(points: Matrix, weights: FloatArray | None) -> float:
    """The variance of all entries, times the number of columns."""
    mean = np.average(points.mean(axis=1), weights=weights)
    if sp.issparse(points):  # most entries are 0, so the mean is small beside the spread
        return float(np.average((points * points).sum(axis=1), weights=weights) - points.shape[1] * mean**2)
    deviations = points - mean
    return float(np.average(np.einsum("ij,ij->i", deviations, deviations), weights=weights))


class SVC(TermInput, ClassifierMixin, Estimator):
    """A kernel support vector machine, with one machine for each pair of classes.

    Parameters
    ----------
    C : float, default=1.0
        Infinity asks for a hard margin.
    kernel : str, Kernel or callable, default="rbf"
        See `statblitz.kernels.Kernel`, whose parameters replace those below. A callable takes two matrices of
        rows and returns their Gram matrix, which is stored, as is that of "cosine" and "delta".
    degree : int, default=3
    gamma : float, "scale", "auto" or "median", default="scale"
        "scale" is ``1 / (n_features * X.var())``, with the rows weighted; "auto" is ``1 / n_features``.
        For "laplacian" and "matern", "scale" is "median".
    coef0 : float, default=0.0
    shrinking : bool, default=True
        Set aside rows that seem settled, and check them at the end.
    probability : bool, default=False
        Enable ``predict_proba``, by Platt scaling on five more fits. Between classes of ten rows or more,
        the probabilities are calibrated and may cross 1/2 elsewhere than ``predict`` does.
    tol : float, default=1e-3
        On the largest violation of the optimality conditions.
    cache_size : float, default=200
        Megabytes for rows of the Gram matrix.
    class_weight : dict or "balanced", optional
    verbose : bool, default=False
        Show a progress bar.
    max_iter : int, default=-1
        The most steps for a pair of classes; -1 means ten million, or 100 for each row if that is more.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
    break_ties : bool, default=False
        Settle tied votes by the scores, not for the first class.
    random_state : int, Generator, RandomState or None
        Draws the folds of ``probability``.

    Attributes
    ----------
    classes_, class_weight_, n_support_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_support,)
    support_vectors_ : ndarray of shape (n_support, n_features)
    dual_coef_ : ndarray of shape (n_classes - 1, n_support)
        Laid out as in scikit-learn. It, ``support_vectors_`` and ``coef_`` are sparse if X was.
    intercept_, n_iter_ : ndarray of shape (n_classes * (n_classes - 1) / 2,)
    coef_ : ndarray of shape (n_classes * (n_classes - 1) / 2, n_features)
        Only for the linear kernel.
    fit_status_ : int
        0 if every pair converged, else 1.
    shape_fit_ : tuple

    Examples
    --------
    >>> from statblitz.linear import SVC
    >>> X = [[0, 0], [1, 1], [0, 1], [1, 0]]
    >>> SVC(C=10).fit(X, [0, 0, 1, 1]).predict(X)
    array([0, 0, 1, 1])
    """

    _needs_one_unit = True

    #: The fitted rows, if the kernel is a function.
    _rows: Matrix | None = None
    _sigmoids: FloatArray | None = None
    #: Whether the kernel reads sparse rows.
    _is_sparse = False

    _has_references = False  # a kernel must find all levels equally far apart

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: RandomStateLike = None,
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = getattr(self.kernel, "name", self.kernel) == "precomputed"
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model."""
        with self._unchanged_on_failure():
            X = check_features(self, X, reset=True, sparse="csr", sample_weight=sample_weight)
            labels = Labels.check(y, X.shape[0], sample_weight)
            costs = min(check_cost(self.C), _HARD_COST) * labels.weigh(
                self.class_weight, labels.sample_weights
            )
            self._check_options()
            entry = None if callable(self.kernel) else self._kernel()._entry
            is_stored = entry is None or entry.has_unit_rows or entry.measure == "equality"
            self._rows = X.copy() if is_stored else None
            self._is_sparse = bool(entry and not is_stored and entry.takes_sparse_rows and suits_sparse(X))
            points = self._against_fit(X)
            self._formula = self._choose_formula(points, labels.sample_weights)
            if self._formula[0] == "precomputed" and points.shape[0] != points.shape[1]:
                raise ValueError(f"A precomputed kernel must be a square matrix, got shape {points.shape}.")
            self.classes_, self.shape_fit_ = labels.classes, X.shape
            self.class_weight_ = labels.class_factors(self.class_weight, labels.sample_weights)
            self._fit_machines(points, labels, costs)
            self._sigmoids = self._calibrate(points, labels, costs) if self.probability else None
            if sp.issparse(X):
                for name in vars(self).keys() & {"support_vectors_", "dual_coef_", "coef_"}:
                    setattr(self, name, sp.csr_matrix(getattr(self, name)))
        return self

    def _calibrate(self, points: Matrix, labels: Labels, costs: FloatArray) -> FloatArray:
        rows = check_generator(self.random_state).permutation(np.flatnonzero(costs))
        rows = rows[np.argsort(labels.codes[rows], kind="stable")]  # dealt in turn, the folds are stratified
        scores, model = np.empty((len(rows), len(self.intercept_))), copy.copy(self)
        for fold in range(min(_FOLDS, len(rows))):
            held_out, kept = rows[fold::_FOLDS], costs.copy()
            kept[held_out] = 0
            model._fit_machines(points, labels, kept)
            scores[fold::_FOLDS] = model._pair_scores(points[held_out])
        # A class with fewer rows than folds is another class once one is held out, so its pairs use the fit.
        is_tiny = np.bincount(labels.codes[rows], minlength=len(self.classes_)) < _FOLDS
        if (pairs := np.logical_or(*is_tiny[np.array(np.triu_indices(len(is_tiny), 1))])).any():
            scores[:, pairs] = self._pair_scores(points[rows])[:, pairs]
        weights = np.ones(len(rows)) if labels.sample_weights is None else labels.sample_weights[rows]
        return fit_sigmoids(scores, labels.codes[rows], weights, len(self.classes_))

    def _fit_machines(self, points: Matrix, labels: Labels, costs: FloatArray) -> None:
        # A shift changes nothing but the intercept of a linear machine, and an offset would drown its
        # products.
        is_shifted = self._formula[0] == "linear" and not self._is_sparse
        origin = points[costs > 0].mean(axis=0) if is_shifted else None
        members = [np.flatnonzero((labels.codes == k) & (costs > 0)) for k in range(len(labels.classes))]
        limit = check_int("max_iter", self.max_iter, -1)
        limit = limit if limit >= 0 else max(10**7, 100 * points.shape[0])
        with native_context(progress=progress_label(self.verbose, "Pairs of classes")) as context:
            fits = _core.fit_class_pairs(
                points if origin is None else points - origin,
                members,
                costs,
                *self._arguments(),
                tol=check_float("tol", self.tol, above=0),
                max_iter=limit,
                cache_bytes=2**20 * check_float("cache_size", self.cache_size, above=0),
                shrinking=check_bool("shrinking", self.shrinking),
                context=context,
            )
        self._store(points, members, fits, origin)
        self.fit_status_ = int(not fits.converged)
        if self.fit_status_:
            message = f"SMO did not converge in {limit} steps. Standardise X, lower C, or raise max_iter."
            warn(message, ConvergenceWarning)

    def _check_options(self) -> None:
        check_bool("probability", self.probability)
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_bool("break_ties", self.break_ties)
        check_seed_hint(self.random_state)

    def _kernel(self) -> Kernel:
        degree, coef0 = check_int("degree", self.degree, 1, 100), check_float("coef0", self.coef0)
        if not isinstance(self.kernel, Kernel):
            return Kernel("precomputed" if callable(self.kernel) else self.kernel, degree=degree, coef0=coef0)
        refuse_idle(self, "a Kernel", degree=False, coef0=False, gamma=self.kernel.gamma is None)
        return self.kernel

    def _arguments(self) -> tuple[str, float, float, int]:
        """Those of the core."""
        name, *parameters = self._formula
        return (
            (name, 1.0, 0.0, 1)
            if name == "precomputed"
            else entry_named(name).arguments(Parameters(*parameters))
        )

    def _choose_formula(self, points: Matrix, weights: FloatArray | None) -> tuple[Any, ...]:
        """The kernel's name and its `Parameters`."""
        kernel = self._kernel()
        rule = self.gamma if kernel.gamma is None else kernel.gamma
        name, power = kernel.name if self._rows is None else "precomputed", kernel._entry.power
        if not isinstance(rule, str):
            gamma = check_float("gamma", rule, 0)
        elif check_choice("gamma", rule, ("scale", "auto", "median")) == "auto" or not kernel._entry.profile:
            gamma = 1 / points.shape[1]
        elif rule == "median" or power == 1:
            rows = np.arange(points.shape[0]) if weights is None else np.flatnonzero(weights)
            gamma = fitted_gamma(kernel, _points(points[rows[spread_rows(len(rows), MEDIAN_ROWS)]]))
        else:
            if weights is not None:
                points, weights = points[weights > 0], weights[weights > 0]
            spread = _spread(points, weights)
            if not np.isfinite(spread):
                raise ValueError("X is too large to square; rescale it.")
            if spread < 1e-290 and points.max() > points.min():
                raise ValueError("X is too small to square; rescale it.")
            gamma = 1 / spread if spread > 0 else 1.0
        return name, *kernel._parameters(gamma)

    def _store(
        self, points: Matrix, members: list[Any], fits: _core.PairFits, origin: FloatArray | None
    ) -> None:
        duals, self.n_iter_ = fits.duals, fits.iterations.astype(np.int32)
        supports = [rows[duals[:, rows].any(axis=0)] for rows in members]
        self.support_ = np.concatenate(supports).astype(np.int32)
        self.n_support_ = np.array(list(map(len, supports)), np.int32)
        self.support_vectors_ = (
            np.empty((0, 0)) if self._formula[0] == "precomputed" else points[self.support_]
        )
        sign = -1 if len(members) == 2 else 1  # of two classes, the second is the positive one
        self.dual_coef_, self.intercept_ = sign * duals[:, self.support_], sign * fits.intercepts
        self.__dict__.pop("coef_", None)
        if self._formula[0] == "linear":
            self.coef_ = sign * _planes(points if origin is None else points - origin, members, duals)
        if origin is not None:
            self.intercept_ -= self.coef_ @ origin

    def _against_fit(self, X: Matrix) -> Matrix:
        """The rows, or their kernel values with the fitted rows if the kernel is a function."""
        if self._is_sparse:
            return sp.csr_array(X, dtype=np.float64)
        if self._rows is None:
            return _points(X)
        shape = X.shape[0], self._rows.shape[0]
        require_memory(16 * shape[0] * shape[1], "The callable kernel's matrix", "Use a named kernel.")
        if not callable(self.kernel):
            return gram(_points(X), _points(self._rows), self._kernel())
        values = check_matrix(self.kernel(X, self._rows), "The kernel's matrix", sparse="csr")
        if values.shape != shape:
            raise ValueError(f"kernel must return a matrix of shape {shape}, got shape {values.shape}.")
        return _points(values)

    def _expansion(self, points: Matrix, support: slice) -> FloatArray:
        """The kernel against some support vectors, times their coefficients."""
        kernel, *parameters = self._formula
        duals = np.ascontiguousarray(_points(self.dual_coef_[:, support]).T)
        if not len(duals):
            return np.zeros((points.shape[0], duals.shape[1]))
        if kernel == "precomputed":
            return points[:, self.support_[support]] @ duals
        if self._is_sparse:
            vectors = self.support_vectors_[support]
            return sparse_kernel(points, vectors, entry_named(kernel), Parameters(*parameters)) @ duals
        columns = Sample(_points(self.support_vectors_[support]))
        return KernelMatrix(Sample(points), columns, *self._arguments()).times(duals)

    def _pair_scores(self, points: Matrix) -> FloatArray:
        if self._formula[0] == "linear":
            return (
                _points(points @ (self.coef_ if self._is_sparse else _points(self.coef_)).T) + self.intercept_
            )
        ends = np.cumsum(self.n_support_)
        parts = np.stack(
            [
                self._expansion(points, slice(end - count, end))
                for end, count in zip(ends, self.n_support_, strict=True)
            ],
            axis=1,
        )
        first, second = np.triu_indices(len(self.classes_), 1)
        return parts[:, first, second - 1] + parts[:, second, first] + self.intercept_

    def _scores(self, X: MatrixLike, shape: str) -> FloatArray:
        """By pair ("ovo"), as "votes" by class, or as votes with the scores to break ties ("ovr")."""
        X = check_features(self, X, reset=False, sparse="csr")
        identity = np.eye(len(self.classes_))
        first, second = (identity[side] for side in np.triu_indices(len(identity), 1))
        is_stored = self._formula[0] == "precomputed" or self._is_sparse
        widest = max(len(first), 1 if self._is_sparse else X.shape[1], self.shape_fit_[0] if is_stored else 1)
        step, blocks = max(1, 4 * BLOCK_ENTRIES // widest), []
        for start in range(0, X.shape[0], step):
            scores = self._pair_scores(self._against_fit(X[start : start + step]))
            if len(identity) > 2 and shape != "ovo":
                leads = scores @ (first - second)
                votes = (scores > 0) @ (first - second) + second.sum(axis=0)
                scores = votes if shape == "votes" else votes + leads / (3 * (np.abs(leads) + 1))
            blocks.append(scores[:, 0] if len(identity) == 2 else scores)
        return np.concatenate(blocks)

    def decision_function(self, X: MatrixLike) -> FloatArray:
        """One score for each row for two classes; else one for each class ("ovr") or pair ("ovo")."""
        return self._scores(X, self.decision_function_shape)

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """The class that wins most pairs."""
        scores = self._scores(X, "ovr" if self.break_ties else "votes")
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]

    @available_if(lambda self: self.probability)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """The probability of each class. It needs ``probability=True``."""
        scores, n_classes = self._scores(X, "ovo"), len(self.classes_)
        if self._sigmoids is None:
            raise NotFittedError("predict_proba is not available when fitted with probability=False.")
        blocks = np.array_split(scores.reshape(len(scores), -1), 1 + scores.size // BLOCK_ENTRIES)
        return np.concatenate([couple(block, self._sigmoids, n_classes) for block in blocks])

    @available_if(lambda self: self.probability)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: MatrixLike) -> FloatArray:
        """The logarithm of :meth:`predict_proba`."""
        return np.log(self.predict_proba(X))
