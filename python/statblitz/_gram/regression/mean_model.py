"""The conditional mean of some columns given Z, as a sum of terms that each have a learnt ridge penalty.

The terms are lines, curves and products of the columns, kernels, curves of fitted indices, and jumps.
"""

import copy
import itertools

import numpy as np
from scipy.stats import rankdata

from statblitz._base.typing import FloatArray
from statblitz._gram.kernel import Kernel
from statblitz._gram.matrix import KernelMatrix, sample_matrix
from statblitz._gram.regression.directions import gradient_directions
from statblitz._gram.regression.evidence import EvidenceRidge
from statblitz._gram.regression.jumps import Jump, best_jumps, jumps_beside_lines
from statblitz._gram.regression.smoother import centered_features
from statblitz._gram.samples import Sample, standardize

_MOST_CURVE_TERMS, _CURVE_TERMS_IN_ALL, _MOST_PRODUCTS, _KERNEL_RANK = 12, 120, 120, 80
_JUMP_ROUNDS, _JUMPS_WITH_CORNERS = 4, 6
_GAMMAS = 0.5, 2.0
_CURVED_COLUMNS = 15, 40


def curve(values: FloatArray, size: int = _MOST_CURVE_TERMS) -> FloatArray:
    """A parabola and cosines that fall off as a cubic spline's do, on an axis between values and ranks."""
    ranks = rankdata(values)
    orders = np.arange(1, min(size, len(np.unique(ranks)) - 1) + 1)
    if len(orders) < 2:
        return np.empty((len(values), 0))
    axis = ((ranks - 1) / len(values) + (values - values.min()) / np.ptp(values)) / 2
    terms = np.column_stack([values**2 / 8, np.cos(np.outer(np.pi * axis, orders))])
    return (terms - terms.mean(axis=0)) / np.r_[1, orders**2]


def _column_terms(points: FloatArray) -> list[FloatArray]:
    """Of standardised columns: each one's line and curve, and the products of pairs if they are few."""
    d = points.shape[1]
    size = int(np.clip(_CURVE_TERMS_IN_ALL // max(d, 1), 3, _MOST_CURVE_TERMS))
    terms = [*(points[:, [j]] for j in range(d)), *(curve(column, size) for column in points.T)]
    if 0 < d * (d - 1) / 2 <= _MOST_PRODUCTS:
        first, second = np.triu_indices(d, 1)
        terms += np.hsplit(standardize(points[:, first] * points[:, second]), len(first))
    return terms


def kernel_term(matrix: KernelMatrix) -> FloatArray:
    return centered_features(matrix, 1e-4, min(_KERNEL_RANK, len(matrix) // 3))[0]


def leading_index(values: FloatArray) -> FloatArray:
    """The first principal component, standardised. Rounding keeps equal rows equal."""
    return standardize(values @ np.linalg.eigh(values.T @ values)[1][:, -1:])[:, 0].round(9)


def _nonlinear_terms(index: FloatArray) -> FloatArray:
    """Curve terms less their linear part, which would duplicate the terms that the index was fitted from."""
    terms = curve(index)
    return terms - np.outer(index, index @ terms / len(index))


def _leading_columns(points: FloatArray, targets: FloatArray, count: int) -> FloatArray:
    """Those whose line or parabola follows the targets most closely."""
    scores = sum(np.sum((part.T @ targets) ** 2, axis=1) for part in (points, standardize(points**2)))
    return points[:, np.sort(np.argsort(scores)[-count:])]


def fit_mean(
    points: FloatArray, terms: list[FloatArray], targets: FloatArray
) -> tuple[EvidenceRidge, list[Jump]]:
    """For centred ``targets``, given the numeric columns of Z and any further terms."""
    # With a penalty for each of very many columns, the evidence would fit the noise.
    if points.shape[1] > (most := int(np.clip(len(points) // 10, *_CURVED_COLUMNS))):
        curves = (
            [np.hstack([curve(column, 3) for column in points.T])]
            if 3 * points.shape[1] < len(points)
            else []
        )
        terms, points = [*terms, points, *curves], _leading_columns(points, targets, most)
    terms = terms + _column_terms(points)
    axes = list(points.T)
    if len(axes) > 1:
        mapped = points @ gradient_directions(points, targets)
        terms = terms + [kernel_term(sample_matrix(Sample(mapped), Kernel("rbf", g))) for g in _GAMMAS]
    model, jumps = EvidenceRidge(terms, targets), jumps_beside_lines(points, targets)
    if jumps:  # they may only mimic curves, so each pays a BIC penalty for its cut
        stepped = copy.copy(model)
        stepped.add([jump.step for jump in jumps], 5)
        gain = stepped.evidence - model.evidence - len(jumps) * np.log(len(points)) / 2
        model, jumps = (stepped, jumps) if gain > 0 else (model, [])
    if len(axes) > 1:
        indices = leading_index(mapped), leading_index(model.fitted)
        # Many steps in the fitted values would mimic the whole fit, so they get one jump at most.
        along = [jump for index in indices for jump in jumps_beside_lines(index[:, None], targets)]
        axes.append(indices[0])
        jumps += along
        model.add([*map(_nonlinear_terms, indices), *(jump.step for jump in along)], 5)
    for _ in range(_JUMP_ROUNDS):
        known, found = len(jumps), best_jumps(model, axes)
        if not found:
            break
        jumps += found
        pairs = itertools.combinations(range(min(len(jumps), _JUMPS_WITH_CORNERS)), 2)
        corners = [
            standardize(1.0 * (jumps[a].step > 0) * (jumps[b].step > 0)) for a, b in pairs if b >= known
        ]
        model.add([jump.step for jump in found] + corners)
    return model, jumps
