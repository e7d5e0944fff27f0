"""A regression in well-conditioned coordinates that outliers do not spoil, and the core's fits to it."""

import copy

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.parameters import check_int
from statblitz._base.typing import FloatArray, IntArray
from statblitz._base.warnings import warn
from statblitz._numerics.lapack import lapack
from statblitz._numerics.triangles import independent_columns, qr_triangle
from statblitz._statblitz import Context
from statblitz._statblitz import robust as _core

#: In the core's order, with the constants for 95% efficiency under normal noise.
PSI_TUNING = {"huber": 1.345, "tukey": 4.685, "andrews": 1.339}


def psi_terms(psi: str, u: FloatArray) -> tuple[FloatArray, FloatArray]:
    """psi(u) / u and psi'(u), for the tuning constant 1."""
    size = np.abs(u)
    if psi == "huber":
        return 1 / np.maximum(size, 1), (size <= 1) * 1.0
    if psi == "andrews":
        angle = np.minimum(size, np.pi)
        return np.sinc(angle / np.pi) * (size < np.pi), np.cos(angle) * (size < np.pi)
    square = np.minimum(size, 1) ** 2
    return (1 - square) ** 2, (1 - square) * (1 - 5 * square)


def _middle(values: FloatArray) -> FloatArray:
    """The upper median of each row, among at most 2,000 evenly spread entries."""
    some = values[:, :: values.shape[1] // 2000 + 1]
    return np.partition(some, some.shape[1] // 2)[:, some.shape[1] // 2]


class Sample:
    """The rows of ``design`` are whitened columns, the first all ones if there is an intercept."""

    def __init__(
        self, X: FloatArray, y: FloatArray, intercept: bool, weights: FloatArray | None = None
    ) -> None:
        #: Positive, with the mean 1; or None.
        self.weights = weights
        table = np.empty((intercept + X.shape[1] + 1, len(y)))
        table[0], table[int(intercept) : -1], table[-1] = 1, X.T, y
        centers = _middle(table) * intercept
        centers[0] = 0
        table -= centers[:, None]
        sizes = _middle(np.abs(table))
        for j in np.flatnonzero(sizes == 0):
            sizes[j] = np.median(np.abs(table[j, table[j] != 0])) if table[j].any() else 1
        table /= sizes[:, None]
        if max(table.max(), -table.min()) > 1e140:
            raise ValueError("X or y has values too large to square, even relative to their typical size.")
        if np.abs(np.log10(sizes[-1]) - np.log10(sizes)).max() > 303:
            raise ValueError(
                "X and y differ so much in size that no coefficient can be stored. Rescale them."
            )
        columns = table[:-1]
        # Shortening the long rows keeps the rank, and stops leverage points from deciding the coordinates.
        lengths = np.sqrt(np.einsum("ji,ji->i", columns, columns))
        bounded = (columns / np.maximum(lengths, np.median(lengths) or 1)).T
        triangle = qr_triangle(bounded)
        self.kept = independent_columns(triangle, max(1e-10, 4 * float(np.finfo(X.dtype).eps)))
        self.n, self.p, self.intercept = len(y), len(self.kept), intercept
        if not 0 < self.p < self.n:
            raise ValueError(
                f"A robust fit needs more rows than coefficients, and at least one of those; "
                f"got {self.n} sample(s) for {self.p}."
            )
        triangle = qr_triangle(triangle[:, self.kept])
        self._root = triangle / triangle[0, 0]
        whitener = solve_triangular(self._root, np.eye(self.p))
        self.columns = np.vstack([whitener.T @ columns[self.kept], table[-1]])
        self.design, self.y = self.columns[:-1], self.columns[-1]
        self.unit, self._origin = float(sizes[-1]), float(centers[-1])
        self.resolution = 1e-13 + 4e-16 * abs(self._origin) / self.unit
        #: From coefficients of the design to those of the intercept, if any, and the columns of X.
        self.transform = np.zeros((len(columns), self.p))
        self.transform[self.kept] = whitener * self.unit / sizes[self.kept, None]
        self.transform[0] -= centers[:-1] @ self.transform

    def of_rows(self, rows: IntArray) -> "Sample":
        """In the same coordinates."""
        part = copy.copy(self)
        part.columns, part.n = self.columns.take(rows, axis=1), len(rows)
        part.design, part.y = part.columns[:-1], part.columns[-1]
        part.weights = None if self.weights is None else self.weights[rows]
        return part

    def original(self, coefs: FloatArray) -> FloatArray:
        result = self.transform @ coefs
        result[0] += self._origin
        return result

    def standard_errors(self, covariance: FloatArray) -> FloatArray:
        """Of the kept columns' coefficients in the user's units, whose variances may not fit in a float."""
        units = np.abs(self.transform[self.kept]).max(axis=1)
        rows = self.transform[self.kept] / units[:, None]
        variances = np.sum(rows @ covariance * rows, axis=1)
        return units * np.sqrt(np.where(variances > 0, variances, np.nan))

    def residuals(self, coefs: FloatArray) -> FloatArray:
        residuals = self.y - coefs @ self.design
        return np.where(np.abs(residuals) <= self.resolution, 0, residuals)

    def gram(self, weights: FloatArray) -> FloatArray:
        return (self.design * weights) @ self.design.T

    def reweight(
        self,
        start: FloatArray,
        psi: str,
        factors: FloatArray,
        reaches: FloatArray,
        scale: float,
        tol: float,
        max_iter: int,
        context: Context,
    ) -> tuple[FloatArray, float, int]:
        """The coefficients, the scale (estimated at each step if given as 0) and the number of steps."""
        is_estimated = scale == 0
        fit = _core.reweight(
            self.columns,
            self.resolution,
            start,
            psi=_core.Psi[psi],
            factors=factors,
            reaches=reaches,
            scale=scale,
            tol=tol,
            max_iter=max_iter,
            counts=self.weights,
            context=context,
        )
        coefs, scale, n_iter = fit.coefs, fit.scale, fit.n_iter
        if is_estimated and scale < 1e3 * self.resolution:
            # Reweighting only approaches an exact fit. Least squares on the nearest rows reaches it.
            gaps = self.y - coefs @ self.design
            near = np.abs(gaps) < 1e3 * max(scale, self.resolution)
            rows = self.design.T[near]
            exact = coefs + lapack(rows.size, lambda: np.linalg.lstsq(rows, gaps[near], rcond=None))[0]
            if np.average(self.residuals(exact) == 0, weights=self.weights) > 0.5:
                return exact, 0.0, n_iter
        _warn_unless(fit.converged, max_iter)
        return coefs, scale, n_iter

    def _guesses(self) -> FloatArray:
        """Least squares on the half of the rows that lie closest together, and on the other half.

        With many columns no random start is clean. Outliers are in the second half if they are scattered, and
        in the first if they form a tight group. Each column keeps its own units, since whitening hides them.
        """
        some = self.columns[:, :: max(1, self.n // (100 * self.p))]
        deviations = points = np.vstack([self._root.T @ some[:-1], some[-1]])
        for _ in range(5):
            distances = np.einsum("ji,ji->i", deviations, deviations)
            is_near = distances <= np.median(distances)
            near = points[:, is_near]
            deviations = (points - near.mean(axis=1)[:, None]) / near.std(axis=1).clip(0.5)[:, None]
        halves = some[:, is_near].T, some[:, ~is_near].T
        fits = lapack(some.size, lambda: [np.linalg.lstsq(t[:, :-1], t[:, -1], rcond=None) for t in halves])
        return np.concatenate([fit[0] for fit in fits])

    def search(
        self,
        criterion: str,
        share: float,
        n_init: int | None,
        seed: int,
        context: Context,
        *,
        tuning: float = 1.0,
        n_finalists: int = 2,
        tol: float = 1e-10,
        max_iter: int = 500,
    ) -> list[tuple[FloatArray, float]]:
        """The best local minima found, and their objectives. Small problems get more starts by default."""
        default = min(max(2 * 10**6 // (min(self.n, 500) * (self.p + 1)), 500), 3000, 30 * 4**self.p)
        if criterion == "scale":
            # It is smooth, so one clean start will do. With half the rows bad, these miss it once in 10**9.
            default = min(default, max(21 * 2**self.p, 500))
        count = default if n_init is None else check_int("n_init", n_init, 1)
        finalists = _core.search(
            self.columns,
            self.resolution,
            criterion=_core.Criterion[criterion],
            share=share,
            tuning=tuning,
            has_intercept=self.intercept,
            n_starts=count,
            n_finalists=n_finalists,
            tol=tol,
            max_iter=max_iter,
            seed=seed,
            guesses=self._guesses() if self.p > 8 and criterion != "determinant" else np.empty(0),
            context=context,
        )
        _warn_unless(not finalists or finalists[0].converged, max_iter)
        return [(finalist.coefs, finalist.objective) for finalist in finalists]


def _warn_unless(converged: bool, max_iter: int) -> None:
    if not converged:
        warn(f"The fit did not converge in {max_iter} steps. Raise max_iter or tol.", ConvergenceWarning)
