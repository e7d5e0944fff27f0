"""Where cross-validation is given groups, it keeps them whole or refuses."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold

from tests.contracts.discovery import subjects

GROUPS = np.arange(90) // 5 % 6


def cross_validates_groups(estimator):
    return type(estimator).__name__.endswith("CV") and "groups" in inspect.signature(estimator.fit).parameters


@subjects(cross_validates_groups)
@pytest.mark.parametrize("cv", [None, 3])
def test_a_number_of_folds_keeps_groups_whole(subject, cv):
    X, y = subject.data()
    splitter = (StratifiedGroupKFold if is_classifier(subject.make()) else GroupKFold)(cv or 5)
    found, expected = (subject.make(cv=given).fit(X, y, groups=GROUPS) for given in (cv, splitter))
    name = next(
        name for name in ("mse_path_", "deviance_path_", "best_score_", "scores_") if hasattr(found, name)
    )
    found, expected = getattr(found, name), getattr(expected, name)
    assert_allclose(*((found[0], expected[0]) if isinstance(found, dict) else (found, expected)))


@subjects(cross_validates_groups)
def test_a_splitter_that_ignores_groups_is_refused(subject):
    X, y = subject.data()
    for cv in KFold(3), list(KFold(3).split(X)):
        with pytest.raises(ValueError, match="no notice of groups"):
            subject.make(cv=cv).fit(X, y, groups=GROUPS)
