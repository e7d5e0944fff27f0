"""One arm against another, or one more unit of a dose: the rows' scores, and their averages."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from statblitz._base.typing import FloatArray, IntArray
from statblitz.causal._effect import Effect, corrected, from_influence
from statblitz.causal._extrapolation import with_extrapolation
from statblitz.causal._small_samples import Arms
from statblitz.causal._study import Study

Rows = IntArray | slice


def arm_representer(study: Study, chances: FloatArray, arm: Any = 1, base: Any = 0) -> FloatArray:
    """``chances`` are those of each row's being in its arm and observed."""
    return (1.0 * (study.treatment == arm) - (study.treatment == base)) * study.observed / chances


@dataclass(frozen=True)
class Comparison:
    """A score is a predicted effect plus ``representer`` times the outcome's residual.

    The Riesz representer is the signed inverse propensity, or a dose's residual over its variance.
    """

    study: Study
    scores: FloatArray
    representer: FloatArray
    corrects_small_samples: bool = True
    #: Under an instrument, the representer times the treatment's residual. Its mean is 1, but only by chance
    #: if the instrument is weak.
    uptake: FloatArray | None = None
    #: How far extrapolation may have moved each score.
    doubts: FloatArray | None = None

    @property
    def arms(self) -> Arms | None:
        return Arms(self.study, self.representer) if self.corrects_small_samples else None

    def effect(
        self, estimate: float, influence: FloatArray, loads: Any = 1.0, rows: Rows = slice(None)
    ) -> Effect:
        """``influence`` is that of the ``rows``, and ``loads`` are the factors of their scores in it."""
        weights = self.study.row_weights[rows]
        effect, arms = from_influence(estimate, influence, self.study.units[rows], weights), self.arms
        shares = loads * weights / weights.sum()
        effect = corrected(effect, arms, shares, rows=rows) if arms else effect
        return effect if self.doubts is None else with_extrapolation(effect, shares @ self.doubts[rows])

    def mean(self, rows: Rows = slice(None)) -> Effect:
        scores = self.scores[rows]
        effect = self.effect(
            float(np.average(scores, weights=self.study.row_weights[rows])), scores, rows=rows
        )
        return effect if self.uptake is None else self._inverted(effect, scores, self.uptake[rows], rows)

    def _inverted(self, effect: Effect, influence: FloatArray, uptake: FloatArray, rows: Rows) -> Effect:
        """If the effect is d above the estimate, ``influence - d * uptake`` has a mean of 0."""
        if not effect.stderr > 0:
            return effect
        units, weights = self.study.units[rows], self.study.row_weights[rows]
        below, at, above = (
            from_influence(0, influence / effect.stderr - u * uptake, units, weights).stderr ** 2
            for u in (-1, 0, 1)
        )
        # The error may have been widened for few units, which bears on every term, or for few events, which
        # bears only on the outcome's. Few units at most double the variance.
        terms = np.array([at, (above - below) / 2, (above + below) / 2 - at])
        terms *= min(1 / at, 2) if at > 0 else 1
        terms[0] = 1
        constant, slope, curve = terms / max(float(np.average(uptake, weights=weights)), 1e-9) ** 2
        return replace(effect, variance_terms=(float(constant), float(slope), float(curve)))

    def tilted_mean(self, residuals: FloatArray, tilt: FloatArray, seen: FloatArray, rows: Rows) -> Effect:
        """The average effect where the covariates' density is multiplied by ``tilt``.

        ``seen`` is what each row shows of its tilt, as being treated shows the propensity. Averaging the
        predicted effects by it allows for the error of an estimated tilt.
        """
        corrections = (self.representer * residuals)[rows]
        effects, tilt, seen = self.scores[rows] - corrections, tilt[rows], seen[rows]
        weights = self.study.row_weights[rows]
        if not (size := np.average(seen, weights=weights)) > 0:
            raise ValueError("subgroup has no rows of that population.")
        estimate = float(np.average(seen * effects + tilt * corrections, weights=weights) / size)
        influence = (seen * (effects - estimate) + tilt * corrections) / size
        effect = self.effect(estimate, influence, tilt / size, rows)
        return effect if self.uptake is None else self._inverted(effect, influence, seen / size, rows)
