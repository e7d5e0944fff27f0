"""Maximising the evidence lower bound: its gradient estimators, a start, and a check of the result."""

import contextlib
import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize

from statblitz._base.typing import FloatArray
from statblitz._torch.backend import Backend, to_numpy
from statblitz._torch.library import Tensor, nn, torch
from statblitz._torch.schedule import Schedule
from statblitz._torch.training import Objective, train
from statblitz.neural._families import Family, Gaussian, Mixture, Posterior

LogDensity = Callable[[Tensor], Tensor]
#: Draws for the estimates that are made once.
_MANY = 4096


def checked(log_density: Any, frame: Gaussian | None = None) -> LogDensity:
    """The user's density, of standard coordinates if there is a ``frame``, which raises if unsound."""
    if not callable(log_density):
        raise TypeError(f"log_density must be a function, got {log_density!r}.")

    def evaluate(z: Tensor) -> Tensor:
        if not z.isfinite().all():
            raise FloatingPointError(
                "The draws stopped being finite. Lower learning_rate, and check the gradient of log_density."
            )
        points = z if frame is None else frame(z)
        values = log_density(points.clone())
        if not isinstance(values, Tensor) or values.shape != (len(z),):
            found = tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__
            raise ValueError(
                f"log_density must map a tensor of shape {tuple(z.shape)} to one of shape ({len(z)},), but "
                f"gave {found}. torch.vmap turns a function of one point into such a function."
            )
        if z.requires_grad and not values.requires_grad:
            raise ValueError("log_density has no gradient. Write it in PyTorch, or use gradient='score'.")
        if not values.isfinite().all():
            row = int(values.isfinite().int().argmin())
            raise FloatingPointError(
                f"log_density is {values[row].item()} at {to_numpy(points[row])}, but must be finite "
                "everywhere. Give a constrained parameter as its log or logit, with the Jacobian; or lower "
                "learning_rate."
            )
        return values if frame is None else values + frame.log_scale.sum()

    return evaluate


def elbo_loss(
    family: Family, target: LogDensity, count: int, score: bool, backend: Backend, heat: float = 1.0
) -> Tensor:
    """Its value estimates minus the ELBO, and its gradient minus that of the ELBO of target^heat."""
    with torch.set_grad_enabled(not score):
        z, log_q, weights = family.quadrature(count, backend)
        log_p = target(z)
        gaps = heat * log_p - log_q
        surrogate = weights @ gaps
    if score:
        # Each draw is compared with the mean of the others, which keeps the estimator unbiased.
        baselines = (surrogate - weights * gaps) + weights * _others_mean(gaps, count)
        surrogate = (weights * (gaps - baselines)) @ family.log_density(z)
    elif family.explicit:
        # The score of q has mean zero. Without it, the variance vanishes as q nears the posterior.
        surrogate = surrogate + weights.detach() @ family.log_density(z.detach())
    return surrogate.detach() - surrogate - (weights @ (log_p - log_q)).detach()


def _others_mean(values: Tensor, count: int) -> Tensor:
    """For each value, the mean of the others in its run of ``count``."""
    runs = values.view(-1, count)
    return ((runs.sum(1, keepdim=True) - runs) / (count - 1)).view(-1)


def _balanced_noise(size: int, full: bool, backend: Backend) -> Tensor:
    """Draws with exact first and second moments, on which the ELBO of a Gaussian target is exact."""
    half = backend.normal(max(32, 2 * size) if full else 32, size)
    half = (torch.linalg.qr(half).Q if full else half / half.norm(dim=0)) * math.sqrt(len(half))
    return torch.cat([half, -half])


def _best_gaussian(target: LogDensity, noise: Tensor, full: bool, backend: Backend) -> tuple[Gaussian, float]:
    """L-BFGS from N(0, I) on the ELBO at fixed noise; also returns the gain."""
    size = noise.shape[1]
    gaussian = Gaussian(noise.new_zeros(size), full)
    parameters = list(gaussian.parameters())
    flat = to_numpy(nn.utils.parameters_to_vector(parameters))

    def evaluate(vector: FloatArray) -> tuple[float, FloatArray]:
        nn.utils.vector_to_parameters(backend.tensor(vector.copy()), parameters)
        loss = -target(gaussian(noise)).mean() - gaussian.log_scale.sum()
        slope = torch.cat([part.reshape(-1) for part in torch.autograd.grad(loss, parameters)])
        if not slope.isfinite().all():
            raise FloatingPointError("log_density has a gradient that is not finite. Look for sqrt or where.")
        return loss.item(), to_numpy(slope)

    first = evaluate(flat)[0]

    def trial(vector: FloatArray) -> tuple[float, FloatArray]:
        with contextlib.suppress(FloatingPointError, ValueError):  # a line search may overshoot wildly
            return evaluate(vector)
        return first + abs(first) + 1, np.zeros_like(vector)

    reach = np.full(len(flat), np.inf)
    reach[size : 2 * size] = 5  # of the log scales
    options = {"maxiter": 60, "ftol": 1e-14}
    found = minimize(trial, flat, jac=True, method="L-BFGS-B", bounds=Bounds(-reach, reach), options=options)
    return gaussian, first - evaluate(found.x)[0]


def find_frame(log_density: Any, frame: Gaussian, backend: Backend) -> Gaussian:
    """Moves ``frame`` to a rough fit. In its coordinates one learning rate suits any location and units."""
    full = frame.lower is not None
    noise = _balanced_noise(len(frame.mean), full, backend)
    for _ in range(20):
        with torch.enable_grad():
            step, gain = _best_gaussian(checked(log_density, frame), noise, full, backend)
        frame.absorb(step)
        if gain < 1e-3:
            break
    return frame


def ascend(
    family: Family, target: LogDensity, score: bool, plan: Schedule, backend: Backend, anneal: bool = False
) -> FloatArray:
    """The ELBO at each step. Annealing flattens the target at first, so that a flow can reach other modes."""

    def loss(step: float) -> Tensor:
        heat = min(1.0, 0.02 + (2 * step / plan.n_epochs) ** 2) if anneal else 1.0
        return elbo_loss(family, target, plan.batch_size, score, backend, heat)

    # Gradients shrink by orders of magnitude as q nears the target, so Adam must soon forget their size.
    return -train(family, [Objective(family.parameters(), loss, betas=(0.9, 0.98))], [], plan, backend)


def neglected_point(mixture: Mixture, target: LogDensity, backend: Backend) -> Tensor:
    """A point where the target has mass that the mixture lacks, among draws spread up to 30 times as wide."""
    with torch.no_grad():
        z, log_q = mixture.draw(_MANY, backend)
        typical = (target(z) - log_q).mean()
        z = z.mean(0) + (z - z.mean(0)) * 30 ** backend.uniform(_MANY, 1)
        # The floor under q keeps far tails, where both densities are negligible, from winning.
        floor = log_q.median() - 5
        ratios = []
        for block in z.split(256):
            try:
                ratios.append(target(block) - typical - torch.logaddexp(mixture.log_density(block), floor))
            except (FloatingPointError, ValueError):  # the density overflows this far out
                ratios.append(block.new_full((len(block),), -math.inf))
        return z[torch.cat(ratios).argmax()]


def summarize(posterior: Posterior, target: LogDensity, backend: Backend) -> tuple[float, float]:
    """The ELBO, and by how much its slope in any shift or log scale of q exceeds simulation error."""
    family = posterior.family
    with torch.no_grad():
        z, log_q = family.draw(_MANY, backend)
        gaps = torch.cat([target(block) for block in z.split(256)]) - log_q
    with torch.enable_grad():
        (slope,) = torch.autograd.grad(family.log_density(z.requires_grad_()).sum(), z)
    z = z.detach()
    scores = torch.cat([slope * z.std(0), 1 + slope * (z - z.mean(0))], 1)
    terms = scores * (gaps - gaps.mean())[:, None] / scores.std(0)
    return gaps.mean().item(), (terms.mean(0).abs() - 4 * terms.std(0) / math.sqrt(_MANY)).max().item()


def moments(posterior: Posterior, backend: Backend) -> tuple[FloatArray, FloatArray]:
    """The mean and R, with covariance R R' or diag(R^2): exact for a Gaussian, and otherwise simulated."""
    with torch.no_grad():
        if known := posterior.family.moments():
            mean, root = known
        else:
            z = posterior.family.draw(8 * _MANY, backend)[0]
            mean, root = z.mean(0), torch.linalg.cholesky(torch.atleast_2d(z.T.cov()))
        root = posterior.frame.stretch(root if root.ndim == 1 else root.T)
        return to_numpy(posterior.frame(mean)), to_numpy(root).T


def gradient_variance(
    posterior: Posterior, log_density: Any, count: int, score: bool, n_repeats: int, backend: Backend
) -> float:
    posterior = copy.deepcopy(posterior)  # one that was loaded under inference_mode records no gradients
    target, parameters = checked(log_density, posterior.frame), list(posterior.family.parameters())
    gradients = []
    for _ in range(n_repeats):
        loss = elbo_loss(posterior.family, target, count, score, backend)
        gradients.append(torch.cat([part.reshape(-1) for part in torch.autograd.grad(loss, parameters)]))
    return torch.stack(gradients).var(0).sum().item()
