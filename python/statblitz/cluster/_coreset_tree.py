"""The merge-and-reduce tree of coresets that summarises a stream."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz._geometry.points import Points
from statblitz._statblitz import Context
from statblitz.cluster._seeding import sharp_draws

#: Points and their weights.
Level: TypeAlias = tuple[FloatArray, FloatArray]

FAN_IN = 10  # summaries that fill a level
_MIN_ROUNDS = 10  # a summary made for very few clusters would be too coarse


def summary_size(k: int) -> int:
    """The most points in the summary of a block."""
    rounds = max(k, _MIN_ROUNDS)
    return rounds * sharp_draws(rounds)


@dataclass
class CoresetTree:
    """Level 0 holds rows, and each other level summaries of the level below when it was full.

    The arrays are replaced, never changed, so a copy of the list is a copy of the tree.
    """

    levels: list[Level]
    k: int
    block_size: int
    seed: int
    n_summaries: int

    def add(self, height: int, rows: FloatArray, weights: FloatArray | None, context: Context) -> None:
        """Add points of positive weight to a level."""
        if height == len(self.levels):
            self.levels.append((rows[:0].copy(), np.zeros(0)))
        capacity = min(self.block_size, FAN_IN * summary_size(self.k)) if height else self.block_size
        taken = 0
        while taken < len(rows):
            held, held_weights = self.levels[height]
            part = slice(taken, taken + max(1, capacity - len(held)))
            added = rows[part]
            taken += len(added)
            held = np.concatenate([held, added])
            held_weights = np.concatenate(
                [held_weights, np.ones(len(added)) if weights is None else weights[part]]
            )
            if len(held) >= capacity:
                self.add(height + 1, *self._summarise(Points(held, held_weights), context), context)
                held, held_weights = held[:0].copy(), np.zeros(0)
            self.levels[height] = held, held_weights

    def _summarise(self, block: Points, context: Context) -> Level:
        """The mean and the weight of each cell around the rows that k-means# picks."""
        rounds = max(self.k, _MIN_ROUNDS)
        self.n_summaries += 1
        picked = block.native.sharp(
            rounds, sharp_draws(rounds), (self.seed + self.n_summaries) % 2**64, context
        )
        labels = block.native.assign(block.rows(picked), context)
        weights = block.cell_weights(labels, len(picked))
        return block.native.means(labels, len(picked), context)[weights > 0], weights[weights > 0]
