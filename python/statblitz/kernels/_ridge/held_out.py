"""The held-out errors of kernel ridge regression, for many penalties at once."""

import numpy as np

from statblitz._base.typing import FloatArray, IntArray
from statblitz._geometry.feature_space import FeatureSpace
from statblitz._gram.samples import spread_rows
from statblitz._numerics.chunks import chunks, cross_product
from statblitz.kernels._ridge.solvers import Nystrom, eigh

_MOST_EXACT, _N_LANDMARKS, _PATCH_ROWS, _PROBED_ROWS = 1500, 1000, 800, 500
#: A kernel is local if its mean is below this share of its diagonal.
_LOCAL = 0.02

#: The weight of each row in a fold's fit, and the rows that it holds out.
Folds = list[tuple[FloatArray, IntArray]]


def _spectrum(space: FeatureSpace, X: FloatArray, roots: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Orthogonal features of the weighted rows, and their squared lengths."""
    if len(X) <= _MOST_EXACT:
        values, vectors = eigh(space.gram(X) * roots * roots[:, None])
        return vectors * np.sqrt(values.clip(0)), values.clip(0)
    features = Nystrom(space, X[spread_rows(len(X), _N_LANDMARKS)]).features(X, roots)
    values, vectors = eigh(cross_product(features, features))
    for rows in chunks(*features.shape):
        features[rows] = features[rows] @ vectors
    return features, values.clip(0)


def _fits(features: FloatArray, values: FloatArray, products: FloatArray, alphas: FloatArray) -> FloatArray:
    """Rows x alphas x targets."""
    coefs = products[:, None] / (values[:, None] + alphas)[..., None]
    return (features @ coefs.reshape(len(values), -1)).reshape(len(features), len(alphas), -1)


def _leave_one_out(features: FloatArray, values: FloatArray, y: FloatArray, alphas: FloatArray) -> FloatArray:
    products, total = cross_product(features, y), np.zeros(len(alphas))
    for rows in chunks(len(y), len(values) + len(alphas) * y.shape[1]):
        leverages = features[rows] ** 2 @ (1 / (values[:, None] + alphas))
        residuals = y[rows, None] - _fits(features[rows], values, products, alphas)
        total += np.sum(np.sum(residuals**2, axis=2) / (1 - leverages).clip(1e-14) ** 2, axis=0)
    return total


def _held_out(features: FloatArray, y: FloatArray, alphas: FloatArray, folds: Folds) -> FloatArray:
    total = np.zeros(len(alphas))
    for train, test in folds:
        weighted = features * train[:, None]
        values, vectors = eigh(cross_product(weighted, features))
        fits = _fits(features[test] @ vectors, values.clip(0), vectors.T @ cross_product(weighted, y), alphas)
        total += np.sum((y[test, None] - fits) ** 2, axis=(0, 2))
    return total


def _errors(
    space: FeatureSpace,
    X: FloatArray,
    y: FloatArray,
    roots: FloatArray,
    alphas: FloatArray,
    folds: Folds | None,
) -> FloatArray:
    features, values = _spectrum(space, X, roots)
    return _held_out(features, y, alphas, folds) if folds else _leave_one_out(features, values, y, alphas)


def _patches(X: FloatArray, rows: IntArray) -> list[IntArray]:
    """Compact sets of rows, by halving along the widest column."""
    if len(rows) <= _PATCH_ROWS:
        return [rows]
    order = rows[np.argsort(X[rows, X[rows].var(axis=0).argmax()], kind="stable")]
    return [patch for half in np.array_split(order, 2) for patch in _patches(X, half)]


def reach(space: FeatureSpace, X: FloatArray) -> float:
    """The kernel's mean size between two rows, as a share of its diagonal."""
    gram = np.abs(space.gram(X[spread_rows(len(X), _PROBED_ROWS)]))
    return float((gram.sum() / (gram.trace() or 1.0) - 1) / (len(gram) - 1))


def squared_errors(
    space: FeatureSpace,
    X: FloatArray,
    y: FloatArray,
    roots: FloatArray,
    alphas: FloatArray,
    folds: Folds | None,
) -> FloatArray:
    """Their sum for each alpha. ``y`` has been multiplied by the ``roots`` of the weights.

    Landmarks cannot follow a local kernel, but exact fits to patches of the rows can. Each does worse than
    the whole fit would, so the better one stands for it.
    """
    errors = _errors(space, X, y, roots, alphas, folds)
    if len(X) <= _MOST_EXACT or reach(space, X) > _LOCAL:
        return errors
    of_patches = np.zeros(len(alphas))
    for rows in _patches(X, np.arange(len(X))):
        own = folds and [(train[rows], np.flatnonzero(np.isin(rows, test))) for train, test in folds]
        of_patches += _errors(space, X[rows], y[rows], roots[rows], alphas, own)
    return np.minimum(errors, of_patches)


def neighbour_noise(space: FeatureSpace, X: FloatArray, y: FloatArray, roots: FloatArray) -> float:
    """Half the mean squared difference in y from the nearest other point, which bounds the noise above."""
    rows = spread_rows(len(X), _PROBED_ROWS)
    gram, diagonal = space.gram(X[rows], X), space.diagonal(X)
    distances = diagonal[rows, None] + diagonal - 2 * gram
    distances[distances <= 1e-12 * diagonal.max()] = np.inf
    squares = np.sum((y[rows] - y[distances.argmin(axis=1)]) ** 2, axis=1)
    return float(np.average(squares, weights=(roots[rows] / roots[rows].max()) ** 2)) / 2
