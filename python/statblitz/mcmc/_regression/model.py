"""The data and priors on a standard scale, as the core takes them, and the way back to the user's units."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import logit, logsumexp

from statblitz._base.typing import FloatArray, IntArray
from statblitz._numerics.lapack import lapack
from statblitz._statblitz import mcmc as _core
from statblitz._storage import stored
from statblitz.mcmc._regression.families import FAMILIES, Response
from statblitz.mcmc._regression.layout import Layout, Rows

#: Of a coefficient's prior, on the standard scale.
_USUAL_SCALE = 2.5
#: Relative to y's spread. Without this much noise, an exact fit would have no proper posterior.
_LEAST_NOISE = 1e-7
_MOST_ROTATED = 3000


class Priors(NamedTuple):
    """In the user's units. None, or NaN among the scales, is the default."""

    kind: str
    scales: FloatArray
    df: float
    expected_nonzero: float | None
    intercept: tuple[float, float] | None
    dispersion_scale: float | None
    group_scale: float | None


def standardized(
    columns: FloatArray, weights: FloatArray, centered: bool
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Rows of unit variance, or of zeros if they do not vary; their centres; and their spreads."""
    shares, origins = weights / weights.sum(), columns[:, 0] * np.float64(centered)
    with np.errstate(over="ignore"):
        values = np.subtract(columns, origins[:, None], dtype=np.float64, order="C")
    if not np.isfinite(sizes := np.maximum(values.max(axis=1), -values.min(axis=1))).all():
        raise ValueError("The range of a column of X, or of y, overflows; rescale it.")
    sizes[sizes == 0] = 1
    values /= sizes[:, None]
    means = np.einsum("ji,i->j", values, shares) * centered
    values -= means[:, None]
    spreads = np.sqrt(np.einsum("ji,ji,i->j", values, values, shares))
    values /= np.where(spreads > 0, spreads, 1)[:, None]
    return values, origins + means * sizes, spreads * sizes


@stored("mcmc.Grouping")
class Grouping(NamedTuple):
    levels: IntArray
    columns: FloatArray
    information: FloatArray
    scales: FloatArray


@stored("mcmc.Model")
@dataclass(frozen=True, eq=False)
class Model:
    """Its first fields are those of Regression in mcmc/regression.hpp."""

    family: str
    y: FloatArray
    weights: FloatArray | None
    offsets: FloatArray | None
    total_weight: float
    residual_squares: float
    columns: FloatArray
    scales: FloatArray
    information: FloatArray
    has_intercept: bool
    prior: str
    df: float
    global_scale: float
    dispersion_scale: float
    groupings: list[Grouping]
    #: A parameter in the user's units is this times the core's, but for the intercept and a dispersion.
    units: FloatArray
    #: Of the columns, and the centre of the intercept's prior.
    centers: FloatArray
    location: float
    #: Near the intercept's posterior.
    initial_intercept: float
    #: If the columns were rotated: the means of their priors, and the matrix that turns coefficients back.
    means: FloatArray | None = None
    rotation: FloatArray | None = None

    @property
    def native_family(self) -> _core.Family:
        return _core.Family[self.family]

    @property
    def native_prior(self) -> _core.Prior:
        return _core.Prior[self.prior]

    def reweighted(self, weights: FloatArray) -> Self:
        """The same priors, with other weights for the rows. Those of weight 0 go."""
        kept = weights > 0
        y, weights, columns = self.y[kept], weights[kept], self.columns.compress(kept, axis=1)
        curvatures, groupings = _curvatures(self.family, y, weights), []
        for levels, slopes, information, scales in self.groupings:
            rows = levels[kept], slopes.compress(kept, axis=1)
            groupings.append(Grouping(*rows, _information(*rows, curvatures, len(information)), scales))
        return dataclasses.replace(
            self,
            y=y,
            weights=weights,
            offsets=None if self.offsets is None else self.offsets[kept],
            total_weight=float(weights.sum()),
            columns=columns,
            information=np.einsum("ji,ji,i->j", columns, columns, curvatures),
            groupings=groupings,
        )

    def condensed(self) -> Self:
        """Any number of Gaussian rows with no groups have the likelihood of their triangular factor."""
        p, n = self.columns.shape
        if self.family != "gaussian" or self.groupings or n < 2 * (p + 1):
            return self
        table = np.vstack([self.columns, self.y]).T
        table *= 1 if self.weights is None else np.sqrt(self.weights)[:, None]
        triangle: Any = lapack(table.size, lambda: np.linalg.qr(table, mode="r"))
        return dataclasses.replace(
            self, columns=triangle[:, :-1].T.copy(), y=triangle[:, -1].copy(), weights=None
        )

    def rotated(self) -> Self:
        """With about as many columns as rows the noise may be near 0, where it pins down some combinations
        of the coefficients. Along the principal axes, measured from least squares, they make no funnel."""
        p, n = self.columns.shape
        is_plain = (self.family, self.prior) == ("gaussian", "normal") and not self.groupings
        if not (is_plain and self.total_weight / 2 < p <= _MOST_ROTATED):
            return self
        roots = np.ones(n) if self.weights is None else np.sqrt(self.weights)
        scaled, y = self.columns * self.scales[:, None] * roots, self.y * roots
        axes = lapack(p * max(p, n), lambda: np.linalg.svd(scaled, full_matrices=p > n)[0]).T
        columns = axes @ scaled
        information = np.einsum("ji,ji->j", columns, columns)
        best = columns @ y / np.where(information > 1e-12 * information.max(), information, np.inf)
        return dataclasses.replace(
            self,
            y=y - best @ columns,
            weights=None,
            columns=columns,
            scales=np.ones(p),
            information=information,
            means=-best,
            initial_intercept=0.0,
            rotation=axes * self.scales,
        )

    def start(self, n_coordinates: int) -> FloatArray:
        start = np.zeros(n_coordinates)
        start[: self.has_intercept] = self.initial_intercept
        return start

    def in_user_units(self, parameters: FloatArray) -> FloatArray:
        """In place, for a row of the core's parameters for each draw."""
        p = len(self.columns)
        if self.means is not None and self.rotation is not None:
            parameters[:, :p] = (parameters[:, :p] - self.means) @ self.rotation
        parameters *= self.units
        if self.has_intercept:
            parameters[:, 0] += self.location - np.einsum("ij,j->i", parameters[:, 1:p], self.centers)
        if FAMILIES[self.family].dispersion == "dispersion":
            parameters[:, p] **= 2
        return parameters


def _null_score(family: str, y: FloatArray, weights: FloatArray, offsets: FloatArray) -> float:
    """Near the intercept of the model without columns. Half an event keeps it finite."""
    total = weights @ y + 0.5 * (family != "gamma")
    if family == "binomial":
        return float(logit(total / (weights.sum() + 1)) - np.average(offsets, weights=weights))
    if np.ptp(offsets) > 200:
        raise ValueError("offset is added to the logarithm of the mean; pass the logarithm of an exposure.")
    return float(np.log(total) - logsumexp(offsets, b=weights))


def _curvatures(family: str, y: FloatArray, weights: FloatArray) -> FloatArray:
    """Roughly those of each row's log-likelihood at the posterior, at a dispersion of 1."""
    if family == "binomial":
        share = (weights @ y + 0.5) / (weights.sum() + 1)
        return weights * share * (1 - share)
    means = 0.9 * y + 0.1 * np.average(y, weights=weights)
    return weights * (
        means if family == "poisson" else means / (1 + means / 3) if family == "negative_binomial" else 1
    )


def _information(levels: IntArray, slopes: FloatArray, curvatures: FloatArray, n_levels: int) -> FloatArray:
    """About each level's intercept and slopes."""
    return np.column_stack([np.bincount(levels, curvatures * column**2, n_levels) for column in (1, *slopes)])


def _usual_scales(columns: FloatArray) -> FloatArray:
    """An indicator counts as if it were balanced. By its own spread, a rare level could have any effect."""
    lowest, highest = columns.min(axis=1), columns.max(axis=1)
    is_indicator = ((columns == lowest[:, None]) | (columns == highest[:, None])).all(axis=1)
    return _USUAL_SCALE / np.where(is_indicator, np.maximum(1, (highest - lowest) / 2), 1)


def build_model(layout: Layout, rows: Rows, response: Response, priors: Priors) -> Model:
    """Every row has weight."""
    family, has_intercept, weights = layout.family, layout.has_intercept, response.repeats * response.trials
    y, offsets, total = response.y, rows.offsets, float(weights.sum())
    if family == "gaussian":
        (y,), (guess,), (unit,) = standardized((y - offsets)[None], weights, has_intercept)
    else:
        guess, unit = _null_score(family, y, weights, offsets) * has_intercept, 1.0
    divisor = unit or 1.0  # a constant y is its own prediction
    location, width = priors.intercept or (guess * (family != "binomial"), _USUAL_SCALE * divisor)
    if family == "gaussian":
        y, offsets, unit = (
            y + (guess - location) / divisor,
            0 * offsets,
            divisor if priors.intercept else unit,
        )
    else:
        offsets = offsets + location

    values, centers, spreads = standardized(rows.terms.T[layout.used], weights, has_intercept)
    columns = np.vstack([np.ones((int(has_intercept), len(y))), values])
    given = priors.scales[layout.used] * spreads / divisor
    scales = np.where(np.isnan(given), _usual_scales(values), given)
    curvatures = _curvatures(family, response.y, weights)
    units = [unit] * has_intercept + (unit / spreads).tolist()
    units += [unit] * bool(FAMILIES[family].dispersion)

    global_scale = 0.0
    if priors.kind == "horseshoe":
        # Piironen and Vehtari (2017): at this scale, so many coefficients are expected to escape shrinkage.
        p, slab = len(scales), float(np.exp(np.log(scales).mean())) if len(scales) else 1.0
        expected = priors.expected_nonzero or min(max(1, p / 10), p / 2)
        if priors.expected_nonzero and expected >= p:
            raise ValueError(f"expected_nonzero must be below the {p} term(s) that vary, got {expected:g}.")
        precision = total / 4 if family == "binomial" else total
        global_scale = (expected / (p - expected) if p else 1) / np.sqrt(precision) / slab
        units.append(unit * slab)

    groupings = []
    for factor, levels in zip(layout.factors, rows.levels, strict=True):
        slopes, _, own_spreads = standardized(rows.terms.T[factor.slopes], weights, True)
        n_levels, k = len(factor.field.places), 1 + len(slopes)
        information = _information(levels, slopes, curvatures, n_levels)
        scale = priors.group_scale / divisor if priors.group_scale else 1.0
        groupings.append(Grouping(levels.astype(np.int32), slopes, information, np.full(k, scale)))
        own = [unit, *(unit / own_spreads)]
        units += own + [1.0] * (k * (k - 1) // 2) + own * n_levels

    dispersion_scale = priors.dispersion_scale / divisor if priors.dispersion_scale else 1.0
    return Model(
        family=family,
        y=y,
        weights=None if (weights == 1).all() else weights,
        offsets=offsets if offsets.any() else None,
        total_weight=total,
        residual_squares=total * _LEAST_NOISE**2 * (family == "gaussian"),
        columns=columns,
        scales=np.r_[[width / divisor] * has_intercept, scales],
        information=np.einsum("ji,ji,i->j", columns, columns, curvatures),
        has_intercept=has_intercept,
        prior=priors.kind,
        df=priors.df,
        global_scale=float(global_scale),
        dispersion_scale=dispersion_scale * bool(FAMILIES[family].dispersion),
        groupings=groupings,
        units=np.array(units),
        centers=centers,
        location=float(location),
        initial_intercept=float((guess - location) / divisor),
    )
