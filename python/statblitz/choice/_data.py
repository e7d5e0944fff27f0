"""Reads long choice data, and sorts it by person and situation."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statblitz._base.typing import FloatArray, IntArray
from statblitz._input import Column, as_array, check_sample_weight, check_vector, number_groups

Labels = NDArray[Any]
#: One value for each row, or the name of the column of X that holds them.
PerRow = Any


def number_labels(values: Any, n_rows: int, name: str) -> tuple[Labels, IntArray]:
    """The distinct labels in increasing order, and each row's place among them."""
    labels = as_array(values, name)
    codes = (
        labels
        if labels.dtype.kind in "iu" and labels.shape == (n_rows,)
        else number_groups(labels, n_rows, name)
    )
    _, firsts, codes = np.unique(codes, return_index=True, return_inverse=True)
    try:
        order = np.argsort(labels[firsts])
    except TypeError as error:
        raise ValueError(f"{name} mixes labels that cannot be compared: {error}") from error
    return labels[firsts[order]], np.argsort(order)[codes]


def _flags(values: Any, n_rows: int, name: str) -> NDArray[np.bool_]:
    flags = check_vector(values, name, n_rows)
    if (other := (flags != 0) & (flags != 1)).any():
        raise ValueError(
            f"{name} must be 0 or 1 in each row, but row {other.argmax()} has {flags[other][0]:g}."
        )
    return flags == 1


def starts_of(sorted_codes: IntArray) -> IntArray:
    return np.r_[0, np.flatnonzero(np.diff(sorted_codes)) + 1, len(sorted_codes)]


@dataclass(frozen=True)
class Choices:
    """The available rows of positive weight. Without ``person``, each situation is a person of its own."""

    rows: IntArray  # their places in the user's data
    n_given: int
    situation_starts: IntArray
    person_starts: IntArray
    situations: Labels
    people: Labels | None
    chosen: IntArray  # for each situation, a place in `rows`; its first row if the choice is unknown
    weights: FloatArray  # for each situation

    @classmethod
    def of(cls, n_rows: int, given: dict[str, Any]) -> "Choices":
        if given.get("situation") is None:
            raise ValueError("situation must say, for each row, which choice it is an alternative in.")
        labels, situation = number_labels(given["situation"], n_rows, "situation")
        people, person = None, situation
        if given.get("person") is not None:
            people, person = number_labels(given["person"], n_rows, "person")
        key = person * len(labels) + situation  # people may number their own situations from 1
        rows, weights = (
            np.argsort(key, kind="stable"),
            check_sample_weight(given.get("sample_weight"), n_rows),
        )

        def grouped(rows: IntArray) -> Choices:
            starts = starts_of(key[rows])
            heads = rows[starts[:-1]]
            person_starts = starts_of(person[heads])
            present = None if people is None else people[person[heads[person_starts[:-1]]]]
            named = labels[situation[heads]]
            choices = cls(
                rows, n_rows, starts, person_starts, named, present, starts[:-1], np.ones(len(heads))
            )
            if weights is None:
                return choices
            return dataclasses.replace(choices, weights=choices.per_situation(weights, "sample_weight"))

        choices = grouped(rows)
        if weights is not None:
            choices = grouped(rows[weights[rows] > 0])
        y = None if "y" not in given else _flags(given["y"], n_rows, "y")
        if y is not None:
            counts = choices.sums(y[choices.rows].astype(np.int64))
            choices.require(counts > 0, "has no chosen alternative")
            choices.require(counts < 2, "has more than one chosen alternative")
        if given.get("available") is not None:
            available = _flags(given["available"], n_rows, "available")[choices.rows]
            if y is not None:
                choices.require(available[y[choices.rows]], "has an unavailable alternative as its choice")
            choices.require(choices.sums(available.astype(np.int64)) > 0, "has no available alternative")
            choices = grouped(choices.rows[available])
        return choices if y is None else dataclasses.replace(choices, chosen=np.flatnonzero(y[choices.rows]))

    def require(self, holds: NDArray[np.bool_], complaint: str) -> None:
        """Raise, naming the first situation for which ``holds`` is False."""
        if holds.all():
            return
        first = int(holds.argmin())
        name = f"Situation {self.situations[first : first + 1].tolist()[0]!r}"
        if self.people is not None:
            name += f" of person {self.people[self.owners[first : first + 1]].tolist()[0]!r}"
        raise ValueError(f"{name} {complaint} ({np.sum(~holds)} of {len(holds)} situations).")

    @property
    def owners(self) -> IntArray:
        """The person of each situation."""
        return np.arange(len(self.person_starts) - 1).repeat(np.diff(self.person_starts))

    def sums(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.add.reduceat(values, self.situation_starts[:-1])

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """From one value for each situation to one for each row."""
        return values.repeat(np.diff(self.situation_starts), axis=0)

    def per_situation(self, values: NDArray[Any], name: str) -> NDArray[Any]:
        """From one value for each of the user's rows."""
        firsts = values[self.rows[self.situation_starts[:-1]]]
        differing = self.sums((values[self.rows] != self.spread(firsts)).astype(np.int64))
        self.require(differing == 0, f"has rows that differ in {name}")
        return firsts

    def per_person(self, values: NDArray[Any], name: str) -> NDArray[Any]:
        """From one value for each situation."""
        firsts = values[self.person_starts[:-1]]
        self.require(values == firsts[self.owners], f"differs in {name} from that person's first")
        return firsts

    def varies(self, column: Column) -> bool:
        """Whether two rows of a situation differ in it. A gap equals a gap."""
        values, gaps = column.values[self.rows], column.gaps()[self.rows]
        heads = self.spread(self.situation_starts[:-1])
        return bool(((gaps != gaps[heads]) | (~gaps & (values != values[heads]))).any())

    def differences(self, values: FloatArray) -> FloatArray:
        """Only these matter to a choice, and taking them first removes any offset."""
        return values - self.spread(values[self.chosen])

    def unsorted(self, values: FloatArray) -> FloatArray:
        """In the user's order, with 0 for the rows that were left out."""
        result = np.zeros(self.n_given)
        result[self.rows] = values
        return result
