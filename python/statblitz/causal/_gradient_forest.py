"""What the causal and the instrumental forest share: growing, predicting, and the errors of predictions."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy.special import erfcx
from sklearn.utils.validation import check_is_fitted

from statblitz._base.coefficients import critical_value
from statblitz._base.parameters import check_float, check_generator, check_int, draw_seed, progress_label
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._input import level_counts
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import causal as core
from statblitz._statblitz import forest as forest_core
from statblitz._trees.importance import importance_shares
from statblitz._trees.settings import feature_count
from statblitz._trees.shap import ShapValues, tree_shap
from statblitz._trees.stored import MOST_TREES
from statblitz.causal._bias import missed_variation, with_bias
from statblitz.causal._centring import CentredEstimator, Centring
from statblitz.causal._moments import Centred, Local, Moments
from statblitz.causal._study import Study
from statblitz.causal._trend import Steady, Trend, finite_slopes, fit_trend

_PILOT_PAIRS = 20, 60


def grow(
    sample: Centred,
    levels: IntArray,
    values: FloatArray,
    options: dict[str, Any],
    n_jobs: int | None,
    progress: str | None = None,
) -> core.GrownForest:
    """Trees that split by the ``sample``, and whose leaves hold means of ``values``."""
    z, weights = (np.empty(0) if each is None else each for each in (sample.z, sample.weights))
    data = sample.y, np.ascontiguousarray(sample.w), z, weights, sample.arms.astype(np.uint8), sample.units
    with native_context(n_jobs, progress=progress) as context:
        return core.grow(sample.matrix, levels, *data, values, core.CausalForestOptions(**options), context)


class GradientForest(CentredEstimator):
    n_estimators: int
    min_samples_leaf: int
    max_features: float | str | None
    max_samples: float
    max_depth: int | None
    random_state: RandomStateLike
    verbose: bool | int

    _trend: Trend | None
    _layout: Moments
    #: See `missed_variation`. Format 1 did not measure it.
    _missed: FloatArray | None
    #: The effects' unit.
    _scale: float
    #: With which the trees were grown. Format 1 did not keep their seed.
    _options: dict[str, Any]

    def _plan(self, study: Study, X: MatrixLike) -> Centring:
        """Checks the parameters before any work is done."""
        n_features = study.matrix.shape[1]
        n_pairs = 2 * math.ceil(check_int("n_estimators", self.n_estimators, 1, MOST_TREES) / 4)
        wanted = math.isqrt(n_features) + 20 if self.max_features is None else self.max_features
        leaf = check_int("min_samples_leaf", self.min_samples_leaf, 1, 2**30)
        depth = 2**62 if self.max_depth is None else check_int("max_depth", self.max_depth, 1)
        share = check_float("max_samples", self.max_samples, above=0, maximum=0.5)
        progress_label(self.verbose, "")
        self._options = {"n_pairs": n_pairs, "max_features": feature_count(wanted, n_features)}
        self._options |= {"min_arm_rows": leaf, "max_depth": depth, "sample_share": share}
        n_slopes = max(len(study.arms) - 1, 1)
        n_leaves = min(len(study) * share / (4 * (n_slopes + 1) * leaf), 2 ** min(depth, 30))
        size = 2 * n_pairs * (500 + (56 + 16 * Moments(n_slopes).width) * n_leaves)
        require_memory(size, "The forest", "Lower n_estimators or max_samples.")
        rng = check_generator(self.random_state)
        return Centring(study, X, min(max(50, n_pairs // 2), 250), rng, self.n_jobs)

    def _levels(self) -> IntArray:
        return level_counts(self._study.categories, self._study.matrix.shape[1])

    def _pilot_means(self, sample: Centred, values: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Out of bag, in a small forest."""
        n_pairs = int(np.clip(2 * (self._options["n_pairs"] // 10), *_PILOT_PAIRS))
        options = self._options | {"n_pairs": n_pairs, "seed": draw_seed(rng)}
        return grow(sample, self._levels(), values, options, self.n_jobs).out_of_bag.reshape(values.shape)

    def _grow(
        self,
        centring: Centring,
        sample: Centred,
        moved: FloatArray,
        scale: float,
        steady: Steady = finite_slopes,
    ) -> Local:
        """The regressions at the training rows, out of bag, in the ``sample``'s units; see `fit_trend`."""
        rng, self._layout, self._scale = centring.rng, Moments.of(sample), scale
        neighbour_means = partial(self._pilot_means, rng=rng)
        self._trend, fitted, left_out = fit_trend(centring.stacks, sample, moved, neighbour_means, steady)
        values = self._layout.values(sample, sample.y - np.sum(sample.w * fitted, axis=1))
        self._options["seed"], progress = draw_seed(rng), progress_label(self.verbose, type(self).__name__)
        forest = grow(sample, self._levels(), values, self._options, self.n_jobs, progress)
        self._trees, local = forest.trees, self._layout.solve(forest.out_of_bag.reshape(values.shape))
        self.feature_importances_ = importance_shares(forest.gains, sample.matrix.shape[1])
        local = local._replace(slopes=local.slopes + left_out)
        self.oob_prediction_ = self._study.spread(self._shaped(local.slopes))
        self._missed = missed_variation(sample, moved, steady(local, slice(None)), fitted, neighbour_means)
        return local

    def _shaped(self, effects: FloatArray) -> FloatArray:
        """In the user's units, with an axis of contrasts only if there are several."""
        return self._scale * (effects if effects.shape[1] > 1 else effects[:, 0])

    def _moments(self, matrix: FloatArray) -> FloatArray:
        with native_context(self.n_jobs) as context:
            return forest_core.predict(self._trees, matrix, context)

    def predict(self, X: MatrixLike) -> FloatArray:
        """The effect at each row; NaN if its neighbours' treatments do not vary.

        With over two arms it has a column for each of ``arms_[1:]``, against the control. For the training
        rows, use ``oob_prediction_``.
        """
        return self._predict(self._read(X))

    def _own_effects(self, rows: Any) -> list[FloatArray]:
        study = self._study
        return [
            *super()._own_effects(rows),
            study.own(self.oob_prediction_)[rows],
            self._predict(study.matrix[rows]),
        ]

    def _predict(self, matrix: FloatArray) -> FloatArray:
        trend = self._trend.at(matrix) if self._trend else 0
        return self._shaped(self._layout.solve(self._moments(matrix)).slopes + trend)

    def _stderr(
        self, matrix: FloatArray, moments: FloatArray, bags: core.CausalForestOptions | None
    ) -> FloatArray:
        """Rows x slopes. With ``bags``, of the training rows by the pairs that left them out."""
        local, n_pairs = self._layout.solve(moments), len(self._trees["tree_starts"]) // 2
        n_pairs, units = (n_pairs // 2, self._study.units) if bags else (n_pairs, np.empty(0, np.int64))
        stderr = np.empty_like(local.slopes)
        for k in range(stderr.shape[1]):
            # A tree's score is how far its leaf would move the slope, to first order.
            gradient = self._layout.gradient(local, k)
            equations = np.ascontiguousarray(np.column_stack([gradient, -np.sum(gradient * moments, axis=1)]))
            with native_context(self.n_jobs) as context:
                between, noise = core.pair_variances(self._trees, matrix, equations, units, bags, context).T
            # Their difference is the variance, but may be negative: take its posterior mean under a flat
            # prior on the positive numbers. Then add what the finite number of trees contributes.
            error = np.maximum(np.maximum(between, noise) * math.sqrt(2 / n_pairs), 1e-300)
            excess = between - noise
            variance = excess + error * math.sqrt(2 / math.pi) / erfcx(-excess / error / math.sqrt(2))
            stderr[:, k] = np.sqrt(variance + noise / n_pairs)
        stderr = np.hypot(stderr, self._trend.stderr(matrix)) if self._trend else stderr
        return stderr if self._missed is None else with_bias(stderr, self._missed)

    def _quantiles(self, level: float) -> FloatArray:
        """For each slope. Its errors rest on as few units as its average's does, except in format 1."""
        effects = self.ate_ if self._layout.n_slopes > 1 else [self.ate_]
        dfs = [math.inf if self._missed is None or math.isnan(each.df) else each.df for each in effects]
        return np.array([critical_value(level, df) for df in dfs])

    def predict_interval(self, X: MatrixLike, level: float = 0.95) -> FloatArray:
        """Pointwise confidence limits, by the bootstrap of little bags, along a last axis of length 2.

        They are widened by as much as the forest is found to smooth away. They hold their level on average
        over the rows: less at a jump of the effect, more where it is flat.
        """
        matrix, quantile = self._read(X), self._quantiles(level)
        moments = self._moments(matrix)
        effects = self._layout.solve(moments).slopes + (self._trend.at(matrix) if self._trend else 0)
        reach = quantile * self._stderr(matrix, moments, None)
        return np.stack([self._shaped(effects - reach), self._shaped(effects + reach)], axis=-1)

    def oob_interval(self, level: float = 0.95) -> FloatArray:
        """As `predict_interval`, around ``oob_prediction_``: from the trees that did not draw each row."""
        check_is_fitted(self)
        study, quantile = self._study, self._quantiles(level)
        if not self._options:
            raise ValueError("This forest was stored without its bags. Fit it again.")
        bags = core.CausalForestOptions(**self._options)
        with native_context(self.n_jobs) as context:
            moments = core.left_out_means(self._trees, study.matrix, study.units, bags, context)
        reach = study.spread(self._shaped(quantile * self._stderr(study.matrix, moments, bags)))
        return np.stack([self.oob_prediction_ - reach, self.oob_prediction_ + reach], axis=-1)

    def shap_values(self, X: MatrixLike, background: MatrixLike | None = None) -> ShapValues:
        """Each column's share of each row's effect. The arguments are those of a random forest's method.

        An effect is a ratio of the leaves' moments, plus a trend. The Shapley values of the moments and of
        the trend are exact, and the ratio passes them on by its secant, so that they add up to `predict`.
        The base value is the effect of the training rows, or of the ``background``, as a whole.
        """
        matrix, others = self._read(X), None if background is None else self._read(background)
        changes, start = tree_shap(self._trees, matrix, others, self.n_jobs)
        values, base = self._layout.slope_changes(changes, start), self._layout.solve(start[None]).slopes[0]
        if self._trend:
            terms = self._trend.terms.expand(matrix)  # their training means are 0
            means = (
                np.zeros(terms.shape[1]) if others is None else self._trend.terms.expand(others).mean(axis=0)
            )
            values += self._trend.by_column(terms - means, matrix.shape[1])
            base += means @ self._trend.slopes
        outputs = list(self.arms_[1:]) if len(base) > 1 else None
        return ShapValues._of(self, matrix, self._scale * values, self._scale * base, outputs)
