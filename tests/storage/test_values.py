"""What a saved file can hold, what it refuses, and what it leaves out."""

import datetime
import decimal
import functools
import io
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
import torch
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.model_selection import KFold, PredefinedSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import statblitz
from statblitz import causal, cluster, forest, graphical, linear, neural, policy, transfer

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3))
treated = rng.random(120) < 0.5
y = X[:, 0] + treated * (1 + X[:, 1]) + rng.normal(size=120)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.zip"


@pytest.fixture
def again(path):
    def save_and_load(model, **options):
        statblitz.save(model, path, **options)
        return statblitz.load(path)

    return save_and_load


PLAIN = [
    [
        None,
        True,
        -(2**200),
        0.1,
        -0.0,
        5e-324,
        np.inf,
        -np.inf,
        np.nan,
        1 - 2j,
        b"\0\xff",
        range(3, 2**70, 5),
    ],
    ["", "naïve 日本 \U0001f600", "\udc80", '"\\', '\\"[[[' * 200, "\0\n"],
    {"$": "linear.Ridge", "$id": 1, "as": {"$": "array", "file": "model.json"}},
    {1: "a", 1.5: "b", (1, ("x", None)): "c", frozenset([2]): "d", None: {3}},
    [datetime.date(2020, 2, 29), datetime.time(1, 2), datetime.timedelta(-1, 2, 3), decimal.Decimal("1.10")],
    [datetime.datetime(2020, 1, 1, 3, tzinfo=datetime.UTC), datetime.datetime(1, 1, 1, microsecond=1)],
    [np.float32(0.1), np.uint64(2**64 - 1), np.int8(-3), np.True_, np.complex64(1j), np.float16("nan")],
    [np.datetime64("2020-01-01T00:00:00.000000001"), np.timedelta64(3, "D"), np.datetime64("NaT", "s")],
    [np.float32, float, bool, np.dtype(">i2"), (), [[]], {}],
]


@pytest.mark.parametrize("value", PLAIN, ids=range(len(PLAIN)))
def test_plain_values_keep_their_types(value, again):
    assert repr(again(value)) == repr(value)


ARRAYS = {
    "fortran": np.asfortranarray(X),
    "strided": X[::-2, ::2],
    "broadcast": np.broadcast_to(y, (2, 120)),
    "empty": np.empty((0, 3), np.float32),
    "no axis": np.array(True),
    "big endian": X.astype(">f4"),
    "text": np.array(["a", "日本"]),
    "times": np.array(["2020", "NaT"], "datetime64[ns]"),
    "labels": np.array([["a", None], [1, 2.5]], object),
    "tuples": np.fromiter([(1, 2), (3, 4)], object),
}


@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_arrays_keep_their_type_and_shape(array, again):
    found = again(array)
    assert_array_equal(found, array, strict=True)
    assert found.flags.writeable
    assert found.flags.f_contiguous >= array.flags.f_contiguous


@pytest.mark.parametrize("cls", [sp.csr_array, sp.csc_matrix, sp.coo_array, sp.lil_matrix])
def test_sparse_matrices_stay_sparse(cls, again):
    found = again(cls(X * (X > 1)))
    assert sp.isspmatrix(found) == cls.__name__.endswith("matrix")
    assert_array_equal(found.toarray(), X * (X > 1))


@pytest.mark.parametrize("name", ["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"])
def test_generators_go_on_where_they_were(name, again):
    generator = np.random.Generator(getattr(np.random, name)([2**90, 3])).spawn(2)[1]
    generator.integers(9, size=3, dtype=np.int32)
    generator.spawn(1)
    found = again(generator)
    assert_equal(
        *((g.integers(9, size=9, dtype=np.int32), g.spawn(1)[0].random()) for g in (found, generator))
    )


def test_a_random_state_keeps_its_spare_normal_draw(again):
    state = np.random.RandomState(0)
    state.normal()
    assert_equal(again(state).normal(size=3), state.normal(size=3))


def test_what_is_shared_is_written_once_and_stays_shared(again, path):
    model = linear.Ridge().fit(X, y)
    first, second, coef = again([model, model, model.coef_])
    assert first is second
    assert coef is first.coef_
    statblitz.save([X] * 100, path)
    assert path.stat().st_size < 3 * X.nbytes


def test_the_file_opens_without_statblitz_and_is_the_same_each_time(path):
    model = linear.Ridge(2.0).fit(X, y)
    statblitz.save(model, path)
    first = path.read_bytes()
    with np.load(io.BytesIO(first)) as members:
        document = json.loads(members["model.json"])
        assert (document["$"], document["alpha"]) == ("linear.Ridge", 2)
        assert_array_equal(members[document["coef_"]["file"]], model.coef_)
    statblitz.save(statblitz.load(path), path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("library", [pd, pl])
def test_a_model_of_a_real_table_with_text_labels(library, again):
    columns = {
        "size": np.where(X[:, 0] > 1, np.nan, X[:, 0]),
        "$city": rng.choice(["Oslo", "São Paulo", '"'], 120),
        "day": np.datetime64("2020-01-01", "us") + rng.integers(99, size=120) * np.timedelta64(1, "D"),
        "code": rng.integers(4, size=120),
    }
    table, labels = library.DataFrame(columns), pd.Series(np.where(y > 0, "high", "low"), dtype="category")
    chosen = pd.Index(["$city", "code"])
    model = forest.RandomForestClassifier(5, categorical_features=chosen, random_state=0).fit(table, labels)
    loaded = again(model)
    assert_array_equal(loaded.predict(table), model.predict(table))
    assert_array_equal(clone(loaded).fit(table, labels).predict_proba(table), model.predict_proba(table))
    with pytest.raises(ValueError, match="order"):
        loaded.predict(table[list(columns)[::-1]])


def test_a_network_whose_states_are_timestamps(again):
    days = list(pd.date_range("2020", periods=2, tz="UTC"))
    field = graphical.MarkovRandomField({("day", 1): days}, [([("day", 1)], [1, 3])])
    assert graphical.JunctionTree(again(field)).marginals()["day", 1][days[1]] == pytest.approx(0.75)


@pytest.mark.parametrize(
    "cv", [KFold(3, shuffle=True, random_state=1), TimeSeriesSplit(3), PredefinedSplit(np.arange(120) % 3)]
)
def test_a_splitter_is_kept(cv, again):
    model = linear.LassoCV(cv=cv).fit(X, y)
    assert_array_equal(again(model).fit(X, y).mse_path_, model.mse_path_)


def test_the_default_library_of_a_super_learner(again):
    for target in (y[:40], y[:40] > 0):
        model = causal.SuperLearner(cv=2, random_state=0).fit(X[:40], target)
        loaded = again(model)
        assert_array_equal(loaded.predict(X), model.predict(X))
        for name, learner in model.named_estimators_.items():
            assert_array_equal(loaded.named_estimators_[name].predict(X), learner.predict(X))


def test_settings_of_output_and_routing_are_kept(again):
    assert isinstance(
        again(cluster.KMeans(2).set_output(transform="pandas").fit(X)).transform(X), pd.DataFrame
    )
    with sklearn.config_context(enable_metadata_routing=True):
        model = linear.Ridge().set_fit_request(sample_weight="w").set_score_request(sample_weight=False)
    routing = again(model).get_metadata_routing()
    assert (routing.fit.requests, routing.score.requests) == (
        {"sample_weight": "w"},
        {"sample_weight": False},
    )


def test_a_loaded_agent_goes_on_learning_as_the_first_would(again):
    agent = policy.ActorCritic(batch_size=32, hidden_sizes=[4], value_epochs=1, random_state=0)
    loaded = again(agent.learn("CartPole-v1", 32))
    assert_equal(*(each.learn("CartPole-v1", 32).history_ for each in (loaded, agent)))


class Own(linear.Ridge):
    pass


def _hooked():
    layer = torch.nn.Linear(3, 1)
    layer.register_forward_hook(print)
    return layer


def _circular():
    model = linear.Ridge()
    model.alpha = [model]
    return model


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            forest.RandomForestRegressor(oob_score=lambda *_: 0),
            r"model\.oob_score: it is the function <lambda>",
        ),
        (causal.TLearner(DecisionTreeRegressor()), r"model\.estimator: .*sklearn.*DecisionTreeRegressor"),
        ({"a": [Own()]}, r"model\['a'\]\[0\]: .*Own"),
        (transfer.ImportanceWeighting(Own, functools.partial(print)), "the class Own"),
        (neural.VAE(encoder=torch.nn.Sequential(torch.nn.GRU(3, 3))), r"model\.encoder.*GRU"),
        (policy.TRPO(value=_hooked()), r"model\.value.*_forward_hooks.*print"),
        (make_pipeline(StandardScaler(), memory="cache"), "memory"),
        (linear.Ridge(np.ma.masked_array([1.0])), r"model\.alpha: .*MaskedArray"),
        ({statblitz.kernels.Kernel(): 1}, "cannot be a key"),
        (_circular(), "contains itself"),
    ],
    ids=range(10),
)
def test_code_is_refused_by_name_and_nothing_is_lost(model, message, path):
    path.write_text("earlier")
    with pytest.raises(TypeError, match=message):
        statblitz.save(model, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


def _studies():
    line, logistic = linear.LinearRegression(), linear.LogisticRegression()
    return [
        causal.TMLE(line, logistic),
        causal.CausalForest(8, outcome_model=line, propensity_model=logistic),
        causal.CausalTree(outcome_model=line, propensity_model=logistic),
        causal.DRLearner(line, outcome_model=line, propensity_model=logistic),
    ]


def _rows_in(path, rows):
    content = path.read_bytes()
    return np.mean([value.tobytes() in content for value in rows.ravel()])


@pytest.mark.parametrize("model", _studies(), ids=lambda model: type(model).__name__)
def test_a_study_is_left_out_unless_it_is_asked_for(model, again, path):
    model.set_params(random_state=0).fit(X, y, treatment=treated)
    expected = model.best_linear_projection().estimate

    lean = again(model)
    assert _rows_in(path, np.c_[X, y]) < 0.05  # a threshold or a knot may be a row's value
    assert lean.ate_.estimate == model.ate_.estimate
    if hasattr(model, "predict"):
        assert_array_equal(lean.predict(X), model.predict(X))
    for later in (lean, again(lean, keep_data=True), pickle.loads(pickle.dumps(lean))):
        for question in (later.best_linear_projection, later.balance_table, later.distributional_effect):
            with pytest.raises(ValueError, match="keep_data=True"):
                question()
    assert_array_equal(lean.fit(X, y, treatment=treated).best_linear_projection().estimate, expected)

    assert_array_equal(again(model, keep_data=True).best_linear_projection().estimate, expected)
    assert _rows_in(path, np.c_[X, y]) == 1
    assert_array_equal(pickle.loads(pickle.dumps(model)).best_linear_projection().estimate, expected)


def test_a_stream_predicts_without_its_rows_and_needs_them_to_go_on(again, path):
    model = cluster.StreamingKMeans(3, random_state=0).partial_fit(X)
    lean = again({"inner": model})["inner"]
    assert _rows_in(path, X) == 0
    assert_array_equal(lean.predict(X), model.predict(X))
    assert "StreamingKMeans" in lean._repr_html_()
    for go_on in (lambda: lean.partial_fit(X), lambda: clone(lean).merge(lean), lambda: model.merge(lean)):
        with pytest.raises(ValueError, match="keep_data=True"):
            go_on()
    whole = again(model, keep_data=True)
    assert_array_equal(*(each.partial_fit(-X).cluster_centers_ for each in (whole, model)))


def test_a_new_process_finds_the_classes_and_imports_no_more_than_it_needs(path):
    network = neural.VAE(n_epochs=1, hidden_sizes=[2], random_state=0).fit(X)
    statblitz.save(linear.Ridge().fit(X, y), path)
    statblitz.save(network, path.with_name("network.zip"))
    script = """if True:
        import sys, statblitz
        statblitz.load("model.zip")
        assert not {"torch", "statblitz.causal"} & set(sys.modules)
        print(statblitz.load("network.zip").transform([[1, 2, 3]]).tolist())
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=path.parent, capture_output=True, check=True)
    assert_array_equal(json.loads(done.stdout), network.transform([[1, 2, 3]]))
    assert zipfile.ZipFile(path).testzip() is None
