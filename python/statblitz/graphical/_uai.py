"""The format of the UAI inference competitions."""

import math
import os
import re
from array import array
from typing import NamedTuple

import numpy as np

from statblitz._base.parameters import check_choice
from statblitz._base.typing import FloatArray
from statblitz._base.warnings import warn
from statblitz.graphical._bayesian_network import BayesianNetwork, is_distribution
from statblitz.graphical._builder import NetworkBuilder, Row
from statblitz.graphical._domain import MAX_STATES
from statblitz.graphical._files import (
    MAX_ENTRIES,
    MAX_SCOPE,
    PathLike,
    Scanner,
    file_error,
    write_text,
)
from statblitz.graphical._model import MarkovRandomField, check_model

_COMMENT = r"(?:#|(?<![^\n])c|c(?!\S))[^\n]*+"
# What aGrUM writes: the child's name after a scope of BAYES, and after the size of a table of MARKOV the
# order of its variables, fastest first.
_AGRUM_NAME, _ANY_NAME = re.compile(r"   # \S.*"), re.compile(r"\s*#\s*[\w.-]+\s*")
_AGRUM_ORDER = re.compile(r"\s*#\s*\{([0-9]{1,9}(?:, *[0-9]{1,9})*)\}\s*")


class _Factor(NamedTuple):
    scope: list[int]
    line: int
    #: What follows the scope on its line.
    comment: str


def _scanner(path: PathLike) -> Scanner:
    return Scanner(path, r"[^\s#]++", _COMMENT)


def _read_scope(scanner: Scanner, n_variables: int) -> _Factor:
    size = scanner.integer("the size of a scope", 0, min(n_variables, MAX_SCOPE))
    scope = [scanner.integer("a variable", 0, n_variables - 1) for _ in range(size)]
    if len(set(scope)) < size:
        scanner.fail(f"the scope {scope} repeats a variable.")
    return _Factor(scope, scanner.line, scanner.comment())


def _read_table(scanner: Scanner, size: int) -> tuple[Row, str]:
    """The values, and what follows their number on its line."""
    scanner.integer("the size of a table", size, size)
    line, comment = scanner.line, scanner.comment()
    return Row(array("d", (scanner.weight(scanner.next()) for _ in range(size))), line), comment


def _parents_reversed(table: FloatArray) -> FloatArray:
    """The table, had its values been listed with the child fastest and then the first parent."""
    *parents, child = range(table.ndim)
    return table.reshape(*table.shape[-2::-1], table.shape[-1]).transpose(*parents[::-1], child)


def _is_agrums_network(
    scanner: Scanner, factors: list[_Factor], tables: list[FloatArray], padded: bool
) -> bool:
    """The format has no mark of its writer, so this goes by the layout. ``padded`` says that a space follows
    the numbers of states."""
    exact = all(_AGRUM_NAME.fullmatch(factor.comment) for factor in factors)
    if not exact and not all(_ANY_NAME.fullmatch(factor.comment) for factor in factors):
        return False
    pairs = zip(factors, tables, strict=True)
    line = next((f.line for f, t in pairs if t.ndim > 2 and not np.array_equal(t, _parents_reversed(t))), 0)
    if line and not (exact and padded):
        raise file_error(
            scanner.path,
            line,
            "a name follows each scope, as in pyAgrum's files, whose tables run the first parent fastest "
            'and not the last. Pass dialect="agrum" if pyAgrum wrote it, and otherwise "standard".',
        )
    if line:
        warn(
            f"{os.fspath(scanner.path)} is laid out as pyAgrum writes, so it was read with the first parent "
            'fastest, against the format. Pass dialect="agrum" to confirm that, or "standard".'
        )
    return bool(line)


def _agrums_scope(scanner: Scanner, scope: list[int], row: Row, comment: str) -> list[int]:
    """aGrUM lists a scope in any order, and the table's own in a comment."""
    found = _AGRUM_ORDER.fullmatch(comment)
    order = [int(word) for word in found[1].split(",")] if found else scope[:1]
    if sorted(order) != sorted(scope):
        problem = f"expected a comment such as # {{0, 1}}, in which pyAgrum gives the order of {scope}."
        raise file_error(
            scanner.path, row.line, f'{problem} If it did not write this, pass dialect="standard".'
        )
    return order[::-1]


def _is_sliced(tables: list[FloatArray]) -> bool:
    """Whether they are what evidence leaves of a network's tables: some rows have lost states, or are 0."""
    with np.errstate(over="ignore"):
        sums = np.concatenate([np.ones(0), *(np.atleast_1d(table).sum(axis=-1).ravel() for table in tables)])
    is_cut = (sums == 0).any() or any(table.shape[-1:] in ((), (1,)) for table in tables)
    return bool(is_cut and is_distribution(np.maximum(sums, 1)).all() and not is_distribution(sums).all())


def read_uai(path: PathLike, *, dialect: str = "auto") -> MarkovRandomField:
    """Read a ``MARKOV`` or ``BAYES`` model from a UAI file, gzipped if its name ends in ``.gz``.

    Variables and states are the integers from 0. A ``BAYES`` file gives a :class:`BayesianNetwork`, in which
    the last variable of a scope is the child. If evidence has been cut into its tables, as rows of zeros or
    variables of one state show, it gives their product, whose total is the probability of that evidence.
    Comments follow a ``#``, or a ``c`` that begins a line. A fault raises ValueError with its line.

    Parameters
    ----------
    path : str or path
    dialect : {"auto", "standard", "agrum"}, default="auto"
        In the standard, the last variable of a scope varies fastest. aGrUM and pyAgrum write other orders.
        "auto" knows their files by their comments. Where the order matters, it warns of a ``BAYES`` file
        that is laid out just as theirs are, and refuses one that only resembles them.

    Examples
    --------
    >>> from pathlib import Path
    >>> from statblitz.graphical import read_uai
    >>> _ = Path("pair.uai").write_text("MARKOV 2  2 2  1  2 0 1  4  3 1 1 3")
    >>> read_uai("pair.uai")
    <MarkovRandomField of 2 variables and 1 factors>
    """
    check_choice("dialect", dialect, ("auto", "standard", "agrum"))
    scanner = _scanner(path)
    kind = scanner.expect("markov", "bayes")
    n_variables = scanner.integer("the number of variables", 1, MAX_STATES)
    if dialect == "auto" and kind == "markov" and scanner.comment().split() == ["#", "nbr", "Nodes"]:
        dialect = "agrum"
    cardinalities = [scanner.integer("a number of states", 1, MAX_STATES) for _ in range(n_variables)]
    if sum(cardinalities) > MAX_STATES:
        scanner.fail(f"the variables have {sum(cardinalities):,} states; the limit is {MAX_STATES:,}.")
    variables_line, padded = scanner.line, scanner.text.startswith(" ", scanner.end)
    factors, entries = [], 0
    for _ in range(scanner.integer("the number of factors", 0, MAX_ENTRIES)):
        factors.append(_read_scope(scanner, n_variables))
        if (entries := entries + math.prod(cardinalities[v] for v in factors[-1].scope)) > MAX_ENTRIES:
            scanner.fail(f"the tables would hold {entries:,} entries; the limit is {MAX_ENTRIES:,}.")
    scopes, tables, lines = [], [], []
    for scope, *_ in factors:
        row, comment = _read_table(scanner, math.prod(cardinalities[v] for v in scope))
        scopes.append(
            _agrums_scope(scanner, scope, row, comment) if (kind, dialect) == ("markov", "agrum") else scope
        )
        tables.append(np.reshape(row.values, [cardinalities[v] for v in scopes[-1]]))
        lines.append(row.line)
    scanner.expect("")
    if kind == "bayes" and (
        dialect == "agrum" or (dialect == "auto" and _is_agrums_network(scanner, factors, tables, padded))
    ):
        tables = [_parents_reversed(table) if table.ndim > 2 else table for table in tables]
    if kind == "markov" or _is_sliced(tables):
        return MarkovRandomField(cardinalities, zip(scopes, tables, strict=True))

    network = NetworkBuilder(path, " If the product of the tables is meant, change BAYES to MARKOV.")
    for variable, count in enumerate(cardinalities):
        network.add_variable(variable, range(count), variables_line)
    for (scope, line, _), table, table_line in zip(factors, tables, lines, strict=True):
        if not scope:
            network.fail(line, "a scope of a Bayesian network must hold at least its child.")
        shape = network.start_table(scope[-1], scope[:-1], line)
        network.set_table(scope[-1], network.checked_rows(scope[-1], Row(table.ravel(), table_line), shape))
    return network.finish(scanner.line)


def read_uai_evidence(path: PathLike) -> dict[int, int]:
    """Read a UAI evidence file: a count and then pairs of a variable and its state.

    The older form, which begins with a 1 for its one set of evidence, is read too.

    Examples
    --------
    >>> from pathlib import Path
    >>> from statblitz.graphical import read_uai_evidence
    >>> _ = Path("pair.uai.evid").write_text("1  0 1")
    >>> read_uai_evidence("pair.uai.evid")
    {0: 1}
    """
    scanner = _scanner(path)
    numbers: list[int] = []
    while scanner.peek() or not numbers:
        numbers.append(scanner.integer("a whole number", 0, MAX_STATES))
    count, *pairs = numbers[1:] if len(numbers) % 2 == 0 and numbers[0] == 1 else numbers
    evidence = dict(zip(pairs[::2], pairs[1::2], strict=False))
    if not 2 * count == len(pairs) == 2 * len(evidence):
        scanner.fail(f"expected one set of evidence, with {count} different variables and their states.")
    return evidence


def write_uai(model: MarkovRandomField, path: PathLike) -> None:
    """Write a model as UAI, gzipped if the name ends in ``.gz``. The format keeps positions, not names.

    Examples
    --------
    >>> from statblitz.graphical import IsingModel, read_uai, write_uai
    >>> write_uai(IsingModel([0, 1], [(0, 1)], 0.5), "pair.uai")
    >>> read_uai("pair.uai").states
    {0: range(0, 2), 1: range(0, 2)}
    """
    check_model(model)
    factors = model._factors.tables()
    log_values = np.concatenate([np.empty(0), *(table.ravel() for _, table in factors)])
    if isinstance(model, BayesianNetwork):
        kind, tables = "BAYES", model._tables
    elif (np.abs(log_values[np.isfinite(log_values)]) > 708).any():
        raise ValueError("UAI holds weights, not their logs, and a log weight beyond 708 has no such float.")
    else:
        kind, tables = "MARKOV", [np.exp(table) for _, table in factors]
    lines = [
        kind,
        str(len(model.variables)),
        " ".join(map(str, model._factors.cardinalities)),
        str(len(factors)),
    ]
    lines += [" ".join(map(str, [len(scope), *scope])) for scope, _ in factors]
    for table in tables:
        rows = np.reshape(table, (-1, table.shape[-1] if table.ndim else 1)).tolist()
        lines += ["", str(table.size), *(" " + " ".join(map(repr, row)) for row in rows)]
    write_text(path, lines)
