"""Tables of least squares, and what the tables of other regressions share."""

from typing import Any

import numpy as np
import pandas as pd

from statblitz.linear import LinearRegression, MAPRegression
from validation.entry import INDEPENDENT_ROWS, Trial, coverage, covers, level
from validation.grid import Array


def with_treatment(trial: Trial) -> pd.DataFrame:
    """The columns, and last those with no effect. At a step, the treatment would stand in for it."""
    numbers = trial.data.numbers
    X = numbers.drop(columns="idle").assign(idle=numbers["idle"])
    return X if trial.kind == "steps" else X.assign(treated=1.0 * trial.data.treated)


def null_pvalues(model: Any, trial: Trial, **weights: Array) -> Array:
    table = model.fit(with_treatment(trial), trial.data.y, groups=trial.data.groups, **weights).coef_table()
    return table.pvalue[table.terms.index("idle") :]


def survey_weights(trial: Trial) -> Array:
    return 2000 * trial.rng.lognormal(0, 0.7, len(trial.data))


@level("LinearRegression.coef_table", trials=400)
def least_squares(trial: Trial) -> Array:
    return null_pvalues(LinearRegression(), trial)


@level("LinearRegression.summary, f_pvalue", trials=400, without=INDEPENDENT_ROWS)
def least_squares_f_test(trial: Trial) -> float:
    model = LinearRegression().fit(
        trial.data.numbers[["idle"]].assign(coin=trial.rng.random(len(trial.data))), trial.data.y
    )
    return model.summary().statistics["f_pvalue"]


@level("LinearRegression.coef_table, survey weights", trials=400)
def weighted_least_squares(trial: Trial) -> Array:
    return null_pvalues(LinearRegression(), trial, sample_weight=survey_weights(trial))


@coverage("LinearRegression.coef_table.conf_int", trials=150)
def every_term(trial: Trial) -> Array:
    """The truth is the best linear fit to the true means."""
    data = trial.data
    truth = LinearRegression().fit(data.numbers, data.mean()).coef_table().estimate
    return covers(
        LinearRegression().fit(data.numbers, data.y, groups=data.groups).coef_table().conf_int(), truth
    )


@coverage("MAPRegression.covariance_", trials=300, without=INDEPENDENT_ROWS)
def likelihood(trial: Trial) -> Array:
    data = trial.data
    model = MAPRegression().fit(data.numbers, data.y, survey_weights(trial))
    limits = model.coef_[:, None] + 1.96 * np.sqrt(model.covariance_.diagonal())[:, None] * [-1, 1]
    return covers(limits[data.numbers.columns.get_loc("idle")], 0)
