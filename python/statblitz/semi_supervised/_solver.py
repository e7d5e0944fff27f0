"""Linear systems in a Laplacian plus a diagonal, by preconditioned conjugate gradients or relaxation."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.typing import FloatArray, Matrix
from statblitz._base.warnings import warn
from statblitz._geometry.arrays import dense, inverse, row_sums, submatrix
from statblitz._geometry.factorization import factorize, graph_shape
from statblitz._numerics.conjugate_gradients import ConjugateGradients
from statblitz._runtime.context import native_context
from statblitz._statblitz import geometry as core

_FIRST_TRY = 40  # iterations before the graph's shape is worth a look
_STAGES_BEFORE_FACTOR = 10
_FEW_ROWS = 300  # for which a dense factor costs less than the calls of a few iterations
_SLOWEST_DECAY_TO_RELAX, _MOST_SWEEPS = 0.9, 300


@dataclass
class Solver:
    """Solves systems whose matrices are positive definite, with no positive entry off the diagonal."""

    tol: float  # on the solution; residuals go far lower, since a Laplacian is ill-conditioned
    max_iter: int
    n_iter: int = 0
    converged: bool = True
    _factored: bool = False

    @property
    def residual_tol(self) -> float:
        return max(1e-7 * self.tol, 1e-15)

    def solve(self, matrix: Matrix, right: FloatArray) -> FloatArray:
        """The preconditioner is the diagonal, until iterating has cost as much as a factor would."""
        if not self._factored:
            scales = 1 / matrix.diagonal()[:, None]
            run = ConjugateGradients(matrix.dot, lambda block: block * scales, right, self.residual_tol)
            if run.run_until(min(_FIRST_TRY, self.max_iter)) or self.max_iter <= _FIRST_TRY:
                return self.finish(run)
        shape = graph_shape(matrix)
        patience = shape.factor_cost / 10  # an iteration costs about ten bare products
        if not self._factored:
            is_hopeless = 4 * shape.depth > patience
            if patience > 10 * self.max_iter or (
                not is_hopeless and run.run_until(min(patience, self.max_iter))
            ):
                return self.finish(run)
            self.n_iter += run.n_iter
        self._factored = True
        # The tolerance is relative to the largest column, but a far smaller one may lead on some rows.
        units, solve = np.abs(right).max(axis=0, initial=1e-300), factorize(matrix, 0, shape.width)
        return self.finish(ConjugateGradients(matrix.dot, solve, right / units, self.tol)) * units

    def finish(self, run: ConjugateGradients) -> FloatArray:
        self.converged &= run.run_until(self.max_iter)
        self.n_iter += run.n_iter
        return run.solution

    def _relax(self, matrix: Matrix, right: FloatArray) -> FloatArray | None:
        """None if the sweeps do not settle soon, as happens far from the labels on a long graph."""
        with native_context(1) as context:
            limit = min(self.max_iter, _MOST_SWEEPS)
            run = core.relax(matrix, right, 1e-4 * self.tol, limit, context)
        self.n_iter += run.n_sweeps
        return run.solution if run.converged else None

    def shares(self, matrix: Matrix, right: FloatArray, decay: float) -> FloatArray:
        """The solution for a non-negative right side, with each row divided by its sum; 0 where that is 0.

        Scores fall geometrically with the distance from the labels, and soon lie below the solver's error. So
        the rows that are resolved become the boundary of the others, which are solved again at their own
        scale. ``decay`` is about the factor by which they fall in a step; if it is small, sweeps are
        quickest.
        """
        relaxes = decay <= _SLOWEST_DECAY_TO_RELAX and sp.issparse(matrix)
        result, rows, stage = np.zeros(right.shape), np.arange(len(right)), 0
        while rows.size and (largest := right.max()) > 1e-300:
            stage += 1
            swept = self._relax(matrix, right / largest) if relaxes else None
            relaxes = swept is not None
            if not relaxes and len(right) <= _FEW_ROWS and self.max_iter > _FIRST_TRY:
                matrix, self._factored = dense(matrix), True
            if (
                stage == _STAGES_BEFORE_FACTOR
                and not relaxes
                and (not sp.issparse(matrix) or graph_shape(matrix).factor_cost < 5000)
            ):
                self._factored = True
            scores = np.maximum(self.solve(matrix, right / largest), 0) if swept is None else swept
            sums = row_sums(scores)
            # Neither a sweep nor a solve with the factor subtracts, so even tiny scores keep their digits.
            is_resolved = sums >= (1e-250 if relaxes or self._factored else 1e-5) * sums.max()
            result[rows[is_resolved]] = (scores * inverse(sums)[:, None])[is_resolved]
            if not (left := np.flatnonzero(~is_resolved)).size:
                break
            scores[left] = 0
            right = right[left] / largest - matrix[left] @ scores
            rows, matrix = rows[left], submatrix(matrix, left, left)
        return result

    def warn_unless_converged(self) -> None:
        if not self.converged:
            message = f"The solver did not converge in max_iter={self.max_iter} steps. Raise it."
            warn(message, ConvergenceWarning)
