"""The networks of proxy transfer and few-shot learning, and their training."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statblitz._base.typing import FloatArray, IntArray
from statblitz._runtime.extras import needs_extra
from statblitz._torch.adam import Adam
from statblitz._torch.autograd import with_gradients
from statblitz._torch.backend import Backend
from statblitz._torch.layers import module_copy, require_mapping
from statblitz.transfer._fitting import Schedule
from statblitz.transfer._torch_kernels import dependence

with needs_extra("neural"):
    import torch
    from torch import Tensor, nn
    from torch.nn import functional

_ROWS_AT_ONCE, _VALUES_AT_ONCE, _WEIGHT_DECAY = 1024, 2**22, 0.01


def _linear(n_inputs: int, n_outputs: int, gain: float, rng: np.random.Generator) -> nn.Linear:
    layer = nn.utils.skip_init(nn.Linear, n_inputs, n_outputs, dtype=torch.float32)
    with torch.no_grad():
        layer.weight.copy_(torch.from_numpy(rng.normal(0, gain / n_inputs**0.5, (n_outputs, n_inputs))))
        layer.bias.zero_()
    return layer


@with_gradients()
def make_network(
    given: Any, sizes: Sequence[int], rng: np.random.Generator, *, linear_end: bool
) -> nn.Module:
    """A copy of the user's module, or ReLU layers of these sizes."""
    if given is None:
        pairs = [(_linear(*shape, 2**0.5, rng), nn.ReLU()) for shape in itertools.pairwise(sizes)]
        layers = list(itertools.chain(*pairs))
        return nn.Sequential(*(layers[:-1] if linear_end else layers)).eval()
    network = module_copy(given, "network")
    with _own_random_state(network, rng):  # lazy layers draw their weights now
        require_mapping(network, "network", torch.zeros(2, sizes[0], dtype=torch.float32), None)
    return network


def identity() -> nn.Module:
    return nn.Identity()


def embed(network: nn.Module, inputs: FloatArray) -> FloatArray:
    # A convolutional network's activations are many times its input, so large images go a few at a time.
    n_rows = max(1, min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // inputs.shape[1]))
    with torch.no_grad():
        parts = [network(batch) for batch in torch.from_numpy(inputs).split(n_rows)]
    features = torch.cat(parts).numpy().astype(np.float64)
    if not np.isfinite(features).all():
        raise ValueError(
            "The network's output is not finite: X lies too far from the rows it was trained on."
        )
    return features


def _own_random_state(network: nn.Module, rng: np.random.Generator) -> AbstractContextManager[None]:
    draws = not all(type(part) in (nn.Sequential, nn.Linear, nn.ReLU) for part in network.modules())
    return Backend("cpu", int(rng.integers(2**63))).lending_global_stream(draws)


def _minimize(
    network: nn.Module,
    head: Sequence[Tensor],
    batch_loss: Callable[[], Tensor],
    schedule: Schedule,
    rng: np.random.Generator,
) -> FloatArray:
    """AdamW with a learning rate that falls linearly to 0. Returns the loss at each step."""
    optimizer = Adam([*network.parameters(), *head], schedule.learning_rate, weight_decay=_WEIGHT_DECAY)
    losses = np.empty(schedule.n_steps)
    network.train()
    with _own_random_state(network, rng):
        for step in range(schedule.n_steps):
            optimizer.rate = schedule.learning_rate * (1 - step / schedule.n_steps)
            loss = batch_loss()
            losses[step] = loss.item()
            if not np.isfinite(losses[step]):
                raise ValueError(f"Training diverged at step {step}. Lower the learning rate.")
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    network.eval()
    return losses


@with_gradients()
def train_supervised(
    network: nn.Module,
    inputs: FloatArray,
    targets: NDArray[Any],
    schedule: Schedule,
    rng: np.random.Generator,
) -> FloatArray:
    """Under a linear layer that is then dropped. Targets are class numbers, or columns of unit variance."""
    classes, X, y = targets.ndim == 1, torch.from_numpy(inputs), torch.from_numpy(targets)
    n_outputs = int(targets.max()) + 1 if classes else targets.shape[1]
    # A last layer that starts at 0 sends no random gradients into the pretrained features.
    head = _linear(embed(network, inputs[:2]).shape[1], n_outputs, 0.0, rng)

    def batch_loss() -> Tensor:
        rows = torch.from_numpy(rng.choice(len(X), min(schedule.batch_size, len(X)), replace=False))
        outputs = head(network(X[rows]))
        return functional.cross_entropy(outputs, y[rows]) if classes else (outputs - y[rows]).square().mean()

    return _minimize(network, list(head.parameters()), batch_loss, schedule, rng)


@with_gradients()
def train_few_shot(
    network: nn.Module,
    inputs: FloatArray,
    labels: IntArray,
    sides: Sequence[tuple[float, FloatArray]],
    sharpness: float,
    schedule: Schedule,
    rng: np.random.Generator,
) -> FloatArray:
    """A softmax over cosines, less the weighted HSIC with each side's vectors, a row for each class."""
    X, y, counts = torch.from_numpy(inputs), torch.from_numpy(labels), np.bincount(labels)
    directions = _linear(embed(network, inputs[:2]).shape[1], len(counts), 1.0, rng).weight
    vectors = [(weight, torch.from_numpy(side.astype(np.float32))) for weight, side in sides if weight]
    # Between sampling rows, which starves the rare classes, and sampling classes, which memorises them.
    cumulative = np.cumsum(counts[labels] ** -0.5)

    def batch_loss() -> Tensor:
        rows = torch.from_numpy(np.searchsorted(cumulative, rng.random(schedule.batch_size) * cumulative[-1]))
        points, classes = functional.normalize(network(X[rows])), y[rows]
        loss = functional.cross_entropy(sharpness * points @ functional.normalize(directions).T, classes)
        for weight, side in vectors:
            loss = loss - weight * dependence(points @ points.T, side[classes] @ side[classes].T, False, True)
        return loss

    return _minimize(network, [directions], batch_loss, schedule, rng)
