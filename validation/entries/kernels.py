"""Tests of independence and of equal distributions."""

from statblitz import kernels
from validation.entry import INDEPENDENT_ROWS, level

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
