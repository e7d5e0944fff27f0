"""Finds every public estimator, and the data on which the contracts try it.

An estimator needs no entry anywhere. To adjust how it is tried, its family defines
``PROFILES = {EstimatorClass: Profile(...)}`` in ``tests/<family>/contract_profiles.py``.
"""

import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import get_tags

import statblitz


@dataclass(frozen=True)
class Profile:
    #: Constructor arguments, usually to make a fit quick or precise.
    params: dict = field(default_factory=dict)
    #: Maps the name of a contract test or scikit-learn check to the reason why it does not apply. The test
    #: is skipped. The check runs, and must fail.
    exempt: dict = field(default_factory=dict)
    #: (estimator, factor) -> the parameters that state the same problem once X is multiplied by the factor.
    rescaled: Callable = lambda estimator, factor: {}
    #: The same for y.
    rescaled_y: Callable = lambda estimator, factor: {}
    #: Returns the (X, y) to use in place of the standard ones.
    data: Callable | None = None
    #: Like ``exempt``, for scikit-learn checks that pass on some processors only. They are skipped.
    unsteady: dict = field(default_factory=dict)


def families():
    return [importlib.import_module(f"statblitz.{name}") for name in statblitz._FAMILIES]


def _discover():
    profiles = {}
    for path in Path(__file__).parents[1].glob("*/contract_profiles.py"):
        profiles |= importlib.import_module(f"tests.{path.parent.name}.contract_profiles").PROFILES
    public = [getattr(family, name) for family in families() for name in family.__all__]
    estimators = [item for item in public if inspect.isclass(item) and issubclass(item, BaseEstimator)]
    found = [Subject(cls, profiles.get(cls, Profile())) for cls in estimators]
    # The contracts are about matrices. An estimator of other input says so in its tags, and is tested apart.
    return [subject for subject in found if get_tags(subject.make()).input_tags.two_d_array]


@dataclass(frozen=True)
class Subject:
    cls: type
    profile: Profile

    def make(self, **params):
        seed = {"random_state": 0} if "random_state" in inspect.signature(self.cls).parameters else {}
        return self.cls(**{**seed, **self.profile.params, **params})

    def data(self):
        """Three well-separated groups of rows, on a grid that float32 and a large offset both keep exact."""
        if self.profile.data:
            return self.profile.data()
        rng = np.random.default_rng(0)
        group = np.arange(90) % 3
        X = np.round(16 * (rng.normal(size=(90, 6)) + 8 * np.eye(3, 6)[group])) / 16
        if is_classifier(self.make()):
            return X, group if self.make().__sklearn_tags__().classifier_tags.multi_class else group % 2
        return X, X @ [3, 0, -2, 0, 0, 1] + 0.1 * rng.normal(size=90)

    def answer(self, X, y, at=None, params=None, **fit_params):
        """What a model fitted to X says about the rows ``at``, which default to X."""
        return answer_of(self.make(**(params or {})).fit(X, y, **fit_params), X if at is None else at)


def answer_of(model, X):
    for method in ("predict_proba", "predict", "transform"):
        if hasattr(model, method):
            result = getattr(model, method)(X)
            return result.toarray() if sp.issparse(result) else np.asarray(result)
    return model.labels_


def subjects(applies=lambda estimator: True):
    """Parametrises a test over the estimators to which it applies. An exempt one shows as a skip."""

    def decorate(test):
        def case(subject):
            name, reason = subject.cls.__name__, subject.profile.exempt.get(test.__name__)
            return pytest.param(
                subject, id=name, marks=pytest.mark.skip(f"{name}: {reason}") if reason else ()
            )

        return pytest.mark.parametrize("subject", [case(s) for s in SUBJECTS if applies(s.make())])(test)

    return decorate


SUBJECTS = _discover()
