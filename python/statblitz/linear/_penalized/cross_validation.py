"""The Lasso and the elastic net with the penalty chosen by cross-validation."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import constructor_arguments
from statblitz._base.folds import check_splitter, choose_alpha, each_fold
from statblitz._base.linear import TrainingData
from statblitz._base.parameters import check_choice, check_int, progress_label
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._numerics.penalized import TOP, Grid, Loss, Solver, check_grid
from statblitz._runtime.context import native_context, thread_count
from statblitz._statblitz import Context
from statblitz._statblitz.penalized import Fit, Path
from statblitz.linear._penalized.elastic_net import PenalizedRegressor
from statblitz.linear._penalized.folds import Fold, cross_validate, held_out_deviances
from statblitz.linear._penalized.path import enet_path, lasso_path
from statblitz.linear._penalized.plots import plot_cv_curve
from statblitz.linear._penalized.solutions import Solutions

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ElasticNetCV(PenalizedRegressor):
    """:class:`ElasticNet` with ``alpha`` and ``l1_ratio`` chosen by cross-validation.

    Centring and standardising are redone inside each fold. Several targets share the choice that minimises
    their mean error.

    Parameters
    ----------
    l1_ratio : float or list of float, default=0.5
        The candidates.
    eps : float, default=1e-3
        The ratio of the smallest alpha to the largest, which is the one that just zeroes every coefficient.
    alphas : int or array, default=100
        The candidates, or how many to space geometrically.
    n_alphas : int, optional
        Another way to give their number.
    cv : int, splitter or iterable of (train, test), default=None
        As in scikit-learn; None means five consecutive folds.
    rule : {"min", "1se"}, default="min"
        Take the alpha of least mean error, or the largest whose error is within one standard error of that.
    verbose : bool, default=False
        Show a progress bar.
    n_jobs : int, optional
        The number of threads; all cores by default.
    fit_intercept, max_iter, tol, positive, penalty_factor, standardize
        As in :class:`ElasticNet`.
    precompute, copy_X, random_state, selection
        Hints for scikit-learn's solver. They are accepted and have no effect.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
        The choice, at which the model is refitted on all rows.
    alpha_min_, alpha_1se_ : float
        What each rule chooses.
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    mse_path_ : ndarray of shape (n_alphas, n_folds) or (n_l1_ratios, n_alphas, n_folds)
        Held-out errors; NaN for a fold whose held-out rows all have weight 0.
    coef_, intercept_, dual_gap_, n_iter_
        As in :class:`ElasticNet`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from statblitz.linear import ElasticNetCV
    >>> ElasticNetCV(l1_ratio=[0.5, 0.9, 1.0]).fit(*load_diabetes(return_X_y=True)).l1_ratio_
    1.0
    """

    path = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: ArrayLike = 0.5,
        eps: float = 1e-3,
        alphas: ArrayLike | None = 100,
        n_alphas: int | None = None,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: bool | int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: RandomStateLike = None,
        selection: str = "cyclic",
        penalty_factor: ArrayLike | None = None,
        standardize: bool = False,
        rule: str = "min",
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.n_alphas = n_alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.copy_X = copy_X
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.penalty_factor = penalty_factor
        self.standardize = standardize
        self.rule = rule

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Cross-validate, then fit on all rows. The folds keep ``groups`` whole."""
        with self._unchanged_on_failure():
            data = self._training_data(X, y, sample_weight)
            solver = Solver.check(vars(self), self._schema)
            rule = check_choice("rule", self.rule, ("min", "1se"))
            ratios = np.ravel(self.l1_ratio).tolist() or [None]
            grids = [
                check_grid(ratio, self.alphas, self.n_alphas, self.eps, data.X.shape[1]) for ratio in ratios
            ]
            one_row_of_alphas = len(grids) == 1 or not grids[0].relative
            splitter = check_splitter(self.cv, groups)
            n_folds = check_int("cv", splitter.get_n_splits(data.X, data.targets.T, groups), 0, 10**9)
            splits = splitter.split(data.X, np.asarray(y), groups)

            with native_context(self.n_jobs, progress=progress_label(self.verbose, "Folds")) as context:
                context.plan(
                    len(data.targets) * (n_folds * len(grids) * len(grids[0].alphas) + 1 + grids[0].relative)
                )
                if grids[0].relative:
                    (top,) = solver.solve(data, [TOP], context)
                    largest = max(path.alphas[0] for path in top.paths)
                    grids = [Grid(grid.l1_ratio, grid.alphas * (largest / grid.l1_ratio)) for grid in grids]
                errors, unconverged = self._cross_validate(data, solver, grids, splits, context)
                choice = choose_alpha(errors)
                best = grids[choice.grid]
                self.l1_ratio_ = best.l1_ratio
                self.alpha_min_ = float(best.alphas[choice.least])
                self.alpha_1se_ = float(best.alphas[choice.one_se])
                self.alpha_ = self.alpha_min_ if rule == "min" else self.alpha_1se_
                (fit,) = solver.solve(data, [Grid(best.l1_ratio, np.array([self.alpha_]))], context)

            solver.warn_unless_converged([*unconverged, *fit.paths])
            self.alphas_ = (
                best.alphas.copy() if one_row_of_alphas else np.array([grid.alphas for grid in grids])
            )
            self.mse_path_ = errors[0] if len(grids) == 1 else errors
            self._store_fit(data, fit)
        return self

    def _cross_validate(
        self,
        data: TrainingData,
        solver: Solver,
        grids: list[Grid],
        splits: Iterator[tuple[IntArray, IntArray]],
        context: Context,
    ) -> tuple[FloatArray, list[Path]]:
        """The errors, of shape (n_grids, n_alphas, n_folds), and the paths that did not converge."""
        unconverged: list[Path] = []
        weights = None if data.weights is None else data.weights / data.weights.max()
        losses = [Loss("gaussian", target[None], weights) for target in data.targets]

        def score(fit: Fit, fold: Fold) -> FloatArray:
            unconverged.extend(path for path in fit.paths if not path.converged.all())
            errors = [
                held_out_deviances(
                    data.X, losses[index // len(grids)], fold, Solutions.of(path, fit.x_means), context
                )
                for index, path in enumerate(fit.paths)
            ]
            return np.reshape(errors, (len(losses), len(grids), -1)).mean(axis=0)

        errors = cross_validate(
            each_fold(splits, data.X.shape[0], weights),
            lambda trains: solver.solve(data, grids, context, folds=trains),
            score,
            thread_count(self.n_jobs),
        )
        return errors, unconverged

    def plot_cv(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the held-out error and its standard error against alpha, for the chosen ``l1_ratio_``."""
        check_is_fitted(self)
        choices = {"min": self.alpha_min_, "1se": self.alpha_1se_}
        return plot_cv_curve(self.alphas_, self.mse_path_, choices, "mean squared error", ax)


class LassoCV(ElasticNetCV):
    """:class:`Lasso` with ``alpha`` chosen by cross-validation.

    This is :class:`ElasticNetCV` with ``l1_ratio=1``, and has its other parameters and its attributes.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from statblitz.linear import LassoCV
    >>> model = LassoCV(rule="1se").fit(*load_diabetes(return_X_y=True))
    >>> model.coef_.nonzero()[0]
    array([1, 2, 3, 6, 8, 9])
    """

    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: ArrayLike | None = 100,
        n_alphas: int | None = None,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: RandomStateLike = None,
        selection: str = "cyclic",
        penalty_factor: ArrayLike | None = None,
        standardize: bool = False,
        rule: str = "min",
    ) -> None:
        super().__init__(**constructor_arguments(locals()), l1_ratio=1.0)
