from collections.abc import Sequence
from typing import NamedTuple

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._statblitz import Context

class MarginFit(NamedTuple):
    coefs: FloatArray
    multipliers: FloatArray
    gap: float
    iterations: int
    converged: bool

class PairFits(NamedTuple):
    duals: FloatArray
    intercepts: FloatArray
    iterations: IntArray
    converged: bool

def maximize_margins(
    X: Matrix,
    signs: FloatArray,
    *,
    weights: FloatArray,
    thresholds: FloatArray,
    cost: float,
    fit_intercept: bool,
    tol: float,
    max_iter: int,
    squared: bool = False,
    l1: bool = False,
    context: Context,
) -> list[MarginFit]: ...
def fit_class_pairs(
    points: Matrix,
    classes: Sequence[IntArray],
    costs: FloatArray,
    profile: str,
    gamma: float,
    coef0: float,
    degree: int,
    *,
    tol: float,
    max_iter: int,
    cache_bytes: float,
    shrinking: bool,
    context: Context,
) -> PairFits: ...

ascend_dual_margins = maximize_margins
