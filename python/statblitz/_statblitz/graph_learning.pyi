from collections.abc import Sequence
from typing import NamedTuple

from statblitz._base.typing import FloatArray, IntArray
from statblitz._statblitz import Context
from statblitz._statblitz.graphical import _Factors

class ValueAndGradient(NamedTuple):
    value: float
    gradient: FloatArray

def statistics(
    factors: _Factors, n_tables: int, codes: IntArray, multipliers: FloatArray, context: Context, /
) -> FloatArray: ...
def log_weights(factors: _Factors, codes: IntArray, context: Context, /) -> FloatArray: ...
def log_partition(
    factors: _Factors, order: IntArray, max_entries: float, context: Context, /
) -> ValueAndGradient: ...

class PseudoLikelihood:
    def __init__(self, factors: _Factors, n_tables: int, codes: IntArray, context: Context, /) -> None: ...
    def evaluate(self, weights: FloatArray, context: Context, /) -> ValueAndGradient: ...
    def importances(self, weights: FloatArray, context: Context, /) -> FloatArray: ...

def fit_neighborhoods(
    design: FloatArray,
    problems: Sequence[tuple[IntArray, IntArray, IntArray, FloatArray, float, FloatArray, FloatArray]],
    tol: float,
    context: Context,
    /,
) -> None: ...
def family_scores(
    cardinalities: list[int],
    codes: IntArray,
    prior_size: float,
    parents: list[list[int]],
    context: Context,
    /,
) -> FloatArray: ...
def search_structure(
    cardinalities: list[int],
    codes: IntArray,
    prior_size: float,
    *,
    required: list[list[int]],
    forbidden: list[list[int]],
    max_parents: int,
    max_table_size: float,
    n_restarts: int,
    seed: int,
    context: Context,
) -> list[list[int]]: ...
