"""The smoothing spline."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from statblitz._base.coefficients import critical_value
from statblitz._base.estimator import Estimator
from statblitz._base.parameters import check_choice, check_float, check_int
from statblitz._base.plotting import get_axes
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._input import (
    as_columns,
    check_features,
    check_numeric_target,
    check_sample_weight,
)
from statblitz.smoothing import _criteria, _pieces
from statblitz.smoothing._noise import noise_factors, noise_freedom, residual_squares
from statblitz.smoothing._problem import SplineProblem

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CRITERIA = {"gcv": _criteria.gcv, "reml": _criteria.reml}
#: In ranges of x. Much farther out, rounding swamps the variance.
_FARTHEST_BAND = 1e6


class SplineRegressor(RegressorMixin, Estimator):
    """What the ordinary and the adaptive spline share."""

    lam: float | None
    m: int
    df: float | None
    criterion: str
    weight_type: str

    #: Whether bands take the noise as even and known, whatever the residuals show.
    _even_noise = False

    def _read(self, X: MatrixLike, *, reset: bool) -> FloatArray:
        table = as_columns([X] if np.ndim(X) == 0 and not isinstance(X, Mapping) else X, "X")
        if len(table.shape) == 2 and table.shape[0] == 0 and not reset:
            return np.empty(0)
        if table.shape[1:] > (1,) and (reset or table.names is None):
            raise ValueError(
                f"X must be one column, got shape {table.shape}. SparseAdditiveRegressor takes several."
            )
        return check_features(self, table, reset=reset)[:, 0].astype(np.float64, copy=False)

    def _problem_of(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None) -> SplineProblem:
        m = check_int("m", self.m, 1, 3)
        check_choice("criterion", self.criterion, _CRITERIA)
        kind = check_choice("weight_type", self.weight_type, ["precisions", "counts"])
        if self.lam is not None and self.df is not None:
            raise ValueError("Give lam or df, not both.")
        x = self._read(X, reset=True)
        target, weights = check_numeric_target(y, len(x)), check_sample_weight(sample_weight, len(x))
        if weights is None:
            return SplineProblem.of(m, x, target, np.ones(len(x)), False)
        repeats = kind == "counts"
        if repeats and weights.sum() < len(np.unique(x[weights > 0])):
            raise ValueError("sample_weight counts fewer observations than there are distinct values of x.")
        used = weights > weights.max() * 1e-100
        return SplineProblem.of(m, x[used], target[used], weights[used], repeats)

    def _solve(self, problem: SplineProblem) -> None:
        if self.lam is not None:
            self.lam_ = check_float("lam", self.lam, 0)
        elif self.df is not None:
            self.lam_ = _criteria.match_df(problem, check_float("df", self.df)) * problem.lam_unit
        else:
            self.lam_ = _criteria.minimize(problem, _CRITERIA[self.criterion]) * problem.lam_unit
        penalty = self.lam_ / problem.lam_unit
        scores = problem.score(np.array([penalty]))
        self._problem, self._even_noise = vars(problem), False
        self._coefs = _pieces.taylor_coefficients(problem, problem.solve(penalty))
        self.df_ = float(scores.df[0])
        spare, square = problem.n_observations - self.df_, problem.y_unit * problem.y_unit
        interpolates = spare < 1e-9 * problem.n_observations
        self.gcv_ = np.nan if interpolates else float(_criteria.gcv(problem, scores)[0]) * square
        self._noise = np.nan if interpolates else float(scores.residual[0]) / spare
        self.noise_variance_ = self._noise * problem.weight_unit * square

    def _fitted(self) -> SplineProblem:
        check_is_fitted(self, "lam_")
        return SplineProblem(**self._problem)

    def predict(self, X: MatrixLike, derivative: int = 0) -> FloatArray:
        """The spline, or one of its derivatives. Beyond the data it is a polynomial of degree m - 1."""
        problem = self._fitted()
        order = check_int("derivative", derivative, 0, 2 * problem.m - 1)
        return _pieces.evaluate(problem, self._coefs, self._read(X, reset=False), order)

    def confidence_band(self, X: MatrixLike, level: float = 0.95, derivative: int = 0) -> FloatArray:
        """Wahba's pointwise Bayesian intervals for the curve, or for a derivative of order below m.

        They cover at about the stated rate on average over x: less at sharp features, more elsewhere.
        Where the residuals show that the noise varies with x, their width follows it. The quantile is
        Student's, with fewer degrees of freedom the heavier the residuals' tails.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Lower and upper ends.
        """
        return self._band(self._read(X, reset=False), level, derivative)

    def _band(self, x: FloatArray, level: float, derivative: int) -> FloatArray:
        problem = self._fitted()
        order = check_int("derivative", derivative, 0, problem.m - 1)
        quantile = critical_value(level)
        if self.df_ > (1 - 1e-7) * np.count_nonzero(problem.weights):
            raise ValueError("This spline interpolates, so it has no band. Use a larger lam.")
        if (np.abs(x - problem.x[0]) > _FARTHEST_BAND * problem.x_unit).any():
            raise ValueError(
                f"X must lie within {_FARTHEST_BAND:g} times the data's range of the data for a band."
            )
        wider = problem.with_knots(x)
        variances = wider.solve(self.lam_ / problem.lam_unit).variances[np.searchsorted(wider.x, x), order]
        if not self._even_noise:
            squares = residual_squares(problem, _pieces.evaluate(problem, self._coefs, problem.x, 0))
            factors = noise_factors(problem, squares, x)
            quantile = critical_value(level, noise_freedom(problem, squares, self.df_))
            # The share 1 / (2m) of a posterior variance allows for bias, which less noise does not lower.
            variances = variances * (factors + np.maximum(1 - factors, 0) / (2 * problem.m))
        half = quantile * np.sqrt(self._noise * variances) * problem.y_unit / problem.x_unit**order
        center = _pieces.evaluate(problem, self._coefs, x, order)
        return np.column_stack([center - half, center + half])

    def to_bspline(self) -> BSpline:
        """The same curve as a SciPy ``BSpline`` of degree 2m - 1, which is NaN beyond the data."""
        return _pieces.to_bspline(self._fitted(), self._coefs)

    def plot(self, *, level: float | None = 0.95, ax: "Axes | None" = None) -> "Axes":
        """Draw the mean of y at each x, the curve, and its band unless ``level`` is None."""
        problem, ax = self._fitted(), get_axes(ax)
        observed, x = problem.weights > 0, np.linspace(problem.x[0], problem.x[-1], 2000)
        ax.plot(
            problem.x[observed], problem.y_origin + problem.y_unit * problem.y[observed], ".", c="0.7", ms=3
        )
        (line,) = ax.plot(x, _pieces.evaluate(problem, self._coefs, x, 0))
        if level is not None:
            ax.fill_between(x, *self._band(x, level, 0).T, color=line.get_color(), alpha=0.3, lw=0)
        return ax

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        return tags


class SmoothingSpline(SplineRegressor):
    """Minimises ``sum w_i (y_i - f(x_i))^2 + lam * integral f^(m)(x)^2``, in time linear in the rows.

    Parameters
    ----------
    lam : float, optional
        The penalty, with x on its own scale, as in SciPy's ``make_smoothing_spline``. 0 interpolates.
    m : {1, 2, 3}, default=2
        The derivative that is penalised. The pieces have degree 2m - 1.
    df : float, optional
        Choose lam to give these degrees of freedom.
    criterion : {"gcv", "reml"}, default="gcv"
        What chooses lam if neither is given. A minimum of GCV with far more degrees of freedom than REML's
        is passed over for the next, or for REML's own.
    weight_type : {"precisions", "counts"}, default="precisions"
        Whether a weight is an inverse variance, such as the size of a group whose mean is y, or a number of
        identical rows. Only with "counts" does the weights' scale change the criteria and bands.

    Attributes
    ----------
    lam_ : float
    df_ : float
        The trace of the smoother.
    gcv_ : float
        The weighted mean squared residual over ``(1 - df_ / n)**2``.
    noise_variance_ : float
        Of a row of weight 1: the weighted residual sum of squares over ``n - df_``.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.smoothing import SmoothingSpline
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 10_000))
    >>> spline = SmoothingSpline().fit(x, np.sin(x) + 0.1 * noise)
    >>> spline.predict([0.0, 1.0], derivative=1).round(1)
    array([1. , 0.5])
    """

    def __init__(
        self,
        lam: float | None = None,
        *,
        m: int = 2,
        df: float | None = None,
        criterion: str = "gcv",
        weight_type: str = "precisions",
    ) -> None:
        self.lam = lam
        self.m = m
        self.df = df
        self.criterion = criterion
        self.weight_type = weight_type

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to ``X`` of shape (n,) or (n, 1), in any order and with any ties."""
        with self._unchanged_on_failure():
            self._solve(self._problem_of(X, y, sample_weight))
        return self
