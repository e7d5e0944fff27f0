"""Average and conditional effects in a simulated observational study, where the truth is known."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

from statblitz.causal import TMLE, BARTRegressor, CausalBART, CausalForest, CausalTree

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="use a small sample")
quick = parser.parse_args().quick
n, rng = 400 if quick else 3000, np.random.default_rng(0)
X = rng.uniform(-1, 1, size=(n, 5))
treated = rng.random(n) < expit(2 * X[:, 1])
y = 2 * expit(4 * X[:, 0]) * treated + np.sin(2 * X[:, 1]) + X[:, 2] ** 2 + rng.normal(size=n)

tmle = TMLE(cv=2 if quick else 5, random_state=0).fit(X, y, treatment=treated)
print("The true average effect is 1.", tmle.summary(), tmle.balance_table().summary(), sep="\n\n")
print(CausalTree(random_state=0).fit(X, y, treatment=treated).summary())

grid = np.linspace(-0.95, 0.95, 39)
profile = np.column_stack([grid, np.zeros((len(grid), 4))])
forest = CausalForest(100 if quick else 2000, random_state=0).fit(X, y, treatment=treated)
bart = CausalBART(BARTRegressor(50, n_chains=1) if quick else None, random_state=0).fit(
    X, y, treatment=treated
)
marginal = tmle.marginal_effect(0, grid)
curves = {
    "Causal forest": (forest.predict(profile), forest.predict_interval(profile)),
    "BART": (bart.predict(profile), bart.predict_interval(profile)),
    "Marginal effect": (marginal.estimate, marginal.conf_int()),
}

_, axes = plt.subplots(1, 4, figsize=(12, 3), layout="constrained")
tmle.plot_overlap(axes[0]).set_title("Overlap")
for ax, (title, (estimate, limits)) in zip(axes[1:], curves.items(), strict=True):
    ax.fill_between(grid, *limits.T, alpha=0.25, label="95% band")
    ax.plot(grid, estimate, label="estimate")
    ax.plot(grid, 2 * expit(4 * grid), "k--", label="truth")
    ax.set(title=title, xlabel="x0", ylabel="effect", ylim=(-0.7, 2.7))
axes[1].legend()
plt.savefig("causal_effects.png", dpi=75)
