"""The questions for estimators that assume no hidden confounder, and not an instrument."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from statblitz._base.parameters import check_generator, check_int, draw_seed
from statblitz._base.typing import FloatArray, RandomStateLike
from statblitz._input import check_vector
from statblitz.causal._centring import Centring, treatment_residuals
from statblitz.causal._covariates import may_go_by_name
from statblitz.causal._design import safe_scale
from statblitz.causal._distribution import DistributionalEffect, compare_distributions
from statblitz.causal._nuisance import arm_chances
from statblitz.causal._scored import ComparingEstimator, ScoredEstimator
from statblitz.causal._sensitivity import Sensitivity, Strength, bound_bias, estimated_benchmark
from statblitz.causal._stacks import FOLDS
from statblitz.causal._study import Study, auto_truncation

_TREES = 200


class SensitiveEstimator(ComparingEstimator):
    outcome_model: Any
    _treatment_parameter = "propensity_model"

    def sensitivity(
        self,
        benchmarks: Any = None,
        *,
        multiples: ArrayLike = 1.0,
        strength: ArrayLike | None = None,
        level: float = 0.95,
        arm: Any = None,
        random_state: RandomStateLike = None,
    ) -> Sensitivity:
        """How strong a hidden confounder must be to explain ``ate_`` away, and bounds under given ones.

        Parameters
        ----------
        benchmarks : name, position or list of them, optional
            For each of these columns, bounds under a confounder as strong as it is. A list within the list
            takes its columns together. Each costs a fit of the outcome and the treatment without it.
        multiples : float or array-like, default=1
            How many times as strong as each benchmark the confounder is.
        strength : (float, float), optional
            Bounds under a confounder with this ``outcome_share`` and ``treatment_share``; see `Sensitivity`.
        level : float, default=0.95
        arm : label, optional
            Of several arms, the one to compare with the control.
        random_state : int, Generator or RandomState, optional
        """
        check_is_fitted(self)
        number, factors = self._arm(arm), check_vector(np.atleast_1d(multiples), "multiples")
        comparison, residuals = self._comparison(number, 0), self._kept_residuals()
        if not len(factors) or factors.min() <= 0:
            raise ValueError(f"multiples must hold positive numbers, got {multiples!r}.")
        if benchmarks is None and factors.tolist() != [1]:
            raise ValueError(f"multiples={multiples!r} would have no effect without benchmarks.")
        strengths = []
        if strength is not None:
            shares = check_vector(strength, "strength", 2)
            if shares.min() < 0 or shares.max() >= 1:
                raise ValueError(f"strength must hold two shares, from 0 to below 1, got {strength!r}.")
            strengths.append(Strength("given", *shares.tolist()))
        seed = draw_seed(check_generator(random_state))
        if benchmarks is not None:
            listed = (
                benchmarks if isinstance(benchmarks, list | tuple) or np.ndim(benchmarks) else [benchmarks]
            )
            sets = [self._positions(item, "benchmarks") for item in listed]
            whole, *parts = (self._unexplained(columns, number, seed) for columns in ([], *sets))
            for (columns, part), factor in itertools.product(zip(sets, parts, strict=True), factors.tolist()):
                name = " and ".join(str(self._study.names[j]) for j in columns)
                strengths.append(estimated_benchmark(name, whole, part, factor, self._study, level))
        return bound_bias(comparison, residuals, strengths, level)

    def _unexplained(self, hidden: list[int], arm: int, seed: int) -> FloatArray:
        """Without some columns: the rows' terms in the mean squares of the residuals and the representer."""
        study = self._study
        if hidden:
            matrix = study.matrix.copy()
            matrix[:, hidden] = 0
            study = replace(study, matrix=matrix)
        # The frame is not kept, so the default stacks stand in for a model that may need it.
        outcome, treatment = (
            None if model is None or may_go_by_name(model, study.names) else model
            for model in (self.outcome_model, getattr(self, self._treatment_parameter))
        )
        cv = getattr(self, "cv", FOLDS)
        cv = cv or (FOLDS if outcome is None or treatment is None else None)

        def centring(study: Study) -> Centring:
            return Centring(study, None, _TREES, np.random.default_rng(seed), getattr(self, "n_jobs", 1), cv)

        expected = centring(study).propensity(self._treatment_parameter, treatment, None)
        seen = study.take(np.flatnonzero(study.observed))
        roots, w = np.sqrt(seen.row_weights), treatment_residuals(study, expected)[study.observed]
        y, w = roots * centring(seen).outcome(outcome)[1] / safe_scale(seen.y), roots[:, None] * w
        squares = np.zeros(len(study))
        squares[study.observed] = ((y - w @ np.linalg.lstsq(w, y)[0]) / roots) ** 2
        return np.array([squares, self._representer_terms(study, expected, arm)])

    def _representer_terms(self, study: Study, expected: FloatArray, arm: int) -> FloatArray:
        """Its mean square, up to a factor that does not depend on the columns, plus each row's influence."""
        if not study.arms:
            squares = ((study.treatment - expected) / safe_scale(study.treatment)) ** 2
            return (2 - squares / study.mean(squares)) / study.mean(squares)
        chances = np.maximum(arm_chances(expected), getattr(self, "truncation_", auto_truncation(study)))
        terms = 1 / chances[0] + 1 / chances[arm]
        # The second part is the influence through the fitted propensities.
        fitting = terms - np.isin(study.treatment, (0, arm)) / study.of_own_arm(chances) ** 2
        return terms + fitting - study.mean(fitting)


class UnconfoundedEstimator(SensitiveEstimator, ScoredEstimator):
    def distributional_effect(
        self,
        subgroup: ArrayLike | None = None,
        *,
        quantiles: ArrayLike = (0.1, 0.25, 0.5, 0.75, 0.9),
        n_resamples: int = 999,
        arm: Any = None,
        random_state: RandomStateLike = None,
    ) -> DistributionalEffect:
        """Compare the distributions of Y(1) and Y(0), among the training rows of the mask ``subgroup``.

        The p-value holds only for a subgroup that was chosen without looking at these outcomes. Of several
        arms, ``arm`` is compared with the control.
        """
        comparison = self._comparison(self._arm(arm), 0)
        self._require_arms("distributional_effect")
        study, rows, signed = self._study, self._subgroup(subgroup), comparison.representer
        if min(len(np.unique(study.units[rows & side])) for side in (signed < 0, signed > 0)) < 2:
            raise ValueError("subgroup must hold outcomes of at least 2 rows or groups in each arm.")
        levels = check_vector(np.atleast_1d(quantiles), "quantiles").copy()
        if not np.all((levels > 0) & (levels < 1)):
            raise ValueError("quantiles must lie strictly between 0 and 1.")
        prognosis = None if self._prognosis is None else self._prognosis[rows]
        if prognosis is None:
            rows = rows & (signed != 0)
        sampling, arms = study.row_weights[rows], comparison.arms
        unseen, df = arms.of_shares(sampling, np.flatnonzero(rows)) if arms else (0.0, math.inf)
        data = (
            study.y[rows],
            signed[rows] > 0,
            np.abs(signed[rows]),
            sampling,
            study.units[rows],
            prognosis,
            df,
            unseen,
        )
        n_resamples = check_int("n_resamples", n_resamples, 2, 10**7)
        return compare_distributions(*data, levels, n_resamples, check_generator(random_state))
