"""The Lasso and the elastic net at one penalty."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from statblitz._base.estimator import constructor_arguments
from statblitz._base.linear import LinearRegressor, TrainingData, per_target
from statblitz._base.parameters import check_bool, check_float
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._input import check_vector
from statblitz._numerics.penalized import Grid, Solver, dense_coefs
from statblitz._runtime.context import native_context
from statblitz._statblitz.penalized import Fit
from statblitz.linear._penalized.path import enet_path, lasso_path


class PenalizedRegressor(LinearRegressor):
    """A model that ends with one solve at one alpha."""

    def _store_fit(self, data: TrainingData, fit: Fit) -> None:
        coefs = np.concatenate([dense_coefs(path, data.X.shape[1]) for path in fit.paths])
        self._store(data, coefs, fit.x_means, np.array([path.intercepts[0, 0] for path in fit.paths]))
        self.dual_gap_ = per_target([path.gaps[0] for path in fit.paths])
        self.n_iter_ = per_target([int(path.iterations[0]) for path in fit.paths])

    @property
    def sparse_coef_(self) -> Any:
        """``coef_`` as a CSR matrix with one row for each target."""
        return sp.csr_matrix(self.coef_)


class ElasticNet(PenalizedRegressor):
    """Least squares with an L1 and an L2 penalty.

    Minimises ``|y - X b - c|^2 / (2 n) + alpha * sum_j f_j (l1_ratio |b_j| + (1 - l1_ratio) b_j^2 / 2)``,
    where f is ``penalty_factor``. Several targets are fitted independently.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty; 0 gives least squares.
    l1_ratio : float, default=0.5
        From 0 (ridge) to 1 (Lasso).
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        An iteration is a sweep over the candidate columns, followed by Newton steps or by up to five sweeps
        over the non-zero ones.
    tol : float, default=1e-4
        Stop once the duality gap is at most ``tol`` times the mean square of the (centred) response.
    warm_start : bool, default=False
        Start from the present ``coef_``.
    positive : bool, default=False
        Allow no negative coefficient.
    penalty_factor : array of shape (n_features,), dict or Series, optional
        Multiplies each column's penalty: 0 leaves it unpenalised and infinity excludes it. Labels name
        columns or terms, and those that are left out get 1.
    standardize : bool, default=False
        Penalise the coefficients of the columns scaled to unit variance (unit mean square if there is no
        intercept). ``coef_`` is still in the original units.
    precompute, copy_X, random_state, selection
        Hints for scikit-learn's solver. They are accepted and have no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    dual_gap_ : float or ndarray of shape (n_targets,)
        The objective is at most this far above its minimum.
    n_iter_ : int or ndarray of shape (n_targets,)

    Examples
    --------
    >>> from statblitz.linear import ElasticNet
    >>> ElasticNet(alpha=0.1).fit([[0, 1], [1, 0], [2, 1], [3, 0]], [0, 1, 2, 3]).coef_.round(3)
    array([0.923, 0.   ])
    """

    path = staticmethod(enet_path)

    _needs_no_columns = True

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: RandomStateLike = None,
        selection: str = "cyclic",
        penalty_factor: ArrayLike | None = None,
        standardize: bool = False,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.penalty_factor = penalty_factor
        self.standardize = standardize

    def fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None, check_input: bool = True
    ) -> Self:
        """Fit the model. ``check_input`` is accepted for scikit-learn's sake; input is always checked."""
        with self._unchanged_on_failure():
            data = self._training_data(X, y, sample_weight)
            solver = Solver.check(vars(self), self._schema)
            alpha = check_float("alpha", self.alpha, 0)
            grid = Grid(check_float("l1_ratio", self.l1_ratio, 0, 1), np.array([alpha]))
            with native_context() as context:
                (fit,) = solver.solve(data, [grid], context, initial=self._starting_coefs(data))
            solver.warn_unless_converged(fit.paths)
            self._store_fit(data, fit)
        return self

    def _starting_coefs(self, data: TrainingData) -> FloatArray | None:
        if not (check_bool("warm_start", self.warm_start) and hasattr(self, "coef_")):
            return None
        shape = len(data.targets), data.X.shape[1]
        if np.atleast_2d(self.coef_).shape != shape:
            raise ValueError(
                f"warm_start needs data like those of the last fit, but coef_ has shape "
                f"{np.shape(self.coef_)} and the data have {shape[0]} target(s) and {shape[1]} columns."
            )
        return check_vector(np.ravel(self.coef_), "coef_").reshape(shape)


class Lasso(ElasticNet):
    """Least squares with an L1 penalty: minimises ``|y - X b - c|^2 / (2 n) + alpha * sum_j f_j |b_j|``.

    This is :class:`ElasticNet` with ``l1_ratio=1``, and has its other parameters and its attributes.

    Examples
    --------
    >>> from statblitz.linear import Lasso
    >>> Lasso(alpha=0.1).fit([[0, 1], [1, 0], [2, 1], [3, 0]], [0, 1, 2, 3]).coef_.round(3)
    array([0.92, 0.  ])
    """

    path = staticmethod(lasso_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: RandomStateLike = None,
        selection: str = "cyclic",
        penalty_factor: ArrayLike | None = None,
        standardize: bool = False,
    ) -> None:
        super().__init__(**constructor_arguments(locals()), l1_ratio=1.0)
