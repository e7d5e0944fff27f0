"""Jackknife standard errors of least squares: HC3 for rows and CR3 for clusters.

The regression is given by an orthonormal ``basis`` of its weighted columns and a ``mapping``, with
``estimates = mapping @ basis.T @ y``. Leaving out row i moves an estimate by ``a_i e_i / (1 - h_i)``, where a
is its row of ``mapping @ basis.T``, e the residual and h the leverage. The variance is the sum of the squared
moves. Along its singular vectors, a cluster is a few such rows that are left out together.

Under even noise the variance is a quadratic form ``z' M D M z`` in normal z, with M the residual projection.
Bell and McCaffrey give it ``tr(D M)^2 / tr(D M D M)`` degrees of freedom. The denominator here is its upper
bound ``tr(D M D)``, which takes one pass instead of one for each term, and is exact for a group's mean.
"""

from collections.abc import Callable, Iterator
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
_SUMS_PER_FIT = 10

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


class Jackknife(NamedTuple):
    """Clusters, each left out of a Newton step. All is in coordinates where the information is the identity.

    Leaving out a cluster with the information B'B and the score u moves the estimate by (I - B'B)^-1 u.
    """

    #: Clusters x directions x coordinates: orthogonal rows whose products sum to B'B.
    directions: FloatArray
    #: 1 / (1 - h) for each direction's leverage h, or 0 where that is 1.
    inflations: FloatArray

    @classmethod
    def of(
        cls, basis: FloatArray, counts: FloatArray | float = 1.0, highest: float = _HIGHEST_LEVERAGE
    ) -> "Jackknife":
        """``basis`` is clusters x rows x coordinates. A cluster stands for ``counts`` copies.

        A leverage beyond the ``highest`` counts as 1.
        """
        size, rank = basis.shape[1:]
        flipped = basis.transpose(0, 2, 1)
        if size == 1:
            leverages, directions = np.einsum("gkr,gkr->gk", basis, basis), basis
        elif size <= rank:
            leverages, vectors = lapack(basis.size, partial(np.linalg.eigh, basis @ flipped))
            directions = vectors.transpose(0, 2, 1) @ basis
        else:
            leverages, vectors = lapack(basis.size, partial(np.linalg.eigh, flipped @ basis))
            directions = vectors.transpose(0, 2, 1) * np.sqrt(leverages.clip(0))[..., None]
        leverages = leverages / counts
        return cls(directions, 1 / np.where(leverages > highest, np.inf, 1 - leverages))

    def moves(self, scores: FloatArray, counts: FloatArray | float = 1.0) -> FloatArray:
        """From clusters x targets x coordinates, to the same."""
        factors = np.where(self.inflations > 0, self.inflations / counts, -1)
        return scores + (scores @ self.directions.transpose(0, 2, 1) * factors[:, None]) @ self.directions

    def df_sums(self, mapping: FloatArray, counts: FloatArray | float = 1.0) -> FloatArray:
        """The last three of the core's ``sandwich_sums``, for each row of ``mapping``."""
        shape = *self.inflations.shape, len(mapping)
        squares = np.square(self.directions.reshape(-1, mapping.shape[1]) @ mapping.T).reshape(shape)
        traces = np.einsum("gk,gkj->gj", self.inflations, squares)
        fourths = np.einsum("gj,gj->j", traces, np.einsum("gk,gkj->gj", self.inflations**2 / counts, squares))
        return np.stack([traces.sum(axis=0), squares[self.inflations == 0].sum(axis=0), fourths])


def degrees_of_freedom(sums: FloatArray, mapping: FloatArray) -> FloatArray:
    """From `Jackknife.df_sums`. NaN for a term that rests on a direction of leverage 1."""
    traces, unmeasured, squares = sums
    measured = (unmeasured < 1e-6 * np.einsum("ij,ij->i", mapping, mapping)) & (squares > 0)
    return np.maximum(traces**2 / np.where(measured, squares, np.nan), 1)


class Errors(NamedTuple):
    #: Targets x terms.
    stderr: FloatArray
    df: Any
    #: By target, the core's sums for the F test of all slopes, and the units of its fit and of its residuals.
    joint: FloatArray | None = None


def _sizes(rows: FloatArray) -> FloatArray:
    return np.abs(rows).max(axis=1, initial=1e-300, keepdims=True)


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
    #: Targets x coefficients of Z, with 0 for the constant, if the F test is wanted.
    slopes: FloatArray | None = None

    @property
    def _slope_units(self) -> FloatArray:
        return np.empty((0, 1)) if self.slopes is None else _sizes(self.slopes)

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

    def row_sums(
        self, mapping: FloatArray, counts: FloatArray | None, n_jobs: int | None, covariance: bool = False
    ) -> FloatArray:
        """The core's ``sandwich_sums``. ``mapping`` must start with ``root``."""
        products = [row_products(self.root), self.root @ mapping[len(self.root) :].T]
        if self.slopes is not None:
            products.append((self.slopes / self._slope_units).T)
        # The inverse of Z'Z gives the leverages too, unless it is so large that it would lose their digits.
        if products[0].diagonal().max() > 1e5:
            products.append(self.root)
        with native_context(n_jobs, blas=True) as context:
            widths = len(mapping), len(self._slope_units)
            arguments = counts, np.hstack(products), *widths, self.residuals, _HIGHEST_LEVERAGE
            return _core.row_sums(
                self.X, self.centres, self.scales, self.weights, *arguments, covariance, context
            )

    def _cluster_sums(self, mapping: FloatArray, groups: IntArray) -> FloatArray:
        """As the core's ``sandwich_sums``, with each cluster's moves added before they are squared."""
        sums, used = np.zeros((len(self.residuals) + 3, len(mapping))), np.flatnonzero(self.weights)
        for places in clusters_by_size(groups[used], len(mapping) + len(self.residuals)):
            basis = self._basis(used[places.ravel()]).reshape(*places.shape, -1)
            jackknife = Jackknife.of(basis)
            moves = jackknife.moves(self.residuals[:, used[places]].transpose(1, 0, 2) @ basis)
            sums[:-3] += np.square(moves @ mapping.T).sum(axis=0)
            sums[-3:] += jackknife.df_sums(mapping)
        return sums

    def errors(
        self,
        combinations: FloatArray,
        groups: IntArray | None = None,
        counts: FloatArray | None = None,
        n_jobs: int | None = None,
        elsewhere: Callable[["Regression", FloatArray, FloatArray], FloatArray] | None = None,
    ) -> Errors:
        """Standard errors, and each term's degrees of freedom.

        The terms are the coefficients of Z, and then ``combinations`` of them. A row stands for ``counts``
        copies, which are left out one at a time unless there are ``groups``. If these rows only stand in
        for others, ``elsewhere`` gives those rows' `row_sums`, from the mapping and the units of the
        residuals.
        """
        # Powers of the combinations and residuals are summed, so their units are taken out.
        units, sizes = _sizes(combinations), _sizes(self.residuals)
        scaled = self._replace(residuals=self.residuals / sizes)
        mapping = np.vstack([self.root, combinations / units @ self.root])
        if elsewhere:
            sums = elsewhere(self, mapping, sizes)
        else:
            sums = (
                scaled.row_sums(mapping, counts, n_jobs)
                if groups is None
                else scaled._cluster_sums(mapping, groups)
            )
        squares, of_terms, of_fits = np.split(sums, [len(sizes), len(sizes) + 3])
        df = degrees_of_freedom(of_terms, mapping)
        stderr = np.sqrt(np.where(np.isnan(df), np.nan, squares)) * sizes
        stderr[:, len(self.root) :] *= units[:, 0]
        if not len(of_fits):
            return Errors(stderr, df)
        of_fits = of_fits.ravel()[: _SUMS_PER_FIT * len(sizes)].reshape(len(sizes), -1)
        return Errors(stderr, df, np.hstack([of_fits, self._slope_units, sizes]))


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
    stderr, df, _ = regression.errors(np.column_stack([mapping, np.zeros(len(mapping))]), groups, counts)
    return stderr[0, rank + 1 :], df[rank + 1 :]
