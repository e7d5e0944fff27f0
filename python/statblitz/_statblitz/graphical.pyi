from typing import Any, Literal, NamedTuple, TypeAlias

from statblitz._base.typing import FloatArray, IntArray
from statblitz._statblitz import Context

_Factors: TypeAlias = tuple[IntArray, IntArray, IntArray, IntArray, FloatArray, FloatArray | None]

class Triangulation(NamedTuple):
    order: IntArray
    entries: float

class TreeDescription(NamedTuple):
    cliques: list[list[int]]
    entries: int

class QueryResult(NamedTuple):
    log_weights: FloatArray
    answer: Any

class GibbsResult(NamedTuple):
    draws: IntArray
    log_weights: FloatArray
    acceptance: FloatArray
    counts: IntArray
    trapping: FloatArray

class VariationalResult(NamedTuple):
    marginals: FloatArray
    log_partition: float
    n_iter: int
    converged: bool

class ExpectedCounts(NamedTuple):
    counts: FloatArray
    log_likelihood: float

def find_order(factors: _Factors, seed: int, context: Context, /) -> Triangulation: ...
def describe_tree(factors: _Factors, order: IntArray, max_entries: float, /) -> TreeDescription: ...
def query_tree(
    factors: _Factors,
    order: IntArray,
    evidence: IntArray,
    wanted: Literal["weight", "marginals", "joint", "best"],
    max_entries: float,
    context: Context,
    /,
) -> QueryResult: ...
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
) -> GibbsResult: ...
def mean_field(
    factors: _Factors,
    evidence: IntArray,
    tol: float,
    max_iter: int,
    damping: float,
    seed: int,
    context: Context,
    /,
) -> VariationalResult: ...
def belief_propagation(
    factors: _Factors,
    evidence: IntArray,
    tol: float,
    max_iter: int,
    damping: float,
    seed: int,
    context: Context,
    /,
) -> VariationalResult: ...

class IncompleteRows:
    def __init__(
        self, factors: _Factors, codes: IntArray, max_entries: float, context: Context, /
    ) -> None: ...
    def expect(self, log_values: FloatArray, context: Context, /) -> ExpectedCounts: ...
