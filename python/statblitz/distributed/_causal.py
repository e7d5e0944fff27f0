"""Causal forests. Each share of the rows gets a whole fit, with its own models of outcome and treatment.

The shares are independent, so the errors of their average effects add in squares.
"""

import copy
import math
from typing import Any, NamedTuple

import numpy as np
from dask.base import compute
from sklearn.base import clone

from statblitz._base.parameters import check_generator, check_int, draw_seed
from statblitz._base.typing import FloatArray
from statblitz._base.warnings import warn
from statblitz._runtime.memory import memory_limit
from statblitz._storage.training_data import state_without_data
from statblitz.causal import CausalForest, Contrasts, Effect, PositivityWarning
from statblitz.distributed import _shares
from statblitz.distributed._merged_causal_forest import MergedCausalForest
from statblitz.distributed._partitions import Partitions, shared, task

#: For each row, for each of its cells, and for each row and tree.
_ROW_BYTES, _CELL_BYTES, _TREE_BYTES = 600, 16, 4
#: With fewer, a share's out-of-bag effects and the variances of its intervals would be mostly noise.
_LEAST_TREES = 100
_TOLERATED_TRUNCATION = 0.05


class _Share(NamedTuple):
    """What comes back from a share."""

    weight: float
    arms: tuple[Any, ...]
    effects: list[Effect]
    truncation: float
    truncated_share: float
    importances: FloatArray
    forest: CausalForest | None


def _without_rows(forest: CausalForest) -> CausalForest:
    small = CausalForest()
    small.__setstate__(state_without_data(forest))
    del small.scores_, small.propensity_, small.oob_prediction_
    return small


def _fit_share(
    model: CausalForest, seed: int, columns: list[Any], names: list[str], control: Any, keeps_forest: bool
) -> _Share:
    inputs = dict(zip(names, columns, strict=True))
    try:
        forest = clone(model).set_params(random_state=seed).fit(**inputs, control=control)
    except ValueError as error:
        error.add_note("In one share of the rows. Workers with more memory for each thread take larger ones.")
        raise
    return _Share(
        float(np.sum(inputs["sample_weight"])) if "sample_weight" in inputs else len(columns[0]),
        forest.arms_,
        list(forest.ate_) if isinstance(forest.ate_, Contrasts) else [forest.ate_],
        forest.truncation_,
        forest.truncated_share_,
        forest.feature_importances_,
        _without_rows(forest) if keeps_forest else None,
    )


def _pooled(effects: tuple[Effect, ...], shares: FloatArray) -> Effect:
    """With Satterthwaite's degrees of freedom."""
    estimates, errors, dfs = np.transpose([(each.estimate, each.stderr, each.df) for each in effects])
    stderr = math.hypot(*shares * errors)
    df = 1 / np.sum((shares * errors / stderr) ** 4 / dfs) if stderr else dfs.sum()
    return Effect(float(shares @ estimates), stderr, float(df))


def _merge(model: CausalForest, data: Partitions, parts: list[_Share]) -> MergedCausalForest:
    weights, arms, effects, truncations, truncated, importances, forests = zip(*parts, strict=True)
    if len(kinds := set(arms)) > 1:
        first, second = (list(kind) or "a dose" for kind in sorted(kinds, key=len)[:: len(kinds) - 1])
        raise ValueError(
            f"One share of the rows has the treatments {first}, and another {second}. Drop or merge the rare "
            'arms, or if they are amounts pass treatment_type="dose".'
        )
    merged, shares = MergedCausalForest(**model.get_params(deep=False)), np.divide(weights, sum(weights))
    copy.copy(data).read_columns(merged)
    pooled = tuple(_pooled(own, shares) for own in zip(*effects, strict=True))
    merged.arms_, merged.feature_importances_ = arms[0], shares @ importances
    merged.ate_ = pooled[0] if len(pooled) == 1 else Contrasts(arms[0][0], arms[0][1:], pooled)
    merged.truncation_, merged.truncated_share_ = max(truncations), float(shares @ truncated)
    merged._forests = [forest for forest in forests if forest is not None]
    merged._shares = shares[: len(merged._forests)] / shares[: len(merged._forests)].sum()
    return merged


def _plan(data: Partitions, n_trees: int) -> tuple[int, int]:
    """The fewest shares that fit in a worker, and whose trees fit in the client; and the trees of each."""
    size, n_shares = _shares.Size.of(data), 1
    while True:
        own = min(n_trees, max(_LEAST_TREES, math.ceil(n_trees / n_shares)))
        work = _ROW_BYTES + _CELL_BYTES * data.width + _TREE_BYTES * own
        if n_shares >= max(size.shares(work), _TREE_BYTES * n_trees * size.n_rows / memory_limit()):
            return n_shares, own
        n_shares += 1


def fit(model: CausalForest, data: Partitions, control: Any = None) -> CausalForest:
    n_trees = check_int("n_estimators", model.n_estimators, 1)
    n_shares, own_trees = _plan(data, n_trees)
    if n_shares == 1:
        model = _shares.fit_one_share(model, data, 1, 0, has_y=True, control=control)
    else:
        rng, names = check_generator(model.random_state), _shares.input_names(data, has_y=True)
        shares = _shares.deal(data, n_shares, n_shares, draw_seed(rng))
        common = shared(clone(model).set_params(n_estimators=own_trees))
        fits = [
            task(_fit_share, common, draw_seed(rng), share, names, control, k * own_trees < n_trees)
            for k, share in enumerate(shares)
        ]
        parts = [part for batch in _shares.batches(shares) for part in compute(*(fits[k] for k in batch))]
        model = _merge(model, data, parts)
    # A worker's own warning stays in its log.
    if _shares.current_client() and model.arms_ and model.truncated_share_ > _TOLERATED_TRUNCATION:
        warn(
            f"Positivity is in doubt: {model.truncated_share_:.1%} of the propensities were truncated. "
            "Restrict the data to where the arms overlap.",
            PositivityWarning,
        )
    return model
