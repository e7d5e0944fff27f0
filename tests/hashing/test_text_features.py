import re
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_limits

import statblitz
from statblitz.hashing import (
    FeatureHasher,
    HashedLinearRegression,
    HashedLogisticRegression,
    collision_report,
)
from tests.hashing.samples import reviews
from tests.oracles.hashing import hashed_row

TEXT = ["The cat, the CAT and Ödön", None, "", "a", "supercalifragilisticexpialidocious " * 2]
TABLE = {"n": [1.5, 2, None, 0, 4], "body": TEXT, "city": ["Oslo", "Rome", None, "Oslo", "Rome"]}


def word_counts(name, text, **settings):
    return Counter(f"{name}={token}" for token in CountVectorizer(**settings).build_analyzer()(text or ""))


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pa.table, lambda table: pd.DataFrame(table, dtype=object)]
)
@pytest.mark.parametrize("hash", ["murmur3", "fnv1a"])
@pytest.mark.parametrize("pairs", [None, "all", [("city", "body")]])
def test_tokens_pair_with_other_columns_and_not_with_each_other(make, hash, pairs):
    found = FeatureHasher(97, hash=hash, interactions=pairs, text_features=["body"]).transform(make(TABLE))
    for row, n, text, city in zip(found.toarray(), *TABLE.values(), strict=True):
        cells, words = {k: v for k, v in (("n", n), ("city", city)) if v}, word_counts("body", text)
        chosen = [
            (word, cell) for word in words for cell in cells if pairs == "all" or (pairs and cell == "city")
        ]
        chosen += [("n", "city")] * (pairs == "all" and len(cells) == 2)
        assert_allclose(row, hashed_row(cells | words, 97, hash, chosen))


def test_two_columns_of_text_pair_with_each_other():
    table = {"query": ["red shoe"], "title": ["Shoe, blue shoe"]}
    query, title = (word_counts(name, texts[0]) for name, texts in table.items())
    expected = hashed_row(query | title, 97, pairs=[(a, b) for a in query for b in title])
    found = FeatureHasher(97, interactions="all", text_features="all").transform(pa.table(table))
    assert_array_equal(found.toarray()[0], expected)


@pytest.mark.parametrize("name", ["a", "ab", "abc", "abcd", "größe der schuhe"])
@pytest.mark.parametrize(
    "settings",
    [
        {"ngram_range": (1, 3), "stop_words": "english"},
        {"analyzer": "char_wb", "ngram_range": (1, 20), "strip_accents": "ascii"},
        {"analyzer": "char", "lowercase": False, "binary": True},
    ],
)
def test_a_column_has_its_own_settings(name, settings):
    texts = [*TEXT, " ".join(f"w{k * k % 1500}" for k in range(2000))]
    counts = [word_counts(name, text, **settings) for text in texts]
    expected = FeatureHasher().transform(
        [dict.fromkeys(c, 1) for c in counts] if "binary" in settings else counts
    )
    assert (
        FeatureHasher(text_features={name: settings}).transform(pl.DataFrame({name: texts})) != expected
    ).nnz == 0


@pytest.mark.parametrize("hash", ["murmur3", "dictionary", "direct"])
def test_the_dual_fit_is_that_of_the_counts(hash):
    X, y = reviews(150)
    matrix = np.c_[
        CountVectorizer().fit_transform(X["text"]).toarray(), pd.get_dummies(X["shop"]), X["price"]
    ]
    shared = {"hash": hash, "text_features": ["text"], "solver": "dual", "tol": 1e-14, "random_state": 0}
    exact = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(matrix, y)
    model = HashedLogisticRegression(2**19, **shared).fit(X, y)
    assert_allclose(
        model.predict_proba(X.assign(text=X["text"] + " unseen")), exact.predict_proba(matrix), atol=1e-5
    )
    model = HashedLinearRegression(2**19, **shared).fit(X, y)
    assert_allclose(model.predict(X), Ridge().fit(matrix, y).predict(matrix), atol=1e-5)


@pytest.mark.parametrize("solver", ["adagrad", "ftrl"])
def test_an_online_model_takes_roots_of_counts_and_caps_a_long_text(solver):
    X, y = reviews(400)
    model = HashedLogisticRegression(2**12, text_features=["text"], solver=solver).fit(X[["text"]], y)
    counts = [word_counts("text", text) for text in X["text"]]
    damped = [{word: np.sqrt(n * min(1, 16 / c.total())) for word, n in c.items()} for c in counts]
    expected = FeatureHasher(2**12).transform(damped) @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(X[["text"]]), expected, atol=1e-12)
    exact = HashedLogisticRegression(hash="dictionary", text_features="all", solver=solver, shuffle=False)
    hashed = HashedLogisticRegression(2**19, text_features="all", solver=solver, shuffle=False)
    longer = X["text"] + " words never seen"
    assert_allclose(*(each.fit(X["text"], y).predict_proba(longer) for each in (exact, hashed)))


def test_one_pass_comes_close_to_a_batch_fit():
    (X, y), (X_test, y_test) = reviews(3000), reviews(2000, seed=1)
    counter = CountVectorizer().fit(X["text"])
    batch = LogisticRegression(C=0.1).fit(counter.transform(X["text"]), y)
    model = HashedLogisticRegression(2**14, text_features=["text"], random_state=0).fit(X, y)
    assert model.score(X_test, y_test) > batch.score(counter.transform(X_test["text"]), y_test) - 0.02 > 0.7


def test_a_noisy_regression_comes_close_to_a_ridge():
    (X, y), (X_test, y_test) = reviews(3000), reviews(2000, seed=1)
    rng = np.random.default_rng(0)
    y, y_test = (values + 2 * rng.normal(size=len(values)) for values in (y, y_test))
    vectorizer = TfidfVectorizer().fit(X["text"])
    matrices = vectorizer.transform(X["text"]), vectorizer.transform(X_test["text"])

    def error(model, train, test):
        return np.mean((model.fit(train, y).predict(test) - y_test) ** 2)

    most = 1.03 * error(Ridge(), *matrices)
    assert most < np.var(y_test)
    assert error(HashedLinearRegression(2**12, random_state=0), *matrices) < most
    assert (
        error(HashedLinearRegression(2**12, text_features="all", random_state=0), X["text"], X_test["text"])
        < most
    )


def test_any_form_batch_size_or_thread_count_gives_the_same_bits(tmp_path):
    X, y = reviews(2000)
    model = HashedLogisticRegression(2**10, text_features={0: {"ngram_range": (1, 2)}}, shuffle=False)
    texts = X["text"].tolist()
    with threadpool_limits(1, user_api="statblitz"):
        expected = model.fit(texts, y).predict_proba(texts)
    forms = [np.array(texts), X["text"], pl.Series(texts), pa.array(texts), [[text] for text in texts]]
    for form in [*forms, [text.encode() for text in texts], X["text"].astype("category")]:
        assert_array_equal(model.fit(form, y).predict_proba(form), expected)
    model.fit((texts[k : k + 300], y[k : k + 300]) for k in range(0, 2000, 300))
    statblitz.save(model, tmp_path / "model.zip")
    loaded = statblitz.load(tmp_path / "model.zip")
    assert_array_equal(loaded.predict_proba(texts), expected)
    assert_array_equal(loaded.partial_fit(texts, y).coef_, model.partial_fit(texts, y).coef_)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.from_pandas, pa.table])
def test_sentences_that_are_not_declared_are_refused_with_both_readings(make):
    X, y = reviews(60)
    both = re.escape("text_features=['text']") + ".*" + re.escape("categorical_features=['text']")
    for call in (
        HashedLogisticRegression().fit,
        HashedLinearRegression().partial_fit,
        FeatureHasher().fit_transform,
    ):
        with pytest.raises(ValueError, match=both):
            call(make(X), y)
    with pytest.raises(ValueError, match=both):
        FeatureHasher(text_features=["shop"]).transform(make(X))
    expected = FeatureHasher().transform(X.to_dict("records"))
    for hasher, table in [
        (FeatureHasher(categorical_features=["text"]), X),
        (FeatureHasher(text_features=[]), X),
        (FeatureHasher(), X.astype({"text": "category"})),
    ]:
        assert (hasher.transform(make(table)) != expected).nnz == 0


def test_what_looks_like_text():
    def is_refused(cells):
        try:
            FeatureHasher().transform(pa.table({"c": cells}))
        except ValueError:
            return True
        return False

    rng = np.random.default_rng(0)
    assert is_refused(["".join(map(chr, row)) for row in rng.integers(0x4E00, 0x5000, (50, 20))])
    assert is_refused([None] * 900 + reviews(100)[0]["text"].tolist())
    assert not is_refused([rng.bytes(18).hex() for _ in range(100)])
    assert not is_refused(
        [f"Browser 5.0 (a long user agent) build {k}" for k in rng.integers(3000, size=20_000)]
    )


def test_a_fitted_model_does_not_second_guess_a_column():
    X, y = reviews(60)
    model = HashedLogisticRegression().fit(X.assign(text="short"), y)
    assert model.partial_fit(X, y).predict(X).shape == (60,)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (pd.Series(["a", 7], dtype=object), "'t' holds a value of type int in row 1"),
        (pd.Series([b"a", b"\xff"]), "'t' is not valid UTF-8 in row 1"),
        (pd.Series(["a", "\ud800"], dtype=object), "'t' has a lone surrogate in row 1"),
        (pd.Series([["a"], ["b"]]), "'t' holds a value of type list"),
    ],
)
def test_bad_text_is_refused_with_its_row(cells, message):
    with pytest.raises((TypeError, ValueError), match=message):
        FeatureHasher(text_features={"t": {"analyzer": "char"}}).transform(cells.to_frame("t"))


def test_a_batch_in_which_all_text_is_missing():
    for table in (pd.DataFrame({"t": [np.nan] * 2}), pa.table({"t": [None] * 2})):
        assert FeatureHasher(text_features="all").transform(table).nnz == 0


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"text_features": ["nowhere"]}, "text_features names 'nowhere'"),
        ({"text_features": "body"}, "text_features must be"),
        ({"text_features": {"body": {"norm": "l2"}}}, "settings of a column"),
        ({"text_features": {"body": {"analyzer": "char", "stop_words": "english"}}}, "no effect"),
        ({"text_features": ["body"], "categorical_features": ["body"]}, "in both"),
    ],
)
def test_wrong_declarations(params, message):
    with pytest.raises(ValueError, match=message):
        FeatureHasher(**params).transform(pd.DataFrame(TABLE))


def test_all_categories_are_all_other_columns_and_dicts_have_no_text():
    table = pd.DataFrame(TABLE)
    found, expected = (
        FeatureHasher(text_features=["body"], categorical_features=c).transform(table) for c in ("all", ["n"])
    )
    assert (found != expected).nnz == 0
    with pytest.raises(ValueError, match="applies to tables"):
        FeatureHasher(text_features=["body"]).transform([{"body": "some text"}])


def test_collisions_of_words():
    X, _ = reviews(50)
    report = collision_report(X[["text"]], 64, text_features="all", n_trials=2, random_state=0)
    assert report.n_terms == len(CountVectorizer().fit(X["text"]).vocabulary_)
