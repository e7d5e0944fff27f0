"""The ``device`` argument, and arrays on a GPU. CuPy is imported only once a GPU is asked for."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

#: A CuPy array.
GpuArray: TypeAlias = Any
Device: TypeAlias = str | None

_OUT_OF_MEMORY = 2  # CUDA's status


def is_on_gpu(values: Any) -> bool:
    return (
        type(values) is not np.ndarray
        and hasattr(type(values), "__dlpack__")
        and "cuda" in str(getattr(values, "device", "")).lower()
    )


def _is_tensor(values: Any) -> bool:
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def _exportable(tensor: Any) -> Any:
    """DLPack takes no gradient, and NumPy has no bfloat16."""
    return tensor.detach().float() if tensor.dtype == sys.modules["torch"].bfloat16 else tensor.detach()


def _cupy() -> Any:
    try:
        import cupy
    except ModuleNotFoundError as error:
        message = "device='cuda' needs CuPy: install statblitz with its 'gpu' extra, or pass device='cpu'."
        raise ModuleNotFoundError(message, name=error.name) from error
    return cupy


def to_host(values: Any) -> Any:
    """A copy of an array that is on a GPU. Anything else is returned as it is."""
    if not is_on_gpu(values):
        return values
    if _is_tensor(values):
        return _exportable(values).cpu().numpy()
    return values.get() if hasattr(values, "get") else np.asarray(values)


def to_gpu(values: Any) -> GpuArray:
    """A view of an array that is on the GPU, and a copy of any other."""
    cupy = _cupy()
    if not is_on_gpu(values):
        return cupy.asarray(values)
    if not isinstance(values, cupy.ndarray):
        values = cupy.from_dlpack(_exportable(values) if _is_tensor(values) else values)
    if (own := values.device.id) != (current := cupy.cuda.Device().id):
        raise ValueError(
            f"An array is on GPU {own}, but the current one is {current}. Move it, or work within "
            f"`with cupy.cuda.Device({own})`."
        )
    return values


def beside(values: Any, other: Any) -> Any:
    """``values`` where ``other`` is, and in its library."""
    if not is_on_gpu(other):
        return to_host(values)
    return sys.modules["torch"].from_dlpack(to_gpu(values)) if _is_tensor(other) else to_gpu(values)


@contextmanager
def gpu_work() -> Iterator[None]:
    """Requires a GPU, and explains its running out of memory."""
    cupy = _cupy()
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise RuntimeError(
            f"device='cuda' needs an NVIDIA GPU and a driver for CuPy's version of CUDA ({error}). Install "
            "or update the driver, or pass device='cpu'."
        ) from error
    try:
        yield
    except (cupy.cuda.memory.OutOfMemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and getattr(error, "status", None) != _OUT_OF_MEMORY:
            raise
        raise MemoryError(
            f"The GPU has too little free memory. {str(error).rstrip('.')}. Free some (PyTorch keeps its own "
            "until torch.cuda.empty_cache()), use fewer rows, or pass device='cpu'."
        ) from error


@contextmanager
def using(device: Device, *data: Any) -> Iterator[bool]:
    """Yields whether the work is for the GPU. With no ``device``, it is if any of the data are there."""
    if not (device is None or (isinstance(device, str) and device in ("cpu", "cuda"))):
        raise ValueError(f"device must be 'cpu', 'cuda' or None, got {device!r}.")
    if device == "cpu" or (device is None and not any(map(is_on_gpu, data))):
        yield False
        return
    with gpu_work():
        yield True
