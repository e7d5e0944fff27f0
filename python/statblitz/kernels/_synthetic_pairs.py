"""Random causal pairs, varied in the ways that measured variables are."""

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator

from statblitz._base.typing import FloatArray
from statblitz._gram.samples import standardize


def _standard(values: FloatArray) -> FloatArray:
    return standardize(values[:, None])[:, 0]


def _source(n: int, random: np.random.Generator) -> FloatArray:
    """Draws from a uniform law, a skewed one, or a mixture of one to five Gaussians."""
    kind = random.random()
    if kind < 0.5:
        uniform = kind < 0.2
        return _standard(random.random(n) if uniform else random.gamma(random.uniform(1, 10), size=n))
    count = random.integers(1, 6)
    parts = random.choice(count, n, p=random.dirichlet(np.full(count, 2.0)))
    means, deviations = random.normal(0, 2, count), np.abs(random.normal(1, 1, count)) + 0.1
    return _standard(random.normal(means[parts], deviations[parts]))


def _curve(x: FloatArray, random: np.random.Generator, monotone: bool) -> FloatArray:
    """A random spline of x with two to six knots."""
    knots = np.linspace(x.min(), x.max(), random.integers(2, 7))
    if monotone:
        return _standard(PchipInterpolator(knots, random.exponential(size=len(knots)).cumsum())(x))
    return _standard(CubicSpline(knots, random.normal(size=len(knots)))(x))


def _measured(values: FloatArray, random: np.random.Generator) -> FloatArray:
    """With either sign, and sometimes with error or rounded."""
    values = _standard(values) * random.choice([-1, 1])
    if random.random() < 0.3:
        values = values + random.normal(0, random.uniform(0, 0.2), len(values))
    return np.round(values * random.uniform(2, 10)) if random.random() < 0.2 else values


def synthetic_pair(random: np.random.Generator) -> FloatArray:
    """A cause and its effect, as two columns. The noise may be uneven, or be bent along with the signal."""
    n = int(random.integers(100, 1001))
    cause = _source(n, random)
    noise = _source(n, random) if random.random() < 0.5 else random.normal(size=n)
    if random.random() < 0.5:
        noise = noise * np.exp(0.5 * np.clip(_curve(cause, random, False), -3, 3))
    effect = _curve(cause, random, random.random() < 0.6) + random.uniform(0.05, 1.5) * noise
    if random.random() < 0.3:
        effect = _curve(effect, random, True)
    return np.column_stack([_measured(cause, random), _measured(effect, random)])
