"""Fits to the best h rows: least median of squares and least trimmed squares."""

from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from statblitz._base.parameters import check_int, draw_seed
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._statblitz import Context
from statblitz.robust._base import RobustFit, RobustRegressor, exact_fit
from statblitz.robust._errors import Design
from statblitz.robust._outliers import CUTOFF, confirm, normal_share
from statblitz.robust._sample import Sample
from statblitz.robust._ties import is_flat_on_levels, tied_rows


class _Trimmed(RobustRegressor):
    def __init__(
        self,
        h: int | None = None,
        *,
        fit_intercept: bool = True,
        n_init: int | None = None,
        random_state: RandomStateLike = None,
        screen_leverage: bool = True,
    ) -> None:
        self.h = h
        self.fit_intercept = fit_intercept
        self.n_init = n_init
        self.random_state = random_state
        self.screen_leverage = screen_leverage

    def _screens_leverage(self) -> bool:
        return super()._screens_leverage() and self.h is None

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Fit the model. A column that depends on earlier ones gets the coefficient 0."""
        return self._fit_rows(X, y)

    def _search(self, sample: Sample, criterion: str, context: Context) -> FloatArray:
        default = max(sample.n // 2 + (sample.p + 1) // 2, sample.p + 1)
        self.h_ = default if self.h is None else check_int("h", self.h, sample.p + 1, sample.n)
        search = partial(
            sample.search,
            n_init=self.n_init,
            seed=draw_seed(self.random_state),
            context=context,
            n_finalists=20 if sample.n <= 1000 else 4,
        )
        coefs = search(criterion, self.h_ / sample.n)[0][0]
        if self.h is None and (tied := tied_rows(sample, coefs)) is not None:
            self.h_ = min((sample.n + int(tied.sum()) + sample.p + 1) // 2, sample.n)
        elif not (self.h is None and criterion == "quantile" and is_flat_on_levels(sample, coefs)):
            return coefs
        # On whole numbers the narrowest band is flat whatever the slope, so squares decide.
        return search("trimmed", self.h_ / sample.n)[0][0]

    def _covered(self, sample: Sample, coefs: FloatArray) -> FloatArray:
        return np.partition(np.abs(sample.residuals(coefs)), self.h_ - 1)[: self.h_]

    def _finish(self, sample: Sample, coefs: FloatArray, raw_scale: float) -> RobustFit:
        if raw_scale == 0:
            return exact_fit(sample, coefs)
        residuals = sample.residuals(coefs)
        # The best h of few rows lie far closer to their fit than h typical ones. This generous
        # limit only starts the count of the clean rows.
        limit = CUTOFF * raw_scale * (1 + 5 / (sample.n - sample.p)) * (self.h_ / (self.h_ - sample.p)) ** 1.5
        beyond, scale = confirm(
            sample, residuals, np.abs(residuals) <= max(limit, self._covered(sample, coefs).max())
        )
        outliers = beyond & (np.abs(residuals) > CUTOFF * scale)
        return RobustFit(coefs, scale, 1.0 - outliers, outliers=outliers)


class LeastTrimmedSquares(_Trimmed):
    """Minimises the sum of the h smallest squared residuals, by concentration steps from random starts.

    Parameters
    ----------
    h : int, optional
        By default ``n // 2 + (p + 1) // 2``, for the highest breakdown point; p counts the intercept.
        Where tied responses would fill most of that, it is those and half of the others.
    fit_intercept, n_init, random_state, screen_leverage
        As in :class:`SEstimator`. A given ``h`` counts among all rows, so none is screened out then.

    Attributes
    ----------
    coef_, intercept_, outliers_, exact_fit_
        As in :class:`MEstimator`. There are no standard errors.
    scale_ : float
        That of a least-squares fit to the rows that are not outliers.
    weights_ : ndarray of shape (n_samples,)
        0 for the outliers and 1 for the rest.
    objective_ : float
        The least value found, which need not be the minimum.
    h_ : int

    Examples
    --------
    >>> from statblitz.robust import LeastTrimmedSquares
    >>> X, y = [[0], [1], [2], [3], [4], [90]], [0, 2, 4, 6, 50, 0]
    >>> LeastTrimmedSquares(random_state=0).fit(X, y).coef_.round(6)
    array([2.])
    """

    def _fit(self, sample: Sample, X: FloatArray, design: Design, context: Context) -> RobustFit:
        coefs = self._search(sample, "trimmed", context)
        squares = float(np.sum(self._covered(sample, coefs) ** 2))
        self.objective_ = squares * sample.unit * sample.unit
        return self._finish(sample, coefs, np.sqrt(squares / (sample.n * normal_share(self.h_ / sample.n))))


class LeastMedianSquares(_Trimmed):
    """Minimises the h-th smallest squared residual, by minimax fits to the best h rows from random starts.

    It has the parameters and attributes of :class:`LeastTrimmedSquares`; ``h=(n + 1) // 2`` is the plain
    median.

    Examples
    --------
    >>> from statblitz.robust import LeastMedianSquares
    >>> X, y = [[0], [1], [2], [3], [4], [90]], [0, 2, 4, 6, 50, 0]
    >>> LeastMedianSquares(random_state=0).fit(X, y).coef_.round(6)
    array([2.])
    """

    def _fit(self, sample: Sample, X: FloatArray, design: Design, context: Context) -> RobustFit:
        coefs = self._search(sample, "quantile", context)
        width = float(self._covered(sample, coefs).max())
        self.objective_ = width * sample.unit * width * sample.unit
        return self._finish(sample, coefs, width / np.sqrt(chdtri(1, 1 - self.h_ / (sample.n + 1))))
