"""Quantities of an unknown distribution, which comparison with a number turns into constraints."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from statblitz._base.parameters import check_float
from statblitz._base.typing import FloatArray
from statblitz._input import check_vector
from statblitz._storage import stored

#: A function of the array of outcomes, or its value at each outcome.
Statistic = Callable[[Any], Any] | Any


def _evaluate(statistic: Statistic, values: NDArray[Any], name: str) -> FloatArray:
    result = values if statistic is None else statistic(values) if callable(statistic) else statistic
    return check_vector(result, name, len(values))


def _indicator(event: Statistic, values: NDArray[Any], name: str) -> FloatArray:
    marks = _evaluate(event, values, name)
    if not np.isin(marks, (0, 1)).all():
        raise ValueError(f"{name} must be True or False for each outcome, such as lambda x: x < 0.")
    return marks


@stored("density.Quantity")
@dataclass(frozen=True, eq=False)
class Quantity:
    kind: str
    statistic: Statistic
    given: Statistic = None

    __array_ufunc__ = None  # so that a NumPy number on the left defers to the comparisons below

    def between(self, lower: float, upper: float) -> "Constraint":
        """Bounds on both sides."""
        return Constraint(self, check_float("lower", lower), check_float("upper", upper, lower))

    def __le__(self, bound: float) -> "Constraint":
        return Constraint(self, -math.inf, check_float("The bound", bound))

    def __ge__(self, bound: float) -> "Constraint":
        return Constraint(self, check_float("The bound", bound), math.inf)

    def __eq__(self, value: Any) -> "Constraint":  # type: ignore[override]
        return self.between(value, value)

    def terms(self, values: NDArray[Any]) -> tuple[FloatArray, FloatArray]:
        """The statistic at each outcome, and 1 where the condition holds."""
        is_event = self.kind == "probability"
        statistic = (
            _indicator(self.statistic, values, "event")
            if is_event
            else _evaluate(self.statistic, values, "statistic")
        )
        given = np.ones(len(values)) if self.given is None else _indicator(self.given, values, "given")
        return statistic, given


@stored("density.Constraint")
@dataclass(frozen=True, eq=False)
class Constraint:
    quantity: Quantity
    lower: float
    upper: float

    def __post_init__(self) -> None:
        if self.quantity.kind == "variance" and self.upper < math.inf:
            raise ValueError(
                "A variance takes only a lower bound, since an upper one is not convex. "
                "If the mean m is known, "
                "bound expectation(lambda x: (x - m)**2)."
            )

    def __bool__(self) -> NoReturn:
        raise TypeError("A chained comparison would lose one bound; write quantity.between(lower, upper).")

    def __repr__(self) -> str:
        return f"{self.quantity.kind} in [{self.lower:g}, {self.upper:g}]"


def expectation(statistic: Statistic = None, *, given: Statistic = None) -> Quantity:
    """The mean of a statistic, to constrain with ``==``, ``<=``, ``>=`` or ``.between(lower, upper)``.

    Parameters
    ----------
    statistic : callable or array, optional
        A function of the array of outcomes, or its values; by default the outcome itself.
    given : callable or array of bool, optional
        An event to condition on. The constraint also holds if that event gets probability 0.

    Examples
    --------
    >>> from statblitz.density import expectation
    >>> expectation(lambda x: x**2) <= 0.6
    expectation in [-inf, 0.6]
    """
    return Quantity("expectation", statistic, given)


def probability(event: Statistic, *, given: Statistic = None) -> Quantity:
    """The probability of an event, which is the :func:`expectation` of its indicator.

    Examples
    --------
    >>> from statblitz.density import probability
    >>> probability(lambda x: x == 6, given=lambda x: x > 3).between(0.5, 0.7)
    probability in [0.5, 0.7]
    """
    return Quantity("probability", event, given)


def variance(statistic: Statistic = None) -> Quantity:
    """The variance of a statistic, by default the outcome itself, to bound from below with ``>=``.

    Examples
    --------
    >>> from statblitz.density import variance
    >>> variance() >= 4
    variance in [4, inf]
    """
    return Quantity("variance", statistic)
