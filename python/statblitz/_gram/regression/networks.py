"""Sums of sigmoids in all directions, whose kernel is the arcsine (Williams 1997)."""

import numpy as np
from scipy.linalg import solve_triangular

from statblitz._base.typing import FloatArray
from statblitz._gram.regression.evidence import EvidenceRidge
from statblitz._gram.samples import spread_rows

_LANDMARKS, _LANDMARKS_PER_COLUMN = 300, 30
#: As shares of the points' variance: what is added along the slope, and the sigmoids' offsets and widths.
_STRETCH, _SMOOTH, _STEEP = 0.2, (0.3, 0.3), (0.1, 0.02)


def _directions(points: FloatArray, target: FloatArray, offset: float, width: float) -> FloatArray:
    """The kernel is the arcsine of their products.

    The target's slope lies among the directions that matter, so the points are stretched along it.
    """
    slope = np.linalg.lstsq(points, target)[0]
    slope /= np.linalg.norm(slope) or 1
    points = points + np.outer(points @ slope, slope) * ((1 + _STRETCH * len(slope)) ** 0.5 - 1)
    variance = np.sum(points**2) / len(points) or 1
    inside = np.column_stack([points, np.full(len(points), (offset * variance) ** 0.5)])
    return inside / np.sqrt(np.sum(inside**2, axis=1) + width * variance)[:, None]


def network_term(points: FloatArray, target: FloatArray) -> FloatArray:
    """Of many columns, a few dozen features hold only lines and products, so this takes hundreds."""
    inside = _directions(points, target, *_SMOOTH)
    landmarks = spread_rows(len(points), min(_LANDMARKS, _LANDMARKS_PER_COLUMN * points.shape[1]))
    kernel = np.arcsin(inside @ inside[landmarks].T)
    root = np.linalg.cholesky(kernel[landmarks] + 1e-8 * np.eye(kernel.shape[1]))
    return solve_triangular(root, kernel.T, lower=True, check_finite=False).T


def steep_network_evidence(points: FloatArray, of_sum: EvidenceRidge, of_difference: EvidenceRidge) -> float:
    """The log likelihood ratio of a steep network against noise, for what two variables' residuals share.

    That is the part of their sum's variance that their difference lacks. The lines are projected out.
    """
    n, d = points.shape
    if n <= d + 2:
        return 0.0
    lines = np.linalg.qr(np.column_stack([np.ones(n), points]))[0]

    def beside(values: FloatArray) -> FloatArray:
        return values - lines @ (lines.T @ values)

    inside = _directions(points, of_sum.targets[:, 0], *_STEEP)
    network = beside(beside(np.arcsin(inside @ inside.T)).T)
    if np.trace(network) < 1e-9 * n:  # the lines fit every distinct point
        return -np.inf
    excess = network * ((n - d - 1) / np.trace(network)) - beside(np.eye(n))
    share = np.clip(1 - np.sum(of_difference.residuals**2) / np.sum(of_sum.residuals**2), 0, 0.999)
    features, target = beside(of_sum.features), beside(of_sum.targets)
    with_noise = np.eye(n) + features @ features.T

    def evidence(covariance: FloatArray) -> float:
        root = np.linalg.cholesky(covariance)
        length = np.linalg.norm(solve_triangular(root, target, lower=True, check_finite=False))
        return float(-(n - d - 1) * np.log(length) - np.log(root.diagonal()).sum())

    return evidence(with_noise + share * excess) - evidence(with_noise)
