"""An additive model's training problem, and the functions that come out of it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from statblitz._base.typing import FloatArray, IntArray
from statblitz._numerics.chunks import chunks
from statblitz._numerics.lapack import lapack
from statblitz._numerics.large_squares import row_products
from statblitz._numerics.penalized import TOP, Grid, Loss, Penalty, Solver, coefs_and_intercepts
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz.penalized import Path
from statblitz._storage import stored
from statblitz.smoothing import _components
from statblitz.smoothing._components import PAIR_SIDE, Bases


class Step(NamedTuple):
    alpha: float
    theta: FloatArray
    intercept: float
    gap: float
    converged: bool
    deviance: float
    n_iter: int


@stored("smoothing.AdditiveFunction")
class AdditiveFunction(NamedTuple):
    """A sum of components. ``singles`` and ``pairs`` are places in ``columns``."""

    intercept: float
    columns: IntArray
    knots: FloatArray
    splines: Bases
    singles: IntArray
    single_coefs: FloatArray
    pairs: IntArray
    products: Bases
    pair_coefs: FloatArray

    @np.errstate(over="ignore", invalid="ignore")
    def components(self, values: FloatArray) -> FloatArray:
        """From rows x ``columns`` to rows x components."""
        out = np.empty((len(values), len(self.singles) + len(self.pairs)))
        for rows in chunks(len(values), self.knots.size + self.pair_coefs.size):
            functions = self.splines.apply(_components.raw_splines(values[rows].T.astype(float), self.knots))
            products = self.products.apply(_components.raw_products(functions, self.pairs))
            out[rows, : len(self.singles)] = np.einsum(
                "ck,ckn->nc", self.single_coefs, functions[self.singles]
            )
            out[rows, len(self.singles) :] = np.einsum("ck,ckn->nc", self.pair_coefs, products)
        if not np.isfinite(out).all():
            raise ValueError("X lies so far outside the training data that the prediction overflows.")
        return out

    def predict(self, X: FloatArray) -> FloatArray:
        parts = chunks(len(X), len(self.columns))
        return self.intercept + np.concatenate(
            [self.components(X[rows, self.columns]).sum(1) for rows in parts]
        )


class AdditiveProblem:
    """Every component's functions at the training rows. Alphas and coefficients are in the units of y.

    A Gaussian problem carries its weights and its intercept in the rows, so that they can be condensed.
    """

    def __init__(
        self,
        X: FloatArray,
        y: FloatArray,
        weights: FloatArray,
        columns: IntArray,
        n_basis: int,
        family: str = "gaussian",
    ) -> None:
        self.columns, self.weights = columns, weights / weights.sum()
        self.intercept = float(y[0] + self.weights @ (y - y[0]))
        self._is_binomial = family == "binomial"
        if self._is_binomial and not 0 < self.intercept < 1:
            raise ValueError("The binomial family needs both outcomes among the training rows of y.")
        self._unit = 1.0 if self._is_binomial else float(np.abs(y - self.intercept).max()) or 1.0
        self._y = y if self._is_binomial else (y - self.intercept) / self._unit
        self._require_memory(len(columns) * n_basis)
        self._functions = np.empty((len(columns), n_basis, len(y)))
        knots, bases = [], []
        for block in chunks(len(columns), n_basis * len(y)):
            values = X[:, columns[block]].T.astype(np.float64, order="C")
            places, basis = _components.fit_splines(values, n_basis, self.weights)
            self._functions[block] = basis.apply(_components.raw_splines(values, places))
            knots.append(places)
            bases.append(basis)
        self._knots, self._splines = (
            np.concatenate(knots),
            Bases(*map(np.concatenate, zip(*bases, strict=True))),
        )
        self.set_pairs(np.empty((0, 2), np.int64))

    def _require_memory(self, n_functions: int) -> None:
        what = f"A basis of {n_functions:,} functions at {len(self._y):,} rows"
        require_memory(16.0 * n_functions * len(self._y), what, "Use screening, or a smaller n_basis.")

    def set_pairs(self, pairs: IntArray) -> None:
        """``pairs`` holds places in ``columns``."""
        count, size, n = self._functions.shape
        self._require_memory(count * size + 3 * PAIR_SIDE**2 * len(pairs))
        raw = _components.raw_products(self._functions, pairs)
        self._pairs = pairs
        self._products = _components.fit_products(raw, self._splines.stiffness, pairs, self.weights)
        self._starts = np.r_[size * np.arange(count), count * size + raw.shape[1] * np.arange(len(pairs) + 1)]
        self._stiffness = np.r_[self._splines.stiffness.ravel(), self._products.stiffness.ravel()]
        stacked = np.vstack(
            [self._functions.reshape(-1, n), self._products.apply(raw).reshape(-1, n), self._y]
        )
        stacked *= 1 if self._is_binomial else np.sqrt(self.weights)
        if n > 2 * len(stacked) and not self._is_binomial:
            # Only inner products matter, and fewer columns can have the same ones.
            products = row_products(stacked)
            variances, vectors = lapack(products.size, lambda: np.linalg.eigh(products))
            stacked = np.ascontiguousarray(
                vectors * np.sqrt(variances.clip(0)) * stacked.any(axis=1, keepdims=True)
            )
        self._stacked = stacked

    def _solve(
        self, grid: Grid, smoothness: float, tol: float, max_iter: int, start: FloatArray | None = None
    ) -> tuple[Path, FloatArray]:
        """The path, and its coefficients followed by intercepts. Its gaps are on the scale of its losses."""
        basis, y, size = self._stacked[:-1].T, self._stacked[-1:], len(self._stiffness)
        penalty = Penalty(
            np.zeros(size),
            groups=np.arange(len(self._starts) - 1).repeat(np.diff(self._starts)),
            group_weights=np.ones(size),
            stiffness=smoothness * self._stiffness,
        )
        loss = Loss("binomial", y, self.weights) if self._is_binomial else Loss("gaussian", y)
        solver = Solver(
            self._is_binomial, penalty, np.sqrt(tol) / 10 if self._is_binomial else tol / 2, max_iter
        )
        with native_context() as context:
            ((x_means, (path,)),) = solver.fit(basis, [(loss, [grid])], context, start)
        return path, coefs_and_intercepts(path, x_means)[:, 0]

    @property
    def _alpha_unit(self) -> float:
        """The engine takes the mean over rows that already hold their shares of the weight."""
        return 1.0 if self._is_binomial else self._unit * self._stacked.shape[1]

    def alphas(self, smoothness: float, eps: float, count: int) -> FloatArray:
        """From the smallest alpha that selects nothing down to ``eps`` times it."""
        largest = self._solve(TOP, smoothness, 0, 100)[0].alphas[0]
        return largest * self._alpha_unit * np.geomspace(1, eps, count)

    def path(self, alphas: FloatArray, smoothness: float, tol: float, max_iter: int) -> Iterator[Step]:
        """It solves a few alphas at a time, since callers may stop early."""
        start = None
        for some in np.split(alphas, np.arange(8, len(alphas), 8)):
            grid = Grid(1.0, np.minimum(some, 1e100 * self._alpha_unit) / self._alpha_unit)
            path, coefs = self._solve(grid, smoothness, tol, max_iter, start)
            start = coefs[-1:]
            for t, (alpha, row) in enumerate(zip(some, coefs, strict=True)):
                yield Step(
                    float(alpha),
                    row[:-1] * self._unit,
                    float(row[-1]) if self._is_binomial else self.intercept,
                    float(path.gaps[t] / path.null_loss) if path.null_loss else 0.0,
                    bool(path.converged[t]),
                    2 * float(path.losses[t]),
                    int(path.iterations[t]),
                )

    def function(self, step: Step) -> AdditiveFunction:
        """Keeps only what the selected components need."""
        theta, split = step.theta, self._splines.stiffness.size
        single_coefs = theta[:split].reshape(self._splines.stiffness.shape)
        pair_coefs = theta[split:].reshape(self._products.stiffness.shape)
        singles, pairs = (np.flatnonzero(coefs.any(axis=1)) for coefs in (single_coefs, pair_coefs))
        used = np.union1d(singles, self._pairs[pairs])
        return AdditiveFunction(
            step.intercept,
            self.columns[used],
            self._knots[used],
            self._splines.take(used),
            np.searchsorted(used, singles),
            single_coefs[singles],
            np.searchsorted(used, self._pairs[pairs]),
            self._products.take(pairs),
            pair_coefs[pairs],
        )

    def pilot(self, n_candidates: int) -> tuple[IntArray, FloatArray]:
        """The columns and residual of a quick fit without pairs, for screening what it misses.

        The extended BIC chooses the fit, since the columns may be the luckiest of ``n_candidates``.
        """
        smoothness, (count, size, n) = 0.05, self._functions.shape
        best: FloatArray = np.zeros((count, size))
        intercept, least, worse = 0.0, np.inf, 0
        for step in self.path(self.alphas(smoothness, 1e-3, 40), smoothness, 1e-4, 1000):
            theta = step.theta.reshape(count, size)
            selected = np.count_nonzero(theta.any(axis=1))
            misfit = step.deviance if self._is_binomial else np.log(step.deviance + 1e-300)
            value = n * misfit + selected * np.log(n * float(n_candidates) ** 2)
            worse += 1
            if value < least:
                best, intercept, least, worse = theta, step.intercept, value, 0
            if worse > 8:
                break
        kept = np.flatnonzero(best.any(axis=1))
        fitted = np.tensordot(best[kept] / self._unit, self._functions[kept], 2)
        return self.columns[kept], self._y - (expit(intercept + fitted) if self._is_binomial else fitted)

    def screen_pairs(self, count: int, n_candidates: int) -> IntArray:
        return _components.screen_pairs(self._functions, self.pilot(n_candidates)[1], self.weights, count)
