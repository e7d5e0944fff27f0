"""Whatever holds rows and columns, seen as names and columns in their own library's form."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from statblitz._base.typing import IntArray, MatrixLike
from statblitz._input.columns import Column, cells_of, is_pandas, read_column
from statblitz._runtime.device import is_on_gpu, to_host


class Table:
    """The base is a matrix without names: an array, nested lists, or a sparse matrix."""

    #: The columns' labels, of any type; None if they have only positions.
    names: list[Any] | None = None

    def __init__(self, source: Any) -> None:
        self.source = source

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.source.shape) if hasattr(self.source, "shape") else (len(self.source),)

    @cached_property
    def columns(self) -> list[Any]:
        return list(np.asarray(self.source).T)

    def numbers(self) -> MatrixLike | None:
        """What `check_matrix` can take or refuse with no column being read; otherwise None."""
        source = self.source
        needs_reading = isinstance(source, np.ndarray) and source.dtype.kind in "OUSTmM"
        return None if needs_reading and source.ndim == 2 and source.size else source

    def rows(self) -> Sequence[Sequence[Any]]:
        """The cells as Python objects. For a few rows this is quicker than reading columns."""
        return list(zip(*map(cells_of, self.columns), strict=True))

    def label(self, j: int) -> Any:
        return j if self.names is None else self.names[j]

    def read(self, j: int, all_levels: bool = False) -> Column:
        return read_column(self.columns[j], f"Column {self.label(j)!r}", all_levels)

    def without(self, names: Collection[Any]) -> "Table":
        kept = [j for j, name in enumerate(self.names or ()) if name not in names]
        return self if len(kept) == len(self.names or ()) else self.select(kept)

    def select(self, kept: list[int]) -> "Table":
        return Columns([self.label(j) for j in kept], [self.columns[j] for j in kept], self.shape[0])

    def native(self) -> Any:
        """What to hand on to another estimator."""
        return self.source


class Columns(Table):
    """Named columns in no particular order, as from dicts."""

    def __init__(self, names: list[Any] | None, columns: list[Any], n_rows: int) -> None:
        self.names, self.columns, self._n_rows = names, columns, n_rows

    @property
    def shape(self) -> tuple[int, ...]:
        return self._n_rows, len(self.columns)

    def numbers(self) -> None:
        return None

    def native(self) -> Any:
        return self


class Frame(Table):
    """Any eager frame that narwhals knows."""

    def __init__(self, frame: Any) -> None:
        self._frame, self.source, self.names = frame, frame.to_native(), frame.columns

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    @cached_property
    def columns(self) -> list[Any]:
        if not self._frame.implementation.is_pyarrow():
            return [column.to_native() for column in self._frame.iter_columns()]
        for field in self.source.schema:
            # An extension type that was never registered looks like the integers that store it.
            if extension := (field.metadata or {}).get(b"ARROW:extension:name"):
                raise TypeError(f"Column {field.name!r} has the unknown Arrow type {extension.decode()}.")
        return self.source.columns

    def numbers(self) -> MatrixLike | None:
        if not self._frame.implementation.is_polars():
            return None
        is_plain = all(dtype.is_float() or dtype.is_integer() for dtype in set(self.source.dtypes))
        return self.source.to_numpy() if is_plain else None

    def rows(self) -> Sequence[Sequence[Any]]:
        return self.source.rows() if self._frame.implementation.is_polars() else super().rows()

    def select(self, kept: list[int]) -> Table:
        return Frame(self._frame.select([self.label(j) for j in kept])) if kept else super().select(kept)


class PandasFrame(Table):
    """Read directly: narwhals refuses repeated names, and costs more than the prediction of a row."""

    def __init__(self, source: Any) -> None:
        self.source, self.names = source, source.columns.tolist()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    @cached_property
    def columns(self) -> list[Any]:
        return [column for _, column in self.source.items()]

    def numbers(self) -> MatrixLike | None:
        dtypes = set(self.source.dtypes.tolist())
        if dtypes and all(dtype.name.startswith("Sparse") and dtype.fill_value == 0 for dtype in dtypes):
            return self.source.sparse.to_coo()
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return None
        return self.source.to_numpy(np.result_type(*dtypes) if dtypes else float)

    def rows(self) -> Sequence[Sequence[Any]]:
        return [self.source.iloc[i].tolist() for i in range(len(self.source))]

    def select(self, kept: list[int]) -> Table:
        return PandasFrame(self.source.iloc[:, kept])


def _of_mapping(data: Mapping[Any, Any], name: str) -> Columns:
    """Single values make one row."""
    columns = [v if hasattr(v, "__len__") and not isinstance(v, str | bytes) else [v] for v in data.values()]
    lengths = set(map(len, columns))
    if len(lengths) != 1:
        raise ValueError(f"{name} must have at least one column, and its columns must have one length.")
    return Columns(list(data), columns, lengths.pop())


def _of_rows(rows: Sequence[Any], name: str) -> Table:
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(key for row in rows for key in row))
        return Columns(names, [[row.get(key) for row in rows] for key in names], len(rows))
    try:
        array = np.asarray(rows)
    except ValueError as error:
        raise ValueError(f"The rows of {name} must all have the same length.") from error
    # NumPy would spell the numbers beside text as text.
    return Table(np.array(rows, dtype=object) if array.dtype.kind in "US" else array)


def refuse_dask(X: Any, name: str) -> None:
    """Reading it would gather all its rows here."""
    if hasattr(type(X), "__dask_graph__") and X.__dask_graph__() is not None:
        raise TypeError(
            f"{name} is a lazy Dask collection. Use statblitz.distributed.fit or its predict, "
            f"or {name}.compute() if it fits in memory."
        )


def as_table(X: MatrixLike, name: str = "X") -> Table:
    if isinstance(X, np.ndarray):
        if X.dtype.names and X.ndim == 1:
            return Columns(list(X.dtype.names), [X[field] for field in X.dtype.names], len(X))
        if np.ma.is_masked(X):
            raise ValueError(f"{name} has masked entries. Drop them, or fill them with {name}.filled(...).")
        return Table(X)
    if isinstance(X, Table):
        return X
    if sp.issparse(X) or is_on_gpu(X):
        return Table(to_host(X))
    if isinstance(X, Mapping):
        return _of_mapping(X, name)
    if isinstance(X, list | tuple):
        return _of_rows(X, name)
    if is_pandas(X):
        return PandasFrame(X) if X.ndim == 2 else Table(X)
    if type(X).__name__ == "RecordBatch":
        return Columns(X.column_names, X.columns, X.num_rows)
    refuse_dask(X, name)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; collect it first.")
    if isinstance(frame, nw.DataFrame):
        return Frame(frame)
    return Table(X if hasattr(X, "shape") or hasattr(X, "null_count") else np.asarray(X))


def as_columns(data: Any, name: str) -> Table:
    """`as_table`, where a flat list or array, or a series, is one column."""
    table = as_table(data, name)
    if table.names is not None or len(table.shape) != 1:
        return table
    return (
        Table(column[:, None])
        if isinstance(column := table.source, np.ndarray)
        else Columns(None, [column], len(column))
    )


def is_frame(X: Any) -> bool:
    # The type is asked, since a pandas Series offers its labels as attributes.
    return hasattr(type(X), "columns") and hasattr(type(X), "shape") and not isinstance(X, Table)


def take_rows(X: Any, rows: IntArray) -> Any:
    """The rows at these positions, in the user's kind of table; a sparse one becomes CSR."""
    if sp.issparse(X):
        return X.tocsr()[rows]
    if is_pandas(X):
        return X.take(rows)
    table = nw.from_native(X, pass_through=True, eager_only=True)
    if isinstance(table, nw.DataFrame):
        return table[rows].to_native()
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]
