import os

import pytest

from statblitz._runtime.device import using


@pytest.fixture
def cupy():
    """Skips the test, with the error that a user would get, unless there is a GPU."""
    try:
        with using("cuda"):
            import cupy
    except (ModuleNotFoundError, RuntimeError) as error:
        pytest.skip(str(error))
    if os.environ.get("STATBLITZ_UNPOOLED"):  # a pool would hide the ends of arrays from compute-sanitizer
        cupy.cuda.set_allocator(None)
    return cupy


@pytest.fixture
def torch(cupy):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a PyTorch built for CUDA")
    return torch


@pytest.fixture
def small_launches(cupy, monkeypatch):
    """Cuts small problems as large ones are: into many launches, whose blocks take several tiles."""
    from statblitz._cuda import launch, tiles

    for module in launch, tiles:
        monkeypatch.setattr(module, "LAUNCH_COST", 1)
    monkeypatch.setattr(tiles, "_LEAST_SIDE", 192)
    monkeypatch.setattr(tiles, "_BLOCKS", 5)
    monkeypatch.setattr(tiles, "_STORED_SIDE", 192)
