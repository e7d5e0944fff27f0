import matplotlib
import pytest

from statblitz._runtime import context as _runtime

matplotlib.use("Agg")


@pytest.fixture(params=_runtime.available_simd_levels())
def simd_level(request):
    """Runs the test once at each SIMD level that this machine has."""
    previous = _runtime.simd_level()
    _runtime.set_simd_level(request.param)
    yield request.param
    _runtime.set_simd_level(previous)
