import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from statblitz.hashing import HashedLinearRegression, HashedLogisticRegression, HashingVectorizer
from tests.hashing.samples import reviews

DUAL = {"solver": "dual", "tol": 1e-14, "max_iter": 50_000, "random_state": 0}


def sample(n_rows=300, n_columns=8):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.4)
    return sp.csr_array(X), (X[:, :3] + 0.3 * rng.gumbel(size=(n_rows, 3))).argmax(axis=1)


def test_a_column_is_its_own_slot_in_any_units():
    X, y = sample()
    X = X @ sp.diags_array([1, 1e3, 1, 1e-3, 1, 1, 50, 1])
    model = HashedLogisticRegression(8, **DUAL).fit(X, y)
    exact = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(model.coef_, exact.coef_, atol=1e-5)
    model = HashedLinearRegression(8, **DUAL).fit(X, y)
    assert_allclose(model.coef_, Ridge().fit(X.toarray(), y).coef_, atol=1e-6)


def test_columns_past_the_table_wrap_around():
    X, y = sample()
    folded = X.toarray().reshape(-1, 2, 4).sum(axis=1)
    assert_allclose(
        HashedLinearRegression(4, **DUAL).fit(X, y).coef_, Ridge().fit(folded, y).coef_, atol=1e-6
    )


@pytest.mark.parametrize("pairs", ["all", [(0, 5), (2, 1)]])
def test_pairs_of_columns(pairs):
    X, y = sample()
    dense = X.toarray()
    chosen = itertools.combinations(range(8), 2) if pairs == "all" else pairs
    expansion = np.column_stack([dense, *(dense[:, a] * dense[:, b] for a, b in chosen)])
    model = HashedLinearRegression(2**16, interactions=pairs, **DUAL).fit(X, y)
    assert_allclose(model.predict(X), Ridge().fit(expansion, y).predict(expansion), atol=1e-5)


@pytest.mark.parametrize("solver", ["adagrad", "ftrl"])
def test_online_scores_are_linear_and_large_or_small_units_are_learnt(solver):
    X, y = sample(3000)
    model = HashedLogisticRegression(8, solver=solver, shuffle=False)
    accuracy = model.fit(X, y).score(X, y)
    assert accuracy > LogisticRegression().fit(X, y).score(X, y) - 0.02
    for units in (1e-9, 1e9, [1, 1e6, 1, 1e6, 1, 1, 1, 1e3]):
        scaled = X @ sp.diags_array(np.ones(8) * units)
        assert model.fit(scaled, y).score(scaled, y) > accuracy - 0.02
        expected = scaled @ (model.coef_ / model.scale_).T + model.intercept_
        assert_allclose(model.decision_function(scaled), expected, atol=1e-10)


def test_a_stream_of_matrices_and_any_form_at_prediction():
    X, y = sample(1200)
    expected = HashedLogisticRegression(8, shuffle=False).fit(X, y).predict_proba(X)
    model = HashedLogisticRegression(8).fit(
        (X[a:b].tocoo(), y[a:b]) for a, b in [(0, 500), (500, 500), (500, 1200)]
    )
    for form in (
        X.tocsc(),
        X.toarray(),
        iter([X[:7], X[7:]]),
        sp.csr_array(np.where(X.toarray(), X.toarray(), np.nan)),
    ):
        assert_array_equal(model.predict_proba(form), expected)
    model.fit(X.toarray(), y)
    assert_array_equal(model.predict_proba(X), model.predict_proba(X.toarray()))


def test_after_a_vectorizer():
    (X, y), (X_test, y_test) = reviews(2000), reviews(1000, seed=1)
    ours, batch = (
        make_pipeline(HashingVectorizer(n_features=2**12, use_idf=True), model).fit(X["text"], y)
        for model in (HashedLogisticRegression(2**12, random_state=0), LogisticRegression())
    )
    assert ours.score(X_test["text"], y_test) > batch.score(X_test["text"], y_test) - 0.02


@pytest.mark.parametrize(
    "params", [{"categorical_features": "all"}, {"text_features": [0]}, {"hash": "dictionary"}]
)
def test_settings_for_tables_are_refused(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))}.* to tables"):
        HashedLogisticRegression(**params).fit(*sample())


def test_another_width_is_refused():
    X, y = sample()
    with pytest.raises(ValueError, match="X has 7 features"):
        HashedLogisticRegression(8).fit(X, y).predict(X[:, :7])
