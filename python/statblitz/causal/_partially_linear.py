"""Double machine learning of the partially linear model."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from statblitz._base.parameters import check_choice, check_generator
from statblitz._base.results import Summary
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._storage import TrainingData
from statblitz.causal._centring import Centring, treatment_residuals
from statblitz.causal._comparison import Comparison
from statblitz.causal._design import safe_scale
from statblitz.causal._determined import refuse_determined
from statblitz.causal._effect import gather
from statblitz.causal._selection import double_selection
from statblitz.causal._study import Study
from statblitz.causal._treatment import TREATMENT_TYPES, describe_arm
from statblitz.causal._unconfounded import SensitiveEstimator

_TREES = 200
#: Of a row's noise. One that a column fits exactly has no residual to inflate.
_LEAST_LEFT = 0.05


def _taken(study: Study) -> FloatArray:
    """Rows x slopes: the dose, or an indicator of each arm but the control."""
    treatment = study.treatment[:, None]
    return 1.0 * (treatment == np.arange(1, len(study.arms)) if study.arms else treatment)


def _recalibrated(
    study: Study, outcomes: FloatArray, w: FloatArray, selected: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The residuals less their regression on all the predictions, and on some ``selected`` columns.

    A penalised learner shrinks its predictions, so part of the confounding stays in both residuals.
    """
    values, residuals = np.column_stack([study.y, _taken(study)]), np.column_stack([outcomes, w])
    predictions = (values - values[0] - residuals) / [safe_scale(column) for column in values.T]
    controls = np.column_stack([np.ones(len(study)), predictions, selected])
    roots = np.sqrt(study.row_weights)[:, None]
    residuals -= controls @ np.linalg.lstsq(roots * controls, roots * residuals, rcond=1e-6)[0]
    return residuals[:, 0], residuals[:, 1:]


class PartiallyLinearDML(SensitiveEstimator):
    """The effect in ``y = effect * treatment + g(X) + noise``, for any g that the learners can fit.

    Outcome and treatment are predicted from X by cross-fitting, and the one's residuals are regressed on the
    other's (Chernozhukov and others 2018). Nothing is divided by a propensity, so it suits poor overlap. With
    `~statblitz.linear.LassoCV` as both models, X may have more columns than rows. To undo the learners'
    shrinkage, the regression controls for their predictions, and for those columns of sparse linear models
    that least squares finds to bear on the treatment or the outcome (double selection).

    Parameters
    ----------
    outcome_model, treatment_model : estimator, optional
        Of y and of the treatment on the covariates. By default the stacks of `CausalForest`.
    cv : int or None, default=5
        The folds of cross-fitting. None turns it off, which is safe only with small parametric models.
    treatment_type : {"auto", "arms", "dose"}, default="auto"
        As in `CausalForest`.
    n_jobs, random_state

    Attributes
    ----------
    ate_ : Effect or Contrasts
        The model's effect. If the true one varies, this is its average weighted by the treatment's variance
        given X. With over two arms whose effects vary, a contrast also takes in some of the others'.
    arms_ : tuple
        As in `CausalForest`.
    outcome_residuals_, treatment_residuals_ : ndarray of shape (n_samples,)
        With over two arms, the second has a column for each but the control.
    categories_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import PartiallyLinearDML
    >>> from statblitz.linear import LassoCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 400))
    >>> dose = X[:, 0] + rng.normal(size=200)
    >>> y = 2 * dose + 3 * X[:, 0] + rng.normal(size=200)
    >>> model = PartiallyLinearDML(LassoCV(), LassoCV(), random_state=0).fit(X, y, treatment=dose)
    >>> round(model.ate_.estimate)
    2
    """

    _treatment_parameter = "treatment_model"
    _representers = TrainingData[FloatArray]()
    _inflation = TrainingData[FloatArray]()

    def __init__(
        self,
        outcome_model: Any = None,
        treatment_model: Any = None,
        *,
        cv: int | None = 5,
        treatment_type: str = "auto",
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.outcome_model = outcome_model
        self.treatment_model = treatment_model
        self.cv = cv
        self.treatment_type = treatment_type
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        *,
        treatment: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        control: Any = None,
    ) -> Self:
        """Estimate the effect. The arguments are those of `CausalForest.fit`."""
        with self._unchanged_on_failure():
            kind = check_choice("treatment_type", self.treatment_type, TREATMENT_TYPES)
            study = self._read_study(X, y, treatment, groups, sample_weight, control, kind=kind)
            centring = Centring(study, X, _TREES, check_generator(self.random_state), self.n_jobs, self.cv)
            w = treatment_residuals(study, centring.propensity("treatment_model", self.treatment_model, None))
            if w.shape[1] == 1:
                refuse_determined(study, 1.0 * study.treatment, w[:, 0], "treatment", self.n_jobs)
            for k, column in enumerate([-w.sum(axis=1), *w.T] if w.shape[1] > 1 else ()):
                name = describe_arm(study.arms, k)
                refuse_determined(study, 1.0 * (study.treatment == k), column, name, self.n_jobs)
            outcomes, selected = self._outcomes_and_controls(centring)
            outcomes, w = _recalibrated(study, outcomes, w, selected)
            # As in HC3, for the selected columns, which have fitted a part of each row's noise.
            basis = np.linalg.qr(np.sqrt(study.row_weights)[:, None] * selected)[0]
            self._inflation = 1 / np.maximum(1 - np.sum(basis**2, axis=1), _LEAST_LEFT)
            self.outcome_residuals_ = study.spread(outcomes)
            self.treatment_residuals_ = study.spread(w if w.shape[1] > 1 else w[:, 0])

            unit, shares = safe_scale(w.ravel()), study.row_weights / len(study)
            self._representers = np.linalg.solve((w.T / unit * shares) @ (w / unit), w.T / unit) / unit
            self._slopes = self._representers @ (shares * outcomes)
            self._residuals = outcomes - w @ self._slopes
            effects = [self._comparison(k, 0).mean() for k in range(1, w.shape[1] + 1)]
            self.ate_ = gather(study.arms, effects)
        return self

    def _outcomes_and_controls(self, centring: Centring) -> tuple[FloatArray, FloatArray]:
        """The outcome's residuals, and what sparse models select. The treatment's model has been fitted."""
        study = centring.study
        if self.treatment_model is None and self.outcome_model is None:
            return centring.outcome(None)[1], np.empty((len(study), 0))
        fitter, roots = centring.fitter, np.sqrt(study.row_weights)[:, None]
        of_treatment, outcomes = fitter.votes.copy(), centring.outcome(self.outcome_model)[1]
        if not fitter.votes.any():
            return outcomes, np.empty((len(study), 0))
        votes = of_treatment, fitter.votes
        return outcomes, double_selection(fitter.covariates.numbers, study.y, _taken(study), votes, roots)

    def _comparison(self, arm: int, base: int) -> Comparison:
        contrast = np.diff(np.eye(len(self._slopes) + 1)[[base, arm], 1:], axis=0)[0]
        representer = contrast @ self._representers
        influence = representer * self._residuals * self._inflation
        scores = contrast @ self._slopes + influence - self._study.mean(influence)
        return Comparison(self._study, scores, representer)

    def _representer_terms(self, study: Study, expected: FloatArray, arm: int) -> FloatArray:
        w = treatment_residuals(study, expected)
        w /= safe_scale(1.0 * study.treatment)
        inverse = np.linalg.pinv(w.T * study.row_weights @ w / study.row_weights.sum())[arm - 1]
        return 2 * inverse[arm - 1] - (w @ inverse) ** 2

    def summary(self) -> Summary:
        """The effect with its 95% interval, as text."""
        check_is_fitted(self)
        return self.ate_.summary()
