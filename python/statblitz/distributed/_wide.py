"""Finds a few columns, or directions, that hold the solutions of a wide regression in every fold."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.typing import FloatArray, IntArray
from statblitz._base.warnings import warn
from statblitz._numerics.moments import Moments
from statblitz.distributed._partitions import Partitions
from statblitz.distributed._regression import Layout, SurrogateData, correlations, fold_moments, pooled
from statblitz.linear import enet_path

#: Gradient entries in one pass; and the ridge's limit on passes, and on its relative gradient.
_MOST_ENTRIES, _RIDGE_PASSES, _RIDGE_TOL = 2**22, 200, 1e-9


def _left_out(folds: list[Moments]) -> range:
    """Each fold in turn, and -1 for the fit on all rows."""
    return range(-1, len(folds) if len(folds) > 1 else 0)


def _spreads(moments: Moments, model: Any) -> FloatArray:
    squares = moments.scatter / moments.weight + (0 if model.fit_intercept else moments.mean**2)
    return np.sqrt(squares[:-1]) if model.standardize else np.ones(len(squares) - 1)


def working_set(
    model: Any,
    data: Partitions,
    layout: Layout,
    columns: list[Moments],
    grids_for: Callable[[float], list[Any]],
) -> IntArray:
    """Adds the columns that break the optimality conditions, for the largest alphas first, until none does.

    ``grids_for`` maps the least L1 penalty that selects nothing to the (l1_ratio, alphas) that will be
    fitted.
    """
    factors = (
        np.ones(len(layout.x_origin))
        if model.penalty_factor is None
        else np.asarray(model.penalty_factor, float)
    )
    training = {fold: pooled(columns, fold) for fold in _left_out(columns)}
    scales = {fold: moments.weight * _spreads(moments, model) for fold, moments in training.items()}

    def entry_penalties(active: IntArray, rows: Any, fits: list[tuple[int, float, FloatArray]]) -> FloatArray:
        """For each column and each (fold, l1_ratio, alphas), the L1 penalty that keeps it out."""
        coefs, intercepts, folds = [], [], []
        for fold, ratio, alphas in fits:
            kept, mean = rows.folds != fold, training[fold].mean
            options = {
                name: getattr(model, name)
                for name in ("fit_intercept", "standardize", "positive", "max_iter")
            }
            options |= {
                "penalty_factor": factors[active],
                "sample_weight": rows.weights[kept],
                "tol": model.tol,
            }
            coefs.append(
                enet_path(rows.X[kept], rows.y[kept, 0], l1_ratio=ratio, alphas=alphas, **options)[1]
            )
            intercepts.append((mean[-1] - mean[active] @ coefs[-1]) * model.fit_intercept)
            folds += [fold] * len(alphas)
        sums = correlations(data, layout, active, np.hstack(coefs), np.hstack(intercepts), np.array(folds))
        costs = np.where(factors > 0, factors, np.inf).clip(max=1e100)
        divisors = np.column_stack([scales[fold] * costs for fold in folds])
        return np.divide(
            sums if model.positive else np.abs(sums), divisors, np.zeros_like(sums), where=divisors > 0
        )

    def surrogate(active: IntArray) -> Any:
        return SurrogateData.of(fold_moments(data, layout, active), 1)

    active = np.union1d(np.flatnonzero(factors == 0), [0])
    first = entry_penalties(active, surrogate(active), [(-1, 1.0, np.array([1e100]))])[:, 0]
    active = np.union1d(active, np.argsort(-first)[:100])
    grids, done, rows = grids_for(max(float(first.max()), 1e-300)), 0, surrogate(active)
    step = int(np.clip(_MOST_ENTRIES // (len(factors) * len(training) * len(grids)), 1, 10))
    while done < len(grids[0][1]):
        fits = [(fold, ratio, alphas[done : done + step]) for fold in training for ratio, alphas in grids]
        penalties = np.hstack([ratio * alphas for _, ratio, alphas in fits])
        excess = (entry_penalties(active, rows, fits) / np.maximum(penalties, 1e-100)).max(axis=1)
        excess[active] = 0
        if excess.max() <= 1:
            done += step
            continue
        # Columns that nearly violate the conditions join too, since they are likely to at the next alpha.
        worst = np.argsort(-excess)[: min(np.count_nonzero(excess > 0.9), max(100, len(active)))]
        rows = surrogate(active := np.union1d(active, worst))
    return active


def ridge_subspace(
    model: Any, data: Partitions, layout: Layout, columns: list[Moments], alphas: FloatArray
) -> FloatArray:
    """A ridge solution is dense, so the gradients join an orthonormal basis: a block Krylov method."""
    left_out = np.repeat(_left_out(columns), len(alphas))
    basis, first = np.zeros((len(layout.x_origin), 0)), None
    for _ in range(_RIDGE_PASSES):
        folds, coefs, intercepts = fold_moments(data, layout, basis), [], []
        for weight, mean, scatter in (pooled(folds, fold) for fold in _left_out(columns)):
            products = scatter if model.fit_intercept else scatter + weight * np.outer(mean, mean)
            variances, directions = np.linalg.eigh(products[:-1, :-1])
            coefs.append(
                directions @ ((products[-1, :-1] @ directions)[:, None] / np.add.outer(variances, alphas))
            )
            intercepts.append((mean[-1] - mean[:-1] @ coefs[-1]) * model.fit_intercept)
        gradients = correlations(data, layout, basis, np.hstack(coefs), np.hstack(intercepts), left_out)
        first = first or float(np.linalg.norm(gradients, axis=0).max())
        for _ in range(2):  # one orthogonalisation leaves errors as large as a small gradient
            gradients -= basis @ (basis.T @ gradients)
        directions, sizes, _ = np.linalg.svd(gradients, full_matrices=False)
        if sizes[0] <= _RIDGE_TOL * first:
            return basis if basis.size else directions[:, :1]
        basis = np.linalg.qr(np.hstack([basis, directions[:, sizes > _RIDGE_TOL * first]]))[0]
    warn(f"The ridge did not converge in {_RIDGE_PASSES} rounds. Scale the columns.", ConvergenceWarning)
    return basis
