"""Sparse regression problems. Dense ones are standardised, so that every peer solves the same one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from . import SHARED


@dataclass
class Problem:
    X: Any
    y: np.ndarray
    alphas: np.ndarray
    k: int = 0


def _with_path(X: Any, y: np.ndarray, smallest: float, k: int = 0) -> Problem:
    y = (y - y.mean()) / y.std()
    return Problem(X, y, np.abs(X.T @ y).max() / len(y) * np.geomspace(1, smallest, 100), k)


def _response(X: Any, k: int, rng: np.random.Generator) -> np.ndarray:
    """k normal coefficients, and noise with a third of the signal's standard deviation."""
    coef = np.zeros(X.shape[1])
    coef[rng.choice(len(coef), k, replace=False)] = rng.normal(size=k)
    signal = X @ coef
    return signal + signal.std() / 3 * rng.normal(size=len(signal))


def autoregressive(n: float, p: float, correlation: float, k: int, smallest: float, seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(int(p), int(n)))
    for j, column in enumerate(columns):
        if j:
            column[:] = correlation * columns[j - 1] + np.sqrt(1 - correlation**2) * column
        column[:] = (column - column.mean()) / column.std()
    return _with_path(columns.T, _response(columns.T, k, rng), smallest, k)


def wide(seed: int = 0, scale: float = 1) -> Problem:
    return autoregressive(1000, 20_000 * scale, 0.6, 50, 0.02, seed)


def tall(seed: int = 0, scale: float = 1) -> Problem:
    return autoregressive(100_000 * scale, 500, 0.9, 50, 0.001, seed)


def tiny(seed: int = 0, scale: float = 1) -> Problem:
    return autoregressive(100, 10, 0.5, 3, 0.001, seed)


def subset(seed: int = 0, scale: float = 1) -> Problem:
    return autoregressive(1000, 10_000 * scale, 0.8, 40, 0.02, seed)


def sparse(seed: int = 0, scale: float = 1) -> Problem:
    """The columns' counts are log-normal, and their norms equal."""
    rng = np.random.default_rng(seed)
    n, p, entries = 20_000, int(100_000 * scale), int(3_000_000 * scale)
    shares = rng.lognormal(size=p)
    positions = rng.integers(n, size=entries, dtype=np.int32), rng.choice(p, entries, p=shares / shares.sum())
    X = sp.csc_matrix((rng.normal(size=entries), positions), shape=(n, p))
    X.data /= np.repeat(sp.linalg.norm(X, axis=0), np.diff(X.indptr))
    return _with_path(X, _response(X, 1000, rng), 0.02)


def folds(seed: int = 0, scale: float = 1) -> Problem:
    return autoregressive(2000, 5000 * scale, 0.7, 50, 0.01, seed)


def riboflavin(seed: int = 0, scale: float = 1) -> Problem:
    import pandas as pd

    table = pd.read_csv(SHARED / "data/regression/riboflavin.csv.gz")
    y, X = table.pop("y").to_numpy(), np.asfortranarray(table)
    return _with_path((X - X.mean(axis=0)) / X.std(axis=0), y, 0.01, 10)
