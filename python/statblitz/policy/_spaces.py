"""Observations and actions as rows of numbers, without Gymnasium."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statblitz._base.typing import FloatArray
from statblitz._storage import stored

#: Environments often spell an open side as the largest number of its type.
_OPEN = 1e18


@stored("policy.Space")
class Space(NamedTuple):
    """Whole numbers from ``low`` to ``high`` if ``discrete``, and otherwise a box."""

    shape: tuple[int, ...]
    low: Any
    high: Any
    dtype: str
    discrete: bool

    @property
    def size(self) -> int:
        return self.high - self.low + 1 if self.discrete else math.prod(self.shape)

    def rows(self, observations: NDArray[Any]) -> FloatArray:
        if not self.discrete:
            return observations.reshape(-1, self.size)
        rows = observations.reshape(-1, 1) == np.arange(self.low, self.high + 1)
        if not rows.any(axis=1).all():
            raise ValueError(f"An observation must be a whole number from {self.low} to {self.high}.")
        return rows.astype(np.float64)

    def frame(self) -> tuple[FloatArray, FloatArray]:
        """The centre and half-width of each coordinate of a box. One with an open side has a half-width of 1,
        about the point nearest to 0 that leaves room for it."""
        low, high = (np.ravel(bound).astype(np.float64) for bound in (self.low, self.high))
        is_closed = (low > -_OPEN) & (high < _OPEN)
        low, high = low.clip(-_OPEN), high.clip(max=_OPEN)
        center = np.where(is_closed, (low + high) / 2, np.clip(0, low + 1, high - 1))
        return center, np.where(is_closed, (high - low) / 2, 1)

    def actions(self, drawn: NDArray[Any]) -> NDArray[Any]:
        """What the environment is given for the policy's draws."""
        if self.discrete:
            return (drawn + self.low).astype(self.dtype)
        return np.minimum(np.maximum(drawn.reshape(-1, *self.shape), self.low), self.high).astype(self.dtype)
