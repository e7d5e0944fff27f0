import copy
import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from asv_bench.benchmarks.workloads.causal import confounded, friedman
from statblitz._runtime.context import native_context
from statblitz._statblitz import causal as core
from statblitz._statblitz import forest as forest_core
from statblitz.causal import BARTClassifier, BARTRegressor, CausalBART
from tests.causal.samples import parametric, share_covered
from tests.interruption import assert_interruptible

SHORT = {"n_estimators": 50, "n_chains": 1, "n_warmup": 300, "n_draws": 200, "thin": 2, "random_state": 0}
UNIT_NOISE = {
    "noise_df": 1e9,
    "noise_scale": 1.0,
    "probit": False,
    "offset": 0.0,
    "seed": 0,
    "leaf_sd": 0.7,
    "leaf_df": 0,
}
PRIOR = {"n_chains": 2, "n_warmup": 100, "thin": 5, "min_leaf_rows": 1, "base": 0.9, "power": 0.5}


def all_trees(X, rows, depth=0):
    """Each tree on these rows, as its leaves and its prior mass."""
    splits = 0.9 / (1 + depth) ** 0.5
    yield (rows,), 1 - splits
    for x in X.T:
        cuts = np.unique(x)[:-1]
        for cut in cuts:
            sides = tuple(r for r in rows if x[r] <= cut), tuple(r for r in rows if x[r] > cut)
            if all(sides):
                for (a, p), (b, q) in itertools.product(*(all_trees(X, side, depth + 1) for side in sides)):
                    yield a + b, splits * p * q / (X.shape[1] * len(cuts))


@pytest.mark.parametrize(("n_trees", "weights"), [(1, []), (2, []), (1, [0.2, 1, 3, 0.5, 2, 1])])
def test_the_chain_samples_the_enumerated_posterior(n_trees, weights, simd_level):
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [2, 1.0]])[: 7 - n_trees]
    y = np.array([-1.5, 0.5, 0.2, 2, -0.5, 2.5])[: len(X)]
    priors, noise = Counter(), np.diag(1 / np.array(weights or [1] * len(y)))
    for leaves, mass in all_trees(X, tuple(range(len(X)))):
        priors[tuple(sorted(leaves))] += mass
    masses, means = Counter(), 0
    for trees in itertools.product(priors, repeat=n_trees):
        members = np.array([np.isin(range(len(y)), leaf) for tree in trees for leaf in tree], float)
        total = 0.49 * members.T @ members + noise
        solved = np.linalg.solve(total, y)
        mass = (
            np.prod([priors[tree] for tree in trees]) * np.exp(-y @ solved / 2) / np.linalg.det(total) ** 0.5
        )
        masses[len(trees[0])] += mass
        means += mass * (y - noise @ solved)
    with native_context() as context:
        options = core.BartOptions(n_trees=n_trees, n_draws=50_000, **UNIT_NOISE, **PRIOR)
        drawn = core.sample_bart(X, y, np.array(weights), options, context).trees
        fits = core.sum_trees(drawn, X, 100_000, context)
    shares = np.bincount(np.diff(drawn["tree_starts"]), minlength=6) / (100_000 * n_trees)
    assert_allclose(shares, [masses[k] / masses.total() for k in range(1, 7)], atol=0.01)
    assert_allclose(fits.mean(axis=0), means / masses.total(), atol=0.015)


@pytest.mark.parametrize("offset", [-2.0, 0.3])
def test_probit_without_splits_has_the_posterior_of_quadrature(offset):
    y, grid = np.array([1, 1, 1, 0, 0.0]), np.linspace(-5, 5, 2001)
    density = (
        stats.norm.pdf(grid, 0, 0.7) * stats.norm.cdf(grid + offset) ** 3 * stats.norm.sf(grid + offset) ** 2
    )
    settings = UNIT_NOISE | PRIOR | {"n_trees": 1, "n_draws": 20_000, "probit": True, "offset": offset}
    with native_context() as context:
        values = core.sample_bart(np.zeros((5, 1)), y, [], core.BartOptions(**settings), context).trees[
            "leaf_values"
        ]
    moments = [np.average(grid**k, weights=density) for k in (1, 2)]
    assert_allclose([values.mean(), np.mean(values**2)], moments, atol=0.015)


def test_noise_without_trees_is_inverse_chi_squared():
    y = np.array([1, -2, 0.5])
    settings = UNIT_NOISE | PRIOR | {"n_trees": 1, "n_draws": 5000, "leaf_sd": 1e-6, "noise_df": 3}
    with native_context() as context:
        noise = core.sample_bart(
            np.zeros((3, 1)), y, [], core.BartOptions(**settings), context
        ).noise_sd.ravel()
    assert stats.kstest((3 + y @ y) / noise**2, stats.chi2(6).cdf).pvalue > 0.01


def test_a_learned_leaf_scale_gives_a_student_prior():
    settings = UNIT_NOISE | PRIOR | {"n_trees": 1, "n_draws": 5000, "leaf_df": 3, "noise_scale": 1e8}
    with native_context() as context:
        values = core.sample_bart(
            np.zeros((1, 1)), np.zeros(1), [], core.BartOptions(**settings), context
        ).trees["leaf_values"]
    assert stats.kstest(values / 0.7, stats.t(3).cdf).pvalue > 0.01


def test_friedman(simd_level):
    X, y, X_test, truth = friedman(n_rows=2500, n_test=500)
    model = BARTRegressor(**SHORT).fit(X, y)
    assert np.sqrt(np.mean((model.predict(X_test) - truth) ** 2)) < 0.65
    assert model.sigma_.mean() == pytest.approx(1, abs=0.1)
    assert model.feature_importances_[:5].sum() > 0.9
    outcomes = truth + np.random.default_rng(1).normal(size=500)
    assert 0.92 <= share_covered(model.predict_interval(X_test, noise=True), outcomes) <= 0.98


def test_gaps_and_text_are_used_and_routed_as_by_the_forests(simd_level):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"kind": rng.choice(["a", "b", "c", None], 700), "x": rng.choice([0, 1, 2, np.nan], 700)}
    )
    truth = 2.0 * (X.kind == "b") + 3 * X.x.isna() + (X.x == 2) - X.kind.isna()
    model = BARTRegressor(**SHORT).fit(X, truth + rng.normal(size=700) / 10)
    assert_allclose(model.predict(X), truth, atol=0.06)
    with native_context() as context:
        walked = forest_core.predict(model._trees, model._read(X), context)[:, 0] * 50
    assert_allclose(model._sums(model._read(X)).mean(axis=0), walked, atol=1e-12)


def test_probabilities_are_recovered():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 3))
    truth = stats.norm.cdf(3 * X[:, 0] - 2)
    model = BARTClassifier(**SHORT).fit(X, rng.random(3000) < truth)
    assert np.mean(np.abs(model.predict_proba(X)[:, 1] - truth)) < 0.04
    assert share_covered(model.predict_interval(X), truth) > 0.9


def test_chains_that_disagree_are_reported():
    X, y, _, _ = friedman(n_rows=2000)
    with pytest.warns(ConvergenceWarning, match="R-hat"):
        assert BARTRegressor(20, n_warmup=0, n_draws=20, thin=1, random_state=0).fit(X, y).rhat_ > 1.1


def test_effects():
    data = confounded()
    model = CausalBART(BARTRegressor(**SHORT), parametric()[1], random_state=0)
    model.fit(data.X, data.y, treatment=data.treated)
    assert share_covered(model.ate_.conf_int(), 1)
    assert np.sqrt(np.mean((model.predict(data.X_test) - data.effects) ** 2)) < 0.3
    assert_array_equal(model.predict_draws(data.X_test).mean(axis=0), model.predict(data.X_test))


def test_damage_oversize_and_ctrl_c():
    X, y, _, _ = friedman(n_rows=100)
    model = BARTRegressor(**SHORT).fit(X, y)
    with pytest.raises(MemoryError, match="Lower n_draws"):
        model.set_params(n_draws=10**9).fit(X, y)
    for name, value in {"features": 99, "thresholds": np.nan, "leaf_values": np.nan, "flags": 2}.items():
        damaged = copy.deepcopy(model)
        damaged._trees[name].flat[3] = value
        with pytest.raises(ValueError, match="damaged"):
            damaged.predict(X)
    assert_interruptible(lambda: BARTRegressor(n_warmup=10**9).fit(X, y))
