"""Saved models with one array or number changed, as a well-formed but hostile file would hold them."""

import copy

import numpy as np

from statblitz._storage import FORMAT_VERSION
from statblitz._storage.document import Decoder, Encoder


def _last_set_to(value):
    def change(array):
        changed = array.copy()
        changed.flat[-1] = np.array(value).astype(array.dtype)
        return changed

    return change


_SHAPES = {
    "empty": lambda a: a[:0],
    "half": lambda a: a[: len(a) // 2],
    "narrow": lambda a: a[..., :-1],
    "double": lambda a: np.concatenate([a, a]),
    "flat": lambda a: a.ravel() if a.ndim > 1 else a[:, None],
    "zero": np.zeros_like,
    "reversed": lambda a: a[::-1],
}
_INDICES = {
    "next": lambda a: a + 1,
    "huge": lambda a: np.full_like(a, np.iinfo(a.dtype).max // 2),
    "negative": lambda a: ~(a * 100 * 100),
    "last huge": _last_set_to(2**31 - 1),
    "last negative": _last_set_to(-(2**31)),
    "real": lambda a: a + 0.5,
}
_REALS = {
    "nan": lambda a: a * np.nan,
    "huge": lambda a: a + 1e30,
    "negative": lambda a: -1e9 - a,
    "whole": lambda a: np.ones(a.shape, np.int8),
}
_NUMBERS = {
    int: {
        "zero": lambda n: 0,
        "less": lambda n: n - 1,
        "more": lambda n: 2 * n + 1,
        "negative": lambda n: -(2**31),
        "huge": lambda n: 2**31 - 1,
        "vast": lambda n: 2**62,
    },
    float: {"nan": lambda x: np.nan, "negative": lambda x: -1e30, "huge": lambda x: 1e300},
    bool: {"not": lambda flag: not flag},
    list: {"shorter": lambda items: items[:-1], "double": lambda items: copy.deepcopy(items) + items},
}


def _places(node, path=()):
    yield path, node
    if isinstance(node, dict | list):
        for key, item in node.items() if isinstance(node, dict) else enumerate(node[:3]):
            if key not in ("$id", "as"):
                yield from _places(item, (*path, key))


class Crafter:
    def __init__(self, model):
        encoder = Encoder(keep_data=True)
        self.document, self.arrays = encoder.document(model), encoder.arrays

    def changes(self):
        """Yields the path to a value, the name of a change, and the change."""
        for path, node in _places(self.document):
            table = _NUMBERS.get(type(node), {})
            if path[-1:] == ("file",) and (array := self.arrays[node]).size and array.ndim:
                table = _SHAPES | {"i": _INDICES, "u": _INDICES, "f": _REALS}.get(array.dtype.kind, {})
            yield from ((path, label, change) for label, change in table.items())

    def load(self, path, change, place=np.array):
        """``place`` puts each array in memory of its own."""
        document, arrays = copy.deepcopy(self.document), dict(self.arrays)
        parent = document
        for key in path[:-1]:
            parent = parent[key]
        owner, key = (arrays, parent["file"]) if path[-1] == "file" else (parent, path[-1])
        owner[key] = change(owner[key])
        return Decoder(FORMAT_VERSION, lambda name: place(arrays[name])).decode(document)
