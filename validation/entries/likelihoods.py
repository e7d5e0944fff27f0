"""Tables of likelihoods, and inference after selection.

Classes, counts and times are increasing functions of the grid's outcome, so the models are seldom exactly
right, and the counts are overdispersed. The column ``idle`` still has no effect, unless it sets the spread.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from statblitz.linear import GLM, CoxRegression, DebiasedLasso, KnockoffSelector, StabilitySelector
from validation.entries.linear import survey_weights, with_treatment
from validation.entry import INDEPENDENT_ROWS, Trial, coverage, covers, level, share_wrong
from validation.grid import Array

SPREAD = {"uneven": "`idle` sets the spread, and so the chance of a high outcome."}


def outcome(family: str, trial: Trial) -> Any:
    y = trial.data.y
    z = (y - y.mean()) / (y.std() or 1)
    is_rare = trial.kind == "rare"
    if family == "cox":
        times = np.exp(-z) * trial.rng.exponential(size=len(y)) ** 0.5
        return times, y if is_rare else times < trial.rng.exponential(3, len(y))
    if family == "multinomial":
        return y if is_rare else np.digitize(z, [-0.6, 0.4])
    if family == "binomial":
        return y if is_rare else z > 0.3
    return y if is_rare else trial.rng.poisson(2 * np.exp(0.7 * z.clip(-3, 3)))


def fitted(family: str, trial: Trial, X: pd.DataFrame, weights: Array | None = None, **options: Any) -> Any:
    model = CoxRegression(**options) if family == "cox" else GLM(family, **options)
    return model.fit(X, outcome(family, trial), weights, groups=trial.data.groups)


def null_terms(table: Any) -> Array:
    return table.pvalue[[term.endswith(("idle", "treated")) for term in table.terms]]


def register(family: str) -> None:
    name = "CoxRegression" if family == "cox" else f"GLM, {family}"

    def columns(trial: Trial) -> pd.DataFrame:
        # Under a model that is not right, a confounded treatment need not have the coefficient 0.
        X = with_treatment(trial)
        return X.drop(columns="treated") if trial.kind in ("overlap", "confounded") else X

    @level(f"{name}: coef_table", 300, SPREAD)
    def terms(trial: Trial) -> Array:
        return null_terms(fitted(family, trial, columns(trial)).coef_table())

    @level(f"{name}: wald_tests", 300)
    def factor(trial: Trial) -> Array:
        groups = np.arange(len(trial.data)) if trial.data.groups is None else trial.data.groups
        levels = trial.rng.choice(list("pqrs"), groups.max() + 1, p=[0.4, 0.3, 0.2, 0.1])[groups]
        return fitted(family, trial, trial.data.X.assign(level=levels)).wald_tests().pvalue[-1]

    if family == "binomial":

        @level(f"{name}: survey weights", 300, SPREAD)
        def weighted(trial: Trial) -> Array:
            return null_terms(fitted(family, trial, columns(trial), survey_weights(trial)).coef_table())

    if family in ("binomial", "cox"):

        @level(f"{name}: firth", 150, SPREAD)
        def firth(trial: Trial) -> Array:
            return null_terms(fitted(family, trial, columns(trial), firth=True).coef_table())


for family in "binomial", "multinomial", "poisson", "cox":
    register(family)


def shared_noise(trial: Trial) -> Array:
    """Uniform on each row, and dependent within a cluster."""
    data = trial.data
    own = trial.rng.random(len(data))
    if data.groups is None:
        return own
    return np.where(
        trial.rng.random(len(data)) < 0.5, own, trial.rng.random(data.groups.max() + 1)[data.groups]
    )


@coverage("GLM: predict_interval, marginal_effects", 150)
def means(trial: Trial) -> Array:
    """A logistic model that is right."""
    data = trial.data
    chances = expit(data.standard @ [0.8, 0.5, 0, 0] + 0.5 * data.treated - 3 * (trial.kind == "rare"))
    X = data.X.assign(arm=np.where(data.treated, "yes", "no"))
    truth, model = GLM("binomial").fit(X, chances), GLM("binomial")
    model.fit(X, shared_noise(trial) < chances, groups=data.groups)
    effects = covers(model.marginal_effects(X).conf_int(), truth.marginal_effects(X).estimate)
    return np.append(effects, covers(model.predict_interval(X[::30]), chances[::30]))


@coverage("CoxRegression.predict_interval", 150)
def risk_scores(trial: Trial) -> Array:
    """Proportional hazards, with the log risks measured from a row at the columns' means."""
    data = trial.data
    scores, X = data.standard @ [0.8, 0.5, 0, 0], data.X[["a", "b", "c", "idle"]]
    times = -np.log(shared_noise(trial)) / np.exp(scores)
    end, X = np.quantile(times, 0.04 if trial.kind == "rare" else 0.7), X - X.mean()
    model = CoxRegression().fit(X, (np.minimum(times, end), times <= end), groups=data.groups)
    return covers(model.predict_interval(X[::30]), scores[::30])


@coverage("GLM, poisson: predict_interval", 150)
def rates(trial: Trial) -> Array:
    """The means are right, and the counts overdispersed."""
    data = trial.data
    means = np.exp(data.standard @ [0.4, 0.25, 0, 0] - 3 * (trial.kind == "rare"))
    counts = trial.rng.poisson(-np.log(shared_noise(trial)) * means)
    model = GLM("poisson").fit(data.X, counts, groups=data.groups)
    return covers(model.predict_interval(data.X[::30]), means[::30])


def wide(trial: Trial, ratio: float) -> tuple[Array, Array]:
    """The columns, and ``ratio`` times as many more as rows, in chains whose neighbours correlate by 0.7.

    A chain starts from each of the first three columns. The second value marks the new columns.
    """
    data = trial.data
    count = int(ratio * len(data)) // 3
    chains = [data.standard[:, :3]]
    for _ in range(count):
        chains.append(0.7 * chains[-1] + 0.51**0.5 * trial.rng.normal(size=(len(data), 3)))
    X = np.hstack([data.numbers.to_numpy(), *chains[1:]])
    return X, np.arange(X.shape[1]) >= data.numbers.shape[1]


def register_debiased(family: str) -> None:
    def table(trial: Trial) -> tuple[Any, Array, Array]:
        X, is_new = wide(trial, 1.2)
        scales = trial.data.X[["a", "b"]].std(ddof=0).to_numpy()
        scores, truth = trial.data.standard[:, :2] @ [0.8, 0.5], np.zeros(X.shape[1])
        if family == "gaussian":
            unit, y = 1000 if trial.kind == "units" else 1, trial.data.y - trial.data.mean()
            y = y + unit * scores
        else:
            unit, y = 1, trial.rng.random(len(X)) < expit(scores - 3 * (trial.kind == "rare"))
        truth[:2] = unit * np.array([0.8, 0.5]) / scales
        return DebiasedLasso(family, n_jobs=1).fit(X, y).coef_table(), truth, is_new

    @coverage(f"DebiasedLasso, {family}: the true columns and their neighbours", 100, INDEPENDENT_ROWS)
    def intervals(trial: Trial) -> Array:
        found, truth, is_new = table(trial)
        return covers(found.conf_int(), truth)[[0, 1, *np.flatnonzero(is_new)[:2]]]

    @level(f"DebiasedLasso, {family}: fwer", 100, INDEPENDENT_ROWS)
    def family_wise(trial: Trial) -> float:
        found, truth, _ = table(trial)
        return np.nanmin(found.adjusted_pvalues()[truth == 0])

    @share_wrong(f"DebiasedLasso, {family}: fdr", 0.05, 100, INDEPENDENT_ROWS)
    def discoveries(trial: Trial) -> float:
        found, truth, _ = table(trial)
        return false_share(found.adjusted_pvalues("bh") <= 0.05, truth != 0)


for family in "gaussian", "binomial":
    register_debiased(family)


def false_share(selected: Array, is_real: Array) -> float:
    return (selected & ~is_real).sum() / max(1, selected.sum())


def planted(trial: Trial, ratio: float) -> tuple[Array, Array, Array]:
    """The grid's noise around the sum of up to 15 of the new columns; and which those are."""
    X, is_new = wide(trial, ratio)
    is_real = np.isin(
        np.arange(X.shape[1]), trial.rng.permutation(np.flatnonzero(is_new))[: min(15, len(X) // 8)]
    )
    noise = trial.another().y
    return X, 0.4 * X[:, is_real].sum(axis=1) + noise / (noise.std() or 1), is_real


for name, ratio in {"tall": 0.25, "wide": 1.05}.items():

    @share_wrong(f"KnockoffSelector(0.2), {name}", 0.2, 30, INDEPENDENT_ROWS)
    def knockoffs(trial: Trial, ratio: float = ratio) -> float:
        X, y, is_real = planted(trial, ratio)
        return false_share(
            KnockoffSelector(0.2, random_state=trial.rng, n_jobs=1).fit(X, y).support_, is_real
        )


@share_wrong("KnockoffSelector(0.2), 40 factors", 0.2, 30, INDEPENDENT_ROWS)
def factor_knockoffs(trial: Trial) -> float:
    """Chained columns are cut into two or four unequally common levels."""
    X, is_new = wide(trial, 42 / len(trial.data))
    codes = np.column_stack(
        [np.digitize(x, [0.3, 1, 1.6][: 1 + j % 2 * 2]) for j, x in enumerate(X.T[is_new][:40])]
    )
    is_real, noise = trial.rng.permutation(40) < 12, trial.another().y
    y = 0.6 * codes[:, is_real].sum(axis=1) + noise / (noise.std() or 1)
    frame = pd.DataFrame(np.char.add("level", codes.astype(str))).add_prefix("x")
    return false_share(
        KnockoffSelector(0.2, random_state=trial.rng, n_jobs=1).fit(frame, y).support_, is_real
    )


@share_wrong("StabilitySelector: false selections over their bound", 1.0, 20)
def stability(trial: Trial) -> float:
    X, y, is_real = planted(trial, 1.05)
    model = StabilitySelector(n_pairs=15, random_state=trial.rng, n_jobs=1).fit(
        X, y, groups=trial.data.groups
    )
    return (model.support_ & ~is_real).sum() / model.error_bound_
