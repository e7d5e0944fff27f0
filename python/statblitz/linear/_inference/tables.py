"""The methods that give an unpenalised model's tables and intervals."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, fdtrc
from sklearn.utils.validation import check_is_fitted

from statblitz._base.coefficients import CoefficientTable, t_tests
from statblitz._base.idle import refuse_idle
from statblitz._base.results import Summary
from statblitz._base.typing import FloatArray, Matrix, MatrixLike
from statblitz._input import (
    check_sample_weight,
    expand,
    fitted_column_names,
    read_fitted,
    term_starts,
    with_a_column,
)
from statblitz._numerics.penalized import Loss, Penalty
from statblitz._storage import Versioned
from statblitz.linear._inference.means import Estimate, Means
from statblitz.linear._inference.measures import measure_lines
from statblitz.linear._inference.results import RatioTable, WaldTests, exponential
from statblitz.linear._inference.study import MOST_COEFFICIENTS, Inference, Options, Study
from statblitz.linear._partitioned.newton import Newton, Solution
from statblitz.linear._partitioned.study import PartitionedStudy

_SEPARATED = "The data are separated, so the distributed fit has no table. Join the rare levels."
_RATIOS = {
    "binomial": "odds ratio",
    "multinomial": "odds ratio",
    "poisson": "rate ratio",
    "negative_binomial": "rate ratio",
    "gamma": "mean ratio",
    "tweedie": "mean ratio",
    "cox": "hazard ratio",
}


class Tables(Versioned):
    """For an estimator with the parameters of `Options`, whose ``fit`` calls `_plan_inference`."""

    #: The rows that wait for it, the result, or the reason why there is none.
    _inference: Study | Inference | str = "The model was stored without standard errors. Fit it again."
    #: They serve only its standard errors, so a model that holds this one does not pass them on.
    _fit_uses_groups = False
    _family: str
    terms_: Any
    _schema: Any

    def _plan_inference(
        self,
        X: Matrix,
        loss: Loss,
        sample_weight: Any,
        groups: Any,
        penalty: Penalty,
        no_penalty: str | None,
    ) -> Study | None:
        """``loss.weights`` are the trials. ``no_penalty`` is how to drop the penalty, if there is one."""
        settings: Mapping[str, Any] = vars(self)
        options = Options.check(settings, groups, X.shape[0])
        if reason := _refusal(X, loss, penalty, no_penalty):
            self._without_tables(reason, groups)
            return None
        if options.firth and loss.family not in ("binomial", "multinomial", "poisson", "cox"):
            raise ValueError(
                f"firth=True is for the binomial, multinomial and Poisson families, not {loss.family!r}."
            )
        starts = term_starts(self._schema)
        sets = [(name, np.arange(*starts[j : j + 2])) for j, name in enumerate(fitted_column_names(self))]
        return Study.of(
            X,
            loss,
            check_sample_weight(sample_weight, X.shape[0]),
            options,
            intercept=bool(settings.get("fit_intercept", False)),
            term_sets=sets,
            n_jobs=settings["n_jobs"],
        )

    def _without_tables(self, reason: str, groups: Any) -> None:
        if groups is not None or vars(self)["firth"]:
            raise ValueError(f"{'firth=True' if groups is None else 'groups'} cannot be used. {reason}")
        refuse_idle(self, "a fit that has no table", covariance_type=False, frequency_weights=False)
        self._inference = reason

    def _await_inference(self, study: Study | None) -> None:
        if study:
            slopes = with_a_column(np.atleast_2d(vars(self)["coef_"])).astype(np.float64)
            intercepts = np.atleast_1d(vars(self).get("intercept_", 0.0))
            self._inference = study.fitted(np.column_stack([slopes, intercepts]))

    def _infer_in_passes(
        self, newton: Newton, solution: Solution, is_weighted: bool, no_penalty: str | None
    ) -> None:
        """The table cannot wait, since the model does not keep partitioned rows."""
        coefs = solution.coefs
        X, loss = (
            np.zeros((1, coefs.shape[1] - 1)),
            Loss(newton.rows.family, np.zeros((1, 1)), parameter=len(coefs)),
        )
        weights = np.ones(1) if is_weighted else None
        if study := self._plan_inference(X, loss, weights, None, newton.solver.penalty, no_penalty):
            is_finite = not solution.is_separated
            self._inference = PartitionedStudy.like(study, newton, coefs).infer() if is_finite else _SEPARATED

    def _inferred(self) -> Inference:
        check_is_fitted(self)
        if isinstance(self._inference, Study):
            self._inference = self._inference.infer()
        if isinstance(self._inference, str):
            raise ValueError(self._inference)
        return self._inference

    def __getstate__(self) -> dict[str, Any]:
        """A stored model holds its errors, or the reason why it has none, and never its rows."""
        if isinstance(self._inference, Study):
            try:
                self._inferred()
            except (ValueError, MemoryError) as error:
                self._inference = str(error)
        return super().__getstate__()

    def _labels(self, names: list[str], first_class: int) -> list[str]:
        if self._family != "multinomial":
            return names
        return [f"{label}: {name}" for label in vars(self)["classes_"][first_class:] for name in names]

    def _table(self, with_intercept: bool) -> CoefficientTable:
        found = self._inferred()
        places = [-1] * with_intercept + list(range(len(self.terms_)))
        figures = (values[:, places].ravel() for values in (found.estimate, found.stderr, found.df))
        names = self._labels(["intercept"] * with_intercept + self.terms_, 1)
        table = t_tests(names, next(figures), next(figures), next(figures), found.method, found.note)
        # Where all terms have the same degrees of freedom, they need no column.
        is_even = found.method == "classical" or found.method[2] == "0"
        df = float(np.nanmax(table.df, initial=1)) if is_even else table.df
        return dataclasses.replace(table, df=df)

    def coef_table(self) -> CoefficientTable:
        """The coefficients with the standard errors of ``covariance_type``.

        Of more than two classes, they are the log odds of each against the first.
        """
        return self._table(self._inferred().has_intercept)

    def ratio_table(self) -> RatioTable:
        """The exponentials of the coefficients: odds, rate, mean or hazard ratios."""
        table = self._table(False)
        if self._family not in _RATIOS:
            raise ValueError(
                f"The coefficients of the {self._family} family are differences: see coef_table()."
            )
        return RatioTable(_RATIOS[self._family], table)

    def wald_tests(self) -> WaldTests:
        """For each column, the test that it has no effect: on all levels of a factor, and all classes."""
        found = self._inferred()
        statistic, df, rest = found.tests.reshape(-1, 3).T.copy()
        pvalue = np.where(np.isinf(rest), chdtrc(df, df * statistic), fdtrc(df, rest, statistic))
        return WaldTests(tuple(found.test_names), statistic, df, rest, pvalue, found.method)

    def summary(self) -> Summary:
        """:meth:`coef_table` as text, with ratios, the deviance, AIC and the tests of factors."""
        table, figures, tests = self.coef_table(), self._inferred().figures, self.wald_tests()
        if self._family in _RATIOS:
            table = dataclasses.replace(table, more=((_RATIOS[self._family], exponential(table.estimate)),))
        lines = measure_lines(figures)
        for k in np.flatnonzero(tests.df > 1):
            lines.append(
                f"{tests.columns[k]}: F {tests.statistic[k]:.4g} on {tests.df[k]:g} and "
                f"{tests.df_denominator[k]:.1f} degrees of freedom, p-value {tests.pvalue[k]:.4g}"
            )
        return table.summary().extended(lines, figures)

    def _offsets(self, X: MatrixLike, offset: Any, n_rows: int, n_outputs: int) -> FloatArray | None:
        return None

    def _means(
        self, X: MatrixLike, offset: Any, sample_weight: ArrayLike | None = None
    ) -> tuple[Means, Matrix]:
        """And the terms of X."""
        found = self._inferred()
        matrix, schema = read_fitted(self, X, sparse="csr")
        weights = check_sample_weight(sample_weight, matrix.shape[0])
        shares = np.ones(matrix.shape[0]) if weights is None else weights / weights.max()
        offsets = self._offsets(
            X, offset, matrix.shape[0], len(found.estimate) + (self._family == "multinomial")
        )
        if offsets is not None and self._family == "multinomial":
            offsets = offsets[1:] - offsets[0]
        terms = matrix if schema.references is None else expand(schema, matrix)
        return Means(found, self._family, offsets, shares / shares.sum()), with_a_column(terms)

    def _limits(self, X: MatrixLike, level: float, offset: Any) -> FloatArray:
        means, terms = self._means(X, offset)
        limits = means.limits(terms, level)
        return limits if self._family == "multinomial" else limits[:, 0]

    def _marginal_effects(
        self, X: MatrixLike, sample_weight: ArrayLike | None, offset: Any
    ) -> CoefficientTable:
        means, terms = self._means(X, offset, sample_weight)
        effects = dict(enumerate(means.slopes(terms)[: len(self.terms_)]))
        starts = term_starts(self._schema)
        for j in self._schema.categories:
            places, size = slice(*starts[j : j + 2]), starts[j + 1] - starts[j]
            has_reference = j in self._schema.references
            levels = [
                means.average(terms, places, row)
                for row in np.eye(size + has_reference, size, -has_reference)
            ]
            if not has_reference:
                del effects[starts[j]]
            effects |= {
                k: own.minus(levels[0]) for k, own in enumerate(levels[1:], starts[j] + (not has_reference))
            }
        names = self.terms_
        return self._effect_table([names[k] for k in effects], list(effects.values()))

    def _effect_table(self, names: list[str], effects: list[Estimate]) -> CoefficientTable:
        found = self._inferred()
        values = np.array([effect.values for effect in effects]).T.ravel()
        gradients = np.array([effect.gradients for effect in effects]).swapaxes(0, -2 if effects else 0)
        gradients = gradients.reshape(len(values), len(found.coefs))
        errors = found.covariance.stderr(gradients), found.covariance.df_of(gradients)
        return t_tests(
            self._labels(names, 0), values, *errors, f"{found.method}, by the delta method", found.note
        )


def _refusal(X: Matrix, loss: Loss, penalty: Penalty, no_penalty: str | None) -> str:
    if no_penalty:
        return (
            "A penalty biases the coefficients, so they have no standard errors. "
            f"Fit with {no_penalty}; or for many columns, use DebiasedLasso."
        )
    is_limited = any(
        limits is not None and np.isfinite(limits).any() for limits in (penalty.lower, penalty.upper)
    )
    if is_limited or (penalty.factors is not None and np.isinf(penalty.factors).any()):
        return "Coefficients that are limited, or held at 0, have no standard errors. Leave out the limits."
    if loss.family == "huber":
        return "For Huber's loss, robust.MEstimator has the standard errors."
    if loss.family == "gaussian" and len(loss.y) > 1:
        return "For several columns of y, LinearRegression has the standard errors."
    if (count := X.shape[1] * max(1, loss.n_outputs() - 1)) > MOST_COEFFICIENTS:
        return f"A table has up to {MOST_COEFFICIENTS:,} slopes, not {count:,}. Use DebiasedLasso."
    return ""
