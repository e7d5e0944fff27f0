"""A model's design: the dict of settings that map a row to its terms."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from statblitz._base.parameters import check_bool, check_choice, check_int
from statblitz._input import Table, as_table, check_matrix
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import hashing as core
from statblitz.hashing._columns import declares_text, field_names, hash_rows, hashed_table, may_hide_text
from statblitz.hashing._layout import (
    HASHES,
    MAX_SLOTS,
    SCHEMES,
    check_interactions,
    column_pairs,
    column_readings,
)

Design = dict[str, Any]

#: For an online solver, a longer text is scaled down to weigh as this many tokens.
_MOST_TOKENS = 16
_FIRST_ROWS = 500


def _is_sparse(table: Table) -> bool:
    return type(table) is Table and sp.issparse(table.source)


def model_table(X: Any) -> Table:
    table = as_table(X)
    if _is_sparse(table):
        return Table(check_matrix(table.source, sparse="csr", allow_nan=True))
    return hashed_table(table)


def columns_of(table: Table) -> tuple[list[str], int]:
    """The names of a table's columns and 0; or no names, and the number of a sparse matrix's."""
    return ([], table.shape[1]) if _is_sparse(table) else (field_names(table), 0)


def describe(model: Any, names: list[str], sparse_width: int) -> Design:
    all_pairs, pairs = check_interactions(model.interactions)
    if sparse_width and (model.categorical_features is not None or declares_text(model.text_features)):
        raise ValueError("categorical_features and text_features apply to tables, but X is a sparse matrix.")
    if sparse_width and model.hash in SCHEMES and model.hash not in HASHES:
        raise ValueError(
            f"hash={model.hash!r} applies to tables. The columns of a sparse matrix have slots of their own "
            "under any hash, if n_features is at least their number."
        )
    categorical, texts = column_readings(model.categorical_features, model.text_features, names)
    if model.solver != "dual":
        texts = {j: settings | {"most_tokens": _MOST_TOKENS} for j, settings in texts.items()}
    return {
        "names": names,
        "sparse_width": sparse_width,
        "hash": check_choice("hash", model.hash, SCHEMES),
        "n_features": check_int("n_features", model.n_features, 1, MAX_SLOTS),
        "alternate_sign": check_bool("alternate_sign", model.alternate_sign),
        "interactions": "all" if all_pairs else column_pairs(pairs, names or range(sparse_width)),
        "text_features": texts,
        "categorical_features": categorical,
        "fit_intercept": check_bool("fit_intercept", model.fit_intercept),
        "solver": model.solver,
    }


def layout_of(design: Design, tokens: list[bytes], pair_keys: Any) -> core.Layout:
    all_pairs = design["interactions"] == "all"
    pairs = [] if all_pairs else design["interactions"]
    scheme = core.Scheme[check_choice("hash", design["hash"], SCHEMES)]
    return core.Layout(
        scheme, design["n_features"], design["alternate_sign"], all_pairs, pairs, tokens, pair_keys
    )


def sparse_matrix(table: Table) -> Any:
    """A canonical CSR matrix without NaN."""
    matrix = (
        table.source if _is_sparse(table) else sp.csr_matrix(check_matrix(table.native(), allow_nan=True))
    )
    if np.isnan(matrix.data.min(initial=0)):
        matrix = matrix.copy()
        matrix.data[np.isnan(matrix.data)] = 0
    return matrix


def read_rows(
    design: Design,
    table: Table,
    layout: core.Layout,
    context: Context,
    *,
    grow: bool,
    text_features: Any = (),
) -> tuple[core.Rows, list[int]]:
    """The rows, and what each column held. They are read as the first rows were: as a table or as a matrix.

    Given the model's ``text_features``, it refuses text that they leave out.
    """
    if design["sparse_width"]:
        return layout.sparse_rows(sparse_matrix(table)), []
    if _is_sparse(table):
        require_memory(8 * table.shape[0] * table.shape[1], "X in the fitted, dense form", "Pass fewer rows.")
        table = Table(table.source.toarray())
    readings, refuses = (
        (design["categorical_features"], design["text_features"]),
        may_hide_text(text_features),
    )
    return hash_rows(table, design["names"], layout, readings, context, grow=grow, refuses_sentences=refuses)


class Steps(NamedTuple):
    #: Of a pair, at a learning rate of 1.
    rate: float
    #: How many times larger a feature's is.
    boost: float
    #: The factor of ``beta``.
    beta: float


def step_sizes(design: Design, row_size: float, is_regression: bool) -> Steps:
    """Hundreds of pairs would drown the features, so these get a larger share of the row's total step. FTRL's
    weights are worked out from their steps, and a slot does not know its kind of term, so it has one size.

    Most words are rare and tell much, so the more of a row is text, the faster it is learnt. A sparse
    matrix goes by ``row_size``, from the steps that suit text of unit norm to those of hundreds of flags.
    At such steps the curvature matters, and the squared loss has four times that of the logistic.
    """
    caution = 4 if is_regression else 1
    if design["sparse_width"]:
        n_terms = row_size * (row_size + 1) / 2 if design["interactions"] == "all" else row_size
        return Steps(5 / caution / n_terms ** (2 / 3), 1.0, 0.1 * caution * n_terms ** (1 / 3))
    n, n_texts = len(design["names"]), len(design["text_features"])
    n_terms = n * (n + 1) // 2 if design["interactions"] == "all" else n + len(design["interactions"])
    boost = (n_terms / n) ** 0.5 if design["solver"] == "adagrad" else 1.0
    rate = n_terms / (n_terms + n * (boost - 1)) / (n_terms + 1) ** 0.5
    text_share = _MOST_TOKENS * n_texts / (_MOST_TOKENS * n_texts + n - n_texts)
    return Steps(rate * (2 / caution) ** text_share, boost, (0.1 * caution) ** text_share)


def sparse_units(table: Table) -> tuple[float, float]:
    """From the first rows: the least scale of a column, and a typical row's sum of squares in those scales.

    Only large columns are scaled down. Scaling small ones up would undo IDF weights and norms.
    """
    head = abs(sparse_matrix(Table(table.source[:_FIRST_ROWS]))).astype(np.float64)
    least = min(1.0, head.data.max(initial=0)) or 1.0
    columns, places = np.unique(head.indices, return_inverse=True)
    scales = np.full(len(columns), least)
    np.maximum.at(scales, places, head.data / core.LARGEST_SPARSE_VALUE)
    head.data = np.square(head.data / scales[places])
    return least, max(1.0, float(np.median(np.asarray(head.sum(axis=1)))))
