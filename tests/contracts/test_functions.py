"""What test_invariance.py and test_input.py ask of estimators, for the functions that take matrices."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from statblitz import cluster, linear, manifold, robust, semi_supervised
from tests.contracts.test_input import untidily
from tests.contracts.test_invariance import assert_same
from tests.linear.problems import base

X, Y = base()
X = np.round(16 * X) / 16
LABELS, COEF = np.arange(80) % 2, np.array([3.0, 0, -2, 0, 0, 1])
GRAPH = np.maximum(np.abs(X @ X.T) - 1, 0)

WEIGHTED = {
    "enet_path": lambda X, y, **more: linear.enet_path(X, y, alphas=5, tol=1e-12, fit_intercept=True, **more)[
        1
    ],
    "glm_path": lambda X, y, **more: (
        linear.glm_path(X, y > 1, "binomial", alphas=5, eps=0.1, tol=1e-8, **more).coefs
    ),
    "logistic_path": lambda X, y, **more: linear.logistic_path(X, y > 1, Cs=[0.1, 1], tol=1e-9, **more)[1],
    "tradeoff_curve": lambda X, y, **more: linear.tradeoff_curve(X, y, n_points=5, **more).rss,
    "kmeans_plusplus": lambda X, y, **more: cluster.kmeans_plusplus(X, 4, random_state=0, **more)[0],
    "kmeans_sharp": lambda X, y, **more: np.unique(
        cluster.kmeans_sharp(X, 4, random_state=0, **more)[0], axis=0
    ),
}
OF_GRAPHS = {
    "ratio_cut": lambda graph: cluster.ratio_cut(graph, LABELS),
    "normalized_cut": lambda graph: cluster.normalized_cut(graph, LABELS),
    "graph_kernel": semi_supervised.graph_kernel,
}
#: Each call, and the power of the unit of X that its result has.
DIMENSIONS = {
    "prediction_error": (lambda X: linear.prediction_error(X, COEF, COEF / 2), 2),
    "span_distance": (lambda X: linear.span_distance(X, [0, 2]), 1),
    "lasso_oracle_bound": (lambda X: linear.lasso_oracle_bound(X, COEF / X.std(), [0], sigma=1).bound, 0),
    "iht_error_bound": (lambda X: linear.iht_error_bound(X, 1, 2, sigma=1).bound, -1),
    "sparse_eigenvalues": (lambda X: linear.sparse_eigenvalues(X, 3).smallest, 2),
    "restricted_eigenvalue": (lambda X: linear.restricted_eigenvalue(X, [0, 2]).upper, 2),
    "lasso_path": (lambda X: linear.lasso_path(X, Y, alphas=5, tol=1e-12)[1], -1),
    "tradeoff_curve": (lambda X: linear.tradeoff_curve(X, Y, n_points=5).coefs, -1),
    "kmeans_parallel": (lambda X: cluster.kmeans_parallel(X, 4, random_state=0), 1),
    "hausdorff_distance": (lambda X: manifold.hausdorff_distance(X[:40], X[40:]), 1),
    "sensitivity_curve": (lambda X: robust.sensitivity_curve(robust.MEstimator(), X, Y, X[:1], [0, 9]), 0),
    "ratio_cut": (lambda X: cluster.ratio_cut(np.abs(X @ X.T), LABELS), 2),
    "normalized_cut": (lambda X: cluster.normalized_cut(np.abs(X @ X.T), LABELS), 0),
}


@pytest.mark.parametrize("name", DIMENSIONS)
@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_a_result_has_the_units_of_its_formula(name, factor):
    call, power = DIMENSIONS[name]
    assert_same(call(X * factor) / factor**power, call(X))


@pytest.mark.parametrize("name", WEIGHTED)
def test_weights_are_repeats_and_a_row_without_any_may_hold_anything(name):
    counts = np.arange(80) % 3
    wild_X, wild_y = np.where(counts[:, None], X, 1e30), np.where(counts, Y, -1e30)
    repeated = WEIGHTED[name](X.repeat(counts, axis=0), Y.repeat(counts))
    assert_same(WEIGHTED[name](wild_X, wild_y, sample_weight=counts), repeated)


@pytest.mark.parametrize("container", [sp.csr_array, sp.csc_matrix])
def test_untidy_sparse_matrices_mean_their_dense_form(container):
    for name, call in WEIGHTED.items():
        assert_allclose(call(untidily(container(X)), Y), call(X, Y), atol=1e-6, err_msg=name)
    for name, call in OF_GRAPHS.items():
        assert_allclose(call(untidily(container(GRAPH))), call(GRAPH), atol=1e-9, err_msg=name)
