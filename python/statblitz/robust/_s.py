"""S and MM estimators with Tukey's bisquare, and robustbase's constants."""

import numpy as np

from statblitz._background import lapack
from statblitz._large_squares import row_products
from statblitz._parameters import check_float, check_int, draw_seed
from statblitz._statblitz import Context
from statblitz._typing import FloatArray, RandomStateLike
from statblitz.robust._base import RobustFit, RobustRegressor, exact_fit
from statblitz.robust._sample import Sample, psi_terms

#: Under normal noise, rho has the mean _BREAKDOWN at this constant.
_SCALE_TUNING, _BREAKDOWN = 1.54764, 0.5


def _with_covariance(
    sample: Sample, coefs: FloatArray, c: float, s_coefs: FloatArray, scale: float
) -> RobustFit:
    """The sandwich of the coefficients' equation and the scale's (Croux, Dhaene and Hoorelbeke, 2003)."""
    u = sample.residuals(coefs) / scale
    weights, slopes = psi_terms("tukey", u / c)
    square = np.minimum(np.abs(sample.residuals(s_coefs)) / (scale * _SCALE_TUNING), 1) ** 2
    rho = 1 - (1 - square) ** 3
    bread = scale * np.linalg.pinv(sample.gram(slopes), hermitian=True)
    direct = bread @ (sample.design * (weights * u))
    via_scale = bread @ (sample.design @ (slopes * u)) / np.sum(6 * square * (1 - square) ** 2)
    cross = np.outer(direct @ rho, via_scale)
    covariance = (
        row_products(direct)
        - cross
        - cross.T
        + np.sum(rho**2 - _BREAKDOWN**2) * np.outer(via_scale, via_scale)
    )
    return RobustFit(coefs, scale, weights, covariance)


class SEstimator(RobustRegressor):
    """The fit whose residuals have the least robust scale, by the fast S algorithm.

    The scale s solves ``sum_i rho(r_i / s) = (n - p) / 2`` for the bisquare rho. The breakdown point is 50%,
    but the efficiency under normal noise only 29%; :class:`MMEstimator` goes on from here.

    Parameters
    ----------
    n_init : int, optional
        Random sets of p rows to start from; by default 500, fewer for one or two coefficients, and up to
        3,000 for small data with five or more.
    random_state : int, Generator or RandomState, optional
    fit_intercept, tol, max_iter
        As in :class:`MEstimator`, whose attributes it has too.

    Examples
    --------
    >>> from statblitz.robust import SEstimator
    >>> model = SEstimator(random_state=0).fit([[0], [1], [2], [3], [4], [90]], [0, 2, 4, 6, 8, 0])
    >>> model.coef_.round(6), model.exact_fit_
    (array([2.]), True)
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        n_init: int | None = None,
        tol: float = 1e-10,
        max_iter: int = 1000,
        random_state: RandomStateLike = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def _final_tuning(self) -> float:
        return _SCALE_TUNING

    def _fit(self, sample: Sample, X: FloatArray, context: Context) -> RobustFit:
        tol, max_iter, c = (
            check_float("tol", self.tol, 0),
            check_int("max_iter", self.max_iter, 1),
            self._final_tuning(),
        )
        # The scale is stationary at the S estimate, so a rougher one gives it in full.
        start, scale = sample.search(
            "scale",
            _BREAKDOWN,
            self.n_init,
            draw_seed(self.random_state),
            context,
            tuning=_SCALE_TUNING,
            tol=tol**0.6,
            max_iter=max_iter,
        )[0]
        self.n_iter_ = 1
        if scale == 0:
            return exact_fit(sample, start)
        ones = np.ones(sample.n)
        coefs, _, self.n_iter_ = sample.reweight(
            start, "tukey", ones, c * ones, scale, tol, max_iter, context
        )
        return lapack(sample.design.size, lambda: _with_covariance(sample, coefs, c, start, scale))


class MMEstimator(SEstimator):
    """A bisquare M-estimate from the S-estimate, at its scale: 50% breakdown and 95% efficiency.

    This is the estimator of R's ``lmrob``, with the same standard errors.

    Parameters
    ----------
    c : float, default=4.685061
        The final bisquare's constant. 3.443689 gives 85% efficiency and less bias.
    fit_intercept, n_init, tol, max_iter, random_state
        As in :class:`SEstimator`. It has the attributes of :class:`MEstimator`.

    Examples
    --------
    >>> from statblitz.robust import MMEstimator
    >>> X, y = [[0], [1], [2], [3], [4], [90]], [0.1, 0.9, 2, 3.1, 3.9, 0]
    >>> MMEstimator(random_state=0).fit(X, y).outliers_.nonzero()
    (array([5]),)
    """

    def __init__(
        self,
        *,
        c: float = 4.685061,
        fit_intercept: bool = True,
        n_init: int | None = None,
        tol: float = 1e-10,
        max_iter: int = 1000,
        random_state: RandomStateLike = None,
    ) -> None:
        super().__init__(
            fit_intercept=fit_intercept,
            n_init=n_init,
            tol=tol,
            max_iter=max_iter,
            random_state=random_state,
        )
        self.c = c

    def _final_tuning(self) -> float:
        return check_float("c", self.c, _SCALE_TUNING)
