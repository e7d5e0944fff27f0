"""Reads tables with strings, categories, booleans, times and missing values as a matrix of floats.

A missing value becomes NaN. A categorical cell becomes the position of its value among the column's levels,
or `UNSEEN`. Times become microseconds.
"""

import datetime
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from statblitz._input.arrays import SparseFormat, as_array, check_features, check_matrix
from statblitz._input.names import check_column_count, check_column_names
from statblitz._typing import BoolArray, FloatArray, IntArray, Matrix, MatrixLike

#: Maps the position of each categorical column to its levels, an object array of strings and numbers.
Categories: TypeAlias = dict[int, NDArray[np.object_]]

UNSEEN = -1


@dataclass(frozen=True)
class _Column:
    name: Any
    missing: BoolArray
    present: FloatArray | list[Any]  # the other cells: an array if they are known to be numbers
    declared_categorical: bool = False
    positions: IntArray | None = None  # if given, `present` holds each value once, and these index it


def _plain(value: Any) -> Any:
    """A string or a Python number, so that stored levels depend on no library."""
    if isinstance(value, np.number | np.bool_):
        return value.item()
    return value if type(value) in (bool, int, float) else str(value)


def _series_column(series: Any) -> _Column:
    dtype = series.dtype
    if dtype == nw.Duration:
        series = series.dt.total_microseconds()
    elif dtype == nw.Datetime or dtype == nw.Date:
        series = series.dt.timestamp("us")
    elif dtype.is_nested():
        raise ValueError(f"Column {series.name!r} holds {dtype} values; give each part a column of its own.")
    missing = np.asarray(series.is_null().to_numpy(), dtype=bool)
    present = series.drop_nulls() if missing.any() else series
    if series.dtype.is_float() or series.dtype == nw.Boolean:
        return _Column(series.name, missing, np.asarray(present.to_numpy(), dtype=np.float64))
    if series.dtype.is_integer():
        return _Column(series.name, missing, present.to_numpy())
    declared, native = dtype == nw.Categorical or dtype == nw.Enum, present.to_native()
    if series.implementation.is_pandas() and native.dtype.name in ("category", "str", "string"):
        positions, distinct = native.factorize()
        return _Column(series.name, missing, distinct.tolist(), declared, positions)
    cells = present.to_list()
    if declared:
        return _Column(series.name, missing, cells, declared_categorical=True)
    if cells and all(isinstance(cell, datetime.date) for cell in cells):  # pandas keeps dates as objects
        return _Column(series.name, missing, np.array(cells, "datetime64[us]").astype(np.float64))
    if cells and isinstance(cells[0], complex):
        raise ValueError(f"Complex data not supported: column {series.name!r} must be real.")
    return _Column(series.name, missing, cells)


def _array_column(name: Any, values: NDArray[Any]) -> _Column:
    if values.dtype.kind in "biuf":
        return _Column(name, np.zeros(len(values), bool), values)
    cells = values.tolist()
    missing = np.array([cell is None or type(cell).__name__ in ("NAType", "NaTType") for cell in cells], bool)
    return _Column(name, missing, values[~missing].tolist())


def _columns(X: MatrixLike, frame: Any) -> Iterator[_Column]:
    if frame is not None:
        return map(_series_column, frame.iter_columns())
    return (_array_column(j, X[:, j]) for j in range(X.shape[1]))


def _is_number(cell: Any) -> bool:
    return isinstance(cell, numbers.Number | np.bool_) and not isinstance(cell, complex)


def _holds_numbers(column: _Column) -> bool:
    return isinstance(column.present, np.ndarray) or all(map(_is_number, column.present))


def _numbers(column: _Column) -> FloatArray:
    if not _holds_numbers(column):
        text = next(cell for cell in column.present if not _is_number(cell))
        raise ValueError(
            f"Column {column.name!r} held numbers when the model was fitted, but now holds {text!r}."
        )
    return np.asarray(column.present, dtype=np.float64)


def _level_codes(column: _Column, known: Sequence[Any], extend: bool) -> tuple[FloatArray, list[Any]]:
    """The codes of the present cells, and the levels, which gain those that are new if ``extend``."""
    cells = column.present.tolist() if isinstance(column.present, np.ndarray) else column.present
    try:
        distinct = {cell: _plain(cell) for cell in set(cells)}
    except TypeError as error:
        raise ValueError(
            f"Column {column.name!r} holds values that cannot be categories: {error}."
        ) from error
    found = {level for level in distinct.values() if level == level}  # NaN is missing, not a level
    are_text, were_text = ({isinstance(level, str) for level in levels} for levels in (found, known))
    if are_text and were_text and are_text.isdisjoint(were_text):
        raise ValueError(
            f"Column {column.name!r} had levels such as {known[0]!r} in the fit, but now holds "
            f"{min(found)!r}. Read it with the same type."
        )
    levels = list(known)
    if extend:
        levels += sorted(found.difference(known), key=lambda level: (isinstance(level, str), level))
    places = {level: place for place, level in enumerate(levels)}
    codes = {
        cell: places.get(level, UNSEEN) if level in found else np.nan for cell, level in distinct.items()
    }
    return np.fromiter(map(codes.__getitem__, cells), np.float64, len(cells)), levels


def _chosen_columns(categorical: Any, names: list[Any] | None, n_columns: int) -> set[int]:
    """The columns that a ``categorical_features`` argument lists by position, name or mask."""
    if categorical is None:
        return set()
    listed = np.asarray(categorical)
    if listed.ndim == 1 and listed.dtype.kind == "b" and len(listed) == n_columns:
        return set(np.flatnonzero(listed).tolist())
    if listed.ndim == 1 and listed.dtype.kind != "b":
        by_name = listed.dtype.kind in "OU"
        places = {key: j for j, key in enumerate((names or []) if by_name else range(n_columns))}
        if all(key in places for key in listed.tolist()):
            return {places[key] for key in listed.tolist()}
    raise ValueError(
        f"categorical_features must be 'from_dtype', or the names, positions or a mask of some of X's "
        f"{n_columns} columns; got {categorical!r}."
    )


def _encode(
    X: MatrixLike, frame: Any, known: Categories | None, chosen: set[int], extend: bool, name: str = "X"
) -> tuple[FloatArray, Categories]:
    matrix = np.full(X.shape, np.nan, order="F")
    categories: Categories = {}
    for j, column in enumerate(_columns(X, frame)):
        if known is None:
            is_categorical = j in chosen or column.declared_categorical or not _holds_numbers(column)
        else:
            is_categorical = j in known
        if is_categorical:
            codes, levels = _level_codes(column, list(known[j]) if known else [], extend or known is None)
            categories[j] = np.array(levels, dtype=object)
        else:
            codes = _numbers(column)
        if column.positions is not None:
            codes = codes[column.positions]
        matrix[~column.missing, j] = codes
        if np.isinf(codes).any():
            row = np.isinf(matrix[:, j]).argmax()
            raise ValueError(
                f"Input {name} contains infinity at row {row}, column {column.name!r}. "
                "Drop or replace such values first."
            )
    return matrix, categories


def _is_numeric(frame: Any) -> bool:
    return all(dtype.is_float() or dtype.is_integer() for dtype in set(frame.schema.values()))


def _as_fitted_numbers(estimator: BaseEstimator, frame: Any) -> FloatArray | None:
    """The matrix of a numeric frame with just the fitted columns. The general checks take far longer than
    the prediction of one row."""
    names = getattr(estimator, "feature_names_in_", None)
    if frame is None or names is None or frame.columns != names.tolist():
        return None
    # pandas is slow to list its types, but unlike polars it never turns a date into a number.
    if not (frame.implementation.is_pandas() or _is_numeric(frame)):
        return None
    values = frame.to_native().to_numpy()
    if values.dtype.kind not in "iuf" or np.isinf(values).any():
        return None
    return check_matrix(values, allow_nan=True)


def check_table(
    estimator: BaseEstimator,
    X: MatrixLike,
    known: Categories | None,
    *,
    categorical: Any = None,
    extend: bool = False,
    sparse: SparseFormat = None,
) -> tuple[Matrix, Categories]:
    """`check_features` for tables: a float matrix, and the levels of its categorical columns.

    When fitting, ``known`` is None. Columns of text or of a categorical type are then categorical, as are
    those that ``categorical`` lists. Later, ``known`` is what that call returned, and other levels are
    `UNSEEN`, or are added at the end if ``extend``.

    Numeric arrays are not copied; sparse ones may not hold NaN.
    """
    reset = known is None
    frame = nw.from_native(X, pass_through=True) if hasattr(type(X), "columns") else None
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first.")
    frame = frame if isinstance(frame, nw.DataFrame) else None
    if not reset or (isinstance(categorical, str) and categorical == "from_dtype"):
        categorical = None
    if known == {} and (matrix := _as_fitted_numbers(estimator, frame)) is not None:
        return matrix, known
    if not (known or categorical is not None or (frame is not None and not _is_numeric(frame))):
        matrix = check_features(estimator, X, reset=reset, sparse=sparse, allow_nan=not sp.issparse(X))
        categories: Categories = {}
    else:
        if sp.issparse(X):
            raise ValueError("Sparse X cannot have categorical_features; pass a data frame or an array.")
        if frame is None:
            X = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
        if len(X.shape) != 2 or 0 in X.shape or np.ma.is_masked(X):
            check_matrix(X if frame is None else np.empty(X.shape))  # raises the usual error
        check_column_names(estimator, X, reset=reset)
        check_column_count(estimator, X.shape[1], reset=reset)
        chosen = _chosen_columns(categorical, None if frame is None else frame.columns, X.shape[1])
        matrix, categories = _encode(X, frame, known, chosen, extend)
    if reset and frame is not None:
        # A blank column has no type to go by, so whatever it holds later is accepted, as unseen.
        for j in np.flatnonzero(np.isnan(matrix[0])).tolist():
            if np.isnan(matrix[:, j]).all():
                categories[j] = np.array([], dtype=object)
    return matrix, categories


def read_table(X: MatrixLike, name: str) -> tuple[FloatArray, Categories]:
    """`check_table` without an estimator, for a non-empty narwhals frame or 2-D array."""
    return _encode(X, X if isinstance(X, nw.DataFrame) else None, None, set(), False, name)


def take_rows(X: Any, rows: IntArray) -> Any:
    """The rows at these positions, in the user's kind of table; a sparse one becomes CSR."""
    if sp.issparse(X):
        return X.tocsr()[rows]
    if hasattr(X, "iloc"):  # narwhals refuses the repeated column names that pandas allows
        return X.take(rows)
    table = nw.from_native(X, pass_through=True, eager_only=True)
    if isinstance(table, nw.DataFrame):
        return table[rows].to_native()
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def level_counts(categories: Categories, n_columns: int) -> IntArray:
    """The number of levels of each column, 0 for a numeric one; empty if all are numeric."""
    counts = np.zeros(n_columns if categories else 0, np.int32)
    counts[list(categories)] = [len(levels) for levels in categories.values()]
    return counts


def number_groups(groups: Any, n_rows: int, name: str = "groups") -> IntArray:
    """Numbers the distinct labels, which may be text, from 0."""
    labels = as_array(groups, name)
    if labels.shape != (n_rows,):
        raise ValueError(f"{name} must have shape ({n_rows},), got shape {labels.shape}.")
    if labels.dtype.kind in "biu":
        return np.unique(labels, return_inverse=True)[1].astype(np.int64)
    column = _array_column(name, labels)
    codes, _ = _level_codes(column, [], extend=True)
    if column.missing.any() or np.isnan(codes).any():
        raise ValueError(f"{name} has missing values; give every row a label.")
    return codes.astype(np.int64)
