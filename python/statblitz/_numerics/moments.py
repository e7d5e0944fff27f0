"""Means and scatter that merge without losing digits."""

from typing import NamedTuple

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz._numerics.large_squares import safe_threads


class Moments(NamedTuple):
    weight: float
    mean: FloatArray
    #: The weighted sums of products about the mean: a matrix, or only its diagonal.
    scatter: FloatArray

    @classmethod
    def of(cls, rows: FloatArray, weights: FloatArray, *, diagonal: bool = False) -> "Moments":
        if not weights.all():
            rows, weights = rows[weights > 0], weights[weights > 0]
        if not len(rows):
            size = rows.shape[1]
            return cls(0.0, np.zeros(size), np.zeros(size if diagonal else (size, size)))
        centered = np.subtract(rows, rows[0], dtype=np.float64)  # exact zeros for a constant column
        shift = np.einsum("i,ij->j", weights, centered) / weights.sum()  # BLAS would vary with its threads
        centered -= shift
        centered *= np.sqrt(weights)[:, None]
        with safe_threads(centered.shape[1]):
            scatter = np.einsum("ij,ij->j", centered, centered) if diagonal else centered.T @ centered
        return cls(float(weights.sum()), rows[0] + shift, scatter)

    def checked(self) -> "Moments":
        if not np.isfinite(self.scatter).all():
            raise ValueError("X or y is too large to square; rescale it.")
        return self

    def merge(self, other: "Moments") -> "Moments":
        """Chan, Golub and LeVeque's update."""
        if not (self.weight and other.weight):
            return self if self.weight else other
        shift, share = other.mean - self.mean, other.weight / (self.weight + other.weight)
        between = self.weight * share * (np.outer(shift, shift) if self.scatter.ndim == 2 else shift**2)
        return Moments(
            self.weight + other.weight, self.mean + share * shift, self.scatter + other.scatter + between
        )
