"""The outcome regression and the propensity, each predicted for rows that its fit did not see."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier

from statblitz._base.parameters import check_int
from statblitz._base.typing import BoolArray, FloatArray
from statblitz._input import as_float64, as_table, is_frame, is_pandas
from statblitz.causal._covariates import Covariates
from statblitz.causal._models import (
    check_model,
    drops_first_column,
    fit_copy,
    inputs,
    predict_mean,
    random_folds,
    selected_columns,
)
from statblitz.causal._study import Study
from statblitz.causal._super_learner import SuperLearner
from statblitz.causal._treatment import read_numbers
from statblitz.causal._weights import of_rows


def _chances_of_arms(given: Any, arms: tuple[Any, ...], n_rows: int) -> FloatArray:
    """Rows x arms. Only labels say which chance is whose, unless the arms are 0, 1, 2 and so on."""
    if is_frame(given):
        table = as_table(given)
        given = dict(
            zip(list(given.columns) if is_pandas(given) else table.names or (), table.columns, strict=False)
        )
    elif is_pandas(given):
        given = given.to_dict()
    if isinstance(given, Mapping) and set(given) == set(arms):
        columns = [given[arm] for arm in arms]
    elif (
        not isinstance(given, Mapping)
        and arms == tuple(range(len(arms)))
        and np.shape(given)[-1:] == (len(arms),)
    ):
        columns = list(as_float64(given, "propensity").T)
    else:
        raise ValueError(
            f"propensity must be a dict or a frame with the chance of each of the arms {list(arms)}."
        )
    return np.column_stack([_for_each_row(column, n_rows) for column in columns])


def _for_each_row(given: Any, n_rows: int) -> FloatArray:
    return read_numbers(np.full(n_rows, given) if np.ndim(given) == 0 else given, "propensity", n_rows)


def known_propensity(given: ArrayLike, study: Study, name: str, model: Any) -> FloatArray:
    """In the form of `CrossFitter.expected`. ``model`` is the parameter ``name`` that it replaces."""
    if model is not None:
        raise ValueError(f"{name} has no effect when the propensity is given. Leave one out.")
    n_rows, is_several = len(study if study.kept is None else study.kept), len(study.arms) > 2
    values = study.own(
        _chances_of_arms(given, study.arms, n_rows) if is_several else _for_each_row(given, n_rows)
    )
    if not study.arms and np.isnan(values).any():
        raise ValueError("propensity must have no missing values.")
    if study.arms and not np.all((values >= 0) & (values <= 1)):
        raise ValueError("propensity must lie between 0 and 1, with no missing values.")
    if is_several and np.abs(values.sum(axis=1) - 1).max() > 0.02:
        raise ValueError("propensity must add up to 1 over the arms.")
    return values / values.sum(axis=1, keepdims=True) if is_several else values


def arm_chances(propensity: FloatArray) -> FloatArray:
    """Arms x rows."""
    return np.stack([1 - propensity, propensity]) if propensity.ndim == 1 else propensity.T


class CrossFitter:
    """All models share the folds. ``cv=None`` fits and predicts on all rows."""

    def __init__(self, study: Study, X: Any, cv: Any, rng: np.random.Generator, treatment: str = "") -> None:
        """``treatment`` is the name of that column in a frame."""
        self.study, self.rng, self.treatment = study, rng, treatment
        self.covariates = study.covariates(study.design(), X)
        #: How many of the fits so far have selected each covariate, as a Lasso does.
        self.votes = np.zeros(self.covariates.numbers.shape[1], np.int64)
        everything = np.ones(len(study), bool)
        self.splits = [(everything, everything)]
        if cv is not None:
            strata = 2 * study.sides + study.observed
            folds = random_folds(check_int("cv", cv, 2), strata, study.groups, rng)
            self.splits = [(folds != k, folds == k) for k in np.unique(folds)]

    def means(self, name: str, model: Any, y: FloatArray, by_arm: bool) -> FloatArray:
        """E[y | X] as one row, or E[y | X, treatment] as a row for each arm. y may have gaps."""
        observed, arms = ~np.isnan(y), self.study.treatment
        binary = np.isin(y[observed], (0, 1)).all()
        if model is None:
            model = SuperLearner(task="classification" if binary else "regression", cv=3)
        if is_classifier(check_model(name, model)) and not binary:
            target = "y" if name == "outcome_model" else "what it predicts"
            raise ValueError(f"{name} is a classifier, so {target} must be 0 or 1.")
        X = self.covariates.beside(self._indicators(arms)) if by_arm else self.covariates
        means = np.empty((len(self.study.arms) if by_arm else 1, len(y)))
        for train, test in self.splits:
            train = train & observed
            fitted = self._fit(model, X, y, train)
            is_blind = by_arm and drops_first_column(fitted, X)
            for arm in range(len(means)):
                # A model that leaves out the treatment is fitted to each arm.
                own = self._fit(model, X, y, train & (arms == arm)) if is_blind else fitted
                rows = self.covariates[test].beside(self._indicators(arm)) if by_arm else X[test]
                means[arm, test] = own if isinstance(own, float) else predict_mean(own, rows)
        return means

    def _indicators(self, arms: Any) -> dict[str, Any]:
        labels = self.study.arms
        if len(labels) == 2:
            return {self.treatment: arms}
        return {f"{self.treatment}={labels[k]}": arms == k for k in range(1, len(labels))}

    def _fit(self, model: Any, X: Covariates, y: NDArray[Any], rows: BoolArray) -> Any:
        """The value of a constant y, in place of a model."""
        if not rows.any():
            raise ValueError("A training fold has no observed outcome; lower cv.")
        if np.ptp(y[rows]) == 0:
            return float(y[rows][0])
        groups = None if self.study.groups is None else self.study.groups[rows]
        fitted = fit_copy(model, X[rows], y[rows], self.rng, groups, of_rows(self.study.weights, rows))
        self.votes += selected_columns(fitted, len(self.votes))
        return fitted

    def expected(self, name: str, model: Any, values: NDArray[Any], n_arms: int) -> FloatArray:
        """A dose's mean, the chance of the second of two arms, or as rows x arms those of several."""
        if n_arms <= 2:
            return self.means(name, model, values.astype(np.float64), False)[0]
        model = SuperLearner(task="classification", cv=3) if model is None else check_model(name, model)
        if is_classifier(model):
            chances = np.zeros((len(values), n_arms))
            for train, test in self.splits:
                fitted = self._fit(model, self.covariates, values.astype(np.intp), train)
                chances[np.ix_(test, fitted.classes_)] = fitted.predict_proba(
                    inputs(fitted, self.covariates[test])
                )
        else:
            chances = np.column_stack(
                [self.means(name, model, 1.0 * (values == k), False)[0] for k in range(n_arms)]
            )
        totals = chances.sum(axis=1, keepdims=True)
        return np.divide(chances, totals, out=np.full(chances.shape, 1 / n_arms), where=totals > 0)

    def propensity(self, model: Any, known: ArrayLike | None) -> FloatArray:
        if known is not None:
            return known_propensity(known, self.study, "propensity_model", model)
        return self.expected("propensity_model", model, self.study.treatment, len(self.study.arms))


def score_arms(
    y: FloatArray, arms: NDArray[Any], means: FloatArray, chances: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Scores whose mean given X is each arm's outcome if ``means`` or ``chances`` is right; and residuals.

    All three are arms x rows; a chance is that of being in the arm and observed.
    """
    own, scores = (arms.astype(np.intp), np.arange(len(y))), means.copy()
    residuals = np.nan_to_num(y - means[own])
    scores[own] += residuals / chances[own]
    return scores, residuals


def as_scores(of_arms: FloatArray) -> FloatArray:
    """In the form of ``scores_``: of the effect if there are two arms, and otherwise rows x arms."""
    return of_arms[1] - of_arms[0] if len(of_arms) == 2 else np.ascontiguousarray(of_arms.T)
