"""Clusters whose centres are a known distance apart."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_bool, check_choice, check_float, check_generator, check_int
from statblitz._base.typing import FloatArray, IntArray, RandomStateLike
from statblitz._input import check_matrix
from statblitz._runtime.memory import require_memory


def _layout(
    n_samples: int,
    n_features: int,
    n_clusters: int,
    separation: float,
    centers: ArrayLike | None,
    rng: np.random.Generator,
) -> tuple[FloatArray, IntArray]:
    """The centre and the label of each row."""
    if centers is not None:
        means = check_matrix(centers, "centers").astype(np.float64)
        k, d = means.shape
    else:
        k, d = check_int("n_clusters", n_clusters, 1), check_int("n_features", n_features, 1)
    n = check_int("n_samples", n_samples, k)
    require_memory(32 * n * d, f"Drawing {n:,} rows of {d:,} features", "Ask for fewer.")
    if centers is None:
        means = check_float("separation", separation, 0) * _unit_spaced(k, d)
    labels = rng.permutation(n) % k
    return means[labels], labels


def _unit_spaced(k: int, d: int) -> FloatArray:
    """k points whose nearest neighbours are 1 away: a regular simplex if one fits, or else part of a grid."""
    points = np.zeros((k, d))
    if k <= d + 1:
        points[1:, : k - 1] = np.linalg.cholesky((1 + np.eye(k - 1)) / 2)
        return points
    side, rest = 2, np.arange(k)
    while side**d < k:
        side += 1
    for column in points.T:
        rest, column[:] = np.divmod(rest, side)
    return points


def _on_sphere(shape: tuple[int, ...], rng: np.random.Generator) -> FloatArray:
    directions = rng.normal(size=shape)
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def make_stochastic_balls(
    n_samples: int = 100,
    n_features: int = 2,
    *,
    n_clusters: int = 3,
    separation: float = 3.0,
    centers: ArrayLike | None = None,
    surface: bool = False,
    random_state: RandomStateLike = None,
) -> tuple[FloatArray, IntArray]:
    """Draw points uniformly from unit balls whose centres are ``separation`` apart.

    The centres form a regular simplex if ``n_clusters <= n_features + 1``, and otherwise part of a grid with
    that spacing. The balls overlap if ``separation < 2``.

    Parameters
    ----------
    n_samples : int, default=100
        The total, shared equally among the balls.
    n_features : int, default=2
    n_clusters : int, default=3
    separation : float, default=3.0
    centers : array-like of shape (n_clusters, n_features), optional
        Takes the place of the three arguments above.
    surface : bool, default=False
        Draws from the spheres that bound the balls, which is harder to cluster.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    labels : ndarray of shape (n_samples,)

    Examples
    --------
    >>> from statblitz.datasets import make_stochastic_balls
    >>> X, labels = make_stochastic_balls(90, 5, separation=2.5, random_state=0)
    >>> X.shape, int((labels == 0).sum())
    ((90, 5), 30)
    """
    rng = check_generator(random_state)
    means, labels = _layout(n_samples, n_features, n_clusters, separation, centers, rng)
    n, d = means.shape
    radii = 1.0 if check_bool("surface", surface) else rng.random((n, 1)) ** (1 / d)
    return means + radii * _on_sphere((n, d), rng), labels


def make_subgaussian_mixture(
    n_samples: int = 100,
    n_features: int = 2,
    *,
    n_clusters: int = 3,
    separation: float = 6.0,
    centers: ArrayLike | None = None,
    noise: str = "gaussian",
    scale: float = 1.0,
    random_state: RandomStateLike = None,
) -> tuple[FloatArray, IntArray]:
    """Draw points from centres laid out as in `make_stochastic_balls`, plus light-tailed noise.

    Parameters
    ----------
    n_samples : int, default=100
        The total, shared equally among the clusters.
    n_features : int, default=2
    n_clusters : int, default=3
    separation : float, default=6.0
        The distance between neighbouring centres.
    centers : array-like of shape (n_clusters, n_features), optional
        Takes the place of the three arguments above.
    noise : {"gaussian", "uniform", "rademacher"}, default="gaussian"
        The law of each coordinate's noise.
    scale : float, default=1.0
        Its standard deviation.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    labels : ndarray of shape (n_samples,)

    Examples
    --------
    >>> from statblitz.datasets import make_subgaussian_mixture
    >>> X, labels = make_subgaussian_mixture(20_000, noise="uniform", scale=2, random_state=0)
    >>> X[labels == 0].std(axis=0).round(1)
    array([2., 2.])
    """
    rng = check_generator(random_state)
    means, labels = _layout(n_samples, n_features, n_clusters, separation, centers, rng)
    laws: dict[str, Callable[[], FloatArray]] = {
        "gaussian": lambda: rng.normal(size=means.shape),
        "uniform": lambda: rng.uniform(-(3**0.5), 3**0.5, means.shape),
        "rademacher": lambda: rng.choice([-1.0, 1.0], means.shape),
    }
    return means + check_float("scale", scale, 0) * laws[check_choice("noise", noise, laws)](), labels
