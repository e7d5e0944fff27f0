"""Dask collections as lists of row blocks, and the task graphs that run over them."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from statblitz._input import (
    Schema,
    TableInput,
    as_table,
    chosen_columns,
    expand,
    float_matrix,
    plan_terms,
    record_schema,
    refuse_hidden_gaps,
    require_same_order,
    term_starts,
)
from statblitz._numerics.partitions import Shard
from statblitz._runtime.context import single_threaded
from statblitz._runtime.extras import needs_extra
from statblitz.distributed._pairing import paired_blocks, stack

with needs_extra("dask"):
    import dask.array as da
    from dask.delayed import delayed

_FAN_IN = 4


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    with single_threaded():
        return function(*arguments)


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """A lazy call, on one thread. Tasks may be repeated, so it must not change its arguments."""
    return delayed(functools.partial(_call, function), name=function.__name__)(*arguments)


def shared(value: Any) -> Any:
    """Puts a value into the graph once, however many tasks take it."""
    return delayed(value, traverse=False)


def _pick(pieces: list[Any] | None, index: int) -> Any:
    return None if pieces is None else pieces[index]


def _stack_columns(*pieces: Any) -> list[Any]:
    return [stack(blocks) for blocks in zip(*(piece for piece in pieces if piece is not None), strict=True)]


def regroup(cut: list[Any], index: int) -> Any:
    """Piece ``index`` of every partition, stacked on one worker. A piece holds blocks, such as X and y."""
    return task(_stack_columns, *(task(_pick, pieces, index) for pieces in cut))


def _shard(number: int, blocks: tuple[Any, ...], given: dict[str, Any]) -> Shard | None:
    """``given`` has each per-row input: None, the name of a column of X, or ``...`` for the next block."""
    X, *rest = blocks
    X = X.to_scipy_sparse() if hasattr(X, "to_scipy_sparse") else X
    X = X.tocsr() if sp.issparse(X) and X.format not in ("csr", "csc") else X
    named = [value for value in given.values() if isinstance(value, str)]
    values = {name: rest.pop(0) if value is ... else value for name, value in given.items()}
    values |= {name: X[value] for name, value in given.items() if isinstance(value, str)}
    refuse_hidden_gaps(X, "X")
    for name, value in values.items():
        refuse_hidden_gaps(value, name)
        if value is not None and value.shape[0] != X.shape[0]:
            raise ValueError(
                f"Partition {number} has {X.shape[0]} rows of X, but {value.shape[0]} of {name}."
            )
    require_same_order({"X": X, **values})
    y, weights = values.pop("y"), values.pop("sample_weight")
    return Shard(number, X.drop(columns=named) if named else X, y, weights, values) if X.shape[0] else None


def _visit(function: Callable[..., Any], shard: Shard | None, arguments: tuple[Any, ...]) -> Any:
    if shard is None:
        return None
    try:
        return function(shard, *arguments)
    except (ValueError, TypeError) as error:
        error.add_note(f"In partition {shard.number}, whose rows are counted from 0.")
        raise


def _merge_present(merge: Callable[[Any, Any], Any], *parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    return functools.reduce(merge, present) if present else None


def _count(shard: Shard) -> dict[int, int]:
    return {shard.number: shard.X.shape[0]}


def _schema_of(shard: Shard, factors: set[int], weighted: bool) -> Schema:
    table = as_table(shard.X)
    columns = [table.read(j, all_levels=True) for j in range(table.shape[1])]
    return Schema.of(table, columns, factors, shard.row_weights() if weighted else None)


def _encoded(shard: Shard, schema: Schema, allow_nan: bool) -> Shard:
    table = as_table(shard.X)
    codes = float_matrix(schema.convert(table), "X", table.names, allow_nan=allow_nan)
    return shard._replace(X=codes if schema.references is None else expand(schema, codes, may_be_sparse=True))


def _first_row(shard: Shard, method: Callable[[Any], Any]) -> Any:
    return _as_array(method(shard.X[:1]))


def _as_array(result: Any) -> Any:
    return result if sp.issparse(result) else np.asarray(result)


def _applied(shard: Shard | None, method: Callable[[Any], Any], empty: Any) -> Any:
    return empty if shard is None else _as_array(method(shard.X))


def _head(shard: Shard) -> Any:
    return shard.X[:1]


def _without(shard: Shard, dropped: dict[str, Any]) -> Shard:
    return shard._replace(**dropped)


def _transformed(shard: Shard, step: Any) -> Shard:
    X = step.transform(shard.X)
    if X.shape[0] != shard.X.shape[0]:
        raise ValueError(f"{type(step).__name__} changed the number of rows.")
    return shard._replace(X=X.tocsr() if sp.issparse(X) else X)


class Partitions:
    def __init__(self, X: Any, y: Any = None, sample_weight: Any = None, **others: Any) -> None:
        others = {name: value for name, value in others.items() if value is not None}
        inputs = {"y": y, "sample_weight": sample_weight, **others}
        given = {
            name: value if value is None or isinstance(value, str) else ... for name, value in inputs.items()
        }
        self._X, self.roles = X, {name: value for name, value in given.items() if isinstance(value, str)}
        for name, value in self.roles.items():
            if value not in getattr(X, "columns", ()):
                raise ValueError(f"{name}={value!r} is not the name of a column of X.")
        blocks = paired_blocks(
            {"X": X} | {name: value for name, value in inputs.items() if given[name] is ...}
        )
        self.shards = [delayed(_shard)(number, parts, given) for number, parts in enumerate(blocks)]
        self.is_weighted, self.y_is_vector = sample_weight is not None, getattr(y, "ndim", 1) == 1
        self.other_names = list(others)
        #: A block of no rows, and the shape of one row.
        self._header = X._meta.drop(columns=list(self.roles.values())) if self.roles else X._meta
        self._row_shape = (X if isinstance(X, da.Array) else self._header).shape[1:]

    @property
    def width(self) -> int:
        return int(self._row_shape[0]) if self._row_shape else 1

    @property
    def is_sparse(self) -> bool:
        return sp.issparse(self._header) or hasattr(self._header, "to_scipy_sparse")

    def first(self, function: Callable[..., Any] = _head, *arguments: Any) -> Any:
        """Of the first partition that has rows; by default its first row."""
        probes = (probe.compute() for probe in self.map(function, *arguments))
        if (found := next((probe for probe in probes if probe is not None), None)) is None:
            raise ValueError("X has no rows.")
        return found

    def view(self, has_targets: bool, has_weights: bool) -> "Partitions":
        """A copy for one fit, which may convert it, with only the inputs that the fit takes."""
        view = copy.copy(self)
        dropped: dict[str, Any] = {} if has_targets else {"y": None, "others": {}}
        view.is_weighted, view.other_names = self.is_weighted and has_weights, self.other_names * has_targets
        if dropped := dropped | ({} if has_weights else {"weights": None}):
            view.shards = self.map(_without, dropped)
        return view

    def transform(self, step: Any) -> None:
        """From now on, each pass applies a fitted transformer."""
        self.shards = self.map(_transformed, step)
        self._header = self.first()[:0]
        self._row_shape = self._header.shape[1:]

    def read_columns(self, estimator: BaseEstimator, categorical: Any = None) -> int:
        """Records one schema for all partitions, converts them to it, and returns their number of columns."""
        if len(self._row_shape) != 1:
            raise ValueError("X must have two dimensions.")
        header, takes_codes = self._header, isinstance(estimator, TableInput)
        names = header.columns.tolist() if (is_frame := hasattr(header, "columns")) else None
        schema = Schema(self.width, names)
        factors = chosen_columns(categorical, names, schema.n_columns)
        if factors or (is_frame and as_table(header).numbers() is None):
            weighted = self.is_weighted and not takes_codes
            schema = self.reduce(_schema_of, Schema.merged, factors, weighted).settled()
            if not takes_codes:
                is_varied = any(len(levels) > 20 for levels in schema.categories.values())
                schema = plan_terms(estimator, schema, sum(self.sizes) if is_varied else 0)
            self.shards = self.map(_encoded, schema, takes_codes)
        record_schema(estimator, schema)
        return int(term_starts(schema)[-1])

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """The lazy ``function(shard, *arguments)`` of each partition; None for an empty one."""
        common = shared(arguments)
        return [task(_visit, function, shard, common) for shard in self.shards]

    def reduce(self, function: Callable[..., Any], merge: Callable[[Any, Any], Any], *arguments: Any) -> Any:
        """One pass. The results merge in a fixed tree, so the answer does not depend on the scheduling."""
        parts = self.map(function, *arguments)
        while len(parts) > 1:
            parts = [
                task(_merge_present, merge, *parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)
            ]
        if (result := parts[0].compute()) is None:
            raise ValueError("X has no rows of positive weight.")
        return result

    @functools.cached_property
    def sizes(self) -> list[int]:
        if isinstance(self._X, da.Array) and self._X.shape[0] > 0:  # not so if the size is unknown
            return list(self._X.chunks[0])
        counts = self.reduce(_count, dict.__or__)
        return [counts.get(number, 0) for number in range(len(self.shards))]

    def apply(self, method: Callable[[Any], Any]) -> Any:
        row = self.first(_first_row, method)
        common, empty = shared(method), row[:0]
        sizes = self._X.chunks[0] if isinstance(self._X, da.Array) else [np.nan] * len(self.shards)
        blocks = [
            da.from_delayed(task(_applied, shard, common, empty), (size, *row.shape[1:]), meta=empty)
            for shard, size in zip(self.shards, sizes, strict=True)
        ]
        return da.concatenate(blocks, allow_unknown_chunksizes=True)
