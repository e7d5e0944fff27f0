"""The pass that gives least squares its sandwich errors."""

import numpy as np

from statblitz._base.linear import wide_product
from statblitz._base.rare_events import event_sums
from statblitz._base.sandwich import Regression
from statblitz._base.typing import FloatArray
from statblitz._numerics.partitions import Shard


def sandwich_sums(
    shard: Shard,
    like: Regression,
    mapping: FloatArray,
    sizes: FloatArray,
    coefs: FloatArray,
    intercepts: FloatArray,
    unit: float,
    is_counted: bool,
) -> tuple[FloatArray, FloatArray] | None:
    """With the `event_sums`. ``unit`` is that of the weights, and ``sizes`` are those of the residuals."""
    if not (weights := shard.row_weights()).any():
        return None
    X = shard.matrix("csr")
    residuals = (shard.targets() - wide_product(X, coefs.T) - intercepts).T * np.sqrt(weights / unit) / sizes
    own = like._replace(X=X, weights=weights / unit, residuals=np.ascontiguousarray(residuals))
    events = event_sums(shard.targets().T, residuals, weights if is_counted else 1.0 * (weights > 0))
    return own.row_sums(mapping, weights if is_counted else None, None), events
