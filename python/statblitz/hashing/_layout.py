"""Checks of the arguments that say which terms a row has and where they go."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp

from statblitz._base.parameters import check_int
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import hashing as core

HASHES = ("murmur3", "fnv1a", "cantor")
#: In the order of the core's Scheme.
SCHEMES = (*HASHES, "direct", "dictionary")
MAX_SLOTS = 2**31 - 1


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _position(argument: str, key: Any, names: list[str]) -> int:
    if not isinstance(key, str):
        return check_int(f"A position in {argument}", key, 0, len(names) - 1)
    if key not in names:
        raise ValueError(f"{argument} names {key!r}, which is not a feature column of X.")
    return names.index(key)


def check_interactions(interactions: Any) -> tuple[bool, list[tuple[Any, Any]]]:
    """Whether all pairs are wanted, and the pairs that are named."""
    if interactions is None or (isinstance(interactions, str) and interactions == "all"):
        return interactions is not None, []
    if not (_is_list(interactions) and all(_is_list(pair) and len(pair) == 2 for pair in interactions)):
        raise ValueError(
            f"interactions must be None, 'all' or a list of pairs of fields, got {interactions!r}."
        )
    return False, [(a, b) for a, b in interactions]


def column_pairs(pairs: list[tuple[Any, Any]], names: list[str]) -> list[tuple[int, int]]:
    positions = [(_position("interactions", a, names), _position("interactions", b, names)) for a, b in pairs]
    for a, b in positions:
        if a == b:
            raise ValueError(
                f"interactions pairs column {names[a]!r} with itself; add its square as a column."
            )
    return positions


def categorical_mask(chosen: Any, names: list[str]) -> list[bool]:
    if chosen is None or (isinstance(chosen, str) and chosen == "all"):
        return [chosen is not None] * len(names)
    if not _is_list(chosen):
        raise ValueError(f"categorical_features must be None, 'all' or a list of columns, got {chosen!r}.")
    if len(chosen) == len(names) and all(isinstance(flag, bool | np.bool_) for flag in chosen):
        return [bool(flag) for flag in chosen]
    positions = {_position("categorical_features", key, names) for key in chosen}
    return [j in positions for j in range(len(names))]


def write_matrix(layout: core.Layout, rows: core.Rows, context: Context) -> Any:
    """The terms of the rows as a canonical float64 CSR matrix."""

    def reserve(entries: int, longest: int) -> None:
        require_memory(
            12 * entries + 20 * longest,
            f"A matrix of {entries:,} hashed entries",
            "Transform fewer rows at a time, or use HashedLogisticRegression, which stores no pairs.",
        )

    csr = layout.matrix(rows, reserve, context)
    stored = csr.starts[-1]
    matrix = sp.csr_matrix(
        (csr.values[:stored], csr.indices[:stored], csr.starts), shape=(len(rows), layout.size)
    )
    matrix.has_canonical_format = True
    return matrix
