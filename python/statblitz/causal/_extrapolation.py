"""Errors that allow for the part of the population that an arm's weighted rows do not stand for.

There the estimate is the outcome model's extrapolation, which no data check. It is taken to be off by the
residuals' spread.
"""

import math
from dataclasses import replace

import numpy as np
import scipy.linalg

from statblitz._base.typing import FloatArray
from statblitz.causal._effect import Effect, standard_error
from statblitz.causal._nuisance import arm_chances
from statblitz.causal._study import TOLERATED_SHARE, Study

#: The rows that an arm lacks are the farthest from its own, so the model is taken to be further off there.
_FAR_ROWS = 1.5


def unchecked_shares(raw: FloatArray, kept: FloatArray) -> FloatArray | None:
    """Arms x rows; None if truncation moved too few to matter. It leaves p / truncated p of a row checked."""
    shares = np.clip(1 - arm_chances(raw) / arm_chances(kept), 0, 1)
    return shares if shares.any(axis=0).mean() > TOLERATED_SHARE else None


def with_shortfall(shares: FloatArray | None, kept: FloatArray, study: Study) -> FloatArray | None:
    """Raises the unchecked shares to what each arm's inverse propensities lack of a mean of 1.

    A learnt propensity is smoothed, so it can stay clear of truncation where an arm has no rows at all. A
    shortfall counts if it is beyond its standard error, and is laid on the rows by their inverse propensity.
    """
    inverse, weights = 1 / arm_chances(kept), study.row_weights / study.row_weights.sum()
    known = np.zeros(inverse.shape) if shares is None else shares
    more = np.zeros(len(inverse))
    for arm, own in enumerate(inverse):
        lacking = 1 - own * (study.treatment == arm)
        shortfall = weights @ lacking
        if shortfall > max(TOLERATED_SHARE, standard_error(weights * (lacking - shortfall), study.units)[0]):
            more[arm] = _FAR_ROWS * max(shortfall - weights @ known[arm], 0) / (weights @ own)
    return known + more[:, None] * inverse if more.any() else shares


def residual_spread(study: Study, residuals: FloatArray) -> float:
    weights = study.row_weights * study.observed
    return float(scipy.linalg.norm(residuals * np.sqrt(weights / weights.sum()), check_finite=False))


def with_extrapolation(effect: Effect, bias: float) -> Effect:
    return replace(effect, stderr=math.hypot(effect.stderr, bias))
