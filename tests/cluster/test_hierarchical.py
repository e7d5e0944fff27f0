import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment

from statblitz.cluster import HierarchicalKMeans, KMeans
from tests.cluster.test_kmeans import CONTAINERS, HARD, mixture
from tests.interruption import assert_interruptible
from tests.oracles import kmeans as oracle


@CONTAINERS
@pytest.mark.parametrize(("n", "d", "k"), [(500, 3, 1), (3000, 2, 129), (6000, 50, 300), (300, 4, 300)])
def test_labels_are_nearest_and_the_inertia_is_near_that_of_kmeans(container, n, d, k):
    X = mixture(n, d, 100)
    model = HierarchicalKMeans(k, random_state=0).fit(container(X))
    squared = oracle.squared_distances(X, model.cluster_centers_)
    assert_array_equal(model.labels_, squared.argmin(axis=1))
    assert len(set(model.labels_)) == k
    assert model.inertia_ == pytest.approx(squared.min(axis=1).sum())
    assert model.inertia_ <= 1.2 * KMeans(k, random_state=0).fit(X).inertia_


def test_three_levels():
    X = np.random.default_rng(0).random((60_000, 2), np.float32)
    model = HierarchicalKMeans(17_000, random_state=0).fit(X)
    assert len(set(model.labels_)) == 17_000
    # Hexagonal cells, which are the best for a continuous square, cost 0.1604 / k for each point.
    assert model.inertia_ < 0.1604 * len(X) / 17_000


def test_refinement_is_lloyds_algorithm():
    X = mixture(3000, 6, 50)
    rough, refined = (HierarchicalKMeans(150, n_refine=steps, random_state=0).fit(X) for steps in (0, 3))
    centers, labels = oracle.lloyd(X, rough.cluster_centers_, 3)
    assert_allclose(refined.cluster_centers_, centers, atol=1e-12)
    assert_array_equal(refined.labels_, labels)
    assert (rough.n_iter_, refined.n_iter_) == (1, 4)


@pytest.mark.parametrize("copies", [1, 30])
def test_far_rows_take_one_centre_each_and_no_more(copies):
    rng = np.random.default_rng(0)
    bulk, far = rng.normal(size=(20_000, 3)), 1e6 * rng.normal(size=(25, 3))
    model = HierarchicalKMeans(225, random_state=0).fit(np.vstack([bulk, far.repeat(copies, axis=0)]))
    assert model.inertia_ < 1.1 * HierarchicalKMeans(200, random_state=0).fit(bulk).inertia_


def test_centres_follow_the_weights():
    X = np.random.default_rng(0).random((8000, 2))
    weights = np.where(X[:, 0] < 0.5, 81, 1)
    model = HierarchicalKMeans(200, random_state=0).fit(X, sample_weight=weights)
    assert model.inertia_ < 1.2 * KMeans(200, random_state=0).fit(X, sample_weight=weights).inertia_


@CONTAINERS
@pytest.mark.parametrize(
    ("n", "d", "k"), [(1000, 2, 7), (5003, 3, 100), (4000, 40, 301), (50, 2, 50), (9, 1, 1)]
)
def test_balanced_clusters_are_equal_and_about_their_means(container, n, d, k):
    X = mixture(n, d, 5) ** 3
    model = HierarchicalKMeans(k, balanced=True, random_state=0).fit(container(X))
    assert np.abs(np.bincount(model.labels_, minlength=k) - n / k).max() < 1.5
    assert model.inertia_ == pytest.approx(oracle.cost(X, model.labels_))


@pytest.mark.parametrize("d", [2, 20])
def test_balanced_labels_are_near_the_optimal_transport(d):
    X = mixture(900, d, 4)
    model = HierarchicalKMeans(10, balanced=True, random_state=0).fit(X)
    costs = oracle.squared_distances(X, model.cluster_centers_).repeat(90, axis=1)
    assert model.inertia_ < 1.02 * costs[linear_sum_assignment(costs)].sum()


@pytest.mark.parametrize("kind", [*HARD, "identical"])
def test_balance_holds_on_degenerate_rows(kind):
    rng = np.random.default_rng(0)
    X = np.ones((2000, 2)) if kind == "identical" else HARD[kind](rng.normal(size=(2000, 2)), rng)
    assert_array_equal(np.bincount(HierarchicalKMeans(40, balanced=True, random_state=0).fit_predict(X)), 50)


def test_balance_is_by_weight():
    X, weights = mixture(4000, 3, 5), np.random.default_rng(0).integers(4, size=4000)
    labels = HierarchicalKMeans(50, balanced=True, random_state=0).fit_predict(X, sample_weight=weights)
    assert np.abs(np.bincount(labels, weights) - weights.sum() / 50).max() <= 2 * weights.max()
    weights[weights.argmax()] = 10**9
    labels = HierarchicalKMeans(50, balanced=True, random_state=0).fit_predict(X, sample_weight=weights)
    assert np.count_nonzero(np.bincount(labels, weights)) == 50


def test_cosine_on_sparse_rows_with_empty_columns():
    X = sp.random_array((900, 3000), density=0.001, random_state=0, format="csr")
    model = HierarchicalKMeans(150, metric="cosine", random_state=0).fit(X)
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    assert model.inertia_ == pytest.approx(model.transform(X).min(axis=1).sum())


def test_refinement_and_balance_are_refused_together():
    with pytest.raises(ValueError, match="would undo the balance"):
        HierarchicalKMeans(2, balanced=True, n_refine=1).fit(np.eye(3))


@pytest.mark.parametrize("balanced", [False, True])
def test_ctrl_c_stops_a_fit(balanced):
    X = mixture(400_000, 8, 1, np.float32)
    assert_interruptible(
        lambda: HierarchicalKMeans(100_000, balanced=balanced, max_iter=100).fit(X), after=0.2
    )
