"""The distribution of tastes: its parameters, its draws, and the likelihood that they simulate."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import choice as core
from statblitz.choice._data import Choices

#: The variance of each distribution's standard draw. Those of variance 1 are normal, and can be correlated.
VARIANCES = {"normal": 1, "lognormal": 1, "negative-lognormal": 1, "uniform": 1 / 3, "triangular": 1 / 6}
#: Beyond this many values in all, people share sets of draws.
_MOST_VALUES, _BATCH_VALUES = 2**23, 2**17


@dataclass(frozen=True)
class Mixing:
    """The parameters are each term's mean, and then the free entries of the factor L, row by row."""

    n_terms: int
    random: tuple[int, ...]
    distributions: tuple[str, ...]
    correlated: bool

    @cached_property
    def fixed(self) -> IntArray:
        return np.setdiff1d(np.arange(self.n_terms), self.random)

    @cached_property
    def signs(self) -> FloatArray:
        """1 or -1 for a random taste that is that times an exponential, and otherwise 0."""
        return np.array(
            [{"lognormal": 1.0, "negative-lognormal": -1.0}.get(d, 0.0) for d in self.distributions]
        )

    @cached_property
    def entries(self) -> tuple[IntArray, IntArray]:
        normal = np.array([self.correlated and VARIANCES[name] == 1 for name in self.distributions])
        rows, columns = np.nonzero(np.tril(np.outer(normal, normal)) | np.eye(len(normal), dtype=bool))
        return rows, columns

    @property
    def off_diagonal(self) -> BoolArray:
        return np.r_[np.zeros(self.n_terms, bool), self.entries[0] != self.entries[1]]

    def factor(self, params: FloatArray) -> FloatArray:
        factor = np.zeros((len(self.random), len(self.random)))
        factor[self.entries] = params[self.n_terms :]
        return factor

    def names(self, terms: list[str]) -> list[str]:
        random = [terms[j] for j in self.random]
        if not self.correlated:
            return terms + [f"sd.{name}" for name in random]
        return terms + [
            f"chol.{random[column]}:{random[row]}" for row, column in zip(*self.entries, strict=True)
        ]

    def to_user_units(self, scales: FloatArray, params: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The factors and shifts that undo the terms' ``scales``, and make the diagonal of L positive."""
        exponential = np.isin(np.arange(self.n_terms), np.array(self.random)[self.signs != 0])
        factors, flips = (
            np.where(exponential, 1, 1 / scales),
            np.where(self.factor(params).diagonal() < 0, -1, 1),
        )
        of_entries = factors[list(self.random)][self.entries[0]] * flips[self.entries[1]]
        return np.r_[factors, of_entries], np.r_[-np.log(scales) * exponential, np.zeros(len(of_entries))]

    def draw(self, method: str, n_people: int, n_draws: int, seed: list[int]) -> FloatArray:
        """Consecutive stretches of one scrambled sequence, in the core's layout."""
        size, rng, padded = len(self.random), np.random.default_rng(seed), -(-n_draws // core.draw_group)
        n_sets = min(n_people, max(64, _MOST_VALUES // (size * n_draws)))
        require_memory(8.0 * n_sets * n_draws * size, "The table of draws", "Use a smaller n_draws.")
        engine = (
            None if method == "random" else {"sobol": qmc.Sobol, "halton": qmc.Halton}[method](size, seed=rng)
        )
        if engine is not None:
            engine.random(1)  # no stretch is a power of two long, which SciPy checks in the first call alone
        sets, step = (
            np.empty((n_sets, padded, size, core.draw_group)),
            max(1, _BATCH_VALUES // (size * n_draws)),
        )
        for batch in np.split(sets, range(step, n_sets, step)):
            count = len(batch) * n_draws
            points = (rng.random((count, size)) if engine is None else engine.random(count)).clip(
                1e-12, 1 - 1e-12
            )
            values = np.zeros((len(batch), padded * core.draw_group, size))
            for k, name in enumerate(self.distributions):
                values[:, :n_draws, k] = quantiles(name, points[:, k]).reshape(len(batch), n_draws)
            batch[:] = values.reshape(len(batch), padded, core.draw_group, size).swapaxes(2, 3)
        return sets.reshape(n_sets, -1)


def quantiles(distribution: str, levels: FloatArray) -> FloatArray:
    if distribution == "uniform":
        return 2 * levels - 1
    if distribution == "triangular":
        return np.sign(levels - 0.5) * (1 - np.sqrt(1 - np.abs(2 * levels - 1)))
    return ndtri(levels)


class Simulation(NamedTuple):
    log_likelihoods: FloatArray  # people
    scores: FloatArray  # people x parameters
    tastes: FloatArray  # people x random terms
    probabilities: FloatArray  # rows


class Simulator:
    """The simulated likelihood of some choices under fixed draws."""

    def __init__(
        self,
        mixing: Mixing,
        choices: Choices,
        design: FloatArray,
        sets: FloatArray,
        n_draws: int,
        log_weights: FloatArray | None = None,
    ) -> None:
        self._log_weights: FloatArray = np.empty(0) if log_weights is None else log_weights
        self.mixing, self.sets, self._n_draws, self._choices = mixing, sets, n_draws, choices
        self._signs = np.where(mixing.signs < 0, -1.0, 1.0)
        self._fixed = np.ascontiguousarray(design[:, mixing.fixed])
        self._random = np.ascontiguousarray(design[:, mixing.random] * self._signs)
        in_factor = np.ravel_multi_index(mixing.entries, (len(mixing.random),) * 2)
        self._order = np.r_[np.argsort(np.r_[mixing.fixed, mixing.random]), mixing.n_terms + in_factor]

    def __call__(self, params: FloatArray, *, conditional: bool = True) -> Simulation:
        mixing, choices = self.mixing, self._choices
        with native_context() as context:
            found = core.simulate(
                *(self._fixed, self._random, choices.situation_starts, choices.person_starts),
                *(
                    params[mixing.fixed],
                    params[list(mixing.random)],
                    mixing.factor(params),
                    mixing.signs != 0,
                ),
                self.sets,
                self._log_weights,
                self._n_draws,
                conditional,
                context,
            )
        return Simulation(
            found.log_likelihoods,
            found.scores[:, self._order],
            found.tastes * self._signs,
            found.probabilities,
        )
