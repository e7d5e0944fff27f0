"""Gram matrices that are never stored.

Statistics reach the tiles only through `KernelMatrix`, and only its ``_tiles`` tells the core from the GPU.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from statblitz._base.typing import FloatArray, IntArray, MatrixLike
from statblitz._gram.kernel import Kernel, fitted_gamma
from statblitz._gram.placement import Placement
from statblitz._gram.samples import Sample, Variable, as_sample, number_rows, read_filled, unit_rows
from statblitz._gram.scaling import scaled_sample
from statblitz._gram.table import STATIONARY, bandwidth_power
from statblitz._input import check_matrix
from statblitz._numerics.chunks import row_chunks
from statblitz._runtime.context import native_context
from statblitz._runtime.device import to_gpu, to_host
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import kernels as core
from statblitz._storage import stored

Rows = slice | IntArray
_MATRIX_FREE = "gram_operator multiplies by it without storing it, and pivoted_cholesky gives a thin factor."


class PairSums(NamedTuple):
    products: FloatArray  # 2 x 2: the sums of the entries of A * A, A * B and B * B
    row_sums: FloatArray  # 2 x n
    squared_products: float  # the sum of the entries of (A * B)**2


class RoughKernel(NamedTuple):
    points: FloatArray  # the kernel is 2**(-r**2)
    error: float  # in the Frobenius norm


@stored("kernels.KernelMatrix")
@dataclass(frozen=True)
class KernelMatrix:
    """Entry (i, j) is k(row i, column j), or 0 across groups, plus the offsets of its row and its column."""

    rows: Sample
    columns: Sample
    profile: str = "rbf"
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1
    offsets: tuple[FloatArray, FloatArray] | None = None
    stored: FloatArray | None = None  # stands for k
    placement: Placement | None = None  # set if the points are on a GPU

    def __len__(self) -> int:
        return len(self.rows)

    def on_gpu(self, is_wanted: bool = True, allows_float32: bool = False) -> "KernelMatrix":
        """For the whole matrix of one sample. The parts that are taken from it stay there."""
        if not is_wanted:
            return self
        sample = Sample(to_gpu(self.rows.points), self.rows.groups)
        has_choice = self.profile == "rbf" and sample.points.size
        placement = Placement.of(sample.points, allows_float32) if has_choice else Placement()
        return dataclasses.replace(self, rows=sample, columns=sample, placement=placement)

    def take(self, rows: Rows, columns: Rows) -> "KernelMatrix":
        stored = self.stored
        if stored is not None:
            are_lists = not isinstance(rows, slice) and not isinstance(columns, slice)
            stored = stored[np.ix_(rows, columns) if are_lists else (rows, columns)]  # type: ignore[arg-type]
        offsets = self.offsets and (self.offsets[0][rows], self.offsets[1][columns])
        return dataclasses.replace(
            self, rows=self.rows[rows], columns=self.columns[columns], offsets=offsets, stored=stored
        )

    def plus(self, of_rows: FloatArray | float, of_columns: FloatArray | float) -> "KernelMatrix":
        rows, columns = self.offsets or (np.zeros(len(self.rows)), np.zeros(len(self.columns)))
        return dataclasses.replace(self, offsets=(rows + of_rows, columns + of_columns))

    def transposed(self) -> "KernelMatrix":
        return dataclasses.replace(
            self,
            rows=self.columns,
            columns=self.rows,
            offsets=self.offsets and self.offsets[::-1],
            stored=None if self.stored is None else self.stored.T,
        )

    def widened(self, factor: float) -> "KernelMatrix":
        return dataclasses.replace(self, gamma=self.gamma / factor ** bandwidth_power(self.profile))

    def corner(self) -> float:
        return float(self.take(slice(1), slice(-1, None)).dense()[0, 0])

    def levelled(self) -> "KernelMatrix":
        """Less one of its entries. No statistic changes, but a nearly flat kernel cancels no digits."""
        half = self.corner() / 2
        return self.plus(-half, -half)

    def centered(self, row_sums: FloatArray | None = None) -> "KernelMatrix":
        """H K H, for a symmetric matrix."""
        means = (self.row_sums() if row_sums is None else row_sums) / len(self)
        offsets = means.mean() / 2 - means
        return self.plus(offsets, offsets)

    def _tiles(self) -> core.Tiles:
        left, right = self.offsets or (None, None)
        rows = self.rows.points, self.rows.groups, left
        columns = self.columns.points, self.columns.groups, right
        formula = self.profile, self.gamma, self.coef0, self.degree
        if self.placement is None:
            return core.Tiles(*formula, core.Side(*rows), core.Side(*columns), self.stored)
        from statblitz._cuda.tiles import Side, Tiles

        arithmetic = self.placement.arithmetic(self.gamma)
        return cast(core.Tiles, Tiles(*formula, Side(*rows), Side(*columns), *arithmetic))

    def dense(self, dtype: Any = np.float64, stays_on_gpu: bool = False) -> FloatArray:
        n, m = len(self.rows), len(self.columns)
        if not stays_on_gpu:
            require_memory(n * m * np.dtype(dtype).itemsize, f"A Gram matrix of {n:,} x {m:,}", _MATRIX_FREE)
        out = (
            np.empty_like(self.rows.points, dtype, "C", shape=(n, m))
            if stays_on_gpu
            else np.empty((n, m), dtype)
        )
        with native_context() as context:
            self._tiles().fill(out, context)
        return out

    def times(self, factor: FloatArray, negligible: float = 0.0) -> FloatArray:
        """An RBF matrix may skip tiles whose entries are all below ``negligible``."""
        with native_context() as context:
            return self._tiles().multiply(factor, negligible, context)

    def normal_times(self, weights: FloatArray, vector: FloatArray) -> FloatArray:
        """``K.T @ (weights * (K @ vector))``, for the cost of one product."""
        with native_context() as context:
            return self._tiles().multiply_normal(weights, vector, context)

    def row_means(self) -> FloatArray:
        return self.times(np.ones((len(self.columns), 1)))[:, 0] / len(self.columns)

    def diagonal(self) -> FloatArray:
        with native_context() as context:
            return require_finite(self._tiles().diagonal(context))

    # The rest read one triangle of symmetric matrices.

    def row_sums(self) -> FloatArray:
        with native_context() as context:
            return require_finite(self._tiles().row_sums(context))

    def pair_sums(self, other: "KernelMatrix") -> PairSums:
        with native_context() as context:
            sums = self._tiles().pair_sums(other._tiles(), context)
        products = require_finite(np.array([[sums.aa, sums.ab], [sums.ab, sums.bb]]))
        return PairSums(products, np.stack([sums.rows_a, sums.rows_b]), sums.aabb)

    def permuted_sums(self, other: "KernelMatrix", orders: IntArray) -> FloatArray:
        """The sum of ``self * other[p][:, p]`` for each row p of ``orders``."""
        with native_context() as context:
            return self._tiles().permuted_sums(other._tiles(), orders, context)

    def rough_permuted_sums(self, other: "RoughKernel", orders: IntArray) -> FloatArray:
        """`permuted_sums`, each within ``other.error`` times the Frobenius norm of ``self``."""
        with native_context() as context:
            return self._tiles().rough_permuted_sums(other.points, orders, context)

    def rough(self) -> "RoughKernel | None":
        """A float32 form of a plain RBF kernel, if it has one."""
        n, d = self.rows.points.shape
        if self.profile != "rbf" or not d or self.rows.groups is not None or self.offsets is not None:
            return None
        if self.placement:
            return None
        points = (self.rows.points - self.rows.points.mean(axis=0)) * (self.gamma / np.log(2)) ** 0.5
        squares = np.einsum("ic,ic->i", points, points)
        if not squares.max() < 1e4:
            return None
        # In units of rounding: an exponent errs by at most (d + 4) (|x| + |y|)**2, and the power and the
        # float32 sums by at most 48.
        error = 2.0**-24 * (4 * (d + 4) * np.sqrt(np.mean(squares**2)) + 48)
        return RoughKernel(points.astype(np.float32), float(n * error))

    def subset_sums(self, subsets: IntArray) -> FloatArray:
        """The sum of ``self[s][:, s]`` for each column s of bit sets, which hold 64 rows a word."""
        with native_context() as context:
            return self._tiles().subset_sums(subsets, context)


def require_finite(values: FloatArray) -> FloatArray:
    if not np.isfinite(values).all():
        raise ValueError("The kernel's values overflow. Rescale the data.")
    return values


def stored_matrix(values: FloatArray) -> KernelMatrix:
    no_coordinates = Sample(np.empty((len(values), 0)))
    return KernelMatrix(no_coordinates, no_coordinates, stored=np.ascontiguousarray(values, np.float64))


def product_matrix(features: FloatArray) -> KernelMatrix:
    sample = Sample(np.ascontiguousarray(features))
    return KernelMatrix(sample, sample, "polynomial")


def _require_bounded(points: FloatArray, kernel: Kernel, gamma: float) -> None:
    """No value of a kernel of products or distances is larger than the longest row makes possible."""
    with np.errstate(over="ignore"):
        square = require_finite(4 * to_host(np.einsum("ic,ic->i", points, points).max())) / 4
        parameters = kernel._parameters(gamma)._replace(coef0=abs(kernel.coef0))
        require_finite(kernel._entry.formula(square, parameters, np))


def sample_matrix(
    sample: Sample,
    kernel: Kernel,
    *,
    default_gamma: float | Literal["median"] = "median",
    any_origin: bool = True,
    reference: slice = slice(None),
) -> KernelMatrix:
    """The Gram matrix of a sample, with gamma fitted to its ``reference`` rows.

    ``any_origin`` says that the matrix will be centred. The linear and distance kernels then do not depend on
    the origin, which is moved into the data so that a large offset cancels no digits.
    """
    if kernel.name == "precomputed":
        raise ValueError("kernel='precomputed' is not supported here; pass the rows themselves.")
    if (entry := kernel._entry).measure == "equality":
        sample = Sample(sample.points[:, :0], number_rows(sample.columns()))
    if not sample.points.size:
        return KernelMatrix(sample, sample)
    if sample.groups is not None and not entry.is_stationary:
        raise ValueError(
            f"The {kernel.name} kernel cannot mix numbers with categories or gaps; use one of {STATIONARY}, "
            "or encode those as numbers."
        )
    gamma = fitted_gamma(kernel, sample.points[reference], default_gamma)
    if any_origin and entry.has_free_origin:
        sample = Sample(sample.points - sample.points[reference].mean(axis=0))
    if entry.has_unit_rows:
        sample = Sample(unit_rows(sample.points))
    if not entry.is_stationary:
        _require_bounded(sample.points, kernel, gamma)
    matrix = KernelMatrix(sample, sample, *entry.arguments(kernel._parameters(gamma)))
    if not entry.length_share:
        return matrix
    offsets = entry.length_share * to_host(np.linalg.norm(sample.points, axis=1))
    return matrix.plus(offsets, offsets)


def _precomputed(data: MatrixLike, name: str) -> KernelMatrix:
    values = check_matrix(data, name)
    if values.shape[0] != values.shape[1]:
        raise ValueError(f"A precomputed kernel must be square, but {name} has shape {values.shape}.")
    tolerance = np.sqrt(np.finfo(values.dtype).eps) * max(values.max(), -values.min())
    for rows in row_chunks(len(values), len(values), 2**20):
        gaps = np.abs(values[rows, : rows.stop] - values[: rows.stop, rows].T)
        if gaps.max() > tolerance:
            i, j = np.unravel_index(gaps.argmax(), gaps.shape)
            raise ValueError(
                f"A precomputed kernel must be symmetric, but {name}[{rows.start + i}, {j}] differs from "
                f"{name}[{j}, {rows.start + i}] by {gaps.max():.3g}."
            )
    if not values.diagonal().any() and values.max() > 0 == values.min():
        raise ValueError(f"{name} holds distances, not a kernel: its diagonal is 0. Pass -{name} / 2.")
    return stored_matrix(values.T if values.flags.f_contiguous else values)


def table_matrix(
    table: Variable,
    kernel: Kernel | None,
    reference: slice = slice(None),
    *,
    on_gpu: bool = False,
    is_rough: bool = False,
) -> KernelMatrix:
    """`sample_matrix` of a table. With no kernel, the RBF kernel of its scaled columns.

    ``is_rough`` lets a GPU compute the entries of a float32 table in float32.
    """
    sample = scaled_sample(table, reference) if kernel is None else as_sample(table)
    matrix = sample_matrix(sample, kernel or Kernel(), reference=reference)
    return matrix.on_gpu(on_gpu, is_rough and table.values.dtype == np.float32)


def variable_matrix(
    data: MatrixLike, name: str, kernel: Kernel | None, on_gpu: bool = False, is_rough: bool = False
) -> KernelMatrix:
    """`table_matrix` of a user's argument, which may be a precomputed kernel."""
    if kernel is not None and kernel.name == "precomputed":
        if on_gpu:
            raise ValueError("A precomputed kernel leaves a GPU nothing to compute; pass device='cpu'.")
        return _precomputed(data, name)
    return table_matrix(read_filled(data, name, on_gpu), kernel, on_gpu=on_gpu, is_rough=is_rough)
