"""Errors that allow for poor overlap, where the estimate is the outcome model's extrapolation.

Weighting corrects that model only in the share p / truncated p of a row whose propensity was truncated. No
data check the rest, which is taken to be off by the residuals' spread.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from statblitz._base.typing import FloatArray, IntArray
from statblitz.causal._effect import Effect
from statblitz.causal._nuisance import arm_chances
from statblitz.causal._study import TOLERATED_SHARE, Study

#: By how much the mean inverse propensities of two arms may together fall short of 1 each.
_TOLERATED_SHORTFALL = 0.2


def unchecked_shares(raw: FloatArray, kept: FloatArray) -> FloatArray | None:
    """Arms x rows, from the propensities before and after truncation; None if it moved too few to matter."""
    shares = np.clip(1 - arm_chances(raw) / arm_chances(kept), 0, 1)
    return shares if shares.any(axis=0).mean() > TOLERATED_SHARE else None


def residual_spread(study: Study, residuals: FloatArray) -> float:
    weights = study.row_weights * study.observed
    return float(scipy.linalg.norm(residuals * np.sqrt(weights / weights.sum()), check_finite=False))


def with_extrapolation(effect: Effect, bias: float) -> Effect:
    return replace(effect, stderr=math.hypot(effect.stderr, bias))


@dataclass(frozen=True)
class ErrorFloor:
    """The least error that an average effect can have, for where the scores do not show theirs.

    Rows that go against an extreme propensity carry most of the scores' variance, and a sample may hold none.
    Its inverse propensities then fall short of the population, and the outcome model fills in for the rest
    with an error that all rows share. But under even noise no average is more precise than that weighted by
    p (1 - p), the slope on the treatment's residual (Crump and others 2006).
    """

    study: Study
    #: Arms x rows.
    chances: FloatArray
    arms: tuple[int, int]
    residuals: FloatArray

    def raised(self, effect: Effect, rows: IntArray | slice = slice(None), factor: float = 1.0) -> Effect:
        """``effect`` is an average over the ``rows``, of the differences times at least ``factor``."""
        study, weights = self.study, self.study.row_weights[rows]
        seen = (np.isin(study.treatment, self.arms) & study.observed)[rows]
        own, both = study.of_own_arm(self.chances)[rows], self.chances[list(self.arms)].sum(axis=0)[rows]
        if 2 - np.average(seen / own, weights=weights) <= _TOLERATED_SHORTFALL or not seen.any():
            return effect
        offsets = seen * (1 - own / both)
        slope_error = np.linalg.norm(weights * offsets) / (weights @ offsets**2)
        least = float(factor * residual_spread(study, self.residuals) * slope_error)
        return replace(effect, stderr=least) if least > effect.stderr else effect
