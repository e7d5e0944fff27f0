"""The arguments that describe a penalty, checked and put in the terms of the engine."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from statblitz._base.parameters import check_bool, check_choice, check_float
from statblitz._base.typing import FloatArray, IntArray
from statblitz._input import Schema, as_float64, number_groups, per_term, term_columns
from statblitz._numerics.penalized import Penalty

#: The usual gamma of each shape, and the value that it must exceed.
_GAMMAS = {"elasticnet": (3.0, 0.0), "mcp": (3.0, 1.0), "scad": (3.7, 2.0)}


def _limits(given: Any, name: str, schema: Schema, sign: int) -> FloatArray | None:
    if given is None:
        return None
    n_terms = len(term_columns(schema))
    limits = as_float64(per_term(given, name, schema, sign * np.inf), name)
    if limits.shape not in ((), (n_terms,)) or not (sign * limits >= 0).all():
        raise ValueError(
            f"{name} must be one number, or one for each of the {n_terms} terms, and none may be "
            f"{'below' if sign > 0 else 'above'} 0; got {np.array2string(limits, threshold=8)}."
        )
    return np.full(n_terms, limits) if np.isfinite(limits).any() else None


def _groups(given: Any, schema: Schema) -> IntArray | None:
    columns = term_columns(schema)
    if given is False or len(columns) == 0:
        return None
    if given is None:
        groups: IntArray = np.unique(columns, return_inverse=True)[1]
    elif isinstance(given, Mapping):
        # The columns that it leaves out keep groups of their own.
        numbers = {label: -1 - k for k, label in enumerate(given.values())}
        named = np.array(per_term({k: numbers[v] for k, v in given.items()}, "feature_groups", schema, 0))
        groups = np.unique(np.where(named < 0, named, columns), return_inverse=True)[1]
    else:
        groups = number_groups(per_term(given, "feature_groups", schema), len(columns), "feature_groups")
    return groups if groups.max() + 1 < len(groups) else None


def check_penalty(settings: Mapping[str, Any], schema: Schema, plain: Penalty, n_outputs: int) -> Penalty:
    """``plain`` holds the factors and ``standardize``."""
    shape = check_choice("penalty", settings["penalty"], _GAMMAS)
    usual, least = _GAMMAS[shape]
    if settings["gamma"] is not None and shape == "elasticnet":
        raise ValueError("gamma belongs to penalty='mcp' and penalty='scad'.")
    joins = check_bool("group_classes", settings["group_classes"]) or settings["family"] == "gaussian"
    return plain._replace(
        lower=_limits(settings["lower_limits"], "lower_limits", schema, -1),
        upper=_limits(settings["upper_limits"], "upper_limits", schema, 1),
        groups=_groups(settings["feature_groups"], schema),
        across_outputs=joins and n_outputs > 1,
        sparse_ratio=check_float("sparse_ratio", settings["sparse_ratio"], 0, 1),
        shape=shape,
        gamma=usual if settings["gamma"] is None else check_float("gamma", settings["gamma"], above=least),
    )
