"""Biau's centred forest."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from statblitz._base.parameters import check_int, progress_label
from statblitz._base.typing import FloatArray, Matrix, MatrixLike, RandomStateLike
from statblitz._input import check_features, check_numeric_target, check_vector, per_term
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import forest as core
from statblitz._trees.stored import MOST_TREES
from statblitz.forest._base import Forest, draw_tree_seeds

_BYTES_PER_LEAF = 2 * 37  # the trees, and their copy while they are joined


class CenteredForestRegressor(RegressorMixin, Forest):
    """The centred forest of Breiman (2004) and Biau (2012), a model of random forests that can be analysed.

    A tree halves every cell, again and again, along a feature drawn with given probabilities, and never
    looks at the response. If the probabilities rest on S strong features, the error falls at a rate that
    depends on S and not on the dimension. A leaf predicts the mean of its rows. An empty one predicts the
    mean of the smallest cell around it that has rows, where Biau has 0.

    Parameters
    ----------
    n_estimators : int, default=100
    n_leaves : int, optional
        Biau's k_n. As in his model, it is rounded up to a power of two. The default is a quarter of the rows.
    feature_probabilities : array-like of shape (n_features,), optional
        The chance that a split takes each feature, up to a factor. By default, equal among those that vary.
    bounds : (low, high), optional
        The root cell; each end is a number or has one for each feature. The default is the range of X.
    n_jobs : int, optional
        Threads; all cores by default. The result does not depend on it.
    random_state : int, Generator, RandomState or None
    verbose : bool or int, default=0
        Show a progress bar.

    Attributes
    ----------
    n_leaves_ : int
        The leaves in each tree.
    feature_probabilities_ : ndarray of shape (n_features,)
    estimators_, trees_, n_features_in_, feature_names_in_
        As in `RandomForestRegressor`.

    Examples
    --------
    >>> from statblitz.forest import CenteredForestRegressor
    >>> X, y = [[0.1, 0.7], [0.4, 0.2], [0.6, 0.9], [0.9, 0.3]], [1, 3, 10, 20]
    >>> forest = CenteredForestRegressor(n_leaves=2, feature_probabilities=[1, 0], bounds=(0, 1)).fit(X, y)
    >>> forest.predict([[0.49, 0.5], [0.51, 0.5]])
    array([ 2., 15.])
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        n_leaves: int | None = None,
        feature_probabilities: ArrayLike | None = None,
        bounds: tuple[ArrayLike, ArrayLike] | None = None,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool | int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.n_leaves = n_leaves
        self.feature_probabilities = feature_probabilities
        self.bounds = bounds
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # by default it splits noise as often as signal
        return tags

    def _read(self, X: MatrixLike) -> Matrix:
        return check_features(self, X, reset=False)

    def _root_cell(self, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        if self.bounds is None:
            return X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
        if not isinstance(self.bounds, tuple | list | np.ndarray) or len(self.bounds) != 2:
            raise ValueError(f"bounds must be a pair (low, high), got {self.bounds!r}.")
        p = X.shape[1]
        ends = (per_term(end, "bounds", self._schema) for end in self.bounds)
        lows, highs = (check_vector(end if np.ndim(end) else np.full(p, end), "bounds", p) for end in ends)
        if (lows > highs).any():
            raise ValueError(
                f"bounds must have low <= high, unlike those of feature {(lows > highs).argmax()}."
            )
        return lows, highs

    def _chances(self, lows: FloatArray, highs: FloatArray) -> FloatArray:
        if self.feature_probabilities is None:
            return ((lows < highs) | (lows == highs).all()).astype(np.float64)
        given = per_term(self.feature_probabilities, "feature_probabilities", self._schema, 0.0)
        chances = check_vector(given, "feature_probabilities", len(lows))
        if chances.min() < 0 or not chances.any():
            raise ValueError("feature_probabilities must not be negative, or all zero.")
        return chances / chances.max()

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Draw the trees' partitions and average ``y``, of shape (n_samples,), in their cells."""
        with self._unchanged_on_failure():
            n_trees = check_int("n_estimators", self.n_estimators, 1, MOST_TREES)
            X = check_features(self, X, reset=True)
            target = check_numeric_target(y, len(X))
            asked = (
                max(1, len(X) // 4)
                if self.n_leaves is None
                else check_int("n_leaves", self.n_leaves, 1, 2**29)
            )
            depth = (asked - 1).bit_length()
            self.n_leaves_ = 2**depth
            require_memory(
                _BYTES_PER_LEAF * self.n_leaves_ * n_trees, "The forest", "Lower n_leaves or n_estimators."
            )
            lows, highs = self._root_cell(X)
            chances = self._chances(lows, highs)
            self.feature_probabilities_ = chances / chances.sum()
            seeds = draw_tree_seeds(self.random_state, n_trees)
            with native_context(
                self.n_jobs, progress=progress_label(self.verbose, type(self).__name__)
            ) as context:
                self.trees_ = core.grow_centered(
                    X, target, seeds, depth, np.cumsum(chances), lows, highs, context
                )
        return self

    def predict(self, X: MatrixLike) -> FloatArray:
        """The mean of the trees' predictions, of shape (n_samples,)."""
        return self._means(self._read(X), self.trees_)[:, 0]
