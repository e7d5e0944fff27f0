"""Class probabilities from the scores of one machine for each pair of classes."""

import itertools

import numpy as np
from scipy.special import expit, logit

from statblitz._base.typing import FloatArray, IntArray
from statblitz.linear._classifiers.logistic import logistic_path

#: A class of fewer rows cannot place a threshold of its own, so the machine's stands.
_FEWEST_FOR_INTERCEPT = 10
_LEAST_SLOPE = 1e-3


def _platt(
    scores: FloatArray, targets: FloatArray, weights: FloatArray, intercept: bool
) -> tuple[float, float]:
    _, slope, offset = logistic_path(
        np.tile(scores, 2)[:, None],
        np.repeat([1, 0], len(scores)),
        Cs=[np.inf],
        fit_intercept=intercept,
        sample_weight=np.r_[targets * weights, (1 - targets) * weights],
    )
    return slope.item(), offset.item()


def fit_sigmoids(scores: FloatArray, codes: IntArray, weights: FloatArray, n_classes: int) -> FloatArray:
    """Platt's slope and intercept for each pair, which turn its held-out score into the first's log odds."""
    sigmoids, counts = np.zeros((2, scores.shape[1])), np.bincount(codes, minlength=n_classes)
    sign = -1 if n_classes == 2 else 1  # of two classes, a positive score means the second
    for k, (a, b) in enumerate(itertools.combinations(range(n_classes), 2)):
        if not (counts[a] and counts[b]):
            sigmoids[1, k] = np.inf if counts[a] else -np.inf
            continue
        rows, has_intercept = (codes == a) | (codes == b), bool(counts[[a, b]].min() >= _FEWEST_FOR_INTERCEPT)
        # Targets short of 0 and 1 keep the slope finite where the scores separate the classes.
        targets = np.where(codes[rows] == a, (counts[a] + 1) / (counts[a] + 2), 1 / (counts[b] + 2))
        slope, intercept = _platt(sign * scores[rows, k], targets, weights[rows], has_intercept)
        if slope < _LEAST_SLOPE:  # held-out scores of noise have a spurious negative slope
            slope, intercept = _LEAST_SLOPE, has_intercept * logit(np.average(targets, weights=weights[rows]))
        sigmoids[:, k] = sign * slope, intercept
    return sigmoids


def couple(scores: FloatArray, sigmoids: FloatArray, n_classes: int) -> FloatArray:
    """Wu, Lin and Weng's p of sum 1 that minimises sum (r_ji p_i - r_ij p_j)^2, with r_ij = P(i beats j)."""
    wins = np.clip(expit(scores * sigmoids[0] + sigmoids[1]), 1e-7, 1 - 1e-7)
    first, second = np.triu_indices(n_classes, 1)
    r = np.zeros((len(scores), n_classes, n_classes))
    r[:, first, second], r[:, second, first] = wins, 1 - wins
    # Adding 1 1' changes nothing where the sum is 1, and makes the quadratic form definite.
    form = 1 + np.eye(n_classes) * np.square(r).sum(axis=1)[:, None] - r * r.transpose(0, 2, 1)
    shares = np.maximum(np.linalg.solve(form, np.ones((len(r), n_classes, 1)))[..., 0], 1e-300)
    return shares / shares.sum(axis=1, keepdims=True)
