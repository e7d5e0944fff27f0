"""Conditions on one column, in words."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from statblitz._storage import stored

_MISSING_GOES_LEFT = 1


def number(value: float) -> str:
    """Short, but with the whole part of a large number such as a timestamp."""
    return f"{value:.6g}" if abs(value) < 1e5 else f"{value:.15g}"


def one_of(name: str, levels: list[Any]) -> str:
    shown = [number(level) if isinstance(level, float) else repr(level) for level in levels]
    return f"{name} = {shown[0]}" if len(shown) == 1 else f"{name} in {{{', '.join(shown)}}}"


def within(name: str, low: float, high: float) -> str:
    if high == math.inf:
        return f"{name} is present" if low == -math.inf else f"{name} > {number(low)}"
    return f"{name} <= {number(high)}" if low == -math.inf else f"{number(low)} < {name} <= {number(high)}"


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
        threshold, goes_left = trees["thresholds"][split], bool(trees["flags"][split] & _MISSING_GOES_LEFT)
        left, right = (replace(self, missing=self.missing and goes_left == side) for side in (True, False))
        if self.levels is None:
            return replace(left, high=min(self.high, threshold)), replace(right, low=max(self.low, threshold))
        first, last = trees["set_starts"][int(threshold) : int(threshold) + 2]
        chosen = frozenset(trees["set_levels"][first:last].tolist())
        return replace(left, levels=self.levels & chosen), replace(right, levels=self.levels - chosen)

    def describe(self, name: str, levels: Any) -> str:
        if self.levels is None:
            parts = [within(name, self.low, self.high)] if self.low < self.high else []
        else:
            parts = [one_of(name, levels[sorted(self.levels)].tolist())] if self.levels else []
        return either(name, parts, self.missing)
