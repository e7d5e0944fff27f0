"""Linear fits beside the forests, which flatten trends: their terms, and their cross-fitted coefficients."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._numerics.chunks import chunks
from statblitz._storage import stored
from statblitz.causal._design import Design, safe_scale
from statblitz.causal._study import Study
from statblitz.linear import ElasticNet, ElasticNetCV

_MOST_LEVELS, _N_ALPHAS = 100, 24
#: Nearly ridge, for many small coefficients, and the Lasso, for a few large ones.
_L1_RATIOS = [0.03, 1.0]


@stored("causal.Terms")
@dataclass(frozen=True)
class Terms:
    """Standardised columns, held to their training range, and the squares of the numeric ones."""

    design: Design
    lows: FloatArray
    highs: FloatArray
    centres: FloatArray  # from the lows
    scales: FloatArray
    squared: BoolArray

    @classmethod
    def of(cls, study: Study) -> Self:
        design = Design.of(study.matrix, study.categories, study.names, most_levels=_MOST_LEVELS)
        values = design.expand(study.matrix)
        lows, highs = values.min(axis=0), values.max(axis=0)
        scales = np.array([safe_scale(column) for column in values.T])
        squared = ((values > lows) & (values < highs)).any(axis=0)
        squared &= np.array([part == "value" for _, part in design.sources])
        values -= lows
        return cls(design, lows, highs, values.mean(axis=0), scales, squared)

    def __len__(self) -> int:
        return len(self.squared) + int(self.squared.sum())

    def by_blocks(
        self, matrix: FloatArray, function: Callable[[FloatArray, slice], FloatArray]
    ) -> FloatArray:
        """``function(terms, rows)`` at all rows, whose terms are never held at once."""
        return np.concatenate(
            [function(self.expand(matrix[rows]), rows) for rows in chunks(len(matrix), len(self))]
        )

    def expand(self, matrix: FloatArray) -> FloatArray:
        lines = (
            np.clip(self.design.expand(matrix), self.lows, self.highs) - self.lows - self.centres
        ) / self.scales
        # At half of a line's spread, a curve needs more evidence than a line does.
        return np.hstack([lines, (lines[:, self.squared] ** 2 - 1) / 8**0.5])


def cross_fit(
    X: FloatArray, y: FloatArray, folds: IntArray, weights: FloatArray | None, n_jobs: int | None
) -> tuple[FloatArray, FloatArray]:
    """The slopes of the best elastic net, and as folds x columns those fitted without each fold."""
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(folds.max() + 1)]
    unit = safe_scale(y)
    y, eps = (y - y[0]) / unit, 1e-4 if len(X) > 4 * X.shape[1] else 1e-2
    with warnings.catch_warnings():  # an unconverged fit only gets less weight
        warnings.simplefilter("ignore", ConvergenceWarning)
        best = ElasticNetCV(l1_ratio=_L1_RATIOS, eps=eps, alphas=_N_ALPHAS, cv=splits, n_jobs=n_jobs).fit(
            X, y, sample_weight=weights
        )
        weights = np.ones(len(y)) if weights is None else weights
        model = ElasticNet(best.alpha_, l1_ratio=best.l1_ratio_)
        slopes = [model.fit(X, y, sample_weight=weights * (folds != k)).coef_ for k in range(len(splits))]
    return unit * best.coef_, unit * np.array(slopes)


def by_fold(X: FloatArray, slopes: FloatArray, folds: IntArray) -> FloatArray:
    """Each row times the slopes of its fold."""
    return (X @ slopes.T)[np.arange(len(X)), folds]
