"""Maximum likelihood and maximum entropy on a finite set."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr

from statblitz._base.display import ResultTable
from statblitz._base.parameters import check_type
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray
from statblitz._input import as_array, check_vector
from statblitz.density._constraints import Constraint, Quantity
from statblitz.density._program import Program


@dataclass(frozen=True, repr=False, eq=False)
class FiniteDistribution(Result):
    """A distribution on a finite set.

    Attributes
    ----------
    values : ndarray of shape (n_outcomes, ...)
    probabilities : ndarray of shape (n_outcomes,)
    entropy : float
        In nats.

    Examples
    --------
    >>> from statblitz.density import maximum_entropy, variance
    >>> round(maximum_entropy([0, 1]).evaluate(variance()), 6)
    0.25
    """

    values: NDArray[Any]
    probabilities: FloatArray
    entropy: float

    def evaluate(self, quantity: Quantity) -> float:
        """The value of an :func:`expectation`, a :func:`probability` or a :func:`variance`."""
        check_type("quantity", quantity, Quantity, "an expectation, a probability or a variance")
        statistic, given = quantity.terms(self.values)
        if not given.any():
            raise ValueError("The given event holds for no outcome.")
        mean = np.average(statistic, weights=self.probabilities * given)
        return float(self.probabilities @ (statistic - mean) ** 2 if quantity.kind == "variance" else mean)

    def _table(self) -> ResultTable:
        parts = self.values.reshape(len(self.values), -1).T
        columns = {"value" + f"_{k}" * (self.values.ndim > 1): part for k, part in enumerate(parts)}
        return ResultTable(
            columns | {"probability": self.probabilities}, [f"Entropy {self.entropy:.5g} nats"]
        )


def _check_values(values: ArrayLike) -> NDArray[Any]:
    outcomes = as_array(values, "values").copy()
    if outcomes.ndim == 0 or not len(outcomes):
        raise ValueError("values must list at least one outcome.")
    # Statistics such as x**4 must not overflow in a narrow type.
    return (
        outcomes.astype(np.float64 if outcomes.dtype.kind == "f" else np.int64)
        if outcomes.dtype.kind in "iuf"
        else outcomes
    )


def _fit(
    values: NDArray[Any], constraints: Iterable[Constraint], frequencies: FloatArray | None
) -> FiniteDistribution:
    listed = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    checked = [item for item in listed if isinstance(item, Constraint)]
    if len(checked) < len(listed):
        raise TypeError("constraints must hold comparisons, such as [expectation() == 4.5].")
    program = Program(values, checked)
    p = program.solve(frequencies)
    if p is not None and (frequencies is None or (p >= 1e-9 * frequencies).all()):
        return FiniteDistribution(values, p, float(entr(p).sum()))
    if program.is_feasible():
        raise ValueError(
            "The constraints leave almost no room, and no optimum was found."
            if frequencies is None
            else "The constraints leave no probability, or almost none, for an outcome that was observed."
        )
    culprits = list(range(len(checked)))
    for k in range(len(checked)):
        if not Program(values, [checked[j] for j in culprits if j != k]).is_feasible():
            culprits.remove(k)
    named = "; ".join(f"constraints[{k}]: {checked[k]}" for k in culprits)
    raise ValueError(f"The constraints are contradictory. No distribution on these values satisfies {named}.")


def maximum_entropy(values: ArrayLike, constraints: Iterable[Constraint] = ()) -> FiniteDistribution:
    """The distribution of greatest entropy among those that satisfy the constraints.

    Parameters
    ----------
    values : array of shape (n_outcomes, ...)
        The outcomes: numbers, labels or rows.
    constraints : list
        Comparisons of :func:`expectation`, :func:`probability` and :func:`variance` with numbers. If they
        contradict each other, a ValueError names a minimal set of them that does.

    Examples
    --------
    >>> from statblitz.density import expectation, maximum_entropy
    >>> maximum_entropy(range(1, 7), [expectation() == 4.5]).probabilities.round(3)
    array([0.054, 0.079, 0.114, 0.165, 0.24 , 0.347])
    """
    return _fit(_check_values(values), constraints, None)


def maximum_likelihood(
    values: ArrayLike, counts: ArrayLike, constraints: Iterable[Constraint] = ()
) -> FiniteDistribution:
    """The distribution under which the counts are likeliest, among those that satisfy the constraints.

    Where that leaves a choice among outcomes never observed, the result is in the middle of the choices.

    Parameters
    ----------
    counts : array of shape (n_outcomes,)
        How often each outcome was observed.
    values, constraints
        As in :func:`maximum_entropy`.

    Examples
    --------
    >>> from statblitz.density import maximum_likelihood, probability
    >>> known = [probability(lambda x: x == "c") >= 0.2]
    >>> maximum_likelihood(["a", "b", "c"], [3, 1, 0], known).probabilities.round(3)
    array([0.6, 0.2, 0.2])
    """
    outcomes = _check_values(values)
    observed = check_vector(counts, "counts", len(outcomes))
    if observed.min() < 0 or not observed.any():
        raise ValueError("counts must not be negative, nor all zero.")
    return _fit(outcomes, constraints, observed / observed.sum())
