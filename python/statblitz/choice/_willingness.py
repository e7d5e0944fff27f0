"""Willingness to pay: minus the ratio of two tastes."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from statblitz._base.coefficients import critical_value, estimate_table, two_sided
from statblitz._base.display import ResultTable
from statblitz._base.plotting import plot_intervals
from statblitz._base.results import Estimates
from statblitz._base.typing import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class WillingnessToPay(Estimates):
    """What one more unit of each attribute is worth, in units of the price, at the mean tastes.

    Attributes
    ----------
    terms : tuple of str
    estimate, stderr : ndarray of shape (n_terms,)
        The standard errors are by the delta method.
    price_variance : float
    price_covariances : ndarray of shape (n_terms,)
        The price taste's variance, and minus its covariance with each other taste, all over its square.
    df : float or ndarray of shape (n_terms,)

    Examples
    --------
    >>> from statblitz.choice import MultinomialLogit
    >>> from statblitz.datasets import make_choices
    >>> X, y, situation, person = make_choices([-1.0, 2.0], n_people=2000, random_state=0)
    >>> worth = MultinomialLogit().fit(X, y, situation=situation).willingness_to_pay(0)
    >>> worth.terms, worth.conf_int().round().tolist()
    (('x1',), [[2.0, 2.0]])
    """

    terms: tuple[str, ...]
    estimate: FloatArray
    stderr: FloatArray
    price_variance: float = field(repr=False)
    price_covariances: FloatArray = field(repr=False)
    df: float | FloatArray = field(default=np.inf, repr=False)

    def conf_int(self, level: float = 0.95) -> FloatArray:
        """Fieller's intervals, which are infinite if the price taste is not significant at this level."""
        square = (
            np.array([critical_value(level, df) for df in np.broadcast_to(self.df, len(self.terms))]) ** 2
        )
        unbounded = square * self.price_variance >= 1
        leading = np.where(unbounded, 1, 1 - square * self.price_variance)
        # The distances d from the estimate at which d^2 = square * (stderr^2 + 2 d tilt + d^2 price
        # variance).
        tilt = square * (self.estimate * self.price_variance - self.price_covariances)
        reach = np.sqrt(tilt**2 + leading * square * self.stderr**2)
        limits = self.estimate[:, None] + np.column_stack([tilt - reach, tilt + reach]) / leading[:, None]
        return np.where(unbounded[:, None], [-np.inf, np.inf], limits)

    def _table(self, level: float = 0.95) -> ResultTable:
        # Testing the coefficient against 0 is Fieller's test of a zero ratio, so it matches the intervals.
        own = self.stderr**2 + self.estimate * (
            2 * self.price_covariances - self.estimate * self.price_variance
        )
        tests = two_sided(self.estimate, np.sqrt(np.maximum(own, 0)), self.df)
        notes = ["Standard errors: delta method. Tests and intervals: Fieller's."]
        figures = self.estimate, self.stderr, tests, self.conf_int(level)
        return estimate_table({"term": self.terms}, *figures, level, notes=notes)

    def plot(self, *, level: float = 0.95, ax: "Axes | None" = None) -> "Axes":
        """Draw each estimate with its interval, which is dotted if it has no ends."""
        limits = self.conf_int(level)
        return plot_intervals(self.terms, self.estimate, limits, f"worth, {100 * level:g}% interval", ax)


def willingness_to_pay(
    terms: list[str], tastes: FloatArray, covariance: FloatArray, price: int, df: FloatArray
) -> WillingnessToPay:
    if tastes[price] == 0:
        raise ValueError(f"The taste for the price, {terms[price]!r}, is 0, so nothing can be valued in it.")
    others = np.arange(len(tastes)) != price
    relative, estimate = covariance / tastes[price] ** 2, -tastes[others] / tastes[price]
    variance, covariances = relative[price, price], -relative[price, others]
    stderr = np.sqrt(relative.diagonal()[others] - 2 * estimate * covariances + estimate**2 * variance)
    return WillingnessToPay(
        (*terms[:price], *terms[price + 1 :]),
        estimate,
        stderr,
        float(variance),
        covariances,
        np.minimum(df[others], df[price]),
    )
