"""What the learners share."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import Estimator
from statblitz._base.parameters import ParameterTypeError, progress_label
from statblitz._base.typing import FloatArray
from statblitz._runtime.context import native_context, thread_count
from statblitz._statblitz import Context
from statblitz._statblitz import structured as native
from statblitz.structured._custom import PythonProblem, StructuredModel
from statblitz.structured._input import as_list, require_same_count
from statblitz.structured._metrics import token_accuracy
from statblitz.structured._models import ChainModel, GraphModel, MulticlassModel, TreeModel
from statblitz.structured._parts import Batch, LabelModel


def is_built_in(model: StructuredModel) -> bool:
    """A subclass may override anything, so it is called as Python."""
    return type(model) in (ChainModel, GraphModel, MulticlassModel, TreeModel)


class Learner(Estimator, ABC):
    model: StructuredModel | None
    model_: Any
    coef_: FloatArray
    n_jobs: int | None
    verbose: bool

    @abstractmethod
    def _train(self, core: native.Model, batch: Batch | None, context: Context, **options: Any) -> None:
        """Sets ``coef_`` and the learner's own attributes. ``batch`` is None for a Python model."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.target_tags.required = True
        return tags

    @contextmanager
    def _problem(self, X: Any, y: Any, reset: bool) -> Iterator[tuple[native.Model, Batch | None, Context]]:
        if y is None:
            raise ValueError("This method requires y to be passed, but the target y is None.")
        n_threads = thread_count(self.n_jobs)
        progress = progress_label(self.verbose, type(self).__name__) if reset else None
        with native_context(n_threads if is_built_in(self.model_) else 1, progress=progress) as context:
            if is_built_in(self.model_):
                batch = self.model_._read(X, y, context, self, reset)
                yield batch.core, batch, context
            else:
                X, y = as_list(X, "X"), as_list(y, "y")
                require_same_count(len(X), len(y))
                if not X:
                    raise ValueError("X has no samples.")
                problem = PythonProblem(self.model_, X, y)
                yield native.PythonModel(problem, len(X), problem.n_weights), None, context

    def _fit(self, X: Any, y: Any, **options: Any) -> Self:
        if not isinstance(self.model, StructuredModel | None):
            raise ParameterTypeError(
                f"model must be a StructuredModel such as ChainModel(), got {self.model!r}."
            )
        with self._unchanged_on_failure():
            for stale in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, stale)
            self.model_ = ChainModel() if self.model is None else copy.deepcopy(self.model)
            with self._problem(X, y, reset=True) as (core, batch, context):
                if batch is not None:
                    self.exact_inference_ = batch.core.exact
                    if batch.classes is not None:
                        self.classes_ = batch.classes
                self._train(core, batch, context, **options)
            if not np.isfinite(self.coef_).all():
                raise ValueError("The weights overflow; scale the features down.")
        return self

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from a list of inputs, in the form that the model describes, and a list of their outputs."""
        return self._fit(X, y)

    def predict(self, X: Any) -> Any:
        """The best output for each sample: a list of lists of labels, or an array for `MulticlassModel`."""
        check_is_fitted(self)
        if not is_built_in(self.model_):
            return [self.model_.argmax(x, self.coef_) for x in as_list(X, "X")]
        with native_context(self.n_jobs) as context:
            batch = self.model_._read(X, None, context, self)
            return self.model_._outputs(batch, batch.core.predict(self.coef_, 0.0, context))

    def score(self, X: Any, y: Any) -> float:
        """The share of tokens whose label is right."""
        return token_accuracy(y, self.predict(X))

    def _label_tables(self) -> list[FloatArray]:
        check_is_fitted(self)
        if not (isinstance(self.model_, LabelModel) and is_built_in(self.model_)):
            raise AttributeError(f"A {type(self.model_).__name__} has no tables of labels; use coef_.")
        return np.split(self.coef_.reshape(-1, len(self.classes_)), [self.n_features_in_])

    @property
    def state_coef_(self) -> FloatArray:
        """The part of ``coef_`` for features x labels."""
        return self._label_tables()[0]

    @property
    def transition_coef_(self) -> FloatArray:
        """The part of ``coef_`` for previous x next label, or on graphs for edge type x label x label."""
        table = self._label_tables()[1]
        return table if isinstance(self.model_, ChainModel) else table.reshape(-1, *[table.shape[1]] * 2)
