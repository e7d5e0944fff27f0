"""Stability selection."""

import math
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import constructor_arguments
from statblitz._base.parameters import check_float, check_generator, check_int
from statblitz._base.typing import BoolArray, FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._input import number_groups, term_columns
from statblitz._numerics.lapack import lapack
from statblitz._numerics.penalized import Grid
from statblitz._runtime.context import native_context, thread_count
from statblitz._statblitz import Context
from statblitz._statblitz.design import Design
from statblitz._statblitz.penalized import Path
from statblitz.linear._glm.families import require_information
from statblitz.linear._glm.problem import Problem
from statblitz.linear._penalized.solutions import Solutions
from statblitz.linear._selection.base import Selector

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STEPS_PER_DECADE, _MOST_DECADES = 60, 4
#: A half chooses its picks among this many times as many columns of its path.
_CANDIDATES = 3


def _grid(n_decades: float) -> Grid:
    return Grid(1.0, np.logspace(0, -n_decades, 1 + round(_STEPS_PER_DECADE * n_decades)), relative=True)


def _halves(units: IntArray, kinds: FloatArray, rng: np.random.Generator) -> list[BoolArray]:
    """Two disjoint halves of the units, with equal shares of each kind."""
    order = np.lexsort((rng.random(len(kinds)), kinds))
    sides = np.empty(len(kinds), np.intp)
    sides[order] = (np.arange(len(kinds)) + rng.integers(2)) % 2
    return [sides[units] == side for side in (0, 1)]


def _entries(path: Path, owners: IntArray, width: int) -> FloatArray:
    """The step at which each column enters."""
    steps, when = np.full(width, np.inf), np.arange(len(path.alphas)).repeat(np.diff(path.starts))
    np.minimum.at(steps, owners[path.columns % len(owners)], when)
    return steps


def _needed(
    problem: Problem, solution: Solutions, fold: FloatArray, owners: IntArray, count: int, context: Context
) -> IntArray:
    """The ``count`` columns of a solution that are left by backward elimination in its refit.

    A column that resembles several real ones enters the Lasso before them, but is not needed beside them.
    """
    is_active = solution.coefs[0].any(axis=0)
    terms = solution.columns[is_active]
    if len(np.unique(owners[terms])) <= count:
        return np.unique(owners[terms])
    coefs = problem.refitted(solution, fold, context).coefs[0][:, is_active]
    # The curvature is taken as even over the rows, which is enough for a ranking.
    gram = Design(problem.X[:, terms], 1.0 * (fold > 0), True, context).gram(np.arange(len(terms)), context)
    scales = np.sqrt(gram.diagonal().clip(1e-300))
    ridged = gram / scales / scales[:, None] + 1e-9 * np.eye(len(terms))
    coefs, variances = coefs * scales, lapack(ridged.size, lambda: np.linalg.inv(ridged))
    is_left = np.ones(len(terms), bool)
    while len(kept := np.unique(owners[terms[is_left]])) > count:
        left = np.flatnonzero(is_left)
        j = left[np.argmin(np.sum(coefs[:, left] ** 2, axis=0) / variances[left, left])]
        shifts, is_left[j] = variances[j] / variances[j, j], False
        coefs -= np.outer(coefs[:, j], shifts)
        variances -= np.outer(variances[j], shifts)
    return kept


class StabilitySelector(Selector):
    """Keeps the columns that most halves of the rows pick.

    Each half takes the first 3 q of the p columns on its Lasso path, refits them, and drops the least needed
    until q are left. The expected number of false selections is then at most
    ``q**2 / ((2 * threshold - 1) * p)``, if the noise columns are equally likely to be picked and no more so
    than at random (Meinshausen and Bühlmann; with complementary halves, Shah and Samworth).

    Parameters
    ----------
    max_false : float, default=1.0
        That bound, which sets q.
    family : str, default="gaussian"
        One of :class:`GLM`, or "cox".
    threshold : float, default=0.75
        The share of the halves that must pick a column. It is above a half.
    n_pairs : int, default=50
        The number of splits into two halves.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        The number of threads; all cores by default.

    Attributes
    ----------
    support_ : ndarray of bool of shape (n_features,)
    frequencies_ : ndarray of shape (n_features,)
        The share of the halves that picked each column. A factor is picked whole.
    n_picked_ : int
        q. It is at least 1.
    error_bound_ : float
        The bound at that q.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.linear import StabilitySelector
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 300))
    >>> selector = StabilitySelector(random_state=0).fit(X, X[:, 3] - X[:, 7] + rng.normal(size=100))
    >>> selector.get_support(indices=True), round(selector.error_bound_, 2)
    (array([3, 7]), 0.96)
    """

    def __init__(
        self,
        max_false: float = 1.0,
        *,
        family: str = "gaussian",
        threshold: float = 0.75,
        n_pairs: int = 50,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    def fit(self, X: MatrixLike, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Select columns. The halves keep ``groups`` whole."""
        with self._unchanged_on_failure(), native_context(self.n_jobs) as context:
            margin = 2 * check_float("threshold", self.threshold, maximum=1, above=0.5) - 1
            bound, n_pairs = (
                check_float("max_false", self.max_false, above=0),
                check_int("n_pairs", self.n_pairs, 1, 10**6),
            )
            problem = self._problem(X, y, None, None).stopping_early().with_dispersion(True, context)
            loss, n_rows, width = problem.loss, problem.X.shape[0], self.n_features_in_
            units = np.arange(n_rows) if groups is None else number_groups(groups, n_rows)
            if units.max() < 3:
                raise ValueError(
                    f"Two halves need at least 4 rows or groups, but X has {units.max() + 1} sample(s)."
                )
            kinds = loss.y[2 if loss.family == "cox" else 0] * (loss.family not in ("gaussian", "huber"))
            kinds = np.bincount(units, kinds) / np.bincount(units).clip(1)
            self.n_picked_ = int(np.clip(math.sqrt(min(bound * margin, width) * width), 1, width))
            self.error_bound_ = self.n_picked_**2 / (margin * width)
            counts, rng, batch = (
                np.zeros(width),
                check_generator(self.random_state),
                4 * thread_count(self.n_jobs),
            )
            for first in range(0, n_pairs, batch):
                halves = [
                    half for _ in range(min(batch, n_pairs - first)) for half in _halves(units, kinds, rng)
                ]
                folds = [half * (1.0 if loss.weights is None else loss.weights) for half in halves]
                for fold in folds:
                    require_information(loss._replace(weights=fold), problem.classes, "a half of the rows")
                if first == 0:
                    depth = self._picks(problem, folds[:1], 0.25, context)[1]
                counts += self._picks(problem, folds, depth, context)[0]
            self.frequencies_ = counts / (2 * n_pairs)
            self._threshold, self.support_ = self.threshold, self.frequencies_ >= self.threshold
        return self

    def _picks(
        self, problem: Problem, folds: list[FloatArray], depth: float, context: Context
    ) -> tuple[FloatArray, float]:
        """How many folds pick each column, and the decades of alpha that this took.

        A path goes deeper until it has more columns than it may offer as candidates.
        """
        counts, owners = np.zeros(self.n_features_in_), term_columns(self._schema)
        while True:
            grid, unfinished = _grid(depth), []
            for fold, (x_means, (path,)) in zip(folds, problem.fit([grid], context, folds), strict=True):
                most = max(
                    self.n_picked_, min(_CANDIDATES * self.n_picked_, int(np.count_nonzero(fold)) // 4)
                )
                steps = _entries(path, owners, len(counts))
                limit = np.sort(np.append(steps, np.inf))[min(most, len(counts))]
                has_ended = (
                    len(path.alphas) < len(grid.alphas) or depth >= _MOST_DECADES or np.isfinite(steps).all()
                )
                if np.isfinite(limit) or has_ended:
                    end = int(min(limit, len(path.alphas)))
                    if end:
                        solution = Solutions.of(path, x_means).take(slice(end - 1, end))
                        counts[_needed(problem, solution, fold, owners, self.n_picked_, context)] += 1
                else:
                    unfinished.append(fold)
            if not unfinished:
                return counts, depth
            folds, depth = unfinished, min(depth + max(0.25, depth // 0.5 / 4), _MOST_DECADES)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the frequencies of the columns that were picked most, and the threshold."""
        check_is_fitted(self)
        return self._plot(
            self.frequencies_, self._threshold, "share of the halves that picked the column", ax
        )
