"""Learning Potts models and general Markov random fields."""

import itertools

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning

from asv_bench.benchmarks.workloads.graphical import planted
from statblitz import graphical
from statblitz._runtime.context import native_context
from statblitz.graphical import JunctionTree, MarkovRandomField, PottsModel, grid_edges
from statblitz.graphical._neighborhoods import NeighborhoodLasso
from tests.oracles import graphical as oracle

rng = np.random.default_rng(0)
COUNTS, SCOPES = [2, 3, 2, 4, 2], [(0, 1, 2), (2, 1, 4), (3, 0), (3, 4)]
FIELD = MarkovRandomField(COUNTS, [(s, rng.normal(0, 0.4, np.take(COUNTS, s))) for s in SCOPES], log=True)
EDGES = grid_edges(2, 3)
POTTS = PottsModel(rng.normal(0, 0.5, (6, 3)), EDGES, rng.normal(0.5, 0.5, 7))


def joint(model):
    weights = oracle.weights(model)
    return weights / weights.sum()


def draws(model, n):
    table = joint(model)
    cells = np.random.default_rng(1).choice(table.size, n, p=table.ravel())
    return np.column_stack(np.unravel_index(cells, table.shape))


def frequencies(samples, shape):
    return np.bincount(np.ravel_multi_index(samples.T, shape), minlength=np.prod(shape)).reshape(shape) / len(
        samples
    )


def indicators(counts, scopes):
    """Of each entry of each table, at every state of the model."""
    grid = np.indices(counts)
    cells = [(s, cell) for s in scopes for cell in np.ndindex(*np.take(counts, s))]
    return np.stack(
        [np.all([grid[v] == a for v, a in zip(*pair, strict=True)], axis=0) for pair in cells], -1
    )


def potts_statistics(tied):
    grid, fields = np.indices([3] * 6), indicators([3] * 6, [(v,) for v in range(6)])
    same = np.stack([grid[i] == grid[j] for i, j in EDGES], -1)
    if tied:
        fields, same = fields.reshape(*[3] * 6, 6, 3).sum(-2), same.sum(-1, keepdims=True)
    return np.concatenate([fields, same], -1)


def brute_force(statistics, samples, pseudo):
    """The fitted distribution, from a likelihood that is written over every state of the model."""
    shape = statistics.shape[:-1]
    seen, axes = frequencies(samples, shape), range(len(shape)) if pseudo else [tuple(range(len(shape)))]

    def loss(theta):
        logs = [special.log_softmax(statistics @ theta, axis) for axis in axes]
        slopes = sum(
            np.exp(x) * seen.sum(axis, keepdims=True) - seen for x, axis in zip(logs, axes, strict=True)
        )
        return -np.sum(seen * logs), np.tensordot(slopes, statistics, len(shape))

    theta = optimize.minimize(loss, np.zeros(statistics.shape[-1]), jac=True, tol=1e-9).x
    return special.softmax(statistics @ theta)


@pytest.mark.parametrize("pseudo", [True, False])
def test_tables_match_brute_force(pseudo):
    samples, fit = (
        draws(FIELD, 700),
        graphical.mrf_pseudo_likelihood if pseudo else graphical.mrf_maximum_likelihood,
    )
    expected = brute_force(indicators(COUNTS, SCOPES) * 1.0, samples, pseudo)
    assert_allclose(joint(fit(samples, SCOPES, prior_scale=None)), expected, rtol=2e-3)


@pytest.mark.parametrize(("pseudo", "tied"), list(itertools.product([True, False], repeat=2)))
def test_potts_models_match_brute_force(pseudo, tied):
    fit = graphical.potts_pseudo_likelihood if pseudo else graphical.potts_maximum_likelihood
    samples = draws(POTTS, 300)
    expected = brute_force(potts_statistics(tied) * 1.0, samples, pseudo)
    assert_allclose(joint(fit(samples, EDGES, tied=tied, prior_scale=None)), expected, rtol=3e-3)


def test_the_prior_is_normal_on_the_coupling():
    samples, n = [[0, 0], [1, 1], [2, 2]], 3
    expected = optimize.brentq(lambda J: n * (1 - special.expit(J - np.log(2))) - J / 1.5**2, 0, 9)
    assert_allclose(graphical.potts_maximum_likelihood(samples, prior_scale=1.5).couplings, expected, 1e-3)


@pytest.mark.parametrize(
    ("model", "fit", "graph"),
    [(FIELD, graphical.mrf_maximum_likelihood, SCOPES), (POTTS, graphical.potts_maximum_likelihood, EDGES)],
)
def test_simulation_finds_the_exact_maximum(model, fit, graph):
    samples = draws(model, 100)
    exact, simulated = (joint(fit(samples, graph, method=m, random_state=0)) for m in ("exact", "gibbs"))
    assert np.abs(simulated - exact).sum() < 0.05 * np.abs(joint(model) - exact).sum()


def test_simulation_that_stops_short_warns():
    """No ring suits this mixture, so the pseudo-likelihood is a poor start."""
    samples = np.repeat(np.arange(3000)[:, None] % 3, 8, axis=1)
    samples[:1500] = np.random.default_rng(0).integers(3, size=(1500, 8))
    with pytest.warns(ConvergenceWarning, match="moments"):
        graphical.potts_maximum_likelihood(
            samples, grid_edges(1, 8, periodic=True), method="gibbs", n_steps=1, random_state=0
        )


@pytest.mark.parametrize("fit", [graphical.potts_pseudo_likelihood, graphical.potts_maximum_likelihood])
@pytest.mark.filterwarnings("ignore:The draws may not")
def test_one_image_gives_a_tied_coupling(fit):
    edges = grid_edges(30, 30)
    image = PottsModel(np.zeros((900, 4)), edges, 0.7).gibbs(n_draws=1, n_chains=1, random_state=0).draws[0]
    settings = (
        {"n_draws": 5, "n_steps": 6, "method": "gibbs", "random_state": 0} if "max" in fit.__name__ else {}
    )
    assert_allclose(fit(image, edges, tied=True, **settings).couplings, 0.7, atol=0.1)


def test_the_group_lasso_matches_a_generic_convex_solver():
    samples, alpha = draws(POTTS, 400), 0.06
    with native_context() as context:
        lasso = NeighborhoodLasso(np.ascontiguousarray(samples.T, np.int32), None, 0, context)
        lasso.lower(alpha)
    v = max(lasso._nodes, key=lambda v: len(lasso._nodes[v].support))
    others, B, b = np.delete(np.arange(6), v), cp.Variable((15, 3)), cp.Variable((1, 3))
    onehot = np.eye(3)[samples[:, others]].reshape(400, -1)
    scores = (onehot - onehot.mean(0)) / np.sqrt(onehot.mean(0)) @ B + np.ones((400, 1)) @ b
    loss = cp.sum(cp.log_sum_exp(scores, axis=1)) - cp.sum(cp.multiply(np.eye(3)[samples[:, v]], scores))
    norms = cp.hstack([cp.norm(B[3 * k : 3 * k + 3], "fro") for k in range(5)])
    cp.Problem(cp.Minimize(loss / 400 + alpha * lasso._weights(v, others) @ norms)).solve("CLARABEL")
    found = [np.linalg.norm(lasso._nodes[v].support.get(u, 0)) for u in others]
    assert 0 < np.count_nonzero(found) < 5
    assert_allclose(found, norms.value, atol=5e-3)


@pytest.mark.parametrize(("potts", "n_states"), [(False, 3), (True, 5)])
def test_a_planted_graph_is_recovered_at_any_thread_count(potts, n_states):
    samples, _, edges = planted(n_states=n_states, potts=potts, n_variables=30, n_samples=4000, degree=3)
    select = graphical.select_potts_graph if potts else graphical.select_mrf_graph
    one, three = (select(samples, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert_array_equal(one.edges, edges)
    assert_array_equal(one.ebic, three.ebic)


def test_the_criterion_is_that_of_the_chosen_model():
    samples = draws(FIELD, 3000)
    found = graphical.select_mrf_graph(samples, gamma=0.5, prior_scale=None)
    table, seen = joint(found.model), 3000 * frequencies(samples, COUNTS)
    deviance = -2 * sum(np.sum(seen * np.log(table / table.sum(v, keepdims=True))) for v in range(5))
    price = sum(2 * ((COUNTS[i] - 1) * (COUNTS[j] - 1) * np.log(3000) + np.log(4)) for i, j in found.edges)
    assert found.edges
    assert found.ebic.min() == pytest.approx(deviance + price, abs=1)


def test_noise_has_no_edges_and_candidates_are_respected():
    noise = np.random.default_rng(0).choice(4, (500, 60), p=[0.7, 0.2, 0.09, 0.01])
    assert graphical.select_mrf_graph(noise).edges == []
    noise[:, 1] = noise[:, 5] = noise[:, 0]
    assert graphical.select_potts_graph(noise, [(5, 0), (2, 3)]).edges == [(0, 5)]
    assert graphical.select_mrf_graph(noise, []).edges == []


def test_many_near_copies_keep_their_link():
    rng = np.random.default_rng(0)
    source = rng.integers(2, size=(1500, 1))
    samples = source ^ (rng.random((1500, 13)) < [*[0.01] * 12, 0.35])
    assert any(12 in edge for edge in graphical.select_mrf_graph(samples).edges)


def test_copies_constants_and_unseen_states_stay_finite():
    colors = np.random.default_rng(0).choice(["red", "green", "blue"], 500)
    data = {"a": colors, "copy": np.char.upper(colors), "constant": [7] * 500}
    states = {"a": ["red", "green", "blue", "black"]}
    found = graphical.select_mrf_graph(data, states=states)
    assert found.edges == [("a", "copy")]
    for model in found.model, graphical.mrf_maximum_likelihood(data, [list(data)], states=states):
        assert 0.98 < JunctionTree(model).marginals({"a": "red"})["copy"]["RED"] < 1
        assert 0 < JunctionTree(model).marginals()["a"]["black"] < 0.01


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, dict])
def test_frames_give_the_fit_of_their_codes(library):
    samples = draws(FIELD, 200)
    frame = library(
        {name: [f"s{code}" for code in column] for name, column in zip("abcde", samples.T, strict=True)}
    )
    named = graphical.mrf_pseudo_likelihood(frame, [["abcde"[v] for v in scope] for scope in SCOPES])
    assert named.states["d"] == ("s0", "s1", "s2", "s3")
    assert_allclose(joint(named), joint(graphical.mrf_pseudo_likelihood(samples, SCOPES)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: graphical.select_mrf_graph({"a": [0, 1], "b": ["x", None]}), "'b' is blank in row 1"),
        (lambda: graphical.select_mrf_graph({"a": np.arange(900) % 30 / 7}), "'a' has 30 distinct values"),
        (lambda: graphical.select_mrf_graph({"id": list(map(str, range(99)))}), "or an identifier"),
        (lambda: graphical.select_mrf_graph({"a": []}, states={"a": 2}), "no rows"),
        (lambda: graphical.select_mrf_graph([[0, 1, 0]], [(0, 1, 2)]), "must be a pair"),
        (lambda: graphical.mrf_pseudo_likelihood({"ab": [0], "c": [0]}, [("abb", "c")]), "Did you mean 'ab'"),
        (lambda: graphical.potts_pseudo_likelihood([[0, -1]]), "row 0, column 1 is -1"),
        (lambda: graphical.potts_pseudo_likelihood([[0, 3]], n_states=3), "from 0 to 2"),
    ],
)
def test_bad_data(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_what_cannot_fit_is_refused():
    samples = np.random.default_rng(0).integers(4, size=(50, 40))
    with pytest.raises(MemoryError, match="smaller scopes"):
        graphical.mrf_pseudo_likelihood(samples, [range(40)])
    with pytest.raises(MemoryError, match="method='gibbs'"):
        graphical.potts_maximum_likelihood(samples, method="exact")
