"""Cross-validation of penalised paths: folds go to the core in batches, and come back to be scored."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._numerics.penalized import Loss
from statblitz._statblitz import Context
from statblitz.linear._penalized.solutions import Solutions

Fold = tuple[FloatArray, IntArray]  # the training weights, and the held-out rows


def cross_validate(
    folds: Iterable[Fold],
    fit: Callable[[list[FloatArray]], list[Any]],
    score: Callable[[Any, Fold], FloatArray],
    n_threads: int,
) -> FloatArray:
    """The scores, with the folds on the last axis. ``fit`` gives a fit for each of some folds' weights."""
    scores: list[FloatArray] = []
    remaining = iter(folds)
    while batch := list(itertools.islice(remaining, 8 * n_threads)):
        scores += map(score, fit([train for train, _ in batch]), batch)
    return np.stack(scores, axis=-1)


def held_out_deviances(
    X: Matrix, loss: Loss, fold: Fold, solutions: Solutions, context: Context
) -> FloatArray:
    """The mean deviance of the held-out rows at each alpha; NaN if they have no weight."""
    train, rows = fold
    if len(rows) == 0:
        return np.full(len(solutions.coefs), np.nan)
    held_out = loss.of_rows(rows)
    if loss.family != "cox":
        totals = [held_out.totals(scores, context) for scores in solutions.scores(X, rows)]
    else:
        # A few rows have no risk sets to speak of, so they are charged what they add to the training rows'
        # partial likelihood (Verweij and van Houwelingen 1993).
        both = train.copy()
        both[rows] = 1 if loss.weights is None else loss.weights[rows]
        whole, part = loss._replace(weights=both), loss._replace(weights=train)
        with np.errstate(invalid="ignore"):
            totals = [
                np.nan_to_num(
                    whole.totals(scores, context) - part.totals(scores, context), nan=np.inf, posinf=np.inf
                )
                for scores in solutions.scores(X, np.arange(len(train)))
            ]
    return 2 * np.concatenate(totals) / held_out.total_weight()
