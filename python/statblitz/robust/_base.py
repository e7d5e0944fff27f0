"""What the robust regressors share: their attributes, table and plot."""

from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from statblitz._base.coefficients import CoefficientTable, tabulate
from statblitz._base.linear import LinearRegressor
from statblitz._base.parameters import check_bool
from statblitz._base.plotting import get_axes
from statblitz._base.results import Summary
from statblitz._base.sandwich import NO_ERROR_NOTE, check_covariance, method_name
from statblitz._base.typing import BoolArray, FloatArray, MatrixLike
from statblitz._input import (
    check_features,
    check_numeric_target,
    check_sample_weight,
    split_roles,
)
from statblitz._runtime.context import native_context
from statblitz._statblitz import Context
from statblitz.robust._distances import robust_distances
from statblitz.robust._errors import Design, Errors
from statblitz.robust._masking import bad_leverage
from statblitz.robust._outliers import CUTOFF, confirm
from statblitz.robust._sample import Sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class RobustFit(NamedTuple):
    """In a sample's coordinates."""

    coefs: FloatArray
    scale: float
    weights: FloatArray
    errors: Errors | None = None
    #: By default those beyond the cutoff that `confirm` upholds.
    outliers: BoolArray | None = None


def exact_fit(sample: Sample, coefs: FloatArray) -> RobustFit:
    off = sample.residuals(coefs) != 0
    return RobustFit(coefs, 0.0, 1.0 - off, outliers=off)


def _outliers(sample: Sample, fit: RobustFit) -> BoolArray:
    if fit.outliers is not None:
        return fit.outliers
    residuals = sample.residuals(fit.coefs)
    far = np.abs(residuals) > CUTOFF * fit.scale
    return far & confirm(sample, residuals, ~far)[0] if far.any() else far


def _fit_statistics(sample: Sample, fit: RobustFit, n_rows: float) -> dict[str, float]:
    weights = fit.weights if sample.weights is None else fit.weights * sample.weights
    n_rows, left = float(n_rows), np.nan
    if weights.any():
        fitted = np.einsum("j,ji->i", fit.coefs, sample.design)
        fitted -= sample.intercept * np.average(fitted, weights=weights)
        total = np.average(fitted**2, weights=weights) + fit.scale**2
        left = float(fit.scale**2 / (total or np.nan))
    df = max(n_rows - sample.p, 0)
    adjusted = 1 - left * (n_rows - sample.intercept) / (df or np.nan)
    return {"n_rows": n_rows, "df_residual": df, "r_squared": 1 - left, "adjusted_r_squared": adjusted}


class RobustRegressor(LinearRegressor):
    """A subclass fits a `Sample` in ``_fit``."""

    _needs_no_columns = True

    #: Maps each ``covariance_type`` other than the jackknife to its name in the table.
    _CLASSICAL: ClassVar[dict[str, str]] = {}

    def _fit(self, sample: Sample, X: FloatArray, design: Design, context: Context) -> RobustFit:
        raise NotImplementedError

    def _screens_leverage(self) -> bool:
        """Only estimators without row weights may."""
        return check_bool("screen_leverage", getattr(self, "screen_leverage", False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = False
        return tags

    def _fit_rows(self, X: MatrixLike, y: ArrayLike, sample_weight: Any = None, groups: Any = None) -> Self:
        with self._unchanged_on_failure():
            X = check_features(self, X, reset=True, sample_weight=sample_weight)
            target, given = check_numeric_target(y, len(X)), check_sample_weight(sample_weight, len(X))
            kind = getattr(self, "covariance_type", "robust")
            is_classical, clusters = check_covariance(kind, groups, len(X), tuple(self._CLASSICAL))
            rows: Any = slice(None) if given is None else given > 0
            clusters = None if clusters is None else clusters[rows]
            weights = None if given is None else given[rows] / given.max()
            are_counts = check_bool("frequency_weights", getattr(self, "frequency_weights", False))
            design = Design(is_classical, clusters, given[rows] if are_counts and given is not None else None)
            screens = self._screens_leverage()
            with native_context(blas=True) as context:
                intercept = check_bool("fit_intercept", self.fit_intercept)
                sample = Sample(
                    X[rows], target[rows], intercept, None if weights is None else weights / weights.mean()
                )
                fit = self._fit(sample, X, design, context)
                self.weights_, self.outliers_, n_rows = np.zeros(len(X)), np.zeros(len(X), bool), sample.n
                if screens and (bad := bad_leverage(sample, X, fit.coefs, fit.scale, context)) is not None:
                    rows = ~bad
                    sample = Sample(X[rows], target[rows], intercept)
                    design = design._replace(groups=None if clusters is None else clusters[rows])
                    fit = self._fit(sample, X[rows], design, context)
                self.weights_[rows], self.outliers_[rows] = fit.weights, _outliers(sample, fit)
            estimate = sample.original(fit.coefs)
            self.coef_, self.intercept_ = estimate[sample.intercept :], float(estimate[0] * sample.intercept)
            self.scale_, self.exact_fit_ = fit.scale * sample.unit, fit.scale == 0
            if sample.n < n_rows:
                residuals = target[~rows] - X[~rows] @ self.coef_ - self.intercept_
                self.outliers_[~rows] = np.abs(residuals) > CUTOFF * self.scale_
            self._store_errors(sample, fit.errors)
            self._statistics = _fit_statistics(
                sample, fit, n_rows if design.counts is None else design.counts.sum()
            )
            self._method = "" if fit.errors is None else self._CLASSICAL.get(kind, method_name(clusters))
        return self

    def _store_errors(self, sample: Sample, errors: Errors | None) -> None:
        self._stderr = np.full(len(sample.transform), np.nan)
        self._df: Any = float(sample.n - sample.p) if errors is None else errors.df
        if errors is not None:
            self._stderr[sample.kept] = errors.stderr
        if np.ndim(self._df):
            self._df, own = np.full(len(self._stderr), np.nan), self._df
            self._df[sample.kept] = own

    def coef_table(self) -> CoefficientTable:
        """The coefficients with their standard errors, which are NaN where theory gives none."""
        check_is_fitted(self)
        estimate = np.append(self.intercept_, self.coef_)[-len(self._stderr) :]
        note = (
            "An exact fit has no standard errors." if self.exact_fit_ else NO_ERROR_NOTE * bool(self._method)
        )
        return tabulate(self, estimate, self._stderr, self._df, self._method, note)

    def summary(self) -> Summary:
        """:meth:`coef_table` as text, with the scale, a robust R-squared and the number of outliers.

        R-squared is v / (v + ``scale_``^2), where v is the variance of the fitted values under ``weights_``.
        """
        table, n_outliers = self.coef_table(), int(self.outliers_.sum())
        scale = "Exact fit: scale 0" if self.exact_fit_ else f"Robust scale {self.scale_:.5g}"
        lines = [f"{scale}; {n_outliers} of {len(self.outliers_)} rows are outliers"]
        figures = getattr(self, "_statistics", {})  # format 1 did not store them
        if figures:
            lines.append(
                "Robust R-squared {r_squared:.4g}, adjusted {adjusted_r_squared:.4g}, "
                "on {df_residual:.10g} degrees of freedom".format(**figures)
            )
        return table.summary().extended(lines, {"sigma": self.scale_, "n_outliers": n_outliers} | figures)

    def plot_outliers(self, X: MatrixLike, y: ArrayLike, *, ax: "Axes | None" = None) -> "Axes":
        """Plot each residual, in scales, against its row's robust distance.

        The outliers lie beyond the horizontal lines, and right of the vertical one the leverage points.
        """
        y = split_roles(X, {"y": y})[1]["y"]
        fitted = self.predict(X)
        residuals = (check_numeric_target(y, len(fitted)) - fitted) / (self.scale_ or 1)
        with native_context(blas=True) as context:
            distances, limit = robust_distances(check_features(self, X, reset=False), 0, context)
        ax = get_axes(ax)
        ax.scatter(distances, residuals, s=14)
        ax.axvline(limit, color="0.5", linestyle="--")
        for level in () if self.exact_fit_ else (-CUTOFF, CUTOFF):
            ax.axhline(level, color="0.5", linestyle="--")
        ax.set(xlabel="robust distance", ylabel="residual" if self.exact_fit_ else "residual / scale")
        return ax


class RegressorWithErrors(RobustRegressor):
    def fit(self, X: MatrixLike, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Fit the model. A column that depends on earlier ones gets the coefficient 0.

        ``groups`` labels related rows, such as one patient's, for the standard errors.
        """
        return self._fit_rows(X, y, groups=groups)
