"""Class labels that arrive a batch at a time."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from statblitz._base.typing import FloatArray
from statblitz._input import is_missing, refuse_hidden_gaps


def read_labels(y: Any, n_rows: int) -> Any:
    if y is None:
        raise ValueError("This method requires y to be passed, but the target y is None.")
    refuse_hidden_gaps(y, "y")
    labels = column_or_1d(y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"Inconsistent numbers of samples: X has {n_rows} rows and y has {len(labels)}.")
    if labels.dtype.kind == "f":
        missing = not np.isfinite(labels).all()
    else:
        missing = labels.dtype.kind == "O" and any(map(is_missing, set(labels)))
    if missing:
        raise ValueError("Input y contains NaN, infinity or a missing label. Drop such rows first.")
    return labels


def read_classes(classes: Any) -> Any:
    if not np.size(classes):
        raise ValueError("classes must list the labels, but is empty.")
    return _distinct(read_labels(classes, np.size(classes)))


def _distinct(labels: Any) -> Any:
    distinct = np.fromiter(set(labels), object) if labels.dtype.kind == "O" else np.unique(labels)
    # Twice each, or the check would warn that labels which never repeat look like a regression's.
    check_classification_targets(np.repeat(distinct, 2))
    return np.sort(distinct)


def first_classes(labels: Any, complete: bool) -> Any:
    classes = _distinct(labels)
    if len(classes) >= 2:
        return classes
    if complete:
        raise ValueError(f"y needs two classes, but holds one class only: {classes.tolist()}.")
    if classes.dtype.kind in "biuf" and classes[0] in (0, 1):
        return np.array([0, 1], classes.dtype)
    raise ValueError(
        f"The first batch holds one class only, {classes.tolist()}; pass classes= to partial_fit."
    )


def class_numbers(labels: Any, classes: Any) -> FloatArray:
    if labels.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        numbers = labels == classes[1] if len(classes) == 2 else np.searchsorted(classes[:-1], labels)
        unknown = classes[numbers.astype(np.intp)] != labels
    else:
        places = {label: k for k, label in enumerate(classes.tolist())}
        numbers = np.array([places.get(label, -1) for label in labels.tolist()])
        unknown = numbers < 0
    if unknown.any():
        raise ValueError(
            f"y holds {labels[unknown].tolist()[0]!r}, but the classes are {classes.tolist()}. Name them all "
            "with classes= in the first call of partial_fit, which also takes an iterator."
        )
    return numbers.astype(np.float64)
