"""Every public function, constructor and method, ready to be called with one argument changed."""

import copy
import dataclasses
import inspect
import re
from functools import cache, cached_property
from operator import attrgetter
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator
from sklearn.base import BaseEstimator

import statblitz
from statblitz._base.results import Result
from tests.contracts.discovery import SUBJECTS
from tests.contracts.plain_arguments import DEFAULT, RULES, Either
from tests.contracts.public_api import current

_PROFILES = {subject.cls: subject.profile.params for subject in SUBJECTS}
#: These take any object or file, and have their own trials in tests/storage.
_STORAGE = ("load", "reconstruct", "save")
_FITS, _ANSWERS = (
    ("fit", "learn"),
    ("predict_proba", "predict", "transform", "marginals", "evaluate", "mean_field"),
)


def _resolve(path):
    return attrgetter(path)(statblitz)


def _rules(path):
    found = dict(_PROFILES.get(_resolve(path), {})) if path.count(".") == 1 else {}
    for pattern, values in RULES.items():
        if re.match(pattern, path):
            found |= {name: value for name, value in values.items() if pattern or name not in found}
    return found


def _is_record(item):
    """A result class that only holds what it is given."""
    return (
        dataclasses.is_dataclass(item)
        and not vars(item).keys() & {"__post_init__"}
        and not hasattr(item, "argmax")
    )


@dataclasses.dataclass(frozen=True)
class EntryPoint:
    path: str
    variant: int = 0

    @cached_property
    def _rules(self):
        return {
            name: value[self.variant % len(value)] if isinstance(value, Either) else value
            for name, value in _rules(self.path).items()
        }

    @cached_property
    def parameters(self):
        signature = inspect.signature(_resolve(self.path)).parameters.values()
        named = [p.name for p in signature if p.kind != p.VAR_KEYWORD and p.name != "self"]
        return named + list(self._rules.get("**", ())) * any(p.kind == p.VAR_KEYWORD for p in signature)

    @cached_property
    def arguments(self):
        given = self._rules.get("**", {}) | self._rules
        return {name: given[name] for name in self.parameters if given.get(name, DEFAULT) is not DEFAULT}

    def variants(self):
        paths = {self.path, self._owner.path}
        options = [value for path in paths for value in _rules(path).values() if isinstance(value, Either)]
        return [EntryPoint(self.path, k) for k in range(max(map(len, options), default=1))]

    @property
    def _owner(self):
        return EntryPoint(".".join(self.path.split(".")[:2]), self.variant)

    def _member(self, name):
        return EntryPoint(f"{self._owner.path}.{name}", self.variant)

    def is_offered(self):
        """A method may depend on how its object was built."""
        return self.path.count(".") < 2 or hasattr(_instance(self._owner), self.path.split(".")[2])

    def _call(self, function, changes=()):
        arguments = self.arguments | dict(changes)
        if wrap := self._rules.get("wrap"):
            arguments = {k: wrap(v) if isinstance(v, np.ndarray) else v for k, v in arguments.items()}
        # scikit-learn's wrapper of transform renames the first parameter.
        first = [arguments.pop(self.parameters[0])] if self.path.endswith(".transform") else []
        return function(*first, **arguments)

    def built(self, changes=(), fit_changes=()):
        if "made by" in self._rules:
            return EntryPoint(self._rules["made by"])()
        model = self._call(_resolve(self.path), changes)
        for name in _FITS if isinstance(model, BaseEstimator) else ():
            if hasattr(model, name):
                self._member(name)._call(getattr(model, name), fit_changes)
        return model

    def _used(self, model):
        """A model, and what it answers. A bad argument may show only there."""
        for name in (*_ANSWERS, "argmax"):
            if hasattr(model, name):
                return model, self._member(name)._call(getattr(model, name))
        return model

    def __call__(self, changes=()):
        name, owner = self.path.split(".")[-1], self._owner
        for file, text in self._rules.get("files", {}).items():
            _instance(owner).save(file) if text == "save" else Path(file).write_text(text)
        if self.path.count(".") < 2:
            is_class = inspect.isclass(_resolve(self.path))
            return self._used(self.built(changes)) if is_class else self._call(_resolve(self.path), changes)
        if name in _FITS:
            return owner._used(owner.built((), changes))
        return self._call(getattr(copy.deepcopy(_instance(owner)), name), changes)


@cache
def _instance(owner):
    return owner.built()


def entry_points():
    """Maps each public name to its calls. Those left out take no input: records, properties and warnings."""
    found = {}
    for path in (path for path in current() if path not in _STORAGE):
        name = ".".join(path.split(".")[:2])
        owner, item = _resolve(name), _resolve(path) if _exists(path) else None
        is_class = inspect.isclass(owner)
        if is_class and (inspect.isabstract(owner) or issubclass(owner, Warning)):
            continue
        if item in (Result.to_frame, Result.summary):  # test_results.py tries them on every kind of result
            continue
        if callable(item) and not (item is owner and _is_record(item)):
            found.setdefault(name, []).append(EntryPoint(path))
    return found


def _exists(path):
    try:
        return _resolve(path) is not None
    except AttributeError:  # a field without a default
        return False


def numbers_in(value, path="", depth=0):
    """Yields (path, array) for all the numbers that a user can read from a result."""
    if isinstance(value, LinearOperator):
        value = value @ np.ones(value.shape[1])
    for method in ("compute", "detach", "toarray", "to_numpy"):
        if callable(getattr(type(value), method, None)) and not (
            sp.issparse(value) and max(value.shape) > 10**6
        ):
            value = np.asarray(getattr(value, method)())
    if isinstance(value, list) and all(isinstance(item, float) for item in value):
        value = np.array(value)
    if isinstance(value, np.ndarray | np.number | int | float):
        if (array := np.asarray(value)).dtype.kind in "biuf":
            yield path, array.astype(np.float64, copy=False)
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from numbers_in(item, f"{path}[{key}]", depth)
    elif type(value).__module__.startswith("statblitz") and depth < 2:
        for name in dir(value):
            is_state = name.endswith("_") or not isinstance(value, BaseEstimator)
            if is_state and name[0] != "_" and not callable(item := getattr(value, name, None)):
                yield from numbers_in(item, f"{path}.{name}", depth + 1)
