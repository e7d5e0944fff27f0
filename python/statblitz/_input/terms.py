"""Factors as indicator columns, for models that are linear in their terms.

A level that the fit did not see gets each indicator's mean, so its effect is the training average.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._input.columns import TEXT, is_pandas
from statblitz._input.fields import UNSEEN
from statblitz._input.schema import Schema
from statblitz._runtime.memory import require_memory

#: For a model that needs a dense matrix.
MOST_DENSE_INDICATORS = 1000


def with_terms(schema: Schema, n_rows: int, *, references: bool, intercept: bool = True) -> Schema:
    """Without an intercept the first factor keeps all its levels, or its first would be held at 0."""
    for j, levels in schema.categories.items():
        if schema.fields[j].kind == TEXT and len(levels) > max(20, 0.95 * n_rows):
            raise ValueError(
                f"{schema.describe(j)} has {len(levels):,} values in {n_rows:,} rows, like {levels[0]!r}, "
                "so it cannot be a factor. Drop it if it is an identifier, or convert it to numbers or dates."
            )
    factors = sorted(schema.categories)[not intercept :]
    return dataclasses.replace(schema, references=factors if references else [])


def _skipped(schema: Schema, j: int) -> int:
    return int(j in (schema.references or ()))


def term_starts(schema: Schema) -> IntArray:
    """Where each column's terms start, and the last one's end."""
    widths = np.ones(schema.n_columns + 1, np.intp)
    widths[0] = 0
    for j, levels in schema.categories.items() if schema.references is not None else ():
        widths[j + 1] = len(levels[_skipped(schema, j) :])
    return widths.cumsum()


def term_columns(schema: Schema) -> IntArray:
    """The column that each term comes from."""
    return np.arange(schema.n_columns).repeat(np.diff(term_starts(schema)))


def term_names(schema: Schema, names: list[str]) -> list[str]:
    if schema.references is None:
        return names
    factors = schema.categories
    return [
        term
        for j, name in enumerate(names)
        for term in ([f"{name}[{v}]" for v in factors[j][_skipped(schema, j) :]] if j in factors else [name])
    ]


def _shares(schema: Schema, j: int) -> FloatArray:
    counts: Any = schema.fields[j].counts
    return counts[_skipped(schema, j) :] / counts.sum()


def _sparse(schema: Schema, codes: FloatArray, starts: IntArray) -> Matrix:
    places, values = np.tile(starts[:-1], (len(codes), 1)), codes.copy()
    for j in schema.categories:
        levels = codes[:, j].astype(np.intp) - _skipped(schema, j)
        places[:, j] += levels
        values[:, j] = levels >= 0
    stored = values != 0
    ends = np.r_[0, stored.sum(axis=1).cumsum()]
    return sp.csr_matrix((values[stored], places[stored], ends), (len(codes), starts[-1]))


def expand(schema: Schema, codes: FloatArray, may_be_sparse: bool = False) -> Matrix:
    """A sparse result suits only the training rows: in it, an unseen level has no indicator."""
    starts, factors = term_starts(schema), schema.categories
    if may_be_sparse and starts[-1] > 32 + 4 * schema.n_columns:
        return _sparse(schema, codes, starts)
    if starts[-1] - schema.n_columns + len(factors) > MOST_DENSE_INDICATORS:
        j = max(factors, key=lambda j: len(factors[j]))
        raise ValueError(
            f"{schema.describe(j)} has {len(factors[j]):,} levels, but this model takes up to "
            f"{MOST_DENSE_INDICATORS:,} indicators in all. Join the rare levels."
        )
    require_memory(
        8 * len(codes) * int(starts[-1]), "X with an indicator for each level", "Join rare levels."
    )
    matrix = np.empty((len(codes), starts[-1]), order="F")
    for j, column in enumerate(codes.T):
        block = matrix[:, starts[j] : starts[j + 1]]
        if j in factors:
            block[:] = column[:, None] == np.arange(len(factors[j]))[_skipped(schema, j) :]
            block[column == UNSEEN], block[np.isnan(column)] = _shares(schema, j), np.nan
        else:
            block[:, 0] = column
    return matrix


def times_coefs(schema: Schema, codes: FloatArray, coefs: FloatArray) -> FloatArray:
    """``expand(schema, codes) @ coefs``, with each level's effect looked up."""
    starts, factors = term_starts(schema), schema.categories
    if len(coefs) != starts[-1]:
        raise ValueError(f"The model has {len(coefs)} coefficients for {starts[-1]} terms.")
    numeric = [j for j in range(schema.n_columns) if j not in factors]
    total = codes[:, numeric] @ coefs[starts[numeric]]
    for j in factors:
        effects, levels = coefs[starts[j] : starts[j + 1]], codes[:, j].astype(np.intp)
        rows = np.flatnonzero(levels >= _skipped(schema, j))
        total[rows] += effects[levels[rows] - _skipped(schema, j)]
        if (unseen := levels == UNSEEN).any():
            total[unseen] += _shares(schema, j) @ effects
    return total


def per_term(values: Any, argument: str, schema: Schema, default: float | None = None) -> Any:
    """An argument with a value for each column or term, in the order of the terms.

    A dict or a labelled Series goes by name: that of a column stands for all its terms. Terms that it leaves
    out get the ``default``, if there is one.
    """
    has_names = schema.names is not None and all(isinstance(name, str) for name in schema.names)
    labelled = is_pandas(values) and values.ndim == 1 and schema.names is not None
    if labelled and has_names and values.index.dtype.kind in "iu":
        labelled = False  # a default index labels nothing
    if not (labelled or isinstance(values, Mapping)):
        by_column = schema.references is not None and np.shape(values) == (schema.n_columns,)
        return np.asarray(values)[term_columns(schema)] if by_column else values
    labels: list[Any] = schema.names or list(range(schema.n_columns))
    starts, terms = term_starts(schema), term_names(schema, list(map(str, labels)))
    spans = {term: slice(k, k + 1) for k, term in enumerate(terms)}
    spans |= {label: slice(starts[j], starts[j + 1]) for j, label in enumerate(labels)}
    given, result = list(values.items()), [default] * len(terms)
    if unknown := [key for key, _ in given if key not in spans]:
        raise ValueError(f"{argument} names {unknown[0]!r}, which is not a column or term of X.")
    if len(dict(given)) < len(given):
        raise ValueError(f"{argument} names a column twice.")
    for key, value in sorted(given, key=lambda item: spans[item[0]].start - spans[item[0]].stop):
        result[spans[key]] = [value] * (spans[key].stop - spans[key].start)
    if None in result:
        raise ValueError(f"{argument} has no value for {terms[result.index(None)]!r}.")
    return result
