"""Jumps of a conditional mean along a column or an index, which smooth terms only blur."""

from dataclasses import dataclass

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz._gram.regression.evidence import EvidenceRidge

#: A jump is taken if its squared t statistic passes this. A false one costs only a degree of freedom.
_LEAST_EVIDENCE = 14.0
_LEAST_ROWS = 3


@dataclass(frozen=True)
class Jump:
    axis: FloatArray
    cut: float
    height: float  # in standard deviations of the noise

    @property
    def step(self) -> FloatArray:
        above = 1.0 * (self.axis > self.cut)[:, None]
        return above - above.mean()


def best_jumps(model: EvidenceRidge, axes: list[FloatArray]) -> list[Jump]:
    """Jumps that the model's terms cannot stand in for, taken greedily, at most one on each axis."""
    basis, residuals, n = model.basis(), model.residuals, len(model.residuals)
    counts, candidates, found = np.arange(1, n), [], []
    for axis in axes:
        order = np.argsort(axis)
        sums = np.cumsum(basis[order[:-1]], axis=0)
        # What the fit would leave of the indicator of the first k rows, for every k.
        left = counts * (n - counts) / n - np.einsum("ij,ij->i", sums, sums)
        usable = (
            (np.diff(axis[order]) > 1e-9) & (np.minimum(counts, n - counts) >= _LEAST_ROWS) & (left > 1e-3)
        )
        candidates.append((axis, order, np.where(usable, left, np.inf)))
    while candidates:
        gains = np.array(
            [np.sum(residuals[o[:-1]].cumsum(axis=0) ** 2, axis=1) / s for _, o, s in candidates]
        )
        best, place = np.unravel_index(gains.argmax(), gains.shape)
        noise = max(np.sum(residuals**2) - gains.max(), 1e-12 * n) / max(n - model.freedom, 1)
        if (evidence := gains.max() / noise) < _LEAST_EVIDENCE:
            break
        axis, order, left = candidates.pop(best)
        found.append(Jump(axis, axis[order[place : place + 2]].mean(), (evidence / left[place]) ** 0.5))
        step = found[-1].step
        residuals = residuals - (step - basis @ (basis.T @ step)) @ (step.T @ residuals) / left[place]
    return found


def jumps_beside_lines(points: FloatArray, targets: FloatArray) -> list[Jump]:
    """The best jump in each column beside lines alone, since many curves would hide it by standing in for it.

    Each cut is then moved to its best place given the others.
    """
    jumps = best_jumps(EvidenceRidge([points], targets, 0), list(points.T))
    for k in range(len(jumps) if len(jumps) > 1 else 0):
        others = [jump.step for jump in jumps[:k] + jumps[k + 1 :]]
        jumps[k] = (best_jumps(EvidenceRidge([points, *others], targets, 0), [jumps[k].axis]) or [jumps[k]])[
            0
        ]
    return jumps
