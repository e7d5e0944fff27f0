"""Doses, several arms, instruments and weights; effects on parts of the population; targeting and policies.

The effect is that of the entries in causal.py, and each design is derived from the grid's treatment.
"""

import functools

import numpy as np

from statblitz import causal
from statblitz.linear import LassoCV, LinearRegression, LogisticRegression
from validation.entries.causal import bart, effects, forest, population, shift
from validation.entry import INDEPENDENT_ROWS, coverage, covers, level

NOT_LINEAR = {"steps": "The Lasso cannot fit a jump that is in none of its columns."}
STEPS = np.array([-0.5, 0, 0.5])


def fit(model, trial, y, treatment, **more):
    model.set_params(random_state=trial.seed)
    return model.fit(trial.data.X, y, treatment=treatment, **{"groups": trial.data.groups} | more)


def dosed(model, trial):
    """The dose is the treatment plus one of three steps."""
    data = trial.data
    dose = data.treated + trial.rng.choice(STEPS, len(data))
    return fit(model, trial, data.respond(dose * shift(data)), dose)


def dose_moments(sample):
    """The covariance of outcome and dose given X, and the dose's variance."""
    doses = np.r_[STEPS, 1 + STEPS][:, None]
    chances = np.repeat([1 - sample.propensity, sample.propensity], 3, axis=0) / 3
    means = np.array([sample.mean(dose * shift(sample)) for dose in doses])
    offsets = doses - sample.propensity
    return np.sum(chances * offsets * means, axis=0), np.sum(chances * offsets**2, axis=0)


@functools.cache
def dose_effects(kind):
    """The average partial effect, and that weighted by the dose's variance."""
    covariance, variance = dose_moments(population(kind))
    return np.mean(covariance / variance), covariance.mean() / variance.mean()


@coverage("CausalForest of a dose: ate_, overlap", 100)
def dose_average(trial):
    model = dosed(causal.CausalForest(200), trial)
    found = model.ate_, model.average_effect(population="overlap")
    return covers([effect.conf_int() for effect in found], dose_effects(trial.kind))


@coverage("CausalForest of a dose: predict_interval", 20, pointwise=True)
def dose_pointwise(trial):
    new = trial.another(300)
    return covers(dosed(causal.CausalForest(), trial).predict_interval(new.X), np.divide(*dose_moments(new)))


def with_arms(model, trial):
    """Every other control, or cluster of them, gets a third arm, which has minus half of the effect."""
    data = trial.data
    units = np.arange(len(data)) if data.groups is None else data.groups
    third = np.isin(units, np.unique(units[~data.treated])[::2])
    return fit(model, trial, data.respond((data.treated - third / 2) * shift(data)), data.treated + 2 * third)


def arm_effects(sample):
    return np.column_stack([effects(sample), sample.mean(-shift(sample) / 2) - sample.mean()])


@functools.cache
def contrasts(kind):
    return arm_effects(population(kind)).mean(axis=0)


@coverage("CausalForest of three arms: ate_", 100)
def arms_average(trial):
    return covers(with_arms(causal.CausalForest(200), trial).ate_.conf_int(), contrasts(trial.kind))


@coverage("CausalForest of three arms: predict_interval", 20, pointwise=True)
def arms_pointwise(trial):
    new = trial.another(300)
    return covers(with_arms(causal.CausalForest(), trial).predict_interval(new.X), arm_effects(new))


def jumps(sample):
    return np.sum(sample.latent[:, :3] > 0, axis=1) - 1.0


@coverage("CausalForest.predict_interval, jumps in three columns", 12, pointwise=True)
def jumping_effect(trial):
    data, new = trial.data, trial.another(300)
    model = fit(causal.CausalForest(), trial, data.respond(data.treated * jumps(data)), data.treated)
    return covers(model.predict_interval(new.X), new.mean(jumps(new)) - new.mean())


@coverage("TMLE of three arms: ate_, att_", 40)
def arms_tmle(trial):
    model, rows = with_arms(causal.TMLE(), trial), population(trial.kind)
    shares = np.column_stack([rows.propensity, 1 - rows.propensity])
    on_own = np.average(arm_effects(rows), axis=0, weights=shares)
    return covers([model.ate_.conf_int(), model.att_.conf_int()], [contrasts(trial.kind), on_own])


@coverage("CausalForest.oob_interval", 20, pointwise=True)
def out_of_bag(trial):
    data = trial.data
    model = fit(causal.CausalForest(), trial, data.respond(data.treated * shift(data)), data.treated)
    return covers(model.oob_interval(), effects(data))


@functools.cache
def partial_effects(kind):
    rows = population(kind)
    tilts = (
        rows.propensity,
        1 - rows.propensity,
        rows.propensity * (1 - rows.propensity),
        rows.latent[:, 1] > 0,
    )
    return [np.average(effects(rows), weights=tilt) for tilt in tilts]


@coverage("average_effect: treated, control, overlap, subgroup", 100)
def parts(trial):
    model = forest(trial)
    found = [model.average_effect(population=name) for name in ("treated", "control", "overlap")]
    found.append(model.average_effect(trial.data.latent[:, 1] > 0))
    return covers([effect.conf_int() for effect in found], partial_effects(trial.kind))


@coverage("CausalForest.ate_, half of the propensities truncated", 40, without=INDEPENDENT_ROWS)
def extrapolated(trial):
    data = trial.data
    treated = trial.rng.logistic(size=len(data)) < 5 * data.latent[:, 0]
    model = fit(causal.CausalForest(200), trial, data.respond(treated * shift(data)), treated)
    return covers(model.ate_.conf_int(), contrasts(trial.kind)[0])


def sampling_weights(sample):
    return 1 + 3 * (sample.latent[:, 0] > 0) + (sample.latent[:, 2] > 1)


def weighted(model, trial, **more):
    data = trial.data
    y, weights = data.respond(data.treated * shift(data)), sampling_weights(data)
    return model.set_params(random_state=trial.seed).fit(
        data.X, y, treatment=data.treated, sample_weight=weights, **more
    )


@functools.cache
def weighted_effect(kind):
    return np.average(effects(population(kind)), weights=sampling_weights(population(kind)))


@coverage("sample_weight: CausalForest.ate_", 150)
def weighted_average(trial):
    model = weighted(causal.CausalForest(200), trial, groups=trial.data.groups)
    return covers(model.ate_.conf_int(), weighted_effect(trial.kind))


@coverage("sample_weight: TMLE.ate_", 30)
def weighted_tmle(trial):
    model = weighted(causal.TMLE(cv=3), trial, groups=trial.data.groups)
    return covers(model.ate_.conf_int(), weighted_effect(trial.kind))


@coverage("sample_weight: CausalForest.predict_interval", 20, pointwise=True)
def weighted_pointwise(trial):
    new = trial.another(300)
    model = weighted(causal.CausalForest(), trial, groups=trial.data.groups)
    return covers(model.predict_interval(new.X), effects(new))


@coverage("sample_weight: CausalBART.ate_", 30, without=INDEPENDENT_ROWS)
def weighted_bart(trial):
    model = causal.CausalBART(bart(trial), LogisticRegression())
    return covers(weighted(model, trial).ate_.conf_int(), weighted_effect(trial.kind))


def encouraged(model, trial, compliers=0.7):
    """The grid's treatment is the instrument. Always-takers do better, whatever the treatment does."""
    data = trial.data
    draws = trial.rng.random(len(data))
    always, never = draws > (1 + compliers) / 2, draws < (1 - compliers) / 2
    taken = always | (data.treated & ~never)
    y = data.respond(taken * shift(data) + (1.0 * always - never) / 2)
    return fit(model, trial, y, taken, instrument=data.treated)


@coverage("InstrumentalForest: ate_, compliers, first_stage_", 100)
def instrumental_average(trial):
    model, truth = encouraged(causal.InstrumentalForest(200), trial), contrasts(trial.kind)[0]
    found = model.ate_, model.average_effect(population="compliers"), model.first_stage_
    return covers([effect.conf_int() for effect in found], [truth, truth, 0.7])


@coverage("InstrumentalForest.predict_interval", 20, pointwise=True)
def instrumental_pointwise(trial):
    new = trial.another(300)
    return covers(encouraged(causal.InstrumentalForest(), trial).predict_interval(new.X), effects(new))


@coverage("InstrumentalForest.oob_interval", 20, pointwise=True)
def instrumental_out_of_bag(trial):
    return covers(encouraged(causal.InstrumentalForest(), trial).oob_interval(), effects(trial.data))


@coverage("InstrumentalForest, weak: ate_, compliers", 60)
def weak_instrument(trial):
    """The first-stage F is about 15, and the hidden cause far outweighs the noise."""
    data = trial.data
    hidden = trial.rng.normal(size=len(data))
    dose = hidden + data.treated * 8 / len(data) ** 0.5
    y = dose + 3 * hidden + data.y / data.y.std()
    model = fit(causal.InstrumentalForest(200), trial, y, dose, instrument=data.treated)
    return covers([model.ate_.conf_int(), model.average_effect(population="compliers").conf_int()], 1)


@coverage("InstrumentalForest, weak: marginal_effect, gain, PolicyTree.value_", 40)
def weak_decisions(trial):
    """The first-stage F is about 15, and the hidden cause far outweighs the noise."""
    data = trial.data
    hidden = trial.rng.normal(size=len(data))
    taken = hidden + data.treated * 10 / len(data) ** 0.5 > 0
    y = taken + 4 * (hidden > 0) + data.y / (data.y.std() or 1) / 2
    model = fit(causal.InstrumentalForest(100), trial, y, taken, instrument=data.treated)
    tree = causal.PolicyTree(1, random_state=trial.seed).fit(data.X, scores=model)
    limits = [
        model.marginal_effect("b", [data.X.b.median()]).conf_int()[0],
        model.targeting_curve("b", shares=0.8).conf_int(curve="qini")[0],
        tree.value_.conf_int(),
    ]
    return covers(limits, [1, 0.8, tree.predict(trial.another(2000).X).mean()])


@coverage("PartiallyLinearDML.ate_", 100)
def partially_linear(trial):
    return covers(dosed(causal.PartiallyLinearDML(), trial).ate_.conf_int(), dose_effects(trial.kind)[1])


@coverage("PartiallyLinearDML.ate_, Lasso with 400 more columns", 40, without=NOT_LINEAR)
def high_dimensional(trial):
    data = trial.data
    numbers = (data.numbers - data.numbers.mean()) / data.numbers.std()
    X = np.column_stack([numbers, trial.rng.normal(size=(len(data), 400))])
    dose, lasso = data.treated + trial.rng.choice(STEPS, len(data)), LassoCV(eps=0.03, alphas=15, cv=3)
    model = causal.PartiallyLinearDML(lasso, lasso, random_state=trial.seed)
    model.fit(X, data.respond(dose * shift(data)), treatment=dose, groups=data.groups)
    return covers(model.ate_.conf_int(), dose_effects(trial.kind)[1])


@coverage("PartiallyLinearDML.ate_, Lasso with ten confounders among 400", 40, without=NOT_LINEAR)
def many_confounders(trial):
    """With 150 rows, which are barely enough for the Lasso."""
    data = trial.another(150)
    numbers, more = data.numbers.to_numpy(), trial.rng.normal(size=(len(data), 400))
    X, common = (
        np.column_stack([(numbers - numbers.mean(0)) / numbers.std(0), more]),
        more[:, :10].sum(axis=1) / 2,
    )
    dose, lasso = common + data.treated + trial.rng.normal(size=len(data)), LassoCV(eps=0.03, alphas=15, cv=3)
    model = causal.PartiallyLinearDML(lasso, lasso, random_state=trial.seed)
    model.fit(X, dose + common + data.y / data.y.std(), treatment=dose, groups=data.groups)
    return covers(model.ate_.conf_int(), 1)


@functools.cache
def bias_bounds(kind):
    """Under a confounder with both shares at a tenth."""
    rows, rng, slope = population(kind), np.random.default_rng(0), dose_effects(kind)[1]
    dose = (rng.random(len(rows)) < rows.propensity) + rng.choice(STEPS, len(rows))
    arms = (1 - rows.propensity, STEPS), (rows.propensity, 1 + STEPS)
    expected = sum(chance * rows.mean(each * shift(rows)) / 3 for chance, doses in arms for each in doses)
    left = rows.respond(dose * shift(rows)) - expected - slope * (dose - rows.propensity)
    return slope + np.array([-1, 1]) * np.sqrt(0.01 / 0.9 * left.var() / np.var(dose - rows.propensity))


@coverage("sensitivity: limits", 100)
def sensitivity(trial):
    limits = dosed(causal.PartiallyLinearDML(), trial).sensitivity(strength=(0.1, 0.1)).limits[1]
    return covers(limits, bias_bounds(trial.kind)).min()


@coverage("sensitivity: a confounder as strong as the benchmark", 60)
def benchmark(trial):
    """The effect then lies on the bound."""
    data = trial.data
    seen, hidden = 0.7 * trial.rng.normal(size=(2, len(data)))
    dose = seen + hidden + trial.rng.normal(size=len(data))
    y = dose + seen + hidden + data.y / (data.y.std() or 1)
    model = causal.PartiallyLinearDML(LinearRegression(), LinearRegression(), random_state=trial.seed)
    model.fit(data.X.assign(seen=seen), y, treatment=dose, groups=data.groups)
    return covers(model.sensitivity("seen", random_state=trial.seed).limits[1], 1)


@functools.cache
def true_targeting(kind):
    """By the first column: the AUTOC, the Qini coefficient, and both curves at the shares 0.2 and 0.5."""
    rows = population(kind)
    blocks = np.unique(-rows.latent[:, 0], return_inverse=True)[1]
    ranked = np.repeat(np.bincount(blocks, effects(rows)) / np.bincount(blocks), np.bincount(blocks))
    shares = np.arange(1, len(rows) + 1) / len(rows)
    gain = ranked.cumsum() / len(rows)
    toc, places = gain / shares - ranked.mean(), [len(rows) // 5, len(rows) // 2]
    return [toc.mean(), np.mean(shares * toc)], np.r_[toc[places], gain[places]]


@coverage("targeting_curve: autoc, qini", 100)
def areas(trial):
    curve = forest(trial).targeting_curve(trial.data.latent[:, 0], shares=1)
    return covers([curve.autoc.conf_int(), curve.qini.conf_int()], true_targeting(trial.kind)[0])


@coverage("targeting_curve: toc, gain", 60, pointwise=True)
def curves(trial):
    curve = forest(trial).targeting_curve(trial.data.latent[:, 0], shares=[0.2, 0.5])
    return covers(np.r_[curve.conf_int(), curve.conf_int(curve="qini")], true_targeting(trial.kind)[1])


@level("targeting_curve, learnt priorities", 100)
def learnt_priorities(trial):
    curve = forest(trial, with_effect=False).targeting_curve(shares=1, random_state=trial.seed)
    return [curve.autoc.pvalue, curve.qini.pvalue]


@coverage("PolicyTree: value_, advantage_, effects_", 100)
def policy(trial):
    model, new = forest(trial), trial.another(5000)
    cost = float(contrasts(trial.kind)[0])
    tree = causal.PolicyTree(costs=cost, random_state=trial.seed).fit(trial.data.X, scores=model)
    net, leaves, treats = effects(new) - cost, tree.apply(new.X), tree.predict(new.X)
    truths = [np.mean(treats * net), np.mean((treats - tree.best_single_arm_) * net)]
    truths += [(2 * arm - 1) * net[leaves == k].mean() for k, arm in enumerate(tree.actions_)]
    return covers([effect.conf_int() for effect in (tree.value_, tree.advantage_, *tree.effects_)], truths)
