import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import semi_supervised
from sklearn.datasets import load_digits, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from asv_bench.benchmarks.workloads.manifold import blobs, few_labels
from statblitz.semi_supervised import LabelPropagation, LabelSpreading
from tests.oracles import geometry as oracle
from tests.shared_data import read_table

X, TRUTH = blobs(n=500, d=2, k=3)
Y = few_labels(TRUTH, 3)
KNOWN, TARGETS = Y >= 0, 1.0 * (Y[:, None] == np.arange(3))
GRAPH = {"n_neighbors": 10, "radius": 2.5, "gamma": 1.0}
KINDS = {"knn": "nearest_neighbors", "self_tuning": "self_tuning", "radius": "radius", "rbf": "rbf"}


def shares(scores):
    return scores / scores.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("kernel", KINDS)
@pytest.mark.parametrize("clamping", [1, 0.3])
def test_propagation_equals_a_direct_solve(kernel, clamping):
    stop = clamping * KNOWN[:, None]
    walk = shares(oracle.graph(X, KINDS[kernel], **GRAPH))
    expected = np.linalg.solve(np.eye(500) - (1 - stop) * walk, stop * TARGETS)
    model = LabelPropagation(kernel, clamping=clamping, **GRAPH).fit(X, Y)
    assert_allclose(model.label_distributions_, expected, atol=1e-7)
    assert_array_equal(model.transduction_, expected.argmax(axis=1))


@pytest.mark.parametrize("kernel", KINDS)
@pytest.mark.parametrize("alpha", [0.01, 0.2, 0.9, 0.99])
@pytest.mark.parametrize("tol", [1e-3, 1e-7])
def test_spreading_equals_a_direct_solve_even_far_from_the_labels(kernel, alpha, tol):
    similarity = np.eye(500) - oracle.laplacian(oracle.graph(X, KINDS[kernel], **GRAPH), normalized=True)
    expected = shares(np.linalg.solve(np.eye(500) - alpha * similarity, TARGETS))
    model = LabelSpreading(kernel, alpha=alpha, tol=tol, **GRAPH).fit(X, Y)
    assert_allclose(model.label_distributions_, expected, atol=tol / 10)


@pytest.mark.parametrize("method", [LabelPropagation, LabelSpreading])
def test_the_gaussian_graph_equals_scikit_learns(method):
    params, y = {"kernel": "rbf", "gamma": 0.1, "tol": 1e-9, "max_iter": 10**5}, few_labels(TRUTH, 20)
    ours, theirs = method(**params).fit(X, y), getattr(semi_supervised, method.__name__)(**params).fit(X, y)
    assert_allclose(ours.label_distributions_, theirs.label_distributions_, atol=1e-7)
    assert_allclose(ours.predict_proba(X + 0.1), theirs.predict_proba(X + 0.1), atol=1e-7)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_classes", [2, 9, 30])
def test_sweeps_follow_strong_paths_that_are_not_the_shortest(n_classes, simd_level):
    rng, n = np.random.default_rng(0), 600
    weights = np.diag(np.ones(n - 1), 1) + np.triu(rng.random((n, n)) < 0.002, 2) * 1e-30
    weights += weights.T
    y = np.full(n, -1)
    y[rng.choice(n, n_classes, replace=False)] = np.arange(n_classes)
    system = np.eye(n) / 2 + oracle.laplacian(weights, normalized=True) / 2
    expected = shares(np.linalg.solve(system, y[:, None] == np.arange(n_classes)))
    model = LabelSpreading("precomputed", alpha=0.5).fit(sp.csr_array(weights), y)
    assert_allclose(model.label_distributions_, expected, atol=1e-5)


def test_labels_cross_a_long_path_without_underflow():
    n = 5000
    path, y = sp.diags([np.ones(n - 1)] * 2, [-1, 1]), np.r_[0, np.full(n - 2, -1), 1]
    harmonic = LabelPropagation("precomputed").fit(path, y)
    assert_allclose(harmonic.label_distributions_[:, 1], np.linspace(0, 1, n), atol=1e-7)
    for alpha in (0.2, 0.9, 0.99):
        spread = LabelSpreading("precomputed", alpha=alpha).fit(path, y)
        assert_array_equal(spread.transduction_, np.arange(n) >= n / 2)


@pytest.mark.parametrize("method", [LabelPropagation, LabelSpreading])
@pytest.mark.parametrize("kernel", ["knn", "rbf"])
def test_a_component_without_labels_is_flagged(method, kernel):
    rows, y = np.vstack([X, X[:20] / 10 + 1e3]), np.r_[Y, np.full(20, -1)]
    with pytest.warns(UserWarning, match="No label reaches 20 rows.* 2 connected components"):
        model = method(kernel, gamma=1).fit(rows, y)
    assert_array_equal(model.unreached_, np.arange(520) >= 500)
    assert_array_equal(model.transduction_, np.r_[method(kernel, gamma=1).fit(X, Y).transduction_, y[500:]])
    assert_allclose(model.label_distributions_[500:], 1 / 3)
    assert_array_equal(model.predict(rows[500:]), -1)
    assert_allclose(model.predict_proba(rows[500:]), 1 / 3)


@pytest.mark.parametrize("method", [LabelPropagation, LabelSpreading])
def test_rows_that_barely_touch_the_graph_take_their_neighbours_class(method):
    rows = np.vstack([X, [[0, 18], [20, 0], [20.1, 0], [20, 0.1]]])
    model = method("rbf", gamma=1).fit(rows, np.r_[Y, [-1] * 4])
    assert_array_equal(model.transduction_[500:], [1, 2, 2, 2])
    assert_array_equal(model.predict([[0, 1e4]]), [1])


def test_a_labelled_row_without_edges_keeps_its_label():
    for method in (LabelPropagation, LabelSpreading):
        assert_array_equal(method("radius").fit([[0], [1], [9]], [3, -1, 4]).transduction_, [3, 3, 4])


@pytest.mark.parametrize("dtype", [object, str])
def test_classes_may_be_text(dtype):
    names = np.array(["a", "b", "c", -1], dtype)
    assert_array_equal(
        LabelSpreading().fit(X, names[Y]).transduction_, names[LabelSpreading().fit(X, Y).transduction_]
    )


def test_soft_clamping_overrules_wrong_labels():
    rows, truth = make_moons(600, noise=0.08, random_state=0)
    y = few_labels(truth, 50)
    wrong = np.flatnonzero(y >= 0)[::5]
    y[wrong] = 1 - y[wrong]
    hard, soft = (LabelPropagation(n_neighbors=12, clamping=c).fit(rows, y).transduction_ for c in (1, 0.02))
    assert np.mean(hard != truth) > 0.05
    assert np.mean(soft != truth) < 0.01


def mnist():
    table = read_table("classification/mnist_5k.csv.gz")
    return table.drop(columns="label").to_numpy() / 255, table["label"].to_numpy()


@pytest.mark.parametrize("load", [mnist, lambda: load_digits(return_X_y=True)], ids=["mnist", "digits"])
def test_ten_labels_a_class_beat_classifiers_of_the_labels_alone(load):
    rows, truth = load()
    y = few_labels(truth, 10)
    alone = max(
        model.fit(rows[y >= 0], y[y >= 0]).score(rows[y < 0], truth[y < 0])
        for model in (SVC(C=10), LogisticRegression(max_iter=2000), KNeighborsClassifier(1))
    )
    for model in (LabelPropagation(), LabelSpreading(alpha=0.9)):
        assert np.mean((model.fit(rows, y).transduction_ == truth)[y < 0]) > alone + 0.02


def test_trouble_is_reported():
    for method in (LabelPropagation, LabelSpreading):
        with pytest.warns(ConvergenceWarning, match="max_iter=2"):
            method(max_iter=2).fit(X, Y)
    with pytest.raises(ValueError, match="no labelled row"):
        LabelPropagation().fit(X, np.full(500, -1))
    with pytest.raises(ValueError, match="NaN"):
        LabelPropagation().fit(X, np.where(KNOWN, Y, np.nan))
