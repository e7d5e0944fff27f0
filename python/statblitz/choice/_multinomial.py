"""The multinomial logit."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.parameters import check_float, check_int
from statblitz._base.typing import FloatArray, IntArray
from statblitz._base.warnings import warn
from statblitz.choice._base import ChoiceModel
from statblitz.choice._clusters import InformationRoot
from statblitz.choice._data import Choices
from statblitz.choice._logit import logit


class MultinomialLogit(ChoiceModel):
    """McFadden's conditional logit: an alternative's probability is proportional to ``exp(x' coef)``.

    Parameters
    ----------
    constants : bool, default=False
        Give each alternative but the reference a constant, named ``"constant:<label>"``.
    reference : label, optional
        The alternative without one; by default the first in sorted order.
    covariance_type : {"auto", "hessian", "robust", "cluster"}, default="auto"
        "hessian" is the inverse information; "robust" the sandwich over situations; and "cluster" that
        over the G clusters, times G / (G - 1). "auto" is that too, made safe for few clusters or rare
        choices: each term has its own degrees of freedom, and an error no smaller than the Hessian's.
    frequency_weights : bool, default=False
        Count a weight as that many copies, in the errors, the log-likelihood and the criteria.
    tol : float, default=1e-14
        Newton's method stops when it expects to gain less than this for each situation.
    max_iter : int, default=100

    Attributes
    ----------
    terms_ : list of str
        The columns of X, and then the constants.
    unused_columns_ : list of str
        Those of a frame that never vary within a situation, and were left out.
    coef_, stderr_ : ndarray of shape (n_terms,)
    param_names_, params_, params_covariance_
        All parameters, here the same as ``coef_``, and the covariance of their estimates.
    log_likelihood_, aic_, bic_, n_situations_ : float
    n_iter_ : int

    Examples
    --------
    >>> from statblitz.choice import MultinomialLogit
    >>> from statblitz.datasets import make_choices
    >>> X, y, situation, person = make_choices([-1.0, 2.0], n_people=2000, random_state=0)
    >>> MultinomialLogit().fit(X, y, situation=situation).coef_.round(1)
    array([-1.,  2.])
    """

    def __init__(
        self,
        *,
        constants: bool = False,
        reference: Any = None,
        covariance_type: str = "auto",
        frequency_weights: bool = False,
        tol: float = 1e-14,
        max_iter: int = 100,
    ) -> None:
        self.constants = constants
        self.reference = reference
        self.covariance_type = covariance_type
        self.frequency_weights = frequency_weights
        self.tol = tol
        self.max_iter = max_iter

    def _fit(self, choices: Choices, design: FloatArray, clusters: IntArray | None) -> None:
        tol, max_iter = check_float("tol", self.tol, above=0), check_int("max_iter", self.max_iter, 1)
        fit = self._fit_logit(choices, design, tol, max_iter)
        if not fit.converged:
            message = f"Newton's method did not converge in max_iter={max_iter} steps."
            warn(message, ConvergenceWarning)
        self.log_likelihood_, self.n_iter_ = fit.log_likelihood, fit.n_iter
        inverse = np.linalg.pinv(fit.information, hermitian=True)
        root = InformationRoot(fit.information_root, np.diff(choices.situation_starts))
        covariance = self._covariance(inverse, fit.scores, choices.weights, clusters, root)
        covariance[fit.diverging] = covariance[:, fit.diverging] = np.nan
        self._store(
            self.terms_,
            fit.coefs / self._scales,
            covariance / self._scales / self._scales[:, None],
            len(inverse),
        )

    def _predict(self, choices: Choices, design: FloatArray, observed: bool) -> FloatArray:
        probabilities, logs = logit(choices, design @ (self.coef_ * self._scales))
        return choices.weights * logs if observed else probabilities
