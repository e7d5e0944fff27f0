"""A multilayer regressor whose loss surface can be examined."""

import copy
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from statblitz._base.idle import refuse_idle
from statblitz._base.parameters import check_choice, check_float
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._input import check_features, check_numeric_target
from statblitz._numerics.lapack import interruptibly
from statblitz._runtime.memory import require_memory
from statblitz._torch.autograd import with_gradients
from statblitz._torch.schedule import check_hidden_sizes
from statblitz.neural._base import NetworkEstimator, Scaling
from statblitz.neural._surface import LossSurface


@dataclass(frozen=True, repr=False, eq=False)
class RankCondition(Result):
    """The rank of G, the derivative of each row's output in the weights of the last hidden layer.

    The gradient of the loss in those weights is G'e / n for the residuals e. If G has rank n, a zero
    gradient therefore means zero error. With leaky ReLUs, dropout-like noise and n <= ``n_weights``, that
    holds at every differentiable local minimum, for almost all data and noise (Soudry and Carmon, 2016).
    Errors are those of the standardised response.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.neural import MultilayerRegressor
    >>> X, y = np.split(np.random.default_rng(0).normal(size=(20, 6)), [5], axis=1)
    >>> model = MultilayerRegressor((8,), dropout_noise=0.1, n_epochs=5, random_state=0).fit(X, y)
    >>> model.rank_condition(X, y)
    RankCondition(holds=True, rank=20, n_samples=20, n_weights=48, ...)
    """

    #: Whether ``rank == n_samples``.
    holds: bool
    rank: int
    n_samples: int
    #: The weights and biases of the last hidden layer.
    n_weights: int
    #: The mean squared training error, under the noise.
    error: float
    #: |G'e|^2 / (n s^2) for G's least singular value s, which ``error`` cannot exceed; inf unless it holds.
    error_bound: float
    #: The distance of the last hidden layer's nearest unit from its kink; 0 where G is not defined.
    margin: float


class MultilayerRegressor(MultiOutputMixin, RegressorMixin, NetworkEstimator):
    """A feed-forward network that minimises half the mean squared error, on standardised X and y.

    Parameters
    ----------
    hidden_sizes : sequence of int, default=(128,)
    activation : {"leaky_relu", "relu", "tanh"}, default="leaky_relu"
        The leak is 0.1.
    alpha : float, default=0.0
        Adds alpha / 2 times the squared norm of all parameters.
    dropout_noise : float, default=0.0
        For each training row, each hidden unit is multiplied by a normal factor with mean 1 and this
        standard deviation, drawn once and then fixed. Predictions use no noise.
    network : torch.nn.Module, optional
        A map from (n, n_features) to (n, n_targets), of which a copy is trained in place of the layers above.
    n_epochs : int, default=200
    batch_size, learning_rate, device, random_state, verbose
        As in `VAE`.

    Attributes
    ----------
    network_ : torch.nn.Module
    loss_curve_ : ndarray of shape (n_epochs,)

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.neural import MultilayerRegressor
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> y = X[:, 0] * X[:, 1]
    >>> MultilayerRegressor(random_state=0).fit(X, y).score(X, y) > 0.95
    True
    """

    _foreign = ("network",)

    def __init__(
        self,
        hidden_sizes: Sequence[int] = (128,),
        *,
        activation: str = "leaky_relu",
        alpha: float = 0.0,
        dropout_noise: float = 0.0,
        network: Any = None,
        n_epochs: int = 200,
        batch_size: int = 128,
        learning_rate: float = 0.003,
        device: Any = "cpu",
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.hidden_sizes, self.activation, self.alpha = hidden_sizes, activation, alpha
        self.dropout_noise, self.network = dropout_noise, network
        self.n_epochs, self.batch_size, self.learning_rate = n_epochs, batch_size, learning_rate
        self.device, self.random_state, self.verbose = device, random_state, verbose

    @property
    def network_(self) -> Any:
        """The trained network, on the CPU. It maps standardised X to standardised y."""
        return self._model

    @with_gradients()
    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Train with Adam."""
        from statblitz._torch.layers import ACTIVATIONS, network
        from statblitz._torch.training import Objective, train
        from statblitz.neural._derivatives import Perturbed, half_squared_error

        with self._fitting() as (backend, plan):
            self._activation, hidden = (
                check_choice("activation", self.activation, ACTIVATIONS),
                check_hidden_sizes(self.hidden_sizes),
            )
            self._alpha = alpha = check_float("alpha", self.alpha, 0)
            self._noise = check_float("dropout_noise", self.dropout_noise, 0)
            self._n_units = sum(hidden) if self.network is None else 0
            if self._noise and not self._n_units:
                raise ValueError("dropout_noise needs hidden_sizes, and does not apply to your own network.")
            is_built = self.network is None
            refuse_idle(self, "a network of your own", hidden_sizes=is_built, activation=is_built)
            X = check_features(self, X, reset=True)
            y = check_numeric_target(y, len(X), multi_output=True)
            self._single, y = y.ndim == 1, y.reshape(len(y), -1)
            self._scaling, self._target_scaling = Scaling.of(X), Scaling.of(y)
            sizes, rows = [X.shape[1], *hidden, y.shape[1]], self._scaling.apply(X)
            self._model = network(self.network, "network", sizes, backend, self._activation)
            self._checksum = _checksum(rows) if self._noise else None
            model = Perturbed(self._model) if self._noise else self._model

            def loss(elapsed: float, inputs: Any, targets: Any) -> Any:
                error = half_squared_error(model(inputs), targets)
                return (
                    error + alpha / 2 * sum(p.square().sum() for p in model.parameters()) if alpha else error
                )

            data = self._with_factors(rows) if self._noise else rows, self._target_scaling.apply(y)
            objective = Objective(model.parameters(), loss)
            self.loss_curve_ = train(model, [objective], [*map(backend.tensor, data)], plan, backend)
        return self

    def _with_factors(self, rows: FloatArray) -> FloatArray:
        """The rows and their noise, which is redrawn from its seed and never stored."""
        if self._noise and _checksum(rows) != self._checksum:
            raise ValueError("With dropout_noise, X must be the training rows in their order.")
        require_memory(24 * len(rows) * self._n_units, "The noise of every row", "Use fewer rows or units.")
        factors = np.random.default_rng(self._seed).normal(1, self._noise, (len(rows), self._n_units))
        return np.hstack([rows, factors])

    def predict(self, X: MatrixLike) -> FloatArray:
        """The predicted response, in the shape that y had."""
        X = self._new_rows(X)
        outputs = self._target_scaling.undo(self._evaluate("__call__", self._scaling.apply(X)))
        return outputs[:, 0] if self._single else outputs

    def _standard_pair(self, X: MatrixLike, y: ArrayLike) -> tuple[FloatArray, FloatArray]:
        X = self._new_rows(X)
        y = check_numeric_target(y, len(X), multi_output=True).reshape(len(X), -1)
        if y.shape[1] != len(self._target_scaling.scale):
            raise ValueError(f"y must have {len(self._target_scaling.scale)} columns, got {y.shape[1]}.")
        return self._scaling.apply(X), self._target_scaling.apply(y)

    def loss_surface(self, X: MatrixLike, y: ArrayLike) -> LossSurface:
        """The training objective on these rows, with its penalty and noise, at the fitted weights."""
        from statblitz.neural._derivatives import Perturbed

        rows, targets = self._standard_pair(X, y)
        model, rows = (
            (Perturbed(self._model), self._with_factors(rows)) if self._noise else (self._model, rows)
        )
        return LossSurface(model, rows, targets, alpha=self._alpha, device=self.device)

    def rank_condition(self, X: MatrixLike, y: ArrayLike) -> RankCondition:
        """Whether a zero gradient implies zero error on the training rows X, y, near the fitted weights."""
        from statblitz._torch.backend import to_numpy
        from statblitz._torch.library import torch
        from statblitz.neural._derivatives import Perturbed

        rows, targets = self._standard_pair(X, y)
        if not self._n_units or self._activation == "tanh" or targets.shape[1] != 1 or self._alpha:
            raise ValueError("rank_condition needs hidden ReLU or leaky-ReLU layers, one target and alpha=0.")
        model, inputs = Perturbed(copy.deepcopy(self._model).double()), torch.tensor(self._with_factors(rows))
        below, sums, factors = model.last_hidden(inputs)
        slopes = to_numpy(
            torch.func.grad(lambda s: model.layers[-1](model.layers[1](s) * factors).sum())(sums)
        )
        n, features = len(rows), np.c_[to_numpy(below), np.ones(len(rows))]
        n_weights = slopes.shape[1] * features.shape[1]
        require_memory(16 * n * n_weights, "The gradient matrix", "Use fewer rows or units.")
        G = (slopes[:, :, None] * features[:, None]).reshape(n, n_weights)
        singular = interruptibly(lambda: np.linalg.svd(G, compute_uv=False))
        residuals = (to_numpy(model(inputs)) - targets)[:, 0]
        rank = int((singular > singular[0] * max(G.shape) * np.finfo(float).eps).sum())
        with np.errstate(over="ignore"):
            bound = float(np.sum((residuals @ G / singular[-1]) ** 2) / n) if rank == n else math.inf
            error = float(np.mean(residuals**2))
        return RankCondition(rank == n, rank, n, n_weights, error, bound, sums.abs().min().item())


def _checksum(rows: FloatArray) -> int:
    return zlib.crc32(rows.tobytes())
