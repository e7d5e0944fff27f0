"""Fitting the users' estimators: seeds, weights and folds."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from statblitz._base.estimator import check_estimator, seeded_copy
from statblitz._base.parameters import check_int
from statblitz._base.typing import FloatArray, IntArray, MatrixLike
from statblitz._input import check_labels, check_numeric_target, take_rows
from statblitz.transfer._domains import require_same_columns, stack_rows


def check_classifier(name: str, estimator: Any, method: str = "predict") -> Any:
    if not is_classifier(check_estimator(name, estimator, method)):
        raise ValueError(f"{name} must be a classifier, got {estimator!r}.")
    return estimator


def check_response(y: Any, n_rows: int, name: str, *, classes: bool) -> NDArray[Any]:
    """One label for each row, or one or more numbers."""
    try:
        response = check_labels(y, n_rows) if classes else check_numeric_target(y, n_rows, multi_output=True)
    except ValueError as error:
        raise ValueError(f"{name} is not usable: {error}") from error
    if classes and response.shape[1] != 1:
        raise ValueError(f"{name} must hold one label for each row, got shape {response.shape}.")
    return response[:, 0] if classes else response


def pool_labelled(
    source: tuple[MatrixLike, Any], target: tuple[MatrixLike, Any], suffix: str, *, classes: bool
) -> tuple[MatrixLike, NDArray[Any], int]:
    """The rows and responses of both domains, and how many are the source's, whose names end in suffix."""
    require_same_columns(source[0], target[0], (f"X{suffix}", "X_target"))
    first = check_response(source[1], np.shape(source[0])[0], f"y{suffix}", classes=classes)
    second = check_response(target[1], np.shape(target[0])[0], "y_target", classes=classes)
    if isinstance(first[0], str) != isinstance(second[0], str) or first.shape[1:] != second.shape[1:]:
        raise ValueError(
            f"y{suffix} and y_target must be of one kind, but begin with {first[0]!r} and {second[0]!r}."
        )
    return stack_rows(source[0], target[0]), np.concatenate([first, second]), len(first)


def _weight_argument(estimator: Any) -> str | None:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = _weight_argument(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def fit_weighted(estimator: Any, X: MatrixLike, y: Any, weights: FloatArray, rng: np.random.Generator) -> Any:
    """A fitted clone. One that takes no weights gets each row as often as its weight, rounded at random."""
    copy = seeded_copy(estimator, rng)
    if get_config()["enable_metadata_routing"] and get_routing_for_object(copy).consumes(
        "fit", ["sample_weight"]
    ):
        return copy.fit(X, y, sample_weight=weights)
    if argument := _weight_argument(copy):
        with config_context(enable_metadata_routing=False):  # under which a pipeline refuses this spelling
            return copy.fit(X, y, **{argument: weights})
    order = rng.permutation(len(weights))
    ends = np.floor(np.cumsum(weights[order]) + rng.random()).astype(np.intp)
    rows = np.repeat(order, np.diff(ends, prepend=0))
    return copy.fit(take_rows(X, rows), y[rows])


def mixture_weights(n_source: int, n_target: int, target_share: float) -> FloatArray:
    """Weights that give the target this share of the loss, and add up to their effective sample size.

    So a share of 0 or 1 is the plain fit to one domain, and the target's share of the rows is the pooled fit.
    """
    weights = np.repeat([(1 - target_share) / n_source, target_share / n_target], [n_source, n_target])
    return weights / (weights @ weights)


def domain_folds(
    cv: Any, counts: dict[str, int], rng: np.random.Generator
) -> list[tuple[IntArray, IntArray]]:
    """Training and held-out rows of stacked domains, each of which is split by itself."""
    n_folds, start, splits = check_int("cv", cv, 2), 0, []
    for name, count in counts.items():
        if count < n_folds:
            raise ValueError(f"cv={n_folds} needs at least as many rows, but {name} has {count}.")
        rows = start + rng.permutation(count)
        splits.append([(rows[train], rows[test]) for train, test in KFold(n_folds).split(rows)])
        start += count
    return [
        (np.sort(np.concatenate([p[0] for p in parts])), np.sort(np.concatenate([p[1] for p in parts])))
        for parts in zip(*splits, strict=True)
    ]


class Schedule(NamedTuple):
    n_steps: int
    batch_size: int
    learning_rate: float
