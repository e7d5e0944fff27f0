"""Bad leverage points that a high-breakdown fit has taken in.

A breakdown point bounds the error, but does not make it small. A tenth of the rows, moderately far out in X,
can tilt the fit until they lie on it, at little cost in scale. The central rows show this: they alone prefer
another plane, from which the far ones stand well apart.
"""

import numpy as np
from scipy.special import chdtri

from statblitz._base.typing import BoolArray, FloatArray
from statblitz._statblitz import Context
from statblitz.robust._distances import robust_distances
from statblitz.robust._outliers import CUTOFF, confirm
from statblitz.robust._sample import PSI_TUNING, Sample

_LEAST_ROWS, _ROWS_PER_TERM, _LEAST_ROWS_PER_TERM, _STARTS = 1000, 50, 5, 20
#: The central rows must fit worse by this share of their squares, which is a twentieth of their scale.
_LEAST_LOSS, _LEVEL = 0.1, 0.05
#: In scales. Rows that a gentle curve bends away from the plane lie mostly nearer.
_APART = 3.0


def _far_rows(X: FloatArray, context: Context) -> BoolArray:
    distances, limit = robust_distances(X, 0, context, _STARTS)
    return distances > limit


def _central_plane(sample: Sample, coefs: FloatArray, scale: float, context: Context) -> FloatArray | None:
    """The bisquare fit from ``coefs``, if it is clearly better."""
    ones, c = np.ones(sample.n), PSI_TUNING["tukey"]
    central = sample.reweight(coefs, "tukey", ones, c * ones, scale, 1e-3, 1000, context)[0]
    before, after = (
        1 - (1 - np.minimum(np.abs(sample.residuals(plane)) / (c * scale), 1) ** 2) ** 3
        for plane in (coefs, central)
    )
    least = max(_LEAST_LOSS, chdtri(sample.p, _LEVEL) / (sample.n - sample.p))
    return central if np.sum(before - after) > least * after[after < 1].sum() else None


def _are_a_group(places: FloatArray, rows: BoolArray) -> bool:
    """Whether rows are sparser just inside of these. In the tail of a skewed column they are denser there."""
    low, high = np.quantile(places[rows], [0.2, 0.8])
    inside, among = ((start <= places) & (places < start + high - low) for start in (2 * low - high, low))
    return bool(low == high or inside.sum() < among.sum())


def bad_leverage(
    sample: Sample, X: FloatArray, coefs: FloatArray, scale: float, context: Context
) -> BoolArray | None:
    """The rows to leave out, if a group that is far in X has tilted the fit."""
    if not scale or sample.n < _LEAST_ROWS_PER_TERM * sample.p:
        return None
    some = np.arange(0, sample.n, max(1, sample.n // max(_LEAST_ROWS, _ROWS_PER_TERM * sample.p)))
    far, is_held = _far_rows(X[some], context), np.abs(sample.residuals(coefs)) <= CUTOFF * scale
    if not is_held[some[far]].any():
        return None
    if (central := _central_plane(sample.of_rows(some[~far]), coefs, scale, context)) is None:
        return None
    far, residuals = far if len(some) == sample.n else _far_rows(X, context), sample.residuals(central)
    beyond, own_scale = confirm(sample, residuals, ~far & (np.abs(residuals) <= CUTOFF * scale), far)
    masked, tilts = far & beyond & is_held, (central - coefs) @ sample.design
    if not (masked.any() and np.median(np.abs(residuals[masked])) > _APART * own_scale > 0):
        return None
    places = np.abs(tilts - np.median(tilts[~far]))
    # A row of the group whose noise brings it near the plane would still tilt it.
    return far & (beyond | (places >= places[masked].min())) if _are_a_group(places, masked) else None
