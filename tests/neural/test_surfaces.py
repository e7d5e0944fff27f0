import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from torch import nn

from statblitz.neural import LossSurface, MultilayerRegressor

rng = np.random.default_rng(0)
X, y = rng.normal(size=(40, 5)), rng.normal(size=40)


@pytest.fixture
def surface():
    return LossSurface(nn.Sequential(nn.Linear(5, 12), nn.Tanh(), nn.Linear(12, 1)), X, y, alpha=0.01)


def test_derivatives_match_numpy_and_finite_differences(surface):
    def loss(point):
        first, bias, last, offset = np.split(point, [60, 72, 84])
        residuals = np.tanh(X @ first.reshape(12, 5).T + bias) @ last + offset - y
        return np.mean(residuals**2) / 2 + 0.005 * point @ point

    point, v = np.random.default_rng(1).normal(size=(2, 85))
    ends = point + 1e-6 * v, point - 1e-6 * v
    assert surface.value(point) == pytest.approx(loss(point))
    assert surface.gradient(point) @ v == pytest.approx((loss(ends[0]) - loss(ends[1])) / 2e-6)
    expected = (surface.gradient(ends[0]) - surface.gradient(ends[1])) / 2e-6
    assert_allclose(surface.hessian_vector_product(v, point), expected, atol=1e-7)
    assert_allclose(surface.hessian(point) @ v, expected, atol=1e-7)


def test_lanczos_matches_the_dense_hessian(surface):
    dense = surface.hessian()
    values, ends = np.linalg.eigvalsh(dense), surface.extreme_eigenvalues(random_state=0)
    assert values[0] < 0
    assert_allclose([ends.smallest, ends.largest], values[[0, -1]], rtol=1e-8)
    assert_allclose(dense @ ends.smallest_vector, ends.smallest * ends.smallest_vector, atol=1e-5)
    spectrum, grid = surface.spectral_density(n_probes=40, random_state=0), np.linspace(-2, 5, 700)
    exact = np.exp(-((grid[:, None] - values) ** 2) / 0.02).mean(axis=1) / np.sqrt(0.02 * np.pi)
    assert np.abs(spectrum.density(grid, 0.1) - exact).sum() * 0.01 < 0.06
    assert spectrum.weights.sum() == pytest.approx(1)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        surface.extreme_eigenvalues(max_iter=3)


def test_a_flat_surface_and_a_loss_of_ones_own():
    flat = LossSurface(nn.Linear(5, 1, bias=False), 0 * X, y).extreme_eigenvalues()
    assert flat.smallest == flat.largest == 0
    network = nn.Linear(5, 2, bias=False)
    softmax = LossSurface(network, X, (y > 0) + 0, loss=nn.functional.cross_entropy)
    assert_allclose(softmax.hessian(np.zeros(10)), np.kron([[1, -1], [-1, 1]], X.T @ X / 160), atol=1e-12)
    with pytest.raises(ValueError, match=r"gives shape \(40, 2\), but y has \(40,\)"):
        LossSurface(network, X, y)
    with pytest.raises(ValueError, match="up to 1000 parameters"):
        LossSurface(nn.Sequential(nn.Linear(5, 200), nn.Linear(200, 1)), X, y).critical_points()


def test_critical_points_of_a_linear_autoencoder_are_its_principal_axes():
    """With one hidden unit, axis k (from 0) is critical with index k, and flat along a change of scale."""
    network = nn.Sequential(nn.Linear(3, 1, bias=False), nn.Linear(1, 3, bias=False))
    variances = np.array([3.0, 2.0, 1.0])
    rows = np.diag(np.sqrt(3 * variances))
    found = LossSurface(network, rows, rows).critical_points(100, random_state=0)
    kinds = set(zip(found.losses.round(8), found.index, found.nullity, strict=True))
    assert kinds == {(1.5, 0, 1), (2.0, 1, 1), (2.5, 2, 1), (3.0, 3, 0)}


def test_found_points_are_critical_and_distinct():
    network = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1))
    surface = LossSurface(network, X[:, :2], np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1], alpha=0.001)
    found = surface.critical_points(20, random_state=0)
    assert len(np.unique(found.points.round(3), axis=0)) == len(found.points) > 3
    for point, index in zip(found.points, found.index, strict=True):
        assert np.abs(surface.gradient(point)).max() < 1e-10
        assert (np.linalg.eigvalsh(surface.hessian(point)) < 0).sum() == index


def test_every_critical_point_of_one_unit_is_found():
    """By Morse theory, a loss that grows without end has one more point of even index than of odd."""
    network = nn.Sequential(nn.Linear(1, 1), nn.Tanh(), nn.Linear(1, 1))
    surface = LossSurface(network, X[:, :1], np.sin(3 * X[:, 0]), alpha=0.003)
    found, minima = (surface.critical_points(150, max_index=k, random_state=0) for k in (None, 0))
    assert found.n_failed == minima.n_failed == 0
    assert not minima.index.any()
    saddles = found.index[found.index > 0]
    assert len(saddles) > 2
    assert len(minima.index) + np.sum((-1) ** saddles) == 1


def test_searches_converge_at_200_parameters():
    network = nn.Sequential(nn.Linear(18, 10), nn.Tanh(), nn.Linear(10, 1))
    rows = np.random.default_rng(0).normal(size=(30, 18))
    surface = LossSurface(network, rows, rows[:, 0] * rows[:, 1], alpha=0.01)
    found = surface.critical_points(4, random_state=0)
    assert (len(surface.point), found.n_failed) == (201, 0)
    assert found.index.any()
    assert max(np.abs(surface.gradient(point)).max() for point in found.points) < 1e-10


def test_a_regressor_without_hidden_layers_is_ridge():
    Y = np.c_[X @ np.arange(5) + y, 1e6 * y]
    model = MultilayerRegressor((), alpha=0.5, n_epochs=400, learning_rate=0.03, random_state=0).fit(X, Y)
    Z = (X - X.mean(0)) / X.std(0)
    expected = Z @ np.linalg.solve(Z.T @ Z + 20 * np.eye(5), Z.T @ (Y - Y.mean(0))) + Y.mean(0)
    assert_allclose(model.predict(X) / Y.std(0), expected / Y.std(0), atol=1e-4)
    assert np.abs(model.loss_surface(X, Y).gradient()).max() < 1e-4


@pytest.mark.parametrize("hidden", [(16,), (10, 10)])
def test_over_parameterised_networks_reach_zero_error(hidden):
    model = MultilayerRegressor(hidden, dropout_noise=0.3, n_epochs=800, learning_rate=0.02, random_state=0)
    condition, surface = model.fit(X, y).rank_condition(X, y), model.loss_surface(X, y)
    assert condition.holds
    assert condition.margin > 0
    assert condition.error <= condition.error_bound
    assert condition.error == pytest.approx(2 * surface.value())
    assert condition.error < 1e-4
    assert minimize(surface.value, surface.point, jac=surface.gradient, tol=1e-9).fun < 1e-12
    with pytest.raises(ValueError, match="training rows"):
        model.rank_condition(X[::-1], y[::-1])


def test_the_rank_is_that_of_the_jacobian_and_noise_restores_it():
    twice = np.r_[X[:20], X[:20]]
    plain, noisy, narrow = (
        MultilayerRegressor([width], dropout_noise=noise, n_epochs=20, random_state=0).fit(twice, y)
        for width, noise in [(16, 0), (16, 0.1), (3, 0.1)]
    )
    network, rows = plain.network_, torch.tensor((twice - twice.mean(0)) / twice.std(0)).float()
    slopes = [torch.autograd.grad(network(row)[0], network[0].parameters()) for row in rows]
    jacobian = torch.stack([torch.cat([w.ravel(), b]) for w, b in slopes])
    conditions = [model.rank_condition(twice, y) for model in (plain, noisy, narrow)]
    assert_array_equal([c.rank for c in conditions], [torch.linalg.matrix_rank(jacobian), 40, 18])
    assert [c.holds for c in conditions] == [False, True, False]
    assert conditions[0].error_bound == np.inf
