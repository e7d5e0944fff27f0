import pickle

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal

from statblitz.cluster import MiniBatchKMeans
from statblitz.datasets import make_subgaussian_mixture
from tests.cluster.test_kmeans import CONTAINERS, INITS, mixture
from tests.interruption import assert_interruptible
from tests.oracles import kmeans as oracle

TWINS = MiniBatchKMeans, sklearn.cluster.MiniBatchKMeans


@CONTAINERS
@pytest.mark.parametrize(("d", "k"), [(3, 5), (70, 40)])
def test_partial_fit_takes_scikit_learns_steps(simd_level, container, d, k):
    X, rng = mixture(2400, d, k), np.random.default_rng(0)
    ours, theirs = (kind(k, init=X[:k], reassignment_ratio=0) for kind in TWINS)
    for number, batch in enumerate(np.split(X, 6)):
        weights = rng.integers(3, size=len(batch)) * 10.0**number if number % 2 else None
        ours.partial_fit(container(batch), sample_weight=weights)
        theirs.partial_fit(batch, sample_weight=weights)
        assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
        assert_array_equal(ours.labels_, theirs.labels_)
        assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert ours.n_steps_ == theirs.n_steps_
    assert ours.get_params().keys() == theirs.get_params().keys()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("d", "k"), [(4, 10), (50, 40)])
def test_fit_does_as_well_as_scikit_learn_in_about_as_many_steps(d, k, weighted):
    X = mixture(5000, d, 30, np.float32)
    weights = np.exp(X[:, 0] / 2) if weighted else None
    ours, theirs = (
        [kind(k, batch_size=256, random_state=seed).fit(X, sample_weight=weights) for seed in range(8)]
        for kind in TWINS
    )
    assert np.mean([m.inertia_ for m in ours]) < 1.01 * np.mean([m.inertia_ for m in theirs])
    assert np.mean([m.n_steps_ for m in ours]) == pytest.approx(
        np.mean([m.n_steps_ for m in theirs]), rel=0.4
    )
    assert_array_equal(ours[0].labels_, oracle.nearest(X, ours[0].cluster_centers_))


@CONTAINERS
@pytest.mark.parametrize(
    "init", [*INITS, lambda X, k, random_state: sklearn.cluster.kmeans_plusplus(X, k, random_state=0)[0]]
)
def test_every_start_finds_tight_blobs_far_from_the_origin(container, init):
    X, truth = make_subgaussian_mixture(900, separation=2, scale=0.05, random_state=0)
    X = (X + (0 if callable(init) else 1e5)).astype(np.float32)
    model = MiniBatchKMeans(3, init=init, n_init=20, batch_size=100, random_state=0).fit(container(X))
    assert oracle.same_partition(model.labels_, truth)


def test_an_idle_centre_is_moved_unless_the_ratio_is_0():
    X = mixture(1000, 2, 3)
    start = np.vstack([X[:2], [1e3, 1e3]])
    for method in ("fit", "partial_fit"):
        moved, left = (
            getattr(MiniBatchKMeans(3, init=start, reassignment_ratio=r, random_state=0), method)(X)
            for r in (0.01, 0)
        )
        assert np.abs(moved.cluster_centers_).max() <= np.abs(X).max()
        assert_array_equal(left.cluster_centers_[2], start[2])


def test_the_rules_for_stopping():
    X = mixture(1000, 3, 4)
    endless = {"batch_size": 64, "max_iter": 9, "max_no_improvement": None, "random_state": 0}
    model = MiniBatchKMeans(4, **endless).fit(X)
    assert (model.n_steps_, model.n_iter_) == (9000 // 64, 9)
    for rule in ({"tol": 0.01}, {"max_no_improvement": 3}):
        assert 2 < MiniBatchKMeans(4, **(endless | rule)).fit(X).n_steps_ < 100


def test_without_labels_the_inertia_is_estimated():
    X, weights = 1e3 * mixture(20_000, 3, 4), np.random.default_rng(0).uniform(0, 50, 20_000)
    model = MiniBatchKMeans(4, random_state=0).fit(X, sample_weight=weights)
    exact = model.inertia_
    model.set_params(compute_labels=False).fit(X, sample_weight=weights)
    assert not hasattr(model, "labels_")
    assert model.inertia_ == pytest.approx(exact, rel=0.05)


def test_a_stored_stream_goes_on_as_it_would_have():
    batches = np.split(mixture(600, 3, 4), 6)
    model = MiniBatchKMeans(20, reassignment_ratio=0.5, random_state=0).fit(batches[0])
    copy = pickle.loads(pickle.dumps(model))
    for batch in batches[1:]:
        assert_array_equal(*(each.partial_fit(batch).cluster_centers_ for each in (model, copy)))
    assert model.partial_fit(batches[0][:1]).labels_.shape == (1,)


def test_bad_input_is_named():
    X = mixture(100, 2, 2)
    with pytest.warns(RuntimeWarning, match="init_size=3 should be larger than n_clusters=5"):
        model = MiniBatchKMeans(5, init_size=3).fit(X)
    with pytest.raises(ValueError, match="the model has 5 centres"):
        model.set_params(n_clusters=4).partial_fit(X)
    with pytest.raises(ValueError, match="n_samples=2 should be >= n_clusters=3"):
        MiniBatchKMeans(3).partial_fit(X[:2])


def test_ctrl_c_stops_a_fit():
    X = mixture(1000, 4, 1)
    assert_interruptible(lambda: MiniBatchKMeans(max_iter=10**9, max_no_improvement=None).fit(X), after=0.1)
