"""The proposal for the evidence: q, Gaussians on the modes that q neglects, and a heavy-tailed defence."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz._torch.backend import Backend, to_numpy
from statblitz._torch.library import Tensor, torch
from statblitz.neural._elbo import LogDensity, checked, find_frame
from statblitz.neural._families import Gaussian

_STARTS, _CLIMBS, _MOST_MODES, _PILOT, _BLOCK = 256, 60, 16, 256, 256
_DEFENCE, _LEAST_SHARE = 0.15, 0.02
#: The degrees of freedom of further tails around q, whether they are joint, and the share of each.
_TAILS, _TAIL_SHARE = ((1, True), (3, False), (1, False)), 0.08


class Part(Protocol):
    def draw(self, count: int, backend: Backend) -> tuple[Tensor, Tensor]: ...

    def log_density(self, z: Tensor) -> Tensor: ...


class _Student:
    """Student's t in the coordinates of a Gaussian: of all of them together, or of each by itself."""

    def __init__(self, frame: Gaussian, degrees: int = 3, is_joint: bool = True) -> None:
        self._frame, self._degrees = frame, degrees
        self._block = len(frame.mean) if is_joint else 1

    def draw(self, count: int, backend: Backend) -> tuple[Tensor, Tensor]:
        size = len(self._frame.mean)
        spread = backend.normal(count, size // self._block, self._degrees).square().mean(2).sqrt()
        z = self._frame(backend.normal(count, size) / spread)
        return z, self.log_density(z)

    def log_density(self, z: Tensor) -> Tensor:
        block, degrees = self._block, self._degrees
        power, squares = (
            (degrees + block) / 2,
            self._frame.inverse(z).square().reshape(len(z), -1, block).sum(2),
        )
        constant = math.lgamma(power) - math.lgamma(degrees / 2) - block / 2 * math.log(degrees * math.pi)
        return (constant - power * torch.log1p(squares / degrees)).sum(1) - self._frame.log_scale.sum()


def _tolerant(log_density: Any) -> LogDensity:
    """For points far beyond q, where a density may overflow or refuse. It counts as 0 there."""

    def evaluate(z: Tensor) -> Tensor:
        with contextlib.suppress(ArithmeticError, ValueError, RuntimeError), np.errstate(all="ignore"):
            values = log_density(z.clone())
            return torch.where(values.isfinite(), values, -math.inf)
        return (
            torch.cat([evaluate(half) for half in z.chunk(2)]) if len(z) > 1 else z.new_full((1,), -math.inf)
        )

    return evaluate


def _climb(target: LogDensity, frame: Gaussian, u: Tensor, backend: Backend) -> tuple[Tensor, Tensor]:
    """Takes each row of ``u`` uphill with a step of its own, along the gradient or else at random."""

    def look(u: Tensor) -> tuple[Tensor, Tensor | None]:
        with torch.enable_grad():
            heights = target(frame(u.requires_grad_()))
            slopes = torch.autograd.grad(heights.sum(), u)[0] if heights.requires_grad else None
        return heights.detach(), slopes

    steps, (heights, slopes) = u.norm(dim=1, keepdim=True) / 8, look(u.clone())
    for _ in range(_CLIMBS if slopes is not None else 8 * _CLIMBS):
        ways = backend.normal(*u.shape) if slopes is None else slopes
        trial = u + steps * (ways / ways.norm(dim=1, keepdim=True)).nan_to_num()
        new_heights, new_slopes = look(trial.clone())
        rose = (new_heights > heights)[:, None]
        u, heights = torch.where(rose, trial, u), torch.maximum(heights, new_heights)
        steps = torch.where(rose, 1.3 * steps, (0.93 if slopes is None else 0.5) * steps)
        if slopes is not None and new_slopes is not None:
            slopes = torch.where(rose, new_slopes, slopes)
    return frame(u), heights


def _peaks(
    log_density: Any, frame: Gaussian, differentiable: bool, backend: Backend
) -> tuple[Tensor, Tensor]:
    """Climbs from up to 100 times as wide as q, and from q's mirror image, as an unknown sign gives."""
    size, tolerant = len(frame.mean), _tolerant(log_density)
    starts = backend.normal(_STARTS, size) * 100 ** backend.uniform(_STARTS, 1)
    starts[:1] = frame.inverse(-frame.mean[None]) + backend.normal(1, size)
    return _climb(tolerant if differentiable else lambda z: tolerant(z.detach()), frame, starts, backend)


def _fit_mode(
    log_density: Any, like: Gaussian, peak: Tensor, differentiable: bool, backend: Backend
) -> Gaussian:
    frame = Gaussian.of(peak, like.root())
    if differentiable:
        with contextlib.suppress(FloatingPointError, ValueError):
            # It starts narrow, so that it does not slide back to a wider mode.
            fitted = find_frame(log_density, Gaussian.of(peak, like.root() / 10), backend)
            if fitted.log_density(peak[None]) > frame.log_density(peak[None]) - 3 * len(peak) - 10:
                return fitted
    return frame


def _mixture_density(parts: list[Part], log_shares: Tensor, z: Tensor) -> Tensor:
    return (torch.stack([part.log_density(z) for part in parts], 1) + log_shares).logsumexp(1)


def _blocks(part: Part, count: int, backend: Backend) -> Iterator[tuple[Tensor, Tensor]]:
    return (part.draw(min(_BLOCK, count - start), backend) for start in range(0, count, _BLOCK))


def _log_ratios(target: LogDensity, part: Part, count: int, backend: Backend) -> Tensor:
    return torch.cat([target(z) - log_q for z, log_q in _blocks(part, count, backend)])


def log_weights(
    q: Part, frame: Gaussian, log_density: Any, differentiable: bool, count: int, backend: Backend
) -> tuple[FloatArray, list[FloatArray]]:
    """log p / q at draws from q; and the log weights under the whole proposal, for the draws of each part.

    ``frame`` has the mean and spread of q.
    """
    with torch.no_grad():
        own = _log_ratios(checked(log_density), q, count, backend)
        tolerant, parts, frames, masses = _tolerant(log_density), [q], [frame], [own.mean()]
        peaks, heights = _peaks(log_density, frame, differentiable, backend)
        # A peak is neglected if the parts, at their masses, leave most of its height unexplained.
        is_open = heights > tolerant(q.draw(_PILOT, backend)[0]).median() - 10 - 3 * len(frame.mean)
        # A climb that has not finished in a heavy tail is no peak: all the way from it to q is higher.
        passes = torch.stack([tolerant(peaks.lerp(frame.mean, share)) for share in (0.1, 0.25, 0.5, 0.75)])
        is_open &= passes.amin(0) <= heights
        for _ in range(_MOST_MODES):
            is_open &= heights - _mixture_density(parts, torch.stack(masses), peaks) > 3
            if not is_open.any():
                break
            best = int(torch.where(is_open, heights, -math.inf).argmax())
            mode = _fit_mode(log_density, frame, peaks[best], differentiable, backend)
            is_open &= mode.inverse(peaks).sub(mode.inverse(peaks[best, None])).norm(dim=1) > 1
            if (mass := _log_ratios(tolerant, mode, _PILOT, backend).median()).isfinite():
                parts, frames, masses = [*parts, mode], [*frames, mode], [*masses, mass]
        shares = torch.stack(masses).softmax(0)
        kept = [k for k in range(len(parts)) if k == 0 or shares[k] > 1e-7]
        if len(kept) == 1 and own.std() < 0.01:  # q is all but exact
            return to_numpy(own), [to_numpy(own)]
        parts = [parts[k] for k in kept] + [_Student(frames[k]) for k in kept]
        parts += [_Student(frame, *each) for each in _TAILS]
        shares = shares[kept].clamp(min=_LEAST_SHARE)
        shares = torch.cat(
            [(1 - _DEFENCE) * shares, _DEFENCE * shares, _TAIL_SHARE * shares[:1].repeat(len(_TAILS))]
        )
        sizes = (count * shares / shares.sum()).round().clamp(min=2)
        log_shares, strata = (sizes / sizes.sum()).log(), []
        for part, size in zip(parts, sizes, strict=True):
            blocks = (z for z, _ in _blocks(part, int(size), backend))
            strata.append(torch.cat([tolerant(z) - _mixture_density(parts, log_shares, z) for z in blocks]))
    return to_numpy(own), [to_numpy(stratum) for stratum in strata]
