"""Turns objects into a JSON document with arrays beside it, and back.

JSON's own values stand for themselves. Any other value is a JSON object whose ``"$"`` names a stored class
(``"linear.Ridge"``), a kind (``"tuple"``) or ``"array"``, and whose other entries are its fields. A value
that occurs again has an ``"$id"``, and later places hold ``{"$": "same", "as": id}``.
"""

import math
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
import sklearn
from numpy.typing import NDArray

from statblitz._storage.archive import ARRAY_KINDS, MAX_DEPTH
from statblitz._storage.kinds import KINDS, Fields
from statblitz._storage.library_kinds import module_defaults, without_defaults
from statblitz._storage.names import find, name_of
from statblitz._storage.pickles import contents_of, is_storable, new_instance
from statblitz._storage.training_data import state_without_data

_PLAIN = frozenset([str, int, bool, type(None)])
#: These are written out wherever they occur. So a key's size is at most that of its text.
_NEVER_SHARED = ("float", "tuple", "set", "dict")
_ROUTING = "_metadata_request"
_ROUTED = ("fit", "partial_fit", "predict", "predict_proba", "predict_log_proba", "decision_function")
_ROUTED_METHODS = (*_ROUTED, "score", "transform", "inverse_transform")


def _describe(value: Any) -> str:
    if hasattr(value, "__qualname__"):
        return f"the {'class' if isinstance(value, type) else 'function'} {value.__qualname__}"
    return f"an object of the class {type(value).__module__}.{type(value).__qualname__}"


class Encoder:
    def __init__(self, keep_data: bool) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        self._keep_data = keep_data
        self._path: list[str] = []
        # Each value is held, so that no later one takes its address.
        self._seen: dict[int, tuple[Any, int, Fields]] = {}

    def document(self, model: Any) -> Any:
        try:
            return self._encode(model)
        except TypeError as error:
            where = "".join(self._path[:20]).replace(".items[", "[").replace(".state['", "['")
            raise TypeError(
                f"Cannot save model{where}: {error}. A saved file holds only data and statblitz's own "
                "classes; pickle can store the rest."
            ) from error

    def _within(self, step: str, value: Any) -> Any:
        self._path.append(step)
        if len(self._path) >= MAX_DEPTH:
            raise TypeError(f"it contains itself, or is nested more than {MAX_DEPTH} deep")
        node = self._encode(value)
        self._path.pop()
        return node

    def _encode(self, value: Any) -> Any:
        cls = type(value)
        if cls in _PLAIN or (cls is float and math.isfinite(value)):
            return value
        if cls is np.str_:
            return str(value)
        if cls is list:
            if _PLAIN.issuperset(map(type, value)):
                return value
            return [self._within(f"[{k}]", item) for k, item in enumerate(value)]
        if cls in (dict, OrderedDict) and all(type(key) is str and key[:1] != "$" for key in value):
            return {key: self._within(f"[{key!r}]", item) for key, item in value.items()}
        if id(value) in self._seen:
            _, number, first = self._seen[id(value)]
            first["$id"] = number
            return {"$": "same", "as": number}
        name, fields = self._split(value)
        node = {"$": name, **{field: self._within(f".{field}", item) for field, item in fields.items()}}
        if name not in _NEVER_SHARED:
            self._seen[id(value)] = value, len(self._seen), node
        return node

    def _split(self, value: Any) -> tuple[str, Fields]:
        if type(value) in (np.ndarray, np.memmap) and value.dtype.kind in ARRAY_KINDS:
            self.arrays[file := f"arrays/{len(self.arrays)}.npy"] = np.asarray(value)
            return "array", {"file": file}
        if is_storable(type(value)) and (name := name_of(type(value))):
            return name, self._state(value)
        if nw.dependencies.is_pandas_index(value):  # as in categorical_features=frame.columns[:2]
            return self._split(value.to_numpy())
        for kind in KINDS.values():
            if (fields := kind.split(value)) is not None:
                return kind.name, fields
        raise TypeError(f"it is {_describe(value)}")

    def _state(self, value: Any) -> Fields:
        if isinstance(value, tuple):
            return contents_of(value)
        state = value.__getstate__() if self._keep_data else state_without_data(value)
        del state["_format_version"]
        if (contents := contents_of(value)) is not None:
            state["$contents"] = contents
        if _ROUTING in state:
            asked = {method: getattr(state[_ROUTING], method).requests for method in _ROUTED_METHODS}
            state[_ROUTING] = {
                method: {name: alias for name, alias in requests.items() if alias is not None}
                for method, requests in asked.items()
                if requests and hasattr(value, f"set_{method}_request")
            }
        return without_defaults(type(value), state)


class Decoder:
    def __init__(self, version: int, read_array: Callable[[str], NDArray[Any]]) -> None:
        self._version, self._read_array = version, read_array
        self._shared: dict[int, Any] = {}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return node if _PLAIN.issuperset(map(type, node)) else [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        name, number = node.pop("$", None), node.pop("$id", None)
        if name == "sparse" and any(isinstance(item, dict) and "as" in item for item in node.values()):
            raise ValueError("sparse matrices share an array")  # which each of them would scan and copy
        fields = {field: self.decode(item) for field, item in node.items()}
        if name is None:
            return fields
        value = self._join(name, fields)
        if number is not None and name not in _NEVER_SHARED:
            self._shared[number] = value
        return value

    def _join(self, name: str, fields: Fields) -> Any:
        if name == "same":
            return self._shared[fields["as"]]
        if name == "array":
            return self._read_array(fields["file"])
        if name in KINDS:
            return KINDS[name].join(fields)
        if not is_storable(cls := find(name)):
            raise ValueError(f"{name!r} is not a class that can be saved")
        if issubclass(cls, tuple):
            return new_instance(cls, fields)
        value, routing = new_instance(cls, fields.pop("$contents", None)), fields.pop(_ROUTING, {})
        value.__setstate__(module_defaults(cls) | fields | {"_format_version": self._version})
        for method in filter(routing.__contains__, _ROUTED_METHODS):
            with sklearn.config_context(enable_metadata_routing=True):
                getattr(cls, f"set_{method}_request")(value, **routing[method])
        return value
