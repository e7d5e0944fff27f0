"""A smoothing problem on distinct knots, in units where x, y and the total weight are about 1."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz._runtime.context import native_context
from statblitz._statblitz import smoothing as core

#: Beyond these, no digit of the fit changes, and the elimination would overflow.
_LEAST_GAP, _PENALTY_RANGE = 1e-20, (1e-100, 1e100)


class Scores(NamedTuple):
    """One value for each penalty. The sums of squares are over all rows, tied ones included."""

    objective: FloatArray
    residual: FloatArray
    df: FloatArray
    log_determinant: FloatArray


@dataclass(frozen=True)
class SplineProblem:
    m: int
    x: FloatArray  # the knots, in the user's units
    rho: FloatArray  # for each gap
    # For each knot: its rows' total weight, mean, weighted sum of squares about that mean, and number.
    weights: FloatArray
    y: FloatArray
    scatter: FloatArray
    counts: FloatArray
    x_unit: float
    y_origin: float
    y_unit: float
    weight_unit: float

    @classmethod
    def of(cls, m: int, x: FloatArray, y: FloatArray, weights: FloatArray, repeats: bool) -> "SplineProblem":
        """From rows of positive weight. With ``repeats``, a weight is a number of observations."""
        if (x[1:] < x[:-1]).any():
            order = np.argsort(x, kind="stable")
            x, y, weights = x[order], y[order], weights[order]
        starts = np.flatnonzero(np.r_[True, x[1:] > x[:-1]])
        if len(starts) <= m:
            raise ValueError(
                f"A spline with m={m} needs at least {m + 1} distinct values of x with positive weight, "
                f"got {len(starts)}."
            )
        x_unit, y_origin = float(x[-1]) - float(x[0]), float(y.min() / 2 + y.max() / 2)
        if not 1e-50 < x_unit < 1e50:
            raise ValueError(f"x spans {x_unit:.3g}; rescale it to a range between 1e-50 and 1e50.")
        y_unit, weight_unit = float(y.max() - y_origin) or 1.0, float(weights.sum())
        sizes = np.diff(starts, append=len(x))
        counts = np.add.reduceat(weights, starts) if repeats else sizes.astype(np.float64)
        y, weights, scatter = (y - y_origin) / y_unit, weights / weight_unit, np.zeros(len(starts))
        if len(starts) < len(x):
            totals = np.add.reduceat(weights, starts)
            means = np.add.reduceat(weights * y, starts) / totals
            scatter = np.add.reduceat(weights * (y - means.repeat(sizes)) ** 2, starts)
            x, y, weights = x[starts], means, totals
        rho = np.ones(len(x) - 1)
        return cls(m, x.copy(), rho, weights, y, scatter, counts, x_unit, y_origin, y_unit, weight_unit)

    @property
    def gaps(self) -> FloatArray:
        return np.maximum(np.diff(self.x) / self.x_unit, _LEAST_GAP)

    @property
    def lam_unit(self) -> float:
        """The user's lam for a penalty of 1 here."""
        return self.weight_unit * self.x_unit ** (2 * self.m - 1)

    @property
    def n_observations(self) -> float:
        return float(self.counts.sum())

    def with_knots(self, more: FloatArray) -> "SplineProblem":
        """The same problem with further knots, which hold no data."""
        x = np.union1d(self.x, more)
        places = np.searchsorted(x, self.x)
        data = np.zeros((4, len(x)))
        data[:, places] = self.weights, self.y, self.scatter, self.counts
        rho = self.rho[np.searchsorted(self.x[1:-1], x[:-1], side="right")]
        return dataclasses.replace(
            self, x=x, rho=rho, weights=data[0], y=data[1], scatter=data[2], counts=data[3]
        )

    def reweighted(self, rho: FloatArray, precisions: FloatArray) -> "SplineProblem":
        """With the penalty of each gap and the weight of each knot multiplied."""
        return dataclasses.replace(
            self, rho=self.rho * rho, weights=self.weights * precisions, scatter=self.scatter * precisions
        )

    def score(self, penalties: FloatArray) -> Scores:
        arrays = core.SplineArrays(self.m, self.gaps, self.rho, self.weights, self.y)
        with native_context() as context:
            scores = core.score_penalties(arrays, np.clip(penalties, *_PENALTY_RANGE), context).T
        scores[:2] = np.maximum(scores[:2], 0) + self.scatter.sum()
        return Scores(*scores)

    def solve(self, penalty: float) -> core.SplineFit:
        arrays = core.SplineArrays(self.m, self.gaps, self.rho, self.weights, self.y)
        with native_context() as context:
            return core.fit_spline(arrays, float(np.clip(penalty, *_PENALTY_RANGE)), context)
