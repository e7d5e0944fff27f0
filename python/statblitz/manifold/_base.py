"""What the embeddings share."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.neighbors import NearestNeighbors

from statblitz._base.estimator import Estimator
from statblitz._base.parameters import check_choice, check_int
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._geometry.neighbors import Neighbors


class Embedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A map of rows to a few coordinates, computed in float64 and returned in the type of the input."""

    _needs_one_unit = True

    def _takes_pairs(self) -> bool:
        return False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._takes_pairs()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class GraphEmbedding(Embedding):
    """An embedding that is found for the fitted rows, and then extended to others."""

    embedding_: FloatArray

    def fit_transform(self, X: MatrixLike, y: Any = None) -> FloatArray:
        """Fit, and return a copy of ``embedding_``."""
        return self.fit(X).embedding_.copy()

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]


def check_components(n_components: Any, n_samples: int) -> int:
    """The constant vector takes one of the n dimensions."""
    count = check_int("n_components", n_components, 1)
    if count >= n_samples:
        raise ValueError(f"n_components must be below n_samples = {n_samples}, got {count}.")
    return count


def check_iterated_power(iterated_power: Any) -> None:
    if isinstance(iterated_power, str):
        check_choice("iterated_power", iterated_power, ("auto",))
    else:
        check_int("iterated_power", iterated_power, 0)


def center_in_place(gram: FloatArray) -> FloatArray:
    """H K H, for a symmetric K."""
    means = gram.mean(axis=0)
    gram -= means
    gram -= (means - means.mean())[:, None]
    return gram


def choose_landmarks(n: int, count: int, rng: np.random.Generator) -> Any:
    return np.sort(rng.choice(n, min(count, n), replace=False))


def scikit_learn_index(neighbors: Neighbors, n_neighbors: int | None, radius: float | None = None) -> Any:
    metric = "precomputed" if neighbors.precomputed else "minkowski"
    index = NearestNeighbors(n_neighbors=n_neighbors, radius=radius, metric=metric, p=neighbors.p)
    return index.fit(neighbors.points)
