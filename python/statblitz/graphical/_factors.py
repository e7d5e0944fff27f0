"""The core's representation of a model: a product of tables, held as logs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.typing import FloatArray, IntArray
from statblitz._input import as_float64
from statblitz._runtime.memory import require_memory
from statblitz._storage import stored


@stored("graphical.Factors")
class Factors(NamedTuple):
    """In a table, the last variable of the scope varies fastest. Factors may share a table."""

    cardinalities: IntArray
    scope_starts: IntArray
    scopes: IntArray
    table_starts: IntArray
    log_values: FloatArray
    #: What each factor multiplies its log table by.
    scales: FloatArray | None = None

    @classmethod
    def from_tables(
        cls, cardinalities: ArrayLike, scopes: Sequence[Sequence[int]], log_tables: Sequence[FloatArray]
    ) -> "Factors":
        return cls(
            np.array(cardinalities, np.int32),
            np.cumsum([0, *map(len, scopes)], dtype=np.int64),
            np.array([variable for scope in scopes for variable in scope], np.int32),
            np.cumsum([0, *(table.size for table in log_tables)], dtype=np.int64)[:-1],
            np.concatenate([np.empty(0), *(table.ravel() for table in log_tables)]),
        )

    @classmethod
    def pairwise(
        cls, unary: FloatArray, edges: IntArray, tables: FloatArray, table_of_edge: IntArray
    ) -> "Factors":
        """From log tables of shape (variables, q) and (tables, q, q)."""
        (n, q), n_edges = unary.shape, len(edges)
        return cls(
            np.full(n, q, np.int32),
            np.concatenate([np.arange(n), n + 2 * np.arange(n_edges + 1)]),
            np.concatenate([np.arange(n), edges.ravel()]).astype(np.int32),
            np.concatenate([q * np.arange(n), unary.size + q * q * table_of_edge]),
            np.concatenate([unary.ravel(), tables.ravel()]),
        )

    def times(self, other: "Factors") -> "Factors":
        """The product of two models over the same variables."""
        scales = None
        if self.scales is not None or other.scales is not None:
            scales = np.concatenate([self._scales(), other._scales()])
        return Factors(
            self.cardinalities,
            np.concatenate([self.scope_starts[:-1], other.scope_starts + len(self.scopes)]),
            np.concatenate([self.scopes, other.scopes]),
            np.concatenate([self.table_starts, other.table_starts + len(self.log_values)]),
            np.concatenate([self.log_values, other.log_values]),
            scales,
        )

    def _scales(self) -> FloatArray:
        return np.ones(len(self.table_starts)) if self.scales is None else self.scales

    def require_room_for_tables(self) -> None:
        """Some methods need a table of its own for each scaled factor."""
        if self.scales is not None:
            n_entries = np.multiply.reduceat(
                self.cardinalities[self.scopes] * 1.0, self.scope_starts[:-1]
            ).sum()
            require_memory(
                32 * n_entries, "A table for each edge", "Use gibbs, belief_propagation or mean_field."
            )

    def tables(self) -> list[tuple[list[int], FloatArray]]:
        """Each factor's scope and log table."""
        self.require_room_for_tables()
        result, scopes = [], np.split(self.scopes, self.scope_starts[1:])[:-1]
        for scope, start, scale in zip(scopes, self.table_starts, self._scales(), strict=True):
            shape = self.cardinalities[scope]
            table = self.log_values[start : start + shape.prod(dtype=np.int64)].reshape(shape)
            result.append((scope.tolist(), table if scale == 1 else scale * table))
        return result

    def state_starts(self) -> IntArray:
        """Where each variable's states begin in a list of all states, and at the end their number."""
        return np.concatenate([[0], np.cumsum(self.cardinalities, dtype=np.int64)])


def check_table(table: ArrayLike, shape: tuple[int, ...], what: str, *, is_log: bool = False) -> FloatArray:
    """A float64 copy of a table of weights, or of their logs."""
    try:
        values = as_float64(table, "table").copy()
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be a rectangular array of numbers: {error}") from error
    if values.shape != shape:
        raise ValueError(f"{what} must have shape {shape}, one axis for each variable, got {values.shape}.")
    if not ((values < np.inf) & (is_log or values >= 0)).all():
        raise ValueError(f"{what} must not hold NaN, +infinity{'' if is_log else ' or negative values'}.")
    return values


def logs(weights: FloatArray) -> FloatArray:
    with np.errstate(divide="ignore"):
        return np.log(weights)
