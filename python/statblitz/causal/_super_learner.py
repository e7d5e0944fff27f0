"""Cross-validated convex stacking."""

import numbers
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import nnls
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from statblitz._base.estimator import Estimator
from statblitz._base.folds import check_splitter
from statblitz._base.parameters import check_choice, check_generator, check_int
from statblitz._base.typing import BoolArray, FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._input import (
    TableInput,
    check_labels,
    check_numeric_target,
    check_table,
    fitted_column_names,
    number_groups,
)
from statblitz.causal._bart import BARTClassifier, BARTRegressor
from statblitz.causal._covariates import Covariates, fitted_frame
from statblitz.causal._design import Design
from statblitz.causal._models import check_model, fit_copy, inputs, predict_mean, random_folds
from statblitz.causal._weights import read_weights
from statblitz.forest import RandomForestClassifier, RandomForestRegressor
from statblitz.linear import LogisticRegression, RidgeCV


def default_library(n_classes: int) -> dict[str, Any]:
    """No classes means regression."""
    short_chain: dict[str, Any] = {"n_chains": 1, "n_warmup": 200, "n_draws": 50, "thin": 4, "k": 2}
    if n_classes == 0:
        return {
            "mean": DummyRegressor(),
            "linear": make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 4, 8))),
            "forest": RandomForestRegressor(50, min_samples_leaf=5, max_features=0.5),
            "bart": BARTRegressor(50, **short_chain),
        }
    library = {
        "mean": DummyClassifier(),
        "linear": make_pipeline(StandardScaler(), LogisticRegression()),
        "forest": RandomForestClassifier(50, min_samples_leaf=10),
    }
    return library | ({"bart": BARTClassifier(50, **short_chain)} if n_classes == 2 else {})


def convex_weights(residuals: FloatArray) -> FloatArray:
    """The w >= 0 of sum 1 that minimises |R w|. Adding (1 - sum w)^2 to |R w|^2 only rescales it."""
    triangle = np.linalg.qr(residuals / (np.abs(residuals).max() or 1), mode="r")
    norms = np.linalg.norm(triangle, axis=0)
    if not norms.all():
        return np.eye(len(norms))[norms.argmin()]
    system = np.vstack([triangle / norms.min(), np.ones(len(norms))])
    weights = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(norms))[0]
    return weights / weights.sum()


class SuperLearner(TableInput, Estimator):
    """The convex mix of several models that has the least cross-validated squared error.

    The models get X as a matrix of numbers: categories become indicators, and a missing value becomes its
    column's mean and an indicator.

    Parameters
    ----------
    estimators : list of estimators or of (name, estimator), optional
        By default the mean, a ridge-penalised linear or logistic model, a random forest and a short BART run.
    task : {"regression", "classification"}, default="regression"
        Classification mixes probabilities, by their Brier score. With two classes, regressors may take part.
    cv : int, splitter or iterable of splits, default=5
        A number of folds shuffles the rows, keeps ``groups`` whole and balances the classes.
    random_state : int, Generator or RandomState, optional
        Seeds the folds, and the models that have no seed.

    Attributes
    ----------
    weights_ : dict
        Each model's share of the mix, by name.
    cv_risks_ : dict
        Each model's cross-validated mean squared error.
    named_estimators_ : dict
        The models of positive weight, fitted to all rows.
    classes_, categories_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import SuperLearner
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> weights = SuperLearner(random_state=0).fit(X, X @ [1, 2, 3]).weights_
    >>> max(weights, key=weights.get)
    'linear'
    """

    def __init__(
        self,
        estimators: Any = None,
        *,
        task: str = "regression",
        cv: Any = 5,
        random_state: RandomStateLike = None,
    ) -> None:
        self.estimators = estimators
        self.task = task
        self.cv = cv
        self.random_state = random_state

    def _classifies(self) -> bool:
        return isinstance(self.task, str) and self.task == "classification"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        if self._classifies():
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _library(self, n_classes: int) -> dict[str, Any]:
        if self.estimators is None:
            return default_library(n_classes)
        if not isinstance(self.estimators, list | tuple) or not self.estimators:
            raise ValueError(f"estimators must be a list of at least one estimator, got {self.estimators!r}.")
        library: dict[str, Any] = {}
        for place, item in enumerate(self.estimators):
            name, model = item if isinstance(item, tuple) else (type(item).__name__, item)
            check_model("Each of estimators", model)
            if n_classes > 2 and not is_classifier(model):
                raise ValueError(f"With {n_classes} classes, estimators must be classifiers; {name} is not.")
            library[f"{name}-{place}" if name in library else name] = model
        return library

    def _splits(
        self, X: FloatArray, y: Any, groups: IntArray | None, kept: BoolArray, rng: np.random.Generator
    ) -> list[list[IntArray]]:
        """Of the ``kept`` rows."""
        rows = np.flatnonzero(kept)
        if isinstance(self.cv, numbers.Number | str):
            strata = y[kept] if self._classifies() else np.zeros(len(rows))
            folds = random_folds(
                check_int("cv", self.cv, 2), strata, None if groups is None else groups[kept], rng
            )
            return [[rows[folds != k], rows[folds == k]] for k in np.unique(folds)]
        splits = check_splitter(self.cv, groups, y, classifier=self._classifies()).split(X, y, groups)
        places = np.arange(len(kept))
        parts = [[places[part][kept[part]] for part in split] for split in splits]
        return [split for split in parts if all(map(len, split))]

    def _outputs(self, model: Any, X: Covariates) -> FloatArray:
        """Rows x classes, or a single column."""
        if not self._classifies():
            return predict_mean(model, X)[:, None]
        shares = np.zeros((len(X), len(self.classes_)))
        if is_classifier(model):
            shares[:, model.classes_] = model.predict_proba(inputs(model, X))
        else:
            shares[:, -1] = np.clip(predict_mean(model, X), 0, 1)
            shares[:, 0] += 1 - shares.sum(axis=1)
        return shares

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Weigh the models and fit them. Rows that share a label in ``groups`` stay in one fold.

        A model that takes no ``sample_weight`` gets a sample of the rows in proportion to it.
        """
        with self._unchanged_on_failure():
            check_choice("task", self.task, ("regression", "classification"))
            rng = check_generator(self.random_state)
            matrix = check_table(self, X, reset=True)
            units = None if groups is None else number_groups(groups, len(matrix))
            kept, positive = read_weights(sample_weight, len(matrix))
            weights = 1.0 * kept
            weights[kept] = 1 if positive is None else positive
            self._design = Design.of(matrix[kept], self._schema.categories, fitted_column_names(self))
            design, target = Covariates.of(self._design.expand(matrix), X), self._read_target(y, len(matrix))
            library = self._library(len(self.classes_) if self._classifies() else 0)

            def fitted(model: Any, rows: Any) -> Any:
                if np.ptp(target[rows]) == 0:
                    model = DummyClassifier() if self._classifies() else DummyRegressor(strategy="median")
                return fit_copy(
                    model,
                    design[rows],
                    target[rows],
                    rng,
                    None if units is None else units[rows],
                    weights[rows],
                )

            blocks, total = [], 0.0
            for train, test in self._splits(design.numbers, target, units, kept, rng):
                truth = target[test, None]
                truth = truth == np.arange(len(self.classes_)) if self._classifies() else truth
                errors = [self._outputs(fitted(m, train), design[test]) - truth for m in library.values()]
                blocks.append(np.stack(errors, axis=-1) * np.sqrt(weights[test, None, None]))
                total += weights[test].sum() * truth.shape[1]
            if not blocks:
                raise ValueError("cv gave no splits.")
            residuals = np.concatenate(blocks).reshape(-1, len(library))
            self.cv_risks_ = dict(zip(library, (np.sum(residuals**2, axis=0) / total).tolist(), strict=True))
            self.weights_ = dict(zip(library, convex_weights(residuals).tolist(), strict=True))
            self.named_estimators_ = {
                name: fitted(model, slice(None) if kept.all() else kept)
                for name, model in library.items()
                if self.weights_[name] > 0
            }
        return self

    def _read_target(self, y: Any, n_rows: int) -> NDArray[Any]:
        if not self._classifies():
            return check_numeric_target(y, n_rows)
        labels = check_labels(y, n_rows)
        if labels.shape[1] > 1:
            raise ValueError(f"y must have one column, got {labels.shape[1]}.")
        self.classes_, codes = np.unique(labels[:, 0], return_inverse=True)
        return codes

    def _mix(self, X: MatrixLike) -> FloatArray:
        matrix = check_table(self, X, reset=False)
        design = Covariates.of(self._design.expand(matrix), fitted_frame(self, X))
        parts = [self.weights_[name] * self._outputs(m, design) for name, m in self.named_estimators_.items()]
        return np.sum(parts, axis=0)

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """The mixed mean, or the likeliest class."""
        mix = self._mix(X)
        return self.classes_[mix.argmax(axis=1)] if self._classifies() else mix[:, 0]

    @available_if(_classifies)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """The mixed probability of each class."""
        return self._mix(X)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R squared, or accuracy."""
        measure = accuracy_score if self._classifies() else r2_score
        return float(measure(y, self.predict(X), sample_weight=sample_weight))
