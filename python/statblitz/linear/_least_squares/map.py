"""Maximum likelihood and maximum a posteriori estimates for y = A x + v."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from statblitz._base.linear import LinearRegressor, TrainingData
from statblitz._base.parameters import check_bool, check_choice, check_float
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._base.warnings import warn
from statblitz._input import Schema, check_features, check_matrix, check_vector, is_pandas, per_term
from statblitz._numerics.lapack import lapack
from statblitz._numerics.large_squares import row_products
from statblitz._numerics.penalized import Grid, Penalty, Solver, dense_coefs
from statblitz._numerics.triangles import qr_triangle, triangle_inverse
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import margins as _core
from statblitz.linear._least_squares.constrained import single_target
from statblitz.linear._least_squares.deviations import (
    NO_FIT_WITHIN_BOUNDS,
    least_absolute,
    minimax,
    sparsest_within,
)
from statblitz.linear._least_squares.inference import slope_covariance
from statblitz.linear._least_squares.problem import LeastSquares


def _per_column(name: str, value: ArrayLike, n_features: int, schema: Schema, default: float) -> FloatArray:
    value = per_term(value, name, schema, default)
    return check_vector(np.full(n_features, value) if np.ndim(value) == 0 else value, name, n_features)


def _covariance_root(covariance: ArrayLike, n_features: int) -> FloatArray:
    """L with L L' the covariance, which may be singular."""
    if np.ndim(covariance) != 2 or np.shape(covariance) != (n_features, n_features):
        raise ValueError(
            f"prior_covariance must have shape ({n_features}, {n_features}), got {np.shape(covariance)}."
        )
    matrix = check_matrix(covariance, "prior_covariance").astype(np.float64)
    scales = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    matrix /= np.outer(scales, scales)
    values, vectors = lapack(matrix.size, lambda: np.linalg.eigh(matrix))
    if values[0] < -1e-8 or np.abs(matrix - matrix.T).max() > 1e-8:
        raise ValueError("prior_covariance must be symmetric and positive semidefinite.")
    return scales[:, None] * vectors * np.sqrt(values.clip(0))


class _Standardized:
    """The centred problem in coefficients z under a standard prior. Each fit returns z and then the
    intercept.
    """

    def __init__(
        self, A: FloatArray, y: FloatArray, weights: FloatArray, intercept: bool, context: Context
    ) -> None:
        self.A, self.y, self.weights, self.intercept, self.context = A, y, weights, intercept, context
        sizes = np.sqrt(np.mean(A**2, axis=0))
        self.sizes = np.append(np.where(sizes > 0, sizes, 1), 1)

    def _unit_columns(self) -> FloatArray:
        return np.column_stack([self.A, np.full(len(self.y), float(self.intercept))]) / self.sizes

    def flat(self, noise: str) -> FloatArray:
        columns = self._unit_columns()
        # A basis of the row space makes the solution unique where columns depend on each other.
        _, values, basis = lapack(columns.size, lambda: np.linalg.svd(columns, full_matrices=False))
        kept = values > 1e-12 * values[0]
        if not kept.any():
            return np.zeros(len(self.sizes))
        span = basis[kept].T / values[kept] * math.sqrt(len(self.y))
        fit = (
            least_absolute(columns @ span, self.y, self.weights)
            if noise == "laplace"
            else minimax(columns @ span, self.y)
        )
        return span @ fit / self.sizes

    def laplace_prior(self, noise: str, scale: float) -> FloatArray:
        if noise == "gaussian":
            solver = Solver(False, Penalty(), 1e-13, 100_000)
            grid = Grid(1.0, np.array([scale**2 / self.weights.sum()]))
            (fit,) = solver.solve(
                TrainingData(self.A, self.y[None], self.weights, True), [grid], self.context
            )
            solver.warn_unless_converged(fit.paths)
            return np.append(dense_coefs(fit.paths[0], self.A.shape[1]), 0)
        costs = np.append(1 / self.sizes[:-1], 0)
        if noise == "uniform":
            return scale * sparsest_within(self._unit_columns(), self.y / scale, costs) / self.sizes
        p = self.A.shape[1]  # each coefficient's prior is one more row
        rows = np.vstack([self._unit_columns(), np.eye(p, p + 1)])
        z = least_absolute(rows, np.append(self.y, np.zeros(p)), np.append(self.weights / scale, costs[:p]))
        return np.where(np.abs(z) > 1e-13 * np.abs(self.y).max(), z, 0) / self.sizes

    def gaussian_prior(self, noise: str, scale: float) -> FloatArray:
        """An absolute value is two hinges, and a bound two hard margins."""
        bounded = noise == "uniform"
        if bounded and np.abs(self._residuals(self.flat(noise))).max() > scale * (1 + 1e-9):
            raise ValueError(NO_FIT_WITHIN_BOUNDS)
        signs = np.repeat([[1.0, -1.0]], len(self.y), axis=1)
        (fit,) = _core.maximize_margins(
            np.vstack([self.A, self.A]) / scale,
            signs,
            weights=np.tile(np.sign(self.weights) if bounded else self.weights, 2),
            thresholds=np.concatenate([self.y, -self.y]) / scale - bounded,
            cost=math.inf if bounded else 1.0,
            fit_intercept=self.intercept,
            tol=1e-9,
            max_iter=5000,
            context=self.context,
        )
        if not fit.converged:
            warn("The posterior's mode was not found to full accuracy.", ConvergenceWarning)
        return np.append(fit.coefs[:-1], fit.coefs[-1] * scale)

    def _residuals(self, fit: FloatArray) -> FloatArray:
        return self.y - self.A @ fit[:-1] - fit[-1]

    def likeliest_scale(self, noise: str, fit: FloatArray) -> float:
        sizes = np.abs(self._residuals(fit))
        if noise == "uniform":
            return float(sizes.max())
        power = 2 if noise == "gaussian" else 1
        return float(np.average(sizes**power, weights=self.weights) ** (1 / power))


class MAPRegression(LinearRegressor):
    """The most likely, or most probable, x in ``y = A x + c + v``, with independent noise v.

    It minimises the sum of a noise term, in the residuals r and ``s = noise_scale``, and a prior term:

    ========  ============================  ==========================================
    Name      Noise                         Prior
    ========  ============================  ==========================================
    gaussian  ``|r|^2 / (2 s^2)``           ``(x - m)' inverse(S) (x - m) / 2``
    laplace   ``|r|_1 / s``                 ``sum(abs(x - m) / prior_scale)``
    uniform   0 if every ``abs(r) <= s``
    flat                                    0
    ========  ============================  ==========================================

    A flat prior gives maximum likelihood: least squares, least absolute deviations or the minimax fit. The
    intercept's prior is always flat.

    Parameters
    ----------
    noise : {"gaussian", "laplace", "uniform"}, default="gaussian"
    prior : {"flat", "laplace", "gaussian"}, default="flat"
    noise_scale : float, optional
        Needed unless the prior is flat, when it is estimated by default.
    prior_mean : float or array of shape (n_features,), default=0.0
    prior_scale : float or array of shape (n_features,), default=1.0
        The Laplace prior's scale, or the Gaussian prior's standard deviation.
    prior_covariance : array of shape (n_features, n_features), optional
        The Gaussian prior's S, in place of ``prior_scale``.
    fit_intercept : bool, default=True

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    noise_scale_ : float
        The given scale, or its maximum-likelihood estimate.
    covariance_ : ndarray of shape (n_features, n_features)
        The posterior covariance of x, for Gaussian noise with a Gaussian or flat prior. Without
        ``noise_scale`` it is the HC3 sandwich of :class:`LinearRegression`. It is NaN for coefficients that
        neither the data nor the prior identify.

    Examples
    --------
    >>> from statblitz.linear import MAPRegression
    >>> MAPRegression("laplace").fit([[0], [1], [2], [3], [4]], [0, 1, 50, 3, 4]).coef_.round(6)
    array([1.])
    >>> model = MAPRegression(prior="gaussian", noise_scale=1, fit_intercept=False).fit([[1]], [2])
    >>> model.coef_.round(6), model.covariance_.round(6)
    (array([1.]), array([[0.5]]))
    """

    def __init__(
        self,
        noise: str = "gaussian",
        prior: str = "flat",
        *,
        noise_scale: float | None = None,
        prior_mean: ArrayLike = 0.0,
        prior_scale: ArrayLike = 1.0,
        prior_covariance: ArrayLike | None = None,
        fit_intercept: bool = True,
    ) -> None:
        self.noise = noise
        self.prior = prior
        self.noise_scale = noise_scale
        self.prior_mean = prior_mean
        self.prior_scale = prior_scale
        self.prior_covariance = prior_covariance
        self.fit_intercept = fit_intercept

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = False
        return tags

    def _prior(self, n_features: int) -> tuple[str, FloatArray, FloatArray]:
        """Its name, its mean m, and L (a matrix, or its diagonal) for which x = m + L z has a standard z."""
        prior = check_choice("prior", self.prior, ("flat", "laplace", "gaussian"))
        mean, root = (
            _per_column("prior_mean", self.prior_mean, n_features, self._schema, 0.0),
            _per_column("prior_scale", self.prior_scale, n_features, self._schema, 1.0),
        )
        if root.min() <= 0:
            raise ValueError(f"prior_scale must be above 0, got {root.min()}.")
        if self.prior_covariance is not None:
            if prior != "gaussian":
                raise ValueError("prior_covariance needs prior='gaussian'.")
            covariance: Any = self.prior_covariance
            if self._schema.names and is_pandas(covariance) and set(covariance.index) == set(self.terms_):
                covariance = covariance.loc[self.terms_, self.terms_]
            root = _covariance_root(covariance, n_features)
        if prior == "flat":
            return prior, np.zeros(n_features), np.ones(n_features)
        if self.noise_scale is None:
            raise ValueError("noise_scale is needed to weigh the data against the prior.")
        return prior, mean, root

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, with X as the matrix A."""
        with self._unchanged_on_failure():
            data = single_target(
                check_features(self, X, reset=True, sample_weight=sample_weight), y, sample_weight
            )
            noise = check_choice("noise", self.noise, ("gaussian", "laplace", "uniform"))
            scale: Any = (
                None
                if self.noise_scale is None
                else check_float("noise_scale", self.noise_scale, 1e-140, 1e140)
            )
            prior, mean, root = self._prior(data.X.shape[1])
            self.__dict__.pop("covariance_", None)
            with native_context() as context:
                raw = LeastSquares(data, check_bool("fit_intercept", self.fit_intercept), context)
                A = data.X[raw.rows] - raw.x_means
                response = data.targets[0, raw.rows] - raw.y_means[0] - A @ mean
                A = A @ root if root.ndim == 2 else A * root
                problem = _Standardized(
                    A, response, raw.unit * raw.weights[raw.rows], raw.fit_intercept, context
                )
                if prior == "laplace":
                    fit = problem.laplace_prior(noise, scale)
                elif noise == "gaussian":
                    fit = np.append(
                        raw.solve(np.zeros(1))
                        if prior == "flat"
                        else self._fit_conjugate(problem, root, scale),
                        0,
                    )
                else:
                    fit = problem.flat(noise) if prior == "flat" else problem.gaussian_prior(noise, scale)
                self.noise_scale_ = scale or problem.likeliest_scale(noise, fit)
                widest = self.noise_scale_ * (1 + 1e-6)
                if noise == "uniform" and problem.likeliest_scale(noise, fit) > widest:
                    raise ValueError(NO_FIT_WITHIN_BOUNDS)
                if (noise, prior) == ("gaussian", "flat"):
                    self.covariance_ = slope_covariance(raw, fit[None, :-1], scale)
            coefs = mean + (root @ fit[:-1] if root.ndim == 2 else root * fit[:-1])
            self._store(data, coefs[None], raw.x_means, raw.y_means + fit[-1])
        return self

    def _fit_conjugate(self, problem: _Standardized, root: FloatArray, scale: float) -> FloatArray:
        """The prior is p more rows of a least-squares problem, whose triangle is the posterior's root
        precision.
        """
        p = problem.A.shape[1]
        require_memory(32 * p * p, "The posterior covariance", "Ridge gives the estimate alone.")
        rows = np.column_stack([problem.A, problem.y]) * (np.sqrt(problem.weights) / scale)[:, None]
        triangle = qr_triangle(np.vstack([rows, np.eye(p, p + 1)]))
        inverse = triangle_inverse(triangle[:p, :p])
        factor = root @ inverse if root.ndim == 2 else root[:, None] * inverse
        self.covariance_ = row_products(factor)
        return inverse @ triangle[:p, p]
