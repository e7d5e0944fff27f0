from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._statblitz import Context

# l1_ratio, alphas, whether they are relative
_Grid: TypeAlias = tuple[float, FloatArray, bool]

class Path(NamedTuple):
    #: One solution for each alpha, stored as the rows of a CSR matrix.
    alphas: FloatArray
    values: FloatArray
    columns: IntArray
    starts: IntArray
    gaps: FloatArray
    iterations: IntArray
    converged: IntArray

class Fit(NamedTuple):
    x_means: FloatArray
    y_means: FloatArray
    #: For each target, for each grid.
    paths: list[Path]

class SparseSolution(NamedTuple):
    support: IntArray
    coefs: FloatArray
    rss: float
    iterations: int
    converged: bool
    step: float

class SparseFit(NamedTuple):
    x_means: FloatArray
    y_means: FloatArray
    solutions: list[SparseSolution]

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
) -> list[Fit]: ...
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
) -> Path: ...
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
) -> SparseFit: ...
def largest_magnitudes(values: FloatArray, k: int, /) -> IntArray: ...
