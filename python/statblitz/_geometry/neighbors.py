"""Exact neighbours: k-d trees in low dimension, and the core's distance engine in high.

A k-d tree is used when there are at least 8 * 4**d rows. The core's BoxTree finds up to 64 Euclidean
neighbours of its own points, and SciPy's tree answers the other searches. With fewer rows, float32 products
rule out most pairs, and their bounded rounding leaves a few candidates to float64. If the neighbours are a
fair share of the points, all products are taken in float64. Sparse points are indexed by column.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.spatial import cKDTree

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._geometry.arrays import in_form_of
from statblitz._numerics.centered import Centered
from statblitz._numerics.chunks import chunks
from statblitz._numerics.lapack import lapack
from statblitz._runtime.context import native_context, thread_count
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import geometry as core
from statblitz._storage import stored

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")
#: A row of a k-d tree costs about as much as so many entries of a matrix.
_ROW_SIZE = 20
_MOST_PRODUCTS = 2**22


def _in_tree(rows: int, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A call of SciPy's k-d tree, which never looks for Ctrl-C."""
    return lapack(_ROW_SIZE * rows, functools.partial(call, *args, **kwargs))


def as_matrix(values: FloatArray, indices: IntArray, n_columns: int) -> Matrix:
    """Row i holds ``values[i]`` in the columns ``indices[i]``."""
    n, count = indices.shape
    starts = np.arange(n + 1, dtype=np.int32 if indices.size < 2**31 else np.int64) * count
    return sp.csr_array((values.ravel(), indices.astype(np.int32).ravel(), starts), (n, n_columns))


@stored("geometry.Neighbors")
@dataclass
class Neighbors:
    """Searches among ``points``. Without queries it answers for those points, and none is its own neighbour.

    If ``precomputed``, a point or a query is its row of distances, of which a sparse one lists only some.
    """

    points: Matrix
    n_jobs: int | None = None
    p: float = 2
    precomputed: bool = False

    def __len__(self) -> int:
        return self.points.shape[0]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tree"}

    def _suits_tree(self) -> bool:
        """Not where it would visit most points, or where their squared distances may not fit in a float."""
        n, d = self.points.shape
        if sp.issparse(self.points):
            return False
        return self.p != 2 or (n >= 8 * 4**d and 1e-100 < max(map(np.ptp, self.points.T)) < 1e100)

    @functools.cached_property
    def _tree(self) -> Any:
        return _in_tree(len(self), cKDTree, self.points, balanced_tree=False) if self._suits_tree() else None

    def nearest(self, count: int, queries: Matrix = None, exact: bool = True) -> tuple[FloatArray, IntArray]:
        """The distances and indices of the ``count`` nearest points, in increasing order of distance.

        Unless ``exact``, the distances may have only six digits.
        """
        own = queries is None
        m = len(self) if own else queries.shape[0]
        if count > len(self) - own:
            raise ValueError(f"n_neighbors is too large for n_samples = {len(self)}; lower it.")
        require_memory(
            64 * m * count, f"A graph of {m:,} rows with {count:,} neighbours", "Lower n_neighbors."
        )
        if self.precomputed:
            return _least_entries(self._listed(queries), count, own)
        distances, indices = self._search(count + own, queries, exact)
        if not np.isfinite(distances[:, -1]).all():
            raise ValueError("The distances between rows are too large to square. Rescale the data.")
        if own:
            # Among duplicates a point need not come first, or at all; there the first takes its place.
            late = np.flatnonzero(indices[:, 0] != np.arange(m))
            indices[late] = np.where(indices[late] == late[:, None], indices[late, :1], indices[late])
        return distances[:, int(own) :], indices[:, int(own) :]

    def _rows(self, queries: Matrix) -> Matrix:
        if queries is None:
            return self.points
        return queries if self.precomputed else in_form_of(self.points, queries)

    def _products(self) -> FloatArray | None:
        """Of the points about their mean; None if those do not fit in a float."""
        with np.errstate(over="ignore", invalid="ignore"):
            products = Centered(self.points, self.points.mean(axis=0)).row_products()
            return products if 1e-100 < products.trace() < 1e200 else None

    def _compare_all(
        self, rows: Matrix, count: int, radius: float, context: Context, exact: bool = True
    ) -> core.NeighborLists:
        if sp.issparse(rows):
            return core.find_sparse_neighbors(self.points, rows, count, radius, exact, context)
        n, d = rows.shape
        # For each pair, screening halves the product but does both orders. It then pays for each candidate.
        is_whole = rows is self.points and n * n <= _MOST_PRODUCTS and count * (d + 200) > n * (2 + d / 200)
        if is_whole and (products := self._products()) is not None:
            return core.find_neighbors_by_products(rows, products, count, exact, context)
        return core.find_neighbors(self.points, rows, count, radius, context)

    def _search(self, count: int, queries: Matrix, exact: bool) -> tuple[FloatArray, IntArray]:
        rows = self._rows(queries)
        in_own_tree = (
            queries is None and self.p == 2 and count <= core.max_tree_neighbors and self._suits_tree()
        )
        is_many = queries is None and self.p == 2 and not in_own_tree and 20 * count > len(self)
        if in_own_tree or is_many or self._tree is None:
            with native_context(self.n_jobs) as context:
                lists = (
                    core.find_own_neighbors(rows, count, context)
                    if in_own_tree
                    else self._compare_all(rows, count, 0, context, exact)
                )
            return lists.distances.reshape(-1, count), lists.indices.reshape(-1, count)
        order = self._tree.indices if queries is None else np.arange(len(rows))  # nearby queries share cache
        distances, indices = np.empty((len(rows), count)), np.empty((len(rows), count), np.int32)
        workers = thread_count(self.n_jobs) if len(rows) > 1000 else 1
        ranks = range(1, count + 1)
        for part in chunks(len(rows), count * rows.shape[1]):
            found = _in_tree(len(rows), self._tree.query, rows[order[part]], ranks, p=self.p, workers=workers)
            distances[order[part]], indices[order[part]] = found
        return distances, indices

    def within(self, radius: float, queries: Matrix = None) -> Matrix:
        """The distances of at most ``radius``, in a sparse matrix that stores those of 0 too."""
        rows = self._rows(queries)
        m = rows.shape[0]
        if m * len(self) > 10**8 and m > 200 and not self.precomputed:
            edges = self.within(radius, rows[:: m // 100].copy()).nnz * m / 100
            require_memory(64 * edges, f"A graph of about {edges:,.0f} edges", "Lower radius.")
        if self.precomputed:
            rows = self._listed(queries)
            found = rows.tocoo() if sp.issparse(rows) else sp.coo_array(rows <= radius)
            i, j, lengths = found.row, found.col, found.data if sp.issparse(rows) else rows[rows <= radius]
        elif self._tree is None:
            with native_context(self.n_jobs) as context:
                lists = self._compare_all(rows, 0, radius, context)
            i, j, lengths = np.repeat(np.arange(m), np.diff(lists.starts)), lists.indices, lists.distances
        else:
            tree = self._tree if queries is None else _in_tree(m, cKDTree, rows)
            found = _in_tree(m, tree.sparse_distance_matrix, self._tree, radius, self.p, "ndarray")
            i, j, lengths = found["i"], found["j"], found["v"]
        kept = (lengths <= radius) & ((i != j) | (queries is not None))
        return sp.csr_array((lengths[kept], (i[kept], j[kept])), (m, len(self)))

    def _listed(self, queries: Matrix) -> Matrix:
        distances = self.points if queries is None else queries
        if distances.min() < 0:
            raise ValueError("Negative values in data: precomputed distances must be at least 0.")
        return distances


def _least_entries(distances: Matrix, count: int, skip_diagonal: bool) -> tuple[FloatArray, IntArray]:
    n = distances.shape[0]
    if sp.issparse(distances):
        entries = distances.tocoo()
        order = np.lexsort((entries.data, entries.row))
        order = order[(entries.row != entries.col)[order] | (not skip_diagonal)]
        counts = np.bincount(entries.row[order], minlength=n)
        if counts.min() < count:
            raise ValueError(
                f"Row {counts.argmin()} of X lists {counts.min()} distances to other rows, but {count} are "
                "needed. Lower n_neighbors."
            )
        chosen = order[(counts.cumsum() - counts)[:, None] + np.arange(count)]
        return entries.data[chosen], entries.col[chosen]
    indices = np.empty((n, count), np.intp)
    for rows in chunks(*distances.shape):
        part = distances[rows].copy()
        if skip_diagonal:
            np.fill_diagonal(part[:, rows], np.inf)
        least = part.argpartition(count - 1, axis=1)[:, :count]
        indices[rows] = np.take_along_axis(least, np.take_along_axis(part, least, 1).argsort(axis=1), 1)
    return np.take_along_axis(distances, indices, 1), indices
