"""The random survival forest."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from statblitz._base.estimator import constructor_arguments
from statblitz._base.parameters import check_bool, check_choice, check_int, progress_label
from statblitz._base.plotting import get_axes
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._input import (
    check_sample_weight,
    check_survival,
    check_table,
    check_vector,
    level_counts,
    number_groups,
)
from statblitz._numerics.penalized import Loss
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import forest as core
from statblitz._statblitz.penalized import concordance
from statblitz._trees.settings import describe_bags, forest_options, in_safe_range
from statblitz._trees.stored import MOST_TREES
from statblitz.forest._bagged import BaggedForest, dense_if_no_larger, rows_with_predictions
from statblitz.forest._base import draw_tree_seeds

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _concordance(outcomes: FloatArray, risks: FloatArray, weights: FloatArray | None) -> float:
    """``outcomes`` has the rows of `check_survival`. NaN if no pair can be compared."""
    one_stratum = np.vstack([outcomes, np.zeros(len(risks))])
    return concordance(Loss("cox", one_stratum, in_safe_range(weights)).native(), risks)


class RandomSurvivalForest(BaggedForest):
    """The random survival forest of Ishwaran and others (2008), for times to an event that may be censored.

    y is an array, frame or tuple with the columns (time, event), or (start, stop, event) for late entry and
    covariates that change; or scikit-survival's array; or times alone, if none is censored. X may have text,
    categories and missing values.

    Parameters
    ----------
    n_estimators : int, default=100
    criterion : {"logrank", "logrank_score"}, default="logrank"
        Both maximise the log-rank statistic. The first takes its variance from the risk sets. The second
        takes it from permutations of the rows, and is several times faster.
    min_samples_split : int or float, default=6
    min_samples_leaf : int or float, default=3
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
    oob_score : bool, default=False
        Compute ``oob_score_`` and ``oob_prediction_``.
    max_depth, min_weight_fraction_leaf, max_leaf_nodes, bootstrap, max_samples, split_samples
        As in `RandomForestRegressor`.
    categorical_features, max_bins, n_jobs, random_state, verbose
        As in `RandomForestRegressor`.

    Attributes
    ----------
    unique_times_ : ndarray
        The times of the events.
    oob_prediction_ : ndarray of shape (n_samples,)
        Each training row's risk, from the trees that did not draw it.
    oob_score_ : float
        Harrell's concordance of those risks.
    hazards_ : dict of ndarray
        The leaves' deaths and risk sets in their stored form.
    estimators_, estimators_samples_, trees_, categories_, feature_importances_, n_features_in_
        As in `RandomForestRegressor`. A leaf's value is its risk.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.forest import RandomSurvivalForest
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 3))
    >>> times = rng.exponential(np.where(X[:, 0] > 0, 0.5, 5))
    >>> forest = RandomSurvivalForest(min_samples_leaf=10, max_features=None, random_state=0)
    >>> forest = forest.fit(X, (times.clip(max=3), times < 3))
    >>> curves = forest.predict_survival_function(X, times=[1])
    >>> print(curves[X[:, 0] < 0].mean().round(1), curves[X[:, 0] > 0].mean().round(1))
    0.8 0.1
    """

    criterion: str
    oob_score: bool

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "logrank",
        max_depth: int | None = None,
        min_samples_split: float = 6,
        min_samples_leaf: float = 3,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = "sqrt",
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        oob_score: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool | int = 0,
        max_samples: float | None = None,
        categorical_features: Any = "from_dtype",
        max_bins: int | None = 255,
        split_samples: int | None = None,
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Grow the forest. The arguments are those of `RandomForestRegressor.fit`, apart from y.

        If a subject has several rows, pass its label in ``groups``.
        """
        with self._unchanged_on_failure():
            n_trees = check_int("n_estimators", self.n_estimators, 1, MOST_TREES)
            by_scores = check_choice("criterion", self.criterion, ("logrank", "logrank_score")) != "logrank"
            progress = progress_label(self.verbose, type(self).__name__)
            matrix = check_table(self, X, reset=True, categorical=self.categorical_features, sparse="csc")
            matrix = dense_if_no_larger(matrix)
            n_rows, n_features = matrix.shape
            outcomes = np.stack(check_survival(y, n_rows))
            weights = check_sample_weight(sample_weight, n_rows)
            group_numbers = None if groups is None else number_groups(groups, n_rows)
            bags = describe_bags(self, n_rows, weights, group_numbers)
            if check_bool("oob_score", self.oob_score) and not self.bootstrap:
                raise ValueError("oob_score needs bootstrap=True.")
            usable = np.ones(n_rows, bool) if weights is None else bags["weights"] > 0
            lifetimes = self._number_times(outcomes, usable)
            options = forest_options(self, int(usable.sum()), n_features)
            self._require_memory(n_trees)
            self._seeds, self._bag_runs = draw_tree_seeds(self.random_state, n_trees), [(n_trees, bags)]
            levels, drawn = level_counts(self.categories_, n_features), (core.Bags(**bags), self._seeds)
            for name in ("oob_prediction_", "oob_score_"):
                self.__dict__.pop(name, None)
            with native_context(self.n_jobs, progress=progress) as context:
                grown = core.grow_survival(matrix, levels, *lifetimes, *drawn, options, by_scores, context)
                self.trees_, self._gains, self.hazards_ = grown
                if self.oob_score:
                    by_rows = matrix.tocsr() if sp.issparse(matrix) else matrix
                    self.oob_prediction_ = core.out_of_bag_means(self.trees_, by_rows, *drawn, context)
            if self.oob_score:
                counted = rows_with_predictions(self.oob_prediction_) * (1.0 if weights is None else weights)
                risks = np.nan_to_num(self.oob_prediction_)
                self.oob_score_ = _concordance(outcomes, risks, counted) if counted.any() else np.nan
        return self

    def _number_times(
        self, outcomes: FloatArray, usable: NDArray[np.bool_]
    ) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.uint8], int]:
        """As Lifetimes in src_cpp/statblitz/forest/risk_table.hpp."""
        events = usable & (outcomes[2] == 1)
        if not events.any():
            raise ValueError("y has no event among the rows of positive weight.")
        self.unique_times_ = np.unique(outcomes[1, events])
        entries, exits = np.searchsorted(self.unique_times_, outcomes[:2], "right").astype(np.int32)
        late = entries if entries[usable].any() else entries[:0]
        return late, exits, events.view(np.uint8), len(self.unique_times_)

    def predict(self, X: MatrixLike) -> FloatArray:
        """Each row's risk. Higher is sooner.

        It is the cumulative hazard of all rows, summed over ``unique_times_``, times the mean of the leaves'
        ratios of observed to expected events.
        """
        return self._means(self._read(X), self.trees_)[:, 0]

    def _curves(self, X: MatrixLike, times: ArrayLike | None, survival: bool) -> FloatArray:
        matrix = self._read(X)
        at = self.unique_times_ if times is None else check_vector(np.atleast_1d(times), "times")
        ordered, places = np.unique(at, return_inverse=True)
        require_memory(8 * matrix.shape[0] * len(at), f"Curves at {len(at):,} times", "Pass fewer times.")
        columns = np.searchsorted(ordered, self.unique_times_)
        with native_context(self.n_jobs) as context:
            curves = core.predict_curves(
                self.trees_, self.hazards_, matrix, columns, len(ordered), survival, context
            )
        return curves if np.array_equal(ordered, at) else curves[:, places]

    def predict_cumulative_hazard_function(self, X: MatrixLike, times: ArrayLike | None = None) -> FloatArray:
        """The pooled leaves' Nelson-Aalen estimate, (n_samples, n_times); by default at ``unique_times_``."""
        return self._curves(X, times, survival=False)

    def predict_survival_function(self, X: MatrixLike, times: ArrayLike | None = None) -> FloatArray:
        """The chance to outlive each time, in the same layout: the pooled leaves' Kaplan-Meier estimate."""
        return self._curves(X, times, survival=True)

    def plot_survival(self, X: MatrixLike, *, ax: "Axes | None" = None) -> "Axes":
        """Draw each row's survival curve."""
        curves, ax = self.predict_survival_function(X), get_axes(ax)
        times = np.r_[min(0, self.unique_times_[0]), self.unique_times_]
        ax.step(times, np.column_stack([np.ones(len(curves)), curves]).T, where="post")
        ax.set(xlabel="time", ylabel="chance of survival", ylim=(0, 1.02))
        return ax

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Harrell's concordance: the share of comparable pairs whose risks are in order."""
        risks = self.predict(X)
        outcomes, weights = (
            np.stack(check_survival(y, len(risks))),
            check_sample_weight(sample_weight, len(risks)),
        )
        if np.isnan(share := _concordance(outcomes, risks, weights)):
            raise ValueError("No row outlives another's event, so there is no pair to compare.")
        return share
