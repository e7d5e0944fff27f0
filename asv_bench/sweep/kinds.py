"""The kinds of data. Each takes a random generator and a size, which is 1 or a tenth."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import OneHotEncoder, normalize

Generator = np.random.Generator


@dataclass
class Data:
    X: Any
    labels: Any
    response: Any

    def __getitem__(self, rows: slice) -> "Data":
        return Data(self.X[rows], self.labels[rows], self.response[rows])


def _with_outcomes(rng: Generator, X: Any, labels: Any, n_targets: int = 1) -> Data:
    """A response that is linear in the twenty largest columns. A fifth of its variance is noise."""
    squares = np.ravel((X.multiply(X) if sp.issparse(X) else X * X).sum(axis=0))
    signal = X[:, np.argsort(-squares)[:20]] @ rng.normal(size=(min(20, X.shape[1]), n_targets))
    response = 3 * (signal / signal.std(axis=0) + 0.5 * rng.normal(size=signal.shape))
    return Data(X, labels, (response[:, 0] if n_targets == 1 else response).astype(X.dtype))


def _table(rng: Generator, n: float, p: float, n_classes: int = 2, n_targets: int = 1) -> Data:
    """Overlapping classes, and columns that share five factors."""
    n, p = round(n), round(p)
    labels = rng.integers(n_classes, size=n)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 5)) @ rng.normal(size=(5, p)) / 3
    X += 2 * rng.normal(size=(n_classes, p))[labels] / p**0.5
    return _with_outcomes(rng, X, labels, n_targets)


def _counts(rng: Generator, n: float, n_words: int, length: int, n_topics: int) -> tuple[Any, Any]:
    """Documents whose words follow Zipf's law, but for a tenth that belong to their topic."""
    labels, rows = rng.integers(n_topics, size=round(n)), np.repeat(np.arange(round(n)), length)
    shares = 1 / np.arange(1, n_words + 1)
    words, topical = rng.choice(n_words, len(rows), p=shares / shares.sum()), rng.random(len(rows)) < 0.1
    words[topical] = 100 + 200 * labels[rows[topical]] + rng.integers(200, size=topical.sum())
    return sp.csr_matrix((np.ones(len(rows)), (rows, words)), (round(n), n_words)), labels


def tf_idf(rng: Generator, size: float) -> Data:
    counts, labels = _counts(rng, 8000 * size, 20_000, 80, 4)
    return _with_outcomes(rng, TfidfTransformer().fit_transform(counts), labels)


def hashed(rng: Generator, size: float) -> Data:
    counts, labels = _counts(rng, 20_000 * size, 50_000, 20, 2)
    places = rng.integers(2**17, size=50_000)
    hasher = sp.csr_matrix((rng.choice([-1.0, 1.0], 50_000), (np.arange(50_000), places)), (50_000, 2**17))
    return _with_outcomes(rng, normalize((counts @ hasher).sorted_indices()), labels)


def one_hot(rng: Generator, size: float) -> Data:
    levels = (rng.random((round(30_000 * size), 6)) ** 2 * [3, 5, 10, 30, 100, 300]).astype(int)
    X = OneHotEncoder().fit_transform(levels)
    scores = X @ rng.normal(size=X.shape[1])
    return _with_outcomes(rng, X, (scores + rng.logistic(size=len(scores)) > np.median(scores)).astype(int))


def embeddings(rng: Generator, size: float) -> Data:
    """Unit rows about a common direction, with a spectrum that falls as a power."""
    n, p = round(10_000 * size), 384
    labels = rng.integers(10, size=n)
    X = (rng.normal(size=(n, p)) + 0.2 * rng.normal(size=(10, p))[labels]) / np.arange(1, p + 1) ** 0.5
    return _with_outcomes(rng, normalize(X @ rng.normal(size=(p, p)) + rng.normal(size=p)), labels)


def unscaled(rng: Generator, size: float) -> Data:
    data = _table(rng, 20_000 * size, 30)
    data.X = (data.X + 3 * rng.random(30)) * np.logspace(-2, 3, 30)
    return data


def duplicated(rng: Generator, size: float) -> Data:
    data = _table(rng, 2000 * size, 30)
    rows = (len(data.X) * rng.random(10 * len(data.X)) ** 2).astype(int)
    return Data(data.X[rows], data.labels[rows], data.response[rows] + rng.normal(size=len(rows)))


def float32(rng: Generator, size: float) -> Data:
    data = _table(rng, 20_000 * size, 100)
    return Data(data.X.astype(np.float32), data.labels, data.response.astype(np.float32))


KINDS: dict[str, Callable[[Generator, float], Data]] = {
    "tall": lambda rng, size: _table(rng, 100_000 * size, 20),
    "wide": lambda rng, size: _table(rng, 300, 10_000 * size),
    "square": lambda rng, size: _table(rng, 1250 * size**0.5, 1000 * size**0.5),
    "tf-idf": tf_idf,
    "hashed": hashed,
    "one-hot": one_hot,
    "embeddings": embeddings,
    "many classes": lambda rng, size: _table(rng, 10_000 * size, 100, n_classes=50),
    "many targets": lambda rng, size: _table(rng, 3000, 100, n_targets=round(500 * size)),
    "unscaled": unscaled,
    "duplicated": duplicated,
    "float32": float32,
    "tiny": lambda rng, size: _table(rng, 1000 * size, 5),
}
