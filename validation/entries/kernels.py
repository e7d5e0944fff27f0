"""Tests of independence and of equal distributions."""

import numpy as np
from scipy.signal import lfilter

from statblitz import kernels
from validation.entry import INDEPENDENT_ROWS, level, share_wrong

FEW = {"n_permutations": 99}


def rows(sample):
    return sample.X.assign(y=sample.y)


def register(name, options):
    @level(f"hsic_test{name}", without=INDEPENDENT_ROWS)
    def independence(trial):
        return kernels.hsic_test(trial.data.X, trial.another().y, random_state=trial.rng, **options).pvalue

    @level(f"mmd_test{name}", without=INDEPENDENT_ROWS)
    def two_samples(trial):
        other = trial.another(len(trial.data) // 3)
        return kernels.mmd_test(rows(trial.data), rows(other), random_state=trial.rng, **options).pvalue


# The default permutes up to a size, and then takes the other two methods.
register("", FEW)
register(", gamma", {"method": "gamma"})
register(", low-rank", {"method": "low-rank"})


@level("goodness_of_fit_test", 200, without=INDEPENDENT_ROWS)
def fit(trial):
    def draw(n, _):
        return rows(trial.another(n))

    return kernels.goodness_of_fit_test(rows(trial.data), draw, random_state=trial.rng, **FEW).pvalue


@level("conditional_hsic_test", 200, without=INDEPENDENT_ROWS)
def conditional(trial):
    return kernels.conditional_hsic_test(trial.data.y, trial.data.respond(), trial.data.X).pvalue


@level("conditional_hsic_test, given the largest column; NaN is no rejection", 25, without=INDEPENDENT_ROWS)
def intricate(trial):
    data, shift = trial.data, 3 * trial.data.latent.max(axis=1) - 3
    return np.nan_to_num(
        kernels.conditional_hsic_test(data.respond(shift), data.respond(shift), data.X).pvalue, nan=1
    )


def with_gaps(sample, rng):
    table = rows(sample)
    return table.mask(rng.random(table.shape) < np.resize([0, 0.2, 0.02], table.shape[1]))


@level("k_sample_test, with gaps", 200, without=INDEPENDENT_ROWS)
def several(trial):
    samples = [with_gaps(trial.another(len(trial.data) // k), trial.rng) for k in (2, 3, 5)]
    return kernels.k_sample_test(samples, random_state=trial.rng, **FEW).pvalue


def in_groups(sample, rng):
    """Its own clusters; or else the first half of its rows, each one to three times."""
    if sample.groups is not None:
        return np.arange(len(sample)), sample.groups
    places = np.arange(len(sample) // 2).repeat(rng.integers(1, 4, len(sample) // 2))
    return places, places


@level("hsic_test, groups", 200)
def related(trial):
    places, groups = in_groups(trial.data, trial.rng)
    X, y = trial.data.X.idle.to_numpy(), (trial.another() if trial.kind == "uneven" else trial.data).y
    return kernels.hsic_test(X[places], y[places], groups=groups, random_state=trial.rng, **FEW).pvalue


@level("mmd_test, groups", 200)
def related_samples(trial):
    other = trial.another()
    (a, first), (b, second) = (in_groups(sample, trial.rng) for sample in (trial.data, other))
    tables, groups = (rows(trial.data).iloc[a], rows(other).iloc[b]), (first, second + 1000)
    return kernels.mmd_test(*tables, groups=groups, random_state=trial.rng, **FEW).pvalue


@level("conditional_hsic_test, groups", 60)
def related_conditional(trial):
    data, (places, groups) = trial.data, in_groups(trial.data, trial.rng)
    tables = data.y[places], data.respond()[places], data.X.iloc[places]
    return kernels.conditional_hsic_test(*tables, groups=groups).pvalue


def as_series(sample, length):
    """Smoothed, so that rows ``length`` apart have a correlation of 0.02."""
    return lfilter([1], [1, -(0.02 ** (1 / length))], sample.y)[2 * length :]


@level("hsic_test and mmd_test, block_length", 200, without=INDEPENDENT_ROWS)
def series(trial):
    length = len(trial.data) // 20
    x, y = (as_series(sample, length) for sample in (trial.data, trial.another()))
    options = {"block_length": length, "random_state": trial.rng} | FEW
    return [test(x, y, **options).pvalue for test in (kernels.hsic_test, kernels.mmd_test)]


@level("DriftDetector.test", 200, without=INDEPENDENT_ROWS)
def drift(trial):
    detector = kernels.DriftDetector().fit(with_gaps(trial.data, trial.rng))
    return [detector.test(with_gaps(trial.another(len(trial.data) // k), trial.rng)).pvalue for k in (1, 8)]


@level("DriftDetector: the unchanged columns", 200, without=INDEPENDENT_ROWS)
def innocent(trial):
    new = rows(trial.another())
    result = kernels.DriftDetector().fit(rows(trial.data)).test(new.assign(y=new.y + new.y.std()))
    return result.pvalues[:-1].min()


@share_wrong("DriftDetector.watch(0.01)", 0.01, 12, INDEPENDENT_ROWS)
def stream(trial):
    detector = kernels.DriftDetector().fit(rows(trial.another(10 * len(trial.data))))
    batches = (rows(trial.another(len(trial.data) // 8)) for _ in range(24))
    return np.mean([result.alarm for result in detector.watch(batches, 0.01)])
