"""Reading for the GPU. A matrix of finite numbers that is there already stays in place."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from statblitz._runtime.device import GpuArray, is_on_gpu, to_gpu, to_host


def plain_gpu_matrix(X: Any, flat_is_column: bool = False) -> GpuArray | None:
    """A view of X. It is None where the usual reader must see X, to convert it or to say what is wrong."""
    if not is_on_gpu(X):
        return None
    array = to_gpu(X)
    array = array[:, None] if flat_is_column and array.ndim == 1 else array
    is_plain = (
        array.ndim == 2 and array.size and array.dtype.kind in "biuf" and bool(np.isfinite(array).all())
    )
    return array if is_plain else None


def gpu_matrix(X: Any, read: Callable[[Any], Any]) -> GpuArray:
    """``read(X)`` on the GPU. Of a plain matrix, ``read`` sees only a row, which tells it the columns."""
    if (array := plain_gpu_matrix(X)) is not None:
        read(to_host(array[:1]))
        return array
    if sp.issparse(matrix := read(X)):
        raise ValueError(
            "device='cuda' takes no sparse X. Convert it with X.toarray(), or pass device='cpu'."
        )
    return to_gpu(matrix)
