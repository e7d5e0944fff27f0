from typing import NamedTuple

from statblitz._base.typing import FloatArray, IntArray
from statblitz._statblitz import Context

class Side:
    def __init__(self, points: FloatArray, groups: FloatArray | None, offsets: FloatArray | None) -> None: ...

class PairSums(NamedTuple):
    rows_a: FloatArray
    rows_b: FloatArray
    ab: float
    aa: float
    bb: float
    aabb: float

class Tiles:
    def __init__(
        self,
        profile: str,
        gamma: float,
        coef0: float,
        degree: int,
        rows: Side,
        columns: Side,
        stored: FloatArray | None,
        /,
    ) -> None: ...
    def fill(self, out: FloatArray, context: Context) -> None: ...
    def multiply(self, factor: FloatArray, negligible: float, context: Context, /) -> FloatArray: ...
    def diagonal(self, context: Context, /) -> FloatArray: ...
    def row_sums(self, context: Context, /) -> FloatArray: ...
    def pair_sums(self, other: Tiles, context: Context, /) -> PairSums: ...
    def permuted_sums(self, other: Tiles, orders: IntArray, context: Context, /) -> FloatArray: ...
    def rough_permuted_sums(
        self, points: FloatArray, orders: IntArray, context: Context, /
    ) -> FloatArray: ...
    def subset_sums(self, subsets: IntArray, context: Context, /) -> FloatArray: ...

def random_subsets(n: int, size: int, count: int, seed: int, context: Context, /) -> IntArray: ...
def distance_products(x: FloatArray, y: FloatArray, context: Context, /) -> float: ...
