"""Reading a treatment or an instrument: two arms, several, or a dose."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from statblitz._base.typing import BoolArray, FloatArray
from statblitz._input import Column, Field, as_array, read_column, read_table

#: What an estimator takes: 0 and 1, any arms, a dose, whichever the values suggest, or two arms or a dose.
Kind = Literal["binary", "arms", "dose", "auto", "slope"]
TREATMENT_TYPES: tuple[Kind, ...] = ("auto", "arms", "dose")

_MOST_ARMS, _MOST_CODES = 20, 10
#: Of two arms and of several. With five, each fold of cross-fitting has every arm.
_LEAST_ROWS = 2, 5
_COMPARISON = "Pass a comparison, such as treatment=(arm == 'drug'), on the rows of two arms."


class Treatment(NamedTuple):
    #: Each row's arm, with 0 for the control; or its dose.
    values: NDArray[Any]
    #: The arms' labels; none for a dose.
    arms: tuple[Any, ...]


def _one_column(values: ArrayLike | None, name: str, n_rows: int) -> NDArray[Any]:
    if values is None:
        raise ValueError(f"This method requires {name} to be passed, but it is None.")
    array = as_array(values, name)
    if array.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"{name} must have shape ({n_rows},), got shape {array.shape}.")
    return array


def read_numbers(values: ArrayLike | None, name: str, n_rows: int, advice: str = "") -> FloatArray:
    """One number for each row; a gap becomes NaN."""
    column, schema = read_table(_one_column(values, name, n_rows).reshape(n_rows, 1), name, allow_nan=True)
    if len((levels := schema.categories).get(0, ())):
        raise ValueError(
            f"{name} must hold numbers or booleans, but holds {levels[0][-1]!r}. {advice}".strip()
        )
    return column[:, 0].astype(np.float64)


def describe_arm(arms: tuple[Any, ...], arm: int, name: str = "treatment") -> str:
    if arms == (0, 1) and name == "treatment":
        return f"the {('control', 'treated')[arm]} arm"
    return f"the arm {arms[arm]!r} of {name}"


def arm_number(arms: tuple[Any, ...], label: Any, name: str) -> int:
    if not np.isscalar(label) or label not in arms:
        raise ValueError(f"{name} must be one of the arms {list(arms)}, got {label!r}.")
    return arms.index(label)


def _are_codes(distinct: FloatArray) -> bool:
    """Whole numbers that count from 0 or 1 may name arms, and read as arms they are never wrong."""
    return len(distinct) <= _MOST_CODES and distinct[0] in (0, 1) and bool(np.all(np.diff(distinct) == 1))


def _refuse_constant(label: Any, name: str) -> None:
    if name == "treatment" and label in (0, 1):
        raise ValueError(
            f"{'Everybody' if label else 'Nobody'} is treated, so no effect can be estimated: "
            "treatment must hold both 0 and 1."
        )
    raise ValueError(f"{name} is constant: every row has {label!r}, so no effect can be estimated.")


def _labelled(column: Column, kept: BoolArray, name: str) -> tuple[FloatArray, list[Any]]:
    field = Field.of(column, is_factor=True, weights=1.0 * kept).settled(name)
    return field.encode(column, name), list(field.places)


def read_treatment(
    given: Any, kept: BoolArray, observed: BoolArray, kind: Kind, control: Any = None, name: str = "treatment"
) -> Treatment:
    """Of the ``kept`` rows. An arm needs a few rows whose outcomes are ``observed``."""
    array = _one_column(given, name, len(kept))
    column = read_column(given if array.ndim == 1 else array[:, 0], name, all_levels=True)
    if column.unit:
        raise ValueError(f"{name} holds {column.kind}. Convert it to numbers, such as days, or to labels.")
    labels: list[Any] | None = None
    if column.labels is None or kind in ("binary", "dose"):
        values = read_numbers(array, name, len(kept), _COMPARISON * (kind == "binary"))
    else:
        values, labels = _labelled(column, kept, name)
    if (gaps := np.isnan(values) & kept).any():
        raise ValueError(f"{name} must be known, but row {gaps.argmax()} has nan. Drop such rows.")
    if kind == "binary" and (other := (values != 0) & (values != 1) & kept).any():
        raise ValueError(
            f"{name} must be 0 or 1, but row {other.argmax()} has {values[other][0]:g}. {_COMPARISON} "
            "CausalForest takes several arms or a dose."
        )
    values = values[kept]
    if labels is None:
        distinct = np.unique(values)
        is_amount = kind == "slope" or (kind == "auto" and control is None and not _are_codes(distinct))
        if len(distinct) > 1 and (kind == "dose" or (is_amount and len(distinct) > 2)):
            if control is not None:
                raise ValueError(f"control={control!r} would have no effect on a dose.")
            return Treatment(values, ())
        labels = [int(v) if v == int(v) else v for v in distinct[: _MOST_ARMS + 1].tolist()]
        values = 1.0 * np.searchsorted(distinct, values)
    elif kind == "slope" and len(labels) > 2:
        raise ValueError(
            f"{name} must have two values or be an amount, but has {len(labels)} labels. Compare two."
        )
    return _as_arms(values.astype(np.intp), labels, observed[kept], control, name)


def _as_arms(
    codes: NDArray[Any], labels: list[Any], observed: BoolArray, control: Any, name: str
) -> Treatment:
    if len(labels) == 1:
        _refuse_constant(labels[0], name)
    if len(labels) > _MOST_ARMS:
        raise ValueError(
            f"{name} has over {_MOST_ARMS} distinct values, too many for arms. Merge some. If it is a dose, "
            "give it as numbers to CausalForest or PartiallyLinearDML."
        )
    # The effect of two arms carries no label, so the order of the alphabet must not choose its sign.
    if control is None and len(labels) == 2 and isinstance(labels[0], str) and name == "treatment":
        raise ValueError(
            f"{name} holds {labels[0]!r} and {labels[1]!r}, but which is the control? Pass a comparison, "
            f"such as treatment=(arm == {labels[0]!r}), or control={labels[1]!r}."
        )
    if control is None and len(labels) == 2 and not any(isinstance(label, str) for label in labels):
        control = min(labels)
    first = 0 if control is None else arm_number(tuple(labels), control, "control")
    order = [first, *(k for k in range(len(labels)) if k != first)]
    codes, arms = np.argsort(order)[codes].astype(np.int8), tuple(labels[k] for k in order)
    counts, least = np.bincount(codes[observed], minlength=len(arms)), _LEAST_ROWS[len(arms) > 2]
    if counts.min() < least:
        advice = " Drop its rows, or merge it with another." * (len(arms) > 2)
        if advice and not isinstance(arms[0], str):
            advice += ' If these are amounts, CausalForest takes treatment_type="dose".'
        raise ValueError(
            f"Each arm needs at least {least} outcomes, but {describe_arm(arms, int(counts.argmin()), name)} "
            f"has {counts.min()}.{advice}"
        )
    return Treatment(codes, arms)
