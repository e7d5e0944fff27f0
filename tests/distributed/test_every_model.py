"""Every distributed model against its local fit: at 1, 7 and 100 partitions, and when a worker is killed."""

import functools
import itertools
import os
import signal
from collections.abc import Callable
from types import MethodType
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import WorkerPlugin
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from statblitz import causal, cluster, distributed, forest, hashing, kernels, linear, manifold, smoothing
from statblitz.distributed import _dispatch, _linear, _shares

NUMBERS = list("abcd")


def draw(seed, n):
    """Sorted by the score, so that no partition is like the whole."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4)) * [1, 1, 2, 3]
    town = rng.choice(["north", "south", "west"], n, p=[0.6, 0.3, 0.1])
    score, effect = 0.8 * X[:, 0] - 0.4 * X[:, 1] + 0.7 * (town == "south"), np.maximum(X[:, 1], 0)
    treated = rng.random(n) < expit(X[:, 0] / 2)
    frame = pd.DataFrame(X, columns=NUMBERS).assign(
        town=town,
        text=[" ".join(f"w{word}" for word in words) for words in rng.zipf(1.5, (n, 6))],
        amount=score + rng.normal(size=n),
        label=1 * (rng.random(n) < expit(score)),
        count=rng.poisson(np.exp(score / 2)),
        size=rng.gamma(3, np.exp(score / 2)),
        treated=treated,
        effect=effect,
        outcome=score + treated * effect + rng.normal(size=n),
    )
    return frame.iloc[np.argsort(score)].reset_index(drop=True)


ROWS, NEW = draw(0, 4000), draw(1, 2000)


def predictions(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def errors(model, X):
    return np.r_[predictions(model, X).ravel(), model.coef_table().stderr]


def transformed(model, X):
    values = model.transform(X)
    return values.toarray() if hasattr(values, "toarray") else np.asarray(values)


def centres(model, X):
    return model.cluster_centers_


def drift(model, X):
    return np.asarray(model.test(X.assign(b=X["b"] + 0.1)).pvalues)


def intervals(model, X):
    return np.r_[model.predict_interval(X).ravel(), model.ate_.conf_int()]


def inertia(model, X):
    return -model.score(ROWS[NUMBERS])


def squared_error(model, X):
    return np.mean((model.predict(X) - NEW["amount"]) ** 2)


def brier(model, X):
    return np.mean((model.predict_proba(X)[:, 1] - NEW["label"]) ** 2)


def effect_error(model, X):
    return np.mean((model.predict(X) - NEW["effect"]) ** 2)


def mistaken_columns(model, X):
    return len({"b"}.symmetric_difference(model.test(X.assign(b=X["b"] + 1)).drifted))


class Case(NamedTuple):
    model: Any
    y: str | None = None
    answer: Callable = predictions
    #: Without one, the answer must be the local fit's.
    loss: Callable | None = None
    columns: Any = (*NUMBERS, "town")
    #: For a task. A small one forces several shares.
    memory: float = 1e9
    is_wide: bool = False

    def take(self, frame):
        return frame[self.columns if isinstance(self.columns, str) else list(self.columns)]

    def inputs(self, frame):
        roles = {"y": self.y, "treatment": "treated" if self.y == "outcome" else None}
        return {"X": self.take(frame)} | {name: frame[column] for name, column in roles.items() if column}

    def local(self, **params):
        return clone(self.model).set_params(**params).fit(**self.inputs(ROWS))

    def distributed(self, frame, **params):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(_shares, "task_memory", lambda: self.memory)
            if self.is_wide:
                patch.setattr(_linear, "_MOST_TALL_COLUMNS", 2)
            return distributed.fit(clone(self.model).set_params(**params), **self.inputs(frame))


EXACT, SEEDED = {"tol": 1e-10, "max_iter": 1000}, {"random_state": 0}
CASES = {
    type(case.model).__name__: case
    for case in [
        Case(linear.Lasso(0.02, **EXACT), "amount"),
        Case(linear.ElasticNet(0.02, **EXACT), "amount"),
        Case(linear.LassoCV(alphas=8, cv=3, **EXACT), "amount"),
        Case(linear.ElasticNetCV(alphas=8, cv=3, **EXACT), "amount"),
        Case(linear.Ridge(30), "amount"),
        Case(linear.RidgeCV([1, 30, 1000]), "amount"),
        Case(linear.LinearRegression(), "amount", errors),
        Case(linear.LogisticRegression(C=np.inf, **EXACT), "label", errors),
        Case(linear.LogisticRegressionCV(Cs=3, cv=3, use_legacy_attributes=False, **EXACT), "label"),
        Case(linear.GLM("poisson", **EXACT), "count", errors),
        Case(linear.GLMCV("poisson", alphas=5, cv=3, **EXACT), "count"),
        Case(linear.PoissonRegressor(alpha=0.1, **EXACT), "count"),
        Case(linear.GammaRegressor(alpha=0.1, **EXACT), "size"),
        Case(linear.TweedieRegressor(power=1.5, alpha=0.1, **EXACT), "count"),
        Case(forest.RandomForestClassifier(24, min_samples_leaf=5, **SEEDED), "label", loss=brier),
        Case(forest.RandomForestRegressor(24, min_samples_leaf=5, **SEEDED), "amount", loss=squared_error),
        Case(forest.ExtraTreesClassifier(24, min_samples_leaf=5, **SEEDED), "label", loss=brier),
        Case(forest.ExtraTreesRegressor(24, min_samples_leaf=5, **SEEDED), "amount", loss=squared_error),
        Case(causal.CausalForest(400, **SEEDED), "outcome", intervals),
        Case(hashing.HashedLogisticRegression(2**10, **SEEDED), "label"),
        Case(hashing.HashedLinearRegression(2**10, **SEEDED), "amount"),
        Case(smoothing.FeatureScreening(), "amount", lambda model, X: model.scores_, columns=NUMBERS),
        Case(cluster.KMeans(6, max_iter=20, **SEEDED), None, centres, inertia, NUMBERS),
        Case(cluster.HierarchicalKMeans(30, **SEEDED), None, centres, None, NUMBERS),
        Case(manifold.PCA(2), None, transformed, columns=NUMBERS),
        Case(hashing.HashingVectorizer(n_features=64, use_idf=True), None, transformed, columns="text"),
        Case(kernels.DriftDetector(), None, drift),
        Case(make_pipeline(Normalizer(), manifold.PCA(2), linear.Ridge()), "amount", columns=NUMBERS),
    ]
}
CASES["KMeans from a start"] = Case(cluster.KMeans(6, init=NEW[NUMBERS][:6]), None, centres, None, NUMBERS)
CASES |= {f"{name}, wide": CASES[name]._replace(is_wide=True) for name in ("Lasso", "LassoCV", "Ridge")}
CASES |= {
    f"{name} in shares": CASES[name]._replace(loss=loss, memory=memory)
    for name, loss, memory in [
        ("RandomForestClassifier", brier, 5e5),
        ("RandomForestRegressor", squared_error, 5e5),
        ("CausalForest", effect_error, 1.5e6),
        ("HashedLogisticRegression", brier, 3e5),
        ("HashedLinearRegression", squared_error, 3e5),
        ("HierarchicalKMeans", inertia, 3e5),
        ("DriftDetector", mistaken_columns, 5e5),
    ]
}


def cases(*quick):
    marked = [pytest.param(name, marks=[] if name in quick else [pytest.mark.long]) for name in CASES]
    return pytest.mark.parametrize("name", marked)


def test_every_model_that_is_served_has_a_case():
    served = tuple(method.kinds for method in (*_dispatch.SUPERVISED, *_dispatch.UNSUPERVISED))
    for family in causal, cluster, forest, hashing, kernels, linear, manifold, smoothing:
        for name in family.__all__:
            if isinstance(kind := getattr(family, name), type) and issubclass(kind, served):
                assert name in CASES


def losses(case, fit, n_seeds):
    seeded = [{"random_state": seed} for seed in range(n_seeds)]
    settings = seeded if "random_state" in case.model.get_params() else [{}]
    return [case.loss(fit(**params), case.take(NEW)) for params in settings]


@functools.cache
def locally(name):
    """The answer, or the upper end of the seeds' losses."""
    case = CASES[name]
    if case.loss is None:
        return case.answer(case.local(), case.take(NEW))
    found = losses(case, case.local, 20)
    return np.mean(found) + 2 * np.std(found)


@pytest.mark.parametrize("parts", [1, 7, 100])
@cases()
def test_the_fit_is_the_local_one_or_as_good_as_another_seed(name, parts):
    case = CASES[name]
    fit = functools.partial(case.distributed, dd.from_pandas(ROWS, parts))
    with dask.config.set(scheduler="synchronous"):
        if case.loss is None:
            assert_allclose(case.answer(fit(), case.take(NEW)), locally(name), rtol=1e-6, atol=1e-7)
        else:
            assert np.mean(losses(case, fit, 3)) <= locally(name)


def fit_counting_passes(case, frame, client, before):
    """Calls ``before`` with the number of each pass. Returns the answer, and how many there were."""
    passes, original = itertools.count(), client.get

    def get(_, *arguments, **options):
        before(next(passes))
        return original(*arguments, **options)

    # A nanny pickles the configuration, which therefore must not hold the client. And the cluster would
    # close the nanny of a worker that is absent, for a second time, 15 seconds after its first death.
    config = {"scheduler": "distributed", "distributed.deploy.lost-worker-timeout": "1h"}
    with pytest.MonkeyPatch.context() as patch, client.as_current(), dask.config.set(config):
        patch.setattr(client, "get", MethodType(get, client))
        return case.answer(case.distributed(frame), case.take(NEW)), next(passes)


@cases("LinearRegression")
def test_killing_a_worker_changes_nothing(name, client):
    def die_in_the_second_task(dask_worker):
        class Plugin(WorkerPlugin):
            def transition(self, key, start, finish, **details):
                if start == "executing" and next(finished):
                    os.kill(os.getpid(), signal.SIGKILL)

        finished, dask_worker.plugins["die"] = itertools.count(), Plugin()

    def doom_halfway(number):
        if number == n_passes // 2:
            client.run(die_in_the_second_task, workers=[victim])

    frame = client.persist(dd.from_pandas(ROWS, 7))
    expected, n_passes = fit_counting_passes(CASES[name], frame, client, lambda number: None)
    victim = max((held := client.has_what()), key=lambda worker: len(held[worker]))
    found, _ = fit_counting_passes(CASES[name], frame, client, doom_halfway)
    client.wait_for_workers(2, timeout=60)  # its nanny starts another
    assert victim not in client.nthreads()
    assert_array_equal(found, expected)
