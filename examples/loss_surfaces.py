"""A critical point's index rises with its loss, and an over-parameterised network reaches zero error."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import spearmanr
from torch import nn

from statblitz.neural import LossSurface, MultilayerRegressor

quick, rng = "--quick" in sys.argv, np.random.default_rng(0)
figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")

X = rng.normal(size=(200, 8))
y = np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1]
for width in (1,) if quick else (2, 5, 20):
    network = nn.Sequential(nn.Linear(8, width), nn.Tanh(), nn.Linear(width, 1))
    surface = LossSurface(network, X, y, alpha=1e-3)
    # Free searches end at saddles of high index, so most are held to a lower one.
    limits = [*np.linspace(0, width, min(width + 1, 9), dtype=int).tolist(), None]
    n_init = 3 if quick else 100 // width
    found = [surface.critical_points(n_init, max_index=k, random_state=rng) for k in limits]
    losses, first = np.unique(np.concatenate([each.losses for each in found]).round(9), return_index=True)
    index, size = np.concatenate([each.index for each in found])[first], len(surface.point)
    print(f"{size} parameters, {len(losses)} points: Spearman's rho {spearmanr(losses, index).statistic:.2f}")
    for third in np.array_split(np.arange(len(losses)), min(3, len(losses))):
        print(f"    mean loss {losses[third].mean():.2f}, mean index {index[third].mean():.1f}")
    left.scatter(index + rng.uniform(-0.2, 0.2, len(index)), losses, 8, label=f"{size}")
left.set(xlabel="index (negative eigenvalues)", ylabel="loss at the critical point")
left.legend(title="parameters")

X, y = rng.normal(size=(60, 5)), rng.normal(size=60)  # nothing to learn but the rows themselves
for width in (24,) if quick else (4, 8, 16, 32):
    model = MultilayerRegressor([width], dropout_noise=0.3, learning_rate=0.02, random_state=0)
    condition = model.set_params(n_epochs=50 if quick else 2000).fit(X, y).rank_condition(X, y)
    print(condition)
    right.semilogy(
        condition.n_weights, condition.error, "ko", fillstyle="full" if condition.holds else "none"
    )
right.axvline(len(X), color="grey", linestyle=":")
right.set(xlabel="hidden weights (filled: full rank for 60 rows)", ylabel="training error")
figure.savefig("loss_surfaces.png", dpi=80)
