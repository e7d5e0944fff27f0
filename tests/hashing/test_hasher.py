import itertools
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn import feature_extraction

from statblitz.hashing import FeatureHasher, murmur3_32
from tests.hashing.samples import assert_same_matrix, clicks
from tests.interruption import assert_interruptible
from tests.oracles.hashing import hashed_row

TOKENS = [["a", "b", "a", "é🙂", b"\xff", ""], [], ("x",), [f"t{k % 400}" for k in range(500)], {"s"}]
DICTS = [{"a": 1.5, "b": "ö", "c": 0, b"d": -2, "e": "", 3: "x", b"f": "y", "g": True}, {}, Counter("hello")]
SAMPLES = {
    "string": TOKENS,
    "dict": DICTS,
    "pair": [[*sample.items(), ["a", np.float32(2)]] for sample in DICTS],
}


@pytest.mark.parametrize("input_type", SAMPLES)
@pytest.mark.parametrize("n_features", [1, 7, 64, 2**20, 2**31 - 1])
@pytest.mark.parametrize("options", [{}, {"alternate_sign": False, "dtype": np.float32}])
def test_the_matrix_is_that_of_scikit_learn(input_type, n_features, options, simd_level):
    ours, theirs = (
        cls(n_features, input_type=input_type, **options)
        for cls in (FeatureHasher, feature_extraction.FeatureHasher)
    )
    assert_same_matrix(ours.transform(SAMPLES[input_type]), theirs.transform(SAMPLES[input_type]))


def test_many_rows_generators_and_arrays():
    array = np.random.default_rng(0).integers(300, size=(6000, 30)).astype(str)
    expected = feature_extraction.FeatureHasher(100, input_type="string").transform(array)
    lists = array.tolist()
    sliced = pa.chunked_array([pa.array([["x"], *lists[:10]])[1:], pa.array(lists[10:])])
    arrow_series = pd.Series(sliced, dtype=pd.ArrowDtype(sliced.type))
    for samples in (array, lists, map(iter, lists), pd.Series(lists), pl.Series(lists), sliced, arrow_series):
        assert_same_matrix(FeatureHasher(100, input_type="string").fit_transform(samples), expected)


@pytest.mark.parametrize("n_features", [1000, 2**20, 2**31 - 1])
def test_the_most_negative_hash(n_features):
    assert murmur3_32("22pcs efuture", signed=True) == -(2**31)
    matrix = FeatureHasher(n_features, input_type="string").transform([["22pcs efuture"]])
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([2**31 % n_features], [-1])


@pytest.mark.parametrize("hash", ["murmur3", "fnv1a", "cantor"])
@pytest.mark.parametrize("pairs", [None, "all", [("ad", "site"), ("price", "slot"), ("site", "price")]])
@pytest.mark.parametrize("size", [64, 1001])
def test_pairs_follow_their_definition(hash, pairs, size, simd_level):
    X = clicks(8)[0].assign(**{f"extra{j}": j for j in range(20)})
    records = X.to_dict("records")
    hasher = FeatureHasher(size, hash=hash, interactions=pairs)
    expected = [hashed_row(record, size, hash, pairs) for record in records]
    for samples in (X, X[X.columns[::-1]], records):
        assert_allclose(hasher.transform(samples).toarray(), expected, atol=1e-11)


@pytest.mark.parametrize(
    ("hash", "entries"),
    [
        ("murmur3", {223137: 1, 427345: 2, 546959: 2}),
        ("fnv1a", {84380: 2, 462465: -2, 781150: -1}),
        ("cantor", {125052: 2, 223137: 1, 427345: 2}),
    ],
)
def test_stored_models_can_rely_on_these_slots(hash, entries):
    matrix = FeatureHasher(hash=hash, interactions="all").transform([{"city": "Oslo", "age": 2}])
    assert dict(zip(matrix.indices.tolist(), matrix.data.tolist(), strict=True)) == entries


def test_a_field_of_tokens_may_have_many_features():
    def count(pairs):
        hasher = FeatureHasher(input_type="string", interactions=pairs)
        return hasher.transform([["w=a", "u=1", "w=b", "w=c", "other"]]).nnz - 5

    assert [count([("w", "u")]), count([("w", "w")]), count([("u", "w"), ("w", "u")]), count("all")] == [
        3,
        3,
        3,
        10,
    ]


def test_missing_values_in_dicts_give_no_feature():
    assert FeatureHasher().transform([{"a": None, "b": np.nan, "c": pd.NA}]).nnz == 0


@pytest.mark.parametrize(
    ("input_type", "samples", "message"),
    [
        ("string", [["a"], "bare"], "single string, but sample 1"),
        ("string", [b"bare"], "single string"),
        ("string", pl.Series(["bare"]), "single string"),
        ("string", [["a", 1]], "must be strings"),
        ("string", pa.array([[1]]), "must be strings"),
        ("string", [["\ud800"]], "surrogates"),
        ("string", [], "empty"),
        ("dict", None, "raw_X must be"),
        ("dict", [["a"]], "not a mapping"),
        ("dict", [{"a": [1]}], "'a'.*list"),
        ("dict", [{"a": np.inf}], "'a' is infinite"),
        ("pair", [["ab"]], "pairs"),
    ],
)
def test_bad_samples_are_refused(input_type, samples, message):
    with pytest.raises((TypeError, ValueError), match=message):
        FeatureHasher(input_type=input_type).transform(samples)


def test_a_narrow_output_never_wraps():
    hasher = FeatureHasher(1, input_type="string", alternate_sign=False, dtype=np.int8)
    assert hasher.transform([["a"] * 127]).data.tolist() == [127]
    with pytest.raises(OverflowError, match="int8"):
        hasher.transform([["a"] * 128])


def test_an_impossible_matrix_is_refused(monkeypatch):
    monkeypatch.setattr("statblitz._runtime.memory.memory_limit", lambda: 10**8)
    with pytest.raises(MemoryError, match="stores no pairs"):
        FeatureHasher(interactions="all").transform(np.ones((100, 1000)))


def test_ctrl_c_stops_an_endless_iterable():
    hasher = FeatureHasher(input_type="string")
    assert_interruptible(lambda: hasher.transform(itertools.repeat(["a"])), after=0.05)
    assert_interruptible(lambda: hasher.transform([itertools.repeat("a")]), after=0.05)
