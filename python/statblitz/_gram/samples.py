"""Reads arrays, series and frames as samples: numeric coordinates, and a group for the categorical ones."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from statblitz._base.typing import FloatArray, IntArray, MatrixLike
from statblitz._input import BLANK, Categories, Field, Schema, as_columns, plain_gpu_matrix, read_table
from statblitz._runtime.device import is_on_gpu, to_gpu, to_host
from statblitz._storage import stored

_MARKS = Field("categories", levels=np.array([False, True], object))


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

    def column(self, j: int) -> "Variable":
        return Variable(self.name, self.values[:, j : j + 1], Schema(1, None, {0: self.schema.field(j)}))


def number_rows(values: FloatArray) -> FloatArray:
    """Equal numbers for equal rows."""
    values = to_host(values)
    codes = np.zeros(len(values), np.int64)
    for j, column in enumerate(values.T):
        places = np.unique(column, return_inverse=True)[1]
        codes = np.unique(codes * len(values) + places, return_inverse=True)[1] if j else places
    return codes.astype(np.float64)


def read(data: MatrixLike, name: str, gaps: bool = False, on_gpu: bool = False) -> Variable:
    """A 1-D input is one column. Any ``gaps`` are NaN until the table is `filled`.

    With ``on_gpu``, the values of a table of numbers without gaps are on the GPU.
    """
    if on_gpu and (array := plain_gpu_matrix(data, flat_is_column=True)) is not None:
        return Variable.of_numbers(
            name, array if array.dtype == np.float32 else array.astype(float, copy=False)
        )
    table = as_columns(data, name)
    if len(table.shape) != 2 or 0 in table.shape:
        raise ValueError(f"{name} must be a non-empty column or table, got shape {table.shape}.")
    values, schema = read_table(table, name, order="C", allow_nan=gaps)
    is_plain = on_gpu and not schema.fields and not np.isnan(values).any()
    return Variable(name, to_gpu(values) if is_plain else values, schema)


def filled(table: Variable, reference: slice = slice(None)) -> Variable:
    """A gap in a factor becomes a level.

    One in numbers becomes their mean over the ``reference`` rows, and is marked in a factor that is added.
    """
    gaps = np.isnan(table.values)
    if not gaps.any():
        return table
    values, fields = table.values.astype(np.float64), dict(table.schema.fields)
    marks: list[Any] = []
    for j in np.flatnonzero(gaps.any(axis=0)).tolist():
        if j in table.categories:
            values[gaps[:, j], j] = len(table.categories[j])
            continue
        known = values[reference, j][~gaps[reference, j]]
        values[gaps[:, j], j] = known[0] + np.mean(known - known[0]) if known.size else 0
        fields[values.shape[1] + len(marks)] = _MARKS
        marks.append(gaps[:, j])
    return Variable(
        table.name, np.column_stack([values, *marks]), Schema(values.shape[1] + len(marks), None, fields)
    )


def read_filled(data: MatrixLike, name: str, on_gpu: bool = False) -> Variable:
    return filled(read(data, name, gaps=True, on_gpu=on_gpu))


def named_samples(samples: Any) -> dict[str, MatrixLike]:
    if not isinstance(samples, Iterable) or isinstance(samples, str | dict) or hasattr(samples, "columns"):
        raise TypeError(
            f"Expected a list of samples, got a {type(samples).__name__}. To split a frame by a key, use "
            "[part for _, part in frame.groupby(key)]."
        )
    if not (named := {f"sample {i}": sample for i, sample in enumerate(samples)}):
        raise ValueError("The list of samples is empty.")
    return named


def as_sample(table: Variable) -> Sample:
    if not table.categories:
        return Sample(table.values.astype(np.float64, order="C", copy=False))
    categorical = list(table.categories)
    numeric = np.ascontiguousarray(np.delete(table.values, categorical, axis=1))
    return Sample(numeric, number_rows(table.values[:, categorical]))


def stack(*tables: Variable) -> Variable:
    """The rows of tables that have the same columns, one table after another."""
    first = tables[0]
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
    if not all(is_on_gpu(table.values) for table in tables):
        tables = tuple(_with_blanks(dataclasses.replace(t, values=to_host(t.values))) for t in tables)
    schema = dataclasses.replace(
        tables[0].schema, names=next((t.column_names for t in tables if t.column_names), None)
    )
    for other in tables[1:]:
        for j in sorted(schema.categories.keys() ^ other.categories.keys()):
            if BLANK not in (schema.field(j).kind, other.schema.field(j).kind):
                raise ValueError(
                    f"{schema.describe(j)} is categorical in only one of {first.name} and {other.name}."
                )
        schema = schema.merged(other.schema, keep_order=True)
    parts = [table.values.astype(np.float64) if schema.categories else table.values for table in tables]
    for j in schema.categories:
        for table, part in zip(tables, parts, strict=True):
            codes = np.array([*(schema.fields[j].places[level] for level in table.categories[j]), np.nan])
            part[:, j] = codes[np.nan_to_num(part[:, j], nan=-1).astype(np.intp)]
    return Variable(first.name, np.concatenate(parts), schema)


def _with_blanks(table: Variable) -> Variable:
    """A column of nothing but gaps may be of any kind."""
    blank = [
        j for j in np.flatnonzero(np.isnan(table.values[0])).tolist() if np.isnan(table.values[:, j]).all()
    ]
    fields = table.schema.fields | dict.fromkeys(
        blank, Field(BLANK, levels=np.empty(0, object), counts=np.zeros(0))
    )
    return (
        Variable(table.name, table.values, dataclasses.replace(table.schema, fields=fields))
        if blank
        else table
    )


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


def unit_rows(points: FloatArray) -> FloatArray:
    """Rows of length 1, or of zeros where they were."""
    largest = np.abs(points).max(axis=1, keepdims=True)
    scaled = points / np.where(largest > 0, largest, 1)
    return scaled / np.linalg.norm(scaled, axis=1, keepdims=True).clip(1, None)
