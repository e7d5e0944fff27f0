"""How far added or replaced rows move any regressor's predictions."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.estimator import check_estimator, seeded_copy
from statblitz._base.parameters import check_choice, check_generator
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._input import check_matrix, check_numeric_target, check_vector, takes_column_names


def _predictions(estimator: Any, X: FloatArray, y: FloatArray, at: FloatArray) -> FloatArray:
    """Unseeded estimators get one seed for all their fits, so that only the data differ."""
    model = seeded_copy(check_estimator("estimator", estimator), np.random.default_rng(0))
    return np.ravel(model.fit(X, y).predict(at))


@takes_column_names
def sensitivity_curve(
    estimator: Any, X: MatrixLike, y: ArrayLike, X_new: MatrixLike, y_new: ArrayLike, *, at: MatrixLike = None
) -> FloatArray:
    """The empirical influence of each new row: n + 1 times the change in the predictions when it alone is
    added.

    Parameters
    ----------
    estimator : a scikit-learn regressor
        It is cloned, and fitted to arrays.
    X, y : the data
    X_new : array of shape (n_new, n_features), or (1, n_features) for one place
    y_new : array of shape (n_new,)
    at : array of shape (n_at, n_features), optional
        Where to predict; by default at the median of each column.

    Returns
    -------
    ndarray of shape (n_new,), or (n_new, n_at) if ``at`` is given

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from statblitz.robust import sensitivity_curve
    >>> sensitivity_curve(DummyRegressor(), [[0], [1], [2]], [1, 2, 3], [[1]], [2, 10, 102])
    array([  0.,   8., 100.])
    """
    X, rows, responses = check_matrix(X), check_matrix(X_new, "X_new"), check_vector(y_new, "y_new")
    target = check_numeric_target(y, len(X))
    places = np.median(X, axis=0, keepdims=True) if at is None else check_matrix(at, "at")
    if len(rows) not in (1, len(responses)) or not rows.shape[1] == places.shape[1] == X.shape[1]:
        raise ValueError(
            f"X_new and at must have {X.shape[1]} columns, and X_new one row or one for each y_new."
        )
    before = _predictions(estimator, X, target, places)
    curve = np.empty((len(responses), len(places)))
    for k, response in enumerate(responses):
        after = _predictions(
            estimator, np.vstack([X, rows[k % len(rows)]]), np.append(target, response), places
        )
        curve[k] = (len(X) + 1) * (after - before)
    return curve[:, 0] if at is None else curve


@takes_column_names
def breakdown_point(
    estimator: Any, X: MatrixLike, y: ArrayLike, *, outliers: str = "x", random_state: RandomStateLike = None
) -> float:
    """The least share of the rows that, replaced by wild ones, was seen to carry the predictions away.

    Random rows get responses a million ranges away. The fit has broken down once a prediction at a clean row
    moves by over a hundred ranges of y. The count is found by bisection. Other outliers may do harm sooner,
    so the result is an upper bound on the finite-sample breakdown point.

    Parameters
    ----------
    estimator : a scikit-learn regressor
        It is cloned, and fitted to arrays.
    X, y : the data
    outliers : {"x", "y"}, default="x"
        With "x" the wild rows also move a thousand ranges out in X, where they are leverage points.
    random_state : int, Generator or RandomState, optional

    Examples
    --------
    >>> from statblitz.linear import LinearRegression
    >>> from statblitz.robust import breakdown_point
    >>> breakdown_point(LinearRegression(), [[x] for x in range(20)], range(20), random_state=0)
    0.05
    """
    X = check_matrix(X).astype(np.float64)
    target, rng = check_numeric_target(y, len(X)), check_generator(random_state)
    distance = 1e3 * np.ptp(X, axis=0) * (check_choice("outliers", outliers, ("x", "y")) == "x")
    order, reach = rng.permutation(len(X)), float(np.ptp(target)) or 1.0
    before = _predictions(estimator, X, target, X)

    def breaks(count: int) -> bool:
        wild_X, wild_y, clean = X.copy(), target.copy(), order[count:]
        wild_X[order[:count]] += distance
        wild_y[order[:count]] += 1e6 * reach
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            after = _predictions(estimator, wild_X, wild_y, X[clean])
        return not np.abs(after - before[clean]).max() <= 100 * reach

    holds, fails = 0, len(X)
    while fails - holds > 1:
        count = min(2 * holds + 1, (holds + fails) // 2)
        holds, fails = (holds, count) if breaks(count) else (count, fails)
    return fails / len(X)
