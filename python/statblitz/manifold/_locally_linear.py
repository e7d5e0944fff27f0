"""Locally linear embedding."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from statblitz._base.parameters import check_choice, check_float, check_generator, check_int
from statblitz._base.typing import FloatArray, Matrix, MatrixLike, RandomStateLike
from statblitz._geometry.arrays import dense, in_form_of, plus_diagonal, read_rows, with_fixed_signs
from statblitz._geometry.eigen import (
    largest_eigenpairs,
    leading_eigenpairs,
    smallest_eigenpairs,
    suits_direct,
)
from statblitz._geometry.graph import component_labels, symmetrized, warn_if_disconnected
from statblitz._geometry.neighbors import ALGORITHMS, Neighbors, as_matrix
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import geometry as core
from statblitz.manifold._alignment import modified_cost, neighborhoods, tangent_cost
from statblitz.manifold._base import GraphEmbedding, center_in_place, check_components, scikit_learn_index


class LocallyLinearEmbedding(GraphEmbedding):
    """Coordinates in which each row is the same mixture of its neighbours as it is in the data.

    With those mixtures as the rows of W, the embedding is the eigenvectors of ``M = (I - W)' (I - W)`` that
    follow the constant one. The interface is that of scikit-learn's ``LocallyLinearEmbedding``.

    Parameters
    ----------
    n_neighbors : int, default=5
    n_components : int, default=2
    reg : float, default=1e-3
        A ridge penalty on each mixture, relative to the trace of its neighbours' Gram matrix.
    tol : float, default=1e-6
        The relative residual at which an eigenvector is accepted.
    method : {"standard", "modified", "ltsa", "hessian"}, default="standard"
        "modified" keeps several mixtures for each row. "ltsa" aligns the neighbourhoods' tangent planes, and
        so does "hessian", as in scikit-learn. They change M, and need more neighbours than components.
    random_state : int, Generator, RandomState or None
    n_jobs : int, optional
    eigen_solver, max_iter, hessian_tol, modified_tol, neighbors_algorithm
        Hints that are not needed.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        Columns of mean 0 and norm 1.
    reconstruction_error_ : float
        The sum of their eigenvalues.
    weights_ : sparse array of shape (n_samples, n_samples)
        W.
    nbrs_ : sklearn.neighbors.NearestNeighbors
        Built when it is asked for.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.manifold import LocallyLinearEmbedding
    >>> angle = np.linspace(0, 5, 100)
    >>> arc = np.column_stack([np.cos(angle), np.sin(angle)])
    >>> line = LocallyLinearEmbedding(n_neighbors=2, n_components=1).fit_transform(arc)
    >>> print(abs(np.corrcoef(line[:, 0], angle)[0, 1]) > 0.99)
    True
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        n_components: int = 2,
        reg: float = 1e-3,
        eigen_solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 100,
        method: str = "standard",
        hessian_tol: float = 1e-4,
        modified_tol: float = 1e-12,
        neighbors_algorithm: str = "auto",
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.reg = reg
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.method = method
        self.hessian_tol = hessian_tol
        self.modified_tol = modified_tol
        self.neighbors_algorithm = neighbors_algorithm
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Embed the rows of X."""
        check_int("n_neighbors", self.n_neighbors, 1)
        check_int("max_iter", self.max_iter, 1)
        for name in ("reg", "tol", "hessian_tol", "modified_tol"):
            check_float(name, getattr(self, name), 0)
        check_choice("eigen_solver", self.eigen_solver, ("auto", "arpack", "dense"))
        check_choice("method", self.method, ("standard", "modified", "ltsa", "hessian"))
        check_choice("neighbors_algorithm", self.neighbors_algorithm, ALGORITHMS)
        rng = check_generator(self.random_state)
        with self._unchanged_on_failure():
            X, dtype = read_rows(self, X, reset=True, sparse=True)
            count = check_components(self.n_components, X.shape[0])

            self._neighbors = Neighbors(X.copy(), self.n_jobs)
            self.weights_ = self._mixtures(None)
            cost = self._cost()
            links = abs(self.weights_ if self.method == "standard" else cost)
            labels = component_labels(symmetrized(links, "either"))
            warn_if_disconnected(labels, "The first coordinates only tell them apart.")
            values, vectors = smallest_eigenpairs(
                cost,
                count + 1,
                labels,
                np.ones(X.shape[0]),
                tol=self.tol,
                rng=rng,
                n_jobs=self.n_jobs,
                factor_first=True,
            ).checked()
            self.embedding_ = with_fixed_signs(vectors[:, 1:]).astype(dtype)
            self.reconstruction_error_ = float(values.sum())
        return self

    def _mixtures(self, queries: Matrix) -> Matrix:
        """For each query, the weights of sum 1 on its neighbours that rebuild it best."""
        points, indices = self._neighbors.points, self._neighbors.nearest(self.n_neighbors, queries, False)[1]
        rows, ridge = points if queries is None else in_form_of(points, queries), max(self.reg, 1e-14)
        with native_context(self.n_jobs) as context:
            if not sp.issparse(points):
                return as_matrix(
                    core.mixture_weights(points, rows, indices, ridge, context), indices, len(points)
                )
            weights = np.empty(indices.shape)
            for part, offsets in neighborhoods(points, rows, indices):
                m, k, width = offsets.shape
                local = offsets.reshape(m * k, width), np.zeros((m, width)), np.arange(m * k).reshape(m, k)
                weights[part] = core.mixture_weights(*local, ridge, context)
        return as_matrix(weights, indices, points.shape[0])

    def _cost(self) -> Matrix:
        if self.method == "standard":
            residuals = plus_diagonal(-self.weights_, 1.0)
            return sp.csr_array(residuals.T @ residuals)
        points, k, dimension = self._neighbors.points, self.n_neighbors, self.n_components
        if k < (least := dimension + (self.method != "modified") * 2):
            raise ValueError(f"method={self.method!r} needs n_neighbors of at least {least}, got {k}.")
        require_memory(48 * points.shape[0] * (k + 1) ** 2, f"method={self.method!r}", "Lower n_neighbors.")
        indices, mixtures = self.weights_.indices.reshape(-1, k), self.weights_.data.reshape(-1, k)
        if self.method == "modified":
            return modified_cost(points, indices, dimension, mixtures)
        return tangent_cost(points, indices, dimension)

    def transform(self, X: MatrixLike) -> FloatArray:
        """Embed new rows as mixtures of their nearest fitted rows."""
        X, dtype = read_rows(self, X, reset=False, sparse=True)
        return (self._mixtures(X) @ self.embedding_).astype(dtype, copy=False)

    def gram_matrix(self) -> FloatArray:
        """``H (c I - M) H``, with c the largest eigenvalue of M. Its kernel PCA gives the embedding."""
        check_is_fitted(self)
        cost, n = self._cost(), len(self.embedding_)
        gram = dense(-cost)
        if suits_direct(n, 1):
            largest = leading_eigenpairs(-gram, 1)
        else:
            largest = largest_eigenpairs(cost.dot, n, 1, 1e-8, 1000, np.random.default_rng(0))
        return center_in_place(plus_diagonal(gram, largest.checked()[0][0]))

    @property
    def nbrs_(self) -> Any:
        return scikit_learn_index(self._neighbors, self.n_neighbors)
