"""Whether the order of a stream has misled an online model, which follows its latest rows.

It has if neighbouring rows are alike in y, and the final model's mean prediction for a uniform sample of the
stream is far from that sample's mean.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import entr, expit, rel_entr, softmax

from statblitz._base.typing import FloatArray
from statblitz._statblitz import hashing as core

_MOST_KEPT = 8000
#: The share of y's variance or entropy that the error of the mean may cost. It is a tenth of a standard
#: deviation.
_MOST_LOST = 0.01
#: In standard errors, what chance does not reach.
_BEYOND_CHANCE = 4.0


class _Kept(NamedTuple):
    rows: core.Rows
    targets: FloatArray
    weights: FloatArray
    #: Uniform. A row is kept while its draw is below the sample's share.
    draws: FloatArray

    def below(self, share: float) -> "_Kept":
        places = np.flatnonzero((self.draws < share) & (self.weights > 0))
        return _Kept(self.rows.take(places), *(values[places] for values in self[1:]))


class StreamOrder:
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._kept: list[_Kept] = []
        self._share, self._n_kept, self._n_pairs = 1.0, 0, 0
        #: The squared differences of neighbours' targets; for classes, the number of changes.
        self._changes = 0.0
        self._last: FloatArray = np.empty(0)

    def add(self, rows: core.Rows, targets: FloatArray, weights: FloatArray | None, n_classes: int) -> None:
        sequence = np.concatenate([self._last, targets if weights is None else targets[weights > 0]])
        steps, self._last = np.diff(sequence), sequence[-1:].copy()
        self._changes += np.count_nonzero(steps) if n_classes else np.square(steps).sum()
        self._n_pairs += len(steps)
        while self._n_kept + self._share * len(targets) > _MOST_KEPT:
            self._share /= 2
            self._kept = [rest for part in self._kept if len((rest := part.below(self._share)).rows)]
            self._n_kept = sum(len(part.rows) for part in self._kept)
        weights = np.ones(len(targets)) if weights is None else weights
        part = _Kept(rows, targets, weights, self._rng.random(len(targets))).below(self._share)
        if len(part.rows):
            self._kept.append(part)
            self._n_kept += len(part.rows)

    def _are_neighbours_alike(self, targets: FloatArray, n_classes: int) -> bool:
        """Against the differences of random pairs of the sample."""
        if n_classes:
            by_chance = 1 - np.sum((np.bincount(targets.astype(np.intp)) / len(targets)) ** 2)
        else:
            by_chance = 2 * targets.var()
        return bool(self._changes / self._n_pairs < by_chance * (1 - _BEYOND_CHANCE / self._n_pairs**0.5))

    def require_harmless(self, score: Callable[[core.Rows], FloatArray], n_classes: int) -> None:
        """``score`` gives the final model's scores, with a column for each."""
        if not (self._kept and self._n_pairs):
            return
        targets, weights = (np.concatenate([part[k] for part in self._kept]) for k in (1, 2))
        if not self._are_neighbours_alike(targets, n_classes):
            return
        weights /= weights.max()
        weights /= weights.sum()
        scores = np.concatenate([score(part.rows) for part in self._kept])
        if n_classes:
            shares = np.bincount(targets.astype(np.intp), weights, n_classes)
            predicted = weights @ (softmax(scores, axis=1) if n_classes > 2 else expit(scores * [-1, 1]))
            # Twice the divergence is the classes' counterpart of the squared error over the variance.
            error, spread = 2 * rel_entr(shares, predicted).sum(), 2 * entr(shares).sum()
        else:
            variance = weights @ (targets - weights @ targets) ** 2
            error, spread = (weights @ (scores[:, 0] - targets)) ** 2 / (variance or np.inf), 1.0
        noise = (_BEYOND_CHANCE + max(n_classes - 2, 0) ** 0.5) ** 2 * (weights @ weights)
        if error > max(_MOST_LOST * spread, noise):
            raise ValueError(
                "The stream is sorted or drifts, and the model would describe only its end: its mean "
                "prediction for the stream's own rows is far from their mean. Shuffle the rows, or pass them "
                "as one table. To follow the latest rows, set shuffle=False."
            )
