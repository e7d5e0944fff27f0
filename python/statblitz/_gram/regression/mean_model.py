"""The conditional mean of some columns given Z, as a sum of terms that each have a learnt ridge penalty.

The terms are lines, curves and products of the columns, surfaces of pairs, kernels, curves of fitted indices,
and jumps.
"""

import copy
import itertools
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from statblitz._base.typing import BoolArray, FloatArray
from statblitz._gram.kernel import Kernel
from statblitz._gram.matrix import KernelMatrix, sample_matrix
from statblitz._gram.regression.directions import gradient_directions
from statblitz._gram.regression.evidence import EvidenceRidge
from statblitz._gram.regression.interactions import interacting_pairs
from statblitz._gram.regression.jumps import Jump, best_jumps, jumps_beside_lines
from statblitz._gram.regression.smoother import centered_features
from statblitz._gram.samples import Sample, standardize

_MOST_CURVE_TERMS, _CURVE_TERMS_IN_ALL, _MOST_PRODUCTS, _KERNEL_RANK = 12, (120, 360), 120, 80
_JUMP_ROUNDS, _JUMPS_WITH_CORNERS = 4, 6
_GAMMAS = 0.5, 2.0
_CURVED_COLUMNS, _PAIRED_COLUMNS = (15, 40), 100
_ROWS_PER_SURFACE, _MOST_SURFACES, _SURFACE_RANK = 50, 8, 40


def curve(values: FloatArray, size: int = _MOST_CURVE_TERMS) -> FloatArray:
    """A parabola and cosines that fall off as a cubic spline's do, on an axis between values and ranks."""
    ranks = rankdata(values)
    orders = np.arange(1, min(size, len(np.unique(ranks)) - 1) + 1)
    if len(orders) < 2:
        return np.empty((len(values), 0))
    axis = ((ranks - 1) / len(values) + (values - values.min()) / np.ptp(values)) / 2
    terms = np.column_stack([values**2 / 8, np.cos(np.outer(np.pi * axis, orders))])
    return (terms - terms.mean(axis=0)) / np.r_[1, orders**2]


def _additive_terms(points: FloatArray, leading: BoolArray) -> list[FloatArray]:
    """A line and a curve for each ``leading`` column. The others share a penalty for each."""
    in_all = np.clip(len(points) // 5, *_CURVE_TERMS_IN_ALL)
    size = int(np.clip(in_all // max(leading.sum(), 1), 3, _MOST_CURVE_TERMS))
    own, others = points[:, leading].T, points[:, ~leading]
    terms = [others, *(column[:, None] for column in own), *(curve(column, size) for column in own)]
    if others.size and 3 * points.shape[1] < len(points):
        terms.append(np.hstack([curve(column, size) for column in others.T]))
    return terms


def products(points: FloatArray) -> FloatArray:
    """Of all pairs of columns, if they are few."""
    d = points.shape[1]
    first, second = np.triu_indices(d if d * (d - 1) / 2 <= _MOST_PRODUCTS else 0, 1)
    return standardize(points[:, first] * points[:, second])


def kernel_term(matrix: KernelMatrix) -> FloatArray:
    return centered_features(matrix, 1e-4, min(_KERNEL_RANK, len(matrix) // 3))[0]


def leading_index(values: FloatArray) -> FloatArray:
    """The first principal component, standardised. Rounding keeps equal rows equal."""
    return standardize(values @ np.linalg.eigh(values.T @ values)[1][:, -1:])[:, 0].round(9)


def nonlinear_terms(index: FloatArray) -> FloatArray:
    """Curve terms less their linear part, which would duplicate the terms that the index was fitted from."""
    terms = curve(index)
    return terms - np.outer(index, index @ terms / len(index))


def _leading_columns(points: FloatArray, targets: FloatArray, count: int) -> BoolArray:
    """Those whose line or parabola follows the targets most closely."""
    scores = sum(np.sum((part.T @ targets) ** 2, axis=1) for part in (points, standardize(points**2)))
    return np.isin(np.arange(points.shape[1]), np.argsort(scores)[-count:])


def _add_surfaces(model: EvidenceRidge, points: FloatArray) -> tuple[list[FloatArray], list[FloatArray]]:
    """Adds a product and a kernel for each pair of columns that interact. Returns those terms and pairs."""
    pairs: list[tuple[int, int]] = []
    terms: list[FloatArray] = []
    most = min(len(points) // _ROWS_PER_SURFACE, _MOST_SURFACES)
    while len(pairs) < most:
        found = [
            pair for pair in interacting_pairs(points, leading_index(model.residuals)) if pair not in pairs
        ]
        if not (found := found[: min(max(len(pairs), 2), most - len(pairs))]):
            break
        known, pairs = len(terms), pairs + found
        for both in (points[:, pair] for pair in found):
            matrix = sample_matrix(Sample(both), Kernel("rbf", 0.4))
            terms += [products(both), centered_features(matrix, 1e-4, _SURFACE_RANK)[0]]
        model.add(terms[known:])
    return terms, [points[:, pair] for pair in pairs]


@dataclass(frozen=True)
class Mean:
    model: EvidenceRidge
    jumps: list[Jump]
    #: The terms that each follow one or two columns, or one linear index. Few rows suffice to learn those.
    #: Empty if there are only two columns.
    simple_terms: list[FloatArray]
    #: The columns that got terms of their own.
    points: FloatArray
    #: The pairs of columns that got surfaces.
    pairs: list[FloatArray]


def fit_mean(points: FloatArray, terms: list[FloatArray], targets: FloatArray) -> Mean:
    """For centred ``targets``, given the numeric columns of Z and any further terms."""
    # With a penalty for each of very many columns, the evidence would fit the noise.
    leading = _leading_columns(points, targets, int(np.clip(len(points) // 10, *_CURVED_COLUMNS)))
    terms = terms + _additive_terms(points, leading)
    simple = EvidenceRidge(terms, targets, 3) if points.shape[1] > 2 else None
    pairs: list[FloatArray] = []
    if simple:
        paired = _leading_columns(points, targets, _PAIRED_COLUMNS)
        surfaces, pairs = _add_surfaces(simple, points[:, paired])
        terms += surfaces
    points = points[:, leading]
    terms += [column[:, None] for column in products(points).T]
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
        model.add([*map(nonlinear_terms, indices), *(jump.step for jump in along)], 5)
    for _ in range(_JUMP_ROUNDS):
        known, found = len(jumps), best_jumps(model, axes)
        if not found:
            break
        jumps += found
        both = itertools.combinations(range(min(len(jumps), _JUMPS_WITH_CORNERS)), 2)
        corners = [
            standardize(1.0 * (jumps[a].step > 0) * (jumps[b].step > 0)) for a, b in both if b >= known
        ]
        model.add([jump.step for jump in found] + corners)
    if not simple:
        return Mean(model, jumps, [], points, pairs)
    lines = [leading_index(points @ np.linalg.lstsq(points, targets)[0]), *axes[points.shape[1] :]]
    simple_terms = [simple.features, *(jump.step for jump in jumps), *map(nonlinear_terms, lines)]
    return Mean(model, jumps, simple_terms, points, pairs)
