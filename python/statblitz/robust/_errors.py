"""Standard errors of a fit that solves ``sum_i w_i r_i x_i = 0``, where w depends on the residual r.

It is weighted least squares, so the jackknife of `_base.sandwich` applies, with one change: a row moves
the fit through the inverse of ``sum_i slope_i x_i x_i'``, where a slope is the derivative of w r in r.
"""

from typing import NamedTuple

import numpy as np

from statblitz._base.sandwich import sandwich_errors
from statblitz._base.typing import FloatArray, IntArray
from statblitz._numerics.lapack import lapack
from statblitz._numerics.triangles import qr_triangle
from statblitz.robust._sample import Sample

#: In any direction, the slopes count for at least this share of the weights. By chance a few rows give 0 or
#: less.
_LEAST_SLOPE = 0.2


class Design(NamedTuple):
    """How the rows were sampled."""

    #: Whether the estimator's formula other than the jackknife is wanted.
    is_classical: bool
    groups: IntArray | None
    #: The copies that each row stands for, if the weights are frequencies.
    counts: FloatArray | None


class Errors(NamedTuple):
    """For the sample's kept columns, in the user's units."""

    stderr: FloatArray
    df: float | FloatArray


def _unsteadiness(
    rows: FloatArray, mapping: FloatArray, weights: FloatArray, slopes: FloatArray, counts: FloatArray | float
) -> FloatArray:
    """The relative variance of the mean slope that divides each term's error.

    The logarithm of an error on df degrees of freedom has the variance 1 / (2 df), to which this adds.
    """
    mapping = mapping / np.abs(mapping).max(axis=1, keepdims=True, initial=1e-300)
    squares = np.square(lapack(rows.size, lambda: rows @ mapping.T))
    total = np.maximum(weights @ squares, 1e-300)
    mean = np.maximum(slopes @ squares / total, _LEAST_SLOPE)
    # Rows of weight 0 may lie so far out that their fourth powers overflow.
    squares[weights == 0] = 0
    both, cross, plain = (
        np.array([slopes**2, slopes * weights, weights**2]) / counts @ np.square(squares / total)
    )
    return np.maximum(both / mean**2 - 2 * cross / mean + plain, 0)


def jackknife(
    sample: Sample, coefs: FloatArray, weights: FloatArray, slopes: FloatArray, design: Design
) -> Errors:
    roots = np.sqrt(weights)
    triangle = qr_triangle((sample.design * roots).T)
    norms = np.maximum(np.linalg.norm(triangle, axis=0), 1e-300)
    _, values, directions = lapack(triangle.size, lambda: np.linalg.svd(triangle / norms))
    rank = int(np.sum(values > 1e-12 * values[0]))
    root = directions[:rank].T / values[:rank] / norms[:, None]
    rows = lapack(sample.design.size, lambda: sample.design.T @ root)
    curvatures, axes = lapack(rows.size, lambda: np.linalg.eigh(rows.T * slopes @ rows))
    terms = sample.transform[sample.kept]
    mapping = terms @ root @ (axes / np.maximum(curvatures, _LEAST_SLOPE)) @ axes.T
    unsteadiness = _unsteadiness(
        rows, mapping, weights, slopes, 1.0 if design.counts is None else design.counts
    )
    rows *= roots[:, None]
    stderr, df = sandwich_errors(rows, mapping, roots * sample.residuals(coefs), design.groups, design.counts)
    stderr *= 1 + 4 * unsteadiness  # the fit settles where the slopes happen to be high
    # A term has no error if it rests on rows that all have the weight 0.
    terms = terms / np.abs(terms).max(axis=1, keepdims=True) / norms
    unknown = np.linalg.norm(terms @ directions[rank:].T, axis=1) > 1e-6 * np.linalg.norm(terms, axis=1)
    return Errors(
        np.where(unknown, np.nan, stderr),
        np.where(unknown, np.nan, np.maximum(1 / (1 / df + 2 * unsteadiness), 1)),
    )
