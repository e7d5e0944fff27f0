"""What the learners on a graph share."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_consistent_length, column_or_1d

from statblitz._base.estimator import Estimator
from statblitz._base.parameters import check_choice, check_float, check_int
from statblitz._base.typing import BoolArray, FloatArray, IntArray, Matrix, MatrixLike
from statblitz._base.warnings import warn
from statblitz._geometry.arrays import read_rows
from statblitz._geometry.graph import Similarity, component_labels, degrees_of, is_pairwise, without_loops
from statblitz._input import refuse_hidden_gaps
from statblitz.semi_supervised._solver import Solver

_KERNELS = ("knn", "mutual_neighbors", "self_tuning", "radius", "rbf", "precomputed")
#: Keeps a system definite where rounding has cut a group of rows off from the labels.
GROUNDING = 1e-14


class Graph(NamedTuple):
    weights: Matrix
    degrees: FloatArray
    components: IntArray

    def reached_from(self, is_labelled: BoolArray) -> BoolArray:
        return np.bincount(self.components, is_labelled)[self.components] > 0


class GraphLearner(Estimator):
    """Builds a graph of the rows, and then extends values from the labelled rows to the rest."""

    _needs_one_unit = True

    _GRAPH_PARAMETERS = ("kernel", "n_neighbors", "radius", "gamma")
    kernel: Any
    n_neighbors: int
    radius: float
    gamma: float
    tol: float
    max_iter: int
    n_jobs: int | None
    unreached_: BoolArray

    def _read_target(self, y: ArrayLike | None, n: int) -> tuple[FloatArray, BoolArray]:
        """A column for each class or response, 0 in unlabelled rows; and which rows are labelled."""
        raise NotImplementedError

    def _extend(
        self, graph: Graph, targets: FloatArray, is_labelled: BoolArray, solver: Solver
    ) -> tuple[FloatArray, BoolArray]:
        """The values of all rows, and which rows no label reaches. Unlabelled rows' targets are not read."""
        raise NotImplementedError

    def _keep(self, values: FloatArray) -> None:
        raise NotImplementedError

    def _solver(self) -> Solver:
        return Solver(
            min(max(check_float("tol", self.tol, 0), 1e-12), 1.0), check_int("max_iter", self.max_iter, 1)
        )

    def _build_graph(self, X: Matrix) -> Graph:
        kind = self.kernel if callable(self.kernel) else check_choice("kernel", self.kernel, _KERNELS)
        kind = "nearest_neighbors" if kind == "knn" else kind
        self._similarity = Similarity(kind, self.n_neighbors, self.radius, self.gamma, self.n_jobs)
        weights = without_loops(self._similarity.fit(X))
        return Graph(weights, degrees_of(weights), component_labels(weights))

    def _read_rows(self, X: MatrixLike, *, reset: bool) -> Matrix:
        return read_rows(self, X, reset=reset, pairwise=is_pairwise(self.kernel), sparse=True)[0]

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Extend y from the labelled rows of X to the others."""
        with self._unchanged_on_failure():
            solver, X = self._solver(), self._read_rows(X, reset=True)
            targets, is_labelled = self._read_target(y, X.shape[0])
            graph = self._build_graph(X)
            values, self.unreached_ = self._extend(graph, targets, is_labelled, solver)
            self.X_, self.affinity_matrix_, self.n_iter_ = X, graph.weights, max(solver.n_iter, 1)
            self._keep(values)
            solver.warn_unless_converged()
            if self.unreached_.any():
                message = (
                    f"No label reaches {self.unreached_.sum()} rows; unreached_ marks them. The graph has "
                    f"{graph.components.max() + 1} connected components. Label a row in each, or connect "
                    "them with more neighbours, a larger radius or a smaller gamma."
                )
                warn(message)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = is_pairwise(self.kernel)
        return tags


def read_column(y: ArrayLike | None, n: int) -> Any:
    if y is None:
        raise ValueError("This method requires y to be passed, but the target y is None.")
    if type(y) is np.ndarray and y.shape == (n,) and y.dtype.kind in "biuf":
        return y
    refuse_hidden_gaps(y, "y")
    column = column_or_1d(y, warn=True)
    check_consistent_length(np.empty((n, 0)), column)
    return column
