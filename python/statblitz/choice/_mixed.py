"""The mixed logit."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.coefficients import CoefficientTable
from statblitz._base.parameters import (
    ParameterTypeError,
    check_bool,
    check_choice,
    check_float,
    check_int,
    draw_seed,
)
from statblitz._base.results import Summary
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz.choice._base import ChoiceModel
from statblitz.choice._centred_draws import CentredDraws
from statblitz.choice._clusters import InformationRoot
from statblitz.choice._data import Choices, PerRow
from statblitz.choice._mixing import VARIANCES, Mixing, Simulation, Simulator
from statblitz.choice._optimize import Likelihood, Optimum

_SCRAMBLES = 3
#: The draws are too few if they move an estimate by this many standard errors, or lower the log-likelihood by
#: this much for each person.
_MOST_NOISE, _MOST_BIAS = 1.0, 0.05
_USUAL_DRAWS, _FEWEST_CENTRED_DRAWS, _MOST_CENTRED_VALUES, _MOST_CENTRINGS = 1000, 200, 2**24, 20
#: The estimates' bias, in standard errors, is of the order of the log-likelihood's over the root of the
#: number of people. Beyond this the draws are centred.
_NEGLIGIBLE_BIAS = 0.2


def _bias(runs: list[Simulation], weights: FloatArray) -> float:
    """A simulated probability is unbiased, so its logarithm is low by half its variance."""
    return -float(weights @ np.var([run.log_likelihoods for run in runs], axis=0, ddof=1)) / 2


class MixedLogit(ChoiceModel):
    """A logit whose tastes vary between people, by maximum simulated likelihood.

    A person's latent tastes are ``coef + L z``, the same in all their choices, with z a vector of standard
    draws.

    Parameters
    ----------
    random : dict
        Maps a column's name or position, or a constant's name, to the distribution of its taste: "normal";
        "lognormal" or "negative-lognormal", the signed exponential of the latent taste; or "uniform" or
        "triangular", with z between -1 and 1.
    n_draws : int, optional
        For each person, from the population. By default 1,000; and if those would bias the estimates, they
        are drawn from near each person's own tastes, and weighted.
    correlated : bool, default=False
        Estimate the whole lower triangle of L among the normal and lognormal tastes, in the order of the
        terms.
    draws : {"sobol", "halton", "random"}, default="sobol"
        The first two are scrambled.
    bias_correction : bool, default=False
        Subtract ``simulation_bias_`` from ``log_likelihood_``, and so correct the AIC and BIC.
    constants, reference, covariance_type, frequency_weights
        As in `MultinomialLogit`. The robust sandwich is over people.
    tol : float, default=1e-9
        BFGS stops when it expects to gain less than this for each person.
    max_iter : int, default=500
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    coef_, stderr_ : ndarray of shape (n_terms,)
        The means of the latent tastes; for a lognormal taste, of its logarithm.
    random_terms_ : list of str
    cholesky_, covariance_, sd_ : ndarray
        L; and the covariance and standard deviations of the latent tastes of ``random_terms_``.
    param_names_, params_, params_covariance_
        The means, and then the entries of L, named ``"sd.<term>"`` or ``"chol.<column>:<row>"``.
    simulation_stderr_, simulation_bias_ : float
        Of the simulated log-likelihood, from independent repeats of the draws. The bias is negative.
    params_simulation_stderr_ : ndarray of shape (n_params,)
        How far other draws would move each parameter.
    terms_ : list of str
    log_likelihood_, aic_, bic_, n_situations_, n_iter_
        As in `MultinomialLogit`.

    Examples
    --------
    >>> from statblitz.choice import MixedLogit
    >>> from statblitz.datasets import make_choices
    >>> X, y, situation, person = make_choices([-1.0, 2.0], [[0, 0], [0, 1]], n_people=1000, random_state=0)
    >>> model = MixedLogit({1: "normal"}, n_draws=200).fit(X, y, situation=situation, person=person)
    >>> model.param_names_, model.params_.round()
    (['x0', 'x1', 'sd.x1'], array([-1.,  2.,  1.]))
    """

    _models_people, _is_centred = True, False

    def __init__(
        self,
        random: Mapping[int | str, str] | None = None,
        *,
        n_draws: int | None = None,
        correlated: bool = False,
        draws: str = "sobol",
        bias_correction: bool = False,
        constants: bool = False,
        reference: Any = None,
        covariance_type: str = "auto",
        frequency_weights: bool = False,
        tol: float = 1e-9,
        max_iter: int = 500,
        random_state: RandomStateLike = None,
    ) -> None:
        self.random = random
        self.n_draws = n_draws
        self.correlated = correlated
        self.draws = draws
        self.bias_correction = bias_correction
        self.constants = constants
        self.reference = reference
        self.covariance_type = covariance_type
        self.frequency_weights = frequency_weights
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def _check_mixing(self) -> Mixing:
        if not isinstance(self.random, Mapping) or not self.random:
            raise ParameterTypeError(
                f"random must map at least one column to a distribution, such as {{0: 'normal'}}; got "
                f"{self.random!r}. Without random tastes, use MultinomialLogit."
            )
        found = {
            self._position(term, "random"): check_choice(f"random[{term!r}]", name, VARIANCES)
            for term, name in self.random.items()
        }
        if len(found) < len(self.random):
            raise ValueError("random lists a column twice, by its name and by its position.")
        places = tuple(sorted(found))
        return Mixing(
            len(self.terms_),
            places,
            tuple(map(found.__getitem__, places)),
            check_bool("correlated", self.correlated),
        )

    def _simulators(
        self, choices: Choices, design: FloatArray, around: FloatArray | None = None, first: int = 0
    ) -> Iterator[Simulator]:
        """With independent draws. A centred fit's follow the choices, under the parameters ``around``."""
        mixing, (method, n_draws, seed) = Mixing(*self._mixing), self._drawing
        centred = None
        if self._is_centred and around is not None:
            centred = CentredDraws.at(mixing, choices, design, around)
        for scramble in itertools.count(first):
            if centred:
                yield centred.simulator(method, n_draws, [seed, scramble])
            else:
                sets = mixing.draw(method, len(choices.person_starts) - 1, n_draws, [seed, scramble])
                yield Simulator(mixing, choices, design, sets, n_draws)

    def _repeats(self, choices: Choices, design: FloatArray, params: FloatArray) -> list[Simulation]:
        simulators = self._simulators(choices, design, params, first=1)
        return [next(simulators)(params) for _ in range(_SCRAMBLES)]

    def _fit(self, choices: Choices, design: FloatArray, clusters: IntArray | None) -> None:
        mixing = self._check_mixing()
        check_bool("bias_correction", self.bias_correction)
        tol, max_iter = check_float("tol", self.tol, above=0), check_int("max_iter", self.max_iter, 1)
        method = check_choice("draws", self.draws, ["sobol", "halton", "random"])
        self._mixing = mixing.n_terms, mixing.random, mixing.distributions, mixing.correlated
        count = _USUAL_DRAWS if self.n_draws is None else check_int("n_draws", self.n_draws, 2, 10**6)
        self._drawing = method, count, draw_seed(self.random_state)
        self.__dict__.pop("_is_centred", None)
        weights = choices.per_person(choices.weights, "sample_weight")
        clusters = None if clusters is None else choices.per_person(clusters, "cluster")
        likelihood = Likelihood(next(self._simulators(choices, design)), weights, tol, max_iter)

        plain, random = self._fit_logit(choices, design, 1e-10, 100), list(mixing.random)
        means, errors = plain.coefs, np.sqrt(np.linalg.pinv(plain.information, hermitian=True).diagonal())
        for k in np.flatnonzero(means[random] * mixing.signs < -4 * errors[random]):
            other = "negative-lognormal" if mixing.signs[k] > 0 else "lognormal"
            raise ValueError(
                f"random makes the taste for {self.terms_[random[k]]!r} {mixing.distributions[k]}, but the "
                f"choices show the other sign. Use {other!r} or 'normal'."
            )
        logs = np.log(np.maximum(means[random] * mixing.signs, 0.05))
        means[random] = np.where(mixing.signs != 0, logs, means[random])
        start = np.r_[means, np.full(len(mixing.entries[0]), 0.5)]
        full = likelihood.maximize(start, ~mixing.off_diagonal)
        if self.correlated:
            full = likelihood.maximize(full.params, np.ones(len(start), bool))
        repeats = self._repeats(choices, design, full.params)
        if self.n_draws is None and -_bias(repeats, weights) > _NEGLIGIBLE_BIAS * weights.sum() ** 0.5:
            likelihood, full = self._centre_draws(likelihood, choices, design, full)
            repeats = self._repeats(choices, design, full.params)
        self._report(likelihood, self._select(likelihood, full), full.params, repeats, clusters)

    def _centre_draws(
        self, likelihood: Likelihood, choices: Choices, design: FloatArray, full: Optimum
    ) -> tuple[Likelihood, Optimum]:
        """The draws follow the estimate, and the estimate the draws, until it gains little."""
        (method, count, seed), weights = self._drawing, likelihood.weights
        affordable = _MOST_CENTRED_VALUES // (len(weights) * len(likelihood.simulator.mixing.random))
        self._drawing = method, min(count, max(affordable, _FEWEST_CENTRED_DRAWS)), seed
        self._is_centred = True
        for _ in range(_MOST_CENTRINGS):
            simulator = next(self._simulators(choices, design, full.params))
            likelihood = dataclasses.replace(likelihood, simulator=simulator)
            before = weights @ simulator(full.params).log_likelihoods
            full = likelihood.maximize(full.params, np.ones(len(full.params), bool))
            if full.log_likelihood < before + 0.1:
                break
        return likelihood, full

    def _select(self, likelihood: Likelihood, full: Optimum) -> Optimum:
        """The final estimate, from the one in which every parameter is free."""
        return full

    def _report(
        self,
        likelihood: Likelihood,
        optimum: Optimum,
        full: FloatArray,
        repeats: list[Simulation],
        clusters: IntArray | None,
    ) -> None:
        mixing, params, weights = likelihood.simulator.mixing, optimum.params, likelihood.weights
        at = likelihood.simulator(params)
        curvatures, directions = np.linalg.eigh(likelihood.information(full, np.ones(len(full), bool)))
        inverse = directions / np.abs(curvatures) @ directions.T
        scores = (at if full is params else likelihood.simulator(full)).scores
        root = InformationRoot(scores * np.sqrt(weights)[:, None], 1)
        covariance = self._covariance(inverse, scores, weights, clusters, root)
        noise = self._simulation_error(likelihood, repeats, inverse, covariance.diagonal())
        if self.covariance_type == "auto":
            covariance = covariance + np.diag(noise**2)
        is_unbounded = likelihood.is_unbounded(full)
        if not (optimum.converged or is_unbounded):
            message = f"BFGS stopped after {optimum.n_iter} steps without converging. Raise max_iter or tol."
            warn(message, ConvergenceWarning)
        if is_unbounded or curvatures[0] < 1e-7 * curvatures[-1]:
            cause = (
                "Separation: ever larger tastes fit the choices as well, and the estimates are infinite"
                if is_unbounded
                else "The likelihood is flat or not at a maximum"
            )
            message = f"{cause}, so there are no standard errors. Use fewer random tastes, or more data."
            warn(message, ConvergenceWarning)
            covariance[:] = noise[:] = np.nan

        self._params, self.n_iter_ = params, optimum.n_iter
        self.log_likelihood_ = (
            float(weights @ at.log_likelihoods) - self.bias_correction * self.simulation_bias_
        )
        factors, shifts = mixing.to_user_units(self._scales, params)
        # A selection was made from these data, so the errors are the full model's and its distance from that.
        full_factors, full_shifts = mixing.to_user_units(self._scales, full)
        distance = params * factors + shifts - (full * full_factors + full_shifts)
        covariance = covariance * np.outer(full_factors, full_factors) + np.outer(distance, distance)
        self._store(
            mixing.names(self.terms_),
            params * factors + shifts + 0.0,
            covariance,
            int(np.count_nonzero(params)),
        )
        self.params_simulation_stderr_ = noise * np.abs(factors)
        self.random_terms_, self.cholesky_ = (
            [self.terms_[j] for j in mixing.random],
            mixing.factor(self.params_),
        )
        self.covariance_ = (
            self.cholesky_ * [VARIANCES[name] for name in mixing.distributions] @ self.cholesky_.T
        )
        self.sd_ = np.sqrt(self.covariance_.diagonal())

    def _simulation_error(
        self, likelihood: Likelihood, runs: list[Simulation], inverse: FloatArray, variances: FloatArray
    ) -> FloatArray:
        """Sets the log-likelihood's error and bias, and returns the error of each parameter.

        A few repeats suffice, because every person, or set of draws, adds an estimate of its own variance.
        """
        weights, n_sets = likelihood.weights, len(likelihood.simulator.sets)
        values = np.array([np.column_stack([run.log_likelihoods, run.scores @ inverse]) for run in runs])
        totals = np.zeros((n_sets, _SCRAMBLES, values.shape[2]))
        np.add.at(totals, np.arange(len(weights)) % n_sets, (values * weights[:, None]).swapaxes(0, 1))
        errors = np.sqrt(totals.var(axis=1, ddof=1).sum(axis=0))
        self.simulation_stderr_, self.simulation_bias_ = float(errors[0]), _bias(runs, weights)
        ratio = np.fmax.reduce(errors[1:] / np.sqrt(np.maximum(variances, 1e-300)))
        if ratio > _MOST_NOISE or -self.simulation_bias_ > _MOST_BIAS * weights.sum():
            cure = "Use fewer random tastes." if self._is_centred else "Raise n_draws, or leave it out."
            warn(
                f"n_draws={self._drawing[1]} is too few: the log-likelihood is low by about "
                f"{-self.simulation_bias_:.1f}, and other draws would move the estimates by up to "
                f"{ratio:.1f} standard errors. {cure}",
                ConvergenceWarning,
            )
        return errors[1:]

    def _predict(self, choices: Choices, design: FloatArray, observed: bool) -> FloatArray:
        simulator = next(self._simulators(choices, design, self._params if observed else None))
        result = simulator(self._params, conditional=observed)
        if observed:
            return choices.per_person(choices.weights, "sample_weight") * result.log_likelihoods
        return result.probabilities

    def _mean_tastes(self) -> tuple[FloatArray, FloatArray]:
        mixing, tastes = Mixing(*self._mixing), self.coef_.copy()
        slopes = np.eye(len(tastes), len(self.params_))
        for k in np.flatnonzero(mixing.signs):
            j = mixing.random[k]
            tastes[j] = mixing.signs[k] * np.exp(tastes[j] + self.covariance_[k, k] / 2)
            slopes[j, len(tastes) :] = self.params_[len(tastes) :] * (mixing.entries[0] == k)
            slopes[j] *= tastes[j]
        return tastes, slopes

    def posterior_tastes(self, X: MatrixLike, y: PerRow, **roles: PerRow) -> FloatArray:
        """Each person's expected tastes given their choices. ``roles`` are as in `predict_proba`.

        Returns
        -------
        ndarray of shape (n_people, n_terms)
            In the sorted order of the people's labels. A lognormal taste is given itself, not its logarithm.
        """
        choices, values, _ = self._observe_roles(X, roles, False, y=y)
        simulator = next(self._simulators(choices, choices.differences(values) / self._scales, self._params))
        tastes, random = (
            np.tile(self.coef_, (len(choices.person_starts) - 1, 1)),
            list(simulator.mixing.random),
        )
        tastes[:, random] = simulator(self._params).tastes / self._scales[random]
        return tastes

    def coef_table(self) -> CoefficientTable:
        """Every parameter with its standard error and t test. A lognormal taste's describe its logarithm."""
        table, mixing = super().coef_table(), Mixing(*self._mixing)
        exponential = np.array(mixing.random, int)[mixing.signs != 0]
        spreads = mixing.n_terms + np.flatnonzero(mixing.signs[mixing.entries[0]])
        return dataclasses.replace(table, logarithms=tuple(table.terms[j] for j in [*exponential, *spreads]))

    def summary(self) -> Summary:
        """The table of parameters, the measures of fit and the simulation error, as text."""
        summary, (kind, count, *_) = super().summary(), self._drawing
        kind += " centred" * self._is_centred
        line = (
            f"{count} {kind} draws: the log-likelihood has standard error {self.simulation_stderr_:.2f} and "
            f"bias {self.simulation_bias_:.2f}"
        )
        figures = {"simulation_stderr": self.simulation_stderr_, "simulation_bias": self.simulation_bias_}
        return summary.extended([line], figures)
