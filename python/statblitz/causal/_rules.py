"""Splits of one column, small trees of them, and their conditions in words."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._input import UNSEEN, Field
from statblitz._storage import stored
from statblitz._trees.stored import CATEGORICAL, MISSING_GOES_LEFT


def one_of(name: str, values: list[Any], field: Field) -> str:
    shown = [field.show(value) if isinstance(value, float) else repr(value) for value in values]
    return f"{name} = {shown[0]}" if len(shown) == 1 else f"{name} in {{{', '.join(shown)}}}"


def within(name: str, low: float, high: float, field: Field) -> str:
    if high == math.inf:
        return f"{name} is present" if low == -math.inf else f"{name} > {field.show(low)}"
    upper = f"{name} <= {field.show(high)}"
    return upper if low == -math.inf else f"{field.show(low)} < {upper}"


def either(name: str, parts: list[str], missing: bool) -> str:
    parts = parts + [f"{name} is missing"] * missing
    return parts[0] if len(parts) == 1 else f"({' or '.join(parts)})"


@stored("causal.Split")
@dataclass(frozen=True)
class Split:
    """The values up to ``threshold`` go left, or those among ``levels``."""

    column: int
    missing_left: bool
    threshold: float = math.nan
    levels: frozenset[int] | None = None
    unseen_left: bool = False

    @classmethod
    def of(cls, trees: dict[str, Any], split: int) -> Self:
        """From a forest's stored arrays."""
        column, flags, threshold = (
            int(trees["features"][split]),
            trees["flags"][split],
            trees["thresholds"][split],
        )
        if not flags & CATEGORICAL:
            return cls(column, bool(flags & MISSING_GOES_LEFT), threshold)
        first, last = trees["set_starts"][int(threshold) : int(threshold) + 2]
        return cls(
            column,
            bool(flags & MISSING_GOES_LEFT),
            levels=frozenset(trees["set_levels"][first:last].tolist()),
        )

    def goes_left(self, matrix: FloatArray) -> BoolArray:
        values = matrix[:, self.column].astype(np.float64)
        if self.levels is None:
            return np.where(np.isnan(values), self.missing_left, values <= self.threshold)
        left = np.isin(values, [*self.levels, *[UNSEEN] * self.unseen_left])
        return np.where(np.isnan(values), self.missing_left, left)


@stored("causal.Branch")
@dataclass(frozen=True)
class Branch:
    """A numbered leaf, or a split with two children."""

    leaf: int
    split: Split | None = None
    children: tuple["Branch", ...] = ()

    @property
    def depth(self) -> int:
        return max((child.depth + 1 for child in self.children), default=0)

    def leaves(self, matrix: FloatArray) -> IntArray:
        if self.split is None:
            return np.full(len(matrix), self.leaf)
        left, right = (child.leaves(matrix) for child in self.children)
        return np.where(self.split.goes_left(matrix), left, right)


@stored("causal.Condition")
@dataclass(frozen=True)
class Condition:
    """The values that reach a node: a set of levels or the range (low, high], and perhaps the missing."""

    levels: frozenset[int] | None
    missing: bool
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def anything(cls, levels: Any, has_gaps: bool) -> Self:
        return cls(None if levels is None else frozenset(range(len(levels))), has_gaps)

    def divide(self, split: Split) -> tuple[Self, Self]:
        left, right = (
            replace(self, missing=self.missing and split.missing_left == side) for side in (True, False)
        )
        if self.levels is None or split.levels is None:
            high, low = min(self.high, split.threshold), max(self.low, split.threshold)
            return replace(left, high=high), replace(right, low=low)
        return replace(left, levels=self.levels & split.levels), replace(
            right, levels=self.levels - split.levels
        )

    def describe(self, name: str, field: Field) -> str:
        if self.levels is None or field.levels is None:
            parts = [within(name, self.low, self.high, field)] if self.low < self.high else []
        else:
            parts = [one_of(name, field.levels[sorted(self.levels)].tolist(), field)] if self.levels else []
        return either(name, parts, self.missing)
