"""Least squares with a ridge term on a matrix that is too large to factorise."""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.typing import FloatArray
from statblitz._base.warnings import warn
from statblitz._statblitz import Context
from statblitz._statblitz.design import Design

_OTHER_UNITS = 100


def lsqr(
    design: Design,
    y: FloatArray,
    alpha: float,
    shortest: bool,
    tol: float,
    max_iter: int | None,
    context: Context,
) -> tuple[FloatArray, int]:
    """The coefficients of the varying columns, and the number of iterations."""
    squares = design.squared_norms()
    varies = squares > 0
    scales = varies / np.sqrt(squares + (alpha or ~varies))
    if not alpha and shortest:
        # Scaling would change which solution is shortest. But LSQR stops before it has seen a column that is
        # far smaller than another, so those in other units than the rest are scaled all the same.
        scales *= np.sqrt(np.median(squares[varies]))
        scales[(scales > 1 / _OTHER_UNITS) & (scales < _OTHER_UNITS)] = 1
    limit = max_iter or 10 * int(np.count_nonzero(varies))
    coefs, n_iter, converged = design.lsqr(y, scales, alpha, tol, limit, context)
    if not converged:
        message = (
            f"LSQR did not converge in {limit} iterations. Rescale the columns, or raise max_iter or tol."
        )
        warn(message, ConvergenceWarning)
    return coefs[varies], n_iter
