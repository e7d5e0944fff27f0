"""Draws of each person's tastes from near their posterior, with the weights of importance sampling.

Many choices pin a person's tastes down to a region that few of the population's draws reach. The logarithm of
the simulated likelihood is then far too low, and all the estimates shrink towards 0.

A person's coordinates e are standard normal in the population, whatever the distributions of the tastes.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from statblitz._base.typing import FloatArray
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import choice as core
from statblitz.choice._data import Choices
from statblitz.choice._mixing import VARIANCES, Mixing, Simulator, quantiles

#: A logit's posterior has heavier tails than Laplace's approximation.
_WIDENING = 1.2


def _standard(mixing: Mixing, e: FloatArray) -> FloatArray:
    """The tastes' standard draws, which lie along the last axis."""
    z = e.copy()
    for k, name in enumerate(mixing.distributions):
        if VARIANCES[name] != 1:
            z[..., k] = quantiles(name, ndtr(e[..., k]))
    return z


def _quadratic(
    mixing: Mixing, choices: Choices, design: FloatArray, params: FloatArray, e: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Each person's log posterior at e, its gradient, and Gauss and Newton's curvature."""
    random, factor, people = list(mixing.random), mixing.factor(params), choices.person_starts[:-1]
    latent = params[random] + _standard(mixing, e) @ factor.T
    tastes = np.where(mixing.signs != 0, mixing.signs * np.exp(latent.clip(max=30)), latent)
    stretches = (_standard(mixing, e + 1e-4) - _standard(mixing, e - 1e-4)) / 2e-4
    slopes = np.where(mixing.signs != 0, tastes, 1)[..., None] * factor * stretches[:, None]

    x = design[:, random]
    utilities = design[:, mixing.fixed] @ params[mixing.fixed]
    utilities += np.einsum("rk,rk->r", x, tastes[choices.spread(choices.owners)])
    totals = np.logaddexp.reduceat(utilities, choices.situation_starts[:-1])
    chances = np.exp(utilities - choices.spread(totals))[:, None]
    means = choices.sums(chances * x)
    x = (x - choices.spread(means)) * np.sqrt(chances)
    first_rows = choices.situation_starts[people]
    information = np.stack([np.add.reduceat(column[:, None] * x, first_rows) for column in x.T], axis=1)
    return (
        -np.add.reduceat(totals, people) - np.sum(e**2, axis=1) / 2,
        -np.einsum("pk,pkl->pl", np.add.reduceat(means, people), slopes) - e,
        slopes.swapaxes(1, 2) @ information @ slopes + np.eye(len(random)),
    )


@dataclass(frozen=True)
class CentredDraws:
    """A person's e is their mode plus their root times standard normals."""

    mixing: Mixing
    choices: Choices
    design: FloatArray
    modes: FloatArray  # people x tastes
    roots: FloatArray  # people x tastes x tastes
    log_volumes: FloatArray

    @classmethod
    def at(cls, mixing: Mixing, choices: Choices, design: FloatArray, params: FloatArray) -> "CentredDraws":
        e = np.zeros((len(choices.person_starts) - 1, len(mixing.random)))
        found, shares = _quadratic(mixing, choices, design, params, e), np.ones((len(e), 1))
        for _ in range(30):
            heights, gradients, curvatures = found
            values, vectors = np.linalg.eigh(curvatures)
            roots = vectors / np.sqrt(values := values.clip(1))[:, None]
            moves = np.einsum("pk,pkl->pl", gradients, roots) * shares
            if np.abs(moves).max() < 0.01:
                break
            trial = e + np.einsum("pkl,pl->pk", roots, moves)
            reached = _quadratic(mixing, choices, design, params, trial)
            rose = reached[0] >= heights
            for kept, new in zip((e, *found), (trial, *reached), strict=True):
                kept[rose] = new[rose]
            shares = np.where(rose[:, None], np.minimum(2 * shares, 1), shares / 4)
        # The symmetric root, unlike the eigenvectors, changes smoothly with the parameters.
        roots = _WIDENING * roots @ vectors.swapaxes(1, 2)
        return cls(mixing, choices, design, e, roots, np.log(_WIDENING / np.sqrt(values)).sum(axis=1))

    def simulator(self, method: str, n_draws: int, seed: list[int]) -> Simulator:
        (n_people, size), group = self.modes.shape, core.draw_group
        require_memory(16.0 * n_people * n_draws * (size + 1), "The table of draws", "Give a small n_draws.")
        normal = replace(self.mixing, distributions=("normal",) * size).draw(method, n_people, n_draws, seed)
        normal = normal.reshape(len(normal), -1, size, group)
        sets, log_weights = (
            np.empty((n_people, *normal.shape[1:])),
            np.empty((n_people, normal.shape[1], group)),
        )
        for people in np.array_split(np.arange(n_people), -(-n_people // 32)):
            own = normal[people % len(normal)]
            e = self.modes[people, None, :, None] + self.roots[people, None] @ own
            log_weights[people] = np.sum(own**2 - e**2, axis=2) / 2 + self.log_volumes[people, None, None]
            sets[people] = _standard(self.mixing, e.swapaxes(2, 3)).swapaxes(2, 3)
        data = self.mixing, self.choices, self.design
        return Simulator(*data, sets.reshape(n_people, -1), n_draws, log_weights.ravel())
