"""PCA, the weights of HashingVectorizer, and the reference of DriftDetector."""

import functools
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from statblitz._numerics.chunks import chunks
from statblitz._numerics.moments import Moments
from statblitz._numerics.partitions import Shard, add
from statblitz.distributed import _shares
from statblitz.distributed._partitions import Partitions
from statblitz.distributed._regression import SurrogateData
from statblitz.hashing import HashingVectorizer
from statblitz.kernels import DriftDetector
from statblitz.manifold import PCA

_MOST_COLUMNS, _CELL_BYTES = 4096, 40


def _moments(shard: Shard) -> Moments:
    X = shard.matrix("csr")
    blocks = (
        X[rows].toarray() if sp.issparse(X) else X[rows] for rows in chunks(X.shape[0], min(X.shape[1], 256))
    )
    return functools.reduce(Moments.merge, (Moments.of(block, np.ones(len(block))) for block in blocks))


def fit_pca(model: PCA, data: Partitions) -> PCA:
    rng = model._check_options()
    if (p := data.read_columns(model)) > _MOST_COLUMNS:
        raise ValueError(f"A distributed PCA takes up to {_MOST_COLUMNS:,} columns, but X has {p:,}.")
    moments = data.reduce(_moments, Moments.merge).checked()
    rows = SurrogateData.of([moments._replace(mean=np.zeros(p))], 0)
    # Rows of zeros change nothing, and leave room for every component.
    X = np.pad(rows.X * np.sqrt(rows.weights)[:, None], ((0, max(p + 1 - len(rows.X), 0)), (0, 0)))
    model._fit(X, round(moments.weight), rng)
    model.mean_ = moments.mean
    return model


def _frequencies(shard: Shard, model: HashingVectorizer) -> tuple[Any, int]:
    own = clone(model).fit(shard.X)
    return sp.csr_array(own._frequencies[None]), own._n_documents


def fit_vectorizer(model: HashingVectorizer, data: Partitions) -> HashingVectorizer:
    model.fit(data.first())
    if model.use_idf:
        counts, model._n_documents = data.reduce(_frequencies, add, clone(model))
        model._frequencies = counts.toarray()[0]
    return model


def fit_detector(model: DriftDetector, data: Partitions) -> DriftDetector:
    """The reference is all rows, or as large a random sample as a worker holds."""
    return _shares.fit_one_share(model, data, _shares.Size.of(data).shares(_CELL_BYTES * data.width), 0)
