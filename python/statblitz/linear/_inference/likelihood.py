"""A likelihood's scores and information, by rows.

The coefficients of each output are those of ``z = [x - centres, 1]``, and outputs follow one another.

Where data are separated, some rows' fitted chances go to 0 or 1. A row that has come within `NEGLIGIBLE` of
that counts for nothing, so that what only such rows determine shows as not identified.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, softmax

from statblitz._base.typing import BoolArray, FloatArray, IntArray, Matrix
from statblitz._numerics.chunks import chunks, cross_product
from statblitz._numerics.lapack import lapack
from statblitz._numerics.penalized import Loss
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz.design import Design
from statblitz._statblitz.penalized import Expansion

NEGLIGIBLE = 1e-10
#: Such a row counts again only once it is so many times further, or it would come and go for ever.
_RETURN = 1e4


class Shares(NamedTuple):
    """The rows' shares of the information and of the score, where ``root`` makes the former the identity."""

    root: FloatArray
    #: From rows, to rows x directions x coordinates and rows x coordinates.
    of: Callable[[IntArray], tuple[FloatArray, FloatArray]]


def free_outputs(coefs: FloatArray) -> FloatArray:
    """As a `Likelihood` takes them: of several classes, each against the first."""
    return coefs[1:] - coefs[0] if len(coefs) > 1 else coefs


def dense_rows(X: Matrix, rows: IntArray | slice, centres: FloatArray) -> FloatArray:
    block = X[rows].toarray() if sp.issparse(X) else X[rows]
    z = np.ones((len(block), len(centres) + 1))
    np.subtract(block, centres, out=z[:, :-1])
    return z


class Likelihood:
    """One output, whose rows are independent. The information is Fisher's, as in R's ``glm``."""

    n_outputs = 1
    #: A direction is not identified if its information has a root below this, on columns of unit length.
    noise = 1e-7
    #: Outputs x rows, at the last scores: the gradient of the log-likelihood, and the information's diagonal.
    residuals: FloatArray
    weights: FloatArray

    def __init__(self, X: Matrix, loss: Loss, intercept: bool, context: Context) -> None:
        self.X, self.loss, self.intercept, self.context = X, loss, intercept, context
        self.by_rows = X.tocsr() if sp.issparse(X) else X
        self.prior = np.ones(X.shape[0]) if loss.weights is None else loss.weights
        self.used = np.arange(X.shape[0]) if loss.weights is None else np.flatnonzero(loss.weights)
        self._least = NEGLIGIBLE * (
            1.0 if loss.weights is None else float(np.median(loss.weights[self.used]))
        )
        self.least_response = float(np.min(loss.y, where=loss.y > 0, initial=np.inf))
        self._is_negligible: BoolArray = np.zeros((), bool)
        self._expansion = Expansion(loss.native())
        self._design = Design(X, None, intercept or loss.family == "cox", context)
        self.centres = self._design.means()

    @property
    def active(self) -> BoolArray:
        """The coefficients that the model has."""
        return np.tile(np.append(np.ones(len(self.centres), bool), self.intercept), self.n_outputs)

    def scores(self, coefs: FloatArray) -> FloatArray:
        shift = self._design.means() - self.centres
        return np.stack(
            [
                self._design.combine(row[:-1], self.context) + (row[-1] + shift @ row[:-1])
                for row in coefs.reshape(self.n_outputs, -1)
            ]
        )

    def transposed_times(self, values: FloatArray) -> FloatArray:
        shift, parts = self._design.means() - self.centres, []
        is_centred = self.intercept or self.loss.family == "cox"
        for row in values:
            total = row.sum()
            products = self._design.correlate(row - is_centred * total / len(row), self.context)
            parts += [products + total * shift, [total]]
        return np.concatenate(parts)

    def recentre(self, coefs: FloatArray) -> FloatArray:
        """On the rows that inform the fit, which may lie far from the others. Returns the same model's coefs.

        A column that is constant on those rows becomes exactly 0 there.
        """
        totals, before = self.weights.sum(axis=0), self.centres
        if (self.intercept or self.loss.family == "cox") and totals.any():
            self.centres = Design(self.X, totals, True, self.context).means()
        rows = coefs.reshape(self.n_outputs, -1)
        return np.column_stack([rows[:, :-1], rows[:, -1] + rows[:, :-1] @ (self.centres - before)]).ravel()

    def _with_offsets(self, scores: FloatArray) -> FloatArray:
        return scores if self.loss.offsets is None else scores + self.loss.offsets

    def _negligible(self, sizes: FloatArray, least: float) -> BoolArray:
        self._is_negligible = sizes < np.where(self._is_negligible, _RETURN * least, least)
        return self._is_negligible

    def move_to(self, scores: FloatArray) -> float:
        """Returns half the deviance."""
        self._scores, family = scores, self.loss.family
        value = self._expansion.move_to(scores, self.context)
        self.residuals, self.weights = -self._expansion.slopes(), self._expansion.curvatures()
        power = {"gamma": 2, "tweedie": self.loss.parameter, "poisson": 1}.get(family, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            if family in ("gamma", "tweedie"):
                self.weights = np.exp((2 - power) * self._with_offsets(scores).clip(-300, 300))
                self.weights *= self.prior
            elif family == "negative_binomial":
                theta = self.loss.parameter
                self.weights = self.prior * theta * expit(self._with_offsets(scores) - np.log(theta))
        if family not in ("gaussian", "gamma"):
            is_share = family in ("binomial", "cox")
            least = self._least * (1 if is_share else self.least_response ** (2 - power))
            if self.weights.min() < _RETURN * least:
                is_small = self._negligible(np.maximum(self.weights, np.abs(self.residuals)), float(least))
                self.residuals[is_small] = self.weights[is_small] = 0
                # A row that is fitted very badly keeps a weight to divide by.
                np.maximum(self.weights, 1e-90 * least, out=self.weights, where=~is_small)
        return value

    def largest(self, change: FloatArray) -> float:
        """The most that a change in the scores moves a row that counts."""
        return float(np.abs(change).max(where=self.weights > 0, initial=0))

    def pearson(self) -> float:
        """The sum of the squared residuals over their variances."""
        return float(np.sum(self.residuals**2 / np.where(self.weights > 0, self.weights, 1)))

    def _gram(self, weights: FloatArray) -> FloatArray:
        """``Z' diag(weights) Z``."""
        width, total = len(self.centres), weights.sum()
        gram = np.zeros((width + 1, width + 1))
        if total > 0:
            design = Design(self.X, weights, True, self.context)
            gram[:-1, :-1] = design.gram(np.arange(width), self.context) * weights.max()
            means = np.append(design.means() - self.centres, 1)
            gram += total * np.outer(means, means)
        return gram

    def information(self) -> tuple[FloatArray, FloatArray]:
        """And the squared lengths of the columns, against which it is judged."""
        gram = self._gram(self.weights[0])
        return gram, gram.diagonal()

    def information_along(self, directions: FloatArray) -> FloatArray:
        """``directions' information directions``, without the loss of digits in that product."""
        total, shares = np.zeros((directions.shape[1],) * 2), self.shares(directions)
        for block in chunks(len(self.used), self.n_outputs * len(directions)):
            basis = shares.of(self.used[block])[0]
            basis = basis.reshape(basis.shape[0] * basis.shape[1], len(total))
            total += basis.T @ basis
        return total

    def _times(self, rows: IntArray, directions: FloatArray) -> FloatArray:
        """``z @ directions``. A sparse row costs only its stored values."""
        if not sp.issparse(self.X):
            return dense_rows(self.by_rows, rows, self.centres) @ directions
        return self.by_rows[rows] @ directions[:-1] + (directions[-1] - self.centres @ directions[:-1])

    def shares(self, root: FloatArray) -> Shares:
        def of(rows: IntArray) -> tuple[FloatArray, FloatArray]:
            z = self._times(rows, root)
            return (z * np.sqrt(self.weights[0, rows, None]))[:, None], z * self.residuals[0, rows, None]

        return Shares(root, of)

    def firth_residuals(self, root: FloatArray) -> FloatArray:
        """The gradient of half the information's log determinant, by the scores.

        It sums the loss's third derivatives along an orthonormal basis, which second differences give.
        """
        if self.loss.family in ("binomial", "poisson"):
            leverages, shares = np.zeros(len(self.prior)), self.shares(root)
            for block in chunks(len(self.used), len(root)):
                leverages[self.used[block]] = np.square(shares.of(self.used[block])[0]).sum(axis=(1, 2))
            is_binomial = self.loss.family == "binomial"
            return leverages * (0.5 - is_binomial * expit(self._with_offsets(self._scores)))
        centre, total = self._slopes(self._scores), np.zeros(self._scores.shape)
        for column in root.T:
            change = self.scores(column)
            step = 1e-3 / np.abs(change[:, self.used]).max()
            ahead, behind = (self._slopes(self._scores + sign * step * change) for sign in (1, -1))
            total += (ahead + behind - 2 * centre) / (2 * step**2)
        self.move_to(self._scores)
        return total

    def _slopes(self, scores: FloatArray) -> FloatArray:
        self._expansion.move_to(scores, self.context)
        return self._expansion.slopes()


class Multinomial(Likelihood):
    """The outputs are the log odds of each class against the first."""

    def __init__(self, X: Matrix, loss: Loss, intercept: bool, context: Context) -> None:
        super().__init__(X, loss, intercept, context)
        self.n_outputs = loss.n_outputs() - 1

    def _slopes(self, scores: FloatArray) -> FloatArray:
        return super()._slopes(np.pad(scores, ((1, 0), (0, 0))))[1:]

    def move_to(self, scores: FloatArray) -> float:
        self._scores, every = scores, np.pad(scores, ((1, 0), (0, 0)))
        is_chosen = self.loss.y == np.arange(len(every))[:, None]
        chances = softmax(self._with_offsets(every), axis=0)
        chances[self._negligible(chances * self.prior, self._least) & ~is_chosen] = 0
        np.maximum(chances, 1e-90, out=chances, where=is_chosen)  # a very badly fitted row keeps a weight
        self._chances = chances = chances / np.maximum(chances.sum(axis=0), 1e-300)
        self.residuals = (self.prior * (is_chosen - chances))[1:]
        self.weights = (self.prior * chances * (1 - chances))[1:]
        return self._expansion.move_to(every, self.context)

    def largest(self, change: FloatArray) -> float:
        """Between the classes that still have a chance, of which the first need not be one."""
        every, live = np.pad(change, ((1, 0), (0, 0))), self._chances > 0
        spans = every.max(axis=0, where=live, initial=-np.inf) - every.min(axis=0, where=live, initial=np.inf)
        return float(spans.max(where=self.prior > 0, initial=0))

    def pearson(self) -> float:
        chosen = self._chances[self.loss.y[0].astype(np.intp), np.arange(len(self.prior))]
        return float(self.prior @ (1 / chosen - 1))

    def information(self) -> tuple[FloatArray, FloatArray]:
        """The sum over pairs of classes of ``p_k p_l (e_k - e_l) (e_k - e_l)'``, in which nothing cancels."""
        count, width = len(self._chances), len(self.centres) + 1
        total = np.zeros((count, width, count, width))
        for a, b in zip(*np.tril_indices(count, -1), strict=True):
            gram = self._gram(self.prior * self._chances[a] * self._chances[b])
            total[a, :, a] += gram
            total[b, :, b] += gram
            total[a, :, b] = total[b, :, a] = -gram
        matrix = total[1:, :, 1:].reshape(self.n_outputs * width, -1)
        return matrix, matrix.diagonal()

    def shares(self, root: FloatArray) -> Shares:
        width, rank = len(self.centres) + 1, root.shape[1]
        by_output = root.reshape(self.n_outputs, width, rank).transpose(1, 0, 2).reshape(width, -1)

        def of(rows: IntArray) -> tuple[FloatArray, FloatArray]:
            z = self._times(rows, by_output).reshape(len(rows), self.n_outputs, rank)
            chances = self._chances.T[rows]
            deviations = np.pad(z, ((0, 0), (1, 0), (0, 0))) - chances[:, None, 1:] @ z
            roots = np.sqrt(chances * self.prior[rows, None])
            return deviations * roots[..., None], (self.residuals.T[rows, None] @ z)[:, 0]

        return Shares(root, of)


class PartialLikelihood(Likelihood):
    """Cox's. A row's weight is its expected number of events, and its residual the martingale's."""

    noise = 1e-6

    def __init__(self, X: Matrix, loss: Loss, intercept: bool, context: Context) -> None:
        require_memory(40 * X.shape[0] * X.shape[1], "The standard errors of Cox's model", "Use fewer terms.")
        super().__init__(X, loss, False, context)

    def _columns(self) -> FloatArray:
        """Terms x rows, centred in each stratum. The constant, which the model lacks, is 0."""
        weights, strata = self.weights[0], self.loss.y[3].astype(np.intp)
        columns = np.ascontiguousarray(dense_rows(self.by_rows, slice(None), self.centres).T)
        totals, pivots = np.bincount(strata, weights), np.zeros(strata.max() + 1, np.intp)
        pivots[strata[weights > 0]] = np.flatnonzero(weights)
        for column in columns:
            column -= column[pivots][strata]  # exact zeros, if it is constant in the stratum
            column[weights + np.abs(self.residuals[0]) == 0] = 0
            column -= (np.bincount(strata, column * weights) / np.where(totals > 0, totals, 1))[strata]
        return columns

    def _products(self, columns: FloatArray) -> FloatArray:
        products = self._expansion.times_hessian(columns, self.context)
        products[:, self.weights[0] == 0] = 0
        return products

    def information(self) -> tuple[FloatArray, FloatArray]:
        columns = self._columns()
        matrix = cross_product(columns.T, self._products(columns).T)
        return (matrix + matrix.T) / 2, np.einsum("ji,ji,i->j", columns, columns, self.weights[0])

    def information_along(self, directions: FloatArray) -> FloatArray:
        columns = directions.T @ self._columns()
        matrix = cross_product(columns.T, self._products(columns).T)
        return (matrix + matrix.T) / 2

    def shares(self, root: FloatArray) -> Shares:
        """The scores are Lin and Wei's.

        The information is no sum over rows, so the leverages are those of a Poisson regression with the same
        expected counts. Its intercept is a last coordinate.
        """
        columns, weights = root.T @ self._columns(), self.weights[0]
        scores = self._expansion.event_residuals(columns, self.context) - self._products(columns)
        columns *= np.sqrt(weights)
        gram = cross_product(columns.T, columns.T)
        values, vectors = lapack(gram.size, lambda: np.linalg.eigh(gram))
        to_basis, size = vectors / np.sqrt(values), np.sqrt(weights.sum()) or 1.0

        def of(rows: IntArray) -> tuple[FloatArray, FloatArray]:
            basis = np.column_stack([columns.T[rows] @ to_basis, np.sqrt(weights[rows]) / size])
            own = scores.T[rows] @ (to_basis * values)
            return basis[:, None], np.column_stack([own, self.residuals[0, rows] / size])

        return Shares(np.pad(root @ to_basis, ((0, 0), (0, 1))), of)

    def log_likelihood(self, value: float) -> float:
        return -value - self._expansion.least()


def likelihood_of(X: Matrix, loss: Loss, intercept: bool, context: Context) -> Likelihood:
    kind = {"multinomial": Multinomial, "cox": PartialLikelihood}.get(loss.family, Likelihood)
    return kind(X, loss, intercept, context)
