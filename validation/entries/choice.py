"""Each row is a choice between an offer with its columns as attributes, and nothing."""

from typing import Any

import numpy as np

from statblitz.choice import MixedLogit, MultinomialLogit, SparseMixedLogit
from validation.entries.linear import survey_weights, with_treatment
from validation.entry import Trial, coverage, covers, level
from validation.grid import Array


def _fit(model: Any, trial: Trial, weights: Array | None = None, panel: bool = False) -> Any:
    """The offer is taken where the outcome is high. In a panel, a person makes five choices."""
    data, rows = trial.data, np.arange(len(trial.data)).repeat(2)
    is_offer = np.arange(len(rows)) % 2 == 0
    taken = data.y == data.y.max() if trial.kind in ("rare", "ties") else data.y > np.median(data.y)
    X = with_treatment(trial)
    person = data.groups[rows] if data.groups is not None else rows // 5 if panel else None
    return model.set_params(constants=True).fit(
        (X - X.mean()).iloc[rows].mul(is_offer, axis=0),
        taken[rows] == is_offer,
        situation=rows,
        person=person,
        alternative=is_offer,
        sample_weight=None if weights is None else weights[rows if person is None else person],
    )


def _null_pvalues(model: Any) -> Array:
    table = model.coef_table()
    return table.pvalue[[term in ("idle", "treated") for term in table.terms]]


@level("MultinomialLogit.coef_table", trials=300)
def multinomial(trial: Trial) -> Array:
    return _null_pvalues(_fit(MultinomialLogit(), trial))


@level("MultinomialLogit.coef_table, survey weights", trials=300)
def weighted(trial: Trial) -> Array:
    return _null_pvalues(_fit(MultinomialLogit(), trial, survey_weights(trial)))


@coverage("MultinomialLogit.willingness_to_pay", trials=300)
def willingness(trial: Trial) -> Array:
    worth = _fit(MultinomialLogit(), trial).willingness_to_pay("a")
    return covers(worth.conf_int()[worth.terms.index("idle")], 0)


@level("MixedLogit.coef_table", trials=100)
def mixed(trial: Trial) -> Array:
    return _null_pvalues(_fit(MixedLogit({"b": "normal"}, n_draws=64, random_state=0), trial, panel=True))


@level("SparseMixedLogit.coef_table", trials=40)
def sparse(trial: Trial) -> Array:
    model = SparseMixedLogit({"b": "normal"}, n_lams=5, n_draws=64, random_state=0)
    return _null_pvalues(_fit(model, trial, panel=True))
