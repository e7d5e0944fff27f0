"""Splits input into batches, and lets one batch be learnt while the next is read."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

import scipy.sparse as sp

from statblitz._input import Table, is_frame, require_same_order, split_roles
from statblitz._runtime.context import native_context, thread_count
from statblitz._statblitz import Context
from statblitz.hashing._columns import documents_as_table
from statblitz.hashing._design import model_table


def is_stream(X: Any) -> bool:
    """An iterator, an Arrow reader, or a list of frames."""
    if isinstance(X, list | tuple):
        return bool(X) and is_frame(X[0][0] if isinstance(X[0], tuple) and X[0] else X[0])
    return isinstance(X, Iterator) or hasattr(type(X), "read_next_batch")


def split_batch(has_text: bool, X: Any, y: Any, sample_weight: Any) -> tuple[Table, Any, Any]:
    """The features, the target and the weights; a string names a column of X, which is then no feature."""
    roles = {"y": y, "sample_weight": sample_weight}
    require_same_order({"X": X, **roles})
    table, given = split_roles(documents_as_table(X) if has_text else X, roles)
    return model_table(table), given["y"], given["sample_weight"]


def labelled_batches(
    has_text: bool, batches: Any, y: Any, sample_weight: Any
) -> Iterator[tuple[Table, Any, Any]]:
    if not all(value is None or isinstance(value, str) for value in (y, sample_weight)):
        raise ValueError(
            "With an iterator of batches, y and sample_weight must be names of columns. "
            "Or yield (X, y) or (X, y, sample_weight) tuples."
        )
    for batch in batches:
        parts = batch if isinstance(batch, tuple) else (batch,)
        if not 1 <= len(parts) <= 3 or (len(parts) == 1) == (y is None):
            raise ValueError(
                "Either y names the target column of each batch, or each batch is an (X, y) tuple."
            )
        if parts[0].shape[0] if sp.issparse(parts[0]) else len(parts[0]):
            yield split_batch(has_text, *parts, *(y, sample_weight)[len(parts) - 1 :])
        del batch, parts  # before the next one is read


class Learner:
    """Runs jobs in order, each on a second thread while the caller prepares the next.

    The caller's iterator stays on the caller's thread. Ctrl-C stops the running job; after any other
    error it finishes, so the model holds whole batches.
    """

    def __init__(self, overlap: bool) -> None:
        self._executor = ThreadPoolExecutor(1) if overlap and thread_count(None) > 1 else None
        self._running: Future[None] | None = None
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        return self

    def submit(self, job: Callable[[Context], None]) -> None:
        if self._executor is None:
            with native_context() as context:
                job(context)
        else:
            self._wait()
            self._running = self._executor.submit(lambda: job(Context(1, self._poll)))

    def _poll(self, done: int, total: int) -> None:
        if self._stopped.is_set():
            raise KeyboardInterrupt

    def _wait(self) -> None:
        if self._running is not None:
            self._running.result()

    def __exit__(self, kind: Any, *details: object) -> None:
        try:
            if kind is not KeyboardInterrupt:
                self._wait()
        finally:
            self._stopped.set()
            if self._executor is not None:
                self._executor.shutdown()
