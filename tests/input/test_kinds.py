"""What each kind of column becomes."""

import datetime as dt
import decimal
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from statblitz import causal, kernels, transfer
from statblitz._input import read_table
from statblitz.cluster import KMeans
from statblitz.forest import RandomForestRegressor
from statblitz.hashing import FeatureHasher
from statblitz.linear import LassoCV, LinearRegression, LogisticRegression, Ridge
from statblitz.semi_supervised import LabelSpreading
from statblitz.smoothing import SmoothingSpline
from tests.input.frames import FACTORS, LIBRARIES, NUMBERS, TIMES, as_numbers, every_kind

DAY = 86_400e6
MORE = LIBRARIES | {
    "objects": lambda frame: frame.astype(object),
    "records": lambda frame: frame.to_dict("records"),
}


def values_of(table):
    return read_table(table, "X", allow_nan=True)[0]


@pytest.mark.parametrize("library", MORE)
def test_times_are_microseconds_and_a_null_is_missing_in_every_type(library):
    frame = every_kind().astype({"count": "Int64", "flag": "boolean"})
    gaps = np.eye(len(frame), frame.shape[1], dtype=bool)
    matrix = values_of(MORE[library](frame.mask(gaps)))
    assert_array_equal(np.isnan(matrix), gaps)
    width = len(NUMBERS + TIMES)
    assert_array_equal(matrix[20:, :width], as_numbers(frame[NUMBERS + TIMES])[20:])


PERIODS = pd.DataFrame({"t": pd.period_range("1970-01", periods=2, freq="M")})


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (PERIODS, [0, 31 * DAY]),
        (PERIODS.astype(object), [0, 31 * DAY]),
        (pl.from_pandas(PERIODS), [0, 31 * DAY]),
        (pa.Table.from_pandas(PERIODS), [0, 31 * DAY]),
        (np.array([["1970-01"], ["1970-02"]], "M8[M]"), [0, 31 * DAY]),
        (np.array([[1500], [-1]], "m8[ns]"), [1.5, -0.001]),
        (np.array([["0001-01-01"], ["NaT"]], "M8[D]"), [-719_162 * DAY, np.nan]),
        (pa.table({"t": pa.array([0, 86_400_000], pa.date64())}), [0, DAY]),
        (pa.table({"t": pa.array([1, None], pa.time32("s"))}), [1e6, np.nan]),
        (pa.table({"t": [decimal.Decimal("1.5"), None]}), [1.5, np.nan]),
        (pl.DataFrame({"t": [decimal.Decimal("1.5"), None]}), [1.5, np.nan]),
        (pa.table({"s": pa.array(["v", None, "u"], pa.string_view())}), [1, np.nan, 0]),
        (pa.table({"s": pa.array([7, None, 5]).dictionary_encode()}), [0, np.nan, 1]),
        (pa.record_batch({"s": ["v", "u"]}), [1, 0]),
        (pl.DataFrame({"s": ["v", None, "u"]}).cast(pl.Categorical), [1, np.nan, 0]),
        (pl.DataFrame({"s": [None, None]}), [np.nan, np.nan]),
        (np.array([("v",), ("u",)], [("s", "U1")]), [1, 0]),
        ([["v"], ["u"]], [1, 0]),
    ],
)
def test_rarer_types(table, expected):
    assert_allclose(values_of(table)[:, 0], expected, 1e-12)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([dt.date(2020, 1, 1), "?"], r"mixes dates with '\?'"),
        ([dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, tzinfo=dt.UTC)], "time zone"),
        ([[1], [2]], "column of its own"),
        ([*map(str, range(30)), "n/a", ""], "'', 'n/a'"),
        ([*"12345" * 8, "?"], r"'\?'"),
        ([*range(30), "<5"], "'<5'"),
        ([f"{k},000" for k in range(30)], "numbers as text"),
        ([f"{k / 7:.3f}" for k in range(30)], "numbers as text"),
    ],
)
def test_a_column_that_is_not_what_it_seems_is_named(cells, message):
    with pytest.raises(ValueError, match=f"Column 'v'.*{message}"):
        values_of(pd.DataFrame({"v": pd.Series(cells, dtype=object)}))


@pytest.mark.parametrize("cells", [["0", "1", "2", "3+"] * 9, [f"{k:05}" for k in range(40)], ["a", "?"] * 9])
def test_labels_may_look_like_numbers(cells):
    assert len(read_table({"v": cells}, "X")[1].categories[0]) == len(set(cells))


def test_a_declared_category_may_hold_marks():
    frame = pd.read_csv(io.StringIO("v\n" + "\n".join([*map(str, range(30)), "?"])), dtype="category")
    assert len(read_table(frame, "X")[1].categories[0]) == 31


@pytest.mark.parametrize("model", [RandomForestRegressor(5, random_state=0), Ridge()], ids=repr)
def test_a_few_rows_in_any_form_equal_their_place_among_many(model):
    frame = every_kind().assign(region=lambda frame: frame.region.cat.rename_categories(["x", "y", "z"]))
    model.fit(frame, frame.amount + frame.site.cat.codes + frame.day.map(dt.date.toordinal) / 100)
    new = every_kind(seed=1).assign(text="never seen", region=frame.region)
    expected, records = model.predict(new)[:3], new[:3].to_dict("records")
    backwards = [dict(reversed(record.items())) for record in records]
    for few in [library(new)[:3] for library in LIBRARIES.values()] + [
        records,
        backwards,
        new[:3].to_dict("list"),
    ]:
        assert_allclose(model.predict(few), expected, 1e-9)
    assert_allclose(model.predict(backwards[0]), expected[:1], 1e-9)
    for change in {"amount": "3"}, {"text": 3}, {"stamp": 3}, {"count": dt.date.today()}:
        with pytest.raises(ValueError, match=f"Column {next(iter(change))!r}"):
            model.predict(records[0] | change)
    with pytest.raises(ValueError, match="missing:\n- amount"):
        model.predict({name: records[0][name] for name in TIMES + FACTORS + NUMBERS[1:]})


def test_the_lookup_of_levels_is_not_stored():
    frame = pd.DataFrame({"user": np.arange(2000).astype(str)})
    forest = RandomForestRegressor(1, max_depth=1).fit(frame, np.arange(2000))
    forest.predict(frame)
    assert "places" not in vars(pickle.loads(pickle.dumps(forest))._schema.fields[0])


def test_large_identifiers_keep_their_last_digit():
    frame = pd.DataFrame({"id": 2**60 + np.arange(40) % 2, "x": 0.5})
    forest = RandomForestRegressor(3, categorical_features=["id"], max_features=None).fit(frame, frame.id % 2)
    assert_array_equal(forest.predict(frame[:2]), [0, 1])


@pytest.mark.parametrize("model", [LinearRegression(), SmoothingSpline()], ids=repr)
def test_a_day_is_the_same_in_any_unit(model):
    days = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=100, unit="ns")})
    model.fit(days, np.arange(100.0))
    for day in np.datetime64("2020-01-11", "s"), dt.date(2020, 1, 11), pd.Period("2020-01-11"):
        assert_allclose(model.predict(pd.DataFrame({"t": [day]})), 10)


def test_a_response_of_durations_is_in_microseconds():
    waits = pd.Series(pd.to_timedelta([1, 2, 3], unit="s"))
    for unit in "s", "ns":
        assert_allclose(LinearRegression().fit([[1], [2], [3]], waits.dt.as_unit(unit)).coef_, 1e6)


def test_two_samples_must_agree_on_time_zones():
    naive = every_kind()[["stamp"]]
    zoned = naive.assign(stamp=naive.stamp.dt.tz_localize("UTC"))
    for compare in kernels.mmd, transfer.h_delta_h_divergence:
        with pytest.raises(ValueError, match=r"Column 'stamp'.*time zone"):
            compare(naive, zoned)


def test_rules_and_marginal_effects_show_dates():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(2 * rng.integers(40, size=600), "D")}
    )
    treated = rng.random(600) < 0.5
    tree = causal.CausalTree(max_depth=1, random_state=0)
    tree.fit(X, treated * (X.day > "2020-02-10"), treatment=treated, propensity=0.5)
    assert tree.rules_ == ["day <= 2020-02-11", "day > 2020-02-11"]
    assert type(tree.marginal_effect("day").points[0][0]) is dt.date
    at = np.array(["2020-01-10", "2020-03-10"], "M8[ns]")
    assert_allclose(tree.marginal_effect("day", at).estimate, [0, 1], atol=0.1)


def test_hashing_refuses_periods_in_arrow():
    with pytest.raises(TypeError, match="Column 't'"):
        FeatureHasher().transform(pa.Table.from_pandas(PERIODS))


@pytest.mark.parametrize("column", [list, pd.Series, pl.Series, pa.array, pd.Categorical])
def test_text_marks_an_unlabelled_row_in_any_library(column):
    X = np.random.default_rng(0).normal(size=(100, 2)) + np.repeat([0, 3], 50)[:, None]
    model = LabelSpreading().fit(X, column(["cat"] * 5 + ["-1"] * 90 + ["dog"] * 5))
    assert model.classes_.tolist() == ["cat", "dog"]


def test_a_date_does_not_silence_the_other_columns():
    frame = every_kind(300)[["amount", "stamp", "site"]]
    y = frame.amount + (frame.site == "east") + frame.stamp.dt.day / 10
    assert LassoCV().fit(frame, y).score(frame, y) > 0.99
    with pytest.raises(ValueError, match="Column 'stamp' holds dates"):
        KMeans(2).fit(frame[["amount", "stamp"]])


def test_a_null_in_an_arrow_dictionary_is_no_label():
    labels = pa.chunked_array([pa.array(["a", None, "b", "a"]).dictionary_encode()])
    with pytest.raises(ValueError, match="missing label at row 1"):
        LogisticRegression().fit(np.eye(4), labels)
    with pytest.raises(ValueError, match="groups has missing"):
        LinearRegression().fit(np.eye(4), [1, 2, 3, 4], groups=labels)


def test_binned_values_keep_their_levels_in_arrow():
    frame = pd.DataFrame({"bin": pd.cut(np.arange(30), 3)})
    model = Ridge().fit(frame, np.arange(30))
    assert_allclose(model.predict(pa.Table.from_pandas(frame)), model.predict(frame))
    assert_allclose(model.predict(pa.Table.from_pandas(frame[:2])), model.predict(frame[:2]))
