"""Dates, times of day and durations as microseconds, whatever unit they were stored in.

A date counts from 1970, in UTC if it has a zone; a period is its start. A time of day counts from midnight.
"""

import datetime as dt
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statblitz._base.typing import FloatArray

DATE, DURATION, TIME_OF_DAY = TIME_KINDS = "dates", "durations", "times of day"

_MICROSECOND, _EPOCH = dt.timedelta(microseconds=1), dt.datetime(1970, 1, 1)


class Time(NamedTuple):
    kind: str
    zone: str | None
    microseconds: float


def tick_length(unit: str) -> float:
    """In microseconds."""
    return float(np.timedelta64(1, unit) / np.timedelta64(1, "us"))  # type: ignore[call-overload]


def microseconds(values: NDArray[Any]) -> FloatArray:
    """Of a datetime64 or timedelta64 array; NaT becomes NaN."""
    whole = values.astype(f"{values.dtype.kind}8[us]")
    result = whole.astype(np.int64).astype(np.float64)
    if np.datetime_data(values.dtype)[0] in ("ns", "ps", "fs", "as"):
        result += (values - whole) / np.timedelta64(1, "us")
    return np.where(np.isnat(values), np.nan, result)


def time_of(cell: Any) -> Time | None:
    """None if the cell is not a time."""
    if type(cell).__name__ == "Period":
        cell = cell.start_time
    if isinstance(cell, np.datetime64 | np.timedelta64):
        kind = DATE if isinstance(cell, np.datetime64) else DURATION
        return Time(kind, None, float(microseconds(np.array(cell))))
    if isinstance(cell, dt.datetime):
        zone = None if cell.tzinfo is None else str(cell.tzinfo)
        elapsed = cell - (_EPOCH if zone is None else _EPOCH.replace(tzinfo=dt.UTC))
        return Time(DATE, zone, elapsed // _MICROSECOND + getattr(cell, "nanosecond", 0) / 1000)
    if isinstance(cell, dt.date):
        return Time(DATE, None, float((cell - _EPOCH.date()) // _MICROSECOND))
    if isinstance(cell, dt.timedelta):
        return Time(DURATION, None, cell // _MICROSECOND + getattr(cell, "nanoseconds", 0) / 1000)
    if isinstance(cell, dt.time):
        seconds = 3600 * cell.hour + 60 * cell.minute + cell.second
        return Time(TIME_OF_DAY, None, 1e6 * seconds + cell.microsecond)
    return None


def as_times(values: Sequence[float], kind: str, zone: str | None) -> list[Any]:
    """From microseconds back to Python's types. Dates that had a zone are in UTC."""
    elapsed = [dt.timedelta(microseconds=round(value)) for value in values]
    if kind == DURATION:
        return elapsed
    instants = [_EPOCH.replace(tzinfo=dt.UTC if zone else None) + span for span in elapsed]
    if kind == TIME_OF_DAY:
        return [instant.time() for instant in instants]
    has_times = zone or any(instant.time() != dt.time() for instant in instants)
    return instants if has_times else [instant.date() for instant in instants]
