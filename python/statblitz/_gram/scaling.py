"""The coordinates of the default kernel, in which no column's unit or kind can silence the others."""

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz._gram.samples import Sample, Variable, as_sample, spread_rows
from statblitz._runtime.device import beside, to_host

_SCALE_ROWS, _WINSORISED_SHARE, _MOST_INDICATORS = 4096, 0.05, 32


def _deviations(points: FloatArray) -> FloatArray:
    """Each column's standard deviation, without overflow."""
    shifted = points - points[0]
    largest = np.abs(shifted).max(axis=0)
    return largest * (shifted / np.where(largest > 0, largest, 1)).std(axis=0)


def column_scales(points: FloatArray) -> FloatArray:
    """Winsorised standard deviations, so that an outlier does not flatten the rest of its column.

    A column that varies only in its tails, such as a rare flag, gets its plain standard deviation.
    """
    ordered = np.sort(to_host(points[spread_rows(len(points), _SCALE_ROWS)]).astype(np.float64), axis=0)
    cut = int(_WINSORISED_SHARE * len(ordered))
    scales = _deviations(np.clip(ordered, ordered[cut], ordered[-1 - cut]))
    if (flat := np.flatnonzero(scales == 0)).size:
        scales[flat] = to_host(_deviations(points[:, flat]))
    return np.where(scales > 0, scales, 1)


def _level_points(codes: FloatArray, reference: slice) -> FloatArray:
    """Points at a squared distance of 2 for different levels, the mean for a column of unit variance.

    Levels seen once match no other row, so they share the origin, and an identifier drops out. Past a few
    levels, random signs stand in for indicators: their distances are nearly the same, in few columns.
    """
    levels = codes.astype(np.intp)
    repeated = np.bincount(levels[reference], minlength=levels.max() + 1) > 1
    count = int(repeated.sum())
    points = np.zeros((len(repeated), min(count, _MOST_INDICATORS)))
    if count <= _MOST_INDICATORS:
        points[repeated] = np.eye(count)
    else:
        signs = np.random.default_rng(0).choice([-1, 1], (count, _MOST_INDICATORS))
        points[repeated] = signs / _MOST_INDICATORS**0.5
    return points[levels]


def mixed_points(table: Variable, reference: slice = slice(None)) -> FloatArray:
    """Every column on a like scale, which is taken from the ``reference`` rows."""
    numbers = np.delete(table.values, list(table.categories), axis=1) if table.categories else table.values
    numbers = numbers.astype(np.float64, order="C", copy=False)
    numbers = (numbers - numbers[0]) / beside(column_scales(numbers[reference]), numbers)
    points = np.hstack([numbers, *(_level_points(table.values[:, j], reference) for j in table.categories)])
    return points if points.size else np.zeros((len(points), 1))


def scaled_sample(table: Variable, reference: slice = slice(None)) -> Sample:
    """`mixed_points`, unless there is one column, which the median heuristic scales."""
    return as_sample(table) if table.values.shape[1] == 1 else Sample(mixed_points(table, reference))
