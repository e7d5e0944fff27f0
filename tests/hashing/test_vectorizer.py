import io
import itertools
import pickle
import sys
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from statblitz.hashing import HashingVectorizer, _vectorizer
from tests.interruption import assert_interruptible

DOCUMENTS = [
    "The quick brown fox, the LAZY dog & a 42nd_cat.",
    "",
    " \t ",
    "I",
    "Ünïcödé ΟΔΟΣ Σ İstanbul ǅ ﬁn ½ \U0001d401old 日本語 の 🙂🙂 straße\u00a0\u2003end\n",
    "twelve bytes",
    "a long document " * 300,
]
#: Characters whose case, class or decomposition is out of the ordinary.
AWKWARD = (
    "Σσς'.:\u00ad\u02b0\u0345\u0301\u0327İ\u0131ẞǅﬃﷺ㍿½²한\u1112\u0e33_-\0\x1c\x85\xa0\u2028\u200d\u3000\t\n"
)


def assert_identical(found, expected):
    assert (found.shape, found.dtype, type(found)) == (expected.shape, expected.dtype, type(expected))
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(found, part), getattr(expected, part))


def assert_as_scikit_learn(documents, given=None, **params):
    expected = text.HashingVectorizer(**params).transform(documents)
    assert_identical(HashingVectorizer(**params).transform(documents if given is None else given), expected)


def arbitrary_text(rng, pages):
    """Runs of plain, awkward and arbitrary characters. Few pages of Unicode keep the test quick."""
    pools = ["ab AB  1", "the and ", AWKWARD, *([chr(128 * page + k) for k in range(128)] for page in pages)]
    chosen = rng.choice([0, 1, 2, 2, *rng.integers(len(pools), size=3)], size=rng.geometric(0.1))
    return "".join(pools[p][k] for p in chosen for k in rng.integers(len(pools[p]), size=rng.geometric(0.4)))


@pytest.mark.filterwarnings("ignore:Your stop_words")
@pytest.mark.parametrize("seed", range(12))
def test_arbitrary_unicode_and_settings_give_the_identical_matrix(seed, simd_level):
    rng = np.random.default_rng([seed, len(simd_level)])
    pages = [page for page in [*rng.integers(100, size=3), *rng.integers(1000, size=3)] if page >> 4 != 27]
    documents = [arbitrary_text(rng, [*pages, rng.integers(512, 0x110000 // 128)]) for _ in range(3)]
    documents += [arbitrary_text(rng, pages) for _ in range(40)]
    for _ in range(8):
        options = {
            "analyzer": ["word", "word", "char", "char_wb"],
            "ngram_range": [(1, 1), (1, 2), (2, 2), (1, 3), (4, 6)],
            "lowercase": [True, True, False],
            "strip_accents": [None, "ascii", "unicode"],
            "stop_words": [None, "english", ["ab", "a", "σς", "ss"]],
            "token_pattern": list(_vectorizer._SHORT_WORDS),
            "n_features": [1, 7, 64, 1000, 2**20, 2**30, 2**31 - 2],
            "binary": [False, False, True],
            "norm": ["l2", "l1", None],
            "alternate_sign": [True, False],
            "dtype": [np.float64, np.float32, np.int32],
        }
        params = {name: values[rng.integers(len(values))] for name, values in options.items()}
        assert_as_scikit_learn(documents, pa.array(documents) if seed % 2 else None, **params)
        ours, theirs = (cls(**params).build_analyzer() for cls in (HashingVectorizer, text.HashingVectorizer))
        assert [sorted(ours(doc)) for doc in documents] == [sorted(theirs(doc)) for doc in documents]


@pytest.mark.parametrize("strip_accents", [None, "unicode", "ascii"])
def test_every_character_that_folds_or_has_a_class_of_its_own(strip_accents):
    def is_special(c):
        return c.lower() != c or unicodedata.category(c) in ("Mn", "Lm", "Sk", "Cf", "Zs", "Nl", "No", "Pc")

    special = [c for c in map(chr, [*range(0x3400), *range(0xFB00, 0x10500)]) if is_special(c) or c.isspace()]
    documents = [f"a{c}Σ {c}Σ aΣ{c} aΣ{c}b {c}{c} {c}" for c in special]
    assert_as_scikit_learn(documents, strip_accents=strip_accents, ngram_range=(1, 2))


def chunked(kind):
    whole = pa.array(DOCUMENTS[-2:] + DOCUMENTS, kind)[2:]
    return pa.chunked_array([whole[:3], whole[:0], whole[3:]])


FORMS = {
    "tuple": tuple,
    "iterator": iter,
    "strings of NumPy": np.array,
    "objects of NumPy": lambda docs: np.array(docs, object),
    "values of a dict": lambda docs: dict(enumerate(docs)).values(),
    "bytes": lambda docs: [doc.encode() for doc in docs],
    "polars": pl.Series,
    "polars categories": lambda docs: pl.Series(docs, dtype=pl.Categorical),
    "polars bytes": lambda docs: pl.Series(docs).cast(pl.Binary),
    "Arrow dictionary": lambda docs: pa.array(docs).dictionary_encode(),
    **{
        f"Arrow {kind}": lambda _, kind=kind: chunked(kind)
        for kind in ("string", "large_string", "string_view", "binary")
    },
    **{
        f"pandas {dtype}": lambda docs, dtype=dtype: pd.Series(docs[::-1], dtype=dtype)[::-1]
        for dtype in (
            None,
            object,
            "category",
            "string[python]",
            "string[pyarrow]",
            pd.ArrowDtype(pa.large_string()),
        )
    },
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("params", [{}, {"token_pattern": r"\S+"}, {"preprocessor": str.upper}])
def test_documents_hash_alike_in_every_form(form, params, monkeypatch):
    monkeypatch.setattr(_vectorizer, "_BATCH_DOCUMENTS", 3)
    assert_as_scikit_learn(DOCUMENTS, FORMS[form](DOCUMENTS), **params)


@pytest.mark.parametrize(
    "params",
    [
        {"token_pattern": r"(\w)\w*", "ngram_range": (1, 3), "stop_words": ["t"]},
        {"tokenizer": str.split, "token_pattern": None, "ngram_range": (2, 2)},
        {"analyzer": str.split},
        {"preprocessor": str.swapcase, "analyzer": "char_wb", "ngram_range": (2, 4)},
        {"strip_accents": text.strip_tags, "stop_words": "english"},
    ],
)
def test_custom_steps(params):
    assert_as_scikit_learn(DOCUMENTS, **params)
    analyze = pickle.loads(pickle.dumps(HashingVectorizer(**params).build_analyzer()))
    assert sorted(analyze(DOCUMENTS[0])) == sorted(
        text.HashingVectorizer(**params).build_analyzer()(DOCUMENTS[0])
    )


@pytest.mark.parametrize(
    "method",
    [
        {"decode": lambda self, doc: doc[::-1]},
        {"build_preprocessor": lambda self: str.upper},
        {"build_tokenizer": lambda self: str.split},
        {"build_analyzer": lambda self: list},
        {"get_stop_words": lambda self: frozenset(["the"])},
    ],
)
def test_a_subclass_overrides_a_step(method):
    ours, theirs = (type("Own", (cls,), method)() for cls in (HashingVectorizer, text.HashingVectorizer))
    assert_identical(ours.transform(DOCUMENTS), theirs.transform(DOCUMENTS))


def test_files_and_encodings(tmp_path):
    paths = [tmp_path / f"{k}.txt" for k in range(len(DOCUMENTS))]
    for path, document in zip(paths, DOCUMENTS, strict=True):
        path.write_bytes(document.encode("utf-16"))
    assert_as_scikit_learn(paths, input="filename", encoding="utf-16")
    assert_as_scikit_learn([*map(str, paths)], input="filename", encoding="latin-1")
    found = HashingVectorizer(input="file").transform(map(io.StringIO, DOCUMENTS))
    assert_identical(found, text.HashingVectorizer().transform(DOCUMENTS))


@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb"])
def test_long_documents_and_many_at_any_thread_count(analyzer):
    rng = np.random.default_rng(0)
    words = np.array(["a", "Ab", "ΩΣ", "x" * 40, "ﷺ", "  ", *(f"w{k}" for k in range(3000))])
    documents = [" ".join(words[rng.zipf(1.3, size) % len(words)]) for size in [8000, *[10] * 1500]]
    params = {"analyzer": analyzer, "ngram_range": (2, 3), "strip_accents": "unicode", "dtype": np.float32}
    expected = text.HashingVectorizer(**params).transform(documents)
    for n_threads in (1, 3):
        with threadpool_limits(n_threads, user_api="statblitz"):
            assert_identical(HashingVectorizer(**params).transform(documents), expected)


@pytest.mark.parametrize("params", [{}, {"token_pattern": r"\S+"}, {"preprocessor": str.upper}])
@pytest.mark.parametrize(
    "documents",
    [
        *(["a", "b", gap] for gap in (None, np.nan, float("nan"), pd.NA)),
        *(make(["a", "b", None]) for make in (pd.Series, pl.Series, pa.array)),
    ],
)
def test_a_missing_document_is_refused_with_its_row(documents, params):
    with pytest.raises(ValueError, match="missing document in row 2"):
        HashingVectorizer(**params).transform(documents)


def test_a_row_is_counted_from_the_start_of_an_iterator(monkeypatch):
    monkeypatch.setattr(_vectorizer, "_BATCH_DOCUMENTS", 2)
    with pytest.raises(TypeError, match="row 3 of X is of type int"):
        HashingVectorizer().transform(iter(["a", "b", "c", 7]))
    with pytest.raises(ValueError, match="surrogate in row 3"):
        HashingVectorizer(analyzer="char").transform(iter(["a", "b", "c", "\ud800"]))
    with pytest.raises(ValueError, match="sample 1, counting from row 2"):
        HashingVectorizer(analyzer=list).transform(["a", "b", "c", "\ud800"])


@pytest.mark.parametrize(
    "bad", [b"\xff", b"ab\xc3", b"\x80", b"\xc0\x80", b"\xe2\x82x", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"]
)
def test_invalid_utf8(bad):
    documents = [b"good", b"some text that is longer than one look ahead " + bad]
    for form in (documents, pa.array(documents)):
        with pytest.raises(UnicodeDecodeError, match="row 1"):
            HashingVectorizer().transform(form)
        for policy in ("ignore", "replace"):
            assert_as_scikit_learn(documents, form, decode_error=policy, analyzer="char")
    with pytest.raises(ValueError, match="not valid UTF-8 in row 1"):
        HashingVectorizer().transform(pa.array(documents).view(pa.string()))


def test_lone_surrogates_part_words_as_in_scikit_learn():
    documents = ["ab\ud800cd \udfff", "\ud83d\ude00 split pair"]
    assert_as_scikit_learn(documents, ngram_range=(1, 2))
    assert_as_scikit_learn(documents, analyzer="char", strip_accents="ascii")


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ("one text", "string object received"),
        ([], "empty"),
        (pa.array([], pa.string()), "empty"),
        (pd.DataFrame({"text": ["a"]}), "table"),
        (np.array([["a", "b"]]), "row 0"),
        ([["a", "b"]], "row 0 of X is of type list"),
        (7, "iterable"),
    ],
)
def test_what_is_not_documents_is_refused(documents, message):
    with pytest.raises((TypeError, ValueError), match=message):
        HashingVectorizer().transform(documents)


@pytest.mark.parametrize(
    "params",
    [
        {"ngram_range": (2, 1)},
        {"ngram_range": (0, 1)},
        {"ngram_range": 2},
        {"analyzer": "words"},
        {"stop_words": "french"},
        {"strip_accents": "all"},
        {"token_pattern": None},
        {"token_pattern": "("},
        {"norm": "max"},
        {"n_features": 0},
        {"tokenizer": "split"},
        {"input": "path"},
    ],
)
def test_a_wrong_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        HashingVectorizer(**params).fit(DOCUMENTS)


def test_settings_without_effect_warn():
    with pytest.warns(UserWarning, match="'stop_words' will not be used"):
        HashingVectorizer(analyzer="char", stop_words="english").fit(DOCUMENTS)
    with pytest.warns(UserWarning, match=r"tokens \['the'\] not in stop_words"):
        HashingVectorizer(stop_words=["The"]).fit(DOCUMENTS)


def test_the_callers_strings_do_not_grow():
    document = "".join(["żółć"] * 100)
    size = sys.getsizeof(document)
    HashingVectorizer().transform([document])
    assert sys.getsizeof(document) == size


@pytest.mark.parametrize("params", [{}, {"binary": True, "norm": "l1"}, {"dtype": np.float32, "norm": None}])
@pytest.mark.parametrize("n_features", [16, 2**12])
def test_idf_weights_are_scikit_learns_however_the_documents_arrive(params, n_features, monkeypatch):
    monkeypatch.setattr(_vectorizer, "_BATCH_DOCUMENTS", 2)
    params = params | {"n_features": n_features}
    weigher = text.TfidfTransformer(norm=params.get("norm", "l2"))
    theirs = make_pipeline(text.HashingVectorizer(**params | {"norm": None}), weigher)
    expected = theirs.fit_transform(DOCUMENTS)
    ours = HashingVectorizer(use_idf=True, **params)
    for found in (
        ours.partial_fit(DOCUMENTS[:3]).partial_fit(pl.Series(DOCUMENTS[3:])).transform(DOCUMENTS),
        ours.fit(iter(DOCUMENTS)).transform(DOCUMENTS),
        ours.fit_transform(iter(DOCUMENTS)),
    ):
        assert found.dtype == expected.dtype
        assert_allclose(found.toarray(), expected.toarray(), rtol=10 * np.finfo(found.dtype).eps)
    assert_allclose(ours.idf_, weigher.idf_, rtol=1e-6)


def test_idf_weights_must_be_learnt_and_outlast_a_failure():
    vectorizer = HashingVectorizer(use_idf=True, n_features=64)
    with pytest.raises(NotFittedError):
        vectorizer.transform(DOCUMENTS)
    before = vectorizer.fit(DOCUMENTS).idf_
    for method in (vectorizer.fit, vectorizer.partial_fit):
        with pytest.raises(ValueError, match="missing"):
            method(["new words", None])
    assert_array_equal(vectorizer.idf_, before)
    with pytest.raises(ValueError, match="n_features has changed"):
        vectorizer.set_params(n_features=32).transform(DOCUMENTS)
    assert not hasattr(vectorizer.set_params(use_idf=False).fit(DOCUMENTS), "idf_")


def test_in_a_column_transformer():
    table = pd.DataFrame({"text": DOCUMENTS})
    found = ColumnTransformer([("words", HashingVectorizer(), "text")]).fit_transform(table)
    assert_identical(found, text.HashingVectorizer().transform(DOCUMENTS))


def test_ctrl_c_stops_one_long_document_and_a_stream():
    document = "ab " * 10**6
    assert_interruptible(lambda: HashingVectorizer(ngram_range=(10**5, 10**5)).transform([document]))
    assert_interruptible(lambda: HashingVectorizer(use_idf=True).fit(itertools.repeat(document)))
