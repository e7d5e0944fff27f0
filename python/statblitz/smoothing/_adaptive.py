"""The smoothing spline whose penalty and noise vary with x."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_choice, check_float, check_int
from statblitz._base.plotting import get_axes
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._input import check_vector
from statblitz.smoothing import _criteria
from statblitz.smoothing._problem import SplineProblem
from statblitz.smoothing._segments import estimate_pieces
from statblitz.smoothing._spline import SplineRegressor
from statblitz.smoothing._steps import StepFunction

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Function = Callable[[FloatArray], ArrayLike]
_CELLS, _NOISE_FLOOR = 4096, 1e-3


def _given(name: str, value: Any) -> Function | None:
    """None if the function is to be estimated."""
    if isinstance(value, str):
        check_choice(name, value, ["auto"])
        return None
    return value if callable(value) else StepFunction([], [check_float(name, value, above=0)])


def _positive_values(name: str, function: Function | None, x: FloatArray) -> FloatArray:
    values = np.ones(len(x)) if function is None else np.asarray(function(x.copy()))
    values = check_vector(np.full(len(x), values) if values.ndim == 0 else values, f"{name}(x)", len(x))
    if values.min() <= 0:
        raise ValueError(f"{name} must be positive, but is {values.min()} at x = {x[values.argmin()]}.")
    if values.min() < 1e-40 or values.max() > 1e40:
        raise ValueError(f"{name} must lie between 1e-40 and 1e40; rescale it.")
    return values


def _midpoints(x: FloatArray) -> FloatArray:
    return x[:-1] + np.diff(x) / 2


class AdaptiveSmoothingSpline(SplineRegressor):
    """Minimises ``sum w_i (y_i - f(x_i))^2 / sigma(x_i)^2 + lam * integral rho(x) f^(m)(x)^2``.

    It follows a curve that is rough in places and flat elsewhere, or whose noise is uneven (Pintore, Speckman
    and Holmes 2006; Wang, Du and Shen 2013). Estimated functions are piecewise constant. Their values
    maximise the restricted likelihood, and a piece is added while it lowers the deviance by more than 1.5 log
    n.

    Parameters
    ----------
    lam : float, optional
        The penalty. By default ``criterion`` chooses it.
    rho : "auto", float, StepFunction or callable, default="auto"
        The penalty's positive weight. A `StepFunction` is used exactly. Any other callable gets an array, and
        is read midway between neighbours among the values of x and 4,097 evenly spaced points.
    sigma : "auto", float, StepFunction or callable, default="auto"
        The noise's standard deviation, up to a factor. Give a number for even noise.
    max_pieces : int, default=30
        The limit for each estimated function.
    m, df, criterion, weight_type
        As in `SmoothingSpline`.

    Attributes
    ----------
    rho_, sigma_ : StepFunction
        As estimated or used. An estimated rho has geometric mean 1 over the range of x, and an estimated
        sigma is in the units of y.
    noise_variance_ : float
        The noise's variance over ``sigma_(x)**2``; about 1 if sigma was estimated.
    lam_, df_, gcv_
        As in `SmoothingSpline`. The bands take ``rho_`` and ``sigma_`` as known.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.smoothing import AdaptiveSmoothingSpline
    >>> x = np.linspace(0, 1, 500)
    >>> y = np.exp(-(((x - 0.7) / 0.02) ** 2)) + 0.05 * np.random.default_rng(0).normal(size=500)
    >>> spline = AdaptiveSmoothingSpline().fit(x, y)
    >>> bool(spline.rho_(0.2) > 1000 * spline.rho_(0.7))
    True
    """

    def __init__(
        self,
        lam: float | None = None,
        *,
        rho: str | float | Function = "auto",
        sigma: str | float | Function = "auto",
        max_pieces: int = 30,
        m: int = 2,
        df: float | None = None,
        criterion: str = "gcv",
        weight_type: str = "precisions",
    ) -> None:
        self.lam = lam
        self.rho = rho
        self.sigma = sigma
        self.max_pieces = max_pieces
        self.m = m
        self.df = df
        self.criterion = criterion
        self.weight_type = weight_type

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to ``X`` of shape (n,) or (n, 1), in any order and with any ties."""
        rho, sigma = _given("rho", self.rho), _given("sigma", self.sigma)
        limit = check_int("max_pieces", self.max_pieces, 1)
        with self._unchanged_on_failure():
            problem = self._problem_of(X, y, sample_weight)
            first, last = problem.x[[0, -1]]
            if isinstance(rho, StepFunction):
                problem = problem.with_knots(rho.breaks.clip(first, last))
            elif rho is not None:
                _positive_values("rho", rho, problem.x)
                problem = problem.with_knots(np.linspace(first, last, _CELLS + 1))
            observed = problem.weights > 0
            rhos = _positive_values("rho", rho, _midpoints(problem.x))
            precisions: FloatArray = np.ones(len(problem.x))
            precisions[observed] = _positive_values("sigma", sigma, problem.x[observed]) ** -2.0
            if rho is None or sigma is None:
                problem = _with_noise_floor(problem, rhos, precisions)
                limits = (limit if rho is None else 1, limit if sigma is None else 1)
                on_rho, on_weights = estimate_pieces(problem.reweighted(rhos, precisions), limits)
                if rho is None:
                    rhos = on_rho.values() / np.exp(np.log(on_rho.values()) @ problem.gaps)
                if sigma is None:
                    precisions = on_weights.values()
                    precisions /= _noise_variance(problem.reweighted(rhos, precisions))
            self._solve(problem.reweighted(rhos, precisions))
            self.rho_ = _steps(problem.x[1:-1], rhos)
            self.sigma_ = _steps(problem.x[observed][1:], precisions[observed] ** -0.5)
        return self

    def plot_rho(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw ``rho_`` on a logarithmic scale. The curve is stiff where it is high."""
        return self._plot_steps("rho", "log", ax)

    def plot_sigma(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw ``sigma_``."""
        return self._plot_steps("sigma", "linear", ax)

    def _plot_steps(self, name: str, scale: str, ax: "Axes | None") -> "Axes":
        x, function, ax = self._fitted().x, getattr(self, f"{name}_"), get_axes(ax)
        ax.stairs(function.values, np.r_[x[0], function.breaks, x[-1]], baseline=None)
        ax.set(ylabel=name + " (log scale)" * (scale == "log"), yscale=scale)
        return ax


def _with_noise_floor(problem: SplineProblem, rhos: FloatArray, precisions: FloatArray) -> SplineProblem:
    """A run of equal values has no noise, and would make the likelihood unbounded. So every row is given a
    small share of the variance that an even fit finds."""
    even = problem.reweighted(rhos, precisions)
    objective = even.score(np.array([_criteria.minimize(even, _criteria.reml)])).objective[0]
    floor = _NOISE_FLOOR * objective / problem.n_observations * problem.counts / precisions
    return dataclasses.replace(problem, scatter=problem.scatter + floor)


def _noise_variance(problem: SplineProblem) -> float:
    """REML's estimate, in the user's units; 1 if there is no noise."""
    objective = float(problem.score(np.array([_criteria.minimize(problem, _criteria.reml)])).objective[0])
    if objective <= _criteria.EXACT_FIT:
        return 1.0
    variance = (
        objective
        / (problem.n_observations - problem.m)
        * problem.weight_unit
        * problem.y_unit
        * problem.y_unit
    )
    if not 1e-200 < variance < 1e200:
        raise ValueError(
            "The noise variance is too large or too small to estimate; rescale y or sample_weight."
        )
    return variance


def _steps(breaks: FloatArray, values: FloatArray) -> StepFunction:
    changes = values[1:] != values[:-1]
    return StepFunction(breaks[changes], values[np.r_[True, changes]])
