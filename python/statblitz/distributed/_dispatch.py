"""Which fit serves which estimator."""

import inspect
from collections.abc import Callable
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from statblitz import causal, cluster, forest, hashing, kernels, linear, manifold, smoothing
from statblitz.distributed import _forest, _kmeans, _linear, _screening, _streaming, _unsupervised
from statblitz.distributed._partitions import Partitions

Fit = Callable[[Any, Partitions], Any]

_CAUSAL_INPUTS = "sample_weight", "treatment", "propensity", "groups"
_SUPERVISED: list[tuple[Any, Fit]] = [
    ((linear.ElasticNet, linear.ElasticNetCV, linear.Ridge, linear.RidgeCV), _linear.fit),
    (linear.LinearRegression, _linear.fit_least_squares),
    (
        (linear.LogisticRegression, linear.LogisticRegressionCV, linear.GLM, linear.GLMCV),
        _linear.fit_likelihood,
    ),
    ((linear.PoissonRegressor, linear.GammaRegressor, linear.TweedieRegressor), _linear.fit_likelihood),
    ((forest.RandomForestClassifier, forest.RandomForestRegressor), _forest.fit),
    (causal.CausalForest, _forest.fit_causal),
    ((hashing.HashedLogisticRegression, hashing.HashedLinearRegression), _streaming.fit),
    (smoothing.FeatureScreening, _screening.fit),
]
_UNSUPERVISED: list[tuple[Any, Fit]] = [
    (cluster.KMeans, _kmeans.fit),
    (cluster.HierarchicalKMeans, _kmeans.fit_hierarchy),
    (manifold.PCA, _unsupervised.fit_pca),
    (hashing.HashingVectorizer, _unsupervised.fit_vectorizer),
    (kernels.DriftDetector, _unsupervised.fit_detector),
]


def _fit_of(estimator: Any, table: list[tuple[Any, Fit]]) -> Fit | None:
    return next((method for kinds, method in table if isinstance(estimator, kinds)), None)


def _fit_stateless(step: Any, data: Partitions) -> Any:
    return step if isinstance(step, FrozenEstimator) else step.fit(data.first())


def _steps(pipeline: Pipeline) -> list[tuple[int, Fit]]:
    """The place of each step but the last, and how it is fitted."""
    steps = []
    for place, (name, step) in enumerate(pipeline.steps[:-1]):
        if step is not None and step != "passthrough":
            is_stateless = isinstance(step, FrozenEstimator) or not get_tags(step).requires_fit
            method = _fit_stateless if is_stateless else _fit_of(step, _UNSUPERVISED)
            if method is None:
                raise TypeError(
                    f"The step {name!r} learns from the rows, and has no distributed fit. Fit it on a "
                    "sample, and wrap it in scikit-learn's FrozenEstimator."
                )
            steps.append((place, method))
    return steps


def fit(estimator: Any, X: Any, y: Any, sample_weight: Any, others: dict[str, Any]) -> Any:
    is_pipeline = isinstance(estimator, Pipeline)
    last = estimator.steps[-1][1] if is_pipeline else estimator
    name, supervised = type(last).__name__, _fit_of(last, _SUPERVISED)
    if not (method := supervised or _fit_of(last, _UNSUPERVISED)):
        raise TypeError(f"{name} has no distributed fit; this function's docstring lists those that do.")
    if supervised and y is None:
        raise ValueError(f"{name} requires y to be passed.")
    for argument, value in {"sample_weight": sample_weight, **others}.items():
        is_known = argument in (
            _CAUSAL_INPUTS if method is _forest.fit_causal else ("sample_weight", "offset")
        )
        if value is not None and not (is_known and argument in inspect.signature(last.fit).parameters):
            raise TypeError(f"A distributed {name} takes no {argument}.")
    steps, model = _steps(estimator) if is_pipeline else [], clone(estimator)
    data = Partitions(X, y, sample_weight, **others)

    def fitted(step: Any, method: Fit, is_supervised: bool) -> Any:
        return method(
            step, data.view(is_supervised, "sample_weight" in inspect.signature(step.fit).parameters)
        )

    for place, own in steps:
        label, step = model.steps[place]
        model.steps[place] = label, fitted(step, own, False)
        data.transform(model.steps[place][1])
    if is_pipeline:
        model.steps[-1] = model.steps[-1][0], fitted(model.steps[-1][1], method, bool(supervised))
    else:
        model = fitted(model, method, bool(supervised))
    model._role_columns = data.roles
    return model
