from typing import NamedTuple

from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._statblitz import Context
from statblitz._statblitz.forest import _Trees

class CausalForestOptions:
    def __init__(
        self,
        *,
        n_pairs: int,
        max_features: int,
        min_arm_rows: int,
        max_depth: int,
        sample_share: float,
        seed: int,
    ) -> None: ...

class BartOptions:
    def __init__(
        self,
        *,
        n_trees: int,
        n_chains: int,
        n_warmup: int,
        n_draws: int,
        thin: int,
        min_leaf_rows: int,
        base: float,
        power: float,
        leaf_sd: float,
        noise_df: float,
        noise_scale: float,
        probit: bool,
        offset: float,
        seed: int,
        leaf_df: float,
    ) -> None: ...

class GrownForest(NamedTuple):
    trees: _Trees
    gains: FloatArray
    out_of_bag: FloatArray

class BartDraws(NamedTuple):
    trees: _Trees
    noise_sd: FloatArray

class ScanResult(NamedTuple):
    scores: FloatArray
    chosen: IntArray
    alpha: float
    extreme: float

def grow(
    X: FloatArray,
    levels: IntArray,
    y: FloatArray,
    w: FloatArray,
    z: FloatArray,
    weights: FloatArray,
    arms: IntArray,
    units: IntArray,
    values: FloatArray,
    options: CausalForestOptions,
    context: Context,
    /,
) -> GrownForest: ...
def left_out_means(
    trees: _Trees, X: FloatArray, units: IntArray, options: CausalForestOptions, context: Context, /
) -> FloatArray: ...
def pair_variances(
    trees: _Trees,
    X: FloatArray,
    equations: FloatArray,
    units: IntArray,
    options: CausalForestOptions | None,
    context: Context,
    /,
) -> FloatArray: ...
def best_policy_tree(
    ranks: IntArray, rewards: FloatArray, depth: int, min_leaf_rows: int, context: Context, /
) -> IntArray: ...
def sample_bart(
    X: FloatArray, y: FloatArray, weights: FloatArray, options: BartOptions, context: Context, /
) -> BartDraws: ...
def sum_trees(trees: _Trees, X: FloatArray, n_runs: int, context: Context, /) -> FloatArray: ...
def scan_subsets(
    profiles: IntArray,
    starts: IntArray,
    outcomes: FloatArray,
    weights: FloatArray,
    treated: BoolArray,
    *,
    alphas: FloatArray,
    lower_share: float,
    n_restarts: int,
    n_permutations: int,
    seed: int,
    context: Context,
) -> ScanResult: ...
