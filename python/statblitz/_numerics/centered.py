"""Products with a matrix less its column means. A sparse one is never made dense."""

import copy
import functools
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from statblitz._base.typing import FloatArray, Matrix
from statblitz._numerics.chunks import chunks
from statblitz._numerics.large_squares import row_products
from statblitz._runtime.context import native_context
from statblitz._statblitz import geometry as core


class Centered:
    """``X - mean``, held as ``matrix - shift``.

    Products take the shift off afterwards, unless it is so large that this would cancel digits.
    """

    def __init__(self, X: Matrix, mean: FloatArray, spread: float = 0.0) -> None:
        self.matrix, self.shift, self.shape = X, mean, X.shape
        self._is_near = sp.issparse(X) or (X.dtype == np.float64 and np.linalg.norm(mean) < 10 * spread)
        if sp.issparse(X):
            # The mean of a column that is at least half zeros is within its standard deviation.
            self.matrix = sp.csr_array(X, dtype=np.float64)
            is_full = 2 * np.bincount(self.matrix.indices, minlength=len(mean)) > X.shape[0]
            if is_full.any():
                columns = np.flatnonzero(is_full)
                means = mean[columns] * np.ones((X.shape[0], 1))
                places = np.tile(columns, X.shape[0]), len(columns) * np.arange(X.shape[0] + 1)
                self.matrix = self.matrix - sp.csr_array((means.ravel(), *places), X.shape)
            self.shift = np.where(is_full, 0, mean)

    def __getitem__(self, rows: slice) -> "Centered":
        part = copy.copy(self)
        part.matrix = self.matrix[rows]
        part.shape = part.matrix.shape
        return part

    def blocks(self) -> Iterator[tuple[slice, FloatArray]]:
        n, d = self.shape
        return ((rows, self.matrix[rows] - self.shift) for rows in chunks(n, d if d < 256 else d / 4))

    def _parts(self) -> Iterator[tuple[slice, Matrix]]:
        if sp.issparse(self.matrix):
            return iter([(slice(None), self.matrix)])
        return ((rows, self.matrix[rows]) for rows in chunks(*self.shape)) if self._is_near else self.blocks()

    def times(self, vectors: FloatArray) -> FloatArray:
        product = np.concatenate([part @ vectors for _, part in self._parts()])
        return product - self.shift @ vectors if self._is_near else product

    def transposed_times(self, vectors: FloatArray) -> FloatArray:
        product = functools.reduce(np.add, (part.T @ vectors[rows] for rows, part in self._parts()))
        if self._is_near:
            product -= self.shift[:, None] * vectors.sum(axis=0)
        return product

    def scatter_times(self, vectors: FloatArray) -> FloatArray:
        if self._is_near:
            return self.transposed_times(self.times(vectors))
        return functools.reduce(np.add, (block.T @ (block @ vectors) for _, block in self.blocks()))

    def row_products(self) -> FloatArray:
        n, d = self.shape
        if sp.issparse(self.matrix):
            with native_context() as context:
                products = core.sparse_products(self.matrix, self.matrix, context)
        elif self.matrix.dtype == np.float64 and self.shift @ self.shift <= 2 * self._typical_square():
            products = row_products(self.matrix)
        else:
            parts = (row_products(self.matrix[:, some] - self.shift[some]) for some in chunks(d, n / 4))
            return functools.reduce(np.add, parts)
        shifts = self.matrix @ self.shift - self.shift @ self.shift / 2
        products -= shifts
        products -= shifts[:, None]
        return products

    def _typical_square(self) -> float:
        """The least squared length of a few centred rows. A shift of about that cancels no digit."""
        rows = self.matrix[:: self.shape[0] // 4 + 1] - self.shift
        return float(np.einsum("ij,ij->i", rows, rows).min())
