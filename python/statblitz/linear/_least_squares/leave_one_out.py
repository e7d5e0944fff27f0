"""The residuals of ridge regression with each row left out, from one spectrum or a factor for each alpha."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from statblitz._base.typing import FloatArray
from statblitz._numerics.chunks import chunks
from statblitz._numerics.triangles import triangle_inverse
from statblitz.linear._least_squares.problem import LeastSquares

#: Targets times alphas that share one product.
_BLOCK_COLUMNS = 256
#: An eigendecomposition costs about as much as so many Cholesky factors with their inverses.
_SPECTRUM_COST = 7
_LEAST_CONDITION = 1e-7

_Blocks = Iterator[tuple[slice, slice, FloatArray]]


def leave_one_out_residuals(problem: LeastSquares, alphas: FloatArray) -> _Blocks:
    """Each weighted residual over 1 - leverage, in blocks of alphas x targets x the rows with weight."""
    n, p = problem.n_rows, len(problem.varying)
    if n < 2:
        raise ValueError("Leave-one-out needs at least 2 rows with weight, got 1 sample.")
    spectrum = _SPECTRUM_COST * min(n, p) ** 3 + 2 * n * min(n, p) ** 2
    by_rows = len(alphas) * n**3 + problem.is_tall * n * n * p
    by_columns = len(alphas) * (p**3 + 2 * n * p * p) if problem.is_tall and problem.is_direct else np.inf
    # The spectrum of columns in unlike units takes an SVD.
    is_cheaper = p > 0 and min(by_rows, by_columns) + 2e6 < spectrum * (1 if problem.has_like_norms else 10)
    if is_cheaper and len(problem.y_means) <= _BLOCK_COLUMNS:
        solve = _by_rows if by_rows < by_columns else _by_columns
        blocks = []
        for alpha in alphas / problem.unit:
            if (block := solve(problem, alpha)) is None:
                break
            blocks.append(block)
        else:
            return iter([(slice(None), slice(None), np.array(blocks))])
    return _by_spectrum(problem, alphas)


def _by_rows(problem: LeastSquares, alpha: float) -> FloatArray | None:
    """With G the inverse of X X' + alpha I, they are G y over its diagonal. None if that loses digits."""
    found = problem.row_factor(alpha)
    if found is None or found[1] < _LEAST_CONDITION:
        return None
    root, y = triangle_inverse(found[0]), problem.centered_targets(rows=problem.rows)
    diagonal, weights = np.einsum("ij,ij->i", root, root), problem.weights[problem.rows]
    # The intercept has no penalty, so the vector that centring removes has no part in G.
    kept = diagonal - problem.fit_intercept * weights / weights.sum() / (problem.null_eigenvalue + alpha)
    return y @ root @ root.T / kept if (kept > 1e-3 * diagonal).all() else None


def _by_columns(problem: LeastSquares, alpha: float) -> FloatArray | None:
    """None if 1 - leverage would lose digits."""
    factor = problem.factor(alpha)
    if factor is None or factor.null.size or sp.issparse(problem.data.X):
        return None
    root, weights = factor.inverse_root(), problem.weights[problem.rows]
    parts = [(block @ root, y) for block, y in problem.blocks(problem.block_height)]
    projections = sum(y.T @ basis for basis, y in parts)
    leverages = np.concatenate([np.einsum("ij,ij->i", basis, basis) for basis, _ in parts])
    outside = 1 - problem.fit_intercept * weights / weights.sum() - leverages
    if outside.min() * factor.condition < _LEAST_CONDITION:
        return None
    return np.hstack([y.T - projections @ basis.T for basis, y in parts]) / outside


def _by_spectrum(problem: LeastSquares, alphas: FloatArray) -> _Blocks:
    left, squares = problem.left_spectrum(alphas.min())
    weights = problem.weights[problem.rows]
    # Both are sums of a part outside the column space and a shrunken part within it, so small alphas cancel
    # nothing.
    shrinkage = alphas[:, None] / (problem.unit * squares + alphas[:, None])
    outside = 1 - problem.fit_intercept * weights / weights.sum() - np.einsum("ij,ij->i", left, left)
    is_outside = (outside > 1e-10) & (len(squares) < len(weights) - problem.fit_intercept)
    within = np.hstack([shrinkage @ (left[rows] ** 2).T for rows in chunks(len(left), max(1, len(squares)))])
    factors = 1 / (is_outside * outside + within)
    for first in range(0, len(problem.y_means), _BLOCK_COLUMNS):
        targets = slice(first, first + _BLOCK_COLUMNS)
        y = np.ascontiguousarray(problem.centered_targets(targets, problem.rows))
        projections, step = y @ left, _BLOCK_COLUMNS // len(y)
        if is_outside.all():
            shares, rest = shrinkage - 1, y
        else:
            shares, rest = shrinkage, is_outside * (y - projections @ left.T)
        for start in range(0, len(alphas), step):
            some = slice(start, start + step)
            shrunk = (shares[some, None] * projections).reshape(len(alphas[some]) * len(y), len(squares))
            block = (shrunk @ left.T).reshape(-1, *y.shape)
            block += rest
            block *= factors[some, None]
            yield some, targets, block
