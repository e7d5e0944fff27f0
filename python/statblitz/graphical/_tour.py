"""This family's stops on the tour."""

import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.typing import FloatArray
from statblitz._runtime.tour import Stop
from statblitz.graphical import IsingModel, grid_edges

_SIDE, _SWEEPS, _COUPLING = 128, 500, 0.33


def _checkerboard_gibbs(fields: FloatArray) -> FloatArray:
    rng = np.random.default_rng(0)
    spins, total = np.sign(fields), np.zeros_like(fields)
    black = np.indices(fields.shape).sum(axis=0) % 2 == 0
    for _ in range(_SWEEPS):
        for color in (black, ~black):
            around = sum(np.roll(spins, shift, axis) for shift in (-1, 1) for axis in (0, 1))
            local = (fields + _COUPLING * around)[color]
            spins[color] = np.where(rng.uniform(-1, 1, len(local)) < np.tanh(local), 1, -1)
        total += spins
    return total


def stops() -> list[Stop]:
    ink = load_digits().images[:16].reshape(4, 4, 8, 8).transpose(0, 2, 1, 3).reshape(32, 32)
    clean = np.kron(np.where(ink > 7, 1.0, -1.0), np.ones((4, 4)))
    fields = 0.55 * clean * np.where(np.random.default_rng(0).random(clean.shape) < 0.25, -1, 1)

    def ours() -> FloatArray:
        model = IsingModel(fields.ravel(), grid_edges(_SIDE, _SIDE, periodic=True), _COUPLING)
        # A vote for each pixel needs no mixed chain.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            draws = model.gibbs(n_draws=_SWEEPS, n_warmup=0, n_chains=1, random_state=0).draws
        return draws[0].sum(axis=0, dtype=np.int16).reshape(fields.shape)

    return [
        Stop(
            f"Denoising a {_SIDE} x {_SIDE} sheet of digits by Gibbs sampling, which scikit-learn lacks",
            ours,
            lambda: _checkerboard_gibbs(fields),
            lambda total: (
                f"{np.mean(np.where(total > 0, 1, -1) != clean):.1%} of the pixels wrong, down from 25%"
            ),
            peer="NumPy",
        )
    ]
