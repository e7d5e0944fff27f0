"""Critical points of small networks under weight decay, as in docs/neural.md.

Usage: python -m simulations.surfaces {convergence,counts} [--trials N]
"""

import itertools

import numpy as np
from sklearn.datasets import load_diabetes, load_wine
from sklearn.preprocessing import scale
from torch import nn

from simulations import run_study
from statblitz.neural import LossSurface


def surface(sizes, activation=nn.Tanh, data=None, n_rows=40, **settings):
    if data is None:
        X = np.random.default_rng(0).normal(size=(n_rows, sizes[0]))
        data = X, np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1]
    layers = [part for shape in itertools.pairwise(sizes) for part in (nn.Linear(*shape), activation())]
    return LossSurface(nn.Sequential(*layers[:-1]), *data, **{"alpha": 1e-3} | settings)


def networks():
    diabetes, (wine, cultivar) = load_diabetes(return_X_y=True), load_wine(return_X_y=True)
    return {
        "wide": surface([2, 50, 1]),
        "many rows": surface([8, 20, 1], n_rows=200),
        "deep": surface([5, 11, 11, 1], n_rows=100),
        "weak decay": surface([3, 40, 1], n_rows=100, alpha=1e-4),
        "diabetes": surface([10, 17, 1], nn.Softplus, [scale(part[:150]) for part in diabetes]),
        "wine": surface([13, 12, 3], nn.Sigmoid, (scale(wine), cultivar), loss=nn.functional.cross_entropy),
    }


def convergence(trials, names=None):
    for name, each in networks().items():
        if names is None or name in names:
            n_failed = each.critical_points(trials, random_state=1).n_failed
            print(f"{name}, {len(each.point)} parameters: {trials - n_failed} of {trials} converged")


def search_all(each, limits, n_init):
    """The loss and the index of the points found, under each limit on the index."""
    found = [each.critical_points(n_init, max_index=k, random_state=seed) for seed, k in enumerate(limits)]
    return np.concatenate([part.losses for part in found]), np.concatenate([part.index for part in found])


def counts(trials, widths=range(1, 7)):
    """Points that differ by the order or the signs of hidden units have one loss, and count once."""
    for width in widths:
        each, limits = surface([2, width, 1]), [*range(width + 1), None]
        losses, index = search_all(each, limits * 2, trials // 2)
        half = np.unique(losses[: len(losses) // 2].round(9))
        distinct, first = np.unique(losses.round(9), return_index=True)
        minima, saddles = np.count_nonzero(index[first] == 0), np.count_nonzero(index[first])
        is_late = ~np.isin(distinct, half)
        print(
            f"{len(each.point)} parameters: {minima} minima, {saddles} saddles, "
            f"ratio {saddles / minima:.1f}; "
            f"the second half of the searches added {is_late[index[first] == 0].sum()} and "
            f"{is_late[index[first] > 0].sum()}"
        )


if __name__ == "__main__":
    run_study(__doc__, convergence=(convergence, 10), counts=(counts, 400))
