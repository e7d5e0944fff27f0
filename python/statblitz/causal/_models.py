"""Fitting the users' models: seeds, folds and predictions of a mean."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from statblitz._base.estimator import check_estimator, seeded_copy
from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._input import as_table
from statblitz.causal._covariates import Covariates, may_go_by_name
from statblitz.causal._weights import relative

#: The attribute that marks a model which was fitted on the frame.
_TAKES_FRAME = "_takes_frame"


def check_model(name: str, model: Any) -> Any:
    if is_classifier(check_estimator(name, model)) and not hasattr(model, "predict_proba"):
        raise ValueError(f"{name} must give probabilities, but {model!r} has no predict_proba.")
    return model


def _weight_parameter(model: Any) -> str | None:
    """The name under which ``fit`` takes weights, if it does."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return (inner := _weight_parameter(last)) and f"{name}__{inner}"
    if isinstance(model, GridSearchCV | RandomizedSearchCV):
        return _weight_parameter(model.estimator)
    return "sample_weight" if has_fit_parameter(model, "sample_weight") else None


def fit_copy(
    model: Any,
    X: Covariates,
    y: Any,
    rng: np.random.Generator,
    groups: IntArray | None = None,
    weights: FloatArray | None = None,
) -> Any:
    """A model that may go by name gets the frame. If it refuses that, as for its text, it gets numbers.

    One that takes no weights gets a systematic sample of the rows, in proportion to them.
    """
    copy, weights, parameter = seeded_copy(model, rng), relative(weights), _weight_parameter(model)
    if weights is not None and parameter is None:
        rows = np.searchsorted(weights.cumsum()[:-1], np.arange(len(y)) + rng.random())
        X, y, groups = X[rows], y[rows], None if groups is None else groups[rows]
    takes_groups = has_fit_parameter(copy, "groups") and getattr(copy, "_fit_uses_groups", True)
    options: dict[str, Any] = (
        {"groups": groups} if groups is not None and takes_groups and getattr(copy, "bootstrap", True) else {}
    )
    if weights is not None and parameter:
        options[parameter] = weights
    if X.frame is None or not may_go_by_name(model, X.names):
        return copy.fit(X.numbers, y, **options)
    try:
        fitted = clone(copy).fit(X.frame(), y, **options)
    except Exception as of_frame:
        try:
            return copy.fit(X.numbers, y, **options)
        except Exception:
            raise of_frame from None
    setattr(fitted, _TAKES_FRAME, True)
    return fitted


def takes_frame(model: Any) -> bool:
    return hasattr(model, _TAKES_FRAME)


def inputs(model: Any, X: Covariates) -> Any:
    """In the form that `fit_copy` gave the model."""
    if not takes_frame(model):
        return X.numbers
    if X.frame is None:
        raise ValueError(f"{model!r} was fitted on a data frame, so X must be one.")
    return X.frame()


def drops_first_column(model: Any, X: Covariates) -> bool:
    """As a pipeline does that lists the columns it keeps."""
    if not takes_frame(model):
        return False
    try:
        model.predict(as_table(inputs(model, X[:2])).without(X.names[:1]).native())
    except Exception:
        return False
    return True


def selected_columns(model: Any, n_columns: int) -> BoolArray:
    """Those with a coefficient in a sparse linear model; none for any other model."""
    last = model.steps[-1][1] if isinstance(model, Pipeline) else model
    coef = np.atleast_2d(getattr(last, "coef_", ()))
    is_sparse = coef.shape[-1] == n_columns and not takes_frame(model) and not coef.all()
    return (coef != 0).any(axis=0) if is_sparse else np.zeros(n_columns, bool)


def predict_mean(model: Any, X: Covariates) -> FloatArray:
    """For a classifier, the mean of its numeric classes."""
    rows = inputs(model, X)
    mean = (
        model.predict_proba(rows) @ model.classes_ if is_classifier(model) else np.ravel(model.predict(rows))
    )
    if not np.isfinite(mean).all():
        raise ValueError(f"{model!r} predicted NaN or infinity.")
    return np.asarray(mean, dtype=np.float64)


def random_folds(n_folds: int, strata: Any, groups: IntArray | None, rng: np.random.Generator) -> IntArray:
    """Each row's fold. Rows, or whole groups, are shuffled, sorted by stratum and dealt out in turn."""
    units = np.arange(len(strata)) if groups is None else np.unique(groups, return_inverse=True)[1]
    if units.max() == 0:
        raise ValueError("Cross-validation needs at least 2 rows or groups, but there is only 1 sample.")
    order = rng.permutation(units.max() + 1)
    order = order[np.argsort((np.bincount(units, strata) / np.bincount(units))[order], kind="stable")]
    return (np.argsort(order) % n_folds)[units]
