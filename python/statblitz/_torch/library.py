"""PyTorch, for the modules that the public ones import on first use."""

from statblitz._runtime.extras import needs_extra

with needs_extra("neural"):
    import torch
    from torch import Tensor, nn
    from torch.nn import functional
    from torch.optim.adamw import adamw

__all__ = ["Tensor", "adamw", "functional", "nn", "torch"]
