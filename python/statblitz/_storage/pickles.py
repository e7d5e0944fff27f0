"""Pickles that name one public function, `reconstruct`, and carry their format's version."""

from collections.abc import Callable
from typing import Any, SupportsIndex, TypeVar

from statblitz._storage.migrations import migrate
from statblitz._storage.names import find, name_of, register

#: When stored attributes change after a release, raise this and add to `migrations`.
FORMAT_VERSION = 2

Class = TypeVar("Class", bound=type)


def check_version(version: int, name: str) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {name} was stored in format {version} by a newer statblitz; this one reads formats up to "
            f"{FORMAT_VERSION}. Upgrade statblitz."
        )


def contents_of(value: Any) -> Any:
    """What a named tuple, or a subclass of dict or str, holds apart from attributes. Otherwise None."""
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    return dict(value) if isinstance(value, dict) else str(value) if isinstance(value, str) else None


def new_instance(cls: Any, contents: Any) -> Any:
    """Runs no constructor of ours, which would compute with whatever a file holds."""
    if not issubclass(cls, tuple | dict | str):
        return object.__new__(cls)
    expected: Any = str if issubclass(cls, str) else dict
    if type(contents) is not expected:
        raise TypeError(f"a {cls.__name__} cannot hold a {type(contents).__name__}")
    if issubclass(cls, dict):
        dict.update(instance := dict.__new__(cls), contents)
        return instance
    return cls(**contents) if issubclass(cls, tuple) else str.__new__(cls, contents)


def reconstruct(name: str, version: int, contents: Any = None) -> Any:
    """The empty object that `pickle` fills with a model's state. Programs have no need to call it.

    It is the only name of statblitz in the pickle of a model or result, and so the one to allow in a
    restricted unpickler.

    Parameters
    ----------
    name : str
        The stored name of a class, which for a public class is its path.
    version : int
        The format of the pickle. One from a newer release is refused.
    contents : dict or str, optional
        For a class that extends a tuple, a dict or a string, what it holds apart from attributes.

    Examples
    --------
    >>> import statblitz
    >>> type(statblitz.reconstruct("linear.Ridge", 2)).__name__
    'Ridge'
    """
    check_version(version, name)
    return new_instance(find(name), contents)


reconstruct.__module__ = "statblitz"


def _reduce(self: Any, protocol: SupportsIndex) -> Any:
    if (name := name_of(type(self))) is None:
        return object.__reduce_ex__(self, protocol)
    return reconstruct, (name, FORMAT_VERSION, contents_of(self)), self.__getstate__()


def _restore(self: Any, state: dict[str, Any], fill: Callable[[dict[str, Any]], None]) -> None:
    state = dict(state)
    version = state.pop("_format_version", 1)  # in format 1, only estimators and models had one
    check_version(version, type(self).__name__)
    fill(state)
    if version < FORMAT_VERSION:
        migrate(self, version)


class Versioned:
    """The base of public classes that can be stored. Their state is their attributes."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return _reduce(self, protocol)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _restore(self, state, self.__dict__.update)


def is_storable(cls: Any) -> bool:
    return isinstance(cls, type) and getattr(cls, "__reduce_ex__", None) in (_reduce, Versioned.__reduce_ex__)


def stored(name: str) -> Callable[[Class], Class]:
    """Makes a class storable: a plain one, a dataclass, a named tuple, a dict, a str or a PyTorch module.

    ``name`` is ``"package.Class"``, where the package is a family or, without its underscore, a shared one
    that imports the class. Files hold the name, so it stays when the class moves or is renamed.
    """

    def decorate(cls: Any) -> Any:
        register(name, cls)
        if is_storable(cls):
            return cls
        cls.__reduce_ex__ = _reduce
        if not issubclass(cls, tuple):
            get = cls.__getstate__
            put = getattr(cls, "__setstate__", lambda self, state: self.__dict__.update(state))
            cls.__getstate__ = lambda self: {**(get(self) or {}), "_format_version": FORMAT_VERSION}
            cls.__setstate__ = lambda self, state: _restore(self, state, lambda state: put(self, state))
        return cls

    return decorate
