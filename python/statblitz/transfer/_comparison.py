"""Cross-validates proxy transfer against no transfer."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, StratifiedKFold

from statblitz._base.display import ResultTable
from statblitz._base.folds import check_splitter
from statblitz._base.parameters import check_choice, check_generator, check_int
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._base.warnings import warn
from statblitz._input import takes_column_names
from statblitz.transfer._proxy import _ProxyTransfer


@dataclass(frozen=True, repr=False, eq=False)
class TransferComparison(Result):
    """What `compare_transfer` returns.

    Attributes
    ----------
    scores : dict
        ``scores[method][metric]`` has a value for each fold. The methods are "transfer"; "linear", the same
        head on the scaled columns of X; and "scratch", the same network trained on the true labels alone.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.transfer import TransferComparison
    >>> TransferComparison({"transfer": {"auc": np.array([0.8, 1.0])}}).mean("transfer", "auc")
    0.9
    """

    scores: dict[str, dict[str, FloatArray]]

    def mean(self, method: str, metric: str) -> float:
        """Over the folds in which the metric is defined."""
        by_metric = self.scores[check_choice("method", method, self.scores)]
        values = by_metric[check_choice("metric", metric, by_metric)]
        return float(np.nanmean(values)) if not np.isnan(values).all() else np.nan

    def _table(self) -> ResultTable:
        """The means."""
        means = {
            name: [self.mean(method, name) for method in self.scores] for name in self.scores["transfer"]
        }
        methods = list(self.scores)
        return ResultTable(
            {"method": methods, **means}, (), {"": methods, **means}, dict.fromkeys(means, ".3f")
        )

    def __repr__(self) -> str:
        return str(self.summary())


def _class_metrics(
    head: Any, features: FloatArray, y: NDArray[Any], classes: NDArray[Any]
) -> dict[str, float]:
    guesses, scored = head.predict(features), classes[1:] if len(classes) == 2 else classes
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        y, guesses, labels=scored, average="macro", zero_division=0
    )
    scores = (
        head.predict_proba(features) if hasattr(head, "predict_proba") else head.decision_function(features)
    )
    scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
    areas = [
        metrics.roc_auc_score(y == label, column)
        for label, column in zip(head.classes_, scores.T, strict=True)
        if 0 < np.sum(y == label) < len(y)
    ]
    auc = float(np.mean(areas)) if areas else np.nan
    return {"accuracy": np.mean(guesses == y), "f1": f1, "precision": precision, "recall": recall, "auc": auc}


def _regression_metrics(head: Any, features: FloatArray, y: NDArray[Any]) -> dict[str, float]:
    guesses = head.predict(features)
    return {
        "r2": metrics.r2_score(y, guesses),
        "rmse": metrics.root_mean_squared_error(y, guesses),
        "mae": metrics.mean_absolute_error(y, guesses),
    }


def _baselines(model: _ProxyTransfer, X: FloatArray, y: Any, rng: np.random.Generator) -> dict[str, Any]:
    from statblitz.transfer._networks import identity

    task = "classification" if is_classifier(model) else "regression"
    linear, scratch = (clone(model).set_params(proxy_task=task, fine_tune_steps=0) for _ in range(2))
    linear.set_params(network=None)._start_network(X, rng, linear_end=False)
    linear.network_ = identity()
    scratch._pretrain(X, y, rng)
    return {"linear": linear, "scratch": scratch}


@takes_column_names
def compare_transfer(
    model: Any,
    X: MatrixLike,
    y: ArrayLike,
    *,
    X_proxy: MatrixLike,
    y_proxy: ArrayLike,
    cv: Any = 5,
    groups: ArrayLike | None = None,
) -> TransferComparison:
    """Cross-validate proxy transfer on the true labels, beside two models that do not see the proxy.

    The network is pre-trained once. Fine-tuning, scaling and the head see only each fold's training labels.
    Classifiers get "accuracy", "f1", "precision", "recall" and "auc": of the greater label if there are two,
    and otherwise averaged over the classes. Regressors get "r2", "rmse" and "mae".

    Parameters
    ----------
    model : ProxyTransferClassifier or ProxyTransferRegressor
        It is not changed. Its ``random_state`` seeds the folds too.
    X, y, X_proxy, y_proxy : array-like or data frame
        As in the model's ``fit``.
    cv : int or scikit-learn splitter, default=5
        A number gives shuffled folds, stratified for a classifier.
    groups : array-like, optional
        Labels of related rows, which the folds keep together.

    Returns
    -------
    TransferComparison

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.transfer import ProxyTransferClassifier, compare_transfer
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> radius = np.linalg.norm(X, axis=1)
    >>> model = ProxyTransferClassifier(n_steps=100, random_state=0)
    >>> result = compare_transfer(model, X[:40], radius[:40] > 1.2, X_proxy=X, y_proxy=radius, cv=2)
    >>> result.mean("transfer", "auc") > result.mean("linear", "auc")
    True
    """
    if not isinstance(model, _ProxyTransfer):
        raise TypeError(f"model must be a ProxyTransferClassifier or ProxyTransferRegressor, got {model!r}.")
    pretrained, classes = clone(model), is_classifier(model)
    rng = check_generator(pretrained.random_state)
    X, response, X_proxy = pretrained._read(X, y, X_proxy)
    if isinstance(cv, int | np.integer) and groups is None:
        splitter = StratifiedKFold if classes else KFold
        cv = splitter(check_int("cv", cv, 2), shuffle=True, random_state=int(rng.integers(2**31)))
    folds = list(check_splitter(cv, groups, response, classifier=classes).split(X, response, groups))
    if classes and any(len(set(response[test])) < len(set(response)) for _, test in folds):
        warn(
            "A held-out fold lacks a class, which distorts F1, precision and recall. Use fewer or stratified "
            "folds."
        )
    pretrained._pretrain(X_proxy, y_proxy, rng)
    found: dict[str, list[dict[str, float]]] = {}
    for train, test in folds:
        methods = {"transfer": copy.copy(pretrained), **_baselines(model, X[train], response[train], rng)}
        for name, method in methods.items():
            method._fit_labels(X[train], response[train], rng)
            held_out = method.head_, method._head_inputs(X[test]), response[test]
            row = (
                _class_metrics(*held_out, np.unique(response)) if classes else _regression_metrics(*held_out)
            )
            found.setdefault(name, []).append(row)
    return TransferComparison(
        {name: {key: np.array([row[key] for row in rows]) for key in rows[0]} for name, rows in found.items()}
    )
