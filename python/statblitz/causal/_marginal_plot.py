"""The plot of an effect against a few covariates."""

import datetime
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from statblitz._base.display import cell_text
from statblitz._base.plotting import get_axes, legend_beside, plot_intervals, short_label
from statblitz._base.typing import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES, _LEAST_CURVE_POINTS = 10, 4


def point_labels(columns: Sequence[str], points: Sequence[tuple[Any, ...]]) -> list[str]:
    """With six digits, or as many more as tell a column's values apart."""
    parts = []
    for k, name in enumerate(columns):
        values = {point[k] for point in points}
        forms = (f".{digits}g" for digits in range(6, 17))
        form = next((f for f in forms if len({cell_text(v, f) for v in values}) == len(values)), ".17g")
        parts.append([f"{name} = {cell_text(point[k], form)}" for point in points])
    return [", ".join(row) for row in zip(*parts, strict=True)]


def _count_on_axis(values: Sequence[Any]) -> int:
    """The distinct values, if they have an order and a distance."""
    is_ordered = all(isinstance(value, numbers.Real | datetime.date | np.datetime64) for value in values)
    return len(set(values)) * is_ordered


def draw_marginal(
    columns: Sequence[str],
    points: Sequence[tuple[Any, ...]],
    estimate: FloatArray,
    limits: FloatArray,
    level: float,
    ax: "Axes | None",
) -> "Axes":
    values = [list(column) for column in zip(*points, strict=True)]
    counts, title = list(map(_count_on_axis, values)), f"effect, {100 * level:g}% interval"
    along = int(np.argmax(counts))
    curves: dict[tuple[Any, ...], list[int]] = {}
    for row in sorted(range(len(points)), key=lambda row: values[along][row] if counts[along] else 0):
        curves.setdefault(points[row][:along] + points[row][along + 1 :], []).append(row)
    if len(columns) == 2 and min(counts) > _MOST_CURVES:
        ax = get_axes(ax)
        ax.figure.colorbar(ax.scatter(values[0], values[1], s=60, c=estimate, marker="s"), label="effect")
        ax.set_xlabel(short_label(columns[0]), parse_math=False)
        ax.set_ylabel(short_label(columns[1]), parse_math=False)
        return ax
    if counts[along] < _LEAST_CURVE_POINTS or len(curves) > _MOST_CURVES:
        return plot_intervals(point_labels(columns, points), estimate, limits, title, ax)
    ax, lines = get_axes(ax), []
    for rows in curves.values():
        x = [values[along][row] for row in rows]
        lines += ax.plot(x, estimate[rows], marker=".")
        ax.fill_between(x, limits[rows, 0], limits[rows, 1], color=lines[-1].get_color(), alpha=0.2, lw=0)
    ax.axhline(0, color="0.5", linewidth=0.8)
    if len(widths := np.diff(limits[np.isfinite(limits).all(axis=1)])) and (reach := 2 * np.median(widths)):
        # A point with few rows has so wide an interval that it would flatten the rest. It runs off the axes.
        (bottom, top), heights = ax.get_ylim(), np.append(estimate[np.isfinite(estimate)], 0)
        ax.set_ylim(max(bottom, float(heights.min() - reach)), min(top, float(heights.max() + reach)))
    ax.set_xlabel(short_label(columns[along]), parse_math=False)
    ax.set_ylabel(title)
    if len(columns) > 1:
        legend_beside(ax, lines, point_labels([*columns[:along], *columns[along + 1 :]], list(curves)))
    return ax
