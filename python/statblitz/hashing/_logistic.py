"""Logistic regression on hashed features and their pairs."""

from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from statblitz._base.parameters import check_float
from statblitz._base.typing import FloatArray, RandomStateLike
from statblitz._input import check_labels, refuse_hidden_gaps
from statblitz.hashing._base import HashedModel, learns_online


class HashedLogisticRegression(ClassifierMixin, HashedModel):
    """Binary logistic regression on the raw columns of a table, and on pairs of them that are never stored.

    The terms of a row are those of `FeatureHasher` with the same arguments. The dual solver minimises
    ``|w|^2 / 2 + C * sum(sample_weight * log loss)``, as scikit-learn's ``LogisticRegression`` does.

    Parameters
    ----------
    n_features : int, default=2**20
        The number of slots in the table, below 2**31. A power of two is fastest.
    interactions : None, "all" or list of pairs of columns, default=None
        The pairs of columns, by name or position, whose products join the model.
    hash : {"murmur3", "fnv1a", "cantor", "direct", "dictionary"}, default="murmur3"
        The last two are exact baselines, which keep a vocabulary, ignore ``n_features`` and cannot stream.
        "direct" has a slot for every pair of features, "dictionary" for every pair seen in ``fit``.
    alternate_sign : bool, default=True
        Give each hashed term a sign from its hash.
    categorical_features : None, "all", or list of names, positions or booleans, default=None
        The columns whose numbers are categories. Text and categorical types always are.
    fit_intercept : bool, default=True
        The intercept is never penalised.
    solver : {"adagrad", "ftrl", "dual"}, default="adagrad"
        Two online solvers, and dual coordinate descent, which minimises the objective above.
    C : float, default=1
        The inverse strength of the L2 penalty. For the online solvers, a value below 1 adds ``1 / C - 1`` to
        ``l2``, and one above it divides ``beta``.
    learning_rate : float, default=0.25
        Of the online solvers. It is divided by the root of the number of terms in a row. The intercept
        does not use it.
    beta : float, default=1
        Added to the root of a slot's squared gradients. Less of it lets rare features learn faster.
    l1, l2 : float, default=0
        The penalties of FTRL. A positive ``l1`` gives exact zeros.
    max_iter : int, default=None
        Passes over the rows. None means 1 for the online solvers, and at most 1000 for "dual".
    tol : float, default=1e-6
        "dual" stops at this duality gap, relative to the objective.
    shuffle : bool, default=True
        Whether an online ``fit`` visits a table's rows in random order. Streams and ``partial_fit`` never do.
        The optimum of "dual" does not depend on it.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the order of the rows.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    coef_ : ndarray of shape (1, n_slots)
        A read-only copy of the weights.
    intercept_ : ndarray of shape (1,)
    center_, scale_ : ndarray of shape (n_features_in_,)
        ``coef_`` applies to each number less its column's centre, over its scale. The online solvers keep a
        robust mean and two standard deviations. "dual" has a scale of 1, and centres only where it must.
    dual_gap_ : float
        With "dual", a bound on the objective's excess over its minimum, as a share of the objective.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> import pandas as pd
    >>> from statblitz.hashing import HashedLogisticRegression
    >>> log = pd.DataFrame({"site": list("aabb") * 50, "ad": list("xyxy") * 50, "click": [1, 0, 0, 1] * 50})
    >>> batches = (log[start : start + 40] for start in range(0, 200, 40))
    >>> model = HashedLogisticRegression(interactions="all").fit(batches, "click")
    >>> model.predict(log[:4]).tolist()
    [1, 0, 0, 1]
    """

    _logistic = True

    def __init__(
        self,
        n_features: int = 2**20,
        *,
        interactions: Any = None,
        hash: str = "murmur3",
        alternate_sign: bool = True,
        categorical_features: Any = None,
        fit_intercept: bool = True,
        solver: str = "adagrad",
        C: float = 1.0,
        learning_rate: float = 0.25,
        beta: float = 1.0,
        l1: float = 0.0,
        l2: float = 0.0,
        max_iter: int | None = None,
        tol: float = 1e-6,
        shuffle: bool = True,
        random_state: RandomStateLike = None,
    ) -> None:
        self.n_features = n_features
        self.interactions = interactions
        self.hash = hash
        self.alternate_sign = alternate_sign
        self.categorical_features = categorical_features
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.C = C
        self.learning_rate = learning_rate
        self.beta = beta
        self.l1 = l1
        self.l2 = l2
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.random_state = random_state

    @available_if(learns_online)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more table, or iterator of tables, in order. The arguments are those of `fit`.

        ``classes`` is needed only if the first batch holds a single label other than 0 or 1.
        """
        return self._partial_fit(X, y, sample_weight, classes)

    def decision_function(self, X: Any) -> FloatArray:
        """The log odds of ``classes_[1]`` for each row of a table or of an iterator of tables."""
        return self._scores(X)

    def predict_proba(self, X: Any) -> FloatArray:
        """The probability of each class, of shape (n_samples, 2)."""
        return expit(np.outer(self._scores(X), [-1, 1]))

    def predict_log_proba(self, X: Any) -> FloatArray:
        """The logarithm of `predict_proba`."""
        return log_expit(np.outer(self._scores(X), [-1, 1]))

    def predict(self, X: Any) -> Any:
        """The likelier class of each row."""
        positive = self._scores(X) > 0
        return self.classes_[positive.astype(np.intp)]

    @property
    def coef_(self) -> FloatArray:
        return self._weights(slice(-1), penalised=True)[np.newaxis]

    @property
    def intercept_(self) -> FloatArray:
        return np.array([self._intercept()])

    def _cost(self) -> float:
        return check_float("C", self.C, above=0)

    def _targets(self, y: Any, n_rows: int, classes: Any, complete: bool) -> FloatArray:
        if y is None:
            raise ValueError("This method requires y to be passed, but the target y is None.")
        refuse_hidden_gaps(y, "y")
        labels = column_or_1d(y, warn=True)
        if len(labels) != n_rows:
            raise ValueError(f"Inconsistent numbers of samples: X has {n_rows} rows and y has {len(labels)}.")
        _refuse_missing(labels)
        if classes is not None:
            classes = check_labels(classes, np.size(classes))[:, 0]
        if not hasattr(self, "classes_"):
            self.classes_ = _two_classes(labels if classes is None else classes, complete)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(
                f"classes={classes!r} differs from the model's classes, {self.classes_.tolist()}."
            )
        positive = labels == self.classes_[1]
        if (unknown := ~positive & (labels != self.classes_[0])).any():
            raise ValueError(
                f"y holds {labels[unknown].tolist()[0]!r}, but the classes are {self.classes_.tolist()}. "
                "Name both with classes= in the first call of partial_fit."
            )
        return positive.astype(np.float64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _refuse_missing(labels: Any) -> None:
    if labels.dtype.kind == "f":
        missing = not np.isfinite(labels).all()
    else:
        distinct = set(labels) if labels.dtype.kind == "O" else ()
        missing = any(
            label is None or type(label).__name__ == "NAType" or label != label for label in distinct
        )
    if missing:
        raise ValueError("Input y contains NaN, infinity or a missing label. Drop such rows first.")


def _two_classes(labels: Any, complete: bool) -> Any:
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) > 2:
        raise ValueError(f"Only binary classification is supported, but y has {len(classes)} classes.")
    if len(classes) == 2:
        return classes
    if complete:
        raise ValueError(f"y needs two classes, but holds one class only: {classes.tolist()}.")
    if classes.dtype.kind in "biuf" and classes[0] in (0, 1):
        return np.array([0, 1], classes.dtype)
    raise ValueError(
        f"The first batch holds one class only, {classes.tolist()}; pass classes= to partial_fit."
    )
