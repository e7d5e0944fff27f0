"""Preconditioned conjugate gradients. The core's Newton solver has its own, fused with its passes over X."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from statblitz._base.typing import FloatArray

_Operator: TypeAlias = Callable[[FloatArray], FloatArray]


def _dots(a: FloatArray, b: FloatArray) -> FloatArray:
    return np.einsum("ij,ij->j", a, b)


def _inverse(values: FloatArray) -> FloatArray:
    """0 where a value is not positive, so that a column without curvature takes no step."""
    return np.divide(1, values, out=np.zeros(values.shape), where=values > 1e-308)


class ConjugateGradients:
    """Solves for all columns of ``right`` side by side, and can be resumed.

    ``multiply`` must return a new array. ``tol`` is on the preconditioned residual, relative to the first.
    """

    def __init__(self, multiply: _Operator, precondition: _Operator, right: FloatArray, tol: float) -> None:
        self.multiply, self.precondition = multiply, precondition
        self.solution, self.residual = np.zeros(right.shape), np.array(right, order="C")
        self.direction = np.array(precondition(self.residual))
        self.energy = _dots(self.residual, self.direction)
        self.goal, self.n_iter = tol**2 * self.energy.max(), 0

    def run_until(self, n_iter: float) -> bool:
        """Whether it has converged."""
        while (active := self.energy > self.goal).any() and self.n_iter < n_iter:
            image = self.multiply(self.direction)
            step = active * self.energy * _inverse(_dots(self.direction, image))
            self.residual -= np.multiply(image, step, out=image)
            self.solution += np.multiply(self.direction, step, out=image)
            smoothed = self.precondition(self.residual)
            previous, self.energy = self.energy, _dots(self.residual, smoothed)
            self.direction *= active * self.energy * _inverse(previous)
            self.direction += smoothed
            self.n_iter += 1
        return not active.any()
