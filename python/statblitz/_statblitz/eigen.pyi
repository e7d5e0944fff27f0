from typing import Any, NamedTuple

from statblitz._base.typing import FloatArray
from statblitz._statblitz import Context

class Eigenpairs(NamedTuple):
    values: FloatArray
    vectors: FloatArray
    converged: bool

def leading_eigenpairs(matrix: FloatArray, count: int, context: Context, /) -> Eigenpairs: ...
def lanczos(
    matrix: Any,
    *,
    negated: bool,
    of_columns: bool,
    start: FloatArray,
    excluded: FloatArray,
    count: int,
    tol: float,
    offset: float,
    floor: float,
    max_steps: int,
    context: Context,
) -> Eigenpairs: ...
