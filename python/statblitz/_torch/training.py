"""The one training loop, which the neural methods and transfer learning share.

Each `Objective` has its own `Adam`. Public modules import this one on first use.
Fitted modules stay on the CPU.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from statblitz._base.typing import FloatArray
from statblitz._torch.adam import Adam
from statblitz._torch.backend import Backend
from statblitz._torch.library import Tensor, nn, torch
from statblitz._torch.schedule import Schedule

_ADVICE = (
    "Lower learning_rate, and check that your own modules or functions give finite values and gradients."
)


class Objective(NamedTuple):
    """A loss, and the parameters that descend it with an Adam of their own."""

    parameters: Iterable[nn.Parameter]
    #: (epochs elapsed, a batch of each data tensor) -> the mean loss
    loss: Callable[..., Tensor]
    betas: tuple[float, float] = (0.9, 0.999)


def _batches(data: Sequence[Tensor], count: int, backend: Backend) -> Iterator[list[Tensor]]:
    """Shuffled batches of nearly equal size; without data, an epoch is one step."""
    if not data:
        yield []
        return
    order = torch.randperm(len(data[0]), generator=backend.generator, device=backend.device)
    for rows in order.tensor_split(count):
        yield [tensor.index_select(0, rows) for tensor in data]


def train(
    model: nn.Module,
    objectives: Sequence[Objective],
    data: Sequence[Tensor],
    plan: Schedule,
    backend: Backend,
) -> FloatArray:
    """Take a step on each objective in turn for every batch; return the first one's mean in each epoch.

    The learning rate holds for half of the steps, and then falls to zero along a cosine.
    """
    optimizers = [Adam(objective.parameters, plan.learning_rate, objective.betas) for objective in objectives]
    n_batches = math.ceil(len(data[0]) / plan.batch_size) if data else 1
    # Reading a loss makes an accelerator wait, so there it is read seldom.
    check_every = 1 if backend.device.type == "cpu" else 32
    curve: list[float] = []
    model.train()
    with tqdm(total=plan.n_epochs, desc=plan.label, disable=not plan.label) as bar:
        for epoch in range(plan.n_epochs):
            total = torch.zeros((), device=backend.device, dtype=backend.dtype)
            for step, batch in enumerate(_batches(data, n_batches, backend)):
                elapsed = epoch + step / n_batches
                rate = plan.learning_rate * math.sin(math.pi * max(0.5, elapsed / plan.n_epochs)) ** 2
                for objective, optimizer in zip(objectives, optimizers, strict=True):
                    loss = objective.loss(elapsed, *batch)
                    optimizer.zero_grad()
                    loss.backward(inputs=optimizer.parameters)
                    optimizer.rate = rate
                    optimizer.step()
                    if objective is objectives[0]:
                        total += loss.detach()
                if step % check_every == 0 and not math.isfinite(total.item()):
                    break
            curve.append(total.item() / n_batches)
            if not math.isfinite(curve[-1]):
                place = f"{'epoch' if data else 'step'} {epoch + 1}"
                raise FloatingPointError(f"The loss stopped being finite in {place}. {_ADVICE}")
            bar.set_postfix(loss=curve[-1], refresh=False)
            bar.update()
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise FloatingPointError(f"The weights stopped being finite. {_ADVICE}")
    model.eval().zero_grad()
    return np.array(curve)
