"""Training by maximum margin."""

import math
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from statblitz._base.parameters import check_choice, check_float, check_int, draw_seed
from statblitz._base.typing import RandomStateLike
from statblitz._base.warnings import warn
from statblitz._statblitz import Context
from statblitz._statblitz import structured as native
from statblitz.structured._custom import StructuredModel
from statblitz.structured._learner import Learner
from statblitz.structured._parts import Batch

_SOLVERS = ("cutting_plane", "frank_wolfe", "subgradient")


class StructuredSVM(Learner):
    """A structured support vector machine, or max-margin Markov network.

    Minimises ``|w|^2 / 2 + C`` times the sum over samples of max_y [loss(y) + score(y) - score(truth)]. The
    loss is the model's: Hamming, or weighted by its ``cost``.

    Parameters
    ----------
    model : StructuredModel, optional
        `ChainModel` by default.
    C : float, default=1
    solver : {"frank_wolfe", "cutting_plane", "subgradient"}, default="cutting_plane"
        Block-coordinate Frank-Wolfe takes a pairwise step after decoding each sample. Cutting planes decode
        all samples in parallel and then solve the problem of the planes so far, so they need the fewest
        decodings. Subgradient steps keep nothing for each sample, but have no test of convergence.
    tol : float, default=1e-3
        Stop once the duality gap is below this share of the objective.
    max_iter : int, optional
        Passes over the data: at most 2000 by default, and exactly 100 for "subgradient".
    random_state : int, Generator, RandomState or None
        For the order of the samples.
    n_jobs : int, optional
        Threads for prediction, cutting planes and the gap. The result does not depend on it.
    verbose : bool, default=False

    Attributes
    ----------
    objective_ : float
    duality_gap_ : float
        A bound on how far the objective is above its minimum; NaN for "subgradient". Unless
        ``exact_inference_``, it and the objective cover only the outputs that inference found.
    coef_, classes_, vocabulary_, model_, exact_inference_, n_iter_
        As for `CRF`.

    Examples
    --------
    >>> from statblitz.structured import ChainModel, StructuredSVM
    >>> X, y = [[["the"], ["dog"]], [["dog"], ["barks"]]], [["DET", "NOUN"], ["NOUN", "VERB"]]
    >>> svm = StructuredSVM(ChainModel(cost={"VERB": 3}), random_state=0).fit(X, y)
    >>> svm.predict([[["the"], ["dog"], ["barks"]]]), svm.duality_gap_ < 0.01
    ([['DET', 'NOUN', 'VERB']], True)
    """

    def __init__(
        self,
        model: StructuredModel | None = None,
        *,
        C: float = 1.0,
        solver: str = "cutting_plane",
        tol: float = 1e-3,
        max_iter: int | None = None,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.C = C
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _train(self, core: native.Model, batch: Batch | None, context: Context, **options: Any) -> None:
        solver = check_choice("solver", self.solver, _SOLVERS)
        if batch is not None:
            batch.squares()  # raises where every step's length would round to 0
        has_dual = solver != "subgradient"
        default_passes = 2000 if has_dual else 100
        fit = native.fit_svm(
            core,
            solver=native.SvmSolver[solver],
            C=check_float("C", self.C, above=0),
            tol=check_float("tol", self.tol, 0),
            max_iter=default_passes if self.max_iter is None else check_int("max_iter", self.max_iter, 1),
            seed=draw_seed(self.random_state),
            context=context,
        )
        self.coef_, self.objective_, self.n_iter_ = fit.weights, fit.objective, fit.n_iter
        self.duality_gap_ = fit.duality_gap if has_dual else math.nan
        if has_dual and not fit.converged:
            warn(
                f"After {self.n_iter_} passes the duality gap is {fit.duality_gap:.3g}, for an objective "
                f"of {self.objective_:.3g}. Raise max_iter or tol, lower C, or scale the features.",
                ConvergenceWarning,
            )
