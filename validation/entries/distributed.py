"""The kernel tests and the causal forest on partitioned rows."""

from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd

from statblitz import distributed
from statblitz.causal import CausalForest
from statblitz.distributed import _causal
from validation.entries.causal import average_covers, effects, shift
from validation.entry import INDEPENDENT_ROWS, coverage, covers, level

FEW_CLUSTERS = {"clusters": "Each share needs two treated clusters, and there are five in all."}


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


def in_four_shares(model, trial):
    """Each has as many rows as the grid's samples."""
    data = trial.another(4 * len(trial.data))
    frame = dd.from_pandas(data.X.assign(y=data.respond(data.treated * shift(data)), w=data.treated), 1)
    with (
        dask.config.set(scheduler="synchronous"),
        mock.patch.object(_causal, "_count_shares", return_value=4),
    ):
        return distributed.fit(model.set_params(random_state=trial.seed), frame, "y", treatment="w")


@coverage("CausalForest.ate_ in four shares", 40, without=FEW_CLUSTERS)
def causal_average(trial):
    return average_covers(in_four_shares(CausalForest(200), trial), trial)


@coverage("CausalForest.predict_interval in four shares", 10, without=FEW_CLUSTERS, pointwise=True)
def causal_pointwise(trial):
    new = trial.another(300)
    return covers(in_four_shares(CausalForest(), trial).predict_interval(new.X), effects(new))
