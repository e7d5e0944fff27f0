"""The Dantzig selector, as a linear programme."""

from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linprog
from sklearn.utils import Tags

from statblitz._base.linear import LinearRegressor, TrainingData
from statblitz._base.parameters import check_bool, check_float
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._input import check_features
from statblitz._numerics.lapack import interruptibly

_TOLERANCE = 1e-9


def _standardized(
    values: FloatArray, weights: FloatArray, center: bool
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Weighted columns of unit norm (constant ones become 0), their means, and their former norms."""
    pivot = values[weights.argmax()].astype(np.float64) * center
    columns = values - pivot
    shift = weights @ columns * center
    columns -= shift
    columns *= np.sqrt(weights)[:, None]
    norms = np.sqrt(np.einsum("ij,ij->j", columns, columns))
    if not np.isfinite(norms).all():
        raise ValueError("X or y is too large to square; rescale it.")
    columns /= np.where(norms > 0, norms, 1)
    return columns, pivot + shift, norms


def _solve(X: FloatArray, y: FloatArray, costs: FloatArray, limits: FloatArray) -> FloatArray:
    """Minimise ``costs @ abs(b)`` subject to ``abs(X'(y - X b)) <= limits``.

    Each round solves for a working set of columns, as both variables and constraints, and then adds those
    that break a primal or dual constraint. Least squares on the set is always feasible.
    """
    coefs, multipliers = np.zeros((2, X.shape[1]))
    correlations, chosen = X.T @ y, np.empty(0, dtype=np.intp)
    while True:
        primal, dual = (X.T @ (X[:, chosen] @ np.stack([coefs[chosen], multipliers[chosen]], axis=1))).T
        violations = np.maximum(np.abs(correlations - primal) - limits, np.abs(dual) / costs - 1)
        violations[chosen] = 0
        worst = np.argsort(-violations, kind="stable")[: max(32, len(chosen) // 2)]
        if violations[worst[0]] <= _TOLERANCE:
            return coefs
        chosen = np.concatenate([chosen, worst[violations[worst] > _TOLERANCE]])
        gram, size = X[:, chosen].T @ X[:, chosen], len(chosen)
        # The variables are the positive and negative parts of b, and the correlations that remain.
        cost_unit = costs[chosen].min()
        solve = partial(
            linprog,
            np.concatenate([costs[chosen], costs[chosen], np.zeros(size)]) / cost_unit,
            A_eq=np.hstack([gram, -gram, np.eye(size)]),
            b_eq=correlations[chosen],
            bounds=[(0, None)] * (2 * size) + [(-limit, limit) for limit in limits[chosen]],
            options={"presolve": False, "primal_feasibility_tolerance": _TOLERANCE},
        )
        result = interruptibly(solve)
        if not result.success:
            raise RuntimeError(
                f"HiGHS could not solve the Dantzig selector's programme: {result.message} Raise alpha, and "
                "bring the columns to one scale."
            )
        coefs[chosen] = result.x[:size] - result.x[size : 2 * size]
        multipliers[chosen] = result.eqlin.marginals * cost_unit


class DantzigSelector(LinearRegressor):
    """Minimises ``|b|_1`` subject to ``max_j |x_j'(y - X b - c)| / n <= alpha``.

    The Lasso at the same ``alpha`` satisfies that constraint, so the two are on one scale. X must be dense.

    Parameters
    ----------
    alpha : float, default=1.0
    fit_intercept : bool, default=True

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)

    Examples
    --------
    >>> from statblitz.linear import DantzigSelector
    >>> DantzigSelector(alpha=0.1).fit([[0, 1], [1, 0], [2, 1], [3, 0]], [0, 1, 2, 3]).coef_.round(3)
    array([0.92, 0.  ])
    """

    def __init__(self, alpha: float = 1.0, *, fit_intercept: bool = True) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve the linear programme for each target."""
        with self._unchanged_on_failure():
            data = TrainingData.check(
                check_features(self, X, reset=True, sample_weight=sample_weight), y, sample_weight
            )
            alpha, center = (
                check_float("alpha", self.alpha, 0),
                check_bool("fit_intercept", self.fit_intercept),
            )
            weights = np.ones(len(data.X)) if data.weights is None else data.weights / data.weights.max()
            weights /= weights.sum()
            # HiGHS has absolute tolerances, so it sees unit columns and a unit response.
            columns, x_means, x_norms = _standardized(data.X, weights, center)
            responses, y_means, y_norms = _standardized(data.targets.T, weights, center)
            units = 1 / np.where(x_norms > 0, x_norms, 1)
            coefs = np.zeros((len(y_norms), len(x_norms)))
            for t in np.flatnonzero(y_norms):
                coefs[t] = (
                    _solve(columns, responses[:, t], units, alpha / y_norms[t] * units) * y_norms[t] * units
                )
            self._store(data, coefs, x_means, y_means)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags
