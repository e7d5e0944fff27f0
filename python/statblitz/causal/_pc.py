"""Causal discovery by the order-independent PC algorithm (Colombo and Maathuis 2014)."""

import itertools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from statblitz._base.display import ResultTable, one_line
from statblitz._base.parameters import check_choice, check_float, check_int
from statblitz._base.results import Result, Summary
from statblitz._base.typing import BoolArray, MatrixLike
from statblitz._input import as_table, read_table
from statblitz.causal._independence import Test, one_by_one, table_test


@dataclass(frozen=True, repr=False, eq=False)
class CausalGraph(Result):
    """The causal graphs that fit the independences found, as one partly directed graph.

    Attributes
    ----------
    variables : tuple
    directed : list of (cause, effect)
    undirected : list of pairs
        Edges that the data do not orient.
    conflicts : list of pairs
        Those undirected edges that the tests oriented both ways, or round a cycle: a sign of test errors or
        of a hidden common cause.
    adjacency : ndarray of shape (n_variables, n_variables)
        True at [i, j] if i -> j or i -- j.
    n_tests : int

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import pc_algorithm
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> print(pc_algorithm({"dose": x, "response": x + noise}).summary())
    dose -- response
    """

    variables: tuple[Hashable, ...]
    directed: list[tuple[Hashable, Hashable]]
    undirected: list[tuple[Hashable, Hashable]]
    conflicts: list[tuple[Hashable, Hashable]]
    adjacency: BoolArray = field(repr=False)
    n_tests: int

    def _table(self) -> ResultTable:
        edges, conflicts = self.directed + self.undirected, set(self.conflicts)
        return ResultTable(
            {
                "source": [a for a, _ in edges],
                "target": [b for _, b in edges],
                "directed": np.arange(len(edges)) < len(self.directed),
                "conflict": np.array([edge in conflicts for edge in edges], bool),
            }
        )

    def summary(self) -> Summary:
        """One line for each edge."""
        table = self._table()
        lines = [
            one_line(f"{a} {'->' if directed else '--'} {b}{' (conflict)' if conflict else ''}")
            for a, b, directed, conflict in zip(*table.columns.values(), strict=True)
        ]
        return Summary(table, "\n".join(lines) or "no edges")


class _Search:
    def __init__(self, test: Test, alpha: float, n_variables: int, max_depth: int, batch: int) -> None:
        self.test, self.alpha, self.max_depth, self.batch = test, alpha, max_depth, batch
        self.linked = ~np.eye(n_variables, dtype=bool)
        self.n_tests = 0

    def _queries(self, neighbours: list[set[int]], x: int, y: int, size: int) -> Iterator[tuple[int, ...]]:
        first, second = neighbours[x] - {y}, neighbours[y] - {x}
        yield from ((x, y, *given) for given in itertools.combinations(sorted(first), size))
        yield from (
            (x, y, *s) for s in itertools.combinations(sorted(second), size) if not first.issuperset(s)
        )

    def _independent(self, queries: Iterator[tuple[int, ...]]) -> Iterator[tuple[int, ...]]:
        while batch := list(itertools.islice(queries, self.batch)):
            pvalues = self.test(np.array(batch))
            if not np.all((pvalues >= 0) & (pvalues <= 1)):
                raise ValueError("test must return a p-value or a boolean, but gave a value outside 0 to 1.")
            self.n_tests += len(batch)
            yield from itertools.compress(batch, pvalues > self.alpha)

    def _neighbours(self) -> list[set[int]]:
        return [set(np.flatnonzero(row).tolist()) for row in self.linked]

    def find_skeleton(self) -> None:
        """The neighbours are frozen during each size, so the order of the removals cannot matter."""
        for size in range(self.max_depth + 1):
            neighbours = self._neighbours()
            if max(map(len, neighbours)) <= size:
                return
            queries = (
                query
                for x, y in np.argwhere(np.triu(self.linked)).tolist()
                for query in itertools.takewhile(
                    lambda q: self.linked[q[:2]], self._queries(neighbours, x, y, size)
                )
            )
            for x, y, *_ in self._independent(queries):
                self.linked[x, y] = self.linked[y, x] = False

    def vote_on_colliders(self) -> tuple[BoolArray, set[tuple[int, int, int]]]:
        """In x - z - y, z is a collider if it is in fewer than half of the sets that separate x and y.

        Returns the arrows, and the triples (x, z, y) in which z is in more than half.
        """
        neighbours = self._neighbours()
        apart = np.triu((1.0 * self.linked @ self.linked > 0) & ~self.linked, 1)
        separators: dict[tuple[int, int], list[list[int]]] = {
            (x, y): [] for x, y in np.argwhere(apart).tolist()
        }
        for size in range(min(self.max_depth, max(map(len, neighbours))) + 1):
            queries = (query for x, y in separators for query in self._queries(neighbours, x, y, size))
            for x, y, *given in self._independent(queries):
                separators[x, y].append(given)
        arrows, passes = np.zeros_like(self.linked), set()
        for (x, y), sets in separators.items():
            for z in neighbours[x] & neighbours[y]:
                if (margin := 2 * sum(z in given for given in sets) - len(sets)) < 0:
                    arrows[[x, y], z] = True
                elif margin > 0:
                    passes |= {(x, z, y), (y, z, x)}
        return arrows, passes


def _on_cycles(arrows: BoolArray) -> BoolArray:
    parts = connected_components(arrows, connection="strong")[1]
    return arrows & (parts[:, None] == parts)


def _orient(
    linked: BoolArray, arrows: BoolArray, passes: set[tuple[int, int, int]]
) -> tuple[BoolArray, BoolArray]:
    """Meek's three rules, on all edges at once in each round. Returns the arrows and the conflicts."""
    conflicts = arrows & arrows.T
    while True:
        conflicts |= (cyclic := _on_cycles(arrows & ~conflicts)) | cyclic.T
        arrows = arrows & ~conflicts
        free = linked & ~(arrows | arrows.T | conflicts)
        found = np.zeros_like(arrows)
        for a, b in np.argwhere(free).tolist():
            sides = np.flatnonzero(free[a] & arrows[:, b]).tolist()
            found[a, b] = (
                any((c, a, b) in passes for c in np.flatnonzero(arrows[:, a]).tolist())
                or (arrows[a] & arrows[:, b]).any()
                or any((c, a, d) in passes for c, d in itertools.combinations(sides, 2))
            )
        if not found.any():
            return arrows, conflicts
        conflicts |= found & found.T
        arrows |= found


def _data_test(data: MatrixLike, name: str, alpha: float) -> tuple[list[Any], Test, int]:
    """The variables, the test, and how many queries it should get at once."""
    table = as_table(data, "data")
    if len(table.shape) != 2 or table.shape[0] < 4 or not table.shape[1]:
        raise ValueError(f"data must be a table of at least 4 rows, got shape {table.shape}.")
    matrix, schema = read_table(table, "data", allow_nan=True)
    matrix, variables = matrix.astype(np.float64, copy=False), list(map(table.label, range(table.shape[1])))
    if (gaps := np.isnan(matrix).any(axis=0)).any():
        raise ValueError(f"Column {variables[gaps.argmax()]!r} has missing values; drop or fill them first.")
    return variables, *table_test(matrix, schema.categories, variables, name, alpha)


def pc_algorithm(
    data: MatrixLike,
    test: str | Callable[[Any, Any, list[Any]], Any] = "auto",
    *,
    alpha: float = 0.01,
    max_depth: int | None = None,
) -> CausalGraph:
    """Find the equivalence class of the causal graph from conditional independences.

    It assumes no hidden common causes, no cycles, and that every independence is due to the graph. The result
    does not depend on the order of the columns: colliders are decided by a majority of all separating sets.
    A set that fixes a column separates it from nothing, so a column repeated in other units keeps its edges.

    Parameters
    ----------
    data : array, data frame or mapping of columns
        Without missing values. With a callable test, just the list of the variables' names.
    test : {"auto", "partial-correlation", "g-test", "hsic"} or callable, default="auto"
        For linear relations, for discrete variables, and for any relations. "auto" is the G-test if every
        column holds text or a few codes. Otherwise it is partial correlation, with indicators or curves
        for the columns that need them. A callable ``test(x, y, given)`` takes names and returns a p-value, or
        True for independence, as ``BayesianNetwork.d_separated`` does.
    alpha : float, default=0.01
        An edge is removed by a p-value above this.
    max_depth : int, optional
        The most variables to condition on. The work grows exponentially with it around a node of many edges.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import pc_algorithm
    >>> rain, hose, *noise = np.random.default_rng(0).normal(size=(4, 1000))
    >>> wet = rain + hose + noise[0]
    >>> pc_algorithm({"rain": rain, "hose": hose, "wet": wet, "slip": wet + noise[1]}).directed
    [('rain', 'wet'), ('hose', 'wet'), ('wet', 'slip')]
    """
    alpha = check_float("alpha", alpha, above=0, below=1)
    if callable(test):
        names, function = list(data.columns if hasattr(data, "columns") else data), test
        tester, batch = (
            one_by_one(lambda x, y, given: function(names[x], names[y], [names[j] for j in given])),
            1,
        )
    else:
        name = check_choice("test", test, ("auto", "partial-correlation", "g-test", "hsic"))
        names, tester, batch = _data_test(data, name, alpha)
    if not names or len(set(names)) < len(names):
        raise ValueError("data must have at least one variable, and their names must differ.")
    depth = len(names) if max_depth is None else check_int("max_depth", max_depth, 0)
    search = _Search(tester, alpha, len(names), depth, batch)
    search.find_skeleton()
    arrows, conflicts = _orient(search.linked, *search.vote_on_colliders())
    adjacency = search.linked & ~arrows.T
    directed, undirected, disputed = (
        [(names[a], names[b]) for a, row in enumerate(edges) for b in np.flatnonzero(row).tolist()]
        for edges in (arrows, np.triu(adjacency & adjacency.T), np.triu(conflicts))
    )
    return CausalGraph(tuple(names), directed, undirected, disputed, adjacency, search.n_tests)
