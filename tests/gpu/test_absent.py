"""What holds without a GPU."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import statblitz
from statblitz import kernels
from statblitz._gram.placement import Placement
from statblitz._gram.table import ENTRIES, Parameters
from statblitz.cluster import KMeans
from statblitz.manifold import KernelPCA

X = np.random.default_rng(0).normal(size=(30, 2))
CALLS = {
    **{
        name: lambda device, name=name: getattr(kernels, name)(X, X, device=device)
        for name in ("gram", "gram_operator", "hsic", "hsic_test", "mmd", "mmd_test")
    },
    **{
        kind.__name__: lambda device, kind=kind: kind(device=device).fit(X, X[:, 0])
        for kind in (KMeans, KernelPCA, kernels.KernelRidge, kernels.KernelRidgeCV)
    },
}


@pytest.mark.parametrize("name", CALLS)
def test_without_cupy_the_error_names_the_extra(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ModuleNotFoundError, match="'gpu' extra, or pass device='cpu'"):
        CALLS[name]("cuda")
    assert CALLS[name]("cpu") is not None


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("device", ["gpu", "cuda:1", 0])
def test_other_devices_are_refused(name, device):
    with pytest.raises(ValueError, match="device must be 'cpu', 'cuda' or None"):
        CALLS[name](device)


def test_without_a_driver_the_error_names_it():
    cupy = pytest.importorskip("cupy")
    if cupy.cuda.is_available():
        pytest.skip("needs CuPy without a GPU")
    with pytest.raises(RuntimeError, match="needs an NVIDIA GPU and a driver"):
        CALLS["hsic"]("cuda")


def test_every_kernel_has_a_cuda_profile():
    listed = re.findall(
        r'^    "(.+)": "', (Path(statblitz.__file__).parent / "_cuda/tiles.py").read_text(), re.M
    )
    wanted = {e.arguments(Parameters(nu=nu))[0] for e in ENTRIES if e.profile for nu in (0.5, 1.5, 2.5)}
    assert set(listed) == wanted


def test_fast_arithmetic_is_chosen_only_where_it_keeps_its_digits():
    def choice(points, gamma, allows_float32=True):
        origin, precision = Placement.of(points, allows_float32).arithmetic(gamma)
        return "differences" if origin is None else precision

    assert choice(X, 0.3) == choice(X + 1e6, 0.3) == np.float32
    assert choice(X, 0.3, allows_float32=False) == choice(X, 1e-5) == np.float64
    assert choice(X, 1e3) == choice(np.vstack([X, X + 1e4]), 0.3) == "differences"
