from typing import Any

from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._statblitz import Context
from statblitz._statblitz.forest import _Trees

def grow(
    X: FloatArray,
    levels: IntArray,
    y: FloatArray,
    w: FloatArray,
    treated: BoolArray,
    units: IntArray,
    values: FloatArray,
    n_pairs: int,
    max_features: int,
    min_arm_rows: int,
    max_depth: int,
    sample_share: float,
    seed: int,
    context: Context,
    /,
) -> tuple[_Trees, FloatArray, FloatArray]: ...
def pair_variances(
    trees: _Trees, X: FloatArray, equations: FloatArray, context: Context, /
) -> FloatArray: ...
def sample_bart(
    X: FloatArray, y: FloatArray, settings: dict[str, Any], context: Context, /
) -> tuple[_Trees, FloatArray]: ...
def sum_trees(trees: _Trees, X: FloatArray, n_runs: int, context: Context, /) -> FloatArray: ...
def scan_subsets(
    profiles: IntArray,
    starts: IntArray,
    outcomes: FloatArray,
    treated: BoolArray,
    alphas: FloatArray,
    lower_share: float,
    n_restarts: int,
    n_permutations: int,
    seed: int,
    context: Context,
    /,
) -> tuple[FloatArray, IntArray, float, float]: ...
