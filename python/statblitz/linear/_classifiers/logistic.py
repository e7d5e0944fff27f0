"""Logistic regression at one penalty and along a path."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, log_softmax, softmax

from statblitz._base.coefficients import CoefficientTable
from statblitz._base.idle import refuse_idle
from statblitz._base.labels import Labels
from statblitz._base.parameters import check_bool, check_choice, check_float, progress_label
from statblitz._base.typing import FloatArray, IntArray, Matrix, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._input import (
    check_features,
    check_vector,
    count_terms,
    read_table,
    refuse_factors,
    takes_column_names,
    with_a_column,
)
from statblitz._input.arrays import SparseFormat
from statblitz._numerics.partitions import Shards
from statblitz._numerics.penalized import Loss
from statblitz._runtime.context import native_context
from statblitz.linear._classifiers.base import LinearClassifier
from statblitz.linear._classifiers.logistic_solver import LogisticSolver, Task, check_cost, check_costs
from statblitz.linear._inference.study import Study
from statblitz.linear._inference.tables import Tables
from statblitz.linear._partitioned.newton import Model, Newton
from statblitz.linear._partitioned.rows import Rows

PENALTIES = ("deprecated", "l2", "l1", "elasticnet")
_SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


class LogisticModel(LinearClassifier):
    """Scores that are log odds."""

    def _check_hints(self) -> LogisticSolver:
        check_bool("dual", self.dual)
        check_float("intercept_scaling", self.intercept_scaling, above=0)
        check_choice("solver", self.solver, _SOLVERS)
        return LogisticSolver.check(vars(self), self._schema)

    def _newton(self, data: Shards, cv: Any = False) -> Newton:
        """For partitioned rows, whose schema the model has."""
        refuse_idle(self, "a distributed fit", warm_start=False, firth=False, scoring=False)
        solver = self._check_hints()
        return Newton(Rows.of(data, vars(self) | {"family": "binomial"}, cv, is_logistic=True), solver)

    def _store(self, classes: Any, coefs: FloatArray) -> None:
        self.classes_ = classes
        self.coef_, self.intercept_ = coefs[:, :-1].copy(), coefs[:, -1].copy()

    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """The probability of each class, of shape (n_samples, n_classes)."""
        scores = self.decision_function(X)
        return expit(np.column_stack([-scores, scores])) if scores.ndim == 1 else softmax(scores, axis=1)

    def predict_log_proba(self, X: MatrixLike) -> FloatArray:
        """The logarithm of :meth:`predict_proba`, without underflow."""
        scores = self.decision_function(X)
        return (
            log_expit(np.column_stack([-scores, scores])) if scores.ndim == 1 else log_softmax(scores, axis=1)
        )


class LogisticRegression(LogisticModel, Tables):
    """Binary or multinomial logistic regression.

    Minimises ``C * sum_i w_i loss_i + l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2`` by Newton's method. The
    intercept is never penalised. Without a penalty it has a table of coefficients, and separated classes
    give a ``ConvergenceWarning``.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, optional
        If given, "l2" and "l1" override ``l1_ratio``, and None overrides ``C``, with a warning if that
        was set.
    C : float, default=1.0
        Infinity means no penalty.
    alpha : float, optional
        1 / C, which scikit-learn takes in its place from 1.10. Give only one of them.
    l1_ratio : float, default=0.0
    tol : float, default=1e-4
        Stop after a step that promised at most ``tol**2`` times the objective.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
    max_iter : int, default=100
        The most Newton steps.
    warm_start : bool, default=False
    n_jobs : int, optional
        The number of threads; all cores by default.
    penalty_factor, standardize, positive
        As in :class:`ElasticNet`.
    covariance_type, frequency_weights, firth
        As in :class:`GLM`. They need ``C=np.inf``.
    dual, intercept_scaling, random_state, solver, verbose
        Hints for scikit-learn's solvers. They are accepted and have no effect.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : ndarray of shape (1,)

    Examples
    --------
    >>> from statblitz.linear import LogisticRegression
    >>> LogisticRegression().fit([[0], [1], [2], [3]], [0, 1, 0, 1]).predict_proba([[3]]).round(3)
    array([[0.336, 0.664]])
    """

    _needs_no_columns = True

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        alpha: float | None = None,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: RandomStateLike = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        penalty_factor: ArrayLike | None = None,
        standardize: bool = False,
        positive: bool = False,
        covariance_type: str = "robust",
        frequency_weights: bool = False,
        firth: bool = False,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.penalty_factor = penalty_factor
        self.standardize = standardize
        self.positive = positive
        self.covariance_type = covariance_type
        self.frequency_weights = frequency_weights
        self.firth = firth

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. ``groups`` labels related rows, such as one patient's, for the standard errors."""
        with self._unchanged_on_failure():
            cost, ratio = self._penalty()
            layout: SparseFormat = "csc" if ratio or math.isinf(cost) else "either"
            X = with_a_column(check_features(self, X, reset=True, sparse=layout, sample_weight=sample_weight))
            labels, solver = Labels.check(y, X.shape[0], sample_weight), self._check_hints()
            progress_label(self.verbose, "")
            task = Task(labels.weigh(self.class_weight, labels.sample_weights), np.array([cost]), ratio)
            study = self._study(X, labels, task, solver, groups)
            with native_context(self.n_jobs) as context:
                if study and study.options.firth:
                    coefs, n_steps = (study := study.with_firth(context)).solution()
                    self.n_iter_: IntArray = np.array([n_steps], np.int32)
                else:
                    (fit,) = solver.solve_tasks(X, labels, [task], context, self._starting_coefs(X, labels))
                    coefs, self.n_iter_ = fit.coefs[0], fit.iterations
            self._store(labels.classes, coefs)
            self.coef_ = self.coef_[:, : count_terms(self)]
            self._await_inference(study)
        return self

    def _fit_shards(self, data: Shards) -> None:
        self._require_uncounted_classes()
        (cost, ratio), newton = self._penalty(), self._newton(data)
        alpha = 1 / cost / newton.rows.without(-1).moments.weight
        (solution,) = newton.solve([Model(-1, alpha, ratio)], [newton.rows.start()])
        self._store(newton.rows.reader.classes, newton.uncentred(solution.coefs))
        self.n_iter_ = np.array([solution.n_steps], np.int32)
        is_weighted = data.is_weighted or self.class_weight is not None
        self._infer_in_passes(newton, solution, is_weighted, "C=np.inf" if alpha else None)

    def _require_uncounted_classes(self) -> None:
        if self.class_weight is not None and (self.frequency_weights or self.covariance_type == "hessian"):
            raise ValueError('class_weight counts no rows, so it needs the default covariance_type="robust".')

    @property
    def _family(self) -> str:  # type: ignore[override]
        return "binomial" if len(self.classes_) == 2 else "multinomial"

    def _study(
        self, X: Matrix, labels: Labels, task: Task, solver: LogisticSolver, groups: Any
    ) -> Study | None:
        count, is_plain = len(labels.classes), labels.sample_weights is None and self.class_weight is None
        loss = Loss("binomial" if count == 2 else "multinomial", 1.0 * labels.codes[None], None, None, count)
        cure = "C=np.inf" if np.isfinite(task.Cs[0]) else None
        self._require_uncounted_classes()
        if not (cure or is_plain or labels.totals(task.weights).all()):
            self._without_tables("A class has no weight, so its odds have no errors.", groups)
            return None
        return self._plan_inference(X, loss, None if is_plain else task.weights, groups, solver.penalty, cure)

    def predict_interval(self, X: MatrixLike, level: float = 0.95) -> FloatArray:
        """Confidence limits for the second class's probability; or of more classes, for each one's.

        The shape is (n_samples, 2) or (n_samples, n_classes, 2).
        """
        return self._limits(X, level, None)

    def marginal_effects(self, X: MatrixLike, sample_weight: ArrayLike | None = None) -> CoefficientTable:
        """Each term's effect on the probability, averaged over the rows of X, as in :class:`GLM`."""
        return self._marginal_effects(X, sample_weight, None)

    def _penalty(self) -> tuple[float, float]:
        """The C and ``l1_ratio`` that the arguments amount to."""
        cost = check_cost(self.C)
        if self.alpha is not None:
            alpha = check_float("alpha", self.alpha, 0)
            if cost != 1:
                raise ValueError("Give C or alpha, not both.")
            cost = 1 / alpha if alpha else math.inf
        penalty = check_choice("penalty", self.penalty, (*PENALTIES, None))
        ratio = (
            0.0
            if self.l1_ratio is None and penalty != "elasticnet"
            else check_float("l1_ratio", self.l1_ratio, 0, 1)
        )
        implied = {"l1": 1.0, "l2": 0.0}.get(str(penalty), ratio)
        if ratio not in (0, implied):
            warn(f"penalty={penalty!r} overrides l1_ratio={ratio:g}.")
        if penalty is None and cost not in (1, math.inf):
            warn(f"penalty=None overrides C={cost:g}.")
        return cost if penalty else math.inf, implied

    def _starting_coefs(self, X: Matrix, labels: Labels) -> FloatArray | None:
        if not (check_bool("warm_start", self.warm_start) and hasattr(self, "coef_")):
            return None
        if self.coef_.shape[1] != X.shape[1] or len(self.classes_) != len(labels.classes):
            raise ValueError("warm_start needs as many columns and classes as in the last fit.")
        intercepts = np.nan_to_num(self.intercept_, neginf=0)
        return check_vector(np.column_stack([self._dense_coef(), intercepts]).ravel(), "coef_")


@takes_column_names
def logistic_path(
    X: MatrixLike,
    y: ArrayLike,
    *,
    Cs: Any = 10,
    l1_ratio: float = 1.0,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-4,
    max_iter: int = 100,
    penalty_factor: ArrayLike | None = None,
    standardize: bool = False,
    positive: bool = False,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """:class:`LogisticRegression` at each of several C, each fit starting from the one before.

    Parameters
    ----------
    Cs : int or array, default=10
        The values, or how many to space logarithmically from 1e-4 to 1e4.
    l1_ratio : float, default=1.0
    X, y, fit_intercept, sample_weight, tol, max_iter, penalty_factor, standardize, positive
        As in :class:`LogisticRegression`.

    Returns
    -------
    Cs : ndarray of shape (n_Cs,)
    coefs : ndarray of shape (n_features, n_Cs) or (n_classes, n_features, n_Cs)
    intercepts : ndarray of shape (n_Cs,) or (n_classes, n_Cs)

    Examples
    --------
    >>> from statblitz.linear import logistic_path
    >>> Cs, coefs, intercepts = logistic_path([[0], [1], [2], [3]], [0, 1, 0, 1], Cs=[0.5, 2])
    >>> (coefs != 0).tolist()
    [[False, True]]
    """
    arguments = dict(locals())
    X, schema = read_table(X, "X", sparse="csc")
    refuse_factors(schema, "X")
    labels = Labels.check(y, X.shape[0], sample_weight)
    task = Task(
        labels.weigh(None, labels.sample_weights), check_costs(Cs), check_float("l1_ratio", l1_ratio, 0, 1)
    )
    with native_context() as context:
        (fit,) = LogisticSolver.check(arguments, schema).solve_tasks(X, labels, [task], context)
    coefs = np.moveaxis(fit.coefs, 0, -1)
    coefs = coefs[0] if len(coefs) == 1 else coefs
    return task.Cs, coefs[..., :-1, :], coefs[..., -1, :]
