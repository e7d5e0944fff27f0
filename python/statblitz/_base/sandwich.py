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
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from statblitz._base.parameters import check_choice
from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._input import number_groups
from statblitz._numerics.chunks import chunks
from statblitz._numerics.lapack import lapack
from statblitz._numerics.large_squares import row_products
from statblitz._numerics.triangles import qr_triangle
from statblitz._runtime.context import native_context
from statblitz._statblitz import sandwich as _core

#: Beyond this, a leverage is 1.
_HIGHEST_LEVERAGE = 1 - 1e-7

NO_ERROR_NOTE = (
    "NaN: the term depends on other columns, or rests on one row or cluster, whose noise cannot be measured."
)


def check_covariance(
    covariance_type: Any, groups: Any, n_rows: int, others: tuple[str, ...] = ("hessian",)
) -> tuple[bool, IntArray | None]:
    """Whether it is one of the ``others`` than the jackknife, and the clusters' numbers if there are any."""
    kind = check_choice("covariance_type", covariance_type, ("robust", *others, "cluster"))
    if groups is None and kind == "cluster":
        raise ValueError('covariance_type="cluster" needs groups= in fit.')
    if groups is not None and kind in others:
        raise ValueError(
            f'covariance_type="{kind}" takes the rows as independent, so it has no use for groups.'
        )
    return kind in others, None if groups is None else number_groups(groups, n_rows)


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


class Regression(NamedTuple):
    """Least squares on the rows ``z = sqrt(weight) [(x - centres) * scales, 1]``, which are never stored."""

    X: Matrix  # a sparse one by rows
    centres: FloatArray
    #: They give the columns of Z about unit length.
    scales: FloatArray
    weights: FloatArray
    #: ``Z @ root`` is an orthonormal basis of the columns in use.
    root: FloatArray
    #: Targets x rows, times the roots of the weights.
    residuals: FloatArray

    def _basis(self, rows: IntArray) -> FloatArray:
        block = self.X[rows].toarray() if sp.issparse(self.X) else self.X[rows]
        basis = (block - self.centres) * self.scales @ self.root[:-1] + self.root[-1]
        return basis * np.sqrt(self.weights[rows, None])

    def middle_root(self) -> FloatArray:
        """A root of the first target's HC3 covariance, in the coordinates of the basis."""
        used = np.flatnonzero(self.weights)
        triangle: FloatArray = np.zeros((0, self.root.shape[1]))
        for block in chunks(len(used), len(self.root)):
            basis = self._basis(used[block])
            leverages = np.einsum("ij,ij->i", basis, basis)
            moves = self.residuals[0, used[block]] / np.where(
                leverages > _HIGHEST_LEVERAGE, np.inf, 1 - leverages
            )
            triangle = qr_triangle(np.vstack([triangle, basis * moves[:, None]]))
        return triangle.T

    def _row_sums(self, mapping: FloatArray, counts: FloatArray | None, n_jobs: int | None) -> FloatArray:
        products = [row_products(self.root), self.root @ mapping[len(self.root) :].T]
        # The inverse of Z'Z gives the leverages too, unless it is so large that it would lose their digits.
        if products[0].diagonal().max() > 1e5:
            products.append(self.root)
        with native_context(n_jobs, blas=True) as context:
            arguments = counts, np.hstack(products), len(mapping), self.residuals, _HIGHEST_LEVERAGE, context
            return _core.row_sums(self.X, self.centres, self.scales, self.weights, *arguments)

    def _cluster_sums(self, mapping: FloatArray, groups: IntArray) -> FloatArray:
        """As the core's ``sandwich_sums``, with each cluster's moves added before they are squared."""
        sums, used = np.zeros((len(self.residuals) + 3, len(mapping))), np.flatnonzero(self.weights)
        for places in clusters_by_size(groups[used], len(mapping) + len(self.residuals)):
            basis = self._basis(used[places.ravel()]).reshape(*places.shape, -1)
            left, values, right = lapack(basis.size, partial(np.linalg.svd, basis, full_matrices=False))
            influences = (values[..., None] * right) @ mapping.T
            squares, alone = np.square(influences), values**2 > _HIGHEST_LEVERAGE
            inflations = 1 / np.where(alone, np.inf, 1 - values**2)
            residuals = self.residuals[:, used[places]].transpose(1, 0, 2)
            traces = np.einsum("gk,gkj->gj", inflations, squares)
            sums[:-3] += np.square((residuals @ left * inflations[:, None]) @ influences).sum(axis=0)
            sums[-3] += traces.sum(axis=0)
            sums[-2] += squares[alone].sum(axis=0)
            sums[-1] += np.sum(traces * np.einsum("gk,gkj->gj", inflations**2, squares), axis=0)
        return sums

    def errors(
        self,
        combinations: FloatArray,
        groups: IntArray | None = None,
        counts: FloatArray | None = None,
        n_jobs: int | None = None,
    ) -> tuple[FloatArray, FloatArray]:
        """Standard errors, as targets x terms, and each term's degrees of freedom.

        The terms are the coefficients of Z, and then ``combinations`` of them. A row stands for ``counts``
        copies, which are left out one at a time unless there are ``groups``.
        """
        # Powers of the combinations and residuals are summed, so their units are taken out.
        units = np.abs(combinations).max(axis=1, initial=1e-300)
        sizes = np.abs(self.residuals).max(axis=1, initial=1e-300, keepdims=True)
        scaled = self._replace(residuals=self.residuals / sizes)
        mapping = np.vstack([self.root, combinations / units[:, None] @ self.root])
        sums = (
            scaled._row_sums(mapping, counts, n_jobs)
            if groups is None
            else scaled._cluster_sums(mapping, groups)
        )
        traces, unmeasured, squares = sums[-3:]
        measured = (unmeasured < 1e-6 * np.einsum("ij,ij->i", mapping, mapping)) & (squares > 0)
        df = np.maximum(traces**2 / np.where(measured, squares, np.nan), 1)
        stderr = np.sqrt(np.where(measured, sums[:-3], np.nan)) * sizes
        stderr[:, len(self.root) :] *= units
        return stderr, df


def sandwich_errors(
    basis: FloatArray,
    mapping: FloatArray,
    residuals: FloatArray,
    groups: IntArray | None = None,
    counts: FloatArray | None = None,
) -> tuple[FloatArray, FloatArray]:
    """Each term's standard error and degrees of freedom; NaN if it rests on a row or cluster of leverage 1.

    ``groups`` numbers the clusters from 0, and ``counts`` are as in `Regression.errors`.
    """
    (n, rank), basis = basis.shape, np.require(basis, np.float64, "C")
    regression = Regression(
        basis, np.zeros(rank), np.ones(rank), np.ones(n), np.eye(rank + 1, rank), residuals[None]
    )
    stderr, df = regression.errors(np.column_stack([mapping, np.zeros(len(mapping))]), groups, counts)
    return stderr[0, rank + 1 :], df[rank + 1 :]
