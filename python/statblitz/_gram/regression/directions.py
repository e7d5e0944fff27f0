"""The directions of Z along which a conditional mean changes."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from statblitz._base.typing import FloatArray
from statblitz._gram.samples import spread_rows

_MOST_ROWS, _ITERATIONS, _RIDGE = 400, 6, 0.3


def gradient_directions(points: FloatArray, targets: FloatArray) -> FloatArray:
    """Columns that map the standardised ``points`` to where a kernel learns the targets from few rows.

    A kernel ridge regression is refitted in the metric of its own gradients' mean outer product
    (Radhakrishnan et al. 2024), and narrowed as that settles. The mapped points have a total variance of 1.
    """
    rows = spread_rows(len(points), _MOST_ROWS)
    points, targets = points[rows], targets[rows]
    n, d = points.shape
    directions = np.eye(d) / d**0.5
    for step in range(_ITERATIONS):
        mapped = points @ directions * (1 + step / _ITERATIONS)
        halves = np.sum(mapped**2, axis=1) / 2
        kernel = np.exp(mapped @ mapped.T - halves - halves[:, None])
        weights = cho_solve(cho_factor(kernel + _RIDGE * np.eye(n), check_finite=False), targets)
        slopes = [kernel @ (w[:, None] * mapped) - (kernel @ w)[:, None] * mapped for w in weights.T]
        gradients = np.vstack(slopes) @ directions.T
        sizes, axes = np.linalg.eigh(gradients.T @ gradients)
        found = axes * np.sqrt(np.maximum(sizes, 0))
        if not (spread := np.sum((points @ found).var(axis=0))) > 0:
            break
        directions = found / spread**0.5
    return directions
