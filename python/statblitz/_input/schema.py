"""What a fit learns about its columns, and the conversion of later tables to it."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from statblitz._base.typing import FloatArray, IntArray
from statblitz._input.columns import NUMBER, TEXT, Column, cells_of, is_missing, read_column
from statblitz._input.fields import PLAIN, Field
from statblitz._input.table import Table
from statblitz._input.times import DURATION, TIME_KINDS, tick_length
from statblitz._storage import stored

#: Maps the position of each categorical column to its levels, an object array of strings and numbers.
Categories: TypeAlias = dict[int, NDArray[np.object_]]

#: Up to this many rows are converted cell by cell.
FEW_ROWS = 4


@stored("input.Schema")
@dataclass(frozen=True, eq=False)
class Schema:
    n_columns: int
    names: list[Any] | None = None
    #: By position, the columns that are not plain numbers.
    fields: dict[int, Field] = dataclasses.field(default_factory=dict)
    #: If factors become indicators, those whose first level has none.
    references: list[int] | None = None
    #: Format 1 recorded no kinds. Its models took times as "ticks" of any unit, or as whole "us".
    unrecorded: str | None = None

    @classmethod
    def of(
        cls,
        table: Table,
        columns: Sequence[Column],
        factors: Collection[int] = (),
        weights: FloatArray | None = None,
    ) -> "Schema":
        """Of some rows. `merged` joins those of other rows, and `settled` ends the learning."""
        fields = {j: Field.of(column, j in factors, weights) for j, column in enumerate(columns)}
        special = {
            j: field for j, field in fields.items() if field.kind != NUMBER or field.levels is not None
        }
        return cls(len(columns), table.names, special)

    def merged(self, other: "Schema", keep_order: bool = False) -> "Schema":
        both = sorted({*self.fields, *other.fields})
        fields = {j: self.field(j).merged(other.field(j), self.describe(j), keep_order) for j in both}
        return dataclasses.replace(
            self, fields={j: field for j, field in fields.items() if field is not PLAIN}
        )

    def settled(self) -> "Schema":
        fields = {j: field.settled(self.describe(j)) for j, field in self.fields.items()}
        return dataclasses.replace(self, fields=fields)

    def field(self, j: int) -> Field:
        return self.fields.get(j, PLAIN)

    def describe(self, j: int) -> str:
        return f"Column {j if self.names is None else self.names[j]!r}"

    @property
    def categories(self) -> Categories:
        return {j: field.levels for j, field in self.fields.items() if field.levels is not None}

    def read(self, table: Table, j: int) -> Column:
        column, field = table.read(j), self.field(j)
        if self.unrecorded is None:
            return column
        if column.kind in TIME_KINDS and column.unit and not field.has_text:
            is_ticks = self.unrecorded == "ticks"
            return Column(
                NUMBER, column.values / tick_length(column.unit) if is_ticks else column.values // 1
            )
        if column.kind in TIME_KINDS or (column.kind == TEXT and self.unrecorded == "ticks"):
            convert: Any = float if column.kind == TEXT else str
            cells = [None if is_missing(cell) else convert(cell) for cell in cells_of(table.columns[j])]
            return read_column(cells, self.describe(j))
        return column

    def encode(self, n_rows: int, columns: Sequence[Column]) -> FloatArray:
        """Numbers, microseconds and the positions of levels, in float32 if every column is."""
        is_narrow = not self.fields and all(column.values.dtype == np.float32 for column in columns)
        matrix = np.empty((n_rows, len(columns)), np.float32 if is_narrow and columns else float, order="F")
        for j, column in enumerate(columns):
            matrix[:, j] = self.field(j).encode(column, self.describe(j))
        return matrix

    def convert(self, table: Table) -> FloatArray:
        n_rows, width = table.shape
        # Python's durations have no nanoseconds.
        is_coarse = all(field.unit != "ns" or field.kind != DURATION for field in self.fields.values())
        if self.fields and n_rows <= FEW_ROWS and self.unrecorded is None and is_coarse:
            cells = [
                self.fields.get(j, PLAIN).encode_cell(cell)
                for row in table.rows()
                for j, cell in enumerate(row)
            ]
            if None not in cells:
                return np.array(cells, float).reshape(n_rows, width)
        return self.encode(n_rows, [self.read(table, j) for j in range(width)])


def level_counts(categories: Categories, n_columns: int) -> IntArray:
    """The number of levels of each column, 0 for a numeric one; empty if all are numeric."""
    counts = np.zeros(n_columns if categories else 0, np.int32)
    counts[list(categories)] = [len(levels) for levels in categories.values()]
    return counts
