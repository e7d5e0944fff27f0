from typing import NamedTuple

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._statblitz import Context

class Clustering(NamedTuple):
    centers: FloatArray
    labels: IntArray
    #: The inertia in the core's units, in which it neither overflows nor underflows.
    cost: float
    n_iter: int
    n_occupied: int

class Seeds(NamedTuple):
    rows: IntArray
    #: Each point's nearest centre.
    labels: IntArray

class Leaves(NamedTuple):
    centers: FloatArray
    labels: IntArray

class MiniBatchFit(NamedTuple):
    centers: FloatArray
    counts: FloatArray
    since_reassignment: int
    n_steps: int
    #: The smoothed cost of one row of a batch.
    mean_cost: float

class MeanDistances(NamedTuple):
    own: FloatArray
    other: FloatArray

class SplittingSums(NamedTuple):
    objective: float
    #: The squared norm of the negative entries.
    negative: float

class _Points:
    def __init__(
        self,
        data: Matrix,
        weights: FloatArray | None,
        reference: FloatArray | None,
        kept: IntArray | None,
        factors: FloatArray | None,
        on_sphere: bool,
        /,
    ) -> None: ...
    @property
    def scale(self) -> float: ...
    def forbid_copy(self) -> None: ...
    def rows(self, rows: IntArray, /) -> FloatArray: ...
    def cost(self, centers: FloatArray, labels: IntArray, context: Context, /) -> float: ...
    def mean_variance(self, context: Context, /) -> float: ...
    def assign(self, centers: FloatArray, context: Context, /) -> IntArray: ...
    def distances(self, centers: FloatArray, context: Context, /) -> FloatArray: ...
    def means(self, labels: IntArray, k: int, context: Context, /) -> FloatArray: ...
    def lloyd(
        self, start: FloatArray, labels: IntArray | None, max_iter: int, tol: float, context: Context, /
    ) -> Clustering: ...
    def plusplus(self, k: int, trials: int, seed: int, context: Context, /) -> IntArray: ...
    def batched_plusplus(self, k: int, start: FloatArray | None, seed: int, context: Context, /) -> Seeds: ...
    def hierarchy(self, k: int, max_iter: int, balanced: bool, seed: int, context: Context, /) -> Leaves: ...
    def mini_batches(
        self,
        start: FloatArray,
        counts: FloatArray,
        *,
        batch_size: int,
        max_steps: int,
        patience: int,
        tol: float,
        reassignment_ratio: float,
        seed: int,
        context: Context,
    ) -> MiniBatchFit: ...
    def one_batch(
        self,
        start: FloatArray,
        counts: FloatArray,
        since_reassignment: int,
        reassignment_ratio: float,
        seed: int,
        context: Context,
        /,
    ) -> MiniBatchFit: ...
    def sharp(self, rounds: int, draws: int, seed: int, context: Context, /) -> IntArray: ...
    def parallel(self, k: int, rounds: int, expected: float, seed: int, context: Context, /) -> IntArray: ...

class Points32(_Points): ...
class Points64(_Points): ...

def inverse_lengths(data: Matrix, context: Context, /) -> FloatArray: ...
def silhouette_means(
    data: Matrix, labels: IntArray, k: int, *, manhattan: bool, single_precision: bool, context: Context
) -> MeanDistances: ...
def splitting_step(
    factor: FloatArray,
    cost: FloatArray,
    step: float,
    relaxation: float,
    state: FloatArray,
    target: FloatArray,
    context: Context,
) -> SplittingSums: ...
