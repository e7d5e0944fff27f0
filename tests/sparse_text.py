"""Sparse rows like those of text."""

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize


def documents(n=150, n_words=400, n_topics=3, length=12, seed=0):
    """Unit rows with unequal values, so that no two distances tie, and their topics."""
    rng = np.random.default_rng(seed)
    topics, rows = np.arange(n) % n_topics, np.repeat(np.arange(n), length)
    words = (n_words * rng.random(len(rows)) ** 4).astype(int)
    is_topical = rng.random(len(rows)) < 0.4
    words[is_topical] = 20 + 15 * topics[rows[is_topical]] + rng.integers(15, size=is_topical.sum())
    return normalize(sp.csr_matrix((0.5 + rng.random(len(rows)), (rows, words)), (n, n_words))), topics
