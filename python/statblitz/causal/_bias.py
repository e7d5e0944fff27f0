"""What a forest smooths away of the effect, and the errors that allow for it.

A forest's variance says nothing of its bias, which is the larger where the effect jumps or bends in several
columns. But the bias stays in the out-of-bag residuals, where a second forest can find a part of it.
"""

from dataclasses import replace

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz.causal._effect import standard_error
from statblitz.causal._moments import Centred
from statblitz.causal._trend import NeighbourMeans

#: The second forest smooths too. In simulations it finds about a quarter of the mean squared bias.
_FOUND_SHARE = 0.25
#: A row's noise is in its neighbours' estimates, and so with the other sign in their residuals. That lowers
#: the covariance by about this share of the estimates' variance.
_ECHO = 0.25


def missed_variation(
    sample: Centred, moved: FloatArray, effects: FloatArray, neighbour_means: NeighbourMeans
) -> FloatArray:
    """For each slope, the covariance of the rows' errors with their neighbours', plus its standard error.

    ``effects`` are out of bag, and ``moved`` is as in `fit_trend`.
    """
    residuals = sample.y - np.sum(sample.w * effects, axis=1)
    weights = np.ones(len(residuals)) if sample.weights is None else sample.weights
    shares = weights / weights.sum()
    errors = np.linalg.lstsq(moved.T * shares @ sample.w, moved.T)[0].T * residuals[:, None]
    errors -= shares @ errors
    values = np.column_stack([errors * weights[:, None], weights])
    means = neighbour_means(replace(sample, y=residuals), np.ascontiguousarray(values))
    products = errors * np.nan_to_num(means[:, :-1] / means[:, -1:])
    found = shares @ products
    return found + [standard_error(shares * column, sample.units)[0] for column in (products - found).T]


def with_bias(stderr: FloatArray, missed: FloatArray) -> FloatArray:
    """Root mean squared errors, as rows x slopes."""
    return np.sqrt(stderr**2 + np.maximum(missed + _ECHO * stderr**2, 0) / _FOUND_SHARE)
