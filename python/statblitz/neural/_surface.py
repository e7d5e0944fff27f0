"""The curvature and the critical points of a network's loss."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.display import ResultTable
from statblitz._base.parameters import ParameterTypeError, check_float, check_generator, check_int
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._input import check_matrix, check_numeric_target, check_vector
from statblitz._runtime.memory import require_memory
from statblitz._storage import Versioned
from statblitz.neural._lanczos import Lanczos

if TYPE_CHECKING:
    from statblitz._torch.backend import Backend

_LARGEST_SEARCH = 1000


@dataclass(frozen=True, repr=False, eq=False)
class ExtremeEigenvalues(Result):
    """The ends of a Hessian's spectrum, with their unit eigenvectors.

    Examples
    --------
    >>> import torch
    >>> from statblitz.neural import LossSurface
    >>> surface = LossSurface(torch.nn.Linear(2, 1, bias=False), [[2, 0], [0, 4]], [1, 1])
    >>> surface.extreme_eigenvalues()
    ExtremeEigenvalues(smallest=2, largest=8, ...)
    """

    smallest: float
    largest: float
    smallest_vector: FloatArray
    largest_vector: FloatArray
    #: An eigenvalue lies within this distance of each estimate.
    residual: float


@dataclass(frozen=True, repr=False, eq=False)
class SpectralDensity(Result):
    """A discrete distribution, ``weights`` on ``nodes``, that estimates that of a Hessian's eigenvalues.

    Examples
    --------
    >>> import torch
    >>> from statblitz.neural import LossSurface
    >>> surface = LossSurface(torch.nn.Linear(2, 1, bias=False), [[2, 0], [0, 4]], [1, 1])
    >>> spectrum = surface.spectral_density()
    >>> round(float(spectrum.weights @ spectrum.nodes), 6)  # the mean eigenvalue
    5.0
    """

    nodes: FloatArray
    weights: FloatArray

    @np.errstate(over="ignore")
    def density(self, at: ArrayLike, bandwidth: float | None = None) -> FloatArray:
        """The distribution smoothed by a Gaussian, by default of 1% of the largest eigenvalue in size."""
        default = 0.01 * np.abs(self.nodes).max() or 1.0
        width = default if bandwidth is None else check_float("bandwidth", bandwidth, above=0)
        distances = (check_vector(at, "at")[:, None] - self.nodes) / width
        return np.exp(-(distances**2) / 2) @ self.weights / (width * math.sqrt(2 * math.pi))

    def _table(self) -> ResultTable:
        return ResultTable({"node": self.nodes, "weight": self.weights})


@dataclass(frozen=True, repr=False, eq=False)
class CriticalPoints(Result):
    """Distinct points of zero gradient, by increasing loss. Index and nullity 0 mean a strict minimum.

    Examples
    --------
    >>> from torch import nn
    >>> from statblitz.neural import LossSurface
    >>> product = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    >>> LossSurface(product, [[1]], [1], alpha=0.1).critical_points(random_state=0).index
    array([0, 0, 1])
    """

    points: FloatArray
    losses: FloatArray
    #: How many eigenvalues of the Hessian are negative.
    index: IntArray
    #: How many are zero, within 1e-7 of the largest in size.
    nullity: IntArray
    #: How many searches ended elsewhere.
    n_failed: int

    def _table(self) -> ResultTable:
        return ResultTable(
            {"loss": self.losses, "index": self.index, "nullity": self.nullity}, [self._scalar_line()]
        )


class LossSurface(Versioned):
    """A network's loss on fixed data, as a function of its trainable parameters in one float64 vector.

    Methods take that vector as ``point``, in the order of ``network.parameters()``; the default is the
    network's own.

    Parameters
    ----------
    network : torch.nn.Module
        A copy is used, in evaluation mode.
    X : array of shape (n_samples, n_features)
    y : array of shape (n_samples,) or (n_samples, n_targets)
    loss : callable, optional
        Maps outputs and y, whose integers stay integers, to a number. The default is half the squared error,
        averaged over rows.
    alpha : float, default=0.0
        Adds alpha / 2 times the squared norm of the point.
    device : str or torch.device, default="cpu"

    Attributes
    ----------
    point : ndarray of shape (n_parameters,)

    Examples
    --------
    >>> import torch
    >>> from statblitz.neural import LossSurface
    >>> surface = LossSurface(torch.nn.Linear(2, 1, bias=False), [[2, 0], [0, 4]], [1, 1])
    >>> surface.hessian_vector_product([1, 1])
    array([2., 8.])
    """

    def __init__(
        self,
        network: Any,
        X: MatrixLike,
        y: ArrayLike,
        *,
        loss: Callable[[Any, Any], Any] | None = None,
        alpha: float = 0.0,
        device: Any = "cpu",
    ) -> None:
        from statblitz._torch.backend import Backend, to_numpy
        from statblitz._torch.layers import own_copy
        from statblitz.neural._derivatives import trainable

        if loss is not None and not callable(loss):
            raise ParameterTypeError(f"loss must be a function or None, got {loss!r}.")
        self._network = own_copy(network, "network", Backend("cpu", 0, double=True))
        self._X = check_matrix(X).astype(np.float64)
        self._y = check_numeric_target(y, len(self._X), multi_output=True).astype(
            np.int64 if loss and np.asarray(y).dtype.kind in "iu" else np.float64
        )
        self._criterion, self._alpha, self.device = loss, check_float("alpha", alpha, 0), device
        pieces = [to_numpy(parameter).ravel() for parameter in trainable(self._network).values()]
        if not pieces:
            raise ValueError("network has no parameter that requires a gradient.")
        self.point: FloatArray = np.concatenate(pieces)
        try:
            self.value()
        except RuntimeError as error:
            raise ValueError(f"network and loss cannot be applied to X and y: {error}") from error

    def _at(self, point: ArrayLike | None) -> tuple[Callable[[Any], Any], Any, "Backend"]:
        from statblitz._torch.backend import Backend
        from statblitz.neural._derivatives import flat_loss

        backend = Backend(self.device, 0, double=True)
        # An evaluation swaps the module's parameters, so threads must not share it.
        network = copy.deepcopy(self._network).to(backend.device)
        X, y = backend.tensor(self._X), backend.tensor(self._y)
        vector = check_vector(self.point if point is None else point, "point", len(self.point))
        return flat_loss(network, X, y, self._criterion, self._alpha), backend.tensor(vector), backend

    def _operator(self, point: ArrayLike | None) -> Callable[[FloatArray], FloatArray]:
        from statblitz.neural._derivatives import hessian_operator

        return hessian_operator(*self._at(point))

    def value(self, point: ArrayLike | None = None) -> float:
        """The loss."""
        loss, vector, _ = self._at(point)
        if math.isnan(value := loss(vector).item()):
            raise FloatingPointError("The loss is NaN at this point.")
        return float(value)

    def gradient(self, point: ArrayLike | None = None) -> FloatArray:
        """The gradient of the loss."""
        from statblitz._torch.backend import to_numpy
        from statblitz._torch.library import torch

        loss, vector, _ = self._at(point)
        return to_numpy(torch.func.grad(loss)(vector))

    def hessian(self, point: ArrayLike | None = None) -> FloatArray:
        """The dense Hessian, for small networks."""
        from statblitz._torch.backend import to_numpy
        from statblitz.neural._derivatives import hessian

        require_memory(24 * len(self.point) ** 2, "The dense Hessian", "Use hessian_vector_product.")
        loss, vector, _ = self._at(point)
        return to_numpy(hessian(loss)(vector))

    def hessian_vector_product(self, vector: ArrayLike, point: ArrayLike | None = None) -> FloatArray:
        """The Hessian times ``vector``, at the cost of a few gradients."""
        return self._operator(point)(check_vector(vector, "vector", len(self.point)))

    def extreme_eigenvalues(
        self,
        point: ArrayLike | None = None,
        *,
        tol: float = 1e-6,
        max_iter: int = 300,
        random_state: RandomStateLike = None,
    ) -> ExtremeEigenvalues:
        """Both ends of the spectrum by Lanczos, until the residual is ``tol`` times the larger in size."""
        tol, start = (
            check_float("tol", tol, above=0),
            check_generator(random_state).normal(size=len(self.point)),
        )
        lanczos = Lanczos(self._operator(point), start, check_int("max_iter", max_iter, 1))
        for _ in lanczos:
            values, vectors, residuals = lanczos.ritz()
            if (residual := float(residuals[[0, -1]].max())) <= tol * np.abs(values).max():
                break
        else:
            message = f"Lanczos stopped with a residual of {residual:.2g}. Raise max_iter or tol."
            warn(message, ConvergenceWarning)
        low, high = vectors[:, [0, -1]].T @ lanczos.basis[: len(values)]
        return ExtremeEigenvalues(float(values[0]), float(values[-1]), low, high, residual)

    def spectral_density(
        self,
        point: ArrayLike | None = None,
        *,
        n_steps: int = 60,
        n_probes: int = 10,
        random_state: RandomStateLike = None,
    ) -> SpectralDensity:
        """Lanczos quadrature from vectors of random signs; unbiased for moments below 2 ``n_steps``."""
        n_steps, n_probes = check_int("n_steps", n_steps, 1), check_int("n_probes", n_probes, 1)
        multiply, rng, rules = self._operator(point), check_generator(random_state), []
        for _ in range(n_probes):
            lanczos = Lanczos(multiply, rng.choice([-1.0, 1.0], len(self.point)), n_steps)
            list(lanczos)
            values, vectors, _ = lanczos.ritz()
            rules.append([values, vectors[0] ** 2 / n_probes])
        nodes, weights = np.hstack(rules)
        order = nodes.argsort()
        return SpectralDensity(nodes[order], weights[order])

    def critical_points(
        self,
        n_init: int = 50,
        *,
        scale: float = 1.0,
        max_index: int | None = None,
        max_iter: int = 1000,
        random_state: RandomStateLike = None,
    ) -> CriticalPoints:
        """Solve gradient = 0 from points drawn from ``N(0, scale^2 I)``, and classify what is found.

        Each step decomposes the dense Hessian, so the limit is 1,000 parameters. The loss should be smooth.
        A small ``alpha`` keeps searches from drifting off where units saturate. ``max_index`` limits the
        directions that a search may climb; 0 finds minima, which free searches seldom meet.
        """
        from statblitz._torch.backend import to_numpy
        from statblitz.neural._critical import ZERO, search

        size, n_init = len(self.point), check_int("n_init", n_init, 1)
        scale, max_iter = check_float("scale", scale, above=0), check_int("max_iter", max_iter, 1)
        most = size if max_index is None else check_int("max_index", max_index, 0)
        if size > _LARGEST_SEARCH:
            raise ValueError(f"critical_points takes up to {_LARGEST_SEARCH} parameters, got {size}.")
        require_memory(24 * n_init * size, f"n_init={n_init}", "Ask for fewer.")
        loss, _, backend = self._at(None)
        starts = backend.tensor(scale * check_generator(random_state).normal(size=(n_init, size)))
        blocks = starts.split(max(1, 2**23 // (size * min(size, 64) * (len(self._X) + size))))
        found = [map(to_numpy, search(loss, block, scale, most, max_iter)) for block in blocks]
        points, losses, spectra = map(np.concatenate, zip(*found, strict=True))
        if not len(points):
            message = "No search converged. Raise n_init, max_iter or alpha, or lower scale."
            warn(message, ConvergenceWarning)
        kept: list[int] = []
        for row in losses.argsort():
            if not (np.abs(points[kept] - points[row]).max(axis=1) < 1e-5 * scale).any():
                kept.append(row)
        spectra = spectra[kept]
        zero = ZERO * np.abs(spectra).max(axis=1, keepdims=True)
        index, nullity = (spectra < -zero).sum(axis=1), (np.abs(spectra) <= zero).sum(axis=1)
        return CriticalPoints(points[kept], losses[kept], index, nullity, n_init - len(points))
