"""The data of a study, and the checks that every estimator of treatment effects makes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from statblitz._base.estimator import Estimator
from statblitz._base.parameters import check_choice, check_float
from statblitz._base.typing import BoolArray, FloatArray, IntArray, MatrixLike
from statblitz._base.warnings import warn
from statblitz._input import (
    Categories,
    TableInput,
    as_array,
    check_table,
    fitted_column_names,
    number_groups,
    read_table,
    with_a_column,
)
from statblitz._storage import stored
from statblitz.causal._covariates import mentions
from statblitz.causal._design import Design

_TOLERATED_SHARE = 0.05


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
    matrix: FloatArray
    categories: Categories
    names: list[str]
    y: FloatArray  # NaN where it was not observed
    treated: BoolArray
    groups: IntArray | None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def observed(self) -> BoolArray:
        return ~np.isnan(self.y)

    @property
    def is_binary(self) -> bool:
        return np.unique(self.y[self.observed]).tolist() == [0, 1]

    @property
    def units(self) -> IntArray:
        """The independent unit of each row."""
        return np.arange(len(self)) if self.groups is None else self.groups

    def design(self) -> Design:
        return Design.of(self.matrix, self.categories, self.names)


def read_numbers(values: ArrayLike | None, name: str, n_rows: int, advice: str = "") -> FloatArray:
    """One number for each row; a gap becomes NaN."""
    if values is None:
        raise ValueError(f"This method requires {name} to be passed, but it is None.")
    array = as_array(values, name)
    if array.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"{name} must have shape ({n_rows},), got shape {array.shape}.")
    column, schema = read_table(array.reshape(n_rows, 1), name, allow_nan=True)
    if len((levels := schema.categories).get(0, ())):
        raise ValueError(
            f"{name} must hold numbers or booleans, but holds {levels[0][-1]!r}. {advice}".strip()
        )
    return column[:, 0].astype(np.float64)


def _read_treatment(treatment: ArrayLike, observed: BoolArray) -> BoolArray:
    advice = "Pass a comparison, such as treatment=(arm == 'drug'), on the rows of two arms."
    values = read_numbers(treatment, "treatment", len(observed), advice)
    if (other := (values != 0) & (values != 1)).any():
        raise ValueError(
            f"treatment must be 0 or 1, but row {other.argmax()} has {values[other][0]:g}. {advice}"
        )
    treated = values == 1
    if treated.all() or not treated.any():
        raise ValueError(
            f"{'Everybody' if treated.any() else 'Nobody'} is treated, so no effect can be estimated: "
            "treatment must hold both 0 and 1."
        )
    for arm, rows in (("treated", treated), ("control", ~treated)):
        if (count := np.sum(rows & observed)) < 2:
            raise ValueError(f"Each arm needs at least 2 outcomes, but the {arm} arm has {count}.")
    return treated


def truncate(
    probabilities: FloatArray, truncation: Any, treated: BoolArray
) -> tuple[FloatArray, float, float]:
    """The propensities kept off 0 and 1, the bound, and the share that it moved."""
    if isinstance(truncation, str):
        check_choice("truncation", truncation, ["auto"])
        n, share = len(treated), float(treated.mean())
        # The rule of R's tmle, lowered where an arm is so rare that it would move typical rows.
        bound = min(5 / (math.sqrt(n) * math.log(n)), min(share, 1 - share) / 10)
    else:
        bound = check_float("truncation", truncation, 1e-12, below=0.5)
    kept = np.clip(probabilities, bound, 1 - bound)
    return kept, bound, share_moved(kept != probabilities, bound, "propensities")


def share_moved(moved: BoolArray, bound: float, what: str) -> float:
    if (share := float(moved.mean())) > _TOLERATED_SHARE:
        warn(
            f"Positivity is in doubt: {share:.1%} of the {what} were truncated at {bound:.3g} from 0 or 1. "
            "Those rows have almost no counterparts in the other arm, so the estimate extrapolates and its "
            "interval is too narrow. Restrict the data to where the arms overlap.",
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
        *,
        missing_outcomes: bool = False,
    ) -> Study:
        matrix = with_a_column(check_table(self, X, reset=True, needs_columns=False))
        outcome = read_numbers(y, "y", len(matrix))
        if (gaps := np.isnan(outcome)).any() and not missing_outcomes:
            raise ValueError(
                f"y is missing at row {gaps.argmax()}. Drop such rows, or use TMLE, which models them."
            )
        treated = _read_treatment(treatment, ~gaps)
        units = None if groups is None else number_groups(groups, len(matrix))
        if units is not None and min(len(np.unique(units[(treated == a) & ~gaps])) for a in (0, 1)) < 2:
            raise ValueError(
                "Each arm must have outcomes in at least 2 groups, or no error can be estimated."
            )
        names = fitted_column_names(self) or ["constant"]
        return Study(matrix.copy(order="K"), self._schema.categories, names, outcome, treated, units)

    def _treatment_name(self, treatment: Any) -> str:
        """Of its column in a model's frame: its own name, unless a model asks for "treatment" by name."""
        own = vars(self).get("_role_columns", {}).get("treatment") or getattr(treatment, "name", None)
        name = own if own and isinstance(own, str) and not mentions(self, {"treatment"}) else "treatment"
        while name in fitted_column_names(self):
            name += "_"
        return name

    def _read(self, X: MatrixLike) -> FloatArray:
        return with_a_column(check_table(self, X, reset=False))
