"""What a fit learns about one column, and how later values of it become numbers."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statblitz._base.typing import FloatArray
from statblitz._input.columns import CATEGORY, NUMBER, TEXT, Column, is_number, of_distinct
from statblitz._input.numerals import refuse_numbers_as_text
from statblitz._input.times import TIME_KINDS, as_times, time_of
from statblitz._storage import stored

#: The code of a level that the fit did not see.
UNSEEN = -1
#: The kind of a column with no value to tell its type by. Whatever it holds later is unseen.
BLANK = "nothing"


def _plain(value: Any) -> Any:
    """A string or a Python number, so that stored levels depend on no library."""
    if isinstance(value, np.number | np.bool_):
        return value.item()
    return value if type(value) in (str, bool, int, float) else str(value)


def _objects(levels: list[Any]) -> NDArray[np.object_]:
    return np.array(levels, dtype=object)


def _sort_key(level: Any) -> tuple[bool, Any]:
    return isinstance(level, str), level


@stored("input.Field")
@dataclass(frozen=True, eq=False)
class Field:
    """A factor has ``levels``, and the rows or weight of each in ``counts``."""

    kind: str = NUMBER
    unit: str | None = None
    zone: str | None = None
    levels: NDArray[np.object_] | None = None
    counts: FloatArray | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @classmethod
    def of(cls, column: Column, is_factor: bool = False, weights: FloatArray | None = None) -> "Field":
        """Of some rows. `merged` joins those of other rows, and `settled` ends the learning."""
        if column.gaps().all():
            return cls(BLANK, levels=_objects([]), counts=np.zeros(0))
        if column.labels is None and not is_factor:
            return cls(column.kind, column.unit, column.zone)
        codes, labels = column.coded()
        counts = np.bincount(codes.astype(np.intp) + 1, weights, len(labels) + 1)[1:].astype(float)
        kind = CATEGORY if is_factor and column.kind == TEXT else column.kind
        levels = list(map(_plain, labels))
        if len(set(levels)) < len(levels):  # other objects may share their text with a string
            places = {level: place for place, level in enumerate(dict.fromkeys(levels))}
            levels, counts = list(places), np.bincount([places[level] for level in levels], counts)
        field = cls(kind, column.unit, column.zone, _objects(levels), counts)
        return field if column.kind == CATEGORY else field._sorted()

    def _keeping(self, order: Any) -> "Field":
        levels, counts = np.asarray(self.levels), np.asarray(self.counts)
        return dataclasses.replace(self, levels=levels[order], counts=counts[order])

    def _sorted(self) -> "Field":
        keys = list(map(_sort_key, self.places))
        return self._keeping(np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp))

    def merged(self, other: "Field", what: str, keep_order: bool = False) -> "Field":
        """New levels go at the end if ``keep_order``. Otherwise two different lists are sorted."""
        if BLANK in (self.kind, other.kind):
            return other if self.kind == BLANK else self
        if (self.levels is None) != (other.levels is None) or self._described() != other._described():
            raise ValueError(
                f"{what} holds {self._described()} in some rows and {other._described()} in others. "
                "Read it with one type."
            )
        if self.levels is None:
            return self
        places = dict(self.places)
        codes = [places.setdefault(level, len(places)) for level in other.places]
        counts = np.bincount(np.array(codes, np.intp), other.counts, len(places)).astype(float)
        counts[: len(self.levels)] += 0 if self.counts is None else self.counts
        field = dataclasses.replace(self, levels=_objects(list(places)), counts=counts)
        return field if keep_order or list(self.places) == list(other.places) else field._sorted()

    def settled(self, what: str) -> "Field":
        """Without the levels that no row of any weight holds."""
        if self.counts is None:
            return self
        field: Any = self if self.counts.all() else self._keeping(self.counts > 0)
        if field.kind == TEXT:
            refuse_numbers_as_text(field.levels, field.counts, what)
        return field

    @cached_property
    def places(self) -> dict[Any, int]:
        return {level: place for place, level in enumerate(() if self.levels is None else self.levels)}

    @cached_property
    def _are_text(self) -> set[bool]:
        return {isinstance(level, str) for level in self.places}

    @property
    def has_text(self) -> bool:
        return True in self._are_text

    def _described(self) -> str:
        if self.kind in TIME_KINDS:
            return self.kind + (" with a time zone" if self.zone else "")
        return TEXT if self.has_text else NUMBER if self.levels is None else "numbered categories"

    def _require_kind(self, column: Column, what: str) -> None:
        if self.kind == BLANK or column.gaps().all():
            return
        if self.kind in TIME_KINDS or column.kind in TIME_KINDS:
            if (column.kind, column.zone is None) != (self.kind, self.zone is None):
                now = column.kind + (" with a time zone" if column.zone else "")
                raise ValueError(
                    f"{what} held {self._described()} when the model was fitted, but now holds {now}."
                )
        elif self.levels is None and column.labels is not None:
            text = next(label for label in column.labels if not is_number(label))
            raise ValueError(f"{what} held numbers when the model was fitted, but now holds {text!r}.")

    def encode(self, column: Column, what: str) -> FloatArray:
        """Numbers, microseconds or the positions of levels; NaN where a cell is missing."""
        if column.kind == CATEGORY and self.kind not in (TEXT, CATEGORY, BLANK):
            column = of_distinct(*column.coded(), what)
        self._require_kind(column, what)
        if self.levels is None:
            return column.numbers()
        codes, labels = column.coded()
        found = list(map(_plain, labels))
        are_text = {isinstance(level, str) for level in found}
        if are_text and self._are_text and are_text.isdisjoint(self._are_text) and (codes >= 0).any():
            raise ValueError(
                f"{what} had levels such as {self.levels[0]!r} in the fit, but now holds {found[0]!r}. "
                "Read it with the same type."
            )
        return np.array([*(self.places.get(level, UNSEEN) for level in found), np.nan])[codes]

    def encode_cell(self, cell: Any) -> float | None:
        """As `encode`, or None for a cell that it must judge."""
        kind = type(cell)
        if kind is str:
            return self.places.get(cell, UNSEEN) if self.has_text else None
        if kind is float or kind is int or kind is bool:
            if cell != cell or (self.levels is None and self.kind == NUMBER):
                return cell
            # A row of pandas holds integers as floats, which round the largest.
            is_exact = False in self._are_text and self.kind not in TIME_KINDS and abs(cell) < 2**53
            return self.places.get(cell, UNSEEN) if is_exact else None
        if isinstance(cell, np.floating | np.bool_) or (isinstance(cell, np.integer) and is_number(cell)):
            return self.encode_cell(cell.item()) if kind is not np.longdouble else None
        if cell is None or kind.__name__ in ("NAType", "NaTType"):
            return np.nan
        time = time_of(cell) if self.levels is None else None
        matches = time and (time.kind, time.zone is None) == (self.kind, self.zone is None)
        return time.microseconds if time and matches else None

    def decode(self, values: list[Any]) -> list[Any]:
        """Times in place of microseconds."""
        return as_times(values, self.kind, self.zone) if self.kind in TIME_KINDS else values

    def show(self, value: float) -> str:
        """A value of a column that is not a factor. A large number keeps its whole part."""
        if self.kind in TIME_KINDS:
            return str(self.decode([value])[0])
        return f"{value:.6g}" if abs(value) < 1e5 else f"{value:.15g}"


PLAIN = Field()
