"""Jackknife standard errors of least squares: HC3 for rows and CR3 for clusters.

The regression is given by an orthonormal ``basis`` of its weighted columns and a ``mapping``, with
``estimates = mapping @ basis.T @ y``. Leaving out row i moves an estimate by ``a_i e_i / (1 - h_i)``, where a
is its row of ``mapping @ basis.T``, e the residual and h the leverage. The variance is the sum of the squared
moves. Along its singular vectors, a cluster is a few such rows that are left out together.

Under even noise the variance is a quadratic form ``z' M D M z`` in normal z, with M the residual projection.
Bell and McCaffrey give it ``tr(D M)^2 / tr(D M D M)`` degrees of freedom. The denominator here is its upper
bound ``tr(D M D)``, which takes one pass instead of one for each term, and is exact for a group's mean.
"""

from collections.abc import Iterator

import numpy as np

from statblitz._background import lapack
from statblitz._chunks import chunks
from statblitz._typing import FloatArray, IntArray

#: A leverage this close to 1 is 1.
_LEVERAGE_ROUNDING = 1e-7

NO_ERROR_NOTE = (
    "NaN: the term depends on other columns, or rests on one row or cluster, whose noise cannot be measured."
)


def method_name(groups: IntArray | None) -> str:
    return "HC3" if groups is None else f"CR3 over {np.count_nonzero(np.bincount(groups))} clusters"


def clusters_by_size(groups: IntArray, row_size: float) -> Iterator[IntArray]:
    """The rows of equally large clusters, as clusters x size, in batches of bounded memory."""
    sizes, order = np.bincount(groups), np.argsort(groups, kind="stable")
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 0]):
        firsts = starts[sizes == size]
        for batch in chunks(len(firsts), size * row_size):
            yield order[firsts[batch, None] + np.arange(size)]


class Sandwich:
    """Sums over the rows or clusters, which may come in blocks. Residuals have a column for each target."""

    def __init__(self, mapping: FloatArray, n_targets: int) -> None:
        # Fourth powers of the mapping are summed, so its units are taken out.
        self._units = np.abs(mapping).max(axis=1, initial=1e-300)
        self._mapping = (mapping / self._units[:, None]).T
        self._variances = np.zeros((n_targets, len(mapping)))
        self._trace, self._squares, self._unmeasured = np.zeros((3, len(mapping)))

    def _inflations(self, leverages: FloatArray, squared_influences: FloatArray) -> FloatArray:
        """1 / (1 - h). A row of leverage 1 has no residual: it gets 0, and marks the terms that it moves."""
        alone = leverages > 1 - _LEVERAGE_ROUNDING
        self._unmeasured += squared_influences[alone].sum(axis=0)
        return 1 / np.where(alone, np.inf, 1 - leverages)

    def add_rows(self, basis: FloatArray, residuals: FloatArray, counts: FloatArray | float = 1.0) -> None:
        """A row weighted by its count stands for so many copies, which are left out one at a time."""
        squares = np.square(basis @ self._mapping)
        inflations = self._inflations(np.einsum("ij,ij->i", basis, basis) / counts, squares)
        self._variances += (np.square(residuals.T * inflations) / counts) @ squares
        self._trace += inflations @ squares
        self._squares += (inflations * inflations * inflations / counts) @ np.square(squares, out=squares)

    def add_clusters(self, basis: FloatArray, residuals: FloatArray) -> None:
        """The arguments are clusters x rows x columns."""
        left, values, right = lapack(basis.size, lambda: np.linalg.svd(basis, full_matrices=False))
        influences = (values[..., None] * right) @ self._mapping
        squares = np.square(influences)
        inflations = self._inflations(values**2, squares)
        moves = (residuals.transpose(0, 2, 1) @ left * inflations[:, None]) @ influences
        self._variances += np.square(moves).sum(axis=0)
        traces = np.einsum("gk,gkj->gj", inflations, squares)
        self._trace += traces.sum(axis=0)
        self._squares += np.sum(traces * np.einsum("gk,gkj->gj", inflations**2, squares), axis=0)

    def errors(self) -> tuple[FloatArray, FloatArray]:
        """The standard errors, as targets x terms, and each term's degrees of freedom."""
        measured = self._unmeasured < 1e-6 * np.sum(self._mapping**2, axis=0)
        df = np.maximum(self._trace**2 / np.where(measured & (self._squares > 0), self._squares, np.nan), 1)
        return np.where(np.isnan(df), np.nan, self._units * np.sqrt(self._variances)), df


def sandwich_errors(
    basis: FloatArray, mapping: FloatArray, residuals: FloatArray, groups: IntArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """Each term's standard error and degrees of freedom; NaN if it rests on a row or cluster of leverage 1.

    ``groups`` numbers the clusters from 0.
    """
    sums, unit = Sandwich(mapping, 1), np.abs(residuals).max() or 1.0
    residuals, row_size = residuals[:, None] / unit, max(mapping.shape)
    if groups is None:
        for block in chunks(len(basis), row_size):
            sums.add_rows(basis[block], residuals[block])
    else:
        for rows in clusters_by_size(groups, row_size):
            sums.add_clusters(basis[rows], residuals[rows])
    stderr, df = sums.errors()
    return unit * stderr[0], df
