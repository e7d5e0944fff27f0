"""Reads lists of samples into one sparse matrix of features and one vector of label codes."""

from collections.abc import Iterable, Mapping, Set
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from statblitz._base.typing import IntArray, Matrix
from statblitz._input import (
    as_table,
    check_column_count,
    check_column_names,
    check_matrix,
    is_frame,
    refuse_hidden_gaps,
)
from statblitz._statblitz import structured as native


def _is_list(items: Any) -> bool:
    return np.iterable(items) and not isinstance(items, str | bytes | Mapping | Set)


def size_of(items: Any, name: str) -> int:
    if sp.issparse(items):
        return int(items.shape[0])
    if not _is_list(items) or not hasattr(items, "__len__"):
        raise TypeError(f"{name} must be a list or an array, not {type(items).__name__}.")
    refuse_hidden_gaps(items, name)
    return len(items)


def as_list(samples: Any, name: str) -> list[Any]:
    if not _is_list(samples) or sp.issparse(samples) or hasattr(samples, "columns"):
        raise TypeError(f"{name} must be a list with one item for each sample, not {type(samples).__name__}.")
    refuse_hidden_gaps(samples, name)
    return list(samples)


def starts_of(sizes: Any) -> IntArray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def require_same_count(n_inputs: int, n_outputs: int) -> None:
    if n_inputs != n_outputs:
        raise ValueError(f"X has {n_inputs} samples, but y has {n_outputs}.")


def has_names(samples: Iterable[Any]) -> bool | None:
    """Whether the first feature is given by name; None if there is none."""
    for sample in samples:
        if sp.issparse(sample) or hasattr(sample, "columns"):
            return False
        for token in sample:
            if isinstance(token, str | bytes | Mapping | Set):
                return True
            if not np.iterable(token) or sp.issparse(token):
                return False
            for feature in token:
                return isinstance(feature, str | bytes)
    return None


def _stack(samples: dict[str, Any]) -> Matrix:
    """The rows of non-empty samples, which are keyed by their names in errors."""
    parts = list(samples.values())
    if (
        all(type(part) is np.ndarray and part.ndim == 2 and part.dtype.kind in "biuf" for part in parts)
        and len({part.shape[1] for part in parts}) == 1
    ):
        rows = sp.csr_matrix(np.concatenate(parts, dtype=np.float64))
        if np.isfinite(rows.data).all():
            return rows
    parts = []
    for name, sample in samples.items():
        if isinstance(sample, list) and all(map(sp.issparse, sample)):
            sample = sp.vstack(sample)
        if getattr(sample, "ndim", 2) != 2:
            raise ValueError(
                f"{name} must have a row of features for each token, got the shape {sample.shape}."
            )
        parts.append(sp.csr_matrix(check_matrix(sample, name, sparse="csr"), dtype=np.float64))
        if parts[-1].shape[1] != parts[0].shape[1]:
            raise ValueError(
                f"{name} has {parts[-1].shape[1]} features, but those before it have {parts[0].shape[1]}."
            )
    return sp.vstack(parts, format="csr")


def read_rows(samples: list[Any], owner: Any, reset: bool, name: str = "X[{}]") -> tuple[Matrix, IntArray]:
    """The rows of all samples as a CSR matrix, and where each sample starts.

    ``owner`` is the learner whose columns are recorded if ``reset``, and otherwise used; or None.
    """
    sizes = [size_of(sample, name.format(i)) for i, sample in enumerate(samples)]
    filled = {name.format(i): sample for i, sample in enumerate(samples) if sizes[i]}
    named, starts = has_names(filled.values()), starts_of(sizes)
    if owner is None:
        if named:
            raise TypeError(
                "A model's own methods take numeric features; only a learner knows feature names."
            )
        return _stack(filled) if filled else sp.csr_matrix((0, np.shape(samples[0])[-1])), starts
    if reset:
        if not filled:
            raise ValueError("X has no tokens to learn from.")
        owner.vocabulary_ = None if named is False else {}
    elif named is not None and named != (owner.vocabulary_ is not None):
        given, fitted = ("named", "numeric") if named else ("numeric", "named")
        raise TypeError(f"X has {given} features, but the model was fitted to {fitted} ones.")
    if owner.vocabulary_ is not None:
        arrays = native.read_tokens(
            [sample if size else () for sample, size in zip(samples, sizes, strict=True)],
            owner.vocabulary_,
            reset,
        )
        rows = sp.csr_matrix(arrays, shape=(starts[-1], len(owner.vocabulary_)))
    else:
        for i, sample in enumerate(filled.values()):
            if i == 0 or hasattr(sample, "columns"):
                check_column_names(
                    owner, as_table(sample).names if is_frame(sample) else None, reset=reset and i == 0
                )
        rows = _stack(filled) if filled else sp.csr_matrix((0, owner.n_features_in_))
    check_column_count(owner, rows.shape[1], reset=reset)
    return rows, starts


def flatten_labels(y: Any, sizes: IntArray) -> list[Any]:
    outputs = as_list(y, "y")
    require_same_count(len(sizes), len(outputs))
    for i, (labels, size) in enumerate(zip(outputs, sizes.tolist(), strict=True)):
        if size_of(labels, f"y[{i}]") != size:
            raise ValueError(f"X[{i}] has {size} tokens, but y[{i}] has {len(labels)} labels.")
    return list(
        chain.from_iterable(
            labels.tolist() if isinstance(labels, np.ndarray) else labels for labels in outputs
        )
    )


def find_classes(labels: list[Any]) -> NDArray[Any]:
    try:
        classes = np.array(sorted(set(labels)))
    except TypeError as error:
        raise TypeError("The labels must be all strings or all integers, one for each token.") from error
    whole = classes.dtype.kind == "f" and np.all(np.isfinite(classes) & (classes == np.round(classes)))
    if classes.ndim != 1 or not (whole or classes.dtype.kind in "biuUS"):
        raise ValueError("The labels must be strings or integers, and none may be missing.")
    return classes


def encode_labels(labels: list[Any], classes: NDArray[Any], starts: IntArray) -> IntArray:
    codes = {label: code for code, label in enumerate(classes.tolist())}
    try:
        encoded = np.array([codes.get(label, -1) for label in labels], np.int32)
    except TypeError as error:
        raise TypeError("y must hold one string or integer for each token.") from error
    if (unknown := np.flatnonzero(encoded < 0)).size:
        sample = np.searchsorted(starts, unknown[0], "right") - 1
        raise ValueError(f"y[{sample}] has the label {labels[unknown[0]]!r}, which the model does not have.")
    return encoded
