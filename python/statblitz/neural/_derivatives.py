"""A network's loss as a function of one flat vector, and its derivatives."""

from collections.abc import Callable
from typing import Any

from statblitz._base.typing import FloatArray
from statblitz._storage import stored
from statblitz._torch.backend import Backend, to_numpy
from statblitz._torch.library import Tensor, nn, torch

Loss = Callable[[Tensor], Tensor]


def half_squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    """Half the squared error, summed over outputs and averaged over rows."""
    if outputs.shape != targets.shape and outputs.shape != (*targets.shape, 1):
        raise ValueError(f"The network gives shape {tuple(outputs.shape)}, but y has {tuple(targets.shape)}.")
    return (outputs - targets.view_as(outputs)).square().sum() / (2 * len(outputs))


def trainable(module: nn.Module) -> dict[str, Tensor]:
    return {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}


def flat_loss(module: nn.Module, X: Tensor, y: Tensor, criterion: Any, alpha: float) -> Loss:
    parameters = trainable(module)
    sizes = [parameter.numel() for parameter in parameters.values()]

    def loss(point: Tensor) -> Tensor:
        pieces = zip(parameters.items(), point.split(sizes), strict=True)
        outputs = torch.func.functional_call(module, {k: v.view(p.shape) for (k, p), v in pieces}, (X,))
        value = (criterion or half_squared_error)(outputs, y)
        if value.ndim:
            raise ValueError(f"loss must return one number, got shape {tuple(value.shape)}.")
        return value + alpha / 2 * point.square().sum() if alpha else value

    return loss


def hessian_operator(loss: Loss, point: Tensor, backend: Backend) -> Callable[[FloatArray], FloatArray]:
    """v -> Hv. The gradient's graph is built once, so a product is a single backward pass."""
    pull_back = torch.func.vjp(torch.func.grad(loss), point)[1]

    def multiply(vector: FloatArray) -> FloatArray:
        image = pull_back(backend.tensor(vector))[0]
        if not image.isfinite().all():
            raise FloatingPointError("The Hessian is not finite at this point.")
        return to_numpy(image)

    return multiply


def hessian(loss: Loss) -> Callable[[Tensor], Tensor]:
    return torch.func.jacrev(torch.func.grad(loss), chunk_size=64)


@stored("neural.Perturbed")
class Perturbed(nn.Module):
    """Dense layers whose hidden units are multiplied by factors, which follow the features in the input."""

    def __init__(self, layers: Any) -> None:
        super().__init__()
        self.layers = layers

    def last_hidden(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The last hidden layer's inputs, its sums before the activation, and its factors."""
        dense = list(self.layers)[:-1:2]
        values, *factors = inputs.split([dense[0].in_features, *(layer.out_features for layer in dense)], 1)
        for layer, factor in zip(dense[:-1], factors, strict=False):
            values = self.layers[1](layer(values)) * factor
        return values, dense[-1](values), factors[-1]

    def forward(self, inputs: Tensor) -> Tensor:
        _, sums, factor = self.last_hidden(inputs)
        return self.layers[-1](self.layers[1](sums) * factor)
