"""The bridge to the core's two solvers of linear support vector machines."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from statblitz._base.typing import FloatArray, Matrix
from statblitz._statblitz import Context
from statblitz._statblitz import margins as _core

_MOST_DUAL_COST, _MOST_PASSES = 1e4, 1000
#: For the hinge, and for its square, on which Newton's method needs far fewer steps.
_MOST_ROWS_A_COLUMN = 200, 10
#: With fewer rows or columns Newton's steps are cheap, and end nearer the solution.
_FEW = 100


def _suits_the_dual(X: Matrix, largest_cost: float, squared: bool) -> bool:
    """Its sweeps grow in number with the cost of a long row, and with the rows for each column."""
    if not sp.issparse(X):
        # A wide matrix is separable, so a large cost has no effect on it.
        return X.shape[1] >= max(X.shape[0], _FEW) and math.isfinite(largest_cost)
    if min(X.shape) < _FEW or X.shape[0] > _MOST_ROWS_A_COLUMN[squared] * X.shape[1]:
        return False
    with np.errstate(over="ignore"):
        return bool(largest_cost * float(X.data @ X.data) < _MOST_DUAL_COST * X.shape[0])


@dataclass(frozen=True)
class MarginSolver:
    """The core's MarginOptions."""

    cost: float
    fit_intercept: bool
    tol: float
    max_iter: int
    squared: bool = False
    l1: bool = False

    def planes(
        self, X: Matrix, signs: FloatArray, weights: FloatArray, context: Context
    ) -> list[_core.MarginFit]:
        """One for each row of ``signs``. Newton's method fits those that dual ascent has not."""
        options: dict[str, Any] = vars(self) | {"weights": weights, "thresholds": np.ones(len(weights))}
        fits: dict[int, _core.MarginFit] = {}
        if not self.l1 and _suits_the_dual(X, self.cost * float(weights.max()), self.squared):
            limit: dict[str, Any] = {"max_iter": min(self.max_iter, _MOST_PASSES)}
            rows = X.tocsr() if sp.issparse(X) else np.ascontiguousarray(X)
            tried = _core.ascend_dual_margins(rows.T, signs, **options | limit, context=context)
            fits = {k: fit for k, fit in enumerate(tried) if fit.converged}
        if left := [k for k in range(len(signs)) if k not in fits]:
            # Short rows waste the vector lanes, and a fit makes many passes.
            columns = np.asfortranarray(X) if X.shape[1] < 64 and not sp.issparse(X) else X
            columns = X.tocsc() if sp.issparse(X) and self.l1 else columns
            fits.update(
                zip(
                    left,
                    _core.maximize_margins(columns, signs[left], **options, context=context),
                    strict=True,
                )
            )
        return [fits[k] for k in range(len(signs))]
