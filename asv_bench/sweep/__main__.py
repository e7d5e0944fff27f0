"""Fits each estimator and its twin in scikit-learn, at default settings, on each kind of data."""

import argparse
import json
import re
from pathlib import Path

import numpy as np

from asv_bench.sweep import report
from asv_bench.sweep.kinds import KINDS
from asv_bench.sweep.measure import Fit, measure
from asv_bench.sweep.twins import TWINS

ROOT = Path(__file__).parents[2]
RECORD = ROOT / "build" / "sweep.jsonl"


def run(kind: str, size: float, names: list[str], options: argparse.Namespace) -> list[report.Cell]:
    data, cells = KINDS[kind](np.random.default_rng(options.seed), size), []
    for name in names:
        if not (twin := TWINS[name]).suits(name, kind, data):
            continue
        n = min(len(data.labels) * 4 // 5, round(twin.most_rows * size))
        train, test = data[:n], data[n : n + 1000]
        ours, theirs = (
            measure(twin.build(name, is_ours), twin, train, test, options.threads, options.limit)
            for is_ours in (True, False)
        )
        cells.append(report.Cell(name, kind, size, ours, theirs))
        with RECORD.open("a") as record:
            print(json.dumps(cells[-1]), file=record)
    return cells


def recorded() -> list[report.Cell]:
    """The last measurement of each cell."""
    latest = {tuple(row[:3]): row for row in map(json.loads, RECORD.read_text().splitlines())}
    cells = [report.Cell(name, kind, size, Fit(*a), Fit(*b)) for name, kind, size, a, b in latest.values()]
    return sorted(cells, key=lambda cell: (list(TWINS).index(cell.estimator), list(KINDS).index(cell.kind)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m asv_bench.sweep", description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default=".*", help="only the estimators whose names match whole"
    )
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--sizes", nargs="+", type=float, choices=(0.1, 1), default=[0.1, 1])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=5, help="the seconds after which a fit is stopped")
    parser.add_argument("--publish", action="store_true", help="fit nothing, and draw the recorded cells")
    options = parser.parse_args()
    if not (names := [name for name in TWINS if re.fullmatch(options.pattern, name)]):
        parser.error(f"no estimator matches; they are {', '.join(TWINS)}")
    RECORD.parent.mkdir(exist_ok=True)
    if options.publish:
        report.draw(cells := recorded(), ROOT / "docs" / "images" / "sweep.png")
    else:
        cells = [
            cell
            for size in options.sizes
            for kind in options.kinds
            for cell in run(kind, size, names, options)
        ]
    print(report.table(cells), report.summary(cells), sep="\n")


if __name__ == "__main__":
    main()
