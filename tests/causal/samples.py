import numpy as np
from scipy.special import expit

from asv_bench.benchmarks.workloads.causal import confounded, wider_spread
from statblitz.causal import TreatmentEffectSubsetScan
from statblitz.linear import LinearRegression, LogisticRegression
from validation.entry import covers


def parametric():
    return LinearRegression(), LogisticRegression(C=np.inf, tol=1e-10)


def linear_study(seed=0, n=400):
    """The effect is 2 + x0, so its average is 2."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1.5, 1.5, size=(n, 3))
    treated = rng.random(n) < expit(X[:, 0] - X[:, 1] / 2)
    return X, X @ [1, 1, 0] + treated * (2 + X[:, 0]) + rng.normal(size=n), treated


def share_covered(limits, truth):
    return covers(limits, truth).mean()


def coverage(model, trials, n_rows=1000):
    """The means over seeded trials of what the model offers."""
    rows, grid = [], np.linspace(-0.8, 0.8, 5)
    for seed in range(trials):
        data = confounded(seed, n_rows)
        model.set_params(random_state=seed).fit(data.X, data.y, treatment=data.treated)
        ate = model.ate_
        row = {"average": share_covered(ate.conf_int(), 1), "bias": ate.estimate - 1, "stderr": ate.stderr}
        if hasattr(model, "marginal_effect"):
            row["marginal"] = share_covered(model.marginal_effect(0, grid).conf_int(), 2 * expit(4 * grid))
        if hasattr(model, "predict_interval"):
            row["pointwise"] = share_covered(model.predict_interval(data.X_test), data.effects)
        rows.append(row)
    return {key: round(float(np.mean([row[key] for row in rows])), 3) for key in rows[0]}


def scan_rates(trials, factor, n_rows=4000):
    """The share of trials that reject at 5%, and the mean Jaccard overlap with the planted subgroup."""
    rows = []
    for seed in range(trials):
        X, y, treated, planted = wider_spread(seed, n_rows, factor=factor)
        scan = TreatmentEffectSubsetScan(n_init=10, n_permutations=39, random_state=seed)
        found = scan.fit(X, y, treatment=treated).subgroup_
        rows.append([scan.pvalue_ <= 0.05, np.sum(found & planted) / np.sum(found | planted)])
    return np.mean(rows, axis=0)
