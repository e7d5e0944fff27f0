"""The Hilbert-Schmidt independence criterion."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_bool, check_generator, draw_seed
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._gram.dependence import (
    centered_products,
    correlations,
    gamma_test,
    is_unbiased,
    low_rank_test,
    pair_products,
)
from statblitz._gram.kernel import (
    Gamma,
    GammaPair,
    KernelLike,
    OptionalKernelPair,
    chosen_kernel,
    definite_kernel,
    for_each,
)
from statblitz._gram.matrix import (
    KernelMatrix,
    require_finite,
    sample_matrix,
    variable_matrix,
)
from statblitz._gram.null import (
    KernelTestResult,
    bandwidth_factors,
    choose_method,
)
from statblitz._gram.related_rows import METHOD, Units, split_groups
from statblitz._gram.samples import as_sample, filled, read, require_paired, require_rows
from statblitz._input import require_same_order
from statblitz._numerics.large_squares import safe_threads
from statblitz._runtime.device import Device, using
from statblitz._runtime.memory import require_memory
from statblitz.kernels._permuted_hsic import permutation_test

_MOST_ROWS_TO_PERMUTE, _MOST_ROWS_TO_SEARCH = 2000, 1000


def _matrices(
    X: MatrixLike,
    Y: MatrixLike,
    kernel: OptionalKernelPair,
    gamma: GammaPair,
    on_gpu: bool,
    is_rough: bool = False,
) -> list[KernelMatrix]:
    require_same_order({"X": X, "Y": Y})
    kernels = map(chosen_kernel, for_each("kernel", kernel, 2), for_each("gamma", gamma, 2))
    matrices = [variable_matrix(*each, on_gpu, is_rough) for each in zip((X, Y), "XY", kernels, strict=True)]
    require_paired(X=len(matrices[0]), Y=len(matrices[1]))
    return matrices


def _divisor(n: int, unbiased: bool) -> float:
    return float(n * (n - 3) if unbiased else (n - 1) ** 2)


def hsic(
    X: MatrixLike,
    Y: MatrixLike,
    *,
    kernel: OptionalKernelPair = None,
    gamma: GammaPair = None,
    estimator: str = "biased",
    device: Device = None,
) -> float:
    """The Hilbert-Schmidt independence criterion, exactly, in O(n**2) time and O(n) memory.

    Parameters
    ----------
    X, Y : array-like, series or data frame of shape (n, d) or (n,)
        Paired by position. Columns may hold text, categories and gaps.
    kernel : str, Kernel or a pair of them, optional
        By default an RBF kernel with the median heuristic, in which every column has a like say: numbers are
        scaled, and categories become indicators. A given `Kernel` takes the numbers as they are, and is 0
        between rows that differ in any category or gap. With "precomputed", the variable is its n x n Gram
        matrix.
    gamma : float, "median" or a pair of them, optional
        The median heuristic by default. With no ``kernel``, it stands for ``kernel="rbf"``.
    estimator : {"biased", "unbiased"}, default="biased"
        ``trace(H K H L) / (n - 1)**2`` with ``H = I - 1 / n``, or the U-statistic, which can be negative.
    device : {"cpu", "cuda"}, optional
        By default, where the data are. "cuda" needs the ``gpu`` extra.

    Returns
    -------
    float

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.kernels import hsic
    >>> x = np.linspace(-1, 1, 200)
    >>> hsic(x, x**2) > 0.01
    True
    """
    with using(device, X, Y) as on_gpu:
        first, second = _matrices(X, Y, kernel, gamma, on_gpu, is_rough=True)
        unbiased = is_unbiased(estimator, len(first))
        return float(pair_products(first, second, unbiased)[0][0, 1]) / _divisor(len(first), unbiased)


def hsic_test(
    X: MatrixLike,
    Y: MatrixLike,
    *,
    kernel: OptionalKernelPair = None,
    gamma: GammaPair = None,
    method: str = "auto",
    n_permutations: int | None = None,
    bandwidths: ArrayLike | None = None,
    groups: Any = None,
    block_length: int | None = None,
    random_state: RandomStateLike = None,
    device: Device = None,
) -> KernelTestResult:
    """Test whether X and Y are independent.

    Parameters
    ----------
    X, Y, kernel, gamma, device
        As in `hsic`.
    method : {"auto", "permutation", "gamma", "low-rank"}, default="auto"
        "permutation" is exact, and takes O(n**2) time for each permutation. "gamma" takes O(n**2) once, and
        fits a gamma law to three moments of the permutation distribution. "low-rank" does that in O(n) for
        kernels cut to rank 128 or less. "auto" takes them in this order, changing after 2,000 and 50,000
        rows; it permutes at any size if ``n_permutations`` or ``bandwidths`` is given.
    n_permutations : int, optional
        999 by default.
    bandwidths : array-like, optional
        Multiples of the kernels' bandwidths to try together, such as ``[0.25, 0.5, 1, 2]``. The p-value
        allows for the search. With no ``gamma``, permutations of up to 1,000 rows try RBF kernels for a
        trend, a curve, fine structure and a change of spread; ``bandwidths=[1]`` tries the medians alone.
    groups : array-like or the name of a column of X, optional
        Labels rows that are related, such as one patient's. The null law is then that of a wild bootstrap
        with ``n_permutations`` draws.
    block_length : int, optional
        The same for a time series, whose rows are nearly independent once they are this far apart.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    KernelTestResult
        The statistic is the biased `hsic`; of given ``bandwidths``, at the one with the most evidence.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.kernels import hsic_test
    >>> angle = np.random.default_rng(0).uniform(0, 2 * np.pi, 300)
    >>> hsic_test(np.cos(angle), np.sin(angle), random_state=0).pvalue < 0.01
    True
    """
    (X,), labels = split_groups({"X": X}, groups)
    with using(device, X, Y) as on_gpu:
        first, second = _matrices(X, Y, kernel, gamma, on_gpu)
        random, units = check_generator(random_state), Units.check(labels, block_length, [len(first)])
        is_default = gamma is None and kernel in (None, "rbf")
        return _test(first, second, (method, n_permutations, bandwidths), is_default, units, random)


def _test(
    first: KernelMatrix,
    second: KernelMatrix,
    options: tuple[Any, Any, Any],
    is_default: bool,
    units: Units | None,
    random: np.random.Generator,
) -> KernelTestResult:
    (method, n_permutations, bandwidths), n = options, len(first)
    if units:
        trace, pvalue, count = units.test(first, second, options, random)
        return KernelTestResult(trace / _divisor(n, False), pvalue, METHOD, count)
    method, count = choose_method(method, (), n, _MOST_ROWS_TO_PERMUTE, n_permutations, bandwidths)
    require_rows(2 if method == "permutation" else 6, f"The {method} method", X=n)
    if method != "permutation":
        trace, pvalue = (
            gamma_test(first, second) if method == "gamma" else low_rank_test(first, second, random)
        )
        return KernelTestResult(trace / _divisor(n, False), pvalue, method)
    seed = draw_seed(random)
    search = is_default and bandwidths is None and n <= _MOST_ROWS_TO_SEARCH
    factors = None if search else bandwidth_factors(bandwidths, first, second)
    pvalue, trace = permutation_test(first, second, factors, count, seed)
    if search:
        trace = float(pair_products(first, second, False)[0][0, 1])
    return KernelTestResult(trace / _divisor(n, False), pvalue, method, count)


def _all_products(matrices: list[KernelMatrix]) -> tuple[FloatArray, FloatArray]:
    """The raw products of all pairs and the row sums, from one block of every matrix at a time."""
    p, n = len(matrices), len(matrices[0])
    side = 64 * int(np.clip(min((2**23 / p) ** 0.5, 2**17 / p) // 64, 1, 8))
    products, row_sums = np.zeros((p, p)), np.zeros((p, n))
    for top in range(0, n, side):
        for left in range(0, top + 1, side):
            rows, columns = slice(top, top + side), slice(left, left + side)
            blocks = np.empty((p, min(side, n - top), min(side, n - left)))
            for block, matrix in zip(blocks, matrices, strict=True):
                block[:] = matrix.take(rows, columns).dense()
            flat = blocks.reshape(p, -1)
            with np.errstate(over="ignore", invalid="ignore"), safe_threads(p):
                products += (1 if top == left else 2) * (flat @ flat.T)
            row_sums[:, rows] += blocks.sum(axis=2)
            if top != left:
                row_sums[:, columns] += blocks.sum(axis=1)
    return require_finite(products), row_sums


def hsic_matrix(
    X: MatrixLike,
    *,
    kernel: KernelLike = "rbf",
    gamma: Gamma = None,
    estimator: str = "biased",
    normalize: bool = False,
) -> FloatArray:
    """`hsic` between every two columns of a table. Each column's kernel is computed once.

    Parameters
    ----------
    X : array-like or data frame of shape (n, d)
    kernel, gamma
        The `Kernel` of every numeric column. The median heuristic is applied to each by itself.
    estimator
        As in `hsic`.
    normalize : bool, default=False
        Divide by the square root of the two columns' HSIC with themselves, like a correlation. A constant
        column gives 0.

    Returns
    -------
    ndarray of shape (d, d)

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.kernels import hsic_matrix
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> hsic_matrix(np.column_stack([x, x**2, noise]), normalize=True)[0] > 0.1
    array([ True,  True, False])
    """
    table, chosen = read(X, "X", gaps=True), definite_kernel(kernel, gamma)
    n, p = table.values.shape
    unbiased, normalize = is_unbiased(estimator, n), check_bool("normalize", normalize)
    require_memory(32 * p * p, f"HSIC between {p:,} columns", "Pass fewer columns.")
    matrices = [sample_matrix(as_sample(filled(table.column(j))), chosen).levelled() for j in range(p)]
    raw, row_sums = _all_products(matrices)
    products = centered_products(
        raw, row_sums, np.stack([m.diagonal() for m in matrices]) if unbiased else None
    )
    return correlations(products, raw) if normalize else products / _divisor(n, unbiased)
