"""Ordinary least squares."""

import functools
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from statblitz._base.coefficients import CoefficientTable, tabulate
from statblitz._base.linear import LARGEST_COPY, LinearRegressor, TrainingData
from statblitz._base.parameters import check_bool, check_float, check_int
from statblitz._base.results import Summary
from statblitz._base.sandwich import NO_ERROR_NOTE, Regression, check_covariance
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._numerics.partitions import Shards, add
from statblitz._runtime.context import native_context
from statblitz.linear._least_squares.inference import Surrogate, fit_statistics, infer
from statblitz.linear._least_squares.problem import LeastSquares
from statblitz.linear._partitioned.least_squares import sandwich_sums

_NO_TABLE = "There are no standard errors with positive=True, or for a sparse X of over 1,000 columns."


class LinearRegression(LinearRegressor):
    """Ordinary least squares, with a table of coefficients.

    Where columns depend on each other, ``coef_`` is the shortest solution. The rank does not depend on the
    columns' units.

    Parameters
    ----------
    fit_intercept : bool, default=True
    tol : float, default=1e-6
        LSQR's tolerance. It applies only to a sparse X of over 1,000 columns, which is not factorised.
    n_jobs : int, optional
        The number of threads; all cores by default.
    positive : bool, default=False
        Allow no negative coefficient.
    copy_X : bool
        Has no effect: X is never changed.
    covariance_type : {"robust", "hessian", "cluster"}, default="robust"
        The table's standard errors. "robust" is the HC3 sandwich, which allows uneven noise. "cluster" is the
        jackknife over ``groups`` (CR3), as "robust" also is when they are given. "hessian" is the classical
        formula of R's ``lm``, for noise whose variance is the same multiple of 1 / weight in every row.
    frequency_weights : bool, default=False
        In the table, count a weight as that many copies of its row. Otherwise their scale has no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        Of the centred X. It and ``singular_`` are set if X was factorised and ``positive`` is False.
    singular_ : ndarray of shape (min(n_samples, n_features),)

    Examples
    --------
    >>> from statblitz.linear import LinearRegression
    >>> print(LinearRegression().fit([[0], [1], [2], [3], [4], [5]], [0, 1, 1, 3, 5, 5]).summary())
                estimate    stderr   statistic    df    pvalue   lower 95%   upper 95%
    intercept   -0.28571   0.44579     -0.6409   1.1    0.6259     -4.5165      3.9451
    x0            1.1143   0.16239       6.862   1.5   0.04324     0.10733      2.1212
    Standard errors: HC3
    Residual standard error 0.66548 on 4 degrees of freedom
    R-squared 0.9246, adjusted 0.9058
    F statistic 80.89 on 1 and 1.7 degrees of freedom, p-value 0.04324 by the fit's own t test
    """

    _needs_no_columns = True
    _sparse_format = "either"
    _inference: dict[str, Any]

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
        covariance_type: str = "robust",
        frequency_weights: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.covariance_type = covariance_type
        self.frequency_weights = frequency_weights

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
            data = self._training_data(X, y, sample_weight)
            check_bool("copy_X", self.copy_X)
            tol, positive = check_float("tol", self.tol, 0), check_bool("positive", self.positive)
            classical, clusters = check_covariance(self.covariance_type, groups, data.X.shape[0])
            counts = data.weights if check_bool("frequency_weights", self.frequency_weights) else None
            # The errors cost several fits, far more than a copy. So up to 32 MB they wait until wanted.
            n, p = data.X.shape
            if waits := n > p and data.X.size + data.targets.size <= 4 * LARGEST_COPY:
                data = data.copy()
                counts = None if counts is None else data.weights
            for stale in ("rank_", "singular_", "_inference"):
                self.__dict__.pop(stale, None)
            with native_context(self.n_jobs, blas=data.X.shape[1] < 500) as context:
                # Factors with reference levels leave one solution, which scaled columns reach exactly.
                has_factors = self._schema.references is not None
                problem = LeastSquares(
                    data, check_bool("fit_intercept", self.fit_intercept), context, not has_factors
                )
                tol = min(tol, 1e-10) if has_factors else tol
                has_table = problem.is_direct and not positive
                if clusters is not None and not has_table:
                    raise ValueError(f"groups are for the standard errors. {_NO_TABLE}")
                alphas = np.zeros(len(data.targets))
                coefs = problem.solve_nonnegative(alphas) if positive else problem.solve(alphas, tol)
                if has_table:
                    self.rank_, found = problem.rank, coefs.copy()
                    arguments = problem, found, classical, clusters, counts, self.n_jobs
                    self._inference = {"later": functools.partial(infer, *arguments)}
                    if not waits:
                        self._inferred()
            self._store(data, coefs, problem.x_means, problem.y_means)
            if not data.y_is_vector:
                self.coef_ = np.atleast_2d(self.coef_)
        return self

    def _fit_moments(self, rows: TrainingData, origin: FloatArray, n_rows: int, shards: Shards) -> None:
        """``rows`` have the moments of the shards' ``n_rows``, less the ``origin`` of X and then y."""
        tol, positive = check_float("tol", self.tol, 0), check_bool("positive", self.positive)
        classical, is_counted = (
            check_covariance(self.covariance_type, None, n_rows)[0],
            check_bool("frequency_weights", self.frequency_weights),
        )
        with native_context() as context:
            problem = LeastSquares(rows, check_bool("fit_intercept", self.fit_intercept), context)
            alphas, p = np.zeros(len(rows.targets)), rows.X.shape[1]
            coefs = problem.solve_nonnegative(alphas) if positive else problem.solve(alphas, tol)
            self._store(rows, coefs, problem.x_means + origin[:p], problem.y_means + origin[p:])
            self.coef_ = self.coef_ if rows.y_is_vector else np.atleast_2d(self.coef_)

            events: list[FloatArray] = []

            def elsewhere(like: Regression, mapping: FloatArray, sizes: FloatArray) -> FloatArray:
                empty = like._replace(X=None, weights=np.empty(0), residuals=np.empty(0))
                sums, of_events = shards.reduce(
                    sandwich_sums,
                    add,
                    empty,
                    mapping,
                    sizes,
                    coefs,
                    self.intercept_,
                    problem.unit,
                    is_counted,
                )
                events.append(of_events)
                return sums

            if not positive:
                counts = rows.weights if is_counted else None
                surrogate = Surrogate(n_rows, origin[:p], elsewhere, events.pop)
                self._inference = infer(problem, coefs, classical, None, counts, None, surrogate)
                self.rank_ = problem.rank

    @functools.cached_property
    def singular_(self) -> FloatArray:
        """They can cost many times the fit, so they wait until they are wanted."""
        if not hasattr(self, "_inference") or "singular" not in self._inferred():
            raise AttributeError("singular_ is set only by a fit that factorises X.")
        values: FloatArray = self._inference["singular"]()
        return values

    def _inferred(self) -> dict[str, Any]:
        if later := self._inference.get("later"):
            with native_context(self.n_jobs, blas=self.n_features_in_ < 500) as context:
                later.args[0].context = context  # that of the fit has ended
                self._inference = later()
        return self._inference

    def _errors(self) -> Any:
        if callable(errors := self._inferred()["errors"]):
            errors = self._inference["errors"] = errors()
        return errors

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "_inference"):
            self._errors()
            if "singular" in self._inference:
                self.singular_ = self.singular_
                del self._inference["singular"]
        return super().__getstate__()

    def coef_table(self, target: int = 0) -> CoefficientTable:
        """The coefficients for one column of y, with the standard errors of ``covariance_type``."""
        check_is_fitted(self)
        if not hasattr(self, "_inference"):
            raise ValueError(_NO_TABLE)
        stderr, df, *_ = self._errors()
        target = check_int("target", target, 0, len(stderr) - 1)
        estimate = np.append(np.atleast_1d(self.intercept_)[target], np.atleast_2d(self.coef_)[target])
        kept = slice(None if self.coef_.size else -1)  # with no covariates, the last term only stood in
        stderr, df = stderr[target, kept].copy(), df[kept] if np.ndim(df) else df
        errors = stderr, df, self._inference["method"], NO_ERROR_NOTE
        return tabulate(self, estimate[len(estimate) - len(stderr) :], *errors)

    def summary(self, target: int = 0) -> Summary:
        """:meth:`coef_table` as text, with the residual standard error, R-squared and the F test."""
        table = self.coef_table(target)
        has_intercept = len(table.terms) > self.coef_.shape[-1]
        found = fit_statistics(self._inference, target, self.rank_, has_intercept, table.pvalue)
        return table.summary().extended(*found)
