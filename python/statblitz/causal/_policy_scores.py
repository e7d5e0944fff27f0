"""What each row would gain from each arm, and the mean gain of a rule."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._input import as_array, as_table, is_frame, number_groups, read_table
from statblitz.causal._effect import Effect, corrected, from_influence
from statblitz.causal._scored import ScoredEstimator
from statblitz.causal._small_samples import Arms
from statblitz.causal._weights import read_weights


@dataclass(frozen=True)
class Rewards:
    """All arrays but the mask ``kept`` are of the rows of positive weight."""

    arms: tuple[Any, ...]
    values: FloatArray  # rows x arms
    kept: BoolArray
    weights: FloatArray
    units: IntArray
    strata: Any = 0
    #: Given each row's arm under two rules, the allowance for small samples.
    small_samples: Callable[[Any, Any], Arms] | None = None

    def net(self, sign: int, costs: FloatArray) -> "Rewards":
        """Less costs, and against the control."""
        values = sign * (self.values - self.values[:, :1])
        return replace(self, values=values - (costs - costs[0]))

    def hold_out(self, share: float, rng: np.random.Generator) -> BoolArray:
        """A mask of whole units, spread evenly over the arms."""
        sizes = np.bincount(self.units)
        strata = np.round(np.bincount(self.units, np.broadcast_to(self.strata, len(self.units))) / sizes)
        chosen = np.zeros(len(sizes), bool)
        for stratum in np.unique(strata):
            members = rng.permutation(np.flatnonzero(strata == stratum))
            chosen[members[: min(round(share * len(members)), len(members) - 1)]] = True
        if share and chosen.sum() < 2:
            raise ValueError(
                f"validation_fraction={share:.3g} holds out fewer than 2 of the {len(sizes)} rows or groups. "
                "Raise it, or set it to 0."
            )
        return chosen[self.units]

    def gain(self, arms: IntArray, bases: IntArray | int, inside: BoolArray) -> Effect:
        """The mean over some rows of giving each its arm in ``arms``, and not that in ``bases``."""
        rows, bases = np.flatnonzero(inside), np.broadcast_to(bases, len(arms))
        if not len(rows):
            return Effect(math.nan, math.nan, 0)
        gains, weights = self.values[rows, arms[rows]] - self.values[rows, bases[rows]], self.weights[rows]
        effect = from_influence(float(np.average(gains, weights=weights)), gains, self.units[rows], weights)
        if self.small_samples is None or (arms == bases).all():
            return effect
        loads = np.sign(arms - bases)[rows] * weights / weights.sum()
        return corrected(effect, self.small_samples(arms, bases), loads, rows=rows)


def rewards_of_model(model: ScoredEstimator, n_rows: int) -> Rewards:
    check_is_fitted(model)
    if not model.arms_:
        raise ValueError(
            "scores is a model of a dose, but a policy chooses among arms. Cut the dose into some."
        )
    if len(model.scores_) != n_rows:
        raise ValueError(f"scores was fitted to {len(model.scores_)} rows, but X has {n_rows}.")
    study, shift_error = model._study, model._comparison(1, 0).for_symmetric_limits().shift_error
    return Rewards(
        model.arms_,
        _by_arm(study.own(model.scores_)),
        np.ones(n_rows, bool) if study.kept is None else study.kept,
        study.row_weights,
        study.units,
        study.sides,
        lambda arms, bases: Arms(study, model._representer(arms, bases), shift_error),
    )


def _by_arm(scores: FloatArray) -> FloatArray:
    return scores if scores.ndim == 2 else np.column_stack([np.zeros(len(scores)), scores])


def rewards_of_scores(scores: Any, n_rows: int, groups: Any, sample_weight: Any) -> Rewards:
    shape = as_table(scores).shape if is_frame(scores) else as_array(scores, "scores").shape
    if len(shape) not in (1, 2) or shape[0] != n_rows or 0 in shape:
        raise ValueError(
            f"scores must be a fitted causal estimator, or have {n_rows} rows; got shape {shape}."
        )
    given = scores if len(shape) == 2 else as_array(scores, "scores")[:, None]
    (matrix, schema), (kept, weights) = (
        read_table(given, "scores", allow_nan=True),
        read_weights(sample_weight, n_rows),
    )
    values = matrix[kept].astype(np.float64)
    if schema.categories or np.isnan(values).any():
        raise ValueError("scores must hold numbers, with no missing values.")
    is_effect = values.shape[1] == 1
    arms = (0, 1) if is_effect else tuple(schema.names or range(values.shape[1]))
    units = np.arange(n_rows) if groups is None else number_groups(groups, n_rows)
    return Rewards(
        arms,
        _by_arm(values[:, 0] if is_effect else values),
        kept,
        np.ones(len(values)) if weights is None else weights,
        np.unique(units[kept], return_inverse=True)[1],
    )
