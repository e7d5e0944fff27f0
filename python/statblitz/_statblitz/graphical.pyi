from typing import Any, Literal, TypeAlias

from statblitz._base.typing import FloatArray, IntArray
from statblitz._statblitz import Context

_Factors: TypeAlias = tuple[IntArray, IntArray, IntArray, IntArray, FloatArray]
# marginals, log partition function, iterations, converged
_Variational: TypeAlias = tuple[FloatArray, float, int, bool]

def find_order(factors: _Factors, seed: int, context: Context, /) -> tuple[IntArray, float]: ...
def describe_tree(
    factors: _Factors, order: IntArray, max_entries: float, /
) -> tuple[list[list[int]], int]: ...
def query_tree(
    factors: _Factors,
    order: IntArray,
    evidence: IntArray,
    wanted: Literal["weight", "marginals", "joint", "best"],
    max_entries: float,
    context: Context,
    /,
) -> tuple[FloatArray, Any]: ...
def gibbs(
    factors: _Factors,
    evidence: IntArray,
    initial: IntArray | None,
    n_chains: int,
    n_warmup: int,
    n_draws: int,
    thin: int,
    sequential: bool,
    metropolis: bool,
    block: bool,
    store_draws: bool,
    seed: int,
    context: Context,
) -> tuple[IntArray, FloatArray, FloatArray, IntArray, FloatArray]: ...
def mean_field(
    factors: _Factors,
    evidence: IntArray,
    tol: float,
    max_iter: int,
    damping: float,
    seed: int,
    context: Context,
    /,
) -> _Variational: ...
def belief_propagation(
    factors: _Factors,
    evidence: IntArray,
    tol: float,
    max_iter: int,
    damping: float,
    seed: int,
    context: Context,
    /,
) -> _Variational: ...

class IncompleteRows:
    def __init__(
        self, factors: _Factors, codes: IntArray, max_entries: float, context: Context, /
    ) -> None: ...
    def expect(self, log_values: FloatArray, context: Context, /) -> tuple[FloatArray, float]: ...
