"""Errors that allow for the rows whose propensity was truncated.

Weighting corrects the outcome model only in the share p / truncated p of such a row. In the rest the estimate
is that model's extrapolation, which no data check. It is taken to be off by the residuals' spread.
"""

import math
from dataclasses import replace

import numpy as np
import scipy.linalg

from statblitz._base.typing import FloatArray
from statblitz.causal._effect import Effect
from statblitz.causal._nuisance import arm_chances
from statblitz.causal._study import TOLERATED_SHARE, Study


def unchecked_shares(raw: FloatArray, kept: FloatArray) -> FloatArray | None:
    """Arms x rows, from the propensities before and after truncation; None if it moved too few to matter."""
    shares = np.clip(1 - arm_chances(raw) / arm_chances(kept), 0, 1)
    return shares if shares.any(axis=0).mean() > TOLERATED_SHARE else None


def residual_spread(study: Study, residuals: FloatArray) -> float:
    weights = study.row_weights * study.observed
    return float(scipy.linalg.norm(residuals * np.sqrt(weights / weights.sum()), check_finite=False))


def with_extrapolation(effect: Effect, bias: float) -> Effect:
    return replace(effect, stderr=math.hypot(effect.stderr, bias))
