"""A path's coefficients on the columns that it ever uses, and their scores."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from statblitz._base.linear import BLOCK_ENTRIES
from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._numerics.penalized import dense_coefs
from statblitz._statblitz.penalized import Path


def _gather(X: FloatArray, rows: IntArray, columns: IntArray) -> FloatArray:
    """``X[rows][:, columns]``, read in the order of its memory."""
    return X.T[np.ix_(columns, rows)].T if X.flags.f_contiguous else X[np.ix_(rows, columns)]


class Solutions(NamedTuple):
    columns: IntArray
    means: FloatArray
    #: Alphas x outputs x columns.
    coefs: FloatArray
    #: Alphas x outputs, for the centred columns.
    intercepts: FloatArray

    @classmethod
    def of(cls, path: Path, x_means: FloatArray) -> "Solutions":
        if path.intercepts.size == 1:
            return cls(path.columns, x_means[path.columns], path.values[None, None], path.intercepts)
        outputs, columns = np.divmod(path.columns, len(x_means))
        used = np.flatnonzero(is_used := np.bincount(columns, minlength=len(x_means)) > 0)
        places, shape = outputs * len(used) + (np.cumsum(is_used) - 1)[columns], path.intercepts.shape
        coefs = dense_coefs(path, shape[1] * len(used), columns=places).reshape(*shape, len(used))
        return cls(used, x_means[used], coefs, path.intercepts)

    def take(self, alphas: slice) -> "Solutions":
        return self._replace(coefs=self.coefs[alphas], intercepts=self.intercepts[alphas])

    def towards(self, other: "Solutions", share: float) -> "Solutions":
        """``other`` has the same columns."""
        pairs = (self.coefs, other.coefs), (self.intercepts, other.intercepts)
        coefs, intercepts = ((1 - share) * own + share * theirs for own, theirs in pairs)
        return self._replace(coefs=coefs, intercepts=intercepts)

    def in_full(self, n_columns: int, dtype: Any = np.float64) -> tuple[FloatArray, FloatArray]:
        """All columns' coefficients, and uncentred intercepts that answer to their rounding."""
        coefs = np.zeros((*self.intercepts.shape, n_columns), dtype)
        coefs[..., self.columns] = rounded = self.coefs.astype(dtype, copy=False)
        return coefs, self.intercepts - rounded @ self.means

    def scores(self, X: Matrix, rows: IntArray) -> Iterator[FloatArray]:
        """Alphas x outputs x rows, for some alphas at a time."""
        n_outputs, width = self.coefs.shape[1:]
        part = X[:, self.columns][rows].tocsr() if sp.issparse(X) else None
        count = max(1, 32 * BLOCK_ENTRIES // (n_outputs * len(rows)))
        for first in range(0, len(self.coefs), count):
            intercepts = self.intercepts[first : first + count].reshape(-1, 1)
            coefs = self.coefs[first : first + count].reshape(len(intercepts), width)
            if part is not None:
                scores = np.ascontiguousarray((part @ coefs.T - coefs @ self.means).T)
            else:
                scores, step = np.empty((len(coefs), len(rows))), max(16, BLOCK_ENTRIES // max(1, width))
                for start in range(0, len(rows), step):
                    block = _gather(X, rows[start : start + step], self.columns) - self.means
                    scores[:, start : start + step] = coefs @ block.T
            scores += intercepts
            yield scores.reshape(-1, n_outputs, len(rows))
