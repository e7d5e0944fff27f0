"""Forward selection among components, each of which gives as many of its smoothest functions as pay."""

import numpy as np
from scipy.special import fdtrc

from statblitz._base.typing import FloatArray, IntArray
from statblitz._numerics.lapack import lapack

#: Below this share of its square, a function is a combination of others.
_DEPENDENT = 1e-9


def orthonormal_rows(rows: FloatArray, beside: FloatArray | None = None) -> FloatArray:
    """A basis of the rows' span, less that of the orthonormal rows ``beside``."""
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)
    for least in (_DEPENDENT, 0.25):  # the second pass restores the digits that the first loses
        rows = rows if beside is None else rows - rows @ beside.T @ beside
        products = rows @ rows.T
        variances, vectors = lapack(products.size, lambda: np.linalg.eigh(products))  # noqa: B023
        rows = (vectors[:, variances > least] / np.sqrt(variances[variances > least])).T @ rows
    return rows


class Stepwise:
    """``functions`` is components x functions x rows. Each component's are orthonormal, or zero."""

    def __init__(self, functions: FloatArray, responses: FloatArray, start: FloatArray) -> None:
        self._functions, self._residuals = functions, responses
        self._products = functions @ functions.swapaxes(1, 2)
        self._scores = functions @ responses.T
        self._basis = np.empty((0, responses.shape[1]))
        self._rounding = 1e-12 * np.sum(responses**2)
        self._add(start)

    def _add(self, rows: FloatArray) -> None:
        new, (count, size, n) = orthonormal_rows(rows, self._basis), self._functions.shape
        shared = (self._functions.reshape(-1, n) @ new.T).reshape(count, size, len(new))
        explained = new @ self._residuals.T
        self._products -= shared @ shared.swapaxes(1, 2)
        self._scores -= shared @ explained
        self._residuals, self._basis = self._residuals - explained.T @ new, np.vstack([self._basis, new])

    def _gains(self) -> tuple[FloatArray, IntArray]:
        """What each component's first 1, 2, ... functions would explain, and how many of them are new."""
        products, scores = self._products.copy(), self._scores.copy()
        gains, is_new = np.zeros(scores.shape[:2]), np.zeros(scores.shape[:2], bool)
        for k in range(scores.shape[1]):
            is_new[:, k] = products[:, k, k] > 1e3 * _DEPENDENT
            pivots = np.where(is_new[:, k], products[:, k, k], np.inf)
            gains[:, k] = np.square(scores[:, k]).sum(axis=1) / pivots
            slopes = products[:, :, k, None] / pivots[:, None, None]
            products, scores = products - slopes * products[:, None, k], scores - slopes * scores[:, None, k]
        return gains.cumsum(axis=1), is_new.cumsum(axis=1)

    def run(self, levels: FloatArray, most: int) -> IntArray:
        """How many functions each component gives, by F tests at its level, up to ``most`` in all."""
        taken, (n_responses, n) = np.zeros(len(levels), np.int64), self._residuals.shape
        while len(levels) and (total := np.sum(self._residuals**2)) > self._rounding:
            gains, counts = self._gains()
            left = np.maximum(n - len(self._basis) - counts, 1)
            ratios = gains / np.maximum(counts, 1) / (np.maximum(total - gains, self._rounding) / left)
            pvalues = fdtrc(n_responses * np.maximum(counts, 1), n_responses * left, ratios)
            passes = (counts > 0) & (len(self._basis) + counts <= most) & (pvalues < levels[:, None])
            if not passes.any():
                break
            # P-values underflow, so the choice among those that pass is by Mallows's criterion.
            worth = np.where(passes, gains - 2 * counts * np.maximum(total - gains, 0) / left, -np.inf)
            component, last = np.unravel_index(worth.argmax(), worth.shape)
            self._add(self._functions[component, : last + 1])
            taken[component], levels = (
                last + 1,
                np.where(np.arange(len(levels)) == component, levels.max(), levels),
            )
        return taken
