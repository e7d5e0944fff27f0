"""Refusing a dose or an instrument that X determines, whose residuals are only a model's errors."""

import itertools
import warnings

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz.causal._design import safe_scale
from statblitz.causal._linear_fits import by_fold
from statblitz.causal._models import random_folds
from statblitz.causal._study import Study
from statblitz.forest import RandomForestRegressor

#: Shares of the variance that X leaves. Below the second, a model made for noise may have missed a rule.
_DETERMINED, _SUSPECT = 0.01, 0.6
_MOST_ROWS, _MOST_COLUMNS, _DEGREE, _TREES, _FOLDS = 1500, 4, 3, 20, 5


def _closer_look(
    study: Study, values: FloatArray, share: float, n_jobs: int | None
) -> tuple[float, list[int]]:
    """The least share that a cubic and full-grown trees leave on a few columns, and those columns."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(study))[:_MOST_ROWS]
    X, y, groups = study.matrix[rows], values[rows], None if study.groups is None else study.groups[rows]
    folds = random_folds(_FOLDS, np.zeros(len(y)), groups, rng)

    def forest(columns: list[int], target: FloatArray) -> RandomForestRegressor:
        factors = [k for k, j in enumerate(columns) if j in study.factors] or "from_dtype"
        model = RandomForestRegressor(
            _TREES,
            max_features=min(len(columns), 20),
            categorical_features=factors,
            oob_score=lambda *_: 0.0,
            n_jobs=n_jobs,
            random_state=0,
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* rows were drawn by every tree")
            return model.fit(X[:, columns], target, groups=groups)

    def cubic_residuals(columns: list[int]) -> FloatArray:
        numbers = [X[:, j].astype(float) for j in columns if j not in study.categories]
        filled = [np.nan_to_num(x - np.fmin.reduce(x)) for x in numbers]
        lines = [np.ones(len(y)), *((x - x.mean()) / safe_scale(x) for x in filled)]
        products = itertools.combinations_with_replacement(lines, _DEGREE)
        terms = np.column_stack([np.prod(factors, axis=0) for factors in products])
        slopes = [np.linalg.lstsq(terms[folds != k], y[folds != k])[0] for k in range(folds.max() + 1)]
        return y - by_fold(terms, np.array(slopes), folds)

    def unexplained(model: RandomForestRegressor, target: FloatArray) -> float:
        return float(np.var(target - np.nan_to_num(model.oob_prediction_)) / (y.var() or np.nan))

    first, least, culprits = forest(list(range(X.shape[1])), y), 1.0, list[int]()
    if min(share, unexplained(first, y)) >= _SUSPECT:
        return least, culprits
    order = np.argsort(-first.feature_importances_, kind="stable").tolist()
    smooth = cubic_residuals(order[:_MOST_COLUMNS])
    if min(share, unexplained(forest(order[:_MOST_COLUMNS], smooth), smooth)) >= _SUSPECT / 2:
        return least, culprits
    for columns in (order[:size] for size in range(1, min(len(order), _MOST_COLUMNS) + 1)):
        left = min(unexplained(forest(columns, target), target) for target in (y, cubic_residuals(columns)))
        if left < least / 2:
            least, culprits = left, columns
        if least < _DETERMINED:
            break
    return least, culprits


def refuse_determined(
    study: Study, values: FloatArray, residuals: FloatArray, name: str, n_jobs: int | None
) -> None:
    scale = safe_scale(values)
    share = float(np.mean((residuals / scale) ** 2))
    closer, columns = _closer_look(study, (values - values.mean()) / scale, share, n_jobs)
    if (share := min(share, closer)) < _DETERMINED:
        named = " and ".join(repr(study.names[j]) for j in columns) if closer < 0.1 else "its columns"
        raise ValueError(
            f"X determines {name}: {1 - share:.1%} of its variance is explained by {named}, so like rows "
            f"never differ in it. Drop any column that is a copy or a result of {name}. If a rule set it, "
            "these data cannot show its effect."
        )
