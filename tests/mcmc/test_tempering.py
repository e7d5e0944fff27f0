import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

from asv_bench.benchmarks.workloads.mcmc import compiled_gaussian
from statblitz.mcmc import parallel_tempering
from tests.interruption import assert_interruptible
from tests.mcmc.moments import assert_moments
from tests.mcmc.test_mixing import CENTERS, SHARES, WIDTHS, mixture, shares_near


def assert_evidence(result, expected):
    assert abs(result.log_evidence - expected) < 4 * result.log_evidence_mcse < 1


@pytest.mark.parametrize(
    ("centers", "widths", "shares", "starts"),
    [
        (CENTERS, WIDTHS, SHARES, [0]),
        ([[5] * 10, [-5] * 10], [1, 1], [0.3, 0.7], [0]),
        ([[1.7e9], [1.7e9 + 80]], [1, 1], [0.3, 0.7], [0]),
        ([[1e-8, 0], [0, 3e-8]], [1e-9, 1e-9], [0.3, 0.7], [0]),
        ([[5] * 6, [-3] * 6], [1, 0.2], [0.3, 0.7], [0, 0, 0, 1]),  # too narrow to be found
    ],
)
def test_each_mode_gets_its_mass(centers, widths, shares, starts):
    centers, widths, shares = (np.array(values, float) for values in (centers, widths, shares))
    density = mixture(centers, widths, shares)
    result = parallel_tempering(
        density,
        centers[starts].squeeze(0) if starts == [0] else centers[starts],
        vectorized=True,
        random_state=0,
    )
    assert_allclose(shares_near(centers, result), shares, atol=0.04)
    assert_evidence(result, centers.shape[1] / 2 * np.log(2 * np.pi))
    assert result.swap_rate.min() > 0.3
    assert_array_equal(result.betas[[0, -1]], [0, 1])


@pytest.mark.parametrize("has_prior", [False, True])
def test_a_narrow_mode_is_found_within_the_prior_or_the_scatter_of_the_starts(has_prior):
    centers, shares = np.array([[3.0] * 4, [-3] * 4]), np.array([0.3, 0.7])
    density, starts = (
        mixture(centers, np.array([1, 0.1]), shares),
        np.random.default_rng(0).normal(0, 5, (4, 4)),
    )
    prior = (lambda points: -(points**2).sum(axis=1) / 50) if has_prior else None
    x0 = centers[0] if has_prior else starts
    result = parallel_tempering(density, x0, prior=prior, n_draws=1000, vectorized=True, random_state=0)
    assert_allclose(shares_near(centers, result), shares, atol=0.05)


def likelihood(points):
    return -((points - [1, -2]) ** 2).sum(axis=1) / 2 - np.log(2 * np.pi)


@pytest.mark.parametrize(
    ("prior", "scale"),
    [
        (stats.norm(0, 3), 3),
        ([stats.norm(0, 3), stats.Normal(sigma=3)] if hasattr(stats, "Normal") else stats.norm(0, 3), 3),
        (stats.multivariate_normal([0, 0], 9), 3),
        (lambda points: 7 - (points**2).sum(axis=1) / 2e10, 1e5),
    ],
)
def test_the_evidence_of_a_conjugate_model(prior, scale):
    settings = {"n_draws": 1000, "n_warmup": 500, "vectorized": True, "random_state": 0}
    result, shrinkage = parallel_tempering(likelihood, [0, 0], prior=prior, **settings), 1 / (1 + scale**-2)
    assert_moments(result, shrinkage * np.array([1, -2]), shrinkage)
    assert_evidence(result, stats.norm(0, np.hypot(1, scale)).logpdf([1, -2]).sum())


def test_the_likelihood_is_asked_only_where_the_prior_has_mass_and_may_be_zero_there():
    asked = []

    def truncated(points):
        asked.append(np.abs(points - 0.5).max())
        return np.where(points[:, 0] < 0.25, np.log(points[:, 0]), -np.inf)

    result = parallel_tempering(truncated, [0.1], prior=stats.uniform(), vectorized=True, random_state=0)
    assert max(asked) <= 0.5
    assert_evidence(result, np.log(1 / 32))


def test_bounds_truncate_the_prior():
    result = parallel_tempering(
        lambda x: -x[:, 0], [1], prior=stats.norm(), bounds=(0, None), vectorized=True, random_state=0
    )
    assert_evidence(result, np.log(2) + 0.5 + special.log_ndtr(-1))


def test_the_form_of_the_density_and_the_threads_change_no_draw():
    compiled, settings = compiled_gaussian(np.eye(1))[0], {"x0": [0.5], "n_draws": 1000, "random_state": 0}
    expected = parallel_tempering(lambda x: -x @ x / 2, **settings).draws
    for n_jobs in (1, 3):
        assert_array_equal(parallel_tempering(compiled, n_jobs=n_jobs, **settings).draws, expected)


def test_a_ladder_that_replicas_cannot_climb_is_reported():
    with pytest.warns(ConvergenceWarning, match="round trip"):
        parallel_tempering(compiled_gaussian(np.eye(5))[0], np.zeros(5), n_temperatures=2, random_state=0)


@pytest.mark.parametrize(
    ("density", "settings", "message"),
    [
        (lambda x: -np.inf, {}, "outside the support"),
        (lambda x: -x @ x if x[0] < 1.5 else np.nan, {}, "returned NaN"),
        (lambda x: 0.0, {}, "improper"),
        (lambda x: -x @ x, {"prior": stats.uniform(5, 1)}, "outside the support"),
        (lambda x: -x @ x, {"prior": [stats.norm()] * 2}, "prior lists 2"),
        (lambda x: -x @ x, {"prior": lambda x: 0.0}, "prior is improper"),
        (lambda x: -x @ x, {"n_temperatures": 1}, "n_temperatures"),
    ],
)
def test_errors_name_their_cause(density, settings, message):
    with pytest.raises(ValueError, match=message):
        parallel_tempering(density, [1.0], random_state=0, **settings)


def test_ctrl_c_stops_compiled_ladders():
    assert_interruptible(lambda: parallel_tempering(compiled_gaussian(np.eye(2))[0], [0, 0], thin=10**9))
