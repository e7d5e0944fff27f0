"""Proximal Newton steps for several models at once. A pass sums each one's gradient and information, and the
engine of penalised models solves the quadratic that those define."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.linear import wide_product
from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._base.warnings import warn
from statblitz._numerics.lapack import lapack
from statblitz._numerics.partitions import Shard, add
from statblitz._numerics.penalized import Grid, Loss, Penalty, Solver, dense_coefs
from statblitz._runtime.context import native_context
from statblitz.linear._inference.likelihood import free_outputs
from statblitz.linear._inference.optimum import uncentred
from statblitz.linear._partitioned.rows import Reader, Rows

#: Each partition sends back a matrix of this many squared.
MOST_COEFFICIENTS = 2000
_NUMBERS_IN_A_PASS, _MOST_ALPHAS_IN_A_PASS = 2**21, 10


class Model(NamedTuple):
    #: The one that it leaves out, or -1.
    fold: int
    alpha: float
    l1_ratio: float


class Solution(NamedTuple):
    #: Outputs x (terms + 1), for the centred columns.
    coefs: FloatArray
    n_steps: int
    is_separated: bool


def _expansions(shard: Shard, reader: Reader, folds: list[int], coefs: FloatArray) -> Any:
    """Each model's loss, its gradient and its information."""
    part, size = reader.read(shard), free_outputs(coefs[0]).size
    losses, gradients, matrices = (
        np.zeros(len(folds)),
        np.zeros((len(folds), size)),
        np.zeros((len(folds), size, size)),
    )
    with native_context() as context, np.errstate(all="ignore"):
        for fold in set(folds):
            if not (weights := part.weights * (part.folds != fold)).any():
                continue
            likelihood = reader.likelihood(part, weights, context)
            for k in np.flatnonzero(np.equal(folds, fold)):
                losses[k] = likelihood.move_to(likelihood.scores(free_outputs(coefs[k])))
                if not (losses[k] < 1e100 and likelihood.weights.max() < 1e100):
                    losses[k] = np.inf
                    continue
                gradients[k], matrices[k] = (
                    -likelihood.transposed_times(likelihood.residuals),
                    likelihood.information()[0],
                )
    return losses, gradients, matrices


def _held_out(shard: Shard, reader: Reader, coefs: FloatArray) -> FloatArray:
    """``coefs`` is folds x models x outputs x (terms + 1), for the columns as they are."""
    part, totals = reader.read(shard), np.zeros(coefs.shape[:2])
    with native_context() as context:
        for fold, models in enumerate(coefs):
            if len(rows := np.flatnonzero((part.folds == fold) & (part.weights > 0))):
                X, loss = part.X[rows], part.loss._replace(weights=part.weights).of_rows(rows)
                for k, own in enumerate(models):
                    totals[fold, k] = loss.totals(
                        (wide_product(X, own[:, :-1].T) + own[:, -1]).T[None], context
                    )[0]
    return totals


def _roots(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """R and S, with R' R the matrix and S' S its inverse, in the directions that it identifies."""
    sizes = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    values, vectors = lapack(matrix.size, lambda: np.linalg.eigh(matrix / sizes / sizes[:, None]))
    kept = values > 1e-13 * values.max(initial=0)
    roots = np.sqrt(values[kept])[:, None]
    return vectors.T[kept] * roots * sizes, vectors.T[kept] / roots / sizes


class _Terms(NamedTuple):
    """The penalty of each coefficient of a model, with the intercepts'."""

    factors: FloatArray
    scales: FloatArray
    lower: FloatArray
    upper: FloatArray
    is_free: BoolArray
    is_intercept: BoolArray
    #: From 0. A coefficient outside any group has a number of its own.
    groups: IntArray

    def _norms(self, values: FloatArray) -> FloatArray:
        """Of each group's penalised coefficients."""
        return np.sqrt(np.bincount(self.groups, np.where(self.factors > 0, values, 0) ** 2))

    def least_alpha(self, gradient: FloatArray) -> float:
        """At which the Lasso holds every penalised coefficient at 0."""
        allowed = np.maximum(gradient * (self.lower < 0), -gradient * (self.upper > 0)).clip(0)
        sizes, limits = self._norms(allowed / self.scales), self._norms(self.factors)
        return float((sizes[limits > 0] / limits[limits > 0]).max(initial=0))

    def value(self, model: Model, coefs: FloatArray) -> float:
        sizes = coefs * self.scales
        lasso, ridge = self._norms(self.factors) @ self._norms(sizes), self.factors @ sizes**2 / 2
        return model.alpha * float(model.l1_ratio * lasso + (1 - model.l1_ratio) * ridge)

    def minimum(
        self, model: Model, coefs: FloatArray, gradient: FloatArray, matrix: FloatArray
    ) -> FloatArray:
        """Of the quadratic about ``coefs``, plus the penalty."""
        free, found = self.is_free, coefs.copy()
        is_bounded = np.isfinite([self.lower[free], self.upper[free]]).any()
        if not (is_bounded or model.alpha * model.l1_ratio * self.factors[free].sum()):
            ridge = (model.alpha * self.factors * self.scales**2)[free]
            inverse = _roots(matrix[np.ix_(free, free)] + np.diag(ridge))[1]
            found[free] -= inverse.T @ (inverse @ (gradient[free] + ridge * coefs[free]))
            return found
        # The intercepts are profiled out, since those of several classes are dependent.
        slopes, constants = free & ~self.is_intercept, free & self.is_intercept
        inverse = _roots(matrix[np.ix_(constants, constants)])[1]
        cross, own = inverse @ matrix[np.ix_(constants, slopes)], inverse @ gradient[constants]
        root, dual = _roots(matrix[np.ix_(slopes, slopes)] - cross.T @ cross)
        if len(root):
            targets, scales = (
                root @ coefs[slopes] - dual @ (gradient[slopes] - cross.T @ own),
                self.scales[slopes],
            )
            limits = (
                (self.lower[slopes] * scales, self.upper[slopes] * scales) if is_bounded else (None, None)
            )
            groups = np.unique(self.groups[slopes], return_inverse=True)[1]
            is_grouped = groups.max() + 1 < len(groups)
            penalty = Penalty(
                self.factors[slopes], limits[0], limits[1], groups=groups if is_grouped else None
            )
            solver, unit = Solver(False, penalty, 1e-13, 10_000), len(root) ** 0.5
            task = Loss("gaussian", unit * targets[None]), [Grid(model.l1_ratio, np.array([model.alpha]))]
            with native_context() as context:
                start = np.append(coefs[slopes] * scales, 0)[None]
                ((_, (path,)),) = solver.fit(unit * root / scales, [task], context, start)
            found[slopes] = dense_coefs(path, len(scales))[0] / scales
        found[constants] -= inverse.T @ (own + cross @ (found - coefs)[slopes])
        return found


@dataclass(frozen=True)
class Newton:
    rows: Rows
    solver: Solver

    def __post_init__(self) -> None:
        if (size := self.rows.start()[:, :-1].size) > MOST_COEFFICIENTS:
            raise ValueError(
                f"A distributed likelihood has up to {MOST_COEFFICIENTS:,} coefficients, not {size:,}. "
                "The hashed models take any number."
            )

    def _deviations(self, fold: int) -> FloatArray:
        weight, mean, scatter = self.rows.without(fold).moments
        return np.sqrt(scatter / weight + (0 if self.solver.fit_intercept else mean**2))

    def _terms(self, fold: int) -> _Terms:
        penalty, deviations = self.solver.penalty, self._deviations(fold)

        def each(values: Any, otherwise: Any, of_intercept: Any) -> Any:
            own = np.full(len(deviations), otherwise) if values is None else values
            return np.tile(np.append(own, of_intercept), self.rows.n_outputs)

        factors = each(penalty.factors, 1.0, 0.0)
        is_free = np.isfinite(factors) & each(deviations > 0, True, self.solver.fit_intercept)
        scales = each(np.where(deviations > 0, deviations, 1) if penalty.standardize else None, 1.0, 1.0)
        limits = each(penalty.lower, -np.inf, -np.inf), each(penalty.upper, np.inf, np.inf)
        width = len(deviations)
        groups = each(penalty.groups, np.arange(width), width) + np.arange(len(factors)) // (width + 1) * (
            width + 1
        )
        return _Terms(
            np.where(is_free, factors, 0), scales, *limits, is_free, each(None, False, True), groups
        )

    def _expand(self, models: Sequence[Model], coefs: FloatArray) -> Any:
        """As means over each model's training rows, and by the coefficients of every class."""
        folds, count, width = [model.fold for model in models], self.rows.n_outputs, len(self.rows.start()[0])
        sums = self.rows.data.reduce(
            _expansions, add, self.rows.reader, folds, coefs.reshape(-1, count, width)
        )
        weights = np.array([self.rows.without(fold).moments.weight for fold in folds])
        losses, gradients, matrices = ((each.T / weights).T for each in sums)
        if count > 1:
            contrasts = np.kron(free_outputs(np.eye(count)), np.eye(width))
            gradients, matrices = gradients @ contrasts, contrasts.T @ matrices @ contrasts
        return losses, gradients, matrices

    def solve(
        self, models: Sequence[Model], starts: Sequence[FloatArray], tol: float = 1e-5
    ) -> list[Solution]:
        """A model is solved once a step gains less than ``tol**2`` of its first objective."""
        terms, tol = [self._terms(model.fold) for model in models], min(tol, self.solver.tol)
        trials = np.reshape(starts, (len(models), -1)) * [each.is_free for each in terms]
        coefs, objectives, units = trials.copy(), np.full(len(models), np.inf), np.zeros(len(models))
        n_steps, active = np.zeros(len(models), int), list(range(len(models)))
        # Under separation the loss stops falling while the steps stay as long.
        lengths: list[list[float]] = [[] for _ in models]
        deviations = self._deviations(-1)
        while active and n_steps.max() < self.solver.max_iter:
            expansions = self._expand([models[k] for k in active], trials[active])
            for k, loss, gradient, matrix in zip(active.copy(), *expansions, strict=True):
                objective, n_steps[k] = loss + terms[k].value(models[k], trials[k]), n_steps[k] + 1
                if not objective <= objectives[k] + 1e-13 * units[k] or np.isinf(objective):
                    trials[k] = (coefs[k] + trials[k]) / 2
                    continue
                coefs[k], objectives[k], units[k] = trials[k], objective, units[k] or objective
                trials[k] = terms[k].minimum(models[k], coefs[k], gradient, matrix)
                step = trials[k] - coefs[k]
                lengths[k].append(
                    np.abs(step.reshape(self.rows.n_outputs, -1)[:, :-1] * deviations).max(initial=0)
                )
                if step @ matrix @ step <= max(tol**2, 1e-14) * units[k] + 1e-28:
                    coefs[k] = trials[k]
                    active.remove(k)
        if active:
            warn(
                f"{len(active)} fit(s) did not converge in max_iter={self.solver.max_iter} passes.",
                ConvergenceWarning,
            )
        may_separate = self.rows.family not in ("gaussian", "gamma")
        is_separated = np.array(
            [
                may_separate and model.fold < 0 and len(own) > 8 and own[-2] > max(0.7 * own[-5], 1e-5)
                for model, own in zip(models, lengths, strict=True)
            ]
        )
        is_separated[active] = False
        if is_separated.any():
            message = (
                "The data are separated, so the likelihood has no maximum. Put a penalty on every column."
            )
            warn(message, ConvergenceWarning)
        return list(
            map(Solution, map(self._balanced, models, terms, coefs), n_steps.tolist(), is_separated.tolist())
        )

    def _balanced(self, model: Model, terms: _Terms, coefs: FloatArray) -> FloatArray:
        """What no penalty pins down has a mean of 0 over the classes."""
        rows = coefs.reshape(self.rows.n_outputs, -1)
        is_loose = (model.alpha * terms.factors == 0) & np.isinf(terms.lower) & np.isinf(terms.upper)
        return rows - rows.mean(axis=0) * is_loose.reshape(rows.shape) if len(rows) > 1 else rows

    def only(self, is_used: Any) -> Solution:
        """The fit of these columns alone, without a penalty."""
        penalty = self.solver.penalty._replace(factors=np.where(is_used, 0.0, np.inf))
        newton = replace(self, solver=replace(self.solver, penalty=penalty))
        return newton.solve([Model(-1, 0.0, 0.0)], [self.rows.start()])[0]

    def top(self) -> float:
        """The least alpha at which the Lasso keeps no penalised column."""
        terms, width = self._terms(-1), len(self._deviations(-1))
        null = self.only((terms.is_free & (terms.factors == 0))[:width])
        return terms.least_alpha(self._expand([Model(-1, 0.0, 0.0)], null.coefs)[1][0])

    def uncentred(self, coefs: FloatArray) -> FloatArray:
        return uncentred(np.asarray(self.rows.reader.centres), coefs).reshape(coefs.shape)

    def cross_validate(
        self, ratios: Sequence[float], alphas: FloatArray
    ) -> tuple[FloatArray, IntArray, FloatArray]:
        """The centred coefficients, their numbers of passes, and the mean held-out half deviances.

        ``alphas`` is folds x ratios x steps, and decreases.
        """
        first, paths = self.rows.start(), list(np.ndindex(alphas.shape[:2]))
        coefs, counts = np.tile(first, (*alphas.shape, 1, 1)), np.zeros(alphas.shape, np.int32)
        stride = int(np.clip(_NUMBERS_IN_A_PASS // (first.size**2 * len(paths)), 1, _MOST_ALPHAS_IN_A_PASS))
        for begin in range(0, alphas.shape[2], stride):
            places = [
                (*path, t) for path in paths for t in range(begin, min(begin + stride, alphas.shape[2]))
            ]
            models = [Model(fold, alphas[fold, r, t], ratios[r]) for fold, r, t in places]
            starts = [coefs[fold, r, max(begin - 1, 0)] for fold, r, _ in places]
            for place, solution in zip(places, self.solve(models, starts, 1e-3), strict=True):
                coefs[place], counts[place], _ = solution
        flat = self.uncentred(coefs).reshape(len(alphas), -1, *first.shape)
        totals = self.rows.data.reduce(_held_out, add, self.rows.reader, flat).reshape(alphas.shape)
        weights = np.array([each.moments.weight or np.nan for each in self.rows.summaries])
        return coefs, counts, totals / weights[:, None, None]
