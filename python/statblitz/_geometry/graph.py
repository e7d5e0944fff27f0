"""Similarity graphs: their weights, their components, and the links of new rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from statblitz._base.parameters import check_float, check_int
from statblitz._base.typing import FloatArray, IntArray, Matrix, MatrixLike
from statblitz._base.warnings import warn
from statblitz._geometry.arrays import (
    dense,
    inverse,
    is_symmetric,
    plus_diagonal,
    row_sums,
    scaled,
    submatrix,
)
from statblitz._geometry.neighbors import Neighbors, as_matrix
from statblitz._gram.functions import gram
from statblitz._gram.sparse_rows import sparse_kernel
from statblitz._gram.table import BY_NAME, Parameters
from statblitz._input import check_matrix
from statblitz._numerics.chunks import chunks
from statblitz._runtime.context import thread_count
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import geometry as core
from statblitz._storage import stored

BY_COUNT = ("nearest_neighbors", "mutual_neighbors", "self_tuning", "precomputed_nearest_neighbors")
AFFINITIES = (*BY_COUNT, "radius", "rbf", "precomputed")
_SCALE_NEIGHBOR = 7  # Zelnik-Manor and Perona's choice for the local scale


def is_pairwise(kind: Any) -> bool:
    return isinstance(kind, str) and kind.startswith("precomputed")


def check_weights(weights: MatrixLike, name: str, *, square: bool = True) -> Matrix:
    """Non-negative float64 weights; if ``square``, those of an undirected graph."""
    weights = check_matrix(weights, name, sparse="csr", order="C").astype(np.float64, copy=False)
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in data: the weights of a graph must be at least 0, unlike {name}."
        )
    weights = sp.csr_array(weights) if sp.issparse(weights) else weights
    if not square:
        return weights
    if weights.shape[0] != weights.shape[1]:
        raise ValueError(f"{name} must be square, but has shape {weights.shape}.")
    if not is_symmetric(weights):
        warn(f"{name} is not symmetric, so it is averaged with its transpose.")
    return (weights + weights.T) / 2


def without_loops(weights: Matrix) -> Matrix:
    """A dense matrix is changed in place."""
    if sp.issparse(weights):
        return weights - sp.csr_array(sp.diags(weights.diagonal())) if weights.diagonal().any() else weights
    np.fill_diagonal(weights, 0)
    return weights


def _square(arrays: core.Compressed) -> Matrix:
    values, indices, starts = arrays
    starts = starts.astype(np.int32) if len(values) < 2**31 else starts
    return sp.csr_array((values, indices, starts), (len(starts) - 1,) * 2)


def symmetrized(links: Matrix, join: str) -> Matrix:
    """Of a CSR matrix, under a `Join` of geometry/graph.hpp."""
    return _square(core.symmetrized(links, core.Join[join]))


def shifted_weights(
    weights: Matrix, scales: FloatArray, diagonal: FloatArray, vertices: IntArray | None = None
) -> Matrix:
    """``diag(diagonal) - diag(scales) @ weights @ diag(scales)``, on the increasing ``vertices``."""
    if sp.issparse(weights):
        kept = np.arange(len(scales)) if vertices is None else vertices
        return _square(core.shifted_weights(weights, scales, diagonal, kept))
    if vertices is not None and len(vertices) < len(scales):
        weights, scales, diagonal = (
            submatrix(weights, vertices, vertices),
            scales[vertices],
            diagonal[vertices],
        )
    return plus_diagonal(scaled(weights, -scales, scales), diagonal)


def component_labels(weights: Matrix) -> IntArray:
    """Numbers the components of a symmetric matrix from 0."""
    return core.components(weights)


def warn_if_disconnected(labels: IntArray, consequence: str) -> None:
    if len(sizes := np.bincount(labels)) > 1:
        lone = f", {count} of them single rows" if (count := (sizes == 1).sum()) else ""
        message = (
            f"The graph is not fully connected: it has {len(sizes)} connected components{lone}. "
            f"{consequence} More neighbours, a larger radius or a smaller gamma may connect it."
        )
        warn(message)


@stored("geometry.Similarity")
@dataclass
class Similarity:
    """A rule that weighs pairs of rows. ``n_neighbors`` counts a row itself, as in scikit-learn."""

    kind: str | Callable[[Matrix, Matrix], Matrix]
    n_neighbors: int
    radius: float
    gamma: float | None
    n_jobs: int | None

    def __post_init__(self) -> None:
        check_int("n_neighbors", self.n_neighbors, 1)
        check_float("radius", self.radius, above=0)
        if self.gamma is not None:
            check_float("gamma", self.gamma, above=0)
        thread_count(self.n_jobs)

    def fit(self, X: Matrix) -> Matrix:
        """The symmetric weights among the rows of X, in a new matrix. Neighbour graphs have no loops."""
        n = X.shape[0]
        if self.kind == "precomputed":
            return check_weights(X, "X")
        X = dense(X) if callable(self.kind) else X
        self.neighbors = Neighbors(X.copy(), self.n_jobs, precomputed=is_pairwise(self.kind))
        if callable(self.kind):
            return check_weights(self.kind(X, X), "The kernel's matrix")
        if self.kind == "rbf":
            require_memory(
                24 * n * n, f"A Gaussian graph of {n:,} rows", "Use a graph of nearest neighbours."
            )
            return self._gaussian(X) if sp.issparse(X) else gram(X, gamma=self.gamma)
        if self.kind == "radius":
            links = self.neighbors.within(self.radius)
            links.data[:] = 1
            return symmetrized(links, "either")
        if self.n_neighbors == 1:
            raise ValueError("n_neighbors counts the row itself, so it must be at least 2.")
        distances, indices = self.neighbors.nearest(self.n_neighbors - 1, exact=self.kind == "self_tuning")
        if self.kind == "self_tuning":
            scales = distances[:, :_SCALE_NEIGHBOR].max(axis=1)
            self.typical_scale = float(np.median(scales[scales > 0])) if scales.any() else 1.0
            self.scales = self._local_scales(distances)
            links = as_matrix(np.exp(-self._tuned_squares(distances, self.scales, indices)), indices, n)
            return symmetrized(links, "either")
        links = as_matrix(np.ones(indices.shape), indices, n)
        return symmetrized(links, "both" if self.kind == "mutual_neighbors" else "mean")

    def _gaussian(self, X: Matrix) -> FloatArray:
        points = self.neighbors.points
        if sp.issparse(points):
            return sparse_kernel(X, points, BY_NAME["rbf"], Parameters(self.gamma or 1 / X.shape[1]))
        return gram(dense(X), points, gamma=self.gamma)

    def _local_scales(self, distances: FloatArray) -> FloatArray:
        scales = distances[:, :_SCALE_NEIGHBOR].max(axis=1)
        return np.where(scales > 0, scales, self.typical_scale)

    def _tuned_squares(self, distances: FloatArray, scales: FloatArray, indices: IntArray) -> FloatArray:
        return distances / scales[:, None] * (distances / self.scales[indices])

    def _links(self, X: Matrix) -> Matrix:
        """The weights from new rows to the fitted ones, up to a factor for each new row."""
        if self.kind == "precomputed":
            return check_weights(X, "X", square=False)
        if callable(self.kind):
            return check_weights(
                self.kind(self.neighbors.points, dense(X)), "The kernel's matrix", square=False
            ).T
        if self.kind == "rbf":
            return self._gaussian(X)
        if self.kind == "radius":
            links = self.neighbors.within(self.radius, X)
            links.data[:] = 1
            return links
        distances, indices = self.neighbors.nearest(self.n_neighbors, X)
        weights = np.ones(indices.shape)
        if self.kind == "self_tuning":
            weights = np.exp(-self._tuned_squares(distances, self._local_scales(distances), indices))
        return as_matrix(weights, indices, len(self.neighbors))

    def average(self, X: Matrix, values: FloatArray, masses: FloatArray | None = None) -> FloatArray:
        """The mean of the fitted rows' ``values``, weighted by their links to each new row and by ``masses``.

        A row without links takes the value of the nearest fitted row, or the mean if only weights are known.
        """
        masses = np.ones(len(values)) if masses is None else masses
        table = np.column_stack([values * masses[:, None], masses])
        is_sparse = self.kind in (*BY_COUNT, "radius")
        parts = [slice(None)] if is_sparse else chunks(X.shape[0], len(values) / 8)
        sums = np.vstack([self._links(X[rows]) @ table for rows in parts])
        means = sums[:, :-1] * inverse(sums[:, -1:])
        if (lost := np.flatnonzero(sums[:, -1] < 1e-290)).size:
            known = self.kind != "precomputed"
            means[lost] = (
                values[self.neighbors.nearest(1, X[lost])[1][:, 0]] if known else values.mean(axis=0)
            )
        return means

    def twins(self, X: Matrix) -> tuple[IntArray, IntArray]:
        """The new rows that equal a fitted row, and those fitted rows."""
        if self.kind == "precomputed":
            return np.empty(0, np.intp), np.empty(0, np.intp)
        distances, indices = self.neighbors.nearest(1, X)
        return np.flatnonzero(distances == 0), indices[distances == 0]


def degrees_of(weights: Matrix) -> FloatArray:
    with np.errstate(over="ignore"):
        degrees = row_sums(weights)
        if not np.isfinite(degrees.sum()):
            raise ValueError("The sum of the graph's weights overflows. Rescale them.")
    return degrees
