"""What the linear regressors share: their input, their fitted attributes and prediction."""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from statblitz._base.estimator import Estimator
from statblitz._base.typing import FloatArray, Matrix, MatrixLike
from statblitz._input import (
    Schema,
    TermInput,
    check_features,
    check_numeric_target,
    check_sample_weight,
    count_terms,
    read_fitted,
    require_squarable,
    times_coefs,
    with_a_column,
)
from statblitz._input.arrays import SparseFormat

#: How many entries of X are widened or centred at a time.
BLOCK_ENTRIES = 2**18
MANY_TARGETS = 8
#: The most numbers that a model copies, so that the caller may change X before asking for its table.
LARGEST_COPY = 2**20


@dataclass(frozen=True)
class TrainingData:
    X: Matrix
    targets: FloatArray  # (n_targets, n_samples)
    weights: FloatArray | None
    y_is_vector: bool

    @classmethod
    def check(cls, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None) -> "TrainingData":
        target = require_squarable(check_numeric_target(y, X.shape[0], multi_output=True))
        weights = check_sample_weight(sample_weight, X.shape[0])
        targets = target[None] if target.ndim == 1 else target.T
        # Many targets share products with X, which need no transposed copy.
        targets = np.ascontiguousarray(targets) if len(targets) < MANY_TARGETS else targets
        return cls(with_a_column(X), targets, weights, target.ndim == 1)

    def copy(self) -> "TrainingData":
        weights = None if self.weights is None else self.weights.copy()
        return TrainingData(copy.deepcopy(self.X), self.targets.copy("K"), weights, self.y_is_vector)


def per_target(values: list[Any]) -> Any:
    """The one value if there is one target, else an array."""
    return values[0] if len(values) == 1 else np.array(values)


def wide_product(X: Matrix, coefs: FloatArray, schema: Schema | None = None) -> FloatArray:
    """``X @ coefs`` in float64, without widening all of X at once or expanding the ``schema``'s factors."""
    coefs = coefs.astype(np.float64)
    if schema and schema.references is not None:
        return times_coefs(schema, X, coefs)
    if sp.issparse(X) or X.dtype == np.float64:
        return X @ coefs
    step = max(1, BLOCK_ENTRIES // X.shape[1])
    return np.concatenate(
        [X[start : start + step].astype(np.float64) @ coefs for start in range(0, len(X), step)]
    )


class LinearRegressor(TermInput, RegressorMixin, Estimator):
    """Predicts ``X @ coef_.T + intercept_``."""

    #: Coordinate descent reads a sparse X by columns.
    _sparse_format: ClassVar[SparseFormat] = "csc"
    coef_: FloatArray
    intercept_: Any

    def _training_data(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None) -> TrainingData:
        matrix = check_features(self, X, reset=True, sparse=self._sparse_format, sample_weight=sample_weight)
        return TrainingData.check(matrix, y, sample_weight)

    def _store(self, data: TrainingData, coefs: FloatArray, x_means: FloatArray, y_means: FloatArray) -> None:
        # The intercept stays float64 and answers to the rounded coefficients: it must cancel any offset in X.
        coefs = coefs.astype(data.X.dtype, copy=False)
        intercepts = y_means - np.einsum("tj,j->t", coefs, x_means)
        coefs = coefs[:, : count_terms(self)]
        self.coef_ = coefs[0] if len(coefs) == 1 else coefs
        self.intercept_ = intercepts[0] if data.y_is_vector else intercepts

    def predict(self, X: MatrixLike) -> FloatArray:
        """Predict the response.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            Summed in float64; returned as float32 if both X and ``coef_`` are.
        """
        X, schema = read_fitted(self, X, sparse="either")
        stored = np.asarray(self.coef_)
        return (wide_product(X, stored.T, schema) + self.intercept_).astype(
            np.result_type(X.dtype, stored.dtype), copy=False
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags
