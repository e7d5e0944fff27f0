"""The built-in models."""

import math
from dataclasses import KW_ONLY, dataclass
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp

from statblitz._base.parameters import check_bool, check_choice, check_int
from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._geometry.edges import check_edges
from statblitz._input import refuse_hidden_gaps
from statblitz._statblitz import Context
from statblitz._statblitz import structured as native
from statblitz._storage import stored
from statblitz.structured._input import (
    as_list,
    flatten_labels,
    has_names,
    read_rows,
    require_same_count,
    size_of,
    starts_of,
)
from statblitz.structured._parts import NO_LABELS, Batch, LabelModel, PartModel

#: The most entries that the junction tree of one graph may have.
_MAX_ENTRIES = {"auto": 2.0**18, "exact": 2.0**26, "loopy": 0.0}


@stored("structured.MulticlassModel")
@dataclass(frozen=True)
class MulticlassModel(LabelModel):
    """One label for each row. ``X`` is a matrix, or a list of rows of named features.

    The weights are a table of features x labels, flattened. There is no intercept: add a constant feature.

    Parameters
    ----------
    n_labels, cost
        As for `ChainModel`.

    Examples
    --------
    >>> from statblitz.structured import MulticlassModel
    >>> MulticlassModel(n_labels=3).joint_features([1.0, 2.0], 1).tolist()
    [0.0, 1.0, 0.0, 0.0, 2.0, 0.0]
    """

    def _n_pair_tables(self) -> int:
        return 0

    def _rows(self, X: Any, owner: Any, reset: bool) -> tuple[Matrix, IntArray]:
        starts = np.arange(size_of(X, "X") + 1)
        if has_names([X]):
            return read_rows([[row] for row in X], owner, reset)[0], starts
        for row in X if isinstance(X, list) else ():
            refuse_hidden_gaps(row, "X")
        return read_rows([X], owner, reset, "X")[0], starts

    def _labels(self, y: Any, starts: IntArray) -> list[Any]:
        labels = as_list(y, "y")
        require_same_count(len(starts) - 1, len(labels))
        return labels

    def _outputs(self, batch: Batch, codes: IntArray) -> Any:
        return np.asarray(batch.classes)[codes]

    def _probabilities(self, batch: Batch, table: FloatArray) -> Any:
        return table


@stored("structured.ChainModel")
@dataclass(frozen=True)
class ChainModel(LabelModel):
    """A label for each token of a sequence, by Viterbi's algorithm and forward-backward.

    A sequence is a dense or sparse matrix with a row for each token, or a list of tokens that are lists or
    dicts of named features. The weights are a table of features x labels and then one of previous x next
    label, both flattened.

    Parameters
    ----------
    n_labels : int, optional
        States that the labels are the integers below it. By default a learner finds them in ``y``; the
        model's own methods need it.
    cost : dict, array of shape (n_labels,) or (n_labels, n_labels), optional
        The loss is the sum of the tokens' costs, which by default are 1 for a wrong label. A dict or vector
        gives the cost of missing each true label, and a matrix that of each true (row) and predicted label.
        Arrays are in the order of the sorted labels.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.structured import ChainModel
    >>> x = np.array([[2.0], [-0.5], [2.0]])
    >>> ChainModel(n_labels=2).argmax(x, np.array([0, 1, 1, 0, 0, 1.0]))
    [1, 1, 1]
    """


@stored("structured.GraphModel")
@dataclass(frozen=True)
class GraphModel(LabelModel):
    """A label for each node of a graph, with a score for the two labels of each edge.

    A sample is ``(features, edges)`` or ``(features, edges, edge_types)``: the nodes' features as for a
    chain, and an array of pairs of nodes. The weights are a table of features x labels and then one of edge
    type x first node's label x second node's label.

    Parameters
    ----------
    n_labels, cost
        As for `ChainModel`.
    n_edge_types : int, default=1
        Edges of one type share their weights.
    inference : {"auto", "exact", "loopy"}, default="auto"
        "exact" uses a junction tree, and refuses a graph that needs over 2^26 entries. "loopy" uses belief
        propagation, which is **approximate** on a graph with cycles: its argmax need not be the best output,
        and its log partition is Bethe's. "auto" is exact on forests and up to 2^18 entries, and loopy
        beyond. A learner's ``exact_inference_`` tells which held.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.structured import GraphModel
    >>> triangle = np.array([[2.0], [-0.5], [2.0]]), [[0, 1], [1, 2], [0, 2]]
    >>> GraphModel(n_labels=2).marginals(triangle, np.array([0, 1, 1, 0, 0, 1.0])).argmax(axis=1).tolist()
    [1, 1, 1]
    """

    _: KW_ONLY
    n_edge_types: int = 1
    inference: str = "auto"

    def _n_pair_tables(self) -> int:
        return check_int("n_edge_types", self.n_edge_types, 1, 2**24)

    def _read(self, X: Any, y: Any, context: Context, owner: Any = None, reset: bool = False) -> Batch:
        return super()._read(as_list(X, "X"), y, context, owner, reset)

    def _rows(self, X: Any, owner: Any, reset: bool) -> tuple[Matrix, IntArray]:
        for i, graph in enumerate(X):
            if not isinstance(graph, tuple | list) or len(graph) not in (2, 3):
                raise TypeError(f"X[{i}] must be (features, edges) or (features, edges, edge_types).")
        return read_rows([graph[0] for graph in X], owner, reset)

    def _typed_edges(self, graph: Any, n_nodes: int) -> IntArray:
        edges = check_edges(graph[1], n_nodes)
        types = np.asarray(graph[2]) if len(graph) == 3 and len(edges) else np.zeros(len(edges), int)
        if (
            types.shape != (len(edges),)
            or types.dtype.kind not in "iu"
            or np.any((types < 0) | (types >= self.n_edge_types))
        ):
            raise ValueError(f"Each edge needs an integer type below n_edge_types={self.n_edge_types}.")
        return np.column_stack([edges, types]).astype(np.int32, order="C")

    def _core(self, samples: native.Samples, X: Any, starts: IntArray, context: Context) -> native.PartModel:
        inference = check_choice("inference", self.inference, _MAX_ENTRIES)
        edges = []
        for i, graph in enumerate(X):
            try:
                edges.append(self._typed_edges(graph, starts[i + 1] - starts[i]))
            except ValueError as error:
                raise ValueError(f"In X[{i}]: {error}") from None
        return native.graph(
            samples,
            np.concatenate([np.empty((0, 3), np.int32), *edges]),
            starts_of([len(own) for own in edges]),
            self._n_pair_tables(),
            _MAX_ENTRIES[inference],
            inference == "exact",
            context,
        )


@stored("structured.TreeModel")
@dataclass(frozen=True)
class TreeModel(PartModel):
    """A head for each word of a sentence, such that the arcs form a tree; they may cross.

    Words are numbered from 1, and the root is 0. An output lists each word's head, and ``x[d - 1][h]`` holds
    the features of the arc from ``h`` to ``d``. So a sentence of n words is an array of shape
    (n, n + 1, n_features), n lists of n + 1 lists or dicts of named features, or a sparse matrix of those
    n (n + 1) rows. Arcs from a word to itself are ignored. There is a weight for each feature, and the loss
    counts wrong heads. The argmax takes O(n^2) time, and the marginals, of shape (n, n + 1), take O(n^3).

    Parameters
    ----------
    single_root : bool, default=True
        Whether exactly one word is attached to the root.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.structured import TreeModel
    >>> x = np.array([[1.0, 0, 5, 0], [2, 4, 0, 0], [0, 1, 3, 0]])[:, :, None]
    >>> TreeModel().argmax(x, np.ones(1))
    [2, 0, 2]
    """

    single_root: bool = True

    def _read(self, X: Any, y: Any, context: Context, owner: Any = None, reset: bool = False) -> Batch:
        arcs = [_arcs_of(sentence, f"X[{i}]") for i, sentence in enumerate(as_list(X, "X"))]
        rows, row_starts = read_rows(arcs, owner, reset)
        sizes = np.sqrt(np.diff(row_starts)).astype(np.int64)
        truth: IntArray = NO_LABELS
        if y is not None and sizes.any():
            heads = np.array(flatten_labels(y, sizes))
            if heads.ndim != 1 or heads.dtype.kind not in "iu":
                raise TypeError(
                    "y must give each word's head as an integer: 0 for the root, or a word from 1."
                )
            truth = np.clip(heads.astype(np.int64), -1, 2**31 - 1).astype(np.int32)
        starts = starts_of(sizes)
        samples = native.Samples(rows, row_starts, starts, truth, None, 1)
        return Batch(
            native.tree(samples, check_bool("single_root", self.single_root)), rows, starts, truth, None
        )

    def _probabilities(self, batch: Batch, table: FloatArray) -> Any:
        sizes = np.diff(batch.token_starts)
        parts = np.split(table, np.cumsum(sizes * (sizes + 1)))[:-1]
        return [part.reshape(n, n + 1) for part, n in zip(parts, sizes, strict=True)]


def _arcs_of(sentence: Any, name: str) -> Any:
    n = size_of(sentence, name)
    if sp.issparse(sentence):
        if n == math.isqrt(n) * (math.isqrt(n) + 1):
            return sentence
    elif isinstance(sentence, np.ndarray) and sentence.dtype != object:
        if sentence.ndim == 3 and sentence.shape[1] == n + 1:
            return sentence.reshape(n * (n + 1), sentence.shape[2])
    elif all(size_of(word, f"Each word of {name}") == n + 1 for word in sentence):
        return list(chain.from_iterable(sentence))
    raise ValueError(f"{name} must hold, for each of its n words, the features of n + 1 arcs.")
