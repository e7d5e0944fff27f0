"""Data frames as people have them."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from statblitz.forest import RandomForestClassifier, RandomForestRegressor
from tests.forest.samples import ONE_TREE
from tests.shared_data import read_table

TEXT = ["b", "a", None, "é"] * 5
DAYS = [datetime.datetime(2024, 1, 2), datetime.datetime(2024, 1, 1), None, datetime.datetime(2025, 1, 1)] * 5
GAPS = [day and day - DAYS[1] for day in DAYS]
COUNTS = [2, 1, None, 3] * 5
FLAGS = [True, False, None] * 5
COLUMNS = {
    "pandas object": pd.Series(TEXT, dtype=object),
    "pandas default text": pd.Series(TEXT),
    "pandas string": pd.Series(TEXT, dtype="string"),
    "pandas arrow": pd.Series(TEXT, dtype="string[pyarrow]"),
    "pandas category": pd.Series(TEXT, dtype="category"),
    "pandas integer category": pd.Series(COUNTS, dtype="category"),
    "pandas intervals": pd.cut(pd.Series(COUNTS), 3),
    "pandas mixed": pd.Series(["a", 1, np.nan, 2.5] * 5),
    "pandas object numbers": pd.Series([2, 1.5, pd.NA, decimal.Decimal(3)] * 5),
    "pandas Int64": pd.Series(COUNTS, dtype="Int64"),
    "pandas boolean": pd.Series(FLAGS, dtype="boolean"),
    "pandas object boolean": pd.Series(FLAGS),
    "pandas times": pd.Series(DAYS),
    "pandas zoned times": pd.Series(DAYS).dt.tz_localize("UTC"),
    "pandas durations": pd.Series(GAPS),
    "polars string": pl.Series(TEXT),
    "polars categorical": pl.Series(TEXT, dtype=pl.Categorical),
    "polars enum": pl.Series(TEXT, dtype=pl.Enum(["é", "b", "a"])),
    "polars integers": pl.Series(COUNTS),
    "polars decimal": pl.Series(COUNTS).cast(pl.Decimal(5, 1)),
    "polars boolean": pl.Series(FLAGS),
    "polars dates": pl.Series(DAYS).cast(pl.Date),
    "polars durations": pl.Series(GAPS),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_every_value_of_a_column_and_its_absence_are_told_apart(kind):
    X = COLUMNS[kind].rename("x").to_frame()
    y = np.arange(len(X)) % (len(X) // 5)
    forest = RandomForestClassifier(**ONE_TREE).fit(X, y)
    assert_array_equal(forest.predict(X), y)
    assert [forest.predict(X[k : k + 1])[0] for k in range(4)] == y[:4].tolist()
    assert all(type(level) in (str, int, float) for levels in forest.categories_.values() for level in levels)


def test_dates_are_numbers_however_they_are_held():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=40)})
    as_objects = days.assign(day=days["day"].dt.date)
    forest = RandomForestRegressor(**ONE_TREE).fit(as_objects[::3], np.arange(40)[::3] > 20)
    for X in (days, as_objects, pl.from_pandas(as_objects)):
        assert_array_equal(forest.predict(X), np.arange(40) >= 20)


def mixed_table(n=600):
    rng = np.random.default_rng(0)
    town = rng.integers(0, 12, n)
    size = np.where(rng.random(n) < 0.1, np.nan, rng.random(n))
    return pd.DataFrame({"town": [f"t{k}" for k in town], "size": size, "new": rng.random(n) < 0.5}), town % 4


def test_levels_are_matched_by_value_across_libraries_and_types():
    X, y = mixed_table()
    forest = RandomForestClassifier(20, random_state=0).fit(X, y)
    assert forest.score(X, y) == 1
    reordered = X.astype({"town": pd.CategoricalDtype([*sorted(set(X.town), reverse=True), "unused"])})
    for same in (pl.from_pandas(X), reordered):
        assert_array_equal(forest.predict_proba(same), forest.predict_proba(X))
        assert_array_equal(RandomForestClassifier(20, random_state=0).fit(same, y).apply(X), forest.apply(X))
    with pytest.warns(UserWarning, match="feature names"):
        assert_array_equal(forest.predict(X.to_numpy()), y)


def test_unseen_levels_and_new_gaps_follow_the_majority():
    forest = RandomForestRegressor(**ONE_TREE).fit(pd.DataFrame({"x": list("aaabbc")}), [1, 1, 1, 1, 1, 9])
    assert forest.predict(pd.DataFrame({"x": ["z", None, "c"]})).tolist() == [1, 1, 9]
    assert forest[0].tree_.left_categories[0].tolist() == ["c"]
    for y in ([1, 1, 9], [9, 1, 1]):
        assert forest.fit([[0], [1], [2]], y).predict([[np.nan]]) == 1


def test_a_column_that_changes_its_kind_is_named():
    X, y = mixed_table()
    forest = RandomForestClassifier(2).fit(X, y)
    for name, cell in (("size", "large"), ("town", 3), ("size", np.inf)):
        with pytest.raises(ValueError, match=f"olumn '{name}'"):
            forest.predict(X.assign(**{name: cell}))
    with pytest.raises(ValueError, match="olumn 'tags'"):
        forest.fit(X.assign(tags=[["a"]] * len(X)), y)
    with pytest.raises(ValueError, match="olumn 'z'"):
        forest.fit(X.assign(z=1j), y)
    with pytest.raises(TypeError, match="lazy"):
        forest.fit(pl.from_pandas(X).lazy(), y)
    with pytest.raises(ValueError, match="Out of place"):
        forest.predict(X[["size", "town", "new"]])
    with pytest.raises(ValueError, match="0 sample"):
        forest.predict(X[:0])


@pytest.mark.parametrize("blank", [None, np.nan])
def test_a_blank_column_changes_nothing_whatever_it_holds_later(blank):
    X, y = mixed_table()
    expected = RandomForestRegressor(5, random_state=0).fit(X, y).predict(X)
    forest = RandomForestRegressor(5, random_state=0).fit(X.assign(note=blank), y)
    for later in (blank, "text", 3.5):
        assert_array_equal(forest.predict(X.assign(note=later)), expected)
    assert forest.fit(np.full((4, 2), np.nan), [1.0] * 4).predict([[0, np.nan]]) == 1


@pytest.mark.parametrize("listed", [["code"], [0], [True, False]])
def test_numbers_can_be_declared_categorical(listed):
    X = pd.DataFrame({"code": np.arange(60) % 6 * 1000, "other": 1.0})
    forest = RandomForestClassifier(**ONE_TREE, categorical_features=listed).fit(X, np.arange(60) % 2)
    assert forest[0].get_n_leaves() == 2
    assert_array_equal(forest.predict(X.astype(float)), np.arange(60) % 2)


@pytest.mark.parametrize("n_classes", [2, 5, 60])
def test_thousands_of_levels_are_learned_and_an_identifier_does_no_harm(n_classes):
    rng = np.random.default_rng(0)
    shop, x = rng.integers(0, 1500, 12_000), rng.random(12_000)
    y = np.where(x < 0.2, 0, shop % n_classes)
    X = pd.DataFrame({"id": [f"row {k}" for k in range(12_000)], "shop": shop.astype(str), "x": x})
    forest = RandomForestClassifier(15, max_features=2, random_state=0).fit(X[:10_000], y[:10_000])
    assert forest.score(X[10_000:], y[10_000:]) > 0.95


def test_a_warm_start_may_bring_new_levels():
    forest = RandomForestRegressor(**ONE_TREE, warm_start=True).fit(
        pd.DataFrame({"x": list("mmz")}), [0, 0, 2]
    )
    X = pd.DataFrame({"x": list("amz")})
    assert forest.set_params(n_estimators=2).fit(X, [8, 0, 2]).predict(X).tolist() == [4, 0, 2]


@pytest.mark.parametrize(("min_samples_leaf", "limit"), [(1, 0.15), (5, 0.14)])
def test_adult_straight_from_its_file(min_samples_leaf, limit):
    X = read_table("classification/adult.csv.gz")
    train, y = X.pop("train").astype(bool), X.pop("income")
    forest = RandomForestClassifier(min_samples_leaf=min_samples_leaf, random_state=0).fit(X[train], y[train])
    assert 1 - forest.score(X[~train], y[~train]) < limit


@pytest.mark.parametrize("arrow", [False, True])
def test_levels_that_no_row_has_are_not_learnt(arrow):
    column = pd.Series(pd.Categorical(["a", "c"] * 5, list("abcd")))
    if arrow:
        column = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(column)))
    model = RandomForestRegressor(**ONE_TREE).fit(column.to_frame("x"), np.arange(10))
    assert model.categories_[0].tolist() == ["a", "c"]
