"""Reads arrays, series and frames as samples: numeric coordinates, and a group for the categorical ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from statblitz._base.typing import FloatArray, IntArray, MatrixLike
from statblitz._input import Categories, Schema, as_columns, read_table
from statblitz._storage import stored


@stored("kernels.Sample")
@dataclass(frozen=True)
class Sample:
    points: FloatArray  # float64, n x d, where d may be 0
    groups: FloatArray | None = None  # equal where the rows agree in every categorical column

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: slice | IntArray) -> "Sample":
        return Sample(self.points[rows], None if self.groups is None else self.groups[rows])

    def columns(self) -> FloatArray:
        return self.points if self.groups is None else np.column_stack([self.points, self.groups])

    def is_constant(self) -> bool:
        columns = self.columns()
        return bool((columns == columns[0]).all())


@dataclass(frozen=True)
class Variable:
    name: str
    values: FloatArray  # a categorical column holds the positions of its levels
    schema: Schema

    @classmethod
    def of_numbers(cls, name: str, values: FloatArray) -> "Variable":
        return cls(name, values, Schema(values.shape[1]))

    @property
    def categories(self) -> Categories:
        return self.schema.categories

    @property
    def column_names(self) -> list[Any] | None:
        return self.schema.names


def number_rows(values: FloatArray) -> FloatArray:
    """Equal numbers for equal rows."""
    codes = np.zeros(len(values), np.int64)
    for j, column in enumerate(values.T):
        places = np.unique(column, return_inverse=True)[1]
        codes = np.unique(codes * len(values) + places, return_inverse=True)[1] if j else places
    return codes.astype(np.float64)


def read(data: MatrixLike, name: str) -> Variable:
    """A table without missing values. A 1-D input is one column."""
    table = as_columns(data, name)
    if len(table.shape) != 2 or 0 in table.shape:
        raise ValueError(f"{name} must be a non-empty column or table, got shape {table.shape}.")
    return Variable(name, *read_table(table, name, order="C"))


def as_sample(table: Variable) -> Sample:
    if not table.categories:
        return Sample(np.ascontiguousarray(table.values, np.float64))
    categorical = list(table.categories)
    numeric = np.ascontiguousarray(np.delete(table.values, categorical, axis=1))
    return Sample(numeric, number_rows(table.values[:, categorical]))


def stack(*tables: Variable) -> Variable:
    """The rows of tables that have the same columns, one table after another."""
    first, schema = tables[0], tables[0].schema
    for other in tables[1:]:
        both = f"{first.name} and {other.name}"
        if other.values.shape[1] != first.values.shape[1]:
            raise ValueError(
                f"{both} must have the same columns, but have {first.values.shape[1]} and "
                f"{other.values.shape[1]}. A 1-D input is one column."
            )
        if first.column_names and other.column_names and first.column_names != other.column_names:
            raise ValueError(
                f"{both} must have the same columns in the same order, but have {first.column_names} and "
                f"{other.column_names}."
            )
        if differing := first.categories.keys() ^ other.categories.keys():
            j = min(differing)
            column = first.column_names[j] if first.column_names else j
            raise ValueError(f"Column {column!r} is categorical in only one of {both}.")
        schema = schema.merged(other.schema, keep_order=True)
    parts = [table.values.copy() if table.categories else table.values for table in tables]
    for j in first.categories:
        for table, part in zip(tables, parts, strict=True):
            codes = np.array([schema.fields[j].places[level] for level in table.categories[j]])
            part[:, j] = codes[part[:, j].astype(np.intp)]
    return Variable(first.name, np.concatenate(parts), schema)


def require_rows(minimum: int, purpose: str, **counts: int) -> None:
    for name, count in counts.items():
        if count < minimum:
            raise ValueError(f"{purpose} needs at least {minimum} rows, but {name} has {count}.")


def require_paired(**counts: int) -> None:
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise ValueError(f"The variables must have one row for each observation, but {found}.")


def spread_rows(n: int, count: int) -> IntArray:
    """At most ``count`` of n rows, the same ones each time. Even steps could fall in with a period."""
    return np.arange(n) if n <= count else np.sort(np.random.default_rng(0).choice(n, count, replace=False))


def standardize(points: FloatArray) -> FloatArray:
    """Columns of mean 0 and variance 1, or of zeros where they were constant."""
    centered = points - points[0]
    largest = np.abs(centered).max(axis=0)
    centered /= np.where(largest > 0, largest, 1)
    centered -= centered.mean(axis=0)
    return centered / np.where(largest > 0, centered.std(axis=0), 1)
