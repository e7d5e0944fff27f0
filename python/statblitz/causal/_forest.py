"""The causal forest."""

import dataclasses
import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erfcx, stdtr
from sklearn.utils.validation import check_is_fitted

from statblitz._coefficients import CoefficientTable, critical_value
from statblitz._memory import require_memory
from statblitz._parameters import check_float, check_generator, check_int, draw_seed, progress_label
from statblitz._runtime import native_context
from statblitz._statblitz import causal as core
from statblitz._statblitz import forest as forest_core
from statblitz._tables import level_counts
from statblitz._typing import FloatArray, MatrixLike, RandomStateLike
from statblitz.causal._design import safe_scale
from statblitz.causal._effect import mean_effect, robust_regression
from statblitz.causal._nuisance import (
    CrossFitter,
    doubly_robust_scores,
    out_of_bag_outcome,
    out_of_bag_propensity,
    read_propensity,
)
from statblitz.causal._scored import ScoredEstimator
from statblitz.causal._study import Study, truncate
from statblitz.forest._base import MOST_TREES
from statblitz.forest._settings import feature_count

_FOLDS = 5


def slopes(moments: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Of y on w, with the variances of w, from rows of the means of w, y, w y and w w."""
    w, y, wy, ww = moments.T
    spread = np.where(ww - w * w > 1e-12 * ww, ww - w * w, np.nan)
    return (wy - w * y) / spread, spread


class CentredEstimator(ScoredEstimator):
    """Takes what the covariates predict out of the outcome and the treatment."""

    outcome_model: Any
    propensity_model: Any
    truncation: float | str
    n_jobs: int | None

    def _centre(
        self, study: Study, known: ArrayLike | None, n_trees: int, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        self._study = study
        custom = self.outcome_model is not None or self.propensity_model is not None
        fitter = CrossFitter(study, _FOLDS, rng) if custom else None
        if fitter and self.propensity_model is not None:
            raw = fitter.propensity(self.propensity_model, known)
        elif known is None:
            raw = out_of_bag_propensity(study, n_trees, rng, self.n_jobs)
        else:
            raw = read_propensity(known, len(study))
        self.propensity_, self.truncation_, self.truncated_share_ = truncate(
            raw, self.truncation, study.treated
        )
        if fitter and self.outcome_model is not None:
            expected = fitter.means("outcome_model", self.outcome_model, study.y, False)[0]
        else:
            expected = out_of_bag_outcome(study, n_trees, rng, self.n_jobs)
        residuals = study.y - expected if np.ptp(study.y) else np.zeros(len(study))
        return residuals, study.treated - self.propensity_

    def _score(self, residuals: FloatArray, effects: FloatArray) -> None:
        chances = np.stack([1 - self.propensity_, self.propensity_])
        means = np.stack([-chances[1] * effects, chances[0] * effects])
        self.scores_ = doubly_robust_scores(residuals, self._study.treated, means, chances)
        self.ate_ = mean_effect(self.scores_, self._study.units)


class CausalForest(CentredEstimator):
    """An honest forest of conditional treatment effects, with pointwise intervals.

    Outcome and treatment are first centred on what the covariates predict. Each tree then splits one set of
    rows where the slope of the one on the other differs most, and fills its leaves from another set.

    Parameters
    ----------
    n_estimators : int, default=2000
        Rounded up to a multiple of four. Intervals need more trees than estimates do.
    min_samples_leaf : int, default=5
        A child must be large enough to expect this many splitting rows from its parent's rarer arm. It also
        gets at least 5% of its parent's rows.
    max_features : int, float, "sqrt" or "log2", optional
        The columns tried at each split; by default ``sqrt(n_features) + 20``.
    max_samples : float, default=0.5
        The share of the rows, or groups, that each tree draws; at most 0.5.
    max_depth : int, optional
    outcome_model, propensity_model : estimator, optional
        Of y and of the treatment on the covariates, cross-fitted in five folds. By default the out-of-bag
        predictions of random forests, recalibrated; that of y starts from a linear fit if there are at
        least 50 rows for each term.
    truncation : float or "auto", default="auto"
        As in `TMLE`.
    n_jobs, random_state, verbose

    Attributes
    ----------
    ate_ : Effect
        The doubly robust average effect.
    oob_prediction_ : ndarray of shape (n_samples,)
        Each training row's effect, from the trees that did not draw it.
    feature_importances_ : ndarray of shape (n_features,)
        Shares of the splits' gains, each weighted by its node's size.
    propensity_, scores_, truncation_, truncated_share_, categories_, n_features_in_, feature_names_in_
        As in `TMLE`.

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
    ) -> Self:
        """Grow the forest. The arguments are those of `TMLE.fit`, but y may have no gaps."""
        with self._unchanged_on_failure():
            study = self._read_study(X, y, treatment, groups)
            n_features = study.matrix.shape[1]
            n_pairs = 2 * math.ceil(check_int("n_estimators", self.n_estimators, 1, MOST_TREES) / 4)
            wanted = math.isqrt(n_features) + 20 if self.max_features is None else self.max_features
            leaf = check_int("min_samples_leaf", self.min_samples_leaf, 1, 2**30)
            depth = 2**62 if self.max_depth is None else check_int("max_depth", self.max_depth, 1)
            share = check_float("max_samples", self.max_samples, above=0, maximum=0.5)
            limits = feature_count(wanted, n_features), leaf, depth, share
            progress, rng = progress_label(self.verbose, "CausalForest"), check_generator(self.random_state)
            n_leaves = min(len(study) * share / (8 * leaf), 2 ** min(depth, 30))
            require_memory(
                2 * n_pairs * (500 + 120 * n_leaves), "The forest", "Lower n_estimators or max_samples."
            )

            self._y, self._w = self._centre(study, propensity, min(max(50, n_pairs // 2), 250), rng)
            self._scale = safe_scale(self._y)
            sample = self._y / self._scale, self._w, study.treated, study.units
            levels = level_counts(study.categories, n_features)
            with native_context(self.n_jobs, progress=progress) as context:
                self._trees, gains, moments = core.grow(
                    study.matrix, levels, *sample, n_pairs, *limits, draw_seed(rng), context
                )
            self.feature_importances_ = gains / (gains.sum() or 1)
            self.oob_prediction_ = self._scale * slopes(moments.reshape(len(study), -1))[0]
            self._score(self._y, np.nan_to_num(self.oob_prediction_))
        return self

    def _moments(self, matrix: FloatArray) -> FloatArray:
        with native_context(self.n_jobs) as context:
            return forest_core.predict(self._trees, matrix, context)

    def predict(self, X: MatrixLike) -> FloatArray:
        """The effect at each row; NaN if its neighbours' treatments do not vary.

        For the training rows, use ``oob_prediction_``.
        """
        return slopes(self._moments(self._read(X)))[0] * self._scale

    def predict_interval(self, X: MatrixLike, level: float = 0.95) -> FloatArray:
        """Pointwise confidence limits of shape (n_samples, 2), by the bootstrap of little bags.

        They reflect the forest's variance, not its bias, so they cover less where the effect bends.
        """
        matrix, quantile = self._read(X), critical_value(level)
        moments = self._moments(matrix)
        (effect, spread), (w, y, _, _) = slopes(moments), moments.T
        # A tree's score is its leaf's mean of (W - w) (Y - y - effect (W - w)), linear in the moments.
        equations = np.column_stack([2 * effect * w - y, -w, np.ones(len(w)), -effect, w * (y - effect * w)])
        with native_context(self.n_jobs) as context:
            between, noise = core.pair_variances(self._trees, matrix, equations, context).T
        # Their difference is the variance, but may be negative: take its posterior mean under a flat prior on
        # the positive numbers. Then add what the finite number of trees contributes.
        n_pairs = len(self._trees["tree_starts"]) // 2
        error = np.maximum(np.maximum(between, noise) * math.sqrt(2 / n_pairs), 1e-300)
        excess = between - noise
        variance = excess + error * math.sqrt(2 / math.pi) / erfcx(-excess / error / math.sqrt(2))
        reach = quantile * np.sqrt(variance + noise / n_pairs) / spread
        return self._scale * np.column_stack([effect - reach, effect + reach])

    def calibration_test(self) -> CoefficientTable:
        """Regress the outcome on the out-of-bag effects' mean and on their deviations from it.

        A coefficient of 1 means that part is calibrated. The p-values are one-sided; a small one for
        "differential" shows that the effect varies, and that the forest has found how.
        """
        check_is_fitted(self)
        effects = np.nan_to_num(self.oob_prediction_)
        X = np.column_stack([self._w * effects.mean(), self._w * (effects - effects.mean())])
        table = robust_regression(("mean", "differential"), X, self._y, self._study.units, False)
        return dataclasses.replace(table, pvalue=stdtr(table.df, -table.statistic))
