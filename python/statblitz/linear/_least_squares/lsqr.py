"""Least squares with a ridge term on a matrix that is too large to factorise."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.typing import FloatArray
from statblitz._base.warnings import warn

_OTHER_UNITS = 100


class Columns(NamedTuple):
    """A matrix, known by its products and the norms of its columns."""

    times: Callable[[FloatArray], FloatArray]
    correlate: Callable[[FloatArray], FloatArray]
    norms: FloatArray

    def solve(
        self, y: FloatArray, alpha: float, shortest: bool, tol: float, max_iter: int | None
    ) -> tuple[FloatArray, int]:
        """The coefficients, and the number of iterations."""
        n, p = len(y), len(self.norms)
        scales = 1 / np.sqrt(self.norms**2 + alpha)
        if not alpha and shortest:
            # Scaling would change which solution is shortest. But LSQR stops before it has seen a column that
            # is far smaller than another, so those in other units than the rest are scaled all the same.
            scales *= np.median(self.norms)
            scales[(scales > 1 / _OTHER_UNITS) & (scales < _OTHER_UNITS)] = 1
        ridge = np.sqrt(alpha) * scales[: p if alpha else 0]

        def multiply(z: FloatArray) -> FloatArray:
            return np.concatenate([self.times(scales * z), ridge * z[: len(ridge)]])

        def multiply_transposed(r: FloatArray) -> FloatArray:
            return scales * self.correlate(r[:n]) + (ridge * r[n:] if alpha else 0)

        operator = LinearOperator((n + len(ridge), p), multiply, multiply_transposed, dtype=np.float64)
        y = np.concatenate([y, np.zeros(len(ridge))])
        size = float(np.linalg.norm(y)) or 1.0
        limit = max_iter or 10 * p
        solution, stop, n_iter = lsqr(operator, y / size, atol=tol, btol=tol, conlim=0, iter_lim=limit)[:3]
        if stop == 7:
            message = (
                f"LSQR did not converge in {limit} iterations. Rescale the columns, or raise max_iter or tol."
            )
            warn(message, ConvergenceWarning)
        return size * scales * solution, n_iter
