"""The adaptive spline's error and the screens' success, as in docs/smoothing.md.

Usage: python -m simulations.smoothing {curves,screens,additive} [--trials N]
"""

import numpy as np

from asv_bench.benchmarks.workloads.smoothing import CURVES, additive, curve
from simulations import run_study
from statblitz.linear import LassoCV
from statblitz.smoothing import (
    AdaptiveSmoothingSpline,
    FeatureScreening,
    SmoothingSpline,
    SparseAdditiveRegressorCV,
)


def curves(trials):
    for name in CURVES:
        for cls in (SmoothingSpline, AdaptiveSmoothingSpline):
            samples = (curve(seed, name=name, n=2048) for seed in range(trials))
            errors = [(cls().fit(x, y).predict(x) - signal) ** 2 for x, y, signal in samples]
            print(f"{name:<10}{cls.__name__:<24} error {np.mean(errors):.4f}")


def screens(trials):
    """The share of trials that keep all four columns, after one round and after three."""
    methods = ("pearson", "spline", "sirs", "dcor", "hsic")
    kept = np.zeros((len(methods), 2))
    for X, y in (additive(seed, n=400, p=10_000) for seed in range(trials)):
        kept += [
            [FeatureScreening(m, n_rounds=r).fit(X, y).support_[:4].all() for r in (1, 3)] for m in methods
        ]
    for method, rates in zip(methods, kept / trials, strict=True):
        print(f"{method:<10}", *rates)


def screened_fits(trials):
    rows, model = [], SparseAdditiveRegressorCV(screening=FeatureScreening(n_rounds=3))
    for seed in range(trials):
        (X, y), test = additive(seed, n=400, p=10_000), additive(trials + seed, n=1000, p=10_000)
        kept, score = model.fit(X, y).support_[:4].all(), model.score(*test)
        lasso = LassoCV(eps=0.05).fit(X, y).score(*test)
        rows.append([kept, score, lasso, model.fit(X, np.random.default_rng(seed).permutation(y)).cv_score_])
    print("all four selected {:.2f}; R2 {:.3f}, Lasso {:.3f}; permuted {:.3f}".format(*np.mean(rows, axis=0)))


if __name__ == "__main__":
    run_study(__doc__, curves=(curves, 50), screens=(screens, 20), additive=(screened_fits, 20))
