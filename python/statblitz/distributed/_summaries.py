"""Summaries of rows that merge without losing digits, or without bias."""

from typing import NamedTuple

import numpy as np

from statblitz._base.typing import FloatArray


class Draw(NamedTuple):
    """The rows that have the smallest keys, in order. Random keys make it a sample."""

    size: int
    keys: FloatArray
    rows: FloatArray

    @classmethod
    def of(cls, size: int, keys: FloatArray, rows: FloatArray) -> "Draw":
        best = np.argpartition(keys, size)[:size] if len(keys) > size else np.arange(len(keys))
        best = best[np.isfinite(keys[best])]
        best = best[np.argsort(keys[best], kind="stable")]
        return cls(size, keys[best], rows[best])

    def merge(self, other: "Draw") -> "Draw":
        return Draw.of(self.size, np.r_[self.keys, other.keys], np.vstack([self.rows, other.rows]))
