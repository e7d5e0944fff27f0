"""HSIC and MMD from the merged moments of Nystrom features, whose landmarks come from a sample."""

from typing import Any, NamedTuple

import numpy as np

from statblitz._base.parameters import draw_seed
from statblitz._base.typing import FloatArray, RandomStateLike
from statblitz._gram.dependence import LANDMARK_CANDIDATES, MAX_RANK, RANK_TOLERANCE, summary_test
from statblitz._gram.kernel import fitted_gamma, for_each
from statblitz._gram.scaling import column_scales
from statblitz._input import as_columns, check_matrix
from statblitz._numerics.moments import Moments
from statblitz._numerics.partitions import Shard, add
from statblitz.distributed._partitions import Partitions
from statblitz.distributed._summaries import Draw
from statblitz.kernels import Kernel, KernelTestResult, gram, pivoted_cholesky

_BLOCK_ROWS = 2**14


def _rows(block: Any, name: str) -> FloatArray:
    return check_matrix(as_columns(block, name), name).astype(np.float64)


class _Features(NamedTuple):
    landmarks: FloatArray
    scales: FloatArray
    gamma: float
    weights: FloatArray

    @classmethod
    def of(cls, sample: FloatArray, gamma: Any) -> "_Features":
        scales = column_scales(sample) if gamma is None else np.ones(sample.shape[1])
        sample = sample / scales
        gamma = fitted_gamma(Kernel("rbf", gamma), sample)
        found = pivoted_cholesky(sample, gamma=gamma, tol=RANK_TOLERANCE, max_rank=MAX_RANK)
        return cls(sample[found.pivots], scales, gamma, np.linalg.inv(found.factor[found.pivots]).T)

    def __call__(self, block: Any) -> FloatArray:
        return gram(_rows(block, "X") / self.scales, self.landmarks, gamma=self.gamma) @ self.weights


def _sample(shard: Shard, seed: int) -> tuple[Draw, int]:
    parts = [_rows(shard.X, "X")] + ([] if shard.y is None else [_rows(shard.y, "Y")])
    keys = np.random.default_rng([seed, shard.number]).random(len(parts[0]))
    return Draw.of(LANDMARK_CANDIDATES, keys, np.hstack(parts)), parts[0].shape[1]


def _merge_samples(first: tuple[Draw, int], second: tuple[Draw, int]) -> tuple[Draw, int]:
    return first[0].merge(second[0]), first[1]


def _blocks(shard: Shard, first: _Features, second: _Features | int) -> Any:
    """Both sides' features. For MMD the second side is the sample's number, under the delta kernel."""
    for start in range(0, shard.X.shape[0], _BLOCK_ROWS):
        x = first(shard.X[start : start + _BLOCK_ROWS])
        if isinstance(second, int):
            yield np.hstack([x, np.eye(2)[np.full(len(x), second)]])
        else:
            yield np.hstack([x, second(shard.y[start : start + _BLOCK_ROWS])])


def _moments(shard: Shard, *sides: Any) -> Moments:
    total = Moments(0.0, np.zeros(0), np.zeros(0))
    for block in _blocks(shard, *sides):
        total = total.merge(Moments.of(block, np.ones(len(block))))
    return total


def _fourth_powers(shard: Shard, mean: FloatArray, *sides: Any) -> Any:
    squares = (
        np.add.reduceat((block - mean) ** 2, [0, len(sides[0].landmarks)], 1)
        for block in _blocks(shard, *sides)
    )
    return sum((part**2).sum(axis=0) for part in squares)


def _test(features: _Features, parts: list[tuple[Partitions, Any]]) -> tuple[float, float, list[float]]:
    """tr(H K H L), its p-value, and the rows of each part."""
    each = [data.reduce(_moments, Moments.merge, features, second) for data, second in parts]
    n, mean, scatter = each[0].merge(each[1]) if len(each) > 1 else each[0]
    if n < 6:
        raise ValueError(f"The test needs at least 6 rows, got {n:g}.")
    powers = np.sum(
        [data.reduce(_fourth_powers, add, mean, features, second) for data, second in parts], axis=0
    )
    return *summary_test(int(n), scatter, len(features.landmarks), powers), [part.weight for part in each]


def hsic_test(X: Any, Y: Any, gamma: Any, random_state: RandomStateLike) -> KernelTestResult:
    data = Partitions(X, Y)
    sample, width = data.reduce(_sample, _merge_samples, draw_seed(random_state))
    first, second = map(_Features.of, np.hsplit(sample.rows, [width]), for_each("gamma", gamma, 2))
    trace, pvalue, (n,) = _test(first, [(data, second)])
    return KernelTestResult(trace / (n - 1) ** 2, pvalue, "low-rank")


def mmd_test(X: Any, Y: Any, gamma: Any, random_state: RandomStateLike) -> KernelTestResult:
    samples, seed = [Partitions(X), Partitions(Y)], draw_seed(random_state)
    both_named = all(data.ndim == 2 and hasattr(data, "columns") for data in (X, Y))
    if X.shape[1:] != Y.shape[1:] or (both_named and list(X.columns) != list(Y.columns)):
        raise ValueError("X and Y must have the same columns.")
    first, second = (
        data.reduce(_sample, _merge_samples, seed + side)[0] for side, data in enumerate(samples)
    )
    trace, pvalue, (m, n) = _test(
        _Features.of(first.merge(second).rows, gamma), [(samples[0], 0), (samples[1], 1)]
    )
    return KernelTestResult(trace / 2 * (1 / m + 1 / n) ** 2, pvalue, "low-rank")
