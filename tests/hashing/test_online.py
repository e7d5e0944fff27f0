import itertools
import pickle
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import csv, parquet
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from statblitz.hashing import FeatureHasher, HashedLinearRegression, HashedLogisticRegression
from tests.hashing.samples import clicks
from tests.interruption import assert_interruptible
from tests.oracles.hashing import online_logistic


def classifier(**params):
    return HashedLogisticRegression(**{"n_features": 2**14, "interactions": "all", "shuffle": False} | params)


def standardized(X, model):
    numbers = (X[["price", "slot"]] - model.center_[2:]) / np.where(model.scale_ > 0, model.scale_, np.inf)[
        2:
    ]
    return X.assign(**numbers.clip(-2, 2))


@pytest.mark.parametrize("params", [{}, {"solver": "ftrl"}, {"solver": "ftrl", "l1": 1.5, "l2": 2.0}])
def test_updates_follow_their_definition(params, simd_level):
    X, y = clicks(60)
    model = classifier(learning_rate=1, beta=0.5, **params).fit(X, y)
    watcher = classifier(interactions=None)
    scaled = pd.concat(
        [standardized(X[i : i + 1], watcher.partial_fit(X[i : i + 1], y[i : i + 1])) for i in X.index]
    )
    matrix = FeatureHasher(2**14, interactions="all").transform(scaled)
    used = np.unique(matrix.indices)
    penalties = params.get("l1", 0), params.get("l2", 0)
    ftrl, linear = "solver" in params, np.isin(used, FeatureHasher(2**14).transform(scaled).indices)
    boost = 1 if ftrl else np.sqrt(10 / 4)
    rates = np.where(linear, boost, 1) / np.mean([boost] * 4 + [1] * 6) / np.sqrt(11)
    expected = online_logistic(matrix[:, used].toarray(), y, rates, ftrl, 0.5, *penalties)
    assert_allclose(np.r_[model.coef_[0, used], model.intercept_], expected, atol=1e-12)
    assert (expected == 0).any() == ("l1" in params)

    final = standardized(X, model)
    scores = FeatureHasher(2**14, interactions="all").transform(final) @ model.coef_[0] + model.intercept_
    assert_allclose(model.decision_function(X), scores, atol=1e-12)


@pytest.mark.parametrize("solver", ["adagrad", "ftrl"])
def test_the_base_rate_goes_to_the_intercept_and_not_to_the_first_features(solver):
    rng = np.random.default_rng(0)
    X, y = rng.integers(10**6, size=(2000, 20)), rng.random(2000) < 0.05
    model = classifier(n_features=2**20, categorical_features="all", solver=solver).fit(X, y)
    assert model.predict_proba(X + 10**6)[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_any_stream_gives_the_bits_of_one_table(n_threads, tmp_path):
    X, y = clicks(600)
    # Whole numbers with late blanks, so that pandas reads early batches as integers and later ones as floats.
    log = X.assign(slot=X["slot"].astype("Int64").mask(X.index > 500), price=X["price"].round(2), click=y)
    log.loc[3:70, "ad"] = None
    log.to_csv(tmp_path / "log.csv", index=False)
    log.to_parquet(tmp_path / "log.parquet")
    features = log.drop(columns="click")
    expected = classifier(categorical_features=["slot"]).fit(features, y)
    streams = [
        (pd.read_csv(tmp_path / "log.csv", chunksize=20), "click"),
        (csv.open_csv(tmp_path / "log.csv", csv.ReadOptions(block_size=4000)), "click"),
        (parquet.ParquetFile(tmp_path / "log.parquet").iter_batches(77), "click"),
        (pl.from_pandas(log).iter_slices(100), "click"),
        ([log[:1], log[:0], log[1:]], "click"),
        (((features[k : k + 50], y[k : k + 50]) for k in range(0, 600, 50)), None),
    ]
    with threadpool_limits(n_threads, user_api="statblitz"):
        for batches, target in streams:
            assert_array_equal(
                classifier(categorical_features=["slot"]).fit(batches, target).coef_, expected.coef_
            )
    model = classifier(categorical_features=["slot"]).partial_fit(log[:300], "click")
    model = pickle.loads(pickle.dumps(model))
    model._table.flags.writeable = False
    model.partial_fit(features[300:], y[300:])
    assert_array_equal(model.predict_proba(pa.table(log).to_reader(90)), expected.predict_proba(features))


def test_a_batch_is_dropped_before_the_next_is_read():
    X, y = clicks(50)

    def batches():
        for _ in range(5):
            holder = [X.to_numpy()]
            alive = weakref.ref(holder[0])
            yield holder.pop(), y
            assert alive() is None

    classifier().fit(batches())


@pytest.mark.parametrize("solver", ["adagrad", "ftrl"])
def test_units_and_zero_weights_do_not_matter(solver):
    X, _ = clicks(3000)
    y = np.where(X["site"] == "news", 2, -1) * X["price"] + (X["ad"] == "x")
    model = HashedLinearRegression(
        2**12, interactions="all", solver=solver, shuffle=False, max_iter=10, learning_rate=1
    )
    expected = model.fit(X, y).predict(X)
    assert model.score(X, y) > 0.98
    for factor in (1e-9, 1e9):
        scaled = X.assign(price=X["price"] / factor)
        assert_allclose(
            model.fit(scaled, (y + 1e3) * factor).predict(scaled) / factor - 1e3, expected, atol=1e-6
        )
    wild = pd.concat([X[:1].assign(price=1e200), X])
    assert_array_equal(model.fit(wild, np.r_[1e200, y], np.r_[0, np.ones(len(y))]).predict(X), expected)
    assert_array_equal(model.partial_fit(X, y, np.zeros(len(y))).predict(X), expected)
    assert_array_equal(model.fit(X, np.full(len(y), 0.1)).predict(X), 0.1)


def test_huge_rates_and_weights_do_not_diverge():
    X, y = clicks()
    model = HashedLinearRegression(2**12, interactions="all", learning_rate=1e6, random_state=0)
    assert np.abs(model.fit(X, y, 1e9).predict(X)).max() < 10


def test_a_stream_cannot_weight_by_position_but_can_by_name():
    X, y = clicks()
    weights = np.arange(len(y)) % 3
    model = classifier().fit([X.assign(y=y, w=weights)], "y", "w")
    assert_array_equal(model.coef_, classifier().fit(X, y, weights).coef_)
    with pytest.raises(ValueError, match="names of columns"):
        classifier().fit([X.assign(y=y)], "y", weights)


def test_labels():
    X, y = clicks()
    words = np.array(["no", "yes"])[y]
    model = classifier().fit(pl.from_pandas(X.assign(y=words)), "y")
    assert_array_equal(model.predict(X) == "yes", classifier().fit(X, y).predict(X))
    with pytest.raises(ValueError, match="'maybe'"):
        model.partial_fit(X[:1], ["maybe"])
    with pytest.raises(ValueError, match="classes="):
        classifier().partial_fit(X[:1], ["no"])
    assert classifier().partial_fit(X[:1], ["no"], classes=["yes", "no"]).classes_.tolist() == ["no", "yes"]
    with pytest.raises(ValueError, match="missing label"):
        classifier().fit(X[:3], ["no", None, "yes"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.drop(columns="ad"), r"missing:\n- ad"),
        (lambda X: X.assign(new=1), r"unseen at fit time:\n- new"),
        (lambda X: pa.table(X[["ad", "site", "price", "slot"]]), "Out of place: 'ad', 'site'"),
        (lambda X: X.assign(ad=7), "'ad' holds categories in some rows"),
        (lambda X: X.astype({"price": str}), "'price' holds categories in some rows"),
    ],
)
def test_changed_columns_are_named_and_nothing_is_learnt(change, message):
    X, y = clicks()
    model = classifier().fit(X, y)
    before = model.coef_
    for call in (model.predict, lambda table: model.partial_fit(table, y)):
        with pytest.raises(ValueError, match=message):
            call(change(X))
    assert_array_equal(model.coef_, before)


def test_misuse_of_streams_is_refused():
    log = clicks()[0].assign(y=clicks()[1])
    for params, batches, message in [
        ({"solver": "dual"}, [log], "read once"),
        ({"max_iter": 2}, [log], "read once"),
        ({"hash": "dictionary"}, [log], "all rows at once"),
        ({}, iter([]), "no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            classifier(**params).fit(batches, "y")
    with pytest.raises(ValueError, match="n_features has changed"):
        classifier().fit(log, "y").set_params(n_features=8).partial_fit(log, "y")


@pytest.mark.parametrize("name", ["_table", "scale_", "center_", "_bounds", "_moments"])
def test_a_damaged_model_raises(name):
    X, y = clicks()
    model = classifier().fit(X, y)
    setattr(model, name, getattr(model, name)[:-1])
    for call in (model.predict, lambda table: model.partial_fit(table, y)):
        with pytest.raises(ValueError, match="damaged"):
            call(X)


def test_ctrl_c_stops_a_stream():
    batch = np.ones((2000, 2000)), np.arange(2000) % 2
    assert_interruptible(lambda: classifier().fit(itertools.repeat(batch)))


def test_a_search_finds_the_interaction():
    grid = {"hashedlogisticregression__interactions": [None, [("site", "ad")]]}
    search = GridSearchCV(make_pipeline(classifier(learning_rate=1)), grid, scoring="neg_log_loss").fit(
        *clicks(1000)
    )
    assert search.best_index_ == 1


ORDERED = {
    f"check_sample_weight_equivalence_on_{form}_data": "an online fit depends on the order of the rows"
    for form in ("dense", "sparse")
}


@parametrize_with_checks(
    [cls(256, max_iter=20, learning_rate=1.0) for cls in (HashedLogisticRegression, HashedLinearRegression)],
    expected_failed_checks=lambda estimator: ORDERED,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


def test_a_mistyped_parameter_does_not_cost_the_fitted_table():
    X = np.random.default_rng(0).normal(size=(50, 3))
    model = HashedLogisticRegression(64).fit(X, X[:, 0] > 0)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="solver"):
        model.set_params(solver="typo").fit(X, X[:, 0] > 0)
    assert_array_equal(model.predict_proba(X), before)


def test_a_refit_that_fails_midway_leaves_the_model_whole():
    X, y = clicks()
    model = classifier().fit(X, y)
    before = model.predict_proba(X)

    def batches(error):
        yield X[:50].rename(columns=str.upper), 1 - y[:50]
        raise error

    for error in (OSError, KeyboardInterrupt):
        with pytest.raises(error):
            model.fit(batches(error))
        assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("solver", ["adagrad", "ftrl"])
def test_a_strong_penalty_gives_the_weights_of_a_ridge(solver):
    X, y = clicks(4000)
    X = X[["site", "ad"]]
    online, exact = (
        classifier(C=1e-4, solver=name, interactions=None, random_state=0).fit(X, y | (X["ad"] == "w"))
        for name in (solver, "dual")
    )
    assert_allclose(online.coef_, exact.coef_, atol=0.15 * np.abs(exact.coef_).max())
    sizes = [
        np.abs(
            HashedLinearRegression(64, alpha=alpha, solver=solver, shuffle=False)
            .fit(X[:40], X["ad"][:40] == "w")
            .coef_
        ).sum()
        for alpha in (0.01, 1, 100)
    ]
    assert sizes[0] > sizes[1] > sizes[2]


@pytest.mark.parametrize(
    ("solver", "name"), [("adagrad", "tol"), ("adagrad", "l2"), ("dual", "learning_rate"), ("dual", "beta")]
)
def test_a_setting_of_another_solver_is_refused(solver, name):
    with pytest.raises(ValueError, match=f"{name}=0.5 would have no effect"):
        classifier(solver=solver, **{name: 0.5}).fit(*clicks())


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_small_table_gets_the_passes_that_it_needs(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(0, 0.4, (3000, 8)) + rng.normal(size=(3000, 1))
    y = X @ np.linspace(-2, 2, 8) + rng.normal(0, 0.5, 3000)
    y = np.digitize(y, [0, 1][: n_classes - 1]) if n_classes else y
    kind = HashedLogisticRegression if n_classes else HashedLinearRegression
    models = [kind(64, random_state=0, **more) for more in ({}, {"max_iter": 1}, {"solver": "dual"})]
    chosen, single, optimum = (each.fit(X[:600], y[:600]).score(X[600:], y[600:]) for each in models)
    assert optimum - chosen < (optimum - single) / 4
    model = models[0]
    given = kind(64, random_state=0, max_iter=model.n_iter_).fit(X[:600], y[:600])
    assert_array_equal(model.coef_, given.coef_)
    assert model.progressive_loss_ == given.progressive_loss_


def test_noise_gets_one_pass():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("abcdefghij"), (500, 20))).add_prefix("x")
    assert HashedLinearRegression(random_state=0).fit(X, rng.normal(size=500)).n_iter_ == 1
