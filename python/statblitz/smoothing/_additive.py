"""Sparse additive regression."""

import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import Estimator
from statblitz._base.parameters import ParameterTypeError, check_bool, check_choice, check_float, check_int
from statblitz._base.plotting import get_axes
from statblitz._base.typing import FloatArray, IntArray, MatrixLike
from statblitz._base.warnings import warn
from statblitz._input import (
    DATE,
    TermInput,
    check_features,
    check_numeric_target,
    check_sample_weight,
    column_position,
    fitted_schema,
    number_groups,
    takes_column_names,
    term_columns,
    term_starts,
)
from statblitz.smoothing._additive_problem import AdditiveProblem, Step
from statblitz.smoothing._bands import BandProblem, ComponentBand, grid
from statblitz.smoothing._screening import FeatureScreening

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Interactions = int | Sequence[tuple[int | str, int | str]] | None


class AdditiveModel(TermInput, RegressorMixin, Estimator):
    """What the sparse additive regressor and its cross-validated twin share."""

    family: str
    n_basis: int
    interactions: Interactions
    screening: FeatureScreening | None
    tol: float
    max_iter: int

    def _training_data(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, reset: bool = True
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        matrix = check_features(self, X, reset=reset, sample_weight=sample_weight)
        target, weights = (
            check_numeric_target(y, len(matrix)),
            check_sample_weight(sample_weight, len(matrix)),
        )
        if check_choice("family", self.family, ("gaussian", "binomial")) == "binomial":
            row = int(np.abs(target - 0.5).argmax())
            if not 0 <= target[row] <= 1:
                raise ValueError(
                    f"The binomial family needs y from 0 to 1, but row {row} has {target[row]:g}."
                )
        if not (self.screening is None or isinstance(self.screening, FeatureScreening)):
            raise ParameterTypeError(f"screening must be a FeatureScreening or None, got {self.screening!r}.")
        if self.screening is not None and weights is not None and np.ptp(weights[weights > 0]) > 0:
            raise ValueError("screening does not take a sample_weight, other than 0 to leave a row out.")
        return matrix, target, np.ones(len(matrix)) if weights is None else weights / weights.max()

    def _terms_of(self, given: Any, argument: str) -> range:
        """Those of a column, or the one term of this name."""
        if isinstance(given, str) and given in self.terms_:
            return range(place := self.terms_.index(given), place + 1)
        column = column_position(self, given, argument)
        return range(*term_starts(fitted_schema(self))[column : column + 2])

    def _is_date(self, term: int) -> bool:
        schema = fitted_schema(self)
        return schema.field(term_columns(schema)[term]).kind == DATE

    def _given_pairs(self) -> IntArray:
        given: Any = self.interactions
        listed = np.array([] if given is None or isinstance(given, numbers.Integral) else given, dtype=object)
        if listed.size == 0:
            return np.empty((0, 2), np.int64)
        if listed.shape[1:] != (2,):
            raise ParameterTypeError(f"interactions must be a count or a list of pairs, got {given!r}.")
        sides = [[self._terms_of(column, "interactions") for column in pair] for pair in listed]
        pairs = np.sort(
            np.array([pair for side in sides for pair in product(*side)], np.int64).reshape(-1, 2)
        )
        if (pairs[:, 0] == pairs[:, 1]).any():
            raise ValueError("interactions pairs a column with itself.")
        return np.unique(pairs, axis=0)

    def _problem_of(self, X: FloatArray, y: FloatArray, weights: FloatArray) -> AdditiveProblem:
        """All that is learnt before the penalty matters: screened columns, bases and screened pairs."""
        n_basis, pairs = check_int("n_basis", self.n_basis, 2, 100), self._given_pairs()
        if not weights.all():
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        columns = np.arange(X.shape[1])
        if self.screening is not None:
            columns = np.union1d(clone(self.screening).fit(X, y).get_support(indices=True), pairs)
        problem = AdditiveProblem(X, y, weights, columns, n_basis, self.family)
        if len(pairs):
            problem.set_pairs(np.searchsorted(columns, pairs))
        elif isinstance(self.interactions, numbers.Integral):
            count = check_int("interactions", self.interactions, 0)
            problem.set_pairs(problem.screen_pairs(count, X.shape[1]) if count else pairs)
        return problem

    def _path(self, problem: AdditiveProblem, alphas: FloatArray, smoothness: float) -> Iterator[Step]:
        tol, max_iter = check_float("tol", self.tol, above=0), check_int("max_iter", self.max_iter, 1)
        return problem.path(alphas, smoothness, tol, max_iter)

    def _solve(self, problem: AdditiveProblem, alpha: float, smoothness: float) -> None:
        warm_up = problem.alphas(smoothness, 1e-6, 21)
        *_, step = self._path(problem, np.r_[warm_up[warm_up > alpha], alpha], smoothness)
        if not step.converged:
            message = f"The duality gap is {step.gap:.2g}, above tol={self.tol}. Raise max_iter or alpha."
            warn(message, ConvergenceWarning)
        self._function = function = problem.function(step)
        self.dual_gap_, self.n_iter_, self.intercept_ = step.gap, max(step.n_iter, 1), function.intercept
        places = [*function.singles[:, None], *function.pairs]
        self.components_ = [tuple(function.columns[place].tolist()) for place in places]
        coefs = [*function.single_coefs, *function.pair_coefs]
        self.component_norms_ = np.array([np.hypot.reduce(coef) for coef in coefs])
        self.support_ = np.isin(np.arange(self.n_features_in_), term_columns(self._schema)[function.columns])

    def predict(self, X: MatrixLike) -> FloatArray:
        """The mean of y. The components are linear in a column beyond its training range."""
        matrix = check_features(self, X, reset=False)
        return self._mean(self._function.predict(matrix))

    def _mean(self, sums: FloatArray) -> FloatArray:
        return expit(sums) if self.family == "binomial" else sums

    def predict_components(self, X: MatrixLike) -> FloatArray:
        """The value of each of ``components_`` at each row, with shape (n_samples, n_components)."""
        matrix = check_features(self, X, reset=False)
        return self._function.components(matrix[:, self._function.columns])

    def _listed_components(self, components: Any) -> list[tuple[int, ...]]:
        """A column that is a factor stands for each of its indicators."""
        if components is None:
            return self.components_
        found: list[tuple[int, ...]] = []
        for given in (
            [components] if isinstance(components, str) or not np.iterable(components) else components
        ):
            sides = [
                self._terms_of(each, "components") for each in ([given] if np.ndim(given) == 0 else given)
            ]
            found += [tuple(sorted(terms)) for terms in product(*sides)]
        if any(len(set(terms)) != len(terms) or len(terms) not in (1, 2) for terms in found):
            raise ValueError(f"components must list columns, or pairs of two columns, got {components!r}.")
        return found

    @takes_column_names
    def confidence_bands(
        self,
        X: MatrixLike,
        y: ArrayLike,
        components: Any = None,
        *,
        at: MatrixLike | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> dict[tuple[int, ...], ComponentBand]:
        """Bands for the true components, each centred over the rows of ``X``.

        A component is refitted without a penalty, beside whatever predicts y or the component itself. So its
        band is around a less smooth curve than the model's own, and does not depend on its being selected.

        Parameters
        ----------
        X, y, sample_weight
            The training data, which the model does not keep; or new data.
        components : list of columns and of pairs of columns, optional
            Any, by position or name; by default ``components_``, whose bands are wider for their being
            selected.
        at : table like X, optional
            The rows at which to give the bands. By default, up to 100 of each column's values, or 20 for a
            pair.
        level : float, default=0.95
        simultaneous : bool, default=False
            Whether the level is for all of a component's points at once, or for each.
        groups : array of shape (n_samples,), optional
            Clusters of rows whose noise is related.

        Returns
        -------
        dict
            From each component, as in ``components_``, to its `ComponentBand`.
        """
        matrix, target, weights = self._training_data(X, y, sample_weight, reset=False)
        level, wanted = check_float("level", level, above=0, below=1), self._listed_components(components)
        simultaneous, rows = (
            check_bool("simultaneous", simultaneous),
            slice(None) if weights.all() else weights > 0,
        )
        places = None if at is None else check_features(self, at, reset=False)
        if len(target[rows]) < 10:
            raise ValueError(f"Bands need at least 10 rows, but X has {len(target[rows])}.")
        problem = BandProblem(
            matrix := matrix[rows],
            target[rows],
            weights[rows],
            None if groups is None else number_groups(groups, len(target))[rows],
            self.components_,
            check_int("n_basis", self.n_basis, 2, 100),
            self.family == "binomial",
        )
        bands = {}
        for terms in wanted:
            points = grid(matrix[:, terms]) if places is None else places[:, terms].astype(np.float64)
            names = tuple(str(self.terms_[term]) for term in terms)
            dates = tuple(str(self.terms_[term]) for term in terms if self._is_date(term))
            n_alike = sum(len(other) == len(terms) for other in wanted)
            share = n_alike / math.comb(matrix.shape[1], len(terms)) if components is None else 1.0
            bands[terms] = replace(
                problem.band(terms, names, points, level, simultaneous, share), dates=dates
            )
        return bands

    def plot_component(
        self, component: int | str | Sequence[int | str], *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw a selected component, given by its term or pair of terms, as a curve or as contours."""
        check_is_fitted(self)
        listed: Any = [component] if np.ndim(component) == 0 else component
        columns = tuple(sorted(term for given in listed for term in self._terms_of(given, "component")))
        if columns not in self.components_:
            raise ValueError(f"component {component!r} was not selected; components_ is {self.components_}.")
        function, ax = self._function, get_axes(ax)
        places = np.searchsorted(function.columns, columns)
        grids = list(
            np.meshgrid(*(np.linspace(knots[0], knots[-1], 100) for knots in function.knots[places]))
        )
        values = np.tile(function.knots[:, 0], (grids[0].size, 1))
        values[:, places] = np.column_stack([grid.ravel() for grid in grids])
        heights = function.components(values)[:, self.components_.index(columns)].reshape(grids[0].shape)
        names = [self.terms_[term] for term in columns]
        for axis, term in enumerate(columns):
            if self._is_date(term):
                grids[axis] = grids[axis].astype(np.int64).astype("M8[us]")
        if len(columns) == 1:
            ax.plot(grids[0], heights)
        else:
            ax.clabel(ax.contour(*grids, heights))
        ax.set_xlabel(names[0], parse_math=False)
        ax.set_ylabel(names[1] if len(columns) == 2 else "component", parse_math=False)
        return ax


class SparseAdditiveRegressor(AdditiveModel):
    """A sum of few smooth functions of single columns or of pairs (Raskutti, Wainwright and Yu 2012).

    Minimises ``mean(y - b - sum f_j)^2 / 2 + alpha * sum (|f_j|_n + smoothness * |f_j|_H)``. ``|f|_n`` is the
    root mean square over the rows. ``|f|_H^2`` is the integral of ``f''^2``, scaled so that the smoothest
    curved function with ``|f|_n = 1`` has 1. So the units of X do not matter.

    Parameters
    ----------
    alpha : float, default=0.05
        In the units of y, about the root mean square that a component needs to be selected.
    smoothness : float, default=0.1
    n_basis : int, default=10
        The degrees of freedom of each column's natural cubic spline, whose knots are at quantiles.
    interactions : int or list of pairs of columns, optional
        Add components for these pairs, by position or name; or for this many pairs, screened against the
        residual of a fit without any.
    screening : FeatureScreening, optional
        Fit only the columns that it keeps.
    tol : float, default=1e-5
        On the duality gap, as a share of the null model's objective. For the binomial, an estimate.
    max_iter : int, default=10000
        Iterations of the solver, at each alpha on the path down to ``alpha``.
    family : {"gaussian", "binomial"}, default="gaussian"
        With "binomial", y is from 0 to 1, the sum is the log odds and the loss is the log loss.

    Attributes
    ----------
    components_ : list of tuple of int
        The selected components: ``(j,)`` for a column and ``(j, k)`` for a pair.
    component_norms_ : ndarray of shape (n_components,)
        ``|f|_n`` of each.
    support_ : ndarray of shape (n_features,)
        True for the columns that some component uses.
    intercept_, dual_gap_ : float
    n_iter_ : int

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from statblitz.smoothing import SparseAdditiveRegressor
    >>> X, y = make_friedman1(1000, 50, noise=1, random_state=0)
    >>> SparseAdditiveRegressor(0.3, interactions=3).fit(X, y).components_
    [(0,), (1,), (2,), (3,), (4,), (0, 1)]
    """

    def __init__(
        self,
        alpha: float = 0.05,
        *,
        smoothness: float = 0.1,
        n_basis: int = 10,
        interactions: Interactions = None,
        screening: FeatureScreening | None = None,
        tol: float = 1e-5,
        max_iter: int = 10_000,
        family: str = "gaussian",
    ) -> None:
        self.alpha = alpha
        self.smoothness = smoothness
        self.n_basis = n_basis
        self.interactions = interactions
        self.screening = screening
        self.tol = tol
        self.max_iter = max_iter
        self.family = family

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to a dense ``X``."""
        alpha, smoothness = (
            check_float("alpha", self.alpha, above=0),
            check_float("smoothness", self.smoothness, 0),
        )
        with self._unchanged_on_failure():
            self._solve(self._problem_of(*self._training_data(X, y, sample_weight)), alpha, smoothness)
        return self
