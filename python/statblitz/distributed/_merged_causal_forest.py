"""The causal forest of rows that no one worker could hold. It needs no Dask."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import clone

from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._input import fitted_columns, is_frame
from statblitz._storage import stored
from statblitz._storage.training_data import DataLeftOutError
from statblitz._trees.shap import ShapValues
from statblitz.causal import CausalForest


def _weights(effects: FloatArray, shares: FloatArray) -> FloatArray:
    """The forests, which lie along the first axis, that have no effect at a row leave it to the others."""
    weights = np.where(np.isnan(effects).T, 0, shares).T
    total = weights.sum(axis=0)
    return weights / np.where(total > 0, total, np.nan)


@stored("distributed.MergedCausalForest")
class MergedCausalForest(CausalForest):
    """The mean of causal forests on independent shares of the rows, none of which it keeps."""

    _forests: Sequence[CausalForest]
    #: Each forest's part of their rows' weight.
    _shares: FloatArray

    @property
    def _study(self) -> NoReturn:  # type: ignore[override]
        raise DataLeftOutError(
            "This needs the training rows, which did not fit in one worker. The forest has ate_, predict, "
            "predict_interval and shap_values. For the rest, fit a subgroup or a sample of the rows."
        )

    def __sklearn_clone__(self) -> CausalForest:
        return clone(CausalForest(**self.get_params(deep=False)))

    @functools.wraps(CausalForest.fit)
    def fit(self, *data: Any, **roles: Any) -> Self:
        forest = clone(self).fit(*data, **roles)
        self.__dict__, self.__class__ = vars(forest), type(forest)
        return self

    def _each(self) -> Iterator[CausalForest]:
        return (copy.copy(forest).set_params(n_jobs=self.n_jobs) for forest in self._forests)

    def _covariates(self, X: Any) -> Any:
        """The shares' forests never saw the columns of the outcome and the treatment."""
        return fitted_columns(self, X).native() if is_frame(X) else X

    def _effects(self, X: MatrixLike) -> tuple[FloatArray, FloatArray]:
        effects = np.stack([forest.predict(X) for forest in self._each()])
        return effects, _weights(effects, self._shares)

    def predict(self, X: MatrixLike) -> FloatArray:
        effects, weights = self._effects(self._covariates(X))
        return np.sum(weights * np.nan_to_num(effects), axis=0)

    def predict_interval(self, X: MatrixLike, level: float = 0.95) -> FloatArray:
        X = self._covariates(X)
        effects, weights = (each[..., None] for each in self._effects(X))
        limits = np.stack([forest.predict_interval(X, level) for forest in self._each()])
        reach = np.sqrt(np.sum(np.where(weights == 0, 0, weights * (limits - effects)) ** 2, axis=0))
        return np.sum(weights * np.nan_to_num(effects), axis=0) + reach * [-1, 1]

    def shap_values(self, X: MatrixLike, background: MatrixLike | None = None) -> ShapValues:
        tables = self._covariates(X), self._covariates(background)
        values: Any = 0
        base: Any = 0
        for share, forest in zip(self._shares, self._each(), strict=True):
            own = forest.shap_values(*tables)
            values, base = values + share * np.atleast_3d(own.values), base + share * own.base_values[:1]
        return ShapValues._of(self, self._read(X), values, np.ravel(base), own.output_names)
