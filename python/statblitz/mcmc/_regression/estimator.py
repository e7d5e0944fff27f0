"""A generalised linear model with priors and group effects, sampled by NUTS."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import constructor_arguments
from statblitz._base.parameters import (
    check_bool,
    check_choice,
    check_float,
    check_int,
    progress_label,
)
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._chains.convergence import Shortfall
from statblitz._chains.result import Run
from statblitz._input import (
    Field,
    as_float64,
    check_features,
    check_sample_weight,
    per_term,
)
from statblitz._runtime.context import native_context
from statblitz._statblitz import Context
from statblitz._statblitz import mcmc as _core
from statblitz.mcmc._nuts import Nuts, NUTSResult
from statblitz.mcmc._plan import Plan
from statblitz.mcmc._regression.answers import PosteriorModel
from statblitz.mcmc._regression.families import FAMILIES, Response, read_response
from statblitz.mcmc._regression.inputs import read_groups, read_offsets, slope_terms, split_groups
from statblitz.mcmc._regression.layout import Factor, Layout, Rows
from statblitz.mcmc._regression.model import Model, Priors, build_model, standardized


class _Sampler(Nuts):
    cure_for_divergences = "Raise target_accept, or give narrower priors."
    cure_for_funnels = "Give narrower priors."

    def __init__(self, settings: "BayesianGLM", model: Model, context: Context) -> None:
        super().__init__(settings.target_accept, settings.max_tree_depth)
        self.model, self.context = model.condensed().rotated(), context
        self.native = _core.Regression(self.model)

    def reported(self, points: FloatArray) -> FloatArray:
        parameters = self.native.parameters(points.reshape(-1, points.shape[2]), self.context)
        return self.model.in_user_units(parameters).reshape(*points.shape[:2], -1)

    def _judge(self, result: NUTSResult, run: Run) -> Shortfall | None:
        return super()._judge(result, run) if self.model.units.all() else None  # a constant y

    def funnels(self, run: Run, names: Sequence[Hashable]) -> tuple[Hashable, ...]:
        return ()  # the core's coordinates have no names

    def advice(self, result: NUTSResult) -> str:
        return "Call resume for more draws, or give narrower priors."


class BayesianGLM(PosteriorModel):
    """A generalised linear model with priors and group effects. There is nothing to compile.

    The default priors are weakly informative on a standard scale, on which each term, and a Gaussian y, has
    the standard deviation 1. A scale that you give is in the data's units. Sampling is as in :func:`nuts`.

    Parameters
    ----------
    family : {"gaussian", "binomial", "poisson", "negative_binomial", "gamma"}, default="gaussian"
        With the links and the forms of y of :class:`~statblitz.linear.GLM`.
    prior : {"normal", "student", "horseshoe"}, default="normal"
        Of the coefficients. The horseshoe is the regularised one of Piironen and Vehtari, for sparse effects.
    prior_scale : float, array or dict, optional
        For each column or term; for the horseshoe, that of its slab. By default 2.5 on the standard scale.
    df : float, default=4
        For "student".
    expected_nonzero : float, optional
        For "horseshoe": a guess at how many terms matter. By default a tenth of them, and at least 1.
    intercept_prior : (float, float), optional
        The mean and standard deviation of a normal prior for the linear score at the terms' means. By default
        the score of the mean of y (0 for the binomial), and 2.5 on the standard scale.
    dispersion_scale : float, optional
        The mean of an exponential prior: for the Gaussian's ``sigma``, or for the root of the ``dispersion``
        in the variance ``mean + dispersion * mean^2`` or the gamma's ``dispersion * mean^2``. By default 1 on
        the standard scale.
    group_slopes : list or dict, optional
        The columns or terms whose slopes vary by group; or a list for each kind of group, by its name. A
        level's effects are correlated, under an LKJ(2) prior.
    group_scale : float, optional
        The mean of an exponential prior for the standard deviation of group intercepts, and of slopes per
        standard deviation of their term. By default 1 on the standard scale.
    fit_intercept : bool, default=True
    n_draws, n_warmup, n_chains, thin, target_accept, max_tree_depth, random_state, n_jobs, verbose
        As in :func:`nuts`.

    Attributes
    ----------
    posterior_ : NUTSResult
        Named draws of every parameter, in the data's units, with diagnostics and plots.
    coef_ : ndarray of shape (n_terms,)
        Posterior means. A term that does not vary has 0, and no draws.
    intercept_ : float
    group_effects_ : dict
        For each kind of group, maps each level to the posterior means of its intercept and slopes. The
        intercept is its effect at the means of the terms that have slopes.
    classes_ : ndarray
        If y held labels. The mean is the chance of the second.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.mcmc import BayesianGLM
    >>> rng = np.random.default_rng(0)
    >>> X, clinics = rng.normal(size=(2000, 2)), rng.integers(30, size=2000)
    >>> visits = rng.poisson(np.exp(1 + 0.5 * X[:, 0] + rng.normal(0, 0.3, 30)[clinics]))
    >>> model = BayesianGLM("poisson", random_state=0).fit(X, visits, groups=clinics)
    >>> np.abs(model.coef_).round(1), model.posterior_.names[:5]
    (array([0.5, 0. ]), ('intercept', 'x0', 'x1', 'sd(group)', 'group[0]'))
    """

    _needs_no_columns = True

    def __init__(
        self,
        family: str = "gaussian",
        prior: str = "normal",
        *,
        prior_scale: Any = None,
        df: float = 4,
        expected_nonzero: float | None = None,
        intercept_prior: tuple[float, float] | None = None,
        dispersion_scale: float | None = None,
        group_slopes: Any = None,
        group_scale: float | None = None,
        fit_intercept: bool = True,
        n_draws: int = 1000,
        n_warmup: int | None = None,
        n_chains: int = 4,
        thin: int | None = None,
        target_accept: float = 0.8,
        max_tree_depth: int = 10,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    def _priors(self, has_groups: bool) -> Priors:
        kind, df = (
            check_choice("prior", self.prior, ("normal", "student", "horseshoe")),
            check_float("df", self.df, above=0),
        )
        for name, is_set, has_effect, need in (
            ("df", df != 4, kind == "student", "prior='student'"),
            ("expected_nonzero", None, kind == "horseshoe", "prior='horseshoe'"),
            ("intercept_prior", None, self.fit_intercept, "an intercept"),
            ("dispersion_scale", None, FAMILIES[self.family].dispersion, "a family that has a dispersion"),
            ("group_slopes", None, has_groups, "groups= in fit"),
            ("group_scale", None, has_groups, "groups= in fit"),
        ):
            if not has_effect and (getattr(self, name) is not None if is_set is None else is_set):
                raise ValueError(f"{name}={getattr(self, name)!r} would have no effect without {need}.")

        def positive(name: str) -> float | None:
            return None if getattr(self, name) is None else check_float(name, getattr(self, name), above=0)

        scales, intercept = np.full(len(self.terms_), np.nan), self.intercept_prior
        if self.prior_scale is not None:
            given = as_float64(per_term(self.prior_scale, "prior_scale", self._schema, np.nan), "prior_scale")
            is_valid = ((given > 0) & (given < np.inf)) | (
                np.isnan(given) & hasattr(self.prior_scale, "keys")
            )
            if given.shape not in ((), scales.shape) or not is_valid.all():
                raise ValueError(
                    f"prior_scale must be one positive number, or one for each of {len(scales)} terms."
                )
            scales[:] = given
        if intercept is not None:
            if np.shape(intercept) != (2,):
                raise ValueError(
                    f"intercept_prior must be a pair (mean, standard deviation), got {intercept!r}."
                )
            mean, spread = intercept
            intercept = check_float("intercept_prior", mean), check_float("intercept_prior", spread, above=0)
        return Priors(
            kind,
            scales,
            df,
            positive("expected_nonzero"),
            intercept,
            positive("dispersion_scale"),
            positive("group_scale"),
        )

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Sample the posterior. Weights count as repeats, and ``offset`` is added to the linear scores.

        ``groups`` is a label for each row, or the name of a column. A list of names, or a frame or dict of
        labels, gives several kinds of group, crossed or nested; equal labels are one level.
        """
        with self._unchanged_on_failure():
            family = check_choice("family", self.family, FAMILIES)
            has_intercept = check_bool("fit_intercept", self.fit_intercept)
            X, groups, self._group_columns = split_groups(X, groups)
            terms = check_features(self, X, reset=True, sample_weight=sample_weight)
            weights = check_sample_weight(sample_weight, n_rows := len(terms))
            response = read_response(family, y, np.ones(n_rows) if weights is None else weights)
            name = vars(self).get("_role_columns", {}).get("groups", getattr(groups, "name", None) or "group")
            labels = read_groups(groups, n_rows, name)
            priors, slopes = (
                self._priors(bool(labels)),
                slope_terms(self.group_slopes, list(labels), self._schema),
            )

            weights = response.repeats * response.trials
            if not (kept := weights > 0).any():
                raise ValueError("y counts no trial.")
            if weights.sum() > 1e14:
                raise ValueError(
                    "Weights and trials count as rows, and over 1e14 of those drown in rounding."
                )
            terms = terms[kept]
            varies = (terms != terms[0] * has_intercept).any(axis=0)
            factors: list[Factor] = []
            levels: list[IntArray] = []
            for name, column in labels.items():
                field = Field.of(column, True, weights).settled("groups")
                if still := [j for j in slopes[name] if (terms[:, j] == terms[0, j]).all()]:
                    raise ValueError(f"group_slopes lists {self.terms_[still[0]]!r}, which does not vary.")
                centers = standardized(terms.T[slopes[name]], weights[kept], True)[1]
                factors.append(Factor(name, field, slopes[name], centers))
                levels.append(field.encode(column, "groups")[kept].astype(np.int64))
            self._layout = Layout(
                family,
                has_intercept,
                priors.kind == "horseshoe",
                self.terms_,
                np.flatnonzero(varies),
                factors,
            )
            if not self._layout.names():
                raise ValueError(
                    "The model has no parameter: it needs an intercept, or a term that is not 0."
                )
            rows = Rows(terms, read_offsets(offset, n_rows)[kept], levels)
            self.__dict__.pop("classes_", None)
            if response.classes is not None:
                self.classes_ = response.classes
            response = Response(*(values[kept] for values in response[:3]))
            self._model = build_model(self._layout, rows, response, priors)
            self._training, self._has_offset = (tuple(rows), tuple(response)), offset is not None
            self._sample(None, check_int("n_draws", self.n_draws, 4))
        return self

    def _posterior_of(self, model: Model, earlier: NUTSResult | None, n_draws: int) -> NUTSResult:
        with native_context(
            self.n_jobs, progress=progress_label(self.verbose, "Sampling"), blas=True
        ) as context:
            sampler = _Sampler(self, model, context)
            x0 = earlier or sampler.model.start(sampler.native.n_coordinates())
            n_warmup, n_chains, thin = (None,) * 3 if earlier else (self.n_warmup, self.n_chains, self.thin)
            plan = Plan.check(
                "BayesianGLM", x0, n_draws, n_warmup, n_chains, thin, None, None, self.random_state
            )
            chains = plan.chains(sampler.native, context)
            return sampler.run(chains, dataclasses.replace(plan, names=self._layout.names()), False)

    def _sample(self, earlier: NUTSResult | None, n_draws: int) -> None:
        layout, self.posterior_ = self._layout, self._posterior_of(self._model, earlier, n_draws)
        means = self._draws().mean(axis=0)
        self.coef_, self.intercept_ = np.zeros(len(layout.terms)), float(means[: layout.coefs.start].sum())
        self.coef_[layout.used] = means[layout.coefs]
        self.group_effects_ = {
            factor.name: dict(zip(factor.levels(), effects[0], strict=True))
            for factor, effects in zip(layout.factors, layout.effects(means[None]), strict=True)
        }

    def resume(self, n_draws: int = 1000) -> Self:
        """Add ``n_draws`` to each chain, with no new warm-up."""
        check_is_fitted(self)
        with self._unchanged_on_failure():
            self._sample(self.posterior_, n_draws)
        return self
