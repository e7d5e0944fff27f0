from collections.abc import Sequence
from typing import TypeAlias

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._statblitz import Context

# labels, weights, the number of classes, pairs (l1, l2)
_LogisticTask: TypeAlias = tuple[IntArray, FloatArray | None, int, Sequence[tuple[float, float]]]

def logistic_paths(
    X: Matrix,
    tasks: Sequence[_LogisticTask],
    initial: FloatArray | None,
    fit_intercept: bool,
    tol: float,
    max_iter: int,
    context: Context,
    /,
) -> list[tuple[FloatArray, IntArray, IntArray, bool]]: ...
