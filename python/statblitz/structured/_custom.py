"""The interface of a model, and its adapter for the core's learners."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from statblitz._base.typing import FloatArray
from statblitz._input import as_array


def aligned_outputs(y: Any, prediction: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    truth, guess = as_array(y, "y"), as_array(prediction, "prediction")
    if truth.shape != guess.shape:
        raise ValueError(f"y has shape {truth.shape}, but prediction has {guess.shape}.")
    return truth, guess


class StructuredModel(ABC):
    """What a learner needs to know about a kind of output. Subclass it to train your own model.

    The score of an output ``y`` for an input ``x`` is ``weights @ joint_features(x, y)``; both may be any
    objects. Every learner needs `joint_features` and `argmax`. The SVM and the direct and ramp updates also
    need `loss_augmented_argmax`, and the CRF `log_partition`. A Python model is trained on one thread.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.structured import StructuredModel, StructuredPerceptron
    >>> class PickOne(StructuredModel):
    ...     def joint_features(self, x, y):
    ...         return x[y]
    ...     def argmax(self, x, weights):
    ...         return int(np.argmax(x @ weights))
    >>> X = [np.array([[1.0, 0], [0, 1]]), np.array([[0.0, 2], [3, 1], [1, 0]])]
    >>> StructuredPerceptron(PickOne(), random_state=0).fit(X, [1, 0]).predict(X)
    [1, 0]
    """

    @abstractmethod
    def joint_features(self, x: Any, y: Any) -> Any:
        """A dense or sparse vector, of one length for all inputs and outputs."""

    @abstractmethod
    def argmax(self, x: Any, weights: FloatArray) -> Any:
        """The output with the greatest score."""

    def loss(self, y: Any, prediction: Any) -> float:
        """The cost of a prediction, which is 0 for the truth ``y``. By default it counts wrong entries."""
        truth, guess = aligned_outputs(y, prediction)
        return float(np.count_nonzero(truth != guess))

    def loss_augmented_argmax(self, x: Any, y: Any, weights: FloatArray, scale: float = 1.0) -> Any:
        """The output with the greatest score + ``scale`` * loss. The scale may be negative."""
        raise NotImplementedError(f"This learner needs {type(self).__name__}.loss_augmented_argmax.")

    def log_partition(self, x: Any, weights: FloatArray) -> tuple[float, Any]:
        """The log of all outputs' summed exp(score), and its gradient, the expected joint features."""
        raise NotImplementedError(f"A CRF needs {type(self).__name__}.log_partition.")

    def marginals(self, x: Any, weights: FloatArray) -> Any:
        """The probabilities of the output's parts, when an output's is proportional to exp(score)."""
        raise NotImplementedError(f"predict_marginals needs {type(self).__name__}.marginals.")


def _dense(vector: Any) -> FloatArray:
    return np.array(vector.toarray() if sp.issparse(vector) else vector, np.float64).ravel()


class PythonProblem:
    """A Python model with its samples, as the core calls it."""

    def __init__(self, model: StructuredModel, X: list[Any], y: list[Any]) -> None:
        self.model, self.X, self.y = model, X, y
        self.n_weights = len(_dense(model.joint_features(X[0], y[0])))

    def _checked(self, vector: Any, method: str, i: int) -> FloatArray:
        values = _dense(vector)
        if len(values) != self.n_weights or not np.isfinite(values).all():
            raise ValueError(f"For X[{i}], {method} must give a finite vector of length {self.n_weights}.")
        return values

    def features(self, i: int, output: Any) -> FloatArray:
        return self._checked(self.model.joint_features(self.X[i], output), "joint_features", i)

    def decode(self, i: int, weights: FloatArray, scale: float) -> tuple[float, FloatArray]:
        x, y = self.X[i], self.y[i]
        best = (
            self.model.loss_augmented_argmax(x, y, weights, scale) if scale else self.model.argmax(x, weights)
        )
        if not 0 <= (loss := float(self.model.loss(y, best))) < np.inf:
            raise ValueError(f"For X[{i}], the model's loss must be finite and not negative, got {loss}.")
        return loss, self.features(i, y) - self.features(i, best)

    def log_loss(self, weights: FloatArray) -> tuple[float, FloatArray]:
        total, gradient = 0.0, np.zeros(self.n_weights)
        for i, (x, y) in enumerate(zip(self.X, self.y, strict=True)):
            log_partition, expected = self.model.log_partition(x, weights)
            observed = self.features(i, y)
            total += log_partition - float(observed @ weights)
            gradient += self._checked(expected, "log_partition", i) - observed
        return total, gradient
