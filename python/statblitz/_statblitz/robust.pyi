from enum import Enum
from typing import NamedTuple

from statblitz._base.typing import FloatArray
from statblitz._statblitz import Context

class Psi(Enum):
    huber = ...
    tukey = ...
    andrews = ...

class Criterion(Enum):
    scale = ...
    trimmed = ...
    quantile = ...
    determinant = ...

class Reweighted(NamedTuple):
    coefs: FloatArray
    scale: float
    n_iter: int
    converged: bool

class Finalist(NamedTuple):
    coefs: FloatArray
    objective: float
    converged: bool

def reweight(
    columns: FloatArray,
    resolution: float,
    start: FloatArray,
    *,
    psi: Psi,
    factors: FloatArray,
    reaches: FloatArray,
    scale: float,
    tol: float,
    max_iter: int,
    counts: FloatArray | None,
    context: Context,
) -> Reweighted: ...
def search(
    columns: FloatArray,
    resolution: float,
    *,
    criterion: Criterion,
    share: float,
    tuning: float,
    has_intercept: bool,
    n_starts: int,
    n_finalists: int,
    tol: float,
    max_iter: int,
    seed: int,
    guesses: FloatArray,
    context: Context,
) -> list[Finalist]: ...
