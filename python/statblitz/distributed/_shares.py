"""Random shares of the rows, as large as a worker can hold. They do not depend on the partitioning."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import dask
import numpy as np
import pandas as pd
import scipy.sparse as sp
from dask.system import CPU_COUNT
from sklearn.base import clone

from statblitz._input import take_rows
from statblitz._numerics.partitions import Shard, add
from statblitz._runtime.memory import memory_limit
from statblitz.distributed._partitions import Partitions, regroup, shared, task

#: The copies of a share that a task holds: the pieces, their stack, and what the estimator makes of that.
_COPIES = 4
#: What a worker holds once it has imported Dask, pandas, scikit-learn and this library.
_IDLE_BYTES = 250e6


def current_client() -> Any:
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if hasattr(client, "scheduler_info") else None


def task_memory() -> float:
    """The bytes that one task may use, on the worker with the least for each thread."""
    if (client := current_client()) is None:
        return memory_limit() / (dask.config.get("num_workers", None) or CPU_COUNT) / 2
    workers = client.run_on_scheduler(
        lambda dask_scheduler: [(w.memory_limit, w.nthreads) for w in dask_scheduler.workers.values()]
    )
    limits = [(limit or memory_limit(), threads) for limit, threads in workers or [(0, CPU_COUNT)]]
    return float(min(max(limit - _IDLE_BYTES, limit / 4) / threads for limit, threads in limits)) / 2


def _size(shard: Shard) -> tuple[int, int]:
    def n_bytes(block: Any) -> int:
        if hasattr(block, "memory_usage"):
            return int(np.sum(block.memory_usage(index=False, deep=True)))
        return int(16 * block.nnz if sp.issparse(block) else block.nbytes)

    return shard.X.shape[0], sum(n_bytes(block) for block in shard.blocks)


class Size(NamedTuple):
    n_rows: int
    n_bytes: int
    task_bytes: float

    @classmethod
    def of(cls, data: Partitions) -> Self:
        n_rows, n_bytes = data.reduce(_size, add)
        return cls(n_rows, n_bytes, task_memory())

    def shares(self, work_per_row: float) -> int:
        """The fewest that fit, if a task needs ``work_per_row`` bytes beside the rows themselves."""
        return math.ceil((_COPIES * self.n_bytes + work_per_row * self.n_rows) / self.task_bytes)


def _lots(shard: Shard, starts: Any, seed: int) -> Any:
    """A random number for each row: a hash of its group, or else the draw at its place in one stream."""
    if (groups := shard.others.get("groups")) is None:
        return np.random.PCG64(seed).advance(int(starts[shard.number])).random_raw(shard.X.shape[0])
    labels = np.asarray(groups)
    if labels.ndim != 1:
        raise ValueError(f"groups must be one column, got shape {labels.shape}.")
    # A label may be a whole number in one partition and a float in another.
    labels = labels.astype(float) + 0.0 if labels.dtype.kind in "biuf" else labels.astype(str).astype(object)
    return pd.util.hash_array(pd.util.hash_array(labels) ^ np.uint64(seed))


def _deal(shard: Shard, starts: Any, n_shares: int, n_used: int, seed: int) -> list[Any]:
    shares = _lots(shard, starts, seed) % np.uint64(n_shares)
    order = np.argsort(shares, kind="stable")
    hands = np.split(order, np.searchsorted(shares[order], np.arange(1, n_used + 1)))[:n_used]
    return [[take_rows(part, hand) for part in shard.blocks] for hand in hands]


def _whole(shard: Shard) -> list[Any]:
    return [shard.blocks]


def deal(data: Partitions, n_shares: int, n_used: int, seed: int) -> list[Any]:
    """The first ``n_used`` shares, each a lazy list of the inputs, with the rows in their order."""
    if n_shares == 1:
        return [regroup(data.map(_whole), 0)]
    dealt = data.map(_deal, np.cumsum([0, *data.sizes]), n_shares, n_used, seed)
    return [regroup(dealt, share) for share in range(n_used)]


def batches(shares: list[Any]) -> Iterator[range]:
    """The shares to compute in one graph. A cluster spills those that wait to its disks. A local scheduler
    cannot, so it reads the data again for each share."""
    step = len(shares) if current_client() else 1
    return (range(start, start + step) for start in range(0, len(shares), step))


def input_names(data: Partitions, has_y: bool) -> list[str]:
    """The arguments of ``fit`` that a share lists."""
    return ["X", *["y"] * has_y, *["sample_weight"] * data.is_weighted, *data.other_names]


def _fit(model: Any, columns: list[Any], names: list[str], options: dict[str, Any]) -> Any:
    return clone(model).fit(**dict(zip(names, columns, strict=True)), **options)


def fit_one_share(
    model: Any, data: Partitions, n_shares: int, seed: int, has_y: bool = False, **options: Any
) -> Any:
    """An ordinary fit on a worker, to the first of so many shares."""
    share = deal(data, n_shares, 1, seed)[0]
    return task(_fit, shared(model), share, input_names(data, has_y), options).compute()
