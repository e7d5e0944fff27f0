import matplotlib
import matplotlib.pyplot as plt
import pytest

from statblitz._runtime import context as _runtime

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    """Matplotlib warns at the twenty-first open figure, whichever tests left the others."""
    yield
    if plt.get_fignums():
        plt.close("all")


@pytest.fixture(params=_runtime.available_simd_levels())
def simd_level(request):
    """Runs the test once at each SIMD level that this machine has."""
    previous = _runtime.simd_level()
    _runtime.set_simd_level(request.param)
    yield request.param
    _runtime.set_simd_level(previous)
