"""Data to learn from, as a row of codes for each variable."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_int, check_type
from statblitz._base.typing import IntArray, MatrixLike
from statblitz._geometry.edges import check_edges
from statblitz._input import check_matrix, is_missing
from statblitz._runtime.memory import require_memory
from statblitz.graphical._domain import UNOBSERVED, Domain, States, named_cells

_MOST_STATES_OF_A_MEASUREMENT = 20
_MOST_POTTS_STATES = 2**15


class Samples(NamedTuple):
    domain: Domain
    #: Variables x samples.
    codes: IntArray


def _sorted_states(variable: Hashable, values: list[Any]) -> list[Any]:
    try:
        return sorted(values)
    except TypeError as error:
        raise TypeError(f"Column {variable!r} mixes types that cannot be sorted; list its states.") from error


def _require_discrete(variable: Hashable, values: list[Any], n_samples: int) -> None:
    is_measured = any(isinstance(value, float) and not value.is_integer() for value in values)
    if len(values) > max(_MOST_STATES_OF_A_MEASUREMENT, 0 if is_measured else n_samples / 2):
        raise ValueError(
            f"Column {variable!r} has {len(values):,} distinct values in {n_samples:,} rows, as a "
            "measurement or an identifier has. Bin it or drop it; or, if they are states, list them in "
            "states."
        )


def read_samples(data: Any, states: States | None, *, complete: bool = True) -> Samples:
    """A variable's states are the given ones, or else its sorted values.

    If ``complete``, a blank is an error, and so is a column that does not look discrete.
    """
    check_type("states", states, Iterable | None, "a mapping from variables to their states")
    listed = dict(states.items() if isinstance(states, Mapping) else enumerate(states or ()))
    all_states, rows = {}, []
    for name, cells in named_cells(data):
        places = dict.fromkeys(cells, UNOBSERVED)
        values = [value for value in places if not is_missing(value)]
        if complete and len(values) < len(places):
            row = next(row for row, cell in enumerate(cells) if is_missing(cell))
            raise ValueError(
                f"Column {name!r} is blank in row {row}. Drop such rows, or make the blanks a state of their "
                "own, as with fillna('unknown')."
            )
        if complete and name not in listed:
            _require_discrete(name, values, len(cells))
        own = Domain.check({name: listed.pop(name) if name in listed else _sorted_states(name, values)})
        known = {state: code for code, state in enumerate(own.states[0])}
        places.update((value, known[value] if value in known else own.code(0, value)) for value in values)
        all_states[name] = own.states[0]
        rows.append(np.fromiter(map(places.__getitem__, cells), np.int32, len(cells)))
    if listed:
        raise ValueError(f"states names {next(iter(listed))!r}, which is not a column of the data.")
    if complete and not len(rows[0]):
        raise ValueError("The data have no rows.")
    return Samples(Domain.check(all_states), np.array(rows))


def read_potts_samples(samples: MatrixLike, n_states: int | None) -> Samples:
    values = check_matrix(samples, "samples")
    limit = _MOST_POTTS_STATES if n_states is None else check_int("n_states", n_states, 2, _MOST_POTTS_STATES)
    if len(wrong := np.argwhere((values < 0) | (values >= limit) | (values != np.floor(values)))):
        row, column = wrong[0]
        raise ValueError(
            f"samples must hold whole numbers from 0 to {limit - 1}, but row {row}, column {column} is "
            f"{values[row, column]:g}."
        )
    count, p = max(2, int(values.max()) + 1) if n_states is None else limit, values.shape[1]
    return Samples(Domain(range(p), [range(count)] * p), np.ascontiguousarray(values.T, np.int32))


def read_edges(edges: ArrayLike | None, n_variables: int) -> IntArray:
    """All pairs by default."""
    if edges is None:
        require_memory(
            200 * n_variables**2, f"A coupling for every pair of {n_variables} variables", "Pass edges."
        )
        return np.column_stack(np.triu_indices(n_variables, 1))
    pairs = check_edges(edges, n_variables)
    if len(np.unique(np.sort(pairs, axis=1) @ [n_variables, 1])) < len(pairs):
        raise ValueError("edges lists a pair twice, in the same or the opposite order.")
    return pairs


def read_scopes(domain: Domain, scopes: Any, name: str) -> list[list[int]]:
    check_type(name, scopes, Iterable, "a list of tuples of variables")
    return [domain.scope(scope.tolist() if isinstance(scope, np.ndarray) else scope) for scope in scopes]


def read_pairs(domain: Domain, pairs: Any, name: str) -> IntArray:
    found = read_scopes(domain, pairs, name)
    if any(len(pair) != 2 for pair in found):
        raise ValueError(f"Each of {name} must be a pair of variables.")
    return np.array(found, np.int64).reshape(-1, 2)
