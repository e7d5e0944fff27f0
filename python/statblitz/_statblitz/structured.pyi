from typing import Any, TypeAlias

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._statblitz import Context

#: Weights, objective, duality gap, iterations, and whether it converged.
_Fit: TypeAlias = tuple[FloatArray, float, float, int, bool]

class Samples:
    def __init__(
        self,
        rows: Matrix,
        row_starts: IntArray,
        token_starts: IntArray,
        truth: IntArray,
        cost: FloatArray | None,
        width: int,
        /,
    ) -> None: ...

class Model:
    @property
    def n_weights(self) -> int: ...

class PythonModel(Model):
    def __init__(self, problem: object, n_samples: int, n_weights: int, /) -> None: ...

class PartModel(Model):
    @property
    def exact(self) -> bool: ...
    def predict(self, weights: FloatArray, loss_scale: float, context: Context, /) -> IntArray: ...
    def marginals(self, weights: FloatArray, context: Context, /) -> FloatArray: ...
    def log_loss(self, weights: FloatArray, context: Context, /) -> tuple[float, FloatArray]: ...
    def joint_features(self) -> FloatArray: ...

def chain(samples: Samples, linked: bool, /) -> PartModel: ...
def tree(samples: Samples, single_root: bool, /) -> PartModel: ...
def graph(
    samples: Samples,
    edges: IntArray,
    edge_starts: IntArray,
    n_edge_types: int,
    max_entries: float,
    must_be_exact: bool,
    context: Context,
) -> PartModel: ...
def read_tokens(
    samples: list[Any], vocabulary: dict[str, int], grow: bool, /
) -> tuple[FloatArray, IntArray, IntArray]: ...
def fit_crf(
    model: Model,
    free: IntArray,
    preconditioner: FloatArray,
    l2: float,
    l1: float,
    tol: float,
    max_iter: int,
    context: Context,
    /,
) -> _Fit: ...
def fit_svm(
    model: Model, solver: int, C: float, tol: float, max_iter: int, seed: int, context: Context, /
) -> _Fit: ...
def fit_stochastic(
    model: Model,
    start: FloatArray,
    update: int,
    alpha: float,
    learning_rate: float,
    epsilon: float,
    n_draws: int,
    max_iter: int,
    average: bool,
    shuffle: bool,
    seed: int,
    context: Context,
    /,
) -> _Fit: ...
def losses_and_margins(
    model: Model, weights: FloatArray, loss_scale: float, context: Context, /
) -> tuple[FloatArray, FloatArray]: ...
