"""Isomap: classical scaling of the distances along a neighbour graph."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import check_is_fitted

from statblitz._base.parameters import check_choice, check_float, check_generator, check_int
from statblitz._base.typing import FloatArray, IntArray, Matrix, MatrixLike, RandomStateLike
from statblitz._geometry.arrays import read_rows, with_short_indices
from statblitz._geometry.graph import component_labels, symmetrized, warn_if_disconnected
from statblitz._geometry.neighbors import ALGORITHMS, Neighbors, as_matrix
from statblitz._input import check_matrix
from statblitz._numerics.chunks import chunks
from statblitz._numerics.large_squares import safe_threads
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import geometry as core
from statblitz.manifold._base import GraphEmbedding, center_in_place, choose_landmarks, scikit_learn_index
from statblitz.manifold._kernel_pca import KernelPCA

_NORMS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf}
_MOST_JOINED = 32


class Isomap(GraphEmbedding):
    """Coordinates that keep the distances along the data, with the interface of scikit-learn's ``Isomap``.

    It is kernel PCA of ``-D**2 / 2``, where D holds the lengths of the shortest paths in a neighbour graph.

    Parameters
    ----------
    n_neighbors : int or None, default=5
    radius : float, optional
        Link the rows within this distance. ``n_neighbors`` must then be None.
    n_components : int, default=2
    n_landmarks : int, optional
        Find paths only from this many random rows, and place the others by their distances to those. Time and
        memory are then linear in the rows. A few hundred suffice for a few components.
    tol, max_iter
        As in `KernelPCA`.
    metric : str or callable, default="minkowski"
        "minkowski", "euclidean", "manhattan", "chebyshev" or "precomputed"; or any other metric of
        scikit-learn's ``pairwise_distances``, for which the distances of all pairs are stored.
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict, optional
        Further arguments of the metric.
    random_state : int, Generator, RandomState or None
        Draws the landmarks.
    n_jobs : int, optional
    eigen_solver, path_method, neighbors_algorithm
        Hints that are not needed.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    dist_matrix_ : ndarray of shape (n_samples, n_samples) or (n_samples, n_landmarks)
        The lengths of the shortest paths.
    landmarks_ : ndarray
        The rows that the columns of ``dist_matrix_`` stand for.
    kernel_pca_ : KernelPCA
    nbrs_ : sklearn.neighbors.NearestNeighbors
        Built when it is asked for.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.manifold import Isomap
    >>> angle = np.linspace(0, 5, 100)
    >>> arc = np.column_stack([np.cos(angle), np.sin(angle)])
    >>> print(np.ptp(Isomap(n_components=1).fit_transform(arc)).round(1))
    5.0
    """

    #: The fitted rows, where the neighbours are found among distances that were computed from them.
    _rows: FloatArray | None = None

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = None,
        n_components: int = 2,
        n_landmarks: int | None = None,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        path_method: str = "auto",
        neighbors_algorithm: str = "auto",
        n_jobs: int | None = None,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.n_components = n_components
        self.n_landmarks = n_landmarks
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.path_method = path_method
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.random_state = random_state

    def _takes_pairs(self) -> bool:
        return self.metric == "precomputed"

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Embed the rows of X."""
        count = check_int("n_components", self.n_components, 1)
        check_choice("eigen_solver", self.eigen_solver, ("auto", "arpack", "dense"))
        check_choice("path_method", self.path_method, ("auto", "FW", "D"))
        check_choice("neighbors_algorithm", self.neighbors_algorithm, ALGORITHMS)
        if not (isinstance(self.metric, str) or callable(self.metric)):
            raise ValueError(f"metric must be a name or a function, got {self.metric!r}.")
        if not isinstance(self.metric_params, dict | None):
            raise ValueError(f"metric_params must be a dict or None, got {self.metric_params!r}.")
        with self._unchanged_on_failure():
            p = _NORMS.get(self.metric, self.p if self.p == np.inf else check_float("p", self.p, 1))
            if (self.radius is None) == (self.n_neighbors is None):
                raise ValueError("Give one of n_neighbors and radius, and set the other to None.")
            rng = check_generator(self.random_state)
            is_searched = self.metric in ("minkowski", *_NORMS) and not self.metric_params
            X, dtype = read_rows(
                self, X, reset=True, pairwise=self._takes_pairs(), sparse=is_searched and p == 2
            )
            n = m = X.shape[0]
            if self.n_landmarks is not None:
                m = min(n, check_int("n_landmarks", self.n_landmarks, count + 1))
            require_memory(
                8 * m * (n + m), f"Isomap with {n:,} x {m:,} distances", "Set n_landmarks to a few hundred."
            )

            self._rows = None if is_searched or self._takes_pairs() else X.copy()
            points = X.copy() if self._rows is None else self._distances(X)
            self._neighbors = Neighbors(points, self.n_jobs, p, precomputed=not is_searched)
            graph = self._links()
            labels = component_labels(symmetrized(graph, "shorter"))
            if labels.any():
                graph = _bridged(graph, labels, self._neighbors)
                warn_if_disconnected(labels, "They are joined at their closest rows.")
            self.landmarks_ = np.arange(n) if m == n else choose_landmarks(n, m, rng)
            with native_context(self.n_jobs) as context:
                self.dist_matrix_ = (
                    core.shortest_paths(graph, None, context)
                    if m == n
                    else _paths_to(self.landmarks_, graph, context)
                )

            pca = KernelPCA(
                count,
                kernel="precomputed",
                tol=self.tol,
                max_iter=self.max_iter,
                random_state=0,
                copy_X=False,
            )
            self.kernel_pca_ = pca.set_output(transform="default")._fit(self._landmark_kernel(), np.float64)
            pca.n_features_in_ = m
            if m == n:
                self.embedding_ = pca._coordinates().astype(dtype)
            else:
                parts = [pca._project(_kernel_of(self.dist_matrix_[rows])) for rows in chunks(n, m)]
                self.embedding_ = np.vstack(parts).astype(dtype)
        return self

    def _distances(self, X: FloatArray) -> FloatArray:
        """To the fitted rows, under a metric that `Neighbors` cannot search."""
        rows: Any = self._rows
        require_memory(
            16 * len(X) * len(rows), f"The distances under metric={self.metric!r}", "Use a Minkowski metric."
        )
        options = ({"p": self.p} if self.metric == "minkowski" else {}) | (self.metric_params or {})
        # These two would otherwise take their units from each batch of new rows.
        if self.metric == "seuclidean" and "V" not in options:
            options["V"] = rows.var(axis=0, ddof=1)
        if self.metric == "mahalanobis" and "VI" not in options:
            options["VI"] = np.linalg.inv(np.atleast_2d(np.cov(rows.T)))
        with safe_threads(len(X)):
            return check_matrix(pairwise_distances(X, rows, self.metric, **options), "The metric's matrix")

    def _links(self, queries: Matrix = None) -> Matrix:
        if self.n_neighbors is None:
            radius = np.inf if self.radius == np.inf else check_float("radius", self.radius, above=0)
            return self._neighbors.within(radius, queries)
        found = self._neighbors.nearest(check_int("n_neighbors", self.n_neighbors, 1), queries)
        return as_matrix(*found, len(self._neighbors))

    def _landmark_kernel(self) -> FloatArray:
        n, m = self.dist_matrix_.shape
        return _kernel_of(self.dist_matrix_ if m == n else self.dist_matrix_[self.landmarks_])

    def transform(self, X: MatrixLike) -> FloatArray:
        """Embed new rows, whose paths start with a step to a neighbour, or else to the nearest fitted row."""
        X, dtype = read_rows(self, X, reset=False, pairwise=self._takes_pairs(), sparse=self._rows is None)
        X = X if self._rows is None else self._distances(X)
        links, parts = self._links(X), []
        for rows in chunks(X.shape[0], len(self.landmarks_)):
            paths = np.empty((rows.stop - rows.start, len(self.landmarks_)))
            for i, path in enumerate(paths, rows.start):
                edges = slice(*links.indptr[i : i + 2])
                steps, vias = links.data[edges], links.indices[edges]
                if not vias.size:
                    (steps,), (vias,) = self._neighbors.nearest(1, X[i : i + 1])
                np.min(self.dist_matrix_[vias] + steps[:, None], axis=0, out=path)
            parts.append(self.kernel_pca_._project(_kernel_of(paths)))
        return np.vstack(parts).astype(dtype, copy=False)

    def gram_matrix(self) -> FloatArray:
        """``-H D**2 H / 2``, of the landmarks if there are any. Its kernel PCA is their embedding."""
        check_is_fitted(self)
        return center_in_place(self._landmark_kernel())

    def reconstruction_error(self) -> float:
        """The Frobenius norm of what the embedding leaves of `gram_matrix`, divided by its number of rows."""
        gram = self.gram_matrix()
        return float(
            np.sqrt(max(np.vdot(gram, gram) - np.sum(self.kernel_pca_.eigenvalues_**2), 0)) / len(gram)
        )

    @property
    def nbrs_(self) -> Any:
        if self._rows is None:
            return scikit_learn_index(self._neighbors, self.n_neighbors, self.radius)
        names = "n_neighbors", "radius", "metric", "p", "metric_params"
        return NearestNeighbors(**{name: getattr(self, name) for name in names}).fit(self._rows)


def _paths_to(landmarks: IntArray, graph: Matrix, context: Context) -> FloatArray:
    """Searches a copy in which linked vertices are close in memory, as a large graph fits in no cache."""
    edges, places = graph.tocoo(), np.argsort(reverse_cuthill_mckee(with_short_indices(graph)))
    local = sp.csr_array((edges.data, (places[edges.row], places[edges.col])), graph.shape)
    paths = core.shortest_paths(local, places[landmarks], context)
    for row in paths:
        row[:] = row[places]
    return paths.T


def _kernel_of(distances: FloatArray) -> FloatArray:
    kernel: FloatArray = np.empty(distances.shape)
    for rows in chunks(len(kernel), 16 * kernel.shape[1]):
        np.multiply(-0.5 * distances[rows], distances[rows], out=kernel[rows])
    return kernel


def _bridged(graph: Matrix, labels: IntArray, neighbors: Neighbors) -> Matrix:
    """Adds an edge between the closest rows of each two components, if one is among the largest."""
    points, edges = neighbors.points, graph.tocoo()
    if sp.issparse(points) and neighbors.precomputed:
        raise ValueError(
            f"The graph has {labels.max() + 1} connected components, and a sparse X lacks the distances that "
            "would join them. Raise n_neighbors, or pass all distances."
        )
    parts, left = [(edges.data, edges.row, edges.col)], np.arange(len(labels))
    for component in np.argsort(-np.bincount(labels), kind="stable")[: min(labels.max(), _MOST_JOINED)]:
        inside, left = left[labels[left] == component], left[labels[left] != component]
        queries = points[np.ix_(left, inside)] if neighbors.precomputed else points[left]
        search = Neighbors(points[inside], neighbors.n_jobs, neighbors.p, neighbors.precomputed)
        gaps, nearest = (found[:, 0] for found in search.nearest(1, queries))
        order = np.argsort(gaps, kind="stable")
        closest = order[np.unique(labels[left[order]], return_index=True)[1]]
        parts.append((gaps[closest], left[closest], inside[nearest[closest]]))
    lengths, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return sp.csr_array((lengths, (rows, columns)), graph.shape)
