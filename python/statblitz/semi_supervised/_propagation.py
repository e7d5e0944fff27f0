"""Classes that flow along the edges of a graph."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets

from statblitz._base.parameters import check_float
from statblitz._base.typing import BoolArray, FloatArray, MatrixLike
from statblitz._geometry.arrays import inverse, row_sums
from statblitz._geometry.graph import shifted_weights
from statblitz._runtime.memory import require_memory
from statblitz.semi_supervised._base import GROUNDING, Graph, GraphLearner, read_column
from statblitz.semi_supervised._solver import Solver


class _GraphClassifier(ClassifierMixin, GraphLearner):
    def _read_target(self, y: ArrayLike | None, n: int) -> tuple[FloatArray, BoolArray]:
        y = read_column(y, n)
        if y.dtype.kind not in "biu":
            assert_all_finite(y, input_name="y")
        # NumPy turns the -1 of a list that also holds strings into text.
        is_text = y.dtype.kind == "U" or (y.dtype == object and (y == "-1").any())
        self._no_label = "-1" if is_text else -1
        is_labelled = (y != self._no_label) & (y != -1 if y.dtype == object else True)
        if not is_labelled.any():
            raise ValueError("y has no labelled row: all are -1.")
        # Repeated, since one label for each class would look like a regression target.
        if y.dtype.kind not in "biu":
            check_classification_targets(np.resize(y[is_labelled], n))
        self.classes_, codes = np.unique(y[is_labelled], return_inverse=True)
        require_memory(64 * n * len(self.classes_), "The table of rows by classes", "Use fewer classes.")
        targets = np.zeros((n, len(self.classes_)))
        targets[is_labelled, codes] = 1
        return targets, is_labelled

    def _sources(self, graph: Graph, is_labelled: BoolArray) -> tuple[FloatArray, FloatArray]:
        """The a and b of ``(diag(a) - D^-1/2 W D^-1/2) F = b Y``. A row with an infinite a is held at b Y."""
        raise NotImplementedError

    def _extend(
        self, graph: Graph, targets: FloatArray, is_labelled: BoolArray, solver: Solver
    ) -> tuple[FloatArray, BoolArray]:
        diagonal, strengths = self._sources(graph, is_labelled)
        scales, shares = inverse(np.sqrt(graph.degrees)), targets * is_labelled[:, None]
        right, is_held = shares * strengths[:, None], np.isinf(diagonal)
        if is_held.any():
            right = scales[:, None] * (graph.weights @ (scales[:, None] * right))
        free = np.flatnonzero(graph.reached_from(is_labelled) & ~is_held & (graph.degrees > 0))
        system = shifted_weights(graph.weights, scales, diagonal + GROUNDING, free)
        # A walk soon meets a label if there are many, unless they lie together.
        decay = min(1 / diagonal.min(), 1 - 2 * is_held.mean())
        shares[free] = solver.shares(system, right[free], decay)
        is_unreached = row_sums(shares) == 0
        shares[is_unreached] = 1 / shares.shape[1]
        return shares, is_unreached

    def _keep(self, values: FloatArray) -> None:
        self.label_distributions_ = values
        self.transduction_ = self._labels(values, self.unreached_)

    def _labels(self, shares: FloatArray, is_unreached: BoolArray) -> Any:
        labels = self.classes_[shares.argmax(axis=1)]
        if is_unreached.any():
            labels[is_unreached] = self._no_label
        return labels

    def _votes(self, X: MatrixLike) -> FloatArray:
        X = self._read_rows(X, reset=False)
        return self._similarity.average(X, self.label_distributions_ * ~self.unreached_[:, None])

    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """The mean distribution of each row's neighbours; a uniform one if no label reaches them."""
        votes = self._votes(X)
        votes[row_sums(votes) == 0] = 1
        return votes / row_sums(votes)[:, None]

    def predict(self, X: MatrixLike) -> Any:
        """The likeliest class of each row, or -1 if no label reaches its neighbours."""
        votes = self._votes(X)
        return self._labels(votes, row_sums(votes) == 0)


class LabelPropagation(_GraphClassifier):
    """The harmonic solution: each unlabelled row's distribution is the weighted mean of its neighbours'.

    It is the chance that a random walk from the row first meets a label of each class. In y, -1 marks an
    unlabelled row. The interface is that of scikit-learn's ``LabelPropagation``.

    Parameters
    ----------
    kernel : str or callable, default="knn"
        "knn", "mutual_neighbors", "self_tuning", "radius", "rbf" or "precomputed", which are the graphs of
        `statblitz.cluster.SpectralClustering`; or a function of two samples that returns their weights.
    gamma : float, default=20
        Of "rbf".
    n_neighbors : int, default=7
        It counts the row itself.
    radius : float, default=1.0
    clamping : float in (0, 1], default=1.0
        The chance that the walk stops at a labelled row. Below 1, neighbours can overrule a wrong label.
    max_iter : int, default=1000
        The most steps of conjugate gradients, or sweeps, in one solve.
    tol : float, default=1e-3
        The error in a probability to stay well below. Residuals are brought to ``1e-7 * tol``.
    n_jobs : int, optional

    Attributes
    ----------
    transduction_ : ndarray of shape (n_samples,)
        The class of each row, or -1 where no label reaches it.
    label_distributions_ : ndarray of shape (n_samples, n_classes)
        Uniform where no label reaches.
    unreached_ : ndarray of bool of shape (n_samples,)
        The rows in components of the graph that hold no label.
    affinity_matrix_ : ndarray or sparse array of shape (n_samples, n_samples)
    classes_, X_, n_iter_

    Examples
    --------
    >>> from statblitz.semi_supervised import LabelPropagation
    >>> model = LabelPropagation("radius").fit([[0], [1], [2], [3], [4]], [0, -1, -1, -1, 1])
    >>> model.label_distributions_[:, 1].round(2)
    array([0.  , 0.25, 0.5 , 0.75, 1.  ])
    """

    def __init__(
        self,
        kernel: Any = "knn",
        *,
        gamma: float = 20,
        n_neighbors: int = 7,
        radius: float = 1.0,
        clamping: float = 1.0,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.clamping = clamping
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs

    def _sources(self, graph: Graph, is_labelled: BoolArray) -> tuple[FloatArray, FloatArray]:
        clamping = check_float("clamping", self.clamping, maximum=1, above=0)
        return np.where(is_labelled, 1 / (1 - clamping) if clamping < 1 else np.inf, 1.0), np.sqrt(
            graph.degrees
        )


class LabelSpreading(_GraphClassifier):
    """Scores ``(I - alpha S)^-1 Y`` with ``S = D^-1/2 W D^-1/2``, scaled to sum to 1 in each row.

    In y, -1 marks an unlabelled row. The interface is that of scikit-learn's ``LabelSpreading``.

    Parameters
    ----------
    alpha : float in (0, 1), default=0.2
        How much a row listens to its neighbours, and not to its own label. Noisy labels want 0.9 or more.
    kernel, gamma, n_neighbors, radius, max_iter, tol, n_jobs
        As in `LabelPropagation`.

    Attributes
    ----------
    transduction_, label_distributions_, unreached_, affinity_matrix_, classes_, X_, n_iter_
        As in `LabelPropagation`.

    Examples
    --------
    >>> from statblitz.semi_supervised import LabelSpreading
    >>> X = [[0], [1], [2], [7], [8], [9]]
    >>> LabelSpreading(n_neighbors=3).fit(X, [4, -1, -1, -1, -1, 5]).transduction_
    array([4, 4, 4, 5, 5, 5])
    """

    def __init__(
        self,
        kernel: Any = "knn",
        *,
        gamma: float = 20,
        n_neighbors: int = 7,
        radius: float = 1.0,
        alpha: float = 0.2,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs

    def _sources(self, graph: Graph, is_labelled: BoolArray) -> tuple[FloatArray, FloatArray]:
        ones = np.ones(len(is_labelled))
        return ones / max(check_float("alpha", self.alpha, above=0, below=1), 1e-100), ones
