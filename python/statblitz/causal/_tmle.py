"""Targeted maximum likelihood estimation of average effects."""

import dataclasses
import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.utils.validation import check_is_fitted

from statblitz._base.parameters import check_generator
from statblitz._base.results import Summary
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._input import check_vector
from statblitz._storage import TrainingData
from statblitz.causal._effect import Effect, corrected, effect_table, from_influence, mean_effect
from statblitz.causal._matching import matching_effect
from statblitz.causal._models import check_model
from statblitz.causal._nuisance import CrossFitter, doubly_robust_scores
from statblitz.causal._scored import ScoredEstimator
from statblitz.causal._study import Study, share_moved, truncate

#: Initial fits are kept this far inside the outcome's range, so that they have logits.
_MARGIN = 5e-4
_LARGEST_STEP = 40.0


def fluctuate(initial: FloatArray, y: FloatArray, clever: FloatArray) -> tuple[FloatArray, float]:
    """Moves the logits of ``initial`` by the step that solves sum(clever * (y - fit)) = 0.

    This is the logistic fluctuation with the clever covariate as the weight. The sum falls with the step, so
    its root is found to rounding, and a second round would not move it.
    """
    logits, rows = logit(initial), clever > 0
    weights, offsets, total = clever[rows], logits[rows], clever[rows] @ y[rows]

    def score(step: float) -> float:
        return float(total - weights @ expit(offsets + step))

    if score(-_LARGEST_STEP) <= 0 or score(_LARGEST_STEP) >= 0:  # every outcome is at one bound
        step = _LARGEST_STEP if total > 0.5 * weights.sum() else -_LARGEST_STEP
    else:
        step = brentq(score, -_LARGEST_STEP, _LARGEST_STEP, xtol=1e-14)
    return expit(logits + step), step


class TMLE(ScoredEstimator):
    """Average treatment effects that are consistent if either the outcome or the propensity model is right.

    The initial fit of the outcome is moved along a logistic path until it solves the equation of the
    efficient influence function, which also gives the standard errors. Estimates respect the bounds of y.

    Parameters
    ----------
    outcome_model : estimator, optional
        Of y on the treatment, which is its first column, and the covariates. A classifier suits y of 0 and 1.
    propensity_model, missingness_model : estimator, optional
        Of the treatment on the covariates, and of whether y was observed on both. All three default to a
        `SuperLearner`, and get X as that class describes.
    cv : int or None, default=5
        The folds of cross-fitting. None turns it off, which is safe only with small parametric models.
    truncation : float or "auto", default="auto"
        Propensities are kept this far from 0 and 1. "auto" is ``5 / (sqrt(n) log(n))``, but at most a tenth
        of the rarer arm's share. Moving over 5% of them raises a `PositivityWarning`.
    outcome_bounds : (float, float), optional
        By default the observed range.
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    ate_, att_ : Effect
        The average effect, and that on the treated.
    risk_ratio_, odds_ratio_ : Effect or None
        For y of 0 and 1; None if an arm's outcomes make the ratio 0 or infinite.
    means_ : (Effect, Effect)
        The mean outcome if nobody were treated, and if everybody were.
    estimates_ : dict of Effect
        The average effect by "unadjusted", "plug_in", "ipw", "aipw", "matching" and "tmle". The plug-in has
        no valid error, nor has matching with groups or missing outcomes, where it uses the observed rows.
        Under a cross-fitted propensity, the errors of IPW and matching include their distance from AIPW.
    epsilon_ : ndarray of shape (2,)
        The fluctuation of the controls' and the treated's logits.
    propensity_, scores_ : ndarray of shape (n_samples,)
        The truncated propensities, and the doubly robust scores, whose mean is ``ate_.estimate``.
    truncation_, truncated_share_ : float
        The bound that was used, and the share of rows that it moved.
    categories_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import TMLE
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((500, 3))
    >>> treated = rng.random(500) < 0.2 + 0.6 * X[:, 0]
    >>> y = 5 * X[:, 0] + 2 * treated + rng.normal(size=500) / 4
    >>> tmle = TMLE(random_state=0).fit(X, y, treatment=treated)
    >>> round(tmle.estimates_["unadjusted"].estimate), round(tmle.ate_.estimate)
    (3, 2)
    """

    _chances = TrainingData[FloatArray]()

    def __init__(
        self,
        outcome_model: Any = None,
        propensity_model: Any = None,
        *,
        missingness_model: Any = None,
        cv: int | None = 5,
        truncation: float | str = "auto",
        outcome_bounds: tuple[float, float] | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.outcome_model = outcome_model
        self.propensity_model = propensity_model
        self.missingness_model = missingness_model
        self.cv = cv
        self.truncation = truncation
        self.outcome_bounds = outcome_bounds
        self.random_state = random_state

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        *,
        treatment: ArrayLike,
        groups: ArrayLike | None = None,
        propensity: ArrayLike | None = None,
    ) -> Self:
        """Estimate the effects.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
            Covariates measured before treatment; they may hold text and missing values.
        y : array-like of shape (n_samples,)
            A missing outcome is taken to be missing at random given X and the treatment.
        treatment : array-like of shape (n_samples,)
            0 and 1, or booleans.
        groups : array-like of shape (n_samples,), optional
            Clusters of dependent rows. They stay whole in the folds, and are the units of the errors.
        propensity : float or array-like of shape (n_samples,), optional
            The probability of treatment where it is known, as in an experiment.
        """
        with self._unchanged_on_failure():
            for name in ("outcome_model", "propensity_model", "missingness_model"):
                if getattr(self, name) is not None:
                    check_model(name, getattr(self, name))
            study = self._read_study(X, y, treatment, groups, missing_outcomes=True)
            low, span = self._bounds(study)
            fitter = CrossFitter(
                study, X, self.cv, check_generator(self.random_state), self._treatment_name(treatment)
            )
            self._fit_chances(fitter, propensity)
            initial = fitter.means("outcome_model", self.outcome_model, study.y, True)
            self._prognosis = initial.mean(axis=0) if propensity is None else None
            self._target(np.clip((initial - low) / (span or 1), _MARGIN, 1 - _MARGIN), low, span)
            self.estimates_ = self._simpler_estimates(initial) | {"tmle": self.ate_}
        return self

    def _bounds(self, study: Study) -> tuple[float, float]:
        least, most = float(np.nanmin(study.y)), float(np.nanmax(study.y))
        if self.outcome_bounds is None:
            return least, most - least
        low, high = check_vector(self.outcome_bounds, "outcome_bounds", 2).tolist()
        if low > least or high < most:
            raise ValueError(f"outcome_bounds must contain y, which runs from {least:g} to {most:g}.")
        return low, high - low

    def _fit_chances(self, fitter: CrossFitter, known: ArrayLike | None) -> None:
        study, raw = self._study, fitter.propensity(self.propensity_model, known)
        self.propensity_, self.truncation_, self.truncated_share_ = truncate(
            raw, self.truncation, study.treated
        )
        self._chances = np.stack([1 - self.propensity_, self.propensity_])
        if not study.observed.all():
            seen = fitter.means("missingness_model", self.missingness_model, 1.0 * study.observed, True)
            joint, floor = self._chances * np.minimum(seen, 1), self.truncation_ * study.observed.mean()
            moved = (joint < floor).any(axis=0) | (raw != self.propensity_)
            self.truncated_share_ = share_moved(moved, floor, "chances of being in an arm and observed")
            self._chances = np.maximum(joint, floor)

    def _own_chances(self) -> FloatArray:
        return np.where(self._study.treated, self._chances[1], self._chances[0])

    def _clever(self) -> FloatArray:
        study = self._study
        return (np.stack([~study.treated, study.treated]) & study.observed) / self._chances

    def _target(self, initial: FloatArray, low: float, span: float) -> None:
        """``initial`` has a row for each arm, on the scale on which y runs from 0 to 1."""
        study, units, clever, arms = self._study, self._study.units, self._clever(), self._arms()
        y = np.nan_to_num((study.y - low) / (span or 1))

        def targeted(weights: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
            fits, steps = zip(*(fluctuate(initial[arm], y, weights[arm]) for arm in (0, 1)), strict=True)
            return np.array(fits), weights * (y - np.array(fits)), np.array(steps)

        def effect(
            estimate: float, influence: FloatArray, weights: Any = 1.0, ratio: bool = False, **more: Any
        ) -> Effect:
            return corrected(
                from_influence(estimate, influence, units, ratio), arms, weights / len(y), **more
            )

        fits, corrections, self.epsilon_ = targeted(clever)
        scores, means = fits + corrections, fits.mean(axis=1)
        self.scores_ = span * (scores[1] - scores[0])
        self.ate_ = effect(span * (means[1] - means[0]), self.scores_)
        self.means_ = tuple(effect(low + span * means[a], span * scores[a], sides=(a,)) for a in (0, 1))

        self.risk_ratio_ = self.odds_ratio_ = None
        risks, influence = low + span * means, span * scores
        if study.is_binary and np.all(risks > 1e-9):
            self.risk_ratio_ = effect(risks[1] / risks[0], [-1, 1] / risks @ influence, ratio=True)
            if np.all(risks < 1 - 1e-9):
                odds, slopes = risks / (1 - risks), [-1, 1] / (risks * (1 - risks))
                self.odds_ratio_ = effect(odds[1] / odds[0], slopes @ influence, ratio=True)

        # Averaging over the treated rows themselves solves the propensity's part of the equation.
        fits, corrections, _ = targeted(clever * self.propensity_)
        effects = fits[1] - fits[0]
        att = effects[study.treated].mean()
        influence = (study.treated * (effects - att) + corrections[1] - corrections[0]) / study.treated.mean()
        self.att_ = effect(span * att, span * influence, self.propensity_ / study.treated.mean())

    def _simpler_estimates(self, initial: FloatArray) -> dict[str, Effect]:
        study, units, seen, arms = self._study, self._study.units, self._study.observed, self._arms()
        y = np.nan_to_num(study.y - np.nanmean(study.y))

        def weighted_difference(weights: FloatArray) -> Effect:
            weights = weights / weights.mean(axis=1, keepdims=True)
            means = weights @ y / len(y)
            found = from_influence(means[1] - means[0], [-1, 1] @ (weights * (y - means[:, None])), units)
            return corrected(found, arms, weights.sum(axis=0) * self._own_chances() / len(y))

        matching = matching_effect(study.y[seen], study.treated[seen], self.propensity_[seen])
        if study.groups is not None or not seen.all():
            matching = dataclasses.replace(matching, stderr=math.nan)
        aipw = mean_effect(doubly_robust_scores(study.y, study.treated, initial, self._chances), units, arms)

        def with_bias(effect: Effect) -> Effect:
            """A learnt propensity is shrunk, and only the doubly robust estimates are free of that bias."""
            if self._prognosis is None or self.cv is None:
                return effect
            return dataclasses.replace(
                effect, stderr=math.hypot(effect.stderr, effect.estimate - aipw.estimate)
            )

        return {
            "unadjusted": weighted_difference(1.0 * (self._clever() > 0)),
            "plug_in": Effect(float(np.mean(initial[1] - initial[0])), math.nan, self.ate_.df),
            "ipw": with_bias(weighted_difference(self._clever())),
            "aipw": aipw,
            "matching": with_bias(corrected(matching, arms, 1 / len(y))),
        }

    def summary(self) -> Summary:
        """All the estimates with their 95% intervals, and the truncation, as text."""
        check_is_fitted(self)
        rows = {f"ATE, {name}": effect for name, effect in self.estimates_.items()}
        others = {"ATT": self.att_, "risk ratio": self.risk_ratio_, "odds ratio": self.odds_ratio_}
        rows |= {name: effect for name, effect in others.items() if effect is not None}
        line = f"{self.truncated_share_:.1%} of rows truncated at {self.truncation_:.3g}"
        figures = {"truncation": self.truncation_, "truncated_share": self.truncated_share_}
        return Summary(effect_table("term", list(rows), list(rows.values()))).extended([line], figures)
