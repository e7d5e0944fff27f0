"""Rows that are held in parts, as an estimator sees them. `statblitz.distributed` supplies them from Dask."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from statblitz._base.typing import FloatArray, Matrix
from statblitz._input import SparseFormat, check_matrix, check_numeric_target, check_sample_weight


class Shard(NamedTuple):
    """One partition, as the user's collections gave it."""

    number: int
    X: Any
    y: Any
    weights: Any
    #: Further per-row arguments of ``fit``, by name.
    others: dict[str, Any]

    @property
    def blocks(self) -> list[Any]:
        return [part for part in (self.X, self.y, self.weights, *self.others.values()) if part is not None]

    def matrix(self, sparse: SparseFormat = None) -> Matrix:
        return check_matrix(self.X, sparse=sparse, order="C")

    def row_weights(self) -> FloatArray:
        """They may all be 0 here."""
        n = self.X.shape[0]
        weights = (
            check_sample_weight(self.weights, n)
            if self.weights is not None and np.any(self.weights)
            else None
        )
        return np.full(n, float(self.weights is None)) if weights is None else weights

    def targets(self) -> FloatArray:
        n = self.X.shape[0]
        return check_numeric_target(self.y, n, multi_output=True).reshape(n, -1)


class Shards(Protocol):
    is_weighted: bool
    #: The names of the shards' ``others``.
    other_names: list[str]

    def reduce(self, function: Callable[..., Any], merge: Callable[[Any, Any], Any], *arguments: Any) -> Any:
        """One pass: ``function(shard, *arguments)`` of each, merged in order. It passes over None."""


def add(first: Any, second: Any) -> Any:
    """Sums arrays, or tuples of them entry by entry."""
    return tuple(map(add, first, second)) if isinstance(first, tuple) else first + second


def merge_each(first: list[Any], second: list[Any]) -> list[Any]:
    """Of two lists of summaries that have a ``merge``."""
    return [own.merge(other) for own, other in zip(first, second, strict=True)]
