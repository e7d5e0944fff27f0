"""X as a float matrix. An estimator records a schema when it is fitted, and later tables are converted to it.

An estimator states what it does with factors: it refuses them (`check_features`), expands them to terms
(`TermInput`), or takes their codes (`TableInput`).
"""

from collections.abc import Collection
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from statblitz._base.typing import FloatArray, Matrix, MatrixLike
from statblitz._input.arrays import Order, SparseFormat, check_sample_weight, float_matrix
from statblitz._input.columns import cells_of, is_missing, is_pandas, read_column
from statblitz._input.fields import BLANK, Field
from statblitz._input.names import check_column_count, check_column_names, fitted_column_names, fitted_columns
from statblitz._input.numerals import is_numeral
from statblitz._input.schema import FEW_ROWS, Categories, Schema
from statblitz._input.table import PandasFrame, Table, as_table
from statblitz._input.terms import expand, term_names, term_starts, with_terms

_SAMPLED_ROWS = 20_000


class Encoded(NamedTuple):
    """Rows that a schema of more rows has converted. A fit on them adopts that schema."""

    matrix: Matrix
    schema: Schema


class TableInput:
    """For an estimator that reads X with `check_table`."""

    _schema: Schema

    @property
    def categories_(self) -> Categories:
        """Maps the position of each categorical column to its levels."""
        if "_schema" not in vars(self):
            check_is_fitted(self)
        return self._schema.categories


class TermInput:
    """For an estimator whose `check_features` turns factors into indicators."""

    #: Whether the first level of a factor is a reference, which has no indicator.
    _has_references: ClassVar[bool] = True
    #: Whether it fits a frame of no columns.
    _needs_no_columns: ClassVar[bool] = False

    @property
    def terms_(self) -> list[str]:
        """The columns' names, with ``column[level]`` for each indicator of a factor."""
        if "n_features_in_" not in vars(self):
            check_is_fitted(self)
        return term_names(fitted_schema(self), fitted_column_names(self))


def fitted_schema(estimator: Any) -> Schema:
    """One that was stored in format 1, or put together by hand, has none."""
    return vars(estimator).get("_schema") or Schema(
        getattr(estimator, "n_features_in_", 0), unrecorded="ticks"
    )


def count_terms(estimator: Any) -> int:
    schema = fitted_schema(estimator)
    return schema.n_columns if schema.references is None else int(term_starts(schema)[-1])


def with_a_column(matrix: Matrix) -> Matrix:
    """The core needs a column, so a model with no covariates gets one of zeros."""
    return matrix if matrix.shape[1] else np.zeros((matrix.shape[0], 1))


def _require_rows(table: Table, name: str, needs_columns: bool) -> None:
    if table.shape[0] == 0 or (needs_columns and table.shape[1] == 0):
        float_matrix(np.empty(table.shape), name)  # raises the usual error


def learn(
    table: Table,
    name: str = "X",
    factors: Collection[int] = (),
    weights: ArrayLike | None = None,
    needs_columns: bool = True,
) -> tuple[MatrixLike, Schema | None]:
    """The matrix, which `float_matrix` has yet to check, and a schema unless it was plain numbers."""
    if not factors and (table.names != [] or needs_columns) and (numbers := table.numbers()) is not None:
        return numbers, None
    _require_rows(table, name, needs_columns)
    columns = [table.read(j, all_levels=True) for j in range(table.shape[1])]
    schema = Schema.of(table, columns, factors, check_sample_weight(weights, table.shape[0])).settled()
    return schema.encode(table.shape[0], columns), schema


def convert(table: Table, schema: Schema) -> MatrixLike:
    """The matrix, which `float_matrix` has yet to check, of a table with the schema's number of columns."""
    if not schema.fields:
        # pandas is slow to list its types, but unlike polars it never turns a date into a number.
        is_few = isinstance(table, PandasFrame) and table.shape[0] <= 16 * FEW_ROWS
        if is_few and (values := table.source.to_numpy()).dtype.kind in "iuf":
            return values
        if (numbers := table.numbers()) is not None:
            return numbers
    if sp.issparse(getattr(table, "source", None)):
        raise ValueError("The model was fitted with factors or times, so X cannot be sparse.")
    _require_rows(table, "X", False)
    return schema.convert(table)


def refuse_factors(schema: Schema, user: str) -> None:
    for j, levels in schema.categories.items():
        raise ValueError(
            f"{schema.describe(j)} holds {schema.fields[j].kind} such as {levels[:2].tolist()}, but {user} "
            "can have only numbers and times. Drop the column, or encode it as numbers."
        )


def _checked(matrix: MatrixLike, table: Table, name: str = "X", **options: Any) -> Matrix:
    is_empty = type(matrix) is np.ndarray and matrix.shape[1:] == (0,) and table.names == []
    return matrix if is_empty and len(matrix) else float_matrix(matrix, name, table.names, **options)


def check_matrix(
    X: MatrixLike,
    name: str = "X",
    *,
    sparse: SparseFormat = None,
    order: Order = None,
    allow_nan: bool = False,
    narrow: bool = False,
    like: MatrixLike | None = None,
) -> Matrix:
    """A finite, non-empty 2-D float32 or float64 matrix of numbers or times; other types become float64.

    A dense result is contiguous in ``order``, or in either order for None. Sparse input is refused unless
    ``sparse`` names the format to return; the result then has sorted indices and no duplicates. Each column
    must be of the same kind as in the table ``like``. With ``narrow``, dense float16, int8 and uint8 keep
    their type.
    """
    matrix, schema = read_table(X, name, sparse=sparse, order=order, allow_nan=allow_nan, narrow=narrow)
    refuse_factors(schema, name)
    if like is not None:
        schema.merged(read_table(like, name, sparse=sparse, allow_nan=allow_nan)[1])
    return matrix


def read_table(X: MatrixLike, name: str, **options: Any) -> tuple[FloatArray, Schema]:
    """`check_table` without an estimator. The options are `float_matrix`'s."""
    table = as_table(X, name)
    try:
        values, schema = learn(table, name)
    except ValueError as error:
        if table.names is not None:
            raise
        raise type(error)(f"In {name}: {error}") from error
    matrix = float_matrix(values, name, table.names, **options)
    return matrix, schema or Schema(matrix.shape[1], table.names)


def record_schema(estimator: Any, schema: Schema) -> None:
    check_column_names(estimator, schema.names, reset=True)
    estimator.n_features_in_, estimator._schema = schema.n_columns, schema


def read_fitted(estimator: BaseEstimator, X: MatrixLike, **options: Any) -> tuple[Matrix, Schema]:
    """New rows in the form of the fitted ones, with codes for factors. The options are `float_matrix`'s."""
    table, schema = fitted_columns(estimator, X), fitted_schema(estimator)
    if schema.fields and len(table.shape) != 2:
        float_matrix(np.zeros(table.shape), "X")  # raises the usual error
    if schema.fields or table.names is not None:
        check_column_count(estimator, table.shape[1], reset=False)
    matrix = _checked(convert(table, schema), table, estimator=estimator, **options)
    check_column_count(estimator, matrix.shape[1], reset=False)
    return matrix, schema


def mixed_times(schema: Schema) -> list[int]:
    """The columns of times, if there are others too. In microseconds they would outweigh those."""
    times = [j for j, field in schema.fields.items() if field.unit and field.levels is None]
    return times if len(times) < schema.n_columns else []


def plan_terms(estimator: Any, schema: Schema, n_rows: int) -> Schema:
    """How the estimator expands the schema's factors, if it takes any."""
    if getattr(estimator, "_needs_one_unit", False) and (times := mixed_times(schema)):
        raise ValueError(
            f"{schema.describe(times[0])} holds {schema.fields[times[0]].kind}, which "
            f"{type(estimator).__name__} cannot weigh against the other columns. Convert it to their scale."
        )
    if not isinstance(estimator, TermInput) or not schema.categories:
        refuse_factors(schema, f"the X of {type(estimator).__name__}")
        return schema
    intercept = bool(getattr(estimator, "fit_intercept", True) is not False)
    return with_terms(schema, n_rows, references=estimator._has_references, intercept=intercept)


def check_features(
    estimator: BaseEstimator,
    X: MatrixLike,
    *,
    reset: bool,
    sparse: SparseFormat = None,
    order: Order = None,
    allow_nan: bool = False,
    narrow: bool = False,
    sample_weight: ArrayLike | None = None,
) -> Matrix:
    """`check_matrix` for an estimator, which records a schema if ``reset`` and otherwise follows it.

    A level whose rows have no ``sample_weight`` is unseen.
    """
    options: dict[str, Any] = {"sparse": sparse, "order": order, "allow_nan": allow_nan, "narrow": narrow}
    if reset:
        table, may_be_empty = as_table(X), getattr(estimator, "_needs_no_columns", False)
        values, learnt = learn(table, weights=sample_weight, needs_columns=not may_be_empty)
        matrix = (_checked if may_be_empty else _with_columns)(values, table, estimator=estimator, **options)
        schema = (
            plan_terms(estimator, learnt, len(matrix)) if learnt else Schema(matrix.shape[1], table.names)
        )
        record_schema(estimator, schema)
    else:
        matrix, schema = read_fitted(estimator, X, **options)
    if schema.references is None:
        return matrix
    terms = expand(schema, matrix, may_be_sparse=reset and sparse is not None)
    if terms.shape[1] == 0 and not getattr(estimator, "_needs_no_columns", False):
        raise ValueError(f"{schema.describe(0)} has a single level, and X has no other term.")
    return float_matrix(terms, "X", **options) if terms.shape[1] else terms


def _with_columns(matrix: MatrixLike, table: Table, **options: Any) -> Matrix:
    return float_matrix(matrix, "X", table.names, **options)


def refuse_numerals(table: Table, text_columns: list[int]) -> None:
    """The check of numbers that were read as text, for a model that keeps no levels. It reads a sample."""
    for j in text_columns:
        column, what = table.columns[j], f"Column {table.label(j)!r}"
        rows = column.iloc if is_pandas(column) else column
        if sum(is_numeral(cell) for cell in cells_of(rows[:16]) if not is_missing(cell)) >= 4:
            Field.of(read_column(rows[:_SAMPLED_ROWS], what)).settled(what)


def chosen_columns(categorical: Any, names: list[Any] | None, n_columns: int) -> set[int]:
    """The columns that a ``categorical_features`` argument lists by position, name or mask."""
    if categorical is None or (isinstance(categorical, str) and categorical == "from_dtype"):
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


def _with_new_levels(estimator: Any, X: MatrixLike) -> Schema:
    read_fitted(estimator, X, allow_nan=True)  # the columns must be of the fitted kinds
    table, schema = fitted_columns(estimator, X), fitted_schema(estimator)
    fields = dict(schema.fields)
    for j in schema.categories:
        found = Field.of(schema.read(table, j), is_factor=True).settled(schema.describe(j))
        fields[j] = fields[j].merged(found, schema.describe(j), keep_order=True)
    return Schema(schema.n_columns, schema.names, fields, None, schema.unrecorded)


def check_table(
    estimator: Any,
    X: MatrixLike,
    *,
    reset: bool,
    categorical: Any = None,
    extend: bool = False,
    sparse: SparseFormat = None,
    needs_columns: bool = True,
) -> Matrix:
    """`check_features` with NaN for a missing value, and for a factor the position of its level or `UNSEEN`.

    The columns that ``categorical`` lists are factors too. With ``extend``, new levels join the fitted ones.
    Numeric arrays are not copied; sparse ones may not hold NaN.
    """
    if isinstance(X, Encoded):
        record_schema(estimator, X.schema)
        return float_matrix(X.matrix, "X", sparse=sparse, allow_nan=not sp.issparse(X.matrix))
    options: dict[str, Any] = {"sparse": sparse, "allow_nan": not sp.issparse(X)}
    if not reset:
        if extend and estimator._schema.categories:
            estimator._schema = _with_new_levels(estimator, X)
        return read_fitted(estimator, X, **options)[0]
    table = as_table(X)
    factors = chosen_columns(categorical, table.names, table.shape[1]) if len(table.shape) == 2 else ()
    if factors and sp.issparse(X):
        raise ValueError("Sparse X cannot have categorical_features; pass a data frame or an array.")
    values, schema = learn(table, factors=factors, needs_columns=needs_columns)
    matrix = (_with_columns if needs_columns else _checked)(values, table, estimator=estimator, **options)
    if schema is None:
        starts_blank = np.isnan(matrix[0]) if table.names and not sp.issparse(matrix) else ()
        blank = [j for j in np.flatnonzero(starts_blank).tolist() if np.isnan(matrix[:, j]).all()]
        nothing = Field(BLANK, levels=np.empty(0, object), counts=np.zeros(0))
        schema = Schema(matrix.shape[1], table.names, dict.fromkeys(blank, nothing))
    record_schema(estimator, schema)
    return matrix
