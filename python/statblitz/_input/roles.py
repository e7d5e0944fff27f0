"""Arguments with a value for each row: an array, or the name of the column of X that holds them."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import numpy as np

from statblitz._base.typing import IntArray, MatrixLike
from statblitz._input.arrays import as_array
from statblitz._input.columns import is_pandas, read_column
from statblitz._input.fields import Field
from statblitz._input.table import Table, as_table

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: Each table argument, and the per-row arguments that go with it.
_PER_ROW = {
    "X": (
        "y",
        "sample_weight",
        "groups",
        "treatment",
        "instrument",
        "scores",
        "propensity",
        "offset",
        "strata",
    ),
    "X_source": ("y_source",),
    "X_target": ("y_target",),
    "X_proxy": ("y_proxy",),
}


def require_same_order(given: Mapping[str, Any]) -> None:
    """Rows pair by position, but pandas objects with one index in two orders are meant to pair by label."""
    indexed = [(name, value.index) for name, value in given.items() if is_pandas(value)]
    for name, index in indexed[1:]:
        first_name, first = indexed[0]
        differs = len(index) == len(first) and not index.equals(first)
        if differs and index.isin(first).all() and first.isin(index).all():
            raise ValueError(
                f"{first_name} and {name} have the same index in different orders. Align them with "
                f"{name}.loc[{first_name}.index], or pair the rows by position with {name}.to_numpy()."
            )


def split_roles(X: MatrixLike, given: Mapping[str, Any], name: str = "X") -> tuple[Table, dict[str, Any]]:
    """X without the columns that ``given`` names, and ``given`` with those columns in place of the names."""
    table, values = as_table(X, name), dict(given)
    named = {role: column for role, column in given.items() if isinstance(column, str)}
    for role, column in named.items():
        if (count := (table.names or []).count(column)) != 1:
            problem = "is the name of several columns" if count else "is not the name of a column"
            raise ValueError(f"{role}={column!r} {problem} of {name}.")
        values[role] = table.columns[(table.names or []).index(column)]
    require_same_order({name: X, **given})
    return table.without(list(named.values())) if named else table, values


def _resolved(arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The arguments with columns in place of names, which no table keeps; and the names by role."""
    named = {r: v for roles in _PER_ROW.values() for r in roles if isinstance(v := arguments.get(r), str)}
    resolved = dict(arguments)
    for name, roles in _PER_ROW.items():
        if name in arguments:
            given = {role: arguments[role] for role in roles if role in arguments}
            if named:
                table, values = split_roles(arguments[name], given, name)
                resolved |= values | {name: table.without(list(named.values())).native()}
            else:
                require_same_order({name: arguments[name], **given})
    return resolved, named


def _remember(estimator: Any, named: dict[str, str]) -> dict[str, str]:
    before = vars(estimator).pop("_role_columns", {})
    if named:
        estimator._role_columns = named
    return before


def takes_column_names(function: _Function, remembers: bool = False) -> _Function:
    """Lets the per-row arguments of a function name columns, and checks their order.

    An estimator that ``remembers`` the names passes over those columns in later tables.
    """
    parameters = inspect.signature(function).parameters.values()
    positional = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        arguments = dict(zip(positional, args, strict=False), **kwargs)
        named: dict[str, str] = {}
        is_valid = len(arguments) == len(args) + len(kwargs)
        if is_valid and any(type(value) is str or hasattr(value, "iloc") for value in arguments.values()):
            arguments, named = _resolved(arguments)
        if not (is_valid and remembers and args):
            return function(**arguments) if is_valid else function(*args, **kwargs)
        state, before = dict(vars(args[0])), _remember(args[0], named)
        try:
            result = function(**arguments)
            _remember(args[0], named)  # an inner call of fit saw no names
        except BaseException:
            if function.__name__ == "partial_fit":  # which may keep what it has learnt
                _remember(args[0], before)
            else:
                args[0].__dict__ = state
            raise
        return result

    call.takes_column_names = True  # type: ignore[attr-defined]
    return cast(_Function, call)


def number_groups(groups: Any, n_rows: int, name: str = "groups") -> IntArray:
    """Numbers the distinct labels, which may be text, from 0."""
    labels = as_array(groups, name)
    if labels.shape != (n_rows,):
        raise ValueError(f"{name} must have shape ({n_rows},), got shape {labels.shape}.")
    if labels.dtype.kind in "biu":
        return np.unique(labels, return_inverse=True)[1].astype(np.int64)
    column = read_column(labels, name)
    if column.gaps().any():
        raise ValueError(f"{name} has missing values; give every row a label.")
    return Field.of(column, is_factor=True).encode(column, name).astype(np.int64)
