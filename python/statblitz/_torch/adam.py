"""PyTorch's fused Adam without its ``Optimizer``.

That class imports the compiler, which takes seconds, and its hooks cost a small network more than the update.
"""

from collections.abc import Iterable

from statblitz._torch.library import Tensor, adamw, torch


class Adam:
    """With decoupled weight decay. ``rate`` may be changed between steps."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        rate: float,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
    ) -> None:
        self.parameters = [p for p in parameters if p.requires_grad]
        if not self.parameters:
            raise ValueError("A module to be trained has no parameter that requires a gradient.")
        self.rate, self._betas, self._weight_decay = rate, betas, weight_decay
        # Made on a parameter's first gradient, before which a lazy layer has no shape.
        self._moments: dict[int, tuple[Tensor, Tensor, Tensor]] = {}

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def step(self) -> None:
        """A parameter without a gradient keeps its value and its moments."""
        used = []
        for index, p in enumerate(self.parameters):
            if (gradient := p.grad) is None:
                continue
            if gradient.is_sparse:
                raise RuntimeError("Adam does not support sparse gradients. Pass sparse=False to embeddings.")
            if index not in self._moments:
                count = p.new_zeros((), dtype=torch.float32)
                self._moments[index] = torch.zeros_like(p), torch.zeros_like(p), count
            used.append((p, gradient, *self._moments[index]))
        parameters, gradients, means, squares, steps = ([row[i] for row in used] for i in range(5))
        with torch.no_grad():
            adamw(
                parameters,
                gradients,
                means,
                squares,
                [],
                steps,
                fused=True,
                amsgrad=False,
                beta1=self._betas[0],
                beta2=self._betas[1],
                lr=self.rate,
                weight_decay=self._weight_decay,
                eps=1e-8,
                maximize=False,
            )
