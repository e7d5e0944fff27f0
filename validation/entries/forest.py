"""A forest's limits for new responses."""

from typing import Any

from statblitz.forest import ExtraTreesRegressor, RandomForestRegressor
from validation.entry import Trial, coverage, covers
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
