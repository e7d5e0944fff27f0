"""The spaces of an additive model's components, each in its Demmler-Reinsch basis.

That basis is orthonormal over the training rows and makes the roughness diagonal. Roughness is measured
against the component's smoothest curved function, so it has no unit and adapts to skewed columns.
"""

from typing import NamedTuple

import numpy as np

from statblitz._base.typing import FloatArray, IntArray
from statblitz._numerics.chunks import chunks
from statblitz._runtime.context import native_context
from statblitz._statblitz import smoothing as core
from statblitz._storage import stored

#: A pair's functions are the products of this many of each column's smoothest.
PAIR_SIDE = 4
#: Of rows, beyond the outermost of the knots that are added to a tail.
_LEAST_TAIL = 10


@stored("smoothing.Bases")
class Bases(NamedTuple):
    """Component c has the functions ``maps[c] @ (raw - means[c])`` of its raw ones. Unused ones are zero."""

    means: FloatArray  # components x size
    maps: FloatArray  # components x size x size
    stiffness: FloatArray  # components x size: the square root of each function's roughness

    def apply(self, raw: FloatArray) -> FloatArray:
        return self.maps @ (raw - self.means[:, :, None])

    def take(self, components: IntArray | slice) -> "Bases":
        return Bases(*(part[components] for part in self))


def _orthonormalize(raw: FloatArray, whitening: FloatArray, weights: FloatArray) -> Bases:
    """Raw function 0 has no roughness, and ``whitening`` gives the others the identity as theirs."""
    count, size, _ = raw.shape
    means = raw[:, :, 0] + (raw - raw[:, :, :1]) @ weights  # exact for a constant
    raw = (raw - means[:, :, None]) * np.sqrt(weights)
    straight, curved = raw[:, :1], whitening @ raw[:, 1:]
    total = np.einsum("ckn,ckn->c", curved, curved)[:, None]
    square = straight @ straight.swapaxes(1, 2)
    square[square < 1e-20] = np.inf
    slopes = curved @ straight.swapaxes(1, 2) / square
    curved -= slopes * straight
    variances, vectors = np.linalg.eigh(curved @ curved.swapaxes(1, 2))
    variances, vectors = variances[:, ::-1], vectors[:, :, ::-1]
    used = variances > np.maximum(1e-9 * variances[:, :1], 1e-20 * total)
    scales = np.where(used, variances, np.inf) ** -0.5
    maps, stiffness = np.zeros((count, size, size)), np.zeros((count, size))
    maps[:, :1, :1] = square**-0.5
    maps[:, 1:] = scales[:, :, None] * vectors.swapaxes(1, 2) @ np.concatenate([-slopes, whitening], axis=2)
    stiffness[:, 1:] = scales * np.sqrt(variances[:, :1].clip(0))
    return Bases(means, maps, stiffness)


def raw_splines(columns: FloatArray, knots: FloatArray) -> FloatArray:
    """From columns x rows to columns x functions x rows."""
    with native_context() as context:
        return core.natural_bases(columns, knots, context)


def _with_tail_knots(knots: FloatArray, ordered: FloatArray) -> FloatArray:
    """One column's knots, and more in the outer pieces, each of which leaves a third as many rows beyond it.

    Those pieces grow wider with the rows, while the standard errors there shrink.
    """
    depths = _LEAST_TAIL * 3 ** np.arange(20)
    low, high = (
        np.searchsorted(ordered, knots[1]),
        len(ordered) - np.searchsorted(ordered, knots[-2], "right"),
    )
    more = ordered[np.r_[depths[2 * depths <= low], -1 - depths[2 * depths <= high]]]
    return np.sort(np.r_[knots, np.setdiff1d(more, knots)])


def fit_splines(
    columns: FloatArray, size: int, weights: FloatArray, fine_tails: bool = False
) -> tuple[FloatArray, Bases]:
    """The knots and bases of natural cubic splines, under weights that sum to 1.

    ``fine_tails`` takes a single column.
    """
    knots = core.place_knots(ordered := np.sort(columns, axis=1), size + 1)
    if fine_tails:
        knots = _with_tail_knots(knots[0], ordered[0])[None]
        size = knots.shape[1] - 1
    widths = np.diff(knots, axis=1)
    spans = widths.sum(axis=1, keepdims=True)
    if ((spans > 0) & (spans < 1e-290)).any():
        raise ValueError("A column of X varies by less than 1e-290; rescale it.")
    widths = np.maximum(widths / np.maximum(spans, 1e-300), 1e-30)
    # The second derivatives are hats, whose inner products are tridiagonal.
    inner, products = np.arange(size - 1), np.zeros((len(knots), size - 1, size - 1))
    products[:, inner, inner] = (widths[:, :-1] + widths[:, 1:]) / 3
    products[:, inner[1:], inner[:-1]] = products[:, inner[:-1], inner[1:]] = widths[:, 1:-1] / 6
    whitening = np.linalg.inv(np.linalg.cholesky(products))
    return knots, _orthonormalize(raw_splines(columns, knots), whitening, weights)


def raw_products(functions: FloatArray, pairs: IntArray) -> FloatArray:
    """From columns x functions x rows to pairs x products x rows."""
    first, second = (functions[side, :PAIR_SIDE] for side in pairs.T)
    return (first[:, :, None] * second[:, None]).reshape(len(pairs), first.shape[1] ** 2, functions.shape[2])


def fit_products(raw: FloatArray, stiffness: FloatArray, pairs: IntArray, weights: FloatArray) -> Bases:
    """A product's roughness is the sum of its factors'."""
    first, second = (stiffness[side, :PAIR_SIDE] ** 2 for side in pairs.T)
    roughness = (first[:, :, None] + second[:, None]).reshape(raw.shape[:2])[:, 1:]
    whitening = np.eye(roughness.shape[1]) / np.sqrt(np.maximum(roughness, 1))[:, None]
    return _orthonormalize(raw, whitening, weights)


def screen_pairs(functions: FloatArray, residual: FloatArray, weights: FloatArray, count: int) -> IntArray:
    """The pairs whose products of linear and first curved functions explain most of the residual."""
    p, _, n = functions.shape
    flat = functions[:, :2].reshape(2 * p, n)
    squares, best, scores = flat**2, np.empty(0, np.int64), np.empty(0)
    for block in chunks(p, 4 * p):
        rows = slice(2 * block.start, 2 * block.stop)
        explained = ((flat[rows] * (weights * residual)) @ flat.T) ** 2
        explained /= np.maximum((squares[rows] * weights) @ squares.T, 1e-12)
        upper = np.triu(explained.reshape(-1, 2, p, 2).sum(axis=(1, 3)), block.start + 1).ravel()
        best, scores = np.r_[best, block.start * p + np.flatnonzero(upper)], np.r_[scores, upper[upper != 0]]
        kept = np.argpartition(-scores, count - 1)[:count] if len(scores) > count else slice(None)
        best, scores = best[kept], scores[kept]
    return np.column_stack(np.divmod(np.sort(best), p))
