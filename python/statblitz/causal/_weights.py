"""Sampling weights: how many of the population a row stands for. Their scale never matters."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.typing import BoolArray, FloatArray
from statblitz._input import check_sample_weight


def relative(weights: FloatArray | None) -> FloatArray | None:
    """With a mean of 1; None if they are all equal."""
    if weights is None or weights.min() == weights.max():
        return None
    weights = weights / weights.max()
    return weights / weights.mean()


def read_weights(sample_weight: ArrayLike | None, n_rows: int) -> tuple[BoolArray, FloatArray | None]:
    """The rows of positive weight, and their `relative` weights."""
    if (weights := check_sample_weight(sample_weight, n_rows)) is None:
        return np.ones(n_rows, bool), None
    kept = weights > 1e-100 * weights.max()
    return kept, relative(weights[kept])


def of_rows(weights: FloatArray | None, rows: Any) -> FloatArray | None:
    return None if weights is None else relative(weights[rows])
