"""Cross-validation folds as weights on the rows, so that no fold copies X, and their scores.

The estimators share the folds and the choice of alpha. Each fits the folds in its own way: the elastic net
and logistic regression hand many to the core at once, and the additive model stops a path early.
"""

import numbers
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

from statblitz._base.parameters import check_int
from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._input import number_groups


def check_splitter(cv: Any, groups: Any, y: Any = None, *, classifier: bool = False) -> Any:
    """As ``check_cv``, but a number of folds keeps ``groups`` whole, and a splitter must use them."""
    if groups is None:
        return check_cv(cv, y, classifier=classifier)
    if cv is None or isinstance(cv, numbers.Integral):
        n_groups = int(number_groups(groups, np.size(groups)).max(initial=0)) + 1
        n_folds = min(5, max(n_groups, 2)) if cv is None else check_int("cv", cv, 2)
        if n_groups < n_folds:
            raise ValueError(f"groups has {n_groups} distinct labels, too few for {n_folds} folds.")
        # Stratifying needs a class with a row for each fold.
        stratified = classifier and np.unique(y, return_counts=True)[1].max() >= n_folds
        return (StratifiedGroupKFold if stratified else GroupKFold)(n_folds)
    splitter = check_cv(cv)
    is_own = not type(splitter).__module__.startswith("sklearn.")
    if not (is_own or splitter.get_metadata_routing().consumes("split", ["groups"])):
        raise ValueError(
            "This cv takes no notice of groups. Give a number of folds, or a splitter such as GroupKFold."
        )
    return splitter


def row_weights(rows: IntArray, n_samples: int, weights: FloatArray | None) -> FloatArray:
    """The weights of these rows as shares of the largest, counting repeats, and 0 elsewhere."""
    counts = np.bincount(np.arange(n_samples)[rows], minlength=n_samples).astype(np.float64)
    return counts if weights is None else counts * (weights / weights.max())


def each_fold(
    splits: Iterable[tuple[IntArray, IntArray]], n_samples: int, weights: FloatArray | None
) -> Iterator[tuple[FloatArray, IntArray]]:
    """The training weights of each fold, and its held-out rows that have weight, which may be none.

    It is lazy, since the weights of all leave-one-out folds would fill a square matrix.
    """
    rows, holds_out = np.arange(n_samples), False
    for train, test in splits:
        train_weights, held_out = row_weights(train, n_samples, None), rows[test]
        if weights is not None:
            train_weights, held_out = train_weights * weights, held_out[weights[held_out] > 0]
        if not train_weights.any():
            raise ValueError("A training fold of cv has no row with a non-zero sample_weight.")
        holds_out |= len(held_out) > 0
        yield train_weights, held_out
    if not holds_out:
        raise ValueError("cv holds out no row with a non-zero sample_weight.")


def weighted_splits(
    cv: Any, X: Matrix, y: ArrayLike, weights: FloatArray | None, groups: ArrayLike | None = None
) -> list[tuple[FloatArray, IntArray]]:
    """`each_fold` of ``cv`` that holds out any rows."""
    folds = each_fold(check_splitter(cv, groups).split(X, y, groups), X.shape[0], weights)
    return [(train, test) for train, test in folds if len(test)]


def fold_weights(
    cv: Any, X: Matrix, y: ArrayLike, weights: FloatArray | None, groups: ArrayLike | None = None
) -> list[tuple[FloatArray, FloatArray]]:
    """`weighted_splits` with both parts as `row_weights`."""
    folds = weighted_splits(cv, X, y, None if weights is None else weights / weights.max(), groups)
    return [(train, row_weights(test, len(train), weights)) for train, test in folds]


def check_scorer(model: BaseEstimator, scoring: Any) -> Any:
    """A function (model, X, y) -> score."""
    if not (
        scoring is None or callable(scoring) or (isinstance(scoring, str) and scoring in get_scorer_names())
    ):
        raise ValueError(
            f"scoring must be None, a callable or one of sklearn.metrics.get_scorer_names(); got {scoring!r}."
        )
    return check_scoring(model, scoring)


def _scored_folds(errors: FloatArray) -> FloatArray:
    """The folds are the last axis. One with no held-out weight holds NaN."""
    return errors[..., ~np.isnan(errors.reshape(-1, errors.shape[-1])[0])]


def mean_and_stderr(errors: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Over the folds that were scored."""
    errors = _scored_folds(errors)
    return errors.mean(axis=-1), errors.std(axis=-1) / np.sqrt(max(1, errors.shape[-1] - 1))


class AlphaChoice(NamedTuple):
    grid: int
    #: The position in that grid of the least mean error.
    least: int
    #: The position of the largest alpha whose mean error is within one standard error of the least.
    one_se: int


def choose_alpha(errors: FloatArray) -> AlphaChoice:
    """From held-out errors of shape (n_grids, n_alphas, n_folds), with decreasing alphas."""
    means = _scored_folds(errors).mean(axis=-1)
    grid, least = divmod(int(means.argmin()), means.shape[1])
    limit = means[grid, least] + mean_and_stderr(errors[grid, least])[1]
    return AlphaChoice(grid, least, int(np.argmax(means[grid] <= limit)))
