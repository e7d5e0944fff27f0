"""Variational families. Each draws differentiably and has a density everywhere."""

import copy
import math

from statblitz._storage import stored
from statblitz._torch.backend import Backend
from statblitz._torch.layers import planar, planar_inverse
from statblitz._torch.library import Tensor, nn, torch


def _standard_log_density(noise: Tensor) -> Tensor:
    return -(noise.square() + math.log(2 * math.pi)).sum(-1) / 2


class Family(nn.Module):
    #: Whether `log_density` is cheap enough for every step.
    explicit = True

    def draw(self, count: int, backend: Backend) -> tuple[Tensor, Tensor]:
        """Independent draws and their log densities."""
        raise NotImplementedError

    def log_density(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def quadrature(self, count: int, backend: Backend) -> tuple[Tensor, Tensor, Tensor]:
        """Points, their log densities and weights, all differentiable, whose sums estimate expectations."""
        z, log_q = self.draw(count, backend)
        return z, log_q, torch.full_like(log_q, 1 / count)

    def moments(self) -> tuple[Tensor, Tensor] | None:
        """The mean and a matrix R with covariance R R' (a vector if diagonal), where they are known."""
        return None


@stored("neural.Gaussian")
class Gaussian(Family):
    """mean + diag(scale) (I + strictly lower triangle) noise, which also serves as an affine map."""

    def __init__(self, mean: Tensor, full: bool) -> None:
        super().__init__()
        self.mean, self.log_scale = nn.Parameter(mean.clone()), nn.Parameter(torch.zeros_like(mean))
        self.lower = nn.Parameter(mean.new_zeros(len(mean), len(mean))) if full else None

    @classmethod
    def of(cls, mean: Tensor, root: Tensor) -> "Gaussian":
        """A fixed one, with this lower triangular `root`, or this diagonal."""
        gaussian = cls(mean, full=root.ndim == 2).requires_grad_(False)
        gaussian._set_root(root)
        return gaussian

    def _set_root(self, root: Tensor) -> None:
        self.log_scale.copy_((root if self.lower is None else root.diagonal()).log())
        if self.lower is not None:
            self.lower.copy_(root / root.diagonal()[:, None] * math.sqrt(len(root)))

    def root(self) -> Tensor:
        scale = self.log_scale.exp()
        if self.lower is None:
            return scale
        # The divisor keeps a step of Adam, which moves every entry alike, from growing with the dimension.
        return torch.diag(scale) + scale[:, None] * self.lower.tril(-1) / math.sqrt(len(scale))

    def stretch(self, noise: Tensor) -> Tensor:
        return noise * self.root() if self.lower is None else noise @ self.root().T

    def forward(self, noise: Tensor) -> Tensor:
        return self.mean + self.stretch(noise)

    def inverse(self, z: Tensor) -> Tensor:
        if self.lower is None:
            return (z - self.mean) / self.root()
        return torch.linalg.solve_triangular(self.root(), (z - self.mean).T, upper=False).T

    def absorb(self, inner: "Gaussian") -> None:
        """Become this map after ``inner``, which is as full as this one."""
        with torch.no_grad():
            root = self.root() * inner.root() if self.lower is None else self.root() @ inner.root()
            self.mean.copy_(self(inner.mean))
            self._set_root(root)

    def draw(self, count: int, backend: Backend) -> tuple[Tensor, Tensor]:
        noise = backend.normal(count, len(self.mean))
        return self(noise), _standard_log_density(noise) - self.log_scale.sum()

    def log_density(self, z: Tensor) -> Tensor:
        return _standard_log_density(self.inverse(z)) - self.log_scale.sum()

    def moments(self) -> tuple[Tensor, Tensor]:
        return self.mean, self.root()


@stored("neural.PlanarFlow")
class PlanarFlow(Family):
    """Standard normal noise, planar maps, and then an affine one."""

    explicit = False

    def __init__(self, last: Gaussian, n_flows: int, backend: Backend) -> None:
        super().__init__()
        size = len(last.mean)
        start = backend.normal(n_flows, 2 * size + 1) / math.sqrt(size)
        start[:, :size] = 0  # the identity
        self.flows, self.last = nn.Parameter(start), last

    def draw(self, count: int, backend: Backend) -> tuple[Tensor, Tensor]:
        z = backend.normal(count, len(self.last.mean))
        log_q = _standard_log_density(z) - self.last.log_scale.sum()
        for packed in self.flows.unbind():
            z, change = planar(z, packed)
            log_q = log_q - change
        return self.last(z), log_q

    def log_density(self, z: Tensor) -> Tensor:
        z, volume = self.last.inverse(z), self.last.log_scale.sum()
        for packed in reversed(self.flows.unbind()):
            z, change = planar_inverse(z, packed)
            volume = volume + change
        return _standard_log_density(z) - volume


@stored("neural.Mixture")
class Mixture(Family):
    def __init__(self, first: Gaussian) -> None:
        super().__init__()
        self.parts, self.logits = nn.ModuleList([first]), nn.Parameter(first.mean.new_zeros(1))

    def _components(self) -> list[Gaussian]:
        return list(self.parts)  # type: ignore[arg-type]

    def grow(self, mean: Tensor) -> None:
        """Add a component here, shaped like the heaviest, with an equal share."""
        part = copy.deepcopy(self._components()[int(self.logits.argmax())])
        part.mean.data = mean.clone()
        logits = self.logits.detach().log_softmax(0)
        self.logits = nn.Parameter(torch.cat([logits, logits.new_full((1,), -math.log(len(logits)))]))
        self.parts.append(part)

    def draw(self, count: int, backend: Backend) -> tuple[Tensor, Tensor]:
        chosen = torch.searchsorted(self.logits.softmax(0).cumsum(0)[:-1], backend.uniform(count))
        z = backend.normal(count, len(self._components()[0].mean))
        for index, part in enumerate(self._components()):
            z[chosen == index] = part(z[chosen == index])
        return z, self.log_density(z)

    def quadrature(self, count: int, backend: Backend) -> tuple[Tensor, Tensor, Tensor]:
        z = torch.cat([part(backend.normal(count, len(part.mean))) for part in self._components()])
        return z, self.log_density(z), self.logits.softmax(0).repeat_interleave(count) / count

    def log_density(self, z: Tensor) -> Tensor:
        each = torch.stack([part.log_density(z) for part in self._components()], 1)
        return (each + self.logits.log_softmax(0)).logsumexp(1)


@stored("neural.Posterior")
class Posterior(nn.Module):
    """A family in standard coordinates, and the fixed affine ``frame`` that leads to the user's."""

    def __init__(self, frame: Gaussian, family: Family) -> None:
        super().__init__()
        self.frame, self.family = frame.requires_grad_(False), family

    def draw(self, count: int, backend: Backend) -> tuple[Tensor, Tensor]:
        z, log_q = self.family.draw(count, backend)
        return self.frame(z), log_q - self.frame.log_scale.sum()

    def log_density(self, z: Tensor) -> Tensor:
        return self.family.log_density(self.frame.inverse(z)) - self.frame.log_scale.sum()
