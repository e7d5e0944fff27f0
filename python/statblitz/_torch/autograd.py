"""Gradients for our own training, whatever mode the caller has put PyTorch in."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def with_gradients() -> Iterator[None]:
    """Suspends ``no_grad`` and ``inference_mode``. It must also cover the making of the parameters."""
    if (torch := sys.modules.get("torch")) is None:  # then neither is on
        yield
        return
    with torch.inference_mode(False), torch.enable_grad():
        yield
