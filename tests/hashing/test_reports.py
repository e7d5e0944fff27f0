"""The progressive loss, and the names behind weights."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss

from statblitz.hashing import HashedLinearRegression, HashedLogisticRegression, HashingVectorizer
from tests.hashing.samples import clicks, reviews

DUAL = {"solver": "dual", "tol": 1e-14, "max_iter": 50_000, "random_state": 0}


@pytest.mark.parametrize("solver", ["adagrad", "ftrl"])
@pytest.mark.parametrize("cls", [HashedLogisticRegression, HashedLinearRegression])
def test_the_progressive_loss_is_that_of_predicting_each_row_before_learning_it(cls, solver):
    X, y = clicks(20)
    X, weights, is_logistic = X[["site", "ad"]], 1.0 + np.arange(20) % 3, cls is HashedLogisticRegression
    y = y if is_logistic else 100 * y + 7.0
    stepwise, losses = cls(64, solver=solver), [np.log(2) if is_logistic else y[0] ** 2]
    for i in range(1, 20):
        stepwise.partial_fit(X[i - 1 : i], y[i - 1 : i], sample_weight=weights[i - 1 : i])
        row = X[i : i + 1]
        losses.append(
            -stepwise.predict_log_proba(row)[0, y[i]]
            if is_logistic
            else (stepwise.predict(row)[0] - y[i]) ** 2
        )

    def mean(start, stop):
        return np.average(losses[start:stop], weights=weights[start:stop])

    model = cls(64, solver=solver, shuffle=False, max_iter=3).fit(X, y, weights)
    stages = [(0, 1), (1, 2), (2, 4), (4, 8), (8, 16), (16, 20)]
    assert_allclose(
        model.progressive_curve_, [[stop, mean(0, stop), mean(start, stop)] for start, stop in stages]
    )
    assert model.progressive_loss_ == pytest.approx(mean(0, 20))


def test_the_latest_progressive_loss_foretells_the_held_out_one():
    (X, y), (X_test, y_test) = reviews(4096), reviews(3000, seed=1)
    model = HashedLogisticRegression(2**10, text_features=["text"], random_state=0).fit(X, y)
    assert model.progressive_curve_[-1, 2] == pytest.approx(
        log_loss(y_test, model.predict_proba(X_test)), abs=0.04
    )
    assert not hasattr(model.set_params(solver="dual").fit(X[:50], y[:50]), "progressive_loss_")


def test_verbose_shows_the_loss(capsys):
    X, y = clicks()
    for given in ((X, y), ([X.assign(y=y)] * 2, "y")):
        model = HashedLogisticRegression(64, verbose=True).fit(*given)
        assert f"progressive loss {model.progressive_loss_:.5g}" in capsys.readouterr().err


@pytest.mark.parametrize("hash", ["murmur3", "fnv1a", "cantor", "direct", "dictionary"])
def test_the_largest_weights_are_those_of_the_named_expansion(hash):
    X, y = clicks()
    X = X[["site", "ad"]]
    both = ("ad=" + X["ad"] + " * site=" + X["site"]).rename("")
    expansion = pd.concat([pd.get_dummies(X, prefix_sep="="), pd.get_dummies(both)], axis=1)
    exact = pd.Series(Ridge().fit(expansion, y).coef_, expansion.columns).sort_values(key=abs)[::-1][:7]
    model = HashedLinearRegression(hash=hash, interactions="all", **DUAL).fit(X, y)
    found = model.largest_weights(pd.concat([X[::-1], X[:1].assign(ad="unseen")]), 7)
    assert found.term.tolist() == exact.index.tolist()
    assert_allclose(found.weight, exact, atol=1e-6)
    assert_allclose(np.abs(model.coef_[found.slot]), np.abs(found.weight))
    assert_array_equal(found.rows, expansion[exact.index].sum() + (exact.index == f"site={X['site'][0]}"))
    assert list(found.to_frame()) == ["term", "weight", "rows", "slot", "shared_with"]


def test_each_class_lists_its_words_with_or_without_a_vectorizer():
    X, y = reviews(300)
    counter, vectorizer = CountVectorizer().fit(X["text"]), HashingVectorizer(n_features=2**17, norm=None)
    exact = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(counter.transform(X["text"]), y).coef_
    words = counter.get_feature_names_out()[np.argsort(-exact)[:, :4]].ravel()
    direct = HashedLogisticRegression(2**17, text_features="all", **DUAL).fit(X[["text"]], y)
    after = HashedLogisticRegression(2**17, **DUAL).fit(vectorizer.transform(X["text"]), y)
    for found, prefix in [
        (direct.largest_weights(X[["text"]], 4), "text="),
        (after.largest_weights(X["text"], 4, vectorizer=vectorizer), ""),
    ]:
        assert_array_equal(found.term, prefix + words)
        assert_array_equal(found.label, np.repeat([0, 1, 2], 4))
        assert_allclose(found.weight, -np.sort(-exact)[:, :4].ravel(), atol=1e-5)
    with pytest.raises(ValueError, match="this vectorizer's n_features"):
        direct.largest_weights(X["text"], vectorizer=vectorizer)


def test_a_shared_slot_goes_by_its_most_frequent_term():
    X = pd.DataFrame({"c": list("abbccc")})
    found = HashedLinearRegression(1, shuffle=False).fit(X, np.arange(6.0)).largest_weights(X)
    assert (found.term.tolist(), found.shared_with.tolist()) == (["c=c"], [2])


def test_the_columns_of_a_sparse_matrix_and_an_empty_sample():
    X = sp.csr_array(np.tile(np.eye(3), (5, 1)))
    model = HashedLinearRegression(8, fit_intercept=False, **DUAL).fit(X, X @ [1, -9, 4])
    assert model.largest_weights(X, 2).term.tolist() == ["x1", "x2"]
    model = HashedLogisticRegression(8, text_features="all").fit(["aa", "bb", "cc"], [0, 1, 2])
    assert not len(model.largest_weights([""]).term)
