"""Taking what the covariates predict out of the outcome and the treatment."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_choice, check_float, check_int
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._base.warnings import warn
from statblitz.causal._design import safe_scale
from statblitz.causal._determined import refuse_determined
from statblitz.causal._extrapolation import residual_spread
from statblitz.causal._nuisance import CrossFitter, arm_chances, as_scores, known_propensity, score_arms
from statblitz.causal._scored import ScoredEstimator
from statblitz.causal._stacks import FOLDS, OutOfBag
from statblitz.causal._study import TOLERATED_SHARE, PositivityWarning, Study, auto_truncation

#: As shares of a dose's mean variance: the least that is divided by, and one that counts as none.
_LEAST_VARIANCE, _NO_VARIANCE = 0.2, 0.02


class Centring:
    """Predicts by the user's models, cross-fitted, or without one by the default stacks."""

    def __init__(
        self,
        study: Study,
        X: MatrixLike | None,
        n_trees: int,
        rng: np.random.Generator,
        n_jobs: int | None,
        cv: Any = FOLDS,
    ) -> None:
        self.study, self.X, self.n_trees, self.rng, self.n_jobs, self.cv = study, X, n_trees, rng, n_jobs, cv

    @cached_property
    def stacks(self) -> OutOfBag:
        if self.cv is None:
            raise ValueError("cv=None needs both models to be given, since the default ones are flexible.")
        return OutOfBag(self.study, self.n_trees, self.rng, self.n_jobs, check_int("cv", self.cv, 2))

    @cached_property
    def fitter(self) -> CrossFitter:
        return CrossFitter(self.study, self.X, self.cv, self.rng)

    def expected(self, name: str, model: Any, values: Any, n_arms: int = 0) -> FloatArray:
        """As `OutOfBag.expected`."""
        if model is None:
            return self.stacks.expected(values, n_arms)
        return self.fitter.expected(name, model, values, n_arms)

    def propensity(self, name: str, model: Any, known: ArrayLike | None) -> FloatArray:
        if known is not None:
            return known_propensity(known, self.study, name, model)
        return self.expected(name, model, self.study.treatment, len(self.study.arms))

    def outcome(self, model: Any) -> tuple[FloatArray, FloatArray]:
        """The predictions and the residuals."""
        y = self.study.y
        expected = self.expected("outcome_model", model, y)
        return expected, y - expected if np.ptp(y) else np.zeros(len(y))


def treatment_residuals(study: Study, expected: FloatArray) -> FloatArray:
    """Rows x slopes: of a dose, or of each arm but the control."""
    if expected.ndim == 1:
        return (study.treatment - expected)[:, None]
    return (study.treatment[:, None] == np.arange(1, len(study.arms))) - expected[:, 1:]


class CentredEstimator(ScoredEstimator):
    outcome_model: Any
    truncation: float | str
    n_jobs: int | None

    def _centre(
        self, centring: Centring, parameter: str, known: ArrayLike | None, name: str = "treatment"
    ) -> tuple[FloatArray, FloatArray]:
        """The residuals of the outcome, and of the study's treatment by the model in ``parameter``."""
        study = self._study
        propensity = centring.propensity(parameter, getattr(self, parameter), known)
        if not study.arms or name == "instrument":
            refuse_determined(study, 1.0 * study.treatment, study.treatment - propensity, name, self.n_jobs)
        if study.arms:
            propensity = self._truncate(propensity, self.truncation, known is None)
        else:
            self._fit_variances(centring.stacks, study.treatment - propensity, name)
        self.propensity_ = study.spread(propensity)
        expected, residuals = centring.outcome(self.outcome_model)
        self._prognosis = expected if known is None else None
        return residuals, treatment_residuals(study, propensity)

    def _fit_variances(self, stacks: OutOfBag, residuals: FloatArray, name: str) -> None:
        if isinstance(self.truncation, str):
            check_choice("truncation", self.truncation, ["auto"])
            # The variance of an arm at the bound, over that of a coin.
            self.truncation_ = min(_LEAST_VARIANCE, 4 * auto_truncation(self._study))
        else:
            self.truncation_ = check_float("truncation", self.truncation, 1e-12, below=0.5)
        shares = stacks.variance(residuals)
        self.truncated_share_ = float(np.mean(shares < self.truncation_))
        self._variances = np.maximum(shares, self.truncation_)
        # No data check a part of a truncated row's slope. It may be off by the noise for each typical dose.
        # Near the bound, some of a residual is the error of the predicted dose, which checks nothing either.
        is_thin = shares < 2 * self.truncation_
        unchecked = is_thin * np.minimum(1 - (shares - self.truncation_ / 4) / self._variances, 1)
        by_arm = np.array([np.zeros(len(shares)), unchecked / residual_spread(self._study, residuals)])
        self._unchecked = by_arm if is_thin.mean() > TOLERATED_SHARE else None
        if (fixed := np.mean(shares < _NO_VARIANCE)) > TOLERATED_SHARE:
            warn(
                f"Positivity is in doubt: in {fixed:.1%} of the rows, {name} hardly varies among like rows, "
                "so the estimate extrapolates to them. Restrict the data to where it varies.",
                PositivityWarning,
            )

    def _score(self, residuals: FloatArray, w: FloatArray, effects: FloatArray) -> None:
        """``w`` and ``effects`` are rows x slopes."""
        study = self._study
        if not study.arms:
            self._score_slope(
                residuals, w[:, 0], effects[:, 0], w[:, 0] / safe_scale(w[:, 0]) / self._variances
            )
            return
        chances = arm_chances(study.own(self.propensity_))
        means = np.vstack([np.zeros(len(study)), effects.T])
        means -= np.sum(chances * means, axis=0)
        scores, left = score_arms(residuals, study.treatment, means, chances)
        self._set_scores(as_scores(scores + (study.y - residuals) * (len(scores) > 2)), left)

    def _score_slope(
        self, y: FloatArray, w: FloatArray, effects: FloatArray, representer: FloatArray
    ) -> None:
        """The representer is scaled to undo a constant error of ``effects``, which is then taken out."""
        study = self._study
        self._slope_representer = representer = representer / study.mean(representer * w)
        effects = effects + study.mean(representer * (y - w * effects))
        self._set_scores(effects + representer * (y - w * effects), y - w * effects)
