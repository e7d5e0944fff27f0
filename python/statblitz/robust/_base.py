"""What the robust regressors share: their attributes, table and plot."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from statblitz._coefficients import CoefficientTable, tabulate
from statblitz._parameters import check_bool
from statblitz._plotting import get_axes
from statblitz._runtime import native_context
from statblitz._statblitz import Context
from statblitz._typing import FloatArray, MatrixLike
from statblitz._validation import check_features, check_matrix, check_numeric_target
from statblitz.linear._base import LinearRegressor
from statblitz.robust._distances import robust_distances
from statblitz.robust._sample import Sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A residual beyond so many scales marks an outlier.
CUTOFF = 2.5


class RobustFit(NamedTuple):
    """In a sample's coordinates."""

    coefs: FloatArray
    scale: float
    weights: FloatArray
    covariance: FloatArray | None = None


def exact_fit(sample: Sample, coefs: FloatArray) -> RobustFit:
    return RobustFit(coefs, 0.0, (sample.residuals(coefs) == 0) * 1.0)


class RobustRegressor(LinearRegressor):
    """A subclass fits a `Sample` in ``_fit``."""

    def _fit(self, sample: Sample, X: FloatArray, context: Context) -> RobustFit:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = False
        return tags

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Fit the model. A column that depends on earlier ones gets the coefficient 0."""
        with self._unchanged_on_failure():
            X = check_features(self, X, reset=True)
            target = check_numeric_target(y, len(X))
            with native_context(blas=True) as context:
                sample = Sample(X, target, check_bool("fit_intercept", self.fit_intercept))
                fit = self._fit(sample, X, context)
        estimate = sample.original(fit.coefs)
        self.coef_, self.intercept_ = estimate[-X.shape[1] :], float(estimate[0] * sample.intercept)
        self.scale_, self.exact_fit_, self.weights_ = fit.scale * sample.unit, fit.scale == 0, fit.weights
        self.outliers_ = np.abs(sample.residuals(fit.coefs)) > CUTOFF * fit.scale
        self._stderr, self._df = np.full(len(estimate), np.nan), float(sample.n - sample.p)
        if fit.covariance is not None:
            self._stderr[sample.kept] = sample.standard_errors(fit.covariance)
        return self

    def coef_table(self) -> CoefficientTable:
        """The coefficients with their asymptotic standard errors, which are NaN where theory gives none."""
        check_is_fitted(self)
        return tabulate(
            self, np.append(self.intercept_, self.coef_)[-len(self._stderr) :], self._stderr, self._df, ""
        )

    def summary(self) -> str:
        """:meth:`coef_table`, the scale and the number of outliers, as text."""
        table = self.coef_table().summary()
        scale = "Exact fit: scale 0" if self.exact_fit_ else f"Robust scale {self.scale_:.5g}"
        return f"{table}\n{scale}; {self.outliers_.sum()} of {len(self.outliers_)} rows are outliers"

    def plot_outliers(self, X: MatrixLike, y: ArrayLike, *, ax: "Axes | None" = None) -> "Axes":
        """Plot each residual, in scales, against its row's robust distance.

        Beyond the horizontal lines lie the outliers, and right of the vertical one the leverage points.
        """
        fitted = self.predict(X)
        residuals = (check_numeric_target(y, len(fitted)) - fitted) / (self.scale_ or 1)
        with native_context(blas=True) as context:
            distances, limit = robust_distances(check_matrix(X), 0, context)
        ax = get_axes(ax)
        ax.scatter(distances, residuals, s=14)
        ax.axvline(limit, color="0.5", linestyle="--")
        for level in () if self.exact_fit_ else (-CUTOFF, CUTOFF):
            ax.axhline(level, color="0.5", linestyle="--")
        ax.set(xlabel="robust distance", ylabel="residual" if self.exact_fit_ else "residual / scale")
        return ax
