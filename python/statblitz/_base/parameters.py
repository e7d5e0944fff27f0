"""Checks of scalar arguments. Each returns the plain Python value, or raises an error that names it."""

import math
import numbers
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np

from statblitz._base.typing import RandomStateLike

_Choice = TypeVar("_Choice")
_LARGEST_INT = 2**63 - 1


class ParameterTypeError(TypeError, ValueError):
    """An argument of the wrong type. It is a ValueError too, as scikit-learn's is."""


def check_int(name: str, value: Any, minimum: int = -_LARGEST_INT, maximum: int = _LARGEST_INT) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, numbers.Integral)):
        raise ParameterTypeError(f"{name} must be an integer, got {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}.")
    if int(value) > maximum:
        raise ValueError(f"{name} must be at most {maximum}, got {value}.")
    return int(value)


def check_float(
    name: str,
    value: Any,
    minimum: float = -math.inf,
    maximum: float = math.inf,
    *,
    above: float = -math.inf,
    below: float = math.inf,
) -> float:
    """A finite number. ``minimum`` and ``maximum`` are allowed values; ``above`` and ``below`` are not."""
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        raise ParameterTypeError(f"{name} must be a number, got {value!r}.")
    number = float(value)
    if minimum <= number <= maximum and above < number < below:
        return number
    for holds, demand in (
        (math.isfinite(number), "finite"),
        (number >= minimum, f"at least {minimum}"),
        (number <= maximum, f"at most {maximum}"),
        (number > above, f"above {above}"),
        (number < below, f"below {below}"),
    ):
        if not holds:
            raise ValueError(f"{name} must be {demand}, got {value}.")
    return number


def check_bool(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ParameterTypeError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_type(name: str, value: Any, kind: Any, description: str) -> Any:
    if not isinstance(value, kind):
        raise ParameterTypeError(f"{name} must be {description}, got {value!r}.")
    return value


def check_choice(name: str, value: Any, choices: Collection[_Choice]) -> _Choice:
    for choice in choices:
        if isinstance(value, type(choice)) and value == choice:
            return choice
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def progress_label(verbose: Any, label: str) -> str | None:
    """``label`` if ``verbose``, a flag or a level, asks for a progress bar."""
    level = verbose if isinstance(verbose, bool | np.bool_) else check_int("verbose", verbose, 0)
    return label if level else None


def check_generator(random_state: RandomStateLike) -> np.random.Generator:
    """A generator for ``random_state``. None draws from NumPy's global state, as in scikit-learn."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if random_state is None or isinstance(random_state, np.random.RandomState):
        draw = np.random.randint if random_state is None else random_state.randint
        return np.random.default_rng(draw(2**32, size=4, dtype=np.uint32))
    if isinstance(random_state, bool) or not isinstance(random_state, int | np.integer) or random_state < 0:
        raise ParameterTypeError(
            f"random_state must be a non-negative integer, a Generator, a RandomState or None, "
            f"got {random_state!r}."
        )
    return np.random.default_rng(random_state)


def draw_seed(random_state: RandomStateLike) -> int:
    """A 64-bit seed for the core's random streams."""
    return int(check_generator(random_state).integers(2**64, dtype=np.uint64))
