"""Where each parameter lies in a draw, and how draws and rows give linear scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from statblitz._base.typing import FloatArray, IntArray
from statblitz._input import Field
from statblitz._storage import stored
from statblitz.mcmc._regression.families import FAMILIES


@stored("mcmc.Factor")
class Factor(NamedTuple):
    """One way of grouping the rows. Each level has an intercept, and a slope on each of some terms."""

    name: str
    field: Field
    slopes: list[int]
    #: Of those terms. A level's intercept is its effect there.
    centers: FloatArray

    def levels(self) -> list[Any]:
        return self.field.decode(list(self.field.places))


class Rows(NamedTuple):
    terms: FloatArray
    offsets: FloatArray
    #: For each factor, each row's level.
    levels: list[IntArray]

    def take(self, rows: slice | IntArray) -> "Rows":
        return Rows(self.terms[rows], self.offsets[rows], [codes[rows] for codes in self.levels])


class Places(NamedTuple):
    """Of a factor's parameters. The effects go level by level."""

    spreads: slice
    correlations: slice
    effects: slice


@stored("mcmc.Layout")
@dataclass(frozen=True, eq=False)
class Layout:
    """In the order of Regression::parameters in mcmc/regression.hpp."""

    family: str
    has_intercept: bool
    has_global_scale: bool
    terms: list[str]
    #: The terms that vary, which alone have coefficients.
    used: IntArray
    factors: list[Factor]

    @property
    def coefs(self) -> slice:
        return slice(int(self.has_intercept), self.has_intercept + len(self.used))

    def _common_names(self) -> list[str]:
        others = [FAMILIES[self.family].dispersion, "global_scale" * self.has_global_scale]
        return (
            ["intercept"] * self.has_intercept
            + [self.terms[j] for j in self.used]
            + list(filter(None, others))
        )

    def places(self) -> Iterator[tuple[Factor, Places]]:
        start = len(self._common_names())
        for factor in self.factors:
            k = 1 + len(factor.slopes)
            ends = (start + np.cumsum([0, k, k * (k - 1) // 2, k * len(factor.field.places)])).tolist()
            yield factor, Places(*map(slice, ends, ends[1:]))
            start = ends[-1]

    def kinds(self, factor: Factor) -> list[str]:
        return ["intercept", *(self.terms[j] for j in factor.slopes)]

    def names(self) -> tuple[str, ...]:
        names = self._common_names()
        for factor in self.factors:
            suffixes = ["", *(f":{kind}" for kind in self.kinds(factor)[1:])]
            kinds = [factor.name + suffix for suffix in suffixes]
            names += [f"sd({kind})" for kind in kinds]
            names += [f"cor({kinds[j]}, {kinds[k]})" for k in range(len(kinds)) for j in range(k)]
            names += [f"{factor.name}[{level}]{suffix}" for level in factor.levels() for suffix in suffixes]
        distinct: dict[str, None] = {}
        for name in names:  # a column may itself be called "sigma"
            while name in distinct:
                name += "'"
            distinct[name] = None
        return tuple(distinct)

    def dispersions(self, draws: FloatArray) -> FloatArray:
        """A column, which is empty for a family that has none."""
        return draws[:, self.coefs.stop : self.coefs.stop + bool(FAMILIES[self.family].dispersion)]

    def effects(self, draws: FloatArray, normals: Sequence[FloatArray] = ()) -> list[FloatArray]:
        """For each factor, draws x levels x kinds. Such ``normals`` become new levels' effects."""
        found = []
        for number, (factor, places) in enumerate(self.places()):
            k = 1 + len(factor.slopes)
            effects = draws[:, places.effects].reshape(len(draws), -1, k)
            if normals and normals[number].size:
                correlations = np.tile((1 + 1e-12) * np.eye(k), (len(draws), 1, 1))
                correlations[:, *np.tril_indices(k, -1)] = draws[:, places.correlations]
                roots = draws[:, places.spreads, None] * np.linalg.cholesky(correlations)
                effects = np.concatenate([effects, normals[number] @ roots.swapaxes(1, 2)], axis=1)
            found.append(effects)
        return found

    def scores(self, draws: FloatArray, effects: list[FloatArray], rows: Rows) -> FloatArray:
        """Draws x rows."""
        scores = draws[:, self.coefs] @ rows.terms[:, self.used].T + draws[:, : self.coefs.start].sum(
            1, keepdims=True
        )
        scores += rows.offsets
        for factor, own, levels in zip(self.factors, effects, rows.levels, strict=True):
            scores += own[:, levels, 0]
            for k, (j, center) in enumerate(zip(factor.slopes, factor.centers, strict=True), 1):
                scores += own[:, levels, k] * (rows.terms[:, j] - center)
        return scores
