"""Errors for a response that is mostly one value, such as rare events or spending.

The rows of a small level may then hold no event by chance, and their residuals show no noise at all. So a
variance gets two more events, as Agresti and Caffo's (2000) does, but does not pass the classical one for it.
"""

import numpy as np

from statblitz._base.typing import FloatArray

_ADDED_EVENTS = 2


def event_sums(targets: FloatArray, residuals: FloatArray, counts: FloatArray) -> FloatArray:
    """Sums for each of targets x rows, which add over parts of the rows.

    They count all rows, and those at 0, at the least value and at the largest. The last two are of the
    residuals' squares and fourth powers.
    """
    used, squares = counts > 0, np.square(residuals)
    least = targets.min(axis=1, keepdims=True, where=used, initial=np.inf)
    largest = targets.max(axis=1, keepdims=True, where=used, initial=-np.inf)
    tied = [np.einsum("ti,i->t", targets == value, counts) for value in (0, least, largest)]
    fourths = np.einsum("ti,ti,i->t", squares, squares, 1 / np.where(used, counts, 1))
    return np.column_stack([np.full(len(targets), counts.sum()), *tied, squares.sum(axis=1), fourths])


def event_shares(sums: FloatArray) -> FloatArray:
    """An event's square over the mean square of the noise; 0 unless over half of the rows are tied."""
    n, tied, (squares, fourths) = sums[:, 0], sums[:, 1:4].max(axis=1), sums[:, 4:].T
    return (tied > n / 2) * n * fourths / np.maximum(squares**2, 1e-300)


def with_events(stderr: FloatArray, classical: FloatArray, df: FloatArray, shares: FloatArray) -> FloatArray:
    """One of the rows that carry a term holds about 1 / df of its classical variance."""
    return np.maximum(
        stderr, np.minimum(classical, np.hypot(stderr, classical * np.sqrt(_ADDED_EVENTS * shares / df)))
    )
