"""Best-subset selection."""

import math
from typing import Self

from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.linear import per_target
from statblitz._base.parameters import check_int
from statblitz._base.typing import MatrixLike
from statblitz._base.warnings import warn
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import linear as _core
from statblitz.linear._subsets.base import SubsetRegressor

_DEFAULT_NODES = 20_000_000


def _proof_is_likely(n_features: int, size: int) -> bool:
    """Pruning tends to succeed up to 64 columns. Beyond, the subsets must be few enough to list."""
    return n_features <= 64 or (n_features <= 1000 and math.comb(n_features, size) <= 10**8 and size <= 5)


class BestSubset(SubsetRegressor):
    """Least squares on the ``n_nonzero_coefs`` columns that fit best.

    Swap search runs from a forward-selection start and a hard-thresholding start, until no exchange of one
    column improves its result, or for hundreds of columns until its budget ends. Branch and bound then proves
    that result optimal, or finds the optimum, where that is feasible. Fewer columns are kept if more would
    not lower the residual sum of squares.

    Parameters
    ----------
    n_nonzero_coefs : int, optional
        A tenth of the columns by default. The intercept is not counted.
    fit_intercept : bool, default=True
    max_nodes : int, optional
        The most nodes that branch and bound may visit, with a warning if they run out; 0 skips it. By default
        it gets 20 million if there are at most 64 columns, or at most 1,000 columns and 1e8 subsets of up to
        five, and is skipped otherwise.

    Attributes
    ----------
    is_optimal_ : bool or ndarray of shape (n_targets,)
        Whether it is proved that no subset of this size fits better.
    coef_, intercept_, support_, rss_
        As in :class:`OrthogonalMatchingPursuit`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from statblitz.linear import BestSubset
    >>> model = BestSubset(n_nonzero_coefs=5).fit(*load_diabetes(return_X_y=True))
    >>> model.support_, model.is_optimal_
    (array([1, 2, 3, 6, 8]), True)
    """

    def __init__(
        self, n_nonzero_coefs: int | None = None, *, fit_intercept: bool = True, max_nodes: int | None = None
    ) -> None:
        self.n_nonzero_coefs = n_nonzero_coefs
        self.fit_intercept = fit_intercept
        self.max_nodes = max_nodes

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Search for the best subset and fit least squares on it."""
        with self._unchanged_on_failure():
            data = self._training_data(X, y, sample_weight)
            size, n_features = self._subset_size(data), data.X.shape[1]
            if self.max_nodes is None:
                max_nodes = _DEFAULT_NODES if _proof_is_likely(n_features, size) else 0
            else:
                max_nodes = check_int("max_nodes", self.max_nodes, 0)
            if max_nodes:
                require_memory(
                    16 * size * n_features**2, "Branch and bound", "Pass max_nodes=0 for swap search alone."
                )
            solutions = self._solve(data, _core.best_subset(size, max_nodes))
            self.is_optimal_ = per_target([solution.converged for solution in solutions])
            if max_nodes and not all(solution.converged for solution in solutions):
                warn(
                    f"The subset is not proved optimal: branch and bound ran out of its {max_nodes:,} nodes, "
                    "or the columns are too nearly dependent. "
                    "Raise max_nodes, or set it to 0 to skip the proof.",
                    ConvergenceWarning,
                )
        return self
