"""Sparse additive regression with its penalties chosen by cross-validation."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.folds import choose_alpha, fold_weights
from statblitz._base.parameters import check_choice, check_float, check_int
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._input import check_vector
from statblitz.smoothing._additive import AdditiveModel, Interactions
from statblitz.smoothing._screening import FeatureScreening

#: A fold's path ends once its error has stayed this far above its least for this many alphas.
_WORSE, _PATIENCE = 1.05, 5


class SparseAdditiveRegressorCV(AdditiveModel):
    """`SparseAdditiveRegressor` with ``alpha`` and ``smoothness`` chosen by cross-validation.

    Screening, knots and the search for pairs are redone inside each fold, so the held-out error is honest.

    Parameters
    ----------
    alphas : int or array, default=40
        The candidates, or how many to space geometrically from the one that selects nothing.
    eps : float, default=1e-3
        The ratio of the smallest of those to the largest.
    smoothness : float or list of float, default=(0.03, 0.3)
        The candidates.
    cv : int, splitter or iterable of (train, test), optional
        As in scikit-learn; five consecutive folds by default.
    rule : {"min", "1se"}, default="min"
        Take the alpha of least error, or the largest within one standard error of it, which selects fewer.
    n_basis, interactions, screening, tol, max_iter, family
        As in `SparseAdditiveRegressor`.

    Attributes
    ----------
    alpha_, smoothness_ : float
    cv_score_ : float
        The held-out R^2 of that choice.
    alphas_ : ndarray of shape (n_smoothness, n_alphas)
    mse_path_ : ndarray of shape (n_smoothness, n_alphas, n_folds)
        Held-out squared errors. A fold's path stops once its error keeps rising, and is infinite from there.
    components_, component_norms_, support_, intercept_, dual_gap_, n_iter_
        As in `SparseAdditiveRegressor`.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.smoothing import FeatureScreening, SparseAdditiveRegressorCV
    >>> X = np.random.default_rng(0).uniform(-2, 2, size=(200, 500))
    >>> model = SparseAdditiveRegressorCV(screening=FeatureScreening(n_rounds=3))
    >>> model = model.fit(X, X[:, 0] ** 2 + np.sin(2 * X[:, 1]))
    >>> [model.components_[c] for c in np.flatnonzero(model.component_norms_ > 0.1)]
    [(0,), (1,)]
    """

    def __init__(
        self,
        *,
        alphas: ArrayLike = 40,
        eps: float = 1e-3,
        smoothness: ArrayLike = (0.03, 0.3),
        cv: Any = None,
        rule: str = "min",
        n_basis: int = 10,
        interactions: Interactions = None,
        screening: FeatureScreening | None = None,
        tol: float = 1e-5,
        max_iter: int = 10_000,
        family: str = "gaussian",
    ) -> None:
        self.alphas = alphas
        self.eps = eps
        self.smoothness = smoothness
        self.cv = cv
        self.rule = rule
        self.n_basis = n_basis
        self.interactions = interactions
        self.screening = screening
        self.tol = tol
        self.max_iter = max_iter
        self.family = family

    def _fold_errors(
        self, X: FloatArray, y: FloatArray, train: FloatArray, test: FloatArray, levels: FloatArray
    ) -> FloatArray:
        errors, rows = np.full(self.alphas_.shape, np.inf), np.flatnonzero(test)
        problem, held_out = self._problem_of(X, y, train), X[rows]
        for level, alphas, curve in zip(levels, self.alphas_, errors, strict=True):
            for index, step in enumerate(self._path(problem, alphas, level)):
                residual = y[rows] - self._mean(problem.function(step).predict(held_out))
                with np.errstate(over="ignore"):
                    curve[index] = np.average(residual**2, weights=test[rows])
                if index >= _PATIENCE and curve[index + 1 - _PATIENCE :].min() > _WORSE * curve.min():
                    break
        return errors

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Cross-validate on a dense ``X``, then fit on all rows. The folds keep ``groups`` whole."""
        rule, eps = (
            check_choice("rule", self.rule, ["min", "1se"]),
            check_float("eps", self.eps, above=0, below=1),
        )
        levels = check_vector(np.atleast_1d(self.smoothness), "smoothness")
        if len(levels) == 0 or levels.min() < 0:
            raise ValueError(f"smoothness must hold numbers that are at least 0, got {self.smoothness!r}.")
        with self._unchanged_on_failure():
            matrix, target, weights = self._training_data(X, y, sample_weight)
            if (spread := np.ptp(target[weights > 0])) and not 1e-140 < spread < 1e140:
                raise ValueError("y is too large or too small to square; rescale it.")
            folds = fold_weights(self.cv, matrix, target, weights, groups)
            problem = self._problem_of(matrix, target, weights)
            if np.ndim(self.alphas) == 0:
                count = check_int("alphas", self.alphas, 1, 10_000)
                self.alphas_ = np.array([problem.alphas(level, eps, count) for level in levels])
            else:
                self.alphas_ = np.tile(np.sort(check_vector(self.alphas, "alphas"))[::-1], (len(levels), 1))
                if self.alphas_.size == 0 or self.alphas_.min() <= 0:
                    raise ValueError(f"alphas must be positive, got {self.alphas!r}.")
            self.mse_path_ = np.stack(
                [self._fold_errors(matrix, target, *fold, levels) for fold in folds], axis=-1
            )
            choice = choose_alpha(self.mse_path_)
            level, index = choice.grid, choice.one_se if rule == "1se" else choice.least
            self.alpha_, self.smoothness_ = float(self.alphas_[level, index]), float(levels[level])
            used = weights > 0
            variance = np.average((target[used] - problem.intercept) ** 2, weights=weights[used])
            self.cv_score_ = float(1 - self.mse_path_[level, index].mean() / variance) if variance else 0.0
            self._solve(problem, self.alpha_, self.smoothness_)
        return self
