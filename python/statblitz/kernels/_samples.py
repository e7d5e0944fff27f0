"""Reads arrays, series and frames as samples: numeric coordinates, and a group for the categorical ones."""

import sys
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from statblitz._input import Categories, check_matrix, read_table
from statblitz._storage import stored
from statblitz._typing import FloatArray, IntArray, MatrixLike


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
class Table:
    name: str
    values: FloatArray  # a categorical column holds the positions of its levels
    categories: Categories
    column_names: list[Any] | None


def number_rows(values: FloatArray) -> FloatArray:
    """Equal numbers for equal rows."""
    codes = np.zeros(len(values), np.int64)
    for j, column in enumerate(values.T):
        places = np.unique(column, return_inverse=True)[1]
        codes = np.unique(codes * len(values) + places, return_inverse=True)[1] if j else places
    return codes.astype(np.float64)


def _as_array(data: MatrixLike, name: str) -> Any:
    if sp.issparse(data) or np.ma.is_masked(data):
        check_matrix(data, name)  # raises the usual error
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {name} must all have the same length.") from error
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        array = np.array(data, dtype=object)  # numbers beside text stay numbers
    if array.dtype.kind in "mM":
        origin = np.zeros((), array.dtype)
        array = (array - origin) / np.timedelta64(1, "us")
    return array[:, None] if array.ndim == 1 else array


def read(data: MatrixLike, name: str) -> Table:
    """A table without missing values. A 1-D input is one column."""
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.Categorical | pandas.Index):
        data = pandas.Series(data)
    table = (
        data if isinstance(data, np.ndarray) else nw.from_native(data, pass_through=True, allow_series=True)
    )
    if isinstance(table, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; collect it first.")
    names = table.columns if isinstance(table, nw.DataFrame) else None
    if isinstance(table, nw.Series):
        table = table.alias(name).to_frame()
    elif names is None:
        table = _as_array(data, name)
    if len(table.shape) != 2 or 0 in table.shape:
        raise ValueError(f"{name} must be a non-empty column or table, got shape {np.shape(data)}.")
    if isinstance(table, np.ndarray) and table.dtype.kind in "biufc":
        return Table(name, check_matrix(table, name, order="C"), {}, None)
    values, categories = read_table(table, name)
    if np.isnan(values).any():
        row, column = np.argwhere(np.isnan(values))[0].tolist()
        raise ValueError(
            f"Input {name} contains NaN or a missing value at row {row}, column "
            f"{names[column] if names else column!r}. Drop or replace such values first."
        )
    return Table(name, values, categories, names)


def as_sample(table: Table) -> Sample:
    if not table.categories:
        return Sample(np.ascontiguousarray(table.values, np.float64))
    categorical = list(table.categories)
    numeric = np.ascontiguousarray(np.delete(table.values, categorical, axis=1))
    return Sample(numeric, number_rows(table.values[:, categorical]))


def stack(*tables: Table) -> Table:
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
        if differing := first.categories.keys() ^ other.categories.keys():
            j = min(differing)
            column = first.column_names[j] if first.column_names else j
            raise ValueError(f"Column {column!r} is categorical in only one of {both}.")
    parts = [table.values.copy() if table.categories else table.values for table in tables]
    categories = {}
    for j in first.categories:
        places: dict[Any, int] = {}
        for table, part in zip(tables, parts, strict=True):
            codes = np.array([places.setdefault(level, len(places)) for level in table.categories[j]])
            part[:, j] = codes[part[:, j].astype(np.intp)]
        categories[j] = np.array(list(places), dtype=object)
    return Table(first.name, np.concatenate(parts), categories, first.column_names)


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
