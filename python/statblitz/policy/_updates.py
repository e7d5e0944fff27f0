"""What a rollout does to the networks."""

from collections.abc import Callable

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz._numerics.conjugate_gradients import ConjugateGradients
from statblitz._runtime.extras import needs_extra
from statblitz._torch.adam import Adam
from statblitz.policy._advantages import generalized_advantages
from statblitz.policy._networks import Networks
from statblitz.policy._rollouts import Rollout

with needs_extra("neural"):
    import torch
    from torch.distributions import kl_divergence
    from torch.nn.utils import parameters_to_vector

_BACKTRACKS, _SHRINK = 10, 0.8


class Batch:
    """A rollout's real steps, with standardised advantages and the policy that took them."""

    def __init__(self, networks: Networks, rollout: Rollout, gamma: float, gae_lambda: float) -> None:
        self._networks, real = networks, rollout.real
        inputs = networks.inputs(rollout.observations)
        values, following = (
            networks.values(at).reshape(real.shape) for at in (inputs, networks.inputs(rollout.reached))
        )
        if not (np.isfinite(values).all() and np.isfinite(following).all()):
            raise FloatingPointError("The value function is no longer finite. Lower value_learning_rate.")
        ends = {"terminated": rollout.terminated, "truncated": rollout.truncated}
        advantages = generalized_advantages(
            rollout.rewards, values, following, **ends, gamma=gamma, gae_lambda=gae_lambda
        )[real]
        self._returns, self._inputs = advantages + values[real], inputs[torch.from_numpy(real.ravel())]
        self._advantages = torch.from_numpy((advantages - advantages.mean()) / (advantages.std() or 1.0))
        self._actions = torch.from_numpy(rollout.actions[real])
        with torch.no_grad():
            self._old = networks.distribution(self._inputs)
            self._old_logs = self._old.log_prob(self._actions)

    def __len__(self) -> int:
        return len(self._returns)

    def measure(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The present policy's surrogate gain, mean divergence from the old one, and mean entropy."""
        new = self._networks.distribution(self._inputs)
        ratios = torch.exp(new.log_prob(self._actions) - self._old_logs)
        return (
            ((ratios - 1) * self._advantages).mean(),
            kl_divergence(self._old, new).mean(),
            new.entropy().mean(),
        )

    def fit_values(self, optimizer: Adam, epochs: int, size: int, rng: np.random.Generator) -> None:
        moments, network = self._networks.returns, self._networks.value
        moments.add(self._returns[:, None])
        targets = torch.from_numpy((self._returns[:, None] - moments.mean) / moments.scale).float()
        for _ in range(epochs):
            order = torch.from_numpy(rng.permutation(len(self)))
            for inputs, wanted in zip(
                self._inputs[order].split(size), targets[order].split(size), strict=True
            ):
                optimizer.zero_grad()
                torch.nn.functional.mse_loss(network(inputs), wanted).backward()
                optimizer.step()

    def gradient_step(self, optimizer: Adam, entropy_bonus: float) -> None:
        gain, _, entropy = self.measure()
        optimizer.zero_grad()
        (-gain - entropy_bonus * entropy).backward()
        optimizer.step()

    def natural_step(self, max_kl: float, damping: float, cg_max_iter: int, line_search: bool) -> None:
        """Along the natural gradient, as far as the quadratic model of the divergence allows."""
        parameters = self._networks.policy_parameters()

        def slope(scalar: torch.Tensor, create_graph: bool = False) -> torch.Tensor:
            parts = torch.autograd.grad(scalar, parameters, None, True, create_graph, materialize_grads=True)
            return torch.cat([part.reshape(-1) for part in parts])

        gain, divergence, _ = self.measure()
        of_divergence = slope(divergence, create_graph=True)

        def fisher(vector: torch.Tensor) -> torch.Tensor:
            return slope(of_divergence @ vector) + damping * vector

        direction = conjugate_gradients(fisher, slope(gain), cg_max_iter)
        if not (curvature := float(direction @ fisher(direction))) > 0:
            return
        with torch.no_grad():
            start, step = parameters_to_vector(parameters), direction * (2 * max_kl / curvature) ** 0.5
            for share in [*_SHRINK ** np.arange(_BACKTRACKS), 0.0]:
                moved = (start + share * step).split([parameter.numel() for parameter in parameters])
                for parameter, values in zip(parameters, moved, strict=True):
                    parameter.copy_(values.view_as(parameter))
                gain, divergence, _ = self.measure()
                if not line_search or (gain > 0 and divergence <= max_kl):
                    return


def conjugate_gradients(
    product: Callable[[torch.Tensor], torch.Tensor], target: torch.Tensor, max_steps: int
) -> torch.Tensor:
    """Truncated conjugate gradients on tensors. Only the products run on the device."""

    def multiply(column: FloatArray) -> FloatArray:
        image = product(torch.from_numpy(column[:, 0]).to(target))
        return np.array(image.numpy(force=True)[:, None], np.float64)

    right = target.numpy(force=True).astype(np.float64)[:, None]
    run = ConjugateGradients(multiply, lambda residual: residual, right, 1e-5)
    run.run_until(max_steps)
    return torch.from_numpy(run.solution[:, 0]).to(target)
