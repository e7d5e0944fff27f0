"""Spectral clustering."""

import functools
from typing import Any, Self

import numpy as np
import scipy.linalg
from sklearn.base import ClusterMixin
from sklearn.metrics.pairwise import kernel_metrics, pairwise_kernels

from statblitz._base.estimator import Estimator
from statblitz._base.idle import refuse_idle
from statblitz._base.parameters import check_choice, check_float, check_generator, check_int, progress_label
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._geometry.arrays import inverse, read_rows
from statblitz._geometry.graph import (
    AFFINITIES,
    Similarity,
    component_labels,
    is_pairwise,
    warn_if_disconnected,
    without_loops,
)
from statblitz._geometry.laplacian import LAPLACIANS, eigen_tolerance, laplacian_eigenpairs
from statblitz.cluster._kmeans import KMeans


class SpectralClustering(ClusterMixin, Estimator):
    """k-means on the first eigenvectors of a graph's Laplacian, with the interface of scikit-learn's.

    Parameters
    ----------
    n_clusters : int or "eigengap", default=8
        "eigengap" takes the k from 2 to ``max_clusters`` after which the eigenvalues rise most.
    affinity : str or callable, default="rbf"
        The weight between two rows at the distance r:

        - "rbf": ``exp(-gamma r**2)``, which stores all pairs
        - "nearest_neighbors": 1 if each is among the other's ``n_neighbors``, and 1/2 if only one is
        - "mutual_neighbors": 1 if each is among the other's ``n_neighbors``
        - "self_tuning": ``exp(-r**2 / (s s'))`` if either is among the other's ``n_neighbors``, where s is a
          row's distance to its seventh neighbour, or to its last
        - "radius": 1 if ``r <= radius``
        - "precomputed": X holds the weights
        - "precomputed_nearest_neighbors": X holds the distances
        - another kernel of scikit-learn's ``pairwise_kernels``, or a function of two rows
    laplacian : {"random_walk", "symmetric", "unnormalized"}, default="random_walk"
        ``I - D^-1 W`` relaxes `normalized_cut`, and ``D - W`` relaxes `ratio_cut`. The eigenvectors of the
        symmetric ``I - D^-1/2 W D^-1/2`` are scaled to rows of norm 1.
    n_neighbors : int, default=10
        It counts the row itself, but no row is linked to itself.
    gamma, radius : float, default=1.0
    degree, coef0, kernel_params
        Arguments of the other kernels.
    n_components : int, optional
        The eigenvectors to use; as many as there are clusters by default.
    max_clusters : int, default=10
    assign_labels : {"kmeans", "cluster_qr", "discretize"}, default="kmeans"
        The last two rotate the eigenvectors towards indicators, at once or by iteration, without a seed.
    n_init : int, default=10
        The starts of k-means.
    eigen_tol : float or "auto", default="auto"
        About the error of an eigenvector; "auto" is 1e-3.
    eigen_solver : {None, "arpack", "lobpcg", "amg"}
        A hint that is not needed: the shape of the graph picks the solver.
    random_state : int, Generator, RandomState or None
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    n_clusters_ : int
    affinity_matrix_ : ndarray or sparse array of shape (n_samples, n_samples)
        W, with a diagonal of 0.
    eigenvalues_ : ndarray
        The Laplacian's least; ``max_clusters + 1`` of them with "eigengap".
    embedding_ : ndarray of shape (n_samples, n_components)
        The rows that were clustered.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from statblitz.cluster import SpectralClustering
    >>> X, ring = make_circles(400, factor=0.4, noise=0.04, random_state=0)
    >>> labels = SpectralClustering(2, affinity="nearest_neighbors").fit_predict(X)
    >>> len(set(zip(labels, ring)))
    2
    """

    _needs_one_unit = True

    def __init__(
        self,
        n_clusters: int | str = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: RandomStateLike = None,
        n_init: int = 10,
        gamma: float = 1.0,
        affinity: Any = "rbf",
        n_neighbors: int = 10,
        radius: float = 1.0,
        laplacian: str = "random_walk",
        max_clusters: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.eigen_solver = eigen_solver
        self.n_components = n_components
        self.random_state = random_state
        self.n_init = n_init
        self.gamma = gamma
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.laplacian = laplacian
        self.max_clusters = max_clusters
        self.eigen_tol = eigen_tol
        self.assign_labels = assign_labels
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Cluster the rows of X, or the vertices of the graph X."""
        similarity = Similarity(self._kind(), self.n_neighbors, self.radius, self.gamma, self.n_jobs)
        check_choice("laplacian", self.laplacian, LAPLACIANS)
        check_choice("assign_labels", self.assign_labels, ("kmeans", "cluster_qr", "discretize"))
        check_int("n_init", self.n_init, 1)
        refuse_idle(self, f"n_clusters={self.n_clusters!r}", max_clusters=isinstance(self.n_clusters, str))
        progress_label(self.verbose, "")
        tol = eigen_tolerance(self.eigen_solver, self.eigen_tol, 1e-3)
        rng = check_generator(self.random_state)
        with self._unchanged_on_failure():
            X = read_rows(self, X, reset=True, pairwise=is_pairwise(self.affinity), sparse=True)[0]
            n = X.shape[0]
            k, count = 0, min(check_int("max_clusters", self.max_clusters, 2) + 1, n)
            if not (isinstance(self.n_clusters, str) and self.n_clusters == "eigengap"):
                k = count = check_int("n_clusters", self.n_clusters, 1, n)
            used = None if self.n_components is None else check_int("n_components", self.n_components, 1, n)

            weights = self.affinity_matrix_ = without_loops(similarity.fit(X))
            components = component_labels(weights)
            count = max(count, used or 0)
            values, vectors = laplacian_eigenpairs(
                weights, components, count, self.laplacian, tol, rng, self.n_jobs
            )
            k = k or _eigengap(values[: self.max_clusters + 1])
            sizes = np.bincount(components)
            if len(sizes) != k or sizes.min() < max(2, n / k / 100):
                warn_if_disconnected(
                    components, "The clusters may only reflect these, and a single row's is arbitrary."
                )
            self.eigenvalues_, self.n_clusters_, self.embedding_ = values, k, vectors[:, : used or k]
            if self.laplacian == "symmetric":
                self.embedding_ = _unit_rows(self.embedding_)
            if self.assign_labels == "kmeans":
                means = KMeans(k, n_init=self.n_init, random_state=rng, verbose=self.verbose)
                self.labels_ = means.fit(self.embedding_).labels_
            else:
                self.labels_ = _rotated_labels(
                    self.embedding_, 30 if self.assign_labels == "discretize" else 0
                )
        return self

    def _kind(self) -> Any:
        options = {"degree": check_float("degree", self.degree, 0), "coef0": check_float("coef0", self.coef0)}
        if not isinstance(self.kernel_params, dict | None):
            raise ValueError(f"kernel_params must be a dict or None, got {self.kernel_params!r}.")
        if callable(self.affinity):
            return functools.partial(pairwise_kernels, metric=self.affinity, **(self.kernel_params or {}))
        if check_choice("affinity", self.affinity, sorted({*AFFINITIES, *kernel_metrics()})) in AFFINITIES:
            return self.affinity
        return functools.partial(
            pairwise_kernels, metric=self.affinity, filter_params=True, gamma=self.gamma, **options
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = is_pairwise(self.affinity)
        return tags


def _eigengap(values: FloatArray) -> int:
    """The k >= 2 with the largest gap after it; the largest such k, so that many components give the most."""
    gaps = np.diff(values[1:])
    return len(gaps) + 1 - int(gaps[::-1].argmax()) if gaps.size else len(values)


def _unit_rows(vectors: FloatArray) -> FloatArray:
    return vectors * inverse(np.linalg.norm(vectors, axis=1))[:, None]


def _rotated_labels(vectors: FloatArray, n_iter: int) -> IntArray:
    """Damle, Minden and Ying's rotation to the pivots of a QR factorisation, then Yu and Shi's iteration."""
    k = vectors.shape[1]
    pivots = scipy.linalg.qr(vectors.T, mode="r", pivoting=True)[1][:k]
    labels = np.abs(vectors @ scipy.linalg.polar(vectors[pivots].T)[0]).argmax(axis=1)
    directions = _unit_rows(vectors * inverse(np.linalg.norm(vectors, axis=0)))
    for _ in range(n_iter):
        sums = np.array([np.bincount(labels, column, k) for column in directions.T])
        previous, labels = labels, (directions @ scipy.linalg.polar(sums)[0]).argmax(axis=1)
        if (labels == previous).all():
            break
    return labels
