"""What ``python -m statblitz`` prints. A family joins with a ``_tour.py`` that defines `stops`."""

import importlib
import importlib.util
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import statblitz


@dataclass(frozen=True)
class Stop:
    """One task, done by statblitz and by a peer; ``describe`` sums up what either returns."""

    title: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    describe: Callable[[Any], str]
    peer: str = "scikit-learn"


def _stops() -> Iterator[Stop]:
    for family in statblitz._FAMILIES:
        if importlib.util.find_spec(f"statblitz.{family}._tour"):
            yield from importlib.import_module(f"statblitz.{family}._tour").stops()


def _best_of_two(task: Callable[[], Any]) -> tuple[float, Any]:
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        result = task()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def main() -> None:
    statblitz.show_config()
    for stop in _stops():
        our_time, ours = _best_of_two(stop.ours)
        their_time, theirs = _best_of_two(stop.theirs)
        print(f"\n{stop.title}: {their_time / our_time:.1f}x")
        print(f"  {'statblitz':<13}{1e3 * our_time:8.1f} ms   {stop.describe(ours)}")
        print(f"  {stop.peer:<13}{1e3 * their_time:8.1f} ms   {stop.describe(theirs)}")
