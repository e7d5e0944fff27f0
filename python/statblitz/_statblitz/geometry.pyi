from enum import Enum
from typing import NamedTuple

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._statblitz import Context

max_tree_neighbors: int

class NeighborLists(NamedTuple):
    distances: FloatArray
    indices: IntArray
    starts: IntArray

class Compressed(NamedTuple):
    values: FloatArray
    indices: IntArray
    starts: IntArray

class Join(Enum):
    mean = 0
    either = 1
    both = 2
    shorter = 3

class Relaxation(NamedTuple):
    solution: FloatArray
    n_sweeps: int
    converged: bool

class RidgeResult(NamedTuple):
    log_sums: FloatArray
    curvatures: FloatArray
    n_iter: IntArray

def find_neighbors(
    points: FloatArray, queries: FloatArray, count: int, radius: float, context: Context, /
) -> NeighborLists: ...
def find_sparse_neighbors(
    points: Matrix, queries: Matrix, count: int, radius: float, exact: bool, context: Context, /
) -> NeighborLists: ...
def find_neighbors_by_products(
    points: FloatArray, products: FloatArray, count: int, exact: bool, context: Context, /
) -> NeighborLists: ...
def symmetrized(links: Matrix, join: Join, /) -> Compressed: ...
def shifted_weights(
    weights: Matrix, scales: FloatArray, diagonal: FloatArray, vertices: IntArray, /
) -> Compressed: ...
def components(weights: Matrix, /) -> IntArray: ...
def mixture_weights(
    points: FloatArray, queries: FloatArray, neighbors: IntArray, ridge: float, context: Context, /
) -> FloatArray: ...
def sparse_products(rows: Matrix, points: Matrix, context: Context, /) -> FloatArray: ...
def sparse_squared_distances(rows: Matrix, points: Matrix, context: Context, /) -> FloatArray: ...
def find_own_neighbors(points: FloatArray, count: int, context: Context, /) -> NeighborLists: ...
def spatial_order(points: FloatArray, context: Context, /) -> IntArray: ...
def shortest_paths(graph: Matrix, sources: IntArray | None, context: Context, /) -> FloatArray: ...
def chebyshev_filter(
    matrix: Matrix, block: FloatArray, degree: int, lower: float, upper: float, context: Context, /
) -> FloatArray: ...
def relax(
    matrix: Matrix, right: FloatArray, tol: float, max_sweeps: int, context: Context, /
) -> Relaxation: ...
def climb_to_ridge(
    points: FloatArray,
    weights: FloatArray,
    positions: FloatArray,
    dimension: int,
    max_iter: int,
    tol: float,
    cutoff: float,
    context: Context,
) -> RidgeResult: ...
