"""S and MM estimators with Tukey's bisquare, and robustbase's constants."""

from typing import ClassVar, NamedTuple, cast

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtr

from statblitz._base.parameters import check_float, check_int, draw_seed
from statblitz._base.typing import FloatArray, RandomStateLike
from statblitz._numerics.lapack import lapack
from statblitz._numerics.large_squares import row_products
from statblitz._statblitz import Context
from statblitz.robust._base import RegressorWithErrors, RobustFit, exact_fit
from statblitz.robust._errors import Design, Errors, jackknife
from statblitz.robust._sample import Sample, psi_terms
from statblitz.robust._ties import tied_rows

#: Under normal noise, rho has the mean _BREAKDOWN at this constant.
_SCALE_TUNING, _BREAKDOWN = 1.54764, 0.5
_EFFICIENT_TUNING = 4.685061


class _Start(NamedTuple):
    """The S-estimate, at which rho has the mean ``breakdown``."""

    coefs: FloatArray
    scale: float
    tuning: float
    breakdown: float


def _normal_mean(coefficients: list[float], c: float) -> float:
    """Of a polynomial in (z / c)^2 where abs(z) < c, and 0 elsewhere."""
    powers = np.arange(len(coefficients))
    moments = chdtr(2 * powers + 1, c * c) * np.cumprod(np.abs(2 * powers - 1))
    return float(moments / c ** (2.0 * powers) @ coefficients)


def _tuning_for(breakdown: float) -> float:
    return brentq(lambda c: 1 - _normal_mean([1, -3, 3, -1], c) - breakdown, 1, 100)


def _normal_error(c: float) -> float:
    """The bisquare's standard error under normal noise, as a multiple of that of least squares."""
    return c * _normal_mean([0, 1, -4, 6, -4, 1], c) ** 0.5 / _normal_mean([1, -6, 5], c)


def _asymptotic_errors(sample: Sample, coefs: FloatArray, c: float, start: _Start) -> Errors:
    """The sandwich of the coefficients' equation and the scale's (Croux, Dhaene and Hoorelbeke, 2003)."""
    scale = start.scale
    u = sample.residuals(coefs) / scale
    weights, slopes = psi_terms("tukey", u / c)
    square = np.minimum(np.abs(sample.residuals(start.coefs)) / (scale * start.tuning), 1) ** 2
    rho = 1 - (1 - square) ** 3
    bread = scale * np.linalg.pinv(sample.gram(slopes), hermitian=True)
    direct = bread @ (sample.design * (weights * u))
    via_scale = bread @ (sample.design @ (slopes * u)) / np.sum(6 * square * (1 - square) ** 2)
    cross = np.outer(direct @ rho, via_scale)
    covariance = (
        row_products(direct)
        - cross
        - cross.T
        + np.sum(rho**2 - start.breakdown**2) * np.outer(via_scale, via_scale)
    )
    return Errors(sample.standard_errors(covariance), float(sample.n - sample.p))


class SEstimator(RegressorWithErrors):
    """The fit whose residuals have the least robust scale, by the fast S algorithm.

    The scale s solves ``sum_i rho(r_i / s) = (n - p) / 2`` for the bisquare rho. The breakdown point is 50%,
    but the efficiency under normal noise only 29%; :class:`MMEstimator` goes on from here.

    Parameters
    ----------
    n_init : int, optional
        Random sets of p rows to start from; by default 500, fewer for one or two coefficients, and up to
        3,000 for small data with five or more.
    random_state : int, Generator or RandomState, optional
    covariance_type : {"robust", "cluster", "lmrob"}, default="robust"
        "lmrob" is the asymptotic sandwich of R's ``lmrob``, which is too small on few rows.
    screen_leverage : bool, default=True
        Whether to fit again without the bad leverage points, if the central rows show that those have tilted
        the fit.
    fit_intercept, tol, max_iter
        As in :class:`MEstimator`, whose attributes it has too.

    Examples
    --------
    >>> from statblitz.robust import SEstimator
    >>> model = SEstimator(random_state=0).fit([[0], [1], [2], [3], [4], [90]], [0, 2, 4, 6, 8, 0])
    >>> model.coef_.round(6), model.exact_fit_
    (array([2.]), True)
    """

    _CLASSICAL: ClassVar = {"lmrob": "asymptotic sandwich"}

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        n_init: int | None = None,
        tol: float = 1e-10,
        max_iter: int = 1000,
        random_state: RandomStateLike = None,
        covariance_type: str = "robust",
        screen_leverage: bool = True,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.covariance_type = covariance_type
        self.screen_leverage = screen_leverage

    def _least_tuning(self) -> float:
        """Of the final bisquare, which is never narrower than the scale's."""
        return _SCALE_TUNING

    def _fit(self, sample: Sample, X: FloatArray, design: Design, context: Context) -> RobustFit:
        tol, max_iter = check_float("tol", self.tol, 0), check_int("max_iter", self.max_iter, 1)
        least_tuning, seed, ones = self._least_tuning(), draw_seed(self.random_state), np.ones(sample.n)

        def search(tuning: float, breakdown: float) -> _Start:
            # The scale is stationary at the S estimate, so rough coefficients give it to full accuracy.
            options = {"tuning": tuning, "tol": tol**0.6, "max_iter": max_iter}
            found = sample.search("scale", breakdown, self.n_init, seed, context, **options)[0]
            return _Start(*found, tuning, breakdown)

        def solve(c: float) -> tuple[RobustFit, int]:
            coefs, scale, n_iter = sample.reweight(
                start.coefs, "tukey", ones, c * ones, start.scale, tol, max_iter, context
            )
            weights, slopes = psi_terms("tukey", sample.residuals(coefs) / (c * scale))
            if design.is_classical:
                errors = lapack(sample.design.size, lambda: _asymptotic_errors(sample, coefs, c, start))
            else:
                errors = jackknife(sample, coefs, weights, slopes, design)
            return RobustFit(coefs, scale, weights, errors), n_iter

        start, self.n_iter_ = search(_SCALE_TUNING, _BREAKDOWN), 1
        if (tied := tied_rows(sample, start.coefs)) is not None:
            breakdown = float(np.mean(~tied)) / 2
            start = search(_tuning_for(breakdown), breakdown)
        if start.scale == 0:
            return exact_fit(sample, start.coefs)
        c = max(least_tuning, start.tuning)
        fit, self.n_iter_ = solve(c)
        if design.is_classical or c >= _EFFICIENT_TUNING:
            return fit
        # A narrow bisquare overfits its rows and understates its error. An efficient fit's error is a floor.
        own, efficient = cast(Errors, fit.errors), cast(Errors, solve(_EFFICIENT_TUNING)[0].errors)
        least = efficient.stderr * _normal_error(c) / _normal_error(_EFFICIENT_TUNING)
        df = np.where(own.stderr > least, own.df, efficient.df)
        return fit._replace(errors=Errors(np.maximum(own.stderr, least), df))


class MMEstimator(SEstimator):
    """A bisquare M-estimate from the S-estimate, at its scale: 50% breakdown and 95% efficiency.

    This is the estimator of R's ``lmrob``, unless bad leverage points have tilted that.

    Parameters
    ----------
    c : float, default=4.685061
        The final bisquare's constant. 3.443689 gives 85% efficiency and less bias.
    fit_intercept, n_init, tol, max_iter, random_state, covariance_type, screen_leverage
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
        c: float = _EFFICIENT_TUNING,
        fit_intercept: bool = True,
        n_init: int | None = None,
        tol: float = 1e-10,
        max_iter: int = 1000,
        random_state: RandomStateLike = None,
        covariance_type: str = "robust",
        screen_leverage: bool = True,
    ) -> None:
        super().__init__(
            fit_intercept=fit_intercept,
            n_init=n_init,
            tol=tol,
            max_iter=max_iter,
            random_state=random_state,
            covariance_type=covariance_type,
            screen_leverage=screen_leverage,
        )
        self.c = c

    def _least_tuning(self) -> float:
        return check_float("c", self.c, _SCALE_TUNING)
