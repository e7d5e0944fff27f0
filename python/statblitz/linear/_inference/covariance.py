"""The covariance of a likelihood's estimates: the inverse information, or a sandwich.

The sandwich is the jackknife of `_base/sandwich.py`, with one Newton step for each row or cluster left out.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statblitz._base.sandwich import Jackknife, Regression, clusters_by_size, degrees_of_freedom
from statblitz._base.typing import FloatArray, IntArray
from statblitz._numerics.chunks import chunks
from statblitz._numerics.lapack import lapack
from statblitz._storage import stored
from statblitz.linear._inference.likelihood import Likelihood
from statblitz.linear._inference.optimum import Factor


def _lengths(rows: FloatArray) -> FloatArray:
    """Without overflow."""
    units = np.abs(rows).max(axis=1, initial=1e-300)
    return units * np.linalg.norm(rows / units[:, None], axis=1)


@stored("linear.Covariance")
@dataclass(frozen=True)
class Covariance:
    """Of the coefficients of the centred columns."""

    #: The covariance is ``root @ root.T``.
    root: FloatArray
    #: Directions whose variance is unknown, scaled so that a real part in them outweighs rounding.
    unmeasured: FloatArray
    #: Of each coefficient's variance.
    df: FloatArray

    @classmethod
    def of(
        cls, factor: Factor, root: FloatArray, alone: FloatArray, scale: float, df: FloatArray
    ) -> "Covariance":
        """``scale`` is the usual ratio of an error to that from the information."""
        return cls(root, np.column_stack([alone, 1e3 * factor.null]) * (scale if scale > 0 else 1.0), df)

    def stderr(self, combinations: FloatArray) -> FloatArray:
        known, unknown = (_lengths(combinations @ matrix) for matrix in (self.root, self.unmeasured))
        return np.where((unknown <= 1e-3 * known) | (unknown == 0), known, np.nan)

    def df_of(self, combinations: FloatArray) -> FloatArray:
        """The harmonic mean over the coefficients, by their variances. It errs low."""
        parts = combinations * _lengths(self.root)
        shares = np.square(parts / np.abs(parts).max(axis=1, keepdims=True, initial=1e-300))
        with np.errstate(divide="ignore", invalid="ignore"):
            df = shares.sum(axis=1) / (shares @ np.nan_to_num(1 / self.df, nan=1.0))
        return np.where(np.isnan(df), np.inf, df)

    def measurable(self, places: IntArray) -> FloatArray:
        """A basis of the combinations of these coefficients that have an error, as rows."""
        sizes = np.hypot(*(np.linalg.norm(m[places], axis=1) for m in (self.root, 1e-3 * self.unmeasured)))
        scaled = (places[:, None] == np.arange(len(self.df))) / np.where(sizes > 0, sizes, 1)[:, None]
        if self.unmeasured.size:
            scaled = np.linalg.svd(scaled @ self.unmeasured)[0].T @ scaled
            # Rounding must not leave a trace of a column that does not vary.
            scaled[:, np.abs(self.unmeasured).max(axis=1) > 1e40 * np.abs(self.root).max(initial=0)] = 0
        return scaled[self.stderr(scaled) > 0]


class Spread(NamedTuple):
    """The sums of a sandwich over some rows or clusters."""

    root: FloatArray
    mapping: FloatArray
    middle: FloatArray
    df_sums: FloatArray
    #: The directions of leverage 1, as rows.
    alone: FloatArray

    def merge(self, other: "Spread") -> "Spread":
        sums = self.middle + other.middle, self.df_sums + other.df_sums
        return Spread(self.root, self.mapping, *sums, np.vstack([self.alone, other.alone]))


@dataclass(frozen=True)
class Sandwich:
    likelihood: Likelihood
    factor: Factor
    groups: IntArray | None
    #: The copies that each row stands for.
    counts: FloatArray | None
    n_jobs: int | None

    def _units(self) -> Iterator[tuple[FloatArray, Jackknife, FloatArray, FloatArray | float]]:
        """Batches of rows or clusters: the root of their coordinates, and their scores and copies."""
        used, shares = self.likelihood.used, self.likelihood.shares(self.factor.root)
        size = 4 * self.likelihood.n_outputs * len(shares.root)
        batches = (
            (used[block, None] for block in chunks(len(used), size))
            if self.groups is None
            else (used[places] for places in clusters_by_size(self.groups[used], size))
        )
        for rows in batches:
            basis, scores = shares.of(rows.ravel())
            counts = self.counts[rows] if self.counts is not None and self.groups is None else 1.0
            jackknife = Jackknife.of(basis.reshape(len(rows), -1, basis.shape[-1]), counts)
            yield shares.root, jackknife, scores.reshape(*rows.shape, -1).sum(axis=1, keepdims=True), counts

    def _in_one_pass(self, terms: FloatArray) -> tuple[FloatArray, FloatArray] | None:
        """The middle and the degrees of freedom from the core, if that keeps their digits."""
        likelihood, root = self.likelihood, self.factor.root
        if type(likelihood) is not Likelihood or self.groups is not None:
            return None
        if not self.factor.is_well_conditioned:
            return None
        weights, active = likelihood.weights[0], likelihood.active
        sizes = np.where(active, np.linalg.norm(root, axis=1), 1.0)
        sizes[-1] = 1
        residuals = likelihood.residuals / np.sqrt(np.where(weights > 0, weights, 1))
        unit = np.abs(residuals).max() or 1.0
        scaled, added = root / sizes[:, None], terms @ root
        mapping = np.vstack([scaled, added / np.linalg.norm(added, axis=1, keepdims=True)])
        regression = Regression(
            likelihood.by_rows, likelihood.centres, sizes[:-1], weights, scaled, residuals / unit
        )
        sums = regression.row_sums(mapping, self.counts, self.n_jobs, covariance=True)
        df, lower = degrees_of_freedom(sums[1:4], mapping), sums[4 : 4 + len(root), : len(root)]
        inverse = np.linalg.inv(scaled[active])
        middle = inverse @ (np.tril(lower) + np.tril(lower, -1).T)[np.ix_(active, active)] @ inverse.T
        values = np.linalg.eigvalsh(middle)
        is_sound = values[0] > 1e-6 * values[-1] and not sums[2].any()
        return (middle * unit**2, df) if is_sound else None

    def _spread(self, terms: FloatArray, corrected: bool) -> Spread:
        def of(
            root: FloatArray, jackknife: Jackknife, scores: FloatArray, counts: FloatArray | float
        ) -> Spread:
            mapping = np.vstack([root, terms @ root])
            mapping /= np.abs(mapping).max(axis=1, keepdims=True, initial=1e-300)
            moves = (jackknife.moves(scores, counts) if corrected else scores)[:, 0] / np.sqrt(counts)
            alone = jackknife.directions[jackknife.inflations == 0]
            return Spread(root, mapping, moves.T @ moves, jackknife.df_sums(mapping, counts), alone)

        return functools.reduce(Spread.merge, (of(*batch) for batch in self._units()))

    def covariance(self, terms: FloatArray, corrected: bool, floor: bool) -> tuple[Covariance, FloatArray]:
        """And the degrees of freedom of the combinations ``terms``.

        Unless ``corrected`` for leverage it is HC0. With a ``floor`` no variance is below the information's.
        """
        root = self.factor.root
        alone: FloatArray = np.zeros((root.shape[1], 0))
        if found := corrected and self._in_one_pass(terms):
            middle, df = found
        else:
            root, mapping, middle, sums, lone_rows = self._spread(terms, corrected)
            alone, df = lone_rows.T, degrees_of_freedom(sums, mapping)
        values, vectors = lapack(middle.size, lambda: np.linalg.eigh(middle))
        values = values.clip(1.0 if floor else 0.0)
        if self.groups is None:  # as in a level whose few rows have the same count
            alone = np.column_stack([alone, vectors[:, values <= 1e-14 * values.max(initial=0)]])
        df = df if corrected else np.where(np.isnan(df), np.nan, np.inf)
        spread, scale = root @ (vectors * np.sqrt(values)), float(np.sqrt(values.mean()))
        return Covariance.of(self.factor, spread, root @ alone, scale, df[: len(root)]), df[len(root) :]

    def joint_df(self, contrasts: list[FloatArray]) -> FloatArray:
        """For each set of contrasts, those of the Wishart law whose total variance its sandwich has.

        It is Pustejovsky and Tipton's match, with the same bound as for a single term.
        """
        (traces, squares), sizes = self._joint_sums(contrasts), np.array([len(rows) for rows in contrasts])
        return (sizes + 1) / sizes * traces**2 / squares

    def _joint_sums(self, contrasts: list[FloatArray]) -> FloatArray:
        traces, squares = sums = np.zeros((2, len(contrasts)))
        bases, ends = None, np.cumsum([len(rows) for rows in contrasts])[:-1]
        for root, jackknife, _, counts in self._units():
            if bases is None:
                sets = np.split(np.vstack(contrasts) @ root, ends)
                bases = np.hstack([np.linalg.qr(rows.T)[0] for rows in sets])
            first, second = jackknife.inflations, jackknife.inflations**2 / counts
            every = (jackknife.directions.reshape(-1, root.shape[1]) @ bases).reshape(*first.shape, -1)
            if first.shape[1] == 1:  # the products are squared lengths
                lengths = np.add.reduceat(np.square(every[:, 0]), np.append(0, ends), axis=1)
                traces += first[:, 0] @ lengths
                squares += 2 * (first * second)[:, 0] @ np.square(lengths)
                continue
            for k, parts in enumerate(np.split(every, ends, axis=2)):
                products = parts @ parts.transpose(0, 2, 1)
                once, twice = (np.einsum("gaa,ga->g", products, factors) for factors in (first, second))
                traces[k] += once.sum()
                squares[k] += once @ twice + np.einsum("gab,gab,ga,gb->", products, products, first, second)
        return sums
