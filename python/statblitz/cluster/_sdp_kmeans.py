"""k-means through its convex relaxations."""

import math
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.parameters import check_choice, check_float, check_generator, check_int
from statblitz._base.typing import IntArray, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._geometry.points import Points, warn_if_clusters_are_missing
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz.cluster import Clustering
from statblitz.cluster._base import CenterModel
from statblitz.cluster._certificate import certify_kmeans
from statblitz.cluster._linear_program import solve_lp
from statblitz.cluster._seeding import best_of_restarts
from statblitz.cluster._semidefinite import Relaxed, partition_matrix, solve_sdp

_MAX_SAMPLES = {"sdp": 5000, "lp": 200}
#: On the cost of a pair, relative to that of a whole partition. Lowering costs keeps every bound valid, and
#: a pair this dear is not joined anyway.
_COST_CAP = 10.0


class SDPKMeans(CenterModel):
    """k-means by its semidefinite relaxation, with a lower bound on the cost of every partition.

    With D the squared distances, minimises ``tr(D Z) / 2`` subject to ``Z >= 0`` entrywise, Z positive
    semidefinite, ``Z 1 = 1`` and ``tr Z = k``. Each partition gives such a Z, whose objective is its k-means
    cost. The solver starts from a k-means fit; if `certify_kmeans` proves that optimal, it solves the
    relaxation too. Otherwise the solution is rounded by clustering the rows of ``Z X`` and running Lloyd's
    iterations, and the cheaper of the two partitions is kept.

    Parameters
    ----------
    n_clusters : int, default=8
    relaxation : {"sdp", "lp"}, default="sdp"
        "lp" puts ``Z_ij <= Z_ii`` in place of semidefiniteness and calls HiGHS. X may have 5,000 rows for
        "sdp" and 200 for "lp".
    n_init : int, default=10
        The number of k-means starts, both for the first partition and for the rounding.
    max_iter : int, default=5000
    tol : float, default=1e-4
        The semidefinite solver stops once the relative duality gap and the negative share of Z are below it.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    inertia_ : float
        The k-means cost of ``labels_``.
    lower_bound_ : float
        No partition costs less. It comes from a feasible dual point, so it holds after an early stop too.
    gap_ : float
        ``1 - lower_bound_ / inertia_``: the largest share of the cost that another partition could save.
    solution_ : ndarray of shape (n_samples, n_samples)
        The matrix Z.
    n_iter_ : int
        The solver's iterations; 0 if the first partition was proved optimal.

    Examples
    --------
    >>> from statblitz.cluster import SDPKMeans
    >>> from statblitz.datasets import make_stochastic_balls
    >>> X, _ = make_stochastic_balls(120, n_clusters=3, separation=1.8, random_state=0)
    >>> model = SDPKMeans(3, random_state=0).fit(X)
    >>> 0 < model.gap_ < 0.1
    True
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        relaxation: str = "sdp",
        n_init: int = 10,
        max_iter: int = 5000,
        tol: float = 1e-4,
        random_state: RandomStateLike = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.relaxation = relaxation
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Cluster the rows of X and bound the best possible cost."""
        k = check_int("n_clusters", self.n_clusters, 1)
        relaxation = check_choice("relaxation", self.relaxation, _MAX_SAMPLES)
        n_init = check_int("n_init", self.n_init, 1)
        check_int("max_iter", self.max_iter, 1)
        check_float("tol", self.tol, 0)
        rng = check_generator(self.random_state)
        with self._unchanged_on_failure():
            X = self._check_features(X, reset=True)
            alternative = "Use a sample of the rows, or KMeans and certify_kmeans, which take any number."
            if len(X) > (limit := _MAX_SAMPLES[relaxation]):
                excess = f"X has {len(X):,} rows, but relaxation={relaxation!r} takes at most {limit:,}."
                raise ValueError(f"{excess} {alternative}")
            require_memory(48 * len(X) ** 2, f"The relaxation for {len(X):,} rows", alternative)
            points = Points(X.astype(np.float64, copy=False))
            points.require_room_for(k)

            with native_context(blas=True) as context:
                best = best_of_restarts(points, k, n_init, rng, context)
                if (
                    k == 1
                    or best.cost == 0
                    or (relaxation == "sdp" and best.n_occupied == k and certify_kmeans(X, best.labels))
                ):
                    relaxed, gap = (
                        Relaxed(partition_matrix(_split(best.labels, k)), 1, 0, converged=True),
                        0.0,
                    )
                else:
                    relaxed = self._relax(points, best, rng, context)
                    rounded = _round(points, relaxed, k, n_init, rng, context)
                    bound = relaxed.lower_bound * best.cost
                    best = rounded if rounded.cost < best.cost * (1 - 1e-12) else best
                    gap = min(1.0, max(0.0, 1 - bound / best.cost)) if best.cost else 0.0
            self.labels_ = best.labels
            self.cluster_centers_ = best.centers.astype(X.dtype)
            self.inertia_ = points.inertia(best)
            self.lower_bound_ = self.inertia_ * (1 - gap) if gap < 1 else 0.0
            self.gap_ = gap
            self.solution_ = relaxed.solution
            self.n_iter_ = relaxed.n_iter
            warn_if_clusters_are_missing(best.n_occupied, k)
            if not relaxed.converged:
                message = (
                    f"The relaxation did not reach tol={self.tol} in max_iter={self.max_iter} iterations. "
                    "lower_bound_ is valid, but more iterations may raise it."
                )
                warn(message, ConvergenceWarning)
        return self

    def _relax(
        self, points: Points, start: Clustering, rng: np.random.Generator, context: Context
    ) -> Relaxed:
        """Solve the relaxation in units in which ``start`` costs 1."""
        scaled = points.X * points.native.scale
        n, step = len(scaled), math.ceil(2**26 / scaled.size)
        cost = np.empty((n, n))
        for first in range(0, n, step):  # in blocks, between which Ctrl-C is heard
            cdist(scaled[first : first + step], scaled, "sqeuclidean", out=cost[first : first + step])
        np.minimum(cost, 2 * _COST_CAP * start.cost, out=cost)
        cost /= 2 * start.cost
        k = len(start.centers)
        if self.relaxation == "lp":
            return solve_lp(cost, k)
        return solve_sdp(cost, _split(start.labels, k), k, self.max_iter, self.tol, rng, context)


def _split(labels: IntArray, k: int) -> IntArray:
    """``labels`` with a row of the largest cluster moved to each empty one, so that tr Z = k."""
    labels = labels.copy()
    for empty in np.setdiff1d(np.arange(k), labels):
        labels[np.argmax(labels == np.bincount(labels).argmax())] = empty
    return labels


def _round(
    points: Points, relaxed: Relaxed, k: int, n_init: int, rng: np.random.Generator, context: Context
) -> Clustering:
    """If Z is a partition's, the rows of Z X are its means; otherwise they are denoised points."""
    origin = np.median(points.X, axis=0)
    denoised = Points(relaxed.solution @ (points.X - origin))
    starts = (best_of_restarts(denoised, k, 1, rng, context).centers + origin for _ in range(n_init))
    return points.lloyd(starts, 300, 0, context)
