"""Generalised linear models at one penalty, given or cross-validated."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from statblitz._base.coefficients import CoefficientTable
from statblitz._base.estimator import constructor_arguments
from statblitz._base.parameters import check_bool
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._numerics.penalized import Grid, Loss, Penalty, Solver
from statblitz._runtime.context import native_context
from statblitz._statblitz import Context
from statblitz.linear._glm.base import CrossValidated, PenalizedModel, TabulatedModel
from statblitz.linear._glm.families import FAMILIES, read_response
from statblitz.linear._glm.problem import Problem
from statblitz.linear._penalized.solutions import Solutions

_FITTED_NAMES = {"negative_binomial": "theta_", "huber": "delta_"}


def explained_deviance(loss: Loss, scores: FloatArray) -> float:
    """Against an intercept and the offsets. ``scores`` are rows x outputs, and include the offsets."""
    with native_context() as context:
        task = loss, [Grid(0.0, np.zeros(1))]
        ((_, (null,)),) = Solver(True, Penalty(), 1e-8, 100).fit(np.zeros((len(scores), 1)), [task], context)
        (own,) = loss._replace(offsets=None).totals(scores.T[None], context) / loss.total_weight()
    return float(1 - own / null.null_loss if null.null_loss > 0 else own == 0)


class MeanModel(RegressorMixin, PenalizedModel):
    """Predicts the mean of y."""

    def _store(self, problem: Problem, solution: Solutions, context: Context) -> None:
        super()._store(problem, solution, context)
        for family, name in _FITTED_NAMES.items():
            self.__dict__.pop(name, None)
            if family == self._family:
                setattr(self, name, self._parameter)

    def predict(
        self, X: MatrixLike, *, offset: ArrayLike | str | None = None, link: bool = False
    ) -> FloatArray:
        """The mean of y: for the binomial a probability, and for the multinomial one for each class.

        A model that was fitted with an ``offset`` needs one. With ``link``, it returns the linear scores.
        """
        scores, dtype = self._own_scores(X, offset)
        values = scores if check_bool("link", link) else FAMILIES[self._family].mean(scores)
        return (values[:, 0] if self._is_vector else values).astype(dtype, copy=False)

    def score(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """The share of the deviance explained, against an intercept and the offset: R^2, if Gaussian."""
        scores, offset = self._own_scores(X, offset)[0], self._per_row(X, "offset", offset)
        settings = {"family": self._family, FAMILIES[self._family].argument: self._parameter}
        classes = getattr(self, "classes_", None)
        loss = read_response(settings, len(scores), y, sample_weight, offset, classes).loss
        if loss.n_outputs() != scores.shape[1]:
            raise ValueError(f"y has {loss.n_outputs()} column(s), but the model has {scores.shape[1]}.")
        return explained_deviance(loss, scores)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = getattr(self, "family", None) == "gaussian"
        return tags


class GLM(MeanModel, TabulatedModel):
    """A generalised linear model, with a penalty or with a table of coefficients.

    Minimises the mean negative log-likelihood plus ``alpha * (l1_ratio * L1 + (1 - l1_ratio) * |b|^2 / 2)``.
    L1 is the sum of ``|b_j|``, in which a group of columns counts as its Euclidean norm times the root of its
    size. The intercept is not penalised. Separation gives a ``ConvergenceWarning``.

    Parameters
    ----------
    family : str, default="gaussian"
        "gaussian" (whose y may have several columns, which then share their support) and "huber" are linear.
        "binomial" takes 0 and 1, two text labels, shares with the trials as weights, or columns of successes
        and failures. "multinomial" takes labels. "poisson", "negative_binomial", "gamma" and "tweedie" have
        a log link.
    alpha : float, default=0.0
    l1_ratio : float, default=1.0
    penalty : {"elasticnet", "mcp", "scad"}, default="elasticnet"
        The last two bend each L1 term or group, so that large coefficients are not shrunk. They are not
        convex: the result is the one that the path from large alphas reaches. Use them with ``standardize``.
    gamma : float, optional
        They stop shrinking at ``gamma * alpha``. By default 3 for "mcp" and 3.7 for "scad".
    feature_groups : array of labels, dict or False, optional
        The group of each column or term; a dict names only some. By default the levels of a factor are one
        group. False leaves every term on its own.
    sparse_ratio : float, default=0.0
        The share of a group's penalty that stays on its single coefficients: the sparse-group Lasso.
    penalty_factor, standardize
        As in :class:`ElasticNet`. A group is weighted by the Euclidean norm of its factors.
    lower_limits, upper_limits : float, array or dict, optional
        Limits of the coefficients, with 0 between them.
    relax : float, default=0.0
        Move this share of the way to an unpenalised fit of the selected columns, where that has an optimum.
    power : float, default=1.5
        For "tweedie": the variance is proportional to this power of the mean.
    theta : float, optional
        For "negative_binomial": the variance is ``mean + mean^2 / theta``. By default it maximises the
        likelihood: with all columns, or under a penalty on many, with those that stand out from the noise.
    delta : float, optional
        For "huber": the residual beyond which the loss is linear. By default 1.345 robust standard deviations
        of the residuals of that same model.
    group_classes : bool, default=False
        For "multinomial": a column's coefficients for all classes enter together.
    fit_intercept : bool, default=True
    tol : float, default=1e-6
        Stop after a step that promised at most ``tol**2`` times the objective.
    max_iter : int, default=1000
    n_jobs : int, optional
        The number of threads; all cores by default.
    covariance_type : {"robust", "hessian", "cluster", "hc0"}, default="robust"
        The table's standard errors. "robust" is the HC3 sandwich, which allows overdispersion and survey
        weights. "cluster" is the jackknife over ``groups`` (CR3), as "robust" also is when they are given.
        "hessian" is that of R's ``glm``, which reads weights as trials or precisions. "hc0" is the plain
        sandwich of rows or ``groups``, which is too small if they are few.
    frequency_weights : bool, default=False
        In the table and for ``firth``, count a weight as that many copies of its row.
    firth : bool, default=False
        For "binomial", "multinomial" and "poisson": add Firth's penalty, half the log determinant of the
        information. It removes the leading bias, and gives finite estimates where the data are separated.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,) or (n_outputs, n_terms)
    intercept_ : float or ndarray of shape (n_outputs,)
    classes_ : ndarray
        If y held labels. The binomial's mean is the chance of the second.
    theta_, delta_ : float
        For their families.
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.linear import GLM
    >>> claims, years = [2, 6, 9, 3], [1.0, 3.0, 1.5, 0.5]
    >>> model = GLM("poisson").fit([[0], [0], [1], [1]], claims, offset=np.log(years))
    >>> model.predict([[0], [1]], offset=0).round(3)
    array([2., 6.])
    """

    def __init__(
        self,
        family: str = "gaussian",
        alpha: float = 0.0,
        *,
        l1_ratio: float = 1.0,
        penalty: str = "elasticnet",
        gamma: float | None = None,
        feature_groups: Any = None,
        sparse_ratio: float = 0.0,
        penalty_factor: ArrayLike | None = None,
        standardize: bool = False,
        lower_limits: Any = None,
        upper_limits: Any = None,
        relax: float = 0.0,
        power: float = 1.5,
        theta: float | None = None,
        delta: float | None = None,
        group_classes: bool = False,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        covariance_type: str = "robust",
        frequency_weights: bool = False,
        firth: bool = False,
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. ``offset`` is added to the linear scores, as the logarithm of an exposure is.

        ``groups`` labels related rows, such as one patient's, for the standard errors.
        """
        with self._unchanged_on_failure():
            self._fit_for_tables(self._problem(X, y, sample_weight, offset), y, sample_weight, groups)
        return self

    def predict_interval(
        self, X: MatrixLike, level: float = 0.95, *, offset: ArrayLike | str | None = None
    ) -> FloatArray:
        """Confidence limits for the means that :meth:`predict` gives, on a last axis."""
        return self._limits(X, level, offset)

    def marginal_effects(
        self, X: MatrixLike, sample_weight: ArrayLike | None = None, *, offset: ArrayLike | str | None = None
    ) -> CoefficientTable:
        """Each term's effect on the mean, averaged over the rows of X.

        That of a number is the derivative, and that of a level the change from its factor's first level.
        """
        return self._marginal_effects(X, sample_weight, offset)


class GLMCV(CrossValidated, MeanModel):
    """:class:`GLM` with ``alpha``, ``l1_ratio`` and ``relax`` chosen by the cross-validated deviance.

    Parameters
    ----------
    family : str, default="gaussian"
    alphas : int or array, default=100
        The candidates, or how many to space geometrically from the one that selects nothing.
    eps : float, optional
        The ratio of the smallest of those to the largest: 0.01 with fewer rows than columns, and else 1e-4.
    l1_ratio, relax : float or list of float
        The candidates.
    cv : int, splitter or iterable of (train, test), optional
        By default five consecutive folds, stratified if y holds classes.
    rule : {"min", "1se"}, default="min"
        Take the alpha of least mean deviance, or the largest within one standard error of that.
    tol : float, default=1e-3
    verbose : bool, default=False
        Show a progress bar.
    penalty, gamma, feature_groups, sparse_ratio, penalty_factor, standardize, lower_limits, upper_limits
        As in :class:`GLM`.
    power, theta, delta, group_classes, fit_intercept, max_iter, n_jobs
        As in :class:`GLM`.

    Attributes
    ----------
    alpha_, l1_ratio_, relax_ : float
        The choice, at which the model is refitted on all rows.
    alpha_min_, alpha_1se_ : float
        What each rule chooses.
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    deviance_path_ : ndarray of shape (n_alphas, n_folds)
        Held-out mean deviances, after an axis each for several ``l1_ratio`` and ``relax``. A fold whose path
        saturates keeps its last value.
    coef_, intercept_, classes_, theta_, delta_, n_iter_
        As in :class:`GLM`.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.linear import GLMCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 40))
    >>> counts = rng.poisson(np.exp(0.5 * X[:, 3] - 0.5 * X[:, 7]))
    >>> GLMCV("poisson", rule="1se").fit(X, counts).coef_.nonzero()[0]
    array([3, 7])
    """

    def __init__(
        self,
        family: str = "gaussian",
        *,
        alphas: ArrayLike = 100,
        eps: float | None = None,
        l1_ratio: ArrayLike = 1.0,
        cv: Any = None,
        rule: str = "min",
        penalty: str = "elasticnet",
        gamma: float | None = None,
        feature_groups: Any = None,
        sparse_ratio: float = 0.0,
        penalty_factor: ArrayLike | None = None,
        standardize: bool = False,
        lower_limits: Any = None,
        upper_limits: Any = None,
        relax: ArrayLike = 0.0,
        power: float = 1.5,
        theta: float | None = None,
        delta: float | None = None,
        group_classes: bool = False,
        fit_intercept: bool = True,
        tol: float = 1e-3,
        max_iter: int = 1000,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Cross-validate, then fit on all rows. The folds keep ``groups`` whole."""
        with self._unchanged_on_failure():
            self._cross_validate(self._problem(X, y, sample_weight, offset), groups)
        return self
