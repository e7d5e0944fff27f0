"""Conditional effects from any regressor."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from statblitz._base.parameters import check_bool, check_generator
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz.causal._covariates import Covariates, fitted_frame
from statblitz.causal._design import Design
from statblitz.causal._models import check_model, drops_first_column, fit_copy, predict_mean, takes_frame
from statblitz.causal._nuisance import CrossFitter, arm_chances, as_scores, score_arms
from statblitz.causal._stacks import OutOfBag
from statblitz.causal._study import Study, TreatmentEstimator, truncate
from statblitz.causal._super_learner import SuperLearner
from statblitz.causal._unconfounded import UnconfoundedEstimator
from statblitz.causal._weights import of_rows

_OVERLAP_TREES = 50


class MetaLearner(TreatmentEstimator):
    estimator: Any
    _design: Design

    def _prepare(self, study: Study, X: MatrixLike, classifier_suits: bool) -> tuple[Any, Covariates]:
        model = SuperLearner() if self.estimator is None else check_model("estimator", self.estimator)
        if is_classifier(model) and not classifier_suits:
            raise ValueError(f"estimator must be a regressor here, got {model!r}.")
        self._design = study.design()
        self.terms_ = self._design.terms
        return model, study.covariates(self._design, X)

    def _effects(self, covariates: Covariates) -> FloatArray:
        raise NotImplementedError

    def _slopes(self) -> FloatArray:
        raise NotImplementedError

    def predict(self, X: MatrixLike) -> FloatArray:
        """The effect at each row."""
        matrix = self._read(X)
        return self._effects(Covariates.of(self._design.expand(matrix), fitted_frame(self, X)))

    @property
    def coef_(self) -> FloatArray:
        """The effect's slope in each of ``terms_``, if the estimator is a linear regressor."""
        check_is_fitted(self)
        if self.estimator is None or is_classifier(self.estimator):
            raise AttributeError("coef_ needs a linear regressor as the estimator.")
        return self._slopes()

    @property
    def intercept_(self) -> float:
        """The effect where all terms are 0, if the estimator is a linear regressor."""
        return float(self._effects(Covariates.of(np.zeros((1, len(self.coef_)))))[0])


def _warn_without_overlap(study: Study, rng: np.random.Generator) -> None:
    """These learners need no propensity, but would extrapolate without a word where it is 0 or 1."""
    truncate(OutOfBag(study, _OVERLAP_TREES, rng, None).propensity(), "auto", study)


class SLearner(MetaLearner):
    """Effects from a single model of the outcome, predicted with and without treatment.

    Parameters
    ----------
    estimator : estimator, optional
        By default a `SuperLearner`. Its columns are the treatment less a half, and then the covariates.
    interactions : bool, default=True
        Append the products of the first column with the centred others. A linear model then has effects that
        vary, and a Lasso selects the covariates that they vary with.
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    estimator_ : estimator
    terms_ : tuple of str
        The covariates as numbers, encoded as in `SuperLearner`.
    coef_, intercept_
        The effect as a linear function of the terms, for a linear regressor.
    categories_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import SLearner
    >>> from statblitz.linear import Lasso
    >>> rng = np.random.default_rng(0)
    >>> X, treated = rng.normal(size=(500, 4)), rng.random(500) < 0.5
    >>> model = SLearner(Lasso(0.02)).fit(X, X[:, 0] + 2 * treated * X[:, 2], treatment=treated)
    >>> np.flatnonzero(model.coef_).tolist()
    [2]
    """

    def __init__(
        self, estimator: Any = None, *, interactions: bool = True, random_state: RandomStateLike = None
    ) -> None:
        self.estimator = estimator
        self.interactions = interactions
        self.random_state = random_state

    def fit(
        self, X: MatrixLike, y: ArrayLike, *, treatment: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the model. The arguments are as in `TMLE.fit`, with arms 0 and 1 and no gaps in y."""
        with self._unchanged_on_failure():
            study, rng = (
                self._read_study(X, y, treatment, None, sample_weight),
                check_generator(self.random_state),
            )
            self._interacts = check_bool("interactions", self.interactions)
            model, covariates = self._prepare(study, X, study.is_binary)
            _warn_without_overlap(study, rng)
            self._treatment = self._treatment_name(treatment)
            columns = self._columns(covariates, study.treated)
            self.estimator_ = fit_copy(model, columns, study.y, rng, None, study.weights)
            if drops_first_column(self.estimator_, columns):
                raise ValueError(
                    f"estimator leaves out the column {self._treatment!r}, so every effect would be 0. "
                    "Keep it, as with remainder='passthrough', or use TLearner."
                )
        return self

    def _columns(self, covariates: Covariates, treated: Any) -> Covariates:
        arm, means = np.broadcast_to(treated - 0.5, len(covariates)), np.asarray(self._design.means)
        products = (arm[:, None] * (covariates.numbers - means)).T if self._interacts else ()
        names = (f"{self._treatment}:{k}" for k in range(len(products)))
        return covariates.beside({self._treatment: arm}, dict(zip(names, products, strict=True)))

    def _effects(self, covariates: Covariates) -> FloatArray:
        control, treated = (predict_mean(self.estimator_, self._columns(covariates, arm)) for arm in (0, 1))
        return treated - control

    def _slopes(self) -> FloatArray:
        slopes = np.ravel(self.estimator_.coef_)[1 + len(self.terms_) :]
        return slopes if self._interacts else np.zeros(len(self.terms_))


class TLearner(MetaLearner):
    """Effects as the difference between two models of the outcome, one for each arm.

    Parameters
    ----------
    estimator : estimator, optional
        By default a `SuperLearner`.
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    estimators_ : (estimator, estimator)
        Of the controls and of the treated.
    terms_ : tuple of str
    coef_, intercept_, categories_, n_features_in_, feature_names_in_
        As in `SLearner`.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import TLearner
    >>> from statblitz.linear import Ridge
    >>> rng = np.random.default_rng(0)
    >>> X, treated = rng.normal(size=(500, 2)), rng.random(500) < 0.5
    >>> model = TLearner(Ridge()).fit(X, treated * (X @ [1, 2]), treatment=treated)
    >>> model.coef_.round(1).tolist()
    [1.0, 2.0]
    """

    def __init__(self, estimator: Any = None, *, random_state: RandomStateLike = None) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def fit(
        self, X: MatrixLike, y: ArrayLike, *, treatment: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit both models. The arguments are as in `TMLE.fit`, with arms 0 and 1 and no gaps in y."""
        with self._unchanged_on_failure():
            study, rng = (
                self._read_study(X, y, treatment, None, sample_weight),
                check_generator(self.random_state),
            )
            model, covariates = self._prepare(study, X, study.is_binary)
            _warn_without_overlap(study, rng)
            arms = ~study.treated, study.treated
            self.estimators_ = tuple(
                fit_copy(model, covariates[arm], study.y[arm], rng, None, of_rows(study.weights, arm))
                for arm in arms
            )
        return self

    def _effects(self, covariates: Covariates) -> FloatArray:
        return predict_mean(self.estimators_[1], covariates) - predict_mean(self.estimators_[0], covariates)

    def _slopes(self) -> FloatArray:
        return np.ravel(self.estimators_[1].coef_ - self.estimators_[0].coef_)


class DRLearner(MetaLearner, UnconfoundedEstimator):
    """Effects from a regression of cross-fitted doubly robust scores on the covariates.

    The effect's model is apart from the outcome's, so it can be simple or sparse where that is not.

    Parameters
    ----------
    estimator : regressor, optional
        Of the effect; by default a `SuperLearner`.
    outcome_model, propensity_model, cv, truncation, random_state
        As in `TMLE`.

    Attributes
    ----------
    ate_ : Effect
        The mean of the scores.
    terms_ : tuple of str
    estimator_, coef_, intercept_
        As in `SLearner`.
    arms_, propensity_, scores_, truncation_, truncated_share_
        As in `TMLE`.
    categories_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import DRLearner
    >>> from statblitz.linear import Lasso
    >>> rng = np.random.default_rng(0)
    >>> X, treated = rng.normal(size=(500, 4)), rng.random(500) < 0.5
    >>> y = np.sin(X[:, 0]) + 2 * treated * X[:, 2]
    >>> model = DRLearner(Lasso(0.3), random_state=0).fit(X, y, treatment=treated, propensity=0.5)
    >>> np.flatnonzero(model.coef_).tolist()
    [2]
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        outcome_model: Any = None,
        propensity_model: Any = None,
        cv: int | None = 5,
        truncation: float | str = "auto",
        random_state: RandomStateLike = None,
    ) -> None:
        self.estimator = estimator
        self.outcome_model = outcome_model
        self.propensity_model = propensity_model
        self.cv = cv
        self.truncation = truncation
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
    ) -> Self:
        """Fit the models. The arguments are as in `TMLE.fit`, with arms 0 and 1 and no gaps in y."""
        with self._unchanged_on_failure():
            study = self._read_study(X, y, treatment, groups, sample_weight)
            model, covariates = self._prepare(study, X, False)
            fitter = CrossFitter(
                study, X, self.cv, check_generator(self.random_state), self._treatment_name(treatment)
            )
            raw = fitter.propensity(self.propensity_model, propensity)
            kept = self._truncate(raw, self.truncation, propensity is None)
            self.propensity_ = study.spread(kept)
            means = fitter.means("outcome_model", self.outcome_model, study.y, True)
            self._prognosis = means.mean(axis=0) if propensity is None else None
            scores, residuals = score_arms(study.y, study.treatment, means, arm_chances(kept))
            self._set_scores(as_scores(scores), residuals)
            self.estimator_ = fit_copy(
                model, covariates, as_scores(scores), fitter.rng, study.groups, study.weights
            )
        return self

    def _effects(self, covariates: Covariates) -> FloatArray:
        return predict_mean(self.estimator_, covariates)

    def _own_effects(self, rows: Any) -> list[FloatArray]:
        if takes_frame(self.estimator_):  # which is not kept
            return super()._own_effects(rows)
        return [
            *super()._own_effects(rows),
            self._effects(Covariates.of(self._design.expand(self._study.matrix[rows]))),
        ]

    def _slopes(self) -> FloatArray:
        return np.ravel(self.estimator_.coef_)
