"""Lets `pickle` find the private modules that format 1 named, after they have moved or gone.

Unpickling imports a module and takes an attribute of it, and `pickle.load` offers no hook for either. So a
finder gives each module of `format_1.PATHS` a ``__getattr__`` for the names that it once held, and makes an
otherwise empty module in place of one that no longer exists.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from statblitz._storage.format_1 import PATHS, present


class _Loader:
    """Stands in for a module's own loader, if there is one, until the module object exists."""

    def __init__(self, own: Any) -> None:
        self._own = own

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        def old_name(name: str) -> Any:
            if name not in PATHS[spec.name]:
                raise AttributeError(f"module {spec.name!r} has no attribute {name!r}")
            return present(spec.name, name)

        module = ModuleType(spec.name)
        vars(module)["__getattr__"] = old_name
        spec.loader = self._own or spec.loader
        return module

    def exec_module(self, module: ModuleType) -> None:
        pass


class Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name not in PATHS:
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, Finder))
        specs = (finder.find_spec(name, path, target) for finder in others if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        # A folder that holds only stale bytecode is found as a namespace package, which has no origin.
        if spec is None or spec.origin is None:
            spec = ModuleSpec(name, None, is_package=not PATHS[name])
        if target is None:  # a reload keeps its module
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


def install() -> None:
    sys.meta_path.insert(0, Finder())
