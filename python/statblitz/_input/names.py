"""Records an estimator's columns, and compares later input with them.

The rules and the key phrases of the messages are scikit-learn's. Its own check does not name columns that are
out of order, and in older releases it does not see the names of a recent polars frame at all.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from statblitz._base.typing import MatrixLike
from statblitz._base.warnings import warn
from statblitz._input.table import Columns, Table, as_table


def _text_names(labels: list[Any] | None) -> list[str] | None:
    """None unless all are strings."""
    is_text = {isinstance(name, str) for name in labels or ()}
    if len(is_text) > 1:
        raise TypeError("The column names of X mix strings with other types; use X.columns.astype(str).")
    return None if False in is_text else labels


def _listed(title: str, names: Iterable[str]) -> str:
    lines = [f"- {name}\n" for name in names]
    return title + "".join(lines[:10]) + "- ...\n" * (len(lines) > 10) if lines else ""


def check_column_names(estimator: BaseEstimator, labels: list[Any] | None, *, reset: bool) -> None:
    """Sets ``feature_names_in_`` if ``reset``. Otherwise the names must be those of the last fit."""
    given, owner = _text_names(labels), type(estimator).__name__
    if reset:
        vars(estimator).pop("feature_names_in_", None)
        if given is not None:
            estimator.feature_names_in_ = np.array(given, dtype=object)
        return
    check_is_fitted(estimator)
    if not hasattr(estimator, "feature_names_in_"):
        if given is not None:
            warn(f"X has feature names, but {owner} was fitted without feature names")
    elif given is None:
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        warn(message)
    elif given != (fitted := list(estimator.feature_names_in_)):
        unseen = _listed("Feature names unseen at fit time:\n", sorted(set(given) - set(fitted)))
        missing = _listed(
            "Feature names seen at fit time, yet now missing:\n", sorted(set(fitted) - set(given))
        )
        moved = [repr(name) for name, expected in zip(given, fitted, strict=False) if name != expected]
        reordered = (
            "Feature names must be in the same order as they were in fit.\n"
            f"Out of place: {', '.join(moved[:10])}. Select them with X[model.feature_names_in_]."
        )
        problem = unseen + missing or reordered
        raise ValueError(f"The feature names should match those that were passed during fit.\n{problem}")


def fitted_columns(estimator: BaseEstimator, X: MatrixLike) -> Table:
    """X without the columns that held the fit's y, weights or the like. Its names must be the fitted ones."""
    table, fitted = as_table(X), vars(estimator).get("feature_names_in_")
    if fitted is not None and table.names == (fitted := fitted.tolist()):
        return table
    roles = vars(estimator).get("_role_columns", {}).values()
    table = table.without([name for name in roles if name not in (fitted or ())]) if roles else table
    if isinstance(table, Columns) and table.names:  # the keys of a dict are in no particular order
        if fitted is None:
            check_is_fitted(estimator)
            raise ValueError("X goes by name, but the model was fitted without feature names. Pass an array.")
        places = {name: j for j, name in enumerate(table.names)}
        table = table.select([places[name] for name in fitted]) if set(places) == set(fitted) else table
    check_column_names(estimator, table.names, reset=False)
    return table


def check_column_count(estimator: BaseEstimator, count: int, *, reset: bool) -> None:
    """Sets ``n_features_in_`` if ``reset``, and otherwise compares with it."""
    if reset:
        estimator.n_features_in_ = count
    elif count != (fitted := getattr(estimator, "n_features_in_", count)):
        raise ValueError(
            f"X has {count} features, but {type(estimator).__name__} is expecting {fitted} features as input."
        )


def fitted_column_names(estimator: BaseEstimator) -> list[str]:
    """Those of the last fit, or x0, x1, ... if it had none."""
    return list(getattr(estimator, "feature_names_in_", (f"x{j}" for j in range(estimator.n_features_in_))))


def column_position(estimator: BaseEstimator, column: object, argument: str) -> int:
    """Where the column that ``argument`` gives by name or position was in the last fit."""
    names = list(getattr(estimator, "feature_names_in_", ()))
    if isinstance(column, str) and column in names:
        return names.index(column)
    count = estimator.n_features_in_
    if isinstance(column, int | np.integer) and not isinstance(column, bool) and -count <= column < count:
        return int(column) % count
    raise ValueError(f"{argument} lists {column!r}, which is not the name or position of a column of X.")
