"""Pairs of columns whose interaction a regression has missed."""

import numpy as np
from scipy.special import chdtri
from scipy.stats import rankdata

from statblitz._base.typing import FloatArray
from statblitz._gram.samples import spread_rows, standardize
from statblitz._numerics.chunks import cross_product

_ORDERS, _MOST_ROWS = 4, 20_000
#: The chance that noise yields a pair. A false one costs only a few degrees of freedom.
_FALSE_PAIRS = 0.02


def interacting_pairs(points: FloatArray, residuals: FloatArray) -> list[tuple[int, int]]:
    """Those with a significant score test, the clearest first.

    The tests are for products of the columns' first cosine of the rank, of their first two, and of four.
    """
    rows, d = spread_rows(len(points), _MOST_ROWS), points.shape[1]
    angles = np.pi * (rankdata(points[rows], axis=0) - 0.5) / len(rows)
    basis = standardize(np.cos(angles[..., None] * np.arange(1, _ORDERS + 1)).reshape(len(rows), -1))
    weighted = basis * residuals[rows, None]
    squares = cross_product(basis, weighted) ** 2 / np.maximum(cross_product(basis**2, weighted**2), 1e-300)
    first, second = np.triu_indices(d, 1)
    blocks, chance = squares.reshape(d, _ORDERS, d, _ORDERS)[first, :, second], _FALSE_PAIRS / 3 / len(first)
    scores = np.max([blocks[:, :k, :k].sum(axis=(1, 2)) / chdtri(k * k, chance) for k in (1, 2, _ORDERS)], 0)
    return [(int(first[k]), int(second[k])) for k in np.argsort(-scores)[: np.sum(scores > 1)]]
