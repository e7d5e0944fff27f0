"""Dask collections as lists of row blocks, and the task graphs that run over them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from statblitz._base.typing import FloatArray, Matrix
from statblitz._input import (
    Schema,
    SparseFormat,
    TableInput,
    as_table,
    check_matrix,
    check_numeric_target,
    check_sample_weight,
    chosen_columns,
    expand,
    float_matrix,
    plan_terms,
    record_schema,
    refuse_hidden_gaps,
    require_same_order,
    term_starts,
)
from statblitz._runtime.context import single_threaded
from statblitz._runtime.extras import needs_extra
from statblitz.distributed._pairing import paired_blocks, stack

with needs_extra("dask"):
    import dask.array as da
    import dask.dataframe as dd
    from dask.delayed import delayed

_FAN_IN = 4


class Shard(NamedTuple):
    """One partition, as the user's collections gave it."""

    number: int
    X: Any
    y: Any
    weights: Any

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
    """``given`` has the inputs without a block: each is absent, or names a column of X."""
    X, *others = blocks
    X = X.to_scipy_sparse() if hasattr(X, "to_scipy_sparse") else X
    X = X.tocsr() if sp.issparse(X) and X.format not in ("csr", "csc") else X
    y, weights = (given[name] if name in given else others.pop(0) for name in ("y", "sample_weight"))
    named = [value for value in (y, weights) if isinstance(value, str)]
    y, weights = (X[value] if isinstance(value, str) else value for value in (y, weights))
    refuse_hidden_gaps(X, "X")
    for name, value in (("y", y), ("sample_weight", weights)):
        refuse_hidden_gaps(value, name)
        if value is not None and value.shape[0] != X.shape[0]:
            raise ValueError(
                f"Partition {number} has {X.shape[0]} rows of X, but {value.shape[0]} of {name}."
            )
    require_same_order({"X": X, "y": y, "sample_weight": weights})
    return Shard(number, X.drop(columns=named) if named else X, y, weights) if X.shape[0] else None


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


def add(first: Any, second: Any) -> Any:
    """Sums arrays, or tuples of them entry by entry."""
    return tuple(map(add, first, second)) if isinstance(first, tuple) else first + second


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


class Partitions:
    def __init__(self, X: Any, y: Any = None, sample_weight: Any = None) -> None:
        others = {"y": y, "sample_weight": sample_weight}
        given = {name: value for name, value in others.items() if value is None or isinstance(value, str)}
        for name, value in given.items():
            if value is not None and value not in getattr(X, "columns", ()):
                raise ValueError(f"{name}={value!r} is not the name of a column of X.")
        self._X, self.roles = X, {name: value for name, value in given.items() if value is not None}
        blocks = paired_blocks(
            {"X": X} | {name: value for name, value in others.items() if name not in given}
        )
        self.shards = [delayed(_shard)(number, parts, given) for number, parts in enumerate(blocks)]
        self.is_weighted, self.y_is_vector = sample_weight is not None, getattr(y, "ndim", 1) == 1

    @property
    def width(self) -> int:
        """The columns of X, with any that y and the weights name."""
        return int(self._X.shape[1]) if self._X.ndim == 2 else 1

    @property
    def is_sparse(self) -> bool:
        block = getattr(self._X, "_meta", self._X)
        return sp.issparse(block) or hasattr(block, "to_scipy_sparse")

    def read_columns(self, estimator: BaseEstimator, categorical: Any = None) -> int:
        """Records one schema for all partitions, converts them to it, and returns their number of columns."""
        if self._X.ndim != 2:
            raise ValueError("X must have two dimensions.")
        is_frame, takes_codes = isinstance(self._X, dd.DataFrame), isinstance(estimator, TableInput)
        header = self._X._meta.drop(columns=list(self.roles.values())) if is_frame else self._X._meta
        names = header.columns.tolist() if is_frame else None
        schema = Schema(len(names) if names is not None else int(self._X.shape[1]), names)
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
        probes = (probe.compute() for probe in self.map(_first_row, method))
        if (row := next((probe for probe in probes if probe is not None), None)) is None:
            raise ValueError("X has no rows.")
        common, empty = shared(method), row[:0]
        sizes = self._X.chunks[0] if isinstance(self._X, da.Array) else [np.nan] * len(self.shards)
        blocks = [
            da.from_delayed(task(_applied, shard, common, empty), (size, *row.shape[1:]), meta=empty)
            for shard, size in zip(self.shards, sizes, strict=True)
        ]
        return da.concatenate(blocks, allow_unknown_chunksizes=True)
