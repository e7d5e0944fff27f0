"""The table of values that are not our own classes, but that a saved file may hold.

A kind is a pair of functions. One splits a value into named fields, and the other joins them again. A file
chooses only among these, and the annotations of a join are checked against the fields that the file gives.
"""

import datetime
import decimal
import inspect
import re
import types
import typing
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from statblitz._storage.names import name_of

Fields = dict[str, Any]


class Kind:
    def __init__(self, name: str, split: Callable[[Any], Fields | None], join: Callable[..., Any]) -> None:
        self.name, self.split, self._join = name, split, join
        self._types: dict[str, Any] = {
            field: hint if isinstance(hint, types.UnionType) else typing.get_origin(hint) or hint
            for field, hint in inspect.get_annotations(join).items()
        }

    def join(self, fields: Fields) -> Any:
        for field, value in fields.items():
            if not isinstance(value, self._types.get(field, ())):
                raise ValueError(f"a value of the kind {self.name!r} has a wrong field {field[:100]!r}")
        return self._join(**fields)


KINDS: dict[str, Kind] = {}


def kind(name: str, split: Callable[[Any], Fields | None]) -> Callable[[Callable[..., Any]], Kind]:
    """Decorates a join. ``split`` returns None for a value of another kind, and earlier kinds come first."""
    return lambda join: KINDS.setdefault(name, Kind(name, split, join))


def when(classes: Iterable[type], split: Callable[[Any], Fields]) -> Callable[[Any], Fields | None]:
    """Subclasses are left out, since they would come back as something else."""
    exact = frozenset(classes)
    return lambda value: split(value) if type(value) in exact else None


def whole_numbers(values: list[Any]) -> list[int]:
    if set(map(type, values)) - {int}:
        raise ValueError("a list of whole numbers holds something else")
    return values


def _labels(items: Iterable[Any]) -> list[Any]:
    """Keys are plain. Objects may be shared, and then hashing them could take exponential time."""
    labels = list(items)
    for label in labels:
        if isinstance(label, str | int):
            continue
        if name_of(type(label)):
            raise TypeError(f"a {type(label).__name__} cannot be a key")
        if isinstance(label, tuple):
            _labels(label)
    return labels


@kind("float", when([float], lambda value: {"text": repr(value)}))
def _float(text: str) -> float:
    return float(text)


@kind("tuple", when([tuple], lambda value: {"items": list(value)}))
def _tuple(items: list[Any]) -> tuple[Any, ...]:
    return tuple(items)


@kind("dict", when([dict, OrderedDict, Counter], lambda d: {"keys": _labels(d), "items": list(d.values())}))
def _dict(keys: list[Any], items: list[Any]) -> dict[Any, Any]:
    return dict(zip(_labels(keys), items, strict=True))


def _split_set(value: Any) -> Fields:
    return {"items": sorted(_labels(value), key=repr), "frozen": isinstance(value, frozenset)}


@kind("set", when([set, frozenset], _split_set))
def _set(items: list[Any], frozen: bool) -> Any:
    return (frozenset if frozen else set)(_labels(items))


@kind("range", when([range], lambda value: {"start": value.start, "stop": value.stop, "step": value.step}))
def _range(start: int, stop: int, step: int) -> range:
    return range(start, stop, step)


@kind("bytes", when([bytes, np.bytes_], lambda value: {"digits": value.hex()}))
def _bytes(digits: str) -> bytes:
    return bytes.fromhex(digits)


@kind("complex", when([complex], lambda value: {"real": value.real, "imag": value.imag}))
def _complex(real: float, imag: float) -> complex:
    return complex(real, imag)


@kind("decimal", when([decimal.Decimal], lambda value: {"text": str(value)}))
def _decimal(text: str) -> decimal.Decimal:
    return decimal.Decimal(text)


def _split_datetime(value: Any) -> Fields | None:
    """A pandas Timestamp without nanoseconds equals the datetime, and has its hash."""
    is_exact = isinstance(value, datetime.datetime) and not getattr(value, "nanosecond", 0)
    return {"text": value.isoformat()} if is_exact else None


@kind("datetime", _split_datetime)
def _datetime(text: str) -> datetime.datetime:
    return datetime.datetime.fromisoformat(text)


@kind("date", when([datetime.date], lambda value: {"text": value.isoformat()}))
def _date(text: str) -> datetime.date:
    return datetime.date.fromisoformat(text)


@kind("time", when([datetime.time], lambda value: {"text": value.isoformat()}))
def _time(text: str) -> datetime.time:
    return datetime.time.fromisoformat(text)


def _split_timedelta(value: Any) -> Fields | None:
    is_exact = isinstance(value, datetime.timedelta) and not getattr(value, "nanoseconds", 0)
    return {"microseconds": int(value // datetime.timedelta(microseconds=1))} if is_exact else None


@kind("timedelta", _split_timedelta)
def _timedelta(microseconds: int) -> datetime.timedelta:
    return datetime.timedelta(microseconds=microseconds)


#: The types of numbers and times, and of objects. Text is left out, since its size has no bound.
_DTYPE = re.compile(r"[<>|]([biufcmM]\d\d?(\[\w+\])?|O)")
_PYTHON_TYPES = {cls.__name__: cls for cls in (bool, int, float)}


@kind("dtype", lambda d: {"code": d.str} if isinstance(d, np.dtype) and _DTYPE.fullmatch(d.str) else None)
def _dtype(code: str) -> np.dtype[Any]:
    if not _DTYPE.fullmatch(code):
        raise ValueError(f"{code[:100]!r} is not a type of numbers or times")
    return np.dtype(code)


def _split_type(value: Any) -> Fields | None:
    """As in ``dtype=np.float32``."""
    if isinstance(value, type) and issubclass(value, np.number | np.bool_):
        return {"of": np.dtype(value)}
    return {"of": value.__name__} if any(value is cls for cls in _PYTHON_TYPES.values()) else None


@kind("type", _split_type)
def _type(of: np.dtype | str) -> type:
    return _PYTHON_TYPES[of] if isinstance(of, str) else of.type


def _split_scalar(value: Any) -> Fields | None:
    if not isinstance(value, np.number | np.bool_ | np.datetime64):
        return None
    plain = {"b": bool, "f": float, "c": complex}.get(value.dtype.kind)
    number = plain(value) if plain else int(value.astype(np.int64) if value.dtype.kind in "mM" else value)
    return {"dtype": value.dtype, "number": number}


@kind("scalar", _split_scalar)
def _scalar(dtype: np.dtype[Any], number: int | float | complex) -> Any:
    return np.array(number).astype(dtype)[()]


def _split_objects(value: Any) -> Fields | None:
    """Labels of mixed types, and NumPy's strings of varying length."""
    if type(value) is np.ndarray and value.dtype.kind in "OT":
        return {"shape": list(value.shape), "items": value.ravel().tolist()}
    return None


@kind("objects", _split_objects)
def _objects(shape: list[int], items: list[Any]) -> Any:
    return np.fromiter(items, object, len(items)).reshape(whole_numbers(shape))
