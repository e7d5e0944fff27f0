"""Targeted maximum likelihood estimation of average effects."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import cache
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
from statblitz.causal._comparison import Comparison
from statblitz.causal._effect import Contrasts, Effect, corrected, effect_table, from_influence, gather
from statblitz.causal._extrapolation import with_extrapolation
from statblitz.causal._matching import matching_effect
from statblitz.causal._models import check_model
from statblitz.causal._nuisance import CrossFitter, as_scores, score_arms
from statblitz.causal._small_samples import Arms
from statblitz.causal._study import Study, share_moved
from statblitz.causal._unconfounded import UnconfoundedEstimator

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


class TMLE(UnconfoundedEstimator):
    """Average treatment effects that are consistent if either the outcome or the propensity model is right.

    The initial fit of the outcome is moved along a logistic path until it solves the equation of the
    efficient influence function, which also gives the standard errors. Estimates respect the bounds of y.

    Parameters
    ----------
    outcome_model : estimator, optional
        Of y on the treatment, which is its first column, and the covariates. A classifier suits y of 0 and 1.
        With over two arms, the first columns are an indicator for each but the control.
    propensity_model, missingness_model : estimator, optional
        Of the treatment on the covariates, and of whether y was observed on both. All three default to a
        `SuperLearner`, and get X as that class describes.
    cv : int or None, default=5
        The folds of cross-fitting. None turns it off, which is safe only with small parametric models.
    truncation : float or "auto", default="auto"
        Propensities are kept this far from 0 and 1. "auto" is ``5 / (sqrt(n) log(n))``, but at most a tenth
        of the rarest arm's share. Moving over 5% of them raises a `PositivityWarning`.
    outcome_bounds : (float, float), optional
        By default the observed range.
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    arms_ : tuple
        The labels, with the control first. With over two, each Effect below but the means is `Contrasts`.
    ate_, att_ : Effect
        The average effect, and that on the rows of the contrast's own arm.
    risk_ratio_, odds_ratio_ : Effect or None
        For y of 0 and 1; None if an arm's outcomes make the ratio 0 or infinite.
    means_ : tuple of Effect
        The mean outcome if everybody were in each arm.
    estimates_ : dict of Effect
        The average effect by "unadjusted", "plug_in", "ipw", "aipw", "matching" and "tmle". The plug-in has
        no valid error, nor has matching with groups, weights or missing outcomes, where it uses the observed
        rows. Over two arms have no matching.
        Under a cross-fitted propensity, the errors of IPW and matching include their distance from AIPW.
    epsilon_ : ndarray of shape (n_arms,)
        The fluctuation of each arm's logits.
    propensity_, scores_ : ndarray of shape (n_samples,) or (n_samples, n_arms)
        The truncated propensities, and the doubly robust scores, whose mean is ``ate_.estimate``. Over two
        arms have a column each, and the contrasts are differences of the scores. A row of weight 0 has NaN.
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
        sample_weight: ArrayLike | None = None,
        control: Any = None,
    ) -> Self:
        """Estimate the effects.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
            Covariates measured before treatment; they may hold text and missing values.
        y : array-like of shape (n_samples,)
            A missing outcome is taken to be missing at random given X and the treatment.
        treatment : array-like of shape (n_samples,)
            0 and 1, booleans, or the labels of up to 20 arms.
        groups : array-like of shape (n_samples,), optional
            Clusters of dependent rows. They stay whole in the folds, and are the units of the errors.
        propensity : float or array-like of shape (n_samples,), optional
            The probability of treatment where it is known, as in an experiment. For over two arms, a dict
            or a frame with each one's, by label.
        sample_weight : array-like of shape (n_samples,), optional
            Sampling weights. Averages are over the weighted population, and their scale does not matter.
        control : label, optional
            The arm with which the others are compared; by default the lowest, or the first category. Two
            arms that are named by text need it.
        """
        with self._unchanged_on_failure():
            for name in ("outcome_model", "propensity_model", "missingness_model"):
                if getattr(self, name) is not None:
                    check_model(name, getattr(self, name))
            study = self._read_study(
                X, y, treatment, groups, sample_weight, control, kind="arms", missing_outcomes=True
            )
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
        kept = self._truncate(raw, self.truncation, known is None)
        self.propensity_ = study.spread(kept)
        self._chances = self._arm_chances()
        if not study.observed.all():
            seen = fitter.means("missingness_model", self.missingness_model, 1.0 * study.observed, True)
            joint, floor = self._chances * np.minimum(seen, 1), self.truncation_ * study.observed.mean()
            moved = (joint < floor).any(axis=0) | (raw != kept).reshape(len(study), -1).any(axis=1)
            self.truncated_share_ = share_moved(moved, floor, "chances of being in an arm and observed")
            self._chances = np.maximum(joint, floor)

    def _own_chances(self) -> FloatArray:
        return self._study.of_own_arm(self._chances)

    def _clever(self) -> FloatArray:
        study = self._study
        return ((study.treatment == np.arange(len(study.arms))[:, None]) & study.observed) / self._chances

    def _contrasts(self, effect: Callable[[int], Effect]) -> Any:
        return gather(self.arms_, [effect(arm) for arm in range(1, len(self.arms_))])

    def _effect(
        self, arm: int, estimate: float, influence: FloatArray, loads: Any = 1.0, ratio: bool = False
    ) -> Effect:
        """Of an arm against the control."""
        study = self._study
        found = from_influence(estimate, influence, study.units, study.row_weights, ratio)
        return corrected(
            found, Arms(study, self._representer(arm, 0)), loads * study.row_weights / len(study)
        )

    def _extrapolated(self, effect: Effect, loads: dict[int, Any]) -> Effect:
        """``loads`` are the factors of each arm's outcomes in the estimate."""
        doubts = [(load, self._doubts(arm)) for arm, load in loads.items()]
        return with_extrapolation(effect, sum(self._study.mean(a * b) for a, b in doubts if b is not None))

    def _target(self, initial: FloatArray, low: float, span: float) -> None:
        """``initial`` has a row for each arm, on the scale on which y runs from 0 to 1."""
        study, clever, weights = self._study, self._clever(), self._study.row_weights
        y = np.nan_to_num((study.y - low) / (span or 1))

        def targeted(arms: Sequence[int], tilt: Any = 1.0) -> tuple[FloatArray, FloatArray, FloatArray]:
            pairs = [fluctuate(initial[arm], y, clever[arm] * tilt * weights) for arm in arms]
            fits, steps = map(np.array, zip(*pairs, strict=True))
            return fits, clever[list(arms)] * tilt * (y - fits), steps

        def mean_of(arm: int) -> Effect:
            found = from_influence(low + span * means[arm], scores[arm], study.units, weights)
            found = corrected(found, Arms(study, clever[arm]), weights / len(y), sides=(1,))
            return self._extrapolated(found, {arm: 1})

        def on_own_arm(arm: int) -> Effect:
            # Averaging over the arm's rows themselves solves the propensity's part of the equation.
            inside, chance = study.treatment == arm, self._arm_chances()[arm]
            fits, corrections, _ = targeted((0, arm), chance)
            effects, share = fits[1] - fits[0], study.mean(inside)
            att = study.mean(inside * effects) / share
            influence = (inside * (effects - att) + corrections[1] - corrections[0]) / share
            found = self._effect(arm, span * att, span * influence, chance / share)
            return self._extrapolated(found, {0: chance / share})

        def ratios(values: FloatArray, slopes: FloatArray) -> Any:
            """``slopes`` are those of the values' logarithms in the risks."""

            def ratio(k: int) -> Effect:
                influence = slopes[k] * scores[k] - slopes[0] * scores[0]
                found = self._effect(k, values[k] / values[0], influence, ratio=True)
                return self._extrapolated(found, {0: slopes[0], k: slopes[k]})

            return self._contrasts(ratio)

        def difference(k: int) -> Effect:
            found = self._effect(k, span * (means[k] - means[0]), scores[k] - scores[0])
            return self._extrapolated(found, {0: 1, k: 1})

        fits, corrections, self.epsilon_ = targeted(range(len(initial)))
        scores, means = span * (fits + corrections), np.average(fits, axis=1, weights=study.weights)
        self.scores_ = study.spread(as_scores(scores + low * (len(scores) > 2)))
        self._residuals = span * study.observed * (y - study.of_own_arm(fits))
        self.ate_ = self._contrasts(difference)
        self.means_, self.att_ = tuple(map(mean_of, range(len(fits)))), self._contrasts(on_own_arm)

        self.risk_ratio_ = self.odds_ratio_ = None
        if study.is_binary and np.all((risks := low + span * means) > 1e-9):
            self.risk_ratio_ = ratios(risks, 1 / risks)
            if np.all(risks < 1 - 1e-9):
                self.odds_ratio_ = ratios(risks / (1 - risks), 1 / (risks * (1 - risks)))

    def _simpler_estimates(self, initial: FloatArray) -> dict[str, Any]:
        study, seen, clever = self._study, self._study.observed, self._clever()
        y, scores = (
            np.nan_to_num(study.y - np.nanmean(study.y)),
            score_arms(study.y, study.treatment, initial, self._chances)[0],
        )

        def weighted_difference(arm: int, weights: FloatArray) -> Effect:
            weights = weights[[0, arm]] / np.average(weights[[0, arm]], 1, study.weights, keepdims=True)
            means = np.average(weights * y, 1, study.weights)
            influence, loads = (
                [-1, 1] @ (weights * (y - means[:, None])),
                weights.sum(axis=0) * self._own_chances(),
            )
            return self._effect(arm, means[1] - means[0], influence, loads)

        @cache
        def aipw(arm: int) -> Effect:
            return Comparison(
                study, scores[arm] - scores[0], self._representer(arm, 0), doubts=self._doubts(arm, 0)
            ).mean()

        def with_bias(arm: int, effect: Effect) -> Effect:
            """A learnt propensity is shrunk, and only the doubly robust estimates are free of that bias."""
            if self._prognosis is None or self.cv is None:
                return effect
            return dataclasses.replace(
                effect, stderr=math.hypot(effect.stderr, effect.estimate - aipw(arm).estimate)
            )

        def matching(arm: int) -> Effect:
            propensity, weights = self._arm_chances()[arm], study.row_weights
            found = matching_effect(study.y[seen], study.treated[seen], propensity[seen], weights[seen])
            if study.groups is not None or study.weights is not None or not seen.all():
                return dataclasses.replace(found, stderr=math.nan)
            return with_bias(arm, corrected(found, Arms(study, self._representer(arm, 0)), 1 / len(y)))

        methods: dict[str, Callable[[int], Effect]] = {
            "unadjusted": lambda arm: weighted_difference(arm, 1.0 * (clever > 0)),
            "plug_in": lambda arm: Effect(study.mean(initial[arm] - initial[0]), math.nan, aipw(arm).df),
            "ipw": lambda arm: with_bias(arm, weighted_difference(arm, clever)),
            "aipw": aipw,
        }
        methods |= {"matching": matching} if len(study.arms) == 2 else {}
        return {name: self._contrasts(method) for name, method in methods.items()}

    def summary(self) -> Summary:
        """All the estimates with their 95% intervals, and the truncation, as text."""
        check_is_fitted(self)
        found = {f"ATE, {name}": effect for name, effect in self.estimates_.items()}
        found |= {"ATT": self.att_, "risk ratio": self.risk_ratio_, "odds ratio": self.odds_ratio_}
        rows: dict[str, Effect] = {}
        for name, each in found.items():
            if isinstance(each, Contrasts):
                rows |= {f"{name}: {term}": effect for term, effect in zip(each._terms(), each, strict=True)}
            elif each is not None:
                rows[name] = each
        line = f"{self.truncated_share_:.1%} of rows truncated at {self.truncation_:.3g}"
        figures = {"truncation": self.truncation_, "truncated_share": self.truncated_share_}
        return Summary(effect_table("term", list(rows), list(rows.values()))).extended([line], figures)
