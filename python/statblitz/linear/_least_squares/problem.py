"""Least squares with a ridge term, by the cheapest factorisation that is accurate for the data."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import dgemm

from statblitz._base.linear import BLOCK_ENTRIES, MANY_TARGETS, TrainingData
from statblitz._base.typing import FloatArray, IntArray
from statblitz._numerics.centered import Centered
from statblitz._numerics.chunks import chunks
from statblitz._numerics.empty_columns import without_empty_columns
from statblitz._numerics.lapack import lapack
from statblitz._numerics.penalized import Grid, Penalty, Solver, dense_coefs
from statblitz._numerics.triangles import cholesky_solver, conditioned_cholesky, qr_triangle
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import design as _core
from statblitz.linear._least_squares.factors import (
    Decomposition,
    GramFactor,
    near_null_space,
    roots_of_eigenvalues,
)
from statblitz.linear._least_squares.lsqr import lsqr

#: Least reciprocal conditions of a Gram matrix: for a plain solve, and for one with a step of refinement.
_WELL_POSED, _SOLVABLE = 1e-4, 1e-9
#: A solve with a matrix of products whose reciprocal condition is above this keeps nine digits.
_CLEAR_OF_ROUNDING = 1e-7
#: Above this, it keeps five, and so do the eigenvalues.
_RESOLVED = 1e-11
_LARGEST_TARGET = 1e140
_LARGEST_SPARSE_FACTOR = 1000


class LeastSquares:
    """The centred, weighted problem on varying columns. Weights are divided by ``unit``, their largest.

    Unless ``shortest``, an iterative solve may end on any of several solutions, and is quicker.
    """

    def __init__(
        self, data: TrainingData, fit_intercept: bool, context: Context, shortest: bool = True
    ) -> None:
        self._shortest = shortest
        #: That of a wide matrix, once `left_spectrum` has found it.
        self._known_spectrum: tuple[FloatArray, FloatArray] | None = None
        self.data, self.fit_intercept, self.context = data, fit_intercept, context
        X, used = without_empty_columns(data.X)
        self._design, self._width = _core.Design(X, data.weights, fit_intercept, context), X.shape[1]
        self.x_means, squares = np.zeros(data.X.shape[1]), self._design.squared_norms()
        self.x_means[slice(None) if used is None else used] = self._design.means()
        #: The varying columns, as the design numbers them and as X does.
        self._places = np.flatnonzero(squares)
        self.varying = self._places if used is None else used[self._places]
        self.norms = np.sqrt(squares[self._places])
        self.unit = 1.0 if data.weights is None else float(data.weights.max())
        #: The number of rows that have weight.
        self.n_rows = X.shape[0] if data.weights is None else int(np.count_nonzero(data.weights))
        if (
            max(data.targets.max(), -data.targets.min()) > _LARGEST_TARGET
            and np.abs(data.targets[:, self.rows]).max() > _LARGEST_TARGET
        ):
            raise ValueError("y is too large to square; rescale it.")
        self.y_means = self._target_means() if fit_intercept else np.zeros(len(data.targets))
        self.is_tall = self.n_rows - fit_intercept >= len(self.varying)
        self.is_direct = not sp.issparse(data.X) or (
            len(self.varying) <= _LARGEST_SPARSE_FACTOR or self.n_rows * len(self.varying) <= 2**20
        )

    @functools.cached_property
    def weights(self) -> FloatArray:
        return np.ones(self.n_rows) if self.data.weights is None else self.data.weights / self.unit

    @functools.cached_property
    def rows(self) -> IntArray:
        return np.arange(self.n_rows) if self.data.weights is None else np.flatnonzero(self.data.weights)

    def _target_means(self) -> FloatArray:
        """About one of its own values, a constant target has exactly that mean."""
        targets, weights = self.data.targets, None if self.data.weights is None else self.weights
        pivots, sums = targets[:, 0 if weights is None else weights.argmax(), None], np.zeros(len(targets))
        for rows in chunks(targets.shape[1], 32 * len(targets)):
            offsets = targets[:, rows] - pivots
            sums += offsets.sum(axis=1) if weights is None else offsets @ weights[rows]
        return pivots[:, 0] + sums / (self.n_rows if weights is None else weights.sum())

    def centered_targets(self, targets: Any = slice(None), rows: Any = slice(None)) -> FloatArray:
        values = self.data.targets[targets][:, rows] - self.y_means[targets, None]
        if self.data.weights is not None:
            values *= np.sqrt(self.weights[rows])
        return values

    @functools.cached_property
    def targets(self) -> FloatArray:
        return np.ascontiguousarray(self.centered_targets())

    def expand(self, coefs: FloatArray, fill: float = 0.0) -> FloatArray:
        """From the varying columns to all."""
        result = np.full((*coefs.shape[:-1], len(self.x_means)), fill)
        result[..., self.varying] = coefs
        return result

    def times(self, coefs: FloatArray) -> FloatArray:
        if len(coefs) < self._width:
            coefs, given = np.zeros(self._width), coefs
            coefs[self._places] = given
        return self._design.combine(coefs, self.context)

    def correlate(self, vector: FloatArray) -> FloatArray:
        products = self._design.correlate(vector, self.context)
        return products if len(self._places) == self._width else products[self._places]

    @functools.cached_property
    def gram(self) -> FloatArray:
        require_memory(24 * len(self.varying) ** 2, "The Gram matrix of X", "Use fewer columns.")
        return self._design.gram(self._places, self.context)

    def blocks(self, height: int) -> Iterator[tuple[FloatArray, FloatArray]]:
        """The rows that have weight, dense, with their targets."""
        X = self.data.X.tocsr() if sp.issparse(self.data.X) else self.data.X
        for start in range(0, self.n_rows, height):
            rows: Any = slice(start, start + height)
            rows = rows if self.n_rows == X.shape[0] else self.rows[rows]
            block = (X[rows].toarray() if sp.issparse(X) else X[rows]) - self.x_means
            if self.data.weights is not None:
                block *= np.sqrt(self.weights[rows])[:, None]
            yield (
                block if len(self.varying) == X.shape[1] else block[:, self.varying],
                self.centered_targets(rows=rows).T,
            )

    @property
    def block_height(self) -> int:
        return max(256, BLOCK_ENTRIES // max(len(self.x_means), len(self.y_means)))

    def dense(self) -> FloatArray:
        require_memory(
            24 * self.n_rows * len(self.x_means), "A centred copy of X", "Use fewer rows or columns."
        )
        return next(self.blocks(self.n_rows))[0]

    @functools.cached_property
    def reduced(self) -> tuple[FloatArray, FloatArray]:
        """A matrix with no more rows than columns, and targets, that pose the same problem."""
        p = len(self.varying)
        if self.n_rows <= p:
            return self.dense(), self.targets[:, self.rows]
        triangle: FloatArray = np.empty((0, p + len(self.y_means)))
        for block in self.blocks(max(4 * p, BLOCK_ENTRIES // len(self.x_means))):
            stacked = np.vstack([triangle, np.hstack(block)])
            triangle = qr_triangle(stacked)[:p]
        return triangle[:, :p], triangle[:, p:].T

    @functools.cached_property
    def decomposition(self) -> Decomposition:
        """Of the columns scaled to unit norm, so that their units do not decide the rank."""
        matrix, targets = self.reduced
        left, values, basis = lapack(
            matrix.size, lambda: np.linalg.svd(matrix / self.norms, full_matrices=False)
        )
        noise = max(np.finfo(self.data.X.dtype).eps, max(self.n_rows, len(self.norms), 100) * 2.0**-52)
        rank = min(int(np.sum(values > noise * values.max(initial=0))), self.n_rows - self.fit_intercept)
        return Decomposition(values[:rank], basis[:rank], targets @ left[:, :rank])

    @property
    def has_like_norms(self) -> bool:
        return bool(self.norms.max() < 100 * self.norms.min())

    def _scaled_gram(self, scales: FloatArray) -> FloatArray:
        matrix = self.gram * (1 / scales)
        matrix *= 1 / scales[:, None]
        np.fill_diagonal(matrix, 1)
        return matrix

    @functools.cached_property
    def _dependencies(self) -> FloatArray | None:
        """Orthonormal columns that span the null space of X / norms, if the dependencies are few and exact,
        as in a full set of indicators."""
        if self.n_rows * len(self.varying) < 2**16:
            return None
        if (null := near_null_space(self._scaled_gram(self.norms))) is None:
            return None
        # The Gram matrix cannot tell a small singular value from none, but a pass over X can.
        is_exact = all(np.linalg.norm(self.times(vector / self.norms)) <= 1e-11 for vector in null.T)
        return null if is_exact else None

    def _correlations(self, targets: IntArray) -> FloatArray:
        """Targets x columns. Many targets share one product with a dense X."""
        if len(targets) < MANY_TARGETS or sp.issparse(self.data.X):
            return np.array([self.correlate(self.targets[target]) for target in targets])
        total = np.zeros((len(self.y_means), len(self.varying)))
        for block, values in self.blocks(self.block_height):
            total += values.T @ block
        return total[targets]

    def row_factor(self, alpha: float) -> tuple[FloatArray, float] | None:
        """The Cholesky factor of X X' + alpha I and the reciprocal condition, if that is high enough."""
        kernel = self._row_products.copy()
        if self.fit_intercept:
            # Centring leaves a null vector. The targets have no part along it, so it may get any eigenvalue.
            null = np.sqrt(self.weights[self.rows] / self.weights.sum())
            level = self.null_eigenvalue
            kernel += level / self.n_rows if self.data.weights is None else np.outer(null * level, null)
        kernel.flat[:: len(kernel) + 1] += alpha
        # Float32 rows that differ only by their rounding must count as dependent.
        return conditioned_cholesky(
            kernel, _RESOLVED if self.data.X.dtype == np.float64 else _CLEAR_OF_ROUNDING
        )

    @property
    def null_eigenvalue(self) -> float:
        """What `row_factor` gives the vector that centring removes, before alpha."""
        return float(self._row_products.trace()) / self.n_rows

    @functools.cached_property
    def _row_products(self) -> FloatArray:
        require_memory(32 * self.n_rows**2, "The Gram matrix of the rows of X", "Pass cv to use folds.")
        X = self.data.X if self.n_rows == len(self.weights) else self.data.X[self.rows]
        products = Centered(X, self.x_means).row_products()
        if self.data.weights is not None:
            roots = np.sqrt(self.weights[self.rows])
            products *= np.outer(roots, roots)
        return products

    @functools.cached_property
    def _plain_row_factor(self) -> tuple[FloatArray, float] | None:
        return None if self.is_tall or not self.is_direct or self.n_rows < 32 else self.row_factor(0.0)

    @property
    def interpolates(self) -> bool:
        """Whether the rows are clearly independent, so that any targets are fitted exactly."""
        return self._plain_row_factor is not None

    def _combine_rows(self, shares: FloatArray) -> FloatArray:
        """``shares @ X``, from shares for the rows that have weight."""
        vectors = np.zeros((len(shares), len(self.weights)))
        vectors[:, self.rows] = shares
        if self.fit_intercept:
            roots = np.sqrt(self.weights / self.weights.sum())
            vectors -= np.outer(vectors @ roots, roots)
        if len(shares) >= MANY_TARGETS and not sp.issparse(self.data.X):
            return vectors[:, self.rows] @ self.dense()
        return np.array([self.correlate(vector) for vector in vectors])

    def factor(self, alpha: float) -> GramFactor | None:
        """Of X'X + alpha I, if that is safe."""
        if not (self.is_tall and self.is_direct and len(self.varying)):
            return None
        scales = np.sqrt(self.norms**2 + alpha)
        # Sparse columns are often full sets of indicators.
        if alpha or not sp.issparse(self.data.X) or self._dependencies is None:
            factor = GramFactor.of(self._scaled_gram(scales), scales, np.empty((len(scales), 0)), _SOLVABLE)
            if factor or self._dependencies is None:
                return factor
        null = self._dependencies
        # The solution has no part in the null space, so a penalty on that part changes nothing.
        penalised = np.linalg.qr(null / (self.norms * scales)[:, None])[0]
        matrix = dgemm(
            1, penalised, penalised, 1, self._scaled_gram(scales).T, trans_b=True, overwrite_c=True
        ).T
        return GramFactor.of(matrix, scales, null, _CLEAR_OF_ROUNDING)

    @functools.cached_property
    def _plain_factor(self) -> GramFactor | None:
        return self.factor(0.0)

    def solve(self, alphas: FloatArray, tol: float = 1e-10, max_iter: int | None = None) -> FloatArray:
        """For each target and its alpha, the minimiser of |y - X b|^2 + alpha |b|^2; the shortest, if many.

        ``tol`` and ``max_iter`` apply only to a large sparse matrix, for which ``iterations`` is then set.
        """
        coefs = np.zeros((len(self.y_means), len(self.varying)))
        self.iterations = np.ones(len(coefs), np.int32)
        for alpha in set(alphas.tolist()) if len(self.varying) else ():
            targets = np.flatnonzero(alphas == alpha)
            coefs[targets] = self._solve(targets, alpha / self.unit, tol, max_iter)
        return self.expand(coefs)

    def _solve(self, targets: IntArray, alpha: float, tol: float, max_iter: int | None) -> FloatArray:
        if alpha and (spectrum := self._known_spectrum) and alpha > _CLEAR_OF_ROUNDING * spectrum[1][-1]:
            left, squares = spectrum
            return self._combine_rows(
                self.centered_targets(targets, self.rows) @ left / (squares + alpha) @ left.T
            )
        if not self.is_direct:
            settings = alpha, self._shortest, tol, max_iter, self.context
            runs = [lsqr(self._design, self.targets[k], *settings) for k in targets]
            self.iterations[targets] = [n_iter for _, n_iter in runs]
            return np.array([coefs for coefs, _ in runs])
        if factor := self.factor(alpha) if alpha else self._plain_factor:
            return self._normal_equations(targets, alpha, factor)
        if not self.is_tall and (found := self.row_factor(alpha) if alpha else self._plain_row_factor):
            return self._by_rows(targets, alpha, *found)
        return self.decomposition.solve(self.norms, targets, alpha)

    def _normal_equations(self, targets: IntArray, alpha: float, factor: GramFactor) -> FloatArray:
        coefs = factor.solve(self._correlations(targets))
        for target, own in zip(targets, coefs, strict=True) if factor.condition < _WELL_POSED else ():
            own += factor.solve(self.correlate(self.targets[target] - self.times(own)) - alpha * own)
        return coefs

    def _by_rows(self, targets: IntArray, alpha: float, triangle: FloatArray, condition: float) -> FloatArray:
        left = values = self.centered_targets(targets, self.rows)
        coefs, shares = np.zeros((len(values), len(self.varying))), np.zeros(values.shape)
        for refinements in reversed(range(1 if condition > _CLEAR_OF_ROUNDING else 3)):
            step = cholesky_solver(triangle)(left.T).T
            coefs, shares = coefs + self._combine_rows(step), shares + step
            if refinements:
                left = values - np.array([self.times(own)[self.rows] for own in coefs]) - alpha * shares
        return coefs

    def solve_nonnegative(self, alphas: FloatArray, max_iter: int | None = None) -> FloatArray:
        """As `solve`, with no negative coefficient."""
        limits = Penalty(lower=np.zeros(self.data.X.shape[1]))
        solver = Solver(self.fit_intercept, limits, 1e-12, max_iter or 15_000)
        paths = []
        for target, alpha in zip(self.data.targets, alphas / (self.unit * self.weights.sum()), strict=True):
            single = TrainingData(self.data.X, target[None], self.data.weights, True)
            paths += solver.solve(single, [Grid(0.0, np.array([alpha]))], self.context)[0].paths
        solver.warn_unless_converged(paths)
        self.iterations = np.concatenate([path.iterations for path in paths])
        return np.concatenate([dense_coefs(path, len(self.x_means)) for path in paths])

    def residuals(self, coefs: FloatArray) -> FloatArray:
        """For each target's coefficients, times the roots of the weights."""
        if len(coefs) >= MANY_TARGETS and not sp.issparse(self.data.X):
            residuals, start, slopes = np.zeros(self.data.targets.shape), 0, coefs[:, self.varying]
            for block, values in self.blocks(self.block_height):
                residuals[:, self.rows[start : start + len(block)]] = values.T - slopes @ block.T
                start += len(block)
            return residuals
        return np.array([y - self.times(b[self.varying]) for y, b in zip(self.targets, coefs, strict=True)])

    def residual_squares(self, coefs: FloatArray) -> FloatArray:
        """The weighted residual sum of squares for each target's coefficients."""
        return self.unit * np.array([np.einsum("i,i", r, r) for r in self.residuals(coefs)])

    @property
    def rank(self) -> int:
        if self.interpolates:
            return self.n_rows - self.fit_intercept
        factor = self._plain_factor
        return len(self.norms) - factor.null.shape[1] if factor else len(self.decomposition.values)

    def covariance_root(self) -> Callable[[], FloatArray]:
        """Gives a T such that T T' is a generalised inverse of X'X."""
        if factor := self._plain_factor:
            return factor.inverse_root
        values, basis, _ = self.decomposition
        return functools.partial(np.divide, basis.T / values, self.norms[:, None])

    def null_parts(self, vector: FloatArray) -> tuple[float, FloatArray]:
        """In the null space of X / norms: the length of ``vector``, and the squared length of each axis."""
        if factor := self._plain_factor:
            return float(np.linalg.norm(vector @ factor.null)), np.sum(factor.null**2, axis=1)
        basis = self.decomposition.basis
        return float(np.linalg.norm(vector - (basis @ vector) @ basis)), 1 - np.sum(basis**2, axis=0)

    def singular_values(self) -> Callable[[], FloatArray]:
        """Gives those of the weighted, centred X, as many as its shorter side."""
        factor, count = self._plain_factor, min(self.data.X.shape)
        if self.interpolates or (factor and self.has_like_norms):
            products = self.gram if factor else self._row_products
            return functools.partial(roots_of_eigenvalues, products, self.unit, self.rank, count)
        if factor:
            # This is a root of X'X and of the penalty on the null space, which is projected out.
            matrix: FloatArray = factor.triangle * factor.scales
            null = np.linalg.qr(factor.null / self.norms[:, None])[0]
            images = np.linalg.qr(matrix @ null)[0]
            matrix -= images @ (images.T @ matrix)
        else:
            matrix = self.reduced[0]
        values = lapack(matrix.size, lambda: np.linalg.svd(matrix, compute_uv=False))[
            : self.rank if factor else count
        ]
        return np.concatenate([np.sqrt(self.unit) * values, np.zeros(count - len(values))]).copy

    def left_spectrum(self, least_alpha: float) -> tuple[FloatArray, FloatArray]:
        """The left singular vectors, on the rows that have weight, and their squared non-zero values.

        They are accurate enough for ridge regression with at least that alpha.
        """

        def is_accurate(squares: FloatArray) -> bool:
            least, largest = squares.min(initial=np.inf), squares.max(initial=0)
            return bool(
                least > _RESOLVED * largest and least + least_alpha / self.unit > _CLEAR_OF_ROUNDING * largest
            )

        if self._plain_factor:
            squares, right = lapack(self.gram.size, lambda: np.linalg.eigh(self.gram))
            squares, right = squares[-self.rank :], right[:, -self.rank :]
            if is_accurate(squares):
                right /= np.sqrt(squares)
                # Centring after the product cancels digits if a mean is far beyond its spread.
                offsets = np.abs(self.x_means[self.varying]) * np.sqrt(self.weights.sum()) / self.norms
                if sp.issparse(self.data.X) and offsets.max() < 1e3:
                    left = self.data.X.tocsr()[self.rows][:, self.varying] @ right
                    left -= self.x_means[self.varying] @ right
                    left *= np.sqrt(self.weights[self.rows])[:, None]
                    return left, squares
                height = max(1, 8 * BLOCK_ENTRIES // len(self.x_means))
                return np.concatenate([block @ right for block, _ in self.blocks(height)]), squares
        most = min(self.n_rows - self.fit_intercept, len(self.varying))
        if not self.is_tall:
            kernel = self._row_products
            squares, left = lapack(kernel.size, lambda: np.linalg.eigh(kernel))
            kept = np.arange(len(squares)) >= len(squares) - most
            if not self.is_direct:
                kept &= squares > 1e-12 * squares[-1]
            if not self.is_direct or is_accurate(squares[kept]):
                spectrum = left[:, kept], squares[kept]
                self._known_spectrum = spectrum if kept.any() else None
                return spectrum
        matrix = self.dense()
        left, values, _ = lapack(matrix.size, lambda: np.linalg.svd(matrix, full_matrices=False))
        # A vector that is only rounding may be the intercept's, which would then count twice.
        largest, drowned = values.max(initial=0), 1e-7 * np.sqrt(least_alpha / self.unit)
        noise = max(1e-15 * largest, min(max(matrix.shape) * 2.0**-52 * largest, drowned))
        rank = min(most, int(np.sum(values > noise)))
        return left[:, :rank], values[:rank] ** 2
