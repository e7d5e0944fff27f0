import graphlib
import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln

from asv_bench.benchmarks.workloads import SHARED
from statblitz.graphical import BayesianNetwork, network_score, read_bif, select_network
from tests.oracles import graphical as oracle

CRITERIA = ["bic", "bdeu"]


def family_score(data, child, parents, criterion):
    """From the textbook formulas, with an equivalent sample size of 10."""
    r, q = len(set(data[child])), np.prod([float(len(set(data[u]))) for u in parents])
    rows = [tuple(data[u][i] for u in parents) for i in range(len(data[child]))]
    totals, cells = Counter(rows), Counter(zip(rows, data[child], strict=True))
    if criterion == "bic":
        likelihood = sum(count * np.log(count / totals[row]) for (row, _), count in cells.items())
        return likelihood - np.log(len(rows)) / 2 * q * (r - 1)
    given = sum(gammaln(10 / q + count) - gammaln(10 / q) for count in totals.values())
    return sum(gammaln(10 / q / r + count) - gammaln(10 / q / r) for count in cells.values()) - given


def is_acyclic(parents):
    try:
        graphlib.TopologicalSorter(parents).prepare()
    except graphlib.CycleError:
        return False
    return True


@pytest.mark.parametrize("criterion", CRITERIA)
def test_scores_match_the_formulas(criterion):
    rng = np.random.default_rng(0)
    data = {v: rng.integers(count, size=200).tolist() for v, count in enumerate([2, 1, 3, 19, 17, 18, 4])}
    parents = {0: [6, 2], 2: [1], 6: [3, 4, 5, 2]}
    expected = sum(family_score(data, v, parents.get(v, []), criterion) for v in data)
    assert network_score(data, parents, criterion=criterion) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(("criterion", "seed"), list(itertools.product(CRITERIA, range(3))))
def test_the_search_finds_the_best_of_all_graphs(criterion, seed):
    data = {
        v: column.tolist() for v, column in oracle.random_network(seed, 6).sample(300, random_state=0).items()
    }
    subsets = [frozenset(s) for k in range(7) for s in itertools.combinations(data, k)]
    scores = {(v, s): family_score(data, v, s, criterion) for s in subsets for v in data if v not in s}
    best = {frozenset(): 0}  # over the graphs on each subset, of which some variable is a leaf
    for s in subsets[1:]:
        best[s] = max(best[s - {v}] + scores[v, own] for v in s for own in subsets if own <= s - {v})
    found = select_network(data, criterion=criterion)
    assert found.score == pytest.approx(best[subsets[-1]], rel=1e-12)
    assert_allclose(found.family_scores, [scores[v, frozenset(s)] for v, s in found.model.parents.items()])


@pytest.mark.parametrize("criterion", CRITERIA)
def test_no_single_move_improves_a_plain_climb(criterion):
    """With many states and few rows, so that most cells hold one row or none."""
    rng = np.random.default_rng(0)
    wide = rng.integers(20, size=(150, 2))
    data = np.column_stack([wide, wide % 2, wide[:, 0] // 4, wide.sum(axis=1) % 2, rng.integers(3, size=150)])
    found = select_network(data, criterion=criterion, n_restarts=0)
    for u, v in itertools.permutations(range(7), 2):
        toggled = {**found.model.parents, v: list(set(found.model.parents[v]) ^ {u})}
        turned = [{**toggled, u: [*toggled[u], v]}] if u in found.model.parents[v] else []
        for parents in filter(is_acyclic, [toggled, *turned]):
            assert network_score(data, parents, criterion=criterion) < found.score + 1e-6


@pytest.mark.parametrize("criterion", CRITERIA)
def test_alarm_scores_no_worse_than_its_true_graph(criterion):
    if not (path := SHARED / "data/bayesnets/alarm.bif").exists():
        pytest.skip("the alarm network is absent")
    truth = read_bif(path)
    data = truth.sample(5000, random_state=1)
    one, three = (select_network(data, criterion=criterion, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert one.model.parents == three.model.parents
    assert one.score >= network_score(data, truth.parents, criterion=criterion)
    found, true = (
        {frozenset((u, v)) for v in net.parents for u in net.parents[v]} for net in (one.model, truth)
    )
    assert len(true - found) <= 4
    assert criterion == "bdeu" or len(found - true) <= 2  # BDeu's own optimum has more arcs


def test_limits_on_arcs_hold_and_the_tables_are_fitted():
    data = pd.DataFrame(oracle.random_network(1).sample(2000, random_state=0)).add_prefix("v")
    free = select_network(data).model.parents
    arcs = [(u, v) for v in free for u in free[v]]
    required = [next(pair for pair in itertools.permutations(free, 2) if not {pair, pair[::-1]} & set(arcs))]
    found = select_network(data, required=required, forbidden=arcs, max_parents=1, pseudo_count=2).model
    kept = {(u, v) for v in free for u in found.parents[v]}
    assert set(required) < kept
    assert not kept & set(arcs)
    assert max(map(len, found.parents.values())) == 1
    for v, table in BayesianNetwork.from_data(data, found.parents, pseudo_count=2).tables.items():
        assert_allclose(found.tables[v], table)


def test_copies_do_not_grow_tables_without_end():
    copies = np.repeat(np.random.default_rng(0).integers(4, size=(100, 1)), 20, axis=1)
    found = select_network(copies, criterion="bdeu", n_restarts=3).model
    assert max(table.size for table in found.tables.values()) <= 2**16


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"required": [("a", "b"), ("b", "a")]}, "cycle"),
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "parents of 'b' are forbidden"),
        ({"required": [("a", "b")], "max_parents": 0}, "more than max_parents"),
        ({"forbidden": [("a", "c")]}, "no variable 'c'"),
        ({"equivalent_sample_size": 5}, "no effect on the BIC"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        select_network({"a": [0, 1], "b": [0, 1]}, **settings)
