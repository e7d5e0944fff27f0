"""A stochastic policy and a value function, on standardised observations."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statblitz._base.typing import FloatArray
from statblitz._numerics import moments as _moments
from statblitz._runtime.extras import needs_extra
from statblitz._storage import stored
from statblitz._torch.layers import module_copy, require_mapping
from statblitz.policy._spaces import Space

with needs_extra("neural"):
    import torch
    from torch import nn
    from torch.distributions import Categorical, Distribution, Independent, Normal


@stored("policy.Moments")
class Moments:
    """The mean and standard deviation of all rows so far; 0 and 1 before any, and 1 for a constant."""

    def __init__(self, size: int) -> None:
        self.count, self.scale = 0, np.ones(size)
        self.mean: FloatArray = np.zeros(size)
        self.squares: FloatArray = np.zeros(size)

    def add(self, rows: FloatArray) -> None:
        new = _moments.Moments.of(rows, np.ones(len(rows)), diagonal=True)
        _, self.mean, self.squares = _moments.Moments(self.count, self.mean, self.squares).merge(new)
        self.count += len(rows)
        self.scale = np.where(self.squares > 0, np.sqrt(self.squares / self.count), 1)


def _network(given: Any, name: str, sizes: Sequence[int], gain: float, rng: np.random.Generator) -> nn.Module:
    """A copy of the user's module, or tanh layers with orthogonal weights and this ``gain`` in the last."""
    if given is None:
        layers: list[nn.Module] = []
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        for index, shape in enumerate(itertools.pairwise(sizes), 2):
            layer = nn.utils.skip_init(nn.Linear, *shape, dtype=torch.float32)
            nn.init.orthogonal_(layer.weight, gain if index == len(sizes) else 2**0.5, generator)
            nn.init.zeros_(layer.bias)
            layers += [layer, nn.Tanh()]
        return nn.Sequential(*layers[:-1])
    module = module_copy(given, name)
    require_mapping(module, name, torch.zeros(2, sizes[0], dtype=torch.float32), sizes[-1])
    return module


def _absorbing_layer(module: nn.Module) -> nn.Linear | None:
    """The first layer, if editing its weight and bias is known to act as a change of the inputs.

    A parametrisation makes a subclass, and PyTorch's older ones make the weight a plain tensor.
    """
    first = module
    while type(first) is nn.Sequential:
        first = first[0]
    if type(first) is not nn.Linear:
        return None
    everything = [parameter for _, parameter in module.named_parameters(remove_duplicate=False)]
    is_plain = all(sum(own is other for other in everything) == 1 for own in (first.weight, first.bias))
    return first if is_plain else None


@stored("policy.Networks")
class Networks:
    def __init__(
        self,
        spaces: Sequence[Space],
        policy: Any,
        value: Any,
        hidden: Sequence[int],
        rng: np.random.Generator,
    ) -> None:
        self.observation_space, self.action_space = spaces
        inputs, outputs = self.observation_space.size, self.action_space.size
        self.policy = _network(policy, "policy", [inputs, *hidden, outputs], 0.01, rng)
        self.value = _network(value, "value", [inputs, *hidden, 1], 1.0, rng)
        self.log_std = nn.Parameter(torch.zeros(outputs, dtype=torch.float32))
        self.observed, self.returns = Moments(inputs), Moments(1)
        #: The policy's outputs are in half-widths from the centre of the actions' box.
        self.action_frame: tuple[Any, Any] = (
            (0, 1) if self.action_space.discrete else self.action_space.frame()
        )

    def policy_parameters(self) -> list[nn.Parameter]:
        spread = [] if self.action_space.discrete else [self.log_std]
        return [parameter for parameter in self.policy.parameters() if parameter.requires_grad] + spread

    def inputs(self, observations: NDArray[Any]) -> torch.Tensor:
        rows = (self.observation_space.rows(observations) - self.observed.mean) / self.observed.scale
        return torch.from_numpy(rows.astype(np.float32))

    def distribution(self, inputs: torch.Tensor) -> Distribution:
        """In float64, where a small divergence keeps its digits."""
        outputs = self.policy(inputs).double()
        if self.action_space.discrete:
            return Categorical(logits=outputs, validate_args=False)
        return Independent(
            Normal(outputs, self.log_std.double().exp(), validate_args=False), 1, validate_args=False
        )

    def noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> FloatArray:
        """What `act` adds to the policy's outputs to draw from `distribution`."""
        shape = (*shape, self.action_space.size)
        if self.action_space.discrete:
            return rng.gumbel(size=shape)
        return rng.normal(size=shape) * self.log_std.detach().exp().numpy()

    def act(self, observations: NDArray[Any], noise: FloatArray | float) -> NDArray[Any]:
        with torch.inference_mode():
            outputs = self.policy(self.inputs(observations)).numpy() + noise
        return outputs.argmax(axis=1) if self.action_space.discrete else outputs

    def actions(self, drawn: NDArray[Any], space: Space) -> NDArray[Any]:
        """What an environment with this action space is given for the results of `act`."""
        center, unit = self.action_frame
        return space.actions(drawn if space.discrete else center + unit * drawn)

    def values(self, inputs: torch.Tensor) -> FloatArray:
        spread = self.returns.scale * (self.returns.squares > 0)  # until returns vary, they have no unit
        with torch.no_grad():
            return self.returns.mean + spread * self.value(inputs).numpy()[:, 0]

    def standardize(self, observations: NDArray[Any]) -> None:
        """Updates the moments. The first layers absorb the change, so that the policy stays the same. Under a
        policy that cannot do that, the first moments stay."""
        count, mean, scale = self.observed.count, self.observed.mean, self.observed.scale
        layers = [_absorbing_layer(module) for module in (self.policy, self.value)] if count else []
        if layers and layers[0] is None:
            return
        self.observed.add(self.observation_space.rows(observations))
        shift, ratio = (self.observed.mean - mean) / scale, self.observed.scale / scale
        with torch.no_grad():
            for first in filter(None, layers):
                first.bias.add_(first.weight @ torch.from_numpy(shift).float())
                first.weight *= torch.from_numpy(ratio).float()

    @contextmanager
    def unchanged_on_failure(self) -> Iterator[None]:
        """An update that fails or is interrupted leaves the networks as they were before it."""
        parameters = [*self.policy.parameters(), *self.value.parameters(), self.log_std]
        values = [parameter.detach().clone() for parameter in parameters]
        moments = copy.copy(self.observed), copy.copy(self.returns)
        try:
            yield
        except BaseException:
            self.observed, self.returns = moments
            for parameter, value in zip(parameters, values, strict=True):
                parameter.detach().copy_(value)
            raise
