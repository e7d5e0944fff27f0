"""Lasso, elastic net and ridge. The ordinary estimator is fitted to a few rows with the same moments."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit

from statblitz._base.linear import TrainingData
from statblitz._base.parameters import check_choice, check_int
from statblitz._base.typing import FloatArray
from statblitz._numerics.moments import Moments
from statblitz._numerics.partitions import Shard, add
from statblitz._numerics.penalized import Solver, check_grid
from statblitz.distributed import _wide
from statblitz.distributed._partitions import Partitions
from statblitz.distributed._regression import Layout, SurrogateData, fold_moments, pooled
from statblitz.linear import ElasticNetCV, LinearRegression, Ridge, RidgeCV

#: With more columns, a matrix of all their products costs more to send than further passes do.
_MOST_TALL_COLUMNS = 2000


def _layout(model: Any, data: Partitions, p: int) -> Layout:
    """The folds are those of KFold."""
    cv, no_origin = getattr(model, "cv", None), (np.zeros(p), np.zeros(1))
    if cv is None and not isinstance(model, ElasticNetCV):
        return Layout(np.zeros(len(data.shards), np.int64), np.array([0, 2**62]), *no_origin)
    starts = np.cumsum([0, *data.sizes])
    n_folds = check_int("cv", 5 if cv is None else cv, 2, max(int(starts[-1]), 2))
    sizes = starts[-1] // n_folds + (np.arange(n_folds) < starts[-1] % n_folds)
    return Layout(starts, np.cumsum([0, *sizes]), *no_origin)


def _grids(model: Any, largest: float) -> list[tuple[float, FloatArray]]:
    ratios = np.ravel(model.l1_ratio).tolist()
    if not isinstance(model, ElasticNetCV):
        grids = [check_grid(ratios[0], [model.alpha], None, 1.0, 1)]
        leading = (
            largest / max(ratios[0], 1e-3) * np.geomspace(1, 1e-4, 30)
        )  # the way down keeps the set small
        return [(ratios[0], np.r_[leading[leading > model.alpha], grids[0].alphas])]
    grids = [check_grid(ratio, model.alphas, model.n_alphas, model.eps, 1) for ratio in ratios]
    return [
        (grid.l1_ratio, grid.alphas * (largest / grid.l1_ratio if grid.relative else 1)) for grid in grids
    ]


def _leave_one_out(
    shard: Shard,
    layout: Layout,
    roots: list[FloatArray],
    correlations_with_y: FloatArray,
    mean_leverage: float,
) -> Any:
    """For each alpha, ``root @ root.T`` is the inverse of X'WX + alpha I."""
    errors, count = np.zeros(len(roots)), 0
    for _, X, y, weights in layout.blocks(shard):
        for index, root in enumerate(roots):
            whitened = X @ root
            leverages = weights * (np.einsum("ij,ij->i", whitened, whitened) + mean_leverage)
            residuals = y[:, 0] - whitened @ (correlations_with_y @ root)
            errors[index] += weights @ (residuals / (1 - leverages)) ** 2 if (leverages < 1).all() else np.inf
        count += len(y)
    return errors, count


def _inverse_root(matrix: FloatArray) -> FloatArray:
    """Scaled to a unit diagonal first, or a column in large units would drown the others' digits."""
    scales = matrix.diagonal()[:, None] ** -0.5
    variances, directions = np.linalg.eigh(scales * matrix * scales.T)
    return scales * directions / np.sqrt(variances.clip(1e-15))


def _choose_by_leave_one_out(
    model: RidgeCV, data: Partitions, layout: Layout, moments: Moments
) -> tuple[float, float]:
    weight, mean, scatter = moments
    if model.fit_intercept:
        layout = layout._replace(x_origin=mean[:-1], y_origin=mean[-1:])
    products = scatter if model.fit_intercept else scatter + weight * np.outer(mean, mean)
    alphas = np.ravel(model.alphas)
    roots = [_inverse_root(products[:-1, :-1] + alpha * np.eye(len(mean) - 1)) for alpha in alphas]
    errors, count = data.reduce(
        _leave_one_out, add, layout, roots, products[-1, :-1], model.fit_intercept / weight
    )
    if errors.min() == np.inf:
        raise ValueError("A row has leverage 1 at every alpha, so leave-one-out cannot score it. Pass cv.")
    return float(alphas[errors.argmin()]), -float(errors.min() / count)


def _row_count(shard: Shard) -> int:
    return int(np.count_nonzero(shard.row_weights()))


def fit_least_squares(model: LinearRegression, data: Partitions) -> LinearRegression:
    if (p := data.read_columns(model)) > _MOST_TALL_COLUMNS:
        raise ValueError(
            f"A distributed LinearRegression takes up to {_MOST_TALL_COLUMNS:,} terms. Use Ridge."
        )
    (moments,) = fold_moments(data, _layout(model, data, p), None)
    origin = moments.mean * bool(model.fit_intercept)
    rows = SurrogateData.of([moments._replace(mean=moments.mean - origin)], len(origin) - p)
    n_rows = data.reduce(_row_count, add) if data.is_weighted else int(moments.weight)
    targets = rows.y[:, 0] if data.y_is_vector else rows.y
    model._fit_moments(
        TrainingData.check(np.asfortranarray(rows.X), targets, rows.weights), origin, n_rows, data
    )
    return model


def fit_likelihood(model: Any, data: Partitions) -> Any:
    data.read_columns(model)
    model._fit_shards(data)
    return model


def fit(model: Any, data: Partitions) -> Any:
    small, p = clone(model), data.read_columns(model)
    is_ridge, is_wide = isinstance(model, Ridge | RidgeCV), p > _MOST_TALL_COLUMNS
    leaves_one_out = isinstance(model, RidgeCV) and model.cv is None
    if isinstance(model, RidgeCV):
        # Surrogate rows reproduce the data's squared errors, but no other loss.
        check_choice(
            "scoring", model.scoring, [None] if leaves_one_out else [None, "r2", "neg_mean_squared_error"]
        )
        check_choice("store_cv_results", model.store_cv_results, [False])
    if not data.y_is_vector and (is_wide or leaves_one_out):
        raise ValueError(
            f"y must be one column for leave-one-out, or for over {_MOST_TALL_COLUMNS} features."
        )
    if is_wide and (leaves_one_out or (is_ridge and getattr(model, "positive", False))):
        raise ValueError(f"With over {_MOST_TALL_COLUMNS} features, a ridge needs cv=k and positive=False.")
    if not is_ridge:
        small.penalty_factor = Solver.check(vars(model), model._schema).penalty.factors
    layout = _layout(model, data, p)
    basis: Any = None
    folds = fold_moments(data, layout, None, diagonal=is_wide)
    whole = pooled(folds)
    origin = whole.mean * bool(model.fit_intercept)
    folds = [fold._replace(mean=fold.mean - origin) for fold in folds]
    if is_wide:
        layout = layout._replace(x_origin=origin[:p], y_origin=origin[p:])
        if is_ridge:
            alphas = np.ravel(model.alphas if isinstance(model, RidgeCV) else model.alpha).astype(np.float64)
            if not (alphas > 0).all():
                raise ValueError(f"With over {_MOST_TALL_COLUMNS} features, a ridge's alpha must be above 0.")
            basis = _wide.ridge_subspace(model, data, layout, folds, alphas)
        else:
            basis = _wide.working_set(small, data, layout, folds, lambda largest: _grids(model, largest))
            small.penalty_factor = None if small.penalty_factor is None else small.penalty_factor[basis]
        folds = fold_moments(data, layout, basis)
    rows = SurrogateData.of(folds, len(origin) - p)
    if len(folds) > 1:
        small.cv = PredefinedSplit(rows.folds)
    targets = rows.y[:, 0] if data.y_is_vector else rows.y
    small.fit(rows.X, targets, sample_weight=rows.weights)
    if leaves_one_out:
        alpha, score = _choose_by_leave_one_out(model, data, layout, whole)
        small.set_params(alphas=[alpha]).fit(rows.X, targets, sample_weight=rows.weights).best_score_ = score
    vars(model).update(
        {
            name: value
            for name, value in vars(small).items()
            if name.endswith("_") and name != "n_features_in_"
        }
    )
    if basis is not None:
        model.coef_ = np.bincount(basis, small.coef_, p) if basis.ndim == 1 else basis @ small.coef_
    model.intercept_ = small.intercept_ + (origin[p:] - model.coef_ @ origin[:p]).reshape(
        np.shape(small.intercept_)
    )
    return model
