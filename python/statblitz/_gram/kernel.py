"""Kernels and their bandwidths."""

import dataclasses
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy.spatial.distance import cdist, pdist

from statblitz._base.parameters import check_choice, check_float, check_int
from statblitz._base.typing import FloatArray
from statblitz._gram.samples import spread_rows
from statblitz._gram.table import Entry, Parameters, entry_named
from statblitz._runtime.device import to_host
from statblitz._storage import stored

MEDIAN_ROWS = 500

Gamma: TypeAlias = float | Literal["median"] | None


@stored("kernels.Kernel")
@dataclass(frozen=True)
class Kernel:
    """A kernel with its parameters, for any ``kernel`` argument where a name is not enough.

    Parameters
    ----------
    name : str, default="rbf"
        With r the Euclidean distance between x and y:

        - "rbf": ``exp(-gamma r**2)``
        - "laplacian": ``exp(-gamma * sum(abs(x - y)))``
        - "matern": the Matern kernel of smoothness ``nu`` and length scale ``1 / gamma``
        - "linear": ``x @ y``
        - "cosine": the same, of rows scaled to a length of 1
        - "polynomial" or "poly": ``(gamma * x @ y + coef0)**degree``
        - "sigmoid": ``tanh(gamma * x @ y + coef0)``, which is not positive definite, and so makes no test
        - "distance": ``(norm(x) + norm(y) - r) / 2``
        - "delta": 1 for equal rows, and otherwise 0
        - "precomputed": the data are the Gram matrix itself
    gamma : float or "median", optional
        "median" takes the median m of the non-zero distances among up to 500 rows, and gives
        ``1 / m`` for "laplacian" and "matern", and ``1 / (2 m**2)`` for the others. None leaves the
        choice to the function that is called.
    degree : int, default=3
    coef0 : float, default=1.0
    nu : {0.5, 1.5, 2.5}, default=1.5

    Examples
    --------
    >>> from statblitz.kernels import Kernel, gram
    >>> gram([0.0, 1.0], kernel=Kernel("matern", gamma=2, nu=0.5)).round(3)
    array([[1.   , 0.135],
           [0.135, 1.   ]])
    """

    name: str = "rbf"
    gamma: Gamma = None
    _: KW_ONLY
    degree: int = 3
    coef0: float = 1.0
    nu: float = 1.5

    def __post_init__(self) -> None:
        entry_named(self.name)
        check_int("degree", self.degree, 1, 100)
        check_float("coef0", self.coef0)
        check_choice("nu", check_float("nu", self.nu), (0.5, 1.5, 2.5))
        if isinstance(self.gamma, str):
            if self.gamma != "median":
                raise ValueError(f"gamma must be a positive number or 'median', got {self.gamma!r}.")
        elif self.gamma is not None:
            check_float("gamma", self.gamma, above=0)
            if not has_gamma(self):
                raise ValueError(f"The {self.name} kernel has no gamma, but got gamma={self.gamma}.")

    @property
    def _entry(self) -> Entry:
        return entry_named(self.name)

    def _parameters(self, gamma: Any) -> Parameters:
        return Parameters(gamma, self.coef0, self.degree, self.nu)


KernelLike: TypeAlias = str | Kernel
KernelPair: TypeAlias = KernelLike | tuple[KernelLike, KernelLike]
OptionalKernelPair: TypeAlias = KernelLike | tuple[KernelLike | None, KernelLike | None] | None
GammaPair: TypeAlias = Gamma | tuple[Gamma, Gamma]


def has_gamma(kernel: Kernel) -> bool:
    return kernel._entry.power > 0


def as_kernel(kernel: KernelLike, gamma: Gamma) -> Kernel:
    if not isinstance(kernel, Kernel):
        return Kernel(kernel, gamma)
    if gamma is not None and kernel.gamma is not None:
        raise ValueError("gamma is given twice: as an argument, and in the Kernel.")
    return kernel if gamma is None else dataclasses.replace(kernel, gamma=gamma)


def definite_kernel(kernel: KernelLike, gamma: Gamma) -> Kernel:
    if not (chosen := as_kernel(kernel, gamma))._entry.is_definite:
        raise ValueError(f"The {chosen.name} kernel is not positive definite, which this statistic needs.")
    return chosen


def chosen_kernel(kernel: KernelLike | None, gamma: Gamma) -> Kernel | None:
    """None stands for the default kernel. A ``gamma`` alone is that of an RBF kernel on the given columns."""
    return (
        None
        if kernel is None and gamma is None
        else definite_kernel("rbf" if kernel is None else kernel, gamma)
    )


def for_each(name: str, value: Any, count: int) -> list[Any]:
    """One value for all variables, or a tuple with one for each."""
    if not isinstance(value, tuple | list):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} must be one value, or {count}, one for each variable; got {value!r}.")
    return list(value)


def median_distance(points: FloatArray, metric: str) -> float:
    """The median of the non-zero distances; 1 if there is none."""
    rows = to_host(points[spread_rows(len(points), MEDIAN_ROWS)])
    if (rows == rows[0]).all():  # the few rows that differ, if any, were passed over
        points = to_host(points)
        rows = points[(points != rows[0]).any(axis=1)] - rows[0]
        if not rows.size:
            return 1.0
        distances = cdist(rows, np.zeros_like(rows[:1]), metric)
    else:
        distances = pdist(rows, metric)
    distances = distances[distances > 0]
    if not distances.size:
        return 0.0
    middle = distances.size // 2
    distances.partition(middle)
    return float(
        distances[middle] if distances.size % 2 else (distances[:middle].max() + distances[middle]) / 2
    )


def fitted_gamma(kernel: Kernel, points: FloatArray, default: float | Literal["median"] = "median") -> float:
    gamma = default if kernel.gamma is None else kernel.gamma
    if not has_gamma(kernel) or not points.size:
        return 1.0
    if not isinstance(gamma, str):
        return float(gamma)
    median = median_distance(points, kernel._entry.metric)
    if not 1e-140 < median < 1e140:
        raise ValueError("The distances between rows are too large or too small to square. Rescale the data.")
    return float(kernel._entry.median_gamma(median))
