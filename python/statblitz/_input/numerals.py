"""Refuses numbers that were read as text, which would otherwise become a level each."""

import re
from collections.abc import Sequence
from typing import Any

from statblitz._base.typing import FloatArray

_NUMERAL = re.compile(r"\s*[-+\u2212]?[$€£]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*%?\s*")
_FOR_MISSING = {
    "",
    "?",
    "-",
    "--",
    ".",
    "*",
    "na",
    "n/a",
    "#n/a",
    "n.a.",
    "<na>",
    "nan",
    "null",
    "none",
    "missing",
}
#: Text with fewer numerals may well be classes, such as "0", "1", "2" and "3+".
_MANY_NUMERALS = 20


def is_numeral(level: Any) -> bool:
    return not isinstance(level, str) or _NUMERAL.fullmatch(level) is not None


def refuse_numbers_as_text(levels: Sequence[Any], counts: FloatArray, what: str) -> None:
    """Whole numbers alone pass, since postcodes and identifiers are written so."""
    marks: dict[str, float] = {}
    for level, count in zip(levels, counts, strict=True):
        if not is_numeral(level):
            marks[level] = count
            if len(marks) > max(5, len(levels) // 20):
                return
    n_numerals, share = len(levels) - len(marks), 1 - sum(marks.values()) / max(counts.sum(), 1e-300)
    cure = "If the values are labels, give the column a categorical type."
    are_gaps = all(mark.strip().lower() in _FOR_MISSING for mark in marks)
    if marks and (
        (are_gaps and n_numerals >= (2 if share >= 0.8 else 5))
        or (n_numerals >= _MANY_NUMERALS and share >= 0.8)
    ):
        raise ValueError(
            f"{what} holds numbers, but also the text {', '.join(map(repr, list(marks)[:8]))}. Read such "
            f"marks as missing values (na_values in pandas, null_values in polars). {cure}"
        )
    if not marks and n_numerals >= _MANY_NUMERALS:
        amounts = [level for level in levels if not re.fullmatch(r"\s*[-+]?\d+([eE]\d+)?\s*", str(level))]
        if amounts:
            raise ValueError(f"{what} holds numbers as text, such as {amounts[0]!r}. Convert them. {cure}")
