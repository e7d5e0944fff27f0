"""The kernel tests on partitioned rows."""

import dask
import dask.array as da

from statblitz import distributed
from validation.entry import INDEPENDENT_ROWS, level


def parts(values):
    return da.from_array(values, (-(-len(values) // 2), *values.shape[1:]))


@level("distributed.hsic_test", 40, without=INDEPENDENT_ROWS)
def independence(trial):
    with dask.config.set(scheduler="synchronous"):
        X, y = trial.data.numbers.to_numpy(), trial.another().y
        return distributed.hsic_test(parts(X), parts(y), random_state=trial.rng).pvalue


@level("distributed.mmd_test", 40, without=INDEPENDENT_ROWS)
def two_samples(trial):
    sample = trial.another(len(trial.data) * 4 // 3)
    rows, cut = sample.numbers.assign(y=sample.y).to_numpy(), len(trial.data)
    with dask.config.set(scheduler="synchronous"):
        return distributed.mmd_test(parts(rows[:cut]), parts(rows[cut:]), random_state=trial.rng).pvalue
