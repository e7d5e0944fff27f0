import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats
from sklearn.exceptions import ConvergenceWarning

from statblitz._torch.backend import Backend
from statblitz._torch.layers import planar, planar_inverse
from statblitz.neural import VariationalInference, prior_sensitivity
from statblitz.neural._elbo import elbo_loss
from statblitz.neural._families import Gaussian, Mixture
from statblitz.neural._importance import pareto_shape

# Linear regression with prior N(0, I) and unit noise.
rng = np.random.default_rng(0)
A = rng.normal(size=(20, 3)) + 0.7 * rng.normal(size=(20, 1))
b = A @ [1, -2, 0.5] + rng.normal(size=20)
PRECISION = np.eye(3) + A.T @ A
COVARIANCE = np.linalg.inv(PRECISION)
MEAN = COVARIANCE @ A.T @ b
EVIDENCE = stats.multivariate_normal(cov=np.eye(20) + A @ A.T).logpdf(b)


def conjugate(z):
    residuals = torch.tensor(b) - z @ torch.tensor(A).T
    return -(z.square().sum(1) + residuals.square().sum(1) + 23 * np.log(2 * np.pi)) / 2


def two_modes(z):
    """Normalised, with 30% of the mass on the left."""
    centres, shares = torch.tensor([[-2.0, 0], [2, 0]]), torch.tensor([0.3, 0.7])
    return (torch.distributions.Normal(centres, 0.6).log_prob(z[:, None]).sum(2) + shares.log()).logsumexp(1)


def fit(density, start, family="full", n_steps=300, **params):
    return VariationalInference(family, n_steps=n_steps, random_state=0, **params).fit(density, start)


def kl_from_posterior(mean, covariance):
    ratio, gap = PRECISION @ covariance, mean - MEAN
    return (np.trace(ratio) + gap @ PRECISION @ gap - 3 - np.linalg.slogdet(ratio)[1]) / 2


@pytest.mark.parametrize("gradient", ["reparametrized", "score"])
def test_conjugate_posterior_and_evidence(gradient):
    q = fit(conjugate, np.zeros(3), gradient=gradient, n_steps=600)
    assert_allclose(q.mean_, MEAN, atol=1e-3)
    assert_allclose(q.covariance_, COVARIANCE, atol=1e-3)
    evidence = q.evidence(conjugate)
    assert_allclose([evidence.estimate, evidence.elbo, q.elbo_], EVIDENCE, atol=1e-3)
    draws = q.sample(20_000, random_state=0)
    assert_allclose(np.cov(draws.T), COVARIANCE, atol=0.004)
    assert_allclose(q.score_samples(draws), stats.multivariate_normal(q.mean_, q.covariance_).logpdf(draws))


@pytest.mark.filterwarnings("ignore:The importance weights")
def test_mean_field_has_the_conditional_variances_and_elbo_plus_kl_is_the_evidence():
    q = fit(conjugate, np.zeros(3), "diagonal")
    assert_allclose(q.std_, np.diag(PRECISION) ** -0.5, rtol=0.03)
    kl, evidence = kl_from_posterior(q.mean_, q.covariance_), q.evidence(conjugate, n_draws=100_000)
    assert kl > 0.1
    assert evidence.elbo + kl == pytest.approx(EVIDENCE, abs=0.01)
    assert evidence.kl_divergence == pytest.approx(kl, abs=0.05)
    variance = q.gradient_variance(conjugate)
    assert variance.score > 1.5 * variance.reparametrized > 0


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (1, 1.7e9), ([1e-4, 1, 1e4], 100)])
def test_location_and_units_do_not_matter(unit, offset):
    q = fit(lambda z: conjugate((z - offset) / torch.tensor(unit, dtype=z.dtype)), np.zeros(3), n_steps=150)
    assert_allclose((q.mean_ - offset) / unit, MEAN, atol=0.01)
    assert_allclose(q.std_ / unit, np.diag(COVARIANCE) ** 0.5, rtol=0.02)


@pytest.mark.parametrize("score", [False, True])
@pytest.mark.parametrize("mixed", [False, True])
def test_gradient_estimators_are_unbiased(score, mixed):
    backend, family = Backend("cpu", 0, double=True), Gaussian(torch.ones(1).double(), full=False)
    if mixed:
        family = Mixture(family)
        family.grow(-torch.ones(1).double() / 2)
    parameters, grid = list(family.parameters()), torch.linspace(-9, 9, 2001).double()[:, None]

    def target(z):
        return -2 * z[:, 0].cosh().log()

    def slope(loss):
        return torch.cat(torch.autograd.grad(loss, parameters))

    log_q = family.log_density(grid)
    exact = slope(torch.trapezoid(log_q.exp() * (log_q - target(grid)), grid[:, 0]))
    draws = torch.stack([slope(elbo_loss(family, target, 4, score, backend)) for _ in range(400)])
    assert ((draws.mean(0) - exact).abs() < 4 * draws.std(0) / 20).all()


def test_planar_maps_are_invertible_and_match_autograd():
    for packed, z in zip(1.5 * torch.randn(30, 7).double(), torch.randn(30, 3).double(), strict=True):
        image, volume = planar(z, packed)
        sign, expected = torch.linalg.slogdet(torch.func.jacrev(lambda z, p: planar(z, p)[0])(z, packed))
        assert sign == 1
        assert_allclose(volume, expected, atol=1e-9)
        assert_allclose(np.r_[planar_inverse(image, packed)], np.r_[z, volume], atol=1e-7)
    assert torch.autograd.gradcheck(planar_inverse, (z.requires_grad_(), packed.clone().requires_grad_()))


@pytest.mark.parametrize(("family", "n_steps"), [("planar", 800), ("mixture", 300)])
def test_richer_families_beat_the_gaussian_on_two_modes(family, n_steps):
    gaussian, q = fit(two_modes, [1, 0]), fit(two_modes, [1, 0], family, n_steps, n_flows=4, n_components=2)
    assert gaussian.elbo_ == pytest.approx(np.log(0.7), abs=0.02)
    assert q.elbo_ > -0.1
    assert q.evidence(two_modes).estimate == pytest.approx(0, abs=0.03)
    assert (q.sample(5000, random_state=0)[:, 0] < 0).mean() == pytest.approx(0.3, abs=0.06)
    grid = np.mgrid[-7:7:0.04, -5:5:0.04].reshape(2, -1).T
    masses = np.exp(pickle.loads(pickle.dumps(q)).score_samples(grid)) * 0.04**2
    assert masses.sum() == pytest.approx(1, abs=0.005)
    assert_allclose(masses @ grid, q.mean_, atol=0.05)


@pytest.mark.parametrize(("size", "gradient"), [(1, "reparametrized"), (8, "reparametrized"), (2, "score")])
def test_the_evidence_counts_the_modes_that_q_lacks(size, gradient):
    centres = 50 + torch.tensor([[0.0], [9], [-12]]) * torch.ones(size).double()
    widths, shares = torch.tensor([[1], [1.3], [1.1]]), torch.tensor([0.2, 0.5, 0.3])

    def density(z):
        logs = (
            torch.distributions.Normal(centres, widths).log_prob(z[:, None]).sum(2) + shares.log()
        ).logsumexp(1)
        return logs.detach() if gradient == "score" else logs

    evidence = fit(density, np.full(size, 50.0), n_steps=60, gradient=gradient).evidence(density)
    assert abs(evidence.estimate) < 4 * evidence.stderr < 0.1
    assert evidence.kl_divergence == pytest.approx(-np.log(0.2), abs=0.06)


def test_the_evidence_counts_tails_that_q_lacks():
    def density(z):
        return torch.distributions.StudentT(4).log_prob(z).sum(1)

    evidence = fit(density, np.zeros(3), n_steps=60).evidence(density)
    assert abs(evidence.estimate) < 3 * evidence.stderr < 0.03


@pytest.mark.parametrize(("degrees", "size"), [(1, 5), (3, 20)])
def test_the_evidence_counts_heavy_tails_in_every_coordinate(degrees, size):
    def density(z):
        return torch.distributions.StudentT(degrees).log_prob(z).sum(1)

    evidence = fit(density, np.zeros(size), n_steps=150).evidence(density)
    assert abs(evidence.estimate) < 3 * evidence.stderr < 0.15


@pytest.mark.parametrize("shape", [-0.3, 0.3, 0.9])
def test_pareto_shape(shape):
    weights = stats.genpareto(shape).rvs(400_000, random_state=0)
    assert pareto_shape(weights) == pytest.approx(shape, abs=0.1)


def test_a_narrow_approximation_is_flagged():
    def ridge(z):
        return -(z[:, 0] ** 2 + 400 * (z[:, 0] - z[:, 1]) ** 2) / 2

    with pytest.warns(ConvergenceWarning, match="heavy tail"):
        assert np.isnan(fit(ridge, [0, 0], "diagonal").evidence(ridge).stderr)


def test_an_unfinished_or_improper_fit_warns():
    with pytest.warns(ConvergenceWarning, match="not at a maximum"):
        fit(conjugate, np.zeros(3), gradient="score", n_steps=10)
    with pytest.warns(ConvergenceWarning, match="proper"):
        fit(lambda z: 0 * z.sum(1), [0], n_steps=10)


@pytest.mark.parametrize(
    ("density", "error", "message"),
    [
        (lambda z: z.log().sum(1), FloatingPointError, "log or logit"),
        (lambda z: -z.square().sum(), ValueError, "torch.vmap"),
        (lambda z: -z.detach().square().sum(1), ValueError, "gradient='score'"),
        (
            lambda z: torch.where(z > 0, -z.sqrt(), z).sum(1),
            FloatingPointError,
            "gradient that is not finite",
        ),
        (None, TypeError, "must be a function"),
    ],
)
def test_bad_densities_are_explained(density, error, message):
    with pytest.raises(error, match=message):
        fit(density, [0.0, 0.0])


def test_bad_parameters_are_named():
    for name in VariationalInference().get_params():
        with pytest.raises((TypeError, ValueError), match=name):
            VariationalInference(**{name: "nonsense"}).fit(conjugate, np.zeros(3))


def test_a_seed_repeats_a_fit_also_without_grad_mode():
    with torch.no_grad():
        first = fit(conjugate, np.zeros(3), "diagonal", 60)
    assert_array_equal(first.elbo_curve_, fit(conjugate, np.zeros(3), "diagonal", 60).elbo_curve_)


GRID = np.linspace(-12, 12, 4001)
LOG_P, LOG_Q = stats.norm.logpdf(GRID), stats.t(3, loc=2).logpdf(GRID)


def grid_posterior(epsilon):
    masses = stats.norm.pdf(1.5, GRID, 0.8) * ((1 - epsilon) * np.exp(LOG_P) + epsilon * np.exp(LOG_Q))
    return masses / masses.sum()


@pytest.mark.parametrize("epsilon", [0, 0.1, 0.5, 0.95, 1])
def test_sensitivity_matches_finite_differences(epsilon):
    g, weights = np.c_[GRID, GRID**2], grid_posterior(epsilon)
    result = prior_sensitivity(g, LOG_P, LOG_Q, epsilon=epsilon, sample_weight=weights)
    differences = (grid_posterior(epsilon + 1e-6) - grid_posterior(epsilon - 1e-6)) @ g / 2e-6
    assert_allclose(result.derivative, differences, rtol=1e-6)
    factor = max(1 / epsilon, 1 / (1 - epsilon)) if 0 < epsilon < 1 else np.inf
    assert_allclose(result.bound, factor * (weights @ np.abs(g - weights @ g)))
    assert (np.abs(result.derivative) < result.bound).all()


def test_sensitivity_intervals_cover():
    rng, weights = np.random.default_rng(0), grid_posterior(0.2)
    exact = prior_sensitivity(GRID, LOG_P, LOG_Q, epsilon=0.2, sample_weight=weights).derivative
    samples = rng.choice(len(GRID), (400, 10_000), p=weights)
    results = [prior_sensitivity(GRID[i] + 1.7e9, LOG_P[i], LOG_Q[i], epsilon=0.2) for i in samples]
    assert 0.92 < np.mean([abs(r.derivative - exact) < 1.96 * r.stderr for r in results]) < 0.98


def test_sensitivity_with_zero_or_remote_densities():
    assert prior_sensitivity([0, 1], [0, -np.inf], [-np.inf, 0], epsilon=0.5).derivative == 1
    with pytest.raises(ValueError, match="no density at draw 1"):
        prior_sensitivity([0, 1], [0, -np.inf], [0, 0])
    draws = np.random.default_rng(0).normal(size=1000)
    with pytest.warns(ConvergenceWarning, match="One draw"):
        prior_sensitivity(draws, stats.norm.logpdf(draws), stats.norm.logpdf(draws, 4, 0.3) + 5)


def test_the_error_of_a_sensitivity_allows_for_a_markov_chain():
    chains = signal.lfilter([0.19**0.5], [1, -0.9], np.random.default_rng(0).normal(size=(200, 3000)))
    results = [prior_sensitivity(z, stats.norm.logpdf(z), stats.norm.logpdf(z, 0.3)) for z in chains]
    assert np.mean([r.stderr for r in results]) == pytest.approx(
        np.std([r.derivative for r in results]), rel=0.15
    )
