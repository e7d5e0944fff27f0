"""Curves and wide tables for the smoothing family."""

from typing import NamedTuple

import numpy as np

from . import SHARED, linear

CURVES = {
    "doppler": lambda x: np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05)),
    "heavisine": lambda x: 4 * np.sin(4 * np.pi * x) - np.sign(x - 0.3) - np.sign(0.72 - x),
    "sine": lambda x: np.sin(4 * np.pi * x),
}


def curve(seed=0, scale=1, name="sine", n=10_000):
    """Evenly spaced x, a signal of standard deviation 7, and that signal with unit noise."""
    n = int(n * scale)
    x = np.arange(1, n + 1) / n
    signal = 7 * CURVES[name](x) / CURVES[name](x).std()
    return x, signal + np.random.default_rng(seed).normal(size=n), signal


def additive(seed=0, scale=1, n=1000, p=5000):
    """Four of the columns matter (Meier, van de Geer and Buehlmann 2009, example 1)."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2.5, 2.5, (n, max(4, int(p * scale))))
    return X, -np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + X[:, 2] + np.exp(-X[:, 3]) + rng.normal(size=n)


class Curves(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    n_bands: int  # for the first columns


def curves(seed=0, scale=1, n=2000, p=12):
    X, y = additive(seed, 1, int(n * scale) + 5000, p)
    return Curves(X[5000:], y[5000:], X[:5000], y[:5000], 4)


def diabetes(seed=0, scale=1):
    """A quarter of the rows are held out."""
    from sklearn.datasets import load_diabetes

    X, y = load_diabetes(return_X_y=True)
    test, train = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 4])
    return Curves(X[train], y[train], X[test], y[test], 10)


def riboflavin(seed=0, scale=1):
    problem = linear.riboflavin()
    return problem.X, problem.y


def mcycle(seed=0, scale=1):
    """The mean at each distinct time, since SciPy takes no ties."""
    times, accel = np.loadtxt(SHARED / "data/smoothing/mcycle.csv", delimiter=",", skiprows=1, unpack=True)
    x, inverse = np.unique(times, return_inverse=True)
    y = np.bincount(inverse, accel) / np.bincount(inverse)
    return x, y, y
