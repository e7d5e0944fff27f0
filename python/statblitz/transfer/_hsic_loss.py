"""The public face of the differentiable HSIC, which imports PyTorch only when called."""

from typing import Any

from statblitz._base.parameters import check_bool
from statblitz._gram.dependence import is_unbiased
from statblitz._gram.kernel import GammaPair, KernelPair, as_kernel, for_each
from statblitz._gram.samples import require_paired


def hsic_loss(
    X: Any,
    Y: Any,
    *,
    kernel: KernelPair = "rbf",
    gamma: GammaPair = None,
    estimator: str = "biased",
    normalize: bool = False,
) -> Any:
    """`statblitz.kernels.hsic` as a PyTorch scalar, with gradients. It needs the ``neural`` extra.

    Add it to a loss to make X and Y independent, or subtract it to make them dependent. It stores n x n
    matrices, so it is meant for batches.

    Parameters
    ----------
    X : torch.Tensor of shape (n, ...)
        Further axes are flattened. Half precision is computed in float32.
    Y : torch.Tensor of shape (n, ...), or anything that `statblitz.kernels.hsic` takes
    kernel : str, Kernel or a pair of them, default="rbf"
        See `statblitz.kernels.Kernel`; the columns are not scaled. "delta" suits class labels, and has
        no gradient.
    gamma : float, "median" or a pair of them, optional
        The median heuristic by default. The gradient passes through the median, so that the loss cannot be
        lowered just by shrinking X.
    estimator : {"biased", "unbiased"}, default="biased"
        ``trace(H K H L) / (n - 1)**2`` with ``H = I - 1 / n``, or the U-statistic.
    normalize : bool, default=False
        Divide by the square root of each variable's HSIC with itself, like a correlation.

    Returns
    -------
    torch.Tensor
        With no axes, on the device of X.

    Examples
    --------
    >>> import torch
    >>> from statblitz.transfer import hsic_loss
    >>> x = torch.linspace(-1, 1, 50, requires_grad=True)
    >>> loss = hsic_loss(x, x.detach() ** 2)
    >>> loss.backward()
    >>> loss.item() > 0.01, tuple(x.grad.shape)
    (True, (50,))
    """
    from statblitz.transfer import _torch_kernels

    kernels = list(map(as_kernel, for_each("kernel", kernel, 2), for_each("gamma", gamma, 2)))
    first, second = _torch_kernels.gram_pair(X, Y, kernels)
    require_paired(X=len(first), Y=len(second))
    unbiased = is_unbiased(estimator, len(first))
    loss = _torch_kernels.dependence(first, second, unbiased, check_bool("normalize", normalize))
    if not loss.isfinite():
        raise ValueError(f"The kernel's values overflow {loss.dtype}. Rescale the data.")
    return loss
