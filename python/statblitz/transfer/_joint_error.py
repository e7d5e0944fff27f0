"""The least error that one hypothesis has in both domains."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_generator
from statblitz._base.results import Result
from statblitz._base.typing import MatrixLike, RandomStateLike
from statblitz._input import take_rows, takes_column_names
from statblitz.transfer._fitting import (
    check_classifier,
    domain_folds,
    fit_weighted,
    mixture_weights,
    pool_labelled,
)


@dataclass(frozen=True, repr=False, eq=False)
class JointErrorResult(Result):
    """What `estimate_joint_error` returns.

    Attributes
    ----------
    estimate, stderr : float
        The sum of the two error rates, and its binomial standard error.
    source_error, target_error : float

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from statblitz.transfer import estimate_joint_error
    >>> X, y = [[0], [1]] * 10, [0, 1] * 10
    >>> estimate_joint_error(DecisionTreeClassifier(), X, y, X, y).target_error
    0.0
    """

    estimate: float
    stderr: float
    source_error: float
    target_error: float


@takes_column_names
def estimate_joint_error(
    classifier: Any,
    X_source: MatrixLike,
    y_source: ArrayLike,
    X_target: MatrixLike,
    y_target: ArrayLike,
    *,
    cv: int = 5,
    random_state: RandomStateLike = None,
) -> JointErrorResult:
    """The lambda of `ben_david_bound`: the least sum of source and target error of any hypothesis.

    The classifier is fitted with equal total weight on each domain, and scored on held-out rows. It is no
    better than the best hypothesis, so on average the estimate errs upwards.

    Parameters
    ----------
    classifier : scikit-learn classifier
        Of the hypothesis class that the bound is about.
    X_source, y_source, X_target, y_target : array-like or data frame
    cv : int, default=5
    random_state : int, Generator, RandomState or None

    Returns
    -------
    JointErrorResult

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from statblitz.transfer import estimate_joint_error
    >>> x = np.linspace(0, 1, 1000)[:, None]
    >>> stump = DecisionTreeClassifier(max_depth=1)
    >>> result = estimate_joint_error(stump, x, x[:, 0] > 0.4, x, x[:, 0] > 0.6, random_state=0)
    >>> round(result.estimate, 1)
    0.2
    """
    check_classifier("classifier", classifier)
    X, y, n = pool_labelled((X_source, y_source), (X_target, y_target), "_source", classes=True)
    rng, wrong = check_generator(random_state), np.empty(len(y), bool)
    for train, test in domain_folds(cv, {"X_source": n, "X_target": len(y) - n}, rng):
        weights = mixture_weights(int(np.sum(train < n)), int(np.sum(train >= n)), 0.5)
        model = fit_weighted(classifier, take_rows(X, train), y[train], weights, rng)
        wrong[test] = model.predict(take_rows(X, test)) != y[test]
    source, target = float(wrong[:n].mean()), float(wrong[n:].mean())
    # Each of two rows helps to predict the other, which can double the variance of an unstable classifier.
    stderr = math.sqrt(2 * (wrong[:n].var() / n + wrong[n:].var() / (len(y) - n)))
    return JointErrorResult(source + target, stderr, source, target)
