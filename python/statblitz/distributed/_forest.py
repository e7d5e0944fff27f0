"""Forests whose trees are grown in groups, on all rows if they fit in a worker, and merged."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from dask.base import compute
from sklearn.base import clone

from statblitz._base.idle import refuse_idle
from statblitz._base.parameters import check_generator, check_int, draw_seed
from statblitz._input import Encoded
from statblitz._runtime.memory import memory_limit
from statblitz.distributed import _shares
from statblitz.distributed._merge import merge_forests
from statblitz.distributed._partitions import Partitions, shared, task

#: Enough trees to repay a task's binning of the columns. It is fixed, so threads change no tree.
_TREES_IN_A_TASK = 8
_GROWING_BYTES, _LEAF_BYTES, _LEAST_ROWS = 100, 50, 100


def _grow(model: Any, n_trees: int, seed: int, columns: list[Any]) -> Any:
    forest = clone(model).set_params(n_estimators=n_trees, random_state=seed)
    return forest.fit(Encoded(columns[0], model._schema), *columns[1:])


def _leaves_per_row(model: Any, n_rows: int) -> float:
    """An upper bound. The forest itself checks these parameters."""
    leaves = [n_rows]
    if isinstance(model.min_samples_leaf, Integral):
        leaves.append(n_rows // max(1, int(model.min_samples_leaf)))
    if isinstance(model.max_depth, Integral):
        leaves.append(2 ** min(int(model.max_depth), 62))
    if isinstance(model.max_leaf_nodes, Integral):
        leaves.append(int(model.max_leaf_nodes))
    return min(leaves) / max(1, n_rows)


def fit(model: Any, data: Partitions) -> Any:
    n_trees, rng = check_int("n_estimators", model.n_estimators, 1), check_generator(model.random_state)
    if model.oob_score or model.oob_importance:
        raise ValueError(
            "A distributed forest has no oob_score or oob_importance. Score it on held-out rows."
        )
    refuse_idle(model, "a distributed fit", warm_start=False)
    data.read_columns(model, model.categorical_features)
    n_rows = sum(data.sizes)
    tree_bytes = _LEAF_BYTES * _leaves_per_row(model, n_rows)
    n_shares = max(
        _shares.Size.of(data).shares(_GROWING_BYTES + min(n_trees, _TREES_IN_A_TASK) * tree_bytes),
        math.ceil(
            2 * n_trees * n_rows * tree_bytes / memory_limit()
        ),  # the client holds and merges all trees
    )
    n_shares = max(1, min(n_shares, n_rows // _LEAST_ROWS))
    shares, common = _shares.deal(data, n_shares, min(n_shares, n_trees), draw_seed(rng)), shared(model)
    groups = [
        [
            task(_grow, common, len(trees), draw_seed(rng), share)
            for trees in np.array_split(own, math.ceil(len(own) / _TREES_IN_A_TASK))
        ]
        for share, own in zip(shares, np.array_split(np.arange(n_trees), len(shares)), strict=True)
    ]
    forests = [
        forest
        for batch in _shares.batches(shares)
        for forest in compute(*(group for share in batch for group in groups[share]))
    ]
    return merge_forests(forests).set_params(n_estimators=n_trees, random_state=model.random_state)
