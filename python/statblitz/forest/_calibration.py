"""Conformal corrections of a forest's quantiles and intervals, from rows that its trees did not draw.

A row's draws are the training responses that the trees keep in its leaves. Errors are measured in units of
their spread, so a correction is wide where the noise is.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from statblitz._base.typing import FloatArray, IntArray

#: This share of the mean spread is added to each row's, so that a row on which the trees agree by luck does
#: not get an interval of no width.
_SPREAD_FLOOR = 0.25
_TAIL = np.array([0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4])
#: The quantiles that are calibrated; those between them are interpolated.
_LEVELS = np.r_[_TAIL, 0.5, 1 - _TAIL[::-1]]
_INTERVAL_LEVELS = np.r_[np.arange(1, 16) / 20, np.arange(80, 100) / 100, 0.975, 0.995, 0.998, 0.999, 1]


def _quantiles(ordered: FloatArray, counts: Any, edge: float) -> FloatArray:
    """Levels x rows, of the first ``counts`` numbers in each row.

    A new row has more draws than an out-of-bag one. So that this moves no quantile, the k-th of m draws
    stands for the level k / (m + 1), and no level is nearer than ``edge`` to 0 or 1.
    """
    places = np.clip(_LEVELS.clip(edge, 1 - edge)[:, None] * (counts + 1) - 1, 0, counts - 1)
    below, starts = places.astype(np.int64), np.arange(len(ordered)) * ordered.shape[1]
    low, high = ordered.take(starts + below), ordered.take(starts + np.minimum(below + 1, counts - 1))
    return low + (places - below) * (high - low)


def _shifts(scores: FloatArray, weights: FloatArray) -> FloatArray:
    """Each level's quantile of its own scores. A new row counts as one more of average weight."""
    if np.ptp(weights) == 0:
        ranks, ordered = np.arange(1, len(weights) + 1) / (len(weights) + 1), np.sort(scores)
        return np.array([np.interp(level, ranks, row) for level, row in zip(_LEVELS, ordered, strict=True)])
    shares, shifts = weights / (weights.sum() + weights.mean()), []
    for level, row, order in zip(_LEVELS, scores, np.argsort(scores), strict=True):
        ranks = np.cumsum(shares[order]) + (shares.mean() - shares[order]) / 2
        shifts.append(np.interp(level, ranks, row[order]))
    return np.array(shifts)


def _kept_scores(scores: FloatArray, weights: FloatArray) -> dict[str, FloatArray]:
    """The scores that first reach each level of an interval, and the levels that they reach."""
    order = np.argsort(scores)
    levels = np.cumsum(weights[order]) / (weights.sum() + weights.mean())
    kept = np.unique(np.searchsorted(levels, _INTERVAL_LEVELS).clip(max=len(levels) - 1))
    return {"scores": scores[order[kept]].astype(np.float32), "levels": levels[kept].astype(np.float32)}


def calibrate(
    leaves: IntArray, leaf_draws: FloatArray, leaf_means: FloatArray, y: FloatArray, weights: FloatArray
) -> dict[str, Any]:
    """``leaves`` is rows x trees, and -1 where the tree drew the row."""
    leaves = np.ascontiguousarray(leaves)
    out = leaves >= 0
    ordered, counts = np.sort(np.where(out, leaf_draws.take(leaves), np.nan)), out.sum(axis=1)
    residuals = np.abs(y - np.einsum("it,it->i", leaf_means.take(leaves), out) / counts)
    ordered = np.ascontiguousarray(ordered[:, : counts.max()])
    unit = float(np.nanmax(ordered) - ordered[:, 0].min()) or 1.0  # it keeps the squares in range
    scaled = bool(counts.mean() >= 5)  # the spread of fewer draws is too unlike that of a new row's
    spreads = scaled * unit * np.nanstd((ordered - ordered[:, :1]) / unit, axis=1)
    floor = _SPREAD_FLOOR * float(spreads.mean()) or float(residuals.mean()) or unit
    edge = min(2 / (float(counts.mean()) + 1), 0.5)
    shifts = _shifts((y - _quantiles(ordered, counts, edge)) / (spreads + floor), weights).astype(np.float32)
    kept = _kept_scores(residuals / (spreads + floor), weights)
    return kept | {
        "floor": floor,
        "shifts": shifts,
        "edge": edge,
        "scaled": scaled,
        "n_trees": leaves.shape[1],
    }


def _comparable(calibration: dict[str, Any], draws: FloatArray) -> FloatArray:
    """A merged or extended forest is calibrated on its last trees. If they are few, others spread wider."""
    return draws[:, -calibration["n_trees"] :] if calibration["n_trees"] < 30 else draws


def _units(calibration: dict[str, Any], draws: FloatArray) -> FloatArray:
    floor = calibration["floor"]  # as a unit, it keeps the squares in range
    return (calibration["scaled"] * (draws / floor).std(axis=1) + 1) * floor


def calibrated_quantiles(calibration: dict[str, Any], draws: FloatArray, levels: FloatArray) -> FloatArray:
    """Rows x levels. The corrected quantiles of a row are put in order, so that they never cross."""
    draws = _comparable(calibration, draws)
    moves = calibration["shifts"][:, None] * _units(calibration, draws)
    known = np.sort((_quantiles(np.sort(draws), draws.shape[1], calibration["edge"]) + moves).T)
    places = np.interp(ndtri(levels), ndtri(_LEVELS), np.arange(len(_LEVELS)))
    below = np.minimum(places.astype(np.int64), len(_LEVELS) - 2)
    return known[:, below] + (places - below) * (known[:, below + 1] - known[:, below])


def half_widths(calibration: dict[str, Any], draws: FloatArray, level: float) -> FloatArray:
    scores, levels = calibration["scores"], calibration["levels"]
    if (rank := np.searchsorted(levels, level - 1e-7)) == len(scores):
        raise ValueError(
            f"The out-of-bag residuals calibrate a level of at most {levels[-1]:.4g}, got level={level}."
        )
    return float(scores[rank]) * _units(calibration, _comparable(calibration, draws))
