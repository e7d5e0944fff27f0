"""Variables and their states: the translation between users' names and the core's numbers."""

import difflib
import numbers
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import issparse

from statblitz._base.parameters import check_int, check_type
from statblitz._base.results import TabularDict
from statblitz._base.typing import FloatArray, IntArray
from statblitz._input import as_table, cells_of, is_missing
from statblitz._storage import stored

Evidence: TypeAlias = Mapping[Any, Hashable] | None
Marginals: TypeAlias = TabularDict[dict[Hashable, float]]
States: TypeAlias = Mapping[Any, int | Iterable[Hashable]] | Sequence[int | Iterable[Hashable]]

MARGINAL_COLUMNS = ("variable", "state", "probability")
UNOBSERVED = -1
MAX_STATES = 50_000_000
IMPOSSIBLE_EVIDENCE = "The evidence has probability zero under this model."


def _labels(variable: Hashable, states: Any) -> Sequence[Hashable]:
    if isinstance(states, numbers.Number):
        return range(check_int(f"The number of states of {variable!r}", states, 1, MAX_STATES))
    if isinstance(states, str | set | frozenset):
        raise TypeError(f"The states of {variable!r} must be an ordered list or a number, got {states!r}.")
    if isinstance(states, range) and states:
        return states
    labels = tuple(states.tolist() if isinstance(states, np.ndarray) else states)
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise ValueError(f"Variable {variable!r} lists the state {repeated[0]!r} twice.")
    if not labels:
        raise ValueError(f"Variable {variable!r} has no state.")
    return labels


def _cells(name: Hashable, column: Any) -> list[Any]:
    cells = cells_of(column) if hasattr(column, "__len__") and not isinstance(column, str) else column
    if isinstance(cells, Iterable) and not isinstance(cells, str):
        cells = list(cells)
        if all(issubclass(kind, Hashable) for kind in set(map(type, cells))):
            return cells
    raise ValueError(f"Column {name!r} must be a flat list with one state for each row.")


def named_cells(data: Any, numbered: bool = True) -> Iterator[tuple[Hashable, list[Any]]]:
    """The columns of a data frame or a mapping, one at a time; if ``numbered``, of a matrix too."""
    if isinstance(data, Mapping):
        names, columns = list(data), list(data.values())
    elif (table := as_table(data, "data")).names is not None:
        names, columns = table.names, table.columns
        if len(set(names)) < len(names):
            raise ValueError("The data have two columns of one name.")
    elif numbered and not issparse(data) and np.ndim(table.source) == 2:
        names, columns = list(range(len(table.columns))), table.columns
    else:
        raise TypeError(
            f"Expected a data frame or a mapping from variables to columns, got {type(data).__name__}."
        )
    lengths = set()
    for name, column in zip(names, columns, strict=True):
        lengths.add(len(cells := _cells(name, column)))
        if len(lengths) > 1:
            break
        yield name, cells
    if len(lengths) != 1:
        raise ValueError("The data must have at least one column, and all columns the same length.")


def frame_columns(data: Any) -> dict[Hashable, list[Any]]:
    """The cells of a data frame, or of a mapping from names to columns, with None for a missing one."""
    columns = named_cells(data, numbered=False)
    return {name: [None if is_missing(cell) else cell for cell in cells] for name, cells in columns}


@stored("graphical.Domain")
class Domain:
    def __init__(self, variables: Sequence[Hashable], states: Sequence[Sequence[Hashable]]) -> None:
        self.variables, self.states = variables, states

    @classmethod
    def check(cls, states: States) -> "Domain":
        check_type("states", states, Sized, "a mapping or list with each variable's states or their number")
        variables = tuple(states) if isinstance(states, Mapping) else range(len(states))
        domain = cls(variables, [_labels(variable, states[variable]) for variable in variables])
        if not 0 < sum(domain.cardinalities) <= MAX_STATES:
            raise ValueError(
                f"A model must have at least one variable, and at most {MAX_STATES:,} states in all."
            )
        return domain

    def __getstate__(self) -> dict[str, Any]:
        return {"variables": self.variables, "states": self.states}

    @property
    def cardinalities(self) -> list[int]:
        return [len(labels) for labels in self.states]

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {variable: position for position, variable in enumerate(self.variables)}

    def position(self, variable: Any) -> int:
        if not (isinstance(variable, Hashable) and variable in self._positions):
            names = {str(known): known for known in self.variables[:10_000]}
            similar = [
                f" Did you mean {names[name]!r}?"
                for name in difflib.get_close_matches(str(variable), names, 1)
            ]
            raise ValueError(f"The model has no variable {variable!r}.{''.join(similar)}")
        return self._positions[variable]

    def scope(self, variables: Any) -> list[int]:
        """The positions of one variable, or of several distinct ones."""
        is_one = isinstance(variables, str) or not isinstance(variables, Iterable)
        is_one = is_one or (isinstance(variables, tuple) and variables in self._positions)
        positions = [self.position(variable) for variable in ([variables] if is_one else variables)]
        if len(set(positions)) < len(positions):
            raise ValueError(f"A variable appears twice in {variables!r}.")
        return positions

    def code(self, position: int, state: Hashable) -> int:
        labels = self.states[position]
        if state not in labels:
            known = ", ".join(map(repr, labels[:12])) + (", ..." if len(labels) > 12 else "")
            raise ValueError(
                f"Variable {self.variables[position]!r} has no state {state!r}; its states are {known}."
            )
        return labels.index(state)

    def encode(self, evidence: Evidence) -> IntArray:
        if not (evidence is None or hasattr(evidence, "items")):
            raise TypeError(f"Expected a mapping from variables to states, got {evidence!r}.")
        codes = np.full(len(self.variables), UNOBSERVED, np.int32)
        for variable, state in () if evidence is None else evidence.items():
            position = self.position(variable)
            codes[position] = self.code(position, state)
        return codes

    def encode_columns(self, columns: Mapping[Hashable, list[Any]]) -> IntArray:
        """One row of codes for each row of cells. A missing cell or column is unobserved."""
        codes = np.full((len(next(iter(columns.values()))), len(self.variables)), UNOBSERVED, np.int32)
        for variable, cells in columns.items():
            position = self.position(variable)
            known = {
                cell: UNOBSERVED if cell is None else self.code(position, cell)
                for cell in dict.fromkeys(cells)
            }
            codes[:, position] = [known[cell] for cell in cells]
        return codes

    def decode(self, codes: IntArray) -> dict[Hashable, Hashable]:
        return {
            variable: labels[code]
            for variable, labels, code in zip(self.variables, self.states, codes.tolist(), strict=True)
        }

    def marginals(self, probabilities: FloatArray) -> Marginals:
        """From one probability for each state of each variable."""
        values = iter(probabilities.tolist())
        shares = (dict(zip(labels, values, strict=False)) for labels in self.states)
        return TabularDict(zip(self.variables, shares, strict=True), MARGINAL_COLUMNS)
