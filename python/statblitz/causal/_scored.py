"""The questions that any estimator with propensities and doubly robust scores can answer."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from statblitz._base.coefficients import CoefficientTable
from statblitz._base.parameters import check_choice, check_generator
from statblitz._base.typing import BoolArray, FloatArray, RandomStateLike
from statblitz._input import as_array, check_vector, column_position
from statblitz._storage import TrainingData
from statblitz.causal._comparison import Comparison, arm_representer
from statblitz.causal._design import Design
from statblitz.causal._effect import Contrasts, Effect, gather, robust_regression
from statblitz.causal._extrapolation import residual_spread, unchecked_shares, with_shortfall
from statblitz.causal._marginal import MarginalEffect, marginal
from statblitz.causal._nuisance import arm_chances
from statblitz.causal._overlap import BalanceTable, balance, draw_overlap
from statblitz.causal._study import Study, TreatmentEstimator, truncate
from statblitz.causal._targeting import TargetingCurve, held_out_priorities, targeting
from statblitz.causal._treatment import arm_number, read_numbers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REFERENCE_ROWS = 10
_SHARES = tuple(k / 20 for k in range(1, 21))


class ComparingEstimator(TreatmentEstimator):
    """Keeps its study, and can compare any two arms row by row."""

    arms_: tuple[Any, ...]
    _study = TrainingData[Study]()
    #: The outcomes less their predictions under the rows' own treatments; 0 if missing. Format 1 has none.
    _residuals = TrainingData[FloatArray | None]()

    def _read_study(self, *data: Any, **options: Any) -> Study:
        for name in ("_corrects_small_samples", "_slope_representer", "_variances"):
            self.__dict__.pop(name, None)
        self._study = super()._read_study(*data, **options)
        self.arms_ = self._study.arms
        return self._study

    def _comparison(self, arm: int, base: int) -> Comparison:
        raise NotImplementedError

    def _kept_residuals(self) -> FloatArray:
        if self._residuals is None:
            raise ValueError(f"This {type(self).__name__} was stored without its residuals. Fit it again.")
        return self._residuals

    def _arm(self, arm: Any) -> int:
        """The number of the arm that is to be compared with the control."""
        check_is_fitted(self)
        if arm is not None and not self.arms_:
            raise ValueError(f"arm={arm!r} would have no effect on a dose.")
        if arm is None and len(self.arms_) <= 2:
            return 1
        return 1 + arm_number(self.arms_[1:], arm, "arm")

    def _positions(self, columns: Any, name: str = "columns") -> list[int]:
        check_is_fitted(self)
        if not len(listed := [columns] if np.ndim(columns) == 0 else columns):
            raise ValueError(f"{name} must name at least one column.")
        return [column_position(self, column, name) for column in listed]


class ScoredEstimator(ComparingEstimator):
    scores_: FloatArray
    propensity_: FloatArray
    ate_: Any
    #: The predicted outcomes, if the propensity was estimated.
    _prognosis = TrainingData[FloatArray | None]()
    #: Only for a dose or an instrument.
    _slope_representer = TrainingData[FloatArray]()
    #: Of a dose or an instrument given the covariates, as shares of their mean.
    _variances = TrainingData[FloatArray]()
    #: See `unchecked_shares` and `with_shortfall`.
    _unchecked = TrainingData[FloatArray | None]()
    _corrects_small_samples = True
    _populations: tuple[str, ...] = ("all", "treated", "control", "overlap")

    def _truncate(self, raw: FloatArray, truncation: float | str, is_learnt: bool) -> FloatArray:
        kept, self.truncation_, self.truncated_share_ = truncate(raw, truncation, self._study)
        shares = unchecked_shares(raw, kept)
        self._unchecked = with_shortfall(shares, kept, self._study) if is_learnt else shares
        return kept

    def _doubts(self, *arms: int) -> FloatArray | None:
        """How far extrapolation may have moved each row's outcomes in these arms, together."""
        if self._unchecked is None:
            return None
        return residual_spread(self._study, self._kept_residuals()) * self._unchecked[list(arms)].sum(axis=0)

    def _set_scores(self, scores: FloatArray, residuals: FloatArray) -> None:
        self.scores_, self._residuals = self._study.spread(scores), residuals
        contrasts = range(1, max(len(self.arms_), 2))
        self.ate_ = gather(self.arms_, [self._comparison(arm, 0).mean() for arm in contrasts])

    def _arm_chances(self) -> FloatArray:
        """Arms x rows."""
        return arm_chances(self._study.own(self.propensity_))

    def _own_chances(self) -> FloatArray:
        """Each row's probability of being in its arm and observed."""
        return self._study.of_own_arm(self._arm_chances())

    def _representer(self, arm: Any, base: Any) -> FloatArray:
        if "_slope_representer" in vars(self):
            return (arm - base) * self._slope_representer
        return arm_representer(self._study, self._own_chances(), arm, base)

    def _comparison(self, arm: int, base: int) -> Comparison:
        scores = self._study.own(self.scores_)
        scores = (arm - base) * scores if scores.ndim == 1 else scores[:, arm] - scores[:, base]
        representer, doubts = self._representer(arm, base), self._doubts(arm, base)
        return Comparison(self._study, scores, representer, self._corrects_small_samples, doubts=doubts)

    def _subgroup(self, subgroup: ArrayLike | None) -> BoolArray:
        study = self._study
        if subgroup is None:
            return np.ones(len(study), bool)
        mask = as_array(subgroup, "subgroup")
        if mask.dtype != bool or mask.shape != (len(self.scores_),):
            raise ValueError(f"subgroup must be a boolean mask of the {len(self.scores_)} training rows.")
        if not (mask := study.own(mask)).any():
            raise ValueError("subgroup holds no rows.")
        return mask

    def _require_arms(self, method: str) -> None:
        if not self._study.arms:
            raise ValueError(f"{method} compares arms, so it has no meaning for an amount such as a dose.")

    def _tilt(self, population: str, arm: int, base: int) -> tuple[FloatArray, FloatArray]:
        """See `Comparison.tilted_mean`."""
        study = self._study
        if population == "overlap" and not study.arms:
            w = study.treatment - study.own(self.propensity_)
            return self._variances, self._variances * self._slope_representer * w
        self._require_arms(f"population={population!r}")
        chances = self._arm_chances()
        if population == "overlap":
            tilt = 1 / np.sum(1 / chances, axis=0)
            return tilt, (tilt / study.of_own_arm(chances)) ** 2
        chosen = arm if population == "treated" else base
        return chances[chosen], 1.0 * (study.treatment == chosen)

    def average_effect(
        self, subgroup: ArrayLike | None = None, *, population: str = "all", control: Any = None
    ) -> Effect | Contrasts:
        """The doubly robust average effect in a part of the population.

        Parameters
        ----------
        subgroup : boolean array-like of shape (n_samples,), optional
            A mask of the training rows. It must be chosen by their covariates, and not by their outcomes.
        population : {"all", "treated", "control", "overlap"}, default="all"
            "treated" are the rows in each contrast's own arm. "overlap" weights a row by p (1 - p) for its
            propensity p, by 1 / sum(1 / p) over several arms, or by its dose's variance; so it stays precise
            where the propensities near 0 or 1. An `InstrumentalForest` has "all" and "compliers".
        control : label, optional
            Of several arms, another one with which to compare the rest.
        """
        check_is_fitted(self)
        check_choice("population", population, self._populations)
        rows, arms = np.flatnonzero(self._subgroup(subgroup)), self.arms_
        if control is not None and len(arms) <= 2:
            raise ValueError(f"control={control!r} needs over two arms. With two, pass it to fit.")
        base = 0 if control is None else arm_number(arms, control, "control")
        others, effects = [arm for arm in range(max(len(arms), 2)) if arm != base], []
        for arm in others:
            comparison = self._comparison(arm, base)
            if population == "all":
                effects.append(comparison.mean(rows))
            else:
                residuals = self._kept_residuals()
                effects.append(comparison.tilted_mean(residuals, *self._tilt(population, arm, base), rows))
        return gather(tuple(arms[k] for k in (base, *others)) if arms else (), effects)

    def targeting_curve(
        self,
        priorities: ArrayLike | None = None,
        *,
        subgroup: ArrayLike | None = None,
        shares: ArrayLike = _SHARES,
        arm: Any = None,
        random_state: RandomStateLike = None,
    ) -> TargetingCurve:
        """What is gained by treating the rows of highest priority first: the TOC and Qini curves, and RATE.

        Parameters
        ----------
        priorities : array-like of shape (n_samples,), or the name of a numeric column, optional
            Of the training rows, and made without their outcomes: a risk score, say, or the effects that a
            forest of other rows predicts. By default, half of the rows learn them and the others are ranked.
        subgroup : boolean array-like of shape (n_samples,), optional
            Rank only these training rows.
        shares : array-like, default=(0.05, 0.1, ..., 1)
            Where to give the curves. The areas do not depend on them.
        arm : label, optional
            Of several arms, the one to compare with the control.
        random_state : int, Generator or RandomState, optional
        """
        comparison, inside = self._comparison(self._arm(arm), 0), self._subgroup(subgroup)
        study, rng = self._study, check_generator(random_state)
        points = check_vector(np.atleast_1d(shares), "shares").copy()
        if not len(points) or not np.all((points >= 1e-9) & (points <= 1)):
            raise ValueError("shares must hold numbers above 0 and at most 1.")
        if priorities is None:
            ranks, rows = held_out_priorities(study, comparison.scores, rng, getattr(self, "n_jobs", None))
        else:
            ranks, rows = self._read_priorities(priorities), np.arange(len(study))
        ranks, rows = ranks[inside[rows]], rows[inside[rows]]
        if (gaps := np.isnan(ranks)).any():
            raise ValueError(f"priorities are missing in {gaps.sum()} rows. Leave those out with subgroup=.")
        if len(rows) < 2:
            raise ValueError("subgroup must hold at least 2 rows to rank.")
        return targeting(comparison, ranks, rows, points)

    def _read_priorities(self, priorities: ArrayLike) -> FloatArray:
        study = self._study
        if isinstance(priorities, str):
            if (j := column_position(self, priorities, "priorities")) in study.categories:
                raise ValueError(f"priorities must be numbers, but {priorities!r} holds categories.")
            return study.matrix[:, j].astype(np.float64)
        ranks = study.own(read_numbers(priorities, "priorities", len(self.scores_)))
        first = np.flatnonzero(~np.isnan(ranks))[:64]
        for own in self._own_effects(first) if len(np.unique(ranks[first])) > 1 else ():
            if np.isclose(own.reshape(len(first), -1), ranks[first, None], 1e-9, 0).all(axis=0).any():
                raise ValueError(
                    "These priorities are this model's own effects, so they have seen the outcomes that "
                    "would judge them. Leave priorities out, or predict them with a model of other rows."
                )
        return ranks

    def _own_effects(self, rows: Any) -> list[FloatArray]:
        """The effects that the model gives for these rows of its study."""
        return [self._study.own(self.scores_)[rows]]

    def best_linear_projection(self, columns: Any = None, *, arm: Any = None) -> CoefficientTable:
        """The linear function of some columns, by default all, that is closest to the conditional effect.

        The errors are robust, and do not assume that the effect is linear. A category's reference is its
        first level with at least ten rows. Of several arms, ``arm`` is compared with the control.
        """
        comparison = self._comparison(self._arm(arm), 0).for_symmetric_limits()
        study, chosen, arms = (
            self._study,
            None if columns is None else self._positions(columns),
            comparison.arms,
        )
        rows = _REFERENCE_ROWS if arms else 0
        design = Design.of(study.matrix, study.categories, study.names, columns=chosen, reference_rows=rows)
        return robust_regression(
            design.terms, design.expand(study.matrix), comparison.scores, study, True, arms
        )

    def marginal_effect(
        self, columns: Any, at: Any = None, *, bandwidth: float | None = None, arm: Any = None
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
        arm : label, optional
            Of several arms, the one to compare with the control.
        """
        chosen = self._positions(columns)
        comparison = self._comparison(self._arm(arm), 0).for_symmetric_limits()
        return marginal(self._study, self._schema, comparison.scores, comparison.arms, chosen, at, bandwidth)

    def balance_table(self, *, arm: Any = None) -> BalanceTable:
        """The arms' differences in each covariate, before and after inverse propensity weighting.

        Of several arms, ``arm`` is compared with the control.
        """
        number = self._arm(arm)
        self._require_arms("balance_table")
        return balance(self._study, self._arm_chances(), number)

    def plot_overlap(self, ax: "Axes | None" = None, *, arm: Any = None) -> "Axes":
        """Draw the histogram of the propensity in each arm, as shares of that arm.

        Of several arms, it is that of ``arm`` and the control, given that a row is in one of the two.
        """
        number = self._arm(arm)
        self._require_arms("plot_overlap")
        study, chances = self._study, self._arm_chances()
        rows = np.isin(study.treatment, (0, number))
        propensity = chances[number] / (chances[number] + chances[0])
        return draw_overlap(propensity[rows], study.treatment[rows] == number, study.row_weights[rows], ax)
