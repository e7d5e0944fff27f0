"""What a forest smooths away of the effect, and the errors that allow for it.

A forest's variance says nothing of its bias, which is the larger where the effect jumps or bends in several
columns. But the bias stays in the out-of-bag residuals, where a second forest can find a part of it.
That forest shares the first one's blind spots, so runs of rows along single axes are searched too.
"""

from dataclasses import replace

import numpy as np

from statblitz._base.typing import FloatArray, IntArray
from statblitz.causal._effect import standard_error
from statblitz.causal._moments import Centred
from statblitz.causal._trend import NeighbourMeans

#: The second forest smooths too. In simulations it finds about a quarter of the mean squared bias, and
#: the best axis about a third.
_FOUND_SHARE, _FOUND_ALONG = 0.25, 1 / 3
#: A row's noise is in its neighbours' estimates, and so with the other sign in their residuals. That lowers
#: the covariance by about this share of the estimates' variance.
_ECHO = 0.25
#: The runs along an axis, the rows that set their ends, and the standard errors by which they must differ.
_RUNS, _QUANTILE_ROWS, _LEAST_EVIDENCE = 10, 2000, 2.0


def _variation_along(axis: FloatArray, errors: FloatArray, shares: FloatArray, units: IntArray) -> FloatArray:
    """The variance of the errors' means over runs of rows in the order of ``axis``; 0 if it may be chance."""
    ordered = np.sort(axis[:: len(axis) // _QUANTILE_ROWS + 1])
    runs = np.searchsorted(ordered[np.arange(1, _RUNS) * len(ordered) // _RUNS], axis)
    sizes, parts = np.maximum(np.bincount(runs, shares), 1e-300), shares * errors.T
    if units.max() + 1 < len(units):
        cells, places = np.unique(units * _RUNS + runs, return_inverse=True)
        runs, parts = cells % _RUNS, np.array([np.bincount(places, part) for part in parts])
    # Only the products of different units count, since noise does not raise those.
    squares = np.array([np.bincount(runs, part**2) for part in parts]) / sizes
    found = np.sum(np.array([np.bincount(runs, part) for part in parts]) ** 2 / sizes - squares, axis=1)
    return found * (found > _LEAST_EVIDENCE * np.sqrt(2 * np.sum(squares**2, axis=1)))


def missed_variation(
    sample: Centred,
    moved: FloatArray,
    effects: FloatArray,
    trend: FloatArray,
    neighbour_means: NeighbourMeans,
) -> FloatArray:
    """For each slope, the covariance of the rows' errors with their neighbours', plus its standard error.

    If more shows along one axis, it is that, in the same units.
    ``effects`` are out of bag. ``moved`` and the fitted ``trend`` are as in `fit_trend`.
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
    found += [standard_error(shares * column, sample.units)[0] for column in (products - found).T]
    # A forest cannot follow a jump across the columns, but that shows along the trend.
    axes = *sample.matrix.T, *trend.T
    along = np.max([_variation_along(axis, errors, shares, sample.units) for axis in axes], axis=0)
    return np.where(along > 0, np.maximum(found, along * _FOUND_SHARE / _FOUND_ALONG), found)


def with_bias(stderr: FloatArray, missed: FloatArray) -> FloatArray:
    """Root mean squared errors, as rows x slopes."""
    return np.sqrt(stderr**2 + np.maximum(missed + _ECHO * stderr**2, 0) / _FOUND_SHARE)
