"""What a leaf holds, and the slopes that follow from a forest's means of it.

Near a point, the slopes of y on w solve cov(z, w) slopes = cov(z, y). Without an instrument, z is w.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from statblitz._base.typing import FloatArray, IntArray
from statblitz._storage import stored
from statblitz.causal._weights import relative


@dataclass(frozen=True)
class Centred:
    """Outcome, treatment and instrument, each less what the covariates predict, on a scale near 1."""

    matrix: FloatArray
    y: FloatArray
    w: FloatArray  # rows x slopes
    z: FloatArray | None
    weights: FloatArray | None
    arms: NDArray[Any]  # a split leaves a few rows of each on both sides
    units: IntArray

    def take(self, rows: IntArray, weights: FloatArray | None) -> "Centred":
        z, units = (
            None if self.z is None else self.z[rows],
            np.unique(self.units[rows], return_inverse=True)[1],
        )
        return Centred(
            self.matrix[rows], self.y[rows], self.w[rows], z, relative(weights), self.arms[rows], units
        )


class Local(NamedTuple):
    """The regression near each of some points."""

    means: FloatArray
    total: FloatArray  # the mean weight, as a column
    spread: FloatArray  # points x slopes x slopes: cov(z, w), or NaN if it is singular
    slopes: FloatArray


def _solve(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    if vectors.shape[1] == 1:
        return vectors / matrices[:, 0]
    valid, solved = ~np.isnan(matrices[:, 0, 0]), np.full(vectors.shape, np.nan)
    solved[valid] = np.linalg.solve(matrices[valid], vectors[valid, :, None])[..., 0]
    return solved


@stored("causal.Moments")
@dataclass(frozen=True)
class Moments:
    """The columns are w, y, z y and the upper triangle of z w; then z and 1, if they are needed.

    Each is multiplied by the row's weight.
    """

    n_slopes: int = 1
    has_instrument: bool = False
    is_weighted: bool = False

    @classmethod
    def of(cls, sample: Centred) -> Self:
        return cls(sample.w.shape[1], sample.z is not None, sample.weights is not None)

    @property
    def width(self) -> int:
        return self.n_slopes * (self.n_slopes + 5) // 2 + 1 + self.has_instrument + self.is_weighted

    def values(self, sample: Centred, y: FloatArray) -> FloatArray:
        w, (a, b) = sample.w, np.triu_indices(self.n_slopes)
        z = w if sample.z is None else sample.z[:, None]
        more = [z] * self.has_instrument + [np.ones((len(y), 1))] * self.is_weighted
        values = np.ascontiguousarray(np.column_stack([w, y, z * y[:, None], z[:, a] * w[:, b], *more]))
        return values if sample.weights is None else values * sample.weights[:, None]

    def _parts(self, means: FloatArray) -> list[FloatArray]:
        k = self.n_slopes
        w, y, zy, zw, z = np.split(means, np.cumsum([k, 1, k, k * (k + 1) // 2]), axis=1)
        return [w, y, zy, zw, z if self.has_instrument else w]

    def solve(self, moments: FloatArray) -> Local:
        total = moments[:, -1:] if self.is_weighted else np.ones((len(moments), 1))
        means = moments[:, :-1] / total if self.is_weighted else moments
        (w, y, zy, zw, z), (a, b) = self._parts(means), np.triu_indices(self.n_slopes)
        spread = np.empty((len(means), self.n_slopes, self.n_slopes))
        spread[:, a, b] = spread[:, b, a] = zw - z[:, a] * w[:, b]
        size = spread[:, 0, 0] if self.n_slopes == 1 else np.linalg.det(np.nan_to_num(spread))
        spread[~(np.abs(size) > 1e-12 * np.abs(zw[:, a == b].prod(axis=1)))] = np.nan
        return Local(means, total, spread, _solve(spread, zy - z * y))

    def gradient(self, at: Local, slope: int) -> FloatArray:
        """Points x width: how one slope changes with the moments."""
        (w, y, _, _, z), (a, b) = self._parts(at.means), np.triu_indices(self.n_slopes)
        u = _solve(at.spread, np.broadcast_to(np.eye(self.n_slopes)[slope], w.shape))
        uz = np.sum(u * z, axis=1, keepdims=True)
        by_w, by_z = uz * at.slopes, u * (np.sum(w * at.slopes, axis=1, keepdims=True) - y)
        by_zw = -u[:, a] * at.slopes[:, b] - (a != b) * u[:, b] * at.slopes[:, a]
        parts = [by_w, -uz, u, by_zw, by_z] if self.has_instrument else [by_w + by_z, -uz, u, by_zw]
        gradient = np.hstack(parts)
        if self.is_weighted:
            gradient = np.column_stack([gradient, -np.sum(gradient * at.means, axis=1)]) / at.total
        return gradient

    def slope_changes(self, changes: FloatArray, start: FloatArray) -> FloatArray:
        """Rows x parts x slopes: the slopes' change from the moments ``start``, shared among its parts.

        ``changes`` is rows x parts x width. A product changes by exactly each factor's change times the
        other's midpoint, so the shares add up.
        """
        ends = self.solve(start[None]), self.solve(start + changes.sum(axis=1))
        middle = Local(*((first + last) / 2 for first, last in zip(*ends, strict=True)))
        shares = [np.einsum("ijk,ik->ij", changes, self.gradient(middle, k)) for k in range(self.n_slopes)]
        return np.stack(shares, axis=-1)
