from collections.abc import Sequence
from typing import TypeAlias

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._statblitz import Context

# l1_ratio, alphas, whether they are relative
_Grid: TypeAlias = tuple[float, FloatArray, bool]
# alphas; the coefficients as CSR values, columns and starts; gaps, iterations, converged
_Path: TypeAlias = tuple[FloatArray, FloatArray, IntArray, IntArray, FloatArray, IntArray, IntArray]
# support, coefficients, residual sum of squares, iterations, converged, step
_Solution: TypeAlias = tuple[IntArray, FloatArray, float, int, bool, float]

class SparseMethod: ...

def elastic_net(
    X: Matrix,
    targets: FloatArray,
    weightings: Sequence[FloatArray | None],
    grids: Sequence[_Grid],
    initial: FloatArray | None,
    fit_intercept: bool,
    penalty_factor: FloatArray | None,
    standardize: bool,
    positive: bool,
    tol: float,
    max_iter: int,
    context: Context,
) -> list[tuple[FloatArray, FloatArray, list[_Path]]]: ...
def multitask_elastic_net(
    X: Matrix,
    targets: FloatArray,
    weights: FloatArray | None,
    grid: _Grid,
    initial: FloatArray | None,
    tol: float,
    max_iter: int,
    context: Context,
    /,
) -> _Path: ...
def greedy(by_gain: bool, size: int, target_rss: float) -> SparseMethod: ...
def thresholding(
    size: int,
    line_search: bool,
    step: float | None,
    standardize: bool,
    refit: bool,
    tol: float,
    max_iter: int,
) -> SparseMethod: ...
def best_subset(size: int, max_nodes: int) -> SparseMethod: ...
def fit_sparse(
    X: Matrix,
    targets: FloatArray,
    weights: FloatArray | None,
    fit_intercept: bool,
    method: SparseMethod,
    context: Context,
    /,
) -> tuple[FloatArray, FloatArray, list[_Solution]]: ...
def largest_magnitudes(values: FloatArray, k: int, /) -> IntArray: ...
