"""Confidence bands for the components of an additive model, by double selection.

A penalised component is shrunk and smoothed, by more than its standard error, so no band around it holds its
level. The component is refitted without a penalty, beside the functions that predict y and those that predict
the component's own. Whatever is left out is then weakly related to both, and biases it by only the product.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtr
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.coefficients import critical_values
from statblitz._base.display import ResultTable
from statblitz._base.plotting import get_axes
from statblitz._base.rare_events import event_share, with_events
from statblitz._base.results import Result
from statblitz._base.sandwich import Jackknife, clusters_by_size
from statblitz._base.typing import FloatArray, IntArray
from statblitz._base.warnings import warn
from statblitz._numerics.chunks import chunks
from statblitz._runtime.memory import require_memory
from statblitz.smoothing import _components
from statblitz.smoothing._detail import Curve, Space
from statblitz.smoothing._jumps import Jump, with_other_sides
from statblitz.smoothing._stepwise import Stepwise, orthonormal_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Component = tuple[int, ...]

#: The functions of each column among which confounders are sought.
_COARSE = 3
_LEVEL = 0.05
#: Log odds beyond which a further move hardly changes the fit.
_SURE = 8.0
_MOST_STEPS = 200
#: Critical values are found at up to this many points, and the others take those of the nearest.
_MOST_ANCHORS = 400
_N_DRAWS = 20_000
#: Beyond it, a residual says little of the noise, and would take the degrees of freedom of the whole curve.
_MOST_LEVERAGE = 0.95


@dataclass(frozen=True, repr=False, eq=False)
class ComponentBand(Result):
    """A component of an additive model, refitted without a penalty, with its confidence limits.

    The limits are NaN where the data cannot tell the component from the others, and where it rests on one
    row or cluster. Where they cannot tell on which side of a jump a point lies, the limits span both.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.smoothing import SparseAdditiveRegressor
    >>> X, noise = np.random.default_rng(0).uniform(-1, 1, (2, 500, 5))
    >>> y = X[:, 0] ** 2 + noise[:, 0]
    >>> (band,) = SparseAdditiveRegressor().fit(X, y).confidence_bands(X, y, [0], at=[[0] * 5]).values()
    >>> bool(band.lower[0] < -1 / 3 < band.upper[0] < 0)
    True
    """

    #: The names of its one or two terms.
    terms: tuple[str, ...]
    #: Their values, of shape (n_points, n_terms).
    points: FloatArray
    estimate: FloatArray
    stderr: FloatArray
    lower: FloatArray
    upper: FloatArray
    level: float
    simultaneous: bool
    #: The terms that are dates, which ``points`` holds as microseconds.
    dates: tuple[str, ...] = field(default=(), repr=False)

    def _axes(self) -> dict[str, NDArray[Any]]:
        return {
            term: values.astype(np.int64).astype("M8[us]") if term in self.dates else values
            for term, values in zip(self.terms, self.points.T, strict=True)
        }

    def _table(self) -> ResultTable:
        columns = {f"at {term}": values for term, values in self._axes().items()}
        limits = {name: getattr(self, name) for name in ("estimate", "stderr", "lower", "upper")}
        return ResultTable(columns | limits, [self._scalar_line()])

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the curve of one term within its band."""
        if len(self.terms) > 1:
            raise ValueError("The band of a pair is two surfaces, and is not drawn. Use to_frame().")
        ax, order = get_axes(ax), np.argsort(self.points[:, 0])
        x = self._axes()[self.terms[0]][order]
        (line,) = ax.plot(x, self.estimate[order])
        limits = self.lower[order], self.upper[order]
        ax.fill_between(x, *limits, color=line.get_color(), alpha=0.25, linewidth=0)
        ax.set_xlabel(self.terms[0], parse_math=False)
        ax.set_ylabel("component")
        return ax


def grid(values: FloatArray) -> FloatArray:
    """Points at quantiles of the distinct values of one or two columns; at all of them, if they are few."""
    count, sides = 100 if values.shape[1] == 1 else 20, []
    for distinct in map(np.unique, values.T.astype(np.float64)):
        sides.append(
            distinct[np.linspace(0, len(distinct) - 1, min(count, len(distinct))).round().astype(int)]
        )
    return np.column_stack([side.ravel() for side in np.meshgrid(*sides, indexing="ij")])


def _firth(design: FloatArray, y: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The weights and the working response of a logistic fit. Firth's penalty keeps it finite.

    With hundreds of functions of skewed columns, the penalty has long flat ridges that `GLM` follows to the
    end. This stops once the steps are far below the standard errors.
    """
    scores, rate, last = np.zeros(len(y)), 1.0, np.zeros(len(y))
    for iteration in range(_MOST_STEPS):
        means = expit(scores).clip(1e-10, 1 - 1e-10)
        curvatures = weights * means * (1 - means)
        roots = np.sqrt(curvatures)
        basis = orthonormal_rows(design * roots)
        leverages = np.einsum("kn,kn->n", basis, basis)
        residuals = (weights * (y - means) + leverages * (0.5 - means)) / roots
        step = basis @ residuals
        if step @ step < (1e-6 if iteration < 15 else 1e-3 * len(step)):
            break
        # The step does not know the penalty's curvature, so it may overshoot and turn back.
        change = step @ basis / roots
        turns_back = curvatures @ (change * last) < -(step @ step) / 2
        rate, last = max(0.25, rate * 0.7) if turns_back else rate, change
        felt = np.abs((scores + change).clip(-_SURE, _SURE) - scores.clip(-_SURE, _SURE)).max()
        scores += change * min(rate, 4 / max(felt, 4))
    else:
        warn("The logistic refit did not converge, so the band is rough. Lower n_basis.", ConvergenceWarning)
    return roots, scores * roots + residuals


class BandProblem:
    """``selected`` are the fitted model's components. The weights are positive."""

    def __init__(
        self,
        X: FloatArray,
        y: FloatArray,
        weights: FloatArray,
        groups: IntArray | None,
        selected: list[Component],
        n_basis: int,
        is_binomial: bool,
    ) -> None:
        (n, p), self._weights = X.shape, weights / weights.sum()
        self._X, self._groups, self._selected, self._is_binomial = X, groups, selected, is_binomial
        self._roots, self._n_basis = np.sqrt(self._weights), max(2, min(n_basis, n // 4))
        deviations = y - y[0] - self._weights @ (y - y[0])
        self._unit = 1.0 if is_binomial else float(np.abs(deviations).max()) or 1.0
        self._given_y, self._y = y, y if is_binomial else deviations / self._unit
        size = 16 * n * (_COARSE * p + 5 * max(n_basis, 16) * len(selected))
        require_memory(size, f"The bands of a model of {p:,} columns", "Use fewer columns or rows.")
        self._coarse = np.empty((p, _COARSE, n))
        for block in chunks(p, _COARSE * n):
            values = X[:, block].T.astype(np.float64, order="C")
            knots, bases = _components.fit_splines(values, _COARSE, self._weights)
            self._coarse[block] = bases.apply(_components.raw_splines(values, knots)) * self._roots
        self._n_coarse = np.count_nonzero(self._coarse.any(axis=2))
        self._functions: dict[Component, FloatArray] = {}

    @np.errstate(over="ignore", invalid="ignore")
    def _space(self, component: Component, size: int, points: FloatArray, fine_tails: bool = False) -> Space:
        n, values = len(self._y), np.vstack([self._X[:, component], points]).T.astype(np.float64, order="C")
        rows = np.ascontiguousarray(values[:, :n])
        knots, bases = _components.fit_splines(rows, size, self._weights, fine_tails)
        functions = bases.apply(_components.raw_splines(values, knots))
        if len(component) == 2:
            pair = np.array([[0, 1]])
            raw = _components.raw_products(functions, pair)
            functions = _components.fit_products(raw[..., :n], bases.stiffness, pair, self._weights).apply(
                raw
            )
        used = functions[0, functions[0, :, :n].any(axis=1)]
        if not (np.abs(used) < 1e100).all():
            raise ValueError("at lies so far outside the data that the band overflows.")
        return Space(used[:, :n] * self._roots, used[:, n:])

    def _functions_of(self, component: Component) -> FloatArray:
        if component not in self._functions:
            nowhere = np.empty((0, len(component)))
            self._functions[component] = self._space(component, self._n_basis, nowhere).at_rows
        return self._functions[component]

    def _confounders(self, component: Component) -> list[int]:
        """The columns that predict the component's smoothest functions; all, if that is cheap."""
        n, p = self._X.shape
        if self._n_coarse <= n / 4:
            return np.setdiff1d(np.arange(p), component).tolist()
        levels = np.full(p, _LEVEL / p)
        levels[list(component)] = 0
        search = Stepwise(self._coarse, self._functions_of(component)[:_COARSE], self._roots[None])
        return np.flatnonzero(search.run(levels, n // 4)).tolist()

    def _controls(self, component: Component, own: FloatArray) -> FloatArray:
        """An orthonormal basis of what the component is refitted beside."""
        confounders = [(column,) for column in self._confounders(component)]
        margins = [(column,) for column in component if len(component) == 2]
        sure = [
            self._roots[None],
            *(self._coarse[c[0]] for c in confounders),
            *map(self._functions_of, margins),
        ]
        candidates = sorted({*self._selected, *confounders} - {component})
        functions = np.zeros((len(candidates), max(self._n_basis, _components.PAIR_SIDE**2), len(self._y)))
        for place, candidate in zip(functions, candidates, strict=True):
            place[: len(self._functions_of(candidate))] = self._functions_of(candidate)
        functions = functions[:, functions.any(axis=(0, 2))]
        # The model's components may be the luckiest of many, so they must pass a test that allows for that.
        levels = np.array(
            [_LEVEL if c in confounders else _LEVEL / self._X.shape[1] ** len(c) for c in candidates]
        )
        search = Stepwise(functions, (self._y * self._roots)[None], np.vstack([*sure, own]))
        taken = search.run(levels, 2 * len(self._y) // 3)
        return orthonormal_rows(np.vstack([*sure, *(f[:k] for f, k in zip(functions, taken, strict=True))]))

    def band(
        self,
        component: Component,
        terms: tuple[str, ...],
        points: FloatArray,
        level: float,
        simultaneous: bool,
        selected_share: float,
    ) -> ComponentBand:
        """The chance of a miss is multiplied by ``selected_share``, as Benjamini and Yekutieli (2005) do."""
        is_curve = len(component) == 1
        splines = partial(self._space, component, points=points, fine_tails=is_curve)
        n, space, response = len(self._y), splines(self._n_basis), self._y * self._roots
        controls = self._controls(component, space.at_rows)
        jumps: list[Jump] = []
        if is_curve:
            x, coarse = self._X[:, component[0]], self._coarse[component[0]]
            curve = Curve(x, response, self._roots, self._groups, controls, coarse, splines)
            space, jumps = curve.resolved(space, self._n_basis, points[:, 0], simultaneous)
        own, (at_points, owners) = space.at_rows, with_other_sides(space.at_points, points[:, 0], jumps)
        if self._is_binomial:
            roots, response = _firth(np.vstack([controls, own]) / self._roots, self._y, n * self._weights)
            controls, own = orthonormal_rows(controls * roots / self._roots), own * roots / self._roots
        # The component's coefficients come from the part of its functions that the controls do not share.
        apart = orthonormal_rows(own, controls)
        loadings = own @ apart.T
        mapping = at_points.T @ np.linalg.pinv(loadings).T
        is_lost = np.linalg.norm(mapping @ loadings.T - at_points.T, axis=1) > 1e-5 * np.linalg.norm(
            at_points, axis=0
        )
        basis, order = np.vstack([controls, apart]), np.lexsort(points.T)
        anchors = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_ANCHORS)).astype(int)]
        covariance, unmeasured, df = _jackknife(basis, len(apart), response, self._groups, mapping[anchors])
        variances = _forms(mapping, covariance)
        if self._is_binomial and np.isin(self._y, (0, 1)).all():
            # Where there are no events the residuals are small, though the log odds are barely known.
            variances = np.maximum(variances, _forms(mapping, apart * (n * self._weights) @ apart.T))
        directions = mapping / np.linalg.norm(mapping, axis=1, keepdims=True).clip(1e-300)
        parts = chunks(len(mapping), len(anchors))
        nearest = np.concatenate(
            [(directions[part] @ directions[anchors].T).argmax(axis=1) for part in parts]
        )
        if not self._is_binomial:
            residuals = response - basis @ response @ basis
            noise = np.linalg.norm(residuals) / max(n - len(basis), 1) ** 0.5
            classical, share = noise * np.linalg.norm(mapping, axis=1), event_share(self._given_y, residuals)
            variances = with_events(np.sqrt(variances), classical, df[nearest], share) ** 2
        rests_on_one = _forms(mapping, unmeasured) > np.square(mapping).sum(axis=1) / 2
        estimate = np.where(is_lost, np.nan, mapping @ (apart @ response) * self._unit)
        stderr = np.where(is_lost | rests_on_one, np.nan, np.sqrt(variances) * self._unit)
        own_level = _pointwise_level(directions[anchors], level) if simultaneous else level
        own_level = 1 - (1 - own_level) * selected_share
        margin = stderr * critical_values(own_level, df)[nearest]
        lower, upper = np.full((2, len(points)), [[np.inf], [-np.inf]])
        with np.errstate(invalid="ignore"):
            np.minimum.at(lower, owners, estimate - margin)
            np.maximum.at(upper, owners, estimate + margin)
        own_points = slice(len(points))
        return ComponentBand(
            terms, points, estimate[own_points], stderr[own_points], lower, upper, level, simultaneous
        )


def _forms(rows: FloatArray, matrix: FloatArray) -> FloatArray:
    return np.einsum("ik,ik->i", rows @ matrix, rows).clip(0)


def _jackknife(
    basis: FloatArray, size: int, response: FloatArray, groups: IntArray | None, mapping: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The covariance of the last ``size`` coefficients; the projection on their directions of leverage near
    1; and the degrees of freedom of each row of ``mapping``.

    A value that one row holds has such a direction, and through the centring it touches the whole curve. It
    gets the average noise.
    """
    n, residuals = len(response), response - basis @ response @ basis
    (covariance, unmeasured), sums = np.zeros((2, size, size)), np.zeros((3, len(mapping)))
    for rows in clusters_by_size(np.arange(n) if groups is None else groups, len(basis) + len(mapping)):
        block, own = basis.T[rows], slice(len(basis) - size, None)
        jackknife = Jackknife.of(block, highest=_MOST_LEVERAGE)
        moves = jackknife.moves(residuals[rows][:, None] @ block)[:, 0, own]
        alone = jackknife.directions[jackknife.inflations == 0][:, own]
        covariance += moves.T @ moves
        unmeasured += alone.T @ alone
        if size:
            sums += jackknife._replace(directions=jackknife.directions[..., own]).df_sums(mapping)
    df = np.maximum(sums[0] ** 2 / sums[2].clip(1e-300), 1)
    return covariance + unmeasured * (residuals @ residuals) / max(1, n - len(basis)), unmeasured, df


def _pointwise_level(directions: FloatArray, level: float) -> float:
    """That at which normal estimates, correlated as these unit vectors are, are all covered at once."""
    draws = np.random.default_rng(0).normal(size=(_N_DRAWS, directions.shape[1]))
    largest = [np.abs(draws[part] @ directions.T).max(axis=1) for part in chunks(_N_DRAWS, len(directions))]
    return float(np.clip(2 * ndtr(np.quantile(np.concatenate(largest), level)) - 1, level, 1 - 1e-12))
