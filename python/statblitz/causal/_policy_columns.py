"""The orders of a table's rows along which a policy tree may cut, and how finely it can afford to."""

import itertools
import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._input import Categories, Field
from statblitz.causal._rules import Split

#: Up to this many levels, every way to part them is tried.
_MOST_EXACT_LEVELS = 5
#: The steps of a search that "auto" allows, which take a few seconds.
_STEPS, _LEAST_BINS = 1e9, 4


@cache
def _covering_orders(n_levels: int) -> list[tuple[int, ...]]:
    """A few orders of the levels, whose cuts together part them in every way."""

    def partings(order: tuple[int, ...]) -> set[frozenset[int]]:
        return {frozenset(order[:k] if 0 in order[:k] else order[k:]) for k in range(1, n_levels)}

    orders, chosen = list(itertools.permutations(range(n_levels))), []
    missed = set().union(*map(partings, orders))
    while missed:
        chosen.append(max(orders, key=lambda order: len(partings(order) & missed)))
        missed -= partings(chosen[-1])
    return chosen


@dataclass(frozen=True)
class Order:
    """The rank of each row in one column. Gaps come first or last, or for a factor count as a level."""

    column: int
    ranks: IntArray
    is_factor: bool = False

    def binned(self, n_bins: int | None) -> "Order":
        """Runs of ranks with about equally many rows. A common value keeps a bin of its own."""
        counts = np.bincount(self.ranks)
        if n_bins is None or len(counts) <= n_bins:
            return self
        middles = (counts.cumsum() - counts / 2) * n_bins // len(self.ranks)
        return Order(self.column, np.unique(middles, return_inverse=True)[1][self.ranks], self.is_factor)

    def split(self, values: FloatArray, left: BoolArray, field: Field) -> Split:
        """The rule that sends these rows of a node left. What they lack goes with the majority."""
        gaps, left_is_larger = np.isnan(values), bool(2 * left.sum() > len(left))
        gaps_left = bool(left[gaps].any()) if gaps.any() else left_is_larger
        if self.is_factor:
            smaller = values[(left != left_is_larger) & ~gaps].astype(int).tolist()
            levels = frozenset(field.places.values()) - set(smaller) if left_is_larger else frozenset(smaller)
            return Split(self.column, gaps_left, levels=levels, unseen_left=left_is_larger)
        if gaps[left].all() or gaps[~left].all():
            return Split(self.column, gaps_left, -math.inf if gaps_left else math.inf)
        low, high = float(np.nanmax(values[left])), float(np.nanmin(values[~left]))
        return Split(self.column, gaps_left, _round_between(low, high))


def _round_between(low: float, high: float) -> float:
    """A short number from ``low`` to below ``high``, so that the printed rule is the one that is applied."""
    if abs(low) > 1e9:  # a time, which reads best as one that occurred
        return low
    middle = low / 2 + high / 2
    short = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next((value for value in short if low < value < high), low)


def orders_of(
    matrix: FloatArray, categories: Categories, gains: FloatArray, weights: FloatArray
) -> list[Order]:
    """A factor of many levels is ordered by the mean of each column of ``gains``."""
    orders = []
    for j, values in enumerate(matrix.T):
        distinct, ranks = np.unique(values, return_inverse=True)
        if j not in categories:
            orders += [Order(j, ranks)] * (len(distinct) > 1)
            orders += [Order(j, (ranks + 1) % len(distinct))] * (
                len(distinct) > 2 and math.isnan(distinct[-1])
            )
        elif len(distinct) <= _MOST_EXACT_LEVELS:
            orders += [Order(j, np.argsort(order)[ranks], True) for order in _covering_orders(len(distinct))]
        else:
            means = [np.bincount(ranks, weights * gain) / np.bincount(ranks, weights) for gain in gains.T]
            orders += [Order(j, np.argsort(np.argsort(each, kind="stable"))[ranks], True) for each in means]
    return orders


def affordable_bins(orders: list[Order], depth: int, n_actions: int) -> int | None:
    """The most bins for which the search stays within its allowance; None if it needs none."""
    n, distinct = len(orders[0].ranks), np.array([order.ranks.max() + 1.0 for order in orders])

    def steps(sizes: FloatArray) -> float:
        sweeps = n + np.minimum(n * np.log2(sizes), (depth - 1) * np.outer(sizes, sizes))
        return n_actions * (n_actions - 1) * sweeps.sum() * ((sizes - 1).sum() if depth == 3 else 1)

    n_bins = 2 ** math.ceil(math.log2(distinct.max()))
    while depth > 1 and n_bins > _LEAST_BINS and steps(np.minimum(distinct, n_bins)) > _STEPS:
        n_bins //= 2
    return n_bins if n_bins < distinct.max() else None
