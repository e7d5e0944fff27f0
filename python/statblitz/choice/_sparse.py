"""The mixed logit with a sparse-group penalty."""

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import ParameterTypeError, check_bool, check_choice, check_float, check_int
from statblitz._base.typing import FloatArray, IntArray, RandomStateLike
from statblitz._input import check_vector, is_pandas, term_starts
from statblitz.choice._mixed import MixedLogit
from statblitz.choice._mixing import Mixing
from statblitz.choice._optimize import Likelihood, Optimum, Penalty


class SparseMixedLogit(MixedLogit):
    """A `MixedLogit` that sets some mean tastes and correlations to exactly zero.

    It minimises, by proximal steps, minus the simulated log-likelihood plus::

        alpha * lam * sum g_i |theta_i| + (1 - alpha) * lam / 2 * sum sqrt(p_l) g_l |theta_(l)|_2

    where theta holds the means and the entries of L, and group l has p_l members. The covariance ``L L'`` is
    positive semidefinite whatever is zero. ``L[k, j] = 0`` says that tastes k and j are uncorrelated given
    the tastes before j, so it is a plain zero correlation only in the first column, or if those before are
    zero too.

    Parameters
    ----------
    random
        As in `MixedLogit`.
    lam : float or array, optional
        The penalty or its candidates. By default ``n_lams`` are spaced geometrically, from the least at which
        zero is a local optimum for all penalised parameters down to 1e-4 times that.
    alpha : float, default=0.5
    groups : list of lists, optional
        Of names or positions in ``param_names_``. A parameter in no group is not penalised. By default the
        entries of L below its diagonal form one group, and the mean of each column of X is one, unless
        lognormal.
    penalty_factor : dict, optional
        Maps a parameter's name or position to its g_i, which is otherwise 1.
    group_factor : array of shape (n_groups,), optional
        The g_l, which are otherwise 1.
    adaptive : bool, default=True
        Divide each g by the size of its parameter or group in the fit without a penalty.
    standardize : bool, default=True
        Penalise the tastes for terms scaled to variance 1 within situations, so that units do not matter.
    criterion : {"bic", "cv"}, default="bic"
        What chooses among the candidates: the BIC, or the held-out likelihood of ``cv`` random folds of
        people.
    refit : bool, default=True
        Refit the selected parameters without the penalty, also before the criterion is taken.
    cv : int, default=5
    n_lams : int, default=25
    correlated : bool, default=True
    n_draws, draws, bias_correction, constants, reference, covariance_type, frequency_weights
        As in `MixedLogit`.
    tol, max_iter, random_state
        As in `MixedLogit`.

    Attributes
    ----------
    lam_ : float
    lams_, criterion_path_ : ndarray of shape (n_lams,)
        The candidates in decreasing order, and the BIC or minus the held-out log-likelihood of each.
    params_path_ : ndarray of shape (n_lams, n_params)
        The penalised estimates.
    coef_, params_, covariance_, log_likelihood_, ...
        As in `MixedLogit`. The data made the selection, so each squared standard error is that of the full
        model plus the squared distance from its estimate.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.choice import SparseMixedLogit
    >>> from statblitz.datasets import make_choices
    >>> X, y, situation, person = make_choices([-1.0, 0.0, 1.0], np.diag([1, 1, 0]), random_state=0)
    >>> model = SparseMixedLogit({0: "normal", 1: "normal"}, n_draws=200, random_state=0)
    >>> model = model.fit(X, y, situation=situation, person=person)
    >>> [name for name, value in zip(model.param_names_, model.params_) if value == 0]
    ['x1', 'chol.x0:x1']
    """

    _selects_terms = True

    def __init__(
        self,
        random: Mapping[int | str, str] | None = None,
        *,
        lam: ArrayLike | None = None,
        alpha: float = 0.5,
        groups: Sequence[Sequence[int | str]] | None = None,
        penalty_factor: Mapping[int | str, float] | None = None,
        group_factor: ArrayLike | None = None,
        adaptive: bool = True,
        standardize: bool = True,
        criterion: str = "bic",
        refit: bool = True,
        cv: int = 5,
        n_lams: int = 25,
        correlated: bool = True,
        n_draws: int | None = None,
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
        super().__init__(
            random,
            n_draws=n_draws,
            correlated=correlated,
            draws=draws,
            bias_correction=bias_correction,
            constants=constants,
            reference=reference,
            covariance_type=covariance_type,
            frequency_weights=frequency_weights,
            tol=tol,
            max_iter=max_iter,
            random_state=random_state,
        )
        self.lam = lam
        self.alpha = alpha
        self.groups = groups
        self.penalty_factor = penalty_factor
        self.group_factor = group_factor
        self.adaptive = adaptive
        self.standardize = standardize
        self.criterion = criterion
        self.refit = refit
        self.cv = cv
        self.n_lams = n_lams

    def _parameter(self, mixing: Mixing, given: Any, argument: str) -> int:
        names = mixing.names(self.terms_)
        if isinstance(given, str) and given not in names:
            raise ValueError(f"{argument} lists {given!r}, which is not one of the parameters {names}.")
        return names.index(given) if isinstance(given, str) else check_int(argument, given, 0, len(names) - 1)

    def _groups(self, mixing: Mixing) -> list[list[int]]:
        logarithms = np.array(mixing.random)[mixing.signs != 0]
        if self.groups is None:
            spans = pairwise(term_starts(self._schema).tolist())  # a factor's terms are one group
            groups = [g for span in spans if (g := [j for j in range(*span) if j not in logarithms])]
            return groups + [np.flatnonzero(mixing.off_diagonal).tolist()] * bool(mixing.off_diagonal.any())
        if not np.iterable(self.groups) or any(np.ndim(group) != 1 for group in self.groups):
            raise ParameterTypeError(f"groups must be a list of lists of parameters, got {self.groups!r}.")
        groups = [[self._parameter(mixing, member, "groups") for member in group] for group in self.groups]
        members = [member for group in groups for member in group]
        if len(set(members)) < len(members):
            raise ValueError("groups lists a parameter twice.")
        if np.isin(members, logarithms).any():
            raise ValueError(
                "groups lists the mean of a lognormal taste, whose zero would mean a taste of 1."
            )
        return groups

    def _penalty(self, mixing: Mixing, full: FloatArray) -> Penalty:
        """At lam = 1, given the estimate without a penalty."""
        alpha, groups = check_float("alpha", self.alpha, 0, 1), self._groups(mixing)
        units = np.abs(mixing.to_user_units(self._scales, full)[0])
        units = np.ones(len(full)) if check_bool("standardize", self.standardize) else units
        membership: IntArray = len(groups) + np.arange(len(full))  # alone, and unpenalised
        singles, grouped = np.zeros(len(full)), np.zeros(len(groups) + len(full))
        for index, group in enumerate(groups):
            membership[group], singles[group], grouped[index] = (
                index,
                alpha,
                (1 - alpha) / 2 * len(group) ** 0.5,
            )
        if not (
            self.penalty_factor is None
            or isinstance(self.penalty_factor, Mapping)
            or is_pandas(self.penalty_factor)
        ):
            raise ParameterTypeError(f"penalty_factor must be a dict, got {self.penalty_factor!r}.")
        for name, factor in () if self.penalty_factor is None else self.penalty_factor.items():
            singles[self._parameter(mixing, name, "penalty_factor")] = alpha * check_float(
                "penalty_factor", factor, 0
            )
        if self.group_factor is not None:
            factors = check_vector(self.group_factor, "group_factor", len(groups))
            grouped[: len(groups)] *= [check_float("group_factor", factor, 0) for factor in factors]
        penalty = Penalty(units, singles, membership, grouped)
        if not check_bool("adaptive", self.adaptive):
            return penalty
        sizes = np.maximum(np.abs(full), 1e-8) * units
        return Penalty(units, singles / sizes, membership, grouped / np.maximum(penalty.norms(sizes), 1e-300))

    def _candidates(self, likelihood: Likelihood, full: FloatArray, penalty: Penalty) -> FloatArray:
        if self.lam is not None:
            lams = np.sort(check_vector(np.atleast_1d(self.lam), "lam"))[::-1]
            if len(lams) == 0 or lams[-1] < 0:
                raise ValueError(f"lam must hold numbers that are at least 0, got {self.lam!r}.")
            return lams
        penalized = (penalty.singles > 0) | (penalty.grouped[penalty.groups] > 0)
        gradient = (
            likelihood.gradient(likelihood.maximize(full, ~penalized).params) * penalized / penalty.units
        )
        ones = np.ones(len(penalty.grouped))
        top = next(
            lam for lam in np.geomspace(1e-20, 1e40, 601) if not (penalty * lam).shrink(gradient, ones).any()
        )
        return top * np.geomspace(1, 1e-4, check_int("n_lams", self.n_lams, 1, 10_000))

    def _path(self, likelihood: Likelihood, full: Optimum, penalty: Penalty) -> list[tuple[Optimum, Optimum]]:
        """For each lam, the penalised fit and the final one. It climbs from the fit without a penalty, since
        the likelihood has other maxima, in which a wide spread of tastes stands in for a mean of zero."""
        everything, fit, path = np.ones(len(full.params), bool), full, []
        refits = {everything.tobytes(): full}
        for lam in self.lams_[::-1]:
            fit = likelihood.maximize(fit.params, everything, penalty * lam) if lam else full
            support = fit.params != 0
            if self.refit and support.tobytes() not in refits:
                refits[support.tobytes()] = likelihood.maximize(fit.params, support)
            path.append((fit, refits[support.tobytes()] if self.refit else fit))
        return path[::-1]

    def _held_out_losses(self, likelihood: Likelihood, full: FloatArray) -> FloatArray:
        weights, losses = likelihood.weights, np.zeros(len(self.lams_))
        n_folds = check_int("cv", self.cv, 2, max(len(weights), 2))
        folds = np.random.default_rng(self._drawing[2]).permutation(len(weights)) % n_folds
        for fold in range(n_folds):
            training = dataclasses.replace(likelihood, weights=weights * (folds != fold))
            start = training.maximize(full, np.ones(len(full), bool))
            # The likelihood is a sum, so fewer people call for a smaller penalty.
            penalty = self._penalty(likelihood.simulator.mixing, start.params) * (1 - 1 / n_folds)
            for index, (_, fit) in enumerate(self._path(training, start, penalty)):
                logs = likelihood.simulator(fit.params).log_likelihoods
                losses[index] -= (weights * (folds == fold)) @ logs
        return losses

    def _select(self, likelihood: Likelihood, full: Optimum) -> Optimum:
        mixing = likelihood.simulator.mixing
        check_bool("refit", self.refit)
        criterion = check_choice("criterion", self.criterion, ["bic", "cv"])
        check_int("cv", self.cv, 2)
        penalty = self._penalty(mixing, full.params)
        self.lams_ = self._candidates(likelihood, full.params, penalty)
        path = self._path(likelihood, full, penalty)
        if criterion == "cv":
            self.criterion_path_ = self._held_out_losses(likelihood, full.params)
        else:
            counts, logs = np.transpose(
                [(np.count_nonzero(fit.params), fit.log_likelihood) for _, fit in path]
            )
            self.criterion_path_ = counts * np.log(self.n_situations_) - 2 * logs
        best = int(self.criterion_path_.argmin())
        self.lam_, self.params_path_ = float(self.lams_[best]), np.empty((len(path), len(full.params)))
        for row, (fit, _) in zip(self.params_path_, path, strict=True):
            factors, shifts = mixing.to_user_units(self._scales, fit.params)
            row[:] = fit.params * factors + shifts
        return path[best][1]
