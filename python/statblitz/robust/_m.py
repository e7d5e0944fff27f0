"""M-estimators, and generalised ones that also weigh down leverage points."""

import numpy as np

from statblitz._background import lapack
from statblitz._large_squares import row_products
from statblitz._parameters import check_choice, check_float, check_int, draw_seed
from statblitz._statblitz import Context
from statblitz._triangles import qr_triangle
from statblitz._typing import FloatArray, RandomStateLike
from statblitz.robust._base import RobustFit, RobustRegressor, exact_fit
from statblitz.robust._distances import robust_distances
from statblitz.robust._sample import PSI_TUNING, Sample, psi_terms


class _Reweighted(RobustRegressor):
    def _solve(
        self, sample: Sample, start: FloatArray, factors: FloatArray, reaches: FloatArray, context: Context
    ) -> tuple[RobustFit, FloatArray]:
        """The fit, and the derivative of each row's term in its residual."""
        psi = check_choice("psi", self.psi, PSI_TUNING)
        reaches = reaches * (PSI_TUNING[psi] if self.c is None else check_float("c", self.c, 1e-8))
        tol, max_iter = check_float("tol", self.tol, 0), check_int("max_iter", self.max_iter, 1)
        coefs, scale, n_iter = sample.reweight(start, psi, factors, reaches, 0.0, tol, max_iter, context)
        self.n_iter_ = max(n_iter, 1)
        if scale == 0:
            return exact_fit(sample, coefs), factors
        weights, slopes = psi_terms(psi, sample.residuals(coefs) / (scale * reaches))
        return RobustFit(coefs, scale, factors * weights), factors * slopes


def _least_squares(sample: Sample, weights: FloatArray) -> FloatArray:
    rows, y = (sample.design * np.sqrt(weights)).T, sample.y * np.sqrt(weights)
    return lapack(rows.size, lambda: np.linalg.lstsq(rows, y, rcond=None))[0]


class MEstimator(_Reweighted):
    """Solves ``sum_i psi(r_i / s) x_i = 0`` by reweighted least squares, from the least-squares fit.

    The scale s is ``median(abs(r)) / 0.6745``, estimated anew at each step. The fit resists outliers in y,
    but not in X; :class:`MMEstimator` resists both.

    Parameters
    ----------
    psi : {"huber", "tukey", "andrews"}, default="huber"
    c : float, optional
        The tuning constant: by default 1.345, 4.685 or 1.339, for 95% efficiency under normal noise.
    fit_intercept : bool, default=True
    tol : float, default=1e-10
        On the change in the residuals, relative to the scale.
    max_iter : int, default=1000

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_, scale_ : float
    weights_ : ndarray of shape (n_samples,)
        Each row's final weight, from 0 to 1.
    outliers_ : ndarray of bool of shape (n_samples,)
        Whether the residual exceeds 2.5 scales.
    exact_fit_ : bool
        Whether so many rows lie on the plane that the scale is 0.
    n_iter_ : int

    Examples
    --------
    >>> from statblitz.robust import MEstimator
    >>> MEstimator().fit([[0], [1], [2], [3], [4], [5]], [0.1, 0.9, 30, 3.1, 3.9, 5]).outliers_.nonzero()
    (array([2]),)
    """

    def __init__(
        self,
        psi: str = "huber",
        *,
        c: float | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-10,
        max_iter: int = 1000,
    ) -> None:
        self.psi = psi
        self.c = c
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter

    def _fit(self, sample: Sample, X: FloatArray, context: Context) -> RobustFit:
        ones = np.ones(sample.n)
        fit, slopes = self._solve(sample, _least_squares(sample, ones), ones, ones, context)
        if fit.scale == 0 or (slope := slopes.mean()) <= 0:
            return fit
        # Huber's estimate, with his correction for small samples.
        spread = np.sum((fit.weights * sample.residuals(fit.coefs)) ** 2) / (sample.n - sample.p)
        correction = 1 + sample.p * slopes.var(ddof=1) / (sample.n * slope**2)
        root = lapack(sample.design.size, lambda: np.linalg.pinv(qr_triangle(sample.design.T)))
        return fit._replace(covariance=spread * (correction / slope) ** 2 * root @ root.T)


class GMEstimator(_Reweighted):
    """An M-estimator whose influence is bounded in X too.

    Row i has the leverage weight ``v_i = min(1, (d / d_i)^2)``, where ``d_i`` is its robust distance and d
    the 97.5% point of that for normal rows. Mallows's form solves
    ``sum_i v_i psi(r_i / s) x_i = 0``. Schweppe's has ``psi(r_i / (v_i s))``, which spares
    leverage points that fit well.

    Parameters
    ----------
    weighting : {"schweppe", "mallows"}, default="schweppe"
    random_state : int, Generator or RandomState, optional
        Seeds the search for the minimum covariance determinant.
    psi, c, fit_intercept, tol, max_iter
        As in :class:`MEstimator`, whose attributes it has too.

    Attributes
    ----------
    distances_ : ndarray of shape (n_samples,)
        They leave out dummies, and other columns of which half is one value.

    Examples
    --------
    >>> from statblitz.robust import GMEstimator
    >>> X, y = [[0], [1], [2], [3], [4], [90]], [0.1, 0.9, 2, 3.1, 3.9, 0]
    >>> GMEstimator(random_state=0).fit(X, y).coef_.round(1)
    array([1.])
    """

    def __init__(
        self,
        weighting: str = "schweppe",
        *,
        psi: str = "huber",
        c: float | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-10,
        max_iter: int = 1000,
        random_state: RandomStateLike = None,
    ) -> None:
        self.weighting = weighting
        self.psi = psi
        self.c = c
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def _fit(self, sample: Sample, X: FloatArray, context: Context) -> RobustFit:
        is_mallows = check_choice("weighting", self.weighting, ("schweppe", "mallows")) == "mallows"
        self.distances_, limit = robust_distances(X, draw_seed(self.random_state), context)
        ones = np.ones(sample.n)
        trust = (limit / np.maximum(self.distances_, limit)) ** 2 if limit else ones
        factors, reaches = (trust, ones) if is_mallows else (ones, trust)
        start = _least_squares(sample, trust**2)
        fit, slopes = self._solve(sample, start, factors, reaches, context)
        if fit.scale == 0:
            return fit
        scores = sample.design * fit.weights * sample.residuals(fit.coefs)
        influence = lapack(scores.size, lambda: np.linalg.pinv(sample.gram(slopes)) @ scores)
        covariance = row_products(influence)
        return fit._replace(covariance=covariance * sample.n / (sample.n - sample.p))
