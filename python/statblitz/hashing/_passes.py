"""How many passes an online solver makes over a table. One underfits few rows, and many can overfit them."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_expit, log_softmax

from statblitz._base.typing import FloatArray

_MOST_PASSES, _MOST_STEPS, _LEAST_ROWS = 64, 50_000, 20
#: By which a held-out gain must exceed 0.
_STANDARD_ERRORS = 1.0


def _losses(scores: FloatArray, targets: FloatArray, n_classes: int) -> FloatArray:
    if n_classes > 2:
        return -log_softmax(scores, axis=1)[np.arange(len(targets)), targets.astype(np.intp)]
    return -log_expit(scores[:, 0] * (2 * targets - 1)) if n_classes else (scores[:, 0] - targets) ** 2


def most_passes(n_rows: int) -> int:
    return 1 if n_rows < _LEAST_ROWS else min(_MOST_PASSES, _MOST_STEPS // n_rows)


def choose_passes(
    scores_after: Callable[[int, FloatArray], FloatArray],
    targets: FloatArray,
    weights: FloatArray | None,
    n_classes: int,
) -> int:
    """The passes double for as long as that lowers the loss of a fifth of the rows, which is held out.

    ``scores_after(count, weights)`` makes that many more passes, and scores all rows.
    """
    weights = np.ones(len(targets)) if weights is None else weights
    rows = np.flatnonzero(weights)
    # In the order of the targets, every class and range gives its share.
    held_out, training = rows[np.argsort(targets[rows], kind="stable")[2::5]], weights.copy()
    training[held_out] = 0
    shares = weights[held_out] / weights[held_out].sum()

    def losses_after(count: int) -> FloatArray:
        return _losses(scores_after(count, training)[held_out], targets[held_out], n_classes)

    passes, losses = 1, losses_after(1)
    while 2 * passes <= most_passes(len(rows)):
        gains = losses - (losses := losses_after(passes))
        if not shares @ gains > np.linalg.norm(shares * (gains - shares @ gains)) * _STANDARD_ERRORS:
            break
        passes *= 2
    return passes
