"""The bases of the results that functions and models return. Each is a table, or has one.

A result states its rows and columns once, as the `ResultTable` that its ``_table`` returns. Its text, HTML
and data frames all come from that. tests/contracts/test_results.py needs an example of each kind of result.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self, TypeVar

import numpy as np

from statblitz._base.display import ResultTable, record
from statblitz._storage import Versioned, stored

Value = TypeVar("Value")


class Tabular:
    """A subclass states its rows and columns in ``_table``."""

    def _table(self) -> ResultTable:
        raise NotImplementedError

    def to_frame(self, library: str = "pandas") -> Any:
        """The table as a data frame of ``library``, "pandas" or "polars"."""
        return self._table().frame(library)

    def _repr_html_(self) -> str | None:
        return self._table().html()


@stored("results.Summary")
class Summary(Tabular, str):
    """Text to print. It is a string that also has ``to_frame()``, and that a notebook shows as a table.

    Attributes
    ----------
    statistics : dict
        For a fitted model, the measures of fit that are printed below the table.
    """

    statistics: dict[str, float]
    _rows: ResultTable

    def __new__(
        cls, table: ResultTable, text: str | None = None, statistics: Mapping[str, float] | None = None
    ) -> Self:
        summary = super().__new__(cls, table.text() if text is None else text)
        summary._rows, summary.statistics = table, {k: float(v) for k, v in (statistics or {}).items()}
        return summary

    def extended(self, lines: list[str], statistics: Mapping[str, float]) -> Self:
        """With more lines below the table."""
        table = dataclasses.replace(self._rows, notes=[*self._rows.notes, *lines])
        return type(self)(table, None, {**self.statistics, **statistics})

    def _table(self) -> ResultTable:
        return self._rows

    def _repr_html_(self) -> str:
        return self._rows.html(math.inf)

    def __repr__(self) -> str:
        return str(self)


@stored("results.TabularDict")
class TabularDict(Tabular, dict[Any, Value]):
    """A dict, perhaps of dicts. Its table has a column for the keys at each depth and one for the values."""

    def __init__(self, values: Any = (), names: tuple[str, ...] = ("key", "value")) -> None:
        super().__init__(values)
        self._names = names

    def _table(self) -> ResultTable:
        rows: list[tuple[Any, ...]] = list(self.items())
        for _ in self._names[2:]:
            rows = [(*keys, *item) for *keys, inner in rows for item in inner.items()]
        return ResultTable({name: [row[k] for row in rows] for k, name in enumerate(self._names)})


def describe(value: Any) -> str:
    if isinstance(value, np.ndarray) and (value.size > 6 or value.ndim > 1):
        return f"<{value.dtype} array of shape {value.shape}>"
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=4, separator=", ")
    return f"{value:.6g}" if isinstance(value, float | np.floating) else repr(value)


class Result(Tabular, Versioned):
    """For subclasses declared with ``@dataclass(frozen=True, repr=False, eq=False)``.

    Unless ``_table`` says otherwise, the table is one row of the fields that hold a single value.
    """

    def _fields(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields if field.repr}

    def _scalars(self) -> dict[str, Any]:
        return {name: value for name, value in self._fields().items() if value is None or np.isscalar(value)}

    def _scalar_line(self) -> str:
        """To print below a table of the other fields."""
        scalars = self._scalars().items()
        return ", ".join(f"{name} = {describe(value)}" for name, value in scalars if value is not None)

    def _table(self) -> ResultTable:
        return record(self._scalars())

    def summary(self) -> Summary:
        """The table as text."""
        return Summary(self._table())

    def __repr__(self) -> str:
        shown = (f"{name}={describe(value)}" for name, value in self._fields().items())
        return f"{type(self).__name__}({', '.join(shown)})"


class Estimates(Result):
    """A result whose table has confidence limits."""

    def _table(self, level: float = 0.95) -> ResultTable:
        raise NotImplementedError

    def to_frame(self, library: str = "pandas", *, level: float = 0.95) -> Any:
        """The table as a "pandas" or "polars" frame, with the ``lower`` and ``upper`` limits at ``level``."""
        return self._table(level).frame(library)
