"""The kinds of data on which every test and interval is tried.

Each departs from the plain one in a single way, and has a known truth. The column ``idle`` is independent of
the others and moves neither the outcome's centre nor the treatment, so its true coefficient is always 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, ndtr

Array = NDArray[Any]
_RATING_CUTS = np.array([-2.6, -1.8, -1.0, -0.2])


@dataclass(frozen=True)
class Sample:
    """Covariates and a treatment, with the law of an outcome given them.

    The outcome is drawn around ``signal + shift``. ``y`` has no shift, so the treatment does nothing to it.
    """

    X: pd.DataFrame
    latent: Array  # the numeric columns before they were given their units
    signal: Array
    propensity: Array
    treated: Array
    groups: Array | None
    draw: Callable[[Array], Array]
    expect: Callable[[Array], Array]

    def __len__(self) -> int:
        return len(self.X)

    def respond(self, shift: Array | float = 0.0) -> Array:
        """A new outcome, independent of all others given X."""
        return self.draw(self.signal + shift)

    def mean(self, shift: Array | float = 0.0) -> Array:
        """The expectation of ``respond(shift)`` given X."""
        return self.expect(self.signal + shift)

    @cached_property
    def y(self) -> Array:
        return self.respond()

    @cached_property
    def numbers(self) -> pd.DataFrame:
        """X with indicators in place of text, for methods that take numbers alone."""
        return pd.get_dummies(self.X, drop_first=True, dtype=float)

    @cached_property
    def standard(self) -> Array:
        """The four numeric columns on a unit scale, from which an entry may build an effect."""
        columns = self.X[["a", "b", "c", "idle"]].to_numpy(float)
        return (columns - columns.mean(axis=0)) / columns.std(axis=0)


GRID = {
    "plain": "300 rows of four normal columns; a linear mean, normal noise, a coin for the treatment",
    "uneven": "the noise's spread is exp(`idle` / 2), and half as large again under treatment",
    "heavy": "noise with Student's t on 3 degrees of freedom, and columns with 5",
    "units": "a skewed income, a timestamp and a column of millionths; the outcome is in thousands",
    "text": "three more columns of text, with 2, 5 and 12 unequally common levels",
    "ties": "whole-number columns, and ratings from 1 to 5 of which half are fives",
    "rare": "an outcome of 0 or 1 with about 4% events, and a fifth of the rows treated",
    "small": "40 rows",
    "clusters": "20 clusters of unequal size that share noise and `idle`; 5 whole clusters are treated",
    "overlap": "a fifth of the propensities are beyond 0.05 or 0.95",
    "steps": "the mean jumps by 3 standard deviations of the noise, and the propensity with it",
    "confounded": "ten columns, of which five drive both the outcome and the treatment, linearly",
}


def _covariates(kind: str, n: int, rng: np.random.Generator) -> Array:
    shape = n, 10 if kind == "confounded" else 4
    if kind == "heavy":
        return rng.standard_t(5, shape) * 0.6**0.5
    return np.round(rng.normal(size=shape)) if kind == "ties" else rng.normal(size=shape)


def _recorded(kind: str, Z: Array) -> pd.DataFrame:
    X = pd.DataFrame(Z, columns=["a", "b", "c", "idle", *"defghi"][: Z.shape[1]])
    if kind == "units":
        return X.assign(a=1.7e9 + 1e6 * X.a, b=1e-6 * X.b, c=np.exp(10.5 + 0.6 * X.c), idle=50 + 10 * X.idle)
    return X


def _law(
    kind: str, spread: Array, groups: Array | None, rng: np.random.Generator
) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
    """How an outcome is drawn around a centre, and its expectation there."""
    n = len(spread)
    if kind == "rare":
        return lambda m: 1.0 * (rng.random(n) < expit(m - 3.6)), lambda m: expit(m - 3.6)
    if kind == "ties":
        return (
            lambda m: 1.0 + np.searchsorted(_RATING_CUTS, m + rng.normal(size=n)),
            lambda m: 1.0 + ndtr(m[:, None] - _RATING_CUTS).sum(axis=1),
        )

    def noise() -> Array:
        if groups is not None:
            return (rng.normal(size=n) + rng.normal(size=groups.max() + 1)[groups]) / 2**0.5
        return rng.standard_t(3, n) / 3**0.5 if kind == "heavy" else spread * rng.normal(size=n)

    unit = 1000.0 if kind == "units" else 1.0
    return lambda m: unit * (m + noise()), lambda m: unit * m


def draw(kind: str, rng: np.random.Generator, n: int | None = None) -> Sample:
    """A sample of one kind of the grid. ``n`` overrides its number of rows."""
    n = n or (40 if kind == "small" else 300)
    Z, groups = _covariates(kind, n, rng), None
    if kind == "clusters":
        groups = np.sort(np.r_[:20, rng.choice(20, n - 20, p=np.linspace(1, 4, 20) / 50)])
        Z[:, 3] = (Z[:, 3] + rng.normal(size=20)[groups]) / 2**0.5
    X, signal, propensity = _recorded(kind, Z), 0.8 * Z[:, 0] + 0.5 * Z[:, 1], np.full(n, 0.5)
    if kind == "text":
        for name, size in {"sex": 2, "site": 5, "job": 12}.items():
            shares = 1 / np.arange(1, size + 1)
            codes = rng.choice(size, n, p=shares / shares.sum())
            X[name], signal = np.char.add(name, codes.astype(str)), signal + 0.6 * (codes % 2)
        propensity = np.where(X.sex == "sex0", 0.35, 0.65)
    elif kind in ("rare", "clusters"):
        propensity[:] = 0.2 if kind == "rare" else 0.25
    elif kind == "overlap":
        propensity = expit(2.3 * Z[:, 0])
    elif kind == "steps":
        signal, propensity = 3.0 * (Z[:, 0] > 0) + 0.5 * Z[:, 1], np.where(Z[:, 0] > 0, 0.7, 0.3)
    elif kind == "confounded":
        signal = Z[:, [0, 1, 2, 4, 5]].sum(axis=1)
        propensity = expit(signal / 2)
    treated = rng.random(n) < propensity if groups is None else (rng.permutation(20) < 5)[groups]
    spread = np.exp(Z[:, 3] / 2) * (1 + treated / 2) if kind == "uneven" else np.ones(n)
    return Sample(X, Z, signal, propensity, treated, groups, *_law(kind, spread, groups, rng))
