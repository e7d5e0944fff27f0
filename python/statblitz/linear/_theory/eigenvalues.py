"""Eigenvalues of X'X / n over sparse and nearly sparse directions. Both are NP-hard, so these are bounds."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_float, check_generator, check_int
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._input import as_array, check_matrix
from statblitz._numerics.lapack import lapack
from statblitz._numerics.large_squares import row_products

_ENUMERATED_ENTRIES = 2_000_000
_STARTS = 8


@dataclass(frozen=True, repr=False, eq=False)
class SparseEigenvalues(Result):
    """Unless ``is_exact``, the true extremes may lie outside ``smallest`` and ``largest``.

    Examples
    --------
    >>> from statblitz.linear import sparse_eigenvalues
    >>> round(sparse_eigenvalues([[1, 1, 1], [1, -1, 1]], 2).largest, 6)
    2.0
    """

    smallest: float
    largest: float
    is_exact: bool


@dataclass(frozen=True, repr=False, eq=False)
class RestrictedEigenvalue(Result):
    """The restricted eigenvalue lies between ``lower`` and ``upper``, which ``direction`` attains.

    Examples
    --------
    >>> from statblitz.linear import restricted_eigenvalue
    >>> round(restricted_eigenvalue([[1, 1], [1, -1]], [0]).lower, 6)
    1.0
    """

    lower: float
    upper: float
    direction: FloatArray


def check_design(X: MatrixLike) -> FloatArray:
    """X / sqrt(n) in float64, whose Gram matrix is X'X / n."""
    matrix = check_matrix(X)
    if (largest := float(np.abs(matrix).max())) and not 1e-140 < largest < 1e140:
        raise ValueError("X is too large or too small to square; rescale it.")
    return np.divide(matrix, math.sqrt(len(matrix)), dtype=np.float64)


def check_support(support: ArrayLike, n_features: int) -> IntArray:
    """Distinct column numbers, from a list of them or from a mask."""
    columns = as_array(support, "support")
    if columns.dtype == bool and columns.shape == (n_features,):
        return np.flatnonzero(columns)
    is_list = columns.ndim == 1 and (columns.size == 0 or columns.dtype.kind in "iu")
    if not (is_list and ((columns >= 0) & (columns < n_features)).all()):
        raise ValueError(
            f"support must list column numbers from 0 to {n_features - 1}, or be a mask of them all."
        )
    return np.unique(columns.astype(np.intp))


def _greedy_extreme(X: FloatArray, size: int, sign: int) -> float:
    """The largest eigenvalue of ``sign * X'X`` on supports grown from a few promising columns."""
    diagonal = sign * np.einsum("ij,ij->j", X, X)
    # The columns most aligned with another one, either way, and those of extreme norm.
    closest = np.zeros(len(diagonal))
    for start in range(0, len(diagonal), 256):
        products = np.abs(X[:, start : start + 256].T @ X)
        np.fill_diagonal(products[:, start:], 0)
        closest[start : start + 256] = products.max(axis=1)
    best = -np.inf
    for first in {*np.argsort(-(diagonal + closest))[:_STARTS], diagonal.argmax()}:
        support, value, image = [first], diagonal[first], X[:, first]
        while len(support) < size:
            # The top eigenvalue on the plane of the present eigenvector and one more column.
            scores = (value + diagonal) / 2 + np.hypot((value - diagonal) / 2, X.T @ image)
            scores[support] = -np.inf
            support.append(scores.argmax())
            values, vectors = np.linalg.eigh(sign * X[:, support].T @ X[:, support])
            value, image = values[-1], X[:, support] @ vectors[:, -1]
        best = max(best, value)
    return float(sign * best)


def sparse_eigenvalues(X: MatrixLike, size: int) -> SparseEigenvalues:
    """The extremes of ``|X v|^2 / (n |v|^2)`` over vectors with at most ``size`` non-zero entries.

    Every support is tried if they are few. Otherwise supports are grown greedily, which can only overstate
    the smallest and understate the largest: it can show that a design is bad, but not that it is good.

    Returns
    -------
    SparseEigenvalues
        With ``smallest``, ``largest`` and ``is_exact``.

    Examples
    --------
    >>> from statblitz.linear import sparse_eigenvalues
    >>> sparse_eigenvalues([[1, 1, 1], [1, -1, 1]], 2)
    SparseEigenvalues(smallest=0, largest=2, is_exact=True)
    """
    design = check_design(X)
    n, p = design.shape
    size = min(check_int("size", size, 1), p)
    is_exact = size in (1, p) or (p <= 1000 and math.comb(p, size) * size**2 <= _ENUMERATED_ENTRIES)
    if size == 1:
        values = np.einsum("ij,ij->j", design, design)
    elif size == p:
        values = lapack(design.size, lambda: np.linalg.svd(design, compute_uv=False)) ** 2
    elif is_exact:
        supports = np.array(list(itertools.combinations(range(p), size)))
        values = np.linalg.eigvalsh(row_products(design.T)[supports[:, :, None], supports[:, None, :]])
    else:
        values = np.array([_greedy_extreme(design, size, sign) for sign in (-1, 1)])
    singular = size > n or values.min() <= size * np.finfo(float).eps * values.max()
    return SparseEigenvalues(0.0 if singular else float(values.min()), float(values.max()), is_exact)


def _project_on_l1_balls(points: FloatArray, radii: FloatArray) -> FloatArray:
    """Each column of ``points`` on the ball of its own radius."""
    ordered = -np.sort(-np.abs(points), axis=0)
    levels = (ordered.cumsum(axis=0) - radii) / np.arange(1, len(points) + 1)[:, None]
    return np.sign(points) * np.maximum(np.abs(points) - levels.max(axis=0, initial=0), 0)


def restricted_eigenvalue(
    X: MatrixLike, support: ArrayLike, *, cone: float = 3.0, random_state: RandomStateLike = 0
) -> RestrictedEigenvalue:
    """Bounds on the minimum of ``|X v|^2 / (n |v_T|^2)`` over the cone ``|v_rest|_1 <= cone * |v_T|_1``.

    T is ``support``. The upper bound is the best value that projected gradient descent reaches from several
    starts. The lower bound drops the cone's constraint, and is 0 when the other columns span those of T.

    Returns
    -------
    RestrictedEigenvalue
        With ``lower``, ``upper`` and the ``direction`` that attains ``upper``.

    Examples
    --------
    >>> from statblitz.datasets import make_orthogonal_design
    >>> from statblitz.linear import restricted_eigenvalue
    >>> X, y, coef = make_orthogonal_design(50, 10, random_state=0)
    >>> restricted_eigenvalue(X, coef != 0)
    RestrictedEigenvalue(lower=1, upper=1, direction=<float64 array of shape (10,)>)
    """
    design = check_design(X)
    p = design.shape[1]
    inside, cone = check_support(support, p), check_float("cone", cone, 0)
    if len(inside) == 0:
        raise ValueError("support must hold at least one column.")
    outside = np.setdiff1d(np.arange(p), inside)
    explained = lapack(
        design.size, lambda: np.linalg.lstsq(design[:, outside], design[:, inside], rcond=None)
    )[0]
    unexplained = design[:, inside] - design[:, outside] @ explained
    products = row_products(unexplained.T)
    values, vectors = lapack(products.size, lambda: np.linalg.eigh(products))

    def feasible(points: FloatArray) -> FloatArray:
        lengths = np.linalg.norm(points[inside], axis=0)
        points[inside] = np.where(lengths > 0, points[inside], 1) / np.where(
            lengths > 0, lengths, len(inside) ** 0.5
        )
        points[outside] = _project_on_l1_balls(points[outside], cone * np.abs(points[inside]).sum(axis=0))
        return points

    points: FloatArray = check_generator(random_state).normal(size=(p, _STARTS))
    points[inside, 0], points[outside, 0] = vectors[:, 0], -explained @ vectors[:, 0]
    points = previous = feasible(points)
    step = 0.5 / (lapack(design.size, lambda: np.linalg.norm(design, 2)) ** 2 or 1)
    upper, direction = np.inf, points[:, 0]
    for iteration in range(500):
        quotients = np.square(design @ points).sum(axis=0)
        if quotients.min() < upper:
            upper, direction = quotients.min(), points[:, quotients.argmin()]
        ahead = points + iteration / (iteration + 3) * (points - previous)
        points, previous = feasible(ahead - step * (design.T @ (design @ ahead))), points
    return RestrictedEigenvalue(float(np.clip(values[0], 0, upper)), float(upper), direction)
