"""Data for causal inference."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from . import SHARED


class Study(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    treated: np.ndarray  # or arms, or doses
    X_test: np.ndarray
    effects: np.ndarray  # at X_test


class Encouragement(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    treated: np.ndarray
    instrument: np.ndarray
    X_test: np.ndarray
    effects: np.ndarray


def hinge(seed=0, scale=1, n_rows=20_000, n_features=20, n_test=5000):
    """The effect is max(x0, 0), and x1 raises both the outcome and the chance of treatment."""
    rng, n = np.random.default_rng(seed), int(n_rows * scale)
    X = rng.normal(size=(n + n_test, n_features))
    effects = np.maximum(X[:, 0], 0)
    treated = rng.random(len(X)) < 0.4 + 0.2 * (X[:, 1] > 0)
    y = effects * treated + X[:, 1] + np.minimum(X[:, 2], 0) + rng.normal(size=len(X))
    return Study(X[:n], y[:n], treated[:n], X[n:], effects[n:])


def _surfaces(seed, n, n_features):
    """Rows, an effect with a hinge and an interaction, and the outcome without treatment."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_features))
    effects = np.maximum(X[:, 0], 0) + (X[:, 3] > 0) * (X[:, 4] > 0)
    return rng, X, effects, X[:, 1] + np.minimum(X[:, 2], 0) + rng.normal(size=n)


def dosed(seed=0, scale=1, n_rows=20_000, n_features=20, n_test=5000):
    """x1 raises the outcome and the dose, and x2 the dose's spread."""
    n = int(n_rows * scale)
    rng, X, effects, base = _surfaces(seed, n + n_test, n_features)
    dose = X[:, 1] / 2 + rng.normal(size=len(X)) * np.where(X[:, 2] > 0, 0.7, 0.4)
    return Study(X[:n], (base + effects * dose)[:n], dose[:n], X[n:], effects[n:])


def three_arms(seed=0, scale=1, n_rows=20_000, n_features=20, n_test=5000):
    """The effects of the two arms depend on different columns, and x1 confounds them."""
    n = int(n_rows * scale)
    rng, X, first, base = _surfaces(seed, n + n_test, n_features)
    effects = np.c_[first, np.sin(2 * X[:, 2])]
    arm = np.argmax(rng.gumbel(size=(len(X), 3)) + np.outer(X[:, 1] > 0, [0, 0.5, -0.5]), axis=1)
    y = base + np.sum(effects * (arm[:, None] == [1, 2]), axis=1)
    return Study(X[:n], y[:n], arm[:n], X[n:], effects[n:])


def encouraged(seed=0, scale=1, n_rows=20_000, n_features=20, n_test=5000):
    """A hidden cause raises both the uptake and the outcome. The instrument moves about half of the rows."""
    n = int(n_rows * scale)
    rng, X, effects, base = _surfaces(seed, n + n_test, n_features)
    hidden, instrument = rng.normal(size=len(X)), rng.random(len(X)) < 0.4 + 0.2 * (X[:, 1] > 0)
    treated = hidden + instrument * (1.2 + 0.6 * (X[:, 2] > 0)) > 0.7
    y = base + hidden + effects * treated
    return Encouragement(X[:n], y[:n], treated[:n], instrument[:n], X[n:], effects[n:])


def sparse_confounders(seed=0, scale=1, n_rows=500, n_features=1000):
    """More columns than rows, of which five drive both the dose and the outcome. The effect is 1."""
    rng, n = np.random.default_rng(seed), int(n_rows * scale)
    X = rng.normal(size=(n, n_features))
    common = X[:, :5] @ (1 / np.arange(1, 6))
    dose = common + rng.normal(size=n)
    return Study(X, dose + common + rng.normal(size=n), dose, X[:1], np.ones(1))


def policy_scores(seed=0, scale=1, n_rows=40_000, n_features=5):
    """Noisy scores of an effect whose sign is an interaction: (X, scores, effects)."""
    rng, n = np.random.default_rng(seed), int(n_rows * scale)
    X = rng.normal(size=(n, n_features))
    effects = np.sign(X[:, 0] - 0.3) * np.sign(X[:, 1]) + X[:, 2] / 4
    return X, effects + 3 * rng.normal(size=n), effects


def confounded(seed=0, n_rows=1000, n_test=200):
    """Outcome and propensity are both nonlinear in five uniform columns. The average effect is 1."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, size=(n_rows + n_test, 5))
    effects = 2 * expit(4 * X[:, 0])
    treated = rng.random(len(X)) < expit(X[:, 1] + 1.5 * X[:, 2] ** 2 - 0.5)
    y = effects * treated + np.sin(2 * X[:, 1]) + 2 * X[:, 2] ** 2 + X[:, 3] + rng.normal(size=len(X))
    return Study(X[:n_rows], y[:n_rows], treated[:n_rows], X[n_rows:], effects[n_rows:])


def ihdp(seed=0, scale=1):
    """One of the ten replicates of Hill (2011): real covariates, simulated outcomes."""
    table = pd.read_csv(SHARED / "data/causal/ihdp_npci_1-10.csv.gz").query(f"replicate == {seed % 10 + 1}")
    X = table[[f"x{j}" for j in range(1, 26)]].to_numpy(np.float64)
    effects = (table.mu1 - table.mu0).to_numpy()
    return Study(X, table.y_factual.to_numpy(), table.treatment.to_numpy() == 1, X, effects)


def friedman(seed=0, scale=1, n_rows=5000, n_test=1000):
    """Friedman's function of ten columns with unit noise: (X, y, X_test, the function at X_test)."""
    rng, n = np.random.default_rng(seed), int(n_rows * scale)
    X = rng.random((n + n_test, 10))
    signal = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]
    return X[:n], signal[:n] + rng.normal(size=n), X[n:], signal[n:]


def wider_spread(seed=0, n_rows=4000, n_features=4, factor=2.0):
    """Treatment multiplies the noise in a subgroup: (X, y, treated, subgroup)."""
    rng = np.random.default_rng(seed)
    X, treated = rng.integers(3, size=(n_rows, n_features)), rng.random(n_rows) < 0.5
    subgroup = (X[:, 0] == 2) & (X[:, 1] != 1)
    y = X[:, 2] + rng.normal(size=n_rows) * np.where(subgroup & treated, factor, 1)
    return X, y, treated, subgroup


def linear_dag(seed=0, scale=1, n_rows=5000, n_variables=50, degree=3):
    """A linear normal model on a random graph: (data, edges), with edges[i, j] for i -> j."""
    rng, p = np.random.default_rng(seed), n_variables
    edges = np.triu(rng.random((p, p)) < degree / (p - 1), 1)
    weights = edges * rng.uniform(0.3, 0.8, (p, p)) * rng.choice([-1, 1], (p, p))
    order = rng.permutation(p)
    data = rng.normal(size=(int(n_rows * scale), p)) @ np.linalg.inv(np.eye(p) - weights)
    return data[:, order], edges[np.ix_(order, order)]
