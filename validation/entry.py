"""How a method joins the grid, and how its rates are judged.

An entry is a function of a `Trial`, under a decorator::

    @level("hsic_test", without=INDEPENDENT_ROWS)
    def hsic(trial):
        return hsic_test(trial.data.X, trial.another().y).pvalue  # p-values of true nulls

    @coverage("LinearRegression.coef_table")
    def slopes(trial):
        return covers(limits, truth)  # whether each interval held its truth

NaN is a refusal to answer. Rates are taken over the answers, and the table shows how many there were.
"""

import importlib
import pkgutil
import warnings
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from validation import entries, grid

HIGHEST_LEVEL = 0.08
LOWEST_COVERAGE = 0.90
LOWEST_POINTWISE_COVERAGE = 0.88
#: Several hundred cells are judged at once, so a cell must pass its limit by this many standard errors.
_STANDARD_ERRORS = 2.5

INDEPENDENT_ROWS = {"clusters": "The method is for independent rows, and takes no `groups`."}


@dataclass
class Trial:
    kind: str
    seed: int
    n_rows: int | None = None  # in place of the kind's own number

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng([zlib.crc32(self.kind.encode()), self.seed])

    @cached_property
    def data(self) -> grid.Sample:
        return self.another()

    def another(self, n: int | None = None) -> grid.Sample:
        """An independent sample of the same kind."""
        return grid.draw(self.kind, self.rng, n or self.n_rows)


@dataclass(frozen=True)
class Cell:
    """The share of rejections or of misses among the answers, its error, and the share of trials answered."""

    errors: float
    stderr: float
    answered: float


@dataclass(frozen=True)
class Entry:
    name: str
    run: Callable[[Trial], ArrayLike]
    rate: str  # "level", "coverage" or "false"
    limit: float  # the highest tolerated share of rejections or misses
    trials: int
    without: Mapping[str, str] = field(default_factory=dict)  # kinds of data that do not apply, and why

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in grid.GRID if kind not in self.without]

    def errors(self, kind: str, seed: int, n_rows: int | None) -> float:
        """The share of one trial's answers that were wrong. A warning does not excuse one."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            values = np.asarray(self.run(Trial(kind, seed, n_rows)), dtype=float).ravel()
        values = values[~np.isnan(values)]
        wrong = {"level": values <= 0.05, "coverage": 1 - values, "false": values}[self.rate]
        return float(np.mean(wrong)) if values.size else np.nan

    def measure(self, kind: str, trials: int | None = None, n_rows: int | None = None) -> Cell:
        shares = np.array([self.errors(kind, seed, n_rows) for seed in range(trials or self.trials)])
        given = shares[~np.isnan(shares)]
        if not given.size:
            return Cell(np.nan, np.nan, 0.0)
        # Trials of one answer each are binomial, with the limit as the rate under test.
        variance = self.limit * (1 - self.limit) if np.isin(given, (0, 1)).all() else given.var()
        return Cell(given.mean(), (variance / given.size) ** 0.5, given.size / shares.size)

    def fails(self, cell: Cell) -> bool:
        return bool(cell.errors > self.limit + _STANDARD_ERRORS * cell.stderr)


_ENTRIES: dict[str, Entry] = {}


def _register(name: str, rate: str, limit: float, **settings: Any) -> Callable[[Any], Any]:
    def add(run: Callable[[Trial], ArrayLike]) -> Any:
        _ENTRIES[name] = Entry(name, run, rate, limit, **settings)
        return run

    return add


def level(name: str, trials: int = 400, without: Mapping[str, str] | None = None) -> Callable[[Any], Any]:
    """For a function that returns p-values of true nulls. They are judged at 5%."""
    return _register(name, "level", HIGHEST_LEVEL, trials=trials, without=without or {})


def coverage(
    name: str, trials: int = 400, without: Mapping[str, str] | None = None, pointwise: bool = False
) -> Callable[[Any], Any]:
    """For a function that returns whether 95% intervals held the truth."""
    lowest = LOWEST_POINTWISE_COVERAGE if pointwise else LOWEST_COVERAGE
    return _register(name, "coverage", 1 - lowest, trials=trials, without=without or {})


def share_wrong(
    name: str, bound: float, trials: int, without: Mapping[str, str] | None = None
) -> Callable[[Any], Any]:
    """For a function that returns the share of false discoveries, whose mean must be within ``bound``."""
    return _register(name, "false", bound, trials=trials, without=without or {})


def covers(limits: ArrayLike, truth: ArrayLike) -> grid.Array:
    """1 or 0 for each pair of limits along the last axis, and NaN where a limit is."""
    low, high = np.moveaxis(np.asarray(limits, dtype=float), -1, 0)
    return np.where(np.isnan(low + high) & ~(low < high), np.nan, (low <= truth) & (truth <= high))


def all_entries() -> dict[str, Entry]:
    for module in pkgutil.iter_modules(entries.__path__):
        importlib.import_module(f"{entries.__name__}.{module.name}")
    return dict(sorted(_ENTRIES.items(), key=lambda item: item[1].run.__module__))
