"""Cross-validation in which held-out rows lose their labels but stay in the graph."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import MetaEstimatorMixin, clone, is_classifier
from sklearn.model_selection import KFold, ParameterGrid, StratifiedKFold, check_cv
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import Estimator
from statblitz._base.parameters import check_generator, check_int
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._input import as_table, check_features, check_labels, check_numeric_target
from statblitz.semi_supervised._base import GraphLearner


class TransductiveSearchCV(MetaEstimatorMixin, Estimator):
    """Chooses a graph and a learner's other parameters by cross-validation on the labelled rows.

    Each fold hides some labels, keeps all rows in the graph, and scores what the other labels give the hidden
    rows. A graph is built once for all folds. ``GridSearchCV`` would drop rows from the graph, and score the
    -1 of unlabelled rows as a class.

    Parameters
    ----------
    estimator : LabelPropagation, LabelSpreading or LaplacianRegression
    param_grid : dict or list of dicts
        As in ``GridSearchCV``.
    cv : int or splitter, default=5
        It splits the labelled rows alone. A number gives shuffled folds, stratified if the classes allow it.
    random_state : int, Generator, RandomState or None
        Shuffles those folds.

    Attributes
    ----------
    best_estimator_ : estimator
        Fitted with all labels.
    best_params_ : dict
    best_score_ : float
        Minus the mean squared error of the hidden responses, or of the hidden classes' probabilities (the
        Brier score), which separates candidates better than accuracy does when labels are few.
    best_index_ : int
    cv_results_ : dict
        "params", "mean_test_score", "std_test_score" and "rank_test_score".
    transduction_, classes_
        Those of ``best_estimator_``.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from statblitz.semi_supervised import LabelPropagation, TransductiveSearchCV
    >>> X, y = make_moons(300, noise=0.06, random_state=0)
    >>> y[20:] = -1
    >>> search = TransductiveSearchCV(LabelPropagation(), {"n_neighbors": [2, 10, 200]}, random_state=0)
    >>> search.fit(X, y).best_params_
    {'n_neighbors': 10}
    """

    _needs_one_unit = True

    def __init__(
        self, estimator: Any, param_grid: Any, *, cv: Any = 5, random_state: RandomStateLike = None
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Try every candidate, and fit the best."""
        if not isinstance(self.estimator, GraphLearner):
            raise TypeError(
                f"estimator must be a learner of statblitz.semi_supervised, got {self.estimator!r}."
            )
        if not isinstance(self.param_grid, dict | list) or self.param_grid == []:
            raise TypeError(
                f"param_grid must be a dict or a non-empty list of dicts, got {self.param_grid!r}."
            )
        with self._unchanged_on_failure():
            self._search(X, y, list(ParameterGrid(self.param_grid)))
        return self

    def _search(self, X: MatrixLike, y: ArrayLike, candidates: list[dict[str, Any]]) -> None:
        matrix = check_features(self, X, reset=True, sparse="csr")
        targets, is_labelled = clone(self.estimator)._read_target(y, matrix.shape[0])
        folds = self._folds(targets[is_labelled], np.flatnonzero(is_labelled))
        graphs: dict[str, list[int]] = {}
        learners = [clone(self.estimator).set_params(**params) for params in candidates]
        for index, learner in enumerate(learners):
            graphs.setdefault(
                repr([getattr(learner, name) for name in learner._GRAPH_PARAMETERS]), []
            ).append(index)

        scores = np.empty((len(candidates), len(folds)))
        for indices in graphs.values():
            graph = learners[indices[0]]._build_graph(learners[indices[0]]._read_rows(matrix, reset=True))
            for index in indices:
                for fold, (shown, hidden) in enumerate(folds):
                    is_shown, solver = np.isin(np.arange(len(targets)), shown), learners[index]._solver()
                    values = learners[index]._extend(graph, targets, is_shown, solver)[0]
                    solver.warn_unless_converged()
                    scores[index, fold] = -np.sum((values[hidden] - targets[hidden]) ** 2) / len(hidden)
        means = scores.mean(axis=1)
        self.cv_results_ = {
            "params": candidates,
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": rankdata(-means, "min").astype(np.int32),
        }
        self.best_index_ = int(means.argmax())
        self.best_params_, self.best_score_ = candidates[self.best_index_], float(means.max())
        self.best_estimator_ = clone(learners[self.best_index_]).fit(X, y)

    def _folds(self, targets: FloatArray, rows: IntArray) -> list[tuple[IntArray, IntArray]]:
        seed, has_classes = (
            int(check_generator(self.random_state).integers(2**32)),
            is_classifier(self.estimator),
        )
        if isinstance(self.cv, str) or not (hasattr(self.cv, "split") or np.iterable(self.cv)):
            count = check_int("cv", self.cv, 2)
            if count > len(rows):
                raise ValueError(
                    f"cv={count} needs as many labelled rows, but there are n_samples={len(rows)}."
                )
            kind = StratifiedKFold if has_classes and targets.sum(axis=0).min() >= count else KFold
            splitter = kind(count, shuffle=True, random_state=seed)
        else:
            splitter = check_cv(self.cv)
        labels = targets.argmax(axis=1) if has_classes else targets[:, 0]
        folds = [(rows[shown], rows[hidden]) for shown, hidden in splitter.split(rows, labels)]
        if not folds or not all(len(shown) and len(hidden) for shown, hidden in folds):
            raise ValueError("cv must give at least one fold, each with labelled rows on both sides.")
        return folds

    @property
    def transduction_(self) -> Any:
        return self.best_estimator_.transduction_

    @property
    def classes_(self) -> Any:
        return self.best_estimator_.classes_

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def _columns(self, X: MatrixLike) -> MatrixLike:
        return as_table(X).without(vars(self).get("_role_columns", {}).values())

    def predict(self, X: MatrixLike) -> Any:
        """The predictions of ``best_estimator_``."""
        return self._best().predict(self._columns(X))

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """The probabilities of ``best_estimator_``."""
        return self._best().predict_proba(self._columns(X))

    def score(self, X: MatrixLike, y: ArrayLike) -> float:
        """The accuracy or R^2 of ``best_estimator_``."""
        read = check_labels if is_classifier(self.estimator) else check_numeric_target
        return self._best().score(self._columns(X), read(y, np.size(y)))

    def __sklearn_tags__(self) -> Any:
        return (
            get_tags(self.estimator)
            if isinstance(self.estimator, GraphLearner)
            else super().__sklearn_tags__()
        )
