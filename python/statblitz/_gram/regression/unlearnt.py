"""How much of a shared mean two regressions on Z may have left in their residuals.

Such a rest looks like shared noise. But shared noise is no function of Z, whereas a part of the rest shows to
a richer model: in the sum of X and Y, and not in their difference.
"""

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz._gram.kernel import Kernel
from statblitz._gram.matrix import sample_matrix
from statblitz._gram.regression.evidence import EvidenceRidge
from statblitz._gram.regression.mean_model import Mean, curve, leading_index, nonlinear_terms, products
from statblitz._gram.regression.networks import network_term, steep_network_evidence
from statblitz._gram.regression.smoother import centered_features
from statblitz._gram.samples import Sample, spread_rows

_MOST_ROWS = 3000
#: Chance gives a term this much in about one sample of eighty.
_LEAST_EVIDENCE = 2.5
#: Beside lines alone, chance gives a network the first in one sample of seventy. The simple terms were picked
#: for their fit, so chance gives them up to the second.
_LEAST_BESIDE_LINES, _PICKED_EVIDENCE = 1.5, 15.0
#: The rest is taken to be so many times the part that shows: of an interaction of many columns at most, and
#: of the detail of curves and surfaces.
_MOST_HIDDEN, _HIDDEN_DETAIL = 10, 1.5
#: On fewer rows than the first for each column, a steep network may show no sign, so it has to be ruled out.
#: Up to the second, it has to be less likely than shared noise.
_FEW_ROWS, _ENOUGH_ROWS = 40, 100
#: What steep networks leave in the residuals, as a share of what is learnt of them.
_LEAST_LEFT, _MOST_LEFT = 0.08, 1.5
#: A log likelihood ratio falls below it, under its own model, with a chance of at most exp(-2.5), or 8%.
_RULED_OUT = -2.5
_CURVE_RANK, _SURFACE_RANK, _RANK_IN_ALL = 12, 100, 500


def _leading_target(model: EvidenceRidge) -> tuple[FloatArray, FloatArray]:
    """The combination of targets with the largest residuals, and those, in units of their spread."""
    direction = np.linalg.eigh(model.residuals.T @ model.residuals)[1][:, -1]
    residuals = model.residuals @ direction
    return model.targets @ direction / residuals.std(), residuals / residuals.std()


def _detail(views: list[FloatArray], most_rank: int) -> FloatArray:
    """A narrow kernel's features of each column, or of each pair."""
    n, rank = len(views[0]), min(most_rank, _RANK_IN_ALL // len(views))
    matrices = (sample_matrix(Sample(view), Kernel("rbf", view.shape[1])) for view in views)
    return np.hstack([centered_features(matrix, 1e-4, min(rank, n // 6))[0] for matrix in matrices])


def _masked_interaction(points: FloatArray, rivals: list[FloatArray], simple: EvidenceRidge) -> float:
    """The variance that the first rival adds to lines, if it is the best account of the simple target.

    On few rows, the simple terms mimic so much of an interaction that nothing shows beside them.
    """
    lines = EvidenceRidge([points], simple.targets, 6)
    rivals = [*rivals, nonlinear_terms(leading_index(lines.fitted))]
    beside = [term - points @ np.linalg.lstsq(points, term)[0] for term in rivals]
    (evidence, variance), *others = map(lines.gain, beside)
    least = max(_LEAST_BESIDE_LINES, simple.evidence - lines.evidence - _PICKED_EVIDENCE, max(others)[0])
    return variance if evidence > least else 0.0


def _may_be_steep_network(points: FloatArray, of_sum: EvidenceRidge, of_difference: EvidenceRidge) -> bool:
    """Whether all that the residuals share may be the rest of a network, and not noise."""

    def leaves_enough(of_sum: EvidenceRidge, of_difference: EvidenceRidge) -> bool:
        shared = np.sum(of_sum.residuals**2) - np.sum(of_difference.residuals**2)
        learnt = np.sum(of_sum.fitted**2) - np.sum(of_difference.fitted**2)
        return bool(_LEAST_LEFT * learnt < shared < _MOST_LEFT * learnt)

    simple = of_sum, of_difference
    lines = [EvidenceRidge([points], model.targets, 6) for model in simple]
    if not (leaves_enough(*lines) or leaves_enough(*simple)):
        return False
    least = _RULED_OUT if len(points) < _FEW_ROWS * points.shape[1] else 0
    evidence = steep_network_evidence(points, *lines)
    # The simple terms count only if they do more than mimic a network.
    if of_sum.evidence - lines[0].evidence > _PICKED_EVIDENCE + max(evidence, 0):
        return leaves_enough(*simple) and steep_network_evidence(points, *simple) > least
    return leaves_enough(*lines) and evidence > least


def _totals(gains: FloatArray) -> FloatArray:
    """The evidence and the variance, of the interactions and of the detail."""
    # The first three have much in common, so only the best of them counts.
    return np.array([gains[gains[:3, 0].argmax()] + gains[3], gains[4:].sum(axis=0)])


def hidden_correlations(x: Mean, y: Mean) -> tuple[float, float]:
    """What the residuals may owe to an interaction of many columns, and to detail of curves and surfaces.

    Each is 0 unless there is evidence of it, or the rows are too few to give any. An interaction, like the
    largest of ten columns, is never learnt whole. The fewer the columns and the more the rows, the less of it
    can hide between neighbours.
    """
    n, d = y.points.shape
    if not y.simple_terms:
        return 0.0, 0.0
    (first, left), (second, right) = _leading_target(x.model), _leading_target(y.model)
    second, rows = second * np.sign(left @ right), spread_rows(n, _MOST_ROWS)

    def centred(values: FloatArray) -> FloatArray:
        return values[rows] - values[rows].mean(axis=0)

    points = centred(y.points)
    # With the columns as one more term, a richer one gains nothing by merely undoing their shrinkage.
    simple = [points, *map(centred, x.simple_terms + y.simple_terms)]
    wider = [products(points), network_term(points, centred(first + second)), np.sort(points, axis=1)]
    wider = [term - term.mean(axis=0) for term in wider]
    finer = [_detail([column[:, None] for column in points.T], _CURVE_RANK)]
    if pairs := max(x.pairs, y.pairs, key=len):
        finer.append(_detail(list(map(centred, pairs)), _SURFACE_RANK))

    def fitted(target: FloatArray) -> EvidenceRidge:
        return EvidenceRidge(simple, centred(target)[:, None], 6)

    def gains(model: EvidenceRidge) -> FloatArray:
        terms = *wider, nonlinear_terms(leading_index(model.fitted)), *finer
        return np.array([model.gain(term) for term in terms])

    found = gains(of_sum := fitted(first + second))
    if _totals(found)[:, 0].max() > _LEAST_EVIDENCE:
        found = np.maximum(found - gains(fitted(first - second)), 0)
    evidence, variances = _totals(found).T
    factors = min(_MOST_HIDDEN, 100 * n ** (-2 / d)), _HIDDEN_DETAIL
    variances *= evidence > _LEAST_EVIDENCE
    rivals = [wider[1], np.hstack([curve(column) for column in points.T])]
    if masked := _masked_interaction(points, rivals, of_sum):
        masked -= _masked_interaction(points, rivals, fitted(first - second))
    interaction, detail = np.maximum(variances, (masked, 0)) / 4 * factors
    if n < _ENOUGH_ROWS * d and _may_be_steep_network(points, of_sum, fitted(first - second)):
        interaction = max(interaction, _HIDDEN_DETAIL * abs(left @ right) / n)
    return float(interaction), float(detail)
