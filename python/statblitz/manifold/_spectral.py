"""Embeddings by the eigenvectors of a random walk on a graph."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils.validation import check_is_fitted

from statblitz._base.parameters import check_choice, check_float, check_generator, check_int
from statblitz._base.typing import FloatArray, Matrix, MatrixLike, RandomStateLike
from statblitz._geometry.arrays import inverse, plus_diagonal, read_rows, scaled
from statblitz._geometry.graph import (
    AFFINITIES,
    Similarity,
    component_labels,
    degrees_of,
    is_pairwise,
    warn_if_disconnected,
    without_loops,
)
from statblitz._geometry.laplacian import eigen_tolerance, laplacian_eigenpairs
from statblitz._runtime.memory import require_memory
from statblitz.manifold._base import GraphEmbedding, check_components

_TOLERANCE = 1e-7


class _WalkEmbedding(GraphEmbedding):
    affinity: Any
    n_components: int
    random_state: RandomStateLike
    n_jobs: int | None
    _similarity: Similarity
    _masses: FloatArray | None = None

    def _takes_pairs(self) -> bool:
        return is_pairwise(self.affinity)

    def _eigenpairs(self, weights: Matrix, tol: float) -> tuple[FloatArray, FloatArray]:
        """Of ``I - D^-1 W``, without the constant vector."""
        count, rng = check_components(self.n_components, weights.shape[0]), check_generator(self.random_state)
        labels = component_labels(weights)
        warn_if_disconnected(labels, "The first coordinates only tell them apart.")
        values, vectors = laplacian_eigenpairs(
            weights, labels, count + 1, "random_walk", tol, rng, self.n_jobs
        )
        self._walk_values: FloatArray = 1 - values[1:]
        return values[1:], vectors[:, 1:]

    def transform(self, X: MatrixLike) -> FloatArray:
        """Embed new rows by Nystrom's formula: one step of the walk, divided by its eigenvalue.

        A row that equals a fitted one gets that row's coordinates. With a precomputed affinity, X holds the
        weights from the new rows to the fitted ones.
        """
        X, dtype = read_rows(self, X, reset=False, pairwise=self._takes_pairs(), sparse=True)
        growth = inverse(self._walk_values * (np.abs(self._walk_values) > 1e-10))
        coordinates = self._similarity.average(X, self.embedding_, self._masses) * growth
        new, fitted = self._similarity.twins(X)
        coordinates[new] = self.embedding_[fitted]
        return coordinates.astype(dtype, copy=False)


class SpectralEmbedding(_WalkEmbedding):
    """Laplacian eigenmaps, with the interface of scikit-learn's ``SpectralEmbedding``, and new rows.

    The coordinates solve ``(D - W) v = value * D v`` with ``v' D v = 1``, for the least values after the 0 of
    the constant vector. W holds the graph's weights without its loops, and D their sums.

    Parameters
    ----------
    n_components : int, default=2
    affinity : str or callable, default="nearest_neighbors"
        A graph of `statblitz.cluster.SpectralClustering`, or a function of X that returns the weights.
        `transform` calls such a function with the fitted rows and the new ones.
    gamma : float, optional
        Of "rbf"; ``1 / n_features`` by default.
    n_neighbors : int, optional
        It counts the row itself. The default is a tenth of the rows; pass 10 to 30 for large data.
    radius : float, default=1.0
    eigen_tol : float or "auto", default="auto"
        About the error of an eigenvector; "auto" is 1e-7.
    eigen_solver : {None, "arpack", "lobpcg", "amg"}
        A hint that is not needed: the shape of the graph picks the solver.
    random_state : int, Generator, RandomState or None
    n_jobs : int, optional

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    eigenvalues_ : ndarray of shape (n_components,)
    affinity_matrix_ : ndarray or sparse array of shape (n_samples, n_samples)
    n_neighbors_ : int
    gamma_ : float

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.manifold import SpectralEmbedding
    >>> angle = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    >>> ellipse = np.column_stack([2 * np.cos(angle), np.sin(angle)])
    >>> circle = SpectralEmbedding(n_neighbors=3).fit_transform(ellipse)
    >>> print(np.allclose(np.hypot(*circle.T), 0.1))
    True
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        affinity: str | Callable[..., Any] = "nearest_neighbors",
        gamma: float | None = None,
        random_state: RandomStateLike = None,
        eigen_solver: str | None = None,
        eigen_tol: float | str = "auto",
        n_neighbors: int | None = None,
        radius: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.affinity = affinity
        self.gamma = gamma
        self.random_state = random_state
        self.eigen_solver = eigen_solver
        self.eigen_tol = eigen_tol
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.n_jobs = n_jobs

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Embed the rows of X."""
        tol = eigen_tolerance(self.eigen_solver, self.eigen_tol, _TOLERANCE)
        with self._unchanged_on_failure():
            X, dtype = read_rows(self, X, reset=True, pairwise=self._takes_pairs(), sparse=True)
            self.n_neighbors_ = max(X.shape[0] // 10, 2) if self.n_neighbors is None else self.n_neighbors
            self._similarity = Similarity(
                _kind(self.affinity), self.n_neighbors_, self.radius, self.gamma, self.n_jobs
            )
            self.gamma_ = 1 / X.shape[1] if self.gamma is None else self.gamma
            self.affinity_matrix_ = without_loops(self._similarity.fit(X))
            self.eigenvalues_, vectors = self._eigenpairs(self.affinity_matrix_, tol)
            self.embedding_ = vectors.astype(dtype)
        return self


class DiffusionMap(_WalkEmbedding):
    """Coordinates whose distances are those between the laws of a random walk from each row.

    The walk is ``P = D^-1 W``, with the stationary law ``pi``. Coordinate k is ``value_k**t * psi_k``, where
    ``P psi_k = value_k psi_k`` and ``psi_k`` has variance 1 under ``pi``. With all ``n - 1`` coordinates, the
    squared distance between rows i and j is ``sum((P^t[i] - P^t[j])**2 / pi)``.

    Parameters
    ----------
    n_components : int, default=2
        The largest eigenvalues below that of the constant vector are kept.
    t : int, default=1
        The steps of the walk.
    alpha : float, default=0.0
        First divide each weight by both its ends' degrees to this power. At 1, a Gaussian graph's coordinates
        depend on the shape of the data and not on how densely it was sampled.
    affinity : str or callable, default="self_tuning"
        As in `SpectralEmbedding`, but the loops of "rbf" and of given weights are kept.
    n_neighbors : int, default=15
    gamma, radius, random_state, n_jobs
        As in `SpectralEmbedding`.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    eigenvalues_ : ndarray of shape (n_components,)
        Of P, largest first.
    transition_matrix_ : ndarray or sparse array of shape (n_samples, n_samples)
        P. A row without edges stays where it is.
    stationary_distribution_ : ndarray of shape (n_samples,)

    Examples
    --------
    >>> from statblitz.manifold import DiffusionMap
    >>> weights = [[1, 1, 0], [1, 1, 1], [0, 1, 1]]
    >>> DiffusionMap(affinity="precomputed").fit(weights).diffusion_distances()[0].round(3)
    array([0.   , 0.742, 1.323])
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        t: int = 1,
        alpha: float = 0.0,
        affinity: str | Callable[..., Any] = "self_tuning",
        n_neighbors: int = 15,
        gamma: float | None = None,
        radius: float = 1.0,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.t = t
        self.alpha = alpha
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.gamma = gamma
        self.radius = radius
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Embed the rows of X."""
        t, alpha = check_int("t", self.t, 0), check_float("alpha", self.alpha, 0, 1)
        with self._unchanged_on_failure():
            X, dtype = read_rows(self, X, reset=True, pairwise=self._takes_pairs(), sparse=True)
            self._similarity = Similarity(
                _kind(self.affinity), self.n_neighbors, self.radius, self.gamma, self.n_jobs
            )
            weights = self._similarity.fit(X)
            degrees = degrees_of(weights)
            if (is_stuck := degrees < 1e-300).any():
                weights = plus_diagonal(weights, is_stuck * (degrees.mean() or 1.0))
            self._masses = degrees_of(weights) ** -alpha
            weights = scaled(weights, self._masses, self._masses) if alpha else weights
            degrees = degrees_of(weights)
            vectors = self._eigenpairs(weights, _TOLERANCE)[1]
            self.eigenvalues_ = self._walk_values
            self.embedding_ = (vectors * np.sqrt(degrees.sum()) * self.eigenvalues_**t).astype(dtype)
            self.transition_matrix_ = scaled(weights, 1 / degrees, np.ones(len(degrees)))
            self.stationary_distribution_ = degrees / degrees.sum()
        return self

    def diffusion_distances(self, X: MatrixLike | None = None, Y: MatrixLike | None = None) -> FloatArray:
        """The distances between the rows of X and of Y, as far as the kept components carry them.

        X defaults to the fitted rows, and Y to X.
        """
        check_is_fitted(self)
        left = self.embedding_ if X is None else self.transform(X)
        right = left if Y is None else self.transform(Y)
        require_memory(8 * len(left) * len(right), "The matrix of distances", "Pass fewer rows as X or Y.")
        return cdist(left, right)


class _OneOrTwoSamples:
    """scikit-learn calls an affinity with X alone; new rows need both samples."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, X: Matrix, Y: Matrix) -> Matrix:
        return self.function(X) if X is Y else self.function(X, Y)


def _kind(affinity: Any) -> Any:
    return (
        _OneOrTwoSamples(affinity) if callable(affinity) else check_choice("affinity", affinity, AFFINITIES)
    )
