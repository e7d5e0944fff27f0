import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from torch import nn

from asv_bench.benchmarks.workloads.transfer import digit_episode, number_episode
from simulations.transfer import interval, proxy_accuracies
from statblitz.linear import LogisticRegression, Ridge
from statblitz.transfer import (
    FewShotClassifier,
    ProxyTransferClassifier,
    ProxyTransferRegressor,
    compare_transfer,
)
from statblitz.transfer._few_shot import _class_vectors

MODELS = [FewShotClassifier, ProxyTransferClassifier, ProxyTransferRegressor]
X = np.round(np.random.default_rng(0).normal(size=(300, 3)) * 64) / 64
RADIUS = np.linalg.norm(X[:, :2], axis=1)
RING = np.digitize(RADIUS, [0.9, 1.5])
SIDE = {0: [0.0], 1: [1.0], 2: [2.0]}


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def fit(model, rows=X):
    if isinstance(model, FewShotClassifier):
        return model.fit(rows, RING, side_information=SIDE)
    return model.fit(rows[:40], RING[:40], X_proxy=rows, y_proxy=RADIUS)


def test_the_default_takes_the_kind_that_helps_and_leaves_the_other():
    X, y, X_test, y_test, sides = number_episode(0)
    true, model = sides["attributes"], FewShotClassifier(n_steps=60, random_state=0)
    shuffled = dict(zip(np.random.default_rng(0).permutation(list(true)), true.values(), strict=True))
    plain = model.fit(X, y).score(X_test, y_test)
    assert model.fit(X, y, side_information=[shuffled, true]).hsic_weight_.tolist() == [0, 10]
    assert model.score(X_test, y_test) > plain + 0.1


def test_side_information_that_would_harm_changes_nothing():
    X, y, X_test, y_test, sides = digit_episode(1)
    model = FewShotClassifier(n_steps=60, random_state=0)
    plain = clone(model).fit(X, y)
    model.fit(X, y, side_information=list(sides.values()))
    np.testing.assert_array_equal(model.predict_proba(X_test), plain.predict_proba(X_test))
    model.set_params(hsic_weight=10).fit(X, y, side_information=list(sides.values()))
    assert model.hsic_weight_.tolist() == [5, 5]
    assert model.score(X_test, y_test) < plain.score(X_test, y_test) - 0.05


def test_no_weight_is_chosen_without_well_sampled_classes():
    with pytest.warns(UserWarning, match="side_information was not used"):
        model = FewShotClassifier(n_steps=2).fit(X[:6], [0, 1, 2] * 2, side_information=SIDE)
    assert model.hsic_weight_.tolist() == [0]


def test_large_rows_reach_the_network_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr("statblitz.transfer._networks._VALUES_AT_ONCE", 24)
    sizes, network = [], nn.Linear(3, 2)
    network.register_forward_hook(lambda module, inputs, output: sizes.append(len(output)))
    FewShotClassifier(network, n_steps=1, batch_size=2).fit(X, RING)
    assert max(sizes) == 8


def test_a_proxy_beats_no_transfer_on_digits():
    accuracies = proxy_accuracies(6, ["frozen"], n_steps=100)
    for other in ("linear", "scratch"):
        gain, margin = interval(accuracies["frozen"] - accuracies[other])
        assert gain > margin


def test_a_hierarchy_counts_shared_ancestors():
    paths = {0: ("a", "x"), 1: ("a", "x"), 2: ("a", "y"), 3: ("b", "x"), 4: "b"}
    shared = [[2, 2, 1, 0, 0], [2, 2, 1, 0, 0], [1, 1, 2, 0, 0], [0, 0, 0, 2, 1], [0, 0, 0, 1, 1]]
    vectors, H = _class_vectors(paths, list(paths), "paths"), np.eye(5) - 1 / 5
    np.testing.assert_allclose(vectors @ vectors.T * 0.8**2, H @ shared @ H, atol=1e-12)


def test_each_kind_of_side_information_has_its_weight_and_no_unit():
    model, tree = FewShotClassifier(hsic_weight=10, n_steps=10, random_state=0), {0: "in", 1: "out", 2: "out"}
    expected = clone(model).fit(X, RING, side_information=SIDE).embed(X)
    moved = {k: [1e-9 * v + 1e-6] for k, (v,) in SIDE.items()}
    both = clone(model).set_params(hsic_weight=[10, 0]).fit(X, RING, side_information=[moved, tree])
    np.testing.assert_allclose(both.embed(X), expected, atol=1e-4)
    assert np.abs(model.fit(X, RING, side_information=[SIDE, tree]).embed(X) - expected).max() > 0.01


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ({0: [1], 1: [2]}, r"nothing about the classes \[2\]"),
        ([SIDE, {0: [1], 1: [2], 2: [1, 2]}], r"side_information\[1\] must give all classes vectors of one"),
        ({0: [1], 1: [2], 2: "a"}, "vectors of one length"),
        ({0: [1], 1: [2], 2: [np.nan]}, "contains NaN"),
        (dict.fromkeys(SIDE, "a"), "no information"),
        (np.eye(3), "must be a dict"),
    ],
)
def test_bad_side_information(side, message):
    with pytest.raises((ValueError, TypeError), match=message):
        FewShotClassifier().fit(X, RING, side_information=side)


def test_freezing_ignores_the_true_labels_and_fine_tuning_does_not():
    model, proxy = ProxyTransferRegressor(n_steps=10, random_state=0), {"X_proxy": X, "y_proxy": RING}
    for steps in (0, 5):
        first, second = (model.set_params(fine_tune_steps=steps).fit(X, y, **proxy).embed(X) for y in X.T[:2])
        assert np.array_equal(first, second) == (steps == 0)


@pytest.mark.parametrize("y", [RING[:60] > 0, RING[:60]])
def test_the_comparison_equals_cross_validation(y):
    model, proxy = ProxyTransferClassifier(n_steps=20, random_state=0), {"X_proxy": X, "y_proxy": RADIUS}
    scores = compare_transfer(model, X[:60], y, **proxy, cv=KFold(2)).scores["transfer"]
    average, auc = ("", "roc_auc") if y.dtype == bool else ("_macro", "roc_auc_ovr")
    names = {"accuracy": "accuracy", "auc": auc} | {
        name: name + average for name in ("f1", "precision", "recall")
    }
    expected = cross_validate(model, X[:60], y, params=proxy, cv=KFold(2), scoring=names)
    for name in names:
        np.testing.assert_allclose(scores[name], expected[f"test_{name}"])


def test_folds_that_lack_a_class_are_flagged():
    model = ProxyTransferClassifier(n_steps=1)
    with pytest.warns(UserWarning, match="lacks a class"):
        result = compare_transfer(model, X[:4], [0, 1, 0, 1], X_proxy=X, y_proxy=RING, cv=KFold(4))
    assert np.isnan(result.mean("transfer", "auc"))


def test_fine_tuning_leaks_no_held_out_labels():
    rng = np.random.default_rng(0)
    rows, noise = rng.normal(size=(100, 50)), rng.integers(2, size=100)
    model = ProxyTransferClassifier(n_steps=5, fine_tune_steps=100, learning_rate=0.02, random_state=0)
    result = compare_transfer(model, rows, noise, X_proxy=rows, y_proxy=rows[:, 0], cv=3)
    assert result.scores["transfer"]["accuracy"].max() < 0.75


def test_the_comparison_of_regressors():
    model = ProxyTransferRegressor(n_steps=100, random_state=0)
    folds = {"cv": GroupKFold(2), "groups": np.arange(40) // 4}
    result = compare_transfer(model, X[:40], RADIUS[:40], X_proxy=X, y_proxy=RING, **folds)
    assert result.mean("transfer", "rmse") < result.mean("linear", "rmse")
    assert result.summary().split()[:4] == ["r2", "rmse", "mae", "transfer"]
    assert not hasattr(model, "network_")


@pytest.mark.parametrize("cls", MODELS)
def test_offsets_units_frames_and_pickles(cls):
    model = fit(cls(n_steps=10, random_state=0))
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict(X), model.predict(X))
    for rows in (X + 1.7e9, X * [1e-9, 1, 1e9], np.float32(X), pd.DataFrame(X, columns=list("abc"))):
        np.testing.assert_allclose(fit(model, rows).embed(rows), copy.embed(X), atol=1e-3)
    with pytest.raises(ValueError, match="Out of place"):
        model.predict(rows[["b", "a", "c"]])


@pytest.mark.parametrize("cls", MODELS)
def test_a_fit_repeats_and_leaves_torch_and_the_given_network_alone(cls):
    network = nn.Sequential(nn.Linear(3, 8), nn.Dropout(), nn.BatchNorm1d(8))
    weights, state = network[0].weight.clone(), torch.get_rng_state()
    for given in (None, network):
        first = fit(cls(given, n_steps=5, random_state=0)).embed(X)
        with torch.no_grad():
            np.testing.assert_array_equal(fit(cls(given, n_steps=5, random_state=0)).embed(X), first)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(network[0].weight, weights)


@pytest.mark.parametrize(
    ("cls", "bad"),
    [
        (FewShotClassifier, {"hsic_weight": [1, 2]}),
        (FewShotClassifier, {"hsic_weight": "best"}),
        (FewShotClassifier, {"hidden_sizes": 3}),
        (FewShotClassifier, {"network": nn.Linear(4, 2)}),
        (FewShotClassifier, {"batch_size": 1}),
        (ProxyTransferClassifier, {"head": Ridge()}),
        (ProxyTransferRegressor, {"head": LogisticRegression()}),
        (ProxyTransferRegressor, {"proxy_task": "ranking"}),
        (ProxyTransferRegressor, {"fine_tune_steps": -1}),
    ],
)
def test_bad_parameters_keep_the_model(cls, bad):
    model = fit(cls(n_steps=2))
    expected = model.predict(X)
    with pytest.raises(ValueError, match=next(iter(bad))):
        fit(model.set_params(**bad))
    np.testing.assert_array_equal(model.predict(X), expected)


def test_bad_proxies():
    for rows, proxy, message in [
        (X[:, :2], RADIUS, "X and X_proxy must have the same columns"),
        (X, RADIUS[:9], "y_proxy is not usable"),
        (X, RADIUS * 0, "same in every row"),
        (X, np.arange(300), "Set proxy_task"),
    ]:
        with pytest.raises(ValueError, match=message):
            ProxyTransferRegressor().fit(X, RADIUS, X_proxy=rows, y_proxy=proxy)


def test_only_networks_need_torch():
    script = """
import sys, pytest
from statblitz import *
assert transfer.kernel_mean_matching([[0], [1]], [[0], [1]]).gap == 0 and "torch" not in sys.modules
sys.modules["torch"] = None
pytest.raises(ModuleNotFoundError, transfer.hsic_loss, 0, 0).match("'neural' extra")
model = transfer.FewShotClassifier()
pytest.raises(ModuleNotFoundError, model.fit, [[0], [1]], [0, 1]).match("'neural' extra")
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=100)


def test_few_shot_probabilities_suit_new_rows():
    rng = np.random.default_rng(0)
    centres, y, truth = rng.normal(0, 0.5, (6, 10)), np.arange(240) % 6, np.arange(1800) % 6
    model = FewShotClassifier(n_steps=200, random_state=0).fit(rng.normal(centres[y]), y)
    chances = model.predict_proba(rng.normal(centres[truth]))
    assert chances.max(axis=1).mean() == pytest.approx(np.mean(chances.argmax(axis=1) == truth), abs=0.1)
