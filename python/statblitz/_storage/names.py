"""The names under which classes are stored, which do not depend on the modules that define them.

A public class is stored under its public path, such as ``linear.Ridge``. A private one is given a name of the
same form by `statblitz._storage.stored`, and keeps it for good.
"""

import functools
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

_MODULES = pkgutil.iter_modules([str(Path(__file__).parents[1])])
_PARTS = sorted({module.name for module in _MODULES} - {"__main__"})
FAMILIES = [name for name in _PARTS if name[0] != "_"]

_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


def register(name: str, cls: type) -> None:
    _CLASSES[name], _NAMES[cls] = cls, name


def publish(family: str) -> None:
    """Makes `pickle` name a family's functions by their public paths, as when one is a model's parameter."""
    module = sys.modules[family]
    for name in module.__all__:
        if inspect.isfunction(item := getattr(module, name)) and "._" in item.__module__:
            item.__module__ = family


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"statblitz.{name}")


@functools.cache
def _public_name(item: Any) -> str | None:
    home = item.__module__.split(".")[1]
    for family in [home] if home in FAMILIES else FAMILIES:
        module = _module(family)
        if item.__name__ in module.__all__ and getattr(module, item.__name__) is item:
            return f"{family}.{item.__name__}"
    return None


def name_of(item: Any) -> str | None:
    """The stored name of a class or public function. None for any other, such as a user's subclass."""
    if not (getattr(item, "__module__", None) or "").startswith("statblitz."):
        return None
    return _NAMES.get(item) or _public_name(item)


def _homes(prefix: str) -> Iterator[ModuleType]:
    """Imports a family or shared package, and then the modules that it loads only on first use."""
    for part in {prefix, f"_{prefix}"}.intersection(_PARTS):
        yield (package := _module(part))
        for found in pkgutil.walk_packages(getattr(package, "__path__", []), f"{package.__name__}."):
            yield importlib.import_module(found.name)


def find(name: str) -> Any:
    """The class or public function of a stored name. Whatever the name, only our own modules are imported."""
    prefix, _, last = name.partition(".")
    if prefix in FAMILIES and last in _module(prefix).__all__:
        return getattr(_module(prefix), last)
    homes = _homes(prefix)
    while name not in _CLASSES:
        if next(homes, None) is None:
            raise ValueError(f"statblitz has no class named {name[:100]!r}. It may be from a newer release.")
    return _CLASSES[name]
