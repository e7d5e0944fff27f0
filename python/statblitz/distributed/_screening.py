"""Feature screening. A score needs a whole column, so the workers trade rows for columns."""

from typing import Any

import numpy as np
from dask.base import compute

from statblitz._base.parameters import check_int
from statblitz._base.typing import FloatArray
from statblitz._numerics.partitions import Shard
from statblitz.distributed._partitions import Partitions, regroup, task
from statblitz.smoothing import FeatureScreening


def _cut(shard: Shard, n_blocks: int) -> list[tuple[Any, FloatArray]]:
    X, y = shard.matrix("csc"), shard.targets()[:, 0]
    return [(X[:, columns], y) for columns in np.array_split(np.arange(X.shape[1]), n_blocks)]


def _score(method: str, columns: list[Any]) -> FloatArray:
    return FeatureScreening(method).fit(*columns).scores_


def fit(model: FeatureScreening, data: Partitions) -> FeatureScreening:
    if check_int("n_rounds", model.n_rounds, 1) > 1 or data.is_weighted or not data.y_is_vector:
        raise ValueError("Distributed screening takes n_rounds=1, one column of y, and no sample_weight.")
    p, n = data.read_columns(model), sum(data.sizes)
    cut = data.map(_cut, n_blocks := min(p, len(data.shards)))
    blocks = [task(_score, model.method, regroup(cut, block)) for block in range(n_blocks)]
    model._keep_best(np.concatenate(compute(*blocks)), n)
    return model
