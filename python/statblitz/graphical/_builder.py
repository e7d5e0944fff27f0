"""A Bayesian network from the parts of a file, with each fault traced to its line."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz.graphical._bayesian_network import BayesianNetwork, CycleError, is_distribution
from statblitz.graphical._files import MAX_ENTRIES, MAX_SCOPE, PathLike, file_error


class Row(NamedTuple):
    values: Sequence[float] | FloatArray
    line: int


class NetworkBuilder:
    """Collects variables and tables in any order, and reports each fault with the line that it came from."""

    def __init__(self, path: PathLike, advice_on_sums: str = "") -> None:
        self._path, self._advice = path, advice_on_sums
        self._states: dict[Hashable, Sequence[Hashable]] = {}
        self._lines: dict[Hashable, int] = {}
        self._parents: dict[Hashable, Sequence[Hashable]] = {}
        self._tables: dict[Hashable, FloatArray] = {}
        self._entries = 0

    def fail(self, line: int, problem: str) -> NoReturn:
        raise file_error(self._path, line, problem)

    def add_variable(self, name: Hashable, states: Sequence[Hashable], line: int) -> None:
        if name in self._states:
            self.fail(line, f"variable {name!r} is declared twice.")
        if not states or (not isinstance(states, range) and len(set(states)) < len(states)):
            self.fail(line, f"variable {name!r} needs one or more states, all different.")
        self._states[name], self._lines[name] = states, line

    def states(self, name: Hashable) -> Sequence[Hashable]:
        return self._states[name]

    def start_table(self, child: Hashable, parents: Sequence[Hashable], line: int) -> tuple[int, ...]:
        """Checks a table's variables and size, and returns its shape."""
        family = [*parents, child]
        for name in family:
            if name not in self._states:
                self.fail(line, f"variable {name!r} is not declared.")
        if child in self._parents:
            self.fail(line, f"variable {child!r} has a second table.")
        if len(set(family)) < len(family) or len(family) > MAX_SCOPE:
            self.fail(
                line, f"the table of {child!r} must be over at most {MAX_SCOPE} variables, all different."
            )
        shape = tuple(len(self._states[name]) for name in family)
        self._entries += math.prod(shape)
        if self._entries > MAX_ENTRIES:
            self.fail(line, f"the tables would hold {self._entries:,} entries; the limit is {MAX_ENTRIES:,}.")
        self._parents[child], self._lines[child] = parents, line
        return shape

    def checked_rows(
        self,
        child: Hashable,
        row: Row,
        shape: tuple[int, ...],
        *,
        child_first: bool = False,
        weights: bool = False,
    ) -> FloatArray:
        """The values as distributions of this shape. ``weights`` need not sum to 1."""
        if len(row.values) != math.prod(shape):
            self.fail(
                row.line, f"expected {math.prod(shape)} probabilities for {child!r}, found {len(row.values)}."
            )
        values = np.array(row.values, np.float64)
        table = (values.reshape(shape[-1], -1).T if child_first else values).reshape(shape)
        with np.errstate(over="ignore"):
            sums = table.sum(axis=-1, keepdims=True)
        if len(wrong := sums[~((sums > 0) & (sums < np.inf) if weights else is_distribution(sums))]):
            self.fail(
                row.line, f"a row of the table of {child!r} sums to {wrong[0]:.6g}, not 1.{self._advice}"
            )
        return table / sums if weights else table

    def set_table(self, child: Hashable, table: FloatArray) -> None:
        self._tables[child] = table

    def finish(self, last_line: int) -> BayesianNetwork:
        if not self._states:
            self.fail(last_line, "the file declares no variable.")
        for name in self._states:
            if name not in self._tables:
                self.fail(self._lines[name], f"variable {name!r} has no table.")
        try:
            return BayesianNetwork(self._states, self._parents, self._tables)
        except CycleError as error:
            self.fail(self._lines[error.args[0][0]], str(error))
