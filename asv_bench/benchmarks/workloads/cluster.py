"""Data for k-means. Each workload is (X, start), and the number of clusters is len(start)."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from . import SHARED


def _with_start(X, k, rng):
    start = X[rng.choice(X.shape[0], k, replace=False)]
    return X, start.toarray() if sp.issparse(start) else start


def mixture(n, d, k, spread, seed, dtype=np.float32):
    """k Gaussians of unit variance whose means have the standard deviation ``spread``."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((int(n), d), dtype=dtype)
    X += (spread * rng.normal(size=(k, d))).astype(dtype)[rng.integers(k, size=len(X))]
    return _with_start(X, k, rng)


# In both, the Gaussians overlap so much that Lloyd's algorithm is far from converged after 30 iterations.
def low(seed=0, scale=1):
    return mixture(1_000_000 * scale, 8, 100, 1.5, seed)


def high(seed=0, scale=1):
    return mixture(100_000 * scale, 128, 500, 0.3, seed)


def separated(seed=0, scale=1):
    return mixture(100_000 * scale, 128, 500, 1.0, seed)


def seeding(seed=0, scale=1):
    return mixture(200_000 * scale, 32, 256, 1.0, seed)


def double(seed=0, scale=1):
    return mixture(200_000 * scale, 30, 20, 0.5, seed, np.float64)


def tiny(seed=0, scale=1):
    return mixture(100, 10, 8, 1.0, seed, np.float64)


def topics(n, d, n_topics, seed, dtype=np.float32):
    """Unit vectors, each a topic plus as much noise. As in real embeddings, a few directions vary most."""
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(d, d)))[0] * np.arange(1, d + 1)[:, None] ** -0.4
    rotation = rotation.astype(np.float32)
    means = rng.standard_normal((n_topics, d), dtype=np.float32)
    X = np.empty((int(n), d), dtype)
    for block in np.array_split(X, 1 + len(X) // 10_000):
        rows = means[rng.integers(n_topics, size=len(block))]
        rows = (rows + rng.standard_normal(block.shape, dtype=np.float32)) @ rotation
        block[:] = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return X


def embeddings(seed=0, scale=1):
    X = topics(150_000 * scale, 384, round(5000 * scale), seed)
    return _with_start(X, round(2048 * scale), np.random.default_rng(seed))


def few_embeddings(seed=0, scale=1):
    return _with_start(topics(20_000 * scale, 384, 200, seed), 100, np.random.default_rng(seed))


def few_columns(seed=0, scale=1):
    return mixture(20_000 * scale, 10, 20, 1.5, seed, np.float64)


def words(seed=0, scale=1):
    """The 50,257 token embeddings of DistilGPT2 (Hugging Face, Apache 2.0), which are downloaded once."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    try:
        path = hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    except OSError as error:
        raise FileNotFoundError(f"DistilGPT2 could not be downloaded: {error}") from error
    with safe_open(path, "np") as weights:
        return _with_start(weights.get_tensor("transformer.wte.weight"), 1024, np.random.default_rng(seed))


def sparse(seed=0, scale=1):
    """Rows like short documents: about 50 of 20,000 words, with unit norm."""
    rng = np.random.default_rng(seed)
    n, d, k, words = int(50_000 * scale), 20_000, 50, 50
    columns = (
        rng.zipf(1.2, (n, words)) + 400 * rng.integers(k, size=(n, 1)) * rng.integers(2, size=(n, words))
    ) % d
    X = sp.csr_matrix((rng.random(n * words), (np.arange(n).repeat(words), columns.ravel())), shape=(n, d))
    return _with_start(sp.csr_matrix(X.multiply(1 / np.sqrt(X.multiply(X).sum(axis=1)))), k, rng)


def _real(name, label, k, seed):
    table = pd.read_csv(SHARED / f"data/classification/{name}.csv.gz").drop(columns=label)
    return _with_start(np.ascontiguousarray(table, dtype=np.float32), k, np.random.default_rng(seed))


def letter(seed=0, scale=1):
    return _real("letter", "lettr", 26, seed)


def mnist(seed=0, scale=1):
    return _real("mnist_5k", "label", 50, seed)


def balls(seed=0, scale=1, separation=2.5):
    """Four unit balls in 10 dimensions, and their centres."""
    rng = np.random.default_rng(seed)
    n, centers = round(300 * scale), separation / np.sqrt(2) * np.eye(4, 10)
    X = rng.normal(size=(n, 10))
    X *= rng.random((n, 1)) ** 0.1 / np.linalg.norm(X, axis=1, keepdims=True)
    return X + centers[np.arange(n) % 4], centers


def overlapping_balls(seed=0, scale=1):
    """Too close for the relaxation to be tight, so that no certificate can cut the work short."""
    return balls(seed, scale, separation=1.2)
