"""The whole path of a penalised likelihood."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from statblitz._base.display import ResultTable
from statblitz._base.parameters import check_bool, check_float, progress_label
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, IntArray, MatrixLike
from statblitz._input import count_terms, takes_column_names
from statblitz._runtime.context import native_context
from statblitz._storage import stored
from statblitz.linear._glm.base import PenalizedModel
from statblitz.linear._glm.families import FAMILIES, MEAN_FAMILIES
from statblitz.linear._penalized.plots import plot_path
from statblitz.linear._penalized.solutions import Solutions

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@stored("linear.PathReader")
class PathReader(PenalizedModel):
    """Remembers the columns of a path's X."""

    _families = (*MEAN_FAMILIES, "cox")

    @takes_column_names
    def read(
        self, X: MatrixLike, y: Any, sample_weight: Any, offset: Any, strata: Any, settings: dict[str, Any]
    ) -> Any:
        self.__dict__.update(settings)
        problem = self._problem(X, y, sample_weight, offset, strata)
        for name in settings:
            delattr(self, name)
        return problem

    def fit(self) -> None:
        """scikit-learn takes only an object with this method for fitted."""


@dataclass(frozen=True, repr=False, eq=False)
class GLMPath(Result):
    """The solutions that :func:`glm_path` found. Its table has a row for each alpha.

    Attributes
    ----------
    family : str
    alphas : ndarray of shape (n_alphas,)
        Decreasing. There are fewer than were asked for if the path stopped early.
    coefs : ndarray of shape (n_terms, n_alphas) or (n_outputs, n_terms, n_alphas)
    intercepts : ndarray of shape (n_alphas,) or (n_outputs, n_alphas)
        0 for Cox's model.
    deviance_explained : ndarray of shape (n_alphas,)
        As a share of ``null_deviance``.
    null_deviance : float
        The mean deviance of the intercept and the offset alone.
    n_nonzero : ndarray of shape (n_alphas,)
        The terms in use.
    classes : ndarray or None
        If y held labels.
    theta, delta : float or None
        For their families.

    Examples
    --------
    >>> from statblitz.linear import glm_path
    >>> path = glm_path([[0], [0], [1], [1]], [1, 3, 5, 7], "poisson", alphas=[1, 0.5, 0])
    >>> path.predict([[1]]).round(2)
    array([[4., 5., 6.]])
    """

    family: str
    alphas: FloatArray
    coefs: FloatArray
    intercepts: FloatArray
    deviance_explained: FloatArray
    null_deviance: float
    n_nonzero: IntArray
    classes: NDArray[Any] | None = field(repr=False)
    theta: float | None = field(repr=False)
    delta: float | None = field(repr=False)
    _reader: PathReader = field(repr=False)

    @property
    def terms(self) -> list[str]:
        """The columns' names, with ``column[level]`` for each indicator of a factor."""
        return self._reader.terms_

    def _table(self) -> ResultTable:
        return ResultTable(
            {"alpha": self.alphas, "n_nonzero": self.n_nonzero, "deviance_explained": self.deviance_explained}
        )

    def at(self, alpha: float) -> tuple[FloatArray, Any]:
        """The coefficients and the intercept at any alpha within the path, by linear interpolation."""
        highest = self.alphas[0] if self.n_nonzero[0] else np.inf
        alpha = check_float("alpha", alpha, float(self.alphas[-1]), float(highest))
        place = np.interp(-alpha, -self.alphas, np.arange(len(self.alphas)))
        shares = (1 - np.abs(np.arange(len(self.alphas)) - place)).clip(0)
        return self.coefs @ shares, self.intercepts @ shares

    def predict(
        self,
        X: MatrixLike,
        alpha: float | None = None,
        *,
        offset: ArrayLike | str | None = None,
        link: bool = False,
    ) -> FloatArray:
        """As :meth:`GLM.predict`, with a last axis for the alphas unless one is given. Cox's are risks."""
        coefs, intercepts = (
            (self.coefs, self.intercepts)
            if alpha is None
            else (np.expand_dims(v, -1) for v in self.at(alpha))
        )
        scores = self._reader._scores(
            X, offset, coefs if coefs.ndim == 3 else coefs[None], np.atleast_2d(intercepts)
        )[0]
        values = scores if check_bool("link", link) else FAMILIES[self.family].mean(scores)
        values = values if coefs.ndim == 3 else values[:, 0]
        return values if alpha is None else values[..., 0]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot each coefficient against alpha; with several outputs, the norm of each term's."""
        curves = self.coefs if self.coefs.ndim == 2 else np.linalg.norm(self.coefs, axis=0)
        return plot_path(self.alphas, curves, feature_names=self.terms, ax=ax)


def glm_path(
    X: MatrixLike,
    y: ArrayLike,
    family: str = "gaussian",
    *,
    alphas: ArrayLike = 100,
    eps: float | None = None,
    l1_ratio: float = 1.0,
    penalty: str = "elasticnet",
    gamma: float | None = None,
    feature_groups: Any = None,
    sparse_ratio: float = 0.0,
    penalty_factor: ArrayLike | None = None,
    standardize: bool = False,
    lower_limits: Any = None,
    upper_limits: Any = None,
    relax: float = 0.0,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    ties: str = "efron",
    power: float = 1.5,
    theta: float | None = None,
    delta: float | None = None,
    group_classes: bool = False,
    fit_intercept: bool = True,
    tol: float = 1e-3,
    max_iter: int = 1000,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> GLMPath:
    """Solve the problem of :class:`GLM` or :class:`CoxRegression` for a decreasing sequence of alphas.

    The path stops early, with a warning, where the data are separated or the fit is saturated.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    y : array
    family : str, default="gaussian"
        One of :class:`GLM`'s, or "cox".
    sample_weight, offset : array of shape (n_samples,), optional
    strata, ties
        For "cox", as in :class:`CoxRegression`.
    alphas, eps, tol, verbose
        As in :class:`GLMCV`.
    l1_ratio, penalty, gamma, feature_groups, sparse_ratio, penalty_factor, standardize
        As in :class:`GLM`.
    lower_limits, upper_limits, relax, power, theta, delta, group_classes, fit_intercept, max_iter, n_jobs
        As in :class:`GLM`.

    Returns
    -------
    GLMPath

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from statblitz.linear import glm_path
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> path = glm_path(X, y, "binomial", alphas=4, eps=0.01, standardize=True)
    >>> path.n_nonzero, path.deviance_explained.round(2)
    (array([ 0,  4,  8, 13]), array([0.  , 0.64, 0.83, 0.9 ]))
    """
    settings = dict(locals())
    per_row = {name: settings.pop(name) for name in ("X", "y", "sample_weight", "offset", "strata")}
    # Cox's model ignores a shift of the scores, so it gains the speed and the digits of centring.
    settings["fit_intercept"] = check_bool("fit_intercept", fit_intercept) or family == "cox"
    reader, relax = PathReader(), check_float("relax", relax, 0, 1)
    problem = reader.read(**per_row, settings=settings).stopping_early()
    reader._role_columns = {role: name for role, name in per_row.items() if isinstance(name, str)}
    with native_context(n_jobs, progress=progress_label(verbose, "Path")) as context:
        problem = problem.with_dispersion(True, context)
        (grid,) = problem.grids([l1_ratio], alphas, eps, context)
        context.plan(len(grid.alphas))
        ((x_means, (path,)),) = problem.fit([grid], context)
        kept = slice(max(1, len(path.alphas) - int(path.diverged[-1])))
        solutions, losses = Solutions.of(path, x_means).take(kept), path.losses[kept]
        if relax:
            solutions = solutions.towards(problem.refitted(solutions, problem.loss.weights, context), relax)
            parts = solutions.scores(problem.X, np.arange(problem.X.shape[0]))
            losses = (
                np.concatenate([problem.loss.totals(part, context) for part in parts])
                / problem.loss.total_weight()
            )
    problem.warn_unless_converged([path])
    problem.warn_of_the_end(path, len(grid.alphas))
    coefs, intercepts = (
        np.moveaxis(v, 0, -1) for v in solutions.in_full(problem.X.shape[1], problem.X.dtype)
    )
    outputs, parameter = 0 if reader._is_vector else slice(None), float(problem.loss.parameter)
    return GLMPath(
        family,
        path.alphas[kept],
        coefs[outputs, : count_terms(reader)],
        np.zeros(len(losses)) if family == "cox" else intercepts[outputs],
        (1 - losses / path.null_loss).clip(0) if path.null_loss > 0 else np.zeros(len(losses)),
        2 * path.null_loss,
        solutions.coefs.any(axis=1).sum(axis=1),
        problem.classes,
        parameter if family == "negative_binomial" else None,
        parameter if family == "huber" else None,
        reader,
    )
