"""The data of a study, and the checks that every estimator of treatment effects makes."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from statblitz._base.estimator import Estimator
from statblitz._base.parameters import check_choice, check_float
from statblitz._base.typing import BoolArray, FloatArray, IntArray, MatrixLike
from statblitz._base.warnings import warn
from statblitz._input import (
    Categories,
    TableInput,
    check_table,
    fitted_column_names,
    number_groups,
    take_rows,
    with_a_column,
)
from statblitz._storage import stored
from statblitz.causal._covariates import Covariates, mentions
from statblitz.causal._design import Design
from statblitz.causal._treatment import Kind, describe_arm, read_numbers, read_treatment
from statblitz.causal._weights import of_rows, read_weights

TOLERATED_SHARE = 0.05


class PositivityWarning(UserWarning):
    """Many rows had almost no chance of one treatment, so their effects rest on extrapolation.

    Examples
    --------
    >>> import warnings
    >>> from statblitz.causal import PositivityWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", PositivityWarning)  # a fit in here would refuse such data
    """


@stored("causal.Study")
@dataclass(frozen=True)
class Study:
    """The rows of positive weight."""

    matrix: FloatArray
    categories: Categories
    names: list[str]
    y: FloatArray  # NaN where it was not observed
    treatment: NDArray[Any]  # each row's arm, with 0 for the control; or its dose
    groups: IntArray | None
    arms: tuple[Any, ...]  # their labels; none for a dose
    weights: FloatArray | None  # with a mean of 1
    kept: BoolArray | None  # which of the user's rows these are, if not all

    def __len__(self) -> int:
        return len(self.y)

    @property
    def treated(self) -> BoolArray:
        return self.treatment == 1

    @property
    def sides(self) -> IntArray:
        """What folds are balanced on: the arms, or the halves of a dose."""
        return (self.treatment if self.arms else self.treatment > self.treatment.mean()).astype(np.intp)

    @property
    def row_weights(self) -> FloatArray:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def factors(self) -> list[int]:
        return [j for j, levels in self.categories.items() if len(levels)]

    @property
    def observed(self) -> BoolArray:
        return ~np.isnan(self.y)

    @property
    def is_binary(self) -> bool:
        zeros, ones = (np.count_nonzero(self.y == value) for value in (0, 1))
        return bool(zeros and ones and zeros + ones == np.count_nonzero(self.observed))

    @property
    def units(self) -> IntArray:
        """The independent unit of each row."""
        return np.arange(len(self)) if self.groups is None else self.groups

    def design(self) -> Design:
        return Design.of(self.matrix, self.categories, self.names)

    def covariates(self, design: Design, X: Any) -> Covariates:
        """``X`` is the user's table. The numbers lie by rows, since folds take rows."""
        covariates, kept = Covariates.of(np.ascontiguousarray(design.expand(self.matrix)), X), self.kept
        if kept is None or covariates.frame is None:
            return covariates
        return replace(covariates, frame=lambda: take_rows(X, np.flatnonzero(kept)))

    def mean(self, values: NDArray[Any]) -> float:
        return float(np.average(values, weights=self.weights))

    def of_own_arm(self, values: FloatArray) -> FloatArray:
        """From arms x rows."""
        return values[self.treatment.astype(np.intp), np.arange(len(self))]

    def own(self, values: NDArray[Any]) -> NDArray[Any]:
        """From the user's rows to these."""
        return values if self.kept is None else values[self.kept]

    def spread(self, values: NDArray[Any]) -> FloatArray:
        """To the user's rows, with NaN where the weight was 0."""
        if self.kept is None:
            return values
        spread = np.full((len(self.kept), *values.shape[1:]), np.nan)
        spread[self.kept] = values
        return spread

    def take(self, rows: IntArray) -> "Study":
        if len(rows) == len(self):
            return self
        groups = None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1]
        data = self.y[rows], self.treatment[rows], groups, self.arms, of_rows(self.weights, rows), None
        return Study(self.matrix[rows], self.categories, self.names, *data)


def auto_truncation(study: Study) -> float:
    """The rule of R's tmle, lowered where an arm is so rare that it would move typical rows."""
    n, rarest = len(study), np.bincount(study.sides, study.weights).min()
    return min(5 / (math.sqrt(n) * math.log(n)), max(float(rarest) / n / 10, 1e-12))


def truncate(probabilities: FloatArray, truncation: Any, study: Study) -> tuple[FloatArray, float, float]:
    """The propensities kept off 0 and 1, the bound, and the share of rows that it moved."""
    if isinstance(truncation, str):
        check_choice("truncation", truncation, ["auto"])
        bound = auto_truncation(study)
    else:
        bound = check_float("truncation", truncation, 1e-12, below=1 / len(study.arms))
    kept = np.clip(probabilities, bound, 1 - bound)
    moved = (kept != probabilities).reshape(len(kept), -1).any(axis=1)
    return kept, bound, share_moved(moved, bound, "propensities")


def share_moved(moved: BoolArray, bound: float, what: str) -> float:
    if (share := float(moved.mean())) > TOLERATED_SHARE:
        warn(
            f"Positivity is in doubt: {share:.1%} of the {what} were truncated at {bound:.3g} from 0 or 1. "
            "Those rows have almost no counterparts in the other arm, so the estimate rests on the outcome "
            "model's extrapolation. Restrict the data to where the arms overlap.",
            PositivityWarning,
        )
    return share


class TreatmentEstimator(TableInput, Estimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False  # X and y are not enough: the fit needs the treatment
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _read_study(
        self,
        X: MatrixLike,
        y: ArrayLike,
        treatment: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        control: Any = None,
        *,
        kind: Kind = "binary",
        name: str = "treatment",
        missing_outcomes: bool = False,
    ) -> Study:
        matrix = with_a_column(check_table(self, X, reset=True, needs_columns=False))
        outcome = read_numbers(y, "y", len(matrix))
        kept, weights = read_weights(sample_weight, len(matrix))
        if (gaps := np.isnan(outcome) & kept).any() and not missing_outcomes:
            raise ValueError(
                f"y is missing at row {gaps.argmax()}. Drop such rows, or use TMLE, which models them."
            )
        values, arms = read_treatment(treatment, kept, ~gaps, kind, control, name)
        units = None if groups is None else number_groups(groups, len(matrix))
        if units is not None:
            units = np.unique(units[kept], return_inverse=True)[1]
            if not units.any():
                raise ValueError("There must be at least 2 groups, or no error can be estimated.")
            for arm in range(len(arms)):
                if len(np.unique(units[(values == arm) & ~gaps[kept]])) < 2:
                    raise ValueError(
                        "Each arm must have outcomes in at least 2 groups, or no error can be estimated; "
                        f"{describe_arm(arms, arm, name)} has them in one."
                    )
        names, is_whole = fitted_column_names(self) or ["constant"], kept.all()
        data = outcome[kept], values, units, arms, weights, None if is_whole else kept
        return Study(
            matrix.copy(order="K") if is_whole else matrix[kept], self._schema.categories, names, *data
        )

    def _treatment_name(self, treatment: Any) -> str:
        """Of its column in a model's frame: its own name, unless a model asks for "treatment" by name."""
        own = vars(self).get("_role_columns", {}).get("treatment") or getattr(treatment, "name", None)
        name = own if own and isinstance(own, str) and not mentions(self, {"treatment"}) else "treatment"
        while name in fitted_column_names(self):
            name += "_"
        return name

    def _read(self, X: MatrixLike) -> FloatArray:
        return with_a_column(check_table(self, X, reset=False))
