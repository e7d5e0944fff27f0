"""The maximum mean discrepancy between two samples."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from statblitz._base.parameters import check_choice, check_generator, check_int, draw_seed
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._gram.dependence import gamma_test, low_rank_test
from statblitz._gram.kernel import Gamma, KernelLike, chosen_kernel
from statblitz._gram.matrix import KernelMatrix, table_matrix
from statblitz._gram.null import (
    SMALLEST_PVALUE,
    TIE,
    KernelTestResult,
    bandwidth_factors,
    choose_method,
    permutation_pvalue,
)
from statblitz._gram.related_rows import METHOD, Units, split_groups
from statblitz._gram.samples import Sample, Variable, filled, read, require_rows, spread_rows, stack
from statblitz._runtime.context import native_context
from statblitz._runtime.device import Device, using
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import kernels as core

_MOST_ROWS_TO_PERMUTE = 10_000
_BATCH = 2048


def _pooled(
    x: Variable,
    y: Variable,
    kernel: KernelLike | None,
    gamma: Gamma,
    on_gpu: bool = False,
    is_rough: bool = False,
) -> tuple[KernelMatrix, int, int]:
    matrix = table_matrix(filled(stack(x, y)), chosen_kernel(kernel, gamma), on_gpu=on_gpu, is_rough=is_rough)
    return matrix, len(x.values), len(y.values)


def _read_both(X: MatrixLike, Y: MatrixLike, on_gpu: bool) -> tuple[Variable, Variable]:
    return read(X, "X", gaps=True, on_gpu=on_gpu), read(Y, "Y", gaps=True, on_gpu=on_gpu)


def _linear_terms(pooled: KernelMatrix, m: int, n: int, random: np.random.Generator) -> FloatArray:
    """k(x, x') + k(y, y') - k(x, y') - k(x', y) for disjoint pairs. Shuffled, as rows may be sorted."""
    require_rows(2, "The linear-time estimator", X=m, Y=n)
    used = min(m, n) // 2 * 2
    x, x2 = random.permutation(m)[:used].reshape(2, -1)
    y, y2 = m + random.permutation(n)[:used].reshape(2, -1)
    xx, yy, xy, yx = (pooled.take(*pair).diagonal() for pair in ((x, x2), (y, y2), (x, y2), (x2, y)))
    return (xx - xy) + (yy - yx)


def mmd(
    X: MatrixLike,
    Y: MatrixLike,
    *,
    kernel: KernelLike | None = None,
    gamma: Gamma = None,
    estimator: str = "unbiased",
    random_state: RandomStateLike = None,
    device: Device = None,
) -> float:
    """The *squared* maximum mean discrepancy between two samples, in memory linear in their sizes.

    Parameters
    ----------
    X, Y : array-like, series or data frame of shape (m, d) and (n, d), or (m,) and (n,)
        Columns may hold text, categories and gaps.
    kernel, gamma
        As in `hsic`, for the pooled rows. With "distance", the result is half the energy distance.
    estimator : {"unbiased", "biased", "linear"}, default="unbiased"
        The U-statistic, which can be negative; the squared distance between the samples' mean embeddings; or
        an unbiased mean over ``min(m, n) // 2`` random pairs from each sample, in linear time.
    random_state : int, Generator, RandomState or None
        Pairs the rows for "linear".
    device : {"cpu", "cuda"}, optional
        By default, where the data are. "cuda" needs the ``gpu`` extra.

    Returns
    -------
    float

    Examples
    --------
    >>> from statblitz.kernels import mmd
    >>> mmd([0, 1, 2], [3, 5], kernel="linear", estimator="biased")  # (1 - 4)**2
    9.0...
    """
    estimator = check_choice("estimator", estimator, ("unbiased", "biased", "linear"))
    with using(device, X, Y) as on_gpu:
        pooled, m, n = _pooled(
            *_read_both(X, Y, on_gpu), kernel, gamma, on_gpu, is_rough=estimator != "linear"
        )
        if estimator == "linear":
            return float(_linear_terms(pooled, m, n, check_generator(random_state)).mean())
        return _quadratic_mmd(pooled, m, n, estimator)


def _quadratic_mmd(pooled: KernelMatrix, m: int, n: int, estimator: str) -> float:
    if estimator == "unbiased":
        require_rows(2, "The unbiased estimator", X=m, Y=n)

    def mean_within(matrix: KernelMatrix) -> float:
        total, size = matrix.row_sums().sum(), len(matrix)
        if estimator == "biased":
            return float(total / size**2)
        return float((total - matrix.diagonal().sum()) / (size * (size - 1)))

    pooled, x, y = pooled.levelled(), slice(m), slice(m, None)
    between = float(pooled.take(x, y).row_means().mean())
    return mean_within(pooled.take(x, x)) + mean_within(pooled.take(y, y)) - 2 * between


def _observed_subset(m: int, n: int) -> IntArray:
    """The rows of the smaller sample as a column of bit sets."""
    members = np.zeros(-(-(m + n) // 64) * 64, bool)
    members[slice(m) if m <= n else slice(m, m + n)] = True
    return np.packbits(members, bitorder="little").view("<u8")[:, None]


def _permuted_statistics(
    pooled: KernelMatrix, m: int, n: int, count: int, seed: int
) -> tuple[FloatArray, float]:
    """The centred kernel's sum over one sample, as observed and relabelled, and the width of a tie."""
    pooled, size = pooled.levelled(), min(m, n)
    centered, statistics = pooled.centered(), np.empty(count + 1)
    for start in range(0, count + 1, _BATCH):
        with native_context() as context:
            subsets = core.random_subsets(m + n, size, min(_BATCH, count + 1 - start), seed ^ start, context)
        if start == 0:
            subsets[:, :1] = _observed_subset(m, n)
        statistics[start : start + _BATCH] = centered.subset_sums(subsets)
    rows = spread_rows(m + n, 64)
    typical = np.abs(pooled.take(rows, rows).dense()).mean()
    return statistics, float(TIE * (size**2 * typical + np.abs(statistics).max()))


def _labels(pooled: KernelMatrix, m: int, n: int) -> KernelMatrix:
    """The biased statistic is a multiple of the HSIC between the rows and their sample's label."""
    groups = Sample(np.empty((m + n, 0)), np.repeat([0.0, 1.0], [m, n]))
    return KernelMatrix(groups, groups).on_gpu(pooled.placement is not None)


def _test(
    pooled: KernelMatrix, m: int, n: int, options: tuple[Any, Any, Any], units: Units | None, random: Any
) -> KernelTestResult:
    (method, n_permutations, bandwidths), scale = options, (1 / m + 1 / n) ** 2
    if units:
        units.require_each_sample([m, n])
        trace, pvalue, count = units.test(pooled, _labels(pooled, m, n), options, random)
        return KernelTestResult(trace / 2 * scale, pvalue, METHOD, count)
    method, count = choose_method(
        method, ("linear",), m + n, _MOST_ROWS_TO_PERMUTE, n_permutations, bandwidths
    )
    if method == "permutation":
        seed = draw_seed(random)
        factors = bandwidth_factors(bandwidths, pooled)
        runs = [_permuted_statistics(pooled.widened(factor), m, n, count, seed) for factor in factors]
        pvalue, best = permutation_pvalue(*map(np.array, zip(*runs, strict=True)))
        return KernelTestResult(float(runs[best][0][0]) * scale, pvalue, method, count)
    if method == "linear":
        # Under the null each term is symmetric about 0, so its square is its variance.
        terms = _linear_terms(pooled, m, n, random)
        pvalue = float(ndtr(-terms.sum() / np.linalg.norm(terms))) if terms.any() else 1.0
        return KernelTestResult(float(terms.mean()), max(pvalue, SMALLEST_PVALUE), method)
    require_rows(3, f"The {method} method", X=m, Y=n)
    labels = _labels(pooled, m, n)
    trace, pvalue = gamma_test(pooled, labels) if method == "gamma" else low_rank_test(pooled, labels, random)
    return KernelTestResult(trace / 2 * scale, pvalue, method)


def mmd_test(
    X: MatrixLike,
    Y: MatrixLike,
    *,
    kernel: KernelLike | None = None,
    gamma: Gamma = None,
    method: str = "auto",
    n_permutations: int | None = None,
    bandwidths: ArrayLike | None = None,
    groups: Any = None,
    block_length: int | None = None,
    random_state: RandomStateLike = None,
    device: Device = None,
) -> KernelTestResult:
    """Test whether two samples come from one distribution.

    Parameters
    ----------
    X, Y, kernel, gamma, device
        As in `mmd`.
    method : {"auto", "permutation", "gamma", "low-rank", "linear"}, default="auto"
        The first four are those of `hsic_test`; "auto" changes after 10,000 and 50,000 rows in all. "linear"
        compares the linear-time estimate with a normal law, and has far less power than "low-rank".
    n_permutations : int, optional
        999 by default.
    bandwidths : array-like, optional
        Multiples of the kernel's bandwidth to try together, such as ``[0.25, 0.5, 1, 2]``. The p-value allows
        for the search.
    groups : pair of array-like, or the name of a column of both, optional
        Labels rows that are related, such as one patient's. A label may occur in both samples, and None in
        the pair stands for independent rows. The null law is then that of a wild bootstrap.
    block_length : int, optional
        The same for two time series, whose rows are nearly independent once they are this far apart.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    KernelTestResult
        The statistic is the biased `mmd` at the bandwidth with the most evidence, or the linear-time one.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.kernels import mmd_test
    >>> rng = np.random.default_rng(0)
    >>> mmd_test(rng.normal(size=300), 2 * rng.normal(size=100), random_state=0).pvalue
    0.001
    """
    (X, Y), labels = split_groups({"X": X, "Y": Y}, groups)
    with using(device, X, Y) as on_gpu:
        pooled, m, n = _pooled(*_read_both(X, Y, on_gpu), kernel, gamma, on_gpu)
        units = Units.check(labels, block_length, [m, n])
        return _test(pooled, m, n, (method, n_permutations, bandwidths), units, check_generator(random_state))


def goodness_of_fit_test(
    X: MatrixLike,
    distribution: Any | Callable[[int, np.random.Generator], MatrixLike],
    *,
    n_draws: int | None = None,
    kernel: KernelLike | None = None,
    gamma: Gamma = None,
    method: str = "auto",
    n_permutations: int | None = None,
    bandwidths: ArrayLike | None = None,
    groups: Any = None,
    block_length: int | None = None,
    random_state: RandomStateLike = None,
) -> KernelTestResult:
    """Test whether X comes from a distribution, by `mmd_test` against draws from it.

    Parameters
    ----------
    X : array-like, series or data frame of shape (n, d) or (n,)
    distribution : frozen SciPy distribution, or callable
        Anything with ``rvs(size=, random_state=)``, or a function of ``(size, generator)`` that returns that
        many rows. If its parameters were fitted to X, the test is conservative.
    n_draws : int, optional
        ``max(2 n, 500)`` by default.
    kernel, gamma, method, n_permutations, bandwidths, random_state
        As in `mmd_test`.
    groups, block_length
        Of the rows of X, as in `hsic_test`.

    Returns
    -------
    KernelTestResult

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.stats import norm
    >>> from statblitz.kernels import goodness_of_fit_test
    >>> x = np.random.default_rng(0).exponential(size=300) - 1  # mean 0, variance 1
    >>> goodness_of_fit_test(x, norm(), random_state=0).pvalue < 0.01
    True
    """
    (X,), labels = split_groups({"X": X}, groups)
    table, random = read(X, "X", gaps=True), check_generator(random_state)
    size = max(2 * len(table.values), 500) if n_draws is None else check_int("n_draws", n_draws, 2)
    require_memory(32 * size * table.values.shape[1], f"n_draws={size}", "Ask for fewer.")
    # Data made from the same seed as ``random_state`` must not be drawn again.
    source = np.random.default_rng(draw_seed(random))
    if hasattr(distribution, "rvs"):
        draws = distribution.rvs(size=size, random_state=source)
    elif callable(distribution):
        draws = distribution(size, source)
    else:
        raise TypeError(f"distribution must have an rvs method or be callable, got {distribution!r}.")
    pooled, m, n = _pooled(table, read(draws, "the draws", gaps=True), kernel, gamma)
    if n != size:
        raise ValueError(f"distribution was asked for {size} rows, but gave {n}.")
    units = Units.check(labels and [*labels, None], block_length, [m, n])
    return _test(pooled, m, n, (method, n_permutations, bandwidths), units, random)


def mmd_witness(
    X: MatrixLike, Y: MatrixLike, points: MatrixLike, *, kernel: KernelLike | None = None, gamma: Gamma = None
) -> FloatArray:
    """The witness function: positive where X has more of its mass than Y, and negative where it has less.

    Parameters
    ----------
    X, Y, kernel, gamma
        As in `mmd`.
    points : array-like, series or data frame of shape (k, d) or (k,)
        Where to evaluate it: a grid, or the rows of a sample, to rank them.

    Returns
    -------
    ndarray of shape (k,)
        The kernel's mean over X less its mean over Y. The mean of this over X, less that over Y, is the
        biased `mmd`. The linear and distance kernels take the pooled mean as their origin.

    Examples
    --------
    >>> from statblitz.kernels import mmd_witness
    >>> mmd_witness([0, 0.1], [5, 5.1], [0, 5], gamma=1).round(1)
    array([ 1., -1.])
    """
    tables = read(X, "X", gaps=True), read(Y, "Y", gaps=True), read(points, "points", gaps=True)
    m, n = len(tables[0].values), len(tables[1].values)
    matrix = table_matrix(
        filled(stack(*tables), slice(m + n)), chosen_kernel(kernel, gamma), reference=slice(m + n)
    )
    weights = np.repeat([1 / m, -1 / n], [m, n])
    return matrix.take(slice(m + n, None), slice(m + n)).times(weights[:, None])[:, 0]
