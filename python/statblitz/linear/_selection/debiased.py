"""Intervals for every coefficient of a sparse regression."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from statblitz._base.coefficients import CoefficientTable, t_tests
from statblitz._base.parameters import check_float, check_int
from statblitz._base.rare_events import event_share, with_events
from statblitz._base.results import Summary
from statblitz._base.typing import FloatArray, IntArray, MatrixLike
from statblitz._input import check_numeric_target, count_terms
from statblitz._numerics.chunks import chunks
from statblitz._numerics.penalized import Grid, Loss, Penalty, Solver, dense_coefs
from statblitz._numerics.triangles import independent_columns, qr_triangle, triangle_inverse
from statblitz._runtime.context import native_context
from statblitz._statblitz import Context
from statblitz.linear._glm.glm import MeanModel
from statblitz.linear._inference.likelihood import Likelihood
from statblitz.linear._inference.optimum import maximize, uncentred
from statblitz.linear._penalized.solutions import Solutions
from statblitz.linear._selection.columns import Standardized, nodewise, noise_rate

_NO_ERROR = "NaN: the term is constant, is all but a copy of others, or rests on a single row."


class Refit(NamedTuple):
    """The model of the selected columns without the Lasso's shrinkage; Firth's, if it is logistic."""

    columns: IntArray
    #: The intercept is last.
    coefs: FloatArray
    #: The rows' information, and their scores.
    weights: FloatArray
    residuals: FloatArray

    @classmethod
    def of(cls, Z: FloatArray, columns: IntArray, loss: Loss, context: Context) -> "Refit":
        roots = np.ones(len(Z)) if loss.weights is None else np.sqrt(loss.weights)
        if len(columns):
            columns = columns[independent_columns(qr_triangle(Z[:, columns] * roots[:, None]), 1e-5)]
        design = np.column_stack([Z[:, columns], np.zeros(len(Z))])
        likelihood = Likelihood(design, loss, True, context)
        optimum = maximize(likelihood, np.zeros((1, len(columns) + 2)), loss.family == "binomial")
        coefs = np.delete(uncentred(likelihood.centres, optimum.coefs)[0], -2)
        extra = likelihood.firth_residuals(optimum.factor.root) if loss.family == "binomial" else 0
        return cls(columns, coefs, likelihood.weights[0], (likelihood.residuals + extra)[0])


def _select(Z: FloatArray, loss: Loss, alpha: float | None, n_informative: float, context: Context) -> Refit:
    """Without an ``alpha``, the Lasso's penalty is set by turns with the noise that its refit leaves."""
    n_rows, width = Z.shape
    if alpha is None and 4 * width <= n_informative:
        return Refit.of(Z, np.arange(width), loss, context)
    refit, total = Refit.of(Z, np.arange(0), loss, context), loss.total_weight()
    solver, rate = Solver(True, Penalty(), 1e-4, 1000), noise_rate(total**2 / n_rows, width, 0.5)
    for _ in range(10 if alpha is None else 1):
        noise = np.sqrt(np.square(refit.residuals).sum() / max(1, n_rows - len(refit.coefs)))
        if noise == 0:
            break
        grid = Grid(1.0, np.array([rate * noise if alpha is None else alpha]))
        coefs = dense_coefs(solver.fit(Z, [(loss, [grid])], context)[0].paths[0], width)[0]
        columns = np.argsort(-np.abs(coefs), kind="stable")[
            : min(np.count_nonzero(coefs), int(n_informative) // 2)
        ]
        if set(columns) == set(refit.columns):
            break
        refit = Refit.of(Z, columns, loss, context)
    return refit


def _debias(Z: FloatArray, y: FloatArray, refit: Refit, is_binomial: bool, context: Context) -> FloatArray:
    """The estimates, their standard errors and their degrees of freedom.

    Column j's instrument is its residual on its neighbours, made orthogonal to the other selected columns.
    """
    (n_rows, width), roots = Z.shape, np.sqrt(refit.weights)
    weighted = Z - refit.weights @ Z / refit.weights.sum()
    weighted *= roots[:, None]
    lengths = np.linalg.norm(weighted, axis=0)
    weighted /= np.where(lengths > 0, lengths, 1)
    basis, triangle = np.linalg.qr(weighted[:, refit.columns])
    leverages = np.einsum("ij,ij->i", basis, basis) + refit.weights / refit.weights.sum()
    is_alone = leverages > 1 - 1e-7
    inflations = 1 / np.where(is_alone, np.inf, 1 - leverages)
    residuals = refit.residuals / np.where(roots > 0, roots, 1)
    # Each selected column's part that the other selected ones leave, at unit length.
    own = triangle_inverse(triangle).T if len(triangle) else triangle
    own = own / np.linalg.norm(own, axis=0)
    places, estimates = np.full(width, -1), np.zeros(width)
    places[refit.columns], estimates[refit.columns] = np.arange(len(own)), refit.coefs[:-1]
    neighbours = None
    if len(refit.columns) < width:
        n_effective = refit.weights.sum() ** 2 / np.square(refit.weights).sum()
        # The Lasso's residuals leave a bias where columns share a factor, and a refit's widen the intervals.
        # Halfway between holds the level of least squares, but not that of logistic regression.
        relax = 1.0 if is_binomial else 0.5
        neighbours = nodewise(weighted, noise_rate(n_effective, width, 1.0), relax, context)
    figures, share = np.empty((3, width)), event_share(y, residuals)
    for block in chunks(width, 2 * n_rows):
        columns = weighted[:, block].T
        instruments = columns.copy() if neighbours is None else columns - neighbours[block] @ weighted.T
        parts, selected = instruments @ basis, np.flatnonzero(places[block] >= 0)
        kept = own.T[places[block][selected]]
        parts[selected] -= kept * np.einsum("jk,jk->j", kept, parts[selected])[:, None]
        instruments -= parts @ basis.T
        overlaps, moves = np.einsum("ji,ji->j", instruments, columns), instruments @ residuals
        squares = np.square(instruments, out=instruments)
        sizes, variances = squares.sum(axis=1), squares @ np.square(residuals * inflations)
        df = ((squares @ inflations) ** 2 / (np.square(squares) @ inflations**3).clip(1e-300)).clip(1)
        # A few events can leave every residual of a column small.
        stderr = np.sqrt(variances)
        classical = np.sqrt(sizes * np.square(residuals).sum() / np.count_nonzero(roots))
        stderr = np.maximum(stderr, classical) if is_binomial else with_events(stderr, classical, df, share)
        is_measured = (sizes > 1e-8) & (np.abs(overlaps) > 1e-8) & (squares @ is_alone < 1e-6 * sizes)
        overlaps = np.where(is_measured, overlaps, np.nan) * lengths[block]
        figures[:, block] = estimates[block] + moves / overlaps, stderr / np.abs(overlaps), df
    return figures


class DebiasedLasso(MeanModel):
    """Estimates, intervals and tests for all coefficients, also with more columns than rows.

    A Lasso selects columns, and they are refitted. Each coefficient is then corrected along the part of its
    column that neither those nor its own neighbours explain. The errors are a sandwich. They hold if few
    columns matter, about the root of the number of rows or fewer, and the rows are independent.

    Parameters
    ----------
    family : {"gaussian", "binomial"}, default="gaussian"
    alpha : float, optional
        The Lasso's penalty, on standardised columns. By default it is the level of the noise, as in the
        scaled Lasso; and all columns are kept if there are four rows, or events, for each.
    n_jobs : int, optional
        The number of threads; all cores by default.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,)
        The sparse refit, which :meth:`predict` uses. The debiased estimates are in :meth:`coef_table`; they
        are too noisy to predict with.
    intercept_ : float
    classes_ : ndarray
        If y held labels.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.linear import DebiasedLasso
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 300))
    >>> table = DebiasedLasso().fit(X, X[:, 3] - X[:, 7] + rng.normal(size=100)).coef_table()
    >>> np.flatnonzero(table.adjusted_pvalues() < 0.05)
    array([3, 7])
    """

    _families = ("gaussian", "binomial")
    _needs_no_columns = False

    def __init__(
        self, family: str = "gaussian", *, alpha: float | None = None, n_jobs: int | None = None
    ) -> None:
        self.family = family
        self.alpha = alpha
        self.n_jobs = n_jobs

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. The scale of the weights has no effect."""
        with self._unchanged_on_failure(), native_context(self.n_jobs) as context:
            alpha = None if self.alpha is None else check_float("alpha", self.alpha, above=0)
            problem = self._problem(X, y, sample_weight, None)
            matrix, loss = problem.X, problem.loss
            unit = 1.0
            if loss.family == "gaussian":
                target = check_numeric_target(y, matrix.shape[0])[None]
                unit = (
                    float(np.abs(target if loss.weights is None else target * (loss.weights > 0)).max())
                    or 1.0
                )
                loss, alpha = loss._replace(y=target / unit), alpha and alpha / unit
            if loss.weights is not None:
                rows = np.flatnonzero(loss.weights)
                matrix, loss = (
                    matrix[rows],
                    loss.of_rows(rows)._replace(weights=loss.weights[rows] / loss.weights[rows].mean()),
                )
            if (n_rows := matrix.shape[0]) < 3:
                raise ValueError(f"DebiasedLasso needs at least 3 rows, but X has {n_rows} sample(s).")
            Z, varying, means, scales = Standardized.of(matrix, loss.weights, context)
            is_binomial = loss.family == "binomial"
            events = np.count_nonzero(loss.y > 0), np.count_nonzero(loss.y < 1)
            refit = _select(Z, loss, alpha, int(min(events)) if is_binomial else n_rows, context)
            self._figures = np.full((3, matrix.shape[1]), np.nan)
            if len(varying):
                self._figures[:, varying] = _debias(Z, loss.y[0], refit, is_binomial, context)
            self._figures[:2, varying] *= unit / scales
            columns, coefs = refit.columns, unit * refit.coefs[:-1] / scales[refit.columns]
            solution = Solutions(
                varying[columns], means[columns], coefs[None, None], unit * refit.coefs[None, -1:]
            )
            self._is_vector = True
            self._store(problem, solution, context)
        return self

    def coef_table(self) -> CoefficientTable:
        """The debiased estimates, with p-values adjusted for any false discovery (``fwer``) and their share.

        The adjustments are Holm's, and Benjamini and Hochberg's (``fdr``).
        """
        check_is_fitted(self)
        estimate, stderr, df = self._figures[:, : count_terms(self)].copy()
        table = t_tests(
            self.terms_, estimate, stderr, df + 0 * stderr, "HC3 of the debiased Lasso", _NO_ERROR
        )
        more = ("fwer", table.adjusted_pvalues("holm")), ("fdr", table.adjusted_pvalues("bh"))
        return dataclasses.replace(table, more=more)

    def summary(self, n_terms: int = 20) -> Summary:
        """The rows of :meth:`coef_table` with the ``n_terms`` smallest p-values."""
        table = self.coef_table()
        rows = np.argsort(table.pvalue, kind="stable")[: check_int("n_terms", n_terms, 1)]
        figures: Any = {
            name: getattr(table, name)[rows] for name in ("estimate", "stderr", "statistic", "pvalue", "df")
        }
        more = tuple((name, values[rows]) for name, values in table.more)
        shown = dataclasses.replace(
            table, terms=tuple(table.terms[row] for row in rows), more=more, **figures
        )
        counts = {f"n_{name}": int(np.sum(values <= 0.05)) for name, values in table.more}
        line = (
            f"Of {len(table.terms):,} terms, {counts['n_fwer']} pass at a family-wise error rate of 5%, and "
            f"{counts['n_fdr']} at a false discovery rate of 5%"
        )
        return shown.summary().extended([line], counts)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
