"""Errors of least squares for a response that is mostly one value, such as rare events or spending.

The rows of a small level may then hold no event by chance, and their residuals show no noise at all. So a
variance gets two more events, as Agresti and Caffo's (2000) does, but does not pass the classical one for it.
"""

import numpy as np

from statblitz._base.typing import FloatArray

_ADDED_EVENTS = 2


def event_sums(targets: FloatArray, residuals: FloatArray, counts: FloatArray) -> FloatArray:
    """Sums for each of targets x rows, which add over parts of the rows.

    They count all rows, and those at 0, at the least value and at the largest. The last two are of the
    residuals' squares and sizes.
    """
    used = counts > 0
    least = targets.min(axis=1, keepdims=True, where=used, initial=np.inf)
    largest = targets.max(axis=1, keepdims=True, where=used, initial=-np.inf)
    tied = [np.einsum("ti,i->t", targets == value, counts) for value in (0, least, largest)]
    squares = np.einsum("ti,ti->t", residuals, residuals)
    sizes = np.einsum("ti,i->t", np.abs(residuals), np.sqrt(counts))
    return np.column_stack([np.full(len(targets), counts.sum()), *tied, squares, sizes])


def event_shares(sums: FloatArray) -> FloatArray:
    """An event's square over the mean square of the noise; 0 unless over half of the rows are tied.

    For two values, the gap between them is twice the residuals' mean square over their mean size.
    """
    n, tied, (squares, sizes) = sums[:, 0], sums[:, 1:4].max(axis=1), sums[:, 4:].T
    return (tied > n / 2) * 4 * n * (np.sqrt(squares) / np.where(sizes > 0, sizes, 1)) ** 2


def event_share(y: FloatArray, residuals: FloatArray) -> FloatArray:
    """Of one target, whose rows count once."""
    return event_shares(event_sums(y[None], residuals[None], np.ones(len(y))))[0]


def with_events(stderr: FloatArray, classical: FloatArray, df: FloatArray, shares: FloatArray) -> FloatArray:
    """One of the rows that carry a term holds about 1 / df of its classical variance."""
    return np.maximum(
        stderr, np.minimum(classical, np.hypot(stderr, classical * np.sqrt(_ADDED_EVENTS * shares / df)))
    )


def root_with_events(
    root: FloatArray, classical: FloatArray, terms: FloatArray, df: FloatArray, share: FloatArray
) -> FloatArray:
    """More columns for the root of a covariance, so that each combination in ``terms`` has its events.

    ``classical`` is a root too. A term's events move the others as the classical covariance says.
    """
    parts = terms @ classical
    sizes = np.linalg.norm(parts, axis=1)
    parts /= np.where(sizes > 0, sizes, 1)[:, None]
    known = np.linalg.norm(terms @ root, axis=1) / np.where(sizes > 0, sizes, np.nan)
    lacking, columns = with_events(known, np.ones(len(df)), df, share) ** 2 - known**2, [root]
    for term, part in enumerate(parts):
        if (variance := lacking[term]) > 1e-12:
            columns.append(classical @ part[:, None] * variance**0.5)
            lacking -= variance * (parts @ part) ** 2
    return np.hstack(columns)
