"""Least squares within a ball, and the trade-off between fit and norm."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from sklearn.utils import Tags

from statblitz._base.display import ResultTable
from statblitz._base.linear import LinearRegressor, TrainingData
from statblitz._base.parameters import check_bool, check_choice, check_float, check_int
from statblitz._base.plotting import get_axes
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, Matrix, MatrixLike
from statblitz._input import check_features, check_matrix, check_numeric_target, takes_column_names
from statblitz._numerics.penalized import Grid, Penalty, Solver, dense_coefs
from statblitz._runtime.context import native_context
from statblitz._statblitz import Context
from statblitz.linear._least_squares.problem import LeastSquares

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def single_target(X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None) -> TrainingData:
    return TrainingData.check(X, check_numeric_target(y, X.shape[0]), sample_weight)


class _PenalizedFits:
    """The Lasso's or Ridge's solution at any alpha."""

    def __init__(self, data: TrainingData, norm: str, fit_intercept: bool, context: Context) -> None:
        self.is_lasso = check_choice("norm", norm, ("l1", "l2")) == "l1"
        self.problem = LeastSquares(data, check_bool("fit_intercept", fit_intercept), context)
        self._context = context
        self._last = np.zeros((1, data.X.shape[1]))
        self.correlations = self.problem.correlate(self.problem.targets[0])
        #: Where the Lasso is 0, or where Ridge is close to its limit.
        self.top = float(
            np.abs(self.correlations).max(initial=0) / self.problem.weights.sum()
            if self.is_lasso
            else 10 * self.problem.unit * np.sum(self.problem.norms**2)
        )
        self.at: Callable[[float], FloatArray] = functools.cache(self._solve)

    def _solve(self, alpha: float) -> FloatArray:
        if not self.is_lasso or alpha == 0:
            return self.problem.solve(np.array([alpha]))[0]
        solver = Solver(self.problem.fit_intercept, Penalty(), 1e-13, 100_000)
        (fit,) = solver.solve(
            self.problem.data, [Grid(1.0, np.array([alpha]))], self._context, initial=self._last
        )
        solver.warn_unless_converged(fit.paths)
        self._last = dense_coefs(fit.paths[0], self._last.shape[1])
        return self._last[0]

    def size(self, alpha: float) -> float:
        return float(np.sum(np.abs(self.at(alpha)) ** (1 if self.is_lasso else 2)))

    def within(self, radius: float) -> tuple[float, FloatArray]:
        """The least alpha whose solution lies within the radius, and that solution."""
        if self.size(0.0) <= radius:
            return 0.0, self.at(0.0)
        if radius == 0:
            return self.top if self.is_lasso else np.inf, np.zeros_like(self.at(0.0))
        high = 2 * (
            self.top
            if self.is_lasso
            else self.problem.unit * float(np.linalg.norm(self.correlations)) / radius**0.5
        )
        for _ in range(14 if self.is_lasso else 300):
            if self.size(high / 10) > radius:
                alpha = brentq(
                    lambda alpha: self.size(alpha) / radius - 1, high / 10, high, xtol=1e-14 * high
                )
                return alpha, self.at(alpha) * min(1, radius / (self.size(alpha) or radius))
            high /= 10
        return 0.0, self.at(high)  # of the many least-squares solutions, this one is within the radius


class ConstrainedLeastSquares(LinearRegressor):
    """Minimises ``|y - X a - c|^2`` subject to ``|a|_1 <= radius`` or ``|a|_2^2 <= radius``.

    Parameters
    ----------
    radius : float, default=1.0
        For "l2" it bounds the squared norm.
    norm : {"l1", "l2"}, default="l1"
    fit_intercept : bool, default=True

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    alpha_ : float
        The penalty at which :class:`Lasso` or :class:`Ridge` has the same solution; 0 if the bound is slack.

    Examples
    --------
    >>> from statblitz.linear import ConstrainedLeastSquares
    >>> model = ConstrainedLeastSquares(0.25, norm="l2").fit([[0], [1], [2], [3]], [0, 1, 2, 3])
    >>> model.coef_.round(6), round(model.alpha_, 6)
    (array([0.5]), 5.0)
    """

    def __init__(self, radius: float = 1.0, *, norm: str = "l1", fit_intercept: bool = True) -> None:
        self.radius = radius
        self.norm = norm
        self.fit_intercept = fit_intercept

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model."""
        with self._unchanged_on_failure():
            data = single_target(
                check_features(self, X, reset=True, sparse="csc", sample_weight=sample_weight),
                y,
                sample_weight,
            )
            with native_context() as context:
                fits = _PenalizedFits(data, self.norm, self.fit_intercept, context)
                self.alpha_, coefs = fits.within(check_float("radius", self.radius, 0))
            self._store(data, coefs[None], fits.problem.x_means, fits.problem.y_means)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


@dataclass(frozen=True, repr=False, eq=False)
class TradeoffCurve(Result):
    """The best fit for each size of the coefficients, from :func:`tradeoff_curve`.

    Attributes
    ----------
    norm : {"l1", "l2"}
    alphas : ndarray of shape (n_points,)
        Decreasing penalties of :class:`Lasso` or :class:`Ridge`.
    radii : ndarray of shape (n_points,)
        ``|a|_1`` or ``|a|_2^2``.
    rss : ndarray of shape (n_points,)
        The residual sums of squares.
    coefs : ndarray of shape (n_features, n_points)

    Examples
    --------
    >>> from statblitz.linear import tradeoff_curve
    >>> ax = tradeoff_curve([[0], [1], [2], [3]], [0, 1, 1, 3]).plot()
    """

    norm: str
    alphas: FloatArray
    radii: FloatArray
    rss: FloatArray
    coefs: FloatArray

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the residual sum of squares against the radius. No coefficients reach below the curve."""
        ax = get_axes(ax)
        ax.plot(self.radii, self.rss)
        ax.set(xlabel="L1 norm" if self.norm == "l1" else "squared L2 norm", ylabel="residual sum of squares")
        return ax

    def _table(self) -> ResultTable:
        columns = {"alpha": self.alphas, "radius": self.radii, "rss": self.rss}
        return ResultTable(
            columns | {"n_nonzero": np.count_nonzero(self.coefs, axis=0)}, [self._scalar_line()]
        )


@takes_column_names
def tradeoff_curve(
    X: MatrixLike,
    y: ArrayLike,
    *,
    norm: str = "l2",
    n_points: int = 50,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
) -> TradeoffCurve:
    """The trade-off between fit and norm, from coefficients near 0 to nearly those of least squares.

    Parameters
    ----------
    norm : {"l1", "l2"}, default="l2"
    n_points : int, default=50
    X, y, fit_intercept, sample_weight
        As in :class:`ConstrainedLeastSquares`.

    Examples
    --------
    >>> from statblitz.linear import tradeoff_curve
    >>> tradeoff_curve([[0], [1], [2], [3]], [0, 1, 1, 3], norm="l1", n_points=3).rss.round(2)
    array([4.75, 0.7 , 0.7 ])
    """
    data = single_target(check_matrix(X, sparse="csc"), y, sample_weight)
    n_points = check_int("n_points", n_points, 2, 10_000)
    with native_context() as context:
        fits = _PenalizedFits(data, norm, fit_intercept, context)
        problem = fits.problem
        spread = (problem.norms.min() / problem.norms.max()) if len(problem.norms) else 1
        alphas = fits.top * np.geomspace(1, 1e-4 * spread if fits.is_lasso else 1e-7 * spread**2, n_points)
        coefs = np.array([fits.at(alpha) for alpha in alphas])
        rss = np.concatenate([problem.residual_squares(row[None]) for row in coefs])
    return TradeoffCurve(norm, alphas, np.array([fits.size(alpha) for alpha in alphas]), rss, coefs.T)
