"""Names the terms behind a model's weights. A hash cannot be undone, so the names come from a sample."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statblitz._base.display import ResultTable
from statblitz._base.parameters import check_type
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, IntArray
from statblitz._input import Table
from statblitz._runtime.context import native_context
from statblitz.hashing._design import Design, layout_of, read_rows, sparse_matrix
from statblitz.hashing._functions import murmur3_32, term_codes
from statblitz.hashing._layout import HASHES
from statblitz.hashing._matrix import write_matrix
from statblitz.hashing._vectorizer import HashingVectorizer


@dataclass(frozen=True, repr=False, eq=False)
class LargestWeights(Result):
    """What a hashed model's ``largest_weights`` returns. Each array has an entry for each listed term.

    Attributes
    ----------
    label : ndarray or None
        With more than two classes, the one whose weight it is.
    term : ndarray of str
        A feature, such as ``city=Oslo`` or ``age``, or a pair, such as ``ad=7 * city=Oslo``.
    weight : ndarray
        What a unit of the term adds to the score. The hash's sign is taken out.
    rows : ndarray of int
        The rows of the sample that have the term.
    slot : ndarray of int
        Its position in ``coef_``.
    shared_with : ndarray of int
        How many other terms of the sample have that slot. They are rarer, and are not listed.

    Examples
    --------
    >>> from statblitz.hashing import HashedLogisticRegression
    >>> reviews, liked = ["good film", "bad film", "good plot", "dull plot"] * 9, [1, 0, 1, 0] * 9
    >>> model = HashedLogisticRegression(text_features="all", random_state=0).fit(reviews, liked)
    >>> model.largest_weights(reviews, 1).term.tolist()
    ['x0=good']
    """

    label: NDArray[Any] | None
    term: NDArray[Any]
    weight: FloatArray
    rows: IntArray
    slot: IntArray
    shared_with: IntArray

    def _table(self) -> ResultTable:
        return ResultTable({name: value for name, value in self._fields().items() if value is not None})


class _Terms(NamedTuple):
    name: Callable[[int], str]
    rows: IntArray
    slots: IntArray  # -1 if an exact model has none
    signs: IntArray


def _placed(codes: IntArray, size: int, alternate_sign: bool) -> tuple[IntArray, IntArray]:
    return np.abs(codes) % size, np.where(alternate_sign & (codes < 0), -1, 1)


def _exact_slots(model: Any, tokens: list[bytes], members: IntArray) -> IntArray:
    numbers = {token: k for k, token in enumerate(model._tokens)}
    singles = np.array([numbers.get(token, -1) for token in tokens], np.int64)
    low, high = np.sort(singles[members], axis=1).T
    if model._design["hash"] == "direct":
        pairs = high * (high - 1) // 2 + low
    else:
        known = {key: k for k, key in enumerate(model._pair_keys.tolist())}
        pairs = np.array([known.get(key, -1) for key in (high << 32 | low).tolist()], np.int64)
    return np.r_[singles, np.where((low >= 0) & (low < high) & (pairs >= 0), len(numbers) + pairs, -1)]


def _of_table(model: Any, table: Table) -> _Terms:
    design = model._design
    layout = layout_of(design | {"hash": "dictionary"}, [], None)
    with native_context() as context:
        exact = write_matrix(layout, read_rows(design, table, layout, context, grow=True)[0], context)
    tokens, pair_keys = layout.exact_state()
    members, count = pair_keys.view(np.uint32).reshape(-1, 2), len(tokens) + len(pair_keys)
    if design["hash"] in HASHES:
        codes = term_codes(tokens, pair_keys, design["hash"], np.arange(count))
        slots, signs = _placed(codes, design["n_features"], design["alternate_sign"])
    else:
        slots, signs = _exact_slots(model, tokens, members), np.ones(count, np.int64)

    def name(k: int) -> str:
        parts = [k] if k < len(tokens) else members[k - len(tokens)]
        return " * ".join(sorted(tokens[j].decode(errors="backslashreplace") for j in parts))

    return _Terms(name, np.bincount(exact.indices, minlength=count), slots, signs)


def _of_matrix(design: Design, table: Table) -> _Terms:
    matrix = sparse_matrix(table)
    columns, rows = np.unique(matrix.indices[matrix.data != 0], return_counts=True)
    return _Terms(lambda k: f"x{columns[k]}", rows, *_placed(columns, design["n_features"], False))


def _of_documents(design: Design, documents: Any, vectorizer: HashingVectorizer) -> _Terms:
    check_type("vectorizer", vectorizer, HashingVectorizer, "a HashingVectorizer of statblitz")
    if vectorizer.n_features != design["sparse_width"]:
        raise ValueError("The model was not fitted to a sparse matrix with this vectorizer's n_features.")
    counts = Counter(
        token for tokens in vectorizer._token_lists(documents) for token in dict.fromkeys(tokens)
    )
    tokens = list(counts)
    codes = murmur3_32(tokens, signed=True).astype(np.int64)
    columns, signs = _placed(
        codes, vectorizer.n_features, vectorizer.alternate_sign and not vectorizer.binary
    )
    return _Terms(
        tokens.__getitem__, np.array([*counts.values()], np.int64), columns % design["n_features"], signs
    )


def largest_weights(model: Any, sample: Any, n_terms: int, vectorizer: Any) -> LargestWeights:
    design = model._design
    if vectorizer is not None:
        terms = _of_documents(design, sample, vectorizer)
    else:
        terms = _of_matrix(design, sample) if design["sparse_width"] else _of_table(model, sample)
    known = np.flatnonzero((terms.slots >= 0) & (terms.rows > 0))
    # A slot goes by its most frequent term.
    known = known[np.argsort(-terms.rows[known], kind="stable")]
    slots, firsts, sharing = np.unique(terms.slots[known], return_index=True, return_counts=True)
    known = known[firsts]
    weights = model._weights(slots) * terms.signs[known, np.newaxis]
    has_labels = weights.shape[1] > 1
    best = np.argsort(-(weights if has_labels else np.abs(weights)), axis=0, kind="stable")[:n_terms].T
    scores, chosen = np.repeat(np.arange(len(best)), best.shape[1]), best.ravel()
    return LargestWeights(
        model.classes_[scores] if has_labels else None,
        np.array([terms.name(k) for k in known[chosen].tolist()], dtype=object),
        weights[chosen, scores],
        terms.rows[known[chosen]],
        slots[chosen],
        sharing[chosen] - 1,
    )
