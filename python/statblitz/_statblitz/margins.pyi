from collections.abc import Sequence

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._statblitz import Context

def maximize_margins(
    X: Matrix,
    signs: FloatArray,
    weights: FloatArray,
    thresholds: FloatArray,
    cost: float,
    fit_intercept: bool,
    tol: float,
    max_iter: int,
    context: Context,
    /,
) -> list[tuple[FloatArray, FloatArray, float, int, bool]]: ...
def fit_class_pairs(
    points: FloatArray,
    classes: Sequence[IntArray],
    costs: FloatArray,
    kernel: str,
    gamma: float,
    coef0: float,
    degree: int,
    tol: float,
    max_iter: int,
    cache_bytes: float,
    shrinking: bool,
    context: Context,
    /,
) -> list[tuple[FloatArray, float, int, bool]]: ...

ascend_dual_margins = maximize_margins
