"""Where a computation runs, and its private random streams.

Users' modules draw from PyTorch's global generator, so it is seeded and restored around them, under a lock.
"""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from statblitz._base.parameters import ParameterTypeError, check_generator
from statblitz._base.typing import RandomStateLike
from statblitz._torch.library import Tensor, nn, torch

_Module = TypeVar("_Module", bound=nn.Module)
_GLOBAL_STREAM = threading.RLock()


def _check_device(device: Any) -> torch.device:
    if not isinstance(device, str | torch.device):
        raise ParameterTypeError(f"device must be a string or a torch.device, got {device!r}.")
    try:
        return torch.Generator(torch.empty(0, device=device).device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device {device!r} cannot be used here; try 'cpu'. {error}") from error


def to_numpy(tensor: Tensor) -> NDArray[Any]:
    return tensor.detach().cpu().numpy()


class Backend:
    """A device, a floating-point type and seeded generators. PyTorch's global generator is not used."""

    def __init__(self, device: Any, random_state: RandomStateLike, *, double: bool = False) -> None:
        self.device, self.rng = _check_device(device), check_generator(random_state)
        self.dtype = torch.float64 if double else torch.float32
        self.generator = self._new_generator(self.device)

    def _new_generator(self, device: torch.device) -> torch.Generator:
        return torch.Generator(device).manual_seed(int(self.rng.integers(2**63)))

    def tensor(self, array: NDArray[Any]) -> Tensor:
        """Integers stay integers. The result may share the array's memory, unless that is read-only."""
        tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
        return tensor.to(self.device, self.dtype if tensor.is_floating_point() else torch.int64)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device, dtype=self.dtype)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.device, dtype=self.dtype)

    def integers(self, high: int, count: int) -> Tensor:
        return torch.randint(high, (count,), generator=self.generator, device=self.device)

    def place(self, fitted: _Module) -> _Module:
        """A fitted module on the device. The original stays on the CPU, so that its pickle opens anywhere."""
        return fitted if self.device.type == "cpu" else copy.deepcopy(fitted).to(self.device)

    def map_rows(self, function: Callable[..., Tensor], *arrays: NDArray[Any], width: int) -> NDArray[Any]:
        """``function`` of the rows, in blocks that stay small if it holds ``width`` numbers for each row."""
        size = max(1, 2**21 // width)
        with torch.no_grad():
            blocks = [
                to_numpy(function(*(self.tensor(array[start : start + size]) for array in arrays)))
                for start in range(0, len(arrays[0]), size)
            ]
        return np.concatenate(blocks)

    @contextmanager
    def lending_global_stream(self, needed: bool = True) -> Iterator[None]:
        """For users' code, such as dropout, that draws from the global generator: seeds and restores it."""
        if not needed:
            yield
            return
        others = [] if self.device.type == "cpu" else [self.device]
        with _GLOBAL_STREAM, torch.random.fork_rng(others, device_type=self.device.type):
            torch.set_rng_state(self._new_generator(torch.device("cpu")).get_state())
            for device in others:
                torch.get_device_module(device).set_rng_state(self._new_generator(device).get_state(), device)
            yield
