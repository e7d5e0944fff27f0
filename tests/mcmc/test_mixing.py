"""Targets on which a short random walk is wrong: several modes, heavy tails and slow directions."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from asv_bench.benchmarks.workloads.mcmc import compiled_gaussian, gaussian_precision
from statblitz.mcmc import metropolis_hastings

CENTERS = np.array([[9.0, 0, 0], [-6, 8, 0], [0, -14, 5]])
WIDTHS, SHARES = np.array([1, 0.3, 2]), np.array([0.2, 0.5, 0.3])


def mixture(centers, widths, shares):
    def log_density(points):
        squares = ((points[:, None] - centers) ** 2).sum(axis=2) / widths**2
        return np.logaddexp.reduce(np.log(shares / widths ** centers.shape[1]) - squares / 2, axis=1)

    return log_density


def shares_near(centers, result):
    nearest = ((result.draws[:, :, None] - centers) ** 2).sum(axis=3).argmin(axis=2)
    return np.bincount(nearest.ravel(), minlength=len(centers)) / nearest.size


@pytest.mark.parametrize("seed", range(3))
def test_modes_that_chains_start_in_get_their_mass(seed):
    density = mixture(CENTERS, WIDTHS, SHARES)
    result = metropolis_hastings(density, CENTERS[[0, 0, 1, 2]], vectorized=True, random_state=seed)
    assert_allclose(shares_near(CENTERS, result), SHARES, atol=0.04)


def test_langevin_chains_jump_between_modes():
    result = metropolis_hastings(
        lambda x: np.logaddexp(-((x[0] - 9) ** 2) / 2, np.log(3) - (x[0] + 9) ** 2 / 2),
        [[9.0], [-9.0]],
        proposal="langevin",
        gradient=lambda x: 9 * np.sign(x) - x,
        n_draws=3000,
        random_state=0,
    )
    assert (result.draws < 0).mean() == pytest.approx(0.75, abs=0.04)
    assert np.abs(result.draws).std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("centers", "start"),
    [([[20], [35]], [20]), ([[3] * 8, [-3] * 8], [3] * 8), ([[53] * 6, [47] * 6], [50] * 6)],
)
def test_a_single_start_finds_a_second_mode(centers, start):
    centers = np.array(centers, float)
    density = mixture(centers, np.ones(2), np.array([0.6, 0.4]))
    result = metropolis_hastings(density, start, vectorized=True, random_state=0)
    assert_allclose(shares_near(centers, result), [0.6, 0.4], atol=0.04)


def test_a_mode_that_no_chain_returns_to_is_not_forgotten():
    calls = []

    def density(points):  # warm-up sees two modes, and then one goes
        calls.append(0)
        depth = 0 if len(calls) < 680 else 1000
        return np.logaddexp(-((points[:, 0] - 30) ** 2), -((points[:, 0] + 30) ** 2) - depth)

    with pytest.warns(ConvergenceWarning, match="no chain has returned"):
        metropolis_hastings(density, [[30], [-30]], n_warmup=720, thin=1, vectorized=True, random_state=0)


def test_the_search_for_modes_bears_a_density_that_fails_far_out():
    result = metropolis_hastings(lambda x: 399 * math.log(x[0]) - x[0], [400.0], random_state=0)
    assert result.mean == pytest.approx(400, abs=4 * result.mcse[0])


def test_the_error_of_a_lognormal_mean_is_honest():
    def density(x):
        return -(math.log(x[0]) ** 2) / 3.38 - math.log(x[0]) if x[0] > 0 else -math.inf

    results = [metropolis_hastings(density, [1.0], random_state=seed) for seed in range(15)]
    errors = np.array([(result.mean[0] - math.exp(1.3**2 / 2)) / result.mcse[0] for result in results])
    assert np.sum(np.abs(errors) > 2) <= 2
    assert abs(errors.mean()) < 0.8


@pytest.mark.parametrize("n_draws", [999, 20_000])
def test_chains_run_on_until_the_summary_passes(n_draws):
    precision = gaussian_precision(scale=3)
    density = compiled_gaussian(precision)[0]
    result = metropolis_hastings(density, np.zeros(30), n_draws=n_draws, n_warmup=500, random_state=0)
    assert result.draws.shape == (4, n_draws, 30)
    assert result.thin > 1
    assert result.rhat.max() <= 1.01
    assert min(result.ess_bulk.min(), result.ess_tail.min()) >= 400
    assert_allclose(result.std**2, np.linalg.inv(precision).diagonal(), rtol=0.2)
    assert_allclose(result.log_density, -np.sum(result.draws @ precision * result.draws, axis=2) / 2)


def test_running_on_gives_the_draws_of_a_thinner_chain():
    precision = np.eye(2)
    settings = {"x0": [0, 0], "n_draws": 600, "covariance": 0.2, "adapt": False, "random_state": 0}
    result = metropolis_hastings(compiled_gaussian(precision)[0], **settings)
    fixed = metropolis_hastings(compiled_gaussian(precision)[0], **settings, thin=result.thin)
    assert_array_equal(result.draws, fixed.draws)
    with pytest.warns(ConvergenceWarning, match="at thin=1,"):
        metropolis_hastings(compiled_gaussian(precision)[0], **settings, thin=1)
    with pytest.warns(ConvergenceWarning, match="at thin=64,"):
        metropolis_hastings(compiled_gaussian(precision)[0], **settings | {"covariance": 1e-6})
