"""M-estimators, and generalised ones that also weigh down leverage points."""

from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_choice, check_float, check_int, draw_seed
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._numerics.lapack import lapack
from statblitz._numerics.triangles import qr_triangle
from statblitz._statblitz import Context
from statblitz.robust._base import RegressorWithErrors, RobustFit, exact_fit
from statblitz.robust._distances import robust_distances
from statblitz.robust._errors import Design, Errors, jackknife
from statblitz.robust._sample import PSI_TUNING, Sample, psi_terms
from statblitz.robust._ties import tied_rows, untied_scale


class _Reweighted(RegressorWithErrors):
    def _solve(
        self, sample: Sample, start: FloatArray, factors: FloatArray, reaches: FloatArray, context: Context
    ) -> tuple[RobustFit, FloatArray]:
        """The fit, and the derivative of each row's term in its residual; both without the ``factors``."""
        psi = check_choice("psi", self.psi, PSI_TUNING)
        reaches = reaches * (PSI_TUNING[psi] if self.c is None else check_float("c", self.c, 1e-8))
        tol, max_iter = check_float("tol", self.tol, 0), check_int("max_iter", self.max_iter, 1)
        solve = partial(
            sample.reweight, psi=psi, factors=factors, reaches=reaches, tol=tol, max_iter=max_iter
        )
        coefs, scale, n_iter = solve(start, scale=0.0, context=context)
        tied = tied_rows(sample, coefs)
        if tied is not None and (wider := untied_scale(sample, coefs, tied)) > scale:
            coefs, scale, n_iter = solve(start, scale=wider, context=context)
        self.n_iter_ = max(n_iter, 1)
        if scale == 0:
            return exact_fit(sample, coefs), factors
        weights, slopes = psi_terms(psi, sample.residuals(coefs) / (scale * reaches))
        return RobustFit(coefs, scale, weights), slopes


def _least_squares(sample: Sample, weights: FloatArray) -> FloatArray:
    rows, y = (sample.design * np.sqrt(weights)).T, sample.y * np.sqrt(weights)
    return lapack(rows.size, lambda: np.linalg.lstsq(rows, y, rcond=None))[0]


def _hubers_errors(
    sample: Sample, fit: RobustFit, slopes: FloatArray, weights: FloatArray, counts: FloatArray | None
) -> Errors | None:
    """Huber's estimate, with his correction for small samples."""
    n, slope = float(sample.n if counts is None else counts.sum()), np.average(slopes, weights=weights)
    if slope <= 0 or n <= max(sample.p, 1):
        return None
    spread = weights @ (fit.weights * sample.residuals(fit.coefs)) ** 2 / (n - sample.p)
    correction = 1 + sample.p * np.average((slopes - slope) ** 2, weights=weights) / ((n - 1) * slope**2)
    rows = (sample.design * np.sqrt(weights)).T
    root = lapack(rows.size, lambda: np.linalg.pinv(qr_triangle(rows)))
    return Errors(sample.standard_errors(spread * (correction / slope) ** 2 * root @ root.T), n - sample.p)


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
    covariance_type : {"robust", "hessian", "cluster"}, default="robust"
        The table's standard errors. "robust" is a sandwich of the HC3 kind, which allows uneven noise.
        "cluster" is the same over ``groups``, as "robust" also is when they are given. "hessian" is Huber's
        formula for even noise, as in R's ``rlm``.
    frequency_weights : bool, default=False
        In the table, count a weight as that many copies of its row. Otherwise their scale has no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_, scale_ : float
    weights_ : ndarray of shape (n_samples,)
        Each row's final weight, from 0 to 1, without its ``sample_weight``.
    outliers_ : ndarray of bool of shape (n_samples,)
        Whether the residual exceeds 2.5 scales, and does too in a least-squares fit to the other rows.
    exact_fit_ : bool
        Whether so many rows lie on the plane that the scale is 0.
    n_iter_ : int

    Examples
    --------
    >>> from statblitz.robust import MEstimator
    >>> MEstimator().fit([[0], [1], [2], [3], [4], [5]], [0.1, 0.9, 30, 3.1, 3.9, 5]).outliers_.nonzero()
    (array([2]),)
    """

    _CLASSICAL: ClassVar = {"hessian": "classical"}

    def __init__(
        self,
        psi: str = "huber",
        *,
        c: float | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-10,
        max_iter: int = 1000,
        covariance_type: str = "robust",
        frequency_weights: bool = False,
    ) -> None:
        self.psi = psi
        self.c = c
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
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
        """Fit the model. A column that depends on earlier ones gets the coefficient 0.

        In the estimate, a weight counts as that many copies of its row. ``groups`` labels related rows, such
        as one patient's, for the standard errors.
        """
        return self._fit_rows(X, y, sample_weight, groups)

    def _fit(self, sample: Sample, X: FloatArray, design: Design, context: Context) -> RobustFit:
        factors = np.ones(sample.n) if sample.weights is None else sample.weights
        fit, slopes = self._solve(
            sample, _least_squares(sample, factors), factors, np.ones(sample.n), context
        )
        if fit.scale == 0:
            return fit
        if design.is_classical:
            return fit._replace(errors=_hubers_errors(sample, fit, slopes, factors, design.counts))
        return fit._replace(
            errors=jackknife(sample, fit.coefs, factors * fit.weights, factors * slopes, design)
        )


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
    covariance_type : {"robust", "cluster"}, default="robust"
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
        covariance_type: str = "robust",
    ) -> None:
        self.weighting = weighting
        self.psi = psi
        self.c = c
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.covariance_type = covariance_type

    def _fit(self, sample: Sample, X: FloatArray, design: Design, context: Context) -> RobustFit:
        is_mallows = check_choice("weighting", self.weighting, ("schweppe", "mallows")) == "mallows"
        self.distances_, limit = robust_distances(X, draw_seed(self.random_state), context)
        ones = np.ones(sample.n)
        trust = (limit / np.maximum(self.distances_, limit)) ** 2 if limit else ones
        factors, reaches = (trust, ones) if is_mallows else (ones, trust)
        start = _least_squares(sample, trust**2)
        fit, slopes = self._solve(sample, start, factors, reaches, context)
        if fit.scale == 0:
            return fit
        weights = factors * fit.weights
        return fit._replace(
            weights=weights, errors=jackknife(sample, fit.coefs, weights, factors * slopes, design)
        )
