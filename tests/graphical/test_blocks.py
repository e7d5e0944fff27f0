"""Gibbs sampling on tables that trap single-site updates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from statblitz.graphical import (
    BayesianNetwork,
    IsingModel,
    JunctionTree,
    MarkovRandomField,
    grid_edges,
    read_bif,
)
from tests.interruption import assert_interruptible
from tests.oracles import graphical as oracle
from tests.shared_data import shared_path


def circuit(leak):
    """Three coins, and gates on them that err with this probability."""
    gates = {
        3: (np.bitwise_xor, 0, 1),
        4: (np.bitwise_and, 1, 2),
        5: (np.bitwise_or, 3, 4),
        6: (np.bitwise_xor, 5, 0),
    }
    tables = {0: [0.9, 0.1], 1: [0.7, 0.3], 2: [0.4, 0.6]}
    for v, (gate, *_) in gates.items():
        tables[v] = np.abs(np.eye(2)[gate.outer([0, 1], [0, 1])] - leak)
    return BayesianNetwork([2] * 7, {v: parents for v, (_, *parents) in gates.items()}, tables)


@pytest.mark.parametrize("leak", [0, 1e-300, 1e-6, 1e-3])
@pytest.mark.parametrize("evidence", [{}, {6: 1}, {4: 1}])
def test_logic_gates_match_enumeration(leak, evidence):
    model = circuit(leak)
    result = model.gibbs(evidence=evidence, random_state=0)
    assert_allclose(
        oracle.flatten(result.marginals), oracle.all_marginals(oracle.weights(model, evidence)), atol=0.03
    )
    assert result.thin == 1


def test_a_pedigree_matches_exact_inference():
    network = read_bif(shared_path("data/bayesnets/pigs.bif"))
    evidence = {name: column[0] for name, column in list(network.sample(1, random_state=0).items())[::5]}
    found, exact = network.gibbs(evidence=evidence, random_state=0), JunctionTree(network).marginals(evidence)
    assert_allclose(oracle.flatten(found.marginals), oracle.flatten(exact), atol=0.035)


def test_a_small_cold_magnet_visits_both_signs():
    model = IsingModel(np.full(36, 0.01), grid_edges(6, 6), 1.2)
    exact = JunctionTree(model).marginals()[0][1]
    assert model.gibbs(random_state=0).marginals[0][1] == pytest.approx(exact, abs=0.03)


def test_tight_pairs_within_a_large_model_move_together():
    # Tied pairs along a chain act as single spins with twice the field.
    n = 6000
    model = IsingModel(np.full(n, 0.1), grid_edges(1, n), np.resize([12, 0.3], n - 1))
    result = model.gibbs(
        n_draws=100, n_warmup=20, n_chains=1, thin=2, initial=dict.fromkeys(range(n), -1), random_state=0
    )
    exact = np.sinh(0.2) / np.sqrt(np.sinh(0.2) ** 2 + np.exp(-4 * 0.3))
    assert result.draws.mean() == pytest.approx(exact, abs=0.015)


def test_constraints_too_wide_for_one_block_are_cut_into_pieces():
    edges = grid_edges(24, 24, periodic=True)
    gas = MarkovRandomField([2] * 24**2, [(edge, [[1, 1], [1, 0]]) for edge in edges])
    draws = gas.gibbs(n_draws=150, n_warmup=20, n_chains=2, thin=2, random_state=0).draws
    assert not draws[..., edges].all(axis=-1).any()
    assert draws.mean() == pytest.approx(0.22657, abs=0.002)  # the density of hard squares
    copies = MarkovRandomField([2] * 24**2, [(edge, np.eye(2)) for edge in edges])
    with pytest.warns(ConvergenceWarning, match="never moved"):
        copies.gibbs(n_draws=10, n_warmup=0, initial=dict.fromkeys(range(24**2), 0))
    assert_interruptible(lambda: gas.gibbs(thin=10**9))


@pytest.mark.parametrize("store_draws", [True, False])
def test_slow_chains_run_on_until_they_pass(store_draws):
    model = circuit(0.02)
    result = model.gibbs(block=False, store_draws=store_draws, random_state=0)
    assert result.thin > 1
    assert result.log_density.shape == (4, 1000)
    assert_allclose(
        oracle.flatten(result.marginals), oracle.all_marginals(oracle.weights(model, {})), atol=0.05
    )
    if store_draws:
        assert result.rhat.max() <= 1.01
        assert result.ess_bulk.min() >= 400
