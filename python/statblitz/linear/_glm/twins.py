"""The generalised linear models that scikit-learn has, under its names."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from statblitz._base.estimator import constructor_arguments
from statblitz._base.parameters import check_bool, check_choice, check_float, progress_label
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._input import check_vector
from statblitz.linear._glm.families import FAMILIES
from statblitz.linear._glm.glm import MeanModel


class RidgeGLM(MeanModel):
    """One family under a ridge penalty."""

    _families = tuple(FAMILIES)
    _sparse_format = "either"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "lbfgs",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. ``offset`` is added to the linear scores, as the logarithm of an exposure is."""
        check_choice("solver", self.solver, ("lbfgs", "newton-cholesky"))
        progress_label(self.verbose, "")
        with self._unchanged_on_failure():
            problem = self._problem(X, y, sample_weight, offset)
            self._fit(problem, self._starting_coefs(problem.X.shape[1]))
        return self

    def _starting_coefs(self, width: int) -> FloatArray | None:
        if not (check_bool("warm_start", self.warm_start) and hasattr(self, "coef_")):
            return None
        if len(self.coef_) != width:
            raise ValueError("warm_start needs as many columns as in the last fit.")
        return check_vector(np.append(self.coef_, self.intercept_), "coef_")[None]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = getattr(self, "power", 1) > 0
        return tags


class PoissonRegressor(RidgeGLM):
    """Poisson regression with a log link. Minimises half the mean deviance plus ``alpha * |b|^2 / 2``.

    :class:`GLM` has the other penalties.

    Parameters
    ----------
    alpha : float, default=1.0
    fit_intercept : bool, default=True
    max_iter : int, default=100
        The most Newton steps.
    tol : float, default=1e-4
        Stop after a step that promised at most ``tol**2`` times the objective.
    warm_start : bool, default=False
    solver, verbose
        Hints for scikit-learn's solvers. They are accepted and have no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    n_iter_ : int

    Examples
    --------
    >>> from statblitz.linear import PoissonRegressor
    >>> PoissonRegressor(alpha=0).fit([[0], [0], [1], [1]], [1, 3, 5, 7]).predict([[0], [1]]).round(3)
    array([2., 6.])
    """

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"family": "poisson"}


class GammaRegressor(RidgeGLM):
    """Gamma regression with a log link. It has the parameters and attributes of :class:`PoissonRegressor`.

    Examples
    --------
    >>> from statblitz.linear import GammaRegressor
    >>> GammaRegressor(alpha=0).fit([[0], [0], [1], [1]], [1, 3, 5, 7]).predict([[0], [1]]).round(3)
    array([2., 6.])
    """

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"family": "gamma"}


class TweedieRegressor(RidgeGLM):
    """Regression whose variance is proportional to a power of the mean.

    It has the other parameters and the attributes of :class:`PoissonRegressor`.

    Parameters
    ----------
    power : float, default=0.0
        0 is the normal law, 1 Poisson's and 2 the gamma. Between those two, y is 0 or a positive amount.
    link : {"auto", "identity", "log"}, default="auto"
        "auto" is "identity" for a power of at most 0, and otherwise "log".

    Examples
    --------
    >>> from statblitz.linear import TweedieRegressor
    >>> model = TweedieRegressor(power=1.5, alpha=0).fit([[0], [0], [1], [1]], [0, 4, 5, 7])
    >>> model.predict([[0], [1]]).round(3)
    array([2., 6.])
    """

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        link: str = "auto",
        solver: str = "lbfgs",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    def _settings(self) -> dict[str, Any]:
        link = check_choice("link", self.link, ("auto", "identity", "log"))
        is_log = link == "log" or (link == "auto" and check_float("power", self.power) > 0)
        return super()._settings() | {"family": "tweedie" if is_log else "identity_tweedie"}
