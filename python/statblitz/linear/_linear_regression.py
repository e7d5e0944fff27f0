"""Ordinary least squares."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from statblitz._coefficients import CoefficientTable, tabulate
from statblitz._parameters import check_bool, check_float, check_int
from statblitz._runtime import native_context
from statblitz._typing import FloatArray, MatrixLike
from statblitz.linear._base import LinearRegressor
from statblitz.linear._least_squares import LeastSquares


def _unit_stderr(problem: LeastSquares) -> tuple[FloatArray, int]:
    """Standard errors under noise of variance 1, the intercept's first if there is one; and the rank of X."""
    root, basis = problem.covariance_root()
    # A combination of coefficients is identified if it lies in the row space.
    identified = np.sum(basis**2, axis=0) > 1 - 1e-9
    stderr = problem.expand(np.where(identified, np.linalg.norm(root, axis=1), np.nan), np.nan)
    if not problem.fit_intercept:
        return stderr, len(basis)
    means = problem.x_means[problem.varying]
    scaled = means / problem.norms
    outside = np.linalg.norm(scaled - (basis @ scaled) @ basis) > 1e-8 * (1 + np.linalg.norm(scaled))
    variance = 1 / (problem.unit * problem.weights.sum()) + np.sum((means @ root) ** 2)
    return np.concatenate([[np.nan if outside else np.sqrt(variance)], stderr]), len(basis)


class LinearRegression(LinearRegressor):
    """Ordinary least squares, with a table of coefficients.

    Where columns depend on each other, ``coef_`` is the shortest solution. The rank does not depend on the
    columns' units. A weight counts as that many copies of its row, also in the degrees of freedom.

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
    >>> print(LinearRegression().fit([[0], [1], [2], [3]], [0, 1, 1, 3]).summary())
                   estimate       stderr            t       pvalue
    intercept          -0.1      0.49497     -0.20203      0.85858
    x0                  0.9      0.26458       3.4017     0.076619
    Standard errors: classical
    Residual standard error 0.59161 on 2 degrees of freedom
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model."""
        with self._unchanged_on_failure():
            data = self._training_data(X, y, sample_weight)
            check_bool("copy_X", self.copy_X)
            tol, positive = check_float("tol", self.tol, 0), check_bool("positive", self.positive)
            for stale in ("rank_", "singular_", "_inference"):
                self.__dict__.pop(stale, None)
            with native_context(self.n_jobs, blas=data.X.shape[1] < 500) as context:
                problem = LeastSquares(data, check_bool("fit_intercept", self.fit_intercept), context)
                alphas = np.zeros(len(data.targets))
                coefs = problem.solve_nonnegative(alphas) if positive else problem.solve(alphas, tol)
                if problem.is_direct and not positive:
                    stderr, self.rank_ = _unit_stderr(problem)
                    self.singular_ = problem.singular_values()
                    df = max(
                        0.0, float(problem.unit * problem.weights.sum()) - self.rank_ - problem.fit_intercept
                    )
                    self._inference = stderr, np.sqrt(problem.residual_squares(coefs) / (df or np.nan)), df
            self._store(data, coefs, problem.x_means, problem.y_means)
            if not data.y_is_vector:
                self.coef_ = np.atleast_2d(self.coef_)
        return self

    def coef_table(self, target: int = 0) -> CoefficientTable:
        """The coefficients for one column of y, with standard errors for i.i.d. noise."""
        check_is_fitted(self)
        if not hasattr(self, "_inference"):
            raise ValueError(
                "There are no standard errors with positive=True, or for a sparse X of over 1,000 columns."
            )
        stderr, scales, df = self._inference
        target = check_int("target", target, 0, len(scales) - 1)
        estimate = np.append(np.atleast_1d(self.intercept_)[target], np.atleast_2d(self.coef_)[target])
        return tabulate(self, estimate[-len(stderr) :], scales[target] * stderr, df, "classical")

    def summary(self, target: int = 0) -> str:
        """:meth:`coef_table` as text."""
        table = self.coef_table(target)
        scale = self._inference[1][target]
        return f"{table.summary()}\nResidual standard error {scale:.5g} on {table.df:g} degrees of freedom"
