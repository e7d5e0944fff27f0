"""Prediction error of four sparse estimators, against n and against the restricted eigenvalue.

The Lasso gets the best alpha for each sample, chosen with the true coefficients. It still has a slow rate on
one design, and falls behind best subset as the restricted eigenvalue shrinks. Writes sparse_rates.png.
"""

import argparse
from functools import partial

import matplotlib.pyplot as plt
import numpy as np

from statblitz import datasets, linear

SUBSET_METHODS = {
    "hard thresholding, s = 4": linear.IterativeHardThresholding(
        4, refit=True, tol=1e-3, fit_intercept=False
    ),
    "forward stepwise": linear.ForwardStepwise(2, fit_intercept=False),
    "best subset": linear.BestSubset(2, fit_intercept=False),
}
LABELS = ["Lasso, best alpha", *SUBSET_METHODS]
DESIGNS = {
    "Orthogonal": partial(datasets.make_orthogonal_design, n_features=40),
    "Pairs correlated at 0.99": partial(datasets.make_correlated_design, n_features=40),
    "Slow-rate": datasets.make_slow_rate_design,
}


def errors(X, y, coef):
    path = linear.lasso_path(X, y, eps=1e-5, tol=1e-8)[1]
    lasso = np.mean((X @ (path - coef[:, None])) ** 2, axis=0).min()
    return [lasso, *(linear.prediction_error(X, m.fit(X, y).coef_, coef) for m in SUBSET_METHODS.values())]


def mean_errors(design, trials):
    return np.mean([errors(*design(random_state=seed)) for seed in range(trials)], axis=0)


def draw(ax, x, rows):
    """Forward stepwise often lies under best subset, so the styles differ."""
    for label, curve, style in zip(LABELS, np.transpose(rows), ("o-", "^-", "s-", "x--"), strict=True):
        ax.loglog(x, curve, style, fillstyle="none", label=label)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few trials")
    trials = 1 if parser.parse_args().quick else 50

    figure, axes = plt.subplots(1, 4, figsize=(12, 3.6), layout="constrained")
    sizes = [50, 100, 200, 400, 800, 1600, 3200]
    for ax, (title, design) in zip(axes, DESIGNS.items(), strict=False):
        draw(ax, sizes, [mean_errors(partial(design, n), trials) for n in sizes])
        ax.set(title=title, xlabel="n")
    axes[0].set_ylabel("mean prediction error")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(LABELS))
    (floor,) = axes[2].loglog(sizes, 1 / (2 * np.sqrt(2 * np.array(sizes))), "k:")
    axes[2].legend([floor], [r"$1 / (2 \sqrt{2n})$"])

    designs = [
        partial(datasets.make_correlated_design, 400, 100, correlation=c)
        for c in (0, 0.5, 0.9, 0.97, 0.99, 0.999)
    ]
    eigenvalues = [
        linear.restricted_eigenvalue(design(random_state=0)[0], [0, 1]).upper for design in designs
    ]
    draw(axes[3], eigenvalues, [mean_errors(design, trials) for design in designs])
    axes[3].set(title="Correlated pairs, n = 400", xlabel="restricted eigenvalue, at most")
    axes[3].invert_xaxis()
    figure.savefig("sparse_rates.png", dpi=80)


if __name__ == "__main__":
    main()
