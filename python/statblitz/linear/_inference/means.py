"""Fitted means with their errors by the delta method: limits for rows, and effects averaged over rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from statblitz._base.coefficients import critical_values
from statblitz._base.typing import FloatArray, Matrix
from statblitz._numerics.chunks import chunks
from statblitz.linear._glm.families import FAMILIES
from statblitz.linear._inference.likelihood import dense_rows
from statblitz.linear._inference.results import exponential
from statblitz.linear._inference.study import Inference

#: Separated terms are arbitrarily large, and a row that is given another level may overflow by them.
_HIGHEST_SEPARATED = 150


class Estimate(NamedTuple):
    """A value for each mean that a row has, and its gradient by the coefficients."""

    values: FloatArray
    gradients: FloatArray

    def minus(self, other: "Estimate", divisor: float = 1.0) -> "Estimate":
        return Estimate((self.values - other.values) / divisor, (self.gradients - other.gradients) / divisor)


class Means(NamedTuple):
    inference: Inference
    family: str
    #: Outputs x rows.
    offsets: FloatArray | None
    #: They sum to 1.
    shares: FloatArray

    @property
    def _coefs(self) -> FloatArray:
        return self.inference.coefs.reshape(len(self.inference.estimate), -1)

    def _blocks(self, X: Matrix) -> Iterator[tuple[slice, FloatArray, FloatArray]]:
        """Rows, their centred terms and their scores."""
        for rows in chunks(X.shape[0], 4 * self._coefs.size * len(self._coefs)):
            z = dense_rows(X, rows, self.inference.centres)
            yield rows, z, z @ self._coefs.T + (0 if self.offsets is None else self.offsets.T[rows])

    def _with_slopes(self, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Rows x means, and rows x means x outputs."""
        if self.family == "multinomial":
            chances = softmax(np.pad(scores, ((0, 0), (1, 0))), axis=1)
            return chances, chances[..., None] * (np.eye(chances.shape[1])[:, 1:] - chances[:, None, 1:])
        means = FAMILIES[self.family].mean(scores)
        if self.family == "binomial":
            return means, (means * expit(-scores))[..., None]
        return means, (np.ones(means.shape) if self.family == "gaussian" else means)[..., None]

    def limits(self, X: Matrix, level: float) -> FloatArray:
        """Rows x means x 2. They are symmetric in the score, or in a class's log odds."""
        covariance, parts = self.inference.covariance, []
        for _, z, scores in self._blocks(X):
            combinations = z
            if self.family == "cox":  # a risk score compares a row with one of zeros
                scores = scores - self._coefs[0] @ np.append(-self.inference.centres, 1)
                combinations = z + np.append(self.inference.centres, -1)
            elif self.family == "multinomial":
                every, own = np.pad(scores, ((0, 0), (1, 0))), np.eye(scores.shape[1] + 1)
                others = np.where(own, -np.inf, every[:, None])
                scores = every - logsumexp(others, axis=2)
                combinations = (own - softmax(others, axis=2))[..., 1:, None] * z[:, None, None]
                combinations = combinations.reshape(scores.size, -1)
            reach = critical_values(level, covariance.df_of(combinations)) * covariance.stderr(combinations)
            parts.append(scores[..., None] + reach.reshape(*scores.shape, 1) * [-1, 1])
        if self.family in ("gaussian", "cox"):
            return np.concatenate(parts)
        return (expit if self.family in ("binomial", "multinomial") else exponential)(np.concatenate(parts))

    def average(self, X: Matrix, places: slice = slice(0), values: FloatArray | float = 0.0) -> Estimate:
        """The mean over the rows, with the terms at ``places`` set to ``values``."""
        total, gradients, new = np.zeros(()), np.zeros(()), values - self.inference.centres[places]
        for rows, z, scores in self._blocks(X):
            scores += (new - z[:, places]) @ self._coefs[:, places].T
            z[:, places] = new
            if self.family not in ("gaussian", "multinomial") and np.isnan(self.inference.stderr).any():
                scores = scores.clip(max=_HIGHEST_SEPARATED)
            means, slopes = self._with_slopes(scores)
            total = total + self.shares[rows] @ means
            gradients = gradients + (slopes.transpose(1, 2, 0) * self.shares[rows]) @ z
        return Estimate(total, gradients.reshape(len(total), -1))

    def slopes(self, X: Matrix) -> list[Estimate]:
        """For each term, the mean over the rows of the derivative by it."""
        (count, width), step = self._coefs.shape, 1e-5
        first, second = np.zeros(()), np.zeros(())
        for rows, z, scores in self._blocks(X):
            first = first + np.tensordot(self.shares[rows], self._with_slopes(scores)[1], 1)
            changes = [
                self._with_slopes(scores + shift)[1] - self._with_slopes(scores - shift)[1]
                for shift in step * np.eye(count)
            ]
            second = second + np.stack(changes).transpose(2, 3, 0, 1) * (self.shares[rows] / (2 * step)) @ z
        estimates = []
        for j, coefs in enumerate(self._coefs.T[: width - 1]):
            gradients = np.einsum("klmj,l->kmj", second, coefs)
            gradients[..., j] += first
            estimates.append(Estimate(first @ coefs, gradients.reshape(len(first), -1)))
        return estimates
