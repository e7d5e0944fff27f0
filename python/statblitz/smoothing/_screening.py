"""Keeps the columns that depend most on the response."""

from typing import Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import Estimator
from statblitz._base.parameters import check_choice, check_int, progress_label
from statblitz._base.typing import BoolArray, FloatArray, IntArray, Matrix, MatrixLike
from statblitz._input import check_features, check_numeric_target
from statblitz._numerics.chunks import chunks
from statblitz._runtime.context import native_context
from statblitz._statblitz import smoothing as core
from statblitz.smoothing._additive_problem import AdditiveProblem

_METHODS = ("pearson", "spline", "sirs", "dcor", "hsic")


def _best(scores: FloatArray, count: int, taken: IntArray) -> IntArray:
    """``taken``, filled up to ``count`` with the columns of highest score."""
    order = np.argsort(-scores, kind="stable")
    return np.union1d(taken, order[~np.isin(order, taken)][: count - len(taken)])


class FeatureScreening(SelectorMixin, Estimator):
    """Scores each column against y, and keeps the best. In a ``Pipeline``, each fold redoes it.

    Parameters
    ----------
    method : {"dcor", "pearson", "spline", "sirs", "hsic"}, default="dcor"
        The score: the distance correlation; the absolute correlation; the R^2 of a natural cubic spline with
        ``n^(1/5) + 2`` degrees of freedom; ``mean_j (mean_i x_i [y_i < y_j])^2`` for standardised x; or HSIC
        with RBF kernels, normalised to at most 1.
    k : int, optional
        How many columns to keep; n / log n by default.
    n_rounds : int, default=1
        Each further round fits a sparse additive model to the kept columns, holds those that it selects, and
        refills the other places by screening its residual. That finds weak or masked signals. It stops early
        when the selection repeats.
    n_jobs : int, optional
        The number of threads; all cores by default.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        Against y itself, also when there are several rounds. A constant column scores 0.
    support_ : ndarray of shape (n_features,)
        True for the kept columns.
    n_rounds_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.smoothing import FeatureScreening
    >>> X = np.random.default_rng(0).normal(size=(200, 1000))
    >>> FeatureScreening(k=2).fit(X, X[:, 7] ** 2 + X[:, 3]).get_support(indices=True)
    array([3, 7])
    """

    def __init__(
        self,
        method: str = "dcor",
        *,
        k: int | None = None,
        n_rounds: int = 1,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.k = k
        self.n_rounds = n_rounds
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _scores(self, X: Matrix, y: FloatArray) -> FloatArray:
        score, df = core.Score[check_choice("method", self.method, _METHODS)], int(len(y) ** 0.2) + 2
        parts = (X[:, block].toarray() for block in chunks(*X.shape[::-1])) if sp.issparse(X) else [X]
        scores = []
        with native_context(self.n_jobs, progress=progress_label(self.verbose, "Screening")) as context:
            for part in parts:
                transposed = not part.flags.c_contiguous
                scores.append(core.screen(part.T if transposed else part, transposed, y, score, df, context))
        return np.concatenate(scores)

    def _keep_best(self, scores: FloatArray, n: int) -> IntArray:
        count = int(n / np.log(max(n, 2))) if self.k is None else check_int("k", self.k, 1)
        kept = _best(scores, count, np.empty(0, np.int64))
        self.scores_, self.n_rounds_, self.support_ = scores, 1, np.isin(np.arange(len(scores)), kept)
        return kept

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Score the columns of a dense or sparse ``X`` against a numeric ``y``."""
        rounds = check_int("n_rounds", self.n_rounds, 1)
        with self._unchanged_on_failure():
            matrix = check_features(self, X, reset=True, sparse="csc")
            n, p = matrix.shape
            target = check_numeric_target(y, n)
            kept = self._keep_best(self._scores(matrix, target), n)
            count, held = len(kept), kept[:0]
            while self.n_rounds_ < rounds and count < p:
                values = matrix[:, kept].toarray() if sp.issparse(matrix) else matrix[:, kept]
                selected, residual = AdditiveProblem(values, target, np.ones(n), np.arange(count), 8).pilot(p)
                if np.array_equal(kept[selected], held):
                    break
                held = kept[selected]
                kept = _best(self._scores(matrix, residual), count, held)
                self.n_rounds_ += 1
            self.support_ = np.isin(np.arange(p), kept)
        return self

    def _get_support_mask(self) -> BoolArray:
        check_is_fitted(self)
        return self.support_

    def transform(self, X: MatrixLike) -> Matrix:
        """The kept columns of ``X``."""
        return check_features(self, X, reset=False, sparse="either")[:, self.get_support(indices=True)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
