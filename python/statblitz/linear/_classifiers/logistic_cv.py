"""Logistic regression with a cross-validated penalty."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import constructor_arguments
from statblitz._base.folds import check_scorer, check_splitter, mean_and_stderr, weighted_splits
from statblitz._base.labels import Labels
from statblitz._base.linear import wide_product
from statblitz._base.parameters import check_bool, check_choice, check_float, check_int, progress_label
from statblitz._base.typing import FloatArray, IntArray, Matrix, MatrixLike, RandomStateLike
from statblitz._input import check_features, check_labels, check_sample_weight
from statblitz._input.arrays import SparseFormat
from statblitz._numerics.partitions import Shards
from statblitz._runtime.context import native_context
from statblitz.linear._classifiers.logistic import PENALTIES, LogisticModel, LogisticRegression
from statblitz.linear._classifiers.logistic_solver import Task, check_costs
from statblitz.linear._partitioned.newton import Model
from statblitz.linear._penalized.plots import plot_cv_curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _log_likelihoods(X: Matrix, codes: IntArray, weights: FloatArray, paths: FloatArray) -> FloatArray:
    """Minus the log loss of each fit; NaN if the rows have no weight."""
    means = np.full(paths.shape[:2], np.nan)
    for at in np.ndindex(means.shape) if weights.any() else ():
        scores = wide_product(X, paths[at][:, :-1].T) + paths[at][:, -1]
        if scores.shape[1] == 1:
            logs = log_expit(scores[:, 0] * (2 * codes - 1))
        else:
            logs = log_softmax(scores, axis=1)[np.arange(len(codes)), codes]
        # A class that the training rows lack costs every fit the same finite amount.
        means[at] = np.average(np.maximum(logs, np.log(np.finfo(float).eps)), weights=weights)
    return means


def _one_se_cost(Cs: FloatArray, scores: FloatArray, best: int) -> int:
    """The position of the least C whose mean score, over the rows of ``scores``, is near that at ``best``."""
    means = scores.mean(axis=0)
    is_near = means >= means[best] - mean_and_stderr(scores.T)[1][best]
    return int(np.where(is_near, Cs, np.inf).argmin()) if is_near.any() else best


class LogisticRegressionCV(LogisticModel):
    """:class:`LogisticRegression` with C and ``l1_ratio`` chosen by cross-validation along paths.

    Parameters
    ----------
    Cs : int or array, default=10
        The values of C, or how many to space logarithmically from 1e-4 to 1e4.
    alphas : int or array, optional
        The same as values of 1 / C, which scikit-learn takes from 1.10. Give only one of the two.
    l1_ratios : array, optional
        By default 0 alone, the L2 penalty.
    cv : int, splitter or iterable of splits, optional
        By default five stratified folds.
    scoring : str or callable, optional
        By default minus the log loss, with the class weights; :meth:`score` is then the accuracy.
    refit : bool, default=True
        If False, average the best coefficients, C and ``l1_ratio`` of each fold.
    use_legacy_attributes : bool, default=True
        Shape the attributes as scikit-learn did up to 1.9: ``scores_`` and ``coefs_paths_`` are dicts by
        class with the folds first, then C, then any ``l1_ratios``; ``C_`` and ``l1_ratio_`` are arrays.
    rule : {"min", "1se"}, default="min"
        Take the C of the best mean score, or the smallest whose score is within one standard error of that.
        The second needs ``refit``.
    penalty_factor, standardize, positive
        As in :class:`ElasticNet`.
    verbose : int, default=0
        Show a progress bar.
    fit_intercept, dual, penalty, solver, tol, max_iter, class_weight, n_jobs, intercept_scaling, random_state
        As in :class:`LogisticRegression`.

    Attributes
    ----------
    classes_, coef_, intercept_
        As in :class:`LogisticRegression`. The shapes below are those of ``use_legacy_attributes=False``.
    Cs_, alphas_, l1_ratios_ : ndarray
    C_, alpha_, l1_ratio_ : float
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, n_outputs, n_features + fit_intercept)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from statblitz.linear import LogisticRegressionCV
    >>> X, y = load_iris(return_X_y=True)
    >>> LogisticRegressionCV(Cs=[0.01, 10], use_legacy_attributes=False).fit(X, y).C_
    10.0
    """

    def __init__(
        self,
        *,
        Cs: Any = 10,
        alphas: Any = None,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = None,
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: RandomStateLike = None,
        use_legacy_attributes: bool = True,
        penalty_factor: ArrayLike | None = None,
        standardize: bool = False,
        positive: bool = False,
        rule: str = "min",
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose the penalty and fit the model. The folds keep ``groups`` whole."""
        with self._unchanged_on_failure():
            layout: SparseFormat = "csc" if self._ratios().any() else "either"
            X = check_features(self, X, reset=True, sparse=layout, sample_weight=sample_weight)
            labels = Labels.check(y, X.shape[0], sample_weight)
            solver, Cs, ratios = self._check_hints(), self._costs(), self._ratios()
            refit, scorer = self._check_refit(), check_scorer(self, self.scoring)
            weights = labels.weigh(self.class_weight, labels.sample_weights)
            y = labels.classes[labels.codes]
            splitter = check_splitter(self.cv, groups, y, classifier=True)
            folds = weighted_splits(splitter, X, y, labels.sample_weights, groups)
            factors = labels.class_factors(self.class_weight, labels.sample_weights)[labels.codes]
            tasks = [
                Task(labels.weigh(None, train * factors), Cs, ratio) for train, _ in folds for ratio in ratios
            ]
            with native_context(self.n_jobs, progress=progress_label(self.verbose, "Fits")) as context:
                context.plan(len(tasks) * len(Cs) + refit)
                fits = solver.solve_tasks(X, labels, tasks, context)
                shape = len(folds), len(ratios), len(Cs)
                paths = np.reshape([fit.coefs for fit in fits], shape + fits[0].coefs.shape[1:])
                scores = np.array(
                    [
                        _log_likelihoods(X[test], labels.codes[test], weights[test], path)
                        if self.scoring is None
                        else self._score_fold(X, labels, test, path, scorer)
                        for (_, test), path in zip(folds, paths, strict=True)
                    ]
                )

                def refitted(C: float, ratio: float, near: FloatArray) -> FloatArray:
                    start = near if np.isfinite(near).all() else None
                    return solver.solve_tasks(
                        X, labels, [Task(weights, np.array([C]), ratio)], context, start
                    )[0].coefs[0]

                self.n_iter_ = np.reshape([fit.iterations for fit in fits], shape)
                self._keep_best(labels.classes, paths, scores, refitted)
        return self

    def _fit_shards(self, data: Shards) -> None:
        self._check_refit()
        Cs, ratios, newton = self._costs(), self._ratios(), self._newton(data, self.cv)
        order, rows = np.argsort(Cs, kind="stable"), newton.rows
        totals = np.array([rows.without(fold).moments.weight for fold in range(len(rows.summaries))])
        alphas = np.ones((1, len(ratios), 1)) / Cs[order] / totals[:, None, None]
        found: Any = newton.cross_validate(ratios.tolist(), alphas)
        coefs, self.n_iter_, losses = (each[:, :, order.argsort()] for each in found)

        def refitted(C: float, ratio: float, _: FloatArray) -> FloatArray:
            model = Model(-1, 1 / C / rows.without(-1).moments.weight, ratio)
            return newton.uncentred(newton.solve([model], [rows.start()])[0].coefs)

        self._keep_best(rows.reader.classes, newton.uncentred(coefs), -losses, refitted)

    def _check_refit(self) -> bool:
        check_bool("use_legacy_attributes", self.use_legacy_attributes)
        refit = check_bool("refit", self.refit)
        if check_choice("rule", self.rule, ("min", "1se")) == "1se" and not refit:
            raise ValueError("rule='1se' compares the folds' mean scores, so it needs refit=True.")
        return refit

    def _keep_best(
        self,
        classes: Any,
        paths: FloatArray,
        scores: FloatArray,
        refitted: Callable[[float, float, FloatArray], FloatArray],
    ) -> None:
        """``paths`` and ``scores`` start with the axes of the folds, the ratios and the Cs."""
        Cs, ratios = self._costs(), self._ratios()
        counted = ~np.isnan(scores).all(axis=(1, 2)) | np.isnan(scores).all()
        judged = scores[counted].mean(axis=0, keepdims=True) if self.refit else scores
        r, c = np.unravel_index(
            np.nan_to_num(judged, nan=-np.inf).reshape(len(judged), -1).argmax(axis=1), scores.shape[1:]
        )
        c = np.array([_one_se_cost(Cs, scores[counted, r[0]], c[0])]) if self.rule == "1se" else c
        coefs = paths[np.arange(len(paths)), r, c].mean(axis=0)
        self._store(classes, refitted(Cs[c[0]], ratios[r[0]], coefs) if self.refit else coefs)
        self.Cs_, self.l1_ratios_ = Cs, ratios
        self.alphas_, self.alpha_ = 1 / Cs, float(np.mean(1 / Cs[c]))
        self.C_: Any = float(Cs[c].mean())
        self.l1_ratio_: Any = float(ratios[r].mean())
        self.scores_: Any = scores
        self.coefs_paths_: Any = paths if self.fit_intercept else paths[..., :-1]
        if self.use_legacy_attributes:
            self._use_legacy_shapes()

    def _costs(self) -> FloatArray:
        if self.alphas is None:
            return check_costs(self.Cs)
        if np.ndim(self.alphas) == 0:
            Cs = check_costs(check_int("alphas", self.alphas, 1, 10**6))
        else:
            alphas = [check_float("alphas", alpha, 0) for alpha in list(self.alphas) or [None]]
            Cs = np.array([1 / alpha if alpha else np.inf for alpha in alphas])
        if np.ndim(self.Cs) or self.Cs != 10:
            raise ValueError("Give Cs or alphas, not both.")
        return Cs

    def _ratios(self) -> FloatArray:
        penalty = check_choice("penalty", self.penalty, PENALTIES)
        given = (
            [0.0] if self.l1_ratios is None and penalty != "elasticnet" else np.ravel(self.l1_ratios).tolist()
        )
        ratios = [check_float("l1_ratios", ratio, 0, 1) for ratio in given or [None]]
        return np.array({"l1": [1.0], "l2": [0.0]}.get(penalty, ratios))

    def _score_fold(
        self, X: Matrix, labels: Labels, rows: IntArray, paths: FloatArray, scorer: Any
    ) -> FloatArray:
        weights = None if labels.sample_weights is None else labels.sample_weights[rows]
        if isinstance(self.scoring, str) and (absent := ~np.isin(labels.codes, labels.codes[rows])).any():
            # A metric learns the classes from the labels, so a row of weight 0 stands for each absent one.
            extra = np.flatnonzero(absent)[np.unique(labels.codes[absent], return_index=True)[1]]
            weights = np.r_[np.ones(len(rows)) if weights is None else weights, np.zeros(len(extra))]
            rows = np.r_[rows, extra]
        model, held_out, scores = LogisticRegression(), X[rows], np.empty(paths.shape[:2])
        model.n_features_in_ = X.shape[1]
        truth = labels.classes[labels.codes[rows]]
        options = {} if weights is None else {"sample_weight": weights}
        for at in np.ndindex(scores.shape):
            model._store(labels.classes, paths[at])
            scores[at] = scorer(model, held_out, truth, **options)
        return scores

    def _use_legacy_shapes(self) -> None:
        def by_cost(values: Any) -> Any:
            listed = self.l1_ratios is not None and self.penalty not in ("l1", "l2")
            return values.swapaxes(1, 2) if listed else values[:, 0]

        keys = self.classes_[-len(self.coef_) :].tolist()
        self.scores_ = dict.fromkeys(keys, by_cost(self.scores_))
        self.coefs_paths_ = {key: by_cost(self.coefs_paths_)[..., k, :] for k, key in enumerate(keys)}
        self.n_iter_ = by_cost(self.n_iter_)[None]
        self.C_, self.l1_ratio_ = np.full(len(keys), self.C_), np.full(len(keys), self.l1_ratio_)

    def plot_cv(self, ax: "Axes | None" = None) -> "Axes":
        """Plot minus the held-out score, and its standard error, against 1 / C for the best ``l1_ratio``."""
        check_is_fitted(self)
        scores = self.scores_
        if isinstance(scores, dict):
            scores = np.atleast_3d(next(iter(scores.values()))).swapaxes(1, 2)
        order, chosen = np.argsort(self.Cs_), 1 / float(np.mean(self.C_))
        errors = -np.moveaxis(scores, 0, -1)[:, order]
        measure = "log loss" if self.scoring is None else "score, negated"
        return plot_cv_curve(1 / self.Cs_[order], errors, {self.rule: chosen}, measure, ax)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The score that ``scoring`` names."""
        y = check_labels(y, np.size(y))[:, 0]
        sample_weight = check_sample_weight(sample_weight, len(y))
        if self.scoring is None:
            return super().score(X, y, sample_weight)
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        return check_scorer(self, self.scoring)(self, X, y, **options)
