"""Paths of 50 alphas for likelihoods and groups. Dense columns are standardised."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from . import likelihood
from .linear import autoregressive


@dataclass
class Problem:
    X: Any
    #: For Cox's model, columns of times and events.
    y: np.ndarray
    family: str
    alphas: np.ndarray
    group_size: int = 1


def _with_path(X: Any, y: np.ndarray, family: str, smallest: float, group_size: int = 1) -> Problem:
    if family == "cox":
        order = np.argsort(y[:, 0])
        residual = y[:, 1].copy()
        residual[order] -= np.cumsum(y[order, 1] / np.arange(len(y), 0, -1))
    else:
        residual = y - y.mean()
    gradient = (X.T @ residual).reshape(-1, group_size) / len(y)
    largest = np.sqrt(np.mean(gradient**2, axis=1).max())
    return Problem(X, y, family, largest * np.geomspace(1, smallest, 50), group_size)


def _scores(X: Any, columns: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    scores = X[:, columns] @ rng.normal(size=len(columns))
    return spread * (scores - scores.mean()) / scores.std()


def _dense(n: float, p: float, correlation: float, k: int, spread: float, seed: int):
    X, rng = autoregressive(n, p, correlation, 1, 0.1, seed).X, np.random.default_rng(seed + 1)
    return X, _scores(X, rng.choice(X.shape[1], k, replace=False), spread, rng), rng


def logistic(seed: int = 0, scale: float = 1, n: int = 3000, p: int = 8000, k: int = 60) -> Problem:
    X, scores, rng = _dense(n, p * scale, 0.6, k, 3, seed)
    return _with_path(X, (scores > rng.logistic(size=n)).astype(float), "binomial", 0.03)


def tiny(seed: int = 0, scale: float = 1) -> Problem:
    return logistic(seed, 1, 100, 10, 3)


def spambase(seed: int = 0, scale: float = 1) -> Problem:
    X, y = likelihood.spambase()
    return _with_path(np.asfortranarray(X), y.astype(float), "binomial", 0.001)


def tf_idf(n: int, n_words: int, rng: np.random.Generator) -> Any:
    """Rows of 80 words that follow Zipf's law."""
    shares = 1 / np.arange(1, n_words + 1)
    words = rng.choice(n_words, 80 * n, p=shares / shares.sum())
    X = sp.csr_matrix((np.ones(len(words)), (np.arange(n).repeat(80), words)), (n, n_words))
    X.data *= 1 + np.log((1 + n) / (1 + np.bincount(X.indices)))[X.indices]
    return sp.csc_matrix(sp.diags(1 / sp.linalg.norm(X, axis=1)) @ X)


def text(seed: int = 0, scale: float = 1) -> Problem:
    """500 of the 5,000 commonest words matter."""
    rng = np.random.default_rng(seed)
    X = tf_idf(int(50_000 * scale), 100_000, rng)
    scores = _scores(X, rng.choice(5000, 500, replace=False), 3, rng)
    return _with_path(X, (scores > rng.logistic(size=len(scores))).astype(float), "binomial", 0.005)


def poisson(seed: int = 0, scale: float = 1) -> Problem:
    X, scores, rng = _dense(200_000 * scale, 100, 0.7, 20, 0.7, seed)
    return _with_path(X, rng.poisson(np.exp(scores)).astype(float), "poisson", 0.002)


def cox(seed: int = 0, scale: float = 1) -> Problem:
    X, scores, rng = _dense(5000, 2000 * scale, 0.5, 30, 1.5, seed)
    times, ends = rng.exponential(np.exp(-scores)), rng.exponential(size=len(X))
    ends *= np.quantile(times / ends, 0.7)
    return _with_path(X, np.column_stack([np.minimum(times, ends), times <= ends]), "cox", 0.03)


def groups(seed: int = 0, scale: float = 1) -> Problem:
    """Ten groups matter."""
    X, rng = autoregressive(1000, 20_000 * scale, 0.6, 1, 0.1, seed).X, np.random.default_rng(seed + 1)
    columns = 5 * rng.choice(X.shape[1] // 5, 10, replace=False)[:, None] + np.arange(5)
    return _with_path(
        X, _scores(X, columns.ravel(), 1, rng) + rng.normal(size=len(X)) / 3, "gaussian", 0.03, 5
    )
