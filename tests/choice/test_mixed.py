import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime, minimize
from scipy.special import log_softmax, logsumexp, softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from asv_bench.benchmarks.workloads.choice import electricity
from statblitz.choice import MixedLogit, SparseMixedLogit, _mixing
from statblitz.choice._centred_draws import CentredDraws
from statblitz.choice._data import Choices
from statblitz.datasets import make_choices
from tests.interruption import assert_interruptible
from tests.shared_data import read_reference, shared_path


def fit(model, data, **roles):
    return model.fit(data[0], data[1], situation=data[2], person=data[3], **roles)


@pytest.mark.parametrize(("n_draws", "n_choices", "size"), [(13, 3, 1), (2, 1, 1), (24, 900, 1), (9, 3, 300)])
def test_the_kernel_matches_numpy_and_finite_differences(n_draws, n_choices, size, simd_level):
    """Also for products that underflow, and utilities that overflow."""
    X, y, situation, person = make_choices(np.zeros(6), n_people=5, n_choices=n_choices, random_state=0)
    rng = np.random.default_rng(1)
    available = (y == 1) | (rng.random(len(y)) < 0.7)
    choices = Choices.of(len(y), {"y": y, "situation": situation, "person": person, "available": available})
    mixing = _mixing.Mixing(6, (0, 1, 3, 4, 5), tuple(_mixing.VARIANCES), True)
    sets = mixing.draw("sobol", 5, n_draws, [0])
    simulator = _mixing.Simulator(mixing, choices, choices.differences(size * X[choices.rows]), sets, n_draws)
    draws = sets.reshape(5, -1, 5, 8).swapaxes(2, 3).reshape(5, -1, 5)[:, :n_draws]

    def oracle(params):
        tastes = np.tile(params[:6], (5, n_draws, 1))
        tastes[:, :, mixing.random] += draws @ mixing.factor(params).T
        tastes[:, :, [1, 3]] = np.exp(tastes[:, :, [1, 3]]) * [1, -1]
        utilities = np.einsum("pcak,prk->rpca", size * X.reshape(5, -1, 4, 6), tastes)
        logs = log_softmax(np.where(available.reshape(5, -1, 4), utilities, -np.inf), axis=3)
        return logs.reshape(n_draws, -1)[:, y == 1].reshape(n_draws, 5, -1).sum(axis=2), tastes, np.exp(logs)

    params = 0.4 * rng.normal(size=6 + 8)
    found, (logs, tastes, probabilities) = simulator(params), oracle(params)
    assert_allclose(found.log_likelihoods, logsumexp(logs, axis=0, b=1 / n_draws), rtol=1e-12, atol=1e-13)
    assert_allclose(
        found.tastes, np.einsum("rp,prk->pk", softmax(logs, 0), tastes)[:, mixing.random], atol=1e-9
    )
    slopes = [
        logsumexp(oracle(params + h)[0], 0) - logsumexp(oracle(params - h)[0], 0) for h in 1e-6 * np.eye(14)
    ]
    assert_allclose(found.scores, np.transpose(slopes) / 2e-6, atol=1e-6 * np.abs(found.scores).max())
    plain = simulator(params, conditional=False).probabilities
    assert_allclose(plain, probabilities.mean(axis=0).ravel()[choices.rows], atol=1e-12)


def exact_logs(data, params, distribution):
    """Each person's log-likelihood at the nodes of a quadrature over the second taste, and those tastes."""
    z, masses = np.polynomial.hermite_e.hermegauss(60)
    if distribution in ("uniform", "triangular"):
        z, masses = np.polynomial.legendre.leggauss(60)
        masses = masses * (1 - np.abs(z)) if distribution == "triangular" else masses
    latent = params[1] + params[2] * z
    tastes = {"lognormal": np.exp(latent), "negative-lognormal": -np.exp(latent)}.get(distribution, latent)
    utilities = data[0] @ np.array([np.full(60, params[0]), tastes])
    chosen = log_softmax(utilities.reshape(-1, 4, 60), axis=1).reshape(-1, 60)[data[1] == 1]
    return chosen.reshape(data[3].max() + 1, -1, 60).sum(axis=1) + np.log(masses / masses.sum()), tastes


@pytest.mark.parametrize("distribution", _mixing.VARIANCES)
def test_estimates_errors_and_posteriors_match_quadrature(distribution):
    X, *rest = make_choices([-1, 1], [[0, 0], [0, 0.5]], n_people=100, n_choices=5, random_state=0)
    data = X * [3, -0.5 if distribution.startswith("negative") else 0.5], *rest

    def logs(params):
        return logsumexp(exact_logs(data, params, distribution)[0], axis=1)

    model = fit(MixedLogit({1: distribution}, n_draws=2048, covariance_type="hessian", random_state=0), data)
    exact = minimize(lambda params: -logs(params).sum(), model.params_ * 0.9)
    assert_allclose(model.params_, exact.x, atol=5e-3)
    assert model.log_likelihood_ == pytest.approx(-exact.fun, abs=0.03)
    hessian = approx_fprime(exact.x, lambda at: approx_fprime(at, lambda p: -logs(p).sum(), 1e-5), 1e-4)
    inverse, scores = np.linalg.inv(hessian), approx_fprime(exact.x, logs)
    assert_allclose(model.params_covariance_, inverse, rtol=0.05, atol=1e-4)
    robust = fit(clone(model).set_params(covariance_type="robust"), data)
    assert_allclose(robust.params_covariance_, inverse @ scores.T @ scores @ inverse, rtol=0.05, atol=1e-4)
    at_nodes, tastes = exact_logs(data, model.params_, distribution)
    posterior = model.posterior_tastes(data[0], data[1], situation=data[2], person=data[3])
    assert_allclose(posterior[:, 1], softmax(at_nodes, axis=1) @ tastes, rtol=0.03, atol=0.01)

    def worth(params):
        masses, tastes = exact_logs((0 * data[0], *rest), params, distribution)
        return -softmax(masses[0]) @ tastes / params[0]

    found, slope = model.willingness_to_pay(0), approx_fprime(model.params_, worth)
    expected = worth(model.params_), np.sqrt(slope @ model.params_covariance_ @ slope)
    assert_allclose([found.estimate[0], found.stderr[0]], expected, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:n_draws")
@pytest.mark.parametrize("correlated", [False, True])
def test_electricity_agrees_with_mlogit(correlated):
    reference = read_reference("mixed_logit_mlogit")["cases"][2 + correlated]
    shared_path("data/choice/electricity_long.csv.gz")
    model = MixedLogit(dict.fromkeys(range(6), "normal"), n_draws=2000, correlated=correlated, random_state=0)
    fit(model, electricity())
    theirs = np.array(list(reference["coef"].values()))
    deviations = np.sqrt(np.diag(reference["covariance"])) if correlated else np.abs(theirs[6:])
    # Their 500 draws err twice as much as our 2,000, and their bias is four times ours.
    assert (np.abs(model.coef_ - theirs[:6]) < 3 * np.sqrt(5) * model.params_simulation_stderr_[:6]).all()
    assert_allclose(model.sd_, deviations, rtol=0.2)
    gap = model.log_likelihood_ + 3 * model.simulation_bias_ - reference["loglik"]
    assert abs(gap) < 3 * np.sqrt(5) * model.simulation_stderr_


@pytest.mark.filterwarnings("ignore:n_draws")
@pytest.mark.parametrize("draws", ["random", "sobol", "halton"])
def test_the_simulation_error_is_what_other_seeds_show(draws):
    data = make_choices([-1, 1], np.eye(2) / 2, n_people=150, n_choices=5, random_state=0)
    random = dict.fromkeys(range(2), "normal")
    truth = fit(MixedLogit(random, n_draws=8192, random_state=0), data).log_likelihood_
    fits = [fit(MixedLogit(random, n_draws=50, draws=draws, random_state=seed), data) for seed in range(40)]
    errors = np.array([model.log_likelihood_ for model in fits]) - truth
    assert errors.std() == pytest.approx(np.mean([model.simulation_stderr_ for model in fits]), rel=0.35)
    bias = np.mean([model.simulation_bias_ for model in fits])
    assert abs(errors.mean() - bias) < 3 * errors.std() / np.sqrt(40)
    noise = np.mean([model.params_simulation_stderr_ for model in fits], axis=0)
    assert_allclose(np.std([model.params_ for model in fits], axis=0), noise, rtol=0.5)
    corrected = fit(clone(fits[0]).set_params(bias_correction=True), data)
    assert corrected.log_likelihood_ == fits[0].log_likelihood_ - fits[0].simulation_bias_


def test_centred_draws_give_the_likelihood_and_scores_of_very_many_plain_ones(simd_level):
    X, y, situation, person = make_choices([1, -1, 0.5, 0.5], np.eye(4) / 4, n_people=4, random_state=0)
    choices = Choices.of(len(y), {"y": y, "situation": situation, "person": person})
    mixing = _mixing.Mixing(4, (0, 1, 3), ("normal", "negative-lognormal", "uniform"), True)
    data, params = (mixing, choices, choices.differences(X[choices.rows])), np.r_[1, 0, 0.5, 0.5, [0.6] * 4]
    expected = _mixing.Simulator(*data, mixing.draw("sobol", 4, 2**15, [0]), 2**15)(params)
    found = CentredDraws.at(*data, params).simulator("sobol", 1003, [0])(params)
    assert_allclose(found.log_likelihoods, expected.log_likelihoods, atol=0.02)
    assert_allclose(found.scores, expected.scores, atol=0.05)


def test_long_panels_of_many_tastes_are_not_shrunk_by_the_default_draws():
    means = np.resize([1, -1], 8)
    data = make_choices(means, np.eye(8), n_people=40, n_choices=50, n_alternatives=3, random_state=0)
    model = fit(MixedLogit(dict.fromkeys(range(8), "normal"), random_state=0), data)
    assert_allclose([np.mean(model.coef_ * means), model.sd_.mean()], 1, atol=0.15)
    assert model.simulation_bias_ > -0.1
    assert "centred" in model.summary()
    tastes = model.posterior_tastes(data[0], data[1], situation=data[2], person=data[3])
    assert_allclose(tastes.mean(axis=0), model.coef_, atol=0.03)


def test_too_few_draws_and_too_few_steps_warn():
    data = make_choices([-1, 1], np.eye(2), n_people=100, random_state=0)
    with pytest.warns(ConvergenceWarning, match="n_draws=8 is too few"):
        fit(MixedLogit({0: "normal", 1: "normal"}, n_draws=8, random_state=0), data)
    with pytest.warns(ConvergenceWarning, match="without converging"):
        fit(MixedLogit({0: "normal"}, max_iter=1, random_state=0), data)


@pytest.mark.filterwarnings("ignore:n_draws", "ignore:Separation. the terms")
@pytest.mark.parametrize("model", [MixedLogit, SparseMixedLogit])
@pytest.mark.parametrize("seed", range(8))
def test_people_who_never_err_leave_the_spread_of_tastes_unbounded(model, seed):
    """Each takes the most or the least of one attribute, so only the ratio of mean to spread is known."""
    X, _, situation, person = make_choices([0, 0, 0], n_people=12, n_choices=5, random_state=seed)
    utility = (X[:, 0] * np.where(person % 3, 1, -1)).reshape(-1, 4)
    y = (utility == utility.max(axis=1, keepdims=True)).ravel()
    with pytest.warns(ConvergenceWarning, match="ever larger tastes"):
        fitted = fit(model({0: "normal"}, n_draws=64, random_state=0), (X, y, situation, person))
    assert np.isnan(fitted.stderr_).all()


@pytest.mark.parametrize("effect", [0, 1])
def test_the_huge_tastes_of_nearly_collinear_terms_are_not_separation(effect):
    X, y, situation, person = make_choices([effect, 0, 0], n_people=60, n_choices=3, random_state=4)
    X[:, 2] = X[:, 1] + 1e-3 * X[:, 2]
    model = fit(MixedLogit({0: "normal"}, random_state=0), (X, y, situation, person))
    assert 30 < abs(model.coef_[2]) < 3 * model.stderr_[2]


def test_a_cross_section_with_shared_draws_recovers_the_tastes(monkeypatch):
    monkeypatch.setattr(_mixing, "_MOST_VALUES", 1)
    X, y, situation, _ = make_choices([-1, 1], [[0, 0], [0, 1]], n_people=8000, n_choices=1, random_state=0)
    model = MixedLogit({1: "normal"}, n_draws=64, random_state=0).fit(X, y, situation=situation)
    assert (np.abs(model.params_ - [-1, 1, 1]) < 3 * model.coef_table().stderr).all()


def test_survey_weights_change_neither_the_errors_nor_the_verdict_on_the_draws():
    data = make_choices([-1, 1], [[0, 0], [0, 1]], n_people=150, random_state=1)
    model, weights = MixedLogit({1: "normal"}, n_draws=200, random_state=0), 1 + data[3] % 4
    small, large = (fit(clone(model), data, sample_weight=unit * weights) for unit in (1e-3, 1e5))
    assert_allclose([*small.stderr_, small.bic_], [*large.stderr_, large.bic_], rtol=1e-5)
    fit(model.set_params(frequency_weights=True), data, sample_weight=1e5 * weights)  # a warning is an error


def test_weights_repeat_people_and_threads_change_no_bit():
    data = make_choices([-1, 1], [[0, 0], [0, 1]], n_people=60, random_state=0)
    model, counts = (
        MixedLogit(
            {1: "normal"}, n_draws=4096, covariance_type="robust", frequency_weights=True, random_state=0
        ),
        1 + data[3] % 2,
    )
    twice = [
        np.concatenate([part, part[counts == 2] + shift])
        for part, shift in zip(data, [0, 0, 0, 60], strict=True)
    ]
    weighted, repeated = fit(clone(model), data, sample_weight=counts), fit(clone(model), twice)
    assert_allclose(weighted.params_, repeated.params_, atol=2e-3)
    assert_allclose(weighted.stderr_, repeated.stderr_, rtol=0.01)
    with threadpool_limits(1, user_api="statblitz"):
        assert_array_equal(fit(model, twice).params_, repeated.params_)
    with pytest.raises(ValueError, match="differs in sample_weight from that person's first"):
        fit(model, data, sample_weight=1 + data[2] % 2)


def test_a_constant_can_be_random():
    data = make_choices([1], n_people=300, n_alternatives=2, random_state=0)
    alternative = np.arange(6000) % 2
    loyal = np.where(data[3] < 100, alternative == data[3] % 2, data[1])
    model = MixedLogit({"constant:1": "normal"}, constants=True, n_draws=200, random_state=0)
    assert fit(model, (data[0], loyal, *data[2:]), alternative=alternative).sd_[0] > 1


@pytest.mark.parametrize("cls", [MixedLogit, SparseMixedLogit])
@pytest.mark.parametrize("bad", ["nonsense", np.nan])
def test_every_bad_parameter_is_named(cls, bad):
    data = make_choices([-1, 1], np.eye(2), n_people=40, random_state=0)
    model = cls({0: "normal"}, n_draws=32, constants=True, random_state=0)
    for name in model.get_params():
        with pytest.raises((TypeError, ValueError), match=name):
            fit(clone(model).set_params(**{name: bad}), data, alternative=np.arange(1600) % 4)


@pytest.mark.parametrize("random", [None, {}, {2: "normal"}, {0: "n"}, {0: "normal", "x0": "normal"}])
def test_bad_random_tastes_are_named(random):
    with pytest.raises(ValueError, match="random"):
        fit(MixedLogit(random), make_choices([-1, 1], n_people=9))


def test_ctrl_c_stops_it():
    data = make_choices(np.ones(3), np.eye(3), n_people=2000, random_state=0)
    assert_interruptible(
        lambda: fit(SparseMixedLogit({0: "normal"}, n_draws=20_000, criterion="cv"), data), 0.6
    )


def test_a_lognormal_taste_of_the_wrong_sign_is_named():
    with pytest.raises(ValueError, match=r"'x0' lognormal.*'negative-lognormal'"):
        fit(MixedLogit({0: "lognormal"}), make_choices([-1, 1], n_people=50, random_state=0))


def test_a_panel_sorted_by_wave_gives_the_fit_of_one_sorted_by_person():
    data = make_choices([-1, 1], np.eye(2), n_people=60, n_choices=5, random_state=0)
    X, y, situation, person = data
    by_wave = np.argsort(situation % 5, kind="stable")
    model = MixedLogit({0: "normal"}, n_draws=200, random_state=0)
    waves = fit(clone(model), [part[by_wave] for part in (X, y, situation % 5, person)])
    assert_allclose(waves.params_, fit(model, data).params_, rtol=1e-10)


def test_a_hundred_draws_on_the_electricity_panel_are_too_few():
    shared_path("data/choice/electricity_long.csv.gz")
    with pytest.warns(ConvergenceWarning, match="n_draws=100 is too few"):
        fit(MixedLogit(dict.fromkeys(range(6), "normal"), n_draws=100, random_state=0), electricity())
