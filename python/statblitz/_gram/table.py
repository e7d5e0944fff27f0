"""The table of kernels. A new one is an entry here, and a profile in gram.cpp and in profiles.cuh."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from statblitz._base.parameters import check_choice
from statblitz._base.typing import FloatArray


class Parameters(NamedTuple):
    gamma: Any = 1.0
    coef0: float = 0.0
    degree: float = 1
    nu: float = 1.5


class Entry(NamedTuple):
    names: tuple[str, ...]
    #: What it is a function of: "sqeuclidean", "euclidean", "cityblock", "product" or "equality".
    measure: str
    #: From the measure, the parameters, and NumPy or PyTorch.
    formula: Callable[[Any, Parameters, Any], Any]
    #: The core's vector function for the formula.
    profile: str = ""
    #: gamma is in units of one over the rows' to this power; 0 if it has none. The median heuristic is
    #: ``1 / (power * median**power)``.
    power: int = 0
    #: Of a stationary kernel: frequencies from its spectral law, given the parameters, a generator and a
    #: shape.
    frequencies: Callable[[Parameters, np.random.Generator, tuple[int, int]], FloatArray] | None = None
    #: Whether centring in the feature space makes it blind to the rows' origin.
    has_free_origin: bool = False
    #: Whether the rows are first scaled to a length of 1.
    has_unit_rows: bool = False
    #: Each row adds this times its length to its entries.
    length_share: float = 0.0
    is_definite: bool = True

    @property
    def is_stationary(self) -> bool:
        return self.frequencies is not None

    @property
    def is_linear(self) -> bool:
        return self.measure == "product" and not self.power

    @property
    def metric(self) -> str:
        """That of the median heuristic."""
        return "cityblock" if self.measure == "cityblock" else "euclidean"

    @property
    def takes_sparse_rows(self) -> bool:
        return self.measure in ("sqeuclidean", "euclidean", "product") and not self.length_share

    def median_gamma(self, median: Any) -> Any:
        return 1 / (self.power * median**self.power)

    def arguments(self, parameters: Parameters) -> tuple[str, float, float, int]:
        """Those of the core."""
        gamma, coef0, degree, nu = Parameters() if self.is_linear else parameters
        return self.profile.format(nu=float(nu)), float(gamma), float(coef0), int(degree)


def _matern(distances: Any, p: Parameters, xp: Any) -> Any:
    s = (2 * p.nu) ** 0.5 * p.gamma * distances
    return {0.5: 1, 1.5: 1 + s, 2.5: 1 + s + s * s / 3}[p.nu] * xp.exp(-s)


def _student(p: Parameters, random: np.random.Generator, shape: tuple[int, int]) -> FloatArray:
    spreads = np.sqrt(2 * p.nu / random.chisquare(2 * p.nu, shape[1]))
    return p.gamma * spreads * random.standard_normal(shape)


ENTRIES = (
    Entry(
        ("rbf",),
        "sqeuclidean",
        lambda squares, p, xp: xp.exp(-p.gamma * squares),
        "rbf",
        2,
        lambda p, random, shape: (2 * p.gamma) ** 0.5 * random.standard_normal(shape),
    ),
    Entry(
        ("laplacian",),
        "cityblock",
        lambda distances, p, xp: xp.exp(-p.gamma * distances),
        "laplacian",
        1,
        lambda p, random, shape: p.gamma * random.standard_cauchy(shape),
    ),
    Entry(("matern",), "euclidean", _matern, "matern{nu}", 1, _student),
    Entry(("linear",), "product", lambda products, p, xp: products, "polynomial", has_free_origin=True),
    Entry(("cosine",), "product", lambda products, p, xp: products, "polynomial", has_unit_rows=True),
    Entry(
        ("polynomial", "poly"),
        "product",
        lambda products, p, xp: (p.gamma * products + p.coef0) ** p.degree,
        "polynomial",
        2,
    ),
    Entry(
        ("sigmoid",),
        "product",
        lambda products, p, xp: xp.tanh(p.gamma * products + p.coef0),
        "sigmoid",
        2,
        is_definite=False,
    ),
    Entry(
        ("distance",),
        "euclidean",
        lambda distances, p, xp: -distances / 2,
        "distance",
        has_free_origin=True,
        length_share=0.5,
    ),
    Entry(("delta",), "equality", lambda are_equal, p, xp: are_equal),
    Entry(("precomputed",), "", lambda values, p, xp: values),
)
BY_NAME = {name: entry for entry in ENTRIES for name in entry.names}
STATIONARY = tuple(entry.names[0] for entry in ENTRIES if entry.is_stationary)


def entry_named(name: Any) -> Entry:
    return BY_NAME[check_choice("kernel", name, BY_NAME)]


def bandwidth_power(profile: str) -> int:
    """That of the stationary kernel with this profile; 0 for any other, whose gamma is no bandwidth."""
    powers = (e.power for e in ENTRIES if e.is_stationary and profile.startswith(e.profile.partition("{")[0]))
    return next(powers, 0)
