"""Refuses a parameter that was set, but that the estimator's other settings leave without effect."""

import functools
import inspect
from typing import Any

import numpy as np


@functools.cache
def _defaults(kind: type) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in inspect.signature(kind).parameters.items()}


def refuse_idle(estimator: Any, setting: str, **is_used: bool) -> None:
    """Raises if a parameter that is not used under ``setting`` differs from its default."""
    defaults = _defaults(type(estimator))  # type: ignore[arg-type]
    for name in (name for name, used in is_used.items() if not used and name in defaults):
        if not np.array_equal(value := getattr(estimator, name), defaults[name]):
            raise ValueError(f"{name}={value!r} would have no effect with {setting}. Leave it out.")
