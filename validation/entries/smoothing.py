"""Bands for a curve in one column."""

from typing import Any

import numpy as np

from statblitz.smoothing import AdaptiveSmoothingSpline, SmoothingSpline
from validation.entry import INDEPENDENT_ROWS, Trial, coverage, covers
from validation.grid import Array


def _band(model: Any, trial: Trial, sizes: Array | None = None) -> Array:
    """The curve is in the column that sets the noise's spread, or that has a step or a large offset."""
    data, name = trial.data, "a" if trial.kind in ("steps", "units") else "idle"
    x, z = data.X[name].to_numpy(), data.latent[:, data.X.columns.get_loc(name)]
    shift = (3.0 * (z > 0) if trial.kind == "steps" else np.sin(1.5 * z)) - data.signal
    y = data.respond(shift)
    if sizes is not None:
        y = (
            np.cumsum([y, *(data.respond(shift) for _ in range(7))], axis=0)[sizes - 1, np.arange(len(y))]
            / sizes
        )
    return covers(model.fit(x, y, sizes).confidence_band(x), data.mean(shift))


@coverage("SmoothingSpline.confidence_band", trials=200, without=INDEPENDENT_ROWS, pointwise=True)
def ordinary(trial: Trial) -> Array:
    return _band(SmoothingSpline(), trial)


@coverage(
    "SmoothingSpline.confidence_band, group means", trials=200, without=INDEPENDENT_ROWS, pointwise=True
)
def weighted(trial: Trial) -> Array:
    return _band(SmoothingSpline(), trial, trial.rng.integers(1, 9, len(trial.data)))


@coverage("AdaptiveSmoothingSpline.confidence_band", trials=60, without=INDEPENDENT_ROWS, pointwise=True)
def adaptive(trial: Trial) -> Array:
    return _band(AdaptiveSmoothingSpline(), trial)
