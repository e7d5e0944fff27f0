"""Logistic regression's C and classes, in the terms of the engine of penalised models."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.labels import Labels
from statblitz._base.parameters import check_float, check_int
from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._base.warnings import warn
from statblitz._numerics.penalized import Grid, Loss, Solver, coefs_and_intercepts
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context


def check_cost(C: Any) -> float:
    """A positive C, which may be infinite."""
    return math.inf if isinstance(C, float | np.floating) and math.inf == C else check_float("C", C, above=0)


def check_costs(Cs: Any) -> FloatArray:
    if np.ndim(Cs) == 0:
        return np.logspace(-4, 4, check_int("Cs", Cs, 1, 10**6))
    if np.ndim(Cs) > 1 or not len(Cs) or not all(isinstance(C, numbers.Real) and float(C) > 0 for C in Cs):
        raise ValueError(f"Cs must be a count or a list of positive numbers, got {Cs!r}.")
    return np.array(Cs, np.float64)


class Task(NamedTuple):
    weights: FloatArray
    Cs: FloatArray
    l1_ratio: float


class LogisticFit(NamedTuple):
    coefs: FloatArray  # (n_Cs, n_outputs, n_features + 1), the intercept last
    iterations: IntArray


class LogisticSolver(Solver):
    def solve_tasks(
        self,
        X: Matrix,
        labels: Labels,
        tasks: Sequence[Task],
        context: Context,
        initial: FloatArray | None = None,
    ) -> list[LogisticFit]:
        """One path for each task. A class without weight gets coefficients 0 and an intercept of -inf."""
        n_classes, width = len(labels.classes), X.shape[1] + 1
        require_memory(
            16 * sum(len(task.Cs) for task in tasks) * (n_classes - 1) * width,
            "The coefficients",
            "Use fewer Cs.",
        )
        require_memory(
            64 * (n_classes - 1) * X.shape[0], f"A fit to {n_classes} classes", "Are the labels right?"
        )
        presents = [labels.totals(task.weights) > 0 for task in tasks]
        orders = [np.argsort(task.Cs, kind="stable") for task in tasks]
        native = []
        for (weights, Cs, ratio), present, order in zip(tasks, presents, orders, strict=True):
            unit, count = float(weights.max()), int(present.sum())
            codes = (
                labels.codes if count == n_classes else np.maximum(np.cumsum(present) - 1, 0)[labels.codes]
            )
            if float(Cs.min()) * unit < 1e-300:
                raise ValueError("C times the largest weight is too small to divide by; rescale them.")
            loss = Loss(
                "binomial" if count == 2 else "multinomial", 1.0 * codes[None], weights / unit, None, count
            )
            native.append((loss, [Grid(ratio, 1 / Cs[order] / unit / loss.total_weight())]))
        start = initial.reshape(-1, width) if initial is not None and presents[0].all() else None
        solved = self.fit(X, native, context, start)
        paths = [fit.paths[0] for fit in solved]
        self._warn(all(path.converged.all() for path in paths), any(path.diverged.any() for path in paths))
        fits = []
        for (x_means, (path,)), present, order in zip(solved, presents, orders, strict=True):
            coefs = coefs_and_intercepts(path, x_means)
            if not present.all():
                full = np.zeros((len(order), n_classes, width))
                full[:, ~present, -1] = -np.inf
                full[:, present] = coefs if coefs.shape[1] > 1 else coefs * [[-0.5], [0.5]]
                coefs = full
            fits.append(
                LogisticFit(coefs[np.argsort(order)], path.iterations[np.argsort(order)].astype(np.int32))
            )
        return fits

    def _warn(self, converged: bool, separated: bool) -> None:
        if separated:
            message = (
                "The classes are separated, wholly or on some rows, "
                "so the likelihood has no maximum and some "
                "coefficients are as large as the tolerance let them grow. Use a finite C, "
                "and a penalty on every column; or firth=True."
            )
        elif not converged:
            message = (
                f"Logistic regression did not converge in max_iter={self.max_iter} Newton steps. "
                f"Raise max_iter or tol, or lower C."
            )
        else:
            return
        warn(message, ConvergenceWarning)
