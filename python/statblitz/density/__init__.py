"""Distributions on a finite set, of greatest likelihood or entropy under prior knowledge."""

from statblitz._storage import publish
from statblitz.density._constraints import expectation, probability, variance
from statblitz.density._finite import FiniteDistribution, maximum_entropy, maximum_likelihood

__all__ = [
    "FiniteDistribution",
    "expectation",
    "maximum_entropy",
    "maximum_likelihood",
    "probability",
    "variance",
]
publish(__name__)
