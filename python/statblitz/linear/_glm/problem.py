"""Training data with a loss and a penalty, and the ways to solve for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.parameters import check_float
from statblitz._base.typing import FloatArray, Matrix
from statblitz._base.warnings import warn
from statblitz._numerics.penalized import TOP, Grid, Loss, Penalty, Solver, check_grid
from statblitz._statblitz import Context
from statblitz._statblitz.penalized import Fit, Path
from statblitz.linear._glm.dispersion import DISPERSIONS
from statblitz.linear._penalized.solutions import Solutions

#: A path ends where it leaves less than this share of the null deviance.
SATURATION = 1e-3
_MOST_PLAIN_COLUMNS = 1000
_UNPENALIZED = Grid(0.0, np.zeros(1))


def default_eps(eps: Any, n_rows: float, width: int) -> Any:
    return (1e-2 if n_rows < width else 1e-4) if eps is None else eps


@dataclass(frozen=True)
class Problem:
    X: Matrix
    loss: Loss
    solver: Solver
    classes: NDArray[Any] | None

    def fit(
        self,
        grids: Sequence[Grid],
        context: Context,
        folds: Sequence[FloatArray] | None = None,
        initial: FloatArray | None = None,
    ) -> list[Fit]:
        losses = [self.loss] if folds is None else [self.loss._replace(weights=train) for train in folds]
        return self.solver.fit(self.X, [(loss, grids) for loss in losses], context, initial)

    def stopping_early(self) -> Self:
        return replace(self, solver=replace(self.solver, saturation=SATURATION))

    def grids(self, ratios: Sequence[Any], alphas: Any, eps: Any, context: Context) -> list[Grid]:
        """A count of alphas becomes values, unless one grid can be left for the core to scale."""
        n_rows, width = self.X.shape
        eps = default_eps(eps, n_rows, width)
        # No alpha zeroes a ridge's coefficients, so its grid starts where that of a slight L1 term would.
        given = [check_float("l1_ratio", ratio, 0, 1) for ratio in ratios]
        unit = check_grid(1.0, alphas, None, eps, width * self.loss.n_outputs())
        if not unit.relative or (len(given) == 1 and given[0] >= 1e-3):
            return [unit._replace(l1_ratio=ratio) for ratio in given]
        top = self.top(context)
        return [Grid(ratio, unit.alphas * top / max(ratio, 1e-3)) for ratio in given]

    def top(self, context: Context) -> float:
        return float(self.fit([TOP], context)[0].paths[0].alphas[0])

    def with_dispersion(self, is_penalized: bool, context: Context) -> Self:
        """Estimates a missing theta or delta, by turns with a model of the mean.

        A penalised fit would count what it shrinks as spread, or at a small alpha leave no residuals. So the
        model is a plain fit: of all columns if they are few, or else of those that the scaled Lasso selects.
        """
        if not np.isnan(self.loss.parameter):
            return self
        y, offsets = self.loss.y[0], 0 if self.loss.offsets is None else self.loss.offsets[0]
        weights = np.ones(len(y)) if self.loss.weights is None else self.loss.weights
        rows, family = np.flatnonzero(weights), DISPERSIONS[self.loss.family]
        parameter = (
            1.0 if self.loss.family == "negative_binomial" else float(np.std((y - offsets)[rows])) or 1.0
        )
        width, solver, used = self.X.shape[1], self.solver, 0.0
        selects = is_penalized and width > min(len(rows) / 3, _MOST_PLAIN_COLUMNS)
        if is_penalized:
            solver = replace(solver, penalty=Penalty(standardize=True), tol=1e-4, max_iter=50)
            used = width / len(rows)
        grid = TOP if selects else _UNPENALIZED
        for turn in range(20 if is_penalized else 100):
            problem = replace(self, loss=self.loss._replace(parameter=parameter), solver=solver)
            ((x_means, (path,)),) = problem.fit([grid], context)
            solution = shrunk = Solutions.of(path, x_means)
            if selects:
                if (used := len(shrunk.columns) / len(rows)) > 0.5:
                    break
                solution = problem.refitted(shrunk, self.loss.weights, context)
            scores = (next(solution.scores(self.X, np.arange(len(y))))[0, 0] + offsets)[rows]
            before, parameter = parameter, family.estimate(y[rows], scores, weights[rows], used)
            if turn and abs(parameter / before - 1) < (0.01 if is_penalized else 1e-7):
                break
            if selects:
                # One fit in five has a noise column that passes this alpha. Clear effects lose their penalty,
                # or more noise would enter to make up for their shrinkage.
                slopes = weights[rows] / weights.sum() * family.slopes(y[rows], scores, parameter)
                grid, factors = (
                    Grid(1.0, np.array([-ndtri(0.1 / width) * np.linalg.norm(slopes)])),
                    np.ones(width),
                )
                factors[shrunk.columns] = np.abs(shrunk.coefs[0, 0]) < np.abs(solution.coefs[0, 0]) / 4
                solver = replace(solver, penalty=Penalty(factors, standardize=True))
        return replace(self, loss=self.loss._replace(parameter=parameter))

    def refitted(self, solutions: Solutions, weights: FloatArray | None, context: Context) -> Solutions:
        """Each solution's columns without a penalty. One whose refit finds no optimum stays as it is."""
        coefs, intercepts = solutions.coefs.copy(), solutions.intercepts.copy()
        n_rows = self.X.shape[0] if weights is None else np.count_nonzero(weights)
        task = self.loss._replace(weights=weights), [_UNPENALIZED]
        supports = np.asarray(solutions.coefs.any(axis=1))
        is_refitted = False
        for t, support in enumerate(supports):
            if is_refitted and (support == supports[t - 1]).all():
                coefs[t], intercepts[t] = coefs[t - 1], intercepts[t - 1]
                continue
            columns, means = solutions.columns[support], solutions.means[support]
            if not (is_refitted := bool(0 < len(columns) < n_rows - 2)):
                continue
            solver = replace(
                self.solver,
                penalty=self.solver.penalty.of_columns(columns),
                tol=min(self.solver.tol, 1e-6),
                max_iter=50,
            )
            start = np.column_stack([coefs[t][:, support], intercepts[t] - coefs[t][:, support] @ means])
            ((x_means, (path,)),) = solver.fit(self.X[:, columns], [task], context, start)
            if is_refitted := bool(path.converged[0] and not path.diverged[0]):
                found, constants = Solutions.of(path, x_means).in_full(len(columns))
                coefs[t][:, support], intercepts[t] = found[0], constants[0] + found[0] @ means
        return solutions._replace(coefs=coefs, intercepts=intercepts)

    def warn_unless_converged(self, paths: Sequence[Path]) -> None:
        if count := sum(np.count_nonzero((path.converged == 0) & (path.diverged == 0)) for path in paths):
            message = f"{count} fit(s) did not converge in max_iter={self.solver.max_iter} iterations."
            warn(f"{message} Raise max_iter, tol or alpha.", ConvergenceWarning)

    def warn_of_the_end(self, path: Path, n_alphas: int) -> None:
        if path.diverged[-1] and (n_alphas == 1 or len(path.alphas) == 1):
            message = (
                "The data are separated, wholly or on some rows (as by a level with no events), so the "
                "likelihood has no maximum and some coefficients are as large as the tolerance let them "
                "grow. Put a penalty on every column, join the rare levels, or pass firth=True."
            )
        elif path.diverged[-1] or len(path.alphas) < n_alphas:
            cause = "the data are separated" if path.diverged[-1] else "the fit is saturated"
            message = f"The path stops early, at alpha={path.alphas[-1]:.3g} of {n_alphas} alphas: {cause}."
        else:
            return
        warn(message, ConvergenceWarning)
