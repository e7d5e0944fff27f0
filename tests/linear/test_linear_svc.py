import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from statblitz.linear import LinearSVC
from tests.sparse_text import documents


def data(kind):
    if kind in ("text", "wide"):
        X, y = documents()
        return X if kind == "text" else X.toarray(), y
    X, y = load_wine(return_X_y=True)
    return scale(X)[:, :5] + 1, y if kind == "wine" else y == 1


@pytest.mark.parametrize("kind", ["text", "wide", "wine", "two classes"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss": "hinge", "C": 0.3},
        {"penalty": "l1"},
        {"fit_intercept": False},
        {"intercept_scaling": 5, "class_weight": "balanced"},
        {"loss": "hinge", "class_weight": {0: 3}},
    ],
    ids=str,
)
def test_the_planes_are_those_of_liblinear(kind, settings):
    X, y = data(kind)
    weights = 0.5 + np.arange(len(y)) % 3
    ours = LinearSVC(**settings, tol=1e-10).fit(X, y, weights)
    theirs = svm.LinearSVC(**settings, tol=1e-8, max_iter=10**6, random_state=0).fit(X, y, weights)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


def test_other_objectives_are_refused_by_name():
    with pytest.raises(ValueError, match="squared_hinge"):
        LinearSVC("l1", "hinge").fit(*data("wine"))
    with pytest.raises(ValueError, match="StructuredSVM"):
        LinearSVC(multi_class="crammer_singer").fit(*data("wine"))
