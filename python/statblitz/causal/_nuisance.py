"""The outcome regression and the propensity, each predicted for rows that its fit did not see."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.base import is_classifier

from statblitz._base.parameters import check_int
from statblitz._base.typing import BoolArray, FloatArray
from statblitz.causal._covariates import Covariates
from statblitz.causal._design import safe_scale
from statblitz.causal._linear_fits import Terms, by_fold, cross_fit
from statblitz.causal._models import check_model, drops_first_column, fit_copy, predict_mean, random_folds
from statblitz.causal._study import Study, read_numbers
from statblitz.causal._super_learner import SuperLearner
from statblitz.forest import RandomForestRegressor
from statblitz.linear import LinearRegression, LogisticRegression

_FOLDS = 5


def read_propensity(propensity: ArrayLike, n_rows: int) -> FloatArray:
    """A known probability of treatment, for all rows or for each."""
    given = np.full(n_rows, propensity) if np.ndim(propensity) == 0 else propensity
    values = read_numbers(given, "propensity", n_rows)
    if not np.all((values >= 0) & (values <= 1)):
        raise ValueError("propensity must lie between 0 and 1, with no missing values.")
    return values


class CrossFitter:
    """All models share the folds. ``cv=None`` fits and predicts on all rows."""

    def __init__(self, study: Study, X: Any, cv: Any, rng: np.random.Generator, treatment: str = "") -> None:
        """``treatment`` is the name of that column in a frame."""
        self.study, self.rng, self.treatment = study, rng, treatment
        self.covariates = Covariates.of(study.design().expand(study.matrix), X)
        everything = np.ones(len(study), bool)
        self.splits = [(everything, everything)]
        if cv is not None:
            strata = 2 * study.treated + study.observed
            folds = random_folds(check_int("cv", cv, 2), strata, study.groups, rng)
            self.splits = [(folds != k, folds == k) for k in np.unique(folds)]

    def means(self, name: str, model: Any, y: FloatArray, by_arm: bool) -> FloatArray:
        """E[y | X] as one row, or E[y | X, treatment] as a row for each arm. y may have gaps."""
        observed, treated = ~np.isnan(y), self.study.treated
        binary = np.isin(y[observed], (0, 1)).all()
        if model is None:
            model = SuperLearner(task="classification" if binary else "regression", cv=3)
        if is_classifier(check_model(name, model)) and not binary:
            raise ValueError(f"{name} is a classifier, so y must be 0 or 1.")
        X = self.covariates.beside({self.treatment: treated}) if by_arm else self.covariates
        means = np.empty((1 + by_arm, len(y)))
        for train, test in self.splits:
            train = train & observed
            fitted = self._fit(model, X, y, train)
            is_blind = by_arm and drops_first_column(fitted, X)
            for arm in range(1 + by_arm):
                # A model that leaves out the treatment is fitted to each arm.
                own = self._fit(model, X, y, train & (treated == arm)) if is_blind else fitted
                rows = self.covariates[test].beside({self.treatment: arm}) if by_arm else X[test]
                means[arm, test] = own if isinstance(own, float) else predict_mean(own, rows)
        return means

    def _fit(self, model: Any, X: Covariates, y: FloatArray, rows: BoolArray) -> Any:
        """The value of a constant y, in place of a model."""
        if not rows.any():
            raise ValueError("A training fold has no observed outcome; lower cv.")
        if np.ptp(y[rows]) == 0:
            return float(y[rows][0])
        groups = self.study.groups
        return fit_copy(model, X[rows], y[rows], self.rng, None if groups is None else groups[rows])

    def propensity(self, model: Any, known: ArrayLike | None) -> FloatArray:
        if known is not None:
            if model is not None:
                raise ValueError(
                    "propensity_model has no effect when the propensity is given. Leave one out."
                )
            return read_propensity(known, len(self.study))
        return self.means("propensity_model", model, self.study.treated.astype(np.float64), False)[0]


def doubly_robust_scores(
    y: FloatArray, treated: BoolArray, means: FloatArray, chances: FloatArray
) -> FloatArray:
    """Rows whose mean given X is the effect if either ``means`` or ``chances`` is right.

    Both have a row for each arm; a chance is that of being in the arm and observed.
    """
    own = treated.astype(np.intp), np.arange(len(y))
    correction = np.where(np.isnan(y), 0, (y - means[own]) / chances[own])
    return means[1] - means[0] + np.where(treated, correction, -correction)


class OutOfBag:
    """Stacks of a penalised linear fit and random forests. No row's prediction has seen its group."""

    def __init__(self, study: Study, n_trees: int, rng: np.random.Generator, n_jobs: int | None) -> None:
        self.study, self.n_trees, self.rng, self.n_jobs = study, n_trees, rng, n_jobs
        self.terms = Terms.of(study)
        self.X = self.terms.expand(study.matrix)
        self.folds = random_folds(_FOLDS, study.treated, study.groups, rng)

    def _line(self, y: FloatArray) -> FloatArray:
        return by_fold(self.X, cross_fit(self.X, y, self.folds, self.n_jobs)[1], self.folds)

    def _forest(self, y: FloatArray, leaf: int, n_trees: int) -> FloatArray:
        study, n_features = self.study, self.study.matrix.shape[1]
        forest = RandomForestRegressor(
            n_trees,
            min_samples_leaf=leaf,
            max_features=min(n_features, max(5, n_features // 3)),
            categorical_features=[j for j, levels in study.categories.items() if len(levels)] or "from_dtype",
            oob_score=lambda *_: 0.0,
            n_jobs=self.n_jobs,
            random_state=self.rng,
        )
        centre, scale = y.mean(), safe_scale(y)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* rows were drawn by every tree")
            forest.fit(study.matrix, (y - centre) / scale, groups=study.groups)
        return centre + scale * np.nan_to_num(forest.oob_prediction_)

    def _stacked(self, model: Any, members: list[FloatArray], y: FloatArray) -> FloatArray:
        """Regresses y on the members, which undoes their shrinkage. One with a negative slope is dropped."""
        X = np.column_stack([(member - member[0]) / safe_scale(member) for member in members])
        while X.size:
            if (slopes := np.ravel(model.fit(X, y).coef_)).min() > 0:
                return predict_mean(model, Covariates.of(X))
            X = np.delete(X, slopes.argmin(), axis=1)
        return np.full(len(y), y.mean())

    def outcome(self, y: FloatArray) -> FloatArray:
        """Forests flatten a trend, and a line turns a step into a sawtooth, so one forest gets each."""
        origin, unit = y[0], safe_scale(y)
        y = (y - origin) / unit
        line = self._stacked(LinearRegression(), [self._line(y)], y)
        forests = [self._forest(target, 5, self.n_trees // 2) for target in (y, y - line)]
        return origin + unit * self._stacked(LinearRegression(), [line, *forests], y)

    def propensity(self) -> FloatArray:
        treated, leaf = 1.0 * self.study.treated, max(2, int(len(self.study) ** 0.5 / 3))
        members = [self._line(treated), logit(np.clip(self._forest(treated, leaf, self.n_trees), 0.01, 0.99))]
        return self._stacked(LogisticRegression(tol=1e-8, n_jobs=self.n_jobs), members, treated)
