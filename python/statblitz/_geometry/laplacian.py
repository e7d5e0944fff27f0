"""The Laplacians of a graph, and the embedding by their first eigenvectors."""

from typing import Any

import numpy as np

from statblitz._base.parameters import check_choice, check_float
from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._geometry.arrays import inverse, with_fixed_signs
from statblitz._geometry.eigen import smallest_eigenpairs
from statblitz._geometry.graph import degrees_of, shifted_weights

LAPLACIANS = ("random_walk", "symmetric", "unnormalized")


def laplacian_matrix(weights: Matrix, degrees: FloatArray, normalized: bool) -> Matrix:
    """``D - W``, or ``I - D^-1/2 W D^-1/2``, in which a vertex without edges has eigenvalue 1."""
    ones = np.ones(len(degrees))
    return shifted_weights(
        weights, inverse(np.sqrt(degrees)) if normalized else ones, ones if normalized else degrees
    )


def eigen_tolerance(eigen_solver: Any, eigen_tol: Any, default: float) -> float:
    check_choice("eigen_solver", eigen_solver, (None, "arpack", "lobpcg", "amg"))
    if isinstance(eigen_tol, str) and eigen_tol == "auto":
        return default
    return max(check_float("eigen_tol", eigen_tol, 0), 1e-10)


def laplacian_eigenpairs(
    weights: Matrix,
    components: IntArray,
    count: int,
    laplacian: str,
    tol: float,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[FloatArray, FloatArray]:
    """The ``count`` least eigenvalues and their vectors; those of the random walk have ``v' D v = 1``."""
    degrees, normalized = degrees_of(weights), laplacian != "unnormalized"
    roots = np.sqrt(degrees) if normalized else np.ones(len(degrees))
    matrix = laplacian_matrix(weights, degrees, normalized)
    values, vectors = smallest_eigenpairs(
        matrix, count, components, roots, bound=2 if normalized else None, tol=tol, rng=rng, n_jobs=n_jobs
    ).checked()
    if normalized:
        # At an outlier of tiny degree the solver's error exceeds the entry, and dividing by the root would
        # blow it up. The eigenvalue equation gives the entry from the neighbours' instead.
        weak = np.flatnonzero(degrees < 1e-6 * degrees.max())
        unresolved = (np.abs(vectors[weak]) < 1e-5) & (np.abs(1 - values) > 1e-3) & (values > 0)
        vectors = vectors * inverse(roots)[:, None]
        vectors[weak] = np.where(unresolved, 0, vectors[weak])
        for _ in range(3 if unresolved.any() else 0):
            means = weights[weak] @ vectors * inverse(degrees[weak])[:, None]
            vectors[weak] = np.where(unresolved, means * inverse(1 - values), vectors[weak])
    return values, with_fixed_signs(vectors * roots[:, None] if laplacian == "symmetric" else vectors)
