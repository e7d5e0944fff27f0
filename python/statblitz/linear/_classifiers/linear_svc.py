"""The linear support vector machine with the objectives of scikit-learn's LinearSVC."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.estimator import constructor_arguments
from statblitz._base.labels import Labels
from statblitz._base.parameters import check_bool, check_choice, check_float, check_int, progress_label
from statblitz._base.typing import Matrix, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._input import check_features
from statblitz._numerics.penalized import check_seed_hint
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz.linear._classifiers.base import LinearClassifier
from statblitz.linear._classifiers.margin_solver import MarginSolver


def _with_constant(X: Matrix, value: float) -> Matrix:
    column = np.full((X.shape[0], 1), value, X.dtype)
    return sp.hstack([X, type(X)(column)], format=X.format) if sp.issparse(X) else np.hstack([X, column])


class LinearSVC(LinearClassifier):
    """A linear support vector machine whose intercept is the weight of a constant column.

    Minimises ``penalty(a) + C * sum_i w_i loss(y_i a'x_i)``, where x ends with ``intercept_scaling``. So the
    intercept is penalised, unlike that of :class:`LinearSVM`. Each class is fitted against the rest.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        ``|a|^2 / 2`` or ``|a|_1``.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        ``max(0, 1 - m)``, squared or not. The hinge needs ``penalty="l2"``.
    tol : float, default=1e-4
        On the duality gap, relative to the objective. Newton's method for the squared hinge stops after a
        step that promised at most ``tol**2`` times the objective.
    C : float, default=1.0
    multi_class : {"ovr"}, default="ovr"
        :class:`statblitz.structured.StructuredSVM` has the objective of Crammer and Singer.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        A larger value penalises the intercept less.
    class_weight : dict or "balanced", optional
        With more than two classes, a class's weight counts only in its own plane.
    verbose : bool, default=False
        Show a progress bar.
    max_iter : int, default=1000
        The most Newton steps for each plane, or passes of dual coordinate ascent over sparse or wide rows.
    dual, random_state
        Hints for scikit-learn's solvers. They are accepted and have no effect.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : int

    Examples
    --------
    >>> from statblitz.linear import LinearSVC
    >>> LinearSVC(C=0.5).fit([[-1], [1]], [0, 1]).coef_.round(3)
    array([[0.667]])
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: bool = False,
        random_state: RandomStateLike = None,
        max_iter: int = 1000,
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    def _solver(self) -> MarginSolver:
        l1 = check_choice("penalty", self.penalty, ("l2", "l1")) == "l1"
        squared = check_choice("loss", self.loss, ("squared_hinge", "hinge")) == "squared_hinge"
        if l1 and not squared:
            raise ValueError("penalty='l1' needs loss='squared_hinge'.")
        if isinstance(self.multi_class, str) and self.multi_class == "crammer_singer":
            raise ValueError("For multi_class='crammer_singer', use statblitz.structured.StructuredSVM.")
        check_choice("multi_class", self.multi_class, ("ovr",))
        if not (isinstance(self.dual, str) and self.dual == "auto"):
            check_bool("dual", self.dual)
        check_seed_hint(self.random_state)
        cost, tol = check_float("C", self.C, above=0), check_float("tol", self.tol, 0)
        return MarginSolver(cost, False, tol, check_int("max_iter", self.max_iter, 1), squared, l1)

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model."""
        with self._unchanged_on_failure():
            X = check_features(self, X, reset=True, sparse="either", sample_weight=sample_weight)
            labels, solver, (n, p) = Labels.check(y, X.shape[0], sample_weight), self._solver(), X.shape
            scaling = check_float("intercept_scaling", self.intercept_scaling, above=0)
            weights = labels.weigh(self.class_weight, labels.sample_weights)
            positives = np.arange(len(labels.classes))[len(labels.classes) == 2 :]
            require_memory(
                32 * len(positives) * n, f"A fit to {len(labels.classes)} classes", "Are the labels right?"
            )
            signs = np.where(labels.codes == positives[:, None], 1.0, -1.0)
            X = _with_constant(X, scaling) if check_bool("fit_intercept", self.fit_intercept) else X
            with native_context(progress=progress_label(self.verbose, "Planes")) as context:
                if self.class_weight is None or len(positives) == 1:
                    fits = solver.planes(X, signs, weights, context)
                else:
                    plain = labels.weigh(None, labels.sample_weights)
                    fits = [
                        solver.planes(X, side[None], np.where(side > 0, weights, plain), context)[0]
                        for side in signs
                    ]
            if not all(fit.converged for fit in fits):
                message = (
                    f"LinearSVC did not converge in {solver.max_iter} steps. Raise max_iter, or lower C."
                )
                warn(message, ConvergenceWarning)
            planes = np.array([fit.coefs for fit in fits])
            planes[labels.totals(weights)[positives] == 0] = np.append(
                np.zeros(p), [-np.inf] * (X.shape[1] + 1 - p)
            )
            self.classes_, self.coef_, self.intercept_ = (
                labels.classes,
                planes[:, :p].copy(),
                scaling * planes[:, p],
            )
            self.n_iter_ = max(fit.iterations for fit in fits)
        return self
