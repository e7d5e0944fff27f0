"""What all forests share: stored trees, and sending rows down them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import Estimator
from statblitz._base.parameters import check_generator
from statblitz._base.typing import FloatArray, IntArray, Matrix, MatrixLike, RandomStateLike
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import forest as core
from statblitz._trees.stored import Trees
from statblitz.forest._tree import ForestTree, TreeList


def draw_tree_seeds(random_state: RandomStateLike, n_trees: int) -> IntArray:
    """A longer list starts with the shorter one, so a forest grown in stages equals one grown at once."""
    return check_generator(random_state).integers(2**64, size=n_trees, dtype=np.uint64)


class Forest(Estimator):
    n_jobs: int | None
    trees_: Trees

    def _read(self, X: MatrixLike) -> Matrix:
        """New rows, checked against the fitted columns."""
        raise NotImplementedError

    def _impurity(self) -> str:
        return "quadratic"

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "trees_")

    def _means(self, matrix: Matrix, trees: Trees) -> FloatArray:
        with native_context(self.n_jobs) as context:
            return core.predict(trees, matrix, context)

    def _leaves(self, matrix: Matrix, trees: Trees) -> IntArray:
        """Each row's leaf in each tree, counted among that tree's leaves."""
        with native_context(self.n_jobs) as context:
            return core.find_leaves(trees, matrix, context)

    @property
    def estimators_(self) -> Sequence[ForestTree]:
        check_is_fitted(self)
        return TreeList(self)

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True  # or truth would be taken from __len__, which needs a fit

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def apply(self, X: MatrixLike) -> IntArray:
        """The node at which each row ends in each tree, of shape (n_samples, n_estimators)."""
        matrix = self._read(X)
        require_memory(8 * matrix.shape[0] * len(self), "The table of leaves", "Pass fewer rows at a time.")
        leaves = self._leaves(matrix, self.trees_)
        leaves += np.diff(self.trees_["tree_starts"])
        return leaves

    def decision_path(self, X: MatrixLike) -> tuple[Any, IntArray]:
        """The nodes that each row passes through.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Tree ``i`` has the columns ``n_nodes_ptr[i]:n_nodes_ptr[i + 1]``.
        """
        paths = [
            tree.tree_._paths_to(ends) for tree, ends in zip(self.estimators_, self.apply(X).T, strict=True)
        ]
        return sp.hstack(paths, format="csr"), np.cumsum([0, *(path.shape[1] for path in paths)])
