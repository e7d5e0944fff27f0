"""The permutation test of HSIC, for several pairs of kernels on the same permutations."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from statblitz._typing import FloatArray, IntArray
from statblitz.kernels._matrix import KernelMatrix, product_matrix, stored_matrix
from statblitz.kernels._null import TIE, permutation_pvalue

#: Multiples of the median bandwidths of X and Y. A curve needs detail in its argument, but a nearly linear
#: kernel on its value, whose detail is noise. Then come a trend, and other shapes, such as a ring.
_DEFAULT_FACTORS = [(0.7, 2.0), (2.0, 0.7), (2.0, 2.0), (0.5, 0.5)]
#: A statistic of rank one has a long tail. At full weight it would set the threshold for all the others.
_SPREAD_WEIGHT = 2 / 3
#: With more columns than this, looking a kernel's values up is quicker than computing them again.
_COLUMNS_TO_STORE, _MOST_ROWS_TO_STORE = 16, 4096
_BATCH_VALUES = 2**22


class Pairing(NamedTuple):
    first: KernelMatrix
    second: KernelMatrix
    weight: float = 1.0  # of its standardised statistic


def default_pairs(x: KernelMatrix, y: KernelMatrix) -> list[Pairing]:
    """A row's mean kernel value says how central it is. A trend in that is a change of spread."""
    pairs = [Pairing(x.widened(of_x), y.widened(of_y)) for of_x, of_y in _DEFAULT_FACTORS]
    for one, other in (x, y), (y, x):
        centrality = one.row_sums() / len(one)
        if np.ptp(centrality) > 1e-9:  # else it is rounding, which follows the order of the rows
            feature = (centrality - centrality.mean())[:, None]
            pairs.append(Pairing(other.widened(2), product_matrix(feature), _SPREAD_WEIGHT))
    return pairs


class _Statistic(NamedTuple):
    observed: float  # tr(H K H L)
    tie: float
    permuted: Callable[[IntArray], FloatArray]


def _statistic(first: KernelMatrix, second: KernelMatrix, only_ranked: bool) -> _Statistic:
    """If values are ``only_ranked`` against the observed one, those far from it may be in float32."""
    n = len(first)
    # The still matrix is computed once for a batch, so the cheaper one moves.
    costs = [_COLUMNS_TO_STORE if m.stored is not None else m.rows.points.shape[1] for m in (first, second)]
    still, moving = (second, first) if costs[0] < costs[1] else (first, second)
    still = still.levelled()
    sums = still.pair_sums(moving.levelled())
    norms = np.sqrt(sums.products.diagonal())
    if norms.min() == 0:
        return _Statistic(0.0, 0.0, lambda orders: np.zeros(len(orders)))
    still = still.centered(sums.row_sums[0])
    moving = dataclasses.replace(moving, offsets=None)  # centring the other matrix removes them
    tie = float(TIE * norms[0] * (norms[1] + n * abs(moving.corner())))
    if min(costs) > _COLUMNS_TO_STORE and n <= _MOST_ROWS_TO_STORE:
        moving = stored_matrix(moving.dense())
    rough = moving.rough() if only_ranked and 1e-20 < norms[0] < 1e20 else None
    observed = float(still.permuted_sums(moving, np.arange(n)[None])[0])

    def permuted(orders: IntArray) -> FloatArray:
        if rough is None:
            return still.permuted_sums(moving, orders)
        values = still.rough_permuted_sums(rough, orders)
        unsure = np.abs(values - observed) <= norms[0] * rough.error + 2 * tie
        if unsure.any():
            values[unsure] = still.permuted_sums(moving, orders[unsure])
        return values

    return _Statistic(observed, tie, permuted)


def permutation_test(pairs: list[Pairing], count: int, seed: int) -> tuple[float, float]:
    """The p-value, and tr(H K H L) of the pair with the most evidence."""
    n = len(pairs[0].first)
    columns = min(matrix.rows.points.shape[1] for matrix in (pairs[0].first, pairs[0].second))
    batch = int(np.clip(_BATCH_VALUES // (n * (1 + 2 * columns)), 1, 256))
    values = np.empty((len(pairs), count + 1))
    statistics = [_statistic(pair.first, pair.second, len(pairs) == 1) for pair in pairs]
    values[:, 0], ties = [each.observed for each in statistics], np.array([each.tie for each in statistics])
    random = np.random.default_rng(seed)
    for start in range(1, count + 1, batch):
        part = values[:, start : start + batch]
        orders = random.permuted(np.tile(np.arange(n), (part.shape[1], 1)), axis=1)
        part[:] = [statistic.permuted(orders) for statistic in statistics]
    pvalue, best = permutation_pvalue(values, ties, np.array([pair.weight for pair in pairs]))
    return pvalue, float(values[best, 0])
