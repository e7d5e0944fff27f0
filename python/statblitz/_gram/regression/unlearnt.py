"""Signs that two regressions on Z have left a part of a shared mean in their residuals."""

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz._gram.kernel import Kernel
from statblitz._gram.matrix import sample_matrix
from statblitz._gram.regression.evidence import EvidenceRidge
from statblitz._gram.regression.mean_model import (
    Mean,
    curve,
    kernel_term,
    leading_index,
    nonlinear_terms,
    products,
)
from statblitz._gram.samples import Sample, spread_rows

_MOST_ROWS, _LEAST_EVIDENCE = 3000, 4.0
#: What is left of an interaction is taken to be at most so many times the part that shows.
_MOST_HIDDEN = 10


def _leading_target(model: EvidenceRidge) -> tuple[FloatArray, FloatArray]:
    """The combination of targets with the largest residuals, and those, in units of their spread."""
    direction = np.linalg.eigh(model.residuals.T @ model.residuals)[1][:, -1]
    residuals = model.residuals @ direction
    return model.targets @ direction / residuals.std(), residuals / residuals.std()


def could_explain(x: Mean, y: Mean, strength: float) -> bool:
    """Whether the means share an interaction of many columns, whose rest could be this strong a correlation.

    Such a function, like the largest of ten columns, is never learnt whole, and its fine detail looks like
    shared noise. But its coarse part shows beside the simple terms: in the sum of X and Y, and not in their
    difference. The fewer the columns and the more the rows, the less can hide between neighbours.
    """
    n, d = y.points.shape
    if not y.simple_terms:
        return False
    (first, left), (second, right) = _leading_target(x.model), _leading_target(y.model)
    correlation, rows = np.mean(left * right), spread_rows(n, _MOST_ROWS)

    def centred(values: FloatArray) -> FloatArray:
        return values[rows] - values[rows].mean(axis=0)

    simple, points = list(map(centred, x.simple_terms + y.simple_terms)), centred(y.points)
    kernel = kernel_term(sample_matrix(Sample(points), Kernel("rbf", 1 / d)))
    curves, ordered = np.hstack([curve(column, 6) for column in points.T]), np.sort(points, axis=1)
    wider = [products(points), kernel, ordered - ordered.mean(axis=0), curves]
    gains = []
    for sign in np.sign(correlation), -np.sign(correlation):
        model = EvidenceRidge(simple, centred(first + sign * second)[:, None], 6)
        terms = *wider, nonlinear_terms(leading_index(model.fitted))
        gains.append(np.array([model.gain(term) for term in terms]))
    found = np.maximum(gains[0] - gains[1], 0)
    # The first three have much in common, so only the best of them counts.
    evidence, variance = found[found[:3, 0].argmax()] + found[3:].sum(axis=0)
    hidden = variance / 4 * min(_MOST_HIDDEN, 100 * n ** (-2 / d))
    return bool(evidence > _LEAST_EVIDENCE and hidden > strength)
