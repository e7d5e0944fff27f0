"""Ridge regression with a penalty for each group of features, chosen by the evidence (MacKay 1992)."""

import numpy as np
from scipy.linalg.lapack import dtrtri

from statblitz._base.typing import FloatArray
from statblitz._numerics.chunks import cross_product

#: Relative to a term's sum of squares. A term whose penalty passes the upper one is left out.
_LEAST_PENALTY, _MOST_PENALTY = 1e-10, 1e2


class EvidenceRidge:
    """Of centred targets on centred terms, each a group of columns. Needless terms shrink away."""

    def __init__(self, terms: list[FloatArray], targets: FloatArray, updates: int = 5) -> None:
        self.targets, self._columns = targets, np.empty((len(targets), 0))
        self._gram, self._owners, self._penalties = np.empty((0, 0)), np.empty(0, np.intp), np.empty(0)
        self.add(terms, updates)

    def add(self, terms: list[FloatArray], updates: int = 3) -> None:
        """Refits with more terms. Those that were left out get another chance."""
        n, terms = len(self.targets), [term / np.linalg.norm(term) for term in terms if term.any()]
        known, owners = len(self._gram), len(self._penalties) + np.arange(len(terms))
        self._columns = np.hstack([self._columns, *terms])
        self._gram = np.pad(self._gram, (0, self._columns.shape[1] - known))
        self._gram[:, known:] = cross_product(self._columns, self._columns[:, known:])
        self._gram[known:] = self._gram[:, known:].T
        self._owners = np.r_[self._owners, np.repeat(owners, np.array([t.shape[1] for t in terms], np.intp))]
        self._penalties = np.r_[np.minimum(self._penalties, _MOST_PENALTY / 10), np.full(len(terms), 1 / n)]
        products, total = cross_product(self._columns, self.targets), np.sum(self.targets**2)
        for left in range(updates, -1, -1):
            kept = np.flatnonzero(self._penalties[self._owners] < _MOST_PENALTY)
            owners = self._owners[kept]
            scales = self._penalties[owners] ** -0.5
            system = self._gram[kept][:, kept] * np.outer(scales, scales) + np.eye(len(kept))
            self._inverse = dtrtri(np.linalg.cholesky(system), lower=True)[0] if len(kept) else system
            half = self._inverse @ (products[kept] * scales[:, None])
            weights, used = self._inverse.T @ half, 1 - np.einsum("ij,ij->j", self._inverse, self._inverse)
            #: The degrees of freedom that the fit uses.
            self.freedom = float(used.sum())
            if left:
                squares = max(total - np.sum(half**2) - np.sum(weights**2), 1e-12 * total)
                count, noise = len(self._penalties), squares / max(n - 1 - self.freedom, 1)
                sizes = np.bincount(owners, np.sum(weights**2, axis=1), count)
                change = np.full(count, np.inf)
                np.divide(noise * np.bincount(owners, used, count), sizes, out=change, where=sizes > 0)
                self._penalties = np.clip(self._penalties * change, _LEAST_PENALTY, _MOST_PENALTY)
        #: The logarithm of the marginal likelihood, up to a constant.
        self.evidence = self.targets.shape[1] * float(
            np.log(self._inverse.diagonal()).sum()
            - n / 2 * np.log(max(total - np.sum(half**2), 1e-12 * total, 1e-300))
        )
        #: Scaled so that the penalty of each is 1.
        self.features = self._columns[:, kept] * scales
        self.fitted = self.features @ weights
        self.residuals = self.targets - self.fitted

    def basis(self) -> FloatArray:
        """B such that B B' takes targets to their fit."""
        return self.features @ self._inverse.T

    def gain(self, term: FloatArray) -> tuple[float, float]:
        """The evidence that one more term would add at its best penalty, and the variance it would fit."""
        n, overlap = len(term), self._inverse @ cross_product(self.features, term)
        sizes, axes = np.linalg.eigh(cross_product(term, term) - overlap.T @ overlap)
        if not sizes.size or not sizes[-1] > 1e-9 * np.sum(term**2):
            return 0.0, 0.0
        sizes, total = np.maximum(sizes, 0), np.sum(self.targets * self.residuals)
        variances = np.r_[0, np.logspace(-1, 4, 31)][:, None] / sizes[-1]
        explained = (variances / (1 + variances * sizes)) @ np.sum(
            (axes.T @ (term.T @ self.residuals)) ** 2, 1
        )
        left = np.maximum(1 - explained / max(total, 1e-300), 1e-12)
        gains = -self.targets.shape[1] * (n * np.log(left) + np.log1p(variances * sizes).sum(axis=1)) / 2
        return float(gains.max()), float((1 - left[gains.argmax()]) * total / n)
