"""The default models of the forests: stacks of a penalised linear fit and out-of-bag random forests."""

import warnings
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.isotonic import isotonic_regression

from statblitz._base.typing import FloatArray, IntArray
from statblitz.causal._covariates import Covariates
from statblitz.causal._design import safe_scale
from statblitz.causal._linear_fits import Terms, by_fold, cross_fit
from statblitz.causal._models import predict_mean, random_folds
from statblitz.causal._study import Study
from statblitz.causal._weights import relative
from statblitz.forest import RandomForestRegressor
from statblitz.linear import LinearRegression, LogisticRegression

FOLDS = 5
#: The linear fits see a sample of a larger study: so many cells, but at least so many rows.
_LINEAR_CELLS, _LINEAR_ROWS = 2**22, 50_000


class OutOfBag:
    """No row's prediction has seen its group."""

    def __init__(
        self, study: Study, n_trees: int, rng: np.random.Generator, n_jobs: int | None, n_folds: int = FOLDS
    ) -> None:
        self.study, self.n_trees, self.rng, self.n_jobs = study, n_trees, rng, n_jobs
        self.terms = Terms.of(study)
        self.folds = random_folds(n_folds, study.sides, study.groups, rng)
        #: The rows of the linear fits, with their weights and terms.
        self.rows, self.weights = self._linear_rows()
        self.X = self.terms.expand(study.matrix if self.is_whole else study.matrix[self.rows])

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == len(self.study)

    def _linear_rows(self) -> tuple[IntArray, FloatArray | None]:
        """Each arm gives as many rows, so that a rare one loses none."""
        study, counts = self.study, np.bincount(self.study.sides)
        most = max(_LINEAR_ROWS, _LINEAR_CELLS // (len(self.terms) * (len(counts) - 1)))
        if len(study) <= most:
            return np.arange(len(study)), study.weights
        chances = np.minimum(most / len(counts) / counts, 1)[study.sides]
        rows = np.flatnonzero(self.rng.random(len(study)) < chances)
        return rows, relative((study.row_weights / chances)[rows])

    def _line(self, y: FloatArray) -> FloatArray:
        slopes = cross_fit(self.X, y[self.rows], self.folds[self.rows], self.weights, self.n_jobs)[1]
        if self.is_whole:
            return by_fold(self.X, slopes, self.folds)
        return self.terms.by_blocks(self.study.matrix, lambda X, rows: by_fold(X, slopes, self.folds[rows]))

    def _forest(self, y: FloatArray, leaf: int, n_trees: int) -> FloatArray:
        study, n_features = self.study, self.study.matrix.shape[1]
        forest = RandomForestRegressor(
            n_trees,
            min_samples_leaf=leaf,
            max_features=min(n_features, max(5, n_features // 3)),
            categorical_features=study.factors or "from_dtype",
            oob_score=lambda *_: 0.0,
            n_jobs=self.n_jobs,
            random_state=self.rng,
        )
        centre, scale = y.mean(), safe_scale(y)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* rows were drawn by every tree")
            forest.fit(study.matrix, (y - centre) / scale, sample_weight=study.weights, groups=study.groups)
        return centre + scale * np.nan_to_num(forest.oob_prediction_)

    def _stacked(self, model: Any, members: list[FloatArray], y: FloatArray) -> FloatArray:
        """Regresses y on the members, which undoes their shrinkage. One with a negative slope is dropped."""
        X = np.column_stack([(member - member[0]) / safe_scale(member) for member in members])
        while X.size:
            if (slopes := np.ravel(model.fit(X, y, sample_weight=self.study.weights).coef_)).min() > 0:
                return predict_mean(model, Covariates.of(X))
            X = np.delete(X, slopes.argmin(), axis=1)
        return np.full(len(y), self.study.mean(y))

    def outcome(self, y: FloatArray) -> FloatArray:
        """Forests flatten a trend, and a line turns a step into a sawtooth, so one forest gets each."""
        origin, unit = y[0], safe_scale(y)
        y = (y - origin) / unit
        line = self._stacked(LinearRegression(), [self._line(y)], y)
        forests = [self._forest(target, 5, self.n_trees // 2) for target in (y, y - line)]
        return origin + unit * self._stacked(LinearRegression(), [line, *forests], y)

    @property
    def _wide_leaf(self) -> int:
        """For what will be divided by."""
        return max(2, int(len(self.study) ** 0.5 / 3))

    def chance(self, happened: FloatArray, n_trees: int) -> FloatArray:
        line = self._line(happened)
        members = [line, logit(np.clip(self._forest(happened, self._wide_leaf, n_trees), 0.01, 0.99))]
        return self._stacked(LogisticRegression(tol=1e-8, n_jobs=self.n_jobs), members, happened)

    def expected(self, values: Any, n_arms: int) -> FloatArray:
        """A dose's mean, the chance of the second of two arms, or as rows x arms those of several."""
        if n_arms <= 2:
            return self.chance(1.0 * values, self.n_trees) if n_arms else self.outcome(values)
        chances = np.column_stack(
            [self.chance(1.0 * (values == k), self.n_trees // 2) for k in range(n_arms)]
        )
        return chances / chances.sum(axis=1, keepdims=True)

    def propensity(self) -> FloatArray:
        return self.expected(self.study.treatment, len(self.study.arms))

    def variance(self, residuals: FloatArray) -> FloatArray:
        """As shares of its mean.

        It will be divided by, so its small values matter, which a fit to the squares hardly tells apart. A
        fit to their logarithms ranks the rows, and the squares' means along that ranking are the variances.
        """
        squares, weights = (residuals / safe_scale(residuals)) ** 2, self.study.row_weights
        squares /= self.study.mean(squares)
        logs = np.log(squares + 0.01)
        members = [self._line(logs), self._forest(logs, self._wide_leaf, self.n_trees // 2)]
        ranking = self._stacked(LinearRegression(), members, logs)
        edges = np.quantile(ranking, np.linspace(0, 1, 2 + len(logs) // (8 * self._wide_leaf))[1:-1])
        bins = np.unique(np.searchsorted(edges, ranking), return_inverse=True)[1]
        totals = np.bincount(bins, weights)
        return isotonic_regression(np.bincount(bins, weights * squares) / totals, sample_weight=totals)[bins]
