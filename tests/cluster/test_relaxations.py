import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from statblitz._runtime.context import native_context
from statblitz.cluster import KMeans, SDPKMeans
from statblitz.cluster._semidefinite import partition_matrix, solve_sdp
from statblitz.datasets import make_stochastic_balls
from tests.interruption import assert_interruptible
from tests.oracles import kmeans as oracle


def conic_value(X, k, relaxation):
    Z = cp.Variable((len(X), len(X)), symmetric=True)
    cone = Z >> 0 if relaxation == "sdp" else cp.diag(Z)[:, None] >= Z
    objective = cp.Minimize(cp.sum(cp.multiply(oracle.squared_distances(X, X), Z)) / 2)
    return cp.Problem(objective, [cone, Z >= 0, cp.sum(Z, axis=1) == 1, cp.trace(Z) == k]).solve(cp.CLARABEL)


@pytest.mark.parametrize("relaxation", ["sdp", "lp"])
@pytest.mark.parametrize(("n", "d", "k"), [(20, 2, 2), (24, 5, 4), (25, 1, 3), (12, 30, 9), (4, 2, 3)])
def test_the_value_matches_a_conic_solver(relaxation, n, d, k):
    X = np.random.default_rng(n).normal(size=(n, d))
    model = SDPKMeans(k, relaxation=relaxation, tol=1e-6, max_iter=50_000, random_state=0).fit(X)
    value, Z = conic_value(X, k, relaxation), model.solution_
    assert model.lower_bound_ == pytest.approx(value, rel=1e-5)
    assert np.vdot(oracle.squared_distances(X, X), Z) / 2 == pytest.approx(value, rel=1e-5)
    assert_allclose(Z.sum(axis=1), 1)
    assert np.trace(Z) == pytest.approx(k)
    assert Z.min() > -1e-5
    assert model.inertia_ == pytest.approx(oracle.cost(X, model.labels_))


def test_the_bound_holds_when_stopped_early():
    X = np.random.default_rng(0).normal(size=(25, 4))
    value = conic_value(X, 3, "sdp")
    for max_iter in (1, 2, 5, 20):
        with pytest.warns(ConvergenceWarning, match="lower_bound_ is valid"):
            model = SDPKMeans(3, max_iter=max_iter, random_state=0).fit(X)
        assert 0 < model.lower_bound_ <= value
    assert model.lower_bound_ > 0.95 * value


@pytest.mark.parametrize("relaxation", ["sdp", "lp"])
def test_the_bound_is_below_the_best_partition(relaxation):
    every = list(oracle.partitions(7, 3))
    for seed in range(8):
        X = np.random.default_rng(seed).normal(size=(7, 3))
        model = SDPKMeans(3, relaxation=relaxation, n_init=1, random_state=0).fit(X)
        assert model.lower_bound_ <= min(oracle.cost(X, labels) for labels in every) * (1 + 1e-12)


THRESHOLDS = [(k, d, 2 * 2**0.5 * (1 + d**-0.5)) for k, d in [(3, 2), (5, 10)]]
THRESHOLDS += [(k, d, 2 + k**2 / d) for k, d in [(2, 6), (3, 30)]]


@pytest.mark.parametrize(("k", "d", "threshold"), THRESHOLDS)
def test_balls_are_recovered_above_the_thresholds(k, d, threshold):
    X, truth = make_stochastic_balls(240, d, n_clusters=k, separation=1.01 * threshold, random_state=0)
    model = SDPKMeans(k, random_state=0).fit(X)
    assert oracle.same_partition(model.labels_, truth)
    assert model.gap_ < 1e-4

    # The solver gets there by itself too, from a random partition.
    rng = np.random.default_rng(0)
    start = rng.permutation(truth)
    cost = oracle.squared_distances(X, X) / (2 * oracle.cost(X, start))
    with native_context(blas=True) as context:
        relaxed = solve_sdp(cost, start, k, 5000, 1e-6, rng, context)
    assert_allclose(relaxed.solution, partition_matrix(truth), atol=1e-5)


@pytest.mark.parametrize("relaxation", ["sdp", "lp"])
def test_the_relaxation_repairs_a_failed_start(relaxation):
    centers = [[1000 * group + 2.7 * ball, 0] for group in range(4) for ball in range(3)]
    X, truth = make_stochastic_balls(96, centers=centers, random_state=0)
    failures = 0
    for seed in range(12):
        if not oracle.same_partition(KMeans(12, tol=0, random_state=seed).fit_predict(X), truth):
            failures += 1
            model = SDPKMeans(12, relaxation=relaxation, n_init=1, random_state=seed).fit(X)
            assert oracle.same_partition(model.labels_, truth)
    assert failures > 0


@pytest.mark.parametrize(("offset", "factor"), [(1.7e9, 1), (0, 2.0**-600), (0, 2.0**600)])
def test_offsets_and_units_do_not_change_a_loose_relaxation(offset, factor):
    X = np.round(64 * np.random.default_rng(0).normal(size=(40, 3)))
    plain, moved = (SDPKMeans(3, random_state=0).fit(data) for data in (X, X * factor + offset))
    assert plain.n_iter_ > 0
    assert moved.gap_ == pytest.approx(plain.gap_, abs=1e-6)


@pytest.mark.parametrize("relaxation", ["sdp", "lp"])
def test_trivial_problems(relaxation):
    X = np.random.default_rng(0).normal(size=(6, 2))
    assert SDPKMeans(1, relaxation=relaxation).fit(X).lower_bound_ == pytest.approx(6 * X.var(axis=0).sum())
    assert SDPKMeans(6, relaxation=relaxation).fit(X).gap_ == 0
    with pytest.warns(ConvergenceWarning, match="distinct"):
        model = SDPKMeans(8, relaxation=relaxation).fit(X.repeat(3, axis=0))
    assert model.inertia_ == 0
    assert np.trace(model.solution_) == pytest.approx(8)


@pytest.mark.parametrize(("relaxation", "n"), [("sdp", 5001), ("lp", 201)])
def test_too_many_rows_are_refused(relaxation, n):
    with pytest.raises(ValueError, match=r"at most.*certify_kmeans"):
        SDPKMeans(2, relaxation=relaxation).fit(np.zeros((n, 1)))


def test_ctrl_c_stops_the_solver():
    X = np.random.default_rng(0).random((300, 2))
    assert_interruptible(lambda: SDPKMeans(8, tol=0, max_iter=10**9).fit(X), after=0.2)
