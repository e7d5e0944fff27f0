"""A proof that a partition minimises the k-means cost, by a dual point of the semidefinite relaxation.

The construction is that of Iguchi, Mixon, Peterson and Villar (2017). For clusters a and b with means c_a and
c_b and sizes n_a and n_b, let delta = c_b - c_a and h = (1 / n_a + 1 / n_b) / 2, and let the rows of R_a be
the points of a less c_a. A multiplier z of the trace constraint fixes all the others once the multipliers of
Z >= 0 are taken to have rank one between any two clusters. They are feasible if

1. ``z h <= |x - c_b|^2 - |x - c_a|^2`` for every x in a, and
2. no eigenvalue exceeds z in the matrix with the blocks ``2 R_a R_a'`` on the diagonal and
   ``R_a (2 I - 4 delta delta' / (|delta|^2 - z h)) R_b'`` off it.

The eigenvalues stay the same when each R_a is replaced by the triangle of its QR decomposition.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse.linalg
from numpy.typing import ArrayLike

from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, IntArray, MatrixLike
from statblitz._input import check_matrix, number_groups
from statblitz._numerics.triangles import qr_triangle
from statblitz._runtime.memory import require_memory

_SAFETY = 1e-8  # the relative room left for rounding in both conditions
_LARGEST_DENSE = 600
#: Of the largest z that meets the first condition. Tight clusters meet the second only with a smaller one.
_FRACTIONS = (1 - _SAFETY, 0.5, 0.75, 0.25)


@dataclass(frozen=True, repr=False, eq=False)
class KMeansCertificate(Result):
    """The answer of `certify_kmeans`. It is true in a condition if the partition is certified.

    Attributes
    ----------
    status : {"globally optimal", "not certified"}
    inertia : float
        The k-means cost of the partition.
    reason : str
        Why the proof holds, or which step of it fails.
    certified : bool

    Examples
    --------
    >>> from statblitz.cluster import certify_kmeans
    >>> certify_kmeans([[0], [1], [10], [11]], [0, 1, 0, 1])
    KMeansCertificate(status='not certified', inertia=100, reason='row 2 is no nearer to its own ...')
    """

    status: str
    inertia: float
    reason: str

    @property
    def certified(self) -> bool:
        return self.status == "globally optimal"

    def __bool__(self) -> bool:
        return self.certified


def certify_kmeans(X: MatrixLike, labels: ArrayLike) -> KMeansCertificate:
    """Try to prove that no partition of X into as many clusters has a lower k-means cost.

    The proof is a dual solution of the semidefinite relaxation, built from the partition in time linear in
    the number of rows. "Not certified" does not mean suboptimal: the proof needs well-separated clusters.
    `SDPKMeans` gives a lower bound in the other cases.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)
        Each distinct value is a cluster.

    Returns
    -------
    KMeansCertificate

    Examples
    --------
    >>> from statblitz.cluster import KMeans, certify_kmeans
    >>> from statblitz.datasets import make_stochastic_balls
    >>> X, _ = make_stochastic_balls(3000, n_clusters=3, n_features=5, separation=3, random_state=0)
    >>> certify_kmeans(X, KMeans(3, n_init=5, random_state=0).fit_predict(X)).status
    'globally optimal'
    """
    X = check_matrix(X)
    partition = _Partition(X, number_groups(labels, len(X), "labels"))
    proved, reason = partition.prove()
    inertia = partition.cost * partition.unit * partition.unit
    return KMeansCertificate("globally optimal" if proved else "not certified", inertia, reason)


class _Partition:
    """Each cluster as an anchor (its first row), its mean's offset from that, and its residuals."""

    def __init__(self, X: FloatArray, labels: IntArray) -> None:
        self.sizes = np.bincount(labels)
        self.members = np.split(np.argsort(labels, kind="stable"), np.cumsum(self.sizes)[:-1])
        self.unit = math.ldexp(0.5, math.frexp(max(X.max(), -X.min()))[1])
        self.anchors = X[[rows[0] for rows in self.members]].astype(np.float64) / self.unit
        self.residuals = [X[rows].astype(np.float64, copy=False) for rows in self.members]
        self.offsets = np.empty_like(self.anchors)
        self.exact = True
        for a, block in enumerate(self.residuals):
            self.exact &= bool((block == block[0]).all())
            block /= self.unit
            block -= self.anchors[a]
            self.offsets[a] = block.mean(axis=0)
            block -= self.offsets[a]
        self.cost = math.fsum(np.vdot(block, block) for block in self.residuals)

    def deltas(self, a: int) -> FloatArray:
        """From the mean of cluster a to each mean."""
        return (self.anchors - self.anchors[a]) + (self.offsets - self.offsets[a])

    def prove(self) -> tuple[bool, str]:
        k = len(self.sizes)
        if k == 1 or self.exact:
            return True, "there is no other partition" if k == 1 else "the cost is zero"
        if self.cost < 1e-250:
            return False, "the values span too many orders of magnitude for float64"
        order = int(np.minimum(self.sizes, self.anchors.shape[1]).sum())
        require_memory(
            8 * k * (4 * k + 2 * order), f"A certificate for {k:,} clusters", "Use fewer clusters."
        )
        h = np.add.outer(0.5 / self.sizes, 0.5 / self.sizes)
        squared_gaps, margins = np.empty((k, k)), np.full((k, k), np.inf)
        for a, block in enumerate(self.residuals):
            deltas = self.deltas(a)
            squared_gaps[a] = np.einsum("ij,ij->i", deltas, deltas)
            squared_gaps[a, a] = np.inf
            step = max(1, 2**20 // k)
            for first in range(0, len(block), step):
                room = squared_gaps[a] * (1 - _SAFETY) - 2 * block[first : first + step] @ deltas.T
                margins[a] = np.minimum(margins[a], room.min(axis=0))
                if margins[a].min() <= 0:
                    row = self.members[a][first + room.min(axis=1).argmin()]
                    return False, f"row {row} is no nearer to its own centre than to another"

        triangles = [_triangle(block) for block in self.residuals]
        projections = np.vstack([triangle @ self.deltas(a).T for a, triangle in enumerate(triangles)])
        owners = np.repeat(np.arange(k), [len(triangle) for triangle in triangles])
        stacked = np.vstack(triangles)
        for fraction in _FRACTIONS:
            z = fraction * (margins / h).min()
            if _spectrum_is_below_one(
                stacked / np.sqrt(z), projections / np.sqrt(z), owners, squared_gaps - z * h
            ):
                return True, "a feasible dual point of the semidefinite relaxation has the same cost"
        return False, "the clusters are too wide for the gaps between them"


def _triangle(block: FloatArray) -> FloatArray:
    """A matrix T with T'T = block' block and no more rows than columns, built in interruptible steps."""
    d = block.shape[1]
    if len(block) <= d:
        return block
    triangle, step = block[:0], max(2 * d, 2**17 // d)
    for first in range(0, len(block), step):
        triangle = qr_triangle(np.vstack([triangle, block[first : first + step]]))
    return triangle


def _spectrum_is_below_one(
    stacked: FloatArray, projections: FloatArray, owners: IntArray, gaps: FloatArray
) -> bool:
    """The second condition, with z scaled to 1. ``projections[i, b]`` is row i of ``stacked`` times delta."""
    order = len(stacked)
    if order <= _LARGEST_DENSE:
        cross = projections[:, owners]
        matrix = 2 * stacked @ stacked.T + 4 * cross * cross.T / gaps[np.ix_(owners, owners)]
        return bool(np.linalg.eigvalsh(matrix)[-1] + _SAFETY * np.linalg.norm(matrix) < 1)

    starts = np.flatnonzero(np.diff(owners, prepend=-1))

    def shifted(v: FloatArray) -> FloatArray:  # adding I makes ARPACK's relative tolerance an absolute one
        pairs = np.add.reduceat(projections * v[:, None], starts).T / gaps
        return v + 2 * stacked @ (v @ stacked) + 4 * np.einsum("ib,ib->i", projections, pairs[owners])

    operator = scipy.sparse.linalg.LinearOperator((order, order), shifted, dtype=np.float64)
    start = np.random.default_rng(0).normal(size=order)
    values, vectors = scipy.sparse.linalg.eigsh(operator, 1, which="LA", v0=start, tol=_SAFETY, ncv=40)
    return bool(values[0] + np.linalg.norm(shifted(vectors[:, 0]) - values[0] * vectors[:, 0]) + _SAFETY < 2)
