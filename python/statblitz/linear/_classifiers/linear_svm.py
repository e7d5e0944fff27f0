"""The linear support vector machine, with a soft or a hard margin."""

import math
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.labels import Labels
from statblitz._base.linear import per_target, wide_product
from statblitz._base.parameters import check_bool, check_float, check_int
from statblitz._base.typing import FloatArray, Matrix, MatrixLike
from statblitz._base.warnings import warn
from statblitz._input import check_features
from statblitz._numerics.lapack import interruptibly
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz.linear._classifiers.base import LinearClassifier
from statblitz.linear._classifiers.logistic_solver import check_cost
from statblitz.linear._classifiers.margin_solver import MarginSolver


def _is_separable(X: Matrix, signs: FloatArray, fit_intercept: bool) -> bool:
    """By Gordan's theorem, unless some convex combination of the signed rows is 0."""
    if fit_intercept and not sp.issparse(X):
        X = X - X.mean(axis=0, dtype=np.float64)
    rows = sp.csr_matrix(X, dtype=np.float64)
    sizes = abs(rows).max(axis=0).toarray()
    rows = sp.hstack(
        [rows.multiply(1 / np.where(sizes > 0, sizes, 1)), np.full((len(signs), 1), float(fit_intercept))]
    )
    equations = sp.vstack([rows.multiply(signs[:, None]).T, np.ones((1, len(signs)))])
    totals = np.append(np.zeros(rows.shape[1]), len(signs))
    return interruptibly(lambda: linprog(np.zeros(len(signs)), A_eq=equations, b_eq=totals)).status != 0


class LinearSVM(LinearClassifier):
    """A linear support vector machine whose intercept is not penalised.

    Minimises ``|a|^2 / 2 + C * sum_i w_i max(0, 1 - y_i (a'x_i + b))``, the objective of
    ``SVC(kernel="linear")``. With more than two classes, each is fitted against the rest.

    Parameters
    ----------
    C : float, default=1.0
        Infinity gives the hard margin: the least ``|a|^2`` with every ``y_i (a'x_i + b) >= 1``. If no plane
        separates the classes, ``fit`` then raises ValueError.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
    tol : float, default=1e-6
        On the duality gap, relative to the objective; for a hard margin also on the constraints.
    max_iter : int, default=1000
        The most Newton steps for each plane, or passes of dual coordinate ascent over sparse or wide rows.
    n_jobs : int, optional
        The number of threads; all cores by default.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    margin_ : float or ndarray of shape (n_classes,)
        ``1 / |a|``, the distance from the plane to either edge of the margin.
    support_ : ndarray of shape (n_support,)
        The rows that have a multiplier.
    dual_coef_ : ndarray of shape (1, n_support) or (n_classes, n_support)
        Their multipliers times ``y_i``, so that ``coef_`` is ``dual_coef_ @ X[support_]``.
    dual_gap_ : float or ndarray of shape (n_classes,)
    n_iter_ : int

    Examples
    --------
    >>> from statblitz.linear import LinearSVM
    >>> model = LinearSVM(C=float("inf")).fit([[0, 0], [1, 0], [5, 0], [7, 1]], [0, 0, 1, 1])
    >>> round(model.margin_, 4), model.support_.tolist()
    (2.0, [1, 2])
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model."""
        with self._unchanged_on_failure():
            X = check_features(self, X, reset=True, sparse="either", sample_weight=sample_weight)
            labels = Labels.check(y, X.shape[0], sample_weight)
            cost, intercept = check_cost(self.C), check_bool("fit_intercept", self.fit_intercept)
            tol, max_iter = check_float("tol", self.tol, 0), check_int("max_iter", self.max_iter, 1)
            weights = labels.weigh(self.class_weight, labels.sample_weights)
            if math.isinf(cost):
                weights = np.sign(weights)
            positives = np.arange(len(labels.classes))[len(labels.classes) == 2 :]
            present = labels.totals(weights)[positives] > 0
            require_memory(
                32 * len(positives) * len(weights),
                f"A fit to {len(labels.classes)} classes",
                "Are the labels right?",
            )
            signs = np.where(labels.codes == positives[present, None], 1.0, -1.0)
            with native_context(self.n_jobs) as context:
                fits = MarginSolver(cost, intercept, tol, max_iter).planes(X, signs, weights, context)
            planes, multipliers = (
                np.array([fit.coefs for fit in fits]),
                np.array([fit.multipliers for fit in fits]),
            )
            gaps, converged = np.array([fit.gap for fit in fits]), np.array([fit.converged for fit in fits])
            for k in np.flatnonzero(~converged) if math.isinf(cost) else ():
                self._require_separable(
                    X[weights > 0],
                    signs[k, weights > 0],
                    planes[k],
                    labels.classes.tolist()[positives[present][k]],
                )
            if not converged.all():
                message = (
                    f"The margin was not found to tol={tol:g} in max_iter={max_iter} steps. Raise either, "
                    f"or lower C."
                )
                warn(message, ConvergenceWarning)

            def spread(values: FloatArray, fill: float) -> FloatArray:
                result = np.full((len(present), *values.shape[1:]), fill)
                result[present] = values
                return result

            self.classes_, self.support_ = labels.classes, np.flatnonzero(multipliers.any(axis=0))
            self.coef_, self.intercept_ = spread(planes[:, :-1], 0.0), spread(planes[:, -1], -np.inf)
            self.dual_coef_ = spread((multipliers * signs)[:, self.support_], 0.0)
            self.margin_ = per_target(
                [1 / norm if norm else math.inf for norm in np.linalg.norm(self.coef_, axis=1).tolist()]
            )
            self.dual_gap_ = per_target(spread(gaps, 0.0).tolist())
            self.n_iter_ = max(fit.iterations for fit in fits)
        return self

    def _require_separable(self, X: Matrix, signs: FloatArray, plane: FloatArray, label: Any) -> None:
        if (signs * (wide_product(X, plane[:-1]) + plane[-1]) > 0).all() or _is_separable(
            X, signs, self.fit_intercept
        ):
            return
        raise ValueError(
            f"No plane separates class {label!r} from the other rows, so there is no hard margin. "
            f"Use a finite C for a soft one."
        )
