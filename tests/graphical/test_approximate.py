import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ellipk
from sklearn.exceptions import ConvergenceWarning

from statblitz.graphical import IsingModel, JunctionTree, MarkovRandomField, PottsModel, grid_edges
from statblitz.mcmc import MCMCResult
from tests.interruption import assert_interruptible
from tests.oracles import graphical as oracle

RNG = np.random.default_rng(0)
LATTICE = grid_edges(4, 30)
MODELS = {
    "general": oracle.random_field(1, zeros=0.03),
    "network": oracle.random_network(2),
    "ising": IsingModel(RNG.normal(0, 0.3, 120), LATTICE, RNG.normal(0, 0.4, len(LATTICE))),
    "binary": oracle.random_field(4, n=100, n_factors=150, max_states=2, max_arity=2),
    "potts": PottsModel(RNG.normal(0, 0.5, (12, 3)), grid_edges(3, 4, periodic=True), RNG.normal(0, 0.5, 24)),
}


def assert_matches_exact_marginals(model, **settings):
    evidence = {2: model.states[2][-1]}
    result = model.gibbs(n_draws=5000, evidence=evidence, random_state=0, **settings)
    codes = (result.draws + 1) // 2 if isinstance(model, IsingModel) else result.draws
    indicators = np.stack(
        [codes[..., v] == s for v in model.variables for s in range(len(model.states[v]))], -1
    )
    exact, sampled = oracle.flatten(JunctionTree(model).marginals(evidence)), oracle.flatten(result.marginals)
    assert_allclose(sampled, indicators.mean(axis=(0, 1)))
    assert (np.abs(sampled - exact) <= 4.5 * np.nan_to_num(MCMCResult(indicators).mcse) + 1e-12).all()
    last = dict(zip(model.variables, codes[0, -1], strict=True))
    expected = sum(table[tuple(last[v] for v in scope)] for scope, table in model.log_factors)
    assert result.log_density[0, -1] == pytest.approx(expected, abs=1e-4)
    return result


@pytest.mark.parametrize("name", ["general", "network", "potts"])
@pytest.mark.parametrize("scan", ["colored", "sequential"])
@pytest.mark.parametrize("update", ["gibbs", "metropolis"])
@pytest.mark.parametrize("block", [False, True])
def test_samplers_match_exact_marginals(name, scan, update, block):
    result = assert_matches_exact_marginals(MODELS[name], scan=scan, update=update, block=block)
    assert isinstance(result, MCMCResult)
    assert (result.acceptance_rate < 1).all() == (update == "metropolis")


@pytest.mark.parametrize("name", ["ising", "binary"])
def test_the_vector_sampler_matches_exact_marginals(name, simd_level):
    assert_matches_exact_marginals(MODELS[name], n_chains=2, block=False)


@pytest.mark.parametrize("coupling", [0.3, 0.6])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_energy_of_a_square_lattice_is_onsagers(coupling):
    n, double = 96**2, 2 * coupling
    model = IsingModel(np.zeros(n), grid_edges(96, 96, periodic=True), coupling)
    result = model.gibbs(
        n_chains=1, thin=1, initial=dict.fromkeys(range(n), 1), store_draws=False, random_state=0
    )
    modulus = 2 * np.sinh(double) / np.cosh(double) ** 2
    exact = (1 + 2 / np.pi * (2 * np.tanh(double) ** 2 - 1) * ellipk(modulus**2)) / np.tanh(double)
    energy = MCMCResult(result.log_density[..., None] / (coupling * n))
    assert abs(energy.mean - exact) < 4 * energy.mcse < 0.005


@pytest.mark.parametrize("update", ["gibbs", "metropolis"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_threads_and_storage_change_no_draw(update):
    model = IsingModel(np.zeros(130**2), grid_edges(130, 130), 0.2)
    settings = {"n_draws": 7, "n_warmup": 2, "n_chains": 2, "update": update, "random_state": 0}
    first, second = (model.gibbs(**settings, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert_array_equal(first.draws, second.draws)
    unstored = model.gibbs(**settings, store_draws=False)
    assert unstored.draws.size == 0
    assert unstored.marginals == first.marginals
    assert_array_equal(model.gibbs(**settings | {"n_draws": 2}, thin=3).draws, first.draws[:, 2::3])


def test_many_states_and_huge_fields_are_sampled():
    draws = PottsModel(np.zeros((1, 300)), [], 0).gibbs(random_state=0).draws
    assert (draws.min(), draws.max()) == (0, 299)
    cancelling = IsingModel([1e9, 0.5 - 1e9] * 32, np.arange(64).reshape(32, 2), 1e9)
    result = cancelling.gibbs(evidence=dict.fromkeys(range(0, 64, 2), 1), random_state=0)
    assert result.draws[..., 1::2].mean() == pytest.approx(np.tanh(0.5), abs=0.01)


@pytest.mark.parametrize("n_chains", [1, 4])
def test_exact_copies_without_blocks_warn_and_claim_no_sample_size(n_chains):
    model = MarkovRandomField({"a": 2, "b": 2, "c": 2}, [(["a", "b"], np.eye(2))])
    with pytest.warns(ConvergenceWarning, match="variable 'a', variable 'b' never moved"):
        result = model.gibbs(n_chains=n_chains, block=False, random_state=0)
    assert_array_equal(np.isnan(result.ess_bulk), [True, True, False])


def test_impossible_evidence_and_starts_are_errors():
    model = MarkovRandomField([2, 2, 2], [([0, 1], np.eye(2)), ([1, 2], np.eye(2))])
    for method in (model.gibbs, model.mean_field, model.belief_propagation):
        with pytest.raises(ValueError, match="probability zero"):
            method(evidence={0: 0, 2: 1})
    with pytest.raises(ValueError, match="initial state has probability zero"):
        model.gibbs(initial={0: 0, 1: 1, 2: 1})
    with pytest.raises(ValueError, match="initial must give a state for every"):
        model.gibbs(initial={0: 0})


def test_ctrl_c_stops_a_sampler():
    assert_interruptible(lambda: MODELS["ising"].gibbs(thin=10**9))


@pytest.mark.parametrize("seed", range(12))
def test_mean_field_reports_the_bound_of_its_own_marginals(seed):
    model = oracle.random_field(seed, zeros=0.02 * (seed % 2))
    joint, result = oracle.weights(model, {0: 0}), model.mean_field({0: 0})
    q = np.ones(())
    for by_state in result.marginals.values():
        q = np.multiply.outer(q, list(by_state.values()))
    assert result.log_partition == pytest.approx(np.sum(q[q > 0] * np.log(joint[q > 0] / q[q > 0])))
    assert result.log_partition <= np.log(joint.sum()) + 1e-12


def test_mean_field_solves_its_equations_and_breaks_symmetry():
    result = IsingModel(np.zeros(3), [(0, 1), (1, 2), (0, 2)], 1.0).mean_field()
    magnetization = 2 * result.marginals[0][1] - 1
    assert abs(magnetization) > 0.9
    assert magnetization == pytest.approx(np.tanh(2 * magnetization), abs=1e-7)


@pytest.mark.parametrize("damping", [0, 0.5])
def test_belief_propagation_is_exact_on_a_tree(damping):
    rng = np.random.default_rng(0)
    scopes = [[0, 1, 2], [2, 3], [4, 3, 5], [1, 6], [5], []]
    tables = [rng.random([3] * len(s)) * (rng.random([3] * len(s)) > 0.3 * (len(s) > 1)) for s in scopes]
    model = MarkovRandomField([3] * 8, zip(scopes, tables, strict=True))
    joint, result = (
        oracle.weights(model, {4: 1}),
        model.belief_propagation({4: 1}, damping=damping, tol=1e-12),
    )
    assert_allclose(oracle.flatten(result.marginals), oracle.all_marginals(joint), atol=1e-10)
    assert result.log_partition == pytest.approx(np.log(joint.sum()))


def test_belief_propagation_on_a_ring_gives_the_infinite_chain():
    result = IsingModel(np.full(5, 0.2), grid_edges(1, 5, periodic=True), 0.7).belief_propagation()
    root = np.sqrt(np.sinh(0.2) ** 2 + np.exp(-4 * 0.7))
    assert 2 * result.marginals[0][1] - 1 == pytest.approx(np.sinh(0.2) / root)
    assert result.log_partition == pytest.approx(5 * (0.7 + np.log(np.cosh(0.2) + root)))


def test_an_unfinished_approximation_warns():
    with pytest.warns(ConvergenceWarning, match="damping"):
        assert not MODELS["ising"].belief_propagation(max_iter=2).converged


def test_thousands_of_observations_on_one_variable_do_not_underflow():
    n, agree = 5001, [[0.9, 0.1], [0.1, 0.9]]
    model = MarkovRandomField([2] * (n + 1), [([v, n], agree) for v in range(n)])
    evidence = {v: int(v >= 2500) for v in range(n)}
    for result in (model.mean_field(evidence=evidence), model.belief_propagation(evidence=evidence)):
        assert result.marginals[n] == pytest.approx({0: 0.1, 1: 0.9})
        assert result.log_partition == pytest.approx(2500 * np.log(0.09))
    sampled = model.gibbs(n_draws=500, evidence=evidence, store_draws=False, random_state=0)
    assert sampled.marginals[n][1] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_the_tables_moves_only_the_partition_function(unit):
    edges = grid_edges(6, 7)
    tables = np.random.default_rng(0).uniform(1, 2, (len(edges), 3, 3))
    plain, scaled = (MarkovRandomField([3] * 42, zip(edges, tables * u, strict=True)) for u in (1, unit))
    shift = len(edges) * np.log(unit)
    assert JunctionTree(scaled).log_partition() - shift == pytest.approx(JunctionTree(plain).log_partition())
    for method in ("mean_field", "belief_propagation"):
        found, expected = getattr(scaled, method)(), getattr(plain, method)()
        assert found.log_partition - shift == pytest.approx(expected.log_partition)
        assert found.marginals[20] == pytest.approx(expected.marginals[20], abs=1e-6)
