"""Whether a stream is sorted. An online model follows its latest rows, so it would forget the others."""

import numpy as np
from scipy.special import xlogy

from statblitz._base.typing import FloatArray

_STRETCHES = 32
#: Of the target's variance or entropy, that a row's place may explain. A rate that drifts between 1% and 5%
#: stays well below it.
_MOST_EXPLAINED = 0.05


def _entropy(counts: FloatArray) -> float:
    """Of the classes along the last axis, summed over all rows."""
    totals = counts.sum(axis=-1)
    return float(xlogy(totals, totals).sum() - xlogy(counts, counts).sum())


class StreamOrder:
    """Sums the targets over stretches of equal length, which double as the stream grows."""

    def __init__(self) -> None:
        #: Stretches x classes; or x the count, sum and sum of squares of a regression's target.
        self._sums = np.zeros((_STRETCHES, 0))
        self._n_rows, self._length, self._n_classes, self._origin = 0, 1, 0, 0.0

    def add(self, targets: FloatArray, weights: FloatArray | None, n_classes: int) -> None:
        targets = targets if weights is None else targets[weights > 0]
        if not self._n_rows and len(targets):
            self._sums, self._n_classes, self._origin = (
                np.zeros((_STRETCHES, n_classes or 3)),
                n_classes,
                targets[0],
            )
        while len(targets):
            if self._n_rows == _STRETCHES * self._length:
                self._sums = np.vstack([self._sums[::2] + self._sums[1::2], 0 * self._sums[::2]])
                self._length *= 2
            stretch, done = divmod(self._n_rows, self._length)
            part, targets = targets[: self._length - done], targets[self._length - done :]
            self._n_rows += len(part)
            if n_classes:
                self._sums[stretch] += np.bincount(part.astype(np.intp), minlength=n_classes)
            else:
                part = part - self._origin
                self._sums[stretch] += len(part), part.sum(), np.square(part).sum()

    def _explained(self) -> float:
        """The share of the target that the stretches explain, less a generous allowance for chance."""
        sums = self._sums[self._sums.any(axis=1)]
        total, df = sums.sum(axis=0), (len(sums) - 1) * max(self._n_classes - 1, 1)
        chance = df + 10 * (2 * df) ** 0.5
        if self._n_classes:
            return (_entropy(total) - _entropy(sums) - chance / 2) / (_entropy(total) or np.inf)
        between = sums[:, 0] @ (sums[:, 1] / sums[:, 0] - total[1] / total[0]) ** 2
        return float(between / (total[2] - total[1] * (total[1] / total[0]) or np.inf) - chance / total[0])

    def require_shuffled(self) -> None:
        if self._n_rows and (share := self._explained()) > _MOST_EXPLAINED:
            raise ValueError(
                f"The stream is sorted or drifts: a row's place in it explains {share:.0%} of y, so the "
                "model would describe only its end. Shuffle the rows, or pass them as one table. To follow "
                "the latest rows, set shuffle=False."
            )
