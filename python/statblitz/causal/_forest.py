"""The causal forest."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr

from statblitz._base.coefficients import CoefficientTable
from statblitz._base.parameters import check_choice
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._storage import TrainingData
from statblitz.causal._design import safe_scale
from statblitz.causal._effect import robust_regression
from statblitz.causal._gradient_forest import GradientForest
from statblitz.causal._moments import Centred
from statblitz.causal._small_samples import Arms
from statblitz.causal._treatment import TREATMENT_TYPES
from statblitz.causal._unconfounded import UnconfoundedEstimator


class CausalForest(GradientForest, UnconfoundedEstimator):
    """An honest forest of conditional treatment effects, with pointwise intervals.

    Outcome and treatment are first centred on what the covariates predict. Each tree then splits one set of
    rows where the slope of the one on the other differs most, and fills its leaves from another set. A
    forest flattens an effect that rises steadily, so a local linear correction restores the slopes.

    The treatment may have two arms or several, or be a dose. The effect of a dose is that of one more unit:
    cov(y, dose | x) / var(dose | x), which is an average of the slopes of a curved response.

    Parameters
    ----------
    n_estimators : int, default=2000
        Rounded up to a multiple of four. Intervals need more trees than estimates do.
    min_samples_leaf : int, default=5
        A child must be large enough to expect this many splitting rows from its parent's rarest arm, or from
        either side of the expected dose. It also gets at least half the square root of its parent's rows.
    max_features : int, float, "sqrt" or "log2", optional
        The columns tried at each split; by default ``sqrt(n_features) + 20``.
    max_samples : float, default=0.5
        The share of the rows, or groups, that each tree draws; at most 0.5.
    max_depth : int, optional
    outcome_model, propensity_model : estimator, optional
        Of y and of the treatment on the covariates, cross-fitted in five folds. By default a stack of a
        cross-fitted elastic net and the out-of-bag predictions of random forests.
    truncation : float or "auto", default="auto"
        As in `TMLE`. For a dose, the least share of its mean variance that is divided by; "auto" is four
        times the bound for arms, and at most 0.2.
    treatment_type : {"auto", "arms", "dose"}, default="auto"
        "auto" finds arms in text, categories, two distinct values, and up to ten whole numbers that count
        from 0 or 1. Other numbers are a dose.
    n_jobs, random_state, verbose

    Attributes
    ----------
    ate_ : Effect or Contrasts
        The doubly robust average effect; of a dose, the average partial effect; of several arms, each against
        the control.
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_arms - 1)
        Each training row's effect, from the trees that did not draw it.
    feature_importances_ : ndarray of shape (n_features,)
        Shares of the splits' gains that chance does not explain, as in a random forest.
    arms_, propensity_, scores_, truncation_, truncated_share_
        As in `TMLE`. A dose has no arms, and its propensity is its expectation.
    categories_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import CausalForest
    >>> rng = np.random.default_rng(0)
    >>> X, treated = rng.normal(size=(2000, 3)), rng.random(2000) < 0.5
    >>> y = X[:, 1] + treated * np.where(X[:, 0] > 0, 3, 1) + rng.normal(size=2000) / 2
    >>> forest = CausalForest(200, random_state=0).fit(X, y, treatment=treated)
    >>> forest.predict([[-1, 0, 0], [1, 0, 0]]).round().tolist()
    [1.0, 3.0]
    """

    _y = TrainingData[FloatArray]()
    _w = TrainingData[FloatArray]()

    def __init__(
        self,
        n_estimators: int = 2000,
        *,
        min_samples_leaf: int = 5,
        max_features: float | str | None = None,
        max_samples: float = 0.5,
        max_depth: int | None = None,
        outcome_model: Any = None,
        propensity_model: Any = None,
        truncation: float | str = "auto",
        treatment_type: str = "auto",
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_samples = max_samples
        self.max_depth = max_depth
        self.outcome_model = outcome_model
        self.propensity_model = propensity_model
        self.truncation = truncation
        self.treatment_type = treatment_type
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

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
        """Grow the forest. The arguments are those of `TMLE.fit`, but y may have no gaps.

        The treatment may also be a dose, whose ``propensity`` is its known expectation.
        """
        with self._unchanged_on_failure():
            kind = check_choice("treatment_type", self.treatment_type, TREATMENT_TYPES)
            study = self._read_study(X, y, treatment, groups, sample_weight, control, kind=kind)
            centring = self._plan(study, X)
            self._y, self._w = self._centre(centring, "propensity_model", propensity)
            scale, unit = safe_scale(self._y), 1.0 if study.arms else safe_scale(self._w[:, 0])
            sides = study.treatment if study.arms else self._w[:, 0] > 0
            sample = Centred(
                study.matrix, self._y / scale, self._w / unit, None, study.weights, sides, study.units
            )
            effects = self._grow(centring, sample, sample.w, scale / unit).slopes
            self._score(self._y, self._w, self._scale * np.nan_to_num(effects))
        return self

    def calibration_test(self, *, arm: Any = None) -> CoefficientTable:
        """Regress the outcome on the out-of-bag effects' mean and on their deviations from it.

        A coefficient of 1 means that part is calibrated. The p-values are one-sided; a small one for
        "differential" shows that the effect varies, and that the forest has found how. Of several arms,
        ``arm`` is compared with the control, with the others' effects held at their predictions. The error of
        "differential" is the root of 2 times grf's, since the rows' effects rest on each other's outcomes.
        """
        k, study = self._arm(arm) - 1, self._study
        effects = np.nan_to_num(study.own(self.oob_prediction_)).reshape(len(study), -1)
        w, mean = self._w.reshape(effects.shape), study.mean(effects[:, k])
        y = self._y - np.delete(w * effects, k, axis=1).sum(axis=1)
        X = w[:, k, None] * np.column_stack([np.full(len(study), mean), effects[:, k] - mean])
        signs = np.where(study.treatment == k + 1 if study.arms else w[:, 0] > 0, 1.0, -1.0)
        arms = Arms(study, signs) if self._corrects_small_samples else None
        table = robust_regression(("mean", "differential"), X, y, study, False, arms)
        note = f"The p-values are one-sided. {table.note}".strip()
        # Each row's outcome is in its neighbours' effects. So if the effect is constant, every pair of
        # neighbours enters the sum twice, which doubles the variance that the sandwich sees.
        factors = np.sqrt([1.0, 2.0 if self._corrects_small_samples else 1.0])
        stderr, statistic = table.stderr * factors, table.statistic / factors
        pvalue = stdtr(table.df, -statistic)
        return dataclasses.replace(table, stderr=stderr, statistic=statistic, pvalue=pvalue, note=note)
