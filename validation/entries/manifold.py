"""The bootstrap band of a density's ridge."""

import functools

import numpy as np

from statblitz.manifold import DensityRidge
from validation.entry import INDEPENDENT_ROWS, Trial, coverage


@functools.cache
def smoothed_mode(kind):
    """A bandwidth, and by mean shift on very many rows the mode of y's density under it."""
    y = Trial(kind, 2**31).another(200_000).y
    bandwidth, mode = 1.5 * y.std(), np.median(y)
    for _ in range(40):
        mode = np.average(y, weights=np.exp(-(((y - mode) / bandwidth) ** 2) / 2))
    return bandwidth, mode


@coverage("DensityRidge.bootstrap_distances_", 20, without=INDEPENDENT_ROWS)
def band(trial):
    bandwidth, mode = smoothed_mode(trial.kind)
    model = DensityRidge(0, bandwidth=bandwidth, n_resamples=100, random_state=trial.rng).fit(
        trial.data.y[:, None]
    )
    return np.abs(model.ridge_points_ - mode).min() <= np.quantile(model.bootstrap_distances_, 0.95)
