"""XMLBIF, in version 0.3 and the form before it."""

import re
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn
from xml.parsers import expat

from statblitz.graphical._bayesian_network import BayesianNetwork
from statblitz.graphical._builder import NetworkBuilder, Row
from statblitz.graphical._files import MAX_SCOPE, PathLike, parse_weight, read_bytes

MAX_ELEMENTS, MAX_FOREIGN_ELEMENTS, MAX_DEPTH, MAX_MARKUP_BYTES = 5_000_000, 100_000, 32, 2**20

_TABLE_PARTS = ("FOR", "GIVEN", "TABLE", "ENTRY", "DEFAULT", "PROPERTY")
#: The elements that each may hold. Any other is foreign, and is passed over with all that is in it.
_CHILDREN = {
    "the file": ("BIF",),
    "BIF": ("NETWORK",),
    "NETWORK": ("VARIABLE", "DEFINITION", "PROBABILITY", "NAME", "PROPERTY"),
    "VARIABLE": ("NAME", "OUTCOME", "VALUE", "TYPE", "PROPERTY"),
    "DEFINITION": _TABLE_PARTS,
    "PROBABILITY": _TABLE_PARTS,
}
_WITH_TEXT = ("NAME", "OUTCOME", "VALUE", "FOR", "GIVEN", "TABLE")


@dataclass
class _Element:
    """One that is still open. Of the children that have closed it keeps only the text."""

    tag: str  # empty if it is foreign
    line: int
    pieces: list[str] = field(default_factory=list)
    texts: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    table_line: int = 0


class _Definition(NamedTuple):
    parents: list[str]
    row: Row
    line: int
    child_first: bool


class _Reader:
    """Takes each variable and table as it closes, so that no tree of the file is built."""

    def __init__(self, path: PathLike) -> None:
        self.network = NetworkBuilder(path)
        self.definitions: dict[str, _Definition] = {}
        self.open = [_Element("the file", 1)]
        self.n_elements = self.n_foreign = self.n_declarations = 0
        self.network_line = 1
        parser = self.parser = expat.ParserCreate(intern=None)
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self.start, self.end
        parser.CharacterDataHandler = self.text
        parser.EntityDeclHandler = lambda *_: self.fail("entity declarations are not supported.")
        parser.AttlistDeclHandler = self.count_declaration

    def fail(self, problem: str) -> NoReturn:
        self.network.fail(self.parser.CurrentLineNumber, problem)

    def parse(self, content: bytes) -> None:
        try:
            for start in range(0, len(content), MAX_MARKUP_BYTES):
                if start - self.parser.CurrentByteIndex > 2 * MAX_MARKUP_BYTES:
                    self.fail(f"a tag or comment is longer than the limit of {MAX_MARKUP_BYTES >> 20} MiB.")
                self.parser.Parse(content[start : start + MAX_MARKUP_BYTES])
            self.parser.Parse(b"", True)
        except expat.ExpatError as error:
            self.fail(f"not well-formed XML: {error}")
        except (LookupError, ValueError) as error:
            if self.parser.ErrorCode != expat.errors.codes[expat.errors.XML_ERROR_UNKNOWN_ENCODING]:
                raise
            self.fail(str(error))
        self.only(self.open[0], "BIF")

    def count_declaration(self, *_: object) -> None:
        """The parser applies each declared attribute to every element."""
        self.n_declarations += 1
        if self.n_declarations > 100:
            self.fail("the document type declares over 100 attributes.")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        parent, tag = self.open[-1], tag.upper()
        is_known = tag in _CHILDREN.get(parent.tag, ())
        self.n_elements, self.n_foreign = self.n_elements + 1, self.n_foreign + (not is_known)
        if self.n_elements > MAX_ELEMENTS:
            self.fail(f"the file holds more than the limit of {MAX_ELEMENTS:,} elements.")
        if self.n_foreign > MAX_FOREIGN_ELEMENTS:
            self.fail(f"more than the limit of {MAX_FOREIGN_ELEMENTS:,} elements are not XMLBIF.")
        if len(self.open) > MAX_DEPTH:
            self.fail(f"elements are nested deeper than the limit of {MAX_DEPTH}.")
        self.open.append(_Element(tag * is_known, self.parser.CurrentLineNumber))
        if is_known and tag in ("ENTRY", "DEFAULT"):
            self.fail(f"{tag} is not supported; give a whole TABLE.")
        if is_known and tag == "VARIABLE":
            kind = {key.upper(): value for key, value in attributes.items()}.get("TYPE", "nature").lower()
            if kind not in ("nature", "chance", "discrete"):
                self.fail(f"only chance variables are supported, not {kind!r}.")

    def text(self, text: str) -> None:
        if self.open[-1].tag in _WITH_TEXT:
            self.open[-1].pieces.append(text)

    def only(self, parent: _Element, tag: str) -> str:
        if len(found := parent.texts[tag]) != 1:
            self.network.fail(parent.line, f"expected one {tag} in {parent.tag}, found {len(found)}.")
        return found[0]

    def end(self, _: str) -> None:
        element, parent = self.open.pop(), self.open[-1]
        if element.tag in (*_WITH_TEXT, "BIF", "NETWORK"):
            parent.texts[element.tag.replace("VALUE", "OUTCOME")].append("".join(element.pieces).strip())
        match element.tag:
            case "BIF":
                self.only(element, "NETWORK")
            case "NETWORK":
                self.network_line = element.line
                self.only(parent, "NETWORK")
            case "TABLE":
                parent.table_line = element.line
            case "GIVEN" if len(parent.texts["GIVEN"]) >= MAX_SCOPE:
                self.fail(f"a table must be over at most {MAX_SCOPE} variables.")
            case "VARIABLE":
                self.network.add_variable(self.only(element, "NAME"), element.texts["OUTCOME"], element.line)
            case "DEFINITION" | "PROBABILITY":
                self.define(element)

    def define(self, element: _Element) -> None:
        """Its variables may be declared later."""
        child, row = self.only(element, "FOR"), Row(values := array("d"), element.table_line)
        if child in self.definitions:
            self.network.fail(element.line, f"variable {child!r} has a second table.")
        for word in re.finditer(r"\S+", self.only(element, "TABLE")):
            if (value := parse_weight(word[0])) is None:
                self.network.fail(row.line, f"expected a non-negative number, found {word[0][:60]!r}.")
            values.append(value)
        self.definitions[child] = _Definition(
            element.texts["GIVEN"], row, element.line, element.tag == "PROBABILITY"
        )


def read_xmlbif(path: PathLike) -> BayesianNetwork:
    """Read a Bayesian network from an XMLBIF file, gzipped if its name ends in ``.gz``.

    In a ``DEFINITION`` the child's state varies fastest, and in the older ``PROBABILITY`` slowest. A fault
    raises ValueError with its line.

    Examples
    --------
    >>> from pathlib import Path
    >>> from statblitz.graphical import read_xmlbif
    >>> _ = Path("coin.xml").write_text(
    ...     "<BIF><NETWORK><VARIABLE><NAME>coin</NAME><OUTCOME>heads</OUTCOME><OUTCOME>tails</OUTCOME>"
    ...     "</VARIABLE><DEFINITION><FOR>coin</FOR><TABLE>0.4 0.6</TABLE></DEFINITION></NETWORK></BIF>"
    ... )
    >>> read_xmlbif("coin.xml").tables
    {'coin': array([0.4, 0.6])}
    """
    reader = _Reader(path)
    reader.parse(
        read_bytes(path).replace(b"<?XML VERSION", b"<?xml version", 1)
    )  # as JavaBayes once wrote it
    network = reader.network
    for child, (parents, row, line, child_first) in reader.definitions.items():
        shape = network.start_table(child, parents, line)
        network.set_table(child, network.checked_rows(child, row, shape, child_first=child_first))
    return network.finish(reader.network_line)
