"""The networks of the autoencoders, with their losses. Tensors may have axes before that of the rows."""

import math
from collections.abc import Callable
from typing import Any

from statblitz._storage import stored
from statblitz._torch.backend import Backend
from statblitz._torch.layers import linear, on_last_axis, planar
from statblitz._torch.library import Tensor, functional, nn, torch
from statblitz._torch.training import Objective


@stored("neural.Autoregression")
class Autoregression(nn.Module):
    """A masked network whose output j sees the code and the columns before j."""

    mask_in: Tensor
    mask_out: Tensor

    def __init__(self, n_features: int, n_codes: int, width: int, backend: Backend) -> None:
        super().__init__()
        self.direct, self.code = linear(n_features, n_features, backend), linear(n_codes, width, backend)
        self.first, self.last = linear(n_features, width, backend), linear(width, n_features, backend)
        columns = torch.arange(n_features, device=backend.device)
        n_seen = torch.arange(width, device=backend.device) * n_features // width
        self.register_buffer("mask_in", columns < n_seen[:, None])
        self.register_buffer("mask_out", columns[:, None] >= n_seen)

    def _weights(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.direct.weight.tril(-1), self.first.weight * self.mask_in, self.last.weight * self.mask_out

    def forward(self, x: Tensor, code: Tensor) -> Tensor:
        direct, first, last = self._weights()
        hidden = (x @ first.T + self.code(code)).relu()
        return x @ direct.T + functional.linear(hidden, last, self.last.bias)

    def unroll(self, offsets: Tensor, code: Tensor, choose: Callable[[Tensor], Tensor]) -> Tensor:
        """Choose the columns in turn. Updating the hidden sums makes all of them cost one pass."""
        direct, first, last = self._weights()
        x, sums, offsets = torch.zeros_like(offsets), self.code(code), offsets + self.last.bias
        for j in range(x.shape[1]):
            x[:, j] = choose(offsets[:, j] + x[:, :j] @ direct[j, :j] + sums.relu() @ last[j])
            sums.addr_(x[:, j], first[:, j])
        return x


@stored("neural.Observation")
class Observation(nn.Module):
    """p(x | code): Bernoulli logits, or Gaussian means with one learned variance."""

    def __init__(
        self, decoder: nn.Module, bernoulli: bool, context: Autoregression | None, backend: Backend
    ) -> None:
        super().__init__()
        self.decoder, self.context = decoder, context
        self.log_scale = None if bernoulli else nn.Parameter(backend.normal().fill_(-0.5))

    def cost(self, x: Tensor, code: Tensor) -> Tensor:
        """-log p(x | code)."""
        output = on_last_axis(self.decoder, code)
        if self.context is not None:
            output = output + self.context(x, code)
        if self.log_scale is None:
            return functional.binary_cross_entropy_with_logits(
                output, x.expand_as(output), reduction="none"
            ).sum(-1)
        squares = (output - x).square().sum(-1) * (-2 * self.log_scale).exp()
        return squares / 2 + x.shape[-1] * (self.log_scale + math.log(2 * math.pi) / 2)

    def generate(self, code: Tensor, backend: Backend | None = None) -> Tensor:
        """Draws if there is a ``backend``; otherwise means, or with autoregression each column's mode."""

        def choose(output: Tensor) -> Tensor:
            if self.log_scale is not None:
                return output + self.log_scale.exp() * backend.normal(*output.shape) if backend else output
            if backend:
                return (backend.uniform(*output.shape) < output.sigmoid()).to(output.dtype)
            return output.sigmoid() if self.context is None else (output > 0).to(output.dtype)

        output = self.decoder(code)
        return choose(output) if self.context is None else self.context.unroll(output, code, choose)


class Autoencoder(nn.Module):
    def __init__(self, encoder: nn.Module, observation: Observation, size: int, n_flows: int = 0) -> None:
        super().__init__()
        self.encoder, self.observation, self.size, self.n_flows = encoder, observation, size, n_flows

    def decode(self, code: Tensor) -> Tensor:
        return self.observation.generate(code)


def _warmth(elapsed: float, warmup: int) -> float:
    return min(1.0, elapsed / warmup) if warmup else 1.0


@stored("neural.VariationalModel")
class VariationalModel(Autoencoder):
    """The encoder gives the means, the log standard deviations, and then u, w and b of each flow."""

    def _flow(self, z: Tensor, posterior: Tensor) -> tuple[Tensor, Tensor | float]:
        volume: Tensor | float = 0.0
        for index in range(self.n_flows):
            start = 2 * self.size + index * (2 * self.size + 1)
            z, change = planar(z, posterior[..., start : start + 2 * self.size + 1])
            volume = volume + change
        return z, volume

    def _centre(self, posterior: Tensor) -> Tensor:
        return self._flow(posterior[..., : self.size], posterior)[0]

    def _draw(self, posterior: Tensor, backend: Backend, averaged: bool = False) -> tuple[Tensor, Tensor]:
        """z and log q(z | x) - log p(z); if ``averaged``, the latter's mean where it has a closed form."""
        # Few and fused operations, since in a small network each costs as much as a layer.
        mean, log_scale = posterior.split_with_sizes(
            [self.size] * 2 + [2 * self.size + 1] * self.n_flows, -1
        )[:2]
        noise, scale = backend.normal(*mean.shape), log_scale.exp()
        z, volume = self._flow(torch.addcmul(mean, scale, noise), posterior)
        if averaged and not self.n_flows:
            gain = log_scale.addcmul(mean, mean, value=-0.5).addcmul(scale, scale, value=-0.5)
            return z, -self.size / 2 - gain.sum(-1)
        return z, ((z.square() - noise.square()) / 2 - log_scale).sum(-1) - volume

    def encode(self, x: Tensor) -> Tensor:
        return self._centre(self.encoder(x))

    def costs(self, x: Tensor, seen: Tensor, warmth: float, backend: Backend) -> Tensor:
        """Minus the bound for each row x, of which the encoder has ``seen`` a version."""
        z, rate = self._draw(self.encoder(seen), backend, averaged=True)
        return torch.add(self.observation.cost(x, z), rate, alpha=warmth)

    def objectives(
        self, warmup: int, corrupt: Callable[[Tensor], Tensor], backend: Backend
    ) -> list[Objective]:
        def loss(elapsed: float, x: Tensor) -> Tensor:
            return self.costs(x, corrupt(x), _warmth(elapsed, warmup), backend).mean()

        return [Objective(self.parameters(), loss)]

    def _summaries(
        self, x: Tensor, posterior: Tensor, label: Tensor | None, n_draws: int, backend: Backend
    ) -> Tensor:
        z, rate = self._draw(posterior.expand(n_draws, -1, -1), backend)
        cost = self.observation.cost(x, z if label is None else _join(z, label))
        evidence = (-rate - cost).logsumexp(0) - math.log(n_draws)
        return torch.stack([rate.mean(0), cost.mean(0), evidence], -1)

    def summaries(self, x: Tensor, n_draws: int, backend: Backend) -> Tensor:
        """For each row: the rate, the distortion and the importance-sampled log p(x)."""
        return self._summaries(x, self.encoder(x), None, n_draws, backend)


def _join(values: Tensor, label: Tensor) -> Tensor:
    return torch.cat([values, label.expand(*values.shape[:-1], -1)], -1)


@stored("neural.ConditionalModel")
class ConditionalModel(VariationalModel):
    """p(y) p(z) p(x | y, z), with q(z | x, y) and q(y | x). Labels follow the other inputs, one-hot."""

    log_prior: Tensor
    one_hot: Tensor

    def add_classes(self, classifier: nn.Module, shares: Tensor) -> None:
        self.classifier = classifier
        self.register_buffer("log_prior", shares.log())
        self.register_buffer("one_hot", torch.diag(torch.ones_like(shares)))

    def _posteriors(self, x: Tensor) -> Tensor:
        """The encoder's output for every class, of shape (classes, rows, outputs)."""
        if type(self.encoder) is nn.Sequential and type(first := self.encoder[0]) is nn.Linear:
            # All classes share the costly product with x.
            of_x, of_label = first.weight.split([x.shape[1], len(self.one_hot)], 1)
            return on_last_axis(
                self.encoder[1:], functional.linear(x, of_x, first.bias) + of_label.T[:, None]
            )
        return on_last_axis(self.encoder, _join(x.expand(len(self.one_hot), -1, -1), self.one_hot[:, None]))

    def logits(self, x: Tensor) -> Tensor:
        return self.classifier(x)

    def encode(self, x: Tensor) -> Tensor:
        return (self.logits(x).softmax(1).T[..., None] * self._centre(self._posteriors(x))).sum(0)

    def encode_given(self, x: Tensor, y: Tensor) -> Tensor:
        return self._centre(self.encoder(_join(x, self.one_hot[y])))

    def summaries_given(self, x: Tensor, y: Tensor, n_draws: int, backend: Backend) -> Tensor:
        label = self.one_hot[y]
        return self._summaries(x, self.encoder(_join(x, label)), label, n_draws, backend)

    def _cost(self, x: Tensor, posterior: Tensor, label: Tensor, warmth: float, backend: Backend) -> Tensor:
        z, rate = self._draw(posterior, backend, averaged=True)
        return self.observation.cost(x, _join(z, label)) + warmth * rate - label @ self.log_prior

    def negative_bound(self, x: Tensor, y: Tensor, warmth: float, backend: Backend) -> Tensor:
        """The mean bound on -log p(x, y), or on -log p(x) where y is -1, with the sum over classes exact."""
        known = y >= 0
        total, labelled, unlabelled = x.new_zeros(()), x[known], x[~known]
        if len(labelled):
            label = self.one_hot[y[known]]
            total = self._cost(labelled, self.encoder(_join(labelled, label)), label, warmth, backend).sum()
        if len(unlabelled):
            costs = self._cost(
                unlabelled, self._posteriors(unlabelled), self.one_hot[:, None], warmth, backend
            )
            log_q = self.logits(unlabelled).log_softmax(1).T
            total = total + (log_q.exp() * (costs + log_q)).sum()
        return total / len(x)

    def semi_supervised(
        self, X: Tensor, Y: Tensor, weight: float, warmup: int, n_epochs: int, backend: Backend
    ) -> Objective:
        labelled = (Y >= 0).nonzero()[:, 0]

        def loss(elapsed: float, x: Tensor, y: Tensor) -> Tensor:
            # The classifier gets a batch of its own, since the others may hold hardly any labels.
            rows, warmth = labelled[backend.integers(len(labelled), len(x))], _warmth(elapsed, warmup)
            mistakes = functional.cross_entropy(self.logits(X[rows]), Y[rows])
            # Left alone, z learns the class and y something else. So the labels first fix the meaning of y,
            # and the KL weight of z stays high until the decoder relies on y and unlabelled rows
            # have settled into classes.
            warmth *= 1 + 9 * max(0.0, 1 - elapsed / (0.7 * n_epochs))
            if len(labelled) < len(Y) and elapsed < 0.2 * n_epochs:
                x, y = X[rows], Y[rows]
            return self.negative_bound(x, y, warmth, backend) + weight * mistakes

        return Objective(self.parameters(), loss)


@stored("neural.AdversarialModel")
class AdversarialModel(Autoencoder):
    def encode(self, x: Tensor) -> Tensor:
        return self.encoder(x)

    def objectives(self, critic: nn.Module, prior: Callable[[int], Tensor]) -> list[Objective]:
        self.discriminator = critic

        def reconstruct(elapsed: float, x: Tensor) -> Tensor:
            return self.observation.cost(x, self.encoder(x)).mean()

        def discriminate(elapsed: float, x: Tensor) -> Tensor:
            with torch.no_grad():
                codes = self.encoder(x)
            real, fake = critic(torch.cat([prior(len(x)), codes])).chunk(2)
            return (functional.softplus(-real) + functional.softplus(fake)).mean()

        def deceive(elapsed: float, x: Tensor) -> Tensor:
            return functional.softplus(-critic(self.encoder(x))).mean()

        return [
            Objective([*self.encoder.parameters(), *self.observation.parameters()], reconstruct),
            Objective(critic.parameters(), discriminate, betas=(0.5, 0.999)),
            Objective(self.encoder.parameters(), deceive, betas=(0.5, 0.999)),
        ]


def corrupted(x: Tensor, kind: Any, level: float, backend: Backend) -> Tensor:
    if callable(kind):
        result = kind(x.clone())
        if not isinstance(result, Tensor) or result.shape != x.shape:
            raise ValueError(f"corruption must return a tensor of its input's shape, {tuple(x.shape)}.")
        return result.to(x.dtype)
    if kind == "gaussian":
        return x + level * backend.normal(*x.shape)
    chance = backend.uniform(*x.shape)
    kept = x * (chance >= level)
    return kept if kind == "mask" else kept + (chance < level / 2)
