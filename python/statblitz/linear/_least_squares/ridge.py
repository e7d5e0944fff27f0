"""Ridge regression, at one penalty and with the penalty cross-validated."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from statblitz._base.folds import check_scorer, weighted_splits
from statblitz._base.linear import LinearRegressor, TrainingData
from statblitz._base.parameters import check_bool, check_choice, check_float, check_int
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._input import check_vector
from statblitz._numerics.penalized import check_seed_hint
from statblitz._runtime.context import native_context
from statblitz._statblitz import Context
from statblitz.linear._least_squares.leave_one_out import leave_one_out_residuals
from statblitz.linear._least_squares.problem import LeastSquares

_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


def _check_alphas(name: str, alphas: ArrayLike) -> FloatArray:
    values = check_vector(np.ravel(alphas), name)
    if not len(values) or values.min() < 0:
        raise ValueError(f"{name} must hold at least one value, and no negative one; got {alphas!r}.")
    return values


class Ridge(LinearRegressor):
    """Least squares with an L2 penalty: minimises ``|y - X b - c|^2 + alpha |b|^2``.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
    fit_intercept : bool, default=True
    max_iter : int, optional
    tol : float, default=1e-4
        They apply to a sparse X of over 1,000 columns, which LSQR solves to ``tol / 100``. Otherwise the
        solution is exact.
    positive : bool, default=False
        Allow no negative coefficient.
    copy_X, solver, random_state
        Hints for scikit-learn's solvers. They are accepted and have no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : ndarray of shape (n_targets,)
        1 for an exact solution.
    solver_ : {"cholesky", "lsqr", "coordinate_descent"}
        The first stands for any factorisation.

    Examples
    --------
    >>> from statblitz.linear import Ridge
    >>> Ridge(alpha=5).fit([[0], [1], [2], [3]], [0, 1, 2, 3]).coef_.round(3)
    array([0.5])
    """

    _needs_no_columns = True
    _sparse_format = "either"

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: RandomStateLike = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model."""
        with self._unchanged_on_failure():
            data = self._training_data(X, y, sample_weight)
            alphas = _check_alphas("alpha", self.alpha)
            if len(alphas) not in (1, len(data.targets)):
                raise ValueError(f"alpha has {len(alphas)} values, but y has {len(data.targets)} target(s).")
            alphas = alphas.repeat(len(data.targets) // len(alphas))
            check_bool("copy_X", self.copy_X)
            check_choice("solver", self.solver, _SOLVERS)
            check_seed_hint(self.random_state)
            tol = check_float("tol", self.tol, 0) / 100
            max_iter = None if self.max_iter is None else check_int("max_iter", self.max_iter, 1)
            with native_context(blas=data.X.shape[1] < 500) as context:
                problem = LeastSquares(data, check_bool("fit_intercept", self.fit_intercept), context)
                if check_bool("positive", self.positive):
                    coefs, self.solver_ = problem.solve_nonnegative(alphas, max_iter), "coordinate_descent"
                else:
                    coefs = problem.solve(alphas, tol, max_iter)
                    self.solver_ = "cholesky" if problem.is_direct else "lsqr"
            self.n_iter_ = problem.iterations
            self._store(data, coefs, problem.x_means, problem.y_means)
        return self


class _Predictions(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, X: FloatArray) -> FloatArray:
        return X


class RidgeCV(LinearRegressor):
    """Ridge regression with alpha chosen by leave-one-out error, in closed form from one factorisation.

    Parameters
    ----------
    alphas : array of positive floats, default=(0.1, 1.0, 10.0)
    fit_intercept : bool, default=True
    scoring : str or callable, optional
        By default, minus the mean squared error for leave-one-out, and R2 for folds.
    cv : int, splitter or iterable of splits, optional
        Folds to use in place of leave-one-out. With ``groups`` there are five by default.
    store_cv_results : bool, default=False
    alpha_per_target : bool, default=False
        These two need ``cv=None``.
    gcv_mode
        A hint for scikit-learn's solver. It is accepted and has no effect.

    Attributes
    ----------
    coef_, intercept_
        As in :class:`Ridge`.
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        If stored: the weighted squared errors of leaving each row out, or with ``scoring`` the predictions.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from statblitz.linear import RidgeCV
    >>> RidgeCV(alphas=[0.001, 0.01, 0.1, 1]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.01
    """

    _sparse_format = "either"

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose alpha and fit the model. The folds keep ``groups`` whole."""
        with self._unchanged_on_failure():
            data = self._training_data(X, y, sample_weight)
            alphas = _check_alphas("alphas", self.alphas)
            by_rows = self.cv is None and groups is None
            scorer = None if self.scoring is None and by_rows else check_scorer(self, self.scoring)
            check_choice("gcv_mode", self.gcv_mode, (None, "auto", "svd", "eigen"))
            store = check_bool("store_cv_results", self.store_cv_results)
            apart = check_bool("alpha_per_target", self.alpha_per_target)
            if not by_rows and (store or apart):
                raise ValueError("store_cv_results and alpha_per_target need cv=None, and no groups.")
            if by_rows and alphas.min() == 0:
                raise ValueError("alphas must be above 0 for leave-one-out.")
            with native_context(blas=data.X.shape[1] < 50) as context:
                problem = LeastSquares(data, check_bool("fit_intercept", self.fit_intercept), context)
                if by_rows:
                    scores = self._leave_one_out_scores(problem, alphas, scorer)
                else:
                    scores = self._fold_scores(data, alphas, scorer, groups, context)[None]
                best = np.fmax(scores, -np.inf).argmax(axis=1)
                coefs = problem.solve(alphas[best].repeat(len(data.targets) // len(best)), 1e-8)
            chosen, best_scores = alphas[best], scores[np.arange(len(best)), best]
            self.alpha_: Any = chosen if len(best) > 1 else float(chosen[0])
            self.best_score_: Any = best_scores if len(best) > 1 else float(best_scores[0])
            self._store(data, coefs, problem.x_means, problem.y_means)
        return self

    def _leave_one_out_scores(self, problem: LeastSquares, alphas: FloatArray, scorer: Any) -> FloatArray:
        """For each alpha: one row for all targets, or one for each."""
        data, rows = problem.data, problem.rows
        is_kept = self.store_cv_results or self.scoring is not None
        results = np.zeros((data.X.shape[0] * is_kept, len(data.targets), len(alphas)))
        sums = np.zeros(results.shape[1:])
        for some, targets, block in leave_one_out_residuals(problem, alphas):
            sums[targets, some] = np.einsum("ati,ati->ta", block, block)
            if is_kept:
                results[rows, targets, some] = block.T
        if self.scoring is None:
            results = problem.unit * results**2
            scores = -problem.unit * sums / data.X.shape[0]
            scores = scores if self.alpha_per_target else scores.mean(axis=0, keepdims=True)
        else:
            results[rows] /= np.sqrt(problem.weights[rows])[:, None, None]
            results = data.targets.T[..., None] - results
            results[problem.weights == 0] = np.nan
            options = {} if data.weights is None else {"sample_weight": data.weights[rows]}
            parts: Any = (
                range(len(data.targets)) if self.alpha_per_target or data.y_is_vector else [slice(None)]
            )
            scores = np.array(
                [
                    [
                        scorer(_Predictions(), results[rows, part, a], data.targets.T[rows, part], **options)
                        for a in range(len(alphas))
                    ]
                    for part in parts
                ]
            )
        if self.store_cv_results:
            self.cv_results_ = results[:, 0] if data.y_is_vector else results
        return scores

    def _fold_scores(
        self, data: TrainingData, alphas: FloatArray, scorer: Any, groups: Any, context: Context
    ) -> FloatArray:
        y = data.targets[0] if data.y_is_vector else data.targets.T
        scores, model = [], Ridge()
        for train, test in weighted_splits(self.cv, data.X, y, data.weights, groups):
            problem = LeastSquares(
                TrainingData(data.X, data.targets, train, data.y_is_vector), self.fit_intercept, context
            )
            options = {} if data.weights is None else {"sample_weight": data.weights[test]}
            held_out = data.X[test]
            for alpha in alphas:
                coefs = problem.solve(np.full(len(data.targets), alpha), 1e-8)
                model.n_features_in_ = data.X.shape[1]
                model._store(data, coefs, problem.x_means, problem.y_means)
                scores.append(scorer(model, held_out, y[test], **options))
        return np.reshape(scores, (-1, len(alphas))).mean(axis=0)
