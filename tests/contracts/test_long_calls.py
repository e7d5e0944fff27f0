"""Python hears Ctrl-C only between calls, so a large factorisation must run on another thread."""

import threading

import numpy as np
import pytest

from statblitz import causal, cluster, linear, robust, smoothing, transfer
from statblitz._numerics import lapack as _background

#: Stands in for the real limit, so that small data count as large.
INSTANT_SIZE = 100
RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 24))
Y, TREATED = X[:, 0] + RNG.normal(size=600), RNG.random(600) < 0.5

CALLS = {
    "least squares": lambda: linear.LinearRegression().fit(X * np.geomspace(1, 1e3, 24), Y).singular_,
    "wide least squares": lambda: linear.LinearRegression().fit(X.T, Y[:24]),
    "leave-one-out": lambda: linear.RidgeCV().fit(X, Y),
    "least deviations": lambda: linear.MAPRegression("laplace").fit(X, Y),
    "minimax": lambda: linear.MAPRegression("uniform").fit(X, Y),
    "M": lambda: robust.MEstimator().fit(X, Y),
    "GM": lambda: robust.GMEstimator(random_state=0).fit(X, Y),
    "MM": lambda: robust.MMEstimator(n_init=5, random_state=0).fit(X, Y),
    "additive": lambda: smoothing.SparseAdditiveRegressor().fit(X, Y),
    "bands": lambda: smoothing.SparseAdditiveRegressor().fit(X, Y).confidence_bands(X, Y, [0]),
    "BART": lambda: causal.BARTRegressor(2, n_chains=1, n_warmup=1, n_draws=1).fit(X, Y),
    "projection": lambda: (
        causal.CausalForest(8, random_state=0).fit(X, Y, treatment=TREATED).best_linear_projection()
    ),
    "alignment": lambda: transfer.CovarianceAlignment(linear.Lasso()).fit(X, Y, X_target=2 * X),
    "certificate": lambda: cluster.certify_kmeans(X[:, :9] + 50 * TREATED[:, None], TREATED),
}


@pytest.mark.parametrize("name", CALLS)
def test_no_large_matrix_is_factorised_on_the_calling_thread(name, monkeypatch):
    threads = set()

    def watched(function):
        def call(matrix, *arguments, **keywords):
            # A QR triangle gets four times the size. Stacks of small matrices come in blocks.
            if matrix.ndim == 2 and matrix.size > 5 * INSTANT_SIZE:
                threads.add(threading.current_thread())
            return function(matrix, *arguments, **keywords)

        return call

    monkeypatch.setattr(_background, "_INSTANT_SIZE", INSTANT_SIZE)
    for routine in ("eigh", "eigvalsh", "inv", "lstsq", "pinv", "qr", "solve", "svd"):
        monkeypatch.setattr(np.linalg, routine, watched(getattr(np.linalg, routine)))
    CALLS[name]()
    assert threads
    assert threading.current_thread() not in threads
