"""Default networks, users' networks, and planar flows."""

import copy
import itertools
import math
from collections.abc import Sequence
from typing import Any

from statblitz._base.parameters import check_type
from statblitz._runtime.memory import require_memory
from statblitz._torch.backend import Backend
from statblitz._torch.library import Tensor, functional, nn, torch

ACTIVATIONS = {"relu": nn.ReLU, "leaky_relu": lambda: nn.LeakyReLU(0.1), "tanh": nn.Tanh}


def linear(inputs: int, outputs: int, backend: Backend) -> nn.Linear:
    """PyTorch's usual start, from our generator."""
    require_memory(16 * inputs * outputs, f"Training a {inputs} x {outputs} layer", "Use fewer units.")
    layer = nn.Linear(inputs, outputs, device="meta")
    layer.weight = nn.Parameter((2 * backend.uniform(outputs, inputs) - 1) / math.sqrt(inputs))
    layer.bias = nn.Parameter((2 * backend.uniform(outputs) - 1) / math.sqrt(inputs))
    return layer


def module_copy(given: Any, name: str) -> nn.Module:
    return copy.deepcopy(check_type(name, given, nn.Module, "a torch.nn.Module")).eval()


def own_copy(given: Any, name: str, backend: Backend) -> nn.Module:
    return module_copy(given, name).to(backend.device, backend.dtype)


def network(given: Any, name: str, sizes: Sequence[int], backend: Backend, activation: str = "relu") -> Any:
    """A copy of the user's module, whose shapes are checked, or else dense layers of these ``sizes``."""
    if given is None:
        layers: list[Any] = []
        for inputs, outputs in itertools.pairwise(sizes):
            layers += [linear(inputs, outputs, backend), ACTIVATIONS[activation]()]  # type: ignore[operator]
        return nn.Sequential(*layers[:-1])
    module = own_copy(given, name, backend)
    require_mapping(module, name, backend.uniform(2, sizes[0]), sizes[-1])
    return module


def require_mapping(module: nn.Module, name: str, rows: Tensor, width: int | None) -> None:
    """That a user's module gives one row of this ``width``, or of any, for each of ``rows``."""
    demand = f"{name} must map (n, {rows.shape[1]}) to (n, {width or 'width'})"
    try:
        result = module(rows)
    except RuntimeError as error:
        raise ValueError(f"{demand} in {rows.dtype}: {error}") from error
    found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
    if not isinstance(found, tuple) or len(found) != 2 or found != (len(rows), width or found[1]):
        raise ValueError(f"{demand}, but gave {found} for {len(rows)} rows.")


def on_last_axis(module: nn.Module, inputs: Tensor) -> Tensor:
    """Users' modules see two dimensions only."""
    if inputs.ndim == 2:
        return module(inputs)
    return module(inputs.flatten(0, -2)).unflatten(0, inputs.shape[:-1])


def _planar_parts(packed: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """u, w, b and 1 + u'w, after u has moved along w until u'w > -1, which makes the map invertible."""
    size = packed.shape[-1] // 2
    u, w, b = packed.split([size, size, 1], -1)
    product = (u * w).sum(-1, keepdim=True)
    stretch = functional.softplus(product + math.log(math.e - 1))  # 1 where the product is 0
    return u + (stretch - 1 - product) * w / w.square().sum(-1, keepdim=True).clamp_min(1e-12), w, b, stretch


def _log_determinant(h: Tensor, stretch: Tensor) -> Tensor:
    """log(1 + u' psi) with psi = (1 - h^2) w, as a sum of positive terms."""
    return (h.square() + (1 - h.square()) * stretch).log().squeeze(-1)


def planar(z: Tensor, packed: Tensor) -> tuple[Tensor, Tensor]:
    """z + u tanh(w'z + b) and its log-determinant. The last axis of ``packed`` holds u, w and b."""
    u, w, b, stretch = _planar_parts(packed)
    h = torch.tanh((z * w).sum(-1, keepdim=True) + b)
    return z + u * h, _log_determinant(h, stretch)


def planar_inverse(image: Tensor, packed: Tensor) -> tuple[Tensor, Tensor]:
    """The z that `planar` maps to ``image``, and the log-determinant there."""
    u, w, b, stretch = _planar_parts(packed)
    # a = w'z + b solves a + u'w tanh(a) = w'image + b, whose left side increases.
    target, gain = (image * w).sum(-1, keepdim=True) + b, stretch - 1
    with torch.no_grad():
        a, reach = target, gain.abs()
        for _ in range(32):
            reach = reach / 2
            a = a - reach * torch.sign(a + gain * a.tanh() - target)
        slope = 1 + gain * (1 - a.tanh().square())
    # A Newton step doubles the digits and carries the implicit gradient.
    h = torch.tanh(a - (a + gain * a.tanh() - target) / slope)
    return image - u * h, _log_determinant(h, stretch)
