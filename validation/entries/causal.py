"""Treatment effects, and the tests of causal discovery.

Under treatment the outcome's centre moves by a linear function of four columns, unless the entry is a test.
"""

import functools

import numpy as np
import pandas as pd

from statblitz import causal
from statblitz._input import read_table
from statblitz.causal._independence import table_test
from statblitz.linear import Ridge
from validation.entry import INDEPENDENT_ROWS, Trial, coverage, covers, level

UNEQUAL_SPREAD = {"uneven": "The treatment changes the spread, so the null is false."}
SHORT_CHAINS = {"n_chains": 1, "n_warmup": 250, "n_draws": 200, "thin": 2}


def shift(sample):
    return 0.5 + sample.latent[:, :4].sum(axis=1) / 4


def effects(sample):
    return sample.mean(shift(sample)) - sample.mean()


@functools.cache
def population(kind):
    return Trial(kind, 10**6).another(200_000)


def fitted(model, trial, with_effect=True, with_groups=True):
    data = trial.data
    y = data.respond(with_effect * data.treated * shift(data))
    groups = {"groups": data.groups} if with_groups else {}
    return model.set_params(random_state=trial.seed).fit(data.X, y, treatment=data.treated, **groups)


def average_covers(model, trial):
    return covers(model.ate_.conf_int(), effects(population(trial.kind)).mean())


def forest(trial, **options):
    return fitted(causal.CausalForest(200), trial, **options)


@coverage("TMLE: ate_, att_, means_, risk_ratio_", 60)
def tmle(trial):
    model, all_rows = fitted(causal.TMLE(), trial), population(trial.kind)
    means = all_rows.mean().mean(), all_rows.mean(shift(all_rows)).mean()
    pairs = [
        (model.ate_, means[1] - means[0]),
        (model.att_, np.average(effects(all_rows), weights=all_rows.propensity)),
        *zip(model.means_, means, strict=True),
        (model.risk_ratio_, means[1] / means[0]),
    ]
    return [covers(effect.conf_int(), truth) for effect, truth in pairs if effect]


@coverage("TMLE.estimates_: ipw, matching", 60)
def simpler_estimates(trial):
    """They rest on the propensity alone."""
    found = fitted(causal.TMLE(Ridge()), trial).estimates_
    return covers(
        [found[name].conf_int() for name in ("ipw", "matching")], effects(population(trial.kind)).mean()
    )


@coverage("DRLearner.ate_", 60)
def learner(trial):
    return average_covers(fitted(causal.DRLearner(Ridge()), trial), trial)


@coverage("CausalForest.ate_", 200)
def forest_average(trial):
    return average_covers(forest(trial), trial)


@coverage("CausalForest.predict_interval", 40, pointwise=True)
def forest_pointwise(trial):
    new = trial.another(300)
    return covers(fitted(causal.CausalForest(), trial).predict_interval(new.X), effects(new))


@level("CausalForest.calibration_test", 200)
def calibration(trial):
    return forest(trial, with_effect=False).calibration_test().pvalue[1]


@level("best_linear_projection", 100)
def projection(trial):
    return forest(trial, with_effect=False).best_linear_projection().pvalue


@coverage("marginal_effect", 100, pointwise=True)
def marginal(trial):
    return covers(forest(trial, with_effect=False).marginal_effect("a").conf_int(), 0)


@level("distributional_effect", 200, without=UNEQUAL_SPREAD)
def distributions(trial):
    return (
        forest(trial, with_effect=False).distributional_effect(n_resamples=99, random_state=trial.rng).pvalue
    )


@coverage("distributional_effect, quantile_stderrs", 100, without=UNEQUAL_SPREAD)
def quantile_effects(trial):
    found = forest(trial, with_effect=False).distributional_effect(n_resamples=99, random_state=trial.rng)
    return np.abs(found.quantile_effects) <= 1.96 * found.quantile_stderrs


@coverage("CausalTree.ate_", 200)
def tree_average(trial):
    return average_covers(fitted(causal.CausalTree(), trial), trial)


@coverage("CausalTree.effects_", 100)
def tree_subgroups(trial):
    tree, new = fitted(causal.CausalTree(min_samples_leaf=10), trial), trial.another(5000)
    subgroups = tree.apply(new.X)
    truths = [effects(new)[subgroups == k].mean() for k in range(len(tree.effects_))]
    return covers([effect.conf_int() for effect in tree.effects_], truths)


def bart(trial):
    binary = trial.kind == "rare"
    return causal.BARTClassifier(**SHORT_CHAINS) if binary else causal.BARTRegressor(k=2, **SHORT_CHAINS)


@coverage("CausalBART.ate_", 60, without=INDEPENDENT_ROWS)
def bart_average(trial):
    return average_covers(fitted(causal.CausalBART(bart(trial)), trial, with_groups=False), trial)


@coverage("CausalBART.predict_interval", 20, without=INDEPENDENT_ROWS, pointwise=True)
def bart_pointwise(trial):
    model, new = fitted(causal.CausalBART(bart(trial)), trial, with_groups=False), trial.another(100)
    return covers(model.predict_interval(new.X), effects(new))


@coverage("BART predict_interval", 20, without=INDEPENDENT_ROWS, pointwise=True)
def bart_mean(trial):
    model, new = bart(trial).set_params(k=None, random_state=trial.seed), trial.another(100)
    return covers(model.fit(trial.data.X, trial.data.y).predict_interval(new.X), new.mean())


@level("TreatmentEffectSubsetScan", 100, without=INDEPENDENT_ROWS | UNEQUAL_SPREAD)
def scan(trial):
    """On the columns that confound, and with rows enough to fill their profiles."""
    data = trial.another(5 * len(trial.data))
    X = data.X[[name for name in data.X if name in ("a", "b", "c", "d", "e", "sex")]]
    model = causal.TreatmentEffectSubsetScan(n_init=3, n_permutations=39, random_state=trial.seed)
    return model.fit(X, data.y, treatment=data.treated).pvalue_


def edge_test(name, prepare=lambda frame: frame):
    """Two outcomes are independent given the covariates, so the edge between them should go."""

    def run(trial):
        data = trial.data
        frame = prepare(data.X.assign(y=data.y, other=data.respond()))
        matrix, schema = read_table(frame, "data")
        test = table_test(matrix, schema.categories, list(frame), name, 0.05)[0]
        return test(np.roll(np.arange(frame.shape[1]), 2)[None])

    return run


def as_tables(frame):
    """The outcomes in six bins each, which leave most cells nearly empty; the second is shuffled."""
    bins = frame[["a", "y", "other"]].apply(lambda column: pd.cut(column, 6, labels=False))
    return bins.assign(other=bins.other.sample(frac=1, random_state=0).to_numpy())


level("pc_algorithm", without=INDEPENDENT_ROWS)(edge_test("auto"))
level("pc_algorithm, g-test")(edge_test("g-test", as_tables))
