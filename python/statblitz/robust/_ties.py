"""Responses with one very common value, such as ratings or spending.

Half of the rows then lie on or near a flat plane, which a fit of the highest breakdown point takes for the
model, and all others for outliers. But a tie is no evidence of a good fit. So the fit is repeated with a
breakdown point of half the untied rows.
"""

import numpy as np
from scipy.special import ndtri

from statblitz._base.typing import BoolArray, FloatArray
from statblitz.robust._sample import Sample


def _are_few(n_levels: int, n_rows: int) -> bool:
    return n_levels <= min(12, n_rows // 4)


def tied_rows(sample: Sample, coefs: FloatArray) -> BoolArray | None:
    """The rows whose tie has captured the fit, if one has."""
    levels, counts = np.unique(sample.y, return_counts=True)
    if len(levels) > 0.75 * sample.n:
        return None
    sizes = np.abs(sample.residuals(coefs))
    tied = sizes == 0
    # Whole numbers also tie on a sloping plane.
    slopes = tied.mean() >= 0.5 and np.ptp(sample.y[tied]) > 0 and _are_few(len(levels), sample.n)
    if not slopes:
        tied = sample.y == levels[counts.argmax()]
        if np.mean(tied[sizes <= np.median(sizes)]) < 0.6:
            return None
        sizes = np.abs(sample.y - levels[counts.argmax()])
    gaps = sizes[~tied]
    if len(gaps) < max(0.1 * sample.n, 4):
        return None
    # Outliers stand apart from the plane. Other values of the response begin beside it, or are a common
    # second one.
    spread = np.ptp(gaps) / gaps.min()
    return (
        tied if spread > 1 - 1e-6 or (spread < 1e-6 and not slopes and len(gaps) >= 0.2 * sample.n) else None
    )


def untied_scale(sample: Sample, coefs: FloatArray, tied: BoolArray) -> float:
    """The median absolute residual of the untied rows, as the quantile that it is among all."""
    level = (1 + np.average(tied, weights=sample.weights)) / 2
    return float(np.median(np.abs(sample.residuals(coefs)[~tied])) / ndtri((1 + level) / 2))


def is_flat_on_levels(sample: Sample, coefs: FloatArray) -> bool:
    """Whether the fit is one number, for a response of few values."""
    return bool(np.ptp(coefs @ sample.design) < 1e-9) and _are_few(len(np.unique(sample.y)), sample.n)
