"""Kernel ridge regression, against scikit-learn and the closed forms."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import kernel_ridge
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold

from statblitz.kernels import KernelRidge, KernelRidgeCV
from statblitz.kernels._ridge import held_out


def sample(n, d=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, -1] + 0.1 * rng.normal(size=n), rng.integers(0, 4, n)


@pytest.mark.parametrize("solver", ["dense", "matrix_free"])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian", "poly", "cosine"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_it_is_scikit_learns(solver, kernel, is_sparse):
    X, y, weights = sample(300, 80 if is_sparse else 4)
    X = sp.csr_matrix(X * (np.abs(X) > 1.8)) if is_sparse else X
    Y, options = (
        np.column_stack([y, 1e6 * y[::-1], y**2]),
        {"alpha": np.array([0.1, 0.1, 3]), "kernel": kernel},
    )
    found = KernelRidge(solver=solver, tol=1e-9, **options).fit(X, Y, weights)
    expected = kernel_ridge.KernelRidge(**options).fit(X, Y, weights)
    assert_allclose(found.predict(X[:50]) / [1, 1e6, 1], expected.predict(X[:50]) / [1, 1e6, 1], atol=1e-5)
    assert_allclose(found.dual_coef_ / [1, 1e6, 1], expected.dual_coef_ / [1, 1e6, 1], atol=1e-4)


@pytest.mark.parametrize("kernel", ["sigmoid", "chi2", "precomputed", lambda a, b: np.minimum(a, b).sum()])
def test_other_kernels_are_stored(kernel):
    X, y, _ = sample(40)
    X = rbf_kernel(X) if kernel == "precomputed" else np.abs(X)
    options = {"kernel": kernel, "gamma": 0.3}
    assert_allclose(
        KernelRidge(**options).fit(X, y).predict(X), kernel_ridge.KernelRidge(**options).fit(X, y).predict(X)
    )
    with pytest.raises(ValueError, match="positive definite"):
        KernelRidge(solver="matrix_free", **options).fit(X, y)


def test_no_penalty_and_repeated_rows_give_the_least_squares_fit():
    X, y, _ = sample(30)
    model = KernelRidge(0, kernel="rbf", gamma=2).fit(np.vstack([X, X]), np.r_[y - 1, y + 1])
    assert_allclose(model.predict(X), y, atol=1e-8)


@pytest.mark.parametrize(("alpha", "solver"), [(0.1, "matrix_free"), (1e-8, "dense")])
def test_the_default_is_exact_however_hard_the_system(alpha, solver):
    X, y, _ = sample(2100)
    model, K = KernelRidge(alpha, kernel="rbf", gamma=0.5).fit(X, y), rbf_kernel(X, gamma=0.5)
    assert model.solver_ == solver
    assert_allclose(K @ model.dual_coef_ + alpha * model.dual_coef_, y, atol=1e-4)
    if solver == "dense":
        with pytest.warns(ConvergenceWarning, match="Raise alpha"):
            model.set_params(solver="matrix_free", max_iter=2).fit(X, y)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_landmarks_give_the_best_model_in_their_span(dtype):
    X, y, weights = sample(4000)
    X = X.astype(dtype)
    model = KernelRidge(0.5, kernel="rbf", solver="landmark", n_landmarks=40, tol=1e-9, random_state=0)
    C, rows = model.fit(X, y, weights).X_fit_, X.astype(float)
    K = rbf_kernel(rows, C)
    expected = np.linalg.solve(K.T * weights @ K + 0.5 * rbf_kernel(C), K.T @ (weights * y))
    assert_allclose(model.predict(X), K @ expected, atol=1e-6)
    assert model.n_iter_ < 25
    assert_allclose(model.fit(X, np.c_[y, -y], weights).predict(X)[:, 1], -K @ expected, atol=1e-6)


@pytest.mark.parametrize("grouped", [False, True])
def test_the_held_out_errors_are_those_of_refits(grouped):
    X, y, weights = sample(30)
    weights, groups = weights + 1.0, np.arange(30) // 3 if grouped else None
    model = KernelRidgeCV([0.01, 1], kernel="rbf", gammas=[0.1, 0.5]).fit(X, y, weights, groups=groups)
    centered, rows = y - np.average(y, weights=weights), np.arange(30)
    folds = list(GroupKFold(5).split(X, y, groups)) if grouped else [(np.delete(rows, i), [i]) for i in rows]
    for (g, a), found in np.ndenumerate(model.mse_path_):
        plain = kernel_ridge.KernelRidge(model.alphas_[a], kernel="rbf", gamma=model.gammas_[g])
        errors = [
            weights[b] @ (centered[b] - plain.fit(X[t], centered[t], weights[t]).predict(X[b])) ** 2
            for t, b in folds
        ]
        assert found == pytest.approx(sum(errors) / weights.sum(), 1e-6)
    best = kernel_ridge.KernelRidge(model.alpha_, kernel="rbf", gamma=model.gamma_).fit(X, centered, weights)
    assert_allclose(model.predict(X), best.predict(X) + model.intercept_)


@pytest.mark.parametrize("n", [400, 1600])
def test_the_search_finds_a_narrow_kernel_on_a_raw_frame(n):
    def draw(seed):
        x, z, noise = np.random.default_rng(seed).normal(size=(3, n))
        frame = pd.DataFrame({"income": 5e4 + 1e4 * x, "site": np.where(z > 0, "a", "b")})
        return frame, 100 + np.sin(5 * x) * np.sign(z) + noise / 10

    model = KernelRidgeCV().fit(*draw(0))
    assert model.score(*draw(1)) > 0.93
    assert model.gammas_[0] < model.gamma_ < model.gammas_[-1]


@pytest.mark.parametrize(("n", "groups"), [(600, None), (1200, None), (1200, np.arange(1200) // 2)])
def test_the_search_finds_detail_that_is_noise_to_wide_kernels_and_to_landmarks(n, groups, monkeypatch):
    for name, value in {"_MOST_EXACT": 600, "_N_LANDMARKS": 100, "_PATCH_ROWS": 300}.items():
        monkeypatch.setattr(held_out, name, value)
    X = np.random.default_rng(0).uniform(-1, 1, (2 * n, 2))
    y = np.sin(16 * X).prod(axis=1)
    assert KernelRidgeCV().fit(X[:n], y[:n], groups=groups).score(X[n:], y[n:]) > 0.8
