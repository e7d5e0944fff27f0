"""What the built-in models share: their samples are rows of features, and the core does their inference."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statblitz._base.parameters import check_float, check_int
from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._input import as_float64, check_vector
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import structured as native
from statblitz.structured._custom import StructuredModel, aligned_outputs
from statblitz.structured._input import as_list, encode_labels, find_classes, flatten_labels, read_rows

NO_LABELS = np.empty(0, np.int32)


@dataclass(frozen=True)
class Batch:
    """Samples as the core holds them."""

    core: native.PartModel
    rows: Matrix
    token_starts: IntArray
    truth: IntArray
    classes: NDArray[Any] | None

    def squares(self) -> FloatArray:
        """The sum of each feature's squares."""
        with np.errstate(over="ignore"):
            sums = np.bincount(self.rows.indices, self.rows.data**2, self.rows.shape[1])
            if not np.isfinite(sums.sum()):
                raise ValueError("The squares of the features overflow; scale them down.")
        return np.asarray(sums, np.float64)

    def split(self, values: Any) -> list[Any]:
        return [values[first:end] for first, end in pairwise(self.token_starts.tolist())]


class PartModel(StructuredModel):
    @abstractmethod
    def _read(self, X: Any, y: Any, context: Context, owner: Any = None, reset: bool = False) -> Batch:
        """``y`` may be None. ``owner`` is a learner, whose columns and classes are used unless ``reset``."""

    def _outputs(self, batch: Batch, codes: IntArray) -> Any:
        return batch.split((codes if batch.classes is None else batch.classes[codes]).tolist())

    def _probabilities(self, batch: Batch, table: FloatArray) -> Any:
        return batch.split(table)

    def _decode(self, x: Any, y: Any, weights: FloatArray, scale: float) -> Any:
        with native_context() as context:
            batch = self._read([x], y, context)
            codes = batch.core.predict(check_vector(weights, "weights"), scale, context)
        return self._outputs(batch, codes)[0]

    def joint_features(self, x: Any, y: Any) -> FloatArray:
        with native_context() as context:
            return self._read([x], [y], context).core.joint_features()

    def argmax(self, x: Any, weights: FloatArray) -> Any:
        return self._decode(x, None, weights, 0.0)

    def loss_augmented_argmax(self, x: Any, y: Any, weights: FloatArray, scale: float = 1.0) -> Any:
        return self._decode(x, [y], weights, check_float("scale", scale))

    def log_partition(self, x: Any, weights: FloatArray) -> tuple[float, FloatArray]:
        # The log loss of any output differs from it by that output's score.
        weights = check_vector(weights, "weights")
        with native_context() as context:
            core = self._read([x], [self.argmax(x, weights)], context).core
            found = core.log_loss(weights, context)
        features = core.joint_features()
        return found.loss + float(features @ weights), found.gradient + features

    def marginals(self, x: Any, weights: FloatArray) -> FloatArray:
        with native_context() as context:
            batch = self._read([x], None, context)
            table = batch.core.marginals(check_vector(weights, "weights"), context)
        return self._probabilities(batch, table)[0]


@dataclass(frozen=True)
class LabelModel(PartModel):
    """A model that gives each token one of a fixed set of labels."""

    n_labels: int | None = None
    cost: Any = None

    def _classes(self) -> NDArray[Any]:
        if self.n_labels is None:
            raise ValueError(f"Give {type(self).__name__} its n_labels to use it without a learner.")
        return np.arange(check_int("n_labels", self.n_labels, 1, 2**24))

    def _cost_matrix(self, classes: NDArray[Any]) -> FloatArray | None:
        if self.cost is None:
            return None
        cost, k = self.cost, len(classes)
        if isinstance(cost, Mapping):
            if unknown := set(cost) - set(classes.tolist()):
                raise ValueError(f"cost names labels that y does not have: {sorted(unknown, key=str)}.")
            cost = [cost.get(label, 1.0) for label in classes.tolist()]
        matrix = as_float64(cost, "cost")
        if matrix.shape == (k,):
            matrix = np.where(np.eye(k, dtype=bool), 0.0, matrix[:, None])
        if (
            matrix.shape != (k, k)
            or not np.all(np.isfinite(matrix) & (matrix >= 0))
            or matrix.diagonal().any()
        ):
            raise ValueError(
                f"cost must be a dict, {k} numbers, or a {k} x {k} matrix with a zero diagonal, "
                "and all finite and not negative."
            )
        return matrix

    def loss(self, y: Any, prediction: Any) -> float:
        if self.cost is None:
            return super().loss(y, prediction)
        classes = self._classes()
        truth, guess = (
            encode_labels(labels.ravel().tolist(), classes, np.zeros(1, np.int64))
            for labels in aligned_outputs(y, prediction)
        )
        return float(np.asarray(self._cost_matrix(classes))[truth, guess].sum())

    def _n_pair_tables(self) -> int:
        return 1

    def _rows(self, X: Any, owner: Any, reset: bool) -> tuple[Matrix, IntArray]:
        return read_rows(as_list(X, "X"), owner, reset)

    def _labels(self, y: Any, starts: IntArray) -> list[Any]:
        return flatten_labels(y, np.diff(starts))

    def _core(self, samples: native.Samples, X: Any, starts: IntArray, context: Context) -> native.PartModel:
        return native.chain(samples, self._n_pair_tables() > 0)

    def _read(self, X: Any, y: Any, context: Context, owner: Any = None, reset: bool = False) -> Batch:
        rows, starts = self._rows(X, owner, reset)
        labels = [] if y is None else self._labels(y, starts)
        if owner is None or self.n_labels is not None:
            classes = self._classes()
        else:
            classes = find_classes(labels) if reset else owner.classes_
        k = len(classes)
        require_memory(
            8.0 * k * (sum(rows.shape) + 64 * k * self._n_pair_tables()),
            f"A model of {k:,} labels and {rows.shape[1]:,} features on {rows.shape[0]:,} tokens",
            "Use fewer labels, or fewer samples at a time.",
        )
        truth = NO_LABELS if y is None else encode_labels(labels, classes, starts)
        samples = native.Samples(rows, starts, starts, truth, self._cost_matrix(classes), k)
        return Batch(self._core(samples, X, starts, context), rows, starts, truth, classes)
