"""Tables with categories and gaps as plain matrices, for models that take only numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz._input import UNSEEN, Categories
from statblitz._runtime.memory import require_memory
from statblitz._storage import stored


def safe_scale(values: FloatArray) -> float:
    """The standard deviation, without overflow; 1 for a constant."""
    span = float(np.ptp(values))
    return span * float(np.std((values - values[0]) / span)) if span else 1.0


@stored("causal.Design")
@dataclass(frozen=True)
class Design:
    """Categories become indicators, and an unseen level is a gap.

    For linear models the first level is left out, and a gap gets its term's mean and an indicator if the fit
    saw one. For trees a gap stays NaN, and only a column of two levels leaves one out.
    """

    terms: tuple[str, ...]
    sources: tuple[tuple[int, int | str], ...]  # each term's column, and a level, "value" or "gap"
    means: FloatArray | None

    @classmethod
    def of(
        cls,
        matrix: FloatArray,
        categories: Categories,
        names: Sequence[str],
        *,
        for_trees: bool = False,
        columns: Sequence[int] | None = None,
        most_levels: int | None = None,
        reference_rows: int = 0,
    ) -> Self:
        """Only a column's ``most_levels`` commonest levels get indicators. The level that is left out is the
        first with ``reference_rows`` rows, or else the first."""
        terms: list[tuple[str, tuple[int, int | str]]] = []
        for j in range(matrix.shape[1]) if columns is None else columns:
            if j in categories:
                codes = matrix[:, j]
                counts = np.bincount(codes[codes >= 0].astype(np.intp), minlength=max(len(categories[j]), 1))
                levels = np.sort(np.argsort(-counts[: len(categories[j])], kind="stable")[:most_levels])
                if not for_trees or len(levels) <= 2:
                    levels = levels[levels != np.argmax(counts >= reference_rows)]
                terms += [(f"{names[j]}={categories[j][k]}", (j, k)) for k in levels.tolist()]
            else:
                terms.append((names[j], (j, "value")))
            if np.isnan(matrix[:, j]).any() and (j in categories or not for_trees):
                terms.append((f"{names[j]} is missing", (j, "gap")))
        terms = terms or [("constant", (0, "gap"))]
        design = cls(tuple(term for term, _ in terms), tuple(source for _, source in terms), None)
        if for_trees:
            return design
        values = design.expand(matrix)
        means = np.nansum(values, axis=0) / np.maximum(1, np.sum(~np.isnan(values), axis=0))
        return cls(design.terms, design.sources, means)

    def expand(self, matrix: FloatArray) -> FloatArray:
        advice = "Drop columns with a level for nearly every row, such as identifiers."
        require_memory(8 * len(matrix) * len(self.terms), "X with an indicator for each level", advice)
        values = np.empty((len(matrix), len(self.terms)), order="F")
        for term, (j, part) in enumerate(self.sources):
            column = matrix[:, j]
            if part == "value":
                values[:, term] = column
            elif part == "gap":
                values[:, term] = np.isnan(column)
            else:
                values[:, term] = np.where(np.isnan(column) | (column == UNSEEN), np.nan, column == part)
        if self.means is not None:
            np.copyto(values, self.means, where=np.isnan(values))
        return values
