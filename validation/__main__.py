"""Measures the entries over the grid, and fails if a rate is beyond its limit."""

import argparse
import re
import sys
import traceback
from pathlib import Path

from joblib import Parallel, delayed

from validation.entry import Cell, Entry, all_entries
from validation.grid import GRID

PAGE = Path(__file__).parents[1] / "docs" / "validation.md"


def measure(name: str, kind: str, trials: int | None, n_rows: int | None) -> Cell:
    return all_entries()[name].measure(kind, trials, n_rows)


def shown(entry: Entry, cell: Cell | None) -> str:
    if cell is None:
        return "n/a"
    if not cell.answered:
        return "none"
    rate = f"{100 * (1 - cell.errors if entry.rate == 'coverage' else cell.errors):.0f}"
    text = f"**{rate}**" if entry.fails(cell) else rate
    return text if cell.answered > 0.95 else f"{text} ({100 * cell.answered:.0f})"


def row(entry: Entry, cells: dict[str, Cell], trials: int | None) -> str:
    rates = [shown(entry, cells.get(kind)) for kind in GRID]
    return "| " + " | ".join([f"`{entry.name}`", entry.rate, str(trials or entry.trials), *rates]) + " |"


def publish(rows: dict[str, str]) -> None:
    """Replaces the measured rows of the page's table, and keeps those of the other entries."""
    head, table, tail = re.split(
        r"((?:^\| `.*` \| (?:level|coverage|false) \|.*\n)+)", PAGE.read_text(), maxsplit=1, flags=re.M
    )
    rows = {line.split("`")[1]: line for line in table.splitlines()} | rows
    PAGE.write_text(head + "".join(rows[name] + "\n" for name in all_entries() if name in rows) + tail)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only entries whose name or module matches")
    parser.add_argument("--kinds", nargs="+", choices=GRID, default=list(GRID))
    parser.add_argument("--trials", type=int, help="in place of each entry's own number")
    parser.add_argument("--rows", type=int, help="in place of each kind's own number")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--write", action="store_true", help="put the rows in docs/validation.md")
    arguments = parser.parse_args()
    if arguments.write and (arguments.kinds != list(GRID) or arguments.rows):
        parser.error("--write needs every kind, at its own size")
    print("| " + " | ".join(["Method", "Rate", "Trials", *GRID]) + " |")
    failures = []
    for name, entry in all_entries().items():
        if not re.search(arguments.pattern, f"{entry.run.__module__} {name}"):
            continue
        kinds = [kind for kind in entry.kinds if kind in arguments.kinds]
        try:
            measured = Parallel(arguments.jobs)(
                delayed(measure)(name, kind, arguments.trials, arguments.rows) for kind in kinds
            )
        except Exception:  # one entry's crash must not cost the hour that the others take
            traceback.print_exc()
            failures.append(f"{name}, which raised")
            continue
        cells = dict(zip(kinds, measured, strict=True))
        print(line := row(entry, cells, arguments.trials), flush=True)
        failures += [f"{name} on {kind}" for kind, cell in cells.items() if entry.fails(cell)]
        if arguments.write:
            publish({name: line})
    print("Failed: " + "; ".join(failures) if failures else "Every rate is within its limit.")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
