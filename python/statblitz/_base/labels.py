"""Class labels, and the weights of classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import column_or_1d

from statblitz._base.parameters import check_float
from statblitz._base.typing import FloatArray, IntArray
from statblitz._input import check_labels, check_sample_weight


@dataclass(frozen=True)
class Labels:
    classes: NDArray[Any]
    codes: IntArray  # each row's position in `classes`
    sample_weights: FloatArray | None

    @classmethod
    def check(cls, y: Any, n_samples: int, sample_weight: ArrayLike | None) -> "Labels":
        is_plain = type(y) is np.ndarray and y.dtype.kind in "biu" and y.shape == (n_samples,)
        if not is_plain:
            y = check_labels(y, n_samples)
            y = y[:, 0] if y.shape[1] == 1 else column_or_1d(y)
        weights = check_sample_weight(sample_weight, n_samples)
        if y.dtype == np.intp and 0 <= y.min() <= y.max() < 1024:  # counting beats sorting
            is_present = np.bincount(y) > 0
            return cls(np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[y], weights)
        classes = np.unique(y)
        return cls(classes, np.searchsorted(classes, y), weights)

    def totals(self, weights: FloatArray | None) -> FloatArray:
        return np.bincount(self.codes, weights, len(self.classes)).astype(np.float64)

    def class_factors(self, class_weight: Any, weights: FloatArray | None) -> FloatArray:
        if class_weight is None:
            return np.ones(len(self.classes))
        if isinstance(class_weight, dict):
            known = self.classes.tolist()
            if (unknown := set(class_weight) - set(known)) and set(known) - set(class_weight):
                raise ValueError(f"class_weight names {list(unknown)}, but the classes are {known}.")
            return np.array([check_float("class_weight", class_weight.get(label, 1), 0) for label in known])
        if not (isinstance(class_weight, str) and class_weight == "balanced"):
            raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {class_weight!r}.")
        totals = self.totals(weights)
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)

    def weigh(self, class_weight: Any, weights: FloatArray | None) -> FloatArray:
        """``weights`` times the class weights. At least two classes must keep some."""
        if class_weight is None and weights is None and len(self.classes) > 1:
            return np.ones(len(self.codes))
        combined = self.class_factors(class_weight, weights)[self.codes] * (1 if weights is None else weights)
        if len(present := self.classes[self.totals(combined) > 0]) < 2:
            raise ValueError(
                f"The training rows must give weight to at least 2 classes, "
                f"but there is {len(present)} class: {present.tolist()}."
            )
        return combined
