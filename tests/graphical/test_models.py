import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from statblitz.graphical import BayesianNetwork, IsingModel, MarkovRandomField, PottsModel, grid_edges
from tests.oracles import graphical as oracle


def test_pairwise_models_have_their_stated_weights():
    edges, couplings = [(0, 1), (2, 1)], [0.5, -1.5]
    ising, fields = IsingModel([0.1, 0.2, 0.3], edges, couplings), np.arange(9.0).reshape(3, 3) / 10
    assert oracle.weights(ising)[1, 0, 0] == pytest.approx(np.exp(0.1 - 0.2 - 0.3 - 0.5 - 1.5))
    assert oracle.weights(PottsModel(fields, edges, couplings))[0, 2, 2] == pytest.approx(
        np.exp(0.5 + 0.8 - 1.5)
    )
    with pytest.raises(ValueError, match="read-only"):
        ising.couplings[0] = 1


def test_a_torus_gives_every_site_four_neighbours():
    assert np.bincount(grid_edges(3, 5, periodic=True).ravel()).tolist() == [4] * 15
    assert len(grid_edges(2, 1, periodic=True)) == 1


def test_forward_sampling_and_estimation_invert_each_other():
    network = oracle.random_network(0, n=5)
    draws, joint = network.sample(40_000, random_state=0), oracle.weights(network)
    counts = np.zeros(joint.shape)
    np.add.at(counts, tuple(draws.values()), 1)
    assert_allclose(counts / 40_000, joint, atol=0.006)
    assert_allclose(oracle.weights(BayesianNetwork.from_data(draws, network.parents)), joint, atol=0.006)


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_tables_are_posterior_means_when_blanks_have_no_observed_descendant(frame):
    data = frame({"sky": ["sun", "sun", "rain", None, "sun"], "hat": [True, True, False, None, None]})
    network = BayesianNetwork.from_data(
        data, {"hat": ["sky"]}, pseudo_count=0.5, states={"sky": ["sun", "rain", "snow"]}
    )
    assert network.states == {"sky": ("sun", "rain", "snow"), "hat": (False, True)}
    assert_allclose(network.tables["sky"], np.array([3.5, 1.5, 0.5]) / 5.5)
    assert_allclose(network.tables["hat"], [[1 / 6, 5 / 6], [0.75, 0.25], [0.5, 0.5]])
    assert set(frame(network.sample(200, random_state=0))["sky"]) == {"sun", "rain", "snow"}


@pytest.mark.parametrize("seed", range(6))
def test_d_separation_is_conditional_independence_in_a_generic_network(seed):
    network = oracle.random_network(seed, n=6)
    joint = oracle.weights(network)
    for x, y, *given in itertools.chain.from_iterable(itertools.permutations(range(6), k) for k in (2, 3, 4)):
        table = oracle.marginal(joint, [x, y, *given])
        independent = np.allclose(
            table * table.sum(axis=(0, 1)), table.sum(axis=1)[:, None] * table.sum(axis=0), 0, 1e-13
        )
        assert network.d_separated(x, [y], given) == independent


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: MarkovRandomField([], []), "at least one variable"),
        (lambda: MarkovRandomField({"a": ["x", "x"]}, []), "state 'x' twice"),
        (lambda: MarkovRandomField([2, 3], [([0, 1], np.ones((3, 2)))]), r"shape \(2, 3\)"),
        (lambda: MarkovRandomField([2], [([0, 0], np.ones((2, 2)))]), "appears twice"),
        (lambda: MarkovRandomField([2], [([0], [1, -1])]), "negative"),
        (lambda: MarkovRandomField([2], [([0], [0, np.nan])], log=True), "NaN"),
        (lambda: IsingModel([0, 0], [(0, 2)], 1), "from 0 to 1"),
        (lambda: IsingModel([0, 0], [(1, 1)], 1), "two different"),
        (lambda: IsingModel([0, 0], [(0, 1)], [1, 2]), "couplings"),
        (lambda: BayesianNetwork([2, 2], {0: [1], 1: [0]}, {}), "cycle: 0 -> 1 -> 0"),
        (lambda: BayesianNetwork([2, 2], {}, {0: [0.5, 0.5]}), "1 has no table"),
        (lambda: BayesianNetwork([2], {}, {0: [0.7, 0.7]}), "sums to 1.4"),
    ],
)
def test_bad_models_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
