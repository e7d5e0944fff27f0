"""A forest's limits for new responses, and the errors of its importances."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from statblitz.forest import ExtraTreesRegressor, RandomForestRegressor
from validation.entry import Trial, coverage, covers, level
from validation.grid import Array


def _forest(trial: Trial, kind: type = RandomForestRegressor, **options: Any) -> Any:
    data = trial.data
    return kind(random_state=trial.seed, **options).fit(data.X, data.y, groups=data.groups)


@coverage("RandomForestRegressor.predict_interval", trials=50)
def interval(trial: Trial) -> Array:
    new = trial.another()
    return covers(_forest(trial).predict_interval(new.X, 0.95), new.y)


@coverage("RandomForestRegressor.predict_quantiles", trials=50)
def quantiles(trial: Trial) -> Array:
    new = trial.another()
    return covers(_forest(trial).predict_quantiles(new.X, [0.025, 0.975]), new.y)


@coverage("ExtraTreesRegressor.predict_interval", trials=50)
def extra_interval(trial: Trial) -> Array:
    new = trial.another()
    return covers(_forest(trial, ExtraTreesRegressor, bootstrap=True).predict_interval(new.X, 0.95), new.y)


@coverage("RandomForestRegressor.oob_importances_ ± 1.96 stderr", trials=60)
def importances(trial: Trial) -> Array:
    """Of the two columns that matter, against the same trees' rise in error on many new rows."""
    forest, new = _forest(trial, n_estimators=50, oob_importance=True), trial.another(5000)
    tables = pd.concat([new.X, *(new.X.assign(**{name: np.roll(new.X[name], 2500)}) for name in "ab")])
    errors = [
        np.mean((tree.predict(tables).reshape(3, -1) - new.y) ** 2, axis=1) for tree in forest.estimators_
    ]
    plain, *shuffled = np.mean(errors, axis=0)
    return (
        np.abs(forest.oob_importances_[:2] - (shuffled - plain)) <= 1.96 * forest.oob_importances_stderr_[:2]
    )


@level("RandomForestRegressor.oob_importances_ over their stderr", trials=200)
def idle_importance(trial: Trial) -> float:
    forest = _forest(trial, oob_importance=True)
    return 2 * ndtr(-abs(forest.oob_importances_[3]) / forest.oob_importances_stderr_[3])
