"""Treatment effects from BART."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_generator
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz.causal._bart import BART, BARTClassifier, BARTRegressor, by_blocks, central_interval
from statblitz.causal._comparison import arm_representer
from statblitz.causal._covariates import Covariates, fitted_frame
from statblitz.causal._design import Design, safe_scale
from statblitz.causal._effect import Effect, corrected
from statblitz.causal._extrapolation import (
    residual_spread,
    unchecked_shares,
    with_extrapolation,
    with_shortfall,
)
from statblitz.causal._models import check_model, fit_copy, predict_mean
from statblitz.causal._nuisance import arm_chances
from statblitz.causal._small_samples import Arms
from statblitz.causal._stacks import OutOfBag
from statblitz.causal._study import TreatmentEstimator, auto_truncation, truncate
from statblitz.causal._super_learner import SuperLearner

_BLOCK_ROWS, _CHECKING_TREES = 4096, 100


class CausalBART(TreatmentEstimator):
    """Posterior treatment effects from one BART model of the outcome.

    Its columns are the treatment, the covariates and an estimate of the propensity, which keeps the prior's
    shrinkage from leaving confounding in the effect (Hahn, Murray and Carvalho 2020). The treatment is
    repeated until it makes up about a third of them.

    Parameters
    ----------
    outcome_model : BARTRegressor or BARTClassifier, optional
        By default the classifier for y of 0 and 1, whose effects are differences in risk, and otherwise the
        regressor. Both get ``k=2``, since more shrinkage would pull the effect towards 0.
    propensity_model : estimator, optional
        By default a `SuperLearner`.
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    ate_ : Effect
        The mean and standard deviation of ``ate_draws_``, widened if an arm has few rows or events, or if the
        arms overlap poorly.
    ate_draws_ : ndarray of shape (n_chains * n_draws,)
        Means of each draw's doubly robust scores under the Bayesian bootstrap. So they describe the
        population, and allow for the prior's shrinkage and for uneven noise.
    outcome_model_, propensity_model_ : estimator
    propensity_, categories_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import CausalBART
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((300, 2))
    >>> treated = rng.random(300) < 0.2 + 0.6 * X[:, 0]
    >>> y = 4 * X[:, 0] + 2 * treated + rng.normal(size=300)
    >>> round(CausalBART(random_state=0).fit(X, y, treatment=treated).ate_.estimate)
    2
    """

    def __init__(
        self, outcome_model: Any = None, propensity_model: Any = None, *, random_state: RandomStateLike = None
    ) -> None:
        self.outcome_model = outcome_model
        self.propensity_model = propensity_model
        self.random_state = random_state

    def fit(
        self, X: MatrixLike, y: ArrayLike, *, treatment: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Sample the posterior. The arguments are as in `TMLE.fit`, with arms 0 and 1 and no gaps in y."""
        with self._unchanged_on_failure():
            study, rng = (
                self._read_study(X, y, treatment, None, sample_weight),
                check_generator(self.random_state),
            )
            outcome, chance = self.outcome_model, self.propensity_model
            if outcome is None:
                outcome = BARTClassifier() if study.is_binary else BARTRegressor(k=2)
            if not isinstance(outcome, BART) or (isinstance(outcome, BARTClassifier) and not study.is_binary):
                raise ValueError(
                    "outcome_model must be a BARTRegressor, or for y of 0 and 1 a BARTClassifier; "
                    f"got {outcome!r}."
                )
            chance = SuperLearner(task="classification") if chance is None else chance
            self._design = study.design()
            self._tree_design = Design.of(study.matrix, study.categories, study.names, for_trees=True)
            covariates = study.covariates(self._design, X)
            self.propensity_model_ = fit_copy(
                check_model("propensity_model", chance),
                covariates,
                1 * study.treated,
                rng,
                None,
                study.weights,
            )
            columns = self._with_propensity(study.matrix, covariates)
            self.propensity_ = study.spread(columns[:, 0].copy())
            kept = truncate(columns[:, 0], "auto", study)[0]
            chances = study.of_own_arm(arm_chances(kept))
            # Splits choose their column evenly, so among many columns the treatment would seldom interact.
            copies = np.repeat(study.treated[:, None], max(1, (columns.shape[1] - 1) // 2), axis=1)
            self.outcome_model_ = fit_copy(
                outcome, Covariates.of(np.hstack([copies, columns])), study.y, rng, None, study.weights
            )
            sums, left = np.zeros((2, self.outcome_model_._n_kept)), np.empty(len(study))
            for first in range(0, len(study), _BLOCK_ROWS):
                rows = slice(first, first + _BLOCK_ROWS)
                control, treated = self._outcomes(columns[rows])
                residuals = np.where(study.treated[rows], study.y[rows] - treated, control - study.y[rows])
                draws, left[rows] = treated - control + residuals / chances[rows], residuals.mean(axis=0)
                weights = rng.exponential(size=draws.shape) * study.row_weights[rows]
                sums += np.sum(draws * weights, axis=1), weights.sum(axis=1)
            self.ate_draws_ = sums[0] / sums[1]
            spread = safe_scale(self.ate_draws_) if np.ptp(self.ate_draws_) else 0.0
            effect = Effect(float(self.ate_draws_.mean()), spread, len(study) - 1)
            # The fitted propensity has seen its own rows, whose weights would fall short for that alone.
            bound = auto_truncation(study)
            held_out = np.clip(OutOfBag(study, _CHECKING_TREES, rng, None).propensity(), bound, 1 - bound)
            unchecked = with_shortfall(unchecked_shares(columns[:, 0], kept), held_out, study)
            if unchecked is not None:
                bias = residual_spread(study, left) * study.mean(unchecked.sum(axis=0))
                effect = with_extrapolation(effect, bias)
            self.ate_ = corrected(
                effect, Arms(study, arm_representer(study, chances)), study.row_weights / len(study)
            )
        return self

    def _columns(self, matrix: FloatArray, frame: Any) -> FloatArray:
        return self._with_propensity(matrix, Covariates.of(self._design.expand(matrix), frame))

    def _with_propensity(self, matrix: FloatArray, covariates: Covariates) -> FloatArray:
        # Rounding keeps differences in the last digits from becoming cuts.
        propensity = predict_mean(self.propensity_model_, covariates).round(6)
        return np.column_stack([propensity, self._tree_design.expand(matrix)])

    def _outcomes(self, columns: FloatArray) -> tuple[FloatArray, FloatArray]:
        shape = len(columns), self.outcome_model_.n_features_in_ - columns.shape[1]
        control, treated = (np.hstack([np.full(shape, arm), columns]) for arm in (0, 1))
        return self.outcome_model_.predict_draws(control), self.outcome_model_.predict_draws(treated)

    def _effects(self, columns: FloatArray) -> FloatArray:
        control, treated = self._outcomes(columns)
        return treated - control

    def predict_draws(self, X: MatrixLike) -> FloatArray:
        """Posterior draws of each row's effect, of shape (n_chains * n_draws, n_samples)."""
        return self._effects(self._columns(self._read(X), fitted_frame(self, X)))

    def predict(self, X: MatrixLike) -> FloatArray:
        """The posterior mean of each row's effect."""
        columns = self._columns(self._read(X), fitted_frame(self, X))
        return by_blocks(lambda rows: self._effects(rows).mean(axis=0), columns, len(self.ate_draws_))

    def predict_interval(self, X: MatrixLike, level: float = 0.95) -> FloatArray:
        """Credible limits for each row's effect, of shape (n_samples, 2)."""
        columns = self._columns(self._read(X), fitted_frame(self, X))
        return by_blocks(
            lambda rows: central_interval(self._effects(rows), level), columns, len(self.ate_draws_)
        )
