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
_LEAST_LOSS, _LEVEL = 0.1, 1e-3
#: In scales. Rows that a gentle curve bends away from the plane lie mostly nearer.
_APART = 3.5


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


def bad_leverage(
    sample: Sample, X: FloatArray, coefs: FloatArray, scale: float, context: Context
) -> BoolArray | None:
    """The rows that are far in X and off the central rows' plane, if some of them have tilted the fit."""
    if not scale or sample.n < _LEAST_ROWS_PER_TERM * sample.p:
        return None
    some = np.arange(0, sample.n, max(1, sample.n // max(_LEAST_ROWS, _ROWS_PER_TERM * sample.p)))
    far, is_held = _far_rows(X[some], context), np.abs(sample.residuals(coefs)) <= CUTOFF * scale
    if not is_held[some[far]].any():
        return None
    if (central := _central_plane(sample.of_rows(some[~far]), coefs, scale, context)) is None:
        return None
    far, residuals = far if len(some) == sample.n else _far_rows(X, context), sample.residuals(central)
    beyond, own_scale = confirm(sample, residuals, ~far & (np.abs(residuals) <= CUTOFF * scale))
    masked = far & beyond & is_held
    return (
        far & beyond
        if masked.any() and np.median(np.abs(residuals[masked])) > _APART * own_scale > 0
        else None
    )
