"""A report of the installation."""

import platform
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info

from statblitz import _statblitz
from statblitz._runtime import context


def get_include() -> str:
    """The folder of ``statblitz.h``, for building a C or Cython extension that calls the core.

    Examples
    --------
    >>> import os, statblitz
    >>> os.listdir(statblitz.get_include())
    ['statblitz.h']
    """
    return str(Path(__file__).parents[1] / "include")


def show_config() -> None:
    """Print versions, the SIMD level, the thread count and the BLAS libraries in use.

    Examples
    --------
    >>> import statblitz
    >>> statblitz.show_config()
    statblitz ...
    """
    context.load_blas()
    rows = [
        ("statblitz", version("statblitz")),
        ("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"),
        *((name, version(name)) for name in ("numpy", "scipy", "scikit-learn")),
        ("compiler", _statblitz.compiler),
        ("SIMD", f"{context.simd_level()} (available: {', '.join(context.available_simd_levels())})"),
        ("threads", str(_statblitz.default_threads())),
    ]
    blas = [
        f"{library['internal_api']} {library['version']} ({library['filepath']})"
        for library in threadpool_info()
        if library["user_api"] == "blas"
    ]
    rows += [("BLAS", description) for description in blas or ["SciPy's"]]
    for name, value in rows:
        print(f"{name:<13}{value}")
