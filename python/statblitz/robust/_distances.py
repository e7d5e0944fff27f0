"""Distances that show leverage points, because those do not sway them."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import chdtri

from statblitz._base.typing import FloatArray
from statblitz._numerics.lapack import lapack
from statblitz._numerics.triangles import qr_triangle
from statblitz._statblitz import Context
from statblitz.robust._sample import Sample


def robust_distances(
    X: FloatArray, seed: int, context: Context, n_starts: int = 500
) -> tuple[FloatArray, float]:
    """Distances under the reweighted minimum covariance determinant, and their 97.5% point for normal rows.

    Dummies and other columns that are half one value are left out, since a clean half would be constant in
    them.
    """
    X = X[:, [np.unique(column, return_counts=True)[1].max() < len(X) / 2 for column in X.T]]
    if not X.shape[1]:
        return np.zeros(len(X)), 0.0
    sample = Sample(X, np.zeros(len(X)), True)
    points, q = sample.design[1:].T, sample.p - 1
    cutoff = chdtri(q, 0.025)

    def calibrated(squares: FloatArray) -> FloatArray:
        return squares * chdtri(q, 0.5) / np.median(squares)

    kept = np.ones(len(X), bool)
    half = (sample.n + sample.p) // 2 / sample.n
    for factor, _ in sample.search("determinant", half, n_starts, seed, context)[:1]:
        whitened = solve_triangular(factor.reshape(q + 2, q + 2)[:-1, :-1], sample.design, lower=True)
        kept = calibrated(np.sum(whitened[1:] ** 2, axis=0)) <= cutoff
    centered = points - points[kept].mean(axis=0)
    whitened = lapack(centered.size, lambda: centered @ np.linalg.pinv(qr_triangle(centered[kept])))
    return np.sqrt(calibrated(np.sum(whitened**2, axis=1))), float(np.sqrt(cutoff))
