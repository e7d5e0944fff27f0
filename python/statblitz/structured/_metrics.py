"""Scores of predicted labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from statblitz._input import as_array
from statblitz.structured._input import as_list


def _aligned(y_true: Any, y_pred: Any) -> Iterator[tuple[list[Any], list[Any]]]:
    """Pairs of label lists. A lone label counts as a sequence of one."""
    truths, predictions = as_list(y_true, "y_true"), as_list(y_pred, "y_pred")
    if len(truths) != len(predictions):
        raise ValueError(f"y_true has {len(truths)} samples, but y_pred has {len(predictions)}.")
    for i, pair in enumerate(zip(truths, predictions, strict=True)):
        truth, prediction = (as_array(np.asanyarray(labels, object), "y").ravel().tolist() for labels in pair)
        if len(truth) != len(prediction):
            raise ValueError(f"y_true[{i}] has {len(truth)} labels, but y_pred[{i}] has {len(prediction)}.")
        yield truth, prediction


def token_accuracy(y_true: Any, y_pred: Any) -> float:
    """The share of all tokens, in two lists of label sequences, whose labels agree.

    Examples
    --------
    >>> from statblitz.structured import token_accuracy
    >>> token_accuracy([["a", "b", "c"], ["a"]], [["a", "b", "b"], ["a"]])
    0.75
    """
    hits = [a == b for pair in _aligned(y_true, y_pred) for a, b in zip(*pair, strict=True)]
    if not hits:
        raise ValueError("There are no tokens to score.")
    return sum(hits) / len(hits)


def _chunks(tags: list[Any], name: str) -> set[tuple[int, int, str]]:
    chunks, start, kind = set(), 0, None
    for position, tag in enumerate([*tags, "O"]):
        if not isinstance(tag, str) or not (
            tag == "O" or tag[:2] in ("B-", "I-", "E-", "S-", "B", "I", "E", "S")
        ):
            raise ValueError(f"{name} has the tag {tag!r}; tags must be O, or begin with B-, I-, E- or S-.")
        if kind is not None and (tag[0] in "BSO" or tag[2:] != kind):
            chunks.add((start, position, kind))
            kind = None
        if kind is None and tag != "O":
            start, kind = position, tag[2:]
        if tag[0] in "ES":
            chunks.add((start, position + 1, tag[2:]))
            kind = None
    return chunks


def chunk_f1(y_true: Any, y_pred: Any) -> float:
    """The F1 score, from 0 to 1, of chunks that are right in both ends and in type.

    Tags are in the IOB or IOBES scheme. As in the CoNLL evaluation, an ``I-`` tag that continues no chunk of
    its type begins one. The score is 0 if there are no chunks.

    Examples
    --------
    >>> from statblitz.structured import chunk_f1
    >>> chunk_f1([["B-NP", "I-NP", "B-VP"]], [["B-NP", "B-NP", "B-VP"]])
    0.4
    """
    shared = total = 0
    for i, (truth, prediction) in enumerate(_aligned(y_true, y_pred)):
        wanted, found = _chunks(truth, f"y_true[{i}]"), _chunks(prediction, f"y_pred[{i}]")
        shared += len(wanted & found)
        total += len(wanted) + len(found)
    return 2 * shared / max(total, 1)
