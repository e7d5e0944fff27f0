"""The knockoff filter."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import constructor_arguments
from statblitz._base.parameters import check_float, draw_seed
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._input import check_matrix, term_columns
from statblitz._numerics.penalized import Grid, Penalty
from statblitz._numerics.triangles import cholesky_triangle
from statblitz._runtime.context import native_context
from statblitz._statblitz import Context
from statblitz.linear._glm.families import require_information
from statblitz.linear._glm.problem import Problem
from statblitz.linear._penalized.folds import held_out_deviances
from statblitz.linear._penalized.solutions import Solutions
from statblitz.linear._selection.base import Selector
from statblitz.linear._selection.columns import Standardized
from statblitz.linear._selection.gaussian_knockoffs import knockoffs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_N_FOLDS = 5


def knockoff_threshold(statistics: FloatArray, fdr: float) -> float:
    """The least t at which 1 plus the count below -t is at most ``fdr`` times the count above t."""
    ordered, candidates = np.sort(statistics), np.sort(np.abs(statistics[statistics != 0]))
    below = np.searchsorted(ordered, -candidates, "right")
    above = len(ordered) - np.searchsorted(ordered, candidates)
    return float(candidates[1 + below <= fdr * above * (1 + 1e-12)].min(initial=np.inf))


def _lasso_sizes(problem: Problem, rng: np.random.Generator, context: Context) -> FloatArray:
    """Each column's coefficients in a cross-validated Lasso, as one size."""
    loss, (n_rows, width) = problem.loss, problem.X.shape
    kinds = loss.y[2 if loss.family == "cox" else 0]
    places = np.empty(n_rows, np.intp)
    places[np.lexsort((rng.random(n_rows), kinds))] = np.arange(n_rows) % _N_FOLDS
    weights = np.ones(n_rows) if loss.weights is None else loss.weights
    folds = [((places != k) * weights, np.flatnonzero((places == k) * weights)) for k in range(_N_FOLDS)]
    for train, _ in folds:
        require_information(loss._replace(weights=train), problem.classes, "a fold's training rows")
    alphas = problem.top(context) * np.geomspace(1, 0.02 if n_rows < width else 0.002, 30)
    fits = problem.fit([Grid(1.0, alphas)], context, [*(train for train, _ in folds), weights])
    *solutions, whole = (Solutions.of(path, means) for means, (path,) in fits)
    curves = [
        held_out_deviances(problem.X, loss, *each, context) for each in zip(folds, solutions, strict=True)
    ]
    length = min(len(whole.coefs), *map(len, curves))
    sizes = np.zeros(width)
    sizes[whole.columns] = np.abs(whole.coefs[np.nansum([c[:length] for c in curves], axis=0).argmin()]).sum(
        axis=0
    )
    return sizes


class KnockoffSelector(Selector):
    """Keeps the columns that beat their knockoffs in a Lasso, with a bound on the share of false ones.

    A column is false if y is independent of it given the others; y need not follow the Lasso's model. The
    rows must be independent and the columns about Gaussian. With over twice as many rows as columns the bound
    is then exact. With fewer it rests on an estimate of their covariance: common factors, and a sparse rest.

    It selects either nothing or at least ``1 / fdr`` columns, and its choice varies with ``random_state``.

    Parameters
    ----------
    fdr : float, default=0.1
        The bound on the expected share of false selections.
    family : str, default="gaussian"
        One of :class:`GLM`, or "cox".
    covariance : array of shape (n_terms, n_terms), optional
        That of the columns, if it is known, as from many rows without a y.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        The number of threads; all cores by default.

    Attributes
    ----------
    support_ : ndarray of bool of shape (n_features,)
    statistics_ : ndarray of shape (n_features,)
        The size of each standardised column's coefficient, less that of its knockoff's.
    threshold_ : float
        The least statistic that is selected; infinite if none is.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.linear import KnockoffSelector
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 60))
    >>> selector = KnockoffSelector(0.1, random_state=0).fit(X, X[:, :12].sum(axis=1) + rng.normal(size=300))
    >>> bool(selector.support_[:12].all())
    True
    """

    def __init__(
        self,
        fdr: float = 0.1,
        *,
        family: str = "gaussian",
        covariance: ArrayLike | None = None,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Select columns."""
        with self._unchanged_on_failure(), native_context(self.n_jobs) as context:
            fdr = check_float("fdr", self.fdr, above=0, below=1)
            # A stream of its own: X may have been simulated from the same seed, and would be its own noise.
            rng = np.random.default_rng(draw_seed(self.random_state))
            problem = self._problem(X, y, None, None).stopping_early()
            if (n_rows := problem.X.shape[0]) < 2 * _N_FOLDS:
                raise ValueError(
                    f"Knockoffs need at least {2 * _N_FOLDS} rows, but X has {n_rows} sample(s)."
                )
            Z, varying, _, scales = Standardized.of(problem.X, None, context)
            differences, known = np.zeros(problem.X.shape[1]), self._covariance(problem.X.shape[1])
            if len(varying):
                correlations = (
                    None if known is None else known[np.ix_(varying, varying)] / np.outer(scales, scales)
                )
                both = np.hstack([Z, knockoffs(Z, correlations, rng, context)])
                # The solver favours the earlier of two close columns, so their order is random.
                order, sizes = rng.permutation(both.shape[1]), np.empty(both.shape[1])
                solver = replace(problem.solver, penalty=Penalty(standardize=True))
                problem = replace(problem, X=both.T[order].T, solver=solver).with_dispersion(True, context)
                sizes[order] = _lasso_sizes(problem, rng, context)
                differences[varying] = np.subtract(*sizes.reshape(2, -1))
            owners = term_columns(self._schema)
            self.statistics_ = np.bincount(owners, differences, self.n_features_in_).astype(np.float64)
            self.threshold_ = knockoff_threshold(self.statistics_, fdr)
            self.support_ = self.statistics_ >= self.threshold_
        return self

    def _covariance(self, width: int) -> Any:
        if self.covariance is None:
            return None
        if (shape := np.shape(self.covariance)) != (width, width):
            raise ValueError(f"covariance must have shape ({width}, {width}), got shape {shape}.")
        matrix = check_matrix(self.covariance, "covariance").astype(np.float64)
        sizes = np.sqrt(np.abs(matrix.diagonal())).clip(1e-150)
        scaled = matrix / sizes / sizes[:, None]
        if np.abs(scaled - scaled.T).max() > 1e-6 or cholesky_triangle(scaled + 1e-6 * np.eye(width)) is None:
            raise ValueError("covariance must be symmetric and positive semidefinite.")
        return matrix

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the largest statistics and the threshold. The negative ones show how large false ones get."""
        check_is_fitted(self)
        return self._plot(self.statistics_, self.threshold_, "the column's lead over its knockoff", ax)
