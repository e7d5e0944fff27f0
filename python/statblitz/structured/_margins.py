"""The terms of the error bound for max-margin Markov networks (Taskar, Guestrin, Koller 2003)."""

import copy
import dataclasses
import math
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from statblitz._base.parameters import check_float, check_int
from statblitz._base.typing import FloatArray, IntArray
from statblitz._statblitz import structured as native
from statblitz.structured._learner import Learner, is_built_in
from statblitz.structured._models import ChainModel
from statblitz.structured._parts import LabelModel


def _most_errors(
    scores: FloatArray, transitions: FloatArray, truth: IntArray, gamma: float, bar: float
) -> int:
    """The most errors among chains whose score + gamma * errors is at least ``bar`` above the truth's."""
    n, k = scores.shape
    best = np.full((n + 1, k), -np.inf)  # by number of errors and last label
    best[0] = 0
    for t, label in enumerate(truth):
        if t:
            best = (best[:, :, None] + (transitions - transitions[truth[t - 1], label])).max(axis=1)
        best += scores[t] - scores[t, label]
        best = np.where(np.arange(k) == label, best, np.roll(best, 1, axis=0))
    reach = best.max(axis=1) + gamma * np.arange(n + 1)
    return int(np.flatnonzero(reach >= bar - 1e-9 * (abs(bar) + np.abs(scores).max())).max())


def margin_loss(estimator: Learner, X: Any, y: Any, gamma: float) -> float:
    """The per-label margin loss: the mean share of wrong labels in a sample, under the worst small change.

    An adversary may move each output's score by ``gamma`` times its number of wrong labels, and the best
    output then is scored. At ``gamma=0`` this is the prediction's error, with ties broken badly. Samples
    without tokens are left out.

    The result is exact for chains, in time quadratic in their length, and for multiclass models. For other
    models it is an upper bound from Lagrangian relaxation, as long as their inference is exact; a Python
    model's loss must count wrong labels.

    Examples
    --------
    >>> from statblitz.structured import StructuredSVM, margin_loss
    >>> X, y = [[["the"], ["dog"]], [["dog"], ["barks"]]], [["DET", "NOUN"], ["NOUN", "VERB"]]
    >>> svm = StructuredSVM(C=100, random_state=0).fit(X, y)
    >>> margin_loss(svm, X, y, gamma=0.5), margin_loss(svm, X, y, gamma=10)
    (0.0, 1.0)
    """
    if not isinstance(estimator, Learner):
        raise TypeError(
            f"estimator must be a learner of statblitz.structured, got {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    gamma = check_float("gamma", gamma, 0)
    estimator = copy.copy(estimator)
    if isinstance(estimator.model_, LabelModel) and is_built_in(estimator.model_):
        estimator.model_ = dataclasses.replace(estimator.model_, cost=None)
    weights = estimator.coef_
    with estimator._problem(X, y, reset=False) as (core, batch, context):
        sizes = np.array([np.size(output) for output in y]) if batch is None else np.diff(batch.token_starts)
        if not sizes.any():
            raise ValueError("There are no tokens to score.")
        # An output can win if its score + gamma * loss reaches the largest score - gamma * loss.
        lowered = native.losses_and_margins(core, weights, -gamma, context)
        bars = np.maximum(0, -lowered.margins - gamma * lowered.losses)
        if batch is not None and type(estimator.model_) is ChainModel:
            scores, transitions = batch.split(batch.rows @ estimator.state_coef_), estimator.transition_coef_
            samples = zip(scores, batch.split(batch.truth), bars, strict=True)
            errors = np.array(
                [
                    len(truth) and _most_errors(own, transitions, truth, gamma, bar)
                    for own, truth, bar in samples
                ]
            )
        else:
            # Its errors are at most (max(score + (gamma + slope) * errors) - bar) / slope, for slope > 0.
            errors = sizes
            for slope in (np.abs(weights).max(initial=0) or 1.0) * np.geomspace(1e-7, 1e3, 61):
                raised = native.losses_and_margins(core, weights, gamma + slope, context)
                errors = np.minimum(
                    errors,
                    np.floor(raised.losses + (gamma * raised.losses - raised.margins - bars) / slope + 1e-4),
                )
    return float(np.mean(np.maximum(errors, 0)[sizes > 0] / sizes[sizes > 0]))


def margin_complexity(
    *,
    weight_norm: float,
    edge_norm: float,
    gamma: float,
    n_samples: int,
    n_nodes: int,
    max_degree: int,
    n_labels: int,
    delta: float = 0.05,
) -> float:
    """The complexity term of the max-margin Markov network bound, up to its unknown constant.

    With probability 1 - ``delta``, the expected per-label error is at most `margin_loss` plus sqrt(K) times::

        sqrt([(R |w| q / gamma)^2 (ln m + ln l + ln q + ln k) + ln(1 / delta)] / m)

    for some constant K. So the value compares models and margins, and is no bound by itself.

    Parameters
    ----------
    weight_norm : float
        ``|w|``, the Euclidean norm of ``coef_``.
    edge_norm : float
        R, the greatest Euclidean norm of the joint features of one edge.
    gamma : float
        The margin for each label.
    n_samples, n_nodes, max_degree, n_labels : int
        m; l, the nodes in a sample; q, the most edges at a node, which is 2 in a chain; and k.
    delta : float, default=0.05

    Examples
    --------
    >>> from statblitz.structured import margin_complexity
    >>> sizes = {"n_samples": 10_000, "n_nodes": 8, "max_degree": 2, "n_labels": 26}
    >>> round(margin_complexity(weight_norm=3, edge_norm=1, gamma=1, **sizes), 3)
    0.235
    """
    counts = {"n_samples": n_samples, "n_nodes": n_nodes, "max_degree": max_degree, "n_labels": n_labels}
    logs = sum(math.log(check_int(name, count, 1)) for name, count in counts.items())
    radius = check_float("weight_norm", weight_norm, 0) * check_float("edge_norm", edge_norm, 0) * max_degree
    capacity = radius / check_float("gamma", gamma, above=0) * math.sqrt(logs)
    confidence = math.sqrt(-math.log(check_float("delta", delta, above=0, below=1)))
    return math.hypot(capacity, confidence) / math.sqrt(n_samples)
