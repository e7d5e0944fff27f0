"""Least squares on hashed features and their pairs."""

from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from statblitz._base.parameters import check_float
from statblitz._base.typing import FloatArray, RandomStateLike
from statblitz._input import check_numeric_target, require_squarable
from statblitz.hashing._base import HashedModel, learns_online


class HashedLinearRegression(RegressorMixin, HashedModel):
    """Squared-loss regression on a table, text or a sparse matrix, and on pairs that are never stored.

    The terms of a row are those of `FeatureHasher` with the same arguments. The dual solver minimises
    ``sum(sample_weight * error^2) + alpha * |w|^2``, as scikit-learn's ``Ridge`` does. The online solvers
    standardise y by its running mean and spread, so its units do not matter.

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
    text_features : None, "all", list of names, positions or booleans, or dict, default=None
        The columns whose text is split into words, as in `FeatureHasher`. A dict gives each its settings,
        such as ``{"title": {"ngram_range": (1, 2)}}``. With it, X may be one column of documents.
    fit_intercept : bool, default=True
        The intercept is never penalised.
    solver : {"adagrad", "ftrl", "dual"}, default="adagrad"
        Two online solvers, and dual coordinate descent, which minimises the objective above.
    alpha : float, default=1
        The positive strength of the L2 penalty. For the online solvers, a value above 1 adds ``alpha - 1`` to
        ``l2``, and one below it multiplies ``beta``.
    learning_rate : float, default=0.25
        Of the online solvers. It is divided by the root of the number of terms in a row. The intercept
        does not use it.
    beta : float, default=1
        Added to the root of a slot's squared gradients. Less of it lets rare features learn faster.
    l1, l2 : float, default=0
        The penalties of FTRL. A positive ``l1`` gives exact zeros.
    max_iter : int, default=None
        Passes over the rows. None means at most 1000 for "dual". The online solvers choose up to 64 by the
        loss of held-out rows, but make one for a stream, more than 25,000 rows or ``shuffle=False``.
    tol : float, default=1e-6
        "dual" stops at this duality gap, relative to the objective.
    shuffle : bool, default=True
        Whether an online ``fit`` visits a table's rows in random order. It cannot for a stream, so it refuses
        one whose order has biased the model. The optimum of "dual" does not depend on it.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the order of the rows.
    verbose : bool, default=False
        Show a progress bar, with ``progressive_loss_`` for the online solvers.

    Attributes
    ----------
    coef_ : ndarray of shape (n_slots,)
        A read-only copy of the weights.
    intercept_ : float
    center_, scale_ : ndarray of shape (n_features_in_,)
        ``coef_`` applies to each number less its column's centre, over its scale. The online solvers keep a
        robust mean and two standard deviations. "dual" has a scale of 1, and centres only where it must.
        For a sparse matrix ``center_`` is empty, and online scales only shrink large columns.
    progressive_loss_ : float
        With an online solver, the weighted mean squared error of the rows so far, each predicted just
        before it was learnt. It estimates the error on new rows. Only the first pass counts.
    progressive_curve_ : ndarray of shape (n_stages, 3)
        After 1, 2, 4, ... rows and the last: their number, that loss, and the loss since the line before.
    dual_gap_ : float
        With "dual", a bound on the objective's excess over its minimum, as a share of the objective.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> import pandas as pd
    >>> from statblitz.hashing import HashedLinearRegression
    >>> sales = pd.DataFrame({"shop": list("aabb") * 50, "item": list("xyxy") * 50})
    >>> model = HashedLinearRegression(interactions="all", solver="dual", random_state=0)
    >>> model.fit(sales, [5, 1, 1, 3] * 50).predict(sales[:4]).round(1).tolist()
    [5.0, 1.0, 1.0, 3.0]
    """

    def __init__(
        self,
        n_features: int = 2**20,
        *,
        interactions: Any = None,
        hash: str = "murmur3",
        alternate_sign: bool = True,
        categorical_features: Any = None,
        text_features: Any = None,
        fit_intercept: bool = True,
        solver: str = "adagrad",
        alpha: float = 1.0,
        learning_rate: float = 0.25,
        beta: float = 1.0,
        l1: float = 0.0,
        l2: float = 0.0,
        max_iter: int | None = None,
        tol: float = 1e-6,
        shuffle: bool = True,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.n_features = n_features
        self.interactions = interactions
        self.hash = hash
        self.alternate_sign = alternate_sign
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.beta = beta
        self.l1 = l1
        self.l2 = l2
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.random_state = random_state
        self.verbose = verbose

    @available_if(learns_online)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more table, or iterator of tables, in order. The arguments are those of `fit`."""
        return self._partial_fit(X, y, sample_weight, None)

    def predict(self, X: Any) -> FloatArray:
        """The prediction for each row of a table or of an iterator of tables."""
        return self._scores(X)[:, 0]

    @property
    def coef_(self) -> FloatArray:
        return self._coef()[0]

    @property
    def intercept_(self) -> float:
        return float(self._intercepts()[0])

    def _cost(self) -> float:
        return 1 / check_float("alpha", self.alpha, above=0)

    def _targets(self, y: Any, n_rows: int, classes: Any, complete: bool) -> FloatArray:
        return require_squarable(check_numeric_target(y, n_rows))
