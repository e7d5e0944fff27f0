"""The costs that the variants of locally linear embedding minimise: sums of one block for each row."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._geometry.arrays import inverse
from statblitz._numerics.chunks import chunks


def neighborhoods(points: Matrix, queries: Matrix, indices: IntArray) -> Iterator[tuple[slice, FloatArray]]:
    """The offsets from some queries at a time to their neighbours: queries x neighbours x columns.

    Of sparse rows, each query has only the columns that its own offsets store.
    """
    k, d = indices.shape[1], points.shape[1]
    is_sparse = sp.issparse(points)
    width = (
        min(d, (k + 1) * max(np.diff(each.indptr).max() for each in (points, queries))) if is_sparse else d
    )
    for rows in chunks(len(indices), k * max(k, width)):
        if not is_sparse:
            yield rows, points[indices[rows]] - queries[rows, None]
            continue
        owners = np.arange(rows.start, rows.stop)
        entries = (points[indices[rows].ravel()] - queries[owners.repeat(k)]).tocoo()
        query, neighbor = np.divmod(entries.row.astype(np.int64), k)
        pairs, ranks = np.unique(query * d + entries.col, return_inverse=True)
        places = ranks - np.searchsorted(pairs, query * d)
        offsets = np.zeros((len(owners), k, places.max(initial=0) + 1))
        offsets[query, neighbor, places] = entries.data
        yield rows, offsets


def _spectra(points: Matrix, indices: IntArray, *, centered: bool) -> tuple[FloatArray, FloatArray]:
    """Of the Gram matrix of each row's neighbours, about their mean or about the row; largest first."""
    n, k = indices.shape
    values, vectors = np.empty((n, k)), np.empty((n, k, k))
    for rows, offsets in neighborhoods(points, points, indices):
        offsets -= offsets.mean(axis=1, keepdims=True) if centered else 0
        offsets *= inverse(np.abs(offsets).max(axis=(1, 2), keepdims=True))
        # Centring leaves the constant vector an eigenvalue of 0; lowering it keeps it out of any tie.
        values[rows], vectors[rows] = np.linalg.eigh(offsets @ offsets.transpose(0, 2, 1) - centered)
    return np.maximum(values[:, ::-1], 0), vectors[..., ::-1]


def _projectors(vectors: FloatArray) -> FloatArray:
    return vectors @ vectors.transpose(0, 2, 1)


def _summed(blocks: FloatArray, indices: IntArray) -> Matrix:
    n, k = indices.shape
    places = indices.repeat(k, axis=1).ravel(), np.tile(indices, k).ravel()
    return sp.csr_array((blocks.ravel(), places), (n, n))


def tangent_cost(points: Matrix, indices: IntArray, dimension: int) -> Matrix:
    """Zhang and Zha's: what an affine function of each neighbourhood's tangent coordinates leaves over."""
    return _summed(_projectors(_spectra(points, indices, centered=True)[1][..., dimension:-1]), indices)


def modified_cost(points: Matrix, indices: IntArray, dimension: int, mixtures: FloatArray) -> Matrix:
    """Zhang and Wang's: the errors of several mixtures for each row, one for each direction that is flat."""
    n, k = indices.shape
    values, vectors = _spectra(points, indices, centered=False)
    rank = min(k, points.shape[1])
    leading = values[:, :rank].cumsum(axis=1)
    leftovers = (leading[:, -1:] - leading) * inverse(leading)
    typical = np.median(leftovers[:, min(dimension, rank) - 1])
    counts = np.maximum(k - rank + (leftovers[:, :-1] < typical).sum(axis=1), 1)
    flat = _projectors(vectors * (np.arange(k) >= k - counts[:, None])[:, None])
    # The mixtures are the columns of V H + (1 - a) w 1', where the reflection H gives each column of the flat
    # directions V the sum a. The cost needs only V V' and V H 1, so H is never formed.
    sums = flat.sum(axis=2)
    a = np.sqrt(np.maximum(sums.sum(axis=1), 0) / counts)[:, None]
    turned, shared = sums * inverse(a), (1 - a) * mixtures
    totals = turned + counts[:, None] * shared
    blocks = np.empty((n, k + 1, k + 1))
    blocks[:, 0, 0], blocks[:, 0, 1:], blocks[:, 1:, 0] = counts, -totals, -totals
    blocks[:, 1:, 1:] = flat + totals[:, :, None] * shared[:, None] + shared[:, :, None] * turned[:, None]
    return _summed(blocks, np.column_stack([np.arange(n), indices]))
