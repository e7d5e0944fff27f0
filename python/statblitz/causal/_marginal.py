"""The effect given a few covariates, by regressing doubly robust scores on them."""

import itertools
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from statblitz._base.coefficients import critical_value, estimate_table, two_sided
from statblitz._base.display import ResultTable
from statblitz._base.parameters import check_float
from statblitz._base.results import Estimates
from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._input import Schema, read_column, refuse_hidden_gaps
from statblitz.causal._design import safe_scale
from statblitz.causal._effect import standard_error
from statblitz.causal._marginal_plot import draw_marginal, point_labels
from statblitz.causal._small_samples import Arms
from statblitz.causal._study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DISCRETE_VALUES, _MOST_POINTS, _LEAST_EFFECTIVE_ROWS = 10, 10_000, 5


@dataclass(frozen=True, repr=False, eq=False)
class MarginalEffect(Estimates):
    """The average effect among the rows that have given values of some covariates.

    Attributes
    ----------
    columns : tuple of str
    points : list of tuple
        The values of those columns.
    estimate, stderr : ndarray of shape (n_points,)
        NaN where fewer than five rows are near the point; the error also if an arm has under two, or an
        instrument may have no effect.
    df : ndarray of shape (n_points,)

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import CausalForest
    >>> rng = np.random.default_rng(0)
    >>> X, treated = rng.integers(2, size=(1000, 3)), rng.random(1000) < 0.5
    >>> forest = CausalForest(100, random_state=0).fit(X, treated * (1 + 2 * X[:, 0]), treatment=treated)
    >>> effect = forest.marginal_effect(0)
    >>> effect.points, effect.estimate.round(1).tolist()
    ([(0.0,), (1.0,)], [1.0, 3.0])
    """

    columns: tuple[str, ...]
    points: list[tuple[Any, ...]] = field(repr=False)
    estimate: FloatArray
    stderr: FloatArray
    df: FloatArray = field(repr=False)

    def conf_int(self, level: float = 0.95) -> FloatArray:
        """The lower and upper limit at each point, one point at a time."""
        reach = np.array([critical_value(level, df) for df in self.df]) * self.stderr
        return np.column_stack([self.estimate - reach, self.estimate + reach])

    def _table(self, level: float = 0.95) -> ResultTable:
        figures = (
            self.estimate,
            self.stderr,
            two_sided(self.estimate, self.stderr, self.df),
            self.conf_int(level),
        )
        table = estimate_table({"": point_labels(self.columns, self.points)}, *figures, level)
        own = {title: cells for title, cells in table.columns.items() if title}
        covariates: dict[str, list[Any]] = {}
        for k, name in enumerate(map(str, self.columns)):
            while name in own or name in covariates:  # a covariate may be called "estimate" too
                name += "_"
            covariates[name] = [point[k] for point in self.points]
        return replace(table, columns=covariates | own)

    def plot(self, *, level: float = 0.95, ax: "Axes | None" = None) -> "Axes":
        """Draw the effect with its pointwise intervals.

        Against a number it is a curve, one for each value of the other columns; at categories, a dot. Over
        two smoothed columns it is a map of the estimate alone.
        """
        return draw_marginal(self.columns, self.points, self.estimate, self.conf_int(level), level, ax)


def _code(study: Study, schema: Schema, column: int, value: Any) -> float:
    if (field := schema.field(column)).levels is None and field.unit:
        return float(field.encode(read_column([value], "at"), schema.describe(column))[0])
    if column not in study.categories:
        return check_float(
            f"A value of {study.names[column]!r} in at", int(value) if isinstance(value, bool) else value
        )
    levels = study.categories[column].tolist()
    if value not in levels:
        raise ValueError(f"Column {study.names[column]!r} has no level {value!r}.")
    return float(levels.index(value))


def _local_line(
    offsets: FloatArray, scores: FloatArray, study: Study, arms: Arms | None, rows: IntArray
) -> tuple[float, float, float]:
    """The value at offset 0 of a line fitted with Gaussian weights, its error and degrees of freedom."""
    kernel, units = np.exp(-np.sum(offsets**2, axis=1) / 2), study.units[rows]
    kernel *= 1 if study.weights is None else study.weights[rows]
    size = kernel.sum() ** 2 / np.sum(kernel**2) if len(kernel) else 0
    if size < _LEAST_EFFECTIVE_ROWS + offsets.shape[1]:
        return np.nan, np.nan, np.nan
    X = np.column_stack([np.ones(len(scores)), offsets])
    weights = np.linalg.pinv(X.T * kernel @ X) @ (X.T * kernel)
    line = weights @ scores
    leverage = np.minimum(np.einsum("ij,ji->i", X, weights), 0.99)
    stderr, df = standard_error(weights[0] * (scores - X @ line) / np.sqrt(1 - leverage), units)
    error = stderr, min(df, size - X.shape[1])
    return line[0], *(arms.correct(*error, weights[0], rows) if arms else error)


def marginal(
    study: Study,
    schema: Schema,
    scores: FloatArray,
    arms: Arms | None,
    columns: list[int],
    at: Any,
    bandwidth: Any,
) -> MarginalEffect:
    complete = ~np.isnan(study.matrix[:, columns]).any(axis=1)
    if not complete.any():
        raise ValueError("No row has values in all of columns.")
    X = study.matrix[complete][:, columns].astype(np.float64)
    scores, rows = scores[complete], np.flatnonzero(complete)
    distinct = [np.unique(values) for values in X.T]
    few = np.array([len(values) <= _MOST_DISCRETE_VALUES for values in distinct])
    smooth: BoolArray = ~few & ~np.isin(columns, list(study.categories))
    if at is None:
        axes = [
            np.unique(
                np.quantile(
                    X[:, k],
                    np.linspace(0.05, 0.95, 19),
                    method="nearest" if schema.field(j).unit else "linear",
                )
            ).tolist()
            if smooth[k]
            else (study.categories[j] if j in study.categories else distinct[k]).tolist()
            for k, j in enumerate(columns)
        ]
        if np.prod([float(len(axis)) for axis in axes]) > _MOST_POINTS:
            raise ValueError(f"The grid would have over {_MOST_POINTS:,} points; pass at, or fewer columns.")
        axes = [schema.field(j).decode(axis) for j, axis in zip(columns, axes, strict=True)]
        points = list(itertools.product(*axes))
    else:
        refuse_hidden_gaps(at, "at")
        is_time = isinstance(at, np.ndarray) and at.dtype.kind in "mM"
        table = np.array(at.astype(f"{at.dtype.kind}8[us]") if is_time else at, dtype=object)
        table = (
            table.reshape(-1, len(columns)) if table.ndim < 2 and table.size % len(columns) == 0 else table
        )
        if table.ndim != 2 or table.shape[1] != len(columns) or not table.size:
            raise ValueError(f"at must have shape (n_points, {len(columns)}), got shape {table.shape}.")
        points = list(map(tuple, table.tolist()))
    # Narrower than the rate that is best for estimation, n^(-1 / (4 + d)), so that intervals cover.
    width = (
        len(X) ** (-1 / (3 + smooth.sum()))
        if bandwidth is None
        else check_float("bandwidth", bandwidth, 1e-8)
    )
    widths = width * np.array([safe_scale(values) for values in X.T[smooth]])
    results = []
    for point in points:
        offsets = X - [_code(study, schema, j, value) for j, value in zip(columns, point, strict=True)]
        scaled = offsets[:, smooth] / widths
        near = ~offsets[:, ~smooth].any(axis=1) & (np.abs(scaled) < 4).all(axis=1)
        results.append(_local_line(scaled[near], scores[near], study, arms, rows[near]))
    estimate, stderr, df = np.transpose(results)
    return MarginalEffect(tuple(study.names[j] for j in columns), points, estimate, stderr, df)
