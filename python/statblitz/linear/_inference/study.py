"""The training rows of an unpenalised fit, which wait until its table is wanted, and what they then give."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from statblitz._base.linear import LARGEST_COPY, wide_product
from statblitz._base.parameters import check_bool, check_choice
from statblitz._base.rare_events import event_shares, root_with_events
from statblitz._base.sandwich import check_covariance, method_name
from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._input import number_groups
from statblitz._numerics.penalized import Grid, Loss, Penalty, Solver, coefs_and_intercepts
from statblitz._runtime.context import native_context
from statblitz._statblitz import Context
from statblitz._storage import stored
from statblitz.linear._inference.covariance import Covariance, Sandwich
from statblitz.linear._inference.likelihood import Likelihood, free_outputs, likelihood_of
from statblitz.linear._inference.measures import DISPERSED, RowSums
from statblitz.linear._inference.optimum import Factor, Optimum, maximize, uncentred
from statblitz.linear._inference.wald import wald_tests

MOST_COEFFICIENTS = 1000

_DEPENDENT = "NaN: the term depends on other columns."
_SEPARATED = (
    "NaN: the data are separated, as by a level with no events, so the term has no finite estimate. "
    "Join the rare levels, or pass firth=True."
)
_ALONE = (
    "NaN: the term rests on one row or cluster, or on rows that it fits exactly, whose noise cannot be "
    'measured. covariance_type="hessian" takes it from the model.'
)


@stored("linear.Inference")
@dataclass(frozen=True)
class Inference:
    centres: FloatArray
    has_intercept: bool
    #: For the centred columns.
    coefs: FloatArray
    covariance: Covariance
    #: Outputs x (terms + 1), with the intercepts of the columns as they were given last.
    estimate: FloatArray
    stderr: FloatArray
    df: FloatArray
    #: For each set of terms: its name, and the F statistic with its two degrees of freedom.
    test_names: list[str]
    tests: FloatArray
    method: str
    note: str
    figures: dict[str, float]


class Options(NamedTuple):
    covariance_type: str
    groups: IntArray | None
    frequency_weights: bool
    firth: bool

    @classmethod
    def check(cls, settings: Mapping[str, Any], groups: Any, n_rows: int) -> "Options":
        kinds = "robust", "hessian", "cluster", "hc0"
        kind = check_choice("covariance_type", settings["covariance_type"], kinds)
        if kind == "hc0":
            clusters = None if groups is None else number_groups(groups, n_rows)
        else:
            clusters = check_covariance(kind, groups, n_rows)[1]
        return cls(kind, clusters, *(check_bool(name, settings[name]) for name in cls._fields[2:]))

    @property
    def is_jackknife(self) -> bool:
        return self.covariance_type in ("robust", "cluster")

    @property
    def keeps_scale(self) -> bool:
        """Whether sample weights count rows. Otherwise they are scaled to a mean of 1."""
        return self.frequency_weights or (self.covariance_type == "hessian" and not self.firth)

    def require_countable(self, loss: Loss) -> None:
        """For weighted rows. ``loss.weights`` are the trials."""
        if (
            self.frequency_weights
            and loss.family == "binomial"
            and loss.weights is None
            and (loss.y * (1 - loss.y)).any()
        ):
            raise ValueError(
                "frequency_weights=True would count each share of y as that many copies. Pass y as two "
                "columns, the successes and the failures."
            )


@dataclass(frozen=True)
class Study:
    X: Matrix
    #: Its weights are the rows' trials times their sample weights.
    loss: Loss
    sample_weights: FloatArray | None
    trials: FloatArray
    intercept: bool
    options: Options
    #: The places of the terms that are tested together, by name.
    term_sets: list[tuple[str, IntArray]]
    n_jobs: int | None
    #: The parameters beside the coefficients that were estimated.
    n_others: int = 0
    #: Outputs x (terms + 1).
    start: FloatArray | None = None
    fingerprint: FloatArray | None = None
    optimum: Optimum | None = None

    @classmethod
    def of(cls, X: Matrix, loss: Loss, weights: FloatArray | None, options: Options, **others: Any) -> Self:
        """``loss.weights`` are the trials. Sample weights count rows only where the options say so."""
        trials = np.ones(X.shape[0]) if loss.weights is None else loss.weights
        if weights is not None:
            weights = weights.copy() if options.keeps_scale else weights / weights.max()
            weights /= 1 if options.keeps_scale else weights[weights > 0].mean()
            options.require_countable(loss)
        offsets = None if loss.offsets is None else loss.offsets.copy()
        every = loss.weights if weights is None else trials * weights
        loss = Loss(loss.family, loss.y.copy(), every, offsets, loss.parameter)
        return cls(X, loss, weights, trials, options=options, **others)

    def _fingerprint(self) -> FloatArray:
        probe = np.cos(np.arange(self.X.shape[1]))
        return wide_product(self.X, probe) @ np.cos(np.arange(self.X.shape[0]) % 1009)[:, None]

    def fitted(self, coefs: FloatArray) -> Self:
        """``coefs`` has a row for each of the model's outputs, which ends with its intercept."""
        start = free_outputs(coefs).copy()
        if sp.issparse(self.X) or self.X.size <= LARGEST_COPY:
            return replace(self, X=copy.deepcopy(self.X), start=start)
        return replace(self, start=start, fingerprint=self._fingerprint())

    def _ridge(self, X: Matrix, alpha: float, tol: float, context: Context) -> FloatArray:
        """The engine's fit, as outputs x (terms + 1)."""
        weights = self.loss.weights
        loss = self.loss._replace(weights=None if weights is None else weights / weights.max())
        solver = Solver(self.intercept or loss.family == "cox", Penalty(standardize=True), tol, 100, 0, False)
        ((means, (path,)),) = solver.fit(X, [(loss, [Grid(0.0, np.array([alpha]))])], context)
        return free_outputs(coefs_and_intercepts(path, means)[0])

    def with_firth(self, context: Context) -> Self:
        """With its `optimum`. A slight ridge gives a finite start."""
        likelihood = likelihood_of(self.X, self.loss, self.intercept, context)
        start = self._ridge(self.X, 0.5 / len(likelihood.used), 1e-3, context)
        return replace(self, optimum=maximize(likelihood, start, True))

    def solution(self) -> tuple[FloatArray, int]:
        """The coefficients of the `optimum`, as `fitted` takes them, and its number of steps."""
        assert self.optimum
        coefs = uncentred(self.optimum.centres, self.optimum.coefs)
        if self.loss.family == "multinomial":
            coefs = np.pad(coefs, ((1, 0), (0, 0)))
            coefs -= coefs.mean(axis=0)
        return coefs, self.optimum.n_steps

    def infer(self) -> Inference:
        assert self.start is not None
        if self.fingerprint is not None and not np.allclose(self._fingerprint(), self.fingerprint, 1e-9, 0):
            raise ValueError(
                "X has changed since the fit. Ask for the table before changing it, or fit again."
            )
        with native_context(self.n_jobs, blas=self.start.size < 300) as context:
            likelihood, optimum = self._at_optimum(context)
            figures = self._figures(likelihood, optimum, sums := self._row_sums(likelihood))
            # Each output's intercept is a combination of the centred coefficients.
            width, count = len(likelihood.centres) + 1, likelihood.n_outputs
            intercepts = np.kron(np.eye(count), np.append(-likelihood.centres, 1))[: count * self.intercept]
            sandwich = self._sandwich(likelihood, optimum.factor)
            covariance, own_df = self._covariance(sandwich, intercepts, figures)
            terms, df = np.eye(len(optimum.coefs)), covariance.df.copy()
            if self.intercept:
                terms[width - 1 :: width], df[width - 1 :: width] = intercepts, own_df
            if self.options.is_jackknife and (share := event_shares(sums.events)[0]):
                # The intercept comes first, since a reference level's events are in every other level's term.
                classical = figures["dispersion"] ** 0.5 * optimum.factor.root
                root = root_with_events(covariance.root, classical, terms[::-1], df[::-1], share)
                covariance = replace(covariance, root=root)
            stderr = covariance.stderr(terms).reshape(count, width)
            tests = self._tests(sandwich, covariance, optimum.coefs)
            note = self._compare_with_null(likelihood, optimum, covariance, figures, context)
        estimate = np.where(np.isnan(stderr), self.start, uncentred(likelihood.centres, optimum.coefs))
        table = estimate, stderr, np.where(np.isnan(stderr), np.nan, df.reshape(count, width))
        names = [name for name, _ in self.term_sets]
        model = likelihood.centres, self.intercept, optimum.coefs, covariance
        return Inference(*model, *table, names, tests, self._method(), note, figures)

    # These four read the rows.

    def _at_optimum(self, context: Context) -> tuple[Likelihood, Optimum]:
        likelihood = likelihood_of(self.X, self.loss, self.intercept, context)
        if not self.optimum:
            return likelihood, maximize(likelihood, np.asarray(self.start), False)
        likelihood.centres = self.optimum.centres
        likelihood.move_to(likelihood.scores(self.optimum.coefs))
        return likelihood, self.optimum

    def _row_sums(self, likelihood: Likelihood) -> RowSums:
        return RowSums.of(likelihood, self.trials, self._counts())

    def _sandwich(self, likelihood: Likelihood, factor: Factor) -> Sandwich:
        return Sandwich(likelihood, factor, self.options.groups, self._counts(), self.n_jobs)

    def _move_to_null(self, likelihood: Likelihood, context: Context) -> float:
        constants = self._ridge(np.zeros((self.X.shape[0], 1)), 0.0, 1e-8, context)[:, -1:]
        return likelihood.move_to(constants.repeat(self.X.shape[0], axis=1))

    def _counts(self) -> FloatArray | None:
        return self.sample_weights if self.options.frequency_weights else None

    def _method(self) -> str:
        kind, groups = self.options.covariance_type, self.options.groups
        name = method_name(
            groups if groups is None or self.loss.weights is None else groups[self.loss.weights > 0]
        )
        name = {"hessian": "classical", "hc0": name.replace("3", "0", 1)}.get(kind, name)
        return name + ", and no less than the model's" * (self.options.firth and kind != "hessian")

    def _figures(self, likelihood: Likelihood, optimum: Optimum, sums: RowSums) -> dict[str, float]:
        counts, family, rank = self._counts(), self.loss.family, optimum.factor.root.shape[1]
        n_rows = sums.n_rows
        df = max(0.0, n_rows * likelihood.n_outputs - rank)
        figures = {"n_rows": n_rows, "deviance": 2 * optimum.loss, "df_residual": df}
        if family == "cox":
            figures["n_events"] = self.loss.y[2] @ (likelihood.prior > 0 if counts is None else counts)
        else:
            figures["dispersion"] = sums.pearson / (df or np.nan)
        # Survey weights make no likelihood.
        if self.sample_weights is None or counts is not None or self.options.covariance_type == "hessian":
            figures["log_likelihood"] = sums.log_likelihood(family, optimum.loss)
        return figures

    def _covariance(
        self, sandwich: Sandwich, intercepts: FloatArray, figures: dict[str, float]
    ) -> tuple[Covariance, FloatArray]:
        kind, factor = self.options.covariance_type, sandwich.factor
        if kind != "hessian" and factor.root.size:
            return sandwich.covariance(intercepts, kind != "hc0", self.options.firth)
        is_dispersed = self.loss.family in DISPERSED
        scale, df = (figures["dispersion"] ** 0.5, figures["df_residual"]) if is_dispersed else (1.0, np.inf)
        root, alone = (scale * factor.root, factor.root[:, :0]) if df else (factor.root[:, :0], factor.root)
        every = np.full(len(root), df or np.nan)
        return Covariance.of(factor, root, alone, scale, every), every[: len(intercepts)]

    def _tests(self, sandwich: Sandwich, covariance: Covariance, coefs: FloatArray) -> FloatArray:
        starts = np.arange(0, len(coefs), self.X.shape[1] + 1)[:, None]
        sets = [(starts + places).ravel() for _, places in self.term_sets]
        return wald_tests(sets, coefs, covariance, sandwich.joint_df if self.options.is_jackknife else None)

    def _compare_with_null(
        self,
        likelihood: Likelihood,
        optimum: Optimum,
        covariance: Covariance,
        figures: dict[str, float],
        context: Context,
    ) -> str:
        """Adds to the figures, moves the likelihood, and returns the reasons for any NaN."""
        n_null = optimum.factor.null.shape[1]
        figures["null_deviance"] = 2 * self._move_to_null(likelihood, context)
        likelihood.noise = type(likelihood).noise  # the climb along a ridge may have raised it
        # What is not identified even under equal chances has nothing to do with separation.
        n_dependent = Factor.of(likelihood).null.shape[1] if n_null else 0
        n_free = likelihood.active.sum() - n_dependent
        figures["df_residual"] = max(0.0, figures["n_rows"] * likelihood.n_outputs - n_free)
        if np.isfinite(value := figures.pop("log_likelihood", np.nan)):
            n_parameters = n_free + self.n_others + (self.loss.family in DISPERSED)
            figures |= {"log_likelihood": value, "aic": 2 * (n_parameters - value)}
        reasons = n_dependent > 0, n_null > n_dependent, covariance.unmeasured.shape[1] > n_null
        return " ".join(
            text for text, holds in zip((_DEPENDENT, _SEPARATED, _ALONE), reasons, strict=True) if holds
        )
