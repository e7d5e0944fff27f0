"""Training by conditional likelihood."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from statblitz._base.parameters import check_choice, check_float, check_int
from statblitz._base.typing import FloatArray, IntArray
from statblitz._base.warnings import warn
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import structured as native
from statblitz.structured._custom import StructuredModel
from statblitz.structured._input import as_list
from statblitz.structured._learner import Learner, is_built_in
from statblitz.structured._parts import Batch


def _free_weights(batch: Batch, seen_only: bool) -> IntArray:
    free = np.ones(batch.core.n_weights, bool)
    if seen_only and batch.classes is not None:
        rows = batch.rows
        states = free[: rows.shape[1] * len(batch.classes)].reshape(-1, len(batch.classes))
        states[:] = False
        states[rows.indices, np.repeat(batch.truth, np.diff(rows.indptr))] = True
    return np.flatnonzero(free)


def _preconditioner(batch: Batch, free: IntArray, l2: float) -> FloatArray:
    """A guess at the inverse curvature, which evens out the features' scales.

    It grows only as the root of a feature's count: the count itself doubles the iterations on text.
    """
    rows, width = batch.rows, 1 if batch.classes is None else len(batch.classes)
    counts = np.maximum(1, np.bincount(rows.indices, minlength=rows.shape[1]))
    of_label_pairs = np.sqrt(rows.shape[0] / width)
    sizes = np.append(batch.squares() / np.sqrt(counts), of_label_pairs)
    curvature = 2 * l2 + 0.1 * sizes[np.minimum(free // width, rows.shape[1])]
    return 1 / np.where(curvature > 1e-300, curvature, 1)


class CRF(Learner):
    """A conditional random field on any model: p(y | x) is proportional to exp(score).

    Minimises the summed log loss + ``l2 |w|^2 + l1 |w|_1`` by L-BFGS (OWL-QN for ``l1`` > 0), with the
    samples spread over threads.

    Parameters
    ----------
    model : StructuredModel, optional
        `ChainModel` by default.
    l2, l1 : float, default=1 and 0
        CRFsuite's ``c2`` and ``c1``.
    all_possible_states : bool or "auto", default="auto"
        If False, a feature has a weight only for the labels that it was seen with, as in CRFsuite; the rest
        are 0. "auto" is False for named features and True for matrices. Every pair of labels has a weight.
    tol : float, default=1e-5
        Stop once ten iterations lower the objective by less than this share of it.
    max_iter : int, default=1000
    n_jobs : int, optional
        Threads; all cores by default. The result does not depend on it.
    verbose : bool, default=False

    Attributes
    ----------
    coef_ : ndarray of shape (n_weights,)
        In the model's layout. ``state_coef_`` and ``transition_coef_`` are its tables for models of labels.
    classes_ : ndarray
        The sorted labels, for models of labels.
    vocabulary_ : dict or None
        The column of each named feature.
    model_ : StructuredModel
    exact_inference_ : bool
        For a built-in model, whether inference was exact on all training samples.
    objective_ : float
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.structured import CRF, GraphModel
    >>> ring = [[0, 1], [1, 2], [2, 0]]
    >>> X = [(np.array([[1.0], [2], [0]]), ring), (np.array([[-1.0], [0], [-2]]), ring)]
    >>> CRF(GraphModel()).fit(X, [["on"] * 3, ["off"] * 3]).predict(X)
    [['on', 'on', 'on'], ['off', 'off', 'off']]
    """

    def __init__(
        self,
        model: StructuredModel | None = None,
        *,
        l2: float = 1.0,
        l1: float = 0.0,
        all_possible_states: bool | str = "auto",
        tol: float = 1e-5,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.l2 = l2
        self.l1 = l1
        self.all_possible_states = all_possible_states
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _train(self, core: native.Model, batch: Batch | None, context: Context, **options: Any) -> None:
        l2, l1 = check_float("l2", self.l2, 0), check_float("l1", self.l1, 0)
        tol, max_iter = check_float("tol", self.tol, 0), check_int("max_iter", self.max_iter, 1)
        states = check_choice("all_possible_states", self.all_possible_states, ("auto", True, False))
        if batch is None:
            free: IntArray = np.arange(core.n_weights)
            preconditioner: FloatArray = np.empty(0)
        else:
            free = _free_weights(batch, self.vocabulary_ is not None if states == "auto" else not states)
            preconditioner = _preconditioner(batch, free, l2)
        require_memory(
            20 * 8 * len(free), f"L-BFGS on {len(free):,} weights", "Set all_possible_states=False."
        )
        fit = native.fit_crf(
            core,
            free=free,
            preconditioner=preconditioner,
            l2=l2,
            l1=l1,
            tol=tol,
            max_iter=max_iter,
            context=context,
        )
        self.coef_, self.objective_, self.n_iter_ = fit.weights, fit.objective, fit.n_iter
        if not fit.converged:
            cure = (
                "Raise max_iter or l2"
                if self.n_iter_ == max_iter
                else "No step lowers the objective; approximate inference can cause that. Raise l2"
            )
            warn(
                f"The CRF did not converge in {self.n_iter_} iterations. {cure}, or centre the features.",
                ConvergenceWarning,
            )

    def predict_marginals(self, X: Any) -> Any:
        """For each sample, the probabilities of tokens x ``classes_``, or for a tree of words x heads."""
        check_is_fitted(self)
        if not is_built_in(self.model_):
            return [self.model_.marginals(x, self.coef_) for x in as_list(X, "X")]
        with native_context(self.n_jobs) as context:
            batch = self.model_._read(X, None, context, self)
            return self.model_._probabilities(batch, batch.core.marginals(self.coef_, context))


class ChainCRF(CRF):
    """A linear-chain conditional random field: `CRF` on a `ChainModel`, with its parameters and attributes.

    A sequence is a dense or sparse matrix with a row for each token, or a list of tokens that are lists or
    dicts of named features, as for CRFsuite. Names that training did not see are ignored.

    Examples
    --------
    >>> from statblitz.structured import ChainCRF
    >>> X = [[{"word": "the"}, {"word": "dog"}, {"word": "barks"}], [{"word": "a"}, {"word": "cat"}]]
    >>> crf = ChainCRF(l2=0.1).fit(X, [["DET", "NOUN", "VERB"], ["DET", "NOUN"]])
    >>> crf.predict([[{"word": "the"}, {"word": "heron"}]])
    [['DET', 'NOUN']]
    """

    def __init__(
        self,
        *,
        l2: float = 1.0,
        l1: float = 0.0,
        all_possible_states: bool | str = "auto",
        tol: float = 1e-5,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            l2=l2,
            l1=l1,
            all_possible_states=all_possible_states,
            tol=tol,
            max_iter=max_iter,
            n_jobs=n_jobs,
            verbose=verbose,
        )
