import itertools
from collections import Counter

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

from statblitz._geometry.points import Points
from statblitz._runtime.context import native_context
from statblitz.cluster import kmeans_parallel, kmeans_plusplus, kmeans_sharp
from statblitz.datasets import make_subgaussian_mixture
from tests.oracles.kmeans import nearest, squared_distances

X = np.array([[0, 0], [1, 0], [0, 2], [3, 1], [2, 4.0]])
WEIGHTS = np.array([1, 2, 0.5, 1.5, 1])
D = squared_distances(X, X)
DRAWS = 6000


def masses(chosen):
    return WEIGHTS * D[:, list(chosen)].min(axis=1) if chosen else WEIGHTS


def law(chosen):
    return masses(chosen) / masses(chosen).sum()


def assert_follows(draw, exact):
    counts = Counter(tuple(draw(seed)) for seed in range(DRAWS))
    exact = {outcome: p for outcome, p in exact.items() if p > 0}
    assert set(counts) <= set(exact)
    assert (
        chisquare([counts[outcome] for outcome in exact], DRAWS * np.array(list(exact.values()))).pvalue
        > 1e-3
    )


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_plain_kmeans_plusplus_follows_the_exact_law(container):
    exact = {
        rows: np.prod([law(rows[:t])[rows[t]] for t in range(3)])
        for rows in itertools.permutations(range(5), 3)
    }
    points = Points(container(X), WEIGHTS).native
    with native_context() as context:
        assert_follows(lambda seed: points.plusplus(3, 1, seed, context), exact)


def test_greedy_kmeans_plusplus_follows_the_exact_law():
    exact = Counter()
    for first, a, b in itertools.product(range(5), repeat=3):
        best = min((a, b), key=lambda row: masses((first, row)).sum())
        exact[first, best] += law(())[first] * law((first,))[a] * law((first,))[b]
    assert_follows(
        lambda seed: kmeans_plusplus(X, 2, sample_weight=WEIGHTS, n_local_trials=2, random_state=seed)[1],
        exact,
    )


def test_the_law_holds_across_the_chunks_of_a_long_input():
    group = np.sort(np.random.default_rng(0).integers(5, size=1700))
    points = Points(X[group].astype(np.float32), (WEIGHTS / np.bincount(group))[group]).native
    exact = {
        rows: np.prod([law(rows[:t])[rows[t]] for t in range(3)])
        for rows in itertools.permutations(range(5), 3)
    }
    with native_context() as context:
        assert_follows(lambda seed: group[points.plusplus(3, 1, seed, context)], exact)


def test_kmeans_sharp_follows_the_exact_law():
    exact = Counter()
    for a, b, c, d in itertools.product(range(5), repeat=4):
        exact[(*sorted({a, b}), *sorted({c, d}))] += law(())[[a, b]].prod() * law((a, b))[[c, d]].prod()
    points = Points(X, WEIGHTS).native
    with native_context() as context:
        assert_follows(lambda seed: points.sharp(2, 2, seed, context), exact)


def test_kmeans_parallel_takes_rows_independently():
    exact = {}
    for first, *taken in itertools.product(range(5), *[(False, True)] * 5):
        chances = np.minimum(1, 2 * law((first,)))
        exact[(first, *np.flatnonzero(taken))] = law(())[first] * np.where(taken, chances, 1 - chances).prod()
    points = Points(X, WEIGHTS).native
    with native_context() as context:
        assert_follows(lambda seed: points.parallel(1, 1, 2, seed, context), exact)


def test_greedy_seeding_is_as_good_as_scikit_learns():
    data = make_subgaussian_mixture(1500, 5, n_clusters=20, separation=5, random_state=0)[0]
    ours, theirs = (
        np.mean(
            [
                squared_distances(data, seeding(data, 20, random_state=s)[0]).min(axis=1).sum()
                for s in range(30)
            ]
        )
        for seeding in (kmeans_plusplus, sklearn.cluster.kmeans_plusplus)
    )
    assert ours == pytest.approx(theirs, rel=0.03)


def test_seeding_without_a_packed_copy_draws_the_same_rows():
    data = np.random.default_rng(0).integers(100, size=(100_001, 50))
    assert_array_equal(*(kmeans_plusplus(data.astype(kind), 4, random_state=0)[1] for kind in ("f4", "f8")))


def test_oversampling_finds_every_separated_cluster(simd_level):
    data, truth = make_subgaussian_mixture(3000, 3, n_clusters=25, separation=40, random_state=0)
    assert len(set(truth[nearest(kmeans_parallel(data, 25, random_state=0), data)])) == 25
    centers, rows = kmeans_sharp(data, 25, random_state=0)
    assert_array_equal(centers, data[rows])
    assert len(set(truth[rows])) == 25
    assert 240 <= len(set(rows)) == len(rows) <= 250
    assert len(np.unique(kmeans_parallel(data, 25, oversampling=1e-3, n_rounds=1), axis=0)) == 25


@pytest.mark.parametrize("seeding", [kmeans_plusplus, kmeans_sharp])
def test_indices_are_distinct_rows_of_positive_weight(seeding):
    data = X.repeat(4, axis=0)
    centers, rows = seeding(sp.coo_array(data), 8, sample_weight=np.arange(20) % 2, random_state=0)
    assert_array_equal(centers, data[rows])
    assert (rows % 2 == 1).all()
    assert len(set(rows)) == len(rows)


@pytest.mark.parametrize("seeding", [kmeans_plusplus, kmeans_sharp, kmeans_parallel])
def test_bad_input_is_named(seeding):
    with pytest.raises(ValueError, match="n_clusters=6"):
        seeding(X, 6)
    with pytest.raises(ValueError, match="NaN"):
        seeding(X * np.nan, 2)
