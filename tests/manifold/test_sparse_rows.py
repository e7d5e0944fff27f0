"""Methods on neighbours and kernels answer for sparse rows as for the same rows dense, without that copy."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.base import clone

from statblitz import cluster, linear, manifold, semi_supervised
from statblitz._geometry.neighbors import Neighbors
from tests.sparse_text import documents

X, TOPICS = documents()
NEW = documents(30, seed=1)[0]
FEW_LABELS = np.where(np.arange(len(TOPICS)) < 30, TOPICS, -1)


def widened(rows):
    """A dense copy of a hundred of these would take 6 GB."""
    return sp.csr_matrix((rows.data, rows.indices * 20_000, rows.indptr), (rows.shape[0], 8_000_000))


def test_neighbours_are_those_of_all_distances():
    points = sp.csr_array(sp.vstack([X, X[:5], X[:5] * (1 + 1e-9), X[:1] * 0]))
    distances, search = cdist(NEW.toarray(), points.toarray()), Neighbors(points)
    for queries in (sp.csr_array(NEW), NEW.toarray()):
        found, indices = search.nearest(7, queries)
        assert_allclose(found, np.sort(distances)[:, :7], rtol=1e-12)
        assert_allclose(found, np.take_along_axis(distances, indices, 1), rtol=1e-12)
        assert_allclose(search.within(1.1, queries).toarray(), distances * (distances <= 1.1), rtol=1e-12)
    assert_allclose(search.nearest(2)[0][:5], [[0, 1e-9]] * 5, rtol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        *(
            manifold.KernelPCA(2, kernel=name, gamma=0.7)
            for name in ("linear", "cosine", "poly", "rbf", "sigmoid")
        ),
        manifold.KernelPCA(2, kernel="rbf", gamma=1, eigen_solver="matrix_free"),
        manifold.KernelPCA(2, kernel="rbf", gamma=1, eigen_solver="landmark", n_landmarks=60, random_state=0),
        manifold.Isomap(n_neighbors=10),
        *(
            manifold.LocallyLinearEmbedding(n_neighbors=10, method=name)
            for name in ("standard", "modified", "ltsa")
        ),
        manifold.SpectralEmbedding(random_state=0),
        manifold.SpectralEmbedding(affinity="rbf", gamma=1, random_state=0),
        manifold.DiffusionMap(),
    ],
    ids=str,
)
def test_embeddings_equal_the_dense_ones(model):
    ours, dense, wide = (clone(model).fit(rows) for rows in (X, X.toarray(), widened(X)))
    expected = dense.transform(NEW.toarray())
    for found in (
        ours.transform(NEW),
        ours.transform(NEW.toarray()),
        dense.transform(NEW),
        wide.transform(widened(NEW)),
    ):
        assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("settings", [{"kernel": "knn"}, {"kernel": "rbf", "gamma": 3}])
def test_labels_spread_as_among_dense_rows(settings):
    model = semi_supervised.LabelSpreading(**settings)
    expected = clone(model).fit(X.toarray(), FEW_LABELS).predict_proba(NEW.toarray())
    assert_allclose(model.fit(widened(X), FEW_LABELS).predict_proba(widened(NEW)), expected, atol=1e-9)


def test_spectral_clusters_equal_the_dense_ones():
    model = cluster.SpectralClustering(3, affinity="nearest_neighbors", random_state=0)
    assert_array_equal(model.fit_predict(widened(X)), model.fit_predict(X.toarray()))


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("y", [TOPICS, TOPICS == 1], ids=["three", "two"])
def test_support_vector_machines_equal_libsvm(kernel, y):
    settings = {"kernel": kernel, "tol": 1e-9, "decision_function_shape": "ovo", "coef0": 0.1}
    theirs, ours = svm.SVC(**settings).fit(X, y), linear.SVC(**settings).fit(X, y)
    for rows in (NEW, NEW.toarray()):
        assert_allclose(ours.decision_function(rows), theirs.decision_function(NEW), atol=1e-5)
    wide = linear.SVC(**settings, gamma=theirs._gamma).fit(widened(X), y)
    assert_allclose(wide.decision_function(widened(NEW)), theirs.decision_function(NEW), atol=1e-5)
    assert ours.set_params(probability=True).fit(X, y).predict_proba(NEW).sum() == pytest.approx(30)


def test_a_timestamp_among_sparse_columns_cancels_no_digits():
    stamped = sp.hstack([X, np.full((X.shape[0], 1), 1.7e9)], format="csr")
    plain, shifted = (linear.SVC(kernel="linear", tol=1e-9).fit(rows, TOPICS) for rows in (X, stamped))
    assert_allclose(shifted.decision_function(stamped), plain.decision_function(X), atol=1e-5)
