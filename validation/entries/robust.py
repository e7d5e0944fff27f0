"""Tables and outlier flags of the robust regressions."""

from functools import partial
from typing import Any

from statblitz import robust
from validation.entries.linear import null_pvalues, survey_weights
from validation.entry import Trial, level
from validation.grid import Array


def _model(cls: Any) -> Any:
    """The grid has no gross outliers, so a search needs few starts."""
    settings = {"random_state": 0, "n_init": 100}
    return cls(**{name: value for name, value in settings.items() if name in cls().get_params()})


def table(cls: Any, trial: Trial) -> Array:
    return null_pvalues(_model(cls), trial)


def flags(cls: Any, trial: Trial) -> Array:
    """A flag on an ordinary row counts as a rejection."""
    return 1.0 - _model(cls).fit(trial.data.numbers, trial.data.y).outliers_


@level("MEstimator.coef_table, survey weights", trials=300)
def weighted_table(trial: Trial) -> Array:
    return null_pvalues(robust.MEstimator(), trial, sample_weight=survey_weights(trial))


def _join(add: Any, function: Any, cls: Any) -> None:
    run = partial(function, cls)
    run.__module__ = __name__
    add(run)


_WITH_TABLES = {
    robust.MEstimator: 300,
    robust.GMEstimator: 100,
    robust.SEstimator: 150,
    robust.MMEstimator: 200,
}
for _cls, _trials in _WITH_TABLES.items():
    _join(level(f"{_cls.__name__}.coef_table", trials=_trials), table, _cls)
for _cls in (*_WITH_TABLES, robust.LeastTrimmedSquares, robust.LeastMedianSquares):
    _join(level(f"{_cls.__name__}.outliers_", trials=15), flags, _cls)
