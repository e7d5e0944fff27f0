"""The multinomial logit likelihood, on differences from the chosen alternative."""

from typing import NamedTuple

import numpy as np

from statblitz._base.typing import BoolArray, FloatArray
from statblitz._numerics.chunks import cross_product
from statblitz.choice._data import Choices


def logit(choices: Choices, utilities: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The probability of each row, and the log-likelihood of each situation."""
    peaks = np.maximum.reduceat(utilities, choices.situation_starts[:-1])
    shares = np.exp(utilities - choices.spread(peaks))
    totals = choices.sums(shares)
    return shares / choices.spread(totals), -peaks - np.log(totals)


def derivatives(
    choices: Choices, design: FloatArray, probabilities: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Each situation's score, minus the Hessian of the weighted sum, and rows with that cross product."""
    scores = -choices.sums(probabilities[:, None] * design)
    centered = design + choices.spread(scores)
    centered *= np.sqrt(probabilities * choices.spread(choices.weights))[:, None]
    return scores, cross_product(centered, centered), centered


class LogitFit(NamedTuple):
    coefs: FloatArray
    log_likelihood: float
    scores: FloatArray
    information: FloatArray
    information_root: FloatArray
    n_iter: int
    converged: bool
    #: Where the likelihood has no maximum, the coefficients that are still growing.
    diverging: BoolArray


def fit_logit(choices: Choices, design: FloatArray, tol: float, max_iter: int) -> LogitFit:
    """Newton's method, until the gain that it expects is below ``tol`` for each unit of weight."""
    weights, coefs, n_iter = choices.weights, np.zeros(design.shape[1]), 0
    probabilities, logs = logit(choices, design @ coefs)
    while True:
        scores, information, root = derivatives(choices, design, probabilities)
        step = np.linalg.lstsq(information, weights @ scores, rcond=None)[0]
        converged = bool(weights @ scores @ step / 2 <= tol * weights.sum())
        if converged or n_iter == max_iter:
            break
        for _ in range(50):
            probabilities, trial = logit(choices, design @ (coefs + step))
            if weights @ (trial - logs) >= -1e-13 * weights.sum():
                break
            step /= 2
        coefs, logs, n_iter = coefs + step, trial, n_iter + 1
    # Along a separating direction the gain vanishes, but each step still lowers some utility by about 1.
    change = design @ step
    separated = converged and change.min() < -0.5 and change.max() < 1e-3
    diverging = (np.abs(step) > 0.01 * np.abs(step).max()) & separated
    return LogitFit(coefs, float(weights @ logs), scores, information, root, n_iter, converged, diverging)
