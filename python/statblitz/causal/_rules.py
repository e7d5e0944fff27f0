"""Conditions on one column, in words."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from statblitz._input import Field
from statblitz._storage import stored
from statblitz._trees.stored import MISSING_GOES_LEFT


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

    def divide(self, trees: dict[str, Any], split: int) -> tuple[Self, Self]:
        threshold, goes_left = trees["thresholds"][split], bool(trees["flags"][split] & MISSING_GOES_LEFT)
        left, right = (replace(self, missing=self.missing and goes_left == side) for side in (True, False))
        if self.levels is None:
            return replace(left, high=min(self.high, threshold)), replace(right, low=max(self.low, threshold))
        first, last = trees["set_starts"][int(threshold) : int(threshold) + 2]
        chosen = frozenset(trees["set_levels"][first:last].tolist())
        return replace(left, levels=self.levels & chosen), replace(right, levels=self.levels - chosen)

    def describe(self, name: str, field: Field) -> str:
        if self.levels is None or field.levels is None:
            parts = [within(name, self.low, self.high, field)] if self.low < self.high else []
        else:
            parts = [one_of(name, field.levels[sorted(self.levels)].tolist(), field)] if self.levels else []
        return either(name, parts, self.missing)
