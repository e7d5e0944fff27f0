"""A result's rows and columns, as text, as HTML and as a data frame."""

import html
import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from statblitz._base.parameters import check_choice
from statblitz._runtime.extras import needs_extra
from statblitz._storage import stored

Cells: TypeAlias = Sequence[Any] | NDArray[Any]

#: A notebook shows this many rows of a result, from its two ends.
MOST_ROWS = 60

_POLARS_TIMES = ("datetime64[D]", "datetime64[ns]", "timedelta64[ns]")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def one_line(value: object) -> str:
    """With line breaks, terminal codes and changes of direction spelled out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(value))


def cell_text(value: Any, form: str = ".5g") -> str:
    """Only floats take the ``form``."""
    if isinstance(value, float | np.floating):
        return "NaN" if np.isnan(value) else format(value, form)
    return "" if value is None else one_line(value)


def objects(values: Iterable[Any]) -> NDArray[np.object_]:
    """One entry for each value, even if it is a tuple."""
    return np.fromiter(values, object)


def _holds_numbers(cells: Cells) -> bool:
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return cells.dtype.kind in "iuf"
    return all(isinstance(cell, numbers.Real) and not isinstance(cell, bool) for cell in cells)


def _plain(cells: Cells) -> Cells:
    """A typed array, or a list of Python values, whose type a frame library infers."""
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return cells.copy()
    is_number = np.number | np.bool_ | np.str_
    return [cell.item() if isinstance(cell, is_number) else cell for cell in cells] or np.array([], str)


def _of_one_type(cells: Cells) -> Cells:
    """polars has no column of mixed or compound labels, so those become text. It has few units of time."""
    if isinstance(cells, np.ndarray):
        is_coarse = cells.dtype.kind in "mM" and cells.dtype.name not in _POLARS_TIMES
        return cells.astype(f"{cells.dtype.kind}8[us]") if is_coarse else cells
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {int, float}:
        return [None if cell is None else float(cell) for cell in cells]
    is_simple = all(
        kind in (str, bytes, int, float, bool) or hasattr(kind, "resolution") for kind in kinds
    )  # dates, times and durations have a resolution
    return cells if len(kinds) < 2 and is_simple else [None if cell is None else str(cell) for cell in cells]


def _escaped(text: str) -> str:
    return html.escape(one_line(text))


@stored("display.Table")
@dataclass(frozen=True)
class ResultTable:
    #: Those of the frame, all of one length.
    columns: Mapping[str, Cells]
    #: Lines to print below.
    notes: Sequence[str] = ()
    #: The columns to print, if they are others. One whose title is empty labels the rows.
    shown: Mapping[str, Cells] | None = None
    #: For the floats of a printed column.
    formats: Mapping[str, str] = field(default_factory=dict)

    def frame(self, library: str) -> Any:
        columns = {name: _plain(cells) for name, cells in self.columns.items()}
        if check_choice("library", library, ("pandas", "polars")) == "pandas":
            with needs_extra("pandas"):
                import pandas as pd
            return pd.DataFrame(columns)
        with needs_extra("polars"):
            import polars as pl
        return pl.DataFrame({name: _of_one_type(cells) for name, cells in columns.items()})

    def __len__(self) -> int:
        """The rows that are printed."""
        return len(next(iter((self.shown or self.columns).values())))

    def _printed(self, rows: Sequence[int]) -> list[tuple[bool, list[str]]]:
        """For each column, whether it holds numbers, and its title and cells."""
        printed = []
        for title, cells in (self.shown or self.columns).items():
            chosen, form = [cells[row] for row in rows], self.formats.get(title, ".5g")
            texts = [one_line(title), *(cell_text(cell, form) for cell in chosen)]
            printed.append((bool(title) and _holds_numbers(chosen), texts))
        return printed

    def text(self) -> str:
        padded = []
        for is_numeric, texts in self._printed(range(len(self))):
            width = max(map(len, texts))
            padded.append([text.rjust(width) if is_numeric else text.ljust(width) for text in texts])
        lines = ["   ".join(row).rstrip() for row in zip(*padded, strict=True)]
        return "\n".join([*lines, *map(one_line, filter(None, self.notes))])

    def html(self, most_rows: float = MOST_ROWS) -> str:
        count, half = len(self), MOST_ROWS // 2
        is_cut = count > most_rows
        printed = self._printed([*range(half), *range(count - half, count)] if is_cut else range(count))

        def line(row: int, tag: str) -> str:
            cells = (
                f'<{tag} style="text-align:{"right" if is_numeric else "left"};white-space:pre-wrap">'
                f"{_escaped(texts[row])}</{tag}>"
                for is_numeric, texts in printed
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = [line(row, "td") for row in range(1, len(printed[0][1]))]
        if is_cut:
            gap = (
                f'<td colspan="{len(printed)}" style="text-align:center">{count - 2 * half:,} more rows</td>'
            )
            body.insert(half, f"<tr>{gap}</tr>")
        notes = "".join(f"<div>{_escaped(note)}</div>" for note in self.notes if note)
        # The classes keep MathJax from reading the text between two dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table><thead>{line(0, "th")}</thead>'
            f"<tbody>{''.join(body)}</tbody></table>{notes}</div>"
        )


def labelled(columns: Mapping[str, Cells]) -> dict[str, Cells]:
    """To print: the first column labels the rows, and those that are all NaN are left out."""
    (_, labels), *others = columns.items()
    is_blank = {title: len(cells) > 0 and all(cell != cell for cell in cells) for title, cells in others}
    return {"": labels} | {title: cells for title, cells in others if not is_blank[title]}


def record(values: Mapping[str, Any], notes: Sequence[str] = ()) -> ResultTable:
    """A frame of one row, which is printed downwards."""
    shown = {"": list(values), "value": list(values.values())}
    return ResultTable({name: [value] for name, value in values.items()}, notes, shown)
