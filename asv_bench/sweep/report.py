"""The sweep's cells as text and as a heat map."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LogNorm

from asv_bench.sweep.measure import Fit

_FREE_MEGABYTES, _QUALITY_SLACK = 50, 0.02


class Cell(NamedTuple):
    estimator: str
    kind: str
    size: float
    ours: Fit
    theirs: Fit

    @property
    def ratio(self) -> float:
        """Their time over ours, or a bound if one timed out. It is 0 if only we fail, and NaN if they do."""
        if self.peer_gave_up:
            return math.nan
        if self.theirs.failure and (self.ours.failure or self.theirs.failure != "timeout"):
            return math.nan
        return self.theirs.seconds / self.ours.seconds if self.ours.seconds else 0.0

    @property
    def peer_gave_up(self) -> bool:
        """Whether their model explains nothing where ours explains much. Its time is not that of a fit."""
        return not self.theirs.failure and abs(self.theirs.quality) < 0.01 and self.ours.quality > 0.25

    @property
    def flags(self) -> list[str]:
        if failures := [f"{who}: {fit.failure}" for who, fit in self._sides() if fit.failure]:
            return failures
        if self.peer_gave_up:
            return [f"theirs: a score of 0 against {self.ours.quality:.2f}"]
        is_heavy = self.ours.megabytes > 2 * self.theirs.megabytes + _FREE_MEGABYTES
        shortfall = self.theirs.quality - self.ours.quality
        return ["memory"] * is_heavy + [f"quality {-shortfall:.2f}"] * (shortfall > _QUALITY_SLACK)

    def _sides(self) -> list[tuple[str, Fit]]:
        return [("ours", self.ours), ("theirs", self.theirs)]


def table(cells: Sequence[Cell]) -> str:
    """Worst first. Growth is a side's time over its time at the smaller size."""
    smaller = {cell[:2]: cell for cell in cells if cell.size < 1}
    lines = [
        f"{'':<42}{'size':>5}{'ratio':>8}{'ours, s':>9}{'theirs':>9}{'ours, MB':>9}{'theirs':>8}  growth"
    ]
    for cell in sorted(cells, key=lambda cell: math.inf if math.isnan(cell.ratio) else cell.ratio):
        ours, theirs, small, growth = cell.ours, cell.theirs, smaller.get(cell[:2], cell), ""
        if small is not cell and small.ours.seconds and small.theirs.seconds:
            growth = f"{ours.seconds / small.ours.seconds:.0f}, {theirs.seconds / small.theirs.seconds:.0f}"
        lines.append(
            f"{cell.estimator:<28}{cell.kind:<14}{cell.size:>5g}{cell.ratio:>8.2f}{ours.seconds:>9.4f}"
            f"{theirs.seconds:>9.4f}{ours.megabytes:>9.0f}{theirs.megabytes:>8.0f}  {growth:<10}"
            + "; ".join(cell.flags)
        )
    return "\n".join(lines)


def summary(cells: Sequence[Cell]) -> str:
    ratios = np.array([cell.ratio for cell in cells if not math.isnan(cell.ratio)])
    if not ratios.size:
        return "No cell has a ratio."
    return (
        f"{len(ratios)} cells: median {np.median(ratios):.1f}x, worst {ratios.min():.2f}x; "
        f"{np.mean(ratios > 1):.0%} above 1x and {np.sum(ratios < 0.8)} below 0.8x; "
        f"{sum('memory' in cell.flags for cell in cells)} above twice the memory and {_FREE_MEGABYTES} MB"
    )


def draw(cells: Sequence[Cell], path: Path) -> None:
    """Each square is the worse of its two sizes."""
    estimators, kinds = (list(dict.fromkeys(cell[axis] for cell in cells)) for axis in (0, 1))
    ratios = np.full((len(estimators), len(kinds)), np.nan)
    for cell in cells:
        place = estimators.index(cell.estimator), kinds.index(cell.kind)
        ratios[place] = np.fmin(ratios[place], cell.ratio)
    figure, ax = plt.subplots(figsize=(9, 8), layout="constrained")
    ax.imshow(np.clip(ratios, 0.02, 50), cmap="RdBu", norm=LogNorm(0.02, 50), aspect="auto")
    for (row, column), ratio in np.ndenumerate(ratios):
        if not math.isnan(ratio):
            color = "black" if 0.1 < ratio < 10 else "white"
            ax.text(
                column, row, f"{ratio:.{int(ratio < 10)}f}", ha="center", va="center", size=8, color=color
            )
    ax.set_xticks(range(len(kinds)), [str(kind) for kind in kinds], rotation=40, ha="right")
    ax.set_yticks(range(len(estimators)), [str(name) for name in estimators])
    ax.set_title("scikit-learn's time over that of statblitz, at the worse of two sizes")
    figure.savefig(path, dpi=100)
