"""The shared neighbour search, shortest paths and eigensolvers."""

import threading
from queue import SimpleQueue

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from asv_bench.benchmarks.workloads.manifold import blobs, noisy_circle, swiss_roll
from statblitz._geometry import eigen, factorization
from statblitz._geometry.graph import AFFINITIES, Similarity, component_labels, symmetrized, without_loops
from statblitz._geometry.laplacian import laplacian_eigenpairs
from statblitz._geometry.neighbors import Neighbors, as_matrix
from statblitz._numerics import lapack as _background
from statblitz._numerics.lapack import interruptibly
from statblitz._runtime.context import native_context
from statblitz._statblitz import geometry as core
from tests.interruption import assert_interruptible
from tests.oracles import geometry as oracle

HARD = {
    "plain": lambda X: X,
    "offset": lambda X: X + 1.7e9,
    "tiny": lambda X: X * 1e-120,
    "far groups": lambda X: X + 1e6 * (np.arange(len(X)) % 2)[:, None],
    "outlier": lambda X: np.vstack([X, 1e60 * X[:2]]),
    "duplicates": lambda X: X[:15].repeat(20, axis=0),
}


@pytest.mark.parametrize("d", [2, 7, 70])
@pytest.mark.parametrize("case", HARD)
def test_neighbours_are_exact_and_never_the_point_itself(simd_level, case, d):
    X = HARD[case](np.random.default_rng(d).normal(size=(301, d)))
    exact = cdist(X, X) + np.diag(np.full(len(X), np.inf))
    distances, indices = Neighbors(X).nearest(9)
    assert_allclose(distances, np.sort(exact, axis=1)[:, :9], rtol=1e-13)
    assert_allclose(np.take_along_axis(exact, indices, 1), distances, rtol=1e-13)
    assert (np.diff(np.sort(indices, axis=1)) > 0).all()
    radius = 1.001 * np.median(distances[:, -1])
    links = Neighbors(X).within(radius)
    links.data[:] = 1
    assert_array_equal(links.toarray(), exact <= radius)


@pytest.mark.parametrize("case", HARD)
@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_many_neighbours_are_ranked_alike_without_their_exact_distances(case, container):
    X = HARD[case](np.random.default_rng(0).integers(3, size=(150, 40)).astype(float))
    exact = cdist(X, X) + np.diag(np.full(len(X), np.inf))
    distances, indices = Neighbors(container(X)).nearest(30, exact=False)
    assert_allclose(np.take_along_axis(exact, indices, 1), np.sort(exact, axis=1)[:, :30], rtol=1e-10)
    assert_allclose(distances, np.sort(exact, axis=1)[:, :30], rtol=1e-6)


@pytest.mark.parametrize("join", ["mean", "either", "both"])
def test_links_are_joined_both_ways(join):
    rng = np.random.default_rng(0)
    indices = rng.random((40, 40)).argsort(axis=1)[:, :9]
    links = as_matrix(rng.integers(4, size=indices.shape).astype(float), indices, 40)
    joined, both_ways = symmetrized(links, join), np.array([links.toarray(), links.toarray().T])
    assert_array_equal(
        joined.toarray(), {"mean": np.mean, "either": np.max, "both": np.min}[join](both_ways, axis=0)
    )
    assert joined.has_canonical_format
    assert joined.data.all()


def test_all_shortest_paths_on_lengths_of_any_size(simd_level):
    """Such lengths make the order in which two close sources reach the vertices differ most."""
    rng, side = np.random.default_rng(0), sp.diags(np.ones(24), 1)
    for graph in (
        sp.csr_array(sp.kronsum(side, side)),
        sp.csr_array(sp.random(500, 500, 0.003, random_state=0)),
    ):
        graph.data = np.exp(8 * rng.normal(size=graph.nnz))
        with native_context() as context:
            found = core.shortest_paths(graph, None, context)
        assert_allclose(found, shortest_path(sp.csr_matrix(graph), "D", directed=False), rtol=1e-13)


@pytest.mark.parametrize("n", [1, 7, 64, 65, 129, 1003])
@pytest.mark.parametrize(("d", "levels"), [(1, 1), (1, 50), (2, 4), (3, 10), (5, 2**20)])
def test_the_tree_orders_neighbours_by_distance_and_then_by_index(simd_level, n, d, levels):
    X = np.random.default_rng(n).integers(levels, size=(n, d)).astype(float)
    exact = np.sqrt(cdist(X, X, "sqeuclidean"))
    ranked = exact.argsort(axis=1, kind="stable")
    for count in {1, min(n, 6), min(n, core.max_tree_neighbors)}:
        with native_context() as context:
            distances, indices, _ = core.find_own_neighbors(X, count, context)
        assert_array_equal(indices.reshape(n, count), ranked[:, :count])
        assert_array_equal(distances.reshape(n, count), np.sort(exact, axis=1)[:, :count])


@pytest.mark.parametrize("count", [core.max_tree_neighbors - 1, core.max_tree_neighbors])
def test_both_trees_agree_on_a_large_sample_with_heavy_tails(count):
    X = np.random.default_rng(0).standard_cauchy((10_000, 2))
    distances, indices = Neighbors(X).nearest(count)
    expected = Neighbors(X).nearest(count + 1, X)
    assert_allclose(distances, expected[0][:, 1:], rtol=1e-14)
    assert_array_equal(indices, expected[1][:, 1:])


def test_the_tree_keeps_the_values_of_rare_indicators_apart():
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((20_000, 4)) < 0.05, rng.random(20_000)]
    with native_context() as context:
        ordered = X[core.spatial_order(X, context)]
    # The last coordinate is swept about once for each combination of indicators.
    assert np.abs(np.diff(ordered[::64, -1])).sum() < 2 * 2**4


@pytest.mark.parametrize("d", [1, 3])
def test_the_tree_is_exact_on_values_of_many_magnitudes(simd_level, d):
    X = np.exp(np.random.default_rng(0).uniform(-200, 200, (8000, d)))
    assert_allclose(Neighbors(X).nearest(3)[0], Neighbors(X).nearest(4, X)[0][:, 1:], rtol=1e-14)


def test_a_constant_column_does_not_hide_distances_whose_squares_underflow():
    x = np.random.default_rng(0).random((200, 1))
    distances, indices = Neighbors(np.c_[x * 1e-200, np.ones(200)]).nearest(3)
    assert_allclose(distances, Neighbors(x).nearest(3)[0] * 1e-200, rtol=1e-9)
    assert_array_equal(indices, Neighbors(x).nearest(3)[1])


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_precomputed_distances_give_the_same_neighbours(container):
    X, new = np.split(swiss_roll(n=230), [200])
    plain, given = Neighbors(X), Neighbors(container(cdist(X, X)), precomputed=True)
    assert_array_equal(given.nearest(5)[1], plain.nearest(5)[1])
    assert_array_equal(given.nearest(5, container(cdist(new, X)))[1], plain.nearest(5, new)[1])
    assert_allclose(given.within(4).toarray(), plain.within(4).toarray())


@pytest.mark.parametrize("kind", [kind for kind in AFFINITIES if "precomputed" not in kind])
def test_graphs_equal_their_definitions(kind):
    X = np.random.default_rng(0).normal(size=(200, 2))
    weights = without_loops(Similarity(kind, 10, 0.5, 2.0, None).fit(X))
    expected = oracle.graph(X, kind, 10, 0.5, 2.0)
    assert_allclose(sp.csr_array(weights).toarray(), expected, atol=1e-14)
    found, known = component_labels(weights), component_labels(expected)
    assert_array_equal(found[:, None] == found, known[:, None] == known)


@pytest.mark.parametrize("X", [swiss_roll(n=900), blobs(n=600)[0], noisy_circle(n=350).repeat(2, axis=0)])
@pytest.mark.parametrize("count", [2, 8])
def test_shortest_paths_equal_scipys(X, count):
    graph = as_matrix(*Neighbors(X).nearest(count), len(X))
    expected = shortest_path(graph, "D", directed=False)
    with native_context() as context:
        assert_allclose(core.shortest_paths(graph, None, context), expected, rtol=1e-13)
        assert_allclose(core.shortest_paths(graph, np.array([5, 0]), context), expected[[5, 0]], rtol=1e-13)


def cycle(n):
    step = sp.csr_array((np.ones(n), (np.arange(n), (np.arange(n) + 1) % n)))
    return step + step.T


def eigenpairs(weights, count, laplacian="unnormalized"):
    rng = np.random.default_rng(0)
    return laplacian_eigenpairs(weights, component_labels(weights), count, laplacian, 1e-8, rng, None)


def test_the_filter_finds_the_fourfold_eigenvalues_of_a_torus(simd_level, monkeypatch):
    monkeypatch.delattr(eigen, "factorize")
    side = 2 - 2 * np.cos(2 * np.pi * np.arange(40) / 40)
    values, vectors = eigenpairs(sp.csr_array(sp.kronsum(cycle(40), cycle(40))), 11)
    assert_allclose(values, np.sort(np.add.outer(side, side), axis=None)[:11], atol=1e-12)
    assert_allclose(vectors.T @ vectors, np.eye(11), atol=1e-10)


def test_the_factor_finds_the_double_eigenvalues_of_a_long_cycle(monkeypatch):
    monkeypatch.delattr(eigen, "_filtered_iteration")
    values = eigenpairs(cycle(20_000), 5)[0]
    assert_allclose(values, 4 * np.sin(np.pi * np.array([0, 1, 1, 2, 2]) / 20_000) ** 2, rtol=1e-7)


@pytest.mark.parametrize("laplacian", ["unnormalized", "symmetric"])
@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize("gamma", [0.1, 3, 30])
def test_eigenpairs_of_nearly_disconnected_graphs(gamma, container, laplacian):
    weights = oracle.graph(blobs(n=450, d=2)[0], "rbf", gamma=gamma)
    weights[weights < 1e-60] = 0
    matrix = oracle.laplacian(weights, laplacian == "symmetric")
    values, vectors = eigenpairs(container(weights), 6, laplacian)
    assert_allclose(values, np.linalg.eigvalsh(matrix)[:6], atol=1e-10 * matrix.max())
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-7 * matrix.max())
    assert_allclose(vectors.T @ vectors, np.eye(6), atol=1e-6)


def test_each_component_has_an_eigenvalue_of_exactly_zero():
    values, vectors = eigenpairs(sp.csr_array(sp.block_diag([cycle(n) for n in (300, 200, 100)])), 4)
    assert_allclose(values, [0, 0, 0, 2 - 2 * np.cos(2 * np.pi / 300)], rtol=1e-9)
    assert_allclose(vectors.T @ vectors, np.eye(4), atol=1e-10)


def test_lanczos_restarts_and_survives_a_matrix_of_low_rank():
    rng = np.random.default_rng(0)
    for spectrum in (np.linspace(1, 0, 3000), np.r_[2, 2, np.zeros(998)]):
        found = eigen.largest_eigenpairs(sp.diags(spectrum).dot, len(spectrum), 3, 1e-8, 1000, rng, width=4)
        assert found.converged
        assert_allclose(found.values, spectrum[:3], atol=1e-12)
        assert_allclose(found.vectors.T @ found.vectors, np.eye(3), atol=1e-10)


def test_threads_change_no_bit_of_a_large_graphs_eigenvectors():
    X, results = blobs(n=4000)[0], []
    for n_threads in (1, 3):
        with threadpool_limits(n_threads, user_api="statblitz"):
            results.append(eigenpairs(Similarity("self_tuning", 10, 1, 1, None).fit(X), 4)[1])
    assert_array_equal(*results)


def test_a_sparse_factor_is_freed_by_the_thread_that_made_it(monkeypatch):
    """On any other thread, SuperLU would keep its memory."""
    threads = SimpleQueue()

    class Factor:
        def __init__(self, *args, **kwargs):
            threads.put(threading.current_thread())

        def __del__(self):
            threads.put(threading.current_thread())

    monkeypatch.setattr(factorization, "splu", Factor)
    solve = factorization.factorize(cycle(100), 5, 2)
    maker = threads.get_nowait()
    assert maker is not threading.current_thread()
    assert threads.empty()
    del solve
    assert threads.get(timeout=60) is maker


def test_a_large_tree_is_searched_off_the_calling_thread(monkeypatch):
    """SciPy's tree never looks for Ctrl-C."""
    X, calls = np.random.default_rng(0).random((300, 2)), []
    expected = Neighbors(X).nearest(3, X)[1], Neighbors(X).within(0.1, X[:200]).toarray()
    monkeypatch.setattr(_background, "_INSTANT_SIZE", 2000)
    monkeypatch.setattr(_background, "interruptibly", lambda call: calls.append(call) or interruptibly(call))
    search = Neighbors(X)
    assert_array_equal(search.nearest(3, X)[1], expected[0])
    assert_array_equal(search.within(0.1, X[:200]).toarray(), expected[1])
    assert len(calls) == 4  # two trees and two searches


def test_the_search_and_the_filter_can_be_interrupted():
    X = np.random.default_rng(0).random((400_000, 20))
    assert_interruptible(lambda: Neighbors(X).nearest(3))
    with native_context() as context:
        assert_interruptible(lambda: core.find_own_neighbors(X, 3, context))
    with native_context() as context:
        assert_interruptible(
            lambda: core.chebyshev_filter(cycle(999), X[:999, :8], 10**9, -2, 2, context), 0.1
        )


@pytest.mark.parametrize("rank", [12, 20, 40, 70])
def test_lanczos_ends_where_the_matrix_s_range_does(rank):
    spectrum = np.r_[np.linspace(2, 1, rank), np.zeros(400 - rank)]
    found = eigen.largest_eigenpairs(
        sp.diags(spectrum).dot, 400, 10, 1e-10, 100, np.random.default_rng(0), width=16
    )
    assert_allclose(found.values, spectrum[:10], rtol=1e-9)


@pytest.mark.parametrize("seed", [0, 5, 27])
def test_a_graph_in_many_pieces_but_for_rounding_has_eigenvalues_of_about_zero(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(500, 18)) * 10 ** rng.uniform(-3, 3, 18)
    weights = without_loops(Similarity("rbf", 1, 1, None, None).fit(X))
    assert eigenpairs(weights, 10, "random_walk")[0].max() < 2e-11
