"""The base of the result objects that functions return, and the layout of their summaries."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from statblitz._storage import Versioned


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray) and (value.size > 6 or value.ndim > 1):
        return f"<{value.dtype} array of shape {value.shape}>"
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=4, separator=", ")
    return f"{value:.6g}" if isinstance(value, float | np.floating) else repr(value)


class Result(Versioned):
    """A short ``repr``, for subclasses declared with ``@dataclass(frozen=True, repr=False, eq=False)``."""

    def __repr__(self) -> str:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        shown = (f"{field.name}={_describe(getattr(self, field.name))}" for field in fields if field.repr)
        return f"{type(self).__name__}({', '.join(shown)})"


def text_table(labels: Iterable[object], columns: Mapping[str, tuple[Iterable[Any], str]], width: int) -> str:
    """A row for each label, of cells ``width`` wide. ``columns`` maps a title to values and their format."""
    names = ["", *map(str, labels)]
    cells = [[title, *(format(value, form) for value in values)] for title, (values, form) in columns.items()]
    margin = max(map(len, names))
    return "\n".join(
        name.ljust(margin) + "".join(cell.rjust(width) for cell in row)
        for name, *row in zip(names, *cells, strict=True)
    )
