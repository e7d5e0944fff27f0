"""The Bayesian Interchange Format, in the dialects of bnlearn, pgmpy, aGrUM and JavaBayes."""

import itertools
import re
from array import array
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np

from statblitz.graphical._bayesian_network import BayesianNetwork
from statblitz.graphical._builder import NetworkBuilder, Row
from statblitz.graphical._files import (
    MAX_ENTRIES,
    QUOTED,
    PathLike,
    Scanner,
    unquote,
    write_text,
)

_PLAIN_WORD = r'(?:[^\s{}()\[\];,|"/]|/(?![/*]))++'
# An unclosed comment runs to the end of the file, so that it is scanned only once.
_COMMENT = r"//[^\n]*+|/\*[\s\S]*?(?:\*/|\Z)"
# A property ends at its semicolon or, lacking one, with its line.
_PROPERTY = re.compile(r'(?:"[^"\n]*+"|[^;\n])*+;?')


@dataclass
class _Block:
    """A probability block. Its rows are placed later, as its variables may be declared after it."""

    child: str
    parents: list[str]
    line: int
    whole: dict[str, Row] = field(default_factory=dict)  # under "table" and "default"
    rows: list[tuple[list[str], Row]] = field(default_factory=list)


class _BifScanner(Scanner):
    def name(self) -> str:
        word = self.next()
        if not re.fullmatch(f"{QUOTED}|{_PLAIN_WORD}", word):
            self.unexpected(word, "a name")
        return unquote(word)

    def labels(self, closer: str, count: int) -> list[str]:
        """States, parted by spaces or by commas. Between commas, a state may hold spaces and brackets."""
        words: list[tuple[int, int]] = []
        groups: list[tuple[int, int]] = []
        depth, is_new = 0, True
        while (word := self.next()) != closer or depth:
            if word in ("", ";", "{", "}", '"'):
                self.unexpected(word, f"a state or {closer!r}")
            if closer == ")":
                depth += (word == "(") - (word == ")")
            if word != ",":
                words += [(self.start, self.end)] * (len(words) <= count)
                groups.append((self.start if is_new else groups.pop()[0], self.end))
            if len(groups) > count:
                break
            is_new = word == ","
        spans = words if len(words) == count else groups
        if len(spans) != count:
            self.fail(f"expected {count} state(s) before {closer!r}.")
        texts = (self.text[start:end] for start, end in spans)
        return [unquote(text) if re.fullmatch(QUOTED, text) else text for text in texts]

    def row(self) -> Row:
        line, values = self.line, array("d")
        while (word := self.next()) != ";":
            if word != ",":
                values.append(self.weight(word))
        return Row(values, line)

    def statements(self, *keywords: str) -> Iterable[str]:
        """The first word of each statement in braces, other than properties."""
        self.expect("{")
        while (word := self.expect(*keywords, "property", "}")) != "}":
            if word == "property":
                self.end = _PROPERTY.match(self.text, self.end).end()  # type: ignore[union-attr]
            else:
                yield word


def _read_variable(scanner: _BifScanner, network: NetworkBuilder) -> None:
    line, name = scanner.line, scanner.name()
    states: list[str] = []
    for _ in scanner.statements("type"):
        if states:
            scanner.fail(f"variable {name!r} has a second type.")
        scanner.expect("discrete")
        scanner.expect("[")
        count = scanner.integer("the number of states", 1, MAX_ENTRIES)
        scanner.expect("]")
        scanner.expect("{")
        states = scanner.labels("}", count)
        scanner.accept(";")
    network.add_variable(name, states, line)


def _read_block(scanner: _BifScanner) -> _Block:
    line = scanner.line
    scanner.expect("(")
    block = _Block(scanner.name(), [], line)
    scanner.accept("|")
    while not scanner.accept(")"):
        scanner.accept(",")
        block.parents.append(scanner.name())
        scanner.check_parents(block.child, block.parents)
    for keyword in scanner.statements("(", "table", "default"):
        if keyword == "(":
            block.rows.append((scanner.labels(")", len(block.parents)), scanner.row()))
        elif keyword in block.whole:
            scanner.fail(f"variable {block.child!r} has a second {keyword}.")
        else:
            block.whole[keyword] = scanner.row()
    return block


def _place_rows(block: _Block, network: NetworkBuilder) -> None:
    child = block.child
    shape = network.start_table(child, block.parents, block.line)
    table, listed = np.full(shape, np.nan), set()
    if "default" in block.whole:
        table[...] = network.checked_rows(child, block.whole["default"], shape[-1:])
    if "table" in block.whole:
        table[...] = network.checked_rows(child, block.whole["table"], shape, child_first=True)
    codes = [{state: code for code, state in enumerate(network.states(parent))} for parent in block.parents]
    for labels, row in block.rows:
        for parent, known, label in zip(block.parents, codes, labels, strict=True):
            if label not in known:
                network.fail(row.line, f"variable {parent!r} has no state {label!r}.")
        index = tuple(known[label] for known, label in zip(codes, labels, strict=True))
        if index in listed:
            network.fail(row.line, f"the table of {child!r} has a second row for ({', '.join(labels)}).")
        listed.add(index)
        table[index] = network.checked_rows(child, row, shape[-1:])
    if (missing := np.isnan(table[..., 0])).any():
        first = np.unravel_index(missing.argmax(), shape[:-1])
        row_name = ", ".join(
            str(network.states(parent)[code]) for parent, code in zip(block.parents, first, strict=True)
        )
        network.fail(block.line, f"the table of {child!r} has no row for ({row_name}).")
    network.set_table(child, table)


def read_bif(path: PathLike) -> BayesianNetwork:
    """Read a Bayesian network from a BIF file in UTF-8, gzipped if its name ends in ``.gz``.

    Rows are placed by their labels, in any order. Variables and states are strings. A fault, such as a
    missing row or one that does not sum to within 1e-4 of 1, raises ValueError with its line.

    Examples
    --------
    >>> from pathlib import Path
    >>> from statblitz.graphical import read_bif
    >>> text = "variable coin { type discrete [2] { heads, tails }; } probability (coin) { table 0.4, 0.6; }"
    >>> _ = Path("coin.bif").write_text(text)
    >>> read_bif("coin.bif").tables
    {'coin': array([0.4, 0.6])}
    """
    scanner, network, blocks = (
        _BifScanner(path, f"{QUOTED}|{_PLAIN_WORD}", _COMMENT),
        NetworkBuilder(path),
        [],
    )
    while keyword := scanner.expect("network", "variable", "probability", ""):
        if keyword == "variable":
            _read_variable(scanner, network)
        elif keyword == "probability":
            blocks.append(_read_block(scanner))
        else:
            while scanner.peek() not in ("{", ""):
                scanner.name()
            list(scanner.statements())
    for block in blocks:
        _place_rows(block, network)
    return network.finish(scanner.line)


def _spell(labels: Iterable[Hashable]) -> list[str]:
    """As words that read back as the same text."""
    texts = [str(label) for label in labels]
    if len(set(texts)) < len(texts) or any("\r" in text for text in texts):
        raise ValueError(
            f"BIF needs names that differ as text and hold no carriage return, unlike {texts[:10]}."
        )
    return [
        text if re.fullmatch(_PLAIN_WORD, text) else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
        for text in texts
    ]


def write_bif(network: BayesianNetwork, path: PathLike) -> None:
    """Write a Bayesian network as BIF in UTF-8, gzipped if the name ends in ``.gz``.

    Probabilities keep every digit. Variables and states are written as text, in quotes where they need them.

    Examples
    --------
    >>> from statblitz.graphical import BayesianNetwork, read_bif, write_bif
    >>> write_bif(BayesianNetwork({"coin": ["heads", "tails"]}, {}, {"coin": [0.4, 0.6]}), "coin.bif.gz")
    >>> read_bif("coin.bif.gz").states
    {'coin': ('heads', 'tails')}
    """
    if not isinstance(network, BayesianNetwork):
        raise TypeError(f"BIF holds a BayesianNetwork, not a {type(network).__name__}; use write_uai.")
    names, states = _spell(network.variables), [_spell(labels) for labels in network.states.values()]
    lines = ["network unknown {", "}"]
    for name, labels in zip(names, states, strict=True):
        lines += [f"variable {name} {{", f"  type discrete [ {len(labels)} ] {{ {', '.join(labels)} }};", "}"]
    for name, parents, table in zip(names, network._parents, network._tables, strict=True):
        given = " | " + ", ".join(names[v] for v in parents) if parents else ""
        lines.append(f"probability ( {name}{given} ) {{")
        rows = table.reshape(-1, table.shape[-1]).tolist()
        for labels_of_row, row in zip(itertools.product(*(states[v] for v in parents)), rows, strict=True):
            start = f"({', '.join(labels_of_row)})" if parents else "table"
            lines.append(f"  {start} {', '.join(map(repr, row))};")
        lines.append("}")
    write_text(path, lines)
