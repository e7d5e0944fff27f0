"""Errors of treatment effects that rest on few units of an arm, or on few events."""

import math

import numpy as np
import scipy.linalg

from statblitz._base.typing import FloatArray, IntArray
from statblitz.causal._study import Study

#: With more degrees of freedom than this, the correction would move an interval by under 3%.
_LARGE_DF = 50
#: An arm's variance is that of at least 3 events, as in the rule of three, and is its own from 10 events on.
_LEAST_EVENTS, _ENOUGH_EVENTS = 3, 10
_RARE_SHARE = 1 / 3


class Arms:
    """Corrects the error of an estimate that is a weighted sum of outcomes, or of their residuals.

    A sandwich error is as unsure as the arm with the fewest effective units, and 0 for an arm with no events.
    """

    def __init__(self, study: Study, representer: FloatArray, shift_error: float = 0.0) -> None:
        """The ``representer`` is the factor of each row's outcome in its score. Its signs are the arms.

        ``shift_error`` is that of a shift that all scores share, as under a weak instrument.
        """
        self._shift_error = shift_error
        self._treated, self._groups, self._inverse = representer > 0, study.groups, np.abs(representer)
        self._events: list[FloatArray] = []
        self._event_size = 0.0
        departures = np.where(study.observed, study.y - np.median(study.y[study.observed]), 0)
        if study.is_binary:
            self._events, self._event_size = [1.0 * (study.y == 0), 1.0 * (study.y == 1)], 1.0
        elif 0 < (count := np.count_nonzero(departures)) <= _RARE_SHARE * study.observed.sum():
            self._events, self._event_size = (
                [1.0 * (departures != 0)],
                scipy.linalg.norm(departures) / count**0.5,
            )

    def of_shares(self, weights: FloatArray, rows: IntArray) -> tuple[float, float]:
        """For the arms' difference in a share of the ``rows``: the error that too few events would hide from
        a bootstrap, and the degrees of freedom."""
        stderr, df = self.correct(0.0, math.inf, weights / weights.sum(), rows)
        return stderr / (self._event_size or 1), df

    def correct(
        self,
        stderr: float,
        df: float,
        weights: FloatArray | float,
        rows: IntArray | slice = slice(None),
        *,
        sides: tuple[int, ...] = (0, 1),
        is_ratio: bool = False,
    ) -> tuple[float, float]:
        """The error and degrees of freedom of ``weights @ scores[rows]``; NaN if an arm has one unit."""
        shift = 0.0
        if self._shift_error and abs(load := np.sum(weights)) > 1e-6 * np.abs(weights).sum():
            shift = float(load * self._shift_error)
        if math.isnan(stderr + shift):
            return math.nan, df
        weights = weights * self._inverse[rows]
        if not (unit := np.abs(weights).max()):
            return math.nan, math.nan
        weights, groups = weights / unit, self._groups
        units = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
        total = spread = missing = 0.0
        for arm in sides:
            own = weights * (self._treated[rows] == arm)
            # Each unit's share of the variance, if its rows share their noise.
            shares = (own if units is None else np.bincount(units, np.abs(own))) ** 2
            if np.count_nonzero(shares) < 2:
                return math.nan, math.nan
            n_units = shares.sum() ** 2 / (shares @ shares)
            total += shares.sum()
            spread += shares.sum() ** 2 / max(n_units - 1, 0.5)
            for events in self._events:
                one_event = np.sum(own**4) / np.sum(own**2)
                count = own**2 @ events[rows] / one_event
                missing += one_event * _LEAST_EVENTS * max(1 - count / _ENOUGH_EVENTS, 0)
        # Satterthwaite's degrees of freedom, from the weights alone.
        if (effective := total**2 / spread) < min(df, _LARGE_DF):
            stderr, df = stderr * math.sqrt((1 + 1 / effective) / (1 + 1 / df)), float(effective)
        # On a logarithmic scale the error already grows as events get fewer.
        return math.hypot(stderr, shift, 0 if is_ratio else self._event_size * unit * missing**0.5), df
