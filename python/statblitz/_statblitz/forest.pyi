from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._statblitz import Context

_Trees: TypeAlias = dict[str, NDArray[Any]]

class ForestOptions:
    def __init__(
        self,
        *,
        logarithmic: bool,
        max_features: int,
        min_leaf_rows: int,
        min_leaf_share: float,
        exact: bool,
        max_depth: int,
        min_split_rows: int,
        max_leaves: int,
        min_gain: float,
        max_bins: int,
        balance_bags: bool,
    ) -> None: ...

class Bags:
    def __init__(
        self,
        *,
        n_rows: int,
        n_draws: int,
        weights: FloatArray | None,
        groups: IntArray | None,
        least_out: float,
    ) -> None: ...

class GrownForest(NamedTuple):
    trees: _Trees
    gains: FloatArray

class OutOfBagPredictions(NamedTuple):
    means: FloatArray
    errors: FloatArray

class Margins(NamedTuple):
    margins: FloatArray
    deviations: FloatArray

class PermutationImportances(NamedTuple):
    means: FloatArray
    standard_errors: FloatArray

def grow(
    X: Matrix,
    levels: IntArray,
    y: FloatArray,
    class_offsets: IntArray,
    bags: Bags,
    seeds: IntArray,
    earlier: _Trees | None,
    options: ForestOptions,
    context: Context,
    /,
) -> GrownForest: ...
def grow_centered(
    X: FloatArray,
    y: FloatArray,
    seeds: IntArray,
    depth: int,
    cumulative: FloatArray,
    lows: FloatArray,
    highs: FloatArray,
    context: Context,
    /,
) -> _Trees: ...
def check_trees(trees: _Trees, first: int, last: int, /) -> None: ...
def predict(trees: _Trees, X: Matrix, context: Context, /) -> FloatArray: ...
def find_leaves(trees: _Trees, X: Matrix, context: Context, /) -> IntArray: ...
def bag_counts(bags: Bags, seed: int, /) -> FloatArray: ...
def out_of_bag_leaves(
    trees: _Trees, X: Matrix, rows: IntArray, bags: Bags, seeds: IntArray, context: Context, /
) -> IntArray: ...
def predict_out_of_bag(
    trees: _Trees,
    X: Matrix,
    y: FloatArray,
    class_offsets: IntArray,
    bags: Bags,
    seeds: IntArray,
    weights: FloatArray,
    context: Context,
    /,
) -> OutOfBagPredictions: ...
def vote_margins(
    trees: _Trees,
    X: Matrix,
    y: FloatArray,
    class_offsets: IntArray,
    bags: Bags,
    seeds: IntArray,
    weights: FloatArray,
    context: Context,
    /,
) -> Margins: ...
def permutation_importances(
    trees: _Trees,
    X: Matrix,
    y: FloatArray,
    class_offsets: IntArray,
    bags: Bags,
    seeds: IntArray,
    weights: FloatArray,
    context: Context,
    /,
) -> PermutationImportances: ...
