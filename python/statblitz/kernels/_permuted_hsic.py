"""The permutation test of HSIC, for several pairs of kernels on the same permutations."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from statblitz._base.typing import FloatArray, IntArray
from statblitz._gram.matrix import KernelMatrix, product_matrix, stored_matrix
from statblitz._gram.null import TIE, permutation_pvalue

#: Multiples of the median bandwidths of X and Y. A curve needs detail in its argument, but a nearly linear
#: kernel on its value, whose detail is noise. Then come a trend, and other shapes, such as a ring.
_DEFAULT_FACTORS = [(0.7, 2.0), (2.0, 0.7), (2.0, 2.0), (0.5, 0.5)]
#: A statistic of rank one has a long tail. At full weight it would set the threshold for all the others.
_SPREAD_WEIGHT = 2 / 3
#: With more columns than this, looking a kernel's values up is quicker than computing them again.
_COLUMNS_TO_STORE, _MOST_ROWS_TO_STORE = 16, 4096
_BATCH_VALUES = 2**22


class _Statistic(NamedTuple):
    observed: float  # tr(H K H L)
    tie: float
    permuted: Callable[[IntArray], FloatArray]  # for each of these orders of the moving variable's rows
    weight: float = 1.0  # once it is standardised


def _cost(matrix: KernelMatrix) -> int:
    return _COLUMNS_TO_STORE if matrix.stored is not None else int(matrix.rows.points.shape[1])


def _is_worth_storing(matrix: KernelMatrix) -> bool:
    return not matrix.placement and _cost(matrix) > _COLUMNS_TO_STORE and len(matrix) <= _MOST_ROWS_TO_STORE


def _kernel_statistic(still: KernelMatrix, moving: KernelMatrix) -> _Statistic:
    """Permuted values that are surely far from the observed one may be left in float32."""
    n = len(still)
    still = still.levelled()
    sums = still.pair_sums(moving.levelled())
    norms = np.sqrt(sums.products.diagonal())
    if norms.min() == 0:
        return _Statistic(0.0, 0.0, lambda orders: np.zeros(len(orders)))
    still = still.centered(sums.row_sums[0])
    moving = dataclasses.replace(moving, offsets=None)  # centring the other matrix removes them
    tie = float(TIE * norms[0] * (norms[1] + n * abs(moving.corner())))
    if _is_worth_storing(moving):
        moving = stored_matrix(moving.dense())
    rough = moving.rough() if 1e-20 < norms[0] < 1e20 else None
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


def _spread_statistic(matrix: KernelMatrix, feature: FloatArray, feature_moves: bool) -> _Statistic:
    """For the linear kernel of a centred ``feature``, against a kernel whose values are at most 1."""

    def permuted(orders: IntArray) -> FloatArray:
        moved = np.empty(orders.shape[::-1])
        if feature_moves:
            moved[:] = feature[orders.T]
        else:  # moving the matrix is moving the feature the other way
            np.put_along_axis(moved, orders.T, feature[:, None], axis=0)
        values: FloatArray = np.einsum("ip,ip->p", moved, matrix.times(moved))
        return values

    observed = float(permuted(np.arange(len(feature))[None])[0])
    return _Statistic(observed, float(TIE * len(feature) * (feature @ feature)), permuted, _SPREAD_WEIGHT)


def _centrality(matrix: KernelMatrix) -> FloatArray | None:
    """Each row's mean kernel value, centred. A trend in it is a change of spread."""
    means = matrix.row_sums() / len(matrix)
    # Anything smaller is rounding error, which depends on the order of the rows.
    return (means - means.mean()) / np.ptp(means) if np.ptp(means) > 1e-9 else None


def _default_statistics(still: KernelMatrix, moving: KernelMatrix) -> Iterator[_Statistic]:
    for a, b in _DEFAULT_FACTORS:
        yield _kernel_statistic(still.widened(a), moving.widened(b))
    of_still, of_moving = _centrality(still), _centrality(moving)
    if of_still is not None:
        yield _spread_statistic(moving.widened(2), of_still, feature_moves=False)
    if of_moving is not None:
        yield _spread_statistic(still.widened(2), of_moving, feature_moves=True)
        if of_still is not None:
            yield _spread_statistic(product_matrix(of_still[:, None]), of_moving, feature_moves=True)


def permutation_test(
    first: KernelMatrix, second: KernelMatrix, factors: list[float] | None, count: int, seed: int
) -> tuple[float, float]:
    """The p-value, and the statistic with the most evidence: at these ``factors``, or of the default ones."""
    # The fixed matrix is computed once for a batch, so the cheaper one is the one permuted.
    still, moving = (second, first) if _cost(first) < _cost(second) else (first, second)
    n, columns = len(first), 0 if _is_worth_storing(moving) else moving.rows.points.shape[1]
    batch = int(np.clip(_BATCH_VALUES // (n * (1 + 2 * columns)), 1, 256))

    def run(statistic: _Statistic) -> tuple[FloatArray, float, float]:
        random, values = np.random.default_rng(seed), np.full(count + 1, statistic.observed)
        for start in range(1, count + 1, batch):
            part = values[start : start + batch]
            part[:] = statistic.permuted(random.permuted(np.tile(np.arange(n), (len(part), 1)), axis=1))
        return values, statistic.tie, statistic.weight

    # One at a time, since each may store a matrix.
    statistics = (
        _default_statistics(still, moving)
        if factors is None
        else (_kernel_statistic(still.widened(factor), moving.widened(factor)) for factor in factors)
    )
    values, ties, weights = map(np.array, zip(*map(run, statistics), strict=True))
    pvalue, best = permutation_pvalue(values, ties, weights)
    return pvalue, float(values[best, 0])
