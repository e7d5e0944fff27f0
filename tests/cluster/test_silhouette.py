import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from threadpoolctl import threadpool_limits

from statblitz.cluster import KMeans, scan_kmeans, silhouette_samples, silhouette_score
from statblitz.datasets import make_subgaussian_mixture
from tests.cluster.test_kmeans import CONTAINERS, DTYPES, HARD, mixture
from tests.interruption import assert_interruptible
from tests.oracles import kmeans as oracle


def uneven_labels(n, k):
    """Clusters of all sizes, down to one row, in no order."""
    return (k * np.random.default_rng(1).random(n) ** 4).astype(int)


@DTYPES
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize(
    ("n", "d", "k"), [(5, 2, 3), (64, 1, 2), (333, 11, 7), (700, 12, 300), (1700, 67, 20)]
)
def test_equals_the_definition(simd_level, dtype, metric, n, d, k):
    X, labels = mixture(n, d, k, dtype), uneven_labels(n, k)
    values = silhouette_samples(X, labels, metric=metric)
    assert values.dtype == dtype
    expected = oracle.silhouettes(cdist(X.astype(float), X.astype(float), metric), labels)
    assert_allclose(values, expected, atol=2e-6 if dtype == np.float32 else 1e-12)


@DTYPES
@CONTAINERS
@pytest.mark.parametrize("d", [3, 40])
@pytest.mark.parametrize("kind", HARD)
def test_keeps_its_digits_where_rounding_is_worst(container, dtype, d, kind):
    rng = np.random.default_rng(0)
    X = HARD[kind](rng.normal(size=(400, d)), rng).astype(dtype)
    labels = KMeans(20, random_state=0).fit_predict(X)
    expected = oracle.silhouettes(cdist(X.astype(float), X.astype(float)), labels)
    assert_allclose(
        silhouette_samples(container(X), labels), expected, atol=1e-5 if dtype == np.float32 else 1e-9
    )


@CONTAINERS
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("power", [-900, 900])
def test_units_do_not_matter(container, metric, power):
    X, labels = mixture(100, 15, 3), uneven_labels(100, 4)
    assert_allclose(
        *(silhouette_samples(container(A), labels, metric=metric) for A in (X, np.ldexp(X, power))),
        atol=1e-12,
    )


@CONTAINERS
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_zero_rows_and_copies_are_as_in_scikit_learn(container, metric):
    X = np.vstack([mixture(60, 20, 3), np.zeros((4, 20))])
    labels = np.r_[uneven_labels(62, 4), 9, 9]
    expected = sklearn.metrics.silhouette_samples(X, labels, metric=metric)
    assert_allclose(silhouette_samples(container(X), labels, metric=metric), expected, atol=1e-12)
    assert_array_equal(silhouette_samples(container(np.tile(X[0], (64, 1))), labels, metric=metric), 0)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "sqeuclidean"},
        {"metric": "minkowski", "p": 3},
        {"metric": "seuclidean"},
        {"metric": "mahalanobis"},
        {"metric": lambda a, b: np.abs(a - b).max()},
        {"sample_size": 40, "random_state": 3},
        {"n_jobs": 2},
    ],
)
def test_other_metrics_and_samples_equal_scikit_learn(options):
    X, labels = load_iris(return_X_y=True)
    assert silhouette_score(X, labels, **options) == pytest.approx(
        sklearn.metrics.silhouette_score(X, labels, **options)
    )


@CONTAINERS
def test_precomputed_distances_over_several_blocks(container):
    X, labels = mixture(2100, 2, 5), uneven_labels(2100, 6)
    distances = container(cdist(X, X))
    assert_allclose(
        silhouette_samples(distances, labels, metric="precomputed"), silhouette_samples(X, labels), atol=1e-12
    )
    sample = {"sample_size": 300, "random_state": 0}
    assert silhouette_score(distances, labels, metric="precomputed", **sample) == pytest.approx(
        silhouette_score(X, labels, **sample)
    )


def test_frames_text_labels_and_bytes():
    X, labels = np.random.default_rng(0).integers(256, size=(200, 30)), uneven_labels(200, 3)
    expected = oracle.silhouettes(cdist(X, X), labels)
    names = pd.Series(labels).map({0: "z", 1: "a", 2: "m"})
    assert_allclose(silhouette_samples(pd.DataFrame(X), names), expected, atol=1e-12)
    assert_allclose(silhouette_samples(X.astype(np.uint8), labels - 1), expected, atol=1e-12)


def test_the_thread_count_changes_no_bit():
    X, labels, values = mixture(3000, 20, 5, np.float32), uneven_labels(3000, 9), []
    for n_threads in (1, 3):
        with threadpool_limits(n_threads, user_api="statblitz"):
            values.append(silhouette_samples(X, labels))
    assert_array_equal(*values)


@pytest.mark.parametrize(
    ("X", "labels", "metric", "message"),
    [
        (np.eye(3), [1, 1, 1], "euclidean", "Number of labels is 1"),
        (np.eye(3), [1, 2, 3], "euclidean", "Number of labels is 3"),
        (np.eye(3), [1, 2], "euclidean", "labels must have shape"),
        (np.eye(3), [1, 1, np.nan], "euclidean", "labels has missing values"),
        (np.eye(3), [1, 1, 2], "precomputed", "diagonal"),
        (np.eye(3) - 1, [1, 1, 2], "precomputed", "below 0"),
        (np.zeros((3, 2)), [1, 1, 2], "precomputed", "square"),
        (np.eye(3), [1, 1, 2], "nearness", "metric"),
        ([[0], [1], [2], [1e300]], [1, 1, 2, 2], "euclidean", "not finite"),
    ],
)
def test_bad_input_is_named(X, labels, metric, message):
    with pytest.raises(ValueError, match=message):
        silhouette_samples(X, labels, metric=metric)


@CONTAINERS
def test_ctrl_c_stops_it(container):
    X = container(mixture(200_000, 4, 1, np.float32))
    assert_interruptible(lambda: silhouette_score(X, np.arange(200_000) % 3), after=0.1)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_scan_finds_the_planted_k_and_reports_each_fit(container, metric):
    X = np.random.default_rng(0).normal(size=(600, 8)) + 12 * np.eye(8)[np.arange(600) % 5]
    scan = scan_kmeans(container(X), [40, *range(1, 9)], metric=metric, random_state=0)
    assert scan.best_n_clusters == 5
    assert scan.to_frame()["n_clusters"].tolist() == [*range(1, 9), 40]
    assert (np.diff(scan.inertia) < 0).all()
    assert np.isnan(scan.silhouette[0])
    for k, inertia, silhouette in zip(
        scan.n_clusters[1:], scan.inertia[1:], scan.silhouette[1:], strict=True
    ):
        model = KMeans(k, init=scan.centers[k], metric=metric).fit(X)
        assert inertia == pytest.approx(model.inertia_, rel=1e-3)
        assert silhouette == pytest.approx(
            sklearn.metrics.silhouette_score(X, model.labels_, metric=metric), abs=1e-3
        )


def test_a_scan_plots_both_curves_from_a_sample():
    plt = pytest.importorskip("matplotlib.pyplot")
    X = make_subgaussian_mixture(3000, 4, n_clusters=3, separation=9, random_state=0)[0]
    scan = scan_kmeans(X, range(2, 6), sample_size=500, random_state=0)
    assert_allclose(scan.silhouette, scan_kmeans(X, range(2, 6), random_state=0).silhouette, atol=0.04)
    figure = scan.plot().figure
    for axes, values in zip(figure.axes, (scan.inertia, scan.silhouette), strict=True):
        assert_array_equal(axes.lines[0].get_xydata().T, [scan.n_clusters, values])
    plt.close(figure)
