"""Bands for a curve in one column, and for the components of an additive model."""

from typing import Any

import numpy as np
import pandas as pd

from statblitz.smoothing import AdaptiveSmoothingSpline, SmoothingSpline, SparseAdditiveRegressor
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


@coverage("AdaptiveSmoothingSpline.confidence_band", trials=400, without=INDEPENDENT_ROWS, pointwise=True)
def adaptive(trial: Trial) -> Array:
    return _band(AdaptiveSmoothingSpline(), trial)


def _component_band(trial: Trial, n_extra: int = 0, simultaneous: bool = False) -> Array:
    """The curve is in the same column, beside the sample's own signal and any extra columns.

    A tenth of those are correlated with the curve's column, and the first of them has an effect.
    """
    data, name = trial.data, "a" if trial.kind in ("steps", "units") else "idle"
    z, extra = data.latent[:, data.X.columns.get_loc(name)], trial.rng.normal(size=(len(data), n_extra))
    extra[:, : n_extra // 10] += 0.8 * z[:, None]
    X = pd.concat([data.X, pd.DataFrame(extra).add_prefix("extra")], axis=1)
    curve = 3.0 * (z > 0) if trial.kind == "steps" else np.sin(1.5 * z)
    # The mean of a rating is not additive, so there the curve is the whole signal.
    rest = 0 * z if trial.kind == "ties" else 0.5 * data.latent[:, 1] + 0.25 * extra[:, :1].sum(axis=1)
    if name == "idle" and trial.kind != "ties":
        rest += data.signal - 0.5 * data.latent[:, 1]
    y, is_rare = data.respond(curve + rest - data.signal), trial.kind == "rare"
    truth = curve if is_rare else data.mean(curve - data.signal)
    model = SparseAdditiveRegressor(0.1 * y.std(), family="binomial" if is_rare else "gaussian").fit(X, y)
    (band,) = model.confidence_bands(
        X, y, [name], at=X, simultaneous=simultaneous, groups=data.groups
    ).values()
    held = covers(np.column_stack([band.lower, band.upper]), truth - truth.mean())
    return np.nanmin(held) if simultaneous else held


@coverage("SparseAdditiveRegressor.confidence_bands", trials=100, pointwise=True)
def components(trial: Trial) -> Array:
    return _component_band(trial)


@coverage("SparseAdditiveRegressor.confidence_bands, 200 more columns", trials=40, pointwise=True)
def wide_components(trial: Trial) -> Array:
    return _component_band(trial, 200)


@coverage("SparseAdditiveRegressor.confidence_bands, simultaneous", trials=100)
def whole_components(trial: Trial) -> Array:
    return _component_band(trial, simultaneous=True)
