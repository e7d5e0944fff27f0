"""Causal forests. Each share of the rows gets a whole fit, with its own models of outcome and treatment.

The errors of the shares' average effects add in squares, but the bias that those models leave does not fall
with the number of shares. So the shares are fitted in waves that double, and each wave first takes from its
outcomes what the earlier ones predict. That boosts the outcome's model, and a function of the covariates
changes no effect.
"""

import copy
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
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
from statblitz.forest import RandomForestRegressor

#: For each row, for each of its cells, and for each row and tree.
_ROW_BYTES, _CELL_BYTES, _TREE_BYTES = 600, 72, 4
#: So many shares divide the trees, unless each would have too few for the variances of its intervals.
_MOST_FORESTS, _LEAST_TREES = 8, 100
#: A wave's step of boosting: its trees, the most shares that grow them, and the rows of a leaf.
_STEP_TREES, _STEP_SHARES, _STEP_LEAF = 32, 8, 20
_TOLERATED_TRUNCATION = 0.05

Step = list[RandomForestRegressor]


class _Job(NamedTuple):
    seed: int
    n_trees: int
    #: Otherwise its trees serve only its average effect.
    is_kept: bool
    step_trees: int


class _Share(NamedTuple):
    """What comes back from a share."""

    weight: float
    arms: tuple[Any, ...]
    effects: list[Effect]
    truncation: float
    truncated_share: float
    importances: FloatArray
    forest: CausalForest | None
    step: RandomForestRegressor | None


def _without_rows(forest: CausalForest) -> CausalForest:
    small = CausalForest()
    small.__setstate__(state_without_data(forest))
    del small.scores_, small.propensity_, small.oob_prediction_
    return small


def _numbers(y: Any) -> FloatArray:
    return pd.DataFrame(y).to_numpy(float, na_value=np.nan)[:, 0]


def _fit_share(columns: list[Any], job: _Job, common: tuple[Any, ...]) -> _Share:
    model, names, control, steps = common
    inputs, step = dict(zip(names, columns, strict=True)), None
    X, weights = inputs["X"], inputs.get("sample_weight")
    if steps:
        predicted = sum(np.mean([part.predict(X) for part in parts], axis=0) for parts in steps)
        inputs["y"] = _numbers(inputs["y"]) - predicted
    forest = clone(model).set_params(n_estimators=job.n_trees, random_state=job.seed)
    try:
        forest.fit(**inputs, control=control)
    except ValueError as error:
        error.add_note("In one share of the rows. Workers with more memory for each thread take larger ones.")
        raise
    if job.step_trees:
        step = RandomForestRegressor(
            job.step_trees, min_samples_leaf=_STEP_LEAF, max_features=0.5, random_state=job.seed
        ).fit(X, np.nan_to_num(_numbers(inputs["y"])), weights)  # a row of no weight may have no outcome
    return _Share(
        len(X) if weights is None else float(_numbers(weights).sum()),
        forest.arms_,
        list(forest.ate_) if isinstance(forest.ate_, Contrasts) else [forest.ate_],
        forest.truncation_,
        forest.truncated_share_,
        forest.feature_importances_,
        _without_rows(forest) if job.is_kept else None,
        step,
    )


def _waves(n_shares: int) -> Iterator[range]:
    wave = range(1)
    while wave:
        yield wave
        wave = range(wave.stop, min(2 * wave.stop, n_shares))


def _division(n_trees: int, n_shares: int) -> tuple[int, int]:
    """How many shares' forests are kept, and the trees of each."""
    n_kept = max(1, min(n_shares, _MOST_FORESTS, n_trees // _LEAST_TREES))
    return n_kept, math.ceil(n_trees / n_kept)


def _count_shares(data: Partitions, n_trees: int) -> int:
    """The fewest that fit in a worker, and whose trees fit in the client."""
    size = _shares.Size.of(data)
    n_shares = max(1, math.ceil(_TREE_BYTES * n_trees * size.n_rows / memory_limit()))
    row_bytes = _ROW_BYTES + _CELL_BYTES * data.width
    while n_shares < size.shares(row_bytes + _TREE_BYTES * _division(n_trees, n_shares)[1]):
        n_shares += 1
    return n_shares


def _fit_shares(model: CausalForest, data: Partitions, n_shares: int, control: Any) -> list[_Share]:
    rng, names = check_generator(model.random_state), _shares.input_names(data, has_y=True)
    shares = _shares.deal(data, n_shares, n_shares, draw_seed(rng))
    n_kept, own_trees = _division(model.n_estimators, n_shares)
    found: list[_Share] = []
    steps: list[Step] = []
    for wave in _waves(n_shares):
        is_boosted = model.outcome_model is None and data.width and wave.stop < n_shares
        growers, fits = wave[:_STEP_SHARES] if is_boosted else (), []
        common = shared((model, names, control, steps.copy()))
        for k in wave:
            is_kept = k >= n_shares - n_kept  # the last have the best model of the outcome
            n_trees = own_trees if is_kept else min(own_trees, _LEAST_TREES)
            job = _Job(draw_seed(rng), n_trees, is_kept, _STEP_TREES // len(growers) if k in growers else 0)
            fits.append(task(_fit_share, shares[k], shared(job), common))
        found += [share for batch in _shares.batches(fits) for share in compute(*(fits[k] for k in batch))]
        if model.truncation == "auto" and found[0].arms:
            # The bias of truncation adds up too, so the bound falls as it would for all the rows.
            model = clone(model).set_params(truncation=found[0].truncation / math.sqrt(n_shares))
        if growers:
            steps.append([share.step for share in found[wave.start :] if share.step is not None])
    return found


def _pooled(effects: tuple[Effect, ...], shares: FloatArray) -> Effect:
    """With Satterthwaite's degrees of freedom."""
    estimates, errors, dfs = np.transpose([(each.estimate, each.stderr, each.df) for each in effects])
    stderr = math.hypot(*shares * errors)
    df = 1 / np.sum((shares * errors / stderr) ** 4 / dfs) if stderr else dfs.sum()
    return Effect(float(shares @ estimates), stderr, float(df))


def _merge(model: CausalForest, data: Partitions, parts: list[_Share]) -> MergedCausalForest:
    weights, arms, effects, truncations, truncated, importances, forests, _ = zip(*parts, strict=True)
    if len(kinds := dict.fromkeys(arms)) > 1:
        found = " and as ".join(f"the arms {list(kind)}" if kind else "a dose" for kind in list(kinds)[:2])
        raise ValueError(
            f"The shares of the rows read the treatment as {found}. Drop or merge the rare arms, or if they "
            'are amounts pass treatment_type="dose".'
        )
    merged, shares = MergedCausalForest(**model.get_params(deep=False)), np.divide(weights, sum(weights))
    copy.copy(data).read_columns(merged)
    pooled = tuple(_pooled(own, shares) for own in zip(*effects, strict=True))
    merged.arms_, merged.feature_importances_ = arms[0], shares @ importances
    merged.ate_ = pooled[0] if len(pooled) == 1 else Contrasts(arms[0][0], arms[0][1:], pooled)
    merged.truncation_, merged.truncated_share_ = truncations[-1], float(shares @ truncated)
    merged._forests = [forest for forest in forests if forest is not None]
    return merged


def fit(model: CausalForest, data: Partitions, control: Any = None) -> CausalForest:
    if (n_shares := _count_shares(data, check_int("n_estimators", model.n_estimators, 1))) == 1:
        model = _shares.fit_one_share(model, data, 1, 0, has_y=True, control=control)
    else:
        model = _merge(model, data, _fit_shares(model, data, n_shares, control))
    # A worker's own warning stays in its log.
    if _shares.current_client() and model.arms_ and model.truncated_share_ > _TOLERATED_TRUNCATION:
        warn(
            f"Positivity is in doubt: {model.truncated_share_:.1%} of the propensities were truncated. "
            "Restrict the data to where the arms overlap.",
            PositivityWarning,
        )
    return model
