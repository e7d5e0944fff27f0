"""k-means over a range of k, to choose it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from statblitz._base.display import ResultTable
from statblitz._base.parameters import check_generator, check_int, check_type, draw_seed
from statblitz._base.plotting import get_axes
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._geometry.points import Points, Start, is_cosine, warn_if_clusters_are_missing
from statblitz._input import check_matrix
from statblitz._runtime.context import native_context
from statblitz.cluster._seeding import seed_plusplus
from statblitz.cluster._silhouette import silhouettes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_ITER, _TOL = 300, 1e-4


@dataclass(frozen=True, repr=False, eq=False)
class KMeansScan(Result):
    """What `scan_kmeans` found, with one entry for each k.

    Attributes
    ----------
    n_clusters : ndarray
        In increasing order.
    inertia : ndarray
    silhouette : ndarray
        The mean silhouette, or NaN where there is one cluster or one for each row.
    centers : dict
        Maps each k to its centres. ``KMeans(k, init=scan.centers[k]).fit(X)`` gives that model.
    best_n_clusters : int or None
        The k of the highest silhouette.

    Examples
    --------
    >>> from statblitz.cluster import scan_kmeans
    >>> scan_kmeans([[0], [2], [10], [12]], [1, 2], random_state=0).inertia.tolist()
    [104.0, 4.0]
    """

    n_clusters: IntArray
    inertia: FloatArray
    silhouette: FloatArray
    centers: dict[int, FloatArray] = field(repr=False)
    best_n_clusters: int | None

    def _table(self) -> ResultTable:
        columns = {"n_clusters": self.n_clusters, "inertia": self.inertia, "silhouette": self.silhouette}
        return ResultTable(columns, notes=[self._scalar_line()])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The inertia against k, and the silhouette on a second scale at the right."""
        ax = get_axes(ax)
        right = ax.twinx()
        for axes, name, style in ((ax, "inertia", "C0o-"), (right, "silhouette", "C1s--")):
            axes.plot(self.n_clusters, getattr(self, name), style, markersize=4)
            axes.set_ylabel(name, color=style[:2])
        if self.best_n_clusters is not None:
            ax.axvline(self.best_n_clusters, color="0.5", linestyle=":")
        ax.set_xlabel("number of clusters")
        ax.locator_params(axis="x", integer=True)
        return ax


def scan_kmeans(
    X: MatrixLike,
    n_clusters: Iterable[int] = (2, 3, 4, 5, 6, 7, 8, 9, 10),
    *,
    metric: str = "euclidean",
    sample_size: int | None = 10_000,
    random_state: RandomStateLike = None,
) -> KMeansScan:
    """Fit k-means for each k, and measure its inertia and silhouette.

    Each fit starts from the centres of the one before, with more drawn as in greedy k-means++. So the inertia
    never rises with k.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_clusters : iterable of int, default=(2, ..., 10)
    metric : {"euclidean", "cosine"}, default="euclidean"
        As in `KMeans`, and also that of the silhouette.
    sample_size : int or None, default=10000
        The most rows in the silhouette. They are the same for every k.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    KMeansScan

    Examples
    --------
    >>> from statblitz.cluster import scan_kmeans
    >>> from statblitz.datasets import make_subgaussian_mixture
    >>> X, _ = make_subgaussian_mixture(600, 5, n_clusters=4, separation=10, random_state=0)
    >>> scan_kmeans(X, range(2, 9), random_state=0).best_n_clusters
    4
    """
    cosine, rng = is_cosine(metric), check_generator(random_state)
    matrix = check_matrix(X, sparse="csr", order="C", narrow=True)
    n = matrix.shape[0]
    check_type("n_clusters", n_clusters, Iterable, "a range or a list of integers")
    counts = sorted({check_int("n_clusters", k, 1, n) for k in n_clusters})
    if not counts:
        raise ValueError("n_clusters must hold at least one number.")
    size = n if sample_size is None else check_int("sample_size", sample_size, 3)
    rows = np.sort(rng.choice(n, size, replace=False)) if size < n else slice(None)
    sample = matrix[rows]
    points = Points(matrix, cosine=cosine)
    points.require_room_for(counts[-1])

    centers: dict[int, FloatArray] = {}
    inertia, silhouette = np.full((2, len(counts)), np.nan)
    for number, k in enumerate(counts):
        with native_context() as context:
            if number == 0:
                start = seed_plusplus(points, k, rng, context)
            else:
                earlier = centers[counts[number - 1]]
                seeds = points.native.batched_plusplus(k, earlier, draw_seed(rng), context)
                start = Start(np.vstack([earlier, points.rows(seeds.rows)]), seeds.labels)
            fit = points.lloyd([start], _MAX_ITER, _TOL, context)
            labels = points.all_labels(fit.labels, fit.centers, context)[rows]
        centers[k], inertia[number] = fit.centers, points.inertia(fit)
        if 1 < len(np.unique(labels)) < len(labels):
            silhouette[number] = silhouettes(sample, labels, metric).mean(dtype=np.float64)
    warn_if_clusters_are_missing(fit.n_occupied, counts[-1])
    best = None if np.isnan(silhouette).all() else counts[np.nanargmax(silhouette)]
    return KMeansScan(np.array(counts), inertia, silhouette, centers, best)
