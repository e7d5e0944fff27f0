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


def _mean(answers: Iterator[FloatArray]) -> FloatArray:
    """A forest that has no effect at a row leaves it to the others."""
    total: Any = 0
    count: Any = 0
    for answer in answers:
        total, count = total + np.nan_to_num(answer), count + ~np.isnan(answer)
    return total / np.where(count, count, np.nan)


@stored("distributed.MergedCausalForest")
class MergedCausalForest(CausalForest):
    """The mean of causal forests on independent shares of the rows, none of which it keeps."""

    _forests: Sequence[CausalForest]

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

    def predict(self, X: MatrixLike) -> FloatArray:
        return _mean(forest.predict(self._covariates(X)) for forest in self._each())

    def predict_interval(self, X: MatrixLike, level: float = 0.95) -> FloatArray:
        """The forests' mean limits. They share their bias, so narrower ones would not hold their level."""
        return _mean(forest.predict_interval(self._covariates(X), level) for forest in self._each())

    def shap_values(self, X: MatrixLike, background: MatrixLike | None = None) -> ShapValues:
        parts = [forest.shap_values(*map(self._covariates, (X, background))) for forest in self._each()]
        values = _mean(np.atleast_3d(part.values) for part in parts)
        base = _mean(part.base_values[:1].ravel() for part in parts)
        return ShapValues._of(self, self._read(X), values, base, parts[0].output_names)
