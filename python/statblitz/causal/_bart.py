"""Bayesian additive regression trees."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtri, ndtr, ndtri
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import Estimator
from statblitz._base.parameters import (
    check_bool,
    check_float,
    check_generator,
    check_int,
    draw_seed,
    progress_label,
)
from statblitz._base.typing import BoolArray, FloatArray, MatrixLike, RandomStateLike
from statblitz._chains.diagnostics import rhat, warn_unless_mixed
from statblitz._input import TableInput, check_labels, check_numeric_target, check_table, fitted_column_names
from statblitz._numerics.lapack import lapack
from statblitz._numerics.large_squares import row_products
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import causal as core
from statblitz.causal._design import Design
from statblitz.causal._weights import read_weights

_NOISE_DF, _NOISE_QUANTILE = 3, 0.9
_LEAF_DF, _CENTRAL_K = 3, 4.0
_TREE_BYTES, _BLOCK_CELLS, _MONITORED_ROWS, _LEAST_SQUARES_ROWS = 160, 2**22, 64, 10_000


def by_blocks(summarise: Callable[[FloatArray], FloatArray], matrix: FloatArray, n_draws: int) -> FloatArray:
    """So that the draws for all rows are never held at once."""
    size = max(128, _BLOCK_CELLS // n_draws)
    return np.concatenate([summarise(matrix[first : first + size]) for first in range(0, len(matrix), size)])


def central_interval(draws: FloatArray, level: float) -> FloatArray:
    tail = (1 - check_float("level", level, above=0, below=1)) / 2
    return np.quantile(draws, [tail, 1 - tail], axis=0).T


def _rough_noise_variance(X: FloatArray, y: FloatArray) -> float:
    """That of a linear fit where there are rows enough, which the trees should improve on."""
    step = math.ceil(len(y) / _LEAST_SQUARES_ROWS)
    X, residuals, rank = X[::step], y[::step] - y[::step].mean(), 0
    if len(X) > 2 * X.shape[1]:
        X = X - np.fmin.reduce(X, axis=0)
        X = np.nan_to_num(X - np.nansum(X, axis=0) / np.maximum(1, np.sum(~np.isnan(X), axis=0)))
        X /= np.where(X.any(axis=0), np.abs(X).max(axis=0), 1)
        gram = row_products(X.T)
        coef, _, rank, _ = lapack(X.size, lambda: np.linalg.lstsq(gram, X.T @ residuals, rcond=1e-10))
        residuals = residuals - X @ coef
    return max(float(residuals @ residuals) / max(1, len(X) - int(rank) - 1), 1e-8)


class BART(TableInput, Estimator):
    def __init__(
        self,
        n_estimators: int = 200,
        *,
        n_chains: int = 4,
        n_warmup: int = 1000,
        n_draws: int = 250,
        thin: int = 8,
        k: float | None = None,
        base: float = 0.95,
        power: float = 2.0,
        min_samples_leaf: int = 5,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.n_chains = n_chains
        self.n_warmup = n_warmup
        self.n_draws = n_draws
        self.thin = thin
        self.k = k
        self.base = base
        self.power = power
        self.min_samples_leaf = min_samples_leaf
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _read_training(
        self, X: MatrixLike, sample_weight: ArrayLike | None
    ) -> tuple[FloatArray, BoolArray, FloatArray]:
        """The rows of positive weight, their mask, and any weights, scaled to their effective number."""
        matrix = check_table(self, X, reset=True)
        kept, weights = read_weights(sample_weight, len(matrix))
        matrix = matrix if kept.all() else matrix[kept]
        self._design = Design.of(matrix, self._schema.categories, fitted_column_names(self), for_trees=True)
        return (
            self._design.expand(matrix),
            kept,
            np.empty(0) if weights is None else weights / np.mean(weights**2),
        )

    def _read(self, X: MatrixLike) -> FloatArray:
        check_is_fitted(self)
        return self._design.expand(check_table(self, X, reset=False))

    def _sample(
        self,
        X: FloatArray,
        y: FloatArray,
        weights: FloatArray,
        reach: float,
        *,
        noise_scale: float,
        probit: bool,
        offset: float,
    ) -> FloatArray:
        """``reach`` is k prior deviations of the sum of the trees. Returns the noise's draws."""
        n_trees, n_chains = (
            check_int(key, getattr(self, key), 1, 10**6) for key in ("n_estimators", "n_chains")
        )
        n_draws = check_int("n_draws", self.n_draws, 1, 10**9)
        learned = self.k is None and not probit  # separable classes would let the scale run away
        k = _CENTRAL_K if learned else check_float("k", 2 if self.k is None else self.k, 1e-3, 1e3)
        options = core.BartOptions(
            n_trees=n_trees,
            n_chains=n_chains,
            n_draws=n_draws,
            n_warmup=check_int("n_warmup", self.n_warmup, 0, 10**12),
            thin=check_int("thin", self.thin, 1, 1000),
            min_leaf_rows=check_int("min_samples_leaf", self.min_samples_leaf, 1),
            base=check_float("base", self.base, above=0, below=1),
            power=check_float("power", self.power, 0),
            leaf_sd=reach / (k * math.sqrt(n_trees)),
            leaf_df=_LEAF_DF if learned else 0,
            noise_df=_NOISE_DF,
            noise_scale=noise_scale,
            probit=probit,
            offset=offset,
            seed=draw_seed(self.random_state),
        )
        n_bytes = n_trees * (_TREE_BYTES * n_chains * n_draws + len(y))
        require_memory(n_bytes, "The posterior sample", "Lower n_draws or n_estimators.")
        with native_context(
            self.n_jobs, progress=progress_label(self.verbose, type(self).__name__)
        ) as context:
            draws = core.sample_bart(X, y, weights, options, context)
        self._trees, self._n_kept = draws.trees, draws.noise_sd.size
        sources = np.array([column for column, _ in self._design.sources])
        counts = np.bincount(sources[self._trees["features"]], minlength=self.n_features_in_)
        self.feature_importances_ = counts / max(1, counts.sum())
        self.rhat_ = math.nan
        if n_draws >= 4:
            fits = self._sums(np.asfortranarray(X[:: math.ceil(len(X) / _MONITORED_ROWS)]))
            self.rhat_ = float(np.median(rhat(fits.T.reshape(-1, n_chains, n_draws))))
        return draws.noise_sd

    def _warn_unless_mixed(self) -> None:
        if self.n_chains > 1:
            warn_unless_mixed(np.array([self.rhat_]), [], "Intervals may be off; raise n_warmup and thin.")

    def _sums(self, matrix: FloatArray) -> FloatArray:
        require_memory(16 * self._n_kept * len(matrix), "The table of draws", "Pass fewer rows at a time.")
        with native_context(self.n_jobs) as context:
            return core.sum_trees(self._trees, np.asfortranarray(matrix), self._n_kept, context)

    def _draws(self, matrix: FloatArray) -> FloatArray:
        raise NotImplementedError

    def _mean(self, X: MatrixLike) -> FloatArray:
        return by_blocks(lambda rows: self._draws(rows).mean(axis=0), self._read(X), self._n_kept)

    def predict_draws(self, X: MatrixLike) -> FloatArray:
        """Posterior draws of the mean, or of the second class's probability, as draws x rows."""
        return self._draws(self._read(X))


class BARTRegressor(RegressorMixin, BART):
    """A Bayesian sum of small trees with normal noise, sampled by backfitting.

    Parameters
    ----------
    n_estimators : int, default=200
    n_chains, n_warmup, n_draws, thin : int, default=4, 1000, 250 and 8
        Each chain discards ``n_warmup`` sweeps, and then keeps one in ``thin`` until it has ``n_draws``.
    k : float, optional
        Half of y's range is k prior standard deviations of the mean; a larger k shrinks more. By default
        it is sampled too, under an inverse chi-squared prior on the leaves' variance.
    base, power : float, default=0.95 and 2
        A node at depth d splits with prior probability ``base / (1 + d) ** power``.
    min_samples_leaf : int, default=5
    n_jobs, random_state, verbose
        The chains run in parallel.

    Attributes
    ----------
    sigma_ : ndarray of shape (n_chains, n_draws)
        Draws of the noise's standard deviation.
    rhat_ : float
        The median split R-hat of the fit at up to 64 training rows. With several chains, a value over 1.1
        raises a ``ConvergenceWarning``.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the splits.
    categories_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import BARTRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((200, 2))
    >>> y = 3 * (X[:, 0] > 0.5) + 1 + rng.normal(size=200) / 2
    >>> BARTRegressor(50, random_state=0).fit(X, y).predict([[0.2, 0.5], [0.8, 0.5]]).round().tolist()
    [1.0, 4.0]
    """

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Sample the posterior. X may hold text and missing values.

        Weights are scaled to add up to their effective number, and are then the powers of the likelihoods.
        """
        with self._unchanged_on_failure():
            matrix, kept, weights = self._read_training(X, sample_weight)
            target = check_numeric_target(y, len(kept))[kept]
            self._span = float(np.ptp(target))
            self._centre = float(
                target[0] + np.average(target - target[0], weights=weights if len(weights) else None)
            )
            target = (target - self._centre) / (self._span or 1)
            scale = _rough_noise_variance(matrix, target) * chdtri(_NOISE_DF, _NOISE_QUANTILE) / _NOISE_DF
            self.sigma_ = self._span * self._sample(
                matrix, target, weights, 0.5, noise_scale=scale, probit=False, offset=0
            )
            if self._span:
                self._warn_unless_mixed()
        return self

    def _draws(self, matrix: FloatArray) -> FloatArray:
        return self._sums(matrix) * self._span + self._centre

    def predict(self, X: MatrixLike) -> FloatArray:
        """The posterior mean."""
        return self._mean(X)

    def predict_interval(
        self, X: MatrixLike, level: float = 0.95, *, noise: bool = False, random_state: RandomStateLike = 0
    ) -> FloatArray:
        """Credible limits of shape (n_samples, 2): for the mean, or with ``noise`` for a new outcome."""
        matrix, rng, noise = self._read(X), check_generator(random_state), check_bool("noise", noise)

        def limits(rows: FloatArray) -> FloatArray:
            draws = self._draws(rows)
            if noise:
                draws += self.sigma_.reshape(-1, 1) * rng.standard_normal(draws.shape)
            return central_interval(draws, level)

        return by_blocks(limits, matrix, self._n_kept)


class BARTClassifier(ClassifierMixin, BART):
    """BART for two classes, with a probit link.

    The parameters and attributes are those of `BARTRegressor`, with ``classes_`` in place of ``sigma_``.
    Three units of the probit are ``k`` prior standard deviations, and ``k=None`` means 2.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import BARTClassifier
    >>> X = np.random.default_rng(0).random((200, 2))
    >>> model = BARTClassifier(50, random_state=0).fit(X, np.where(X[:, 0] > 0.5, "high", "low"))
    >>> model.predict([[0.2, 0.5], [0.8, 0.5]]).tolist()
    ['low', 'high']
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Sample the posterior. X may hold text and missing values.

        Weights are scaled to add up to their effective number, and are then the powers of the likelihoods.
        """
        with self._unchanged_on_failure():
            matrix, kept, weights = self._read_training(X, sample_weight)
            self.classes_, codes = np.unique(check_labels(y, len(kept))[kept].ravel(), return_inverse=True)
            if len(self.classes_) != 2 or len(codes) != len(matrix):
                raise ValueError(
                    "Only binary classification is supported. y must be one column of two classes, but has "
                    f"{len(self.classes_)} class(es)."
                )
            self._offset = float(ndtri(np.average(codes, weights=weights if len(weights) else None)))
            self._sample(matrix, 1.0 * codes, weights, 3, noise_scale=1, probit=True, offset=self._offset)
            self._warn_unless_mixed()
        return self

    def _draws(self, matrix: FloatArray) -> FloatArray:
        return ndtr(self._sums(matrix) + self._offset)

    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """The posterior probability of each class."""
        second = self._mean(X)
        return np.column_stack([1 - second, second])

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """The likelier class."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def predict_interval(self, X: MatrixLike, level: float = 0.95) -> FloatArray:
        """Credible limits for the second class's probability, of shape (n_samples, 2)."""
        return by_blocks(lambda rows: central_interval(self._draws(rows), level), self._read(X), self._n_kept)
