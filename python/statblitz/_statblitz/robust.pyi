from statblitz._base.typing import FloatArray
from statblitz._statblitz import Context

def reweight(
    columns: FloatArray,
    resolution: float,
    start: FloatArray,
    psi: int,
    factors: FloatArray,
    reaches: FloatArray,
    scale: float,
    tol: float,
    max_iter: int,
    counts: FloatArray | None,
    context: Context,
    /,
) -> tuple[FloatArray, float, int, bool]: ...
def search(
    columns: FloatArray,
    resolution: float,
    kind: int,
    share: float,
    tuning: float,
    has_intercept: bool,
    n_starts: int,
    n_finalists: int,
    tol: float,
    max_iter: int,
    seed: int,
    context: Context,
    /,
) -> list[tuple[FloatArray, float, bool]]: ...
