from enum import Enum
from typing import Any, NamedTuple

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._statblitz import Context

class SvmSolver(Enum):
    cutting_plane = ...
    frank_wolfe = ...
    subgradient = ...

class Update(Enum):
    perceptron = ...
    direct = ...
    ramp = ...
    probit = ...
    orbit = ...

class Fit(NamedTuple):
    weights: FloatArray
    objective: float
    duality_gap: float
    n_iter: int
    converged: bool

class Decoded(NamedTuple):
    losses: FloatArray
    margins: FloatArray

class LogLoss(NamedTuple):
    loss: float
    gradient: FloatArray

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
    def log_loss(self, weights: FloatArray, context: Context, /) -> LogLoss: ...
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

# The (data, indices, indptr) that scipy.sparse.csr_matrix takes.
def read_tokens(
    samples: list[Any], vocabulary: dict[str, int], grow: bool, /
) -> tuple[FloatArray, IntArray, IntArray]: ...
def fit_crf(
    model: Model,
    *,
    free: IntArray,
    preconditioner: FloatArray,
    l2: float,
    l1: float,
    tol: float,
    max_iter: int,
    context: Context,
) -> Fit: ...
def fit_svm(
    model: Model, *, solver: SvmSolver, C: float, tol: float, max_iter: int, seed: int, context: Context
) -> Fit: ...
def fit_stochastic(
    model: Model,
    start: FloatArray,
    *,
    update: Update,
    alpha: float,
    learning_rate: float,
    epsilon: float,
    n_draws: int,
    max_iter: int,
    average: bool,
    shuffle: bool,
    seed: int,
    context: Context,
) -> Fit: ...
def losses_and_margins(
    model: Model, weights: FloatArray, loss_scale: float, context: Context, /
) -> Decoded: ...
