"""Which fit serves which estimator."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from statblitz import causal, cluster, forest, hashing, kernels, linear, manifold, smoothing
from statblitz.distributed import _causal, _forest, _kmeans, _linear, _screening, _streaming, _unsupervised
from statblitz.distributed._partitions import Partitions

Fit = Callable[..., Any]


class Method(NamedTuple):
    kinds: Any
    fit: Fit
    #: The per-row arguments that it passes on, of those that the estimator takes.
    inputs: tuple[str, ...] = ("sample_weight",)
    #: Further arguments, which it gets as they are.
    options: tuple[str, ...] = ()


_LIKELIHOODS = (
    *(linear.LogisticRegression, linear.LogisticRegressionCV, linear.GLM, linear.GLMCV),
    *(linear.PoissonRegressor, linear.GammaRegressor, linear.TweedieRegressor),
)
SUPERVISED = [
    Method((linear.ElasticNet, linear.ElasticNetCV, linear.Ridge, linear.RidgeCV), _linear.fit),
    Method(linear.LinearRegression, _linear.fit_least_squares),
    Method(_LIKELIHOODS, _linear.fit_likelihood, ("sample_weight", "offset")),
    Method((forest.RandomForestClassifier, forest.RandomForestRegressor), _forest.fit),
    Method(
        causal.CausalForest, _causal.fit, ("sample_weight", "treatment", "propensity", "groups"), ("control",)
    ),
    Method((hashing.HashedLogisticRegression, hashing.HashedLinearRegression), _streaming.fit),
    Method(smoothing.FeatureScreening, _screening.fit),
]
UNSUPERVISED = [
    Method(cluster.KMeans, _kmeans.fit),
    Method(cluster.HierarchicalKMeans, _kmeans.fit_hierarchy),
    Method(manifold.PCA, _unsupervised.fit_pca),
    Method(hashing.HashingVectorizer, _unsupervised.fit_vectorizer),
    Method(kernels.DriftDetector, _unsupervised.fit_detector),
]


def _method_of(estimator: Any, table: list[Method]) -> Method | None:
    return next((method for method in table if isinstance(estimator, method.kinds)), None)


def _fit_stateless(step: Any, data: Partitions) -> Any:
    return step if isinstance(step, FrozenEstimator) else step.fit(data.first())


def _steps(pipeline: Pipeline) -> list[tuple[int, Fit]]:
    """The place of each step but the last, and how it is fitted."""
    steps = []
    for place, (name, step) in enumerate(pipeline.steps[:-1]):
        if step is not None and step != "passthrough":
            if isinstance(step, FrozenEstimator) or not get_tags(step).requires_fit:
                steps.append((place, _fit_stateless))
            elif method := _method_of(step, UNSUPERVISED):
                steps.append((place, method.fit))
            else:
                raise TypeError(
                    f"The step {name!r} learns from the rows, and has no distributed fit. Fit it on a "
                    "sample, and wrap it in scikit-learn's FrozenEstimator."
                )
    return steps


def fit(estimator: Any, X: Any, y: Any, sample_weight: Any, others: dict[str, Any]) -> Any:
    is_pipeline = isinstance(estimator, Pipeline)
    last = estimator.steps[-1][1] if is_pipeline else estimator
    name, supervised = type(last).__name__, _method_of(last, SUPERVISED)
    if not (method := supervised or _method_of(last, UNSUPERVISED)):
        raise TypeError(f"{name} has no distributed fit; this function's docstring lists those that do.")
    if supervised and y is None:
        raise ValueError(f"{name} requires y to be passed.")
    known = {*method.inputs, *method.options}.intersection(inspect.signature(last.fit).parameters)
    for argument, value in {"sample_weight": sample_weight, **others}.items():
        if value is not None and argument not in known:
            raise TypeError(f"A distributed {name} takes no {argument}.")
    inputs = {argument: value for argument, value in others.items() if argument in method.inputs}
    last_fit = functools.partial(method.fit, **{option: others.get(option) for option in method.options})
    steps, model = _steps(estimator) if is_pipeline else [], clone(estimator)
    data = Partitions(X, y, sample_weight, **inputs)

    def fitted(step: Any, own: Fit, is_supervised: bool) -> Any:
        return own(step, data.view(is_supervised, "sample_weight" in inspect.signature(step.fit).parameters))

    for place, own in steps:
        label, step = model.steps[place]
        model.steps[place] = label, fitted(step, own, False)
        data.transform(model.steps[place][1])
    if is_pipeline:
        model.steps[-1] = model.steps[-1][0], fitted(model.steps[-1][1], last_fit, bool(supervised))
    else:
        model = fitted(model, last_fit, bool(supervised))
    model._role_columns = data.roles
    return model
