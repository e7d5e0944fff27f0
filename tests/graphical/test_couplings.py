"""Dense Ising models, and Potts models with a coupling for each edge, against sums over all states."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from statblitz.graphical import IsingModel, JunctionTree, MarkovRandomField, PottsModel, grid_edges


def table(marginals, variables):
    return np.array([list(marginals[v].values()) for v in variables])


@pytest.mark.parametrize(("density", "scan"), [(1, "colored"), (1, "sequential"), (0.15, "sequential")])
@pytest.mark.parametrize("evidence", [{}, {0: -1}])
def test_local_fields_sample_the_ising_law(density, scan, evidence):
    rng, edges = np.random.default_rng(0), np.c_[np.triu_indices(12, 1)]
    edges = edges[rng.random(len(edges)) < density]
    fields, couplings = 0.5 * rng.normal(size=12), 0.2 * rng.normal(size=len(edges))

    def energies(spins):
        return spins @ fields + spins[..., edges].prod(axis=-1) @ couplings

    states = np.array(list(itertools.product([-1, 1], repeat=12)))
    states = states[states[:, 0] < 0] if evidence else states
    model = IsingModel(fields, edges, couplings)
    for block in (False, True):
        run = model.gibbs(n_draws=10_000, evidence=evidence, scan=scan, block=block, random_state=0)
        assert_allclose(
            table(run.marginals, range(12))[:, 1], softmax(energies(states)) @ (states > 0), atol=0.02
        )
        assert_allclose(run.log_density, energies(run.draws), atol=1e-9)


@pytest.mark.parametrize(("q", "strength"), [(2, 1), (3, 1), (3, 5)])
def test_scaled_tables_act_as_tables_of_their_own(q, strength):
    rng, edges = np.random.default_rng(0), grid_edges(2, 3)
    fields, couplings = rng.normal(size=(6, q)), strength * np.append(rng.normal(size=6), 0)
    factors = [([v], np.exp(field)) for v, field in enumerate(fields)]
    factors += [
        (edge, np.exp(coupling * np.eye(q))) for edge, coupling in zip(edges.tolist(), couplings, strict=True)
    ]
    potts, plain, free = (
        PottsModel(fields, edges, couplings),
        MarkovRandomField([q] * 6, factors),
        range(1, 6),
    )
    for (_, ours), (_, theirs) in zip(potts.log_factors, plain.log_factors, strict=True):
        assert_allclose(ours, theirs, atol=1e-12)
    exact = table(JunctionTree(plain).marginals({0: 1}), free)
    assert_allclose(table(JunctionTree(potts).marginals({0: 1}), free), exact)
    for update in ("gibbs", "metropolis"):
        run = potts.gibbs(n_draws=10_000, evidence={0: 1}, update=update, random_state=0)
        assert_allclose(table(run.marginals, free), exact, atol=0.02)
    for method, options in (("belief_propagation", {}), ("mean_field", {"random_state": 0})):
        ours, theirs = (getattr(model, method)({0: 1}, **options) for model in (potts, plain))
        assert_allclose(table(ours.marginals, free), table(theirs.marginals, free), atol=1e-6)
        assert ours.log_partition == pytest.approx(theirs.log_partition)


def test_a_potts_model_holds_one_table():
    edges = grid_edges(30, 30)
    model = PottsModel(np.zeros((900, 40)), edges, np.linspace(0, 1, len(edges)))
    assert len(model._factors.log_values) == 900 * 40 + 40 * 40
