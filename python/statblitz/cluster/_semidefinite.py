"""The semidefinite relaxation of k-means, by Douglas-Rachford splitting (ADMM).

Minimises tr(C Z) over two sets: Z >= 0 entrywise, and the spectral set of Z = 11'/n + Y with Y 1 = 0,
0 <= Y <= I and tr Y = k - 1. (Y <= I costs nothing, since a feasible Z is doubly stochastic.) The projection
on the second set needs only the leading eigenvectors of a matrix that changes slowly, so they are tracked
with one block step for each iteration, which costs O(n^2 rank) and not O(n^3).
"""

from typing import NamedTuple

import numpy as np

from statblitz._base.typing import FloatArray, IntArray
from statblitz._numerics.lapack import interruptibly
from statblitz._statblitz import Context
from statblitz._statblitz import cluster as core

_RELAXATION = 1.6
_SPARE_VECTORS = 4
_STEP = 0.1  # times k, for a cost of about 1; the best on real and synthetic data, within a factor of 3


class Relaxed(NamedTuple):
    solution: FloatArray
    lower_bound: float
    n_iter: int
    converged: bool


def partition_matrix(labels: IntArray) -> FloatArray:
    """The Z of a partition: 1 / (the cluster's size) for two rows of one cluster, and otherwise 0."""
    return np.equal.outer(labels, labels) / np.bincount(labels)[labels]


def dual_bound(cost: FloatArray, multipliers: FloatArray, k: int) -> float:
    """A lower bound on tr(cost Z) from any ``multipliers`` >= 0: the least tr((cost - multipliers) Z) over
    the spectral set. ``multipliers`` is overwritten."""
    n = len(cost)
    slack = np.subtract(cost, multipliers, out=multipliers)
    means, norm = slack.mean(axis=1), np.linalg.norm(slack)
    slack -= means
    slack -= means[:, None]
    slack += means.mean() + 2 * norm / n  # moves the eigenvalue of the constant vector above all others
    rounding = 8 * k * np.sqrt(n) * np.finfo(float).eps * norm
    return float(means.sum() + interruptibly(lambda: np.linalg.eigvalsh(slack))[: k - 1].sum() - rounding)


def _capped_simplex(values: FloatArray, total: int) -> FloatArray:
    """The nearest vector with entries in [0, 1] that sum to ``total``."""
    shifts = np.sort(np.concatenate([values, values - 1]))[::-1]
    sums = np.clip(values - shifts[:, None], 0, 1).sum(axis=1)
    return np.clip(values - np.interp(total, sums, shifts), 0, 1)


def _orthonormal(*blocks: FloatArray) -> FloatArray:
    """An orthonormal basis that is orthogonal to 1 and spans the blocks, one after another."""
    return np.linalg.qr(np.column_stack([np.ones(len(blocks[0])), *blocks]))[0][:, 1:]


def _improve(vectors: FloatArray, matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Ritz values and vectors, largest first, in the span of ``vectors`` and their images."""
    image = (vectors.T @ matrix).T
    fresh = _orthonormal(vectors, image)[:, vectors.shape[1] :]
    basis = np.hstack([vectors, fresh])
    values, rotation = np.linalg.eigh(basis.T @ np.hstack([image, (fresh.T @ matrix).T]))
    return values[::-1], basis @ rotation[:, ::-1]


class _Splitting:
    """The iterate. max(state, 0) is the non-negative copy of Z, and max(-state, 0) / step its multipliers."""

    def __init__(self, cost: FloatArray, labels: IntArray, k: int, rng: np.random.Generator) -> None:
        self.cost, self.k, self.step = cost, k, _STEP * k
        self.state = partition_matrix(labels)
        # Pairs much farther apart than their clusters are wide start with a multiplier that parts them.
        reach = np.einsum("ij,ij->i", cost, self.state)
        self.target = np.maximum(cost - reach - reach[:, None], 0)
        self.target[self.state > 0] = 0
        self.state -= self.step * self.target
        self._aim()
        self.vectors = _orthonormal(np.eye(k)[labels][:, 1:], rng.normal(size=(len(cost), _SPARE_VECTORS)))
        for _ in range(5):
            self.vectors = _improve(self.vectors, self.target)[1][:, : k - 1 + _SPARE_VECTORS]

    def _aim(self) -> None:
        np.abs(self.state, out=self.target)
        self.target -= self.step * self.cost

    def advance(self, context: Context) -> tuple[float, float]:
        """One step. Returns tr(cost Z) and the share of the norm of Z that is negative."""
        n = len(self.cost)
        values, vectors = _improve(self.vectors, self.target)
        shares = _capped_simplex(values, self.k - 1)
        rank = np.count_nonzero(shares)
        self.vectors = vectors[:, : rank + _SPARE_VECTORS]
        self.factor = np.column_stack([np.full(n, n**-0.5), vectors[:, :rank] * np.sqrt(shares[:rank])])
        sums = core.splitting_step(
            self.factor, self.cost, self.step, _RELAXATION, self.state, self.target, context
        )
        return sums.objective, float(np.sqrt(sums.negative / (1 + shares @ shares)))

    def bound(self) -> float:
        np.maximum(self.state / -self.step, 0, out=self.target)
        bound = dual_bound(self.cost, self.target, self.k)
        self._aim()
        return bound


def solve_sdp(
    cost: FloatArray,
    labels: IntArray,
    k: int,
    max_iter: int,
    tol: float,
    rng: np.random.Generator,
    context: Context,
) -> Relaxed:
    """Solve the relaxation for 1 < k < n, starting from a partition whose tr(cost Z) is 1."""
    splitting = _Splitting(cost, labels, k, rng)
    bound, next_check, converged = 0.0, 10, False
    for n_iter in range(1, max_iter + 1):
        objective, infeasibility = splitting.advance(context)
        if n_iter == max_iter or (n_iter >= next_check and infeasibility <= tol):
            bound = max(bound, splitting.bound())
            converged = infeasibility <= tol and abs(objective - bound) <= tol * bound
            next_check = n_iter + max(10, n_iter // 5)
            if converged:
                break
    return Relaxed(splitting.factor @ splitting.factor.T, bound, n_iter, converged)
