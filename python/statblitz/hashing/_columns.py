"""Hands the columns of arrays and of pandas, polars and Arrow tables to the core, in the form they have."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils.validation import check_array

from statblitz._input import (
    Columns,
    Table,
    as_table,
    cells_of,
    is_frame,
    is_missing,
    is_pandas,
    refuse_hidden_gaps,
)
from statblitz._statblitz import Context
from statblitz._statblitz import hashing as core
from statblitz.hashing._text import Settings, text_options

#: Flags of what a column was seen to hold.
LEVELS, NUMBERS = 1, 2
#: The names of the types in Arrow, polars and pandas.
_ARROW_TEXT = {"string", "large_string", "string_view", "String", "str"}


def is_arrow(data: Any) -> bool:
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")


def _unsupported(dtype: Any) -> TypeError:
    return TypeError(f"{dtype} values cannot be hashed; convert them to strings or numbers")


def _from_numpy(values: NDArray[Any], valid: Any = None, levels: core.Column | None = None) -> core.Column:
    kind = values.dtype.kind
    if kind in "OUST":
        return core.column_of_objects(tuple(values.tolist()))
    if kind not in "biuf":
        raise _unsupported(values.dtype)
    dtype = np.float64 if kind == "f" and values.itemsize != 4 else values.dtype.newbyteorder("=")
    bits = None if valid is None else np.packbits(valid, bitorder="little")
    return core.column_of_numbers(np.ascontiguousarray(values, dtype), bits, levels)


def _from_arrow(source: Any) -> core.Column:
    # An extension type, such as pandas' periods, would pass for the integers that store it.
    is_extension = hasattr(getattr(source, "type", None), "extension_name")
    column = None if is_extension else core.column_of_arrow(source)
    if column is None:
        raise _unsupported(getattr(source, "dtype", None) or getattr(source, "type", type(source).__name__))
    return column


def _from_pandas(series: Any) -> core.Column:
    dtype, array = series.dtype, series.array
    if isinstance(dtype, np.dtype):
        return _from_numpy(series.to_numpy())
    if dtype.name == "category":
        # Taking the levels joins any Arrow chunks into one.
        levels = _from_pandas(array.categories.take(np.arange(len(array.categories))))
        return _from_numpy(array.codes, array.codes >= 0, levels)
    if getattr(dtype, "storage", "").startswith("pyarrow"):
        return _from_arrow(array.__arrow_array__())
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        return _from_numpy(array.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0)), ~array.isna())
    return _from_numpy(series.to_numpy(object))


def core_column(values: Any, label: str) -> core.Column:
    """One column of any library; ``label`` names it in errors."""
    try:
        if is_pandas(values):
            return _from_pandas(values)
        if isinstance(values, np.ndarray):
            refuse_hidden_gaps(values, label)
            return _from_numpy(values)
        if is_arrow(values) and str(getattr(values, "dtype", "")) != "Object":
            return _from_arrow(values)
        return core.column_of_objects(tuple(values))
    except TypeError as error:
        raise TypeError(f"{label}: {error}.") from error
    except UnicodeEncodeError as error:
        raise ValueError(f"{label} holds {error.object!r}, which is not valid Unicode.") from error


def holds_arrow_text(column: Any) -> bool:
    """Whether a column's strings lie in Arrow's buffers."""
    if is_pandas(column) and not getattr(column.dtype, "storage", "").startswith("pyarrow"):
        return False
    kind = getattr(column, "dtype", None) or getattr(column, "type", "")
    return (is_arrow(column) or is_pandas(column)) and str(kind).removesuffix("[pyarrow]") in _ARROW_TEXT


def _text_column(values: Any, label: str) -> core.Column:
    def decode(cell: Any, row: int) -> str | None:
        if isinstance(cell, bytes):
            try:
                return cell.decode()
            except UnicodeDecodeError as error:
                raise ValueError(f"{label} is not valid UTF-8 in row {row}. Decode it first.") from error
        if not is_missing(cell):
            raise TypeError(f"{label} holds a value of type {type(cell).__name__} in row {row}, not text.")
        return None

    if holds_arrow_text(values):
        return core_column(values, label)
    return core.column_of_documents(tuple(cells_of(values)), decode)


def documents_as_table(X: Any) -> Any:
    """A flat list, array or series as the one column x0, and nested lists with their strings left whole."""
    if isinstance(X, list | tuple) and X and not isinstance(X[0], Mapping):
        return np.array(X, dtype=object) if isinstance(X[0], list | tuple) else Columns(None, [X], len(X))
    is_column = getattr(X, "ndim", 1) == 1 and (is_arrow(X) or is_pandas(X) or isinstance(X, np.ndarray))
    is_table = is_frame(X) or getattr(getattr(X, "dtype", None), "names", None)
    return Columns(None, [X], len(X)) if is_column and not is_table else X


def hashed_table(X: Any) -> Table:
    table = as_table(X)
    if table.names is None and not isinstance(table, Columns):
        if sp.issparse(table.source):
            raise TypeError(
                "X is sparse, but hashing starts from raw columns; pass the table that X was made from."
            )
        return Table(check_array(table.source, dtype=None, ensure_all_finite=False, input_name="X"))
    return table


def field_names(table: Table) -> list[str]:
    """The names that are hashed. Columns that have only a position are x0, x1 and so on."""
    labels = range(table.shape[1]) if table.names is None else table.names
    names = [f"x{label}" if isinstance(label, int | np.integer) else str(label) for label in labels]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"X has more than one column named {repeated[0]!r}; their features would be mixed.")
    return names


def hash_rows(
    table: Table,
    names: list[str],
    layout: core.Layout,
    readings: tuple[list[bool], dict[int, Settings]],
    context: Context,
    *,
    grow: bool = False,
    refuses_sentences: bool = False,
) -> core.TableRows:
    """The hashed features, and the flags of what each column held. ``readings`` are `column_readings`'."""
    if not names:
        raise ValueError("X has no feature columns.")
    categorical, texts = readings
    columns, options = [], {}
    for j, (name, values) in enumerate(zip(names, table.columns, strict=True)):
        label = f"Column {name!r}"
        columns.append(column := (_text_column if j in texts else core_column)(values, label))
        if j in texts:
            options[j] = text_options(texts[j], column.survey(label, 0, True, context))
        elif column.holds_lists:
            raise TypeError(f"{label} holds lists; give each part a column of its own.")
        elif refuses_sentences and not categorical[j] and column.looks_like_text(context):
            raise ValueError(
                f"{label} holds long strings that seldom repeat. To learn from their words, pass "
                f"text_features=[{name!r}]. To take each whole string as a category, pass "
                f"categorical_features=[{name!r}]."
            )
    hashed = layout.table_rows(columns, names, categorical, options, grow, context)
    require_one_kind(names, hashed.contents)
    return hashed


def may_hide_text(text_features: Any) -> bool:
    """An empty list says that no column is text."""
    return not (isinstance(text_features, list | tuple) and not text_features)


def declares_text(text_features: Any) -> bool:
    return text_features is not None and may_hide_text(text_features)


def require_one_kind(names: list[str], contents: list[int]) -> None:
    for name, content in zip(names, contents, strict=True):
        if content == LEVELS | NUMBERS:
            raise ValueError(
                f"Column {name!r} holds categories in some rows and plain numbers in others. Read it "
                "with one type, or list it in categorical_features."
            )
