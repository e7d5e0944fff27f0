"""Checks of the arguments that say which terms a row has and where they go."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from statblitz._base.parameters import check_int
from statblitz.hashing._text import Settings, check_settings

HASHES = ("murmur3", "fnv1a", "cantor")
#: In the order of the core's Scheme.
SCHEMES = (*HASHES, "direct", "dictionary")
MAX_SLOTS = 2**31 - 1


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _position(argument: str, key: Any, names: Sequence[Any]) -> int:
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


def column_pairs(pairs: list[tuple[Any, Any]], names: Sequence[Any]) -> list[tuple[int, int]]:
    positions = [(_position("interactions", a, names), _position("interactions", b, names)) for a, b in pairs]
    for a, b in positions:
        if a == b:
            raise ValueError(
                f"interactions pairs column {names[a]!r} with itself; add its square as a column."
            )
    return positions


def column_mask(argument: str, chosen: Any, names: Sequence[Any]) -> list[bool]:
    if chosen is None or (isinstance(chosen, str) and chosen == "all"):
        return [chosen is not None] * len(names)
    if not _is_list(chosen):
        raise ValueError(f"{argument} must be None, 'all' or a list of columns, got {chosen!r}.")
    if len(chosen) == len(names) and all(isinstance(flag, bool | np.bool_) for flag in chosen):
        return [bool(flag) for flag in chosen]
    positions = {_position(argument, key, names) for key in chosen}
    return [j in positions for j in range(len(names))]


def _text_settings(chosen: Any, names: Sequence[Any], categorical: list[bool]) -> dict[int, Settings]:
    """The settings of each column of text, by position. ``categorical`` marks those that cannot be."""
    if isinstance(chosen, Mapping):
        given = {_position("text_features", key, names): value for key, value in chosen.items()}
    else:
        given = {j: {} for j, is_text in enumerate(column_mask("text_features", chosen, names)) if is_text}
    if both := [names[j] for j in given if categorical[j]]:
        raise ValueError(f"Column {both[0]!r} is in both text_features and categorical_features.")
    return {j: check_settings(given[j]) for j in sorted(given)}


def column_readings(
    categorical_features: Any, text_features: Any, names: Sequence[Any]
) -> tuple[list[bool], dict[int, Settings]]:
    """Which columns are categories, and which are text. "all" categories are all the others."""
    categorical = column_mask("categorical_features", categorical_features, names)
    is_rest = isinstance(categorical_features, str)
    texts = _text_settings(text_features, names, [False] * len(names) if is_rest else categorical)
    return [flag and j not in texts for j, flag in enumerate(categorical)], texts
