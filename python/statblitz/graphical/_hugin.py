"""Hugin's NET format."""

import re
from array import array
from collections.abc import Iterator

from statblitz.graphical._bayesian_network import BayesianNetwork
from statblitz.graphical._builder import NetworkBuilder, Row
from statblitz.graphical._files import QUOTED, PathLike, Scanner, unquote

_UNSUPPORTED = ("continuous", "decision", "utility", "function", "instance", "temporal")
_KEYWORDS = ("net", "node", "potential")


def _name(scanner: Scanner) -> str:
    if not re.fullmatch(r'[^\s{}();=|"]+', word := scanner.next()):
        scanner.unexpected(word, "a name")
    return word


def _words(scanner: Scanner, is_expression: bool = False) -> Iterator[str]:
    """Of an attribute's value, without its parentheses."""
    while (word := scanner.next()) != ";":
        if word in ("", "{", "}", '"') or (word == "=" and not is_expression):
            scanner.unexpected(word, "a value or ';'")
        if word not in ("(", ")"):
            yield word


def _attribute(scanner: Scanner, labels: dict[str, list[str]]) -> Row | None:
    """Returns the numbers of ``data``, puts the names of states in ``labels``, and drops any other."""
    name, line = _name(scanner), scanner.line
    scanner.expect("=")
    words = _words(scanner, name == "model_data")
    if name == "data":
        return Row(array("d", map(scanner.weight, words)), line)
    if name in ("states", "state_values"):
        labels[name] = list(map(unquote, words))
    for _ in words:
        pass
    return None


def _attributes(scanner: Scanner) -> tuple[dict[str, list[str]], Row | None]:
    """Those in braces."""
    scanner.expect("{")
    labels: dict[str, list[str]] = {}
    data = None
    while not scanner.accept("}"):
        data = _attribute(scanner, labels) or data
    return labels, data


def _elements(scanner: Scanner) -> Iterator[str]:
    """The keyword of each element of the file, or of its one class, which has attributes among them."""
    if is_class := scanner.accept("class"):
        _name(scanner)
        scanner.expect("{")
    while not scanner.accept("}") if is_class else scanner.peek():
        if (word := scanner.peek().lower()) in _UNSUPPORTED:
            scanner.next()
            scanner.fail(f"only discrete chance nodes are supported, not {word!r}.")
        if is_class and word not in (*_KEYWORDS, "discrete"):
            _attribute(scanner, {})
        else:
            scanner.accept("discrete")
            yield scanner.expect(*_KEYWORDS)
    if scanner.accept("class"):
        scanner.fail("the file holds a second class; save the network as one class without instances.")
    scanner.expect("")


def read_net(path: PathLike) -> BayesianNetwork:
    """Read a discrete Bayesian network from a Hugin NET file in UTF-8, gzipped if its name ends in ``.gz``.

    As in Hugin, each row holds weights and is divided by its sum. States without labels are named by their
    ``state_values``, or else by their positions. The network may be wrapped in one ``class``. A fault
    raises ValueError with its line.

    Examples
    --------
    >>> from pathlib import Path
    >>> from statblitz.graphical import read_net
    >>> text = 'net {} node coin { states = ("heads" "tails"); } potential (coin) { data = (2 3); }'
    >>> _ = Path("coin.net").write_text(text)
    >>> read_net("coin.net").tables
    {'coin': array([0.4, 0.6])}
    """
    scanner, network, potentials = (
        Scanner(path, rf'{QUOTED}|[^\s{{}}();=|"%]++', r"%[^\n]*+"),
        NetworkBuilder(path),
        [],
    )
    for keyword in _elements(scanner):
        line = scanner.line
        if keyword == "net":
            _attributes(scanner)
        elif keyword == "node":
            name, (attributes, _) = _name(scanner), _attributes(scanner)
            states = attributes.get("states", [])
            if not any(states):
                values = attributes.get("state_values", [])
                states = values if len(values) == len(states) else [str(i) for i in range(len(states))]
            network.add_variable(name, states, line)
        else:
            scanner.expect("(")
            child, parents = _name(scanner), []
            if scanner.expect("|", ")") == "|":
                while not scanner.accept(")"):
                    parents.append(_name(scanner))
                    scanner.check_parents(child, parents)
            potentials.append((child, parents, line, _attributes(scanner)[1]))
    for child, parents, line, data in potentials:
        if data is None:
            network.fail(line, f"the potential of {child!r} has no data; expressions are not evaluated.")
        shape = network.start_table(child, parents, line)
        network.set_table(child, network.checked_rows(child, data, shape, weights=True))
    return network.finish(scanner.line)
