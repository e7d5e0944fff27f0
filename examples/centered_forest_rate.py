"""The centred forest's rate follows the number of strong predictors, not the dimension (Biau 2012).

The response depends on S of d uniform features. A pilot random forest, fitted to a separate sample, finds
them by permutation importance, and the centred forest splits those alone. Biau bounds its squared error by a
multiple of n^(-0.75 / (S log 2 + 0.75)), whatever d is. Splitting all features alike pays for the dimension.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

from statblitz.forest import CenteredForestRegressor, RandomForestRegressor

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="use small samples")
quick = parser.parse_args().quick
sizes = 250 * 4 ** np.arange(3 if quick else 5)
rng = np.random.default_rng(0)


def draw(n, n_strong, dimension):
    X = rng.random((n, dimension))
    truth = 10 * X[:, :n_strong].sum(axis=1) / np.sqrt(n_strong)
    return X, truth + rng.normal(size=n), truth


def strong_features(n_strong, dimension):
    X, y, _ = draw(1000, n_strong, dimension)
    rises = RandomForestRegressor(30, oob_importance=True, random_state=0).fit(X, y).oob_importances_
    return rises > 0.1 * rises.max()


def squared_error(n, n_strong, dimension, probabilities):
    X, y, _ = draw(n, n_strong, dimension)
    X_test, _, truth = draw(2000, n_strong, dimension)
    # Biau's choice of k_n, which balances bias and variance.
    n_leaves = round(n ** (1 / (1 + 0.75 / (n_strong * np.log(2)))))
    forest = CenteredForestRegressor(
        10 if quick else 100,
        n_leaves=n_leaves,
        feature_probabilities=probabilities,
        bounds=(0, 1),
        random_state=0,
    )
    return np.mean((forest.fit(X, y).predict(X_test) - truth) ** 2)


figure, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for ax, n_strong in zip(axes, (2, 4), strict=True):
    print(f"S = {n_strong}: Biau's bound has slope {-0.75 / (n_strong * np.log(2) + 0.75):.2f}")
    for color, dimension in enumerate((5, 20, 100)):
        for rule, probabilities, style in (
            ("strong", strong_features(n_strong, dimension), "o-"),
            ("all", None, "x:"),
        ):
            errors = [squared_error(n, n_strong, dimension, probabilities) for n in sizes]
            slope = np.polyfit(np.log(sizes), np.log(errors), 1)[0]
            print(f"  d = {dimension:3}, splitting {rule:6} features: slope {slope:.2f}")
            ax.loglog(sizes, errors, style, color=f"C{color}", label=f"d = {dimension}, {rule} features")
    ax.set(title=f"{n_strong} strong predictors", xlabel="training rows")
axes[0].set_ylabel("mean squared error")
axes[1].legend(title="Splits on", fontsize="small")
figure.savefig("centered_forest_rate.png", dpi=80)
