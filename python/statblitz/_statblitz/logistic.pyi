from collections.abc import Sequence
from typing import NamedTuple

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._statblitz import Context

class Task:
    def __init__(
        self,
        labels: IntArray,
        weights: FloatArray | None,
        n_classes: int,
        penalties: Sequence[tuple[float, float]],
    ) -> None: ...

class LogisticPath(NamedTuple):
    coefs: FloatArray
    iterations: IntArray
    converged: IntArray
    separated: bool

def logistic_paths(
    X: Matrix,
    tasks: Sequence[Task],
    *,
    initial: FloatArray | None,
    fit_intercept: bool,
    tol: float,
    max_iter: int,
    context: Context,
) -> list[LogisticPath]: ...
