"""The questions that any estimator with propensities and doubly robust scores can answer."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from statblitz._base.coefficients import CoefficientTable
from statblitz._base.parameters import check_generator, check_int
from statblitz._base.typing import FloatArray, RandomStateLike
from statblitz._input import as_array, check_vector, column_position
from statblitz._storage import TrainingData
from statblitz.causal._design import Design
from statblitz.causal._distribution import DistributionalEffect, compare_distributions
from statblitz.causal._effect import robust_regression
from statblitz.causal._marginal import MarginalEffect, marginal
from statblitz.causal._overlap import BalanceTable, balance, draw_overlap
from statblitz.causal._small_samples import Arms
from statblitz.causal._study import Study, TreatmentEstimator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REFERENCE_ROWS = 10


class ScoredEstimator(TreatmentEstimator):
    scores_: FloatArray
    propensity_: FloatArray
    _study = TrainingData[Study]()
    #: The predicted outcomes, if the propensity was estimated.
    _prognosis = TrainingData[FloatArray | None]()
    _corrects_small_samples = True

    def _read_study(self, *data: Any, **options: Any) -> Study:
        self.__dict__.pop("_corrects_small_samples", None)
        self._study = super()._read_study(*data, **options)
        return self._study

    def _arms(self) -> Arms:
        return Arms(self._study, self._own_chances())

    def _later_arms(self) -> Arms | None:
        """For the questions that are asked after the fit."""
        return self._arms() if self._corrects_small_samples else None

    def _own_chances(self) -> FloatArray:
        """Each row's probability of being in its arm and observed."""
        return np.where(self._study.treated, self.propensity_, 1 - self.propensity_)

    def _positions(self, columns: Any) -> list[int]:
        check_is_fitted(self)
        if not len(listed := [columns] if np.ndim(columns) == 0 else columns):
            raise ValueError("columns must name at least one column.")
        return [column_position(self, column, "columns") for column in listed]

    def best_linear_projection(self, columns: Any = None) -> CoefficientTable:
        """The linear function of some columns, by default all, that is closest to the conditional effect.

        The errors are robust, and do not assume that the effect is linear. A category's reference is its
        first level with at least ten rows.
        """
        check_is_fitted(self)
        study, chosen = self._study, None if columns is None else self._positions(columns)
        arms = self._later_arms()
        rows = _REFERENCE_ROWS if arms else 0
        design = Design.of(study.matrix, study.categories, study.names, columns=chosen, reference_rows=rows)
        return robust_regression(
            design.terms, design.expand(study.matrix), self.scores_, study.units, True, arms
        )

    def marginal_effect(
        self, columns: Any, at: Any = None, *, bandwidth: float | None = None
    ) -> MarginalEffect:
        """The conditional effect given some columns, averaged over the others' distribution given those.

        Parameters
        ----------
        columns : name, position or list of them
            Categories and columns of at most ten values are matched exactly; the others are smoothed by local
            lines. Rows with a gap in one of them are left out.
        at : array-like of shape (n_points, n_columns), optional
            By default a grid of all the discrete values, and of the others' 5% to 95% quantiles.
        bandwidth : float, optional
            In standard deviations of each of the d smoothed columns. By default ``n ** (-1 / (3 + d))``.
        """
        chosen = self._positions(columns)
        return marginal(self._study, self._schema, self.scores_, self._later_arms(), chosen, at, bandwidth)

    def distributional_effect(
        self,
        subgroup: ArrayLike | None = None,
        *,
        quantiles: ArrayLike = (0.1, 0.25, 0.5, 0.75, 0.9),
        n_resamples: int = 999,
        random_state: RandomStateLike = None,
    ) -> DistributionalEffect:
        """Compare the distributions of Y(1) and Y(0), among the training rows of the mask ``subgroup``.

        The p-value holds only for a subgroup that was chosen without looking at these outcomes.
        """
        check_is_fitted(self)
        study = self._study
        rows = np.ones(len(study), bool) if subgroup is None else as_array(subgroup, "subgroup")
        if rows.dtype != bool or rows.shape != (len(study),):
            raise ValueError(f"subgroup must be a boolean mask of the {len(study)} training rows.")
        if (
            min(len(np.unique(study.units[rows & study.observed & (study.treated == arm)])) for arm in (0, 1))
            < 2
        ):
            raise ValueError("subgroup must hold outcomes of at least 2 rows or groups in each arm.")
        levels = check_vector(np.atleast_1d(quantiles), "quantiles").copy()
        if not np.all((levels > 0) & (levels < 1)):
            raise ValueError("quantiles must lie strictly between 0 and 1.")
        prognosis = None if self._prognosis is None else self._prognosis[rows]
        if prognosis is None:
            rows = rows & study.observed
        weights, arms = study.observed / self._own_chances(), self._later_arms()
        df = arms.correct(1.0, math.inf, 1.0, np.flatnonzero(rows))[1] if arms else math.inf
        data = study.y[rows], study.treated[rows], weights[rows], study.units[rows], prognosis, df
        n_resamples = check_int("n_resamples", n_resamples, 2, 10**7)
        return compare_distributions(*data, levels, n_resamples, check_generator(random_state))

    def balance_table(self) -> BalanceTable:
        """The arms' differences in each covariate, before and after inverse propensity weighting."""
        check_is_fitted(self)
        return balance(self._study, self.propensity_)

    def plot_overlap(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the histogram of the propensity in each arm, as shares of that arm."""
        check_is_fitted(self)
        return draw_overlap(self.propensity_, self._study.treated, ax)
