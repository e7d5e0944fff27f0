"""Projection on sparse vectors, and gradient descent under it."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.linear import per_target
from statblitz._base.parameters import check_bool, check_choice, check_float, check_int
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._base.warnings import warn
from statblitz._input import check_vector
from statblitz._statblitz import linear as _core
from statblitz.linear._subsets.base import SubsetRegressor


def hard_threshold(x: ArrayLike, k: int) -> FloatArray:
    """Keep the ``k`` entries of largest magnitude and set the others to 0, in linear time.

    Parameters
    ----------
    x : array of shape (n,)
        float32 stays float32; other types become float64.
    k : int
        Among equal magnitudes, the first are kept.

    Examples
    --------
    >>> from statblitz.linear import hard_threshold
    >>> hard_threshold([1.0, -4.0, 2.0, -2.0], 2)
    array([ 0., -4.,  2.,  0.])
    """
    values = check_vector(x, "x", keep_float32=True)
    kept = _core.largest_magnitudes(values, check_int("k", k, 0))
    result = np.zeros(len(values), values.dtype)
    result[kept] = values[kept]
    return result


class IterativeHardThresholding(SubsetRegressor):
    """Projected gradient descent: ``b <- hard_threshold(b - step * X'(X b - y) / n, s)``, from ``b = 0``.

    Parameters
    ----------
    n_nonzero_coefs : int, optional
        The projection size s; a tenth of the columns by default. With correlated columns it pays to make it
        larger than the true sparsity.
    step : {"line_search", "lipschitz"} or float, default="line_search"
        "line_search" takes the best step along the gradient on the support. "lipschitz" takes ``1 / (2 L)``,
        where L is the largest eigenvalue of ``X'X / n`` over vectors with 2s entries, as truncated power
        iteration finds it. Either is halved if it fails to descend. A number is used as it is.
    refit : bool, default=False
        Finish with least squares on the support.
    standardize : bool, default=False
        Iterate on columns of unit variance, so that their units do not matter. ``coef_`` is still in the
        original units.
    fit_intercept : bool, default=True
    tol : float, default=1e-6
        Stop once a step changes the fitted values by at most ``tol`` times the norm of the (centred)
        response.
    max_iter : int, default=10000

    Attributes
    ----------
    coef_, intercept_, support_, rss_
        As in :class:`OrthogonalMatchingPursuit`.
    step_ : float or ndarray of shape (n_targets,)
        The last step size.
    n_iter_ : int or ndarray of shape (n_targets,)

    Examples
    --------
    >>> from statblitz.datasets import make_orthogonal_design
    >>> from statblitz.linear import IterativeHardThresholding
    >>> X, y, coef = make_orthogonal_design(200, 50, n_informative=3, random_state=0)
    >>> IterativeHardThresholding(3).fit(X, y).support_
    array([0, 1, 2])
    """

    @property
    def _needs_one_unit(self) -> bool:  # type: ignore[override]
        return self.standardize is not True

    def __init__(
        self,
        n_nonzero_coefs: int | None = None,
        *,
        step: str | float = "line_search",
        refit: bool = False,
        standardize: bool = False,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 10_000,
    ) -> None:
        self.n_nonzero_coefs = n_nonzero_coefs
        self.step = step
        self.refit = refit
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Iterate until the fitted values stop changing."""
        with self._unchanged_on_failure():
            data = self._training_data(X, y, sample_weight)
            rule = (
                check_choice("step", self.step, ("line_search", "lipschitz"))
                if isinstance(self.step, str)
                else None
            )
            method = _core.thresholding(
                size=self._subset_size(data),
                line_search=rule == "line_search",
                step=None if rule else check_float("step", self.step, above=0),
                standardize=check_bool("standardize", self.standardize),
                refit=check_bool("refit", self.refit),
                tol=check_float("tol", self.tol, 0),
                max_iter=check_int("max_iter", self.max_iter, 1),
            )
            solutions = self._solve(data, method)
            self.step_ = per_target([solution.step for solution in solutions])
            self.n_iter_ = per_target([solution.iterations for solution in solutions])
            if not all(solution.converged for solution in solutions):
                warn(
                    f"Hard thresholding was still moving after max_iter={self.max_iter} iterations. Raise "
                    "max_iter, or pass standardize=True if the columns differ in scale.",
                    ConvergenceWarning,
                )
        return self
