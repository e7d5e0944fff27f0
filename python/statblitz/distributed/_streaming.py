"""Hashed models, which visit random shares of the rows in turn, or the partitions in order."""

import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from statblitz._base.parameters import check_generator, draw_seed
from statblitz._input import take_rows
from statblitz._numerics.partitions import Shard
from statblitz.distributed import _shares
from statblitz.distributed._partitions import Partitions, shared, task

_CELL_BYTES = 12


def _classes(shard: Shard) -> Any:
    return np.unique(np.asarray(shard.y))


def _learn(model: Any, X: Any, y: Any, weights: Any, options: dict[str, Any]) -> Any:
    return copy.deepcopy(model).partial_fit(X, y, sample_weight=weights, **options)


def _learn_partition(model: Any, shard: Shard | None, options: dict[str, Any]) -> Any:
    return model if shard is None else _learn(model, shard.X, shard.y, shard.weights, options)


def _learn_share(model: Any, columns: list[Any], seed: int, options: dict[str, Any]) -> Any:
    order = np.random.default_rng(seed).permutation(columns[0].shape[0])
    X, y, *weights = (take_rows(part, order) for part in columns)
    return _learn(model, X, y, weights[0] if weights else None, options) if len(order) else model


def fit(model: Any, data: Partitions) -> Any:
    if model.solver == "dual":
        raise ValueError("solver='dual' needs all rows at once; use 'adagrad' or 'ftrl'.")
    n_passes, rng = model._check_parameters(), check_generator(copy.deepcopy(model.random_state))
    # Sparse rows are only copied, which a share allows for.
    row_bytes = 0 if data.is_sparse else _CELL_BYTES * data.width
    n_shares = _shares.Size.of(data).shares(row_bytes) if model.shuffle else 0
    if n_shares == 1:
        return _shares.fit_one_share(model, data, 1, 0, has_y=True)
    options = shared({"classes": data.reduce(_classes, np.union1d)} if is_classifier(model) else {})
    for turn in range(n_passes):
        parts = _shares.deal(data, n_shares, n_shares, draw_seed(rng)) if n_shares else data.shards
        for batch in _shares.batches(parts) if n_shares else [range(len(parts))]:
            state = shared(model)
            for k in batch:
                if n_shares:
                    state = task(_learn_share, state, parts[k], draw_seed(rng), options)
                else:
                    state = task(_learn_partition, state, parts[k], options)
            model = state.compute()
        if not model.__sklearn_is_fitted__():
            raise ValueError("X has no rows.")
        if turn == 0:
            first_pass = model._stages.copy()  # later ones meet rows that the model has seen
    model.n_iter_, model._stages = n_passes, first_pass
    return model
