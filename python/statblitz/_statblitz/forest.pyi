from typing import Any, TypeAlias

from numpy.typing import NDArray

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._statblitz import Context

_Trees: TypeAlias = dict[str, NDArray[Any]]

def grow(
    X: Matrix,
    levels: IntArray,
    y: FloatArray,
    class_offsets: IntArray,
    bags: dict[str, Any],
    seeds: IntArray,
    earlier: _Trees | None,
    settings: dict[str, Any],
    context: Context,
    /,
) -> tuple[_Trees, FloatArray]: ...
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
def bag_counts(bags: dict[str, Any], seed: int, /) -> FloatArray: ...
def out_of_bag_leaves(
    trees: _Trees, X: Matrix, rows: IntArray, bags: dict[str, Any], seeds: IntArray, context: Context, /
) -> IntArray: ...
def predict_out_of_bag(
    trees: _Trees,
    X: Matrix,
    y: FloatArray,
    class_offsets: IntArray,
    bags: dict[str, Any],
    seeds: IntArray,
    weights: FloatArray,
    context: Context,
    /,
) -> tuple[FloatArray, FloatArray]: ...

vote_margins = predict_out_of_bag
permutation_importances = predict_out_of_bag
