import graphlib
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from asv_bench.benchmarks.workloads.causal import linear_dag
from statblitz.causal import pc_algorithm
from statblitz.causal._contingency import Contingency
from statblitz.causal._regression_tests import PartialCorrelation
from statblitz.graphical import BayesianNetwork


def colliders(edges):
    triples = itertools.permutations(range(len(edges)), 3)
    return {(a, b, c) for a, b, c in triples if edges[a, c] & edges[b, c] & ~(edges[a, b] | edges[b, a])}


def equivalence_class(edges):
    """The union of all acyclic orientations with the same colliders."""
    union, wanted, pairs = np.zeros_like(edges), colliders(edges), np.argwhere(edges).tolist()
    fixed = {(a, c) for a, _, c in wanted}
    for choice in itertools.product(*([(a, b)] if (a, b) in fixed else [(a, b), (b, a)] for a, b in pairs)):
        other = np.zeros_like(edges)
        for edge in choice:
            other[edge] = True
        try:
            graphlib.TopologicalSorter(dict(enumerate(map(np.flatnonzero, other)))).prepare()
        except graphlib.CycleError:
            continue
        if colliders(other) == wanted:
            union |= other
    return union


@pytest.mark.parametrize("seed", range(60))
def test_d_separation_gives_the_true_equivalence_class(seed):
    p = 5 + seed % 4
    edges = linear_dag(seed, n_rows=1, n_variables=p, degree=2.7)[1]
    parents = {v: np.flatnonzero(edges[:, v]).tolist() for v in range(p)}
    tables = {v: np.full([2] * (1 + len(parents[v])), 0.5) for v in range(p)}
    graph = pc_algorithm(range(p), BayesianNetwork([2] * p, parents, tables).d_separated)
    assert_array_equal(graph.adjacency, equivalence_class(edges))
    assert not graph.conflicts


@pytest.mark.parametrize("seed", range(10))
def test_order_units_and_offsets_do_not_matter_when_tests_err(seed):
    data, order = linear_dag(seed, n_rows=80, n_variables=15)[0], np.random.default_rng(0).permutation(15)
    moved = (data[:, order] + 1e6) * np.logspace(-9, 9, 15)
    expected = pc_algorithm(data, alpha=0.1).adjacency[np.ix_(order, order)]
    assert_array_equal(pc_algorithm(moved, alpha=0.1).adjacency, expected)


def test_partial_correlation_equals_that_of_residuals():
    data = linear_dag(n_rows=40, n_variables=5)[0]
    given = np.c_[np.ones(40), data[:, 2:]]
    r = np.corrcoef((data[:, :2] - given @ np.linalg.pinv(given) @ data[:, :2]).T)[0, 1]
    expected = stats.f.sf(35 * r**2 / (1 - r**2), 1, 35)
    assert PartialCorrelation(data).pvalues(np.arange(5)[None], 0) == pytest.approx(expected)


def test_g_test_sums_those_of_the_strata():
    data = np.random.default_rng(0).integers(3, size=(300, 3))
    data[data[:, 2] == 0, 0] %= 2
    tables = [stats.contingency.crosstab(*data[data[:, 2] == z, :2].T).count for z in range(3)]
    parts = [stats.chi2_contingency(table, False, "log-likelihood") for table in tables]
    expected = stats.chi2.sf(sum(part.statistic for part in parts), sum(part.dof for part in parts))
    assert Contingency(data).pvalue(0, 1, [2]) == pytest.approx(expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_text_gets_the_g_test(frame):
    a, b, c, d = np.random.default_rng(0).random((4, 3000)) < [[0.5], [0.5], [0.1], [0.1]]
    columns = {"a": a, "b": b, "c": (a & b) ^ c, "d": (a & b) ^ c ^ d}
    graph = pc_algorithm(frame({name: np.where(v, "yes", "no").tolist() for name, v in columns.items()}))
    assert graph.directed == [("a", "c"), ("b", "c"), ("c", "d")]


def test_the_kernel_test_sees_what_correlation_misses():
    a, b, noise = np.random.default_rng(0).uniform(-1, 1, size=(3, 400))
    data = {"a": a, "b": np.where(b > 0, "up", "down"), "c": a**2 + (b > 0) / 2 + noise / 4}
    assert pc_algorithm(data, "hsic").directed == [("a", "c"), ("b", "c")]
    assert pc_algorithm(data, "partial-correlation").summary() == "b -- c"


def test_a_hidden_cause_is_a_conflict_and_a_constant_is_alone():
    a, d, hidden, *noise = np.random.default_rng(0).normal(size=(5, 3000))
    graph = pc_algorithm({"a": a, "b": a + hidden + noise[0], "c": d + hidden + noise[1], "d": d, "e": 0 * a})
    assert graph.summary() == "a -> b\nd -> c\nb -- c (conflict)"


@pytest.mark.parametrize(
    ("data", "test", "message"),
    [
        (np.full((9, 2), np.nan), "auto", "Column 0 has missing"),
        (np.ones((2, 2)), "auto", "at least 4 rows"),
        (np.arange(100.0).reshape(50, 2), "g-test", "too many values"),
        ({"a": list("abcabc"), "b": range(6)}, "partial-correlation", "'a' is categorical"),
        ({"a": range(5), "b": range(6)}, "auto", "one length"),
        (["a", "b"], lambda *_: np.nan, "must return a p-value"),
        (np.ones((9, 2)), "nonsense", "test must be one of"),
    ],
)
def test_bad_input(data, test, message):
    with pytest.raises(ValueError, match=message):
        pc_algorithm(data, test)


def linked(graph, *pair):
    return any(set(edge) == set(pair) for edge in graph.directed + graph.undirected)


def test_sparse_tables_have_the_moments_of_all_permutations():
    x, y = np.array([[0, 0, 0, 1, 1, 2, 3], [0, 0, 1, 1, 2, 3, 3]])
    weights = np.outer(*(1 / (np.bincount(column) + 5) for column in (x, y)))
    tables = np.array([stats.contingency.crosstab(x, other).count for other in itertools.permutations(y)])
    values = np.sum(weights * (tables - stats.contingency.expected_freq(tables[0])) ** 2, axis=(1, 2))
    expected = stats.gamma.sf(
        values[0], values.mean() ** 2 / values.var(), scale=values.var() / values.mean()
    )
    assert Contingency(np.c_[x, y]).pvalue(0, 1, []) == pytest.approx(expected)


def driven_by_codes(rng):
    z = rng.integers(6, size=600)
    return z, *(np.array([0, 2, -1, 2, 0, 1])[z] + rng.normal(size=(2, 600)))


def with_uneven_noise(rng):
    z = rng.normal(size=600)
    return z, *(z + np.exp(z / 2) * rng.normal(size=(2, 600)))


def along_a_curve(rng):
    z = rng.normal(size=600)
    return z, *(z**2 + rng.normal(size=(2, 600)))


def all_codes(rng):
    z = rng.integers(5, size=600)
    return z, *np.where(
        rng.random((2, 600)) < 0.5, np.array([0, 2, 1, 2, 0])[z], rng.integers(3, size=(2, 600))
    )


def many_levels(rng):
    z = rng.integers(4, size=1500)
    return [column.astype(str) for column in (z, *(3 * z + rng.integers(15, size=(2, 1500))))]


@pytest.mark.parametrize("draw", [driven_by_codes, with_uneven_noise, along_a_curve, all_codes, many_levels])
def test_a_common_cause_explains_the_link_of_its_effects(draw):
    graphs = [
        pc_algorithm(dict(zip("zxy", draw(np.random.default_rng(seed)), strict=True))) for seed in range(20)
    ]
    assert sum(linked(graph, "x", "y") for graph in graphs) <= 1
    assert sum(linked(graph, "z", "x") for graph in graphs) >= 18


@pytest.mark.parametrize("test", ["auto", "partial-correlation", "hsic"])
def test_a_column_repeated_in_other_units_keeps_its_edges(test):
    sun, a, b = np.random.default_rng(0).normal(size=(3, 300))
    celsius = 15 + 6 * sun + 4 * a
    data = {"sun": sun, "C": celsius, "F": np.round(1.8 * celsius + 32), "sales": celsius + 5 * b}
    graph = pc_algorithm(data, test)
    assert all(linked(graph, twin, other) for twin in "CF" for other in ("sun", "sales"))
    assert not linked(graph, "sun", "sales")


def test_a_recoded_category_keeps_its_edges():
    rng = np.random.default_rng(0)
    state = rng.integers(3, size=1000)
    graph = pc_algorithm(
        {"code": state, "name": np.array(list("zab"))[state], "y": state + rng.integers(2, size=1000)}
    )
    assert linked(graph, "code", "y")
    assert linked(graph, "name", "y")
