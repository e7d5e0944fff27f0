"""One table with every kind of column, as each library holds it."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

LEVELS = ["north", "east", "west"]
TIMES = ["day", "stamp", "zoned", "wait", "clock"]
NUMBERS = ["amount", "count", "flag"]
FACTORS = ["text", "site", "region"]


def every_kind(n=90, seed=0):
    rng = np.random.default_rng(seed)

    def seconds():
        return pd.to_timedelta(rng.integers(86_400, size=n), unit="s")

    start = pd.Timestamp("2021-03-01")
    return pd.DataFrame(
        {
            "amount": np.round(16 * rng.normal(size=n)) / 16,
            "count": rng.integers(50, size=n),
            "flag": rng.random(n) < 0.5,
            "day": [dt.date(2021, 1, 1) + dt.timedelta(int(k)) for k in rng.integers(365, size=n)],
            "stamp": start + 20 * seconds(),
            "zoned": (start + 60 * seconds()).tz_localize("UTC").tz_convert("Europe/Paris"),
            "wait": seconds(),
            "clock": (start + seconds()).time,
            "text": rng.choice(["b", "a", "c"], n),
            "site": pd.Categorical(rng.choice(LEVELS, n), LEVELS),
            "region": pd.Categorical(rng.choice([1, 2, 3], n)),
        }
    )


def in_unit(frame, unit):
    times = [name for name in ("stamp", "zoned", "wait") if name in frame]
    return frame.assign(**{name: frame[name].dt.as_unit(unit) for name in times})


def as_polars(frame):
    """Its categories are text, so the numbered ones are spelt out."""
    declared = [name for name in frame if frame[name].dtype == "category"]
    spelt = frame.assign(**{name: frame[name].cat.rename_categories(str).astype(object) for name in declared})
    enums = {name: pl.Enum(list(map(str, frame[name].cat.categories))) for name in declared}
    return pl.from_pandas(spelt).cast(enums)


def as_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


LIBRARIES = {
    "pandas in seconds": lambda frame: in_unit(frame, "s"),
    "pandas in nanoseconds": lambda frame: in_unit(frame, "ns"),
    "pandas on Arrow": lambda frame: as_arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda frame: as_polars(in_unit(frame, "ms")),
    "Arrow": lambda frame: pa.concat_tables([as_arrow(frame[:40]), as_arrow(frame[40:])]),
}


def as_numbers(frame):
    """The numbers and times, worked out cell by cell."""

    def number(cell):
        if isinstance(cell, dt.time):
            cell = dt.timedelta(hours=cell.hour, minutes=cell.minute, seconds=cell.second)
        elif isinstance(cell, dt.date):
            cell = pd.Timestamp(cell).timestamp() * dt.timedelta(seconds=1)
        return cell.total_seconds() * 1e6 if isinstance(cell, dt.timedelta) else float(cell)

    return np.array([list(map(number, row)) for row in frame.itertuples(index=False)])
